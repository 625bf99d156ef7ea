"""What applies to a hit: conditions, ranges, HEAD, compression and the rules of its path."""

import base64
import gzip
import random

from harness import read_response, run_command, wait_until
from response_caching import (
    FRESH,
    LAST_MODIFIED,
    PUBLIC,
    is_hit,
    over_http1_and_http2,
    set_response,
    store_response,
)
from upstreams import LAST_CHUNK, build_response_head, encode_chunk

pytest_plugins = ["response_cache_fixtures"]
pytestmark = over_http1_and_http2

TEXT = random.Random(1).randbytes(50_000).hex().encode()


def test_conditions_and_ranges_are_evaluated_against_the_entry(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, TEXT, cache_control=FRESH, etag='"1"', last_modified=LAST_MODIFIED)
    store_response(client, "/")
    for headers, expected_status, expected_body in [
        ({"if_none_match": '"1"'}, 304, b""),
        ({"if_none_match": '"2"', "if_modified_since": LAST_MODIFIED}, 200, TEXT),
        ({"if_modified_since": LAST_MODIFIED}, 304, b""),
        ({"range": "bytes=10-70000"}, 206, TEXT[10:70001]),
        ({"range": "bytes=-5", "if_range": '"1"'}, 206, TEXT[-5:]),
        ({"range": "bytes=-5", "if_range": '"2"'}, 200, TEXT),
    ]:
        response = client.fetch("/", **headers)
        assert (response.status, response.body == expected_body, is_hit(response)) == (expected_status, True, True)
        assert (response.headers["ETag"], response.headers["Cache-Control"]) == ('"1"', FRESH)
    assert client.fetch("/", range="bytes=1-2").headers["Content-Range"] == "bytes 1-2/100000"
    response = client.fetch("/", range="bytes=100000-")
    assert (response.status, response.headers["Content-Range"]) == (416, "bytes */100000")
    assert len(upstream.requests) == 1


def test_conditions_and_ranges_do_not_apply_to_a_stored_error(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, b"absent", 404, cache_control=FRESH, etag='"1"')
    store_response(client, "/")
    for response in (client.fetch("/", if_none_match='"1"'), client.fetch("/", range="bytes=0-1")):
        assert (response.status, response.body) == (404, b"absent")


def test_head_uses_the_entry_of_get_and_stores_no_empty_body(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, b"page", cache_control=FRESH)
    assert client.fetch("/", "HEAD").headers["Content-Length"] == "4"
    assert client.fetch("/").body == b"page"
    response = client.fetch("/", "HEAD")
    assert (is_hit(response), response.headers["Content-Length"], response.body) == (True, "4", b"")
    assert client.fetch("/").body == b"page"


def test_chunked_response_is_stored_with_its_length_and_repeated_fields(start_cache, connect, upstream):
    client = connect(start_cache())
    head = build_response_head(transfer_encoding="chunked", cache_control=FRESH, link=["</a>", "</b>"])
    upstream.handler = lambda request: request.send_bytes(head + encode_chunk(TEXT) * 3 + LAST_CHUNK)
    response = store_response(client, "/")
    assert response.body == TEXT * 3 and response.headers["Content-Length"] == "300000"
    assert response.headers.get_all("Link") == ["</a>", "</b>"]


def test_entry_is_compressed_once_and_serves_every_coding(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, TEXT, cache_control=FRESH, content_type="text/html", etag='"1"')
    assert gzip.decompress(client.fetch("/", accept_encoding="gzip").body) == TEXT

    def fetch_stored_gzip():  # a body that is compressed for each response has no Content-Length
        response = client.fetch("/", accept_encoding="gzip")
        return response.headers["Content-Encoding"] == "gzip" and "Content-Length" in response.headers and response

    compressed, identity = wait_until(fetch_stored_gzip), client.fetch("/")
    assert gzip.decompress(compressed.body) == identity.body == TEXT and "Content-Encoding" not in identity.headers
    assert compressed.headers["ETag"] != identity.headers["ETag"] == '"1"'
    assert compressed.headers.get_all("Vary") == identity.headers.get_all("Vary") == ["Accept-Encoding"]
    assert client.fetch("/", accept_encoding="gzip", if_none_match=compressed.headers["ETag"]).status == 304
    assert len(upstream.requests) == 1


def test_entry_is_not_compressed_if_the_response_or_the_path_forbids_it(start_cache, connect, upstream):
    client = connect(start_cache('paths."/off".compress = false'))
    for target, headers in {
        "/off": {},
        "/no-transform": {"cache_control": f"{FRESH}, no-transform"},
        "/image": {"content_type": "image/png"},
        "/encoded": {"content_encoding": "br", "vary": "Accept-Encoding"},
    }.items():
        set_response(upstream, TEXT, **{"cache_control": FRESH, "content_type": "text/html"} | headers)
        store_response(client, target, accept_encoding="gzip, br")
        assert all(client.fetch(target, accept_encoding="gzip, br").body == TEXT for _ in range(3)), target


def test_access_rules_apply_to_hits(start_cache, connect, upstream, temp_directory):
    run_command("htpasswd", "-cbB", "-C4", temp_directory / "users", "ann", "secret")
    valid, invalid = ("Basic " + base64.b64encode(text).decode() for text in (b"ann:secret", b"ann:wrong"))
    server = start_cache('paths."/staff".auth.file = "users"', 'paths."/local".deny = "127.0.0.2"')
    client = connect(server)
    set_response(upstream, cache_control=PUBLIC)
    for response in (store_response(client, "/staff", authorization=valid), store_response(client, "/local")):
        assert "private" in ", ".join(response.headers.get_all("Cache-Control"))
    assert client.fetch("/staff").status == client.fetch("/staff", authorization=invalid).status == 401
    with server.send("/local", source="127.0.0.2") as sock:
        assert read_response(sock).status == 403
    server.ctl('set paths."/local".deny 127.0.0.1')
    assert client.fetch("/local").status == 403


def test_configured_headers_apply_to_each_hit(start_cache, connect, upstream, protocol):
    server = start_cache(
        'headers = { X-Added = "1", X-Replaced = "ours", X-Removed = "" }',
        'cors = ["https://a.example", "https://b.example"]',
        "hsts = true",
    )
    client = connect(server)
    set_response(upstream, cache_control=FRESH, x_replaced="theirs", x_removed="1")
    store_response(client, "/", origin="https://a.example")
    for origin, expected_origins in [("https://b.example", ["https://b.example"]), ("https://c.example", None)]:
        response = client.fetch("/", origin=origin)
        assert is_hit(response) and response.headers.get_all("Access-Control-Allow-Origin") == expected_origins
        values = [response.headers.get_all(name) for name in ("X-Added", "X-Replaced", "X-Removed")]
        assert values == [["1"], ["ours"], None]
        assert len(response.headers.get_all("Strict-Transport-Security", [])) == (protocol == "h2")
