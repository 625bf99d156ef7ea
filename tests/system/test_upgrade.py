"""`prws ctl upgrade`: how long the old process lives, and where an upgrade is refused."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from harness import (
    PRWS,
    find_free_port,
    is_running,
    over_every_protocol,
    read_response,
    start_stalled_download,
    wait_until,
    write_files,
)

DOWNLOAD_SIZE = 24 << 20

# Runs the command in its arguments and exits with it, like tini.
INIT_WRAPPER = [sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"]
SHELL_WRAPPER = ["sh", "-c", '"$@"; exit', "sh"]
# Runs the command in its arguments and reaps orphans, like a real init. It exits only when it has no children.
REAL_INIT = [
    sys.executable,
    "-c",
    "import contextlib, os, sys\n"
    "os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])\n"
    "with contextlib.suppress(ChildProcessError):\n"
    "    while True: os.wait()",
]
NEW_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


def upgrade_and_outlast_drain_timeout(server):
    """For a server whose timeouts.drain is at most 50 ms. Returns the old pid."""
    old_pid = server.upgrade()
    server.wait_for_log("no longer accepting")
    time.sleep(0.4)
    assert is_running(old_pid)
    return old_pid


@over_every_protocol
def test_download_outlives_the_drain_timeout_and_a_second_upgrade(serve, root):
    server = serve("timeouts.drain=10ms")
    write_files(root, {"big.bin": bytes(DOWNLOAD_SIZE)})
    # Unlike the harness's client, curl keeps reading after a GOAWAY. It pauses while its output pipe is full.
    command = ["curl", "-sSk", "--http2" if server.protocol == "h2" else "--http1.1", server.url + "/big.bin"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as curl:
        assert curl.stdout.read(1) == b"\0"
        upgrade_and_outlast_drain_timeout(server)
        second_pid = server.upgrade()
        wait_until(lambda: not is_running(second_pid))
        time.sleep(0.4)
        assert len(curl.stdout.read()) == DOWNLOAD_SIZE - 1
    assert curl.returncode == 0
    assert server.process.wait(30) == 0 and "unfinished" not in server.read_log()


@over_every_protocol
def test_stalled_client_does_not_keep_the_old_process_alive(serve, root):
    server = serve("timeouts.drain=1h", "timeouts.send=2s")
    with start_stalled_download(server, root, DOWNLOAD_SIZE):
        server.upgrade()
        assert server.process.wait(30) == 0
    assert server.get("/hello.txt").status == 200


@pytest.mark.parametrize("trigger", ["ctl stop", "SIGTERM to the old process", "SIGKILL to the new process"])
def test_later_stop_starts_the_drain_timeout_in_the_old_process(serve, root, trigger):
    server = serve("timeouts.drain=10ms")
    with start_stalled_download(server, root, DOWNLOAD_SIZE):
        upgrade_and_outlast_drain_timeout(server)
        if trigger == "ctl stop":
            server.upgrade()  # the stop must reach across generations
            server.ctl("stop")
        elif trigger == "SIGTERM to the old process":
            server.process.terminate()
        else:
            os.kill(server.pid, signal.SIGKILL)
        assert server.process.wait(30) == 0
    if trigger != "SIGTERM to the old process":
        wait_until(lambda: not is_running(server.pid))
    assert "closing 1 unfinished" in server.read_log()


def test_sigterm_to_every_process_lets_the_old_one_finish_within_the_drain_timeout(serve, root):
    server = serve("timeouts.drain=1h")
    with start_stalled_download(server, root, DOWNLOAD_SIZE) as download:
        old_pid = server.upgrade()
        os.kill(server.pid, signal.SIGTERM)
        server.wait_for_log(f"process {old_pid} exits within")
        os.kill(old_pid, signal.SIGTERM)
        wait_until(lambda: not is_running(server.pid))
        assert len(read_response(download).body) == DOWNLOAD_SIZE


def test_stop_now_also_stops_the_old_process(serve, root):
    server = serve("timeouts.drain=1h")
    with start_stalled_download(server, root, DOWNLOAD_SIZE):
        server.upgrade()
        server.ctl("stop now")
        assert server.process.wait(30) == 0
    wait_until(lambda: not is_running(server.pid))


def test_old_process_releases_its_cache_and_finishes_the_download(serve, root):
    write_files(root, {f"{number}.txt": "cached" for number in range(20)})
    server = serve()
    for number in range(20):
        server.get(f"/{number}.txt")
    with start_stalled_download(server, root, DOWNLOAD_SIZE) as download, socket.socket(socket.AF_UNIX) as old_admin:
        old_admin.connect(str(server.admin))
        results = old_admin.makefile("rb")

        def count_old_entries():
            old_admin.sendall(b"--json cache\n")
            return json.loads(results.read(int(results.readline().split()[1])))["entries"]

        assert count_old_entries() > 20
        server.upgrade()
        wait_until(lambda: count_old_entries() <= 1, "only the download's entry to remain")
        assert len(read_response(download).body) == DOWNLOAD_SIZE


def test_old_process_does_not_keep_listeners_open(serve, root):
    server = serve("timeouts.drain=1h", "metrics.listen=127.0.0.1:0")

    def count_sockets(pid):
        links = (os.path.realpath(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd"))
        return sum("socket:" in link for link in links)

    with start_stalled_download(server, root, DOWNLOAD_SIZE):
        old_pid = server.upgrade()
        wait_until(lambda: count_sockets(old_pid) == 1, "only the download's socket to be open")


@pytest.mark.parametrize(
    "wrapper, reason",
    [
        ([], "prws is process 1"),
        (INIT_WRAPPER, "init wrapper"),
        (SHELL_WRAPPER, "process 1 (sh) is an init wrapper"),
        (SHELL_WRAPPER * 2, "process 1 (sh) is an init wrapper"),
    ],
    ids=["no wrapper", "unknown program", "shell", "nested shells"],
)
def test_upgrade_is_refused_if_process_1_would_exit(launch, root, listeners, wrapper, reason):
    server = launch(*NEW_PID_NAMESPACE, *wrapper, PRWS, "serve", root, *listeners).wait_until_listening()
    assert reason in server.get_command_error("upgrade")
    assert server.get("/hello.txt").status == 200


@pytest.mark.parametrize("supervision", ["daemon", "systemd"])
def test_upgrade_works_repeatedly_under_a_real_init(launch, root, temp_directory, supervision):
    port = find_free_port()
    command = [PRWS, "run", f"--set=root={root}", f"--set=listen=127.0.0.1:{port}"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(temp_directory / "notify"))
        if supervision == "daemon":
            server = launch(*NEW_PID_NAMESPACE, *REAL_INIT, *command, "--daemon")
        else:
            server = launch(*NEW_PID_NAMESPACE, *REAL_INIT, *command, env={"NOTIFY_SOCKET": systemd.getsockname()})

        def is_accepting_commands():
            with socket.socket(socket.AF_UNIX) as sock:
                return sock.connect_ex(str(server.admin)) == 0

        wait_until(is_accepting_commands)
        server.port, pids = port, {server.get_stat("pid")}
        for _ in range(3):
            server.ctl("upgrade")
            pids.add(server.get_stat("pid"))
            assert server.get("/hello.txt").status == 200
        assert len(pids) == 4


def test_connection_that_wakes_the_old_process_as_it_stops_accepting_is_served(serve):
    """The kernel wakes one waiter for a connection, so the new process never hears of one that the old ignores."""
    server = serve("stages.accept.threads=4")
    for attempt in range(40):
        old_pid = server.pid
        server.ctl("upgrade")
        time.sleep(attempt % 8 * 0.0001)
        try:
            assert server.get("/hello.txt").status == 200
        finally:
            server.pid = server.get_stat("pid")
        wait_until(lambda: not is_running(old_pid))  # noqa: B023
