"""A balancer that terminates TLS says so, and the request then counts as HTTPS."""

import struct

import pytest
from harness import build_request, over_every_protocol, read_response

SETTINGS = ("https_redirect=443", "hsts=true")


def get_result(response):
    return response.status, response.headers["Strict-Transport-Security"] is not None


@over_every_protocol
@pytest.mark.parametrize(
    "value, expected", [("https", (200, True)), ("HTTPS, http", (200, True)), ("http", (301, False))]
)
def test_x_forwarded_proto_of_a_trusted_proxy_decides(serve, value, expected):
    server = serve(*SETTINGS, "proxy.trusted=127.0.0.1")
    assert get_result(server.get("/hello.txt", x_forwarded_proto=value)) == expected


def test_x_forwarded_proto_of_any_other_peer_is_ignored(serve):
    server = serve(*SETTINGS, "proxy.trusted=192.0.2.1")
    assert get_result(server.get("/hello.txt", x_forwarded_proto="https")) == (301, False)


@pytest.mark.parametrize("client_flags, expected", [(1, (200, True)), (0, (301, False))])
def test_ssl_field_of_a_proxy_header_decides(serve, client_flags, expected):
    payload = bytes([192, 0, 2, 1, 192, 0, 2, 2, 0, 1, 0, 2]) + struct.pack("!BHBI", 0x20, 5, client_flags, 0)
    header = b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + struct.pack("!H", len(payload)) + payload
    with serve(*SETTINGS, "proxy.protocol=127.0.0.1:0").connect() as sock:
        sock.sendall(header + build_request("/hello.txt"))
        assert get_result(read_response(sock)) == expected
