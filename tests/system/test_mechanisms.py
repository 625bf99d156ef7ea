"""The eight event mechanisms, and the accept strategies. `pytest --mechanism NAME` runs every other test with one."""

import os
import random
import re
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import (
    build_request,
    generate_load,
    over_every_protocol,
    read_response,
    read_to_end,
    run_command,
    run_wrk,
    wait_until,
    write_files,
)

LAZY = ("accept.eager_read=false", "send.eager_write=false")
WAITS = {"poll": "poll", "select": "select", "rtsig": "poll", "hybrid": "poll"}


@pytest.mark.footprint
@pytest.mark.every_mechanism
def test_each_mechanism_makes_its_expected_system_calls(serve, root, temp_directory, mechanism):
    write_files(root, {"big.bin": bytes(20 << 20)})
    server = serve("stages.read.threads=1", *LAZY)
    reader = next(task for task in Path(f"/proc/{server.pid}/task").iterdir() if "read" in (task / "comm").read_text())
    with subprocess.Popen(
        ["strace", "-f", "-p", str(server.pid), "-o", temp_directory / "calls"], stderr=subprocess.PIPE
    ) as tracer:
        tracer.stderr.readline()
        assert len(read_response(server.send("/big.bin", receive_buffer=1 << 16)).body) == 20 << 20
        tracer.terminate()
    calls = (temp_directory / "calls").read_text()
    waits = set(re.findall(rf"^{reader.name} +p?(epoll|poll|select)(?:_p?wait|6)?\((?!.*, 0[) ])", calls, re.M))
    assert waits == {WAITS.get(mechanism, "epoll")}
    assert ("EPOLLET" in calls) == (mechanism == "epoll-et")
    assert ("EPOLL_CTL_MOD" in calls) == (mechanism == "epoll-lt") or "io_uring is not" in server.read_log()
    assert ("F_SETOWN_EX" in calls) == (mechanism in ("rtsig", "hybrid"))


@pytest.mark.concurrent
@pytest.mark.every_mechanism
@over_every_protocol
def test_downloads_and_load_continue_while_pollers_are_added_and_removed(serve, root):
    write_files(root, {"big.bin": (content := random.randbytes(9 << 20))})
    server = serve(*LAZY)
    with generate_load(server):
        for threads, handoff in [(3, "carry"), (1, "wake"), (2, "carry")]:
            sock = server.send("/big.bin", receive_buffer=1 << 16)
            server.ctl(f"set stages.read.threads {threads}")
            server.ctl(f"set pipeline.handoff {handoff}")
            assert read_response(sock).body == content
            sock.close()
    wait_until(lambda: server.get_stat("connections") == 0)


@pytest.mark.every_mechanism
def test_descriptors_past_1024_and_a_fin_that_comes_with_the_request(serve):
    server = serve("stages.read.threads=1")
    connections = [server.send("/hello.txt") for _ in range(1200)]
    assert {read_response(sock).status for sock in connections} == {200}
    for sock in connections:
        sock.send(build_request("/hello.txt"), socket.MSG_MORE)
        sock.shutdown(socket.SHUT_WR)
    assert all(read_to_end(sock).endswith(b"hello\n") for sock in connections)


@pytest.mark.concurrent
@pytest.mark.parametrize("mechanism", ["rtsig", "hybrid"])
def test_signal_queue_overflow_drops_no_request(serve):
    server = serve("stages.read.threads=1", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_SIGPENDING, (8, 8)))
    connections = [server.send("/hello.txt") for _ in range(200)]
    assert {read_response(sock).status for sock in connections} == {200}

    def is_using_signals():
        connections[0].sendall(build_request("/hello.txt"))
        assert read_response(connections[0]).status == 200
        return sum(fd.flags & os.O_ASYNC != 0 for fd in server.list_descriptors()) == len(connections)

    for _ in range(3):
        wait_until(is_using_signals)
        before = server.get_stat("signal_overflows")
        server.suspend()
        for sock in connections:
            sock.sendall(build_request("/hello.txt"))
        os.kill(server.pid, signal.SIGCONT)
        assert {read_response(sock).body for sock in connections} == {b"hello\n"}
        assert server.get_stat("signal_overflows") > before


@pytest.mark.parametrize("on_close", [False, True])
def test_accept_on_close_runs_the_stage_without_a_listener_event(serve, on_close):
    server = serve(f"accept.on_close={on_close}")
    assert read_response(sock := server.send("/hello.txt")).status == 200
    before = server.get_stage("accept")["work"]["tasks"]
    sock.close()
    wait_until(lambda: server.get_stat("connections") == 0)
    server.wait_until_idle()
    assert server.get_stage("accept")["work"]["tasks"] - before == on_close


@pytest.mark.concurrent
@pytest.mark.parametrize(
    "settings", [("accept.limit=1", *LAZY), ("accept.limit=0", "read.drain=true", "accept.on_close=true")]
)
def test_the_papers_first_and_last_strategies_serve_and_drain(serve, settings):
    server = serve(*settings)
    with run_wrk(server.url + "/hello.txt", "-H", "Connection: close"):
        wait_until(lambda: server.get_stat("requests") > 2000)
    assert (
        "Errors: total 0"
        in run_command("httperf", "--server", "127.0.0.1", "--port", server.port, "--num-conns", 50).stdout
    )
    server.ctl("drain")
    assert server.process.wait(30) == 0
