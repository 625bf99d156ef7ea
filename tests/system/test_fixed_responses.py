"""The `respond` option."""

import pytest
from harness import run_prws, write_files
from response_caching import over_http1_and_http2
from routing_helpers import VALID_CREDENTIALS, assert_statuses, fetch, get_config_error, replace_config_text

pytest_plugins = ["routing_fixtures"]


@over_http1_and_http2
def test_fixed_response_replaces_the_backend_for_every_method(serve_backend, root, connect):
    write_files(root, {"shop/item.txt": "item", "shop/open.txt": "open", "410.html": "closed"})
    server = serve_backend("""
        error_pages.410 = "/410.html"
        paths."/healthz".respond = "200 ok  é"
        paths."/shop/".respond = 410
        paths."/shop/open.txt".respond = false
    """)
    client = connect(server)
    for method, body in (("GET", None), ("POST", b"a=1"), ("DELETE", None), ("OPTIONS", None)):
        response = client.fetch("/healthz", method, body)
        assert (response.status, response.body.decode()) == (200, "ok  é"), method
        assert response.headers["Content-Type"] == "text/plain; charset=utf-8"
        response = client.fetch("/shop/item.txt", method, body)
        assert (response.status, response.body) == (410, b"closed"), method
    response = client.fetch("/healthz", "HEAD")
    assert (response.status, response.headers["Content-Length"], response.body) == (200, "6", b"")
    assert server.get_stat("upstream_requests") == 0
    assert client.fetch("/shop/open.txt").body == b"open"


@over_http1_and_http2
def test_status_body_and_headers_are_sent_as_configured(serve_files, connect):
    client = connect(
        serve_files("""
            error_pages.404 = "/hello.txt"
            paths."/empty".respond = 204
            paths."/blank".respond = 200
            paths."/gone".respond = 410
            paths."/custom".respond = "404 no such item"
            [paths."/status"]
            respond = '200 {"up": true}'
            headers = { Content-Type = "application/json", X-Node = "a" }
        """)
    )
    response = client.fetch("/empty")
    assert (response.status, response.headers["Content-Length"], response.body) == (204, None, b"")
    assert client.fetch("/blank").headers["Content-Length"] == "0"
    assert b"410 Gone" in client.fetch("/gone").body
    assert client.fetch("/custom").body == b"no such item"
    response = client.fetch("/status", range="bytes=0-1", if_none_match="*")
    assert (response.status, response.body, response.headers["X-Node"]) == (200, b'{"up": true}', "a")
    assert response.headers.get_all("Content-Type") == ["application/json"]


def test_fixed_response_applies_to_every_url_of_a_file(serve_files, root):
    write_files(root, {"old.html": "old", "docs/index.html": "docs", "a.bak": "backup"})
    server = serve_files("""
        spa = true
        paths."/old.html".respond = 410
        paths."/docs/index.html".respond = 410
        paths."*.bak".respond = 404
    """)
    expected_statuses = {"/old": 410, "/%6fld.html": 410, "//old.html": 410, "/docs/": 410, "/a.bak?b": 404}
    assert_statuses(server, expected_statuses | {"/route": 200}, accept="text/html")


def test_listing_omits_a_file_with_a_fixed_error(serve_files, root):
    write_files(root, {"pub/a.txt": "", "pub/a.bak": ""})
    listing = serve_files('list = true\npaths."*.bak".respond = 404').get("/pub/").body
    assert b"a.txt" in listing and b"a.bak" not in listing


def test_earlier_steps_precede_a_fixed_response(serve_backend, password_file):
    server = serve_backend("""
        respond = "200 fixed"
        redirects."/moved" = "/new"
        paths."/denied".deny = "127.0.0.0/8"
        paths."/staff".auth.file = "users"
        paths."/secure".https_redirect = 8443
        paths."/closed".maintenance.enabled = true
    """)
    assert_statuses(server, {"/moved": 301, "/denied": 403, "/staff": 401, "/secure": 301, "/closed": 503})
    assert fetch(server, "/staff", authorization=VALID_CREDENTIALS).body == b"fixed"
    preflight = fetch(server, "/staff", "OPTIONS", origin="https://a.test", access_control_request_method="GET")
    assert b"fixed" not in preflight.body


def test_unnormalised_target_does_not_reach_the_upstream_of_a_fixed_path(start_proxy, upstream):
    server = start_proxy('paths."/actuator/".respond = 404')
    assert_statuses(server, {"/actuator/env": 404, "/actuator;/env": 400, "/ACTUATOR/env": 400, "/actuator/../a": 400})
    assert upstream.list_targets() == []


def test_site_with_only_a_fixed_response_needs_no_root(serve_config):
    server = serve_config('sites."a.test".root = "root"\nsites."retired.test".respond = 410')
    assert [server.get("/", host=host).status for host in ("a.test", "retired.test")] == [200, 410]


def test_live_change_and_reload_apply_to_a_cached_url(serve_backend):
    server = serve_backend('paths."/healthz".respond = "200 first"')
    assert [server.get(target).body for target in ("/hello.txt", "/healthz")] == [b"hello\n", b"first"]
    server.ctl('set paths."/hello.txt".respond 410')
    assert server.get("/hello.txt").status == 410
    server.ctl("reset")
    replace_config_text(server, "200 first", "200 second")
    server.ctl("reload")
    assert [server.get(target).body for target in ("/hello.txt", "/healthz")] == [b"hello\n", b"second"]


def test_explain_names_the_option(root):
    output = run_prws("explain", "/a", "--set", f"root={root}", "--set", "respond=410").stdout
    assert "the path has the option `respond`" in output and "HTTP/1.1 410 Gone" in output


@pytest.mark.parametrize(
    "value, expected_message",
    [
        ("301", "a redirect needs a target"),
        ("444", "prws does not close a connection without a response"),
        ("206", "status 206 needs a range"),
        ('"204 text"', "status 204 has no body"),
        *((value, "expected false, a status like 410") for value in ("199", "600", "true", '"ok"', "[200, 404]")),
    ],
)
def test_invalid_value_is_rejected(root, value, expected_message):
    assert f":2: respond: {expected_message}" in get_config_error(root, f"respond = {value}")
