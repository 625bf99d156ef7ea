"""The servers that the ACME tests run on loopback: Pebble, its DNS server, TCP relays and a scripted CA."""

import base64
import contextlib
import datetime
import http.client
import http.server
import json
import os
import select
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from harness import PROJECT_ROOT, TIMEOUT_SECONDS, create_certificate, wait_until

PEBBLE = os.environ.get("PEBBLE", str(PROJECT_ROOT / "build/tools/pebble"))
API_PORT, MANAGEMENT_PORT = 14000, 15000


class BackgroundServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler_class):
        super().__init__(("127.0.0.1", 0), handler_class)
        self.port = self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class DnsHandler(socketserver.StreamRequestHandler):
    """DNS over TCP. Every name has the address 127.0.0.1, unless it contains "unresolvable"."""

    def handle(self):
        query = self.rfile.read(int.from_bytes(self.rfile.read(2), "big"))
        question = query[12 : query.index(0, 12) + 5]
        has_answer = question.endswith(b"\0\1\0\1") and b"unresolvable" not in question
        answer = struct.pack("!HHHIH4B", 0xC00C, 1, 1, 0, 4, 127, 0, 0, 1) if has_answer else b""
        response = query[:2] + struct.pack("!5H", 0x8180, 1, has_answer, 0, 0) + question + answer
        self.wfile.write(struct.pack("!H", len(response)) + response)


class Relay(BackgroundServer):
    """Forwards connections to `target`, or closes them if it is None. They wait until `is_open` is set."""

    def __init__(self):
        super().__init__(None)
        self.target, self.connection_count, self.is_open = None, 0, threading.Event()

    def set_target(self, port, address="127.0.0.1"):
        self.target = port and (address, port)
        self.is_open.set()

    def finish_request(self, client, _):
        self.connection_count += 1
        if not self.is_open.wait(TIMEOUT_SECONDS) or not self.target:
            return
        with contextlib.suppress(OSError), socket.create_connection(self.target) as target:
            peers, poller = {client.fileno(): (client, target), target.fileno(): (target, client)}, select.poll()
            for sock in (client, target):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                poller.register(sock, select.POLLIN)
            while True:
                source, destination = peers[poller.poll()[0][0]]
                if not (data := source.recv(1 << 16)):
                    return
                destination.sendall(data)


class Pebble:
    """Pebble behind `api_relay`. It validates challenges through `http_relay` and `tls_relay`."""

    def __init__(self, stack, directory, bad_nonce_percent=0):
        if not os.path.exists(PEBBLE):
            pytest.skip("needs Pebble, which scripts/test installs with Go")
        directory.mkdir()
        self.ca_file, key_file = create_certificate(directory)
        self.api_relay, self.http_relay, self.tls_relay = (stack.enter_context(Relay()) for _ in range(3))
        self.directory_url = f"https://localhost:{self.api_relay.port}/dir"
        dns_server = stack.enter_context(BackgroundServer(DnsHandler))
        # Pebble cannot report a port that the kernel selects, so it gets a loopback address of its own.
        self.address = "127.1.{}.{}".format(*divmod(self.api_relay.port, 256))
        config = {
            "listenAddress": f"{self.address}:{API_PORT}",
            "managementListenAddress": f"{self.address}:{MANAGEMENT_PORT}",
            "certificate": str(self.ca_file),
            "privateKey": str(key_file),
            "httpPort": self.http_relay.port,
            "tlsPort": self.tls_relay.port,
            "keyAlgorithm": "ecdsa",
        }
        (directory / "config.json").write_text(json.dumps({"pebble": config}))
        environment = {
            "PEBBLE_VA_NOSLEEP": "1",
            "PEBBLE_AUTHZREUSE": "0",
            "PEBBLE_WFE_NONCEREJECT": str(bad_nonce_percent),
        }
        command = [PEBBLE, "-strict", "-config", "config.json", "-dnsserver", f"127.0.0.1:{dns_server.port}"]
        self.log_file = directory / "log"
        with self.log_file.open("w") as log:
            process = subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log)
        stack.callback(process.wait)
        stack.callback(process.kill)
        wait_until(lambda: self.is_listening(API_PORT) and self.is_listening(MANAGEMENT_PORT), "Pebble to listen")
        self.root_pem = self.call_management_api("GET", "/roots/0")
        self.set_reachable(True)

    def is_listening(self, port):
        with socket.socket() as probe:
            return probe.connect_ex((self.address, port)) == 0

    def set_reachable(self, is_reachable):
        self.api_relay.set_target(API_PORT if is_reachable else None, self.address)

    def send_challenges_to(self, server, blocked_type=None):
        self.http_relay.set_target(None if blocked_type == "http-01" else server.plain_port)
        self.tls_relay.set_target(None if blocked_type == "tls-alpn-01" else server.tls_port)

    def call_management_api(self, method, path, body=None):
        context = ssl.create_default_context(cafile=self.ca_file)
        context.check_hostname = False
        with contextlib.closing(
            http.client.HTTPSConnection(self.address, MANAGEMENT_PORT, context=context)
        ) as connection:
            connection.request(method, path, body, {"User-Agent": "prws-tests"})
            response = connection.getresponse()
            text = response.read().decode()
            assert response.status == 200, text
            return text

    def set_renewal_info(self, certificate, body):
        pem = certificate.public_bytes(serialization.Encoding.PEM).decode()
        self.call_management_api("POST", "/set-renewal-info/", json.dumps({"Certificate": pem, "ARIResponse": body}))

    def count_in_log(self, text):
        return self.log_file.read_text().count(text)

    def count_certificates(self):
        return self.count_in_log("Issued certificate serial")


def decode_base64url(text):
    return base64.urlsafe_b64decode(text + "==")


class ScriptedHandler(http.server.BaseHTTPRequestHandler):
    def send_scripted_response(self):
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/finalize":
            self.server.issue_certificate(request_body)
        status, headers, body = self.server.responses[self.path]
        body = self.server.certificate_pem if body is None else body
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Replay-Nonce": "nonce", "Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        with contextlib.suppress(OSError):
            self.end_headers()
            self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_POST = send_scripted_response


class ScriptedCa(BackgroundServer):
    """A CA without renewal information, for what Pebble cannot do. It validates nothing.

    `responses` maps a path to a status, headers and a body, where None is the last certificate.
    `validity_offsets` are the limits of a certificate's validity, in seconds from its issuance.
    """

    def __init__(self, directory):
        super().__init__(ScriptedHandler)
        self.ca_file, key_file = create_certificate(directory)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca_file, key_file)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        url = f"https://localhost:{self.port}"
        self.directory_url = f"{url}/dir"
        order = {"status": "pending", "authorizations": [f"{url}/authorization"], "finalize": f"{url}/finalize"}
        self.responses = {
            "/dir": (200, {}, {name: f"{url}/{name}" for name in ("newNonce", "newAccount", "newOrder")}),
            "/newNonce": (200, {}, b""),
            "/newAccount": (201, {"Location": f"{url}/account"}, {}),
            "/newOrder": (201, {"Location": f"{url}/order"}, order),
            "/authorization": (200, {}, {"status": "valid"}),
            "/order": (200, {}, order | {"status": "ready"}),
            "/finalize": (200, {}, {"status": "valid", "certificate": f"{url}/certificate"}),
            "/certificate": (200, {}, None),
        }
        self.validity_offsets, self.issue_times = (0, 90 * 86400), []

    def issue_certificate(self, request_body):
        payload = json.loads(decode_base64url(json.loads(request_body)["payload"]))
        request, now = x509.load_der_x509_csr(decode_base64url(payload["csr"])), int(time.time())
        validity = (datetime.datetime.utcfromtimestamp(now + offset) for offset in self.validity_offsets)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "scripted")])
        builder = x509.CertificateBuilder(name, name, request.public_key(), x509.random_serial_number(), *validity)
        builder = builder.add_extension(request.extensions[0].value, False)
        certificate = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
        self.certificate_pem = certificate.public_bytes(serialization.Encoding.PEM)
        self.issue_times.append(now)
