"""Upstreams that misbehave, clients that leave, and the connection pool."""

import contextlib
import socket
import time

import pytest
from harness import create_certificate, over_every_protocol, reset_connection, wait_until
from upstreams import (
    CHUNKED_HEAD,
    LAST_CHUNK,
    build_response,
    build_response_head,
    encode_chunk,
    get_upstream_errors,
    get_upstream_row,
    read_at_least,
    wait_for_upstream_row,
)

pytest_plugins = ["upstream_fixtures"]
STATUS_LINE = b"HTTP/1.1 200 OK\r\n"
INVALID_RESPONSES = [
    b"\x00\xff\x16garbage\r\n\r\n",
    b"SSH-2.0-OpenSSH_9.2\r\n",
    b"<html>no status line</html>\r\n\r\n",
    b"HTTP/2.0 200 OK\r\n\r\n",
    b"HTTP/1.1 20 OK\r\n\r\n",
    b"HTTP/1.1 099 OK\r\n\r\n",
    b"HTTP/1.1 2000 OK\r\n\r\n",
    STATUS_LINE + b"No colon\r\n\r\n",
    STATUS_LINE + b": no name\r\n\r\n",
    STATUS_LINE + b"X-A: a\rSet-Cookie: b\r\n\r\n",
    STATUS_LINE + b"X-A: a\0b\r\n\r\n",
    STATUS_LINE + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    STATUS_LINE + b"Content-Length: -1\r\n\r\n",
    STATUS_LINE + b"Content-Length: 18446744073709551617\r\n\r\na",
    STATUS_LINE + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n" + LAST_CHUNK,
    STATUS_LINE + b"Transfer-Encoding: gzip, chunked\r\n\r\n" + LAST_CHUNK,
    STATUS_LINE + b"Transfer-Encoding: unknown\r\n\r\n",
    STATUS_LINE + b"X-Endless: " + b"a" * 70_000,
    build_response_head(102) * 1000,
    build_response_head(101, connection="upgrade", upgrade="websocket"),
]


def close_without_response(request):
    request.read_body()
    request.close_connection()


@over_every_protocol
def test_invalid_response_gets_502_and_its_connection_is_closed(start_proxy, connect, upstream):
    server = start_proxy()
    client = connect(server)
    for data in INVALID_RESPONSES:
        client.send_request("/held")
        request = upstream.take_request()
        with contextlib.suppress(ConnectionError):
            request.send_bytes(data)
        assert (client.read_response().status, request.read_until_closed()) == (502, b""), data[:100]
    assert get_upstream_errors(server) == {"invalid_response": len(INVALID_RESPONSES)}
    assert client.fetch("/").status == 200


@pytest.mark.parametrize("transport", ["tcp", "tls", "unix"])
@over_every_protocol
def test_truncated_response_is_sent_and_then_aborted(start_proxy, connect, upstream):
    server, body = start_proxy(), bytes(30_000)
    responses = [
        build_response_head(content_length=30_001) + body,
        CHUNKED_HEAD + encode_chunk(body),
        CHUNKED_HEAD + b"ffff\r\n" + body,
    ]
    for data in responses:
        client = connect(server).send_request("/held")
        request = upstream.take_request()
        request.send_bytes(data)
        request.close_connection()
        assert client.read_final_head().status == 200 and client.read_truncated_body() == body
    assert get_upstream_errors(server) == {"truncated_response": 3} and len(upstream.requests) == 3


@pytest.mark.parametrize("fault", ["reset", "invalid chunk", "timeout"])
@over_every_protocol
def test_fault_in_the_body_aborts_the_response(start_proxy, connect, upstream, protocol, fault):
    server = start_proxy('paths."/held".upstream.timeout = "2s"' * (fault == "timeout"))
    client = connect(server).send_request("/held")
    request = upstream.take_request()
    request.send_bytes(STATUS_LINE + b"\r\npart" if fault == "reset" else CHUNKED_HEAD + encode_chunk(b"part"))
    assert client.read_final_head().status == 200 and read_at_least(client.body_pieces, 4) == b"part"
    if fault == "reset":
        request.close_connection(reset=True)
    elif fault == "invalid chunk":
        request.send_bytes(b"xyz\r\nrest\r\n" + LAST_CHUNK)
    assert client.read_truncated_body() == b"" and sum(get_upstream_errors(server).values()) == 1
    assert (client if protocol == "h2" else connect(server)).fetch("/").status == 200


@over_every_protocol
def test_close_before_a_complete_head_gets_502_and_no_retry_on_the_same_server(start_proxy, connect, upstream):
    server = start_proxy()
    client = connect(server)
    for data, reset in [(b"", False), (b"", True), (STATUS_LINE, False), (build_response_head(100), False)]:
        client.send_request("/held")
        request = upstream.take_request()
        request.send_bytes(data)
        request.close_connection(reset)
        assert client.read_response().status == 502
        assert data or list(get_upstream_errors(server)) == ["connection_closed"]
    assert len(upstream.requests) == sum(get_upstream_errors(server).values()) == 4


@over_every_protocol
def test_hung_upstream_gets_504_and_no_retry(start_proxy, connect, upstream):
    server = start_proxy('paths."/held".upstream.timeout = "100ms"')
    client = connect(server)
    assert client.fetch("/held").status == 504 and upstream.take_request().read_until_closed() == b""
    assert get_upstream_errors(server) == {"response_timeout": 1} and len(upstream.requests) == 1
    assert client.fetch("/").status == 200


def test_upstream_that_stops_reading_the_body_gets_504(start_proxy, connect):
    server = start_proxy('upstream.timeout = "200ms"')
    client = connect(server)
    client.send_head("/held", content_length=90 << 20)
    with contextlib.suppress(ConnectionError):
        while not get_upstream_errors(server):
            client.send_body(bytes(1 << 20))
    assert client.read_response().status == 504 and get_upstream_errors(server) == {"response_timeout": 1}


@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_refused_connection_gets_502_until_the_upstream_is_back(start_proxy, upstream, temp_directory):
    upstream.stop_listening()
    (temp_directory / "upstream.sock").unlink(missing_ok=True)
    server = start_proxy()
    assert [server.get("/").status for _ in range(5)] == [502] * 5
    assert get_upstream_errors(server) == {"connect_failed": 5} and get_upstream_row(server, upstream)["last_error"]
    server.wait_for_log("connect_failed")
    upstream.start_listening()
    assert server.get("/").status == 200


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_unanswered_syn_or_client_hello_gets_504(start_proxy, scheme):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener, socket.socket() as backlog_filler:
        if scheme == "http":
            backlog_filler.connect(listener.getsockname())
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        server = start_proxy('upstream.connect_timeout = "100ms"', url=url)
        assert server.get("/").status == 504 and get_upstream_errors(server) == {"connect_timeout": 1}


@pytest.mark.parametrize(
    "trusted_name, server_name, days, status",
    [
        ("app.test", "app.test", 30, 200),
        ("app.test", "other.test", 30, 502),
        ("app.test", None, 30, 502),
        ("app.test", "app.test", -1, 502),
        ("other.test", "app.test", 30, 502),
        (None, "app.test", 30, 502),
    ],
)
def test_certificate_is_verified(start_proxy, start_upstream, temp_directory, trusted_name, server_name, days, status):
    upstream = start_upstream(certificate=create_certificate(temp_directory, "app.test", days))
    create_certificate(temp_directory, "other.test")
    server = start_proxy(
        f'upstream.ca_file = "{trusted_name}.crt"' if trusted_name else "",
        f'upstream.server_name = "{server_name}"' if server_name else "",
        url=upstream.url,
    )
    assert server.get("/", host="app.test").status == status and upstream.server_names == [server_name]
    assert (len(upstream.requests), get_upstream_errors(server)) == (
        (1, {}) if status == 200 else (0, {"tls_failed": 1})
    )


@pytest.mark.parametrize("transport", ["tls"])
def test_pooled_connection_is_not_shared_with_a_route_that_verifies_another_name(start_proxy):
    server = start_proxy('paths."/other".upstream.server_name = "other.test"')
    assert [server.get(target).status for target in ("/", "/other", "/")] == [200, 502, 200]


@pytest.mark.parametrize("transport", ["tcp", "tls", "unix"])
def test_pool_reuses_the_newest_connection_and_notices_a_close(start_proxy, connect, upstream):
    server = start_proxy()
    exchanges = [(connect(server).send_request("/held"), upstream.take_request()) for _ in range(3)]
    for idle_count, (_, request) in enumerate([exchanges[0], exchanges[2], exchanges[1]], 1):
        request.finish_response(build_response())
        wait_for_upstream_row(server, upstream, idle=idle_count)
    assert server.get("/").status == 200 and upstream.requests[-1].connection_index == 1
    upstream.close_connections()
    wait_for_upstream_row(server, upstream, idle=0, failures=0)
    assert server.get("/", "POST").status == 200
    assert (server.get_stat("upstream_connections"), server.get_stat("upstream_retries")) == (4, 0)


@pytest.mark.parametrize("credentials, reuse_count", [("NTLM abc", 0), ("negotiate abc", 0), ("Bearer abc", 1)])
def test_connection_that_a_user_has_authenticated_is_not_reused(start_proxy, credentials, reuse_count):
    server = start_proxy()
    assert server.get("/", authorization=credentials).status == server.get("/").status == 200
    assert server.get_stat("upstream_connections") == 2 - reuse_count


def test_post_avoids_an_old_connection_and_idle_connections_are_retired(start_proxy, upstream):
    server = start_proxy()
    server.get("/")
    time.sleep(2)  # Gunicorn's keep-alive timeout
    assert server.get("/", "POST").status == 200 and upstream.requests[-1].connection_index == 1
    wait_for_upstream_row(server, upstream, idle=0)
    wait_until(lambda: upstream.count_open_connections() == 0)


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_connection_with_extra_bytes_or_a_close_header_is_not_reused(start_proxy, connect, upstream):
    client, extra = connect(start_proxy()), build_response(b"poison")
    for method, data, late_data in [
        ("GET", build_response(b"body") + extra, b""),
        ("GET", CHUNKED_HEAD + LAST_CHUNK + extra, b""),
        ("GET", build_response(b"body", 204), b""),
        ("HEAD", build_response(b"body"), b""),
        ("GET", build_response(b"body"), extra),
        ("GET", build_response(b"body", connection="close"), b""),
        ("GET", b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", b""),
    ]:
        client.send_request("/held", method)
        request = upstream.take_request()
        request.send_bytes(data)
        assert client.read_response().status in (200, 204)
        if late_data:
            request.send_bytes(late_data)
            assert request.read_until_closed() == b""
        assert client.fetch("/", "PUT", b"next").body == b"next", data
        assert request.read_until_closed() == b""


@pytest.mark.parametrize("method, body", [("GET", None), ("PUT", b"body"), ("DELETE", None)])
@over_every_protocol
def test_idempotent_request_is_retried_once_after_a_close_at_reuse(start_proxy, connect, upstream, method, body):
    server = start_proxy()
    client = connect(server)
    for idle_count, (_, request) in enumerate(
        [(connect(server).send_request("/held"), upstream.take_request()) for _ in range(2)], 1
    ):
        request.finish_response(build_response())
        wait_for_upstream_row(server, upstream, idle=idle_count)
    client.send_request("/held", method, body)
    upstream.take_request().close_connection()
    retry = upstream.take_request()
    assert (retry.connection_index, retry.method, retry.read_body()) == (2, method, body or b"")
    retry.finish_response(build_response(b"retried"))
    assert client.read_response().body == b"retried"
    assert server.get_stat("upstream_retries") == 1 and get_upstream_errors(server) == {}


@pytest.mark.parametrize(
    "method, size, data", [("POST", 4, b""), ("PATCH", 4, b""), ("PUT", 500_000, b""), ("GET", 0, b"HTTP/1.1 2")]
)
def test_request_that_cannot_be_repeated_is_not_retried(start_proxy, connect, upstream, method, size, data):
    def close_after_data(request):
        request.send_bytes(data)
        close_without_response(request)

    client = connect(start_proxy())
    assert client.fetch("/first").status == 200
    upstream.handler = close_after_data
    assert client.fetch("/second", method, bytes(size)).status == 502
    assert upstream.list_targets() == ["/first", "/second"]


@pytest.mark.parametrize("method, attempt_count", [("GET", 3), ("POST", 1)])
def test_attempts_are_limited(start_proxy, start_upstream, method, attempt_count):
    upstreams = [start_upstream(close_without_response) for _ in range(5)]
    assert start_proxy(url=[upstream.url for upstream in upstreams]).get("/", method).status == 502
    assert sorted(len(upstream.requests) for upstream in upstreams) == [0] * (5 - attempt_count) + [1] * attempt_count


@pytest.mark.parametrize("phase", ["upload", "wait", "download"])
@pytest.mark.parametrize(
    "protocol, departure",
    [("http", "close"), ("http", "reset"), ("https", "close"), ("h2", "close"), ("h2", "RST_STREAM")],
)
def test_departed_client_cancels_the_upstream_request(start_proxy, connect, upstream, departure, phase):
    server = start_proxy()
    client = connect(server)
    if phase == "upload":
        client.send_head("/held")
        client.send_body(bytes(70_000))
    else:
        client.send_request("/held")
    request = upstream.take_request()
    if phase == "download":
        request.send_bytes(CHUNKED_HEAD + encode_chunk(b"part"))
        assert client.read_final_head().status == 200 and read_at_least(client.body_pieces, 4) == b"part"
    if departure == "reset":
        reset_connection(client.sock)
    client.reset_stream() if departure == "RST_STREAM" else client.close()
    assert not request.read_until_closed().endswith(LAST_CHUNK)
    wait_until(lambda: server.get_stat("upstream_cancellations") == 1)
    wait_for_upstream_row(server, upstream, state="up", active=0, idle=0, failures=0)
    assert get_upstream_errors(server) == {}
