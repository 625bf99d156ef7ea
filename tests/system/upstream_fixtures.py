"""Fixtures for tests of the reverse proxy. A test module loads them with `pytest_plugins`."""

import contextlib
import json

import pytest
from harness import create_certificate, is_running, wait_until
from streaming_clients import create_client
from upstreams import Upstream


@pytest.fixture
def start_upstream():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(contextlib.closing(Upstream(*arguments, **options)))


@pytest.fixture
def transport():
    """How prws connects to the `upstream` fixture: "tcp", "tls" or "unix"."""
    return "tcp"


@pytest.fixture
def upstream(start_upstream, transport, temp_directory):
    if transport == "unix":
        return start_upstream(address=temp_directory / "upstream.sock")
    return start_upstream(certificate=create_certificate(temp_directory, "app.test") if transport == "tls" else None)


@pytest.fixture
def client_stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(client_stack):
    """Opens a client connection in the server's protocol, and closes it at the end of the test."""
    return lambda server, **options: client_stack.enter_context(contextlib.closing(create_client(server, **options)))


@pytest.fixture
def start_proxy(serve_config, upstream, transport, client_stack):
    """Starts a server that forwards everything except /hello.txt to `url`. Arguments are lines of its config.

    At the end of the test, asserts that no connection, buffer or upstream request is left.
    """
    servers = []

    def start_proxy(*lines, url=upstream.url):
        config = ['root = "root"', f"upstream.url = {json.dumps(url)}", 'paths."/hello.txt".upstream.url = "off"']
        config += ["stages.handshake.nice = 0"]  # otherwise parallel tests can delay a handshake by seconds
        if transport == "tls":
            config += ['upstream.ca_file = "app.test.crt"', 'upstream.server_name = "app.test"']
        servers.append(serve_config("\n".join([*config, *lines, ""])))
        return servers[-1]

    def wait_until_released(server):
        wait_until(lambda: server.get_stat("connections") == 0, "client connections to close")
        wait_until(lambda: server.get_stat("connection_memory_bytes") == 0, "connection_memory_bytes to be 0")
        wait_until(lambda: not any(row["active"] for row in server.ctl("upstreams")), "upstream requests to end")

    yield start_proxy
    client_stack.close()
    upstream.stop_listening()
    for server in servers:
        if is_running(server.pid):
            wait_until_released(server)
