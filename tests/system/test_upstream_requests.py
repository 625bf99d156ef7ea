"""What an upstream receives: the target, the headers and the body."""

import random
import socket

import pytest
from harness import build_request, over_every_protocol, run_command, write_files
from upstreams import LAST_CHUNK, build_response, encode_chunk, read_at_least, read_until_closed

pytest_plugins = ["upstream_fixtures"]
over_http1 = pytest.mark.parametrize("protocol", ["http", "https"])
over_http2 = pytest.mark.parametrize("protocol", ["h2"])


@over_every_protocol
def test_method_target_and_host_are_forwarded_unchanged(start_proxy, connect, upstream):
    client = connect(start_proxy())
    targets = "/ /a%2Fb //a//b/ /a/../b/. /%7e%7E~+;x=1 /a? /a?b=%zz&c=/../?&& /.git/x /caf%C3%A9 /%FF".split()
    cases = [("GET", target) for target in targets]
    cases += [(method, "/") for method in ("HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "PURGE")]
    for method, target in cases:
        assert client.fetch(target, method, host="App.example:8443").status == 200, (method, target)
        request = upstream.requests[-1]
        assert (request.method, request.target, request.version) == (method, target, "HTTP/1.1")
        assert request.headers.get_all("Host") == ["App.example:8443"]


def test_absolute_target_is_forwarded_in_origin_form_with_its_authority(start_proxy, upstream):
    assert start_proxy().get("http://app.example:81/a%2Fb?c", host="other.example").status == 200
    (request,) = upstream.requests
    assert (request.target, request.headers.get_all("Host")) == ("/a%2Fb?c", ["app.example:81"])


def test_trace_and_connect_are_not_forwarded(start_proxy, upstream):
    server = start_proxy()
    assert [server.get("/", method).status for method in ("TRACE", "CONNECT")] == [501, 501]
    assert server.get(upstream.address, "CONNECT").status == 400 and not upstream.sockets


@pytest.mark.parametrize("prefix", ['"/api"', "true"])
def test_strip_prefix_removes_whole_segments(start_proxy, upstream, prefix):
    server = start_proxy(f'paths."/api".upstream.strip_prefix = {prefix}')
    for target, expected in {
        "/api/a%2Fb?c=/api": ("/a%2Fb?c=/api", ["/api"]),
        "/api/api": ("/api", ["/api"]),
        "/api/": ("/", ["/api"]),
        "/api": ("/", ["/api"]),
        "/api?a": ("/?a", ["/api"]),
        "/apiary": ("/apiary", None),
    }.items():
        assert server.get(target, x_forwarded_prefix="/forged").status == 200
        request = upstream.requests[-1]
        assert (request.target, request.headers.get_all("X-Forwarded-Prefix")) == expected


@over_every_protocol
def test_forwarding_headers_of_an_untrusted_peer_are_replaced(start_proxy, connect, upstream, protocol):
    server = start_proxy()
    forged = dict.fromkeys(["x_forwarded_for", "x_forwarded_host", "x_real_ip", "forwarded", "proxy"], "192.0.2.1")
    forged["x_original_url"] = "/192.0.2.1"
    ambiguous = [("X_Forwarded_For", "192.0.2.1"), ("X.Real.IP", "192.0.2.1")]
    connect(server).fetch("/", host="app.example:81", x_forwarded_proto="ftp", raw_fields=ambiguous, **forged)
    headers = upstream.requests[0].headers
    assert "192.0.2.1" not in str(headers)
    assert [headers.get_all(f"X-Forwarded-{name}") for name in ("For", "Proto", "Host")] == [
        ["127.0.0.1"],
        ["http" if protocol == "http" else "https"],
        ["app.example:81"],
    ]
    dropped_count = server.get_stat("upstream_dropped_headers")
    connect(server).fetch("/", raw_fields=ambiguous)
    assert server.get_stat("upstream_dropped_headers") == dropped_count + 2


def test_forwarding_headers_of_a_trusted_peer_are_kept(start_proxy, upstream):
    kept = {"x_forwarded_proto": "https", "x_forwarded_host": "a.example", "x_real_ip": "192.0.2.1", "forwarded": "a=b"}
    start_proxy('proxy.trusted = "127.0.0.1"').get("/", x_forwarded_for="192.0.2.1", **kept)
    headers = upstream.requests[0].headers
    assert headers.get_all("X-Forwarded-For") == ["192.0.2.1, 127.0.0.1"]
    assert [headers.get_all(name.replace("_", "-")) for name in kept] == [[value] for value in kept.values()]


def test_hop_by_hop_headers_are_removed_before_forwarding_headers_are_added(start_proxy, connect, upstream):
    removed = dict.fromkeys(["keep_alive", "proxy_connection", "proxy_authorization", "te", "upgrade", "x_a"], "hop")
    connection = ["X-A ,upgrade", "x-forwarded-for, X-Forwarded-Proto, Host, Content-Length"]
    assert connect(start_proxy()).fetch("/", "POST", b"body", connection=connection, **removed).body == b"body"
    headers = upstream.requests[0].headers
    assert "hop" not in headers.values() and headers.get("Connection", "keep-alive") == "keep-alive"
    assert [headers[name] for name in ("X-Forwarded-For", "X-Forwarded-Proto", "Host")] == [
        "127.0.0.1",
        "http",
        "localhost",
    ]


@over_every_protocol
def test_end_to_end_headers_are_kept_and_configured_ones_applied(start_proxy, connect, upstream):
    server = start_proxy('upstream.headers = { Host = "internal", X-Key = "ours", X-Debug = "" }')
    kept = {"authorization": "Bearer a", "range": "bytes=0-1", "if_none_match": '"a"', "x_long": "v" * 20_000, "x": ""}
    connect(server).fetch("/", x_key="theirs", x_debug="1", x_list=["1", "2"], **kept)
    headers = upstream.requests[0].headers
    assert [headers.get_all(name.replace("_", "-")) for name in kept] == [[value] for value in kept.values()]
    names = ("Host", "X-Forwarded-Host", "X-Key", "X-Debug", "X-List")
    assert [headers.get_all(name) for name in names] == [["internal"], ["localhost"], ["ours"], None, ["1", "2"]]


def test_ambiguous_framing_gets_400_and_a_close(start_proxy, connect, upstream):
    server, chunked = start_proxy(), b"Transfer-Encoding: chunked\r\n\r\n"
    for rest in [
        b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"Content-Length: 1, 2\r\n\r\nab",
        b"Content-Length: +1\r\n\r\na",
        b"Content-Length: 5\r\n" + chunked + LAST_CHUNK,
        b"Transfer-Encoding: gzip, chunked\r\n\r\n" + LAST_CHUNK,
        b"Transfer-Encoding: identity\r\n\r\n",
        b"Transfer-Encoding : chunked\r\n\r\n" + LAST_CHUNK,
        b"X-Folded: a\r\n b\r\n\r\n",
        chunked + b"1\na\r\n" + LAST_CHUNK,
        chunked + b"1\r\na\n" + LAST_CHUNK,
        chunked + b"1;x\n\r\na\r\n" + LAST_CHUNK,
        chunked + b"1\r\nabc" + LAST_CHUNK,
        chunked + b"10000000000000001\r\na\r\n" + LAST_CHUNK,
    ]:
        client = connect(server)
        client.sock.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\n" + rest + build_request("/smuggled"))
        assert (client.read_response().status, read_until_closed(client.reader)) == (400, b""), rest
    assert not upstream.requests


def test_chunk_extensions_and_trailers_do_not_reach_the_head(start_proxy, connect, upstream):
    client = connect(start_proxy())
    client.send_head("/")
    client.sock.sendall(b'002;a="b"\r\nab\r\n1\r\nc\r\n0\r\nX-Real-IP: 192.0.2.1\r\n\r\n')
    assert client.read_response().body == b"abc" and "X-Real-IP" not in upstream.requests[0].headers
    assert client.fetch("/").status == 200


def test_invalid_chunk_in_a_streamed_body_never_completes_the_upstream_request(start_proxy, connect, upstream):
    client = connect(start_proxy())
    client.send_head("/held")
    client.send_body(bytes(100_000))
    request = upstream.take_request()
    client.sock.sendall(b"1\na\r\n" + LAST_CHUNK)
    with pytest.raises(ConnectionError):
        request.read_body()
    assert client.read_response().status == 400


@over_http2
def test_http2_cookies_are_joined(start_proxy, connect, upstream):
    connect(start_proxy()).fetch("/", cookie=["a=1", "b=2", "c=3"], raw_fields=[("host", "localhost")])
    headers = upstream.requests[0].headers
    assert (headers.get_all("Cookie"), headers.get_all("Host")) == (["a=1; b=2; c=3"], ["localhost"])


@over_http2
def test_malformed_http2_request_is_refused(start_proxy, connect, upstream):
    server = start_proxy()
    for target, fields in [
        ("/", [("host", "other.example")]),
        ("/", [("content-length", "3")]),
        ("/", [("content-length", "5")]),
        ("/", [("transfer-encoding", "chunked")]),
        ("/", [("x-a", "a\r\nx-b: b")]),
        ("/ HTTP/1.1\r\nx-b: b", []),
        ("/a b", []),
    ]:
        client = connect(server)
        client.session.config.normalize_outbound_headers = False
        try:
            assert client.fetch(target, "POST", b"body", is_chunked=True, raw_fields=fields).status == 400, fields
        except ConnectionResetError as error:
            assert str(error) == "RST_STREAM with error code 1"
    assert not upstream.requests


@pytest.mark.parametrize("transport", ["tcp", "tls", "unix"])
@over_every_protocol
def test_bodies_of_every_size_arrive_intact_in_both_directions(start_proxy, connect):
    client = connect(start_proxy())
    for size in (0, 1, 16384, 65535, 65536, 65537, 1_500_000):
        body = random.randbytes(size)
        for is_chunked in (False, True):
            response = client.fetch("/", "POST", body, is_chunked)
            assert (response.status, response.body == body) == (200, True), (size, is_chunked)


@over_every_protocol
def test_large_body_is_streamed_in_both_directions_at_once(start_proxy, connect, upstream):
    client = connect(start_proxy())
    client.send_head("/held")
    client.send_body(bytes(70_000))
    request = upstream.take_request()
    assert read_at_least(request.body_pieces, 70_000) == bytes(70_000)
    request.send_bytes(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + encode_chunk(b"first"))
    assert client.read_final_head().status == 200 and read_at_least(client.body_pieces, 5) == b"first"
    client.send_body(b"rest")
    client.end_body()
    request.finish_response(encode_chunk(request.read_body()) + LAST_CHUNK)
    assert b"".join(client.body_pieces) == b"rest"


@over_http2
def test_http2_window_grows_for_a_streamed_body(start_proxy, connect):
    client = connect(start_proxy())
    client.send_head("/")
    window_sizes = []
    for _ in range(100):
        client.send_body(bytes(16384))
        window_sizes.append(client.session.local_flow_control_window(client.stream_id))
    client.end_body()
    assert client.read_response().body == bytes(100 * 16384) and max(window_sizes) > 65535


@over_every_protocol
def test_slow_upload_of_a_small_body_does_not_occupy_the_upstream(start_proxy, connect, upstream):
    server = start_proxy("upstream.max_requests = 1")
    client = connect(server)
    client.send_head("/slow", content_length=60_000)
    client.send_body(bytes(59_999))
    assert server.get("/other").status == 200 and upstream.list_targets() == ["/other"]
    client.send_body(b"\0")
    client.end_body()
    assert client.read_response().body == bytes(60_000)


@over_every_protocol
def test_100_continue_is_sent_only_after_access_and_size_checks(start_proxy, connect, upstream):
    server = start_proxy('max_body_size = "1KiB"', 'paths."/denied".deny = "127.0.0.1"')
    for target, size, status in [("/denied", 4, 403), ("/", 1025, 413), ("/", 4, 100)]:
        client = connect(server)
        client.send_head(target, content_length=size, expect="100-continue")
        assert client.read_head().status == status
    client.send_body(b"body")
    client.end_body()
    assert client.read_response().body == b"body" and len(upstream.requests) == 1


@pytest.mark.parametrize("is_upstream_closed", [False, True])
@over_every_protocol
def test_early_response_reaches_a_client_that_is_uploading(start_proxy, connect, upstream, is_upstream_closed):
    server = start_proxy()
    client = connect(server)
    client.send_head("/held", content_length=50 << 20)
    client.send_body(bytes(100_000))
    request = upstream.take_request()
    request.send_bytes(build_response(b"log in", 401))
    if is_upstream_closed:
        request.close_connection(reset=True)
    response = client.read_response()
    assert (response.status, response.body) == (401, b"log in")
    assert server.get("/").status == 200 and upstream.requests[-1].connection_index == 1


@pytest.mark.parametrize("protocol, option", [("http", "--http1.1"), ("h2", "--http2")])
def test_curl_reports_an_early_response(start_proxy, upstream, temp_directory, option):
    upstream.handler = lambda request: (request.send_bytes(build_response(status=401)), request.read_body())
    write_files(temp_directory, {"upload": bytes(5 << 20)})
    options = ["-sSk", option, "-HExpect:", "-w%{http_code}", "-T", temp_directory / "upload"]
    assert run_command("curl", *options, start_proxy().url).stdout == "401"


@over_http1
def test_rest_of_a_body_is_not_parsed_as_a_request_after_an_early_response(start_proxy, connect, upstream):
    client, smuggled = connect(start_proxy()), build_request("/smuggled")
    client.send_head("/held", content_length=100_000 + len(smuggled))
    client.send_body(bytes(100_000))
    upstream.take_request().send_bytes(build_response(status=413))
    assert client.read_response().status == 413
    client.sock.sendall(smuggled + build_request("/hello.txt", connection="close"))
    rest = read_until_closed(client.reader)
    assert rest == b"" or (rest.count(b"HTTP/1.1") == 1 and rest.endswith(b"hello\n"))
    assert upstream.list_targets() == ["/held"]


@over_http1
def test_pipelined_requests_for_files_and_upstreams_are_answered_in_order(start_proxy, connect):
    client, bodies = connect(start_proxy()), [b"%d" % number for number in range(40)]
    file_request = build_request("/hello.txt")
    client.sock.sendall(
        b"".join(file_request + build_request("/", "PUT", content_length=len(body)) + body for body in bodies)
    )
    for body in bodies:
        assert [client.read_response().body for _ in range(2)] == [b"hello\n", body]


def test_half_closed_client_gets_its_response(start_proxy, connect, upstream):
    server = start_proxy()
    client = connect(server).send_request("/held", "POST", b"body")
    client.sock.shutdown(socket.SHUT_WR)
    request = upstream.take_request()
    server.wait_until_idle()
    request.finish_response(build_response(request.read_body(), 201))
    response = client.read_response()
    assert (response.status, response.body, client.reader.read()) == (201, b"body", b"")
