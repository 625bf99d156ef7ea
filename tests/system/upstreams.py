"""A scripted HTTP/1.1 upstream on a real TCP, TLS or Unix socket."""

import contextlib
import http.client
import queue
import socket
import ssl
import threading

from harness import TIMEOUT_SECONDS, reset_connection, wait_until

LAST_CHUNK = b"0\r\n\r\n"
WEBSOCKET_REQUEST_HEADERS = {
    "connection": "Upgrade",
    "upgrade": "websocket",
    "sec_websocket_key": "dGhlIHNhbXBsZSBub25jZQ==",
    "sec_websocket_version": "13",
}
WEBSOCKET_ACCEPT = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="


def list_fields(headers):
    """Converts keyword arguments to (name, value) pairs. A list repeats the field, and None omits it."""
    return [
        (name.replace("_", "-"), str(value))
        for name, values in headers.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]


def build_head(start_line, fields):
    return "\r\n".join([start_line, *(f"{name}: {value}" for name, value in fields), "", ""]).encode("latin-1")


def build_response_head(status=200, **headers):
    return build_head(f"HTTP/1.1 {status} Reason", list_fields(headers))


def build_response(body=b"", status=200, **headers):
    return build_response_head(status, content_length=len(body), **headers) + body


def encode_chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


CHUNKED_HEAD = build_response_head(transfer_encoding="chunked")
EVENT_STREAM_HEAD = build_response_head(transfer_encoding="chunked", content_type="text/event-stream")
WEBSOCKET_HEAD = build_response_head(
    101, connection="Upgrade", upgrade="websocket", sec_websocket_accept=WEBSOCKET_ACCEPT
)


class TruncatedBodyError(ConnectionError):
    """The connection or stream ended before the end of the body."""


def iterate_bytes(reader, size):
    while size > 0:
        if not (data := reader.read1(min(size, 1 << 20))):
            raise TruncatedBodyError(f"{size} bytes are missing")
        size -= len(data)
        yield data


def iterate_body(reader, headers):
    """Yields each piece of a chunked or Content-Length body as it arrives, and checks the framing."""
    if "Transfer-Encoding" not in headers:
        yield from iterate_bytes(reader, int(headers.get("Content-Length", 0)))
        return
    assert headers.get_all("Transfer-Encoding") == ["chunked"] and "Content-Length" not in headers
    while size_line := reader.readline():
        if not (size := int(size_line, 16)):
            http.client.parse_headers(reader)
            return
        yield from iterate_bytes(reader, size)
        assert b"".join(iterate_bytes(reader, 2)) == b"\r\n"
    raise TruncatedBodyError("the last chunk is missing")


def read_at_least(pieces, size):
    """Joins items of the iterator `pieces` until there are `size` bytes."""
    data = bytearray()
    while len(data) < size:
        data += next(pieces)
    return bytes(data)


def read_until_closed(reader):
    """Returns the bytes that precede the peer's close or reset."""
    data = bytearray()
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while piece := reader.read1(1 << 16):
            data += piece
    return bytes(data)


class UpstreamRequest:
    """A request whose head the upstream has read, and its connection."""

    def __init__(self, sock, reader, connection_index, request_line):
        self.sock, self.reader, self.connection_index = sock, reader, connection_index
        self.method, self.target, self.version = request_line.decode("latin-1").removesuffix("\r\n").split(" ")
        self.headers = http.client.parse_headers(reader)
        self.body_pieces = iterate_body(reader, self.headers)
        self.released, self.is_finished = threading.Event(), False

    def read_body(self):
        return b"".join(self.body_pieces)

    def send_bytes(self, data):
        self.sock.sendall(data)

    def finish_response(self, data):
        """Sends `data`, and lets the connection's thread read the next request."""
        self.send_bytes(data)
        self.is_finished = True
        self.released.set()

    def close_connection(self, reset=False):
        self.reader.close()
        reset_connection(self.sock) if reset else self.sock.close()
        self.released.set()

    def read_until_closed(self):
        return read_until_closed(self.reader)


def echo_body(request):
    body = request.read_body()
    request.send_bytes(build_response(body))


class Upstream:
    """Passes each request to `handler`, except that a target containing "/held" waits for `take_request`.

    `address` is a host and port, or the path of a Unix socket. `certificate` is the paths of a certificate and its key.
    """

    def __init__(self, handler=echo_body, address=("127.0.0.1", 0), certificate=None):
        self.handler, self.requests, self.held_requests = handler, [], queue.Queue()
        self.sockets, self.threads, self.server_names = [], [], []
        self.listener = self.tls_context = None
        self.hold_permits = threading.Semaphore(0)
        self.family = socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX
        self.port_reservation = socket.socket()  # keeps other tests off the port while the upstream is stopped
        if self.family == socket.AF_UNIX:
            self.bind_address, self.url = str(address), f"unix:{address}"
        else:
            self.port_reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.port_reservation.bind(address)
            host, self.port = self.bind_address = self.port_reservation.getsockname()
            self.address = f"{host}:{self.port}"
            self.url = f"{'https' if certificate else 'http'}://{self.address}"
        if certificate:
            self.tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls_context.load_cert_chain(*certificate)
            self.tls_context.sni_callback = lambda sock, name, context: self.server_names.append(name)
        self.start_listening()

    def start_listening(self):
        self.listener = socket.create_server(self.bind_address, family=self.family, backlog=1024)
        self.accept_thread = threading.Thread(target=self.accept_connections, daemon=True)
        self.accept_thread.start()

    def stop_listening(self):
        """Refuses new connections and closes the open ones, like a process that is killed."""
        if self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)
            self.accept_thread.join()
            self.listener.close()
            self.listener = None
        self.close_connections()

    def close_connections(self):
        for sock in list(self.sockets):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

        def release_threads():
            for request in list(self.requests):
                request.released.set()
            return self.count_open_connections() == 0

        wait_until(release_threads, "the upstream's threads to exit")

    def close(self):
        self.stop_listening()
        self.port_reservation.close()

    def accept_connections(self):
        with contextlib.suppress(OSError):
            while True:
                sock = self.listener.accept()[0]
                sock.settimeout(TIMEOUT_SECONDS)
                if self.family == socket.AF_INET:
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self.tls_context:
                    sock = self.tls_context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
                thread = threading.Thread(target=self.serve_connection, args=(sock, len(self.sockets)), daemon=True)
                self.sockets.append(sock)
                thread.start()
                self.threads.append(thread)

    def serve_connection(self, sock, connection_index):
        with contextlib.suppress(OSError), sock, sock.makefile("rb") as reader:
            while not reader.closed and (request_line := reader.readline()):
                request = UpstreamRequest(sock, reader, connection_index, request_line)
                self.requests.append(request)
                if "/held" in request.target or self.hold_permits.acquire(blocking=False):
                    self.held_requests.put(request)
                    request.released.wait()
                    if not request.is_finished:
                        return
                else:
                    self.handler(request)

    def hold_next_request(self):
        """Makes the next request wait for `take_request`, whatever its target."""
        self.hold_permits.release()

    def take_request(self):
        """Waits for the next held request. The caller owns its connection until it finishes or closes it."""
        return self.held_requests.get(timeout=TIMEOUT_SECONDS)

    def list_targets(self):
        return [request.target for request in self.requests]

    def count_open_connections(self):
        return sum(thread.is_alive() for thread in self.threads)


def get_upstream_row(server, upstream):
    (row,) = (row for row in server.ctl("upstreams") if row["url"] == upstream.url)
    return row


def wait_for_upstream_row(server, upstream, **expected):
    """Waits until the row of `upstream` in `prws ctl upstreams` has the `expected` values."""
    wait_until(lambda: expected.items() <= get_upstream_row(server, upstream).items(), f"{upstream.url}: {expected}")


def get_upstream_errors(server):
    return {reason: count for reason, count in server.get_stat("upstream_errors").items() if count}
