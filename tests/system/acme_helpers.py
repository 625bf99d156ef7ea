"""Configures and inspects a prws that uses ACME. Every config names a CA on loopback."""

import datetime
import re
import socket
import ssl

import pytest
from cryptography import x509
from harness import TIMEOUT_SECONDS, build_request, get, read_response, wait_until

HOST = "www.example.com"


def format_site(host):
    return f'[sites."{host}"]\nroot = "root"\n'


def write_config(directory, ca, sites=None, state_directory="state"):
    """`sites` may begin with top-level keys."""
    path = directory / "prws.toml"
    path.write_text(
        'listen = "127.0.0.1:0"\ntls.listen = "127.0.0.1:0"\nmetrics.listen = "127.0.0.1:0"\n'
        f'state_directory = "{state_directory}"\nacme.agree_tos = true\nacme.directory = "{ca.directory_url}"\n'
        f'acme.ca_file = "{ca.ca_file or "off"}"\n{sites or format_site(HOST)}'
    )
    return path


def read_ports(server):
    server.wait_until_listening()
    server.tls_port = int(re.search(r"on https://\S+:(\d+)/", server.read_log())[1])
    return server


def get_row(server, host=HOST):
    return next(row for row in server.ctl("certs") if row["names"] == host)


def wait_for_state(server, state, host=HOST):
    """Returns the host's row of `certs`."""
    rows = [None]

    def has_state():
        rows[0] = get_row(server, host)
        return rows[0]["state"] == state

    try:
        wait_until(has_state)
    except AssertionError:
        pytest.fail(f"expected the state {state}, not {rows[0]}:\n{server.read_log()}")
    return rows[0]


def parse_timestamp(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def read_metrics(server):
    lines = get(server.metrics_port, "/metrics").body.decode().splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


def connect_tls(server, host=HOST, root_pem=None, protocols=("http/1.1",), version=ssl.TLSVersion.TLSv1_3):
    """Verifies the certificate if `root_pem` is given."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.maximum_version = version
    context.set_alpn_protocols(protocols)
    if root_pem:
        context.load_verify_locations(cadata=root_pem)
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    sock = socket.create_connection(("127.0.0.1", server.tls_port), TIMEOUT_SECONDS)
    return context.wrap_socket(sock, server_hostname=host)


def fetch_certificate(server, ca, host=HOST):
    """Makes a request that verifies the chain against the root of `ca`, and returns the certificate."""
    with connect_tls(server, host, ca.root_pem) as sock:
        certificate = x509.load_der_x509_certificate(sock.getpeercert(True))
        sock.sendall(build_request("/hello.txt", host=host))
        assert read_response(sock).body == b"hello\n"
        return certificate


def wait_for_new_certificate(server, ca, old_certificate):
    wait_until(lambda: fetch_certificate(server, ca) != old_certificate, "a new certificate")
    wait_for_state(server, "valid")
    return fetch_certificate(server, ca)


def find_state_file(temp_directory, pattern):
    (path,) = (temp_directory / "state/acme").glob(pattern)
    return path
