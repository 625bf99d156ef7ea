"""websocket_client.py PORT PATH CONNECTIONS SECONDS: keeps one message in flight on each connection.

It compares every echo with the message, and prints a RESULT line in the format of requests.lua.
"""

import base64
import os
import select
import socket
import sys
import time
from dataclasses import dataclass

PAYLOAD = os.urandom(100)
CLIENT_FRAME = bytes([0x82, 0x80 | len(PAYLOAD), 0, 0, 0, 0]) + PAYLOAD  # binary, with a masking key of zero
SERVER_FRAME = bytes([0x82, len(PAYLOAD)]) + PAYLOAD


@dataclass(slots=True)
class Connection:
    sock: socket.socket
    send_time: float = 0
    received: bytes = b""

    def send_message(self) -> None:
        self.send_time, self.received = time.monotonic(), b""
        self.sock.sendall(CLIENT_FRAME)


def open_websocket(port: int, path: str) -> socket.socket:
    sock = socket.create_connection(("127.0.0.1", port))
    sock.sendall(
        f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n".encode()
    )
    head = b""
    while b"\r\n\r\n" not in head and (data := sock.recv(4096)):
        head += data
    if not head.startswith(b"HTTP/1.1 101 "):
        sys.exit(f"the WebSocket handshake failed: {head!r}")
    return sock


def main() -> None:
    port, path, connection_count, seconds = sys.argv[1:]
    sockets = [open_websocket(int(port), path) for _ in range(int(connection_count))]
    connections, poller = {sock.fileno(): Connection(sock) for sock in sockets}, select.epoll()
    latencies, error_count, start_time = [], 0, time.monotonic()
    for fd, connection in connections.items():
        poller.register(fd, select.EPOLLIN)
        connection.send_message()
    while time.monotonic() < start_time + int(seconds):
        for fd, _ in poller.poll(0.1):
            connection = connections[fd]
            data = connection.sock.recv(4096)
            connection.received += data
            if connection.received == SERVER_FRAME:
                latencies.append(time.monotonic() - connection.send_time)
                connection.send_message()
            elif not data or not SERVER_FRAME.startswith(connection.received):
                error_count += 1
                poller.unregister(fd)
    duration_us, count = int((time.monotonic() - start_time) * 1e6), len(latencies)
    p99_us = int(sorted(latencies)[count * 99 // 100] * 1e6) if latencies else 0
    print("RESULT", count, duration_us, count * len(SERVER_FRAME), error_count + (count == 0), p99_us)


if __name__ == "__main__":
    main()
