"""Fixtures for the ACME tests. A test module loads them with `pytest_plugins`."""

import contextlib
import itertools

import pytest
from acme_helpers import read_ports, wait_for_state, write_config
from acme_servers import Pebble, ScriptedCa
from harness import PRWS


@pytest.fixture
def scripted_ca(temp_directory):
    with ScriptedCa(temp_directory / "ca") as ca:
        yield ca


@pytest.fixture
def start_pebble(temp_directory):
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:
        yield lambda **options: Pebble(stack, temp_directory / f"pebble{next(numbers)}", **options)


@pytest.fixture
def pebble(start_pebble):
    return start_pebble()


@pytest.fixture
def start_node(launch, temp_directory, root):
    """Starts prws. The nodes of one test share a state directory."""

    def start_node(ca, sites=None, **options):
        return read_ports(launch(PRWS, "run", "-c", write_config(temp_directory, ca, sites, **options)))

    return start_node


@pytest.fixture
def certified_node(pebble, start_node):
    """A node that has obtained its certificate."""
    server = start_node(pebble)
    pebble.send_challenges_to(server)
    wait_for_state(server, "valid")
    return server
