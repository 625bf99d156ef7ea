"""Draws an experiment: a row of panels for each part, and in it a panel for each metric."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from results import Experiment, Point, format_value, list_unique

MARKERS = "os^Dv<>Px"


def draw_series(axes: Axes, points: list[Point], metric: str, all_series: list[str]) -> None:
    x_values = list_unique(point.x for point in points)
    for number, series in enumerate(all_series):
        series_points = [point for point in points if point.series == series and metric in point.metrics]
        values, style = [point.metrics[metric] for point in series_points], {"label": series, "color": f"C{number}"}
        if isinstance(x_values[0], str):
            height = 0.8 / len(all_series)
            bar_centers = [x_values.index(point.x) - 0.4 + (number + 0.5) * height for point in series_points]
            axes.bar_label(
                axes.barh(bar_centers, values, height, **style), map(format_value, values), padding=2, fontsize=7
            )
            axes.margins(x=0.15)
            axes.set_yticks(range(len(x_values)), x_values)
            axes.set_ylim(len(x_values) - 0.5, -0.5)
        else:
            axes.plot(
                [point.x for point in series_points], values, marker=MARKERS[number], markersize=3, linewidth=1, **style
            )


def label_axes(axes: Axes, experiment: Experiment, metric: str, has_bars: bool) -> None:
    if has_bars:
        axes.set(xlabel=metric, xscale="log" if experiment.logarithmic else "linear")
        if not experiment.logarithmic:
            axes.locator_params(axis="x", nbins=4)
    else:
        scales = {f"{axis}scale": "log" for axis in experiment.logarithmic}
        axes.set(xlabel=experiment.x_title, ylabel=metric, **scales)
        if "y" not in experiment.logarithmic:
            axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    for axis in [axes.xaxis] if has_bars else [axes.xaxis, axes.yaxis]:
        axis.set_major_formatter(FuncFormatter(lambda value, _: format_value(value)))
        axis.set_minor_formatter(NullFormatter())
        axis.grid(alpha=0.3)


def draw_plot(experiment: Experiment, points: list[Point], path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "prws", "font.size": 9})
    parts, all_series = list_unique(point.part for point in points), list_unique(point.series for point in points)
    has_bars = isinstance(points[0].x, str)
    height = max(2.8, 0.18 * len(points) / len(parts)) if has_bars else 2.8
    figure = Figure(figsize=(9, 0.4 + height * len(parts)), layout="constrained")
    grid = figure.subplots(len(parts), len(experiment.plotted), squeeze=False)
    for part, row in zip(parts, grid, strict=True):
        for metric, axes in zip(experiment.plotted, row, strict=True):
            draw_series(axes, [point for point in points if point.part == part], metric, all_series)
            label_axes(axes, experiment, metric, has_bars)
            axes.set_title(part, fontsize=9)
    grid[0][-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.suptitle(experiment.summary, fontsize=10)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
