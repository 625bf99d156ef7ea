"""Validation of PROXY protocol headers."""

import contextlib
import ssl
import struct

from checker.transport import wrap_protocol
from harness import build_request, over_every_protocol, read_response

IPV4_ADDRESSES = bytes([192, 0, 2, 1, 192, 0, 2, 2]) + struct.pack("!HH", 1, 2)


def build_v2_header(payload, command=0x21, protocol=0x11):
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", command, protocol, len(payload)) + payload


def build_tlv(kind, value):
    return struct.pack("!BH", kind, len(value)) + value


def compute_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


ZERO_CHECKSUM_HEADER = build_v2_header(IPV4_ADDRESSES + build_tlv(0x03, bytes(4)))

VALID_HEADERS = [
    b"PROXY TCP4 192.0.2.1 192.0.2.2 0 65535\r\n",
    b"PROXY TCP6 ::ffff:192.0.2.1 ::1 1 2\r\n",
    b"PROXY UNKNOWN any text\r\n",
    build_v2_header(IPV4_ADDRESSES + build_tlv(0xE0, b"custom") + build_tlv(0x04, b"")),
    build_v2_header(IPV4_ADDRESSES + build_tlv(0x20, b"\x01" + bytes(4))),
    build_v2_header(bytes(216), protocol=0x31),
    build_v2_header(b"ignored", protocol=0x00),
    build_v2_header(b"ignored", command=0x20),
    ZERO_CHECKSUM_HEADER[:-4] + struct.pack("!I", compute_crc32c(ZERO_CHECKSUM_HEADER)),
]

INVALID_HEADERS = [
    b"PROXY TCP4 192.0.2.1 192.0.2.2 99999 2\r\n",
    b"PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n",
    b"PROXY TCP4 192.0.2.1 192.0.2.2 01 2\r\n",
    b"PROXY TCP4 192.0.2.1 192.0.2.2 +1 2\r\n",
    b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2 \r\n",
    b"PROXY TCP4 192.0.2.1  192.0.2.2 1 2\r\n",
    b"PROXY TCP4 192.0.2.01 192.0.2.2 1 2\r\n",
    b"PROXY TCP4 192.0.2.1 2001:db8::2 1 2\r\n",
    b"PROXY TCP4 ::ffff:192.0.2.1 192.0.2.2 1 2\r\n",
    b"PROXY TCP6 192.0.2.1 2001:db8::2 1 2\r\n",
    b"PROXY TCP6 2001:db8::1 192.0.2.2 1 2\r\n",
    b"PROXY UDP4 192.0.2.1 192.0.2.2 1 2\r\n",
    build_v2_header(IPV4_ADDRESSES, command=0x22),
    build_v2_header(IPV4_ADDRESSES, protocol=0x13),
    build_v2_header(IPV4_ADDRESSES, protocol=0x10),
    build_v2_header(IPV4_ADDRESSES, protocol=0x21),
    build_v2_header(IPV4_ADDRESSES, protocol=0x31),
    build_v2_header(IPV4_ADDRESSES + b"\x04\0"),
    build_v2_header(IPV4_ADDRESSES + build_tlv(0x04, b"abc")[:-1]),
    build_v2_header(IPV4_ADDRESSES + build_tlv(0x05, bytes(129))),
    build_v2_header(IPV4_ADDRESSES + build_tlv(0x20, b"\x01")),
    ZERO_CHECKSUM_HEADER,
]


def is_served(server, header):
    with server.connect_tcp() as tcp_socket, contextlib.suppress(ConnectionError, ssl.SSLError):
        tcp_socket.sendall(header)
        with wrap_protocol(server.protocol, tcp_socket) as sock:
            sock.sendall(build_request("/hello.txt"))
            return read_response(sock).status == 200
    return False


@over_every_protocol
def test_only_headers_that_the_specification_allows_are_accepted(serve):
    server = serve("proxy.protocol=127.0.0.1:0")
    assert [header for header in VALID_HEADERS if not is_served(server, header)] == []
    assert [header for header in INVALID_HEADERS if is_served(server, header)] == []
    assert server.get_stat("connections_closed.bad_proxy_header") == len(INVALID_HEADERS)
