"""Reads a server's /metrics."""

import re

from harness import get

METRICS_LISTENER = 'metrics.listen = "127.0.0.1:0"\n'


def fetch_metrics_text(server):
    return get(server.metrics_port, "/metrics").body.decode()


def fetch_metrics(server):
    """Returns the value of each series, by its name and labels as they are written."""
    lines = [line for line in fetch_metrics_text(server).split("\n") if line and not line.startswith("#")]
    metrics = {series: float(value) for series, _, value in (line.rpartition(" ") for line in lines)}
    assert len(metrics) == len(lines), "a series is repeated"
    return metrics


def fetch_response_counts(server):
    """Returns prws_responses_total, by the escaped site and the code."""
    return {
        match.groups(): value
        for series, value in fetch_metrics(server).items()
        if (match := re.fullmatch(r'prws_responses_total{site="(.*)",code="(\w+)"}', series))
    }
