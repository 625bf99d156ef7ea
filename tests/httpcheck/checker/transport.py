"""Translates HTTP/1.1 text to TLS or HTTP/2, so that one set of cases covers all three protocols."""

from __future__ import annotations

import io
import socket
import ssl
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

import h2.config
import h2.connection
import h2.events

PROTOCOLS = ("http", "https", "h2")


def wrap_protocol(protocol: str, sock: socket.socket, host: str | None = None) -> socket.socket:
    """Speak `protocol` on a connected socket. The certificate is not checked."""
    if protocol == "http":
        return sock
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2" if protocol == "h2" else "http/1.1"])
    tls_socket = context.wrap_socket(sock, server_hostname=host)
    return cast(socket.socket, Http2Socket(tls_socket)) if protocol == "h2" else tls_socket


@dataclass
class _PendingResponse:
    stream: int
    closes: bool
    text: bytearray = field(default_factory=bytearray)
    ended: bool = False


class Http2Socket(io.RawIOBase):
    """Each request head that is written opens a stream, and responses are read back in order.

    The end of a request that asked for a close, and a reset stream, both read as the end of input.
    """

    def __init__(self, sock: socket.socket) -> None:
        self.sock, self.settimeout = sock, sock.settimeout
        self.session = h2.connection.H2Connection(h2.config.H2Configuration(client_side=True))
        self.session.initiate_connection()
        self.unsent = b""
        self.responses: deque[_PendingResponse] = deque()

    def sendall(self, data: bytes) -> None:
        *heads, self.unsent = (self.unsent + data).split(b"\r\n\r\n")
        for head in heads:
            start, *lines = head.split(b"\r\n")
            method, target, _ = start.split(b" ")
            fields = [(name.lower(), value.strip()) for name, _, value in (line.partition(b":") for line in lines)]
            pseudo = {b":method": method, b":scheme": b"https", b":authority": dict(fields)[b"host"], b":path": target}
            response = _PendingResponse(
                self.session.get_next_available_stream_id(), (b"connection", b"close") in fields
            )
            headers = [(name, value) for name, value in fields if name not in (b"host", b"connection")]
            self.session.send_headers(response.stream, [*pseudo.items(), *headers], end_stream=True)
            self.responses.append(response)
        self.sock.sendall(self.session.data_to_send())

    def recv(self, size: int) -> bytes:
        while not (self.responses and self.responses[0].text):
            if self.responses and self.responses[0].ended:
                if self.responses[0].closes:
                    return b""
                self.responses.popleft()
            elif not self._receive():
                return b""
        text = self.responses[0].text
        data = bytes(text[:size])
        del text[:size]
        return data

    def _receive(self) -> bool:
        frames = self.sock.recv(1 << 16)
        for event in self.session.receive_data(frames):
            if isinstance(event, h2.events.ConnectionTerminated):
                return False
            for response in self.responses:
                if response.stream == getattr(event, "stream_id", None):
                    self._handle_event(event, response)
        with suppress(OSError):
            self.sock.sendall(self.session.data_to_send())
        return bool(frames)

    def _handle_event(self, event: h2.events.Event, response: _PendingResponse) -> None:
        if isinstance(event, h2.events.ResponseReceived):
            (_, status), *fields = event.headers
            lines = [b"HTTP/1.1 %s " % status, *(b"%s: %s" % (name, value) for name, value in fields)]
            response.text += b"\r\n".join([*lines, b"", b""])
        elif isinstance(event, h2.events.DataReceived):
            response.text += event.data
            self.session.acknowledge_received_data(event.flow_controlled_length, response.stream)
        elif isinstance(event, h2.events.StreamEnded | h2.events.StreamReset):
            response.ended = True
            response.closes |= isinstance(event, h2.events.StreamReset)

    def close(self) -> None:
        self.sock.close()
