"""Starts application servers on private sockets, and sends requests with bodies through curl."""

import contextlib
import http.client
import io
import socket
import subprocess
from functools import partial
from pathlib import Path

from harness import TIMEOUT_SECONDS, Response, build_request, read_response, wait_until


def is_listening(socket_path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(socket_path)) == 0


@contextlib.contextmanager
def run_daemon(command, socket_path):
    """Runs `command` during the `with` block, which starts once it listens on `socket_path`."""
    log_path = socket_path.with_suffix(".log")
    with log_path.open("a") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            wait_until(lambda: is_listening(socket_path) or process.poll() is not None, f"{command[0]} to start")
            assert process.poll() is None, log_path.read_text()
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def run_php_fpm(directory, worker_count=2, backlog=64, ini_settings=()):
    """Runs PHP-FPM without the system's php.ini, and yields its address. It executes a file of any extension."""
    socket_path, config = directory / "php.sock", directory / "php-fpm.conf"
    config.write_text(
        f"[global]\nerror_log = {directory}/php.log\n"
        f"[test]\nlisten = {socket_path}\nlisten.backlog = {backlog}\nsecurity.limit_extensions =\n"
        f"pm = static\npm.max_children = {worker_count}\n"
    )
    program = max(Path("/usr/sbin").glob("php-fpm[0-9]*"))
    command = [program, "--no-php-ini", "--nodaemonize", "--allow-to-run-as-root", "-y", config]
    for setting in ("display_errors=0", "log_errors=1", "zend_extension=opcache", "extension=posix", *ini_settings):
        command += ["-d", setting]
    with run_daemon(command, socket_path):
        yield f"unix:{socket_path}"


def allow_unsized_bodies(server):
    """Lets `server.get` and `server.send` read an HTTP/2 response that has no Content-Length.

    Http2Socket reports the end of a stream only for a request with `Connection: close`, which it does not send.
    """
    if server.protocol == "h2":
        server.get, server.send = partial(server.get, connection="close"), partial(server.send, connection="close")
    return server


def run_curl(server, target, *options, body=None):
    """Sends one request in the server's protocol. Returns curl's exit status and the Response that it received."""
    command = ["curl", "-skig", "--path-as-is", "--max-time", TIMEOUT_SECONDS, "-H", "Expect:", *options]
    command += ["--http2" if server.protocol == "h2" else "--http1.1", server.url + target]
    if body is not None:
        command += ["--data-binary", "@-", "-H", "Content-Type: application/octet-stream"]
    result = subprocess.run([str(word) for word in command], input=body, capture_output=True)
    assert result.stdout, f"no response; curl's exit status is {result.returncode}"
    output = io.BytesIO(result.stdout)
    status = int(output.readline().split()[1])
    return result.returncode, Response(status, http.client.parse_headers(output), output.read())


def fetch_response(server, target, *options, body=None):
    """Like `run_curl`, but asserts that the response is complete."""
    exit_status, response = run_curl(server, target, *options, body=body)
    assert exit_status == 0, response
    return response


def fetch_truncated_body(server, target):
    """Returns the part of the body that arrives. Fails unless the connection closes early or the stream is reset."""
    with server.connect() as sock:
        sock.sendall(build_request(target))
        try:
            response = read_response(sock)
        except http.client.IncompleteRead as error:
            return error.partial
    # Without a Content-Length, a read from Http2Socket ends only at a reset.
    assert server.protocol == "h2" and "Content-Length" not in response.headers, response
    return response.body


def get_upstream_errors(server):
    """The nonzero counters of upstream_errors, by reason."""
    return {reason: count for reason, count in server.get_stat("upstream_errors").items() if count}
