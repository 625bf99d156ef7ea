"""Routing, access rules, error pages, logs, metrics and the process lifecycle, for forwarded requests."""

import base64
import json
import re

import pytest
from harness import (
    PRWS,
    get,
    get_failure_message,
    is_running,
    over_every_protocol,
    run_command,
    run_prws,
    wait_for_invalidation,
    wait_until,
    write_files,
)
from upstreams import build_response, wait_for_upstream_row

pytest_plugins = ["upstream_fixtures"]
AUTHORIZATION = "Basic " + base64.b64encode(b"ann:secret").decode()
# Some backend reads each of these as /admin/a.
AMBIGUOUS_TARGETS = r"""
    /x/../admin/a /./admin/a /x/%2e%2e/admin/a /x/.%2E/admin/a /x/..%2Fadmin/a /x%2F..%2Fadmin/a /admin%2Fa /%2Fadmin/a
    /admin;x/a /;/admin/a /x/..;/admin/a /admin\a /admin%5Ca /x\..\admin/a /%2561dmin/a /admin%252Fa
    /x/%252e%252e/admin/a //admin/a //x/admin/a /x//../admin/a /admin/../x /admin/%2e%2e/x /admin/a#/../../x /%61dmin/a
""".split()


@pytest.fixture
def users(temp_directory):
    run_command("htpasswd", "-cbB", temp_directory / "users", "ann", "secret")


@over_every_protocol
def test_serve_with_a_directory_forwards_what_is_not_a_file(serve, connect, upstream, root):
    write_files(root, {".env": "secret", "404.html": "ours"})
    client = connect(serve("--upstream", upstream.url))
    assert [client.fetch(target).body for target in ("/hello.txt", "/")] == [b"hello\n", b"<title>home</title>\n"]
    assert client.fetch("/hello.txt", "HEAD").headers["Content-Length"] == "6" and not upstream.requests
    assert [client.fetch(target).body for target in ("/api?a", "/api?a", "/.env")] == [b""] * 3
    assert client.fetch("/hello.txt", "POST", b"body").body == client.fetch("/api", "GET", b"body").body == b"body"
    assert upstream.list_targets() == ["/api?a", "/api?a", "/.env", "/hello.txt", "/api"]
    write_files(root, {"api": "now a file"})
    wait_for_invalidation()
    assert client.fetch("/api").body == b"now a file"


def test_serve_without_a_directory_forwards_everything(launch, listeners, upstream, root):
    server = launch(PRWS, "serve", "--upstream", upstream.url, *listeners, cwd=root).wait_until_listening()
    assert [server.get(target).body for target in ("/hello.txt", "/")] == [b"", b""]
    assert upstream.list_targets() == ["/hello.txt", "/"]


def test_sites_and_paths_select_their_own_upstreams(start_proxy, start_upstream, upstream):
    api, other = start_upstream(), start_upstream()
    server = start_proxy(
        f'paths."/api".upstream.url = "{api.url}"',
        f'sites."other.example".upstream.url = "{other.url}"',
        'redirects."/old" = "/new"',
    )
    assert [server.get(target).status for target in ("/api/a", "/apiary", "/index.html", "/old")] == [200] * 3 + [301]
    server.get("/b", host="other.example")
    assert [each.list_targets() for each in (api, upstream, other)] == [["/api/a"], ["/apiary", "/index.html"], ["/b"]]


@pytest.mark.parametrize(
    "url",
    ["http://127.0.0.1:3000/api", "http://127.0.0.1:3000?a", "ftp://127.0.0.1", "http://127.0.0.1:65536", "unix:"],
)
def test_invalid_url_is_a_config_error(root, url):
    message = get_failure_message("check", f"--set=root={root}", f"--set=upstream.url={url}")
    assert "upstream.url" in message and (not url.endswith("/api") or "strip_prefix" in message)


@pytest.mark.parametrize("rule, status", [('auth.file = "users"', 401), ('deny = "127.0.0.1"', 403)])
@over_every_protocol
def test_no_spelling_of_a_protected_path_reaches_the_upstream(start_proxy, connect, upstream, users, rule, status):
    server = start_proxy(f'paths."/admin".{rule}')
    for target in ("/admin", "/admin/a?b", "/admin/%61"):
        assert connect(server).fetch(target, "POST", b"body").status == status
    targets = [*AMBIGUOUS_TARGETS, "/ADMIN/a", "/%41dmin/a", "/admin./a", "/admin%20/a", "/admin%09"]
    statuses = {target: connect(server).fetch(target).status for target in targets}
    assert {target: actual for target, actual in statuses.items() if actual not in (400, status)} == {}
    assert not upstream.sockets
    allowed_targets = ["/administrator", "/x/admin", "/x%2Fy;z//a", "/x?/../admin", "/X/100%25"]
    assert [connect(server).fetch(target).status for target in allowed_targets] == [200] * len(allowed_targets)


def test_pattern_that_needs_percent_encoding_is_not_ambiguous(start_proxy, start_upstream):
    other = start_upstream()
    server = start_proxy(f'paths."/my caf%C3%A9".upstream.url = "{other.url}"')
    targets = ["/my%20caf%C3%A9/a", "/my%20caf%c3%a9/a"]
    assert [server.get(target).status for target in targets] == [200, 200] and other.list_targets() == targets


def test_target_that_could_select_another_route_gets_400(start_proxy, start_upstream, upstream):
    admin = start_upstream()
    server = start_proxy(f'paths."/admin".upstream.url = "{admin.url}"')
    assert {target: server.get(target).status for target in AMBIGUOUS_TARGETS} == dict.fromkeys(AMBIGUOUS_TARGETS, 400)
    assert [server.get(target).status for target in ("/admin/%61%2Fb", "/ADMIN/a")] == [200, 200]
    assert (admin.list_targets(), upstream.list_targets()) == (["/admin/%61%2Fb"], ["/ADMIN/a"])


@pytest.mark.parametrize("try_files", ["false", "true"])
@over_every_protocol
def test_request_with_a_password_is_forwarded_with_its_body(start_proxy, connect, upstream, users, try_files):
    server = start_proxy('auth.file = "users"', f"upstream.try_files = {try_files}")
    client, body = connect(server), bytes(200_000)
    for _ in range(2):
        assert client.fetch("/a", "POST", body, authorization=AUTHORIZATION).body == body
        assert client.fetch("/b", authorization=AUTHORIZATION).status == 200
        assert client.fetch("/c").status == client.fetch("/c", "PUT", b"a", authorization="Basic YTpi").status == 401
    assert upstream.list_targets() == ["/a", "/b"] * 2 and server.get_stat("password_checks") == 2


def test_preflight_is_forwarded_unless_the_path_has_cors_or_a_password(start_proxy, upstream, users):
    server, origin = start_proxy('paths."/cors".cors = "*"', 'paths."/staff".auth.file = "users"'), "https://a.example"
    responses = [
        server.get(target, "OPTIONS", origin=origin, access_control_request_method="PUT")
        for target in ("/cors", "/staff", "/other")
    ]
    assert [response.status for response in responses] == [204, 204, 200] and upstream.list_targets() == ["/other"]
    assert re.search(r"PUT|\*", responses[0].headers["Access-Control-Allow-Methods"])
    upstream.handler = lambda request: request.send_bytes(build_response(access_control_allow_origin=origin))
    assert server.get("/cors", origin=origin).headers.get_all("Access-Control-Allow-Origin") == ["*"]


def test_client_rate_limit_and_https_redirect_precede_forwarding(start_proxy, upstream):
    server = start_proxy("clients.max_rate = 1", "clients.burst = 3", 'paths."/secure".https_redirect = 443')
    assert server.get("/secure", "POST").headers["Location"] == "https://localhost/secure"
    statuses = [server.get("/").status for _ in range(20)]
    assert set(statuses) == {200, 429} and len(upstream.requests) == statuses.count(200)


@over_every_protocol
def test_error_pages_and_headers_apply_to_errors_of_the_proxy(start_proxy, connect, upstream, root):
    statuses = (413, 502, 503, 504)
    write_files(root, {f"{status}.html": f"page {status}" for status in statuses})
    pages = [f'error_pages.{status} = "/{status}.html"' for status in statuses]
    server = start_proxy(
        *pages, 'max_body_size = "1KiB"', 'paths."/held".upstream.timeout = "50ms"', 'headers.X-A = "a"'
    )
    upstream.handler = lambda request: request.close_connection()
    responses = [connect(server).fetch("/", "POST", bytes(size)) for size in (2000, 1)]
    timeout_response = server.get("/held")
    server.ctl(f"upstreams disable {upstream.url}")
    for status, response in zip(statuses, [*responses, server.get("/"), timeout_response], strict=True):
        assert (response.status, response.body, response.headers["X-A"]) == (status, b"page %d" % status, "a")
        assert response.headers["Cache-Control"] == "no-store"


def generate_log_lines(server, upstream, connect, path):
    """Returns the log lines of a file, a forwarded response, a 502 and a request whose client left."""

    def wait_for_line(count):
        wait_until(lambda: path.read_text().count("\n") == count, f"{count} log lines")

    server.get("/hello.txt")
    wait_for_line(1)
    connect(server).fetch("/a?b", "POST", b"body")
    wait_for_line(2)
    upstream.handler = lambda request: request.send_bytes(b"garbage\r\n\r\n")
    server.get("/")
    wait_for_line(3)
    client = connect(server).send_request("/held")
    upstream.take_request()
    client.close()
    wait_for_line(4)
    return path.read_text().splitlines()


@over_every_protocol
def test_json_log_has_the_upstream_fields(start_proxy, connect, upstream, temp_directory):
    server = start_proxy('log = { access = "access.log", format = "json" }')
    lines = generate_log_lines(server, upstream, connect, temp_directory / "access.log")
    file, forwarded, failed, cancelled = map(json.loads, lines)
    assert not any(name.startswith("upstream") for name in file)
    expected = {
        "target": "/a?b",
        "status": 200,
        "bytes": 4,
        "upstream_address": upstream.address,
        "upstream_status": 200,
    }
    assert forwarded | expected == forwarded
    assert forwarded["upstream_microseconds"] > 0 and not forwarded.get("upstream_error")
    assert (failed["status"], failed["upstream_error"], cancelled["status"]) == (502, "invalid_response", 499)


def test_combined_log_has_the_upstream_fields(start_proxy, connect, upstream, temp_directory):
    server = start_proxy('log.access = "access.log"')
    file, forwarded, failed, cancelled = generate_log_lines(server, upstream, connect, temp_directory / "access.log")
    assert file.endswith('200 6 "-" "-"') and '"GET /held HTTP/1.1" 499 ' in cancelled
    suffix = (
        rf'"POST /a\?b HTTP/1.1" 200 4 "-" "-" upstream={upstream.address} upstream_status=200 upstream_time=[\d.]+$'
    )
    assert re.search(suffix, forwarded)
    assert '" 502 ' in failed and failed.endswith(" upstream_error=invalid_response")


def test_metrics_count_requests_errors_and_server_states(start_proxy, upstream):
    server = start_proxy('metrics.listen = "127.0.0.1:0"')

    def read_metrics():
        return get(server.metrics_port, "/metrics").body.decode()

    assert server.get("/").status == 200
    assert re.search(rf'\nprws_upstream_server_up{{server="[^"]*{upstream.address}"}} 1\n', read_metrics())
    upstream.stop_listening()
    wait_for_upstream_row(server, upstream, idle=0)
    assert server.get("/").status == 502
    wait_until(lambda: server.get_stat("requests") == 2)
    for line in [
        "upstream_requests_total 2",
        'upstream_errors_total{reason="connect_failed"} 1',
        "upstream_tunnels_total 0",
        'responses_total{site="_default",code="200"} 1',
        'responses_total{site="_default",code="502"} 1',
        "request_duration_seconds_count 2",
    ]:
        assert f"\nprws_{line}\n" in read_metrics()
    assert all(f'prws_stage_threads{{stage="{stage}"}}' in read_metrics() for stage in ("upstream", "monitor"))
    wait_until(lambda: server.get("/") and re.search(r"\nprws_upstream_server_up{.*} 0\n", read_metrics()))


def test_explain_names_the_upstream_without_contacting_it(start_proxy, upstream, temp_directory):
    server = start_proxy('paths."/files".upstream.try_files = true')
    for source in (["-c", temp_directory / "prws.toml"], []):
        for target, is_forwarded in {"/api": True, "/files/absent": True, "/hello.txt": False}.items():
            output = run_prws("explain", target, *source, env=server.environment).stdout
            assert bool(re.search(rf"^upstream +{upstream.url}$", output, re.M)) == is_forwarded, output
    assert not upstream.sockets


@over_every_protocol
def test_reload_changes_the_upstream_of_new_requests_only(
    start_proxy, start_upstream, connect, upstream, temp_directory
):
    server, replacement, config = start_proxy(), start_upstream(), temp_directory / "prws.toml"
    client, request = connect(server).send_request("/held"), upstream.take_request()
    config.write_text(config.read_text().replace(upstream.url, replacement.url))
    server.ctl("reload")
    assert server.get("/a").status == 200
    request.finish_response(build_response(b"old"))
    assert client.read_response().body == b"old" and client.fetch("/b").status == 200
    assert replacement.list_targets() == ["/a", "/b"] and replacement.url in str(server.ctl("upstreams"))
    wait_until(lambda: upstream.count_open_connections() == 0)


@pytest.mark.parametrize("command", ["drain", "upgrade"])
@pytest.mark.parametrize("protocol, option", [("http", "--http1.1"), ("h2", "--http2")])
def test_old_process_finishes_a_forwarded_request(start_proxy, upstream, command, option):
    def respond_after_command(request):
        server.upgrade() if command == "upgrade" else server.ctl(command)
        server.wait_for_log("no longer accepting")
        server.wait_until_idle()
        request.send_bytes(build_response(request.read_body()))

    server, upstream.handler = start_proxy(), respond_after_command
    assert run_command("curl", "-sSk", option, "-d", "body", server.url).stdout == "body"
    wait_until(lambda: not is_running(server.process.pid), "the old process to exit")


@pytest.mark.parametrize("command", ["stop", "stop now"])
def test_hung_upstream_does_not_prevent_a_stop(start_proxy, connect, upstream, command):
    server = start_proxy('timeouts.drain = "50ms"')
    connect(server).send_request("/held")
    request = upstream.take_request()
    server.ctl(command)
    assert server.process.wait(30) == 0 and request.read_until_closed() == b""
