"""Files that another process is writing while they are loaded."""

import errno
import fcntl
import itertools
import mmap
import os
import statistics
import time

import pytest
import seccomp
from harness import (
    as_nobody,
    deny_syscall,
    over_every_protocol,
    read_response,
    repeat_in_threads,
    wait_for_invalidation,
    wait_until,
    write_files,
)


def start_watching(server):
    assert server.get("/hello.txt").status == 200
    return server


def count_hits_and_loads(server, target):
    before = server.ctl("stats")
    server.get(target)
    after = server.ctl("stats")
    return tuple(after[name] - before[name] for name in ("cache_hits", "cache_loads"))


@pytest.mark.parametrize("size", [2000, 18 << 20])
@over_every_protocol
def test_request_waits_for_a_paused_writer_of_another_user(serve, root, size):
    server = start_watching(serve(**as_nobody()))
    with (root / "a.bin").open("wb", buffering=0) as file:
        file.write(b"a" * (size // 2))
        sock = server.send("/a.bin")
        time.sleep(0.7)
        file.write(b"b" * (size // 2))
    assert read_response(sock).body == b"a" * (size // 2) + b"b" * (size // 2)


@pytest.mark.parametrize("has_inotify", [True, False])
def test_request_waits_for_a_paused_writer_in_an_unwatched_directory(serve, root, has_inotify):
    server = serve(preexec_fn=None if has_inotify else deny_syscall("inotify_init1", errno.EMFILE))
    with (root / "a.bin").open("wb", buffering=0) as file, server.connect() as sock:
        file.write(b"first ")
        sock.sendall(b"GET /a.bin HTTP/1.1\r\nHost: localhost\r\n\r\n")
        time.sleep(0.15)
        file.write(b"second")
        assert read_response(sock).body == b"first second"


@over_every_protocol
def test_file_that_is_continuously_overwritten_in_place_returns_503(serve, root):
    write_files(root, {"a.bin": bytes(2000)})
    server = start_watching(serve())
    with (root / "a.bin").open("r+b", buffering=0) as file:
        file.write(b"x")
        with repeat_in_threads(lambda: (file.write(b"x"), time.sleep(0.05)), 1):
            assert server.get("/a.bin").status == 503
    server.wait_for_log("a.bin is still being written")
    assert server.get("/a.bin").body == (root / "a.bin").read_bytes()


def test_idle_file_that_stays_open_is_served_as_it_is(serve, root):
    server = start_watching(serve())
    with (root / "a.log").open("wb", buffering=0) as log:
        log.write(b"line\n")
        assert server.get("/a.log").body == b"line\n"


def measure_median_latency(server, change_file):
    """`change_file` changes /a.log and returns its new content."""
    latencies = []
    for _ in range(15):
        content = change_file()
        wait_for_invalidation()
        start = time.monotonic()
        assert server.get("/a.log").body == content
        latencies.append(time.monotonic() - start)
    return statistics.median(latencies)


@pytest.mark.parametrize("method", ["append", "close", "rename"])
def test_open_log_and_completed_file_do_not_wait_for_the_quiet_period(serve, root, method):
    """No counter shows a wait. The bound is a fifth of the shortest one."""
    server, numbers = start_watching(serve()), itertools.count()
    with (root / "a.log").open("ab", buffering=0) as log:

        def change_file():
            line = b"line %d\n" % next(numbers)
            if method == "append":
                log.write(line)
            elif method == "close":
                (root / "a.log").write_bytes(line)
            else:
                write_files(root.parent, {"staged": line}).joinpath("staged").replace(root / "a.log")
            return (root / "a.log").read_bytes()

        assert measure_median_latency(server, change_file) < 0.1


def test_loading_takes_no_lease(serve, root):
    def kill_on_lease():
        rules = seccomp.SyscallFilter(seccomp.ALLOW)
        rules.add_rule(seccomp.KILL_PROCESS, "fcntl", seccomp.Arg(1, seccomp.EQ, fcntl.F_SETLEASE))
        rules.load()

    server = start_watching(serve(preexec_fn=kill_on_lease))
    write_files(root, {"a.txt": "new"})
    assert server.get("/a.txt").body == b"new"


@pytest.mark.parametrize("trigger", ["close", "reload", "recheck"])
def test_mmap_store_that_leaves_the_timestamps_unchanged_is_detected(serve, root, trigger):
    write_files(root, {"a.txt": "zero"})
    server = serve()
    with (root / "a.txt").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = b"1111"
        time.sleep(2.1)  # beyond the coarsest timestamp granularity
        assert server.get("/a.txt").body == b"1111"
        mapping[:] = b"2222"
        if trigger == "reload":
            server.ctl("reload")
            assert server.get("/a.txt").body == b"2222"
        elif trigger == "recheck":
            wait_until(lambda: server.get("/a.txt").body == b"2222")
    wait_for_invalidation()
    assert server.get("/a.txt").body == b"2222"


@over_every_protocol
def test_snapshot_does_not_mix_versions_that_are_stored_through_mmap(serve, root):
    half_size, values = 100_000, itertools.cycle(range(256))
    write_files(root, {"a.bin": bytes(2 * half_size)})
    server = start_watching(serve("cache.max_entries=0"))
    with (root / "a.bin").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:

        def store_version():
            half = bytes([next(values)]) * half_size
            mapping[:half_size] = half
            time.sleep(0.003)
            mapping[half_size:] = half

        with repeat_in_threads(store_version, 1):
            time.sleep(0.6)
            response = server.get("/a.bin")
            assert response.status == 503 or len(set(response.body)) == 1
    assert server.get("/a.bin").body == (root / "a.bin").read_bytes()


@pytest.mark.parametrize("is_cache_full", [False, True])
@over_every_protocol
def test_write_through_a_hard_link_made_after_caching_shows_within_a_second(serve, root, is_cache_full):
    server = serve("cache.max_entries=10")
    for number in range(10 * is_cache_full):
        server.get(f"/absent-{number}")
    assert server.get("/hello.txt").body == b"hello\n"
    os.link(root / "hello.txt", root.parent / "outside")
    (root.parent / "outside").write_text("again\n")
    time.sleep(1.05)
    assert server.get("/hello.txt").body == b"again\n"


def test_file_in_a_full_cache_is_reloaded_once_to_watch_it(serve):
    server = serve("cache.max_entries=10")
    for number in range(10):
        server.get(f"/absent-{number}")
    server.get("/hello.txt")
    time.sleep(1.05)
    assert count_hits_and_loads(server, "/hello.txt") == (0, 1)
    time.sleep(1.05)
    assert count_hits_and_loads(server, "/hello.txt") == (1, 0)
