"""`max_bandwidth` and `max_bandwidth_after`. Durations have only lower bounds, so a slow machine passes."""

import contextlib
import random
import time

import pytest
from harness import over_every_protocol, wait_until, write_files
from response_caching import over_http1_and_http2
from routing_helpers import get_config_error
from upstreams import CHUNKED_HEAD, LAST_CHUNK, WEBSOCKET_HEAD, WEBSOCKET_REQUEST_HEADERS, encode_chunk

pytest_plugins = ["routing_fixtures"]

KIB, MIB = 1 << 10, 1 << 20
STEP_SECONDS = 0.1
# At 1 KiB per second, this takes ten times TIMEOUT_SECONDS.
CONTENT = random.Random(0).randbytes(300 * KIB)


@contextlib.contextmanager
def assert_throttled(byte_count, bytes_per_second):
    """Asserts that the block lasts as long as `byte_count` needs. The first step is sent without a delay."""
    start_time = time.monotonic()
    yield
    assert time.monotonic() - start_time >= byte_count / bytes_per_second - STEP_SECONDS - 0.02


def read_without_throttling(pieces, byte_count):
    """Reads `byte_count` bytes from `pieces` within TIMEOUT_SECONDS, which a rate of 1 KiB per second exceeds."""
    data = bytearray()
    wait_until(lambda: data.extend(next(pieces)) or len(data) >= byte_count, f"{byte_count} bytes")
    return bytes(data)


@over_http1_and_http2
def test_body_is_delayed_and_complete(serve_backend, root, connect):
    write_files(root, {"iso/a.bin": CONTENT})
    client = connect(serve_backend('paths."/iso/".max_bandwidth = "1MiB"'))
    for _ in range(2):  # a cache miss and a hit
        with assert_throttled(len(CONTENT), MIB):
            assert client.fetch("/iso/a.bin").body == CONTENT
    assert client.fetch("/hello.txt").body == b"hello\n"


@over_every_protocol
def test_streamed_file_and_its_ranges_are_delayed_and_complete(serve_files, root, connect):
    content = CONTENT * 28  # over 8 MiB, so it is not held in memory
    write_files(root, {"a.iso": content})
    server = serve_files('max_bandwidth = "24MiB"')
    client = connect(server)
    with assert_throttled(len(content), 24 * MIB):
        assert client.fetch("/a.iso").body == content
    server.ctl("set max_bandwidth 1MiB")
    with assert_throttled(300_000, MIB):
        response = client.fetch("/a.iso", range="bytes=8000001-8300000")
    assert (response.status, response.body) == (206, content[8_000_001:8_300_001])
    with assert_throttled(300_000, MIB):
        response = client.fetch("/a.iso", range="bytes=1-150000,-150000")
    assert len(response.body) == int(response.headers["Content-Length"])
    assert content[1:150_001] in response.body and content[-150_000:] in response.body


@over_http1_and_http2
def test_chunked_upstream_body_is_delayed_and_complete(start_proxy, upstream, connect):
    upstream.handler = lambda request: request.send_bytes(CHUNKED_HEAD + encode_chunk(CONTENT) + LAST_CHUNK)
    client = connect(start_proxy('max_bandwidth = "1MiB"'))
    with assert_throttled(len(CONTENT), MIB):
        assert client.fetch("/a").body == CONTENT


@over_http1_and_http2
def test_exempt_bytes_and_responses_without_a_body_are_not_delayed(serve_files, root, connect):
    write_files(root, dict.fromkeys(["slow.bin", "exempt.bin", "after.bin"], CONTENT))
    server = serve_files("""
        max_bandwidth = "1KiB"
        paths."/exempt.bin".max_bandwidth = 0
        paths."/after.bin".max_bandwidth_after = 306900
    """)
    client = connect(server)
    etag = client.fetch("/slow.bin", "HEAD").headers["ETag"]
    assert client.fetch("/slow.bin", if_none_match=etag).status == 304
    for target, delayed_size in (("/exempt.bin", 0), ("/after.bin", len(CONTENT) - 306_900)):
        with assert_throttled(delayed_size, KIB):
            client.send_request(target).read_head()
            assert read_without_throttling(client.body_pieces, len(CONTENT)) == CONTENT


@pytest.mark.parametrize("protocol", ["h2"])
def test_throttled_stream_does_not_block_its_connection(serve_files, root, connect):
    write_files(root, {"slow.bin": CONTENT, "fast.bin": CONTENT})
    client = connect(serve_files('paths."/slow.bin".max_bandwidth = "1KiB"'))
    assert client.send_request("/slow.bin").read_head().status == 200
    client.send_request("/fast.bin").read_head()
    assert read_without_throttling(client.body_pieces, len(CONTENT)) == CONTENT


def test_websocket_is_not_delayed(start_proxy, upstream, connect):
    upstream.handler = lambda request: request.send_bytes(WEBSOCKET_HEAD + CONTENT)
    client = connect(start_proxy('max_bandwidth = "1KiB"'))
    assert client.send_request("/socket", **WEBSOCKET_REQUEST_HEADERS).read_head().status == 101
    assert read_without_throttling(iter(lambda: client.reader.read1(MIB), b""), len(CONTENT)) == CONTENT


@over_every_protocol
def test_disconnect_releases_the_connection_and_the_file(serve_files, root, connect):
    with (root / "a.iso").open("wb") as file:
        file.truncate(9 * MIB)
    server = serve_files('max_bandwidth = "1KiB"')
    client = connect(server)
    client.send_request("/a.iso").read_head()
    assert next(client.body_pieces)
    client.close()
    wait_until(lambda: server.get_stat("connections") == 0, "the connection to close")
    wait_until(lambda: server.get_stat("connection_memory_bytes") == 0, "connection_memory_bytes to be 0")
    server.ctl("cache purge")
    wait_until(lambda: all(not fd.link.endswith("a.iso") for fd in server.list_descriptors()), "a.iso to be closed")


def test_download_completes_across_a_reload_and_an_upgrade(serve_files, root, connect):
    write_files(root, {"a.bin": CONTENT})
    server = serve_files('max_bandwidth = "512KiB"')
    client = connect(server)
    with assert_throttled(len(CONTENT), 512 * KIB):
        client.send_request("/a.bin").read_head()
        server.ctl("reload")
        server.upgrade()
        assert b"".join(client.body_pieces) == CONTENT


@pytest.mark.parametrize(
    "setting, expected_message",
    [
        ('max_bandwidth = "1023B"', "max_bandwidth: expected 0, or a size from 1KiB to 1TiB"),
        ('max_bandwidth = "5MB/s"', "max_bandwidth: expected 0, or a size from 1KiB to 1TiB"),
        ("max_bandwidth_after = -1", "max_bandwidth_after: expected a size from 0B to 1TiB"),
    ],
)
def test_invalid_value_is_rejected(root, setting, expected_message):
    assert expected_message in get_config_error(root, setting)
