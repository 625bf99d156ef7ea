"""What HTTP/2 adds: streams, windows and their limits. The other suites run over it too."""

import contextlib
import os
import random
import re
import shutil
import struct
import subprocess
import time

import h2.connection
import h2.events
import h2.settings
import hpack
import pytest
from harness import PROJECT_ROOT, read_to_end, run_command, wait_until, write_files

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
PROTOCOL_ERROR, STREAM_CLOSED, CANCEL = 1, 5, 8


def build_request_headers(path, *fields):
    return [(":method", "GET"), (":scheme", "http"), (":authority", "localhost"), (":path", path), *fields]


def build_frame(frame_type, flags=0, stream=0, payload=b""):
    return struct.pack("!I", len(payload))[1:] + struct.pack("!BBI", frame_type, flags, stream) + payload


class Client:
    """An HTTP/2 client with prior knowledge that sends WINDOW_UPDATE only on request."""

    def __init__(self, server, window=65535, connection_window_increment=1 << 30, receive_buffer=None):
        self.sock, self.session = server.connect(receive_buffer), h2.connection.H2Connection()
        self.session.initiate_connection()
        self.session.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: window})
        if connection_window_increment:
            self.session.increment_flow_control_window(connection_window_increment)
        self.fields, self.bodies, self.ended, self.order = {}, {}, [], []

    def send_requests(self, *paths, fields=()):
        for path in paths:
            stream = self.session.get_next_available_stream_id()
            self.session.send_headers(stream, build_request_headers(path, *fields), end_stream=True)
        self.sock.sendall(self.session.data_to_send())
        return stream

    def receive_events(self):
        self.sock.sendall(self.session.data_to_send())
        frames = self.sock.recv(1 << 16)
        assert frames
        for event in self.session.receive_data(frames):
            if isinstance(event, h2.events.ResponseReceived):
                self.fields[event.stream_id] = dict(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                self.bodies.setdefault(event.stream_id, bytearray()).extend(event.data)
                self.order.append(event.stream_id)
            elif isinstance(event, h2.events.StreamEnded | h2.events.StreamReset):
                self.ended.append(event.stream_id)

    def wait_for(self, *streams):
        while not set(streams) <= set(self.ended):
            self.receive_events()
        return [int(self.fields[stream][b":status"]) for stream in streams]


def test_stream_blocked_on_flow_control_blocks_no_other(serve, root):
    write_files(root, {"a.bin": (content := random.randbytes(200_000))})
    client = Client(serve(), window=1000)
    client.send_requests("/a.bin")
    for _ in range(3):
        assert client.wait_for(client.send_requests("/hello.txt")) == [200]
    assert 1 not in client.ended
    client.session.increment_flow_control_window(1 << 20, 1)
    client.wait_for(1)
    assert client.bodies[1] == content


def test_one_byte_window_updates_do_not_prevent_a_stream_timeout(serve, root):
    write_files(root, {"a.bin": bytes(200_000)})
    server = serve("timeouts.send=300ms")
    client = Client(server, window=1)
    client.send_requests("/a.bin")
    wait_until(
        lambda: (
            client.sock.sendall(build_frame(WINDOW_UPDATE, 0, 1, struct.pack("!I", 1))) or server.get_stat("requests")
        )
    )
    assert server.get_stat("sent_bytes") < 50_000


def test_stream_blocked_on_disk_blocks_no_other(serve, slow_disk):
    server = serve()
    client = Client(server)
    client.send_requests("/slow/a.bin", "/hello.txt")
    assert client.wait_for(1, 3) == [200, 200] and client.ended == [3, 1]
    server.ctl("set timeouts.disk 50ms")
    assert client.wait_for(client.send_requests("/slow/b.bin"), client.send_requests("/hello.txt")) == [504, 200]


@pytest.mark.concurrent
def test_streams_are_interleaved_fairly_with_one_write_per_pass(serve, root):
    write_files(root, {"a.bin": bytes(1 << 20)})
    server = serve()
    client = Client(server, window=1 << 30)
    client.wait_for(client.send_requests("/a.bin"), client.send_requests("/hello.txt"))
    client.order.clear()
    client.send_requests("/a.bin", "/a.bin", "/a.bin")
    client.wait_for(5, 7, 9)
    assert all(set(client.order[offset : offset + 5]) == {5, 7, 9} for offset in range(150))

    client.send_requests(*["/hello.txt"] * 100)
    assert client.sock.recv(1 << 20).count(b"hello\n") == 100


def test_stalled_stream_times_out_while_others_progress(serve, root):
    write_files(root, {"a.bin": bytes(5000)})
    client = Client(serve("timeouts.send=200ms"), window=1000)
    client.send_requests("/a.bin")
    wait_until(lambda: client.wait_for(client.send_requests("/hello.txt")) == [200] and 1 in client.ended)
    assert len(client.bodies[1]) == 1000 and client.wait_for(client.send_requests("/hello.txt")) == [200]


def test_stalled_streams_cannot_exhaust_descriptors(serve, root):
    for n in range(30):
        with (root / f"{n}.bin").open("wb") as sparse:
            sparse.truncate(9 << 20)
    server = serve("connections.max=20", "cache.max_descriptors=4")
    client = Client(server, window=100)
    for n in [*range(30), 0]:
        client.send_requests(f"/{n}.bin")
        client.wait_for(client.send_requests("/hello.txt"))
        wait_until(lambda: server.get_stage("file")["seated"] == 0)
    statuses = [int(fields[b":status"]) for stream, fields in sorted(client.fields.items()) if stream % 4 == 1]
    assert server.ctl("cache")["descriptors"] < 20 and 503 in statuses and statuses[-1] == 200


def test_upload_that_does_not_end_after_its_response_is_reset(serve, temp_directory):
    write_files(temp_directory, {"upload": ""})
    os.truncate(temp_directory / "upload", 64 << 30)
    server = serve("timeouts.linger=100ms")
    output = run_command("nghttp", "-n", "-d", temp_directory / "upload", "-v", server.url + "/hello.txt").stdout
    assert ":status: 405" in output and re.search(r"recv RST_STREAM.*\n.*NO_ERROR", output)
    assert server.get_stat("received_bytes") < 8 << 30


def test_oversized_headers_fail_only_their_stream(serve):
    client = Client(serve())
    streams = [
        client.send_requests("/", fields=[("x-pad", "p" * 33_000)]),
        client.send_requests("/" + "p" * 9000),
        client.send_requests("/"),
    ]
    streams.append(
        client.send_requests("/", fields=[("accept", "a" * 4000)] * 3 + [("accept", "b")] * 3)
    )  # each join is a copy
    assert client.wait_for(*streams) == [431, 414, 200, 431]


@pytest.mark.parametrize("table_size", [0, 200, 4096, 65536])
def test_fields_arrive_intact_as_the_clients_table_fills_and_changes(serve, root, table_size):
    write_files(root, {f"{n}.txt": "x" * n for n in range(150)})
    server = serve(f'paths."/*7.txt".headers.X-Long={"v" * 40_000}', f"headers.X-Medium={'m' * 300}")
    client = Client(server)
    for n in [*range(150), *random.choices(range(150), k=150)]:
        if n % 60 == 59:
            size = table_size if n % 120 == 59 else 1000
            client.session.update_settings({h2.settings.SettingCodes.HEADER_TABLE_SIZE: size})
        client.wait_for(stream := client.send_requests(f"/{n}.txt"))
        expected = {name.lower().encode(): value.encode() for name, value in server.get(f"/{n}.txt").headers.items()}
        assert client.fields[stream] | {b"date": b""} == expected | {b"date": b"", b":status": b"200"}


def build_request_frame(stream, *fields, ends=True):
    head = [hpack.NeverIndexedHeaderTuple(*field) for field in build_request_headers("/hello.txt", *fields)]
    return build_frame(HEADERS, 4 | ends, stream, hpack.Encoder().encode(head))


def build_cancel_frame(stream):
    return build_frame(RST_STREAM, 0, stream, struct.pack("!I", CANCEL))


def build_request_frames(count, then=lambda stream: b"", ends=True):
    return b"".join(build_request_frame(stream, ends=ends) + then(stream) for stream in range(1, 2 * count, 2))


def read_goaway_error(responses, expected):
    """The code of a GOAWAY, or None once the stream has ended."""
    while True:
        size, frame_type, flags, stream = struct.unpack("!IBBI", b"\0" + responses.read(9))
        payload = responses.read(size)
        if frame_type == GOAWAY:
            return struct.unpack_from("!I", payload, 4)[0]
        if stream == expected and (frame_type == RST_STREAM or frame_type == DATA and flags & 1):
            return None


@pytest.mark.parametrize(
    ("first", "late", "error"),
    [
        (build_request_frame(3), build_frame(DATA, 1, 3, b"x"), STREAM_CLOSED),
        (build_request_frame(3), build_request_frame(3), PROTOCOL_ERROR),
        (build_request_frame(3), build_request_frame(1), PROTOCOL_ERROR),
        (
            build_request_frame(3),
            build_request_frame(5, ends=False) + build_cancel_frame(5) + build_frame(DATA, 1, 5, b"x"),
            STREAM_CLOSED,
        ),
        (build_request_frame(3), build_cancel_frame(3) + build_frame(WINDOW_UPDATE, 0, 3, struct.pack("!I", 1)), None),
        (
            build_request_frame(3),
            build_request_frame(5, ends=False) + build_frame(DATA, 0, 5, b"x") + build_frame(HEADERS, 5, 5),
            None,
        ),
        (
            build_request_frame(3, ("connection", "close"), ends=False),
            build_frame(DATA, 0, 3, b"x") + build_frame(HEADERS, 5, 3),
            None,
        ),
        (
            build_request_frame(3, ends=False) + build_frame(DATA, 0, 3, bytes(16384)) * 2,
            build_frame(DATA, 1, 3, b"x"),
            None,
        ),
    ],
    ids=["data", "headers", "lower", "cancelled", "crossing", "trailers", "malformed", "upload"],
)
def test_frame_on_a_closed_stream_is_an_error_only_if_the_client_saw_the_close(serve, first, late, error):
    with serve().connect() as sock, sock.makefile("rb") as responses:
        sock.sendall(PREFACE + build_frame(SETTINGS) + first)
        assert read_goaway_error(responses, 3) is None
        sock.sendall(late + build_request_frame(7))
        assert read_goaway_error(responses, 7) == error


def test_the_body_of_a_refused_stream_is_no_error(serve):
    with serve().connect() as sock, sock.makefile("rb") as responses:
        past_the_limit = (
            build_request_frames(129, ends=False)
            + build_cancel_frame(1)
            + build_request_frame(259)
            + build_frame(DATA, 1, 257, b"x")
        )
        sock.sendall(PREFACE + build_frame(SETTINGS) + past_the_limit)
        assert read_goaway_error(responses, 259) is None


@pytest.mark.parametrize(
    "flood",
    [
        lambda: build_request_frames(20_000, build_cancel_frame),
        lambda: build_frame(HEADERS, 1, 1, b"\x82") + build_frame(CONTINUATION, 0, 1) * 100,
        lambda: build_frame(PING, payload=bytes(8)) * 2_000_000,
        lambda: build_frame(SETTINGS) * 2_000_000,
        lambda: build_frame(SETTINGS, 1) + build_request_frames(200),
        lambda: build_frame(
            HEADERS, 5, 1, hpack.Encoder().encode(build_request_headers("/", *[("x-bomb", "b" * 3000)] * 5000))
        ),
    ],
    ids=["resets", "continuations", "pings", "settings", "streams", "hpack"],
)
def test_a_flood_ends_its_connection_and_no_other(serve, flood):
    server = serve()
    with server.connect(receive_buffer=4096) as sock, contextlib.suppress(ConnectionError):
        sock.sendall(PREFACE + build_frame(SETTINGS) + flood())
        read_to_end(sock)
    wait_until(lambda: server.get_stat("connections") == 0)
    assert server.get_stat("requests") <= 128 and server.get("/hello.txt").status == 200


def test_pings_do_not_keep_an_idle_connection_open(serve):
    server = serve("timeouts.idle=200ms")
    with server.connect() as sock:
        sock.sendall(PREFACE + build_frame(SETTINGS))
        with contextlib.suppress(ConnectionError):
            wait_until(
                lambda: (
                    sock.sendall(build_frame(PING, payload=bytes(8)))
                    or server.get_stat("connections_closed.idle_timeout")
                )
            )
    assert server.get_stat("connections_closed.idle_timeout") == 1


def test_http2_can_be_disabled(serve):
    with serve("http2=false").connect() as sock:
        sock.sendall(PREFACE)
        assert sock.recv(100).startswith(b"HTTP/1.1 505")


@pytest.mark.parametrize("protocol", ["http", "h2"])
def test_a_drain_sends_goaway_twice_and_finishes_the_stream(serve, root):
    write_files(root, {"big.bin": bytes(20 << 20)})
    server = serve()
    with subprocess.Popen(["nghttp", "-nv", server.url + "/big.bin"], stdout=subprocess.PIPE, text=True) as nghttp:
        wait_until(lambda: server.get_stat("sent_bytes") > 100_000)  # it stalls once its own output is full
        server.process.terminate()
        server.wait_for_log("no longer accepting")
        output = nghttp.stdout.read()
    assert re.findall(r"recv GOAWAY.*\n.*last_stream_id=(\d+)", output) == ["2147483647", "13"]
    assert sum(map(int, re.findall(r"recv DATA frame <length=(\d+)", output))) == 20 << 20
    assert server.process.wait(30) == 0


def test_one_byte_window_updates_do_not_extend_the_deadline_of_a_stream_that_reads_a_file(serve, slow_disk):
    (slow_disk / "no_delay").touch()
    server = serve("timeouts.send=500ms", "connections.memory=64KiB")  # so that each byte needs a read job
    client = Client(server, window=1)
    client.send_requests("/slow/large.bin")
    update = build_frame(WINDOW_UPDATE, 0, 1, struct.pack("!I", 1))
    wait_until(lambda: client.sock.sendall(update) or server.get_stat("requests"))
    assert server.get_stat("fetches") > 2 and server.get_stat("sent_bytes") < 50_000


def test_connection_is_not_idle_while_the_kernel_holds_the_end_of_a_response(serve, root):
    write_files(root, {"a.bin": (content := random.randbytes(60_000))})
    server = serve("timeouts.idle=100ms")
    client = Client(server, receive_buffer=4096)
    client.send_requests("/a.bin")
    wait_until(lambda: server.get_stat("requests"))
    for _ in range(5):
        time.sleep(0.1)
        client.sock.sendall(build_frame(WINDOW_UPDATE, payload=struct.pack("!I", 1)))
    assert client.wait_for(1) == [200] and client.bodies[1] == content


def test_each_stream_has_its_own_deadline(serve, root):
    write_files(root, {"a.bin": bytes(200_000)})
    client = Client(serve("timeouts.head=200ms", "timeouts.send=1h"), window=1000)
    client.wait_for(client.send_requests("/a.bin", "/hello.txt"))
    client.session.send_headers(5, build_request_headers("/hello.txt"))  # with no END_STREAM
    while 5 not in client.ended:
        client.receive_events()
    assert 1 not in client.ended and 5 not in client.fields


def test_stream_that_waits_behind_another_by_priority_is_served(serve, root):
    write_files(root, {"a.bin": bytes(1 << 20), "b.bin": bytes(5000)})
    server = serve("timeouts.send=1s")
    server.get("/a.bin"), server.get("/b.bin")
    client = Client(server, window=1 << 30, connection_window_increment=0)
    client.send_requests("/a.bin")
    client.session.send_headers(3, build_request_headers("/b.bin"), end_stream=True, priority_depends_on=1)
    while 3 not in client.ended:
        time.sleep(0.05)
        client.session.increment_flow_control_window(25_000)
        client.receive_events()
    assert client.ended == [1, 3] and len(client.bodies[3]) == 5000


@pytest.mark.parametrize("uses_rfc7540_priorities", [True, False])
def test_small_file_is_interleaved_with_a_download(serve, root, uses_rfc7540_priorities):
    write_files(root, {"a.bin": bytes(8 << 20)})
    server = serve()
    server.get("/a.bin"), server.get("/hello.txt")
    settings = struct.pack("!HIHI", 4, 1 << 30, 9, not uses_rfc7540_priorities)
    headers = [hpack.Encoder().encode(build_request_headers(path)) for path in ("/a.bin", "/hello.txt")]
    with server.connect() as sock, sock.makefile("rb") as frames:
        sock.sendall(
            PREFACE
            + build_frame(SETTINGS, payload=settings)
            + build_frame(WINDOW_UPDATE, payload=struct.pack("!I", 1 << 30))
            + build_frame(HEADERS, 5, 1, headers[0])
            + build_frame(HEADERS, 5, 3, headers[1])
        )
        received_size, frame_type, stream = 0, None, None
        while (frame_type, stream) != (DATA, 3):
            size, frame_type, _, stream = struct.unpack("!IBBI", b"\0" + frames.read(9))
            received_size += len(frames.read(size))
        assert received_size < 100_000


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["h2"])
def test_h2spec(serve):
    program = shutil.which("h2spec", path=f"{PROJECT_ROOT}/build/tools:{os.environ['PATH']}")
    if not program:
        pytest.skip("needs h2spec, which scripts/test builds where Go is installed")
    output = run_command(
        program, "--tls", "--insecure", "--host", "127.0.0.1", "--port", serve().port, check=False
    ).stdout
    assert "145 tests, 145 passed" in output, output
