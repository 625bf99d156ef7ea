"""A seeded property test: of many concurrent users, none receives a response that is meant for another."""

import collections
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from response_caching import FRESH, PUBLIC, build_stale_headers, over_http1_and_http2
from upstreams import LAST_CHUNK, build_response, build_response_head, encode_chunk

pytest_plugins = ["response_cache_fixtures"]

USER_COUNT = 12
REQUESTS_PER_USER = 100
POLICIES = [
    {"cache_control": FRESH},
    {"cache_control": PUBLIC},
    {"cache_control": "s-maxage=3600"},
    build_stale_headers(),
    build_stale_headers("public"),
    build_stale_headers("public, stale-while-revalidate=3600"),
    build_stale_headers("stale-if-error=3600"),
    {"cache_control": "private, max-age=3600"},
    {"cache_control": "no-store"},
    {"cache_control": PUBLIC, "set_cookie": "session=1"},
]
VARY_NAMES = [[], [], ["X-Variant"], ["Cookie"], ["Authorization"], ["Accept-Language", "X-Variant"]]
CREDENTIAL_NAMES = ("cookie", "authorization")


def is_explicitly_public(cache_control):
    return "public" in cache_control or "s-maxage" in cache_control


def is_personal(request_headers, policy):
    cache_control = policy["cache_control"]
    if "set_cookie" in policy or "private" in cache_control or "no-store" in cache_control:
        return True
    return any(request_headers.get(name) for name in CREDENTIAL_NAMES) and not is_explicitly_public(cache_control)


def send_random_response(request):
    """The body describes the request. X-Owner has the request's ID if only that request may get the response."""
    request_headers = {name.lower(): value for name, value in request.headers.items()}
    request_id = request_headers["x-request-id"]
    rng = random.Random(request_id)
    if request.method == "POST" or rng.random() < 0.03:
        return request.send_bytes(build_response(status=200 if request.method == "POST" else 503, x_owner=request_id))
    if "if-none-match" in request_headers and rng.random() < 0.7:
        headers = rng.choice([{}, {}, {}, {"cache_control": "private"}, {"set_cookie": "session=1"}])
        return request.send_bytes(build_response_head(304, age=100, x_owner=request_id if headers else None, **headers))

    # Most responses for a URL have the same policy, so that there are both hits and changes of policy.
    policy_rng = random.Random(request.target) if rng.random() < 0.8 else rng
    policy, vary_names = policy_rng.choice(POLICIES), policy_rng.choice(VARY_NAMES)
    owner = request_id if is_personal(request_headers, policy) else None
    body = {"target": request.target, "headers": request_headers, "vary": vary_names, "owner": owner} | policy
    request.send_bytes(build_response_head(transfer_encoding="chunked", vary=vary_names, x_owner=owner, **policy))
    time.sleep(rng.choice([0, 0.002]))  # lets other requests join after the head
    request.send_bytes(encode_chunk(json.dumps(body).encode()) + LAST_CHUNK)


def check_response(target, request_headers, response):
    request_id = request_headers["x-request-id"]
    assert response.headers["X-Owner"] in (None, request_id)
    assert "Set-Cookie" not in response.headers or response.headers["X-Owner"] == request_id
    if response.status == 503:
        assert response.headers["X-Owner"] == request_id
        return
    source = json.loads(response.body)
    assert source["target"] == target and source["owner"] in (None, request_id)
    for name in map(str.lower, ["Host", *source["vary"]]):
        assert source["headers"].get(name) == request_headers.get(name), name
    if any(request_headers[name] for name in CREDENTIAL_NAMES) and source["headers"]["x-request-id"] != request_id:
        assert is_explicitly_public(source["cache_control"])


def run_user(client, seed, user_index):
    """Returns the Cache-Status of each response."""
    rng, cache_statuses = random.Random(f"{seed}-{user_index}"), []
    for request_index in range(REQUESTS_PER_USER):
        target = f"/{seed}/{request_index // 4 + rng.randrange(2)}"  # the users reach each cold URL at about one time
        headers = {
            "x-request-id": f"{seed}-{user_index}-{request_index}",
            "host": rng.choice(["a.example", "a.example", "a.example", "b.example"]),
            "cookie": f"user={user_index}" if user_index % 3 == 1 else None,
            "authorization": f"Bearer {user_index}" if user_index % 4 == 2 else None,
            "x-variant": rng.choice(["1", "2", None]),
            "accept-language": rng.choice(["en", "de"]),
        }
        if rng.random() < 0.03:
            assert client.fetch(target, "POST", **headers).headers["X-Owner"] == headers["x-request-id"]
        response = client.fetch(target, cache_control="no-cache" if rng.random() < 0.05 else None, **headers)
        check_response(target, headers, response)
        cache_statuses.append(response.headers["Cache-Status"])
    return cache_statuses


@pytest.mark.concurrent
@over_http1_and_http2
def test_no_user_receives_a_response_that_is_meant_for_another(start_cache, connect, upstream, protocol):
    server, upstream.handler = start_cache(), send_random_response
    with ThreadPoolExecutor(USER_COUNT) as executor:
        futures = [executor.submit(run_user, connect(server), protocol, index) for index in range(USER_COUNT)]
        counts = collections.Counter(cache_status for future in futures for cache_status in future.result())
    assert all(server.get_stat(f"response_cache_{name}") > 0 for name in ("hits", "collapsed", "revalidations")), counts
