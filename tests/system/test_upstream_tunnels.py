"""WebSocket tunnels and event streams."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import build_request, is_running, over_every_protocol, repeat_in_threads, wait_until
from upstreams import (
    EVENT_STREAM_HEAD,
    WEBSOCKET_ACCEPT,
    WEBSOCKET_HEAD,
    WEBSOCKET_REQUEST_HEADERS,
    build_response_head,
    encode_chunk,
    get_upstream_errors,
    read_at_least,
    read_until_closed,
    wait_for_upstream_row,
)

pytest_plugins = ["upstream_fixtures"]
over_http1 = pytest.mark.parametrize("protocol", ["http", "https"])


@pytest.fixture
def open_tunnel(connect, upstream):
    """Returns the client's end and the upstream's end of a new tunnel."""

    def open_tunnel(server):
        client, request = connect(server).send_request("/held", **WEBSOCKET_REQUEST_HEADERS), upstream.take_request()
        request.send_bytes(WEBSOCKET_HEAD)
        assert client.read_head().status == 101
        return client, request

    return open_tunnel


def assert_relays_both_ways(tunnel, size=100):
    for sender, receiver in (tunnel, tunnel[::-1]):
        sender.sock.sendall(data := random.randbytes(size))
        assert receiver.reader.read(size) == data


@pytest.mark.parametrize("transport", ["tcp", "tls", "unix"])
@over_http1
def test_tunnel_relays_the_handshake_and_all_bytes(start_proxy, connect, upstream):
    server = start_proxy()
    client = connect(server)
    assert client.fetch("/hello.txt").status == 200
    headers = WEBSOCKET_REQUEST_HEADERS | {"connection": "keep-alive, Upgrade", "upgrade": "WebSocket"}
    client.sock.sendall(build_request("/held", **headers) + b"early")
    request = upstream.take_request()
    assert [request.headers[name].lower() for name in ("Connection", "Upgrade")] == ["upgrade", "websocket"]
    assert request.headers["Sec-WebSocket-Key"] == headers["sec_websocket_key"]
    request.send_bytes(WEBSOCKET_HEAD + b"greeting")
    response = client.read_head()
    assert (response.status, response.headers["Sec-WebSocket-Accept"]) == (101, WEBSOCKET_ACCEPT)
    assert [response.headers[name].lower() for name in ("Connection", "Upgrade")] == ["upgrade", "websocket"]
    assert "Content-Length" not in response.headers and "Transfer-Encoding" not in response.headers
    assert (client.reader.read(8), request.reader.read(5)) == (b"greeting", b"early")
    data = random.randbytes(8 << 20)
    with ThreadPoolExecutor(1) as executor:
        for sender, receiver in ((client, request), (request, client)):
            sending = executor.submit(sender.sock.sendall, data)
            assert receiver.reader.read(len(data)) == data and sending.result() is None
    assert server.get_stat("upstream_tunnels") == 1


def test_declined_upgrade_starts_no_tunnel(start_proxy, connect, upstream):
    client = connect(start_proxy('paths."/admin".deny = "127.0.0.1"'))
    assert client.fetch("/admin", **WEBSOCKET_REQUEST_HEADERS).status == 403
    client.sock.sendall(build_request("/chat", **WEBSOCKET_REQUEST_HEADERS) + build_request("/admin"))
    assert [client.read_response().status for _ in range(2)] == [200, 403] and upstream.list_targets() == ["/chat"]


@pytest.mark.parametrize(
    "requested, forwarded, accepted",
    [("h2c", None, "h2c"), ("websocket", "websocket", "h2c"), (None, None, "websocket")],
)
def test_101_for_another_protocol_gets_502(start_proxy, connect, upstream, requested, forwarded, accepted):
    server = start_proxy()
    client = connect(server).send_request("/held", **WEBSOCKET_REQUEST_HEADERS | {"upgrade": requested})
    request = upstream.take_request()
    request.send_bytes(build_response_head(101, connection="Upgrade", upgrade=accepted))
    assert (request.headers["Upgrade"], client.read_response().status) == (forwarded, 502)
    assert request.read_until_closed() == b"" and server.get_stat("upstream_tunnels") == 0


@pytest.mark.every_mechanism
@pytest.mark.parametrize("first_index", [0, 1], ids=["client", "upstream"])
def test_half_close_is_passed_on(start_proxy, open_tunnel, mechanism, first_index):
    server = start_proxy()
    tunnel = open_tunnel(server)
    for sender, receiver in [tunnel, tunnel[::-1]][:: 1 - 2 * first_index]:
        sender.sock.sendall(b"last")
        sender.sock.shutdown(socket.SHUT_WR)
        assert receiver.reader.read() == b"last"
        if mechanism != "epoll2":  # which polls without blocking
            server.wait_until_idle()
    wait_until(lambda: server.get_stat("connections") == 0)


@pytest.mark.parametrize("transport", ["tcp", "tls"])
@over_http1
def test_close_of_either_end_closes_the_other(start_proxy, open_tunnel, upstream):
    server = start_proxy()
    for reset in (False, True):
        client, request = open_tunnel(server)
        request.close_connection(reset)
        assert read_until_closed(client.reader) == b""
        client.close()
    client, request = open_tunnel(server)
    client.close()
    assert request.read_until_closed() == b""
    request.close_connection()
    wait_for_upstream_row(server, upstream, active=0, idle=0, state="up")


@over_http1
def test_blocked_direction_does_not_block_the_other(start_proxy, open_tunnel):
    server = start_proxy()
    client, request = open_tunnel(server)
    request.sock.settimeout(0.2)
    with pytest.raises(TimeoutError):
        for _ in range(200):
            request.send_bytes(bytes(1 << 20))
    request.sock.settimeout(30)
    client.sock.sendall(b"ping")
    assert request.reader.read(4) == b"ping" and server.get_stat("connection_memory_bytes") < 2 << 20


def test_only_tunnel_timeout_ends_an_idle_tunnel_or_event_stream(start_proxy, open_tunnel, connect, upstream):
    server = start_proxy('upstream.timeout = "2s"', 'timeouts = { idle = "1s", send = "1s", body = "1s" }')
    tunnel = open_tunnel(server)
    client, request = connect(server).send_request("/held"), upstream.take_request()
    request.send_bytes(EVENT_STREAM_HEAD)
    assert client.read_head().status == 200 and server.get("/held").status == 504
    upstream.take_request()
    assert_relays_both_ways(tunnel)
    request.send_bytes(encode_chunk(b"data: a\n\n"))
    assert read_at_least(client.body_pieces, 9) == b"data: a\n\n"

    server.ctl("set upstream.tunnel_timeout 100ms")
    assert [read_until_closed(end.reader) for end in open_tunnel(server)] == [b"", b""]
    client, request = connect(server).send_request("/held"), upstream.take_request()
    request.send_bytes(EVENT_STREAM_HEAD)
    assert client.read_head().status == 200 and request.read_until_closed() == b""


def test_traffic_in_one_direction_restarts_the_tunnel_timeout(start_proxy, open_tunnel):
    server = start_proxy('upstream.tunnel_timeout = "2s"')
    tunnels = [open_tunnel(server), open_tunnel(server)[::-1]]
    for _ in range(25):
        time.sleep(0.1)
        for sender, receiver in tunnels:
            sender.sock.sendall(b"a")
            assert receiver.reader.read(1) == b"a"


@over_every_protocol
def test_established_tunnels_and_event_streams_do_not_count_as_requests(
    start_proxy, open_tunnel, connect, upstream, protocol
):
    server = start_proxy("upstream.max_requests = 1")
    for _ in range(2):
        client = connect(server).send_request("/held")
        upstream.take_request().send_bytes(EVENT_STREAM_HEAD)
        assert client.read_head().status == 200
        if protocol != "h2":
            assert_relays_both_ways(open_tunnel(server))
    assert server.get("/").status == 200


@over_http1
def test_tunnel_outlives_a_reload_that_removes_its_route_and_an_upgrade(start_proxy, open_tunnel, temp_directory):
    server = start_proxy('timeouts.drain = "10ms"')
    client, request = tunnel = open_tunnel(server)
    (temp_directory / "prws.toml").write_text('root = "root"\ntimeouts.drain = "10ms"')
    server.ctl("reload")
    assert server.get("/held").status == 404
    assert_relays_both_ways(tunnel)
    old_pid = server.upgrade()
    server.wait_for_log("no longer accepting")
    time.sleep(1.2)  # an idle keep-alive connection is closed after 1 s
    assert_relays_both_ways(tunnel)
    client.close()
    request.close_connection()
    wait_until(lambda: not is_running(old_pid), "the old process to exit")


def test_stop_closes_a_tunnel_at_the_drain_timeout(start_proxy, open_tunnel):
    server = start_proxy('timeouts.drain = "50ms"')
    tunnel = open_tunnel(server)
    server.ctl("stop")
    assert [read_until_closed(end.reader) for end in tunnel] == [b"", b""] and server.process.wait(30) == 0


@pytest.mark.concurrent
@pytest.mark.parametrize("handoff", ["carry", "wake"])
@over_http1
def test_stages_are_resized_with_open_tunnels_and_requests(start_proxy, open_tunnel, connect, handoff):
    server, generator = start_proxy(f'pipeline.handoff = "{handoff}"'), random.Random(1)
    idle_tunnels, busy_tunnel, client = [open_tunnel(server) for _ in range(8)], open_tunnel(server), connect(server)

    def exchange_data():
        assert_relays_both_ways(busy_tunnel, 20_000)
        assert client.fetch("/", "PUT", b"body").body == b"body"

    with repeat_in_threads(exchange_data, 1):
        for _ in range(15):
            for stage in ("read", "upstream"):
                server.ctl(f"set stages.{stage}.threads {generator.randint(1, 5)}")
            for tunnel in idle_tunnels:
                assert_relays_both_ways(tunnel)
    server.ctl("set stages.upstream.threads 3")
    wait_until(lambda: sum(name.startswith("prws-upstream") for name in server.list_thread_names()) == 3)
    assert server.get_stage("upstream")["work"]["tasks"] > 0 and get_upstream_errors(server) == {}
