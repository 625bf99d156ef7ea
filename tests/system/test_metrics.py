"""The metrics of responses, upstream servers, caches and the process, and the alert rules."""

import os
import re
import resource
import time

import pytest
from harness import PROJECT_ROOT, over_every_protocol, read_to_end, run_command, run_prws, wait_until, write_files
from metrics_client import METRICS_LISTENER, fetch_metrics, fetch_metrics_text, fetch_response_counts
from upstreams import build_response

pytest_plugins = ["upstream_fixtures"]
ALERT_RULES = PROJECT_ROOT / "conf/prometheus/alerts.yml"
ALERT_TESTS = PROJECT_ROOT / "tests/prometheus/alerts_test.yml"
# A site named a"b\c, a line break and é.
SPECIAL_SITE = '[sites."a\\"b\\\\c\\né"]\nroot = "root"\nhosts = "special.test"\n'


def build_sites_config(*names):
    return METRICS_LISTENER + 'root = "root"\n' + "".join(f'sites."{name}".root = "root"\n' for name in names)


def wait_for_response_counts(server, expected):
    """A response is counted after it is sent."""
    wait_until(lambda: sum(fetch_response_counts(server).values()) >= sum(expected.values()))
    assert fetch_response_counts(server) == expected


def reload_config(server, temp_directory, text):
    write_files(temp_directory, {"prws.toml": text})
    server.ctl("reload")


def respond_with_requested_status(request):
    request.finish_response(build_response(status=int(request.target.rpartition("/")[2])))


@over_every_protocol
def test_site_label_is_the_configured_name_for_any_host_header(serve_config):
    server = serve_config(build_sites_config("a.test") + 'sites.b = { root = "root", hosts = "*.b.test" }\n')
    for host in ("a.test", "A.TEST:1", "1.b.test", "2.b.test", "unknown1", "unknown2"):
        assert server.get("/hello.txt", host=host).status == 200
    assert server.get("/absent", host="a.test").status == 404
    expected = {("a.test", "200"): 2, ("a.test", "404"): 1, ("b", "200"): 2, ("_default", "200"): 2}
    wait_for_response_counts(server, expected)


def test_request_rejected_before_routing_has_no_site(serve_config):
    server = serve_config(build_sites_config())
    assert server.get("/hello.txt").status == 200
    with server.connect() as sock:
        sock.sendall(b"invalid\r\n\r\n")
        assert read_to_end(sock).startswith(b"HTTP/1.1 400")
    wait_for_response_counts(server, {("_default", "200"): 1, ("_none", "400"): 1})


def test_site_label_is_escaped_and_never_repeats_a_series(serve_config):
    same_label = 'sites._default = { root = "root", hosts = "same.test" }\n'
    server = serve_config(build_sites_config() + same_label + SPECIAL_SITE)
    for host in ("special.test", "same.test", "localhost"):
        assert server.get("/hello.txt", host=host).status == 200
    wait_for_response_counts(server, {(r"a\"b\\c\né", "200"): 1, ("_default", "200"): 2})


def test_reload_keeps_the_counts_of_remaining_sites_only(serve_config, temp_directory):
    server = serve_config(build_sites_config("kept.test", "removed.test"))
    for host in ("kept.test", "removed.test"):
        server.get("/hello.txt", host=host)
    wait_for_response_counts(server, {("kept.test", "200"): 1, ("removed.test", "200"): 1})
    added_names = [f"site{number}.test" for number in range(100)]
    reload_config(server, temp_directory, build_sites_config(*added_names, "kept.test"))
    assert fetch_response_counts(server) == {("kept.test", "200"): 1}
    reload_config(server, temp_directory, build_sites_config("removed.test", *added_names, "kept.test"))
    for host in ("kept.test", "removed.test"):
        server.get("/hello.txt", host=host)
    wait_for_response_counts(server, {("kept.test", "200"): 2, ("removed.test", "200"): 1})


def test_unregistered_status_codes_are_counted_by_class(start_proxy, start_upstream):
    upstream = start_upstream(respond_with_requested_status)
    server = start_proxy(METRICS_LISTENER, url=upstream.url)
    for status in (200, 299, 451, 520, 599):
        assert server.get(f"/{status}").status == status
    counts = {"200": 1, "2xx": 1, "451": 1, "5xx": 2}
    wait_for_response_counts(server, {("_default", code): count for code, count in counts.items()})
    prefix = f'prws_upstream_server_responses_total{{server="{upstream.address}",code='
    actual = {key.removeprefix(prefix): value for key, value in fetch_metrics(server).items() if key.startswith(prefix)}
    assert actual == {'"2xx"}': 2, '"4xx"}': 1, '"5xx"}': 2}


def test_upstream_server_has_active_requests_failures_and_latency(start_proxy, upstream, connect):
    server = start_proxy(METRICS_LISTENER)

    def fetch_value(name, labels=""):
        return fetch_metrics(server)[f'prws_upstream_server_{name}{{server="{upstream.address}"{labels}}}']

    connect(server).send_request("/held")
    request = upstream.take_request()
    assert [fetch_value(name) for name in ("active_requests", "attempts_total", "failures_total")] == [1, 1, 0]
    time.sleep(0.02)  # the lower bound of the latency
    request.finish_response(build_response())
    wait_until(lambda: fetch_value("active_requests") == 0)
    assert fetch_value("response_duration_seconds_bucket", ',le="0.016384"') == 0
    assert fetch_value("response_duration_seconds_bucket", ',le="67.108864"') == 1
    assert fetch_value("response_duration_seconds_sum") >= 0.02
    upstream.stop_listening()
    wait_until(lambda: fetch_value("idle_connections") == 0)
    assert server.get("/").status == 502
    assert [fetch_value(name) for name in ("attempts_total", "failures_total", "up")] == [2, 1, 0]


def test_upstream_counters_survive_the_replacement_of_their_groups(serve_config, upstream, temp_directory):
    config = METRICS_LISTENER + f'upstream.url = "{upstream.url}"\n'
    server = serve_config(config + f'paths."/b".upstream = {{ url = "{upstream.url}", max_requests = 5 }}\n')
    assert [server.get(target).status for target in ("/a", "/b")] == [200, 200]
    assert len(server.ctl("upstreams")) == 2
    reload_config(server, temp_directory, config + "upstream.max_requests = 7\n")
    assert fetch_metrics(server)[f'prws_upstream_server_attempts_total{{server="{upstream.address}"}}'] == 2


def test_caches_report_their_limits_stores_and_invalidations(start_proxy, start_upstream):
    upstream = start_upstream(lambda request: request.finish_response(build_response(b"a", cache_control="max-age=99")))
    limits = ['cache.max_bytes = "32MiB"', "cache.max_entries = 5000", 'response_cache.max_bytes = "16MiB"']
    server = start_proxy(METRICS_LISTENER, "upstream.cache = true", *limits, url=upstream.url)
    for target in ("/a", "/a", "/b"):
        server.get(target)
    wait_until(lambda: fetch_metrics(server)["prws_response_cache_stores_total"] == 2)
    server.get("/a", "DELETE")
    server.ctl("cache purge /b")
    metrics = fetch_metrics(server)
    assert metrics["prws_response_cache_invalidations_total"] == 2
    names = ("cache_max_bytes", "cache_max_entries", "response_cache_max_bytes")
    assert [metrics[f"prws_{name}"] for name in names] == [32 << 20, 5000, 16 << 20]


def test_last_reload_has_its_result_and_times(serve_config, temp_directory):
    server = serve_config(build_sites_config())

    def fetch_reload_status():
        metrics = fetch_metrics(server)
        names = ("successful", "timestamp_seconds", "success_timestamp_seconds")
        return [metrics[f"prws_config_last_reload_{name}"] for name in names]

    start_time = fetch_metrics(server)["process_start_time_seconds"]
    assert fetch_reload_status() == [1, start_time, start_time]
    write_files(temp_directory, {"prws.toml": "unknown_key = 1\n"})
    server.get_command_error("reload")
    is_successful, failure_time, success_time = fetch_reload_status()
    assert (is_successful, success_time) == (0, start_time) and failure_time > start_time
    reload_config(server, temp_directory, build_sites_config())
    is_successful, attempt_time, success_time = fetch_reload_status()
    assert is_successful == 1 and attempt_time == success_time >= failure_time


def test_process_metrics_match_proc(serve_config):
    earliest_start_time = time.time() - 0.001
    server = serve_config(build_sites_config())
    min_cpu_seconds = server.get_cpu_ticks() / os.sysconf("SC_CLK_TCK")
    metrics = fetch_metrics(server)
    max_cpu_seconds = (server.get_cpu_ticks() + 2) / os.sysconf("SC_CLK_TCK")
    assert min_cpu_seconds <= metrics["process_cpu_seconds_total"] <= max_cpu_seconds
    assert earliest_start_time <= metrics["process_start_time_seconds"] <= time.time()
    assert metrics["process_max_fds"] == resource.prlimit(server.pid, resource.RLIMIT_NOFILE)[0]
    for name, field in (("resident", "VmRSS"), ("virtual", "VmSize")):
        assert metrics[f"process_{name}_memory_bytes"] == pytest.approx(server.get_memory_bytes(field), rel=0.5)
    wait_until(lambda: fetch_metrics(server)["process_threads"] == len(server.list_thread_names()))
    # The scrape's connection is one more descriptor.
    wait_until(lambda: fetch_metrics(server)["process_open_fds"] == len(server.list_descriptors()) + 1)
    version = run_prws("--version").stdout.split()[1]
    assert re.search(rf'\nprws_build_info{{version="{version}",compiler="\w+ [\d.]+"}} 1\n', fetch_metrics_text(server))


def test_latency_limits_differ_by_at_most_half(serve_config):
    text = fetch_metrics_text(serve_config(build_sites_config()))
    limits = [float(limit) for limit in re.findall(r'prws_request_duration_seconds_bucket{le="([\d.e-]+)"}', text)]
    assert limits[0] == 16e-6 and limits[-1] > 60
    assert all(1 < upper / lower < 1.501 for lower, upper in zip(limits, limits[1:], strict=False))


def test_sample_keeps_the_positions_of_the_status_classes(serve):
    server = serve()
    assert [server.get(target).status for target in ("/hello.txt", "/absent", "/absent")] == [200, 404, 404]
    wait_until(lambda: server.ctl("sample")["totals"]["events"][5:11] == [3, 0, 1, 0, 2, 0])


@pytest.mark.full
def test_promtool_accepts_every_family_and_the_rules_name_only_those(start_proxy):
    server = start_proxy(METRICS_LISTENER, SPECIAL_SITE)
    assert [server.get("/", host=host).status for host in ("localhost", "special.test")] == [200, 200]
    wait_until(lambda: len(fetch_response_counts(server)) == 2)
    text = fetch_metrics_text(server)
    assert run_command("promtool", "check", "metrics", input=text).stderr == ""
    used_names = set(re.findall(r"\b(?:prws|process)_\w+", ALERT_RULES.read_text()))
    assert {name.removesuffix("_bucket") for name in used_names} <= set(re.findall(r"# TYPE (\w+)", text))


@pytest.mark.full
def test_promtool_tests_every_alert_rule():
    assert "SUCCESS" in run_command("promtool", "test", "rules", ALERT_TESTS).stdout
    alert_names = set(re.findall(r"- alert: (\w+)", ALERT_RULES.read_text()))
    assert alert_names == set(re.findall(r"alertname: (\w+)", ALERT_TESTS.read_text()))
