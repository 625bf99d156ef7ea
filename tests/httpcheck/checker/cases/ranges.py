"""range: partial content."""

from __future__ import annotations

from .. import Probe, case, case_with_rows, format_http_date
from ..ranges import Span, contains_span, expect_span, expect_unsatisfiable, get_verified_spans
from ..site import MTIME

FILE, SIZE = "/data.bin", 10_000
WRAP = 1 << 64  # zero in 64-bit arithmetic


@case_with_rows(
    "range.single",
    "RFC 9110 14.1.2",
    {
        "first-byte": ("0-0", 0, 0),
        "middle": ("1000-2999", 1000, 2999),
        "last-byte": ("9999-9999", 9999, 9999),
        "open-ended": ("9000-", 9000, 9999),
        "suffix": ("-500", 9500, 9999),
        "end-clamped": ("9990-10000", 9990, 9999),
        "leading-zeros": ("010-020", 10, 20),
    },
)
def _(probe: Probe, row: tuple[str, int, int]) -> None:
    spec, first, last = row
    expect_span(probe.get(FILE, f"Range: bytes={spec}"), probe.read_file(FILE), first, last)


@case("range.suffix-clamped", "RFC 9110 14.1.2")
def _(probe: Probe) -> None:
    response = probe.get(FILE, "Range: bytes=-20000")
    response.check(get_verified_spans(response, probe.read_file(FILE)) == [(0, SIZE - 1)], "the whole file")


@case("range.in-large-file", "RFC 9110 14.1.2")
def _(probe: Probe) -> None:
    content, connection = probe.read_file("large.bin"), probe.connect()
    for first, last in ((1_000_003, 2_900_000), (7, 8)):
        response = connection.send_request(probe.request("/large.bin", f"Range: bytes={first}-{last}"))
        expect_span(response, content, first, last)


@case("range.unit-case-insensitive", "RFC 9110 14.1")
def _(probe: Probe) -> None:
    expect_span(probe.get(FILE, "Range: Bytes=5-9"), probe.read_file(FILE), 5, 9)


@case("range.206-keeps-headers", "RFC 9110 15.3.7")
def _(probe: Probe) -> None:
    full, part = probe.get("/hello.txt"), probe.get("/hello.txt", "Range: bytes=1-2").expect(206)
    for name in ("ETag", "Last-Modified", "Content-Type", "Cache-Control"):
        part.check(part.get_header(name) == full.get_header(name), f"{name} as in the 200")


@case_with_rows(
    "range.unsatisfiable",
    "RFC 9110 14.1.2, 15.5.17",
    {
        "past-the-end": ["10000-", "20000-30000"],
        "zero-suffix": ["-0"],
        "all-of-several": ["10000-10001,20000-"],
    },
)
def _(probe: Probe, specs: list[str]) -> None:
    for spec in specs:
        response = probe.get(FILE, f"Range: bytes={spec}")
        if "," in spec and response.status == 200:  # several ranges may be ignored
            response.expect(200, body=probe.read_file(FILE))
        else:
            expect_unsatisfiable(response, SIZE)


@case_with_rows(
    "range.invalid",
    "RFC 9110 14.1.2, 14.2",
    {
        "reversed": ["20-10"],
        "syntax": ["", "-", "a-b", "5", "1-2-3", "--5", "1-2x"],
        "first-overflows": [f"{WRAP}-", f"{WRAP + 1}-{WRAP + 2}", f"{1 << 63}-"],
    },
)
def _(probe: Probe, specs: list[str]) -> None:
    # Ignored or rejected; never a part.
    for spec in specs:
        response = probe.get(FILE, f"Range: bytes={spec}").expect(200, 400, 416)
        response.check(response.status != 200 or response.body == probe.read_file(FILE), "the whole file")


@case_with_rows(
    "range.overflow",
    "RFC 9110 14.1.2, 14.2",
    {
        "last": ([f"5-{WRAP + 9}", f"5-{WRAP - 1}", f"5-{(1 << 63) - 1}"], (5, SIZE - 1)),
        "suffix": ([f"-{WRAP + 9}", f"-{WRAP - 1}"], (0, SIZE - 1)),
    },
)
def _(probe: Probe, row: tuple[list[str], Span]) -> None:
    # Clamped, ignored or rejected, but never wrapped around.
    specs, expected = row
    for spec in specs:
        response = probe.get(FILE, f"Range: bytes={spec}")
        if response.status not in (400, 416):
            response.check(
                contains_span(get_verified_spans(response, probe.read_file(FILE)), expected), f"bytes {expected}"
            )


@case("range.unknown-unit", "RFC 9110 14.2")
def _(probe: Probe) -> None:
    # The section says both to ignore an unknown unit and to refuse an unsupported one.
    response = probe.get(FILE, "Range: furlongs=0-1").expect(200, 416)
    response.check(response.status == 416 or response.body == probe.read_file(FILE), "the whole file")


@case("range.empty-file", "RFC 9110 14.1.2, 14.2")
def _(probe: Probe) -> None:
    for spec in ("0-", "0-0", "-5"):
        response = probe.get("/empty.txt", f"Range: bytes={spec}").expect(200, 416)
        if response.status == 416:
            expect_unsatisfiable(response, 0)
        else:
            response.expect(200, body=b"")


@case("range.head-ignores-range", "RFC 9110 14.2")
def _(probe: Probe) -> None:
    response = probe.head(FILE, "Range: bytes=0-9").expect(200)
    response.check(response.get_header("Content-Length") in (None, str(SIZE)), "the full length")


@case_with_rows(
    "range.several",
    "RFC 9110 14.2, 14.6, 15.3.7.2",
    {
        "apart": ("0-9, 5000-5009,-10", [(0, 9), (5000, 5009), (9990, 9999)]),
        "descending": ("8000-8099,100-199", [(8000, 8099), (100, 199)]),
        "overlapping": ("100-299,200-399", [(100, 299), (200, 399)]),
        "one-satisfiable": ("20000-,10-19", [(10, 19)]),
    },
)
def _(probe: Probe, row: tuple[str, list[Span]]) -> None:
    # Multipart, merged, a subset or the whole file; every Content-Range must match its bytes.
    spec, expected = row
    response = probe.get(FILE, f"Range: bytes={spec}")
    spans = get_verified_spans(response, probe.read_file(FILE))
    response.check(any(contains_span(spans, span) for span in expected), f"some of {expected}")


@case("range.overlaps-not-amplified", "RFC 9110 14.2, 17.15")
def _(probe: Probe) -> None:
    for specs in (["0-"] * 200, [f"{n}-" for n in range(8)]):
        response = probe.get(FILE, "Range: bytes=" + ",".join(specs))
        if response.status not in (400, 416):
            get_verified_spans(response, probe.read_file(FILE))
        response.check(len(response.body) < 3 * SIZE, "under three times the file's size")


@case_with_rows("range.if-range-hit", "RFC 9110 13.1.5", {"tag": "ETag", "date": "Last-Modified"})
def _(probe: Probe, validator: str) -> None:
    value = probe.get(FILE).require_header(validator)
    response = probe.get(FILE, "Range: bytes=5-9", f"If-Range: {value}")
    if response.status == 200 and not value.startswith('"'):  # the server may treat the validator as weak
        response.expect(200, body=probe.read_file(FILE))
    else:
        expect_span(response, probe.read_file(FILE), 5, 9)


@case_with_rows(
    "range.if-range-miss",
    "RFC 9110 13.1.5",
    {
        "tag": ['"other"'],
        "date": [format_http_date(MTIME - 1), format_http_date(MTIME + 1)],
    },
)
def _(probe: Probe, values: list[str]) -> None:
    for value in values:
        for spec in ("5-9", "20000-"):
            probe.get(FILE, f"Range: bytes={spec}", f"If-Range: {value}").expect(200, body=probe.read_file(FILE))


@case("range.if-range-weak", "RFC 9110 13.1.5")
def _(probe: Probe) -> None:
    weak = "W/" + probe.get(FILE).etag.removeprefix("W/")
    probe.get(FILE, "Range: bytes=5-9", f"If-Range: {weak}").expect(200, body=probe.read_file(FILE))
