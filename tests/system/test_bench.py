"""bench/run works from end to end. These tests do not evaluate its measurements."""

import os
import re
from xml.etree import ElementTree

import pytest
from harness import PROJECT_ROOT, PRWS, run_command

pytestmark = [pytest.mark.full, pytest.mark.serial]


@pytest.mark.parametrize(
    "words, series",
    [
        (["figure3"], "apache"),
        (["figure4"], "mutex, wake"),
        (["pipetest", "hybrid"], "hybrid"),
        (["race", "6k"], "floor"),
    ],
)
def test_a_quick_run_writes_a_table_and_a_plot(temp_directory, words, series):
    run_command(PROJECT_ROOT / "bench/run", *words, "--quick", "--out", temp_directory)
    assert re.search(rf"\| +{series} \| +\d", (temp_directory / f"{words[0]}.md").read_text())
    assert series in ElementTree.parse(temp_directory / f"{words[0]}.svg").getroot().itertext()


@pytest.mark.parametrize("workload", ["proxy-upload", "proxy-websocket", "php"])
def test_a_workload_with_a_backend_runs_without_errors(workload):
    options = ["--server", f"{PRWS} serve {{root}} --listen 127.0.0.1:{{port}}", "--peers=", "--no-floor", "--rounds=1"]
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
    output = run_command(PROJECT_ROOT / "bench/race/race", workload, *options, env=environment).stdout
    assert re.search(rf"{workload} +candidate +[1-9].* 0\n", output)
