"""framing: the request line, header lines, limits and methods."""

from __future__ import annotations

from .. import Probe, Response, case, case_per_row, case_with_rows
from ..probe import REDIRECTS
from ..site import HELLO

GET = b"GET /hello.txt HTTP/1.1\r\n"
HOST = b"Host: localhost\r\n"


def expect_served(probe: Probe, request: bytes) -> None:
    probe.send_raw(request).expect(200, body=HELLO)


def expect_rejected(probe: Probe, request: bytes, *statuses: int) -> None:
    """The request gets one of the statuses, and the connection ends."""
    connection = probe.connect()
    connection.send_request(request).expect(*statuses)
    connection.expect_closed()


def expect_allow(response: Response) -> None:
    response.check({"get", "head"} <= set(response.get_header_tokens("Allow")), "Allow with GET and HEAD")


@case("framing.http10-without-host", "RFC 9112 3.2")
def _(probe: Probe) -> None:
    expect_served(probe, b"GET /hello.txt HTTP/1.0\r\n\r\n")


@case("framing.absolute-form", "RFC 9112 3.2.2")
def _(probe: Probe) -> None:
    expect_served(probe, probe.request(f"http://{probe.authority}/hello.txt?a=b"))
    response = probe.get(f"http://{probe.authority}")  # an empty path means "/"
    if response.status not in REDIRECTS:
        response.expect(200, body=probe.read_file("index.html"))


@case("framing.leading-crlf", "RFC 9112 2.2")
def _(probe: Probe) -> None:
    connection = probe.connect()
    for _ in range(2):  # before the first request, and between requests
        connection.send_request(b"\r\n" + GET + HOST + b"\r\n").expect(200, body=HELLO)


@case("framing.bare-lf", "project rule: bare LF ends a line")
def _(probe: Probe) -> None:
    expect_served(probe, b"GET /hello.txt HTTP/1.1\nHost: localhost\n\n")
    expect_served(probe, GET + b"Host: localhost\nAccept: */*\r\n\n")


@case("framing.field-case-and-padding", "RFC 9110 5.1, 5.5")
def _(probe: Probe) -> None:
    request = GET + b"hOsT:localhost\r\nX-Empty:\r\nrANGE: \t bytes=0-4 \t\r\n\r\n"
    probe.send_raw(request).expect(206, body=HELLO[:5])


@case("framing.higher-minor-version", "RFC 9110 2.5")
def _(probe: Probe) -> None:
    expect_served(probe, b"GET /hello.txt HTTP/1.2\r\n" + HOST + b"\r\n")


@case("framing.unknown-version", "RFC 9110 15.6.6, RFC 9112 2.3")
def _(probe: Probe) -> None:
    for version in (b"HTTP/9.0", b"HTTP/1.x", b"HTTQ/1.1"):
        probe.send_raw(b"GET /hello.txt " + version + b"\r\n" + HOST + b"\r\n").expect(400, 505)


@case("framing.request-line-garbage", "RFC 9112 2.2")
def _(probe: Probe) -> None:
    expect_rejected(probe, b"not-a-request\r\n" + HOST + b"\r\n", 400, 501)


@case_with_rows(
    "framing.target-malformed",
    "RFC 9112 3.2",
    {
        "with-space": "/names/a b.txt",
        "without-slash": "hello.txt",
        "with-control": "/hello.txt\x01",
    },
)
def _(probe: Probe, target: str) -> None:
    probe.get(target).expect(400, 301)


@case_per_row(
    "framing.host-",
    "RFC 9112 3.2",
    {
        "missing": b"",
        "duplicate": HOST + HOST,
        "invalid": b"Host: local host/x\r\n",
    },
)
def _(probe: Probe, lines: bytes) -> None:
    probe.send_raw(GET + lines + b"\r\n").expect(400)


@case("framing.space-before-colon", "RFC 9112 5.1")
def _(probe: Probe) -> None:
    expect_rejected(probe, GET + HOST + b"Accept : */*\r\n\r\n", 400)


@case_with_rows(
    "framing.field-malformed",
    "RFC 9112 2.2, 5",
    {
        "without-colon": b"Accept\r\n",
        "empty-name": b": value\r\n",
        "name-not-a-token": b"X(y): value\r\n",
    },
)
def _(probe: Probe, line: bytes) -> None:
    expect_rejected(probe, GET + HOST + line + b"\r\n", 400)


@case_per_row(
    "framing.",
    "RFC 9112 2.2, 5.2; RFC 9110 5.5",
    {
        "obs-fold": HOST + b"X-Note: a\r\n Range: bytes=0-0\r\n",
        "indented-first-field": b" Range: bytes=0-0\r\n" + HOST,
        "cr-in-value": HOST + b"X-Note: a\rRange: bytes=0-0\r\n",
    },
)
def _(probe: Probe, lines: bytes) -> None:
    # Rejected or sanitised, but the hidden Range is never a field of its own.
    response = probe.send_raw(GET + lines + b"\r\n").expect(400, 200)
    response.check(response.status == 400 or response.body == HELLO, "the whole file")


@case("framing.nul-in-value", "RFC 9110 5.5")
def _(probe: Probe) -> None:
    # With the NUL read as a space the range is invalid; cut off at the NUL it would be served.
    probe.get("/hello.txt", "Range: bytes=0-0\0x").expect(400, 200, 416)
    probe.get("/hello.txt", "X-Note: a\0b").expect(400, 200)


@case("framing.target-8000-served", "RFC 9112 3")
def _(probe: Probe) -> None:
    expect_served(probe, probe.request("/hello.txt?".ljust(8000 - len("GET  HTTP/1.1"), "q")))


@case_with_rows(
    "framing.target-too-long",
    "project rule: target limit",
    {
        "over-8k": 8300,
        "over-head-limit": 40_000,
    },
)
def _(probe: Probe, length: int) -> None:
    probe.get("/hello.txt?".ljust(length, "q")).expect(414)


@case_with_rows(
    "framing.head-within-limit",
    "project rule: head limit",
    {
        "16k-cookie": ["Cookie: a=" + "c" * 16384],
        "31k": [f"X-Pad-{n}: " + "p" * 1000 for n in range(31)],
    },
)
def _(probe: Probe, fields: list[str]) -> None:
    expect_served(probe, probe.request("/hello.txt", *fields))


@case_with_rows(
    "framing.head-too-large",
    "project rule: head limit",
    {
        "one-field": ["Cookie: a=" + "c" * 33_000],
        "many-fields": [f"X-Pad-{n}: " + "p" * 1000 for n in range(34)],
    },
)
def _(probe: Probe, fields: list[str]) -> None:
    probe.get("/hello.txt", *fields).expect(431)


@case("framing.method-not-allowed", "project rule: 405 with Allow")
def _(probe: Probe) -> None:
    for method in ("POST", "PUT", "DELETE"):
        expect_allow(probe.get("/hello.txt", "Content-Length: 0", method=method).expect(405))
    expect_served(probe, probe.request("/hello.txt"))


@case("framing.method-unknown", "RFC 9110 9.1")
def _(probe: Probe) -> None:
    for method in ("BREW", "GETX"):
        probe.get("/hello.txt", method=method).expect(501, 405)
    probe.get("/hello.txt", method="get").expect(501, 405, 400)


@case("framing.options", "RFC 9110 9.3.7, 15.5.6")
def _(probe: Probe) -> None:
    response = probe.get("/hello.txt", method="OPTIONS").expect(200, 204, 405, 501)
    response.check(response.body != HELLO, "not the file")
    if response.status != 501:
        expect_allow(response)


@case("framing.options-asterisk", "RFC 9112 3.2.4")
def _(probe: Probe) -> None:
    probe.get("*", method="OPTIONS").expect(200, 204, 405, 501)
    probe.get("*").expect(400, 404)
