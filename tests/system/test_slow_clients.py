"""Clients that stall, trickle or monopolize the server."""

import os
import random
import re
import signal
import socket
import time
from pathlib import Path

import pytest
import seccomp
from harness import (
    build_request,
    over_every_protocol,
    read_response,
    read_to_end,
    repeat_in_threads,
    run_wrk,
    wait_until,
    write_files,
)


def count_unsent_bytes(server):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(int(row[4].split(":")[0], 16) for row in rows if row[1].endswith(f":{server.port:04X}"))


@pytest.mark.footprint
def test_thousands_of_stalled_clients_use_little_process_and_kernel_memory(serve, root):
    write_files(root, {"big.bin": bytes(20 << 20)})
    server = serve("timeouts.head=10m")
    open_connections = [server.send("/big.bin", receive_buffer=4096) for _ in range(2000)]
    for _ in range(6000):
        open_connections.append(server.connect())
        open_connections[-1].sendall(b"GET /hello.txt HTTP/1.1\r\nHost: localhost\r\nX-Slow: ")
    wait_until(lambda: server.get_stat("connections") == 8000)
    server.wait_until_idle()
    assert server.get("/hello.txt").body == b"hello\n"
    assert server.get_memory_bytes("VmRSS") < 21 << 20
    assert count_unsent_bytes(server) < 1 << 30
    for sock in (open_connections[0], open_connections[1999]):
        assert len(read_response(sock).body) == 20 << 20


@pytest.mark.parametrize(
    "settings, protocol, start, drip",
    [
        ([], "http", b"\r\n", b"\r\n"),
        ([], "http", build_request("/"), b"\r\n"),
        (["proxy.protocol=127.0.0.1:0"], "http", b"\r\n\r\n\0\r\nQUIT\n\x21\x11\x30\0", b"\0"),
        ([], "https", b"\x16\x03\x01\x30\0", b"\1"),
        ([], "http", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0\0\x30\0\1\4\0\0\0\1", b"\x82"),
    ],
    ids=["blank lines", "blank lines after a reply", "PROXY header", "ClientHello", "HTTP/2 frame"],
)
def test_every_kind_of_trickling_client_times_out(serve, settings, start, drip):
    server = serve("timeouts.head=200ms", "timeouts.idle=200ms", *settings)
    with server.connect_tcp() as sock, pytest.raises(ConnectionError):
        sock.sendall(start)
        wait_until(lambda: not sock.send(drip))
    assert server.get_stat("connections_closed.head_timeout") + server.get_stat("connections_closed.idle_timeout") == 1


@pytest.mark.parametrize("protocol", ["http", "https"])
def test_slow_reader_that_makes_progress_is_not_closed(serve, root):
    write_files(root, {"big.bin": bytes(64 << 20)})
    server = serve("timeouts.send=1s")
    with server.send("/big.bin", receive_buffer=16 << 10) as sock:
        for _ in range(50):
            assert sock.recv(16 << 10)
            time.sleep(0.05)
        assert server.get_stat("connections") == 1
        wait_until(lambda: server.get_stat("connections_closed.send_timeout") == 1)


@pytest.mark.every_mechanism
def test_short_response_is_not_starved_by_pipelining_or_a_download(serve, root):
    write_files(root, {"big.bin": random.randbytes(9 << 20)})
    server = serve("stages.read.threads=1", "stages.send.threads=1", "pipeline.blocks=1")
    with server.connect() as greedy_client, run_wrk(server.url + "/big.bin"):
        with (
            repeat_in_threads(lambda: greedy_client.recv(1 << 20), 1),
            repeat_in_threads(lambda: greedy_client.sendall(build_request("/") * 500), 1),
        ):
            for _ in range(20):
                assert server.get("/hello.txt").body == b"hello\n"
            greedy_client.shutdown(socket.SHUT_RD)


def test_trickled_headers_do_not_extend_the_deadline(serve):
    server = serve("timeouts.head=300ms")
    with server.connect() as sock:
        sock.sendall(b"GET /hello.txt HTTP/1.1\r\nX-Slow: ")
        wait_until(lambda: server.get_stat("connections_closed.head_timeout") or not sock.send(b"a"))
        assert sock.recv(100).startswith(b"HTTP/1.1 408 ")


def test_idle_connection_is_closed_without_a_response(serve):
    server = serve("timeouts.idle=100ms")
    with server.connect() as sock:
        sock.sendall(build_request("/hello.txt"))
        assert read_to_end(sock).endswith(b"\r\n\r\nhello\n")
    assert server.get_stat("connections_closed.idle_timeout") == 1


@over_every_protocol
def test_stalled_download_is_closed_and_logged_with_the_bytes_sent(serve, root):
    write_files(root, {"big.bin": bytes(64 << 20)})
    server = serve("timeouts.send=200ms", "log.access=stdout")
    with server.connect(receive_buffer=4096) as sock:
        sock.sendall(build_request("/big.bin"))
        server.wait_for_log("/big.bin")
    assert server.get_stat("connections_closed.send_timeout") == (server.protocol != "h2")  # which resets the stream
    assert 0 < int(re.search(r'/big.bin HTTP/..." 200 (\d+)', server.read_log())[1]) < 64 << 20


def test_lingering_close_times_out(serve):
    server = serve("timeouts.linger=200ms")
    with server.connect() as sock:
        sock.sendall(build_request("/", "PUT", content_length=1 << 40))
        assert read_response(sock).status == 405
        with pytest.raises(ConnectionError):
            wait_until(lambda: sock.sendall(bytes(1 << 16)))
    assert server.get_stat("connections") == 0


def test_incomplete_headers_stay_within_the_memory_limit(serve):
    server = serve("connections.memory=64KiB")
    open_connections = [server.connect() for _ in range(10)]
    for sock in open_connections:
        sock.sendall(b"GET / HTTP/1.1\r\nX-Pad: " + b"p" * 20_000)
    wait_until(lambda: server.get_stat("connections_closed.evicted") >= 7)
    assert 0 < server.get_stat("connection_memory_bytes") <= 64 << 10


@pytest.mark.serial
@over_every_protocol
def test_request_that_arrives_while_the_process_is_stopped_is_served(serve):
    server = serve("timeouts.idle=2s")
    sockets = [server.send("/hello.txt") for _ in range(20)]
    assert {read_response(sock).status for sock in sockets} == {200}
    server.suspend()
    for sock in sockets:
        sock.sendall(build_request("/hello.txt"))
    time.sleep(2.2)
    os.kill(server.pid, signal.SIGCONT)
    assert {read_response(sock).body for sock in sockets} == {b"hello\n"}


@over_every_protocol
def test_steady_readers_of_a_network_mount_are_not_evicted(serve, slow_disk):
    (slow_disk / "no_delay").touch()
    server = serve("connections.memory=8MiB")  # less than one full read buffer for each
    sockets = [server.send("/slow/large.bin", receive_buffer=16 << 10) for _ in range(60)]
    for _ in range(25):
        assert all(sock.recv(4096) for sock in sockets)
        time.sleep(0.1)
        assert server.get_stat("connection_memory_bytes") <= 8 << 20
    assert server.get_stat("connections") == len(sockets)


def test_accept_waits_at_the_connection_limit_when_tcp_info_is_all_zeros(serve):
    def mock_tcp_info():
        syscall_filter = seccomp.SyscallFilter(seccomp.ALLOW)
        arguments = seccomp.Arg(1, seccomp.EQ, socket.IPPROTO_TCP), seccomp.Arg(2, seccomp.EQ, socket.TCP_INFO)
        syscall_filter.add_rule(seccomp.ERRNO(0), "getsockopt", *arguments)
        syscall_filter.load()

    server = serve("connections.max=2", "timeouts.head=1h", preexec_fn=mock_tcp_info)
    sockets = [server.connect() for _ in range(1000)]
    for sock in sockets:
        sock.sendall(b"GET /")
    server.wait_for_log("new connections have to wait")
    server.wait_until_idle()
    for sock in sockets:
        sock.close()
    wait_until(lambda: server.get("/hello.txt").status == 200)
