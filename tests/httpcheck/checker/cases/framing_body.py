"""framing: request bodies are consumed or end the connection, and are never read as requests."""

from __future__ import annotations

from .. import Connection, Probe, Response, case, case_with_rows
from ..site import DECOY, HELLO

# The body that these cases send is itself a request.
BODY = b"GET /decoy.txt HTTP/1.1\r\nHost: localhost\r\n\r\n"
LENGTH = f"Content-Length: {len(BODY)}"
CHUNKED = "Transfer-Encoding: chunked"
CHUNKS = b"%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
REJECTION_STATUSES = (400, 411, 413, 501)
ACCEPTED_STATUSES = (200, 405, *REJECTION_STATUSES)

Row = tuple[str, list[str], bytes]  # method, fields, body


def build_last_request(probe: Probe) -> bytes:
    return probe.request("/docs/page.txt", "Connection: close")


def expect_synchronized(probe: Probe, connection: Connection) -> None:
    """After the first response the server closes, or responds to `build_last_request` and closes."""
    if not connection.is_at_eof():
        connection.read().expect(200, body=probe.read_file("docs/page.txt"))
        connection.expect_closed()


def expect_body_consumed(probe: Probe, method: str, fields: list[str], body: bytes) -> None:
    connection = probe.connect()
    connection.send(probe.request("/hello.txt", *fields, method=method) + body + build_last_request(probe))
    connection.read().expect(*ACCEPTED_STATUSES)
    expect_synchronized(probe, connection)


def get_final_response(probe: Probe, request: bytes) -> Response:
    """The one response to a request after which the connection must end."""
    connection = probe.connect()
    response = connection.send_request(request + build_last_request(probe))
    connection.expect_closed()
    return response


@case_with_rows(
    "framing.body-consumed",
    "RFC 9112 6.3, 9.3",
    {
        "on-get": ("GET", [LENGTH], BODY),
        "on-post": ("POST", [LENGTH], BODY),
        "large": ("POST", [f"Content-Length: {len(BODY) * 2000}"], BODY * 2000),
    },
)
def _(probe: Probe, row: Row) -> None:
    expect_body_consumed(probe, *row)


@case_with_rows(
    "framing.length-unusual",
    "RFC 9112 6.3, RFC 9110 8.6",
    {
        "leading-zeros": ("GET", [f"Content-Length: 00{len(BODY)}"], BODY),
        "repeated": ("GET", [LENGTH, LENGTH], BODY),
        "list": ("GET", [f"{LENGTH}, {len(BODY)}"], BODY),
    },
)
def _(probe: Probe, row: Row) -> None:
    expect_body_consumed(probe, *row)


@case_with_rows(
    "framing.chunked-consumed",
    "RFC 9112 7.1",
    {
        "on-get": ("GET", [CHUNKED], CHUNKS),
        "on-post": ("POST", ["transfer-encoding: Chunked"], CHUNKS),
        "extension-and-trailer": ("GET", [CHUNKED], b"A;x=y\r\n0123456789\r\n0\r\nX-Sum: 1\r\n\r\n"),
    },
)
def _(probe: Probe, row: Row) -> None:
    expect_body_consumed(probe, *row)


@case("framing.body-empty", "RFC 9112 6.3")
def _(probe: Probe) -> None:
    connection = probe.connect()
    connection.send_request(probe.request("/hello.txt", "Content-Length: 0")).expect(200, body=HELLO)
    connection.send_request(build_last_request(probe)).expect(200, body=probe.read_file("docs/page.txt"))


@case("framing.body-arrives-late", "RFC 9112 9.3")
def _(probe: Probe) -> None:
    connection = probe.connect()
    connection.send(probe.request("/hello.txt", LENGTH))
    probe.wait_for_invalidation()
    connection.send(BODY + build_last_request(probe))
    connection.read().expect(200, *REJECTION_STATUSES)
    expect_synchronized(probe, connection)


@case_with_rows(
    "framing.length-invalid",
    "RFC 9112 6.3",
    {
        "signed": [["Content-Length: +0"], ["Content-Length: -1"]],
        "not-decimal": [["Content-Length: 0x0"], ["Content-Length: 0 0"], ["Content-Length: no"]],
        "empty": [["Content-Length:"]],
        "conflicting": [["Content-Length: 0", LENGTH], [f"Content-Length: 0, {len(BODY)}"]],
    },
)
def _(probe: Probe, variants: list[list[str]]) -> None:
    for fields in variants:
        get_final_response(probe, probe.request("/hello.txt", *fields) + BODY).expect(400)


@case("framing.length-overflow", "RFC 9110 8.6")
def _(probe: Probe) -> None:
    for wraps_to_zero in (1 << 32, 1 << 64):
        connection = probe.connect()
        connection.send(probe.request("/hello.txt", f"Content-Length: {wraps_to_zero}") + BODY)
        connection.half_close()
        for index, response in enumerate(connection.read_all()):
            response.check(index == 0 and response.body != DECOY, "at most one response")


@case("framing.chunked-with-length", "RFC 9112 6.1")
def _(probe: Probe) -> None:
    for fields in ([CHUNKED, "Content-Length: 4"], ["Content-Length: 4", CHUNKED]):
        get_final_response(probe, probe.request("/hello.txt", *fields) + CHUNKS).expect(200, *REJECTION_STATUSES)


@case("framing.chunked-not-final", "RFC 9112 6.1, 6.3")
def _(probe: Probe) -> None:
    for codings in ("gzip", "chunked, gzip", "xchunked"):
        request = probe.request("/hello.txt", f"Transfer-Encoding: {codings}") + CHUNKS
        get_final_response(probe, request).expect(400, 501)


@case("framing.chunked-in-http10", "RFC 9112 6.1")
def _(probe: Probe) -> None:
    head = f"GET /hello.txt HTTP/1.0\r\nConnection: keep-alive\r\n{CHUNKED}\r\n\r\n"
    get_final_response(probe, head.encode() + CHUNKS)


@case_with_rows(
    "framing.chunk-malformed",
    "RFC 9112 2.2, 7.1",
    {
        "size-invalid": b"zz\r\n\r\n",
        "size-overflow": b"10000000000000000\r\n\r\n",
        "longer-than-its-size": b"3\r\nabcde0\r\n\r\n",
    },
)
def _(probe: Probe, chunks: bytes) -> None:
    get_final_response(probe, probe.request("/hello.txt", CHUNKED) + chunks + BODY).expect(200, *REJECTION_STATUSES)


@case_with_rows("framing.expect-continue", "RFC 9110 10.1.1", {"get": "GET", "post": "POST"})
def _(probe: Probe, method: str) -> None:
    connection = probe.connect()
    connection.send(probe.request("/hello.txt", LENGTH, "Expect: 100-continue", method=method))
    first = connection.read_body(connection.read_head())  # must come without the body
    connection.send(BODY + build_last_request(probe))
    final = connection.read() if first.status == 100 else first
    final.expect(417, *ACCEPTED_STATUSES)
    expect_synchronized(probe, connection)


@case("framing.expect-continue-http10", "RFC 9110 10.1.1, 15.2")
def _(probe: Probe) -> None:
    connection = probe.connect()
    connection.send(f"GET /hello.txt HTTP/1.0\r\nExpect: 100-continue\r\n{LENGTH}\r\n\r\n".encode())
    probe.wait_for_invalidation()
    connection.send(BODY)
    connection.read_head().expect(200, *REJECTION_STATUSES)
