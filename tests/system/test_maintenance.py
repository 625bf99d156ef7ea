"""The `maintenance` options, and `prws ctl maintenance`."""

import pytest
from harness import read_response, run_prws, write_files
from response_caching import over_http1_and_http2
from routing_helpers import TRUSTED_CLIENT, TRUSTED_NETWORK, assert_statuses, fetch, get_config_error
from upstreams import build_response

pytest_plugins = ["routing_fixtures"]

TWO_SITES = """
    sites.shop = { root = "root", hosts = ["shop.test", "www.shop.test"] }
    sites."blog.test".root = "root"
"""


def list_site_statuses(server):
    return [server.get("/", host=host).status for host in ("shop.test", "blog.test")]


@over_http1_and_http2
def test_maintenance_responds_with_503_except_for_exempt_clients_and_paths(serve_backend, root, connect):
    write_files(root, {"down.html": "back soon", "assets/a.css": "style"})
    server = serve_backend(f"""
        maintenance = {{ page = "/down.html", allow = "{TRUSTED_NETWORK}", retry_after = "15m" }}
        paths."/assets/".maintenance.enabled = false
    """)
    client = connect(server)
    assert client.fetch("/hello.txt").body == b"hello\n"
    server.ctl("maintenance on")
    assert fetch(server, "/hello.txt", source=TRUSTED_CLIENT).body == b"hello\n"  # fills the caches again
    upstream_request_count = server.get_stat("upstream_requests")
    for response in (
        client.fetch("/hello.txt"),
        client.fetch("/hello.txt", "POST", b"a=1"),
        client.fetch("/hello.txt", if_none_match="*", range="bytes=0-1"),
        client.fetch("/hello.txt", x_forwarded_for=TRUSTED_CLIENT),
        client.fetch("/missing"),
    ):
        assert (response.status, response.body) == (503, b"back soon")
        assert (response.headers.get_all("Retry-After"), response.headers["Cache-Control"]) == (["900"], "no-store")
    assert server.get_stat("upstream_requests") == upstream_request_count
    assert client.fetch("/assets/a.css").body == b"style"
    server.ctl("maintenance off")
    assert client.fetch("/hello.txt").body == b"hello\n"


def test_page_defaults_to_the_error_page_and_then_to_the_built_in_text(serve_files):
    server = serve_files('maintenance.enabled = true\npaths."/shop/".error_pages.503 = "/hello.txt"')
    assert server.get("/shop/").body == b"hello\n"
    response = server.get("/")
    assert b"503 Service Unavailable" in response.body and response.headers["Retry-After"] == "300"


def test_maintenance_follows_https_redirect_and_precedes_access_rules(serve_files, password_file):
    server = serve_files(f"""
        maintenance = {{ enabled = true, allow = "{TRUSTED_NETWORK}" }}
        redirects."/moved" = "/"
        rewrites.'^/old$' = "301 /"
        paths."/secure".https_redirect = 8443
        paths."/staff".auth.file = "users"
    """)
    assert_statuses(server, {"/secure": 301, "/staff": 503, "/moved": 503, "/old": 503})
    assert_statuses(server, {"/staff": 401, "/moved": 301, "/old": 301}, source=TRUSTED_CLIENT)


def test_maintenance_of_either_path_of_a_rewrite_applies(serve_backend):
    server = serve_backend("""
        rewrites = { '^/closed/a$' = "/hello.txt", '^/open$' = "/closed/b" }
        paths."/closed/".maintenance.enabled = true
    """)
    assert_statuses(server, {"/hello.txt": 200, "/closed/a": 503, "/open": 503})


def test_unnormalised_target_does_not_reach_an_upstream_in_maintenance(start_proxy, upstream):
    server = start_proxy("maintenance.enabled = true", 'paths."/assets/".maintenance.enabled = false')
    assert_statuses(server, {"/assets/..;/admin": 400, "/admin/../assets/a": 400, "/assets/a": 200})
    assert upstream.list_targets() == ["/assets/a"]


def test_request_in_progress_completes(start_proxy, upstream):
    server = start_proxy()
    with server.send("/held") as sock:
        request = upstream.take_request()
        server.ctl("maintenance on")
        request.finish_response(build_response(b"done"))
        assert read_response(sock).body == b"done"
    assert server.get("/next").status == 503


def test_command_selects_a_site_by_name_or_host(serve_config):
    server = serve_config(TWO_SITES)
    for arguments, expected_statuses in [
        ("on shop", [503, 200]),
        ("off WWW.shop.test", [200, 200]),
        ("on", [503, 503]),
        ("off blog.test", [503, 200]),
    ]:
        server.ctl(f"maintenance {arguments}")
        assert list_site_statuses(server) == expected_statuses, arguments
    assert {row["site"]: row["maintenance"] for row in server.ctl("maintenance")} == {"shop": "on", "blog.test": "off"}
    assert '"other.test"' in server.get_command_error("maintenance on other.test")
    assert "usage: maintenance" in server.get_command_error("maintenance shop")
    assert list_site_statuses(server) == [503, 200]


def test_command_reports_a_site_whose_config_overrides_it(serve_config):
    server = serve_config(TWO_SITES + 'sites."blog.test".maintenance.enabled = false')
    assert "except for blog.test" in run_prws("ctl", "--admin", server.admin, "maintenance", "on").stdout
    assert list_site_statuses(server) == [503, 200]


def test_state_persists_across_a_reload_and_an_upgrade(serve_config):
    server = serve_config(TWO_SITES)
    server.ctl("maintenance on blog.test")
    server.ctl("reload")
    assert list_site_statuses(server) == [200, 503]
    server.upgrade()
    assert list_site_statuses(server) == [200, 503]
    server.ctl("maintenance off")
    assert list_site_statuses(server) == [200, 200]


def test_explain_depends_on_the_client(root):
    settings = [f"root={root}", "maintenance.enabled=true", f"maintenance.allow={TRUSTED_NETWORK}"]
    command = ["explain", "/", *(f"--set={setting}" for setting in settings)]
    assert "the client is not in maintenance.allow" in run_prws(*command).stdout
    assert "HTTP/1.1 200 OK" in run_prws(*command, "--client", TRUSTED_CLIENT).stdout


@pytest.mark.parametrize(
    "setting, expected_message",
    [
        ("maintenance = true", 'did you mean "maintenance.enabled"'),
        ("maintenance.retry_after = 300", "expected a duration with a unit"),
        ('maintenance.allow = "office"', "expected an address or a network"),
        ('maintenance.page = "down.html"', "expected a URL path that begins with /"),
        ('maintenance.page = "/down.html"', "down.html does not exist"),
    ],
)
def test_invalid_value_is_rejected(root, setting, expected_message):
    assert expected_message in get_config_error(root, setting)
