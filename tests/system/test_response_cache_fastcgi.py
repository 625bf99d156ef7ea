"""The response cache in front of a FastCGI server and of PHP-FPM."""

import contextlib

import pytest
from fastcgi_server import encode_response, encode_stdout, run_fastcgi_server
from harness import write_files
from response_caching import get_cache_status, is_hit, over_http1_and_http2, store_response

pytest_plugins = ["response_cache_fixtures", "php_site"]
pytestmark = over_http1_and_http2

FRESH_HEAD = b"Cache-Control: max-age=3600\r\n\r\n"


@pytest.fixture
def start_fastcgi_cache(serve_config, temp_directory):
    """Starts a cache for a server that sends each of `responses` to one request. Returns prws and the requests."""
    with contextlib.ExitStack() as stack:

        def start_fastcgi_cache(*responses):
            remaining_responses = iter(responses)

            def send_next_response(request):
                request.read_body()
                request.sock.sendall(next(remaining_responses))

            address, requests = stack.enter_context(run_fastcgi_server(send_next_response, temp_directory / "app.sock"))
            return serve_config(f'root = "root"\nfastcgi.address = "{address}"\nupstream.cache = true\n'), requests

        yield start_fastcgi_cache


def test_entry_is_revalidated_and_invalidated(start_fastcgi_cache, connect, client_stack):
    outputs = [
        b'Cache-Control: no-cache\r\nETag: "1"\r\n\r\nold',
        b"Status: 304\r\n" + FRESH_HEAD,
        b"Status: 204\r\n\r\n",
    ]
    server, requests = start_fastcgi_cache(*map(encode_response, [*outputs, FRESH_HEAD + b"new"]))
    client = connect(server)
    responses = [client.fetch("/app") for _ in range(3)]
    assert list(map(get_cache_status, responses)) == ["fwd=uri-miss", "fwd=stale", "hit"]
    assert {response.body for response in responses} == {b"old"} and requests[1].params["HTTP_IF_NONE_MATCH"] == '"1"'
    assert client.fetch("/app", "POST", b"form").status == 204
    assert store_response(client, "/app").body == b"new"


def test_response_without_an_end_record_is_not_stored(start_fastcgi_cache, connect):
    server, _ = start_fastcgi_cache(encode_stdout(FRESH_HEAD + b"part"), encode_response(FRESH_HEAD + b"whole"))
    client = connect(server).send_request("/app")
    assert client.read_head().status == 502 or b"part".startswith(client.read_truncated_body())
    assert store_response(connect(server), "/app").body == b"whole"


def test_php_output_is_cached_by_request_uri_unless_it_sets_a_cookie(serve_php, php_root, connect):
    script = """<?php header("Cache-Control: max-age=3600");
        if (isset($_GET["login"])) setcookie("user", "ann");
        echo $_SERVER["REQUEST_URI"];"""
    write_files(php_root, {"index.php": script})
    client = connect(serve_php("upstream.cache = true"))
    for target in ("/", "/index.php", "/a", "/b", "/index.php/a?b"):
        assert store_response(client, target).body == target.encode()
    assert not any(is_hit(client.fetch("/?login")) for _ in range(2))
    response = client.fetch("/hello.txt")
    assert response.body == b"hello\n" and "Cache-Status" not in response.headers
