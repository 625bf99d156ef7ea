"""`prws top` in tmux, against a mock admin socket that replays the sample of release 0.1.0."""

import contextlib
import itertools
import json
import re
import shlex
import socketserver
import threading

import pytest
from harness import PROJECT_ROOT, PRWS, run_command, wait_until

# The increase per second of each counter, by its position in release 0.1.0.
REQUESTS, REPLIES_4XX, REPLIES_5XX, RECEIVED_BYTES, SENT_BYTES = 5, 9, 10, 11, 12
RATES = {REQUESTS: 800_000, REPLIES_4XX: 400_000, REPLIES_5XX: 200_000, RECEIVED_BYTES: 512 << 10, SENT_BYTES: 3 << 30}
LATENCY_BUCKET = 67  # its limit is 262.1 ms


def build_v1_sample(second):
    sample = json.loads((PROJECT_ROOT / "tests/fixtures/v1/sample.json").read_text())
    sample["uptime"] = second * 10**9
    for index, rate in RATES.items():
        sample["totals"]["events"][index] = rate * second
    sample["totals"]["latencies"][LATENCY_BUCKET] = RATES[REQUESTS] * second
    file_stage = next(stage for stage in sample["stages"] if stage["name"] == "file")
    file_stage |= {"queued": 15, "seated": file_stage["threads"]}
    return json.dumps(sample).encode()


@pytest.fixture
def v1_admin_socket(temp_directory):
    seconds = itertools.count(1)

    class SampleHandler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionError):
                if self.rfile.readline():
                    sample = build_v1_sample(next(seconds))
                    self.wfile.write(b"ok %d\n%s" % (len(sample), sample))

    with socketserver.UnixStreamServer(str(temp_directory / "admin.sock"), SampleHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server.server_address
        server.shutdown()


def test_top_shows_errors_bytes_and_legends_in_60_columns(v1_admin_socket, temp_directory):
    def run_tmux(*words):
        return run_command("tmux", "-u", "-S", temp_directory / "tmux", "-f", "/dev/null", *words).stdout

    def wait_for_lines(*patterns):
        for pattern in patterns:
            wait_until(lambda: re.search(f"^{pattern}$", run_tmux("capture-pane", "-p"), re.M), pattern)  # noqa: B023

    run_tmux("new-session", "-d", "-x60", "-y24", shlex.join([str(PRWS), "top", "--admin", v1_admin_socket]))
    try:
        wait_for_lines(
            r"requests/s +800.0k",
            r"latency +p50 262.1ms  p90 262.1ms  p99 262.1ms",
            r"errors/s +4xx 400.0k \(50.0%\) +5xx 200.0k \(25.0%\)",
            r"bytes/s +in +512.0 KiB +out 3.0 GiB",
            r" +stage +threads +queue +busy +wait +tasks/s",
            r"│⇄ file +3 +15 +█+ 100% +0us +0 ◀",
            r"⇄ blocking stage +◀ bottleneck .* itself",
            r"↑↓ stage .* q quit",
        )
        run_tmux("send-keys", "?")
        wait_for_lines(r"Rates are means .*", r"◀ +The longest queue .* busy", r"\? back +q quit")
        run_tmux("send-keys", "?")
        wait_for_lines(r"requests/s +800.0k")
    finally:
        run_tmux("kill-server")
