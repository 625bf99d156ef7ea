"""The event mechanisms, as idle connections grow."""

import itertools
import json
import random
import resource
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from clients import hold_idle_connections
from environment import BUILD_DIRECTORY, PLAIN, Environment, suspend_other_servers
from results import Experiment, Point
from servers import Server
from workloads import CLOSE, create_specweb_files

MECHANISMS = ("epoll-et", "poll", "epoll-lt", "epoll2", "epoll-ctlv", "select", "rtsig", "hybrid")


def start_prws(environment: Environment, mechanism: str, *settings: str) -> Server:
    """With a signal queue of 1,024, as when the papers were written."""
    common = (f"events.mechanism={mechanism}", "timeouts.idle=1h", "cache.max_descriptors=256")
    return environment.start_server("prws", *common, *settings, wrapper="prlimit --sigpending=1024")


def run_mechanisms(environment: Environment) -> Iterator[Point]:
    """The eight mechanisms beside idle connections. Reads are not eager, so every connection is watched."""
    byte = environment.create_file("byte", 1)
    workloads = {
        "one byte, a connection each": (replace(PLAIN, headers=CLOSE), [byte]),
        "SPECweb99's mix, kept alive": (PLAIN, create_specweb_files(environment.root, random.Random(environment.seed))),
    }
    for mechanism in environment.select_names(MECHANISMS, 2):
        with environment.scope() as scope:
            servers = {idle: start_prws(scope, mechanism, "accept.eager_read=false") for idle in (0, 501, 10_000)}
            for idle, server in servers.items():
                with suspend_other_servers(server, servers.values()):
                    scope.stack.enter_context(hold_idle_connections(server, idle, byte))
            # The default mechanism has a 3% tolerance, which needs more rounds to resolve.
            for part, _ in itertools.product(
                workloads, range(environment.select_value(9 if mechanism == "epoll-et" else 3, 1))
            ):
                workload, paths = workloads[part]
                for idle, server in servers.items():
                    with suspend_other_servers(server, servers.values()):
                        measurement = environment.measure_load(server, workload, *paths)
                    metrics = {
                        "responses/s": measurement.rate,
                        "CPU us": measurement.cpu_us,
                        "errors": measurement.errors,
                    }
                    yield Point(mechanism, f"{idle:,} idle", metrics, part)


def run_dead_connections(environment: Environment) -> Iterator[Point]:
    """A 128-byte response to 100 active connections, as dead ones grow to the descriptor limit."""
    page, workload = environment.create_file("page", 128), replace(PLAIN, connections=100)
    max_count = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1000, 28_000)  # or the local ports run out
    counts = [max_count * share // 100 for share in environment.select_value((0, 3, 10, 25, 50, 100), (0, 25, 100))]
    for mechanism in environment.select_names(MECHANISMS, 2):
        with environment.scope() as scope:
            server = start_prws(scope, mechanism)
            for before, count in itertools.pairwise([0, *counts]):
                scope.stack.enter_context(hold_idle_connections(server, count - before, page))
                measurement = environment.measure_load(server, workload, page)
                yield Point(
                    mechanism,
                    count,
                    {"responses/s": measurement.rate, "CPU us": measurement.cpu_us, "errors": measurement.errors},
                )


def run_pipetest(environment: Environment) -> Iterator[Point]:
    """pipetest: one token circulates in a ring of pipes."""
    for mechanism in environment.select_names(MECHANISMS, 8):
        options = [f"--benchmark_filter=/{mechanism}/", f"--benchmark_min_time={environment.select_value(0.3, 0.02)}"]
        report = subprocess.check_output([BUILD_DIRECTORY / "bench_pipetest", "--benchmark_format=json", *options])
        for run in json.loads(report)["benchmarks"]:
            yield Point(mechanism, int(run["name"].rpartition("/")[2]), {"us per pass": run["real_time"] / 1000})


EXPERIMENTS = [
    Experiment("mechanisms", run_mechanisms, "connections", ("responses/s", "CPU us")),
    Experiment("dead", run_dead_connections, "dead connections", ("responses/s", "CPU us"), "y"),
    Experiment("pipetest", run_pipetest, "pipes", ("us per pass",), "xy"),
]
