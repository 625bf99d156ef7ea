"""The costs of TLS other than small responses, compared with the peers."""

import itertools
import socket
import ssl
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

from clients import Measurement
from environment import PLAIN, SERVER_NAMES, Environment
from results import Experiment, Point
from servers import Server
from workloads import CLOSE

HTTPS = replace(PLAIN, protocol="https", connections=32)


def measure_kib_per_connection(server: Server, path: str, count: int = 1000) -> float:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with ExitStack() as stack:
        for opened in range(count + 50):
            if opened == 50:
                before = server.get_memory_mib()
            sock = stack.enter_context(context.wrap_socket(socket.create_connection(("127.0.0.1", server.port))))
            sock.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            sock.recv(4096)
        return (server.get_memory_mib() - before) * 1024 / count


def measure_during_handshakes(environment: Environment, server: Server, path: str) -> Measurement:
    """Four open connections, while bursts of 200 new ones each send a ClientHello at once."""
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost").do_handshake()
    hello = outgoing.read()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(environment.measure_load, server, replace(HTTPS, connections=4), path)
        time.sleep(0.1)
        while not result.done():
            burst = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(200)]
            for sock in burst:
                sock.sendall(hello)
            for sock in burst:
                sock.recv(4096)
                sock.close()
        return result.result()


def run_tls(environment: Environment) -> Iterator[Point]:
    """TLS 1.3: idle memory, handshakes, a 20 MiB download, and latency in a burst of handshakes."""
    page, large = environment.create_file("page", 1), environment.create_file("large", 20 << 20)
    servers = {server_name: environment.start_server(server_name, workload=HTTPS) for server_name in SERVER_NAMES}
    memory = {server_name: measure_kib_per_connection(server, page) for server_name, server in servers.items()}
    for _, (server_name, server) in itertools.product(range(environment.select_value(5, 1)), servers.items()):
        metrics = {
            "idle KiB": memory[server_name],
            "handshakes/s": environment.measure_load(server, replace(HTTPS, headers=CLOSE), page).rate,
            "20 MiB CPU ms": environment.measure_load(server, replace(HTTPS, connections=4), large).cpu_us / 1000,
            "burst p99 ms": measure_during_handshakes(environment, server, page).p99_us / 1000,
        }
        yield Point(server_name, "", metrics)


EXPERIMENTS = [Experiment("tls", run_tls, "", ("idle KiB", "handshakes/s", "20 MiB CPU ms", "burst p99 ms"))]
