"""What a client receives from a well-behaved upstream."""

import gzip
import socket
import zlib

import pytest
from harness import over_every_protocol, read_to_end
from upstreams import (
    CHUNKED_HEAD,
    EVENT_STREAM_HEAD,
    LAST_CHUNK,
    build_response,
    build_response_head,
    encode_chunk,
    get_upstream_errors,
    read_at_least,
    wait_for_upstream_row,
)

pytest_plugins = ["upstream_fixtures"]
TEXT = b"some text\n" * 1000


@pytest.fixture
def relay_response(upstream):
    """Returns the response that `client` gets when the upstream sends `data`."""

    def relay_response(client, data, method="GET", **headers):
        client.send_request("/held", method, **headers)
        upstream.take_request().finish_response(data)
        return client.read_response()

    return relay_response


@over_every_protocol
def test_status_and_end_to_end_headers_are_kept(start_proxy, connect, relay_response):
    server = start_proxy('error_pages = { 404 = "/hello.txt", 502 = "/hello.txt", 503 = "/hello.txt" }')
    client = connect(server)
    headers = {
        "set_cookie": ["a=1; Expires=Thu, 31 Dec 2037 23:55:55 GMT", "b=2"],
        "location": ["http://app.example/a%2Fb"],
        "date": ["Mon, 01 Jan 2024 00:00:00 GMT"],
        "etag": ['"a"'],
        "x_text": ["caf\xe9"],
        "x_empty": [""],
    }
    for status in (200, 201, 206, 302, 401, 404, 418, 500, 502, 503, 599):
        response = relay_response(client, build_response(b"theirs", status, **headers), if_none_match='"a"')
        assert (response.status, response.body) == (status, b"theirs")
        assert {name: response.headers.get_all(name.replace("_", "-")) for name in headers} == headers
    assert get_upstream_errors(server) == {}


@over_every_protocol
def test_hop_by_hop_headers_are_removed_and_date_is_added(start_proxy, connect, relay_response):
    client = connect(start_proxy())
    removed = dict.fromkeys(["keep_alive", "proxy_connection", "proxy_authenticate", "upgrade", "x_a"], "hop")
    response = relay_response(client, build_response(b"body", connection="close, X-A", **removed))
    assert response.body == b"body" and "hop" not in response.headers.values()
    assert "Connection" not in response.headers and len(response.headers.get_all("Date")) == 1
    assert client.fetch("/").status == 200


@over_every_protocol
def test_responses_without_a_body_keep_both_connections(start_proxy, connect, upstream, relay_response):
    server = start_proxy()
    client = connect(server)
    for method, status, headers in [
        ("HEAD", 200, {"content_length": "5000000000"}),
        ("HEAD", 200, {"transfer_encoding": "chunked"}),
        ("HEAD", 200, {}),
        ("GET", 204, {}),
        ("GET", 304, {}),
    ]:
        response = relay_response(client, build_response_head(status, **headers), method)
        assert (response.status, response.body) == (status, b"")
        assert response.headers["Content-Length"] == headers.get("content_length")
        wait_for_upstream_row(server, upstream, idle=1)
    assert relay_response(client, build_response_head(304, content_length=5)).status == 304
    assert client.fetch("/hello.txt").body == b"hello\n" and len(upstream.sockets) == 1


@over_every_protocol
def test_valid_but_unusual_responses_are_accepted(start_proxy, connect, upstream):
    server = start_proxy()
    client = connect(server)
    for data in [
        b"HTTP/1.0 200 OK\r\n\r\nbody",
        b"HTTP/1.1 200 OK\r\n\r\nbody",
        b"HTTP/1.1 200 \r\ncontent-length:4 \r\n\r\nbody",
        b"HTTP/1.1 200\r\nContent-Length: 4\r\n\r\nbody",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n01;a=b\r\nb\r\n3\r\nody\r\n0\r\nX-Sum: 1\r\n\r\n",
    ]:
        client.send_request("/held")
        request = upstream.take_request()
        for index in range(len(data)):
            request.send_bytes(data[index : index + 1])
        request.close_connection()
        response = client.read_response()
        assert (response.status, response.body) == (200, b"body"), data
        wait_for_upstream_row(server, upstream, active=0, idle=0)


def test_http10_client_gets_no_chunks_and_no_interim_response(start_proxy, upstream):
    with start_proxy().connect() as sock:
        sock.sendall(b"GET /held HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        request = upstream.take_request()
        request.send_bytes(build_response_head(103) + CHUNKED_HEAD + encode_chunk(b"body"))
        sock.recv(1, socket.MSG_PEEK)  # the head is sent before the length is known
        request.finish_response(LAST_CHUNK)
        head, _, body = read_to_end(sock).partition(b"\r\n\r\n")
    assert head.split()[1] == b"200" and b"chunked" not in head and body == b"body"
    assert len(request.headers.get_all("Host")) == 1


@over_every_protocol
def test_response_head_is_limited_to_64_kib(start_proxy, connect, relay_response):
    client, cookies = connect(start_proxy()), [f"c{number}={'v' * 4000}" for number in range(17)]
    assert relay_response(client, build_response(set_cookie=cookies[:16])).headers.get_all("Set-Cookie") == cookies[:16]
    assert relay_response(client, build_response(set_cookie=cookies)).status == 502


@over_every_protocol
def test_interim_responses_are_accepted_and_103_goes_to_http2_clients(start_proxy, connect, upstream, protocol):
    client = connect(start_proxy()).send_request("/held")
    request = upstream.take_request()
    request.send_bytes(build_response_head(100) + build_response_head(102) + build_response_head(103, link="</a.css>"))
    if protocol == "h2":
        hints = client.read_head()
        assert (hints.status, hints.headers["Link"]) == (103, "</a.css>")
    request.finish_response(build_response(b"body"))
    response = client.read_response()
    assert (response.body, response.headers["Link"], client.interim_responses) == (b"body", None, [])


@pytest.mark.parametrize(
    "head, encode, end",
    [
        (build_response_head(content_length=15), bytes, b""),
        (CHUNKED_HEAD, encode_chunk, LAST_CHUNK),
        (EVENT_STREAM_HEAD, encode_chunk, LAST_CHUNK),
    ],
    ids=["length", "chunked", "events"],
)
@over_every_protocol
def test_head_and_each_piece_are_sent_as_they_arrive(start_proxy, connect, upstream, head, encode, end):
    client = connect(start_proxy()).send_request("/held", accept_encoding="gzip")
    request = upstream.take_request()
    request.send_bytes(head)
    assert client.read_final_head().status == 200
    for piece in (b"one\n\n", b"two\n\n", b"six\n\n"):
        request.send_bytes(encode(piece))
        assert read_at_least(client.body_pieces, 5) == piece
    request.finish_response(end)
    assert b"".join(client.body_pieces) == b""


@over_every_protocol
def test_text_is_compressed(start_proxy, connect, relay_response):
    client = connect(start_proxy())
    for content_type in ("text/html; charset=utf-8", "application/json"):
        data = build_response(TEXT, content_type=content_type, etag='"a"', vary="Origin")
        response = relay_response(client, data, accept_encoding="br, zstd, gzip")
        assert (response.headers["Content-Encoding"], response.headers["ETag"]) == ("gzip", 'W/"a"')
        assert gzip.decompress(response.body) == TEXT and len(response.body) < 1000
        identity = relay_response(client, data)
        assert (identity.body, identity.headers["ETag"]) == (TEXT, '"a"')
        for headers in (response.headers, identity.headers):
            assert sorted(", ".join(headers.get_all("Vary")).split(", ")) == ["Accept-Encoding", "Origin"]


@over_every_protocol
def test_compression_does_not_delay_a_piece(start_proxy, connect, upstream):
    client, decompressor = connect(start_proxy()), zlib.decompressobj(31)
    client.send_request("/held", accept_encoding="gzip")
    request = upstream.take_request()
    request.send_bytes(build_response_head(content_type="text/html", transfer_encoding="chunked") + encode_chunk(TEXT))
    assert client.read_final_head().headers["Content-Encoding"] == "gzip"
    pieces = map(decompressor.decompress, client.body_pieces)
    assert read_at_least(pieces, len(TEXT)) == TEXT
    request.send_bytes(encode_chunk(b"more"))
    assert read_at_least(pieces, 4) == b"more"
    request.finish_response(LAST_CHUNK)
    assert b"".join(pieces) == b"" and decompressor.eof


def test_responses_that_must_not_be_compressed_are_unchanged(start_proxy, connect, relay_response):
    server = start_proxy()
    client, plain_text = connect(server), build_response(TEXT, content_type="text/plain")
    for headers in [
        {"content_encoding": "br"},
        {"content_type": "text/event-stream"},
        {"content_type": "image/png"},
        {"cache_control": "max-age=1, No-Transform"},
        {"cache_control": ["max-age=1", "private"]},
        {"set_cookie": "a=1"},
        {"status": 206, "content_range": f"bytes 0-{len(TEXT) - 1}/99999"},
    ]:
        data = build_response(TEXT, **{"content_type": "text/plain"} | headers)
        response = relay_response(client, data, accept_encoding="gzip, br")
        assert response.body == TEXT and response.headers["Content-Encoding"] == headers.get("content_encoding")
    for accept_encoding in ("br", "gzip;q=0", "identity"):
        assert relay_response(client, plain_text, accept_encoding=accept_encoding).body == TEXT
    server.ctl("set compress false")
    assert relay_response(client, plain_text, accept_encoding="gzip").body == TEXT


@over_every_protocol
def test_configured_headers_replace_or_extend_those_of_the_upstream(start_proxy, connect, relay_response, protocol):
    configured = 'headers = { X-Frame-Options = "DENY", X-Powered-By = "", Set-Cookie = "b", Link = "b", Vary = "b" }'
    client = connect(start_proxy(configured, "hsts = true"))
    data = build_response(**dict.fromkeys(["x_frame_options", "x_powered_by", "set_cookie", "link", "vary"], "a"))
    headers = relay_response(client, data).headers
    assert (headers.get_all("X-Frame-Options"), headers["X-Powered-By"]) == (["DENY"], None)
    assert [sorted(headers.get_all(name)) for name in ("Set-Cookie", "Link", "Vary")] == [["a", "b"]] * 3
    assert ("Strict-Transport-Security" in headers) == (protocol != "http")


def test_configured_lifetime_applies_only_if_the_upstream_has_no_policy(start_proxy, connect, relay_response):
    assert relay_response(connect(start_proxy()), build_response()).headers["Cache-Control"] is None
    client = connect(start_proxy('headers.Cache-Control = "max-age=60"'))
    for headers, expected in [
        ({}, ["max-age=60"]),
        ({"cache_control": "no-store"}, ["no-store"]),
        ({"expires": "0"}, None),
        ({"set_cookie": "a=1"}, None),
        ({"status": 500}, None),
    ]:
        assert relay_response(client, build_response(**headers)).headers.get_all("Cache-Control") == expected


@over_every_protocol
def test_response_behind_an_access_rule_is_private(start_proxy, connect, relay_response):
    client = connect(start_proxy('allow = "127.0.0.1"'))
    assert relay_response(client, build_response()).headers.get_all("Cache-Control") == ["private"]
    data = build_response(
        TEXT, cache_control="public, max-age=5, s-maxage=60", cdn_cache_control="max-age=60", content_type="text/html"
    )
    response = relay_response(client, data, accept_encoding="gzip")
    assert response.headers.get_all("Cache-Control") == ["private, max-age=5"]
    assert "CDN-Cache-Control" not in response.headers and response.body == TEXT


@pytest.mark.parametrize("protocol", ["h2"])
def test_http2_streams_are_forwarded_concurrently_and_answered_in_any_order(start_proxy, connect, upstream):
    client = connect(start_proxy())
    stream_ids = {f"/held/{number}": client.send_request(f"/held/{number}").stream_id for number in range(30)}
    requests = [upstream.take_request() for _ in stream_ids]
    assert client.fetch("/hello.txt").body == b"hello\n"
    for request in reversed(requests):
        request.finish_response(build_response(request.target.encode()))
        client.stream_id = stream_ids[request.target]
        assert client.read_response().body == request.target.encode()
