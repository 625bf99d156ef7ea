"""Several servers: balancing, health checks, DNS, `prws ctl upstreams`, and restarts under load."""

import collections
import ctypes
import itertools
import os

import pytest
from harness import PRWS, is_running, repeat_in_threads, run_command, run_prws, run_wrk, wait_until, write_files
from streaming_clients import create_client
from upstreams import build_response, echo_body, get_upstream_errors, get_upstream_row, wait_for_upstream_row

pytest_plugins = ["upstream_fixtures"]
HEALTH_CHECK = ('upstream.health_path = "/health"', 'upstream.health_interval = "100ms"')
CLONE_NEWNET = 0x40000000


@pytest.fixture
def group(start_upstream):
    return [start_upstream() for _ in range(3)]


def list_urls(group):
    return [upstream.url for upstream in group]


def count_requests(server, group, request_count=12, method="GET"):
    """Sends requests one at a time, asserts that all succeed, and returns how many each upstream received."""
    target = f"/{os.urandom(8).hex()}"
    assert [server.get(target, method).status for _ in range(request_count)] == [200] * request_count
    return [upstream.list_targets().count(target) for upstream in group]


def test_request_goes_to_the_server_with_the_fewest_outstanding(start_proxy, connect, group):
    server = start_proxy(url=list_urls(group))
    assert min(count_requests(server, group, 30)) > 0
    for held_count in range(1, 7):
        connect(server).send_request("/held")
        wait_until(lambda: sum(upstream.held_requests.qsize() for upstream in group) == held_count)  # noqa: B023
    assert [get_upstream_row(server, upstream)["active"] for upstream in group] == [2, 2, 2]
    for _ in range(2):
        group[1].take_request().finish_response(build_response())
    wait_for_upstream_row(server, group[1], active=0)
    assert count_requests(server, group) == [0, 12, 0]


def test_failed_connect_goes_to_another_server_and_marks_the_first_down_for_a_while(start_proxy, group):
    server = start_proxy(url=list_urls(group))
    group[0].stop_listening()
    wait_until(lambda: count_requests(server, group, 3, "POST") and get_upstream_row(server, group[0])["failures"])
    wait_until(lambda: count_requests(server, group, 3) and get_upstream_row(server, group[0])["state"] == "down")
    assert server.get_stat("upstream_retries") > 0 and get_upstream_errors(server) == {}
    group[0].start_listening()
    wait_until(lambda: count_requests(server, group, 1)[0], "a request to the restarted server")
    wait_for_upstream_row(server, group[0], state="up")


def test_error_status_of_an_application_is_not_retried(start_proxy, start_upstream):
    group = [start_upstream(lambda request: request.send_bytes(build_response(status=500))) for _ in range(2)]
    server = start_proxy(url=list_urls(group))
    assert [server.get("/").status for _ in range(10)] == [500] * 10
    assert sum(len(upstream.requests) for upstream in group) == 10


@pytest.mark.parametrize("response", [build_response(status=503), b"garbage\r\n\r\n"], ids=["503", "garbage"])
def test_health_check_takes_a_server_out_and_puts_it_back(start_proxy, group, response):
    server = start_proxy(*HEALTH_CHECK, url=list_urls(group))
    group[0].handler = lambda request: request.send_bytes(response)
    wait_for_upstream_row(server, group[0], state="down")
    assert count_requests(server, group)[0] == 0 and get_upstream_row(server, group[0])["last_error"]
    group[0].handler = echo_body
    wait_for_upstream_row(server, group[0], state="up")
    wait_until(lambda: count_requests(server, group)[0] > 0)


@pytest.mark.parametrize("transport", ["tcp", "tls", "unix"])
def test_one_server_is_tried_when_all_are_down(start_proxy, upstream):
    upstream.handler = lambda request: request.send_bytes(
        build_response(status=503 if "health" in request.target else 200)
    )
    server = start_proxy(*HEALTH_CHECK)
    wait_for_upstream_row(server, upstream, state="down")
    assert upstream.requests[0].target == "/health" and server.get("/").status == 200


def test_health_check_sends_the_configured_headers(start_proxy, upstream):
    start_proxy(*HEALTH_CHECK, 'upstream.headers = { Host = "app.example", X-Key = "secret" }')
    headers = wait_until(lambda: upstream.requests)[0].headers
    assert (headers.get_all("Host"), headers["X-Key"]) == (["app.example"], "secret")


def test_hung_health_check_marks_the_server_down(start_proxy, upstream):
    server = start_proxy('upstream.health_path = "/held"', HEALTH_CHECK[1])
    wait_for_upstream_row(server, upstream, state="down")
    assert server.get("/hello.txt").status == 200 and upstream.take_request().read_until_closed() == b""


def test_ctl_upstreams_shows_each_server(start_proxy, upstream):
    server = start_proxy()
    count_requests(server, [upstream], 3)
    wait_for_upstream_row(server, upstream, address=upstream.address, state="up", active=0, requests=3, failures=0)
    row = get_upstream_row(server, upstream)
    assert row["latency_ms"] > 0 and not row["last_error"]
    assert upstream.address in run_prws("ctl", "upstreams", env=server.environment).stdout
    assert "127.0.0.1:1" in server.get_command_error("upstreams disable 127.0.0.1:1")


def test_disabled_server_finishes_its_requests_and_stays_disabled(start_proxy, connect, upstream, start_upstream):
    group = [upstream, start_upstream()]
    server = start_proxy(url=list_urls(group))
    server.ctl(f"upstreams disable {group[1].url}")
    client, request = connect(server).send_request("/held"), upstream.take_request()
    server.ctl(f"upstreams disable {upstream.address}")
    assert server.get("/").status == 503 and get_upstream_errors(server) == {"no_server": 1}
    request.finish_response(build_response(b"finished"))
    assert client.read_response().body == b"finished"
    client.close()
    server.ctl(f"upstreams enable {group[1].url}")
    for change_process in (lambda: server.ctl("reload"), server.upgrade):
        change_process()
        wait_until(lambda: server.pid == server.process.pid or not is_running(server.process.pid))
        assert count_requests(server, group) == [0, 12] and get_upstream_row(server, upstream)["state"] == "disabled"
    server.ctl(f"upstreams enable {upstream.url}")
    assert min(count_requests(server, group, 30)) > 0


def test_server_can_be_disabled_in_the_config(start_proxy, group):
    server = start_proxy(f'upstream.disabled = ["{group[0].url}", "{group[2].address}"]', url=list_urls(group))
    assert count_requests(server, group) == [0, 12, 0]


@pytest.fixture
def serve_with_hosts(launch, listeners, temp_directory):
    """Moves the test to a private network namespace. Its server resolves names only from temp_directory/hosts."""
    if os.geteuid() != 0:
        pytest.skip("creating namespaces requires root")
    write_files(temp_directory, {"nsswitch.conf": "hosts: files\n"})
    setup = 'mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf && exec "$@"'

    def serve_with_hosts(hosts, url):
        write_files(temp_directory, {"hosts": hosts})
        command = ["unshare", "--mount", "sh", "-c", setup, temp_directory, PRWS, "serve", "--upstream", url]
        return launch(*command, *listeners).wait_until_listening()

    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as original_namespace:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            run_command("ip", "link", "set", "lo", "up")
            yield serve_with_hosts
        finally:
            assert libc.setns(original_namespace.fileno(), CLONE_NEWNET) == 0


def test_name_that_does_not_resolve_at_the_start_works_once_it_does(serve_with_hosts, start_upstream, temp_directory):
    start_upstream(address=("127.0.0.2", 3000))
    server = serve_with_hosts("", "http://app.test:3000")
    assert server.get("/").status == 502 and get_upstream_errors(server) == {"dns_failed": 1}
    assert [row["state"] for row in server.ctl("upstreams")] == ["unresolved"]
    write_files(temp_directory, {"hosts": "127.0.0.2 app.test\n"})
    wait_until(lambda: server.get("/").status == 200)


def test_dns_changes_are_followed_and_the_last_good_answer_is_kept(serve_with_hosts, start_upstream, temp_directory):
    group = [start_upstream(address=(f"127.0.0.{number}", 3000)) for number in (2, 3)]
    server = serve_with_hosts("127.0.0.2 app.test\n", "http://app.test:3000")
    assert count_requests(server, group) == [12, 0]
    with open(temp_directory / "hosts", "r+") as hosts:
        hosts.write("127.0.0.3")
    wait_until(lambda: count_requests(server, group, 1) == [0, 1], "the new address to be used")
    assert count_requests(server, group) == [0, 12]

    write_files(temp_directory, {"hosts": ""})
    wait_until(lambda: count_requests(server, group, 1) and "cannot resolve" in server.read_log(), "a failed lookup")
    group[1].close_connections()
    assert count_requests(server, group) == [0, 12]


def test_every_address_of_a_name_is_tried(serve_with_hosts, start_upstream):
    upstream = start_upstream(address=("127.0.0.3", 3000))
    hosts = "::1 app.test\n127.0.0.2 app.test\n127.0.0.3 app.test\n"
    server = serve_with_hosts(hosts, "http://app.test:3000")
    assert count_requests(server, [upstream], method="POST") == [12]
    assert {"127.0.0.2:3000", "127.0.0.3:3000"} <= {row["address"] for row in server.ctl("upstreams")}


@pytest.mark.concurrent
@pytest.mark.parametrize("protocol", ["http", "https"])
def test_rolling_restart_fails_no_idempotent_request_and_repeats_no_post(start_proxy, group):
    server = start_proxy(*HEALTH_CHECK, url=list_urls(group))
    numbers, post_statuses = itertools.count(), {}

    def send_requests():
        for method in ("PUT", "POST"):
            target, client = f"/{method}/{next(numbers)}", create_client(server)
            try:
                response = client.fetch(target, method, target.encode())
            finally:
                client.close()
            if method == "POST":
                post_statuses[target] = response.status
            assert response.body == target.encode() or (method, response.status) == ("POST", 502)

    def wait_for_posts(upstream):
        first_index = len(upstream.requests)
        wait_until(lambda: sum(request.method == "POST" for request in upstream.requests[first_index:]) >= 3)

    with run_wrk(server.url + "/", "-c4"), repeat_in_threads(send_requests, 2):
        for index, upstream in enumerate(group):
            wait_for_posts(upstream)
            upstream.stop_listening()
            server.upgrade() if index == 1 else server.ctl("reload")
            wait_for_upstream_row(server, upstream, state="down")
            upstream.start_listening()
            wait_for_posts(upstream)
    delivery_counts = collections.Counter(target for upstream in group for target in upstream.list_targets())
    assert max(delivery_counts[target] for target in post_statuses) == 1
    assert all(delivery_counts[target] == 1 for target, status in post_statuses.items() if status == 200)
