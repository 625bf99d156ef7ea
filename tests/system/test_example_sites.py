"""The configs of conf/ that name a deployment's files, and three of them beside their originals in conf/nginx/.

Each `differences` argument is a known difference from nginx, which docs/migrating.md describes.
"""

import contextlib
import json
import random
import re
import time

import pytest
from example_sites import create_deployment_files, read_relocated_config, reserve_port, run_nginx
from harness import run_prws, write_files
from nginx_comparison import (
    BUILT_IN_PAGE,
    HOST,
    SitePair,
    describe_page_difference,
    format_content,
    open_client,
    send_request,
)
from routing_helpers import INVALID_CREDENTIALS, TRUSTED_CLIENT, VALID_CREDENTIALS, assert_logged_targets
from upstreams import build_response

pytest_plugins = ["upstream_fixtures"]

MIB = 1 << 20
COMPANY_FILES = """index.html about.html blog/index.html blog/2024/launch.html press/kit.html press/logo.png
    assets/site.css intranet/index.html 404.html 410.html maintenance.html empty/a.txt dump.sql .git/config
    .well-known/security.txt"""
APP_FILES = "index.html assets/app-1a2b.js assets/app-1a2b.js.map manifest.json"
MIRROR_FILES = "README.txt releases/4.2/tool.tar.gz releases/4.2/docs/a.txt iso/small.iso staging/next.tar.gz .trace"
FILES_BY_ROOT = {
    "company": COMPANY_FILES,
    "app/current": APP_FILES,
    "mirror": MIRROR_FILES,
    "example/current/public": "unavailable.html",
}


# The table of media types, and which of them get a charset.
CSS_TYPE = {"Content-Type": ("text/css", "text/css; charset=utf-8")}
SCRIPT_TYPE = {"Content-Type": ("application/javascript; charset=utf-8", "text/javascript; charset=utf-8")}
GZIP_TYPE = {"Content-Type": ("application/octet-stream", "application/gzip")}
ISO_TYPE = {"Content-Type": ("application/octet-stream", "application/x-iso9660-image")}
# nginx has a separate server block for plain HTTP, and a location with an add_header inherits no other.
FRAME_HEADER = {"X-Frame-Options": (None, "SAMEORIGIN")}
INHERITED_HEADERS = FRAME_HEADER | {"Strict-Transport-Security": (None, "max-age=31536000")}
RETRY_HEADER = {"Retry-After": (None, "1")}


def describe_request(request):
    """Responds with what the upstream received, so that the comparison of the bodies covers it."""
    names = ("Host", "X-Forwarded-For", "X-Forwarded-Proto")
    description = [request.method, request.target, request.read_body().decode(), *map(request.headers.get, names)]
    request.send_bytes(build_response(json.dumps(description).encode(), content_type="application/json"))


@pytest.fixture
def deployment(temp_directory):
    """The directory that takes the place of / in the configs."""
    create_deployment_files(temp_directory)
    for root, names in FILES_BY_ROOT.items():
        write_files(temp_directory / "srv" / root, {name: format_content(name) for name in names.split()})
    return temp_directory


@pytest.fixture
def start_pair(serve_config, deployment, upstream, protocol):
    upstream.handler = describe_request
    with contextlib.ExitStack() as stack:

        def start_pair(name):
            nginx_config = read_relocated_config(f"nginx/{name}.conf", deployment, upstream.address)
            nginx = stack.enter_context(run_nginx(nginx_config, deployment / "nginx", protocol))
            prws_config = read_relocated_config(f"{name}.toml", deployment, upstream.address)
            with reserve_port() as tls_port:  # https_redirect = true needs a port other than 0
                prws = serve_config(prws_config, *[f"--set=tls.listen=127.0.0.1:{tls_port}"] * (protocol != "http"))
            return SitePair(nginx, prws, deployment)

        yield start_pair


def compare_satisfy_any(pair, target, differences=None):
    pair.compare(target, 200, differences, source=TRUSTED_CLIENT)
    pair.compare(target, 200, differences, authorization=VALID_CREDENTIALS)
    pair.compare(target, 401, authorization=INVALID_CREDENTIALS)
    pair.compare(target, 401)


def assert_burst_of_five(endpoint, target):
    statuses = [send_request(endpoint, target, source="127.0.4.1").status for _ in range(15)]
    assert statuses[:5] == [200] * 5 and set(statuses) == {200, 429}
    assert send_request(endpoint, target, source="127.0.4.2").status == 200


def assert_logs(pair, name, expected_targets):
    for server_name in ("nginx", "prws"):
        assert_logged_targets(pair.directory / "var/log" / server_name / name, expected_targets)


@pytest.mark.parametrize("name", ["company", "mirror", "spa"])
def test_example_config_is_valid(deployment, name):
    write_files(deployment, {"prws.toml": read_relocated_config(f"{name}.toml", deployment)})
    assert run_prws("check", "-c", deployment / "prws.toml").stdout.endswith(": ok\n")


def test_production_config_is_valid(deployment):
    write_files(deployment, {"prws.toml": read_relocated_config("production.toml", deployment)})
    result = run_prws("check", "-c", deployment / "prws.toml", "--set", "acme.directory=https://127.0.0.1:1/dir")
    assert result.stdout.endswith(": ok\n")


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["https", "h2"])
def test_company_site_matches_nginx(start_pair):
    pair = start_pair("company")
    pair.compare("/assets/site.css", 200, CSS_TYPE)
    pair.compare("/about", 200)
    assert_logs(pair, "company.log", ["/about"])
    for target in ("/", "/about.html", "/blog/", "/de/press/kit", "/en/press/logo.png", "/.well-known/security.txt"):
        pair.compare(target, 200)
    for target in ("/blog", "/news/2024/launch.html?ref=a", "/index.php?x=1&page=about", "/index.php?page=a/b"):
        pair.compare(target, 301)
    pair.compare("/about?a=1", 301, FRAME_HEADER, is_plain=True)
    pair.compare("/about?a=1", 301, host=f"www.{HOST}")
    pair.compare("/about?a=1", 301, host=f"www.{HOST}", is_plain=True)
    pair.compare("/news/2024/a%20b%C3%A9.html", 301)
    pair.compare("/jobs?ref=a", 302)
    pair.compare("/shop/cart", 410)
    for target in ("/missing", "/dump.sql", "/assets/missing.css"):
        pair.compare(target, 404)
    pair.compare("/about", 405, method="POST", body=b"a=1")
    pair.compare("/contact/send", 200, method="POST", body=b"a=1")
    compare_satisfy_any(pair, "/intranet/")
    pair.apply_to_both(assert_burst_of_five, "/contact/send")

    for target in ("/.git/config", "/empty/"):
        pair.compare(target, 403, describe_page_difference((403, BUILT_IN_PAGE), (404, "404.html")))
    pair.compare("/shop", 404, describe_page_difference((404, "404.html"), (410, "410.html")))
    pair.compare("/contact/send", 301, FRAME_HEADER | {"status": (301, 308)}, method="POST", body=b"a=1", is_plain=True)


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["https", "h2"])
def test_company_site_in_maintenance_matches_nginx(start_pair):
    pair = start_pair("company")
    (pair.directory / "srv/maintenance.flag").touch()
    pair.prws.ctl("maintenance on")
    for target in ("/", "/intranet/", "/news/2024/launch.html", "/contact/send"):
        pair.compare(target, 503, INHERITED_HEADERS)
    pair.compare("/assets/site.css", 200, CSS_TYPE)
    pair.compare("/", 200, source=TRUSTED_CLIENT)
    pair.compare("/", 301, FRAME_HEADER, is_plain=True)
    pair.compare("/", 301, host=f"www.{HOST}")
    page_difference = describe_page_difference((405, BUILT_IN_PAGE), (503, "maintenance.html"))
    pair.compare("/contact/send", 405, INHERITED_HEADERS | page_difference, method="POST", body=b"a=1")
    (pair.directory / "srv/maintenance.flag").unlink()
    pair.prws.ctl("maintenance off")
    pair.compare("/", 200)


@pytest.mark.full
def test_single_page_app_matches_nginx(start_pair, upstream):
    pair = start_pair("spa")
    pair.compare("/healthz", 200)
    pair.compare("/api/v2/items?page=2", 200)
    pair.compare("/", 200)
    assert_logs(pair, "api.log", ["/api/v2/items?page=2"])
    assert_logs(pair, "app.log", ["/"])
    for target in ("/users/7", "/share?item=a", "/manifest.json"):
        pair.compare(target, 200, accept="text/html")
    cache_control = {"Cache-Control": ("public, max-age=31536000, immutable", "max-age=31536000, immutable")}
    pair.compare("/assets/app-1a2b.js", 200, SCRIPT_TYPE | cache_control)
    pair.compare("/u/ann?tab=2", 301)
    pair.compare("/share?from=mail&item=42", 302)
    pair.compare("/assets/app-1a2b.js.map", 404)
    pair.compare("/api/latest/items/a%20b:copy?to=c%26d", 200, method="PUT", body=b"{}")
    pair.compare("/api/v1/items", 410, method="DELETE")
    compare_satisfy_any(pair, "/api/v2/admin/users")
    pair.compare("/api/latest/admin/users", 401)
    pair.apply_to_both(assert_burst_of_five, "/api/latest/login")

    with contextlib.ExitStack() as stack:
        for endpoint in (pair.nginx, pair.prws):
            stack.enter_context(open_client(endpoint)).send_request("/api/v2/exports/held")
            upstream.take_request()
        pair.compare("/api/v2/exports/next", 429, RETRY_HEADER)
        pair.compare("/api/v2/exports/next", 200, source=TRUSTED_CLIENT)

    pair.compare("/api/v2/items", 413, method="POST", content_length=MIB + 1)
    pair.compare("/users/7", 200, describe_page_difference((200, "index.html"), (404, BUILT_IN_PAGE)), accept="*/*")
    pair.compare("/assets/app-old.js", 404, accept="text/html")
    assert [response.status for response in pair.apply_to_both(send_request, "/api")] == [301, 200]
    bodies = [response.body for response in pair.apply_to_both(send_request, "/healthz/a")]
    assert bodies == [format_content("index.html"), b"ok"]
    upstream.stop_listening()
    pair.compare("/api/v2/items", 502)


@pytest.mark.full
def test_mirror_matches_nginx(start_pair):
    pair = start_pair("mirror")
    pair.compare("/iso/small.iso", 200, ISO_TYPE)
    pair.compare("/README.txt", 200)
    assert_logs(pair, "downloads.log", ["/iso/small.iso"])
    assert_logs(pair, "mirror.log", ["/README.txt"])
    for target in ("/robots.txt", "/latest/docs/a.txt"):
        pair.compare(target, 200)
    pair.compare("/latest/tool.tar.gz", 200, GZIP_TYPE)
    for target in ("/pub/iso/small.iso?a=1", "/releases/2.10/tool.tar.gz?a=1", "/releases", "/latest/docs"):
        pair.compare(target, 301)
    pair.compare("/download.php?lang=en&file=small.iso", 302)
    for target in ("/download.php?file=../a.iso", "/README", "/latest/missing"):
        pair.compare(target, 404)
    pair.compare("/nightly/a.tar.gz", 410)
    pair.compare("/README.txt", 206, range="bytes=3-8")
    pair.compare("/README.txt", 416, range="bytes=100-")
    pair.compare("/README.txt", 200, method="HEAD")
    pair.compare("/README.txt", 304, if_none_match="*")
    compare_satisfy_any(pair, "/staging/next.tar.gz", GZIP_TYPE)
    assert [response.status for response in pair.apply_to_both(send_request, "/.trace")] == [200, 404]

    def list_links(endpoint, target):
        return set(re.findall(r'<a href="(?:\./)?(\w[^"]*)"', send_request(endpoint, target).body.decode()))

    assert pair.apply_to_both(list_links, "/latest/") == [{"docs/", "tool.tar.gz"}] * 2
    nginx_links, prws_links = pair.apply_to_both(list_links, "/")
    assert nginx_links == prws_links | {"staging/"} and "staging/" not in prws_links


@pytest.mark.full
def test_mirror_limits_downloads_like_nginx(start_pair, deployment):
    content = random.Random(0).randbytes(MIB) * 21
    write_files(deployment, {"srv/mirror/iso/large.iso": content})
    pair = start_pair("mirror")

    def download_image(endpoint):
        start_time = time.monotonic()
        assert send_request(endpoint, "/iso/large.iso", source=TRUSTED_CLIENT).body == content
        return time.monotonic() - start_time

    # 11 MiB are limited to 5 MiB per second. nginx allows one second's bytes at once, and has a clock of whole seconds.
    nginx_seconds, prws_seconds = pair.apply_to_both(download_image)
    assert nginx_seconds >= 1 and prws_seconds >= 2

    with contextlib.ExitStack() as stack:
        for endpoint in (pair.nginx, pair.prws) * 2:
            client = stack.enter_context(open_client(endpoint, receive_buffer=4096))
            assert client.send_request("/iso/large.iso").read_head().status == 200
        pair.compare("/iso/small.iso", 503, RETRY_HEADER | {"status": (503, 429)})
        pair.compare("/README.txt", 200)
