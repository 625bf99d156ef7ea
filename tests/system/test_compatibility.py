"""Interfaces between releases. The files in tests/fixtures/v1 were recorded from release 0.1.0."""

import fcntl
import json
import os
import re
import shutil
import socket

import pytest
from harness import (
    PROJECT_ROOT,
    PRWS,
    generate_load,
    get,
    get_failure_message,
    is_running,
    over_every_protocol,
    run_wrk,
    wait_until,
    write_files,
)

FIXTURES = PROJECT_ROOT / "tests/fixtures/v1"
# The binary to upgrade from. By default, the one under test.
PREVIOUS_PRWS = os.environ.get("PRWS_PREVIOUS", PRWS)

# The config and the live changes with which handover.json was recorded, in /srv/prws.
HANDOVER_CONFIG = """
root = "root"
listen = "127.0.0.1:0"
metrics.listen = "127.0.0.1:0"
pid_file = "prws.pid"
accept.limit = 1
timeouts.idle = "1m"
"""
LIVE_CHANGES = {
    "accept.limit": "2",
    "timeouts.idle": '"2m"',
    "stages.file.threads": "3",
    "headers.X-Live": '"two words"',
    "proxy.trusted": '["10.0.0.0/8", "192.0.2.1"]',
}


def list_key_paths(value, prefix=""):
    """Returns the path and the JSON type of every scalar in `value`. Array indexes are omitted."""
    if isinstance(value, dict):
        return {path for key, child in value.items() for path in list_key_paths(child, f"{prefix}.{key}")}
    if isinstance(value, list):
        return {path for child in value for path in list_key_paths(child, f"{prefix}[]")}
    return {(prefix, type(value).__name__)}


def apply_live_changes(server):
    for key, value in LIVE_CHANGES.items():
        server.ctl(f"set {key} {value}")


def assert_live_changes_apply(server):
    assert {row["key"]: row["value"] for row in server.ctl("changed")} == LIVE_CHANGES
    assert server.get("/hello.txt").headers["X-Live"] == "two words"
    assert server.get_stage("file")["threads"] == 3


def test_new_process_takes_over_from_a_v1_handover(launch, temp_directory, root):
    write_files(temp_directory, {"prws.toml": HANDOVER_CONFIG})
    handover = json.loads((FIXTURES / "handover.json").read_text().replace("/srv/prws", str(temp_directory)))
    status_read_end, status_write_end = os.pipe()
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_server(("127.0.0.1", 0)) as metrics_listener,
        socket.create_server(handover["admin_path"], family=socket.AF_UNIX) as admin_listener,
        open(handover["pid_path"], "w") as pid_file,
        open(status_read_end) as status,
    ):
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        admin_listener.setblocking(False)
        handover["listeners"][0]["fd"], handover["metrics"][0]["fd"] = listener.fileno(), metrics_listener.fileno()
        handover |= {"admin": admin_listener.fileno(), "pid_file": pid_file.fileno(), "report": status_write_end}
        fds = [file.fileno() for file in (listener, metrics_listener, admin_listener, pid_file)] + [status_write_end]
        command = [PRWS, "run", "-c", temp_directory / "prws.toml"]
        server = launch(*command, env={"PRWS_HANDOVER": json.dumps(handover)}, pass_fds=fds)
        server.admin = temp_directory / "admin.sock"
        os.close(status_write_end)
        assert status.read() == "ready"
        server.wait_until_listening()
        assert (server.port, server.metrics_port) == (listener.getsockname()[1], metrics_listener.getsockname()[1])
    assert_live_changes_apply(server)
    assert get(server.metrics_port, "/ready").status == 200
    assert f"process {server.pid} holds" in get_failure_message(*command[1:])


def test_handover_keeps_every_v1_key_and_live_change(serve_config, temp_directory):
    server = serve_config(HANDOVER_CONFIG)
    apply_live_changes(server)
    write_files(temp_directory, {"record": f'#!/bin/sh\nprintenv PRWS_HANDOVER > "{temp_directory}/handover.json"\n'})
    (temp_directory / "record").chmod(0o755)
    server.get_command_error(f"upgrade {temp_directory}/record")
    actual, expected = (json.loads((path / "handover.json").read_text()) for path in (temp_directory, FIXTURES))
    assert list_key_paths(actual) >= list_key_paths(expected)
    assert actual["live_changes"] == expected["live_changes"]


@pytest.mark.parametrize("protocol", ["https"])
def test_sample_keeps_every_v1_key(serve):
    sample = serve().ctl("sample")
    assert list_key_paths(sample) >= list_key_paths(json.loads((FIXTURES / "sample.json").read_text()))
    assert set(sample["certificates"][0]) >= {"file", "names", "expires", "problem"}


def test_metrics_keep_every_v1_name_type_and_label(serve):
    text = get(serve("metrics.listen=127.0.0.1:0").metrics_port, "/metrics").body.decode()
    lines = [line for line in text.splitlines() if not line.startswith("# HELP")]
    actual = [line if line.startswith("#") else line.rpartition(" ")[0] for line in lines]
    expected = (FIXTURES / "metrics.txt").read_text().splitlines()
    # prws_responses_total has replaced these families.
    expected = [line for line in expected if not re.search(r"prws_replies_[2-5]xx_total", line)]
    assert set(expected) - set(actual) == set()

    # `sample` lists the counters and the close reasons without names, in the order of the metrics.
    for first_name, last_name in (
        ("prws_connections_accepted_total", "prws_log_lines_dropped_total"),
        ('prws_connections_closed_total{reason="completed"}', 'prws_connections_closed_total{reason="stopped"}'),
    ):
        names = expected[expected.index(first_name) : expected.index(last_name) + 1]
        assert actual[actual.index(first_name) :][: len(names)] == names


@over_every_protocol
def test_previous_release_upgrades_under_load_and_keeps_its_live_changes(launch, temp_directory, root, listeners):
    write_files(temp_directory, {"prws.toml": HANDOVER_CONFIG})
    program = shutil.copy(PREVIOUS_PRWS, temp_directory / "prws")
    server = launch(program, "run", "-c", temp_directory / "prws.toml", *listeners).wait_until_listening()
    apply_live_changes(server)
    with generate_load(server), run_wrk(server.url + "/", "-H", "Connection: close"):
        wait_until(lambda: server.get_stat("requests") > 600)
        program.unlink()
        shutil.copy(PRWS, program)
        server.upgrade()
        assert server.process.wait(30) == 0
        wait_until(lambda: server.get_stat("requests") > 600)
    assert is_running(server.pid) and os.readlink(f"/proc/{server.pid}/exe") == str(program)
    assert int((temp_directory / "prws.pid").read_text()) == server.pid
    assert_live_changes_apply(server)
