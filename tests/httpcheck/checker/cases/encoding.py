"""encoding: precompressed files and on-the-fly compression."""

from __future__ import annotations

from .. import Probe, Response, case, case_per_row, case_with_rows
from ..ranges import get_verified_spans
from ..site import COMPRESSIBLE, MTIME, compress_gzip

PRECOMPRESSED = "/precompressed/all.js"  # has .gz, .br and .zst files with the same mtime
PLAIN = "/plain/a.css"  # has none
SUFFIX = {"identity": "", "gzip": ".gz", "br": ".br", "zstd": ".zst"}


def negotiate(probe: Probe, accept: str, *codings: str) -> Response:
    """Require one of the codings, with the bytes of that precompressed file."""
    response = probe.get(PRECOMPRESSED, f"Accept-Encoding: {accept}").expect(200)
    response.check(response.coding in codings, "coding " + " or ".join(codings))
    return response.expect(200, body=probe.read_file(PRECOMPRESSED + SUFFIX[response.coding]))


def get_identity_and_gzip(probe: Probe, target: str) -> tuple[Response, Response]:
    """The identity and gzip responses for `target`."""
    content = probe.read_file(target)
    compressed = probe.wait_for_gzip(target, content)
    return probe.get(target, "Accept-Encoding: identity").expect(200, body=content), compressed


def expect_vary(response: Response) -> None:
    response.check("accept-encoding" in response.get_header_tokens("Vary"), "Vary: Accept-Encoding")


@case_with_rows(
    "encoding.precompressed-served",
    "project rule: precompressed files",
    {
        "gz": "gzip",
        "br": "br",
        "zst": "zstd",
    },
)
def _(probe: Probe, coding: str) -> None:
    response, original = negotiate(probe, coding, coding), probe.get(PRECOMPRESSED)
    response.check(response.require_header("Content-Type") == original.require_header("Content-Type"), "the same type")


@case("encoding.precompressed-when-accepted", "project rule: precompressed files")
def _(probe: Probe) -> None:
    negotiate(probe, "gzip, deflate, br, zstd", "gzip", "br", "zstd")
    negotiate(probe, "GZIP;Q=0.5", "gzip")
    negotiate(probe, "gzip;q=0.001, identity;q=0", "gzip")


@case("encoding.precompressed-for-wildcard", "project rule: precompressed files")
def _(probe: Probe) -> None:
    negotiate(probe, "*, br;q=0, zstd;q=0", "gzip")


@case("encoding.precompressed-older-is-ignored", "project rule: precompressed files")
def _(probe: Probe) -> None:
    target = probe.write_file("a.js", COMPRESSIBLE, MTIME * 10**9)
    probe.write_file("a.js.gz", compress_gzip(b"the previous build"), (MTIME - 60) * 10**9)
    probe.wait_for_invalidation()
    probe.get(target, "Accept-Encoding: gzip").expect_content(COMPRESSIBLE)


@case("encoding.precompressed-outside-is-ignored", "project rule: symlinks")
def _(probe: Probe) -> None:
    response = probe.get("/precompressed/guarded.js", "Accept-Encoding: gzip")
    if response.status not in (403, 404):
        response.expect_content(COMPRESSIBLE)


@case("encoding.none-unless-asked", "project rule: precompressed files")
def _(probe: Probe) -> None:
    for target in (PRECOMPRESSED, PLAIN):
        probe.get(target, "Accept-Encoding: gzip")
        response = probe.get(target).expect(200, body=probe.read_file(target))
        response.check(response.coding == "identity", "no content coding")


@case_with_rows(
    "encoding.accept-nothing",
    "RFC 9110 12.5.3",
    {
        "empty": [""],
        "unknown-only": ["compress, mystery"],
        "q-zero": ["gzip;q=0", "gzip; q=0.000, br ;q=0.0, zstd;q=0", "identity, *;q=0"],
    },
)
def _(probe: Probe, values: list[str]) -> None:
    for value in values:
        negotiate(probe, value, "identity")


@case("encoding.accept-highest-q", "RFC 9110 12.5.3")
def _(probe: Probe) -> None:
    for value in ("br;q=0.1, zstd;q=0.2, gzip;q=0.9", "gzip, br;q=0.999"):
        response = probe.get(PRECOMPRESSED, f"Accept-Encoding: {value}")
        response.check(response.coding in ("gzip", "identity"), "gzip, or no coding")
        response.expect_content(COMPRESSIBLE)


@case_with_rows(
    "encoding.dynamic-gzip",
    "project rule: on the fly",
    {
        "common-types": [f"/plain/a.{ext}" for ext in ("html", "css", "js", "json", "svg")],
        "exactly-1kib": ["/plain/1024.txt"],
        "long-file": ["/plain/long.txt"],
    },
)
def _(probe: Probe, targets: list[str]) -> None:
    for target in targets:
        response = probe.wait_for_gzip(target, probe.read_file(target))
        response.check(len(response.body) < len(probe.read_file(target)), "fewer bytes than the file")


@case("encoding.dynamic-q-zero", "RFC 9110 12.5.3")
def _(probe: Probe) -> None:
    probe.wait_for_gzip(PLAIN, probe.read_file(PLAIN))
    probe.get(PLAIN, "Accept-Encoding: gzip;q=0").expect(200, body=probe.read_file(PLAIN))


SOURCES = {"precompressed": PRECOMPRESSED, "dynamic": PLAIN}


@case_with_rows("encoding.vary", "RFC 9110 12.5.5", SOURCES)
def _(probe: Probe, target: str) -> None:
    for response in get_identity_and_gzip(probe, target):
        expect_vary(response)


@case_with_rows("encoding.etag-per-coding", "RFC 9110 8.8.3.3", SOURCES)
def _(probe: Probe, target: str) -> None:
    responses = list(get_identity_and_gzip(probe, target))
    if target == PRECOMPRESSED:
        responses += [probe.get(target, f"Accept-Encoding: {coding}") for coding in ("br", "zstd")]
    seen: dict[str, str] = {}
    for response in responses:
        owner = seen.setdefault(response.etag, response.coding)
        response.check(owner == response.coding, f"an ETag other than that of {owner}")


@case_per_row("encoding.revalidate-", "RFC 9110 13.1.2, 15.4.5", SOURCES)
def _(probe: Probe, target: str) -> None:
    etag = get_identity_and_gzip(probe, target)[1].etag
    response = probe.get(target, "Accept-Encoding: gzip", f"If-None-Match: {etag}").expect(304)
    response.check(response.etag == etag, f"ETag: {etag}")
    expect_vary(response)


@case_per_row("encoding.head-matches-get-", "RFC 9110 9.3.2", SOURCES)
def _(probe: Probe, target: str) -> None:
    compressed = get_identity_and_gzip(probe, target)[1]
    head = probe.head(target, "Accept-Encoding: gzip").expect(200)
    for name in ("Content-Encoding", "Content-Type", "ETag"):
        head.check(head.get_header(name) == compressed.get_header(name), f"{name}: {compressed.get_header(name)}")
    length = str(len(compressed.body))
    head.check(head.get_header("Content-Length") in (None, length), f"length {length} or none")


@case_with_rows("encoding.with-range", "project rule: ranges and codings", SOURCES)
def _(probe: Probe, target: str) -> None:
    plain, compressed = get_identity_and_gzip(probe, target)
    response = probe.get(target, "Accept-Encoding: gzip", "Range: bytes=10-39")
    if response.status == 200:
        response.expect_content(plain.body)
        return
    full_response = plain if response.coding == "identity" else compressed
    response.check(response.coding == full_response.coding, "gzip or no content coding")
    response.check(get_verified_spans(response, full_response.body) == [(10, 39)], "bytes 10-39")
    response.check(response.get_header("ETag") == full_response.get_header("ETag"), f"the {full_response.coding} ETag")
