"""Responses other than a plain 200, beside the peers."""

import base64
import itertools
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from environment import PLAIN, PRWS, Environment, send_request
from results import Experiment, Point
from servers import Server, start_server

HOSTS = [f"site{number}.example" for number in range(1000)]


@dataclass(frozen=True)
class ResponseKind:
    status: int
    path: str = "/page"
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "GET"
    configs: dict[str, str] | None = None  # extra config for each server that supports this kind


def create_kinds(environment: Environment) -> dict[str, ResponseKind]:
    root, users = environment.root, environment.root.parent / "users"
    subprocess.run(["htpasswd", "-cbB", users, "user", "secret"], check=True, capture_output=True)
    lighttpd_auth = f"""server.modules += ("mod_auth", "mod_authn_file")
        auth.backend = "htpasswd"
        auth.backend.htpasswd.userfile = "{users}"
        auth.cache = ("max-age" => "600")
        auth.require = ("/" => ("method" => "basic", "realm" => "r", "require" => "valid-user"))"""
    password = base64.b64encode(b"user:secret").decode()
    lighttpd_site = '$HTTP["host"] == "{}" {{ server.document-root = "{}" }}'
    nginx_site = "server {{ listen 127.0.0.1:PORT; server_name {}; root {}; }}"
    return {
        "200": ResponseKind(200),
        "304": ResponseKind(304),
        "206": ResponseKind(206, "/larger", {"Range": "bytes=1024-2047"}),
        "HEAD": ResponseKind(200, method="HEAD"),
        "404": ResponseKind(404, "/absent"),
        "301": ResponseKind(301, "/directory"),
        "a listing": ResponseKind(200, "/directory/", configs={
            "prws": "list = true",
            "nginx-copy": "autoindex on;",
            "lighttpd": 'server.modules += ("mod_dirlisting")\ndir-listing.activate = "enable"',
            "h2o": "file.dirlisting: ON",
        }),
        "a password": ResponseKind(200, headers={"Authorization": f"Basic {password}"}, configs={
            "prws": f'auth.file = "{users}"',
            "nginx-copy": f"auth_basic r; auth_basic_user_file {users};",
            "lighttpd": lighttpd_auth,
        }),
        "1,000 hosts": ResponseKind(200, headers={"Host": HOSTS[500]}, configs={
            "prws": "\n".join(f'sites."{host}".root = "{root}"' for host in HOSTS),
            "nginx-copy": "server_names_hash_max_size 8192;" + "".join(nginx_site.format(host, root) for host in HOSTS),
            "lighttpd": "\nelse ".join(lighttpd_site.format(host, root) for host in HOSTS),
            "h2o": "".join(f"  {host}: {{paths: {{/: {{file.dir: {root}}}}}}}\n" for host in HOSTS),
        }),
    }  # fmt: skip


def extend_config(server_name: str, extra: str, config: str) -> str:
    if not server_name.startswith("nginx"):
        return f"{config}{extra}\n"
    port = re.findall(r"127.0.0.1:(\d+)", config)[0]
    return f"{config.rpartition('}')[0]}{extra.replace('PORT', port)}}}\n"


def start_with_config(environment: Environment, server_name: str, extra: str) -> Server:
    if server_name != "prws":
        return start_server(
            server_name, PLAIN, environment.root, "", environment.stack, partial(extend_config, server_name, extra)
        )
    config = environment.write_list_file([f'root = "{environment.root}"', extra])
    return environment.start_command(f"{PRWS} run -c {config} --set listen=127.0.0.1:{{port}}", PLAIN)


def measure_head_requests(server: Server, path: str) -> dict[str, float]:
    """With ab, since wrk would wait for a body."""
    before = server.get_cpu_seconds()
    command = ["ab", "-q", "-i", "-k", "-c128", "-t1", "-n1000000", f"http://127.0.0.1:{server.port}{path}"]
    response_count = int(re.findall(r"Complete requests: +(\d+)", subprocess.check_output(command, text=True))[0])
    return {"CPU us": (server.get_cpu_seconds() - before) * 1e6 / response_count, "responses/s": response_count}


def measure_kind(environment: Environment, server: Server, kind: ResponseKind) -> dict[str, float]:
    headers = {"If-None-Match": send_request(server, kind.path).headers["ETag"]} if kind.status == 304 else kind.headers
    if (status := send_request(server, kind.path, kind.method, headers).status) != kind.status:
        sys.exit(f"expected status {kind.status} for {kind.path}, got {status}")
    if kind.method == "HEAD":
        return measure_head_requests(server, kind.path)
    measurement = environment.measure_load(
        server, replace(PLAIN, headers=tuple(map(": ".join, headers.items()))), kind.path
    )
    return {"CPU us": measurement.cpu_us, "responses/s": measurement.rate}


def run_kinds(environment: Environment) -> Iterator[Point]:
    """Conditions, ranges, HEAD, errors, redirects, listings, passwords and virtual hosts."""
    for name, size in [("page", 1 << 10), ("larger", 1 << 14), *((f"directory/{number}", 1) for number in range(100))]:
        environment.create_file(name, size)
    known = create_kinds(environment)
    for name in environment.select_names(known, 9):
        configs = known[name].configs or dict.fromkeys(("prws", "nginx-copy", "lighttpd", "h2o"), "")
        with environment.scope() as scope:
            servers = {
                server_name: start_with_config(scope, server_name, extra) for server_name, extra in configs.items()
            }
            for _, server_name in itertools.product(range(environment.select_value(7, 1)), servers):
                yield Point(server_name, name, measure_kind(environment, servers[server_name], known[name]))


EXPERIMENTS = [Experiment("kinds", run_kinds, "response", ("CPU us", "responses/s"), "x")]
