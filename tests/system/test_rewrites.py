"""The `rewrites` option: redirects and internal rewrites."""

import php_site
import pytest
from harness import run_prws, write_files
from php_site import parse_report
from response_caching import is_hit, over_http1_and_http2, store_response
from routing_helpers import (
    VALID_CREDENTIALS,
    assert_logged_targets,
    assert_statuses,
    fetch,
    get_config_error,
    replace_config_text,
)

pytest_plugins = ["routing_fixtures", "response_cache_fixtures"]

# The fixtures of php_site.
php_address, php_root, serve_php = php_site.php_address, php_site.php_root, php_site.serve_php


def assert_redirects(server, expected_redirects):
    """The values of `expected_redirects` are a status and a Location, like "301 /a"."""
    responses = {target: server.get(target) for target in expected_redirects}
    redirects = {target: f"{response.status} {response.headers['Location']}" for target, response in responses.items()}
    assert redirects == expected_redirects


@over_http1_and_http2
def test_first_matching_rule_redirects_with_its_captures(serve_files):
    server = serve_files(r"""
        [rewrites]
        '^/blog/(\d{4})/(.+)\.html$' = "301 /posts/$1/$2"
        '^/blog/' = "302 /archive$0"
        '(?i)^/shop/(\w+)(/\w+)?$' = "https://shop.test/$1$2"
        '^/keep$' = "307 /a#top"
        '^/replace$' = "308 /a?b=1"
        '^/drop$' = "303 /a?"
    """)
    expected_redirects = {
        "/blog/2024/a/b.html": "301 /posts/2024/a/b",
        "//x/../%62log/2024/a.html?c=%20": "301 /posts/2024/a?c=%20",
        "/blog/24/a.html": "302 /archive/blog/",
        "/SHOP/a": "301 https://shop.test/a",
        "/shop/a/b": "301 https://shop.test/a/b",
        "/keep?q=1": "307 /a?q=1#top",
        "/replace?q=1": "308 /a?b=1",
        "/drop?q=1": "303 /a",
        "/keep%0a": "404 None",
    }
    assert_redirects(server, expected_redirects)


def test_query_conditions_match_whole_decoded_values_in_any_order(serve_files):
    server = serve_files(r"""
        [rewrites]
        '^/(index)\.php$ ?page=([\w ]+) ?lang=(en|de)' = "301 /$3/$1/$2?"
        '^/index\.php$' = "302 /?"
    """)
    matching_queries = ["page=a+b&lang=de", "lang=%64e&x=1&page=a%20b", "page=a+b&page=c&lang=de"]
    other_queries = ["", "page=a", "page=a&lang=den", "page=a!&lang=en", "subpage=a&lang=en", "page=%zz&lang=en"]
    assert_redirects(server, {f"/index.php?{query}": "301 /de/index/a%20b" for query in matching_queries})
    assert_redirects(server, {f"/index.php?{query}": "302 /" for query in other_queries})


def test_capture_cannot_change_the_structure_of_the_target(serve_files):
    server = serve_files(r"""
        [rewrites]
        '^/go$ ?to=(.*)' = "302 /$1?"
        '^/find/(.*)' = "302 /search?q=$1"
        '^/file$ ?name=(.*)' = "/files/$1?"
    """)
    expected_redirects = {
        "/go?to=//other.test": "302 /other.test",
        "/go?to=%5Cother.test": "302 /%5Cother.test",
        "/go?to=a%0D%0AX-Injected%3D1": "302 /a%0D%0AX-Injected=1",
        "/go?to=a%3Fb%23c%25": "302 /a%3Fb%23c%25",
        "/find/a&admin=1+%C3%A9": "302 /search?q=a%26admin%3D1%2B%C3%A9",
    }
    assert_redirects(server, expected_redirects)
    expected_statuses = {"/file?name=../hello.txt": 400, "/file?name=%2e%2e%2fhello.txt": 400, "/go?to=..": 400}
    assert_statuses(server, expected_statuses)


@over_http1_and_http2
def test_internal_rewrite_applies_once_and_the_log_keeps_the_original(serve_backend, root, temp_directory):
    write_files(root, {"v2/a b.txt": "version 2", "v3/a b.txt": "version 3"})
    server = serve_backend("""
        log.access = "access.log"
        rewrites = { '^/latest/(.*)' = "/v2/$1", '^/v2/(.*)' = "/v3/$1" }
        paths."/latest/".headers.X-Source = "1"
        paths."/v2/".headers.X-Target = "1"
    """)
    for _ in range(2):
        response = server.get("/latest/a%20b.txt?q=1")
        assert (response.body, response.headers["X-Source"], response.headers["X-Target"]) == (b"version 2", None, "1")
    assert server.get("/v2/a%20b.txt").body == b"version 3"
    assert_logged_targets(temp_directory / "access.log", ["/latest/a%20b.txt?q=1"] * 2 + ["/v2/a%20b.txt"])


@over_http1_and_http2
def test_client_must_pass_the_access_rules_of_both_paths(serve_backend, root, password_file):
    write_files(root, {"staff/a.txt": "staff", "denied/a.txt": "denied"})
    server = serve_backend(r"""
        paths."/staff/".auth.file = "users"
        paths."/denied/".deny = "127.0.0.0/8"
        [rewrites]
        '^/\w+/public$' = "/hello.txt"
        '^/\w+/redirect$' = "302 /hello.txt"
        '^/\w+/to-(\w+)$' = "/$1/a.txt"
    """)
    expected_statuses = {"/staff/public": 200, "/open/to-staff": 200, "/staff/redirect": 302, "/staff/to-denied": 403}
    assert_statuses(server, expected_statuses | {"/denied/to-staff": 403}, authorization=VALID_CREDENTIALS)
    assert "private" in fetch(server, "/staff/public", authorization=VALID_CREDENTIALS).headers["Cache-Control"]
    assert_statuses(server, dict.fromkeys(["/staff/public", "/open/to-staff", "/staff/redirect"], 401))
    assert_statuses(server, dict.fromkeys(["/denied/public", "/open/to-denied", "/denied/redirect"], 403))
    assert_statuses(server, {"/open/public": 200})


def test_rewrite_does_not_expose_hidden_files_or_php_source(serve_php, php_root):
    write_files(php_root, {".env": "secret", "a.txt": "text"})
    server = serve_php("""rewrites.'^/file$ ?name=(.*)' = '/$1?'""")
    assert_statuses(server, {"/file?name=a.txt": 200, "/file?name=.env": 404, "/file?name=uploads/shell.php": 404})


def test_internal_rewrite_skips_a_path_with_a_fixed_response_or_a_redirect(serve_backend):
    server = serve_backend("""
        rewrites.'^/' = "/hello.txt"
        redirects."/moved" = "/new"
        paths."/gone/".respond = 410
    """)
    assert_statuses(server, {"/other": 200, "/moved": 301, "/gone/a": 410})


def test_rewritten_query_applies_to_files(serve_files, root):
    write_files(root, {"pub/a.txt": ""})
    server = serve_files("list = true\nrewrites = { '^/json$' = '/pub/?format=json', '^/drop$' = '/pub?' }")
    assert server.get("/json").headers["Content-Type"] == "application/json"
    assert_redirects(server, {"/drop?q=1": "301 /pub/"})


def test_https_redirect_keeps_the_original_url(serve_files):
    server = serve_files("""
        rewrites = { '^/a$' = "/secure/b?c", '^/secure/d$' = "/hello.txt" }
        paths."/secure/".https_redirect = 8443
    """)
    assert_redirects(server, {target: f"301 https://localhost:8443{target}" for target in ("/a?q=1", "/secure/d")})


@over_http1_and_http2
def test_upstream_receives_the_rewritten_target_and_the_body(start_proxy, upstream, connect):
    server = start_proxy(
        "[rewrites]", "'^/v1/(.*)' = '/v2/$1'", r"'^/item/(\d+)$' = '/show?id=$1'", "'^/drop$' = '/plain?'"
    )
    expected_targets = {
        "/v1/a%20b%3F?q=%2F": "/v2/a%20b%3F?q=%2F",
        "/v1/users:get": "/v2/users:get",
        "/item/7?q=1": "/show?id=7",
        "/drop?q=1": "/plain",
    }
    client = connect(server)
    for target in expected_targets:
        assert client.fetch(target, "POST", b"a=1").body == b"a=1"
    assert upstream.list_targets() == list(expected_targets.values())


@over_http1_and_http2
def test_php_receives_the_original_uri_and_the_rewritten_query(serve_php):
    server = serve_php(r"rewrites.'^/wiki/(.+)' = '/tool.php?title=$1'")
    report = parse_report(server.get("/wiki/a&b?q=1"))
    variables = [report[name] for name in ("REQUEST_URI", "SCRIPT_NAME", "QUERY_STRING")]
    assert variables == ["/wiki/a&b?q=1", "/tool.php", "title=a%26b"]


def test_changed_rule_does_not_reuse_the_cached_response(start_cache, upstream, connect):
    server = start_cache("rewrites.'^/latest$' = '/v1'")
    client = connect(server)
    store_response(client, "/latest")
    replace_config_text(server, "'/v1'", "'/v2'")
    server.ctl("reload")
    assert not is_hit(client.fetch("/latest"))
    assert upstream.list_targets() == ["/v1", "/v2"]


def test_live_change_adds_replaces_and_removes_a_rule(serve_files):
    server = serve_files("rewrites = { '^/a' = '301 /first', '^/a$' = '301 /second' }")
    for command, expected_redirect in [
        ('set rewrites."^/a" "302 /changed"', "302 /changed"),
        ('set rewrites."^/a" off', "301 /second"),
        ("reset", "301 /first"),
    ]:
        server.ctl(command)
        assert_redirects(server, {"/a": expected_redirect})
    server.ctl('set rewrites."^/b$" /hello.txt')
    assert "invalid regular expression" in server.get_command_error('set rewrites."^/(" /a')
    assert server.get("/b").body == b"hello\n"


def test_pattern_with_nested_repetition_matches_a_long_path(serve_files):
    server = serve_files("rewrites.'^/(a+)+$' = '302 /'")
    assert_statuses(server, {"/" + "a" * 200: 302, "/" + "a" * 200 + "b": 404})


def test_explain_shows_the_rewritten_target(serve_files):
    server = serve_files("rewrites = { '^/a$' = '/hello.txt', '^/b$' = '302 /c' }")
    output = run_prws("ctl", "--admin", server.admin, "explain", "/a?q=1").stdout
    assert "rewrite /hello.txt?q=1\n" in output and "HTTP/1.1 200 OK" in output
    output = run_prws("ctl", "--admin", server.admin, "explain", "/b").stdout
    assert "rewrites" in output and "Location: /c" in output


@pytest.mark.parametrize(
    "pattern, target, expected_message",
    [
        ("^/(a", "/b", "invalid regular expression: missing )"),
        ("^/(?!a)", "/b", "no lookaround"),
        ("^a", "/b", "a path begins with /"),
        (r"^/a\?b", "/b", "matched against the path alone"),
        ("^/a ?b", "/b", "expected NAME=PATTERN"),
        ("(a)" * 10, "/b", "at most 9 capturing groups"),
        ("^/(a)", "/$2", "may use $0 to $1"),
        ("^/(a)", "/$uri", "no variables"),
        ("^(/.*)", "https://a.test$1", "change the host"),
        ("^/a", "/../b", "no . or .. segment"),
        ("^/a", "/b#c", "only a redirect can have a #fragment"),
        ("^/a", "404 /b", "expected a path"),
        ("^/a", "/b permanent", "takes no flags"),
        ("^/a", "301 /a/b", "redirect loop"),
    ],
)
def test_invalid_rule_is_rejected(root, pattern, target, expected_message):
    message = get_config_error(root, f"rewrites.'{pattern}' = '{target}'")
    assert ":2: rewrites." in message and expected_message in message
