"""The race and further comparisons with nginx, lighttpd and h2o."""

import itertools
import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from clients import hold_idle_connections
from environment import PLAIN, PROJECT_ROOT, SERVE, SERVER_NAMES, Environment, send_request
from results import Experiment, Point
from servers import Server
from workloads import WORKLOADS, Workload, create_many_files, get_zipf_weights

RACE_SERVER_NAMES = ("prws", "nginx", "nginx-copy", "lighttpd", "h2o")


def run_race(environment: Environment) -> Iterator[Point]:
    """The race: server CPU time per response, compared with the tuned peers and the kernel's floor."""
    options = ["--server", SERVE, "--seed", str(environment.seed), "--rounds", environment.select_value("7", "1")]
    for workload in environment.select_names(WORKLOADS, 3):
        done = subprocess.run(
            [sys.executable, PROJECT_ROOT / "bench/race/race", workload, *options], stdout=subprocess.PIPE
        )
        _, *rows, verdict = done.stdout.decode().splitlines()
        if not verdict.endswith(("met", "MISSED")):
            sys.exit("the race did not finish")
        print(verdict, file=sys.stderr)
        ratios = dict(
            zip(
                ("peer CPU ratio", "peer rate ratio", "floor CPU ratio"),
                map(float, re.findall(r"([\d.]+)x ", verdict)),
                strict=False,
            )
        )
        for row in reversed(rows):
            _, server_name, *numbers = row.replace(",", "").split()
            rate, cpu_us, _, _, memory, errors = map(float, numbers)
            metrics = {"responses/s": rate, "CPU us": cpu_us, "MiB": memory, "errors": errors}
            if server_name == "candidate":
                server_name, prws_cpu_us = "prws", cpu_us
                metrics |= ratios | {"met": verdict.endswith("met")}
            yield Point(server_name, workload, metrics | {"CPU relative to prws": cpu_us / prws_cpu_us})


def measure_interleaved(
    environment: Environment, servers: Mapping[str, Server], x: float | str, workload: Workload, *paths: str
) -> Iterator[Point]:
    for _, (name, server) in itertools.product(range(environment.select_value(3, 1)), servers.items()):
        measurement = environment.measure_load(server, workload, *paths)
        yield Point(
            name, x, {"CPU us": measurement.cpu_us, "responses/s": measurement.rate, "errors": measurement.errors}
        )


def run_sizes(environment: Environment) -> Iterator[Point]:
    """Files from 1 byte to 1 GiB, and on both sides of each of prws's thresholds."""
    thresholds = [size for limit in (12 << 10, 24 << 10, (256 << 10) - 1, 8 << 20) for size in (limit, limit + 1)]
    servers = {server_name: environment.start_server(server_name) for server_name in RACE_SERVER_NAMES}
    for size in environment.select_value(
        sorted([1, 4 << 10, 64 << 10, 1 << 20, 64 << 20, 1 << 30, *thresholds]), [1, 64 << 10, 1 << 20]
    ):
        path = environment.create_file(str(size), min(size, 64 << 20))
        with (environment.root / str(size)).open("ab") as file:
            file.writelines(bytes(64 << 20) for _ in range((size >> 26) - 1))
        for server in servers.values():
            send_request(server, path, "HEAD")
        yield from measure_interleaved(
            environment, servers, size, replace(PLAIN, connections=max(1, min(64, (128 << 20) // size))), path
        )


def run_connections(environment: Environment) -> Iterator[Point]:
    """A 1 KiB file, for 1 to 9,000 active connections."""
    page = environment.create_file("page", 1 << 10)
    servers = {
        server_name: environment.start_server(server_name)
        for server_name in RACE_SERVER_NAMES
        if server_name != "nginx"
    }
    servers["prws, no io_uring"] = environment.start_server("prws", "io.uring=false")
    servers["prws, wake"] = environment.start_server("prws", "pipeline.handoff=wake")
    for count in environment.select_value(
        (1, 4, 16, 128, 1000, 9000), (1, 128)
    ):  # lighttpd takes half its descriptors at most
        yield from measure_interleaved(environment, servers, count, replace(PLAIN, connections=count), page)


def run_pauses(environment: Environment) -> Iterator[Point]:
    """What the readers' pauses save in CPU time, and cost in latency."""
    page = environment.create_file("page", 1 << 10)
    servers = {
        "pauses": environment.start_server("prws"),
        "none": environment.start_server("prws", "read.max_pause=0s"),
    }
    for count, _, (name, server) in itertools.product(
        environment.select_value((4, 16, 32, 128, 1000), (128,)),
        range(environment.select_value(21, 1)),
        servers.items(),
    ):
        measurement = environment.measure_load(server, replace(PLAIN, connections=count), page)
        yield Point(
            name,
            count,
            {
                "CPU us": measurement.cpu_us,
                "responses/s": measurement.rate,
                "p99 us": measurement.p99_us,
                "errors": measurement.errors,
            },
        )


def run_misses(environment: Environment) -> Iterator[Point]:
    """Where a cache helps least: a cold start, a site ten times prws's cache, and files that change."""
    rng = random.Random(environment.seed)
    popular = create_many_files(environment.root, rng)
    files = [f"/{file.relative_to(environment.root)}" for file in environment.root.rglob("*.bin")]
    for _, server_name in itertools.product(range(environment.select_value(3, 1)), SERVER_NAMES):
        with environment.scope() as scope:
            measurement = environment.measure_load(scope.start_server(server_name), PLAIN, *popular)
            yield Point(
                server_name,
                "the first second",
                {"CPU us": measurement.cpu_us, "responses/s": measurement.rate, "errors": measurement.errors},
            )

    tenth = sum((environment.root / path[1:]).stat().st_size for path in files) // 10
    servers = {
        server_name: environment.start_server(server_name, f"cache.max_bytes={tenth}") for server_name in SERVER_NAMES
    }
    yield from measure_interleaved(environment, servers, "ten times the cache", PLAIN, *popular)

    changing, done = files[:100], threading.Event()

    def modify_files() -> None:
        while not done.wait(0.01):
            (environment.root / environment.create_file("staged", 2000)[1:]).replace(
                environment.root / rng.choice(changing)[1:]
            )

    threading.Thread(target=modify_files, daemon=True).start()
    yield from measure_interleaved(
        environment, servers, "100 changes a second", PLAIN, *rng.choices(changing, get_zipf_weights(100), k=2000)
    )
    done.set()


def run_idle(environment: Environment) -> Iterator[Point]:
    """An idle server's memory and CPU time, and the memory of each idle connection."""
    page = environment.create_file("page", 1)
    for server_name in SERVER_NAMES:
        server = environment.start_server(server_name)
        send_request(server, page)
        startup_cpu_seconds = server.get_cpu_seconds()
        time.sleep(1.5)
        memory, cpu = server.get_memory_mib(), server.get_cpu_seconds()
        time.sleep(2)
        metrics = {
            "MiB": memory,
            "CPU ms to start": startup_cpu_seconds * 1e3,
            "CPU us in 2 s": (server.get_cpu_seconds() - cpu) * 1e6,
        }
        with hold_idle_connections(server, 9000, page):
            yield Point(
                server_name,
                "",
                metrics | {"bytes per connection": (server.get_memory_mib() - memory) * (1 << 20) / 9000},
            )


EXPERIMENTS = [
    Experiment("race", run_race, "workload", ("CPU relative to prws",), "x"),
    Experiment("sizes", run_sizes, "bytes", ("CPU us", "responses/s"), "xy"),
    Experiment("connections", run_connections, "connections", ("CPU us", "responses/s"), "x"),
    Experiment("pauses", run_pauses, "connections", ("CPU us", "p99 us"), "x"),
    Experiment("misses", run_misses, "case", ("CPU us", "responses/s")),
    Experiment("idle", run_idle, "", ("MiB", "bytes per connection")),
]
