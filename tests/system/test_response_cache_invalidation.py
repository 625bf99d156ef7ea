"""What removes an entry of the response cache: unsafe methods, `prws ctl cache purge` and reloads."""

from harness import run_prws, wait_until
from response_caching import (
    FRESH,
    build_stale_headers,
    is_hit,
    over_http1_and_http2,
    set_response,
    start_fill,
    store_response,
)
from upstreams import build_response, build_response_head

pytest_plugins = ["response_cache_fixtures"]

INVALIDATIONS = {
    "post": lambda server, target: server.get(target, "POST"),
    "purge": lambda server, target: server.ctl("cache purge"),
    "purge_url": lambda server, target: server.ctl(f"cache purge {get_origin(server)}{target}"),
    "purge_prefix": lambda server, target: server.ctl(f"cache purge {get_origin(server)}/*"),
}


def get_origin(server):
    return "http://localhost" if server.protocol == "http" else "https://localhost"


@over_http1_and_http2
def test_invalidation_removes_every_variant(start_cache, connect, upstream):
    server = start_cache()
    client = connect(server)
    set_response(upstream, cache_control=FRESH, vary="X-A")
    for name, invalidate in INVALIDATIONS.items():
        for _ in range(2):
            for value in "123":
                store_response(client, f"/{name}", x_a=value)
            invalidate(server, f"/{name}")


@over_http1_and_http2
def test_response_that_was_requested_before_an_invalidation_is_not_reused(start_cache, connect, upstream):
    server = start_cache()
    early_client, late_client = connect(server), connect(server)
    old_response = build_response(b"old", cache_control=FRESH)
    set_response(upstream, b"new", cache_control=FRESH)
    for name, invalidate in INVALIDATIONS.items():
        for sent_size in (0, len(old_response) - 1):
            fill = start_fill(early_client, upstream, target := f"/{name}/{sent_size}")
            fill.send_bytes(old_response[:sent_size])
            if sent_size:
                early_client.read_head()
            invalidate(server, target)
            assert late_client.fetch(target).body == b"new"
            fill.finish_response(old_response[sent_size:])
            assert (b"".join(early_client.body_pieces) if sent_size else early_client.read_response().body) == b"old"
            assert late_client.fetch(target).body == b"new"


def test_304_that_was_requested_before_an_invalidation_does_not_restore_the_entry(start_cache, connect, upstream):
    server = start_cache()
    client = connect(server)
    for name, invalidate in INVALIDATIONS.items():
        set_response(upstream, b"old", **build_stale_headers())
        client.fetch(f"/{name}")
        set_response(upstream, b"new", cache_control=FRESH)
        revalidation = start_fill(client, upstream, f"/{name}")
        invalidate(server, f"/{name}")
        revalidation.finish_response(build_response_head(304, cache_control=FRESH))
        assert client.read_response().status == 200 and client.fetch(f"/{name}").body == b"new"


def test_response_that_is_stored_during_an_unsafe_request_is_invalidated(start_cache, connect, upstream):
    server = start_cache()
    writer, reader = connect(server), connect(server)
    request = start_fill(writer, upstream, "/", method="DELETE")
    store_response(reader, "/")
    request.finish_response(build_response())
    assert writer.read_response().status == 200 and not is_hit(reader.fetch("/"))


def test_location_invalidates_only_urls_of_the_same_origin(start_cache, connect, upstream):
    client = connect(start_cache())
    expected_hits = {"http://localhost/a/b": False, "/a/b#top": False}
    expected_hits |= {"http://other.example/a/b": True, "//other.example/a/b": True, "/a/b?c": True}
    store_response(client, "/a/b", host="other.example")
    for location, is_hit_expected in expected_hits.items():
        client.fetch("/a/b")
        start_fill(client, upstream, "/a/form", method="POST").finish_response(
            build_response(status=303, location=location)
        )
        assert client.read_response().status == 303
        assert is_hit(client.fetch("/a/b")) == is_hit_expected, location
    assert is_hit(client.fetch("/a/b", host="other.example"))


def test_purge_removes_only_the_url_or_prefix(start_cache, connect):
    server = start_cache()
    client = connect(server)
    urls = [f"localhost{target}" for target in ("/", "/a", "/a?b", "/a/b", "/ab", "/%20")]
    urls += ["localhost:81/a", "localhost.example/a"]

    def list_misses():
        keys = {url: url.partition("/") for url in urls}
        return [url for url, (host, _, path) in keys.items() if not is_hit(client.fetch(f"/{path}", host=host))]

    assert list_misses() == urls
    for pattern, expected_misses in {
        "http://localhost/a": ["localhost/a"],
        "http://LOCALHOST/a?b": ["localhost/a?b"],
        "http://localhost": ["localhost/"],
        "http://localhost/%20": ["localhost/%20"],
        "http://localhost:81/a": ["localhost:81/a"],
        "http://localhost/absent": [],
        "http://localhost/a/*": ["localhost/a/b"],
        "http://localhost/a*": urls[1:5],
        "http://localhost/*": urls[:6],
        "/a": ["localhost/a", *urls[6:]],
    }.items():
        run_prws("ctl", "cache", "purge", pattern, env=server.environment)
        assert list_misses() == expected_misses, pattern
    for argument in ("localhost/a", "ftp://localhost/a", "http://*.example/a"):
        assert "http://" in server.get_command_error(f"cache purge {argument}")
    assert list_misses() == []


def test_purge_without_a_url_empties_both_caches(start_cache, connect):
    server = start_cache()
    store_response(connect(server), "/")
    assert server.get("/hello.txt").status == 200
    server.ctl("cache purge")
    names = ("cache_entries", "response_cache_entries", "response_cache_bytes")
    wait_until(lambda: not any(map(server.get_stat, names)), "both caches to be empty")


def test_reload_keeps_the_entries_of_unchanged_routes(start_cache, start_upstream, connect, upstream, temp_directory):
    replacement, config = start_upstream(), temp_directory / "prws.toml"
    set_response(replacement, b"replacement", cache_control=FRESH)
    server = start_cache()
    client = connect(server)
    for target in ("/kept", "/moved", "/headers", "/off"):
        store_response(client, target)
    fill = start_fill(early_client := connect(server), upstream, "/moved/filling")
    with config.open("a") as file:
        file.write(f'paths."/moved".upstream.url = "{replacement.url}"\npaths."/off".upstream.cache = false\n')
        file.write('paths."/headers".upstream.headers.X-Tenant = "b"\npaths."/other".headers.X-New = "1"\n')
    server.ctl("reload")
    fill.finish_response(build_response(b"old", cache_control=FRESH))
    assert early_client.read_response().body == b"old"

    assert client.fetch("/kept").body == b"1"
    assert client.fetch("/moved").body == client.fetch("/moved/filling").body == b"replacement"
    assert [client.fetch(target).body for target in ("/headers", "/off")] == [b"6", b"7"]
