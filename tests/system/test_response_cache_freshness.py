"""Age, revalidation, request directives and stale responses. http-cache-tests covers the freshness calculation."""

import email.utils

from harness import TIMEOUT_SECONDS, wait_until
from response_caching import (
    FRESH,
    LAST_MODIFIED,
    PUBLIC,
    build_stale_headers,
    get_cache_status,
    is_hit,
    join_fill,
    over_http1_and_http2,
    set_response,
    start_fill,
    store_response,
)
from upstreams import build_response, build_response_head

pytest_plugins = ["response_cache_fixtures"]


@over_http1_and_http2
def test_hit_has_one_age_and_the_upstreams_date_and_cache_status(start_cache, connect, upstream):
    client, date = connect(start_cache()), email.utils.formatdate(usegmt=True)
    set_response(upstream, cache_control=FRESH, age=1000, date=date, cache_status="origin; hit")
    assert get_cache_status(client.fetch("/")) == "fwd=uri-miss"
    headers = client.fetch("/").headers
    (age,) = headers.get_all("Age")
    assert 1000 <= int(age) < 1000 + TIMEOUT_SECONDS and headers.get_all("Date") == [date]
    assert ", ".join(headers.get_all("Cache-Status")) == "origin; hit, prws; hit"


def test_configured_cache_control_prevents_a_heuristic_lifetime(start_cache, connect, upstream):
    client = connect(start_cache('paths."/private".headers.Cache-Control = "no-store"'))
    set_response(upstream, last_modified=LAST_MODIFIED)
    store_response(client, "/")
    assert not any(is_hit(client.fetch("/private")) for _ in range(2))


def test_older_fill_does_not_replace_the_response_of_a_newer_one(start_cache, connect, upstream):
    server = start_cache()
    early_client, late_client = connect(server), connect(server)
    fill = start_fill(early_client, upstream, "/")
    assert late_client.fetch("/", cache_control="no-cache").body == b"2"
    fill.finish_response(build_response(b"1", cache_control=FRESH))
    assert early_client.read_response().body == b"1" and early_client.fetch("/").body == b"2"


def test_entry_expires(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, cache_control="max-age=1")

    def has_expired():
        response = client.fetch("/")
        assert not is_hit(response) or response.headers["Age"] == "0"
        return response.body == b"2"

    wait_until(has_expired, "the entry to expire")


@over_http1_and_http2
def test_collapsed_requests_share_one_revalidation(start_cache, connect, upstream):
    server = start_cache()
    first, waiter, conditional_waiter = (connect(server) for _ in range(3))
    set_response(upstream, b"page", **build_stale_headers(last_modified=LAST_MODIFIED, x_kept="1", x_new=["1", "2"]))
    first.fetch("/")
    revalidation = start_fill(first, upstream, "/", if_none_match='"other"')
    assert (revalidation.headers.get_all("If-None-Match"), revalidation.headers["If-Modified-Since"]) == (
        ['"1"'],
        LAST_MODIFIED,
    )
    join_fill(server, [waiter], "/")
    join_fill(server, [conditional_waiter], "/", if_none_match='"1"')
    revalidation.finish_response(build_response_head(304, cache_control=FRESH, x_new="3"))
    responses = [first.read_response(), waiter.read_response(), first.fetch("/")]
    assert list(map(get_cache_status, responses)) == ["fwd=stale", "fwd=stale; collapsed", "hit"]
    for response in responses:
        assert (response.body, response.headers["X-Kept"], response.headers.get_all("X-New")) == (b"page", "1", ["3"])
        assert int(response.headers.get("Age", 0)) < 100
    assert conditional_waiter.read_response().status == 304 and len(upstream.requests) == 2


@over_http1_and_http2
def test_full_response_to_a_revalidation_replaces_the_entry(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, b"old", **build_stale_headers(x_old="1"))
    client.fetch("/")
    set_response(upstream, b"gone", 404, cache_control=FRESH)
    response = store_response(client, "/")
    assert (response.status, response.body, response.headers["X-Old"]) == (404, b"gone", None)


@over_http1_and_http2
def test_request_directives_limit_the_age_of_a_hit(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, cache_control="max-age=1000", age=500, etag='"1"')
    store_response(client, "/")
    for directive in ("max-age=900", "min-fresh=100", "only-if-cached", "unknown"):
        assert is_hit(client.fetch("/", cache_control=directive)), directive
    for directive in ("no-cache", "max-age=0", "max-age=100", "min-fresh=900"):
        response = client.fetch("/", cache_control=directive)
        assert get_cache_status(response) == "fwd=request", directive
        assert client.fetch("/").body == response.body


def test_request_directives_no_store_only_if_cached_and_max_stale(start_cache, connect, upstream):
    client = connect(start_cache())
    assert client.fetch("/", cache_control="only-if-cached").status == 504 and not upstream.requests
    assert client.fetch("/", cache_control="no-store").body == b"1"
    assert store_response(client, "/").body == b"2"

    for target, directives in {"/stale": "", "/strict": "must-revalidate"}.items():
        set_response(upstream, **build_stale_headers(directives))
        client.fetch(target)
    assert client.fetch("/stale", cache_control="only-if-cached").status == 504
    assert [client.fetch("/stale", cache_control=value).body for value in ("max-stale", "max-stale=900")] == [b"3"] * 2
    assert client.fetch("/stale", cache_control="max-stale=10").body == b"5"
    assert client.fetch("/strict", cache_control="max-stale").body == b"6"


@over_http1_and_http2
def test_stale_while_revalidate_responds_during_one_background_request(start_cache, connect, upstream):
    server = start_cache()
    first, second = connect(server), connect(server)
    set_response(upstream, b"old", **build_stale_headers("stale-while-revalidate=3600"))
    first.fetch("/")
    revalidation = start_fill(first, upstream, "/", range="bytes=0-0")
    assert revalidation.headers["If-None-Match"] == '"1"' and "Range" not in revalidation.headers
    assert first.read_response().body == b"o"
    first.close()
    for _ in range(3):
        response = second.fetch("/")
        assert response.body == b"old" and is_hit(response) and int(response.headers["Age"]) >= 100
    revalidation.finish_response(build_response(b"new", cache_control=FRESH))
    wait_until(lambda: second.fetch("/").body == b"new")
    assert len(upstream.requests) == 2


def test_background_request_does_not_delay_a_stop(start_cache, connect, upstream):
    server = start_cache('timeouts.drain = "1h"')
    client = connect(server)
    set_response(upstream, **build_stale_headers("stale-while-revalidate=3600"))
    client.fetch("/")
    start_fill(client, upstream, "/")
    assert is_hit(client.read_response())
    client.close()
    server.ctl("stop")
    assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_failed_background_request_keeps_the_stale_entry_and_is_repeated(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, b"page", **build_stale_headers("stale-while-revalidate=3600"))
    client.fetch("/")
    set_response(upstream, status=304, cache_control=FRESH, x_new="1")
    start_fill(client, upstream, "/").finish_response(build_response(status=503))
    assert client.read_response().body == b"page"
    wait_until(lambda: client.fetch("/").headers["X-New"])
    assert client.fetch("/").body == b"page" and len(upstream.requests) == 3


def test_stale_response_needs_a_directive_that_allows_it(start_cache, connect, upstream):
    client, both = connect(start_cache()), "stale-while-revalidate=3600, stale-if-error=3600"
    cases = ["", "stale-while-revalidate=80, stale-if-error=80"]
    cases += [f"{both}, {directive}" for directive in ("must-revalidate", "proxy-revalidate", "no-cache")]
    for index, directives in enumerate(cases):
        set_response(upstream, **build_stale_headers(directives))
        client.fetch(f"/{index}")
    set_response(upstream, status=503)
    assert [client.fetch(f"/{index}").status for index in range(len(cases))] == [503] * len(cases)
    upstream.stop_listening()
    assert {client.fetch(f"/{index}").status for index in range(len(cases))} <= {502, 504}


@over_http1_and_http2
def test_stale_if_error_keeps_a_site_up(start_cache, connect, upstream):
    server = start_cache()
    client, waiter = connect(server), connect(server)
    set_response(upstream, b"page", **build_stale_headers("stale-if-error=3600", etag=None))
    client.fetch("/")
    for status in (500, 502, 503, 504):
        set_response(upstream, b"error", status)
        assert client.fetch("/").body == b"page"

    start_fill(client, upstream, "/")
    join_fill(server, [waiter], "/")
    upstream.stop_listening()
    for response in (client.read_response(), waiter.read_response(), client.fetch("/")):
        assert (response.status, response.body) == (200, b"page") and int(response.headers["Age"]) >= 100
    assert client.fetch("/other").status == client.fetch("/", cookie="user=ann").status == 502

    upstream.start_listening()
    set_response(upstream, b"gone", 404)
    wait_until(lambda: client.fetch("/").status == 404)


def test_stale_if_error_applies_to_a_reload_of_a_fresh_entry_and_to_a_disabled_server(start_cache, connect, upstream):
    server = start_cache()
    client = connect(server)
    set_response(upstream, b"page", cache_control=f"{FRESH}, stale-if-error=3600")
    client.fetch("/")
    server.ctl(f"upstreams disable {upstream.url}")
    assert client.fetch("/").body == client.fetch("/", cache_control="max-age=0").body == b"page"


def test_error_removes_the_entry_only_if_it_applies_to_every_client(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, cache_control=PUBLIC)
    store_response(client, "/")
    for status, cookie in [(400, None), (429, None), (503, None), (403, "user=ann")]:
        set_response(upstream, status=status)
        assert client.fetch("/", cache_control="no-cache", cookie=cookie).status == status
        assert client.fetch("/").body == b"1", status
    assert client.fetch("/", cache_control="no-cache").status == client.fetch("/").status == 403


def test_stale_if_error_applies_to_a_timeout(start_cache, connect, upstream):
    server = start_cache()
    client = connect(server)
    set_response(upstream, b"page", **build_stale_headers("stale-if-error=3600"))
    client.fetch("/")
    server.ctl("set upstream.timeout 50ms")
    start_fill(client, upstream, "/")
    assert client.read_response().body == b"page"
