"""`response_cache.max_bytes` and `response_cache.max_entry_size`."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PRWS, run_command, wait_until, write_files
from response_caching import (
    FRESH,
    is_hit,
    join_fill,
    over_http1_and_http2,
    set_response,
    start_fill,
    store_response,
)
from upstreams import LAST_CHUNK, build_response, build_response_head, encode_chunk

pytest_plugins = ["response_cache_fixtures"]


def build_cacheable_response(body, is_chunked):
    if is_chunked:
        return build_response_head(transfer_encoding="chunked", cache_control=FRESH) + encode_chunk(body) + LAST_CHUNK
    return build_response(body, cache_control=FRESH)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_max_entry_size_is_the_size_of_the_largest_stored_body(start_cache, connect, upstream, is_chunked):
    client = connect(start_cache('response_cache.max_entry_size = "64KiB"'))
    for size, is_hit_expected in {0: True, 65536: True, 65537: False}.items():
        data = build_cacheable_response(bytes(size), is_chunked)
        upstream.handler = lambda request, data=data: request.send_bytes(data)
        first, second = client.fetch(f"/{size}"), client.fetch(f"/{size}")
        assert (len(first.body), len(second.body), is_hit(second)) == (size, size, is_hit_expected)


@pytest.mark.concurrent
@pytest.mark.parametrize("is_chunked", [False, True])
@over_http1_and_http2
def test_response_over_max_entry_size_reaches_every_client_whole(start_cache, connect, upstream, is_chunked):
    server, body = start_cache('response_cache.max_entry_size = "64KiB"'), random.Random(1).randbytes(1 << 20)
    clients, data = [connect(server) for _ in range(3)], build_cacheable_response(body, is_chunked)
    upstream.handler = lambda request: request.send_bytes(data)
    fill = start_fill(clients[0], upstream, "/")
    join_fill(server, clients[1:], "/")
    with ThreadPoolExecutor(4) as executor:
        executor.submit(fill.finish_response, data)
        assert all(executor.map(lambda client: client.read_response().body == body, clients))
    wait_until(lambda: server.get_stat("response_cache_bytes") < 64 << 10, "the body to be released")


def test_entries_and_variants_are_evicted_at_max_bytes(start_cache, connect, upstream):
    server = start_cache('response_cache = { max_bytes = "2MiB", max_entry_size = "128KiB" }')
    client = connect(server)
    set_response(upstream, bytes(50_000), cache_control=FRESH, vary="X-A")
    store_response(client, "/hot")
    for index in range(120):
        assert len(client.fetch(f"/{index}" if index < 60 else "/variants", x_a=index).body) == 50_000
        assert is_hit(client.fetch("/hot")) and server.get_stat("response_cache_bytes") <= 2 << 20
    assert server.get_stat("response_cache_evictions") > 0 and server.get_stat("response_cache_bytes") > 1 << 20
    server.ctl("set response_cache.max_bytes 1MiB")
    wait_until(lambda: server.get_stat("response_cache_bytes") <= 1 << 20, "the new limit to apply")


@pytest.mark.parametrize("protocol", ["h2"])
def test_stalled_downloads_leave_memory_for_small_responses(start_cache, connect, upstream):
    server = start_cache('response_cache.max_bytes = "16MiB"')
    set_response(upstream, bytes(1 << 20), cache_control=FRESH)
    for index in range(24):  # HTTP/2's flow control stops each download after 64 KiB
        assert connect(server).send_request(f"/{index}").read_head().status == 200
    set_response(upstream, cache_control=FRESH)
    store_response(connect(server), "/small")
    assert 8 << 20 < server.get_stat("response_cache_bytes") <= 16 << 20


@pytest.mark.full
@pytest.mark.footprint
def test_million_urls_respect_max_bytes_and_preserve_the_hot_set(serve, launch, listeners, temp_directory):
    backend = serve(f"headers.Cache-Control={FRESH}")
    settings = ["--set=upstream.cache=true", "--set=response_cache.max_bytes=16MiB"]
    server = launch(PRWS, "serve", "--upstream", backend.url, *listeners, *settings).wait_until_listening()

    def count_hits(queries):
        write_files(temp_directory, {"urls": "".join(f"{server.url}/hello.txt?{query}\n" for query in queries)})
        initial_count = server.get_stat("response_cache_hits")
        output = run_command("h2load", "-c1", "-m100", f"-n{len(queries)}", "-i", temp_directory / "urls").stdout
        assert f"status codes: {len(queries)} 2xx" in output, output
        return server.get_stat("response_cache_hits") - initial_count

    hot_queries = [f"hot-{index}" for index in range(200)]
    assert [count_hits(hot_queries) for _ in range(3)] == [0, 200, 200]
    initial_memory_bytes = server.get_memory_bytes()
    for first_index in range(0, 1_000_000, 50_000):
        assert count_hits(range(first_index, first_index + 50_000)) == 0
        assert count_hits(hot_queries) == 200
        assert 8 << 20 < server.get_stat("response_cache_bytes") <= 16 << 20
    assert server.get_memory_bytes() - initial_memory_bytes < 20 << 20


@pytest.mark.concurrent
def test_popular_bodies_move_into_slabs_and_out_of_sparse_ones(start_cache, connect, upstream):
    server = start_cache('response_cache.max_bytes = "64MiB"')
    client = connect(server)
    bodies = {f"/{'kept' if index % 10 == 0 else 'purged'}/{index}": random.randbytes(500_000) for index in range(24)}

    def get_slab_bytes():
        return sum(fd.size for fd in server.list_descriptors() if "memfd" in fd.link)

    def check_hits(prefix):
        responses = {path: client.fetch(path) for path in bodies if path.startswith(prefix)}
        assert all(is_hit(response) and response.body == bodies[path] for path, response in responses.items())

    for path, body in bodies.items():
        set_response(upstream, body, cache_control=FRESH)
        client.fetch(path)
    assert get_slab_bytes() == 0
    wait_until(lambda: check_hits("/") or get_slab_bytes() >= 24 * 500_000)
    check_hits("/")

    server.ctl("cache purge /purged/*")
    wait_until(lambda: get_slab_bytes() == 0)
    assert server.get_stat("response_cache_bytes") < 4 << 20
    check_hits("/kept")
