"""The response cache in `prws explain`, the access log and the metrics."""

import json
import re

from harness import get, run_prws, wait_until
from response_caching import (
    FRESH,
    build_stale_headers,
    join_fill,
    over_http1_and_http2,
    set_response,
    start_fill,
    store_response,
)
from upstreams import build_response

pytest_plugins = ["response_cache_fixtures"]


def test_explain_says_whether_a_url_is_cached_or_which_header_prevents_it(start_cache, connect, upstream):
    server = start_cache()
    client = connect(server)

    def explain_url(target):
        output = run_prws("explain", f"http://localhost{target}", env=server.environment).stdout
        (line,) = re.findall(r"^cache +(.*)$", output, re.M)
        return line

    assert explain_url("/").startswith("not cached")
    store_response(client, "/")
    assert explain_url("/").startswith("cached")
    for index, (reason, request_headers, response_headers) in enumerate(
        [
            ("Set-Cookie", {}, {"cache_control": FRESH, "set_cookie": "secret=1"}),
            ("Cache-Control: private", {}, {"cache_control": "private"}),
            ("Cache-Control: no-store", {}, {"cache_control": "no-store"}),
            ("Vary", {}, {"cache_control": FRESH, "vary": "*"}),
            ("Authorization", {"authorization": "Bearer secret"}, {"cache_control": FRESH}),
            ("Cookie", {"cookie": "secret=1"}, {"cache_control": FRESH}),
        ]
    ):
        set_response(upstream, **response_headers)
        client.fetch(f"/{index}", **request_headers)
        line = explain_url(f"/{index}")
        assert line.startswith("not cached") and reason in line and "secret" not in line
    assert len(upstream.requests) == 7


@over_http1_and_http2
def test_each_result_is_logged_and_counted(start_cache, connect, upstream, temp_directory):
    server = start_cache('log = { access = "access.log", format = "json" }', 'metrics.listen = "127.0.0.1:0"')
    client, waiter, log_path = connect(server), connect(server), temp_directory / "access.log"
    fill = start_fill(client, upstream, "/", user_agent="miss")
    join_fill(server, [waiter], "/", user_agent="collapsed")
    fill.finish_response(build_response(b"page", cache_control=FRESH))
    assert client.read_response().body == waiter.read_response().body == client.fetch("/", user_agent="hit").body
    client.fetch("/form", "POST", user_agent="bypass")
    set_response(upstream, **build_stale_headers("stale-if-error=3600"))
    client.fetch("/stale", user_agent="miss")
    set_response(upstream, status=503)
    client.fetch("/stale", user_agent="stale")
    set_response(upstream, status=304, cache_control=FRESH)
    client.fetch("/stale", user_agent="revalidated")
    client.fetch("/hello.txt", user_agent="none")

    wait_until(lambda: log_path.read_text().count("\n") == 8, "8 log lines")
    for record in map(json.loads, log_path.read_text().splitlines()):
        assert record.get("cache", "none") == record["user_agent"] and record["status"] == 200, record
        assert record["user_agent"] != "hit" or (record["bytes"] == 4 and "upstream_address" not in record)

    wait_until(lambda: server.get_stat("response_cache_entries") == 2, "the replaced entry to be released")
    metrics = get(server.metrics_port, "/metrics").body.decode()
    values = {name: int(value) for name, value in re.findall(r"^prws_response_cache_(\w+) (\d+)$", metrics, re.M)}
    expected_counts = dict(hits=1, misses=2, stale_hits=1, revalidations=1, collapsed=1, bypasses=1, evictions=0)
    assert {name: values[f"{name}_total"] for name in expected_counts} == expected_counts
    assert values["entries"] == 2 and values["bytes"] > 0
