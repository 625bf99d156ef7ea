import os

import pytest
from harness import PROJECT_ROOT, PRWS, create_certificate, run_command


@pytest.fixture
def run_httpcheck(temp_directory):
    def run_httpcheck(options, server_options):
        server = [PRWS, "serve", "{root}", "--listen", "127.0.0.1:{port}", *server_options]
        environment = os.environ | {"RUNTIME_DIRECTORY": str(temp_directory)}
        return run_command(
            PROJECT_ROOT / "tests/httpcheck/httpcheck", "serve-and-run", *options, "--", *server, env=environment
        ).stdout

    return run_httpcheck


@pytest.mark.concurrent
@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["pipeline.handoff=wake"],
        ["io.uring=false"],
        ["pipeline.handoff=wake", "io.uring=false", "stages.read.threads=3", "stages.send.threads=3"],
        ["pipeline.blocks=1", "accept.eager_read=false", "send.eager_write=false", "send.quantum=16KiB"],
        ["cache.max_bytes=2MiB", "cache.max_descriptors=2"],
        ["read.drain=true", "accept.on_close=true", "send.order=arrival"],
    ],
    ids=lambda settings: " ".join(settings) or "defaults",
)
def test_every_case_passes(run_httpcheck, settings):
    assert run_httpcheck([], [f"--set={one}" for one in settings]).endswith("154 passed, 0 failed\n")


@pytest.mark.full
@pytest.mark.every_mechanism
def test_every_case_passes_with_each_mechanism(run_httpcheck, mechanism):
    settings = [f"events.mechanism={mechanism}", "accept.eager_read=false"]
    assert run_httpcheck([], [f"--set={one}" for one in settings]).endswith("154 passed, 0 failed\n")


@pytest.mark.concurrent
@pytest.mark.parametrize("protocol, cases, count", [("https", "*", 154), ("h2", "[!fh]*", 77), ("h2", "fresh.*", 17)])
def test_the_same_cases_pass_over_tls_and_http2(run_httpcheck, temp_directory, protocol, cases, count):
    """The framing and header groups send malformed HTTP/1, which HTTP/2 answers with a reset."""
    cert, key = create_certificate(temp_directory)
    output = run_httpcheck(["--protocol", protocol, "--only", cases], ["--tls-cert", cert, "--tls-key", key])
    assert output.endswith(f"\n{count} passed, 0 failed\n")
