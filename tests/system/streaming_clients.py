"""HTTP/1.1 and HTTP/2 clients with one interface, which send and receive a body piece by piece."""

import collections
import http.client
import socket
import ssl

import h2.config
import h2.connection
import h2.events
from harness import Response
from upstreams import LAST_CHUNK, TruncatedBodyError, build_head, encode_chunk, iterate_body, list_fields


class Client:
    """A connection. `read_head` sets `body_pieces`, an iterator that raises TruncatedBodyError on an abort."""

    def __init__(self, sock):
        self.sock, self.interim_responses = sock, []

    def send_request(self, target, method="GET", body=None, is_chunked=False, **headers):
        if body is not None and not is_chunked:
            headers["content_length"] = len(body)
        self.send_head(target, method, has_body=body is not None, **headers)
        if body is not None:
            self.send_body(body)
            self.end_body()
        return self

    def read_final_head(self):
        while (response := self.read_head()).status < 200 and response.status != 101:
            self.interim_responses.append(response)
        return response

    def read_response(self):
        response = self.read_final_head()
        response.body = b"".join(self.body_pieces)
        return response

    def read_truncated_body(self):
        """Asserts that the response is aborted, and returns the part of the body that arrived."""
        data = bytearray()
        try:
            for piece in self.body_pieces:
                data += piece
        except ConnectionError:
            return bytes(data)
        raise AssertionError(f"the response ended normally after {len(data)} bytes")

    def fetch(self, *arguments, **options):
        return self.send_request(*arguments, **options).read_response()


class Http1Client(Client):
    def __init__(self, sock):
        super().__init__(sock)
        self.reader, self.method = sock.makefile("rb"), "GET"

    def send_head(self, target, method="POST", has_body=True, raw_fields=(), **headers):
        self.method, self.is_chunked = method, has_body and "content_length" not in headers
        headers = {"host": "localhost", "transfer_encoding": "chunked" if self.is_chunked else None} | headers
        self.sock.sendall(build_head(f"{method} {target} HTTP/1.1", [*list_fields(headers), *raw_fields]))

    def send_body(self, data):
        if data:
            self.sock.sendall(encode_chunk(data) if self.is_chunked else data)

    def end_body(self):
        if self.is_chunked:
            self.sock.sendall(LAST_CHUNK)

    def read_head(self):
        status_line = self.reader.readline()
        assert status_line.startswith(b"HTTP/1.1 "), status_line
        status, headers = int(status_line.split()[1]), http.client.parse_headers(self.reader)
        has_body = self.method != "HEAD" and status >= 200 and status not in (204, 304)
        self.body_pieces = iterate_body(self.reader, headers) if has_body else iter(())
        return Response(status, headers, b"")

    def close(self):
        self.reader.close()
        self.sock.close()


class Http2Client(Client):
    """Methods act on `stream_id`, which is the newest stream unless the caller changes it."""

    def __init__(self, sock):
        super().__init__(sock)
        config = h2.config.H2Configuration(validate_outbound_headers=False, header_encoding="latin-1")
        self.session, self.events = h2.connection.H2Connection(config), collections.defaultdict(collections.deque)
        self.session.initiate_connection()
        self.session.increment_flow_control_window(1 << 30)

    def flush_frames(self):
        if frames := self.session.data_to_send():
            self.sock.sendall(frames)

    def receive_frames(self):
        self.flush_frames()
        if not (frames := self.sock.recv(1 << 16)):
            raise EOFError("the server closed the HTTP/2 connection")
        for event in self.session.receive_data(frames):
            if not isinstance(event, h2.events.WindowUpdated):
                self.events[getattr(event, "stream_id", 0)].append(event)

    def read_event(self, stream_id):
        while not self.events[stream_id]:
            self.receive_frames()
        return self.events[stream_id].popleft()

    def send_head(self, target, method="POST", has_body=True, raw_fields=(), host="localhost", **headers):
        self.stream_id = self.session.get_next_available_stream_id()
        pseudo_fields = [(":method", method), (":scheme", "https"), (":authority", host), (":path", target)]
        self.session.send_headers(self.stream_id, [*pseudo_fields, *list_fields(headers), *raw_fields], not has_body)
        self.flush_frames()

    def send_body(self, data):
        offset = 0
        while offset < len(data):
            if (size := min(self.session.local_flow_control_window(self.stream_id), 16384)) > 0:
                self.session.send_data(self.stream_id, data[offset : offset + size])
                offset += size
            else:
                self.receive_frames()
        self.flush_frames()

    def end_body(self):
        self.session.end_stream(self.stream_id)
        self.flush_frames()

    def reset_stream(self):
        self.session.reset_stream(self.stream_id, 8)
        self.flush_frames()

    def read_head(self):
        event = self.read_event(self.stream_id)
        if isinstance(event, h2.events.StreamReset):
            raise ConnectionResetError(f"RST_STREAM with error code {event.error_code}")
        (_, status), *fields = event.headers
        headers = http.client.HTTPMessage()
        for name, value in fields:
            headers[name] = value
        self.body_pieces = self.iterate_data(self.stream_id)
        return Response(int(status), headers, b"")

    def iterate_data(self, stream_id):
        while not isinstance(event := self.read_event(stream_id), h2.events.StreamEnded):
            if isinstance(event, h2.events.StreamReset):
                assert event.error_code != 0, "an incomplete response was reset with NO_ERROR"
                raise TruncatedBodyError(f"RST_STREAM with error code {event.error_code}")
            if isinstance(event, h2.events.DataReceived):
                self.session.acknowledge_received_data(event.flow_controlled_length, stream_id)
                yield event.data

    def close(self):
        self.sock.close()


def create_client(server, receive_buffer=None):
    sock = server.connect_tcp(receive_buffer)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if server.protocol != "http":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_alpn_protocols(["h2" if server.protocol == "h2" else "http/1.1"])
        sock = context.wrap_socket(sock)
    return Http2Client(sock) if server.protocol == "h2" else Http1Client(sock)
