"""A complete 200 is one version of its file, and only a change of the sent bytes aborts a download."""

import contextlib
import fcntl
import mmap
import os
import random
import socket
import threading
import time
from collections import Counter
from http.client import IncompleteRead
from pathlib import Path

import pytest
from harness import (
    build_request,
    get,
    over_every_protocol,
    read_response,
    repeat_in_threads,
    wait_for_invalidation,
    wait_until,
    write_files,
)

MIB = 1 << 20
NO_SNAPSHOTS = "cache.max_bytes=4MiB"
# Old enough for its timestamps to be trusted, so that the start of a huge file goes out by sendfile.
FUTURE_CLOCK = {"FAKETIME": "+1d", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}


def start_download(server, **headers):
    sock = server.send("/big.bin", receive_buffer=1 << 16, **headers)
    wait_until(lambda: server.get_stat("sent_bytes") > 10_000)
    return sock


def write_at(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def append_bytes(path, data=b"appended"):
    with path.open("ab") as file:
        file.write(data)


HARMLESS_CHANGES = {
    "append": append_bytes,
    "chmod": lambda path: path.chmod(0o644),
    "chown": lambda path: os.chown(path, -1, path.stat().st_gid),
    "touch": os.utime,
    "link": lambda path: os.link(path, path.with_name("link")),
}


@pytest.mark.parametrize("change", HARMLESS_CHANGES)
@over_every_protocol
def test_change_that_leaves_the_sent_bytes_alone_does_not_abort_a_download(serve, root, change):
    write_files(root, {"big.bin": (content := random.randbytes(20 * MIB))})
    with start_download(serve(NO_SNAPSHOTS)) as sock:
        HARMLESS_CHANGES[change](root / "big.bin")
        assert read_response(sock).body == content


@over_every_protocol
def test_growing_log_completes_every_download(serve, root):
    line = b"0123456789abcde\n"
    write_files(root, {"big.log": line * (9 * MIB // len(line))})
    server = serve(NO_SNAPSHOTS)
    with (root / "big.log").open("ab", buffering=0) as log:
        with repeat_in_threads(lambda: (log.write(line), time.sleep(0.002)), 1):
            for _ in range(5):
                body = server.get("/big.log").body
                assert len(body) >= 9 * MIB and body == line * (len(body) // len(line))


@over_every_protocol
def test_store_through_a_dirty_mapping_aborts_a_download(serve, root):
    """The second store to a page changes no timestamp."""
    write_files(root, {"big.bin": b"o" * (20 * MIB)})
    with (root / "big.bin").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = b"o" * (20 * MIB)
        with start_download(serve(NO_SNAPSHOTS)) as sock, pytest.raises(IncompleteRead):
            mapping[:] = b"n" * (20 * MIB)
            read_response(sock)


@over_every_protocol
def test_longer_file_with_the_same_start_is_not_taken_for_an_append(serve, root):
    write_files(root, {"big.bin": b"o" * (40 * MIB)})
    with start_download(serve(NO_SNAPSHOTS)) as sock, pytest.raises(IncompleteRead):
        write_at(root / "big.bin", 30 * MIB, b"n" * (11 * MIB))
        read_response(sock)


@over_every_protocol
def test_overwrite_outside_the_sent_part_of_a_range_aborts_it(serve, root):
    """The client would join the new bytes to the old ones that it has."""
    write_files(root, {"big.bin": b"o" * (40 * MIB)})
    with start_download(serve(NO_SNAPSHOTS), range=f"bytes={MIB}-") as sock, pytest.raises(IncompleteRead):
        write_at(root / "big.bin", 0, b"n")
        write_at(root / "big.bin", 30 * MIB, b"n")
        read_response(sock)


@pytest.mark.footprint  # a sanitizer's runtime must be the first preloaded library
@pytest.mark.parametrize("change", ["none", "append", "chmod", "overwrite"])
def test_part_that_went_out_by_sendfile_is_verified_too(serve, root, change):
    head = random.randbytes(3 * MIB)
    write_files(root, {"big.bin": head})
    os.truncate(root / "big.bin", 140 * MIB)
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    server = serve(NO_SNAPSHOTS, env=FUTURE_CLOCK | {"LD_PRELOAD": str(library)})
    with start_download(server) as sock:
        if change == "overwrite":
            write_at(root / "big.bin", 0, bytes(MIB))
            with pytest.raises(IncompleteRead):
                read_response(sock)
            return
        HARMLESS_CHANGES.get(change, lambda path: None)(root / "big.bin")
        assert read_response(sock).body == head + bytes(137 * MIB)
    if change == "none":
        with open(f"/proc/{server.pid}/io") as counters:
            written_size = int(dict(line.split(": ") for line in counters)["wchar"])  # sendfile counts, send does not
        assert written_size > 11 * MIB


def splice_stream(source, destination):
    """Forwards pages without a copy, as HAProxy's splice-response does."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, MIB)
    with contextlib.suppress(OSError):
        while pending_size := os.splice(source.fileno(), writer, MIB):
            while pending_size:
                pending_size -= os.splice(reader, destination.fileno(), pending_size)
    os.close(reader)
    os.close(writer)


@contextlib.contextmanager
def run_splicing_proxy(server):
    """Yields the port of a proxy for one request on each connection."""

    def forward(client):
        with client, socket.create_connection(("127.0.0.1", server.plain_port)) as upstream:
            upstream.sendall(client.recv(1 << 16))
            splice_stream(upstream, client)

    def accept_clients():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=forward, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_clients, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def test_overwrite_while_a_splicing_proxy_holds_the_end_does_not_show(serve, root):
    write_files(root, {"big.bin": b"o" * (9 * MIB)})
    server = serve(NO_SNAPSHOTS)
    with run_splicing_proxy(server) as port, socket.create_connection(("127.0.0.1", port), timeout=30) as sock:
        sock.sendall(build_request("/big.bin", connection="close"))
        received = bytearray()
        while len(received) < 8 * MIB:
            received += sock.recv(min(1 << 16, 8 * MIB - len(received)))
        wait_until(lambda: server.get_stat("replies_2xx") == 1)
        write_at(root / "big.bin", 0, b"n" * (9 * MIB))
        while data := sock.recv(MIB):
            received += data
    assert received.partition(b"\r\n\r\n")[2] == b"o" * (9 * MIB)


class VersionedFile:
    """Each version consists of one byte value. `size_ranges` has the sizes that each has had."""

    def __init__(self, path, base_size, seed):
        self.path, self.base_size, self.random = path, base_size, random.Random(seed)
        self.value, self.size_ranges = 0, {}
        self.replace()

    def record_size(self, size):
        smallest, largest = self.size_ranges.get(self.value, (size, size))
        self.size_ranges[self.value] = min(smallest, size), max(largest, size)
        self.size = size

    def create_version(self, size=None):
        self.value += 1
        self.record_size(size or self.base_size + self.random.randrange(self.base_size // 8))
        return bytes([self.value]) * self.size

    def replace(self):
        self.path.with_suffix(".new").write_bytes(self.create_version())
        self.path.with_suffix(".new").replace(self.path)

    def rewrite(self):
        self.path.write_bytes(self.create_version())

    def overwrite(self):
        write_at(self.path, 0, self.create_version(self.size))

    def store(self):
        with self.path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[:] = self.create_version(self.size)

    def append(self):
        self.record_size(self.size + 5000)
        append_bytes(self.path, bytes([self.value]) * 5000)

    def truncate(self):
        self.record_size(self.size - 3000)
        os.truncate(self.path, self.size)

    def link(self):
        os.link(self.path, self.path.with_suffix(".link"))
        self.path.with_suffix(".link").unlink()

    def chmod(self):
        self.path.chmod(self.random.choice([0o644, 0o664]))

    def apply_random_operation(self):
        names = ["replace", "rewrite", "overwrite", "store", "append", "truncate", "link", "chmod"]
        getattr(self, self.random.choice(names))()
        time.sleep(self.random.choice([0, 0.002, 0.02, 0.1]))


@pytest.mark.concurrent
@pytest.mark.parametrize("route", ["http", "https", "h2", "splice"])
@pytest.mark.parametrize(
    "size, cache_size", [(400_000, "64MiB"), (400_000, "64KiB"), (9 * MIB, "256MiB"), (9 * MIB, "4MiB")]
)
def test_no_complete_response_mixes_versions(serve, root, route, size, cache_size):
    file = VersionedFile(root / "a.bin", size, seed=f"{route} {size} {cache_size}")
    server, outcomes = serve(f"cache.max_bytes={cache_size}"), Counter()

    def download():
        try:
            response = get(port, "/a.bin", protocol=server.protocol, connection="close")
        except (IncompleteRead, ConnectionError):
            return outcomes.update(["aborted"])
        outcomes.update([response.status])
        if response.status == 200:
            body = response.body
            assert body, "an empty file is a state in the middle of a rewrite"
            smallest, largest = file.size_ranges[body[0]]
            assert body.count(body[:1]) == len(body) and smallest <= len(body) <= largest

    with run_splicing_proxy(server) as proxy_port:
        port = proxy_port if route == "splice" else server.port
        with repeat_in_threads(download, 3):
            for _ in range(40):
                file.apply_random_operation()
            wait_until(lambda: outcomes[200] > 0)
    wait_for_invalidation()
    assert set(outcomes) <= {200, 503, "aborted"}
    assert server.get("/a.bin").body == (root / "a.bin").read_bytes()


@pytest.fixture
def route():
    """Only the property test has a route, which selects its protocol."""


@pytest.fixture
def protocol(route):
    return route if route in ("https", "h2") else "http"
