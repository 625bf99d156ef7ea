"""prws-webstone, against prws and against servers that misbehave."""

import contextlib
import itertools
import json
import socket
import socketserver
import subprocess
import threading

import pytest
from harness import WEBSTONE, find_free_port, reset_connection, run_command, wait_until, write_files


def run_webstone(*words, status=0):
    result = run_command(WEBSTONE, *words, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_steps(url, *words, seconds=0.3, status=0):
    result = run_webstone("run", url, "--json", "--seconds", seconds, "--warm-up", 0, *words, status=status)
    return [json.loads(line) for line in result.stdout.splitlines()]


@contextlib.contextmanager
def start_mock_server(respond):
    """Yields the URL of a mock server and the list of requests that it has received."""
    requests = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                if request := self.request.recv(4096):
                    requests.append(request)
                    respond(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", requests
        finally:
            server.shutdown()


def test_standard_files_are_generated_and_swept(serve, root):
    assert "created 10 files" in run_webstone("generate", root, "--copies", 2).stdout
    assert "created 0 files" in run_webstone("generate", root, "--copies", 2).stdout
    assert sorted(path.stat().st_size for path in (root / "2").iterdir()) == [
        500,
        5 << 10,
        50 << 10,
        500 << 10,
        5 << 20,
    ]
    server = serve()
    assert server.get("/1/file500.html").status == 200
    rows = run_steps(server.url, "--copies", 2, "--clients", "1,5:25:10", "--threads", 2, seconds=0.5)
    assert [row["clients"] for row in rows] == [1, 5, 15, 25]
    assert 0 <= server.get_stat("replies_2xx") - 1 - sum(row["replies"] for row in rows) <= 25
    for row in rows:
        assert row["connections_per_second"] == pytest.approx(row["replies"] / row["seconds"])
        assert row["load_factor"] == pytest.approx(row["connections_per_second"] * row["mean_ms"] / 1000)
        assert 0 < row["p50_ms"] <= row["p90_ms"] <= row["p99_ms"] <= row["max_ms"]
    head, row = run_webstone("run", server.url, "--copies", 2, "--seconds", 0.3, "--warm-up", 0).stdout.splitlines()
    assert head.split()[:4] == ["clients", "conn/s", "error/s", "Mbit/s"] and row.split()[0] == "10"


def test_requests_follow_weights_and_throughput_includes_headers(temp_directory):
    write_files(temp_directory, {"list": b"\xef\xbb\xbf# a comment\r\n\r\n/a 9 #2\r\n/b\t#2\r\n/never 0\r\n"})
    response = b"HTTP/1.0 200 OK\r\n\r\nhi"
    with start_mock_server(lambda sock: sock.sendall(response)) as (url, requests):
        rows = run_steps(url + "/prefix/", "--files", temp_directory / "list", "--clients", "2,2,2")
    a, b = (b"GET /prefix/%s HTTP/1.0\r\nAccept: */* HTTP/1.0\r\n\r\n" % name for name in (b"a", b"b"))
    assert set(requests) == {a, b} and requests.count(a) > 3 * requests.count(b)
    assert rows[0]["mbit_per_second"] == pytest.approx(rows[0]["connections_per_second"] * len(response) * 8 / 2**20)


@pytest.mark.parametrize(
    "respond, kind",
    [
        (lambda sock: sock.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nhi"), "length"),
        (lambda sock: sock.sendall(b"HTTP/1.0 200 OK\r\n\r\nh"), "length"),
        (lambda sock: sock.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhigh"), "length"),
        (lambda sock: sock.sendall(b"HTTP/1.0 503 Busy\r\n\r\nhi"), "status"),
        (lambda sock: sock.sendall(b"220 this is mail\r\n\r\n"), "status"),
        (lambda sock: sock.sendall(b"HTTP/1.0 200"), "reset"),
        (reset_connection, "reset"),
        (lambda sock: sock.recv(1), "timeout"),
    ],
)
def test_each_failure_kind_is_counted_separately(temp_directory, respond, kind):
    write_files(temp_directory, {"list": "/a 1 #2\n"})
    with start_mock_server(respond) as (url, _):
        timeout = 0.1 if kind == "timeout" else 30
        rows = run_steps(url, "--files", temp_directory / "list", "--clients", "1,1", "--timeout", timeout, status=2)
    assert {name for row in rows for name, count in row["errors"].items() if count} == {kind}
    assert sum(row["replies"] for row in rows) == 0


def test_open_loop_keeps_sending_to_an_unresponsive_server(temp_directory):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        (row,) = run_steps(
            f"127.0.0.1:{unresponsive.getsockname()[1]}", "--rate", 100, "--timeout", 1.5, seconds=1, status=2
        )
    assert 0 < row["stuck"] < row["begun"] <= 101 and row["replies"] == 0


def test_request_that_hangs_past_the_last_step_is_counted(temp_directory):
    write_files(temp_directory, {"list": "/a\n"})
    numbers = itertools.count()
    with start_mock_server(
        lambda sock: sock.sendall(b"HTTP/1.0 200 OK\r\n\r\n") if next(numbers) else sock.recv(1)
    ) as (url, _):
        words = ["--files", temp_directory / "list", "--clients", 2, "--seconds", 0.2, "--warm-up", 0, "--timeout", 1]
        assert "1 timeout, such as /a" in run_webstone("run", url, *words, status=2).stderr


def test_it_holds_idle_and_unfinished_connections_and_replaces_them(serve, temp_directory):
    write_files(temp_directory, {"list": "/hello.txt\n"})
    server = serve()
    words = [
        "run",
        server.url,
        "--files",
        temp_directory / "list",
        "--rate",
        10,
        "--seconds",
        3600,
        "--idle",
        30,
        "--unfinished",
        20,
    ]
    with subprocess.Popen([WEBSTONE, *map(str, words)]) as client:
        try:
            wait_until(lambda: server.get_stat("connections") == 50 and server.get_stat("connection_memory_bytes") > 0)
            server.ctl("set timeouts.head 50ms")
            wait_until(lambda: server.get_stat("connections_closed.head_timeout") > 40)
            assert server.get_stat("connections_closed.idle_timeout") == 0
        finally:
            client.kill()


@pytest.mark.parametrize(
    "text, message",
    [
        ("/a 1 #1\nb 1 #1\n", 'list:2: expected a path that begins with / and stays below it, not "b"'),
        ("/../a 1 #1\n", "stays below it"),
        ("/a many #1\n", 'list:1: expected a weight of 0 or more, not "many"'),
        ("/a 1 500\n", 'expected #SIZE after the weight, not "500"'),
        ("/a 1 #1\n".encode("utf-16"), "save the list as UTF-8"),
        ("/a 1 #5k\n", 'list:1: expected the size in bytes, in digits only, not "5k"'),
        ("/a 1 #1\n/a 1 #2\n", "/a is in the list with two sizes"),
        ("# nothing\n", "no line has a URL"),
        ("/a 1 #1\n/b\n", "/b has no size"),
        ("/a 1 #1\n/hello.txt 1 #1\n", "hello.txt already has 6 bytes, not 1, so nothing was written"),
    ],
)
def test_invalid_file_list_is_reported_and_nothing_is_written(temp_directory, root, text, message):
    write_files(temp_directory, {"list": text})
    assert message in run_webstone("generate", root, "--files", temp_directory / "list", status=1).stderr
    assert not (root / "a").exists() and (root / "hello.txt").read_text() == "hello\n"


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "Connection refused"),
        (["--clients", "9:1:1"], "ascending FIRST:LAST:STEP"),
        (["--clients", 9999999], "ulimit"),
        (["--timeout", "nan"], "not nan"),
        (["--no-such-option"], "--no-such-option"),
    ],
)
def test_invalid_arguments_are_reported(words, message):
    assert message in run_webstone("run", f"127.0.0.1:{find_free_port()}", *words, status=1).stderr
