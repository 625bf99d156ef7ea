"""Sends the same requests to nginx and to prws, and lists the differences between their responses."""

import contextlib
import socket
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urljoin

from example_sites import Endpoint
from harness import TIMEOUT_SECONDS, Server
from routing_helpers import OTHER_CLIENT
from streaming_clients import create_client

HOST = "example.com"
COMPARED_HEADERS = (
    "Cache-Control",
    "Content-Range",
    "Retry-After",
    "Strict-Transport-Security",
    "X-Frame-Options",
)
BUILT_IN_PAGE = "the server's built-in page"
HTML_TYPE = "text/html; charset=utf-8"


def format_content(file_name):
    return f"content of {file_name}".encode()


def open_client(endpoint, source=OTHER_CLIENT, is_plain=False, receive_buffer=None):
    """Returns a context manager for a connection from the address `source`."""

    def connect_tcp(receive_buffer):
        sock = socket.socket()
        sock.bind((source, 0))
        if receive_buffer:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        sock.settimeout(TIMEOUT_SECONDS)
        sock.connect(("127.0.0.1", endpoint.plain_port if is_plain else endpoint.port))
        return sock

    server = SimpleNamespace(protocol="http" if is_plain else endpoint.protocol, connect_tcp=connect_tcp)
    return contextlib.closing(create_client(server, receive_buffer))


def send_request(endpoint, target, source=OTHER_CLIENT, is_plain=False, host=HOST, **options):
    with open_client(endpoint, source, is_plain) as client:
        return client.fetch(target, host=host, **options)


def extract_fields(response, endpoint):
    """Returns the compared parts of `response`, in a form that omits the differences between equivalent syntaxes."""
    fields = {name: ", ".join(response.headers.get_all(name, [])) or None for name in COMPARED_HEADERS}
    fields |= {"status": response.status, "Content-Type": response.headers["Content-Type"], "body": response.body}
    if location := response.headers["Location"]:  # nginx makes it absolute, with its own port
        base_url = f"{'http' if endpoint.protocol == 'http' else 'https'}://{HOST}/"
        fields["Location"] = urljoin(base_url, location).replace(f":{endpoint.port}/", "/", 1)
    if challenge := response.headers["WWW-Authenticate"]:
        fields["WWW-Authenticate"] = challenge.removesuffix(', charset="UTF-8"')
    if response.status > 300 and b"%d " % response.status in response.body:
        fields |= {"body": BUILT_IN_PAGE, "Content-Type": None}
    return fields


def describe_page_difference(nginx_page, prws_page):
    """Returns the `differences` of two responses, each a status and either a file's name or BUILT_IN_PAGE."""

    def list_fields(status, page):
        if page == BUILT_IN_PAGE:
            return {"status": status, "Content-Type": None, "body": page}
        return {"status": status, "Content-Type": HTML_TYPE, "body": format_content(page)}

    return find_differences(list_fields(*nginx_page), list_fields(*prws_page))


def find_differences(nginx_fields, prws_fields):
    pairs = {name: (nginx_fields.get(name), prws_fields.get(name)) for name in nginx_fields | prws_fields}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def is_default_cache_control(status, nginx_value, prws_value):
    """Where nginx sends no Cache-Control, prws sends the default of docs/sites.md."""
    default = "no-store" if status >= 400 and status != 404 else "no-cache"
    return nginx_value is None and prws_value in (default, f"private, {default}", "private")


@dataclass
class SitePair:
    """One site under both servers. `directory` takes the place of / in their configs."""

    nginx: Endpoint
    prws: Server
    directory: Path

    def compare(self, target, expected_status, differences=None, **options):
        """Asserts nginx's status, and that the fields that differ are `differences`: {name: (nginx's, prws's)}."""
        nginx_fields, prws_fields = self.apply_to_both(
            lambda endpoint: extract_fields(send_request(endpoint, target, **options), endpoint)
        )
        assert nginx_fields["status"] == expected_status, f"{target}: {nginx_fields}"
        if is_default_cache_control(prws_fields["status"], nginx_fields["Cache-Control"], prws_fields["Cache-Control"]):
            prws_fields["Cache-Control"] = None
        found = find_differences(nginx_fields, prws_fields)
        assert found == (differences or {}), f"{target} {options}: expected {differences}, got {found}"

    def apply_to_both(self, function, *arguments):
        return [function(endpoint, *arguments) for endpoint in (self.nginx, self.prws)]
