"""path: from a request target to a file."""

from __future__ import annotations

import os
from contextlib import suppress
from urllib.parse import quote, unquote

from .. import Probe, case, case_with_rows
from ..probe import REDIRECTS
from ..site import HELLO, HUGE_MARKERS, HUGE_SIZE, OUTSIDE_DIRECTORY, get_store_directory

REJECTION_STATUSES = (400, 403, 404)


def expect_rejected(probe: Probe, target: str) -> None:
    """`target` is rejected, directly or after a redirect that normalises it."""
    response = probe.get(target)
    if response.status in REDIRECTS:
        response = probe.get(probe.get_redirect_url(response, target).path)
    response.expect(*REJECTION_STATUSES)


@case("path.index", "project rule: index.html")
def _(probe: Probe) -> None:
    for target in ("/", "/docs/"):
        response = probe.get(target).expect(200, body=probe.read_file(target + "index.html"))
        response.check(response.media_type == "text/html", "Content-Type: text/html")


@case("path.no-listing", "project rule: listings off")
def _(probe: Probe) -> None:
    probe.get("/bare/").expect(403, 404)


@case("path.absent", "RFC 9110 15.5.5")
def _(probe: Probe) -> None:
    for target in ("/absent.txt", "/absent/", "/docs/absent"):
        probe.get(target).expect(404)


@case("path.file-with-trailing-slash", "project rule: a file is not a directory")
def _(probe: Probe) -> None:
    for target in ("/hello.txt/", "/hello.txt/more"):
        probe.get(target).expect(404)


@case_with_rows(
    "path.percent-decoding",
    "RFC 9110 4.2.3, RFC 3986 2.1",
    {
        "needlessly-encoded": ("%61%20b%2Etxt", "a b.txt"),
        "utf8": (quote("café-日本.txt"), "café-日本.txt"),
        "space": ("a%20b.txt", "a b.txt"),
        "plus": ("a+b.txt", "a+b.txt"),
        "percent": ("100%25.txt", "100%.txt"),
        "decoded-once": ("%2541.txt", "%41.txt"),
        "question-mark": ("why%3F.txt", "why?.txt"),
        "hash": ("no%231.txt", "no#1.txt"),
    },
)
def _(probe: Probe, row: tuple[str, str]) -> None:
    probe.get("/names/" + row[0]).expect(200, body=row[1].encode())


@case("path.query-ignored", "RFC 9110 4.2.1")
def _(probe: Probe) -> None:
    for query in ("", "v=1&w=2", "a=/../.env?b", "x.css"):
        probe.get(f"/hello.txt?{query}").expect(200, body=HELLO)
    probe.get("/docs/?a=b").expect(200, body=probe.read_file("docs/index.html"))


@case("path.broken-escape", "RFC 9112 3.2, RFC 3986 2.1")
def _(probe: Probe) -> None:
    for target in ("/hello.txt%", "/hello.txt%2", "/hello%zz.txt"):
        expect_rejected(probe, target)


@case("path.nul", "project rule: stay in the root")
def _(probe: Probe) -> None:
    for target in ("/hello.txt%00", "/hello.txt%00.html", "/%00"):
        expect_rejected(probe, target)


@case_with_rows(
    "path.escape-by-dots",
    "project rule: stay in the root",
    {
        "dot-segments": ["/../", "/docs/../../", "/./../", "//../", "/.well-known/../../"],
        "encoded-dots": ["/%2e%2e/", "/.%2E/", "/docs/%2e%2e/%2e%2e/", "/%252e%252e/"],
        "encoded-slash": ["/..%2f", "/%2e%2e%2F", "/docs%2f..%2f..%2f", "/..%5c"],
    },
)
def _(probe: Probe, traversals: list[str]) -> None:
    # One level above the real root, and one level above the root symlink.
    for tail in (OUTSIDE_DIRECTORY, f"{quote(get_store_directory(probe.root).name)}/{OUTSIDE_DIRECTORY}"):
        for traversal in traversals:
            expect_rejected(probe, f"{traversal}{tail}/secret.txt")


@case("path.escape-absolute", "project rule: stay in the root")
def _(probe: Probe) -> None:
    secret = quote(str(get_store_directory(probe.root) / OUTSIDE_DIRECTORY / "secret.txt"))
    for target in ("/" + secret, "/%2f" + secret[1:]):
        expect_rejected(probe, target)


@case_with_rows(
    "path.normalising",
    "RFC 9110 4.2.3",
    {
        "inner-dot-segments": ["/docs/./page.txt", "/bare/../docs/page.txt"],
        "double-slashes": ["/docs//page.txt", "//docs/page.txt"],
    },
)
def _(probe: Probe, targets: list[str]) -> None:
    # Normalising is optional, but must not arrive at another file.
    for target in targets:
        response = probe.get(target)
        if response.status in REDIRECTS:
            response = probe.get(probe.get_redirect_url(response, target).path)
        if response.status not in REJECTION_STATUSES:
            response.expect(200, body=probe.read_file("docs/page.txt"))


@case("path.over-long-name", "RFC 9110 15.5.5, 15.5.15")
def _(probe: Probe) -> None:
    for target in ("/" + "n" * 300, "/d" * 2500):
        probe.get(target).expect(414, *REJECTION_STATUSES)


@case_with_rows(
    "path.redirect-to-slash",
    "project rule: directory redirect",
    {
        "adds-slash": ("/docs", ""),
        "keeps-query": ("/docs", "a=1&b=%2F%20c"),
        "encodes-name": ("/a b é", ""),
        "encodes-delimiters": ("/q?#%", "a=1"),
    },
)
def _(probe: Probe, row: tuple[str, str]) -> None:
    name, query = row
    target = quote(name) + ("?" + query if query else "")
    response = probe.get(target)
    url = probe.get_redirect_url(response, target)
    expected = (name + "/", query, "")
    response.check((unquote(url.path), url.query, url.fragment) == expected, f"Location to {expected}")
    probe.get(url.path).expect(200, body=probe.read_file(name + "/index.html"))


@case("path.redirect-stays-on-site", "project rule: directory redirect")
def _(probe: Probe) -> None:
    for start in ("//", "///", "/%2f", "/.//", "/docs/..//", "/%5c", "/\\"):
        for target in (f"{start}offsite.example", f"{start}offsite.example/../docs"):
            response = probe.get(target).expect(*REDIRECTS, *REJECTION_STATUSES)
            if response.status in REDIRECTS:
                probe.get_redirect_url(response, target)


@case("path.redirect-no-header-break", "project rule: directory redirect")
def _(probe: Probe) -> None:
    for target in ("/line%0D%0AX-Split:%201", "/docs?%0D%0AX-Split:%201"):
        response = probe.get(target).expect(*REDIRECTS, *REJECTION_STATUSES)
        response.check(response.get_header("X-Split") is None, "no X-Split header")
        if response.status in REDIRECTS:
            probe.get_redirect_url(response, target)


@case_with_rows(
    "path.dot-names-hidden",
    "project rule: dot names",
    {
        "plain": ["/.env", "/docs/.draft.txt", "/.git/config", "/.git/", "/.git"],
        "encoded": ["/%2eenv", "/%2Egit/config", "/docs/%2edraft.txt"],
        "near-well-known": ["/.well-known/.key", "/.well-known-not/a.txt"],
    },
)
def _(probe: Probe, targets: list[str]) -> None:
    for target in targets:
        probe.get(target).expect(404)


@case("path.dot-names-hidden-by-indirect-path", "project rule: dot names")
def _(probe: Probe) -> None:
    for target in ("/.well-known/../.env", "//.env", "/docs%2f.draft.txt"):
        expect_rejected(probe, target)


@case("path.dot-well-known-served", "project rule: dot names")
def _(probe: Probe) -> None:
    probe.get("/.well-known/security.txt").expect(200, body=probe.read_file(".well-known/security.txt"))


@case_with_rows(
    "path.symlink-inside",
    "project rule: symlinks",
    {
        "file": ("/links/file.txt", "hello.txt"),
        "directory": ("/links/dir/page.txt", "docs/page.txt"),
        "absolute": ("/links/absolute.txt", "hello.txt"),
    },
)
def _(probe: Probe, row: tuple[str, str]) -> None:
    probe.get(row[0]).expect(200, body=probe.read_file(row[1]))


@case_with_rows(
    "path.symlink-outside",
    "project rule: symlinks",
    {
        "file": ["/links/out.txt", "/links/out-absolute.txt"],
        "directory": ["/links/out-dir/secret.txt"],
        "index": ["/links/out-index/"],
    },
)
def _(probe: Probe, targets: list[str]) -> None:
    for target in targets:
        probe.get(target).expect(403, 404)


@case("path.symlink-dangling", "project rule: symlinks")
def _(probe: Probe) -> None:
    for target in ("/links/dangling", "/links/loop"):
        probe.get(target).expect(403, 404)


@case("path.fifo", "project rule: regular files only")
def _(probe: Probe) -> None:
    fifo = probe.path("pipe.txt")
    os.mkfifo(fifo)
    probe.wait_for_invalidation()
    try:
        probe.get(f"{probe.base}/pipe.txt").expect(403, 404)
    finally:
        with suppress(OSError):  # frees a server that is stuck opening it
            os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))


@case("path.empty-file", "RFC 9110 8.6")
def _(probe: Probe) -> None:
    probe.get("/empty.txt").expect(200, body=b"")
    probe.get("/empty.txt", "Accept-Encoding: gzip").expect_content(b"")


@case("path.above-4gib", "RFC 9110 8.6, 14.1.2")
def _(probe: Probe) -> None:
    head = probe.head("/huge.bin").expect(200)
    head.check(head.get_header("Content-Length") in (None, str(HUGE_SIZE)), f"length {HUGE_SIZE}")
    for first, marker in HUGE_MARKERS.items():
        span = f"{first}-{first + len(marker) - 1}"
        response = probe.get("/huge.bin", f"Range: bytes={span}").expect(206, body=marker)
        expected = f"bytes {span}/{HUGE_SIZE}"
        response.check(response.get_header("Content-Range") == expected, f"Content-Range: {expected}")
