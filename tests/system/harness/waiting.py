"""Waits for conditions."""

import time

from .constants import TIMEOUT_SECONDS


def wait_until(condition, description="the condition"):
    """Polls until `condition` returns a truthy value, and returns that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.01)
    return result


def wait_for_invalidation():
    """A request that is sent 50 ms after a change must see it."""
    time.sleep(0.05)
