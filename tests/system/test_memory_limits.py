"""Every kind of memory pressure at once, in a container that is too small for any of them unbounded."""

import base64
import contextlib
import itertools
import os
import random
import socket
import struct
import time
from collections import Counter
from http.client import IncompleteRead

import hpack
import pytest
from cgroups import enter_small_cgroup  # noqa: F401
from harness import create_empty_files, read_response, repeat_in_threads, run_command, wait_until, write_files
from test_http2 import HEADERS, PREFACE, SETTINGS, build_frame, build_request_headers

pytestmark = pytest.mark.footprint
MIB = 1 << 20


def open_stalled_streams(server, paths, window=0):
    """One HTTP/2 connection with a stream for each path, none of which can finish."""
    encoder, sock = hpack.Encoder(), server.connect_tcp()
    frames = [build_frame(HEADERS, 5, 2 * index + 1, encoder.encode(build_request_headers(path), huffman=False))
              for index, path in enumerate(paths)]  # fmt: skip
    sock.sendall(PREFACE + build_frame(SETTINGS, payload=struct.pack("!HI", 4, window)) + b"".join(frames))
    return sock


def create_aliased_file(root):
    """Returns an endless sequence of URLs, each of which is another cache entry of 12,000 bytes."""
    write_files(root, {"alias/a.bin": bytes(12_000)})
    for digit in "0123456789":
        (root / "alias" / digit).symlink_to(".")
    return (f"/alias/{'/'.join(str(number))}/a.bin" for number in itertools.count())


def get_total_memory(server):
    return server.get_memory_bytes() + sum(fd.size for fd in server.list_descriptors() if "memfd" in fd.link)


def test_stalled_http2_streams_stay_within_the_limits(serve, root):
    urls = create_aliased_file(root)
    server = serve("cache.max_bytes=16MiB", "connections.memory=16MiB")
    baseline, sockets = server.get_memory_bytes(), []
    for _ in range(300):
        sockets.append(open_stalled_streams(server, itertools.islice(urls, 128)))
        stats = server.ctl("stats")
        assert stats["connection_memory_bytes"] <= 16 * MIB and stats["cache_bytes"] <= 16 * MIB
    server.wait_until_idle()
    assert get_total_memory(server) - baseline < (16 + 16) * MIB + 300 * (48 << 10) + 8 * MIB
    assert server.get("/hello.txt").body == b"hello\n"


@pytest.mark.parametrize("window", [0, 1])
def test_stalled_http2_streams_on_a_network_mount_stay_within_the_limit(serve, slow_disk, window):
    (slow_disk / "no_delay").touch()
    server = serve("connections.memory=32MiB")
    assert server.get("/slow/large.bin", "HEAD").status == 200
    baseline = server.get_memory_bytes()
    sockets = [open_stalled_streams(server, ["/slow/large.bin"] * 128, window) for _ in range(40)]
    wait_until(lambda: server.get_stat("cache_hits") + server.get_stat("cache_misses") > 128 * len(sockets))
    server.wait_until_idle()
    assert server.get_memory_bytes("VmHWM") - baseline < 64 * MIB


@pytest.mark.parametrize("protocol", ["h2"])
def test_idle_sessions_are_evicted_in_a_small_cgroup(enter_small_cgroup, serve):  # noqa: F811
    server, sockets = serve(preexec_fn=enter_small_cgroup), []
    for _ in range(3000):
        sockets.append(socket.create_connection(("127.0.0.1", server.plain_port)))
        sockets[-1].sendall(PREFACE + build_frame(SETTINGS))

    def is_served():
        with contextlib.suppress(OSError):
            return server.get("/hello.txt").status == 200

    wait_until(is_served)
    assert server.get_stat("connections") < 1000


@pytest.fixture
def many_directories(root):
    """50,000 directories, on a tmpfs because a disk can take minutes to remove them."""
    if os.geteuid() != 0:
        pytest.skip("mounting a tmpfs requires root")
    mount = root / "directories"
    mount.mkdir()
    run_command("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", mount)
    try:
        for number in range(50_000):
            os.mkdir(mount / str(number))
        yield
    finally:
        run_command("umount", "-l", mount)


def create_large_site(root):
    for number in range(32):
        write_files(root, {f"{number}.bin": bytes([number])})
        os.truncate(root / f"{number}.bin", 8 * MIB)
    create_empty_files(root / "listing", (str(number).zfill(70) for number in range(100_000)))
    write_files(root, {"staff/a.txt": "staff"})


@pytest.mark.full
@pytest.mark.serial
def test_server_survives_all_memory_pressure_for_a_minute(
    enter_small_cgroup,  # noqa: F811
    many_directories,
    serve,
    root,
    slow_disk,
    temp_directory,
):
    (slow_disk / "no_delay").touch()
    create_large_site(root)
    urls, users = create_aliased_file(root), temp_directory / "users"
    line = run_command("htpasswd", "-nbBC10", "ann", "secret").stdout.strip()
    users.write_text("".join(f"{number}{line}\n" for number in range(100_000)) + line + "\n")
    server = serve("list=true", f'paths."/staff".auth.file={users}', preexec_fn=enter_small_cgroup)
    statuses, stalled_sockets = Counter(), []

    def check_response(name, target, is_correct, **headers):
        """Under this load a request may be refused, but a 200 must be complete and correct."""
        try:
            response = server.get(target, **headers)
        except IncompleteRead:
            raise AssertionError(f"{target} was truncated") from None
        statuses[name, response.status] += 1
        assert response.status in (401, 404, 503) or (response.status == 200 and is_correct(response.body)), target

    def download_cold_file():
        number = random.randrange(32)
        check_response("cold", f"/{number}.bin", bytes([number]).ljust(8 * MIB, b"\0").__eq__)

    def open_stalled_connections():
        paths = ["/slow/large.bin"] * 128 if random.random() < 0.12 else list(itertools.islice(urls, 128))
        stalled_sockets.append(open_stalled_streams(server, paths, window=random.choice([0, 1])))
        if len(stalled_sockets) > 340:
            stalled_sockets.pop(0).close()
        time.sleep(0.03)

    def read_steadily():
        assert all(sock.recv(20_000) and not is_closed(sock) for sock in readers)
        time.sleep(0.5)

    def is_closed(sock):
        return sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) != b"\x01"

    def list_directory():
        check_response("listing", "/listing/", lambda body: body.count(b"<tr data-size") == 100_000)
        time.sleep(2)

    def visit_directories():
        with server.connect() as sock:
            for number in random.sample(range(50_000), 200):
                sock.sendall(b"GET /directories/%d/absent HTTP/1.1\r\nHost: a\r\n\r\n" % number)
                statuses["directory", read_response(sock).status] += 1

    def send_password(password):
        authorization = "Basic " + base64.b64encode(f"ann:{password}".encode()).decode()
        name = "signed in" if password == "secret" else "wrong password"
        check_response(name, "/staff/a.txt", lambda body: name == "signed in", authorization=authorization)
        time.sleep(0.2)

    send_password("secret")
    readers = [server.send("/slow/large.bin", receive_buffer=16 << 10) for _ in range(400)]
    with (
        repeat_in_threads(download_cold_file, 32),
        repeat_in_threads(open_stalled_connections, 1),
        repeat_in_threads(read_steadily, 1),
        repeat_in_threads(list_directory, 1),
        repeat_in_threads(visit_directories, 1),
        repeat_in_threads(lambda: send_password(random.random()), 80),
        repeat_in_threads(lambda: send_password("secret"), 1),
    ):
        time.sleep(60)
    print(sorted(statuses.items()), server.get_memory_bytes("VmHWM") // MIB, "MiB")
    assert server.process.poll() is None and statuses["cold", 200] > 32 and statuses["signed in", 200] > 1
    assert statuses["signed in", 401] == 0
    for sock in readers + stalled_sockets:
        sock.close()
    wait_until(lambda: server.get("/hello.txt").status == 200)
