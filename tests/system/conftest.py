import contextlib
import itertools
import os
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import (
    MANUAL,
    MECHANISMS,
    PROJECT_ROOT,
    PRWS,
    Server,
    create_certificate,
    run_command,
    wait_until,
    write_files,
)

os.umask(0o022)
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*"


def pytest_addoption(parser):
    parser.addoption("--mechanism", choices=MECHANISMS, default=MECHANISMS[0], help="events.mechanism")
    parser.addoption("--soak", type=float, default=8, help="seconds of the soak test")
    parser.addoption("--fail-on-skip", action="store_true", default=False, help="report a skipped test as a failure")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and item.config.getoption("fail_on_skip"):
        report.outcome = "failed"
        report.longrepr = f"--fail-on-skip: {report.longrepr}"


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_mechanism"):
        metafunc.parametrize("mechanism", MECHANISMS)


@pytest.fixture(scope="session", autouse=True)
def private_tmpdir():
    """Gives each pytest worker, and the programs that it starts, a TMPDIR of its own.

    prws watches every ancestor of its root with inotify, so in a shared directory it would receive the
    events of tests that run in parallel.
    """
    with tempfile.TemporaryDirectory(prefix="prws-") as directory, pytest.MonkeyPatch.context() as patch:
        os.chmod(directory, 0o755)
        patch.setenv("TMPDIR", directory)
        patch.setattr(tempfile, "tempdir", directory)
        yield


@pytest.fixture
def temp_directory():
    """Unlike tmp_path, short enough for a socket's path, and accessible to other users."""
    with tempfile.TemporaryDirectory(prefix="test-") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory).resolve()


@pytest.fixture
def root(temp_directory):
    """A document root. Its files are backdated, because prws delays loading a file that was just modified."""
    root = write_files(temp_directory / "root", {"index.html": "<title>home</title>\n", "hello.txt": "hello\n"})
    for path in root.iterdir():
        os.utime(path, (time.time() - 10,) * 2)
    return root


@pytest.fixture
def protocol():
    """The client protocol. `over_every_protocol` runs a test with each."""
    return "http"


@pytest.fixture
def mechanism(request):
    """Tests marked `every_mechanism` run with each. `--mechanism` changes it for all the others."""
    return request.config.getoption("mechanism")


@pytest.fixture
def listeners(temp_directory, protocol, mechanism):
    sets = ["listen=127.0.0.1:0"] + [f"events.mechanism={mechanism}"] * (mechanism != MECHANISMS[0])
    if protocol != "http":
        cert, key = create_certificate(temp_directory)
        sets += ["tls.listen=127.0.0.1:0", f"tls.cert={cert}", f"tls.key={key}"]
    return [f"--set={setting}" for setting in sets]


@pytest.fixture
def launch(temp_directory, protocol):
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def launch(*command, **options):
            server = Server(command, temp_directory / f"server{next(numbers)}", protocol, **options)
            stack.callback(server.stop)
            return server

        yield launch


@pytest.fixture
def serve(launch, root, listeners):
    """`prws serve`. Arguments with an equals sign are settings."""

    def serve(*words, root=root, **options):
        words = [f"--set={word}" if "=" in str(word) else word for word in words]
        return launch(PRWS, "serve", root, *listeners, *words, **options).wait_until_listening()

    return serve


@pytest.fixture
def serve_config(launch, temp_directory, root, listeners):
    """`prws run`, with the text in temp_directory/prws.toml."""

    def serve_config(text, *words, **options):
        (temp_directory / "prws.toml").write_text(text)
        return launch(
            PRWS, "run", "-c", temp_directory / "prws.toml", *listeners, *words, **options
        ).wait_until_listening()

    return serve_config


@pytest.fixture
def serve_example_config(launch, root, listeners):
    """A short example config, with only its root and port changed."""

    def serve_example_config(name):
        # These two have since been extended, and test_example_sites.py runs their current versions.
        directory = "tests/fixtures/v1/config" if name in ("spa.toml", "mirror.toml") else "conf"
        config = PROJECT_ROOT / directory / name
        assert len(config.read_text().splitlines()) <= 12
        command = [PRWS, "run", "-c", config, *listeners, "--set", f"root={root}"]
        return launch(*command).wait_until_listening()

    return serve_example_config


@pytest.fixture
def manual(root):
    if not MANUAL.exists():
        pytest.skip("needs Debian's python3-doc")
    shutil.rmtree(root)
    run_command("cp", "-rL", MANUAL, root)
    return root


@pytest.fixture
def slow_disk(root, temp_directory):
    """A mount at /slow/ where each call takes 200 ms. Yields the directory for fault files: hang, eio, no_delay."""
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        pytest.skip("mounting FUSE for all users requires root and /dev/fuse")
    mount = root / "slow"
    mount.mkdir()
    with subprocess.Popen([PROJECT_ROOT / "tests/slowfs", mount, "--faults", temp_directory]) as process:
        try:
            wait_until(mount.is_mount, "the mount")
            yield temp_directory
        finally:
            run_command("umount", "-l", mount, check=False)
            process.kill()
