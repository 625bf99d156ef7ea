"""Concurrent requests for a URL that is not in the response cache."""

import collections
import gzip
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import reset_connection, wait_until
from response_caching import (
    FRESH,
    get_cache_status,
    join_fill,
    over_http1_and_http2,
    set_response,
    start_fill,
    store_response,
)
from upstreams import EVENT_STREAM_HEAD, LAST_CHUNK, build_response, build_response_head, encode_chunk, read_at_least

pytest_plugins = ["response_cache_fixtures"]
pytestmark = [over_http1_and_http2, pytest.mark.concurrent]

CACHEABLE_CHUNKED_HEAD = build_response_head(transfer_encoding="chunked", cache_control=FRESH)


def test_thousand_clients_cause_one_upstream_request_and_receive_bytes_as_they_arrive(
    start_cache, connect, upstream, protocol
):
    server = start_cache()
    streams_per_client = 50 if protocol == "h2" else 1
    clients = [connect(server) for _ in range(1000 // streams_per_client)] * streams_per_client
    fill = start_fill(clients[0], upstream, "/")
    join_fill(server, clients[1:], "/")
    fill.send_bytes(CACHEABLE_CHUNKED_HEAD + encode_chunk(b"first"))
    cache_statuses, bodies = collections.Counter(), []
    for index, client in enumerate(clients):
        client.stream_id = index // (1000 // streams_per_client) * 2 + 1
        cache_statuses[get_cache_status(client.read_head())] += 1
        assert read_at_least(client.body_pieces, 5) == b"first"
        bodies.append(client.body_pieces)
    fill.finish_response(encode_chunk(b"last") + LAST_CHUNK)
    assert {b"".join(pieces) for pieces in bodies} == {b"last"}
    assert cache_statuses == {"fwd=uri-miss": 1, "fwd=uri-miss; collapsed": 999} and len(upstream.requests) == 1


def test_request_that_joins_after_the_head_receives_the_whole_body(start_cache, connect, upstream):
    server = start_cache()
    first, late = connect(server), connect(server)
    fill = start_fill(first, upstream, "/")
    fill.send_bytes(CACHEABLE_CHUNKED_HEAD + encode_chunk(b"first"))
    assert first.read_head().status == 200 and read_at_least(first.body_pieces, 5) == b"first"
    assert late.send_request("/").read_head().status == 200 and read_at_least(late.body_pieces, 5) == b"first"
    fill.finish_response(encode_chunk(b"last") + LAST_CHUNK)
    assert b"".join(first.body_pieces) == b"".join(late.body_pieces) == b"last"
    assert first.fetch("/").body == b"firstlast" and len(upstream.requests) == 1


def test_each_collapsed_request_gets_its_own_coding_range_and_method(start_cache, connect, upstream):
    server, body = start_cache(), b"text " * 1000
    first, identity, head, ranged = (connect(server) for _ in range(4))
    fill = start_fill(first, upstream, "/", accept_encoding="gzip")
    join_fill(server, [head], "/", method="HEAD")
    join_fill(server, [ranged], "/", range="bytes=0-3")
    join_fill(server, [identity], "/")
    fill.finish_response(build_response(body, cache_control=FRESH, content_type="text/plain"))
    assert gzip.decompress(first.read_response().body) == identity.read_response().body == body
    assert head.read_response().body == b"" and head.fetch("/").body == body
    response = ranged.read_response()
    assert (response.status, response.body) == (206, b"text") and len(upstream.requests) == 1


def test_stalled_first_client_delays_no_other(start_cache, connect, upstream):
    server, body = start_cache(), random.Random(1).randbytes(7 << 20)  # more than the socket buffers hold
    stalled, waiter = connect(server, receive_buffer=4096), connect(server)
    fill = start_fill(stalled, upstream, "/")
    join_fill(server, [waiter], "/")
    with ThreadPoolExecutor() as executor:
        executor.submit(fill.finish_response, build_response(body, cache_control=FRESH))
        assert waiter.read_response().body == body
    assert stalled.read_head().status == 200 and read_at_least(stalled.body_pieces, 1000)[:1000] == body[:1000]
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("has_head", [False, True])
def test_departed_first_client_affects_no_other(start_cache, connect, upstream, has_head):
    server = start_cache()
    first, waiter = connect(server), connect(server)
    response = build_response(b"page", cache_control=FRESH)
    sent_size = len(response) - 1 if has_head else 0
    fill = start_fill(first, upstream, "/")
    join_fill(server, [waiter], "/")
    fill.send_bytes(response[:sent_size])
    if has_head:
        first.read_head()
    reset_connection(first.sock)
    first.close()
    wait_until(lambda: server.get_stat("connections") == 1, "the first client's connection to close")
    fill.finish_response(response[sent_size:])
    assert waiter.read_response().body == waiter.fetch("/").body == b"page" and len(upstream.requests) == 1


@pytest.mark.parametrize("sent_bytes", [b"", EVENT_STREAM_HEAD], ids=["no_head", "event_stream"])
def test_upstream_request_is_cancelled_when_no_client_or_entry_needs_it(start_cache, connect, upstream, sent_bytes):
    client = connect(start_cache())
    fill = start_fill(client, upstream, "/")
    if sent_bytes:
        fill.send_bytes(sent_bytes)
        client.read_head()
    client.close()
    assert fill.read_until_closed() == b""


def test_requests_for_a_known_uncacheable_url_are_forwarded_concurrently(start_cache, connect, upstream):
    server = start_cache()
    first, *waiters = (connect(server) for _ in range(4))
    fill = start_fill(first, upstream, "/held")

    def respond_once_all_are_forwarded():
        for request in [upstream.take_request() for _ in waiters]:
            request.finish_response(build_response(b"own", cache_control="private"))
        assert [waiter.read_response().body for waiter in waiters] == [b"own"] * len(waiters)

    join_fill(server, waiters, "/held")
    fill.send_bytes(build_response_head(content_length=1, cache_control="private"))  # the body never arrives
    respond_once_all_are_forwarded()
    for waiter in waiters:
        waiter.send_request("/held")
    respond_once_all_are_forwarded()


def test_uncacheable_url_is_stored_once_it_becomes_cacheable(start_cache, connect, upstream):
    client = connect(start_cache())
    set_response(upstream, cache_control="no-store")
    assert [client.fetch("/").body for _ in range(2)] == [b"1", b"2"]
    set_response(upstream, cache_control=FRESH)
    assert get_cache_status(client.fetch("/")) == "fwd=bypass"
    assert store_response(client, "/").body == b"4"


def test_truncated_response_is_aborted_for_every_client_and_not_stored(start_cache, connect, upstream):
    server = start_cache()
    for target, truncated_response in {
        "/length": build_response_head(content_length=10, cache_control=FRESH) + b"part",
        "/chunked": CACHEABLE_CHUNKED_HEAD + encode_chunk(b"part"),
    }.items():
        clients = [connect(server), connect(server)]
        fill = start_fill(clients[0], upstream, target)
        join_fill(server, clients[1:], target)
        fill.send_bytes(truncated_response)
        assert [client.read_head().status for client in clients] == [200, 200]
        fill.close_connection()
        assert all(b"part".startswith(client.read_truncated_body()) for client in clients)
        assert store_response(connect(server), target).body.isdigit()


def test_every_collapsed_request_gets_a_response_if_the_upstream_fails(start_cache, connect, upstream):
    server = start_cache()
    clients = [connect(server) for _ in range(4)]
    start_fill(clients[0], upstream, "/")
    join_fill(server, clients[1:], "/")
    upstream.stop_listening()
    assert [client.read_response().status for client in clients] == [502] * 4
