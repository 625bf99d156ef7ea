"""Generates load for the duration of a `with` block."""

import contextlib
import re
import select
import signal
import subprocess
import threading
import time

from .client import build_request
from .constants import PROJECT_ROOT, TIMEOUT_SECONDS
from .files import write_files
from .processes import run_command
from .waiting import wait_until


@contextlib.contextmanager
def start_stalled_download(server, root, size):
    write_files(root, {"big.bin": bytes(size)})
    with server.connect(receive_buffer=1 << 16) as sock:
        sock.sendall(build_request("/big.bin"))
        wait_until(lambda: server.get_stat("sent_bytes") > 20_000)
        yield sock


@contextlib.contextmanager
def run_wrk(url, *options):
    """Runs wrk for the duration of the `with` block. Then sets `requests`, and asserts that none failed."""
    command = ["wrk", "-t1", "-c32", "-d1h", "--timeout", "30s", "-s", PROJECT_ROOT / "tests/system/first_response.lua"]
    load = subprocess.Popen([*command, *options, url], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        poller = select.poll()
        poller.register(load.stderr, select.POLLIN)
        assert poller.poll(TIMEOUT_SECONDS * 1000) and load.stderr.readline() == b"responded\n"
        yield load
    finally:
        while load.poll() is None:
            load.send_signal(signal.SIGINT)
            time.sleep(0.05)
        report = load.communicate()[0].decode()
    assert "Socket errors" not in report and "Non-2xx" not in report, report
    load.requests = int(re.search(r"(\d+) requests in", report)[1])
    assert load.requests > 0


def generate_load(server):
    """Generates keep-alive load in the server's protocol, and asserts that no request fails."""

    def curl():  # unlike h2load, it connects again after a GOAWAY
        output = run_command(
            "curl", "-sSk", "--http2", "--parallel", "--parallel-max", "8", server.url + "/hello.txt?[1-300]"
        )
        assert output.stdout == "hello\n" * 300

    return repeat_in_threads(curl, 1) if server.protocol == "h2" else run_wrk(server.url + "/hello.txt")


@contextlib.contextmanager
def repeat_in_threads(action, threads=4):
    """Calls `action` in a loop on `threads` threads during the `with` block, and re-raises the first exception."""
    stopped, failures = threading.Event(), []

    def repeat():
        try:
            while not stopped.is_set():
                action()
        except Exception as error:
            failures.append(error)

    workers = [threading.Thread(target=repeat) for _ in range(threads)]
    for worker in workers:
        worker.start()
    try:
        yield
    finally:
        stopped.set()
        for worker in workers:
            worker.join()
    if failures:
        raise failures[0]
