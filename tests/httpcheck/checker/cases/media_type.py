"""type: Content-Type from the extension."""

from __future__ import annotations

import re

from .. import Probe, case, case_per_row, case_with_rows

JAVASCRIPT = ("text/javascript", "application/javascript")


@case_with_rows(
    "type.text",
    "project rule: text types carry charset=utf-8",
    {
        "html": ("a.html", ("text/html",)),
        "css": ("a.css", ("text/css",)),
        "js": ("a.js", JAVASCRIPT),
        "mjs": ("a.mjs", JAVASCRIPT),
        "txt": ("a.txt", ("text/plain",)),
    },
)
def _(probe: Probe, row: tuple[str, tuple[str, ...]]) -> None:
    name, types = row
    response = probe.get(f"/types/{name}").expect(200)
    response.check(response.media_type in types, " or ".join(types))
    charset = re.search(r';\s*charset=("?)utf-8\1$', response.require_header("Content-Type"), re.I)
    response.check(charset, "charset=utf-8")


@case_with_rows(
    "type.structured",
    "project rule: registered media types",
    {
        "json": ("json", "application/json"),
        "svg": ("svg", "image/svg+xml"),
        "webmanifest": ("webmanifest", "application/manifest+json"),
    },
)
def _(probe: Probe, row: tuple[str, str]) -> None:
    # These formats fix their own encoding, so a charset is optional.
    response = probe.get(f"/types/a.{row[0]}").expect(200)
    response.check(response.media_type == row[1], row[1])


@case_with_rows(
    "type.binary",
    "project rule: registered media types",
    {
        "wasm": "application/wasm",
        "woff2": "font/woff2",
        "webp": "image/webp",
        "avif": "image/avif",
        "mp4": "video/mp4",
    },
)
def _(probe: Probe, expected: str) -> None:
    response = probe.get(f"/types/a.{expected.partition('/')[2]}").expect(200)
    response.check(response.get_header("Content-Type") == expected, f"{expected} with no parameter")


@case_per_row(
    "type.",
    "project rule: registered media types",
    {
        "upper-case-extension": "UPPER.CSS",
        "last-extension-counts": "app.min.v2.css?as=.html",
    },
)
def _(probe: Probe, name: str) -> None:
    response = probe.get(f"/types/{name}").expect(200)
    response.check(response.media_type == "text/css", "text/css")


@case("type.unknown", "RFC 9110 8.3")
def _(probe: Probe) -> None:
    response = probe.get("/types/a.unheardof").expect(200)
    response.check(response.media_type in ("application/octet-stream", ""), "octet-stream or none")
