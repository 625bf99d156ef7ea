"""conditional: validators and preconditions."""

from __future__ import annotations

from .. import Probe, case, case_per_row, case_with_rows, format_http_date
from ..site import MTIME

FILE = "/data.bin"
AT_MTIME, BEFORE_MTIME, AFTER_MTIME = (
    format_http_date(MTIME),
    format_http_date(MTIME - 1),
    format_http_date(MTIME + 86400),
)

Row = tuple[list[str], int]  # request fields, in which {tag} is the file's ETag; the status


def expect_status(probe: Probe, row: Row) -> None:
    fields, status = row
    if any("{" in field for field in fields):
        etag = probe.get(FILE).expect(200).etag
        if etag.startswith("W/") and any(f.startswith("If-Match") and "{" in f for f in fields):
            status = 412  # a weak ETag is allowed, but never satisfies If-Match
        fields = [field.format(tag=etag, weak="W/" + etag.removeprefix("W/")) for field in fields]
    probe.get(FILE, *fields).expect(status, body=probe.read_file(FILE) if status == 200 else None)


@case("conditional.validators", "RFC 9110 8.8")
def _(probe: Probe) -> None:
    first, second = probe.get(FILE).expect(200), probe.get(FILE).expect(200)
    second.check(first.etag == second.etag, f"the same ETag again, {first.etag}")
    first.check(first.get_date_header("Last-Modified") == MTIME, f"Last-Modified: {AT_MTIME}")


case_with_rows(
    "conditional.none-match",
    "RFC 9110 13.1.2",
    {
        "hit": (["If-None-Match: {tag}"], 304),
        "miss": (['If-None-Match: "other"'], 200),
        "quoted-star": (['If-None-Match: "*"'], 200),
    },
)(expect_status)

case_per_row(
    "conditional.none-match-",
    "RFC 9110 13.1.2",
    {
        "list": (['If-None-Match: "a,b",W/"c" , {tag}, "d"'], 304),
        "weak": (["If-None-Match: {weak}"], 304),
        "star": (["If-None-Match: *"], 304),
    },
)(expect_status)

case_with_rows(
    "conditional.match",
    "RFC 9110 13.1.1",
    {
        "hit-in-list": (['If-Match: "other", {tag}'], 200),
        "miss": (['If-Match: "other"'], 412),
        "weak": (["If-Match: {weak}"], 412),
        "star": (["If-Match: *"], 200),
    },
)(expect_status)

case_with_rows(
    "conditional.modified-since",
    "RFC 9110 13.1.3",
    {
        "same": ([f"If-Modified-Since: {AT_MTIME}"], 304),
        "earlier": ([f"If-Modified-Since: {BEFORE_MTIME}"], 200),
        "later": ([f"If-Modified-Since: {AFTER_MTIME}"], 304),
    },
)(expect_status)

case_with_rows(
    "conditional.obsolete-date-formats",
    "RFC 9110 5.6.7",
    {
        "rfc850": (["If-Modified-Since: Thursday, 04-Mar-21 05:06:07 GMT"], 304),
        "asctime": (["If-Modified-Since: Thu Mar  4 05:06:07 2021"], 304),
    },
)(expect_status)

case_with_rows(
    "conditional.unmodified-since",
    "RFC 9110 13.1.4",
    {
        "same": ([f"If-Unmodified-Since: {AT_MTIME}"], 200),
        "earlier": ([f"If-Unmodified-Since: {BEFORE_MTIME}"], 412),
    },
)(expect_status)

case_with_rows(
    "conditional.precedence",
    "RFC 9110 13.2.2",
    {
        "tag-miss-over-date": (['If-None-Match: "other"', f"If-Modified-Since: {AT_MTIME}"], 200),
        "tag-hit-over-date": (["If-None-Match: {tag}", f"If-Modified-Since: {BEFORE_MTIME}"], 304),
        "match-over-date": (["If-Match: {tag}", f"If-Unmodified-Since: {BEFORE_MTIME}"], 200),
        "412-over-304": (["If-None-Match: {tag}", 'If-Match: "other"'], 412),
        "304-over-range": (["If-None-Match: {tag}", "Range: bytes=99999-"], 304),
    },
)(expect_status)


@case_with_rows(
    "conditional.invalid-date",
    "RFC 9110 13.1.3, 13.1.4",
    {
        "modified-since": ("If-Modified-Since", 2022),
        "unmodified-since": ("If-Unmodified-Since", 2020),
    },
)
def _(probe: Probe, row: tuple[str, int]) -> None:
    name, year = row
    for value in ("yesterday", "0", f"Mon, 03 Xyz {year} 00:00:00 GMT"):
        expect_status(probe, ([f"{name}: {value}"], 200))


@case("conditional.ignored-for-absent-file", "RFC 9110 13.2.1")
def _(probe: Probe) -> None:
    for field in ("If-None-Match: *", 'If-Match: "other"', f"If-Modified-Since: {AFTER_MTIME}"):
        probe.get("/absent.txt", field).expect(404)


@case("conditional.head", "RFC 9110 13.1.2")
def _(probe: Probe) -> None:
    probe.head(FILE, f"If-None-Match: {probe.get(FILE).etag}").expect(304)


@case("conditional.304-has-validators-and-no-body", "RFC 9110 15.4.5, 8.6")
def _(probe: Probe) -> None:
    full = probe.get(FILE).expect(200)
    for field in (f"If-None-Match: {full.etag}", f"If-Modified-Since: {AT_MTIME}"):
        response = probe.send_expecting_no_body(probe.request(FILE, field, "Connection: close")).expect(304)
        response.get_date_header("Date")
        for name in ("ETag", "Cache-Control", "Vary"):
            response.check(response.get_header(name) == full.get_header(name), f"{name} as in the 200")
        length = response.get_header("Content-Length")
        response.check(length in (None, str(len(full.body))), "the 200's Content-Length or none")
