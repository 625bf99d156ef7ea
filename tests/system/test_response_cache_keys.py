"""Which requests use the response cache, and which of them select the same entry."""

import re

from harness import build_request, create_certificate, get, read_response
from response_caching import (
    FRESH,
    PUBLIC,
    build_stale_headers,
    get_cache_status,
    is_hit,
    over_http1_and_http2,
    set_response,
    store_response,
)
from upstreams import WEBSOCKET_HEAD, WEBSOCKET_REQUEST_HEADERS, build_response, build_response_head

pytest_plugins = ["response_cache_fixtures"]


def test_cache_is_off_except_on_paths_that_enable_it(start_proxy, connect, upstream):
    set_response(upstream, cache_control=PUBLIC)
    client = connect(start_proxy('paths."/on".upstream.cache = true', 'paths."/on/off".upstream.cache = false'))
    store_response(client, "/on/a")
    for target in ("/a", "/a", "/on/off/a", "/on/off/a", "/hello.txt"):
        assert not {"cache-status", "age"} & {name.lower() for name in client.fetch(target).headers}
    assert upstream.list_targets() == ["/on/a", "/a", "/a", "/on/off/a", "/on/off/a"]


@over_http1_and_http2
def test_key_has_the_raw_target_and_the_host(start_cache, connect, upstream):
    client = connect(start_cache())
    targets = "/a/b /a/b? /a/b?x=1&y=2 /a/b?y=2&x=1 /a/b/ /A/b /%61/b /a%2Fb /a%2fb /a//b /a/./b /a/b;c".split()
    targets += ["/" + "x" * 4000 + suffix for suffix in "12"]
    keys = [(host, target) for host in ("a.example", "b.example", "a.example:81") for target in targets]
    bodies = [client.fetch(target, host=host).body for host, target in keys]
    assert len(set(bodies)) == len(keys)
    assert [client.fetch(target, host=host).body for host, target in keys] == bodies
    assert len(upstream.requests) == len(keys)


def test_key_has_the_scheme_and_not_the_http_version(start_cache, connect, temp_directory):
    create_certificate(temp_directory)
    server = start_cache('tls = { listen = "127.0.0.1:0", cert = "localhost.crt", key = "localhost.key" }')
    tls_port = int(re.search(r"on https://\S+:(\d+)/", server.read_log())[1])
    bodies = [get(tls_port, "/", protocol=protocol).body for protocol in ("https", "h2")]
    assert [*bodies, server.get("/").body, server.get("/").body] == [b"1", b"1", b"2", b"2"]


def test_forwarding_headers_of_a_trusted_proxy_do_not_affect_other_clients(start_cache, connect, upstream):
    client = connect(start_cache('proxy.trusted = ["127.0.0.1"]'))
    for index, headers in enumerate([{"x_forwarded_proto": "https"}, {"x_forwarded_host": "other.example"}]):
        client.fetch(f"/{index}", **headers)
        assert not is_hit(client.fetch(f"/{index}")), headers
        client.fetch(f"/plain/{index}")
        assert not is_hit(client.fetch(f"/plain/{index}", **headers)), headers


def test_paths_with_a_stripped_prefix_have_separate_entries(start_cache, connect, upstream):
    client = connect(start_cache(*(f'paths."/{name}/*".upstream.strip_prefix = true' for name in "ab")))
    assert [client.fetch(target).body for target in ("/a/x", "/b/x", "/x") * 2] == [b"1", b"2", b"3"] * 2


@over_http1_and_http2
def test_only_get_and_head_without_a_body_use_the_cache(start_cache, connect, upstream):
    client = connect(start_cache())
    assert get_cache_status(client.fetch("/", body=b"query")) == "fwd=bypass"
    assert get_cache_status(client.fetch("/", "OPTIONS")) == "fwd=method"
    assert store_response(client, "/").body == b"3"
    assert client.fetch("/", body=b"query").body == b"4" and client.fetch("/", "OPTIONS").body == b"5"
    assert client.fetch("/").body == b"3"


def test_pipelined_requests_are_answered_in_order(start_cache, connect, upstream):
    client, targets = connect(start_cache()), ["/a", "/b", "/a", "/c", "/b"]
    upstream.handler = lambda request: request.send_bytes(build_response(request.target.encode(), cache_control=FRESH))
    store_response(client, "/b")
    client.sock.sendall(b"".join(map(build_request, targets)))
    assert [client.read_response().body.decode() for _ in targets] == targets


def test_websocket_handshake_for_a_cached_url_is_forwarded(start_cache, connect, upstream):
    client = connect(start_cache())
    store_response(client, "/")
    upstream.handler = lambda request: request.send_bytes(WEBSOCKET_HEAD)
    assert client.fetch("/", **WEBSOCKET_REQUEST_HEADERS).status == 101


@over_http1_and_http2
def test_each_combination_of_vary_values_has_an_entry(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, cache_control=FRESH, vary=["X-A", "x-b"])
    values = [(None, None), ("", None), (None, ""), ("1", None), (None, "1"), ("1", "2"), ("12", ""), ("a", "A")]
    bodies = [client.fetch("/", x_a=a, x_b=b).body for a, b in values]
    assert len(set(bodies)) == len(values)
    assert [client.fetch("/", x_a=a, x_b=b, x_other="1").body for a, b in values] == bodies


@over_http1_and_http2
def test_vary_compares_every_cookie_field(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, cache_control=PUBLIC, vary="Cookie")
    cookies = [["a=1", "user=ann"], ["a=1", "user=bob"], ["a=1", "user=Ann"], ["a=2", "user=ann"], "a=1", None]
    assert [int(client.fetch("/", cookie=cookie).body) for cookie in cookies * 2] == [1, 2, 3, 4, 5, 6] * 2


def test_vary_applies_to_the_request_that_the_upstream_received(start_cache, connect, upstream):
    server = start_cache()
    set_response(upstream, cache_control=FRESH, vary="X-A")
    client = connect(server)
    assert client.fetch("/hop", x_a="1", connection="x-a").body == b"1" and "X-A" not in upstream.requests[0].headers
    assert client.fetch("/hop", x_a="1").body == b"2"

    set_response(upstream, cache_control=FRESH, vary="X-Forwarded-For")
    assert client.fetch("/address").body == b"3"
    with server.send("/address", source="127.0.0.2") as sock:
        assert read_response(sock).body == b"4"


def test_only_equivalent_spellings_of_accept_language_select_one_variant(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, cache_control=FRESH, vary="Accept-Language")
    values = ["d e", "de", "DE", "de;q=0.5,en", "de; q=0.5, en"]
    assert [int(client.fetch("/", accept_language=value).body) for value in values] == [1, 2, 2, 3, 3]


def test_revalidation_does_not_move_a_body_to_another_variant(start_cache, connect, upstream):
    def send_response(request):  # like a compression layer, it lists only Accept-Encoding in a 304
        if "If-None-Match" in request.headers:
            request.send_bytes(build_response_head(304, cache_control=PUBLIC, vary="Accept-Encoding"))
        else:
            headers = build_stale_headers("public", vary="Cookie, Accept-Encoding")
            request.send_bytes(build_response(request.headers.get("Cookie", "anonymous").encode(), **headers))

    client, upstream.handler = connect(start_cache()), send_response
    for index, connection in enumerate([None, "cookie"]):
        assert client.fetch(f"/{index}", cookie="user=ann").body == b"user=ann"
        client.fetch(f"/{index}", cookie="user=ann", connection=connection)
        assert client.fetch(f"/{index}").body == b"anonymous", connection


def test_changed_vary_header_selects_no_wrong_variant(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, cache_control=FRESH, vary="X-A")
    store_response(client, "/", x_a="1", x_b="1")
    set_response(upstream, cache_control=FRESH, vary="X-B")
    assert store_response(client, "/", x_a="2", x_b="2").body == b"2"
    assert client.fetch("/", x_a="2", x_b="1").body == b"3"
