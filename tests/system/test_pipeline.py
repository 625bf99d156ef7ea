"""The stages, the engine under them, and what they cost when idle."""

import errno
import http.client
import os
import random
import re
import socket
import time
from pathlib import Path

import pytest
from harness import (
    MANUAL,
    build_request,
    deny_syscall,
    get,
    read_response,
    run_wrk,
    wait_until,
    write_files,
)

STAGES = ["accept", "read", "parse", "lookup", "file", "upstream", "send", "finalize"]


def load_every_stage(serve, *settings):
    server = serve(f'paths."/api".upstream.url={serve().url}', *settings)
    assert server.get("/api").status == 404
    with run_wrk(server.url + "/hello.txt"), run_wrk(server.url + "/", "-H", "Connection: close"):
        wait_until(lambda: server.get_stat("requests") > 20_000 and server.get_stat("connections_accepted") > 500)
    return server.ctl("sample")["stages"]


def test_threads_are_named_after_their_stages(serve):
    server = serve("stages.parse.threads=3")
    names = server.list_thread_names()
    assert {f"prws-{stage}-0" for stage in STAGES} <= set(names)
    assert sorted(name for name in names if "parse" in name) == ["prws-parse-0", "prws-parse-1", "prws-parse-2"]


def test_auto_threads_follow_affinity(serve):
    one_core = {min(os.sched_getaffinity(0))}
    server = serve(preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert [server.get_stage(name)["threads"] for name in ("accept", "read", "parse", "send", "finalize")] == [1] * 5


@pytest.mark.concurrent
def test_under_wake_each_stage_runs_only_on_its_own_threads(serve):
    stages = load_every_stage(serve, "pipeline.handoff=wake")
    for index, stage in enumerate(stages[: len(STAGES)]):
        tasks = [sum(thread["work"][i]["tasks"] for thread in stage["own_threads"]) for i in range(len(stages))]
        assert tasks[index] > 0
        assert sum(tasks) == tasks[index] == stage["work"]["tasks"]


@pytest.mark.concurrent
def test_under_carry_a_stage_never_exceeds_its_concurrency_limit(serve):
    concurrency_limits = dict.fromkeys(STAGES, 1) | {"accept": 3, "read": 4, "parse": 2, "finalize": 2}
    stages = load_every_stage(serve, *(f"stages.{name}.threads={count}" for name, count in concurrency_limits.items()))
    for stage in stages[: len(STAGES)]:
        assert 1 <= stage["work"]["most_seated"] <= concurrency_limits[stage["name"]]
    readers = stages[STAGES.index("read")]["own_threads"]
    assert sum(thread["work"][STAGES.index("send")]["tasks"] for thread in readers) > 0
    assert sum(thread["work"][STAGES.index("file")]["tasks"] for thread in readers) == 0


@pytest.mark.parametrize("call", ["io_uring_setup", "io_uring_enter"])
def test_plain_syscalls_are_used_when_io_uring_is_denied(serve, call):
    server = serve(preexec_fn=deny_syscall(call, errno.EPERM))
    with run_wrk(server.url + "/hello.txt"):
        wait_until(lambda: server.get_stat("requests") > 5000)
    send = server.get_stage("send")["work"]
    assert send["tasks"] > send["batches"]
    assert call != "io_uring_setup" or "io_uring is not available" in server.read_log()


@pytest.mark.parametrize("cache", ["256MiB", "4MiB"], ids=["slabs", "heap"])
def test_pipelined_bodies_on_both_sides_of_the_copy_limits(serve, root, cache):
    sizes = [0, *(limit + step for limit in (12 << 10, 24 << 10) for step in (-1, 0, 1)), 1]
    bodies = {f"{size}.bin": random.Random(size).randbytes(size) for size in sizes}
    write_files(root, bodies)
    with serve(f"cache.max_bytes={cache}").connect() as sock:
        sock.sendall(b"".join(build_request(f"/{name}") for name in bodies) * 3)
        responses = sock.makefile("rb")
        for body in [*bodies.values()] * 3:
            assert responses.readline() == b"HTTP/1.1 200 OK\r\n"
            assert responses.read(int(http.client.parse_headers(responses)["Content-Length"])) == body


def test_ipv6_and_ipv4_listeners_coexist(serve):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 on loopback")
    server = serve('listen=["127.0.0.1:0", "[::1]:0"]', "log.access=stdout")
    port = int(re.search(r"http://\[::1\]:(\d+)/", server.read_log())[1])
    assert get(port, "/hello.txt", address="::1").body == server.get("/hello.txt").body == b"hello\n"
    server.wait_for_log("\n::1 - - [")


def test_read_stage_coalesces_polls_for_many_busy_clients_and_not_for_one(serve):
    server = serve("stages.read.threads=1", "read.max_pause=10ms")

    def request_round_robin(sockets):
        for sock in sockets:
            assert read_response(sock).body == b"hello\n"
            sock.sendall(build_request("/hello.txt"))
        return server.get_stat("read_pauses")

    with server.send("/hello.txt") as alone:
        assert request_round_robin([alone] * 500) == 0
    many = [server.send("/hello.txt") for _ in range(60)]
    wait_until(lambda: request_round_robin(many * 5) > 0, "a pause")
    server.wait_until_idle()


def count_context_switches(server):
    statuses = (path.read_text() for path in Path(f"/proc/{server.pid}/task").glob("*/status"))
    return sum(int(count) for status in statuses for count in re.findall(r"ctxt_switches:\s+(\d+)", status))


@pytest.mark.footprint
@pytest.mark.skipif(not MANUAL.exists(), reason="needs Debian's python3-doc")
def test_idle_server_sleeps_and_uses_little_memory(serve):
    server = serve(
        root=MANUAL
    )  # under the temporary directory, inotify would report every file that other processes create
    assert server.get("/_static/py.png").status == 200

    def is_idle_for_two_seconds():
        before = count_context_switches(server)
        time.sleep(2)
        return count_context_switches(server) == before

    wait_until(is_idle_for_two_seconds)
    assert server.get_memory_bytes("VmRSS") < 12 << 20


@pytest.mark.footprint
def test_an_idle_connection_costs_under_256_bytes(serve):
    server = serve()

    def open_idle_connections(count):
        sockets = [server.connect() for _ in range(count)]
        for sock in sockets:
            sock.sendall(build_request("/hello.txt"))
            assert read_response(sock).status == 200
        return sockets

    open_connections = open_idle_connections(256)
    before = server.get_memory_bytes()
    open_connections += open_idle_connections(3000)
    assert server.get_stat("connections") == len(open_connections)
    assert (server.get_memory_bytes() - before) / 3000 < 256


@pytest.mark.concurrent
@pytest.mark.every_mechanism
def test_a_waiting_connection_holds_no_block(serve, root):
    write_files(root, {"big.bin": random.randbytes(30 << 20)})
    server = serve("pipeline.blocks=2")
    waiting = [server.connect(receive_buffer=4096) for _ in range(20)]
    for number, sock in enumerate(waiting):
        sock.sendall(build_request("/big.bin") if number % 2 else b"GET /hel")
    wait_until(lambda: (stats := server.ctl("stats"))["connections"] == 20 and stats["free_blocks"] == 2)
    assert server.get("/hello.txt").body == b"hello\n"
