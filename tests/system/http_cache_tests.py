"""Runs npm's http-cache-tests through prws's response cache, and prints each failure.

The suite's origin listens on every interface, so the origin, prws and the client run in a new network namespace.
"""

import argparse
import contextlib
import fcntl
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

PACKAGE_VERSION = "0.4.5"
INSTALL_DIRECTORY = Path(__file__).resolve().parents[2] / f"build/tools/http-cache-tests-{PACKAGE_VERSION}"
PACKAGE_DIRECTORY = INSTALL_DIRECTORY / "node_modules/http-cache-tests"
ORIGIN_PORT, PROXY_PORT = 8000, 8001
TIMEOUT_SECONDS = 180
# The client also runs tests of Surrogate-Control, which is not part of HTTP. The suite's index omits them.
LIST_TESTS_SCRIPT = """
import suites from './tests/index.mjs'
console.log(JSON.stringify(suites.flatMap(suite => suite.tests)))
"""

# Maps a test's ID to true, or to the name and message of its error.
Results = dict[str, Literal[True] | list[str]]


@dataclass(frozen=True)
class Outcome:
    kind: str  # "required", "optimal" or "check"
    failure: str | None


def install_package() -> None:
    INSTALL_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with (INSTALL_DIRECTORY / "install.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)  # tests call this function in parallel
        if (INSTALL_DIRECTORY / "package-lock.json").exists():  # npm writes it last
            return
        command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", f"--prefix={INSTALL_DIRECTORY}"]
        subprocess.run([*command, f"http-cache-tests@{PACKAGE_VERSION}"], check=True, stdout=subprocess.DEVNULL)


def run_node(*arguments: str, **npm_config: str) -> str:
    command = ["node", "--no-warnings", *arguments]
    environment = os.environ | {f"npm_config_{name}": value for name, value in npm_config.items()}
    environment["npm_package_config_id"] = ""  # selects every test, unless npm_config_id is set
    return subprocess.check_output(command, cwd=PACKAGE_DIRECTORY, env=environment, text=True, timeout=TIMEOUT_SECONDS)


def evaluate_results(results: Results) -> dict[str, Outcome]:
    """Returns the outcome of each test that applies to a proxy. A test fails if any of its dependencies fails."""
    tests: dict[str, Any] = {
        test["id"]: test for test in json.loads(run_node("--input-type=module", "--eval", LIST_TESTS_SCRIPT))
    }

    def get_failure(test_id: str) -> str | None:
        for dependency_id in tests[test_id].get("depends_on", []):
            if failure := get_failure(dependency_id):
                return f"dependency {dependency_id}: {failure}"
        result = results.get(test_id, ["no result"])
        return None if result is True else ": ".join(result)

    return {
        test_id: Outcome(test.get("kind", "required"), get_failure(test_id))
        for test_id, test in tests.items()
        if not test.get("browser_only")
    }


def count_passes(outcomes: dict[str, Outcome], kind: str) -> tuple[int, int]:
    """Returns the number of tests of `kind` that pass, and their total number."""
    passes = [outcome.failure is None for outcome in outcomes.values() if outcome.kind == kind]
    return sum(passes), len(passes)


def get_failures(outcomes: dict[str, Outcome], kind: str) -> dict[str, str]:
    return {
        test_id: outcome.failure for test_id, outcome in outcomes.items() if outcome.kind == kind and outcome.failure
    }


@contextlib.contextmanager
def run_server(command: list[str], port: int, **environment: str) -> Iterator[None]:
    """Runs `command`, which listens on `port`, for the duration of the `with` block. Its output goes to stderr."""
    with subprocess.Popen(command, env=os.environ | environment, stdout=sys.stderr) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not listen on port {port}")
                time.sleep(0.05)
            yield
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} exited with status {process.returncode} during the tests")
        finally:
            process.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def run_servers_and_client(prws: str, test_id: str) -> str:
    """Must be called in the new network namespace. Returns the client's output."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("--in-namespace requires a network namespace whose only interface is lo")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        origin_config = {"protocol": "http", "port": str(ORIGIN_PORT), "pidfile": f"{directory}/origin.pid"}
        origin_environment = {f"npm_config_{name}": value for name, value in origin_config.items()}
        origin_command = ["node", str(PACKAGE_DIRECTORY / "server/server.mjs")]
        stack.enter_context(run_server(origin_command, ORIGIN_PORT, **origin_environment))
        settings = [
            f"listen=127.0.0.1:{PROXY_PORT}",
            f"upstream.url=http://127.0.0.1:{ORIGIN_PORT}",
            "upstream.cache=true",
        ]
        proxy_command = [prws, "serve", directory, *(f"--set={setting}" for setting in settings)]
        stack.enter_context(run_server(proxy_command, PROXY_PORT, RUNTIME_DIRECTORY=directory))
        return run_node("cli.mjs", base=f"http://127.0.0.1:{PROXY_PORT}", id=test_id)


def run_client(prws: str, test_id: str = "") -> str:
    """Returns the results of all tests as JSON, or the trace of the test `test_id`."""
    install_package()
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() != 0 else [])]
    command = [*unshare, sys.executable, __file__, "--in-namespace", f"--trace={test_id}", prws]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        raise RuntimeError(f"http-cache-tests did not finish:\n{process.stderr}")
    return process.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prws", help="the binary to test")
    parser.add_argument("--trace", default="", metavar="ID", help="run one test, and print its requests and responses")
    parser.add_argument("--checks", action="store_true", help="also list the informational tests")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_namespace:
        print(run_servers_and_client(options.prws, options.trace))
    elif options.trace:
        print(run_client(options.prws, options.trace))
    else:
        outcomes = evaluate_results(json.loads(run_client(options.prws)))
        for kind in ["required", "optimal", *["check"] * options.checks]:
            print("{}: {} of {} pass".format(kind, *count_passes(outcomes, kind)))
            for test_id, failure in get_failures(outcomes, kind).items():
                print(f"  {test_id}: {failure}")


if __name__ == "__main__":
    main()
