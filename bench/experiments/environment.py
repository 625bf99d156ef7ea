"""The files and servers of one experiment. A server has core 0, and the clients have core 1."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, TypeVar

import servers
from clients import Measurement, measure_load
from servers import Server
from workloads import Workload, create_single_file, write_random_file

PROJECT_ROOT = Path(__file__).resolve().parents[2]
PRESET = os.environ.get("PRWS_PRESET", "release")
BUILD_DIRECTORY = PROJECT_ROOT / ("build" if PRESET == "release" else f"build-{PRESET}")
PRWS = shlex.quote(str(BUILD_DIRECTORY / "prws"))
SERVE = f"{PRWS} serve {{root}} --listen 127.0.0.1:{{port}}"
PLAIN = Workload(create_single_file(1 << 10))
SERVER_NAMES = ("prws", "nginx", "lighttpd", "h2o")

Value = TypeVar("Value")
Step = dict[str, Any]  # a line of prws-webstone's JSON, with "cpu_us" for each response


@dataclass(frozen=True)
class Environment:
    root: Path
    quick: bool
    seed: int
    only: list[str]
    stack: ExitStack

    def select_value(self, full: Value, quick: Value) -> Value:
        return quick if self.quick else full

    def select_names(self, names: Iterable[str], quick: int) -> list[str]:
        """The names given on the command line, or else all `names`; a quick run takes the first `quick`."""
        known = list(names)
        if unknown := set(self.only) - set(known):
            sys.exit(f"unknown name {', '.join(unknown)}; choose from: {', '.join(known)}")
        return self.only or self.select_value(known, known[:quick])

    @contextmanager
    def scope(self) -> Iterator["Environment"]:
        """A nested environment whose servers stop at the end of the `with` block."""
        with ExitStack() as stack:
            yield replace(self, stack=stack)

    def start_server(self, server_name: str, *settings: str, workload: Workload = PLAIN, wrapper: str = "") -> Server:
        """Starts a peer by name, or prws with KEY=VALUE settings."""
        command = f"{wrapper} {SERVE} {shlex.join(f'--set={setting}' for setting in settings)}"
        return (
            self.start_command(command, workload)
            if server_name == "prws"
            else self.start_command("", workload, server_name)
        )

    def start_command(self, command: str, workload: Workload, server_name: str = "candidate") -> Server:
        return servers.start_server(server_name, workload, self.root, command, self.stack)

    def create_file(self, name: str, size: int) -> str:
        return write_random_file(self.root, name, size, random.Random(self.seed))

    def write_list_file(self, lines: Iterable[str]) -> Path:
        with tempfile.NamedTemporaryFile("w", dir=self.root.parent, delete=False) as file:
            file.writelines(f"{line}\n" for line in lines)
        return Path(file.name)

    def measure_load(self, server: Server, workload: Workload, *paths: str, seconds: int = 1) -> Measurement:
        """Measures `server` with wrk or h2load."""
        return measure_load(server, workload, self.write_list_file(paths), seconds)

    def create_webstone_files(self, lines: Iterable[str] = (), copies: int = 1) -> list[str]:
        """Generates the files in `lines`, or the standard list, and returns the options that request them."""
        options = ["--files", str(self.write_list_file(lines))] if lines else ["--copies", str(copies)]
        subprocess.run(
            [BUILD_DIRECTORY / "prws-webstone", "generate", self.root, *options], check=True, capture_output=True
        )
        return options

    def run_webstone(
        self, server: Server, *options: object, cores: str = "1", max_step_count: int = 0
    ) -> Iterator[Step]:
        """Yields each step as it ends. The CPU time of the first includes any warm-up."""
        program = [BUILD_DIRECTORY / "prws-webstone", "run", f"127.0.0.1:{server.port}", "--json", "--seed", self.seed]
        arguments = [str(argument) for argument in ("taskset", "-c", cores, *program, "--warm-up", 0, *options)]
        cpu = server.get_cpu_seconds()
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as client:
            assert client.stdout and client.stderr
            os.set_blocking(client.stderr.fileno(), False)
            for number, line in enumerate(client.stdout, 1):
                if number == max_step_count:
                    client.kill()
                step, before, cpu = json.loads(line), cpu, server.get_cpu_seconds()
                yield step | {"cpu_us": (cpu - before) * 1e6 / max(step["replies"], 1)}
            if client.wait() not in (0, 2, -signal.SIGKILL):
                sys.exit(client.stderr.read())


def send_request(
    server: Server, path: str, method: str = "GET", headers: dict[str, str] | None = None, timeout: float = 60
) -> HTTPResponse:
    """Sends a request on a new connection, and reads the whole response."""
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=timeout)) as client:
        client.request(method, path, headers=headers or {})
        response = client.getresponse()
        response.read()
        return response


@contextmanager
def suspend_other_servers(server: Server, others: Iterable[Server]) -> Iterator[None]:
    """Suspends every server in `others` except `server`, since some busy-poll."""
    groups = [other.pid for other in others if other != server]
    for group in groups:
        os.killpg(group, signal.SIGSTOP)
    try:
        yield
    finally:
        for group in groups:
            os.killpg(group, signal.SIGCONT)


def require_root(purpose: str) -> None:
    if os.geteuid() != 0:
        sys.exit(f"this experiment needs root, to {purpose}")


@contextmanager
def limit_cpu(server: Server, share: float) -> Iterator[None]:
    """Limits `server` to `share` of one core, so that a client on the other can overload it."""
    require_root("cap the server's CPU")
    temp_directory, quota = Path("/sys/fs/cgroup"), 1000  # microseconds, the kernel's minimum
    is_version_2 = (temp_directory / "cgroup.controllers").exists()
    group = (temp_directory if is_version_2 else temp_directory / "cpu") / f"prws-bench-{server.pid}"
    group.mkdir()
    try:
        if is_version_2:
            (group / "cpu.max").write_text(f"{quota} {quota / share:.0f}")
        else:
            (group / "cpu.cfs_period_us").write_text(f"{quota / share:.0f}")
            (group / "cpu.cfs_quota_us").write_text(f"{quota}")
        for process in server.list_processes():
            (group / "cgroup.procs").write_text(process.name)
        yield
    finally:
        for pid in (group / "cgroup.procs").read_text().split():
            (group.parent / "cgroup.procs").write_text(pid)
        group.rmdir()
