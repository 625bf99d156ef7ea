"""Virtual hosts, rules, compression, listings and explain."""

import gzip
import json
import os
import random
from urllib.parse import quote_from_bytes

import brotli
import pytest
import zstandard
from harness import (
    create_certificate,
    create_empty_files,
    over_every_protocol,
    run_command,
    run_prws,
    wait_for_invalidation,
    wait_until,
    write_files,
)

TEXT = "".join(f"line {n}\n" for n in range(20_000)).encode()
DECODERS = {"gzip": gzip.decompress, "br": brotli.decompress, "zstd": zstandard.ZstdDecompressor().decompress}
NAVIGATION = {"accept": "text/html,*/*;q=0.8", "sec_fetch_mode": "navigate"}


def test_host_header_selects_the_site(serve_config, temp_directory):
    write_files(temp_directory, {f"{name}/index.html": name for name in ("exact", "wild", "deeper")})
    server = serve_config("""
        root = "root"
        headers.X-All = "yes"
        sites."a.example".root = "exact"
        sites.wild = { root = "wild", hosts = ["*.example", "[::1]"] }
        sites.deeper = { root = "deeper", hosts = "*.b.example" }
        sites."old.test".redirects."/*" = "https://a.example/*"
    """)
    hosts = {
        "a.example": b"exact",
        "A.Example.:80": b"exact",
        "x.a.example": b"wild",
        "b.example": b"wild",
        "[::1]:1": b"wild",
    }
    hosts |= {"x.y.b.example": b"deeper", "example": b"<title>home</title>\n"}
    assert {host: server.get("/", host=host).body for host in hosts} == hosts
    assert server.get("http://a.example/", host="b.example").body == b"exact"
    assert server.get("/", host="a.example").headers["X-All"] == "yes"
    assert server.get("/a%20b?c", host="old.test").headers["Location"] == "https://a.example/a%20b?c"


@over_every_protocol
def test_docs_site_example(serve_example_config, root):
    write_files(root, {"about.html": "about", "404.html": "lost", "blog.html": "blog", "blog/post.html": "post"})
    write_files(root, {"both.html": "page", "both/index.html": "index"})
    server = serve_example_config("docs-site.toml")
    assert [server.get(path).body for path in ("/about", "/blog", "/blog/post")] == [b"about", b"blog", b"post"]
    assert server.get("/both").headers["Location"] == "/both/"
    for path in ("/absent", "/about/", "/.env"):
        response = server.get(path, if_none_match="*", range="bytes=0-1")
        assert (response.status, response.body, response.headers["ETag"]) == (404, b"lost", None)
        assert response.headers["Content-Type"] == "text/html; charset=utf-8"
    for path in ("/about", "/absent"):
        headers = server.get(path).headers
        assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-cache", "nosniff")
    response = server.get("/latest/a/b.html?x=1")
    assert (response.status, response.headers["Location"]) == (302, "/3.0/a/b.html?x=1")
    write_files(root, {"404.html": "still lost"})
    wait_for_invalidation()
    assert server.get("/absent").body == b"still lost"


@over_every_protocol
def test_spa_example(serve_example_config, root):
    write_files(root, {"assets/app-1a2b.js": "app"})
    server = serve_example_config("spa.toml")
    for path in ("/users/7", "/users/a.b", "/assets/"):
        response = server.get(path, **NAVIGATION)
        assert (response.status, response.body, response.headers["Cache-Control"]) == (
            200,
            b"<title>home</title>\n",
            "no-cache",
        )
        assert "Sec-Fetch-Mode" in response.headers["Vary"]
    assert server.get("/users/7", if_none_match=response.headers["ETag"], **NAVIGATION).status == 304
    assert server.get("/.git/config", **NAVIGATION).status == 404
    assert "immutable" in server.get("/assets/app-1a2b.js").headers["Cache-Control"]
    missing = server.get("/assets/app-old.js", accept="*/*", sec_fetch_mode="no-cors")
    assert (missing.status, missing.headers["Cache-Control"]) == (404, "no-cache")


@over_every_protocol
def test_headers_merge_and_apply_to_error_responses(serve_config, root):
    write_files(root, {"a/b.js": "b", "denied.html": "go away", "a.custom": ""})
    server = serve_config("""
        root = "root"
        headers = { X-One = "site", X-Two = "site", server = "" }
        error_pages.403 = "/denied.html"
        types.CUSTOM = "text/x-custom"
        paths."/a/*".headers.x-two = "directory"
        paths."*.js".headers.X-Three = "script"
        paths."/closed".deny = "127.0.0.0/8"
    """)
    for response in (server.get("/a/b.js"), server.get("/a/absent.js"), server.get("/a/b.js", range="bytes=9-")):
        assert [response.headers.get_all(name) for name in ("X-One", "X-Two", "X-Three", "Server")] == [
            ["site"],
            ["directory"],
            ["script"],
            None,
        ]
    assert server.get("/a.custom").headers["Content-Type"] == "text/x-custom"
    assert server.get("/a.custom").headers["X-Two"] == "site"
    assert (server.get("/closed/x").status, server.get("/closed/x").body) == (403, b"go away")


def test_redirects_keep_their_configured_target(serve):
    server = serve('redirects."/old/*"=/*', 'redirects."/page"=308 /new?a=1#top')
    for path in ("/old//evil.example", "/old/%2Fevil.example", "/old/%5Cevil.example"):
        assert server.get(path).headers["Location"] in ("/evil.example", "/%5Cevil.example")
    assert server.get("/page?b=2").headers["Location"] == "/new?a=1#top"
    assert [server.get(path).headers["Location"] for path in ("/old", "/old/", "/old/a/")] == ["/", "/", "/a/"]
    assert server.get("/page/below").status == 404


def test_mounts_and_symlink_targets(serve_config, temp_directory, root):
    write_files(temp_directory, {"files/a.txt": "mounted", "shared/b.txt": "shared", "shared-not/c.txt": "secret"})
    (root / "b.txt").symlink_to("../shared/b.txt")
    (root / "c.txt").symlink_to("../shared-not/c.txt")
    (root / "up").symlink_to("..")
    server = serve_config('root = "root"\nmounts."/dl/" = "files"\nsymlink_targets = "shared"')
    assert [server.get(path).body for path in ("/dl/a.txt", "/b.txt")] == [b"mounted", b"shared"]
    assert server.get("/dl").headers["Location"] == "/dl/"
    for path in ("/c.txt", "/dla.txt", "/dl../shared/b.txt", "/dl/../shared/b.txt", "/up/root/hello.txt"):
        assert server.get(path).status == 404


@over_every_protocol
def test_cors(serve):
    server = serve("cors=https://app.example", 'paths."/index.html".cors=*')
    allowed = server.get("/hello.txt", origin="https://app.example").headers
    assert (allowed["Access-Control-Allow-Origin"], allowed["Vary"]) == ("https://app.example", "Origin")
    other = server.get("/hello.txt", origin="https://app.example.evil.test").headers
    assert (other["Access-Control-Allow-Origin"], other["Vary"]) == (None, "Origin")
    assert server.get("/").headers.get_all("Access-Control-Allow-Origin") == ["*"]
    preflight_headers = {"access_control_request_method": "GET", "access_control_request_headers": "range, x-a"}
    preflight = server.get("/hello.txt", "OPTIONS", origin="https://app.example", **preflight_headers)
    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "range, x-a")


@pytest.mark.concurrent
@pytest.mark.parametrize("coding", DECODERS)
@over_every_protocol
def test_text_is_compressed_once_without_blocking_requests(serve, root, coding):
    write_files(root, {"a.txt": TEXT})
    server = serve()
    plain = server.get("/a.txt", accept_encoding=coding)
    assert (plain.body, plain.headers["Vary"]) == (TEXT, "Accept-Encoding")
    wait_until(lambda: server.get("/a.txt", accept_encoding=coding).headers["Content-Encoding"] == coding)
    assert server.get("/a.txt", accept_encoding=coding, if_none_match=plain.headers["ETag"]).status == 304
    server.ctl("reload")
    compressed = server.get("/a.txt", accept_encoding=coding)
    assert DECODERS[coding](compressed.body) == TEXT and compressed.headers["ETag"] != plain.headers["ETag"]
    assert server.get_stat("compressions") == 1


def test_incompressible_file_is_compressed_only_once(serve, root):
    write_files(root, {"noise.txt": random.randbytes(5000), "a.png": TEXT})
    server = serve()
    server.get("/noise.txt", accept_encoding="gzip")
    wait_until(lambda: server.get_stat("compressions"))
    for path in ("/noise.txt", "/a.png") * 3:
        assert server.get(path, accept_encoding="gzip").headers["Content-Encoding"] is None
    assert server.get_stat("compressions") == 1


@pytest.mark.parametrize(
    "tool, coding, suffix", [("gzip", "gzip", ".gz"), ("brotli", "br", ".br"), ("zstd", "zstd", ".zst")]
)
def test_precompressed_files_from_standard_tools_are_served(serve, root, tool, coding, suffix):
    write_files(root, {"index.html": TEXT})
    os.utime(root / "index.html", ns=(1_700_000_000_500_000_000,) * 2)
    run_command(tool, "-k", root / "index.html")
    response = serve().get("/", accept_encoding="gzip, br, zstd")
    assert (response.headers["Content-Encoding"], response.body) == (
        coding,
        (root / f"index.html{suffix}").read_bytes(),
    )


@over_every_protocol
def test_many_ranges_of_a_large_file(serve, root):
    write_files(root, {"big.bin": (content := random.randbytes(20 << 20))})
    spans = [(first, first + random.choice([0, 40_000, 300_000])) for first in range(19 << 20, 0, -(1 << 20))]
    server = serve()
    response = server.get("/big.bin", range="bytes=" + ",".join(f"{first}-{last}" for first, last in spans))
    boundary = response.headers.get_param("boundary").encode()
    parts = [part.partition(b"\r\n\r\n")[2][:-2] for part in response.body.split(b"--" + boundary)[1:-1]]
    assert parts == [content[first : last + 1] for first, last in spans]
    assert server.get("/big.bin", range="bytes=" + ",".join(f"{2 * n}-{2 * n}" for n in range(65))).status == 200


def test_listing_escapes_names_and_omits_hidden_files(serve_example_config, root, temp_directory):
    names = [b"<script>x<.txt", b'a"b&c.txt', b"javascript:x", b"line\nbreak", b"\xff\xfe", b"v10", b"v9"]
    write_files(root / "d", {os.fsdecode(name): name for name in names} | {".hidden": "", "sub/a": ""})
    (root / "d/out").symlink_to(temp_directory)
    os.mkfifo(root / "d/pipe")
    server = serve_example_config("mirror.toml")
    page = server.get("/d/").body
    assert b"<script>x" not in page and b'href="javascript:' not in page and b".hidden" not in page
    items = json.loads(server.get("/d/", accept="application/json").body)
    assert items == json.loads(server.get("/d/?format=json").body)
    assert (items[0]["url"], items[0]["type"]) == ("sub/", "directory")
    assert sorted(server.get("/d/" + item["url"]).body for item in items[1:]) == sorted(names)
    assert [item["name"] for item in items if item["name"][0] == "v"] == ["v9", "v10"]
    assert server.get("/d/" + quote_from_bytes(b"\xff\xfe")).body == b"\xff\xfe"
    write_files(root, {"d/new.txt": ""})
    wait_for_invalidation()
    assert b"new.txt" in server.get("/d/").body


def test_large_listing_is_generated_in_the_file_stage(serve, root):
    create_empty_files(root / "d", map(str, range(100_000)))
    server = serve("--list")
    with server.connect() as sock:
        sock.sendall(b"GET /d/ HTTP/1.0\r\n\r\n")
        wait_until(lambda: server.get_stat("cache_loads"))
        assert server.get("/hello.txt").status == 200
        assert sock.makefile("rb").read().count(b"<tr data-size") == 100_000
    busy = {stage["name"]: stage["work"]["busy"] for stage in server.ctl("sample")["stages"]}
    assert max(busy, key=busy.get) == "file"


@pytest.mark.parametrize(
    "url, expected_texts",
    [
        ("/about", ["site    default", "rules   /about", "root/about.html", "200 OK"]),
        ("http://b.example/hello.txt", ["site    b.example", "200 OK"]),
        ("/.env", ["begins with a dot", "404 Not Found"]),
        ("/out", ["is outside the root and not in symlink_targets", "prws.toml", "404 Not Found"]),
        ("/closed", ["rejects 127.0.0.1", "403 Forbidden"]),
        ("/empty/", ["no index file"]),
        ("/../x", ["leaves the root", "400 Bad Request"]),
    ],
)
def test_explain_agrees_with_the_server(serve_config, temp_directory, root, url, expected_texts):
    write_files(root, {"about.html": "about", ".env": "", "empty/a": ""})
    (root / "out").symlink_to("../prws.toml")
    server = serve_config("""
        root = "root"
        sites."b.example".root = "root"
        paths."/about".headers.X-Note = "hi"
        paths."/closed".allow = "192.0.2.0/24"
    """)
    served = [f"{name}: {value}" for name, value in server.get(url).headers.items() if name != "Date"]
    for output in (
        run_prws("explain", url, "-c", temp_directory / "prws.toml"),
        run_prws("explain", url, env=server.environment),
    ):
        assert all(text in output.stdout for text in expected_texts + served), output.stdout


def test_explain_needs_no_log_or_certificate(root, temp_directory):
    cert, key = create_certificate(temp_directory, days=-1)
    settings = [
        f"root={root}",
        "log.access=/absent/log",
        "tls.listen=127.0.0.1:0",
        f"tls.cert={cert}",
        f"tls.key={key}",
    ]
    assert "200 OK" in run_prws("explain", "/hello.txt", *(f"--set={setting}" for setting in settings)).stdout


def test_explain_reports_the_unsearchable_directory(root):
    write_files(root, {"a/b/c.txt": ""})
    (root / "a").chmod(0)
    user = ["--set", "user=nobody"] if os.geteuid() == 0 else []
    output = run_prws("explain", "/a/b/c.txt", "--set", f"root={root}", *user).stdout
    (root / "a").chmod(0o755)
    assert f"the directory {root}/a/\n" in output and "403 Forbidden" in output
