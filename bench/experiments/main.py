"""Runs an experiment on loopback, and writes its table and its plot. Run nothing beside it."""

import argparse
import os
import resource
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import events
import httperf
import kinds
import peers
import pipeline
import stress
from environment import BUILD_DIRECTORY, Environment
from results import Point, compute_medians, format_table
from servers import create_certificate

import tls

EXPERIMENTS = {
    experiment.name: experiment
    for group in (peers, kinds, tls, stress, pipeline, httperf, events)
    for experiment in group.EXPERIMENTS
}


def parse_options() -> argparse.Namespace:
    summaries = "".join(f"  {name:14}{experiment.summary}\n" for name, experiment in EXPERIMENTS.items())
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog=f"experiments:\n{summaries}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", metavar="NAME", choices=EXPERIMENTS)
    parser.add_argument("only", metavar="PART", nargs="*", help="only these workloads or cases, where it has some")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter runs, in under a minute")
    parser.add_argument(
        "--out", type=Path, default=BUILD_DIRECTORY / "results", help="output directory (default: build/results)"
    )
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args(sys.argv[1:] or ["--help"])


def run_experiment(options: argparse.Namespace) -> list[Point]:
    start_time, points = time.monotonic(), []
    with ExitStack() as stack:
        temp_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        temp_directory.chmod(0o755)
        (temp_directory / "root").mkdir()
        create_certificate(temp_directory)
        os.environ["RUNTIME_DIRECTORY"] = str(temp_directory)  # so that `prws ctl` still finds the user's own server
        environment = Environment(temp_directory / "root", options.quick, options.seed, options.only, stack)
        for point in EXPERIMENTS[options.name].run(environment):
            print(f"{time.monotonic() - start_time:4.0f} s  {point}", file=sys.stderr, flush=True)
            points.append(point)
    return compute_medians(points)


def main() -> None:
    options = parse_options()
    if not {0, 1} <= os.sched_getaffinity(0):
        sys.exit("the experiments need cores 0 and 1, for the server and the client")
    os.sched_setaffinity(0, {1})
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 1 << 20),) * 2)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options.out.mkdir(parents=True, exist_ok=True)
    experiment = EXPERIMENTS[options.name]
    print(experiment.summary, file=sys.stderr)
    try:
        points = run_experiment(options)
    except KeyboardInterrupt:
        sys.exit("stopped")

    from plots import draw_plot  # matplotlib is slow to load, and listing the experiments does not need it

    table, plot = options.out / f"{options.name}.md", options.out / f"{options.name}.svg"
    table.write_text(format_table(experiment, points))
    draw_plot(experiment, points, plot)
    print(f"\n{table.read_text()}\nwrote {table} and {plot}")


if __name__ == "__main__":
    main()
