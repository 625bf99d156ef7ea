"""framing: persistence, pipelining, fragments and closing."""

from __future__ import annotations

import time

from .. import Probe, case, case_with_rows
from ..site import HELLO

HTTP10 = b"GET /hello.txt HTTP/1.0\r\n"


@case("framing.keep-alive", "RFC 9112 9.3")
def _(probe: Probe) -> None:
    connection = probe.connect()
    for target, status in (("/hello.txt", 200), ("/absent", 404), ("/empty.txt", 200)) * 2:
        connection.send_request(probe.request(target)).expect(status)


@case("framing.close-honoured", "RFC 9112 9.6")
def _(probe: Probe) -> None:
    connection = probe.connect()
    requests = probe.request("/hello.txt", "Connection: Close") + probe.request("/decoy.txt")
    connection.send_request(requests).expect(200, body=HELLO)
    connection.expect_closed()


@case("framing.http10-closes", "RFC 9112 6.1, 9.3")
def _(probe: Probe) -> None:
    connection = probe.connect()
    response = connection.send_request(b"GET /plain/long.txt HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")
    response.expect_content(probe.read_file("plain/long.txt"))
    response.check(not response.get_header("Transfer-Encoding"), "no chunking for HTTP/1.0")
    connection.expect_closed()


@case("framing.http10-keep-alive", "RFC 9112 9.3, C.2.2")
def _(probe: Probe) -> None:
    # The server may decline, but it must do what its Connection header says.
    connection = probe.connect()
    response = connection.send_request(HTTP10 + b"Connection: Keep-Alive\r\n\r\n").expect(200, body=HELLO)
    if "keep-alive" in response.get_header_tokens("Connection"):
        connection.send_request(HTTP10 + b"\r\n").expect(200, body=HELLO)
    connection.expect_closed()


@case("framing.pipeline-200-deep", "RFC 9112 9.3.2")
def _(probe: Probe) -> None:
    # Some 50 KiB in all: the head limit applies to each request, not to the burst.
    targets = [f"/seq/{n}.txt" for n in range(200)]
    connection = probe.connect()
    connection.send(b"".join(probe.request(target, "X-Pad: " + "p" * 200) for target in targets))
    for target in targets:
        connection.read().expect(200, body=probe.read_file(target))


@case("framing.pipeline-large-and-head", "RFC 9112 9.3.2")
def _(probe: Probe) -> None:
    steps = [
        ("GET", "/large.bin"),
        ("HEAD", "/large.bin"),
        ("GET", "/hello.txt"),
        ("HEAD", "/hello.txt"),
        ("GET", "/large.bin"),
        ("GET", "/empty.txt"),
        ("GET", "/data.bin"),
    ] * 2
    connection = probe.connect(receive_buffer=1 << 16)
    connection.send(b"".join(probe.request(target, method=method) for method, target in steps))
    probe.wait_for_invalidation()  # lets the server fill the socket buffer
    for method, target in steps:
        head = method == "HEAD"
        connection.read(head).expect(200, body=b"" if head else probe.read_file(target))


@case("framing.pipeline-then-bad-request", "RFC 9112 9.3.2")
def _(probe: Probe) -> None:
    connection = probe.connect()
    connection.send(probe.request("/large.bin") + probe.request("/hello.txt", "Content-Length: no"))
    connection.read().expect(200, body=probe.read_file("large.bin"))
    connection.read().expect(400)


@case("framing.pipeline-partial-second", "RFC 9112 9.3.2")
def _(probe: Probe) -> None:
    second = probe.request("/seq/2.txt")
    connection = probe.connect()
    connection.send_request(probe.request("/hello.txt") + second[:20]).expect(200, body=HELLO)
    connection.send_request(second[20:]).expect(200, body=probe.read_file("seq/2.txt"))


@case("framing.split-at-every-byte", "RFC 9112 2.2")
def _(probe: Probe) -> None:
    request = probe.request("/hello.txt", "Accept: */*")
    for split_offset in range(1, len(request)):
        connection = probe.connect()
        connection.send(request[:split_offset])
        time.sleep(0.003)
        connection.send_request(request[split_offset:]).expect(200, body=HELLO)
        connection.close()


@case("framing.one-byte-at-a-time", "RFC 9112 2.2")
def _(probe: Probe) -> None:
    connection = probe.connect()
    for byte in probe.request("/hello.txt") * 2:
        connection.send(bytes([byte]))
        time.sleep(0.001)
    for _ in range(2):
        connection.read().expect(200, body=HELLO)


@case_with_rows(
    "framing.half-close",
    "RFC 9112 9.6",
    {
        "small": ["/hello.txt"],
        "pipelined-large": ["/large.bin", "/large.bin", "/hello.txt"],
    },
)
def _(probe: Probe, targets: list[str]) -> None:
    connection = probe.connect(receive_buffer=1 << 16)
    connection.send(b"".join(map(probe.request, targets)))
    connection.half_close()
    probe.wait_for_invalidation()
    for target in targets:
        connection.read().expect(200, body=probe.read_file(target))
    connection.expect_closed()


@case("framing.incomplete-head-not-served", "RFC 9112 8")
def _(probe: Probe) -> None:
    connection = probe.connect()
    connection.send(probe.request("/hello.txt")[:-2])
    connection.half_close()
    for response in connection.read_all():
        response.expect(400, 408)


@case_with_rows(
    "framing.error-while-sending",
    "project rule: lingering close, RFC 9112 9.6",
    {
        "bad-request": ("Content-Length: no", (400,)),
        "refused-upload": (f"Content-Length: {8 << 14}", (405, 400, 413, 501)),
    },
)
def _(probe: Probe, row: tuple[str, tuple[int, ...]]) -> None:
    # Many clients write all before they read, and a reset would discard the response.
    field, statuses = row
    connection = probe.connect()
    connection.send(probe.request("/hello.txt", field, "Connection: close", method="PUT"))
    for _ in range(8):
        time.sleep(0.01)
        if not connection.send(b"x" * (1 << 14)):
            raise connection.create_failure("a lingering close", "a reset while the client was sending")
    connection.read().expect(*statuses)


@case("framing.stalled-client-blocks-no-other", "project rule: clients are independent")
def _(probe: Probe) -> None:
    for _ in range(8):
        probe.connect().send(b"GET /hello")
        probe.connect(receive_buffer=4096).send(probe.request("/large.bin") * 2)
    probe.get("/hello.txt").expect(200, body=HELLO)
