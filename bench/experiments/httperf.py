"""Rate sweeps with httperf. The servers' CPU is capped, since the client would saturate first."""

import itertools
import math
import random
import re
import signal
import subprocess
import sys
from collections.abc import Iterator

from clients import hold_idle_connections
from environment import SERVER_NAMES, Environment, limit_cpu
from results import Experiment, Point
from servers import Server
from workloads import create_specweb_files

CPU_SHARE = 0.02
TIMEOUT = 3
MAX_CONNECTIONS_PER_PROCESS = 1000  # httperf uses select


def read_last_sample(client: subprocess.Popen[str], samples: int) -> float:
    rates = (float(line.partition("=")[2]) for line in client.stdout or () if line.startswith("reply-rate"))
    rate = next(itertools.islice(rates, samples - 1, None), None)
    if rate is None:
        sys.exit(f"httperf ended early, with status {client.wait()}")
    return rate


def run_httperf(server: Server, rate: int, requests: list[str], samples: int) -> dict[str, float]:
    """`rate` connections a second, from enough processes that all can time out. Returns the last sample.

    httperf takes a sample every five seconds."""
    count = max(6, math.ceil(rate * TIMEOUT / MAX_CONNECTIONS_PER_PROCESS))
    command = [
        "stdbuf",
        "-oL",
        "httperf",
        "--verbose",
        "--server",
        "127.0.0.1",
        "--port",
        str(server.port),
        "--timeout",
        str(TIMEOUT),
    ]
    command += ["--rate", str(rate / count), *requests]
    clients = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) for _ in range(count)
    ]
    try:
        rates = [read_last_sample(client, samples) for client in clients]
    finally:
        for client in clients:
            client.send_signal(signal.SIGINT)
    reports = [client.communicate()[0] for client in clients]

    def sum_matches(pattern: str) -> float:
        return sum(float(re.findall(pattern, report)[-1]) for report in reports)

    seconds = sum_matches(r"test-duration ([\d.]+)") / count
    unsent = sum_matches(r"fd-unavail (\d+)") + sum_matches(r"addrunavail (\d+)")
    successes = sum_matches(r"2xx=(\d+)") / max(sum_matches(r"replies (\d+) test-duration"), 1)
    return {
        "responses/s": sum(rates) * successes,
        "errors/s": (sum_matches(r"Errors: total (\d+)") - unsent) / seconds,
        "not sent/s": unsent / seconds,
    }


def create_one_byte_options(environment: Environment) -> list[str]:
    return ["--uri", environment.create_file("byte", 1), "--num-conns", "100000000"]


def create_session_options(environment: Environment) -> list[str]:
    """SPECweb99's static mix, five requests to a connection."""
    paths = create_specweb_files(environment.root, random.Random(environment.seed))[
        :4000
    ]  # httperf takes 1,000 sessions at most
    log = environment.write_list_file("\n".join(paths[first : first + 5]) + "\n" for first in range(0, len(paths), 5))
    return [f"--wsesslog=100000000,0,{log}", "--recv-buffer", "131072"]


def run_rate_sweeps(environment: Environment) -> Iterator[Point]:
    """httperf's one-byte and SPECweb99-like workloads. Each server has 2% of a core."""
    workloads = {
        "one-byte": (create_one_byte_options(environment), (500, 1000, 2000, 4000)),
        "specweb": (create_session_options(environment), (100, 200, 400, 800)),
    }
    for name, idle in itertools.product(
        environment.select_names(workloads, 2), environment.select_value((0, 5000), (0,))
    ):
        requests, rates = workloads[name]
        for server_name in environment.select_value(SERVER_NAMES, SERVER_NAMES[:2]):
            with environment.scope() as scope:
                server = scope.start_server(server_name)
                scope.stack.enter_context(hold_idle_connections(server, idle, "/byte"))
                scope.stack.enter_context(limit_cpu(server, CPU_SHARE))
                for rate in environment.select_value(rates, rates[::3]):
                    yield Point(server_name, rate, run_httperf(server, rate, requests, 1), f"{name}, {idle:,} idle")


LAZY = ("accept.eager_read=false", "send.eager_write=false")
STRATEGIES = {
    "default": (),
    "Accept1": ("accept.limit=1", *LAZY),
    "AcceptInf": ("accept.limit=0", *LAZY),
    "Accept25": ("accept.limit=25", *LAZY),
    "Eager": ("accept.limit=0",),
    "Eager+full": ("accept.limit=0", "read.drain=true"),
    "Eager+close": ("accept.limit=0", "accept.on_close=true"),
    "CM": ("accept.limit=0", "read.drain=true", "accept.on_close=true"),
}


def run_accept_strategies(environment: Environment) -> Iterator[Point]:
    """The seven accept strategies and the default, on a one-byte file. Each has 2% of a core."""
    requests = create_one_byte_options(environment)
    for rate, name in itertools.product(
        environment.select_value((500, 1000, 2000, 4000), (1000, 4000)), environment.select_names(STRATEGIES, 3)
    ):
        settings = STRATEGIES[name] + ("accept.max_wait=0s",) * (name != "default")  # the paper's backlog was fixed
        with environment.scope() as scope, limit_cpu(server := scope.start_server("prws", *settings), CPU_SHARE):
            yield Point(name, rate, run_httperf(server, rate, requests, environment.select_value(2, 1)))


EXPERIMENTS = [
    Experiment("httperf", run_rate_sweeps, "connections/s offered", ("responses/s",)),
    Experiment("accept", run_accept_strategies, "connections/s offered", ("responses/s", "errors/s")),
]
