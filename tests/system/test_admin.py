"""The admin socket, live tuning and top."""

import itertools
import json
import os
import random
import re
import shlex
import stat
import time
from pathlib import Path

import pytest
from harness import (
    PRWS,
    build_request,
    generate_load,
    get_failure_message,
    is_running,
    over_every_protocol,
    read_response,
    repeat_in_threads,
    run_command,
    run_prws,
    run_wrk,
    wait_until,
    write_files,
)

RESIZABLE = ["accept", "read", "parse", "file", "send", "compress", "auth", "handshake"]


def test_ctl_discovers_a_single_server_and_its_socket_is_private(serve, temp_directory):
    server = serve()
    assert stat.S_IMODE(server.admin.stat().st_mode) == 0o600
    assert re.search(r"^lookup +1 ", run_prws("ctl", "stages", env=server.environment).stdout, re.M)
    for words in (["--json", "stats"], ["stats", "--json"]):
        assert json.loads(run_prws("ctl", *words, env=server.environment).stdout)["pid"] == server.pid
    assert "no running server" in get_failure_message(
        "ctl", "stats", env=os.environ | {"RUNTIME_DIRECTORY": str(temp_directory)}
    )


def test_ctl_fails_when_two_servers_match(serve):
    first = serve()
    second = serve(env={"RUNTIME_DIRECTORY": str(first.runtime_directory)})
    second.admin = first.runtime_directory / "admin-2.sock"
    output = get_failure_message("ctl", "stop", env=first.environment)
    assert str(first.admin) in output and str(second.admin) in output


def test_the_protocol_works_from_socat(serve):
    output = run_command(
        "socat", "-t5", "-", f"UNIX:{serve().admin}", input="set accept.limit 7\r\n\nstagse\nchanged"
    ).stdout
    responses = []
    while output:
        status, size, output = re.fullmatch(r"(\w+) (\d+)\n(.*)", output, re.S).groups()
        responses.append((status, output[: int(size)]))
        output = output[int(size) :]
    assert [status for status, _ in responses] == ["ok", "error", "ok"]
    assert (
        responses[0][1] == "accept.limit = 7\n"
        and '"stages"' in responses[1][1]
        and "accept.limit  7" in responses[2][1]
    )


@pytest.mark.parametrize(
    "command, words",
    [
        ("set stages.lookup.threads 2", "without a lock"),
        ("set stages.read.threads 0", "from 1 to 256"),
        ("set stages.raed.threads 2", "stages.read.threads"),
        ("set listen 127.0.0.1:1", "needs a restart"),
        ("set root /absent", "does not exist"),
        ("set log.access /absent/log", "cannot open"),
        ("set root .", "absolute path"),
        ("restart", "upgrade"),
        ("set accept.limit", "usage"),
        ("get acept.limit", "accept.limit"),
        ("reset acept.limit", "accept.limit"),
        ("stats now", "no arguments"),
        ("stop later", "usage"),
        ("x" * 20_000, "16 KiB"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_command_returns_an_error_and_changes_nothing(serve, command, words):
    server = serve()
    before = server.ctl("get")
    assert words in get_failure_message("ctl", "--admin", server.admin, *command.split())
    assert server.ctl("get") == before and server.ctl("changed") == []
    assert server.get("/hello.txt").status == 200


def test_set_applies_synchronously_is_logged_and_can_be_reset(serve):
    server = serve("stages.send.threads=2")
    for count in (5, 1):
        server.ctl(f"set stages.send.threads {count}")
        assert sum(name.startswith("prws-send-") for name in server.list_thread_names()) == count
        server.wait_for_log(f"set stages.send.threads = {count}")
    assert server.ctl("changed") == [{"key": "stages.send.threads", "value": "1"}]
    server.ctl("reset stages.send.threads")
    assert server.get_stage("send")["threads"] == 2 and server.ctl("changed") == []


def test_nice_applies_to_existing_and_new_threads(serve):
    server = serve("stages.file.threads=1")
    run_prws("ctl", "--admin", server.admin, "set", "stages.file.nice", "5")
    server.ctl("set stages.file.threads 3")
    tasks = Path(f"/proc/{server.pid}/task").iterdir()
    nices = [os.getpriority(os.PRIO_PROCESS, int(task.name)) for task in tasks if "file" in (task / "comm").read_text()]
    assert nices == [min(os.nice(0) + 5, 19)] * 3


def test_a_nice_value_that_is_not_allowed_changes_nothing(launch, root):
    wrapper = ["setpriv", "--bounding-set=-sys_nice"] if os.geteuid() == 0 else []
    server = launch(
        "prlimit", "--nice=0", *wrapper, PRWS, "serve", root, "--listen", "127.0.0.1:0"
    ).wait_until_listening()
    assert "CAP_SYS_NICE" in get_failure_message("ctl", "--admin", server.admin, "set", "stages.send.nice", "-5")
    assert server.get_setting("stages.send.nice") == "0"


def test_blocks_cache_limits_and_timeouts_change_live(serve, root):
    write_files(root, {f"{n}.txt": "x" for n in range(20)})
    server = serve()
    for blocks in (3, 1000):
        server.ctl(f"set pipeline.blocks {blocks}")
        assert server.get_stat("free_blocks") == blocks

    for n in range(20):
        server.get(f"/{n}.txt")
    assert server.ctl("cache")["entries"] == 20
    server.ctl("set cache.max_entries 5")
    wait_until(lambda: server.ctl("cache")["entries"] == 5)
    server.ctl("cache purge")
    wait_until(lambda: server.ctl("cache")["entries"] == 0)

    with server.connect() as sock:
        sock.sendall(build_request("/hello.txt"))
        read_response(sock)
        server.ctl("set timeouts.idle 10ms")
        assert sock.recv(1) == b""


def test_tuning_preserves_the_cache_and_a_new_rule_clears_it(serve):
    server = serve()
    server.get("/hello.txt")
    server.ctl("set pipeline.handoff wake")
    server.get("/hello.txt")
    assert server.get_stat("cache_loads") == 1
    server.ctl("set headers.X-Note two words")
    assert server.get("/hello.txt").headers["X-Note"] == "two words"


def resize_at_random(server, rng, count):
    for _ in range(count):
        choice = rng.choice([*RESIZABLE, "blocks", "handoff"])
        if choice == "blocks":
            server.ctl(f"set pipeline.blocks {rng.choice([1, 2, 17, 256, 600])}")
        elif choice == "handoff":
            server.ctl(f"set pipeline.handoff {rng.choice(['carry', 'wake'])}")
        else:
            server.ctl(f"set stages.{choice}.threads {rng.randint(1, 6)}")


@pytest.mark.concurrent
@over_every_protocol
def test_500_resizes_under_load_fail_no_request(serve, root):
    write_files(root, {"medium.bin": (medium := random.randbytes(3 << 20))})
    server = serve("log.access=/dev/null", "timeouts.idle=10m")  # a sanitizer can exceed the default

    def download_and_miss():
        assert server.get("/medium.bin").body == medium
        assert server.get(f"/{random.random()}").status == 404

    with server.connect() as idle:
        idle.sendall(build_request("/hello.txt"))
        read_response(idle)
        with generate_load(server), repeat_in_threads(download_and_miss, 2):
            resize_at_random(server, random.Random(1), 500)
        idle.sendall(build_request("/hello.txt"))
        assert read_response(idle).status == 200


@pytest.mark.footprint
@over_every_protocol
def test_resizes_reloads_and_upgrades_under_load_fail_no_request_and_grow_no_memory(serve_config):
    server, rng = serve_config('root = "root"'), random.Random(2)

    def churn():
        for _ in range(10):
            resize_at_random(server, rng, 10)
            server.ctl("reload")
        server.ctl("reset")
        return server.get_memory_bytes(), len(os.listdir(f"/proc/{server.pid}/fd"))

    with generate_load(server), run_wrk(server.url + "/", "-H", "Connection: close"):
        footprints = [churn() for _ in range(5)]
        for _ in range(5):
            old = server.upgrade()
            wait_until(lambda: not is_running(old), "the old process to exit")  # noqa: B023
    (early_memory, early_descriptors), (memory, descriptors) = footprints[1], footprints[-1]
    assert memory < early_memory + (2 << 20) and descriptors < early_descriptors + 48


def generate_slow_reads(server):
    numbers = itertools.count()

    def read_one():
        assert server.get(f"/slow/{next(numbers)}.bin").body == b"x" * 100

    return repeat_in_threads(read_one, 16)


def test_more_file_threads_read_a_slow_disk_concurrently(serve, slow_disk):
    server = serve("stages.file.threads=1")
    with generate_slow_reads(server):
        wait_until(lambda: server.get_stage("file")["queued"] == 15)
        assert [row["stage"] for row in server.ctl("stages") if row["bottleneck"]] == ["file"]
        assert server.get_stage("file")["work"]["most_seated"] == 1
        server.ctl("set stages.file.threads 16")
        wait_until(
            lambda: ((file := server.get_stage("file"))["seated"], file["queued"]) == (12, 4)
        )  # the mount's share
        server.ctl("set stages.file.threads 24")
        wait_until(lambda: server.get_stage("file")["seated"] == 16)


def test_auto_grows_the_file_stage_and_shrinks_it_again(serve, slow_disk):
    server = serve()
    min_threads = server.get_stage("file")["threads"]
    with generate_slow_reads(server):
        wait_until(lambda: server.get_stage("file")["seated"] == 16)
        assert server.get_stage("file")["threads"] <= 64
    wait_until(lambda: server.get_stage("file")["threads"] == min_threads)


def test_top_draws_tunes_and_survives_resizing(serve, temp_directory):
    server = serve("stages.parse.threads=2")

    def run_tmux(*words):
        return run_command("tmux", "-u", "-S", temp_directory / "tmux", "-f", "/dev/null", *words).stdout

    def wait_for_screen(pattern):
        return wait_until(lambda: re.search(pattern, run_tmux("capture-pane", "-p"), re.M), pattern)

    run_tmux("new-session", "-d", "-x80", "-y24", f"{shlex.quote(PRWS)} top --admin {server.admin}; echo left $?; cat")
    try:
        with run_wrk(server.url + "/hello.txt"):
            wait_for_screen(r"requests/s +[\d.]+k? +latency +p50 \d")
            wait_for_screen(r"hit rate +100.0%")
            wait_for_screen(r"connections +32 +blocks +\d+ free of")
        run_tmux("send-keys", "Down", "Down", "+")
        wait_for_screen(r"parse +3 ")
        run_tmux("send-keys", "-", "-", "Down", "+")
        wait_for_screen("without a lock")
        assert server.get_stage("parse")["threads"] == 1
        for columns, rows in ((20, 3), (50, 10), (150, 50)):
            run_tmux("resize-window", "-x", columns, "-y", rows)
            time.sleep(0.1)
            wait_for_screen("lookup")
        run_tmux("send-keys", "q")
        wait_for_screen("left 0")
    finally:
        run_tmux("kill-server")


@pytest.mark.parametrize("command", ["version", "quit", "health", "ping"])
def test_unknown_command_that_is_not_a_typo_gets_no_suggestion(serve, command):
    assert serve().get_command_error(command) == f'unknown command "{command}"; `help` lists the commands'
