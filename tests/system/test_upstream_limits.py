"""Limits, timeouts and memory use of the reverse proxy, and its event mechanisms."""

import contextlib
import os
import random
import resource
import shutil
import socket
import time

import pytest
from harness import (
    PROJECT_ROOT,
    TIMEOUT_SECONDS,
    build_request,
    over_every_protocol,
    repeat_in_threads,
    run_command,
    wait_until,
)
from streaming_clients import create_client
from upstreams import (
    CHUNKED_HEAD,
    LAST_CHUNK,
    WEBSOCKET_HEAD,
    WEBSOCKET_REQUEST_HEADERS,
    build_response,
    build_response_head,
    encode_chunk,
    get_upstream_errors,
    wait_for_upstream_row,
)

pytest_plugins = ["upstream_fixtures"]
MIB, GIB = 1 << 20, 1 << 30


@over_every_protocol
def test_body_over_max_body_size_gets_413(start_proxy, connect, upstream):
    server = start_proxy('paths."/small".max_body_size = "1KiB"', 'paths."/held".max_body_size = 100000')
    for is_chunked in (False, True):
        statuses = [connect(server).fetch("/small", "POST", bytes(size), is_chunked).status for size in (1024, 1025)]
        assert statuses == [200, 413]
    client = connect(server)
    client.send_head("/", content_length=100 * MIB + 1)
    assert client.read_response().status == 413 and len(upstream.requests) == 2
    server.wait_for_log("max_body_size")

    client = connect(server)
    client.send_head("/held")
    client.send_body(bytes(100_000))
    request = upstream.take_request()
    client.send_body(b"a")
    with pytest.raises(ConnectionError):
        request.read_body()
    assert client.read_response().status == 413
    wait_for_upstream_row(server, upstream, active=0, failures=0)


@pytest.mark.parametrize("size", [10, 70_000], ids=["buffered", "streamed"])
@over_every_protocol
def test_stalled_upload_gets_408(start_proxy, connect, upstream, size):
    server = start_proxy('timeouts.body = "500ms"')
    client = connect(server)
    client.send_head("/", content_length=size + 1)
    client.send_body(bytes(size))
    assert client.read_response().status == 408 and get_upstream_errors(server) == {}
    wait_for_upstream_row(server, upstream, active=0, idle=0, failures=0)


@over_every_protocol
def test_timeouts_limit_the_gap_between_bytes_and_not_the_whole_transfer(start_proxy, connect, upstream):
    server = start_proxy('upstream.timeout = "2s"', 'timeouts = { body = "2s", head = "2s", idle = "2s", send = "2s" }')
    downloader, request = connect(server).send_request("/held"), upstream.take_request()
    request.send_bytes(CHUNKED_HEAD)
    uploaders = {size: connect(server) for size in (0, 70_000)}
    for size, uploader in uploaders.items():
        uploader.send_head("/")
        uploader.send_body(bytes(size))
    for _ in range(25):
        time.sleep(0.1)
        request.send_bytes(encode_chunk(b"a"))
        for uploader in uploaders.values():
            uploader.send_body(b"a")
    request.finish_response(LAST_CHUNK)
    for size, uploader in uploaders.items():
        uploader.end_body()
        assert uploader.read_response().body == bytes(size) + b"a" * 25
    assert downloader.read_response().body == b"a" * 25


@over_every_protocol
def test_stalled_download_times_out_without_blaming_the_upstream(start_proxy, connect, upstream):
    server = start_proxy('timeouts.send = "300ms"')
    connect(server, receive_buffer=4096).send_request("/held")
    request = upstream.take_request()
    request.send_bytes(build_response_head(content_length=GIB))
    with pytest.raises(ConnectionError):
        for _ in range(100):
            request.send_bytes(bytes(MIB))
    wait_for_upstream_row(server, upstream, active=0, failures=0)
    assert get_upstream_errors(server) == {}


@pytest.mark.parametrize("protocol", ["h2"])
def test_blocked_http2_streams_block_no_other(start_proxy, connect, upstream):
    client = connect(start_proxy()).send_request("/held")
    upstream.take_request().send_bytes(build_response_head(content_length=GIB) + bytes(100_000))
    for _ in range(3):
        client.send_head("/held", content_length=64 * MIB)
        while size := min(client.session.local_flow_control_window(stream_id := client.stream_id), MIB):
            client.send_body(bytes(size))
            assert client.fetch("/hello.txt").status == 200  # receives pending WINDOW_UPDATE frames
            client.stream_id = stream_id
    assert client.fetch("/", "POST", bytes(MIB)).body == bytes(MIB)


@over_every_protocol
def test_queue_of_a_group_is_bounded(start_proxy, connect, upstream):
    server = start_proxy("upstream.max_requests = 1", "upstream.max_queue = 2")
    first_client, request = connect(server).send_request("/held"), upstream.take_request()
    clients = [connect(server).send_request("/", "POST", b"body") for _ in range(5)]
    wait_until(lambda: get_upstream_errors(server) == {"queue_full": 3})
    assert len(upstream.requests) == 1
    request.finish_response(build_response())
    assert first_client.read_response().status == 200
    assert sorted(client.read_response().status for client in clients) == [200, 200, 503, 503, 503]


def test_queued_request_times_out_or_leaves_without_reaching_the_upstream(start_proxy, connect, upstream):
    server = start_proxy("upstream.max_requests = 1", 'paths."/expired".upstream.timeout = "100ms"')
    connect(server).send_request("/held")
    request = upstream.take_request()
    assert server.get("/expired").status in (503, 504) and get_upstream_errors(server) == {"queue_timeout": 1}
    connect(server).send_request("/cancelled").close()
    wait_until(lambda: server.get_stat("upstream_cancellations") == 1)
    request.finish_response(build_response())
    assert server.get("/next").status == 200 and upstream.list_targets() == ["/held", "/next"]


@pytest.mark.footprint  # UBSan needs a pipe to check a vptr
def test_descriptor_exhaustion_gets_503_without_blaming_the_upstream(start_proxy, connect, upstream):
    server = start_proxy()
    client = connect(server)
    assert client.fetch("/hello.txt").status == 200
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        assert client.fetch("/").status == 503
    finally:
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
    assert get_upstream_errors(server) == {"no_resources": 1}
    wait_for_upstream_row(server, upstream, state="up", failures=0)


@pytest.mark.parametrize("handoff", ["carry", "wake"])
def test_hung_upstream_delays_neither_files_nor_other_upstreams(
    start_proxy, start_upstream, connect, upstream, handoff
):
    server = start_proxy(
        f'pipeline = {{ blocks = 4, handoff = "{handoff}" }}',
        *(f"stages.{stage}.threads = 1" for stage in ("read", "upstream", "send")),
        f'paths."/other".upstream.url = "{start_upstream().url}"',
    )
    for _ in range(100):
        connect(server).send_request("/held")
    wait_until(lambda: len(upstream.requests) == 100)
    assert (server.get("/hello.txt").body, server.get("/other").status) == (b"hello\n", 200)
    server.wait_until_idle()
    assert server.get_stat("free_blocks") == 4
    wait_for_upstream_row(server, upstream, active=100)


def exchange_bodies(server):
    """Sends small and large bodies on concurrent connections, and checks each echo."""

    def send_requests():
        with contextlib.closing(create_client(server)) as client:
            for size in (0, 100, 300_000, 5000):
                body = random.randbytes(size)
                assert client.fetch("/", "POST", body, is_chunked=size == 5000).body == body
                assert client.fetch("/hello.txt").body == b"hello\n"

    with repeat_in_threads(send_requests, 3):
        wait_until(lambda: server.get_stat("upstream_requests") >= 40)


@pytest.mark.every_mechanism
@pytest.mark.parametrize("handoff", ["carry", "wake"])
def test_every_mechanism_forwards_bodies_and_detects_closes(start_proxy, connect, upstream, mechanism, handoff):
    server = start_proxy(f'pipeline.handoff = "{handoff}"')
    exchange_bodies(server)
    upstream.close_connections()
    wait_for_upstream_row(server, upstream, active=0, idle=0)
    client, request = connect(server).send_request("/held"), upstream.take_request()
    client.close()
    if mechanism == "select":  # select(2) cannot report a FIN apart from data, so the close is detected by a write
        with pytest.raises(ConnectionError):
            request.send_bytes(build_response_head(content_length=GIB) + bytes(50 * MIB))
    assert request.read_until_closed() == b"" and get_upstream_errors(server) == {}


@pytest.mark.concurrent
@pytest.mark.parametrize(
    "transport, setting",
    [("tcp", 'pipeline.handoff = "wake"'), ("tls", "pipeline.blocks = 2"), ("unix", "io.uring = false")],
)
@over_every_protocol
def test_concurrent_clients_get_their_own_responses(start_proxy, setting):
    server = start_proxy(setting)
    exchange_bodies(server)
    assert get_upstream_errors(server) == {}


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["h2"])
def test_h2spec_on_a_proxied_path(start_proxy, upstream):
    program = shutil.which("h2spec", path=f"{PROJECT_ROOT}/build/tools:{os.environ['PATH']}")
    if not program:
        pytest.skip("needs h2spec, which scripts/test builds where Go is installed")
    upstream.handler = lambda request: request.send_bytes(build_response(request.read_body() + b"some text"))
    options = ["--tls", "--insecure", "--host", "127.0.0.1", "--port", start_proxy().port, "--path", "/api"]
    output = run_command(program, *options, check=False).stdout
    assert "145 tests, 145 passed" in output, output
    assert "/api" in upstream.list_targets()


@pytest.mark.full
@pytest.mark.footprint
@pytest.mark.parametrize("protocol, size", [("http", 5 * GIB), ("h2", 128 * MIB)])
def test_huge_upload_uses_bounded_memory(start_proxy, connect, upstream, size):
    server, memory_samples = start_proxy('max_body_size = "6GiB"'), []

    def count_body_bytes(request):
        server.wait_until_idle()  # every buffer on the way is full
        received_size = 0
        for piece in request.body_pieces:
            if received_size >= len(memory_samples) * 16 * MIB:
                memory_samples.append(server.get_memory_bytes())
            received_size += len(piece)
        request.send_bytes(build_response(b"%d" % received_size))

    upstream.handler, initial_memory = count_body_bytes, server.get_memory_bytes()
    client, zeros = connect(server), bytes(MIB)
    client.send_head("/", content_length=size)
    for _ in range(size // MIB):
        client.send_body(zeros)
    client.end_body()
    assert client.read_response().body == b"%d" % size
    print("extra memory in bytes:", max(memory_samples) - initial_memory)
    assert max(memory_samples) - initial_memory < 10 * MIB


@pytest.mark.full
@pytest.mark.footprint
@pytest.mark.parametrize("protocol, size", [("http", 5 * GIB), ("h2", 128 * MIB)])
def test_huge_download_to_a_slow_client_uses_bounded_memory(start_proxy, connect, upstream, size):
    def send_zeros(request):
        request.send_bytes(build_response_head(content_length=size))
        for _ in range(size // MIB):
            request.send_bytes(zeros)

    server, upstream.handler, zeros = start_proxy(), send_zeros, bytes(MIB)
    initial_memory, memory_samples, received_size = server.get_memory_bytes(), [], 0
    client = connect(server).send_request("/")
    assert client.read_head().status == 200
    for piece in client.body_pieces:
        if received_size >= len(memory_samples) * size // 8:
            server.wait_until_idle()  # the client pauses until every buffer on the way is full
            memory_samples.append(server.get_memory_bytes())
        received_size += len(piece)
    assert received_size == size
    print("extra memory in bytes:", max(memory_samples) - initial_memory)
    assert max(memory_samples) - initial_memory < 10 * MIB


@pytest.mark.full
@pytest.mark.footprint
def test_8000_idle_tunnels_use_under_2_kib_each(start_proxy, client_stack):
    tunnel_count = 8000
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 20_000:
        pytest.skip("needs an RLIMIT_NOFILE of 20,000")
    listener = client_stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(TIMEOUT_SECONDS)
    server = start_proxy(url=f"http://127.0.0.1:{listener.getsockname()[1]}")

    def relay_message(sender, receiver, message):
        sender.sendall(message)
        assert receiver.recv(4096) == message

    initial_memory, tunnels = server.get_memory_bytes(), []
    for _ in range(tunnel_count):
        client_end = client_stack.enter_context(server.connect())
        client_end.sendall(build_request("/chat", user_agent="u" * 120, cookie="c" * 500, **WEBSOCKET_REQUEST_HEADERS))
        upstream_end = client_stack.enter_context(listener.accept()[0])
        upstream_end.settimeout(TIMEOUT_SECONDS)
        assert upstream_end.recv(4096).endswith(b"\r\n\r\n")
        upstream_end.sendall(WEBSOCKET_HEAD)
        assert client_end.recv(4096).startswith(b"HTTP/1.1 101 ")
        tunnels.append((client_end, upstream_end))
    for client_end, upstream_end in tunnels:
        relay_message(client_end, upstream_end, b"ping")
        relay_message(upstream_end, client_end, b"pong")
    server.wait_until_idle()
    bytes_per_tunnel = (server.get_memory_bytes() - initial_memory) // tunnel_count
    print("bytes per tunnel:", bytes_per_tunnel)
    assert server.get_stat("connections") == tunnel_count and bytes_per_tunnel < 2048
