"""The experiments of the PRWS paper, under WebStone's load."""

import itertools
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from environment import BUILD_DIRECTORY, PLAIN, Environment, Step
from results import Experiment, Point
from servers import Server

HANDOFFS = ("carry", "wake")


def sweep_client_counts(
    environment: Environment,
    servers: Mapping[str, Server],
    files: list[str],
    counts: Sequence[int],
    rounds: int,
    cores: str = "1",
) -> Iterator[tuple[str, int, Step]]:
    """Interleaves the servers in half-second runs at each count, so that machine noise affects all equally."""
    for server in servers.values():
        list(environment.run_webstone(server, *files, "--seconds", 1))
    for _, clients, name in itertools.product(range(rounds), counts, servers):
        (step,) = environment.run_webstone(servers[name], *files, "--clients", clients, "--seconds", 0.5, cores=cores)
        yield name, clients, step


def get_throughput_metrics(step: Step) -> dict[str, float]:
    return {
        "connections/s": step["connections_per_second"],
        "responses/CPU s": 1e6 / step["cpu_us"],
        "Mbit/s": step["mbit_per_second"],
        "mean ms": step["mean_ms"],
        "errors/s": step["errors_per_second"],
    }


def run_figure3(environment: Environment) -> Iterator[Point]:
    """PRWS figure 3: WebStone's files twenty times over, from 1 to 391 clients."""
    files = environment.create_webstone_files(copies=20)
    servers = {
        f"prws, {handoff}": environment.start_server("prws", f"pipeline.handoff={handoff}") for handoff in HANDOFFS
    }
    servers |= {peer: environment.start_server(peer) for peer in ("apache", "lighttpd", "nginx")}
    for name, clients, step in sweep_client_counts(
        environment, servers, files, range(1, 392, environment.select_value(10, 195)), environment.select_value(3, 1)
    ):
        yield Point(name, clients, get_throughput_metrics(step))


def run_figure4(environment: Environment) -> Iterator[Point]:
    """PRWS figure 4: a cache of 1,024 files and of 10. Server and client share two cores."""
    files, workload = environment.create_webstone_files(copies=20), replace(PLAIN, cores=2)
    locked = f"{shlex.quote(str(BUILD_DIRECTORY / 'bench_locked_cache'))} {{root}} {{port}}"
    for entries in (1024, 10):
        size = f"cache.max_entries={entries}"
        with environment.scope() as scope:
            servers = {}
            for handoff in HANDOFFS:
                setting = f"pipeline.handoff={handoff}"
                servers[f"manager, {handoff}"] = scope.start_server("prws", size, setting, workload=workload)
                servers[f"mutex, {handoff}"] = scope.start_command(f"{locked} {size} {setting}", workload)
            counts = range(1, 392, environment.select_value(65, 390))
            for name, clients, step in sweep_client_counts(
                environment, servers, files, counts, environment.select_value(3, 1), "0,1"
            ):
                yield Point(name, clients, get_throughput_metrics(step), f"{entries:,} files")


def run_send_order(environment: Environment) -> Iterator[Point]:
    """Shortest-first against first-come sending, with files of 32 KiB to 16 MiB."""
    weights = {32 << 10: 60, 256 << 10: 30, 2 << 20: 9, 16 << 20: 1}
    files = environment.create_webstone_files([f"/{size} {weight} #{size}" for size, weight in weights.items()])
    servers = {order: environment.start_server("prws", f"send.order={order}") for order in ("shortest", "arrival")}
    for name, clients, step in sweep_client_counts(
        environment,
        servers,
        files,
        environment.select_value((8, 32, 64, 128, 256), (8, 128)),
        environment.select_value(7, 2),
    ):
        times = {f"{key} ms": step[f"{key}_ms"] for key in ("mean", "p50", "max")}
        yield Point(name, clients, times | {"connections/s": step["connections_per_second"]})


EXPERIMENTS = [
    Experiment("figure3", run_figure3, "clients", ("connections/s", "responses/CPU s")),
    Experiment("figure4", run_figure4, "clients", ("connections/s", "responses/CPU s")),
    Experiment("send-order", run_send_order, "clients", ("mean ms", "p50 ms", "max ms")),
]
