"""Fixtures for tests of the response cache. A test module loads them with `pytest_plugins`."""

import functools

import pytest
from response_caching import FRESH, set_response

pytest_plugins = ["upstream_fixtures"]


@pytest.fixture
def start_cache(start_proxy, upstream):
    """Like `start_proxy`, with `upstream.cache` on and an upstream whose responses are cacheable."""
    set_response(upstream, cache_control=FRESH)
    return functools.partial(start_proxy, "upstream.cache = true")
