"""An experiment's results, and their table."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import median
from typing import TypeVar

from environment import Environment

Item = TypeVar("Item")


@dataclass(frozen=True)
class Point:
    """One measurement. Points that differ only in their metrics are rounds, and their median is reported."""

    series: str
    x: float | str  # numbers make lines, and names make bars
    metrics: dict[str, float]
    part: str = ""  # each has a table, and a row of panels

    def __str__(self) -> str:
        metrics = ", ".join(f"{format_value(value)} {name}" for name, value in self.metrics.items())
        return f"{' '.join(filter(None, (self.part, self.series, format_value(self.x))))}: {metrics}"


@dataclass(frozen=True)
class Experiment:
    name: str
    run: Callable[[Environment], Iterator[Point]]
    x_title: str
    plotted: tuple[str, ...]
    logarithmic: str = ""  # the logarithmic axes: "x", "y" or both

    @property
    def summary(self) -> str:
        return (self.run.__doc__ or "").splitlines()[0]


def list_unique(items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))


def format_value(value: float | str) -> str:
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return "none"
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def compute_medians(points: list[Point]) -> list[Point]:
    rounds: dict[tuple[str, str, float | str], list[Point]] = {}
    for point in points:
        rounds.setdefault((point.part, point.series, point.x), []).append(point)
    return [
        replace(
            samples[0],
            metrics={name: median(sample.metrics[name] for sample in samples) for name in samples[0].metrics},
        )
        for samples in rounds.values()
    ]


def format_table(experiment: Experiment, points: list[Point]) -> str:
    text = f"{experiment.summary}\n"
    for part in list_unique(point.part for point in points):
        part_points = [point for point in points if point.part == part]
        names, x_values = (
            list_unique(name for point in part_points for name in point.metrics),
            list_unique(point.x for point in part_points),
        )
        rows = [[experiment.x_title, "", *names]]
        for point in sorted(part_points, key=lambda point: x_values.index(point.x)):
            rows.append(
                [format_value(point.x), point.series, *(format_value(point.metrics.get(name, "")) for name in names)]
            )
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        text += f"\n{part}\n\n" if part else "\n"
        text += "".join(f"| {' | '.join(map(str.rjust, row, widths))} |\n" for row in rows)
    return text
