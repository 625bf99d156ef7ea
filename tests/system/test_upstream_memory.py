"""Forwarded responses under memory pressure."""

import contextlib

from harness import wait_until
from upstreams import build_response_head

pytest_plugins = ["upstream_fixtures"]


def test_stalled_downloads_shrink_their_buffers_and_none_is_closed(start_proxy, connect, upstream):
    def send_zeros(request):
        with contextlib.suppress(OSError):
            request.send_bytes(build_response_head(content_length=1 << 40))
            while True:
                request.send_bytes(bytes(1 << 16))

    server, upstream.handler = start_proxy('connections.memory = "4MiB"'), send_zeros
    for _ in range(60):  # 128 KiB for each would be twice the limit
        assert connect(server, receive_buffer=4096).send_request("/").read_head().status == 200
    wait_until(lambda: server.ctl("upstreams")[0]["active"] == 60)
    server.wait_until_idle()
    assert server.get_stat("connections_closed.evicted") == 0
    assert server.get("/hello.txt").status == 200
