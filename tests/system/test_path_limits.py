"""`clients.max_rate`, `clients.burst` and `clients.max_requests` for a site or a path."""

import pytest
from harness import wait_until, write_files
from response_caching import over_http1_and_http2
from routing_helpers import OTHER_CLIENT, assert_statuses, fetch, get_config_error
from upstreams import build_response

pytest_plugins = ["routing_fixtures"]

# With a rate of 1, this many requests exceed a small burst unless each takes about a second.
MAX_REQUEST_COUNT = 30


def count_admitted_requests(server, target, **options):
    """Repeats a request until it gets 429. Tokens are refilled meanwhile, so the burst is a lower bound."""
    for request_count in range(MAX_REQUEST_COUNT):
        if fetch(server, target, **options).status == 429:
            return request_count
    return MAX_REQUEST_COUNT


def assert_rate_limited(server, target, burst, **options):
    assert burst <= count_admitted_requests(server, target, **options) < MAX_REQUEST_COUNT, target


def assert_not_rate_limited(server, target, **options):
    assert [fetch(server, target, **options).status for _ in range(6)] == [200] * 6


@over_http1_and_http2
def test_rate_applies_to_one_path_and_one_client(serve_backend, root):
    write_files(root, {"login": "form"})
    server = serve_backend('paths."/login".clients = { max_rate = 1, burst = 3 }')
    assert_rate_limited(server, "/login", burst=3)
    assert_not_rate_limited(server, "/hello.txt")
    assert fetch(server, "/login", source=OTHER_CLIENT).body == b"form"


def test_each_table_counts_separately_and_zero_exempts(serve_files):
    server = serve_files("""
        clients = { max_rate = 1, burst = 2 }
        paths."/a/".clients = { max_rate = 1, burst = 4 }
        paths."/b/".clients = { max_rate = 1, burst = 4 }
        paths."/hello.txt".clients.max_rate = 0
        sites."other.test" = { root = "root", clients = { max_rate = 1, burst = 4 } }
    """)
    assert_rate_limited(server, "/", burst=2)
    assert_rate_limited(server, "/a/", burst=4)
    assert_rate_limited(server, "/b/", burst=4)
    assert_rate_limited(server, "/", burst=4, host="other.test")
    assert_not_rate_limited(server, "/hello.txt")


def test_table_with_a_rate_inherits_no_burst(serve_files):
    server = serve_files("""
        [sites."a.test"]
        root = "root"
        clients = { max_rate = 100, burst = 1000 }
        paths."/login".clients.max_rate = 1
    """)
    assert_rate_limited(server, "/login", burst=1, host="a.test")


def test_unnormalised_target_does_not_reach_the_upstream_of_a_limited_path(start_proxy, upstream):
    server = start_proxy('paths."/login".clients.max_rate = 1', 'paths."/export".clients.max_requests = 1')
    assert_statuses(server, dict.fromkeys(["/login;a", "/Login", "/export;a", "/export/../a"], 400))
    assert upstream.list_targets() == []


def test_limit_of_either_path_of_a_rewrite_applies(serve_files):
    server = serve_files("""
        rewrites = { '^/source$' = "/hello.txt", '^/alias$' = "/target", '^/moved$' = "301 /" }
        paths."/source".clients.max_rate = 1
        paths."/target".clients.max_rate = 1
        paths."/moved".clients.max_rate = 1
    """)
    for target in ("/source", "/alias", "/moved"):
        assert_rate_limited(server, target, burst=1)


def test_limit_precedes_the_password_check(serve_files, password_file):
    server = serve_files('paths."/staff/" = { auth.file = "users", clients.max_rate = 1 }')
    assert_statuses(server, {"/staff/": 401})
    assert_rate_limited(server, "/staff/", burst=0)


def test_live_change_sets_and_removes_a_rate(serve_files):
    server = serve_files("")
    server.ctl('set paths."/hello.txt".clients.max_rate 1')
    assert_rate_limited(server, "/hello.txt", burst=1)
    server.ctl("reset")
    assert_not_rate_limited(server, "/hello.txt")


@over_http1_and_http2
def test_download_counts_until_its_client_disconnects(serve_backend, root, connect):
    write_files(root, {"iso/large": bytes(100_000), "iso/small": "small", "429.html": "one at a time"})
    server = serve_backend("""
        error_pages.429 = "/429.html"
        paths."/iso/" = { clients.max_requests = 2, max_bandwidth = "1KiB" }
    """)
    clients = [connect(server), connect(server)]
    for client in clients:
        assert client.send_request("/iso/large").read_head().status == 200
    response = fetch(server, "/iso/small")
    assert (response.status, response.body, response.headers["Retry-After"]) == (429, b"one at a time", "1")
    assert_statuses(server, {"/hello.txt": 200})
    assert_statuses(server, {"/iso/small": 200}, source=OTHER_CLIENT)
    clients[0].close()
    wait_until(lambda: fetch(server, "/iso/small").status == 200, "the closed download to leave the count")
    clients[1].close()


def test_completed_requests_do_not_count(serve_backend, connect):
    client = connect(serve_backend("clients.max_requests = 1\nrewrites.'^/moved$' = '301 /'"))
    for target, expected_status in [("/hello.txt", 200), ("/missing", 404), ("/moved", 301)] * 3:
        assert client.fetch(target).status == expected_status


@pytest.mark.parametrize("size", [1, 100_000])
def test_request_stops_counting_before_its_client_has_the_last_byte(serve_files, root, size):
    write_files(root, {"file.bin": bytes(size)})
    server = serve_files("clients.max_requests = 1")
    assert {fetch(server, "/file.bin").status for _ in range(150)} == {200}


def test_pipelined_requests_count_as_one(serve_files, connect):
    client = connect(serve_files("clients.max_requests = 1"))
    client.sock.sendall(b"GET /hello.txt HTTP/1.1\r\nHost: a\r\n\r\n" * 3)
    client.send_request("/hello.txt")
    assert [client.read_response().status for _ in range(4)] == [200] * 4


def test_rate_with_a_unit_is_exact_within_its_period(serve_files):
    assert count_admitted_requests(serve_files('paths."/".clients.max_rate = "3/h"'), "/hello.txt") == 3


@pytest.mark.parametrize("protocol", ["h2"])
def test_http2_streams_count_separately_and_a_reset_ends_one(start_proxy, upstream, connect):
    client = connect(start_proxy("clients.max_requests = 1"))
    held_stream_id = client.send_request("/held").stream_id
    upstream.take_request()
    assert client.fetch("/second").status == 429
    client.stream_id = held_stream_id
    client.reset_stream()
    wait_until(lambda: client.fetch("/third").status == 200, "the reset stream to leave the count")
    assert upstream.list_targets() == ["/held", "/third"]


def test_request_count_persists_across_a_reload(start_proxy, upstream, connect):
    server = start_proxy('paths."/api/".clients.max_requests = 1')
    client = connect(server).send_request("/api/held")
    request = upstream.take_request()
    server.ctl("reload")
    assert server.get("/api/a").status == 429
    request.finish_response(build_response(b"done"))
    assert client.read_response().body == b"done"
    wait_until(lambda: server.get("/api/a").status == 200, "the completed request to leave the count")


@pytest.mark.parametrize(
    "setting, expected_message",
    [
        ("max_rate = -1", "expected an integer from 0 to 10000"),
        ('max_rate = "10/d"', 'like "10/m"'),
        ("burst = 0", "from 1 to 100000"),
        ('max_requests = "many"', "expected an integer from 0 to 1048576"),
        ("max_connections = 5", "applies to the whole server"),
    ],
)
def test_invalid_value_is_rejected(root, setting, expected_message):
    assert expected_message in get_config_error(root, f'paths."/a".clients.{setting}')
