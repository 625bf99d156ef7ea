"""Operating system faults. Mounts fail in test_slow_disk.py, and logs in test_logs.py."""

import email.utils
import errno
import itertools
import os
import random
import shutil
import signal
import time
from http.client import IncompleteRead
from pathlib import Path

import pytest
from harness import (
    PRWS,
    as_nobody,
    build_request,
    deny_syscall,
    over_every_protocol,
    read_response,
    reset_connection,
    run_command,
    wait_for_invalidation,
    wait_until,
    write_files,
)

LARGE = 24 << 20


def start_stalled_download(server):
    sock = server.send("/big.bin", receive_buffer=1 << 16)
    wait_until(lambda: server.get_stat("sent_bytes") > 10_000)  # more than the handshakes
    return sock


@over_every_protocol
@pytest.mark.parametrize("refilled", [False, True])
def test_truncated_large_file_aborts_the_response(serve, root, refilled):
    write_files(root, {"big.bin": b"o" * LARGE})
    server = serve()
    sock = start_stalled_download(server)
    # A refilled file must differ in bytes already sent, or the response could be the whole new version.
    os.truncate(root / "big.bin", 0 if refilled else LARGE // 2)
    if refilled:
        os.truncate(root / "big.bin", LARGE)
    with pytest.raises(IncompleteRead):
        read_response(sock)
    server.wait_for_log("big.bin: it changed while it was being sent")
    assert len(server.get("/big.bin").body) == (LARGE if refilled else LARGE // 2)


@over_every_protocol
def test_snapshot_is_served_completely_after_its_file_changes(serve, root):
    write_files(root, {"big.bin": (content := random.randbytes(8 << 20))})
    sock = start_stalled_download(serve())
    os.truncate(root / "big.bin", 0)
    assert read_response(sock).body == content


def test_file_that_becomes_unreadable_is_completed_and_then_forbidden(serve, root):
    write_files(root, {"big.bin": b"o" * LARGE})
    server = serve(**as_nobody())
    sock = start_stalled_download(server)
    (root / "big.bin").chmod(0)
    assert read_response(sock).body == b"o" * LARGE
    wait_for_invalidation()
    assert server.get("/big.bin").status == 403
    server.wait_for_log("big.bin: Permission denied")
    (root / "big.bin").chmod(0o644)
    wait_for_invalidation()
    assert server.get("/big.bin", "HEAD").status == 200


@pytest.mark.parametrize(
    "call, error, limit_name",
    [("inotify_add_watch", errno.ENOSPC, "watches"), ("inotify_init1", errno.EMFILE, "instances")],
)
def test_without_inotify_a_change_is_detected_within_a_second(serve, root, call, error, limit_name):
    server = serve(preexec_fn=deny_syscall(call, error))
    assert [server.get(path).status for path in ("/hello.txt", "/new.txt")] == [200, 404]
    write_files(root, {"hello.txt": "again\n", "new.txt": "new\n"})
    time.sleep(1.05)
    assert [server.get(path).body for path in ("/hello.txt", "/new.txt")] == [b"again\n", b"new\n"]
    server.wait_for_log(f"limit reached (fs.inotify.max_user_{limit_name}")


def test_change_dropped_by_inotify_overflow_is_detected(serve, root):
    write_files(root, {"a": "", "b": ""})
    server = serve()
    assert server.get("/hello.txt").body == b"hello\n"
    server.suspend()
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 5000):
        os.utime(root / "ab"[number % 2])
    write_files(root, {"hello.txt": "again\n"})
    os.kill(server.pid, signal.SIGCONT)
    server.wait_for_log("inotify event queue overflowed")
    assert server.get("/hello.txt").body == b"again\n"


@pytest.mark.parametrize("call", ["openat2", "memfd_create"])
def test_root_confinement_holds_when_a_newer_syscall_is_denied(serve, root, temp_directory, call):
    write_files(temp_directory, {"secret": "secret", "root/a.bin": (content := random.randbytes(1 << 20))})
    (root / "out").symlink_to(temp_directory / "secret")
    server = serve(preexec_fn=deny_syscall(call, errno.EPERM))
    assert (server.get("/a.bin").body, server.get("/out").status) == (content, 404)


@pytest.mark.footprint
def test_threads_that_cannot_start_are_reported_and_the_others_serve(serve, root, temp_directory, slow_disk):
    words = [shutil.copy(PRWS, temp_directory), "serve", root, "--listen=127.0.0.1:0", "--admin=off"]
    for limit in (1, 2, 3, 8):
        failed = run_command(*words, check=False, **as_nobody(NPROC=limit))
        assert failed.returncode == 1 and "cannot start a thread" in failed.stderr and "ulimit -u" in failed.stderr

    server = serve(*(f"stages.{name}.threads=1" for name in ("accept", "read", "parse", "send")), **as_nobody())
    run_command("prlimit", f"--pid={server.pid}", "--nproc=1", **as_nobody())
    assert "cannot resize stages.send.threads to 4: cannot start a thread" in server.get_command_error(
        "set stages.send.threads 4"
    )
    assert server.get_stage("send")["threads"] == 1
    (slow_disk / "hang").touch()
    connections = [server.send(f"/slow/{number}.bin") for number in range(12)]
    server.wait_for_log("cannot resize stages.file.threads")
    (slow_disk / "hang").rename(slow_disk / "no_delay")
    assert {read_response(sock).status for sock in connections} == {200}


@pytest.mark.concurrent
@over_every_protocol
def test_connection_reset_at_every_step_leaks_nothing(serve, root):
    write_files(root, {"big.bin": bytes(LARGE), "medium.bin": bytes(500_000)})
    server = serve()
    server.get("/big.bin", "HEAD")
    first_bytes = b"\x16\x03\x01\x02\0" + bytes(20) if server.protocol != "http" else build_request("/hello.txt")
    for size in range(len(first_bytes) + 1):
        sock = server.connect_tcp()
        sock.sendall(first_bytes[:size])
        time.sleep(0.002 * (size % 2))
        reset_connection(sock)
    for number, (path, reads) in enumerate(itertools.product(["/hello.txt", "/medium.bin", "/big.bin"], [0, 1, 5, 20])):
        for target in (path, f"/cold-{number}"):
            sock = server.connect(receive_buffer=8192)
            sock.sendall(build_request(target) * 2)
            for _ in range(reads if target.endswith(".bin") else min(reads, 1)):
                assert sock.recv(8192)
            reset_connection(getattr(sock, "sock", sock))
    assert server.get("/hello.txt").body == b"hello\n"
    wait_until(lambda: (stats := server.ctl("stats"))["connections"] == stats["connection_memory_bytes"] == 0)
    wait_until(lambda: server.ctl("cache purge") and server.ctl("cache")["entries"] == 0, "every pin to come back")
    assert "warning" not in server.read_log()


@pytest.mark.footprint
@pytest.mark.parametrize("jump", [-86400, 86400])
def test_clock_jump_changes_the_date_header_and_no_deadline(serve, root, temp_directory, jump):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None) or pytest.skip("needs libfaketime")
    write_files(temp_directory, {"offset": "+0"})
    faketime_environment = {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(temp_directory / "offset"),
        "FAKETIME_NO_CACHE": "1",
    }
    server = serve(env=faketime_environment | {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"})
    assert read_response(sock := server.send("/hello.txt")).body == b"hello\n"
    write_files(temp_directory, {"next": f"{jump:+}"})
    (temp_directory / "next").replace(temp_directory / "offset")
    write_files(root, {"hello.txt": "again\n"})
    server.ctl("set timeouts.idle 74s")  # this forces a scan of all deadlines
    wait_for_invalidation()
    sock.sendall(build_request("/hello.txt"))
    response = read_response(sock)
    date, modified = (email.utils.parsedate_to_datetime(response.headers[name]) for name in ("Date", "Last-Modified"))
    assert response.body == b"again\n" and modified <= date
    assert abs(date.timestamp() - time.time() - jump) < 60
    server.ctl("set timeouts.idle 50ms")
    assert sock.recv(1) == b""
