"""Access logs, metrics, and who the client is behind a proxy."""

import json
import os
import pty
import re
import signal
import socket
import struct
import subprocess

import pytest
from harness import (
    PROJECT_ROOT,
    PRWS,
    build_request,
    find_free_port,
    get,
    read_response,
    read_to_end,
    run_command,
    run_wrk,
    wait_until,
    write_files,
)

UNSAFE_TEXT = 'a" "b\\\t\xe9\xff'
V2 = b"\r\n\r\n\0\r\nQUIT\n"


def wait_for_lines(path, count):
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count, f"{count} lines")
    return path.read_text("ascii").splitlines()


def test_combined_lines_stay_text_and_goaccess_reads_them(serve, temp_directory):
    server = serve("--access-log", temp_directory / "access.log")
    server.get("/hello.txt?q=1", referer="https://a.example/", user_agent="agent")
    server.get('/"\xff', user_agent=UNSAFE_TEXT)
    written = wait_for_lines(temp_directory / "access.log", 2)
    escaped = r'"GET /\x22\xFF HTTP/1.1" 404 14 "-" "a\x22 \x22b\x5C\x09\xE9\xFF"'
    assert any(line.endswith(escaped) for line in written)
    pattern = r"127.0.0.1 - - \[\d\d/\w{3}/\d{4}(:\d\d){3} \+0000\] "
    pattern += r'"GET /hello.txt\?q=1 HTTP/1.1" 200 6 "https://a.example/" "agent"'
    assert any(re.fullmatch(pattern, line) for line in written)
    report = json.loads(
        run_command("goaccess", temp_directory / "access.log", "--log-format=COMBINED", "-o", "json").stdout
    )["general"]
    assert (report["valid_requests"], report["failed_requests"], report["bandwidth"]) == (2, 0, 20)


def test_json_lines_keep_every_byte_and_goaccess_reads_them(serve, temp_directory):
    server = serve("--access-log", temp_directory / "access.log", "log.format=json")
    server.get("/hello.txt", user_agent=UNSAFE_TEXT)
    line = json.loads(wait_for_lines(temp_directory / "access.log", 1)[0])
    assert (
        line | {"user_agent": UNSAFE_TEXT, "target": "/hello.txt", "status": 200, "bytes": 6, "host": "localhost"}
        == line
    )
    layout = re.search(r"--log-format='(.*)'", (PROJECT_ROOT / "docs/operating.md").read_text())[1]
    formats = [f"--log-format={layout}", "--date-format=%Y-%m-%d", "--time-format=%T"]
    report = json.loads(run_command("goaccess", temp_directory / "access.log", *formats, "-o", "json").stdout)[
        "general"
    ]
    assert (report["valid_requests"], report["failed_requests"]) == (1, 0)


def test_serve_logs_requests_only_to_a_terminal(serve):
    controller, terminal = pty.openpty()
    redirected_server, terminal_server = serve(), serve(stdout=terminal)
    for server in (redirected_server, terminal_server):
        server.get("/hello.txt")
    assert b'"GET /hello.txt HTTP/1.1" 200' in os.read(controller, 1000)
    assert "GET" not in redirected_server.read_log()


@pytest.mark.concurrent
def test_no_line_is_dropped_under_load_across_rotations_or_at_stop(serve, temp_directory):
    server = serve("--access-log", temp_directory / "access.log")
    with run_wrk(server.url + "/hello.txt"):
        for number in range(5):
            wait_for_lines(temp_directory / "access.log", 2000)
            (temp_directory / "access.log").rename(temp_directory / f"access.log.{number}")
            server.process.send_signal(signal.SIGUSR1) if number % 2 else server.ctl("reopen")
    wait_until(lambda: server.get_stat("connections") == 0)
    requests = server.get_stat("requests")
    server.get("/hello.txt")
    server.process.terminate()
    server.process.wait(30)
    written = [line for path in temp_directory.glob("access.log*") for line in wait_for_lines(path, 0)]
    assert len(written) == requests + 1
    assert all(line.startswith("127.0.0.1 ") and line.endswith(' "-" "-"') for line in written)


def test_full_disk_drops_lines_and_counts_and_reports_them(serve):
    server = serve("--access-log", "/dev/full")
    assert [server.get("/hello.txt").status for _ in range(10)] == [200] * 10
    wait_until(lambda: server.get_stat("log_lines_dropped") == 10)
    server.wait_for_log("No space left on device")


def test_blocked_log_disk_stalls_neither_requests_nor_shutdown(serve, temp_directory):
    os.mkfifo(temp_directory / "blocked.fifo")
    reader = os.open(temp_directory / "blocked.fifo", os.O_RDONLY | os.O_NONBLOCK)
    server = serve("--access-log", temp_directory / "blocked.fifo", "log.buffer=64KiB")
    with run_wrk(server.url + "/hello.txt"):
        wait_until(lambda: server.get_stat("log_lines_dropped") > 5000)
    server.wait_for_log("log lines were dropped")
    server.process.terminate()
    assert server.process.wait(30) == 0
    os.close(reader)


def test_the_metrics_listener_counts_and_is_read_only(serve):
    server = serve("metrics.listen=127.0.0.1:0")
    server.get("/absent")
    wait_until(lambda: server.get_stat("requests"))
    with socket.create_connection(("127.0.0.1", server.metrics_port)) as slow:
        slow.sendall(b"GET /met")
        text = get(server.metrics_port, "/metrics").body.decode()
    for line in (
        'responses_total{site="_default",code="404"} 1',
        'stage_threads{stage="lookup"} 1',
        "request_duration_seconds_count 1",
    ):
        assert f"\nprws_{line}\n" in text
    assert get(server.metrics_port, "/metrics", "POST").status == 405
    assert get(server.metrics_port, "/hello.txt").status == 404


@pytest.mark.full
def test_promtool_accepts_the_metrics(serve):
    server = serve("metrics.listen=127.0.0.1:0")
    server.get("/hello.txt")
    assert (
        run_command("promtool", "check", "metrics", input=get(server.metrics_port, "/metrics").body.decode()).stderr
        == ""
    )


@pytest.mark.parametrize(
    "header, client",
    [
        (b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n", "192.0.2.1"),
        (b"PROXY TCP6 2001:db8::1 2001:db8::2 1 2\r\n", "2001:db8::1"),
        (b"PROXY UNKNOWN\r\n", "127.0.0.1"),
        (
            V2 + b"\x21\x11" + struct.pack("!H4s4sHH", 16, bytes([192, 0, 2, 9]), bytes(4), 1, 2) + b"\x04\0\x01x",
            "192.0.2.9",
        ),
        (V2 + b"\x20\0\0\0", "127.0.0.1"),
        (b"", None),
        (b"PROXY TCP4 nonsense\r\n", None),
    ],
)
def test_proxy_protocol_sets_the_client_address(serve, temp_directory, header, client):
    server = serve("proxy.protocol=127.0.0.1:0", "--access-log", temp_directory / "access.log")
    with server.connect() as sock:
        sock.sendall(header + build_request("/hello.txt"))
        if client is None:
            assert read_to_end(sock) == b"" and server.get_stat("connections_closed.bad_proxy_header") == 1
        else:
            assert read_response(sock).status == 200
            assert wait_for_lines(temp_directory / "access.log", 1)[0].startswith(client + " ")


def test_unexpected_proxy_header_is_rejected(serve):
    with serve().connect() as sock:
        sock.sendall(b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n" + build_request("/hello.txt"))
        assert read_response(sock).status == 400


def test_forwarded_for_is_accepted_only_from_trusted_addresses(serve):
    server = serve("allow=192.0.2.1")
    assert server.get("/", x_forwarded_for="192.0.2.1").status == 403
    server.ctl('set proxy.trusted ["127.0.0.1", "10.0.0.0/8"]')
    assert server.get("/", x_forwarded_for="198.51.100.1, 192.0.2.1, 10.1.1.1").status == 200
    assert server.get("/", x_forwarded_for="192.0.2.1, 198.51.100.1").status == 403


@pytest.mark.full
def test_rolling_restart_behind_haproxy_fails_no_request(launch, temp_directory, root):
    ports = {example_config: find_free_port() for example_config in (8080, 8081, 8082, 9081, 9082)}

    def substitute_free_ports(text):
        return re.sub(r"\b[89]08[012]\b", lambda port: str(ports[int(port[0])]), text)

    def start_node(node):
        config = (PROJECT_ROOT / "conf/node.toml").read_text().replace("081", f"08{node}")
        write_files(temp_directory, {f"{node}.toml": substitute_free_ports(config)})
        server = launch(PRWS, "run", "-c", temp_directory / f"{node}.toml", "--set", f"root={root}")
        return server.wait_until_listening()

    nodes = {node: start_node(node) for node in (1, 2)}
    write_files(temp_directory, {"haproxy.cfg": substitute_free_ports((PROJECT_ROOT / "conf/haproxy.cfg").read_text())})
    with subprocess.Popen(["/usr/sbin/haproxy", "-db", "-n", "1000", "-f", temp_directory / "haproxy.cfg"]) as haproxy:
        try:
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", ports[8080])) == 0)
            with run_wrk(f"http://127.0.0.1:{ports[8080]}/hello.txt"):
                for node in (1, 2, 1, 2):
                    wait_until(lambda: all(server.get_stat("requests") > 500 for server in nodes.values()))
                    nodes[node].process.terminate()
                    assert nodes[node].process.wait(30) == 0
                    nodes[node] = start_node(node)
        finally:
            haproxy.terminate()
