"""Responses that the cache never shares, either from an entry or with a collapsed request."""

import pytest
from response_caching import (
    FRESH,
    PUBLIC,
    build_stale_headers,
    is_hit,
    join_fill,
    over_http1_and_http2,
    set_response,
    start_fill,
    store_response,
)
from upstreams import build_response, build_response_head

pytest_plugins = ["response_cache_fixtures"]
pytestmark = over_http1_and_http2

CREDENTIALS = [{"cookie": "user=ann"}, {"authorization": "Bearer ann"}]
PERSONAL_HEADERS = [
    {"cache_control": "private, max-age=3600"},
    {"cache_control": "public, s-maxage=3600, PRIVATE"},
    {"cache_control": [PUBLIC, "private"]},
    {"cache_control": 'private="X-User", max-age=3600'},
    {"cache_control": "public, s-maxage=3600, no-store"},
    {"cache_control": "public, s-maxage=3600", "set_cookie": "user=ann"},
    {"cache_control": PUBLIC, "vary": "*"},
]
# The headers of a request and of its response.
UNSHARED_EXCHANGES = [
    *(({}, headers) for headers in PERSONAL_HEADERS),
    *((headers, {"cache_control": FRESH}) for headers in CREDENTIALS),
    *((headers, {"cache_control": 'max-age=3600, must-revalidate, x="a, public, b"'}) for headers in CREDENTIALS),
]


def test_personal_response_is_not_stored(start_cache, connect, upstream):
    client = connect(start_cache())
    for index, (request_headers, response_headers) in enumerate(UNSHARED_EXCHANGES):
        set_response(upstream, b"ann", etag='"1"', **response_headers)
        assert client.fetch(f"/{index}", **request_headers).body == b"ann"
        set_response(upstream, b"new", **response_headers)
        assert [client.fetch(f"/{index}", **headers).body for headers in ({}, request_headers)] == [b"new"] * 2, index
    assert not any("If-None-Match" in request.headers for request in upstream.requests)


def test_personal_response_is_not_sent_to_collapsed_requests(start_cache, connect, upstream):
    server = start_cache()
    first, *waiters = (connect(server) for _ in range(3))
    set_response(upstream, cache_control="private")
    for index, (request_headers, response_headers) in enumerate(UNSHARED_EXCHANGES):
        fill = start_fill(first, upstream, f"/{index}", **request_headers)
        join_fill(server, waiters, f"/{index}")
        fill.finish_response(build_response(b"ann", x_user="ann", **response_headers))
        assert first.read_response().body == b"ann"
        for response in [waiter.read_response() for waiter in waiters]:
            assert response.status == 200 and "ann" not in f"{response.headers}{response.body}", index
    assert len(upstream.requests) == 3 * len(UNSHARED_EXCHANGES)


def test_request_with_credentials_shares_only_explicitly_public_responses(start_cache, connect, upstream):
    client = connect(start_cache())
    for index, credentials in enumerate(CREDENTIALS):
        for name, cache_control in {"public": PUBLIC, "s-maxage": "s-maxage=3600"}.items():
            set_response(upstream, cache_control=cache_control)
            body = store_response(client, f"/{name}/{index}", **credentials).body
            assert client.fetch(f"/{name}/{index}").body == body
        set_response(upstream, cache_control=FRESH)
        body = store_response(client, f"/{index}").body
        assert not is_hit(client.fetch(f"/{index}", **credentials))
        assert client.fetch(f"/{index}").body == body  # the personal response did not displace the entry


def test_credentials_are_checked_for_each_collapsed_request(start_cache, connect, upstream):
    server = start_cache()
    first, anonymous, user = (connect(server) for _ in range(3))
    set_response(upstream, b"ann", cache_control=FRESH)
    for index, credentials in enumerate(CREDENTIALS):
        for name, cache_control, expected_body in [("public", PUBLIC, b"shared"), ("plain", FRESH, b"ann")]:
            fill = start_fill(first, upstream, target := f"/{name}/{index}")
            join_fill(server, [anonymous], target)
            join_fill(server, [user], target, **credentials)
            fill.finish_response(build_response(b"shared", cache_control=cache_control))
            bodies = [client.read_response().body for client in (first, anonymous, user)]
            assert bodies == [b"shared", b"shared", expected_body]


def test_vary_is_checked_for_each_collapsed_request(start_cache, connect, upstream):
    def send_variant(request):
        request.send_bytes(build_response(request.headers["X-A"].encode(), cache_control=FRESH, vary="X-A"))

    server, upstream.handler = start_cache(), send_variant
    first, waiters = connect(server), {value: [connect(server), connect(server)] for value in "123"}
    fill = start_fill(first, upstream, "/", x_a="1")
    for value, clients in waiters.items():
        join_fill(server, clients, "/", x_a=value)
    fill.finish_response(build_response(b"1", cache_control=FRESH, vary="X-A"))
    assert first.read_response().body == b"1"
    for value, clients in waiters.items():
        assert [client.read_response().body.decode() for client in clients] == [value] * 2
    assert [request.headers["X-A"] for request in upstream.requests].count("1") == 1


@pytest.mark.parametrize("headers", [{"set_cookie": "user=ann"}, {"cache_control": "private, max-age=3600"}], ids=str)
def test_personal_304_applies_only_to_its_own_request(start_cache, connect, upstream, headers):
    server = start_cache()
    first, waiter = connect(server), connect(server)
    set_response(upstream, b"page", **build_stale_headers())
    first.fetch("/")
    revalidation = start_fill(first, upstream, "/")
    join_fill(server, [waiter], "/")
    revalidation.finish_response(build_response_head(304, x_user="ann", **{"cache_control": FRESH} | headers))
    response = first.read_response()
    assert (response.body, response.headers["X-User"]) == (b"page", "ann")
    assert response.headers["Set-Cookie"] == headers.get("set_cookie")
    for response in (waiter.read_response(), waiter.fetch("/")):
        assert response.body == b"page" and "ann" not in str(response.headers)


def test_response_to_one_clients_condition_or_range_is_not_shared(start_cache, connect, upstream):
    def send_response(request):
        if "If-None-Match" in request.headers:
            request.send_bytes(build_response_head(304, cache_control=FRESH, etag='"1"'))
        elif "If-Match" in request.headers:
            request.send_bytes(build_response(status=412, cache_control=FRESH))
        elif request.headers["Range"] == "bytes=9-":
            request.send_bytes(build_response(status=416, cache_control=FRESH, content_range="bytes */5"))
        elif "Range" in request.headers:
            request.send_bytes(build_response(b"wh", 206, cache_control=FRESH, content_range="bytes 0-1/5"))
        else:
            request.send_bytes(build_response(b"whole", cache_control=FRESH, etag='"1"'))

    client, upstream.handler = connect(start_cache()), send_response
    cases = {304: {"if_none_match": '"1"'}, 412: {"if_match": '"2"'}, 206: {"range": "bytes=0-1"}}
    for status, headers in (cases | {416: {"range": "bytes=9-"}}).items():
        response = client.fetch(f"/{status}", **headers)
        assert response.status == status or (response.status, response.body) == (200, b"whole")
        response = client.fetch(f"/{status}")
        assert (response.status, response.body) == (200, b"whole")
