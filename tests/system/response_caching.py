"""Functions that the tests of the response cache share."""

import email.utils
import time

import pytest
from harness import run_command, wait_until
from upstreams import build_response_head

FRESH = "max-age=3600"
PUBLIC = "public, max-age=3600"
LAST_MODIFIED = "Wed, 01 Jan 2020 00:00:00 GMT"

over_http1_and_http2 = pytest.mark.parametrize("protocol", ["http", "h2"])


def build_stale_headers(directives="", **headers):
    """Returns the headers of a response that expired 90 s before it arrives, so that no test waits for an expiry."""
    date = email.utils.formatdate(time.time() - 100, usegmt=True)
    return {"cache_control": f"max-age=10, {directives}".rstrip(", "), "date": date, "etag": '"1"'} | headers


def set_response(upstream, body=None, status=200, **headers):
    """Sets the upstream's response to all later requests. The default body is the number of its requests so far."""

    def send_response(request):
        request.read_body()
        content = b"%d" % len(upstream.requests) if body is None else body
        head = build_response_head(status, content_length=None if status == 304 else len(content), **headers)
        request.send_bytes(head if status == 304 or request.method == "HEAD" else head + content)

    upstream.handler = send_response


def get_cache_status(response):
    """Returns the parameters of prws's member of Cache-Status, such as "hit" or "fwd=uri-miss; collapsed"."""
    last_member = ",".join(response.headers.get_all("Cache-Status", [])).rpartition(",")[2].strip()
    assert last_member.startswith("prws; "), response
    return last_member.removeprefix("prws; ")


def is_hit(response):
    return get_cache_status(response) == "hit"


def store_response(client, target, **headers):
    """Requests `target` twice, asserts that only the second response is a hit, and returns that response."""
    first, second = client.fetch(target, **headers), client.fetch(target, **headers)
    assert (is_hit(first), is_hit(second)) == (False, True), (target, headers)
    return second


def start_fill(client, upstream, target, **headers):
    """Sends a request that misses the cache, and returns its upstream request, to which the caller must respond."""
    upstream.hold_next_request()
    client.send_request(target, **headers)
    return upstream.take_request()


def join_fill(server, clients, target, **headers):
    """Sends a request from each of `clients`, and waits until the server has read and looked up all of them."""
    for client in clients:
        client.send_request(target, **headers)

    def has_unread_bytes():
        sockets = run_command("ss", "-Htn", "state", "established", f"src 127.0.0.1:{server.port}").stdout
        return any(line.split()[0] != "0" for line in sockets.splitlines())

    wait_until(lambda: not has_unread_bytes(), "the server to read the requests")
    wait_until(lambda: (stats := server.ctl("stats"))["free_blocks"] == stats["blocks"], "the pipeline to be empty")
