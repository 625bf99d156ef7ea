"""A blocking HTTP client for every protocol, and socket utilities."""

import http.client
import io
import socket
import struct
from dataclasses import dataclass

import pytest
from checker.transport import PROTOCOLS, wrap_protocol

from .constants import TIMEOUT_SECONDS

over_every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def reset_connection(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def read_to_end(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Reader(io.RawIOBase):
    """Adapts a socket of any protocol to the file interface that http.client reads from."""

    def __init__(self, sock):
        self.sock = sock

    def makefile(self, _):
        return io.BufferedReader(self)

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self.sock.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def read_response(sock, method="GET"):
    response = http.client.HTTPResponse(Reader(sock), method=method)
    response.begin()
    return Response(response.status, response.headers, response.read())


def build_request(target, method="GET", **headers):
    fields = {"host": "localhost"} | headers
    lines = [f"{method} {target} HTTP/1.1", *(f"{name.replace('_', '-')}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def get(port, target, method="GET", address="127.0.0.1", protocol="http", **headers):
    with wrap_protocol(protocol, socket.create_connection((address, port), timeout=TIMEOUT_SECONDS)) as sock:
        sock.sendall(build_request(target, method, **headers))
        return read_response(sock, method)
