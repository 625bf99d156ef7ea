"""Runs the configs of conf/ and conf/nginx/ on loopback, with their files in a temporary directory."""

import contextlib
import re
import socket
import subprocess
from dataclasses import dataclass

from harness import PROJECT_ROOT, create_certificate, run_command, wait_until, write_files
from routing_helpers import TRUSTED_NETWORK

# The http block of Debian's nginx.conf, in one process and with private paths.
NGINX_MAIN_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    sendfile on;
    tcp_nopush on;
    include /etc/nginx/mime.types;
    default_type application/octet-stream;
    access_log off;
    gzip on;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include site.conf;
}
"""


@dataclass
class Endpoint:
    """The ports of a running server. `port` is the TLS port if `protocol` is not "http"."""

    protocol: str
    port: int
    plain_port: int


def create_deployment_files(directory):
    """Creates the directories, password files and certificate that the configs name, under `directory`."""
    for name in ("etc/ssl", "var/log/nginx", "var/log/prws", "var/lib/prws"):
        (directory / name).mkdir(parents=True)
    create_certificate(directory / "etc/ssl", "example.com")
    entry = run_command("htpasswd", "-nbB", "-C4", "ann", "secret").stdout
    names = ("etc/nginx/staff.htpasswd", "etc/prws/staff.htpasswd", "etc/prws/admin.htpasswd")
    write_files(directory, dict.fromkeys(names, entry))


def read_relocated_config(name, directory, upstream_address="127.0.0.1:3000"):
    """Returns conf/NAME with its absolute paths under `directory`, and its office network on loopback."""
    text = (PROJECT_ROOT / "conf" / name).read_text()
    text = re.sub(r'(?<=[ "])/(etc|srv|var)/', lambda match: f"{directory}{match[0]}", text)
    return text.replace("192.0.2.0/24", TRUSTED_NETWORK).replace("127.0.0.1:3000", upstream_address)


@contextlib.contextmanager
def reserve_port():
    """Keeps other tests off a port. A server with SO_REUSEADDR can still listen on it."""
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(("127.0.0.1", 0))
        yield sock.getsockname()[1]


@contextlib.contextmanager
def run_nginx(site_config, prefix, protocol):
    """Runs nginx with `site_config` on loopback ports, and its own files in `prefix`. Yields its Endpoint."""
    with reserve_port() as plain_port, reserve_port() as tls_port:
        ports = {"80": plain_port, "8080": plain_port, "443": tls_port}
        site_config = re.sub(r"listen (\d+)", lambda match: f"listen 127.0.0.1:{ports[match[1]]}", site_config)
        write_files(prefix, {"nginx.conf": NGINX_MAIN_CONFIG, "site.conf": site_config})
        command = ["/usr/sbin/nginx", "-p", prefix, "-c", "nginx.conf", "-e", "error.log"]
        with subprocess.Popen(command) as process:
            try:
                # nginx writes its pid file after it listens.
                wait_until(lambda: (prefix / "nginx.pid").exists() or process.poll() is not None, "nginx to start")
                assert process.poll() is None, (prefix / "error.log").read_text()
                yield Endpoint(protocol, plain_port if protocol == "http" else tls_port, plain_port)
            finally:
                process.kill()
