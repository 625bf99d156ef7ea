"""backend.py PORT: the backend of the workloads proxy-upload and proxy-websocket.

It discards each request body, or returns it if the query is `?echo`, and echoes each WebSocket message.
"""

import base64
import hashlib
import re
import select
import socket
import sys
from collections.abc import Iterator

WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3
DISCARD_BUFFER = bytearray(1 << 20)

# Yields before each receive, and is resumed when its socket is readable.
Coroutine = Iterator[None]


def receive_bytes(sock: socket.socket) -> bytes:
    if data := sock.recv(1 << 16):
        return data
    raise ConnectionResetError


def echo_messages(sock: socket.socket, key: bytes) -> Coroutine:
    """Each frame must have a payload under 126 bytes and a masking key of zero, as websocket_client.py's do."""
    accept = base64.b64encode(hashlib.sha1(key + WEBSOCKET_GUID).digest())
    sock.sendall(
        b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
        b"Sec-WebSocket-Accept: %s\r\n\r\n" % accept
    )
    while True:
        frame = b""
        while len(frame) < 2 or len(frame) < 6 + (frame[1] & 0x7F):
            yield
            frame += receive_bytes(sock)
        sock.sendall(b"%c%c%s" % (frame[0], frame[1] & 0x7F, frame[6:]))


def serve_connection(sock: socket.socket) -> Coroutine:
    while True:
        data = b""
        while b"\r\n\r\n" not in data:
            yield
            data += receive_bytes(sock)
        head, _, body = data.partition(b"\r\n\r\n")
        if key := re.search(rb"(?i)\nsec-websocket-key: *(\S+)", head):
            yield from echo_messages(sock, key[1])
        length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
        body_size, received_size = int(length[1]) if length else 0, len(body)
        should_echo = head.split(b" ")[1].endswith(b"?echo")
        while received_size < body_size:
            yield
            if should_echo:
                body += receive_bytes(sock)
                received_size = len(body)
            elif size := sock.recv_into(DISCARD_BUFFER, 0, socket.MSG_TRUNC):  # MSG_TRUNC: without a copy
                received_size += size
            else:
                return
        content = body if should_echo else b""
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(content), content))


def main() -> None:
    listener, poller = socket.create_server(("127.0.0.1", int(sys.argv[1])), backlog=4096), select.epoll()
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    poller.register(listener, select.EPOLLIN)
    connections: dict[int, tuple[socket.socket, Coroutine]] = {}
    while True:
        for fd, _ in poller.poll():
            if fd not in connections:
                sock = listener.accept()[0]
                poller.register(sock, select.EPOLLIN)
                fd = sock.fileno()
                connections[fd] = sock, serve_connection(sock)
            try:
                next(connections[fd][1])
            except (ConnectionError, StopIteration):
                connections.pop(fd)[0].close()


if __name__ == "__main__":
    main()
