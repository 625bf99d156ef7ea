"""A mount that is slow, hangs or fails, beside a site that must stay available."""

import contextlib
import socket
from http.client import IncompleteRead

import pytest
from harness import over_every_protocol, read_response, read_to_end, reset_connection, wait_until, write_files

LARGE = 9 << 20


@contextlib.contextmanager
def inject_fault(slow_disk, name):
    (slow_disk / name).touch()
    try:
        yield
    finally:
        (slow_disk / name).unlink()


@pytest.mark.concurrent
def test_hung_mount_uses_only_its_concurrency_limit_and_recovers(serve, root, slow_disk):
    server = serve("list=true", "timeouts.disk=1s")
    with inject_fault(slow_disk, "no_delay"):
        with inject_fault(slow_disk, "hang"):
            connections = [server.send(f"/slow/{number}.bin") for number in range(200)]
            assert {read_response(sock).status for sock in connections} <= {503, 504}
            server.wait_for_log("timed out after 1s (timeouts.disk)")
            server.ctl("set timeouts.disk 30s")
            connections = [server.send(f"/slow/more-{number}.bin") for number in range(100)]
            wait_until(lambda: server.get_stage("file")["seated"] == 48)
            write_files(root, {"files/new.txt": "new\n"})
            assert server.get("/files/new.txt").body == b"new\n"
            (root / "index.html").unlink()
            wait_until(lambda: b"slow/" in server.get("/").body)
            server.ctl("reload")
            server.wait_until_idle()
        assert {read_response(sock).status for sock in connections} <= {200, 503}
        for number in range(0, 200, 10):
            wait_until(lambda number=number: server.get(f"/slow/{number}.bin").body == b"x" * 100)


def test_hung_mount_with_a_full_queue_is_rejected_immediately(serve, root, slow_disk):
    server = serve("timeouts.disk=1h")
    with inject_fault(slow_disk, "no_delay"):
        with inject_fault(slow_disk, "hang"):
            connections = [server.send(f"/slow/{number}.bin") for number in range(2200)]
            wait_until(lambda: server.get_stat("replies_5xx") >= 2200 - 2048 - 48)
            rejection = server.get("/slow/another.bin")
            assert (rejection.status, rejection.headers["Retry-After"]) == (503, "1")
            server.wait_for_log("queued loads; rejecting further loads")
            assert server.get("/hello.txt").status == 200
        assert [read_response(sock).status for sock in connections].count(200) >= 2048


def test_load_queued_for_half_its_timeout_is_rejected(serve, slow_disk):
    server = serve("stages.file.threads=1", "timeouts.disk=2s")
    connections = [server.send(f"/slow/{number}.bin") for number in range(20)]
    statuses = [read_response(sock).status for sock in connections]
    assert 200 in statuses and statuses.count(503) >= 15
    server.wait_for_log("a load was cancelled after queueing for half of timeouts.disk")


def test_stop_frees_the_port_the_clients_and_the_admin_socket_while_a_mount_hangs(serve, slow_disk):
    server = serve()
    with inject_fault(slow_disk, "hang"):
        waiting = server.send("/slow/a.bin")
        wait_until(lambda: server.get_stat("cache_loads") == 1 and server.get_stage("file")["seated"] == 1)
        server.ctl("stop now")
        assert read_to_end(waiting) == b""
        server.wait_for_log("stopped with a thread still blocked on disk I/O")
        wait_until(lambda: not server.admin.exists())
        socket.create_server(("127.0.0.1", server.port)).close()


@over_every_protocol
def test_large_cold_files_are_read_concurrently_in_the_file_stage(serve, slow_disk):
    server = serve()
    connections = [server.send(f"/slow/large{number}.bin", range="bytes=0-299999") for number in range(4)]
    assert server.get("/hello.txt").body == b"hello\n"
    assert {read_response(sock).body for sock in connections} == {b"x" * 300_000}
    assert server.get_stat("fetches") == 8 and server.get_stage("file")["work"]["most_seated"] >= 4


@over_every_protocol
@pytest.mark.parametrize("kind, message", [("hang", "(timeouts.disk)"), ("eio", "Input/output error")])
def test_mount_failure_during_a_response_aborts_it(serve, slow_disk, kind, message):
    server = serve()
    with inject_fault(slow_disk, "no_delay"):
        sock = server.send("/slow/large.bin", receive_buffer=4096)
        wait_until(lambda: server.get_stat("fetches") > 0)
        with inject_fault(slow_disk, kind):
            server.ctl(f"set timeouts.disk {'300ms' if kind == 'hang' else '30s'}")
            with pytest.raises(IncompleteRead) as truncated:
                read_response(sock)
            assert set(truncated.value.partial) <= set(b"x")
            server.wait_for_log(message)
            server.ctl("reset")
            assert server.get("/hello.txt").status == 200
        wait_until(lambda: server.get("/slow/large.bin").body == b"x" * LARGE)


def test_eio_returns_500_with_few_log_lines_and_is_not_cached(serve, slow_disk):
    server = serve()
    with inject_fault(slow_disk, "eio"):
        assert {server.get("/slow/a.bin").status for _ in range(100)} == {500}
    assert server.get("/slow/a.bin").status == 200
    server.wait_for_log("500 for /slow/a.bin: ")
    assert server.read_log().count("Input/output error") < 50


@pytest.mark.every_mechanism
def test_reset_or_further_input_during_a_load_causes_no_busy_loop(serve, slow_disk, mechanism):
    server = serve()
    with inject_fault(slow_disk, "no_delay"):
        with inject_fault(slow_disk, "hang"):
            pair = [server.connect() for _ in range(2)]
            for sock in pair:
                sock.sendall(b"GET /slow/a.bin HTTP/1.1\r\n")
            wait_until(lambda: server.get_stat("connections") == 2)
            for sock in pair:
                sock.sendall(b"Host: a\r\n\r\n")
            wait_until(lambda: server.get_stat("cache_misses") == 2)
            reset_connection(pair[0])
            pair[1].sendall(b"GET /hello.txt HTTP/1.0\r\n\r\n")
            assert mechanism == "epoll2" or server.wait_until_idle()  # which busy-polls by design
        assert read_to_end(pair[1]).endswith(b"hello\n")
        pair[1].close()
    wait_until(lambda: server.get_stat("connections") == 0)
