"""Slow disks, slow clients and overload, beside the peers."""

import itertools
import math
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from statistics import mean, quantiles

from environment import PROJECT_ROOT, SERVER_NAMES, Environment, Step, limit_cpu, require_root, send_request
from results import Experiment, Point
from servers import Server

TIMEOUT_SECONDS = 3  # seconds
OVERLOAD_CPU_SHARE = 0.02


def is_served(server: Server, path: str, timeout: float, size: int | None = None) -> bool:
    """Whether the server returns the file, or its first `size` bytes."""
    headers = {"Range": f"bytes=0-{size - 1}"} if size else {}
    try:
        return send_request(server, path, headers=headers, timeout=timeout).status in (200, 206)
    except (OSError, HTTPException):
        return False


def measure_page_latency(server: Server, path: str, seconds: float) -> dict[str, float]:
    """Requests `path` on a new connection every 10 ms. A failed request counts as TIMEOUT_SECONDS."""
    times: list[float] = []
    end = time.monotonic() + seconds
    while (start_time := time.monotonic()) < end or len(times) < 2:
        times.append(time.monotonic() - start_time if is_served(server, path, TIMEOUT_SECONDS) else TIMEOUT_SECONDS)
        time.sleep(0.01)
    return {"page p99 ms": quantiles(times, n=100, method="inclusive")[98] * 1000, "page max ms": max(times) * 1000}


@contextmanager
def mount_slow_disk(environment: Environment, known: list[str]) -> Iterator[None]:
    """tests/slowfs at /slow. The kernel serialises first lookups in a FUSE directory.

    So at most five new names resolve per second, while those in `known` can be read concurrently."""
    require_root("mount FUSE for all users")
    mount, faults = environment.root / "slow", environment.root.parent
    mount.mkdir(exist_ok=True)
    (faults / "no_delay").touch()
    with subprocess.Popen([sys.executable, PROJECT_ROOT / "tests/slowfs", mount, "--faults", faults]) as process:
        try:
            while not mount.is_mount():
                if process.poll() is not None:
                    sys.exit("the slow disk did not mount")
                time.sleep(0.05)
            for name in known:
                (mount / name).stat()
            (faults / "no_delay").unlink()
            time.sleep(1.1)  # until the kernel's attribute cache expires
            yield
        finally:
            subprocess.run(["umount", "-l", mount], check=False)
            process.kill()


def read_cold_files(server: Server, names: list[str], seconds: float, size: int | None, page: str) -> dict[str, float]:
    unread, end = iter(names), time.monotonic() + seconds

    def read_files() -> int:
        count = 0
        while (remaining_seconds := end - time.monotonic()) > 0:
            count += is_served(server, f"/slow/{next(unread)}", remaining_seconds, size) and time.monotonic() < end
        return count

    with ThreadPoolExecutor(16) as pool:
        readers = [pool.submit(read_files) for _ in range(16)]
        return measure_page_latency(server, page, seconds) | {"files read": sum(reader.result() for reader in readers)}


def run_slow_disk(environment: Environment) -> Iterator[Point]:
    """A cached page, while 16 clients read cold files from a mount that takes 200 ms a call."""
    page = environment.create_file("page", 1 << 10)
    cases = {"new names": ("", False), "known names": ("", True), "large files": ("large", True)}
    for case, server_name in itertools.product(
        environment.select_names(cases, 2), environment.select_value(SERVER_NAMES, SERVER_NAMES[:2])
    ):
        prefix, is_known = cases[case]
        names = [f"{prefix}{number}.bin" for number in range(1000)]
        with environment.scope() as scope:
            server = scope.start_server(server_name)
            send_request(server, page)
            with mount_slow_disk(environment, names * is_known):
                size = 256 << 10 if prefix else None
                yield Point(
                    server_name, case, read_cold_files(server, names, environment.select_value(8, 2), size, page)
                )


def run_tuning(environment: Environment) -> Iterator[Point]:
    """Cold reads by 16 clients from a mount that takes 200 ms a call, as the file stage gets more threads."""
    page, names = environment.create_file("page", 1 << 10), [f"{number}.bin" for number in range(1000)]
    for threads in environment.select_value((1, 2, 4, 8, 16, 32), (1, 16)):
        with environment.scope() as scope, mount_slow_disk(environment, names):
            server = scope.start_server("prws", f"stages.file.threads={threads}")
            send_request(server, page)
            yield Point("prws", threads, read_cold_files(server, names, environment.select_value(8, 2), None, page))


def get_kernel_socket_mib() -> float:
    found = re.search(r"TCP:.* mem (\d+)", Path("/proc/net/sockstat").read_text())
    return int(found[1]) / 256 if found else 0


def run_slow_clients(environment: Environment) -> Iterator[Point]:
    """A new client, beside 6,000 incomplete request headers and 2,000 stalled downloads."""
    page, large = environment.create_file("page", 1 << 10), environment.create_file("large", 20 << 20)
    request = "GET {} HTTP/1.1\r\nHost: localhost\r\n"
    texts = [request.format(large) + "\r\n"] * 2000 + [request.format(page) + "X-Slow: "] * 6000
    for server_name in environment.select_value(SERVER_NAMES, SERVER_NAMES[:2]):
        with environment.scope() as scope:
            server, before = scope.start_server(server_name), get_kernel_socket_mib()
            for text in texts:
                sock = scope.stack.enter_context(socket.socket())
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                sock.settimeout(TIMEOUT_SECONDS)
                with suppress(OSError):
                    sock.connect(("127.0.0.1", server.port))
                    sock.sendall(text.encode())
            time.sleep(1)
            memory = {"server MiB": server.get_memory_mib(), "kernel MiB": get_kernel_socket_mib() - before}
            yield Point(server_name, "", measure_page_latency(server, page, 2) | memory)


def send_open_loop_load(environment: Environment, server: Server, files: list[str], rates: list[int]) -> Iterator[Step]:
    """Offers each rate for half a second, then kills the client with its requests in flight."""
    options = ("--rate", ",".join(map(str, rates)), "--seconds", 0.5, "--timeout", TIMEOUT_SECONDS)
    return environment.run_webstone(server, *files, *options, max_step_count=len(rates))


def get_recovery_seconds(steps: list[Step]) -> float:
    """Until the end of the first step in which the offered load is answered promptly."""
    recovered_steps = (step["connections_per_second"] >= 0.95 * step["rate"] and step["p50_ms"] < 100 for step in steps)
    return next(
        (float(number * steps[0]["seconds"]) for number, is_recovered in enumerate(recovered_steps, 1) if is_recovered),
        math.nan,
    )


def run_overload(environment: Environment) -> Iterator[Point]:
    """Open-loop load up to three times capacity, with a 3 s timeout. Each server has 2% of a core."""
    files = environment.create_webstone_files(["/page 1 #1024"])
    multiples, half_seconds = environment.select_value((0.5, 1, 1.5, 2, 3), (1, 3)), environment.select_value(16, 8)
    for server_name in environment.select_names(SERVER_NAMES, 1):
        with environment.scope() as scope, limit_cpu(server := scope.start_server(server_name), OVERLOAD_CPU_SHARE):
            *_, closed_loop = environment.run_webstone(server, *files, "--clients", "64,64", "--seconds", 1.5)
            capacity = closed_loop["connections_per_second"]
            rates = [round(capacity * multiple) for multiple in multiples]
            schedule = [rate for rate in rates for _ in range(half_seconds)]
            steps = send_open_loop_load(environment, server, files, schedule)
            for multiple in multiples:
                steady = list(itertools.islice(steps, half_seconds))[half_seconds // 2 :]
                metrics = {
                    "offered/s": mean(step["begun"] / step["seconds"] for step in steady),
                    "goodput/s": mean(step["connections_per_second"] for step in steady),
                    "p50 ms": mean([step["p50_ms"] for step in steady if step["replies"]] or [math.nan]),
                    "MiB": server.get_memory_mib(),
                }
                if multiple == multiples[-1]:
                    next(steps, None)
                    metrics["recovery s"] = get_recovery_seconds(
                        list(send_open_loop_load(environment, server, files, [rates[0] // 2] * 8))
                    )
                yield Point(server_name, multiple, metrics)


EXPERIMENTS = [
    Experiment("slow-disk", run_slow_disk, "files", ("page p99 ms", "files read")),
    Experiment("tuning", run_tuning, "stages.file.threads", ("files read",)),
    Experiment("slow-clients", run_slow_clients, "", ("page max ms", "server MiB", "kernel MiB")),
    Experiment("overload", run_overload, "load over capacity", ("goodput/s", "p50 ms", "MiB")),
]
