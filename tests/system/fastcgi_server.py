"""A FastCGI server whose responses a test scripts byte by byte."""

import contextlib
import io
import socket
import socketserver
import struct
import threading
from dataclasses import dataclass, field

from harness import TIMEOUT_SECONDS

BEGIN_REQUEST, END_REQUEST, PARAMS, STDIN, STDOUT, STDERR = 1, 3, 4, 5, 6, 7
RECORD_HEADER = struct.Struct("!BBHHBx")  # version, type, request ID, content size, padding size


def encode_record(record_type, content=b"", padding_size=0, version=1):
    return RECORD_HEADER.pack(version, record_type, 1, len(content), padding_size) + content + bytes(padding_size)


def encode_stdout(output, record_size=0xFFFF, padding_size=0):
    offsets = range(0, len(output), record_size)
    return b"".join(encode_record(STDOUT, output[offset : offset + record_size], padding_size) for offset in offsets)


def encode_end(protocol_status=0):
    return encode_record(STDOUT) + encode_record(END_REQUEST, struct.pack("!IB3x", 0, protocol_status))


def encode_response(output):
    return encode_stdout(output) + encode_end()


def decode_pairs(content):
    """Asserts that the record's `content` consists of whole name-value pairs, as PHP-FPM requires."""
    stream = io.BytesIO(content)

    def read_size():
        first = stream.read(1)
        return first[0] if first[0] < 0x80 else int.from_bytes(first + stream.read(3), "big") & 0x7FFFFFFF

    while stream.tell() < len(content):
        name_size, value_size = read_size(), read_size()
        name, value = stream.read(name_size), stream.read(value_size)
        assert (len(name), len(value)) == (name_size, value_size), f"{name} is split between records"
        yield name.decode(), value.decode()


@dataclass
class FastCgiRequest:
    sock: socket.socket
    stream: io.BufferedReader
    begin_content: bytes = b""
    params: dict = field(default_factory=dict)
    body: bytes = b""

    def read_record(self, expected_type):
        version, record_type, request_id, size, padding_size = RECORD_HEADER.unpack(self.stream.read(8))
        assert (version, record_type, request_id) == (1, expected_type, 1)
        return self.stream.read(size + padding_size)[:size]

    def read_params(self):
        self.begin_content = self.read_record(BEGIN_REQUEST)
        while content := self.read_record(PARAMS):
            self.params.update(decode_pairs(content))

    def read_body(self):
        self.body = b"".join(iter(lambda: self.read_record(STDIN), b""))

    def wait_for_close(self):
        with contextlib.suppress(ConnectionResetError):
            self.stream.read()


@contextlib.contextmanager
def run_fastcgi_server(respond, socket_path=None):
    """Calls `respond(request)` after each request's params, and then closes the connection.

    Listens on `socket_path`, or else on a TCP port of loopback. Yields the address and the list of requests.
    """
    requests, failures = [], []

    class Handler(socketserver.StreamRequestHandler):
        timeout = TIMEOUT_SECONDS

        def handle(self):
            request = FastCgiRequest(self.connection, self.rfile)
            try:
                request.read_params()
                requests.append(request)
                with contextlib.suppress(ConnectionError):  # prws closes the connection on an invalid response
                    respond(request)
            except Exception as error:
                failures.append(error)

    if socket_path:
        server, address = socketserver.ThreadingUnixStreamServer(str(socket_path), Handler), f"unix:{socket_path}"
    else:
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        address = f"127.0.0.1:{server.server_address[1]}"
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield address, requests
        finally:
            server.shutdown()
    if failures:
        raise failures[0]
