"""Fixtures for the tests of docs/routing.md. A test module loads them with `pytest_plugins`."""

import contextlib
from urllib.parse import unquote, urlsplit

import pytest
from fastcgi_server import encode_response, run_fastcgi_server
from harness import run_command
from upstreams import build_response, build_response_head

pytest_plugins = ["upstream_fixtures"]


@pytest.fixture
def password_file(temp_directory):
    """The file "users" beside the config, which accepts VALID_CREDENTIALS."""
    run_command("htpasswd", "-cbB", "-C4", temp_directory / "users", "ann", "secret")
    return temp_directory / "users"


@pytest.fixture(params=["files", "upstream", "cache", "fastcgi"])
def backend_config(request, root):
    """Config lines with which the files of `root` come from the disk, an upstream, the response cache or FastCGI."""

    def read_file(url_path):
        path = root / url_path.lstrip("/")
        return (200, path.read_bytes()) if path.is_file() else (404, b"missing")

    def respond_by_http(upstream_request):
        upstream_request.read_body()
        status, body = read_file(unquote(urlsplit(upstream_request.target).path))
        headers = {"cache_control": "public, max-age=3600"}
        if upstream_request.method == "HEAD":
            upstream_request.send_bytes(build_response_head(status, content_length=len(body), **headers))
        else:
            upstream_request.send_bytes(build_response(body, status, **headers))

    def respond_by_fastcgi(fastcgi_request):
        fastcgi_request.read_body()
        status, body = read_file(fastcgi_request.params["PATH_INFO"])
        head = f"Status: {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n\r\n"
        fastcgi_request.sock.sendall(encode_response(head.encode() + body))

    with contextlib.ExitStack() as stack:
        if request.param == "files":
            yield ""
        elif request.param == "fastcgi":
            address, _ = stack.enter_context(run_fastcgi_server(respond_by_fastcgi))
            yield f'fastcgi.address = "{address}"'
        else:
            upstream = request.getfixturevalue("start_upstream")(respond_by_http)
            yield f'upstream.url = "{upstream.url}"\nupstream.cache = {str(request.param == "cache").lower()}'


@pytest.fixture
def serve_files(serve_config):
    """Serves `root` from the disk, with the further TOML in `config`."""
    return lambda config: serve_config(f'root = "root"\nstages.handshake.nice = 0\n{config}')


@pytest.fixture
def serve_backend(backend_config, serve_files):
    """Like `serve_files`, but a test that uses it runs with each kind of backend."""
    return lambda config: serve_files(f"{backend_config}\n{config}")
