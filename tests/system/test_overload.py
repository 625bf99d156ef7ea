"""Running out of connections, descriptors, blocks or time, and limits on single clients."""

import gzip
import os
import random
import resource
import signal
import socket
import ssl
import time
from collections import Counter

import pytest
from harness import (
    build_request,
    over_every_protocol,
    read_response,
    read_to_end,
    repeat_in_threads,
    run_command,
    run_wrk,
    wait_until,
    write_files,
)


def test_at_the_connection_limit_new_clients_get_503_until_a_connection_is_idle(serve):
    server = serve("connections.max=2")
    open_connections = [server.connect() for _ in range(2)]
    for sock in open_connections:
        sock.sendall(build_request("/hello.txt"))
        read_response(sock)
        wait_until(lambda: (stats := server.ctl("stats"))["free_blocks"] == stats["blocks"], "its wait to begin")
    rejection = server.get("/hello.txt")
    assert (rejection.status, rejection.headers["Retry-After"]) == (503, "1")
    wait_until(lambda: server.get("/hello.txt").status == 200)
    assert open_connections[0].recv(1) == b""
    assert server.get_stat("connections_closed.evicted") >= 1


# Too few for the cache to keep any directory open, which it could close at any time.
STEADY_DESCRIPTORS = "cache.max_descriptors=3"


def limit_free_descriptors(server, count):
    """Lowers the limit, so that the server can open only `count` more descriptors."""
    used = {int(name) for name in os.listdir(f"/proc/{server.pid}/fd")}
    limit = [fd for fd in range(len(used) + count + 1) if fd not in used][count]
    return resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


@pytest.mark.footprint
def test_descriptor_exhaustion_rejects_then_evicts_idle_connections_without_spinning(serve):
    server = serve(STEADY_DESCRIPTORS)
    open_connections = [server.send("/hello.txt") for _ in range(5)]
    assert {read_response(sock).status for sock in open_connections} == {200}
    before = limit_free_descriptors(server, 0)

    def is_new_client_served():
        for sock in busy:
            sock.sendall(build_request("/hello.txt"))
            assert read_response(sock).status == 200
        response = server.get("/hello.txt")
        assert response.status == 200 or (response.status, response.headers["Retry-After"]) == (503, "1")
        return response.status == 200

    busy = open_connections
    assert not any(is_new_client_served() for _ in range(30))
    server.wait_for_log("new connections get a 503: Too many open files")
    busy = open_connections[1:]
    wait_until(is_new_client_served)
    assert open_connections[0].recv(1) == b""

    slow_clients = [server.connect() for _ in range(200)]
    for sock in slow_clients:
        sock.sendall(b"GET /")
    server.wait_for_log("new connections have to wait")
    server.wait_until_idle()
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, before)
    wait_until(lambda: server.get("/hello.txt").status == 200)


@pytest.mark.footprint
@pytest.mark.parametrize("target, status", [("/linked.txt", 200), ("/mounted/a.txt", 200), ("/open/a.txt", 403)])
def test_load_that_fails_for_lack_of_descriptors_is_not_cached(serve_config, root, temp_directory, target, status):
    write_files(temp_directory, {"far/away/from/here/a.txt": "a", "root/open/a.txt": "a"})
    (root / "linked.txt").symlink_to(temp_directory / "far/away/from/here/a.txt")
    (temp_directory / "far/away/alias").symlink_to(root / "open")
    server = serve_config(f"""
        root = "{root}"
        {STEADY_DESCRIPTORS}
        mounts = {{ "/mounted" = "{temp_directory}/far/away/from/here", "/secret" = "{temp_directory}/far/away/alias" }}
        paths."/secret/*".deny = ["127.0.0.1"]
    """)
    statuses = []
    with server.connect() as sock:
        sock.sendall(build_request("*", "OPTIONS"))
        read_response(sock)
        for count in range(40):
            limit_free_descriptors(server, count)
            sock.sendall(build_request(target))
            statuses.append(read_response(sock).status)
    assert set(statuses) == {503, status} and statuses[-1] == status


@pytest.mark.footprint
def test_precompressed_file_that_failed_to_open_is_retried(serve, root):
    content = random.randbytes(90_000) + bytes(30_000)
    write_files(root, {"a.bin": content, "a.bin.gz": gzip.compress(content)})
    server = serve(STEADY_DESCRIPTORS, "cache.max_bytes=64KiB")  # so that each holds a descriptor
    with server.connect() as sock:

        def get_content_encoding():
            sock.sendall(build_request("/a.bin", "HEAD", accept_encoding="gzip"))
            response = read_response(sock, "HEAD")
            return response.status == 200 and (response.headers["Content-Encoding"] or "identity")

        sock.sendall(build_request("*", "OPTIONS"))
        read_response(sock)
        assert (
            next(
                filter(None, (limit_free_descriptors(server, count) and get_content_encoding() for count in range(40)))
            )
            == "identity"
        )
        limit_free_descriptors(server, 40)
        wait_until(lambda: get_content_encoding() == "gzip")


@pytest.mark.footprint
@pytest.mark.every_mechanism
def test_no_mechanism_needs_a_free_descriptor_to_continue(serve):
    server = serve("stages.read.threads=1", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_SIGPENDING, (0, 0)))
    assert read_response(sock := server.send("/hello.txt")).status == 200
    before = limit_free_descriptors(server, 0)
    for _ in range(3):
        sock.sendall(build_request("/hello.txt"))
        assert read_response(sock).status == 200
        time.sleep(0.11)  # hybrid goes back to signals
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, before)


@pytest.mark.concurrent
def test_block_exhaustion_still_serves_every_client(serve):
    server = serve("pipeline.blocks=1")
    with run_wrk(server.url + "/hello.txt", "-c200"):
        connections = [server.send("/hello.txt") for _ in range(200)]
        assert {read_response(sock).body for sock in connections} == {b"hello\n"}


def get_listen_backlog(server):
    return int(run_command("ss", "-Hltn", f"sport = :{server.port}").stdout.split()[2])


@pytest.mark.parametrize("limit", [0, 1, 25])
def test_high_queue_delay_shrinks_the_listen_backlog_and_then_restores_it(serve, limit):
    server = serve("accept.backlog=1000", "accept.max_wait=50ms", f"accept.limit={limit}", "stages.accept.threads=1")
    server.suspend()
    connections = [server.send("/hello.txt") for _ in range(300)]
    time.sleep(0.1)
    os.kill(server.pid, signal.SIGCONT)
    assert {read_response(sock).status for sock in connections} == {200}
    server.wait_for_log("overloaded: a connection waited")
    wait_until(lambda: server.get("/hello.txt").status == 200 and get_listen_backlog(server) == 1000)


def test_high_read_delay_temporarily_throttles_accepts(serve):
    server = serve("accept.max_wait=50ms", "stages.read.threads=1")
    connections = [server.send("/hello.txt") for _ in range(200)]
    assert {read_response(sock).status for sock in connections} == {200}
    server.wait_until_idle()
    server.suspend()
    for sock in connections:
        sock.sendall(build_request("/hello.txt"))
    time.sleep(0.2)
    os.kill(server.pid, signal.SIGCONT)
    connections += [server.send("/hello.txt") for _ in range(50)]
    assert {read_response(sock).status for sock in connections} == {200}
    server.wait_for_log("to be read (accept.max_wait)")


@pytest.mark.serial  # on busy cores, accept runs ahead of the stage that counts the handshakes
@pytest.mark.parametrize("protocol", ["https"])
def test_excess_handshakes_stay_in_the_listen_backlog(serve):
    server = serve("stages.handshake.threads=1", "stages.accept.threads=1", "accept.max_wait=0s")
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost").do_handshake()
    hello, connections, queued = outgoing.read(), [], []
    server.suspend()
    for _ in range(600):
        connections.append(server.connect_tcp())
        connections[-1].sendall(hello)
    os.kill(server.pid, signal.SIGCONT)
    with repeat_in_threads(lambda: queued.append(server.get_stage("handshake")["queued"]), 1):
        assert all(sock.recv(1) == b"\x16" for sock in connections)
        wait_until(lambda: queued)
    assert max(queued) < 200


@over_every_protocol
def test_client_over_its_connection_limit_gets_429_and_others_do_not(serve):
    server = serve("clients.max_connections=3")
    open_connections = [server.send("/hello.txt") for _ in range(3)]
    assert {read_response(sock).status for sock in open_connections} == {200}
    rejection = server.get("/hello.txt")
    assert (rejection.status, rejection.headers["Retry-After"]) == (429, "1")
    assert read_response(server.send("/hello.txt", source="127.0.0.2")).status == 200
    open_connections.pop().close()
    wait_until(lambda: server.get("/hello.txt").status == 200)
    assert server.get_stat("requests_limited") >= 1


def test_connections_over_the_limit_cannot_be_held_by_sending_no_request(serve):
    server = serve("clients.max_connections=1", "timeouts.head=1h")
    assert read_response(open_connections := server.send("/hello.txt")).status == 200
    with open_connections, server.connect() as extra:
        extra.sendall(b"GET /")
        assert read_to_end(extra).startswith(b"HTTP/1.1 429 ")


def test_behind_a_proxy_the_real_client_is_limited_and_ipv6_by_its_64(serve):
    server, open_connections = serve("clients.max_connections=1", "proxy.protocol=127.0.0.1:0"), []

    def get_status_for_address(address):
        open_connections.append(server.connect())
        open_connections[-1].sendall(f"PROXY TCP6 {address} ::1 1 2\r\n".encode() + build_request("/"))
        return read_response(open_connections[-1]).status

    assert [get_status_for_address(one) for one in ("2001:db8::1", "2001:db8:0:1::1", "2001:db8::2")] == [200, 200, 429]


@over_every_protocol
def test_client_over_its_rate_limit_gets_429_until_tokens_refill(serve):
    server, start_time = serve("clients.max_rate=1", "clients.burst=5"), time.monotonic()
    statuses = [server.get("/hello.txt").status for _ in range(20)]
    assert statuses[:5] == [200] * 5 and set(statuses) == {200, 429}
    assert statuses.count(200) <= 5 + time.monotonic() - start_time
    assert read_response(server.send("/hello.txt", source="127.0.0.2")).status == 200
    wait_until(lambda: server.get("/hello.txt").status == 200)


def test_raising_the_rate_limit_unblocks_a_client_immediately(serve):
    server = serve("clients.max_rate=1", "clients.burst=100")
    wait_until(lambda: server.get("/hello.txt").status == 429)
    server.ctl("set clients.max_rate 1000")
    assert server.get("/hello.txt").status == 200


def test_pipelined_request_consumes_one_token_however_often_it_is_parsed(serve, root):
    write_files(root, {f"{number}.txt": "cold\n" for number in range(20)})
    server = serve("clients.max_rate=1", "clients.burst=20")
    with server.connect() as sock:
        sock.sendall(b"".join(build_request(f"/{number}.txt") for number in range(20)))
        sock.shutdown(socket.SHUT_WR)
        assert read_to_end(sock).count(b"cold\n") == 20


@pytest.mark.footprint
def test_many_addresses_use_bounded_memory_and_do_not_reset_a_limited_client(serve):
    server = serve("clients.max_rate=1", "clients.burst=2", "proxy.trusted=127.0.0.1", "clients.max_connections=1")
    before, statuses = server.get_memory_bytes(), Counter()
    with server.connect() as sock, sock.makefile("rb") as responses:
        start_time = time.monotonic()
        for high in range(1000):
            connections = [f"10.{high >> 8}.{high & 255}.{low}" for low in range(250)]
            requests = (build_request("/", "HEAD", x_forwarded_for=address) for address in ["192.0.2.1", *connections])
            sock.sendall(b"".join(requests))
            for number in range(251):
                statuses[number > 0, responses.readline().split()[1]] += 1
                while responses.readline() != b"\r\n":
                    pass
    assert statuses[True, b"200"] == 250_000
    assert statuses[False, b"200"] <= 2 + time.monotonic() - start_time
    assert server.get_memory_bytes() - before < 3 << 20
