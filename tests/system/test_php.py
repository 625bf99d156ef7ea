"""PHP-FPM behind prws: script lookup, variables, bodies and connections."""

import contextlib
import hashlib
import random
import socket

import php_site
import pytest
from applications import (
    allow_unsized_bodies,
    fetch_response,
    fetch_truncated_body,
    get_upstream_errors,
    run_curl,
    run_php_fpm,
)
from harness import (
    build_request,
    over_every_protocol,
    read_response,
    replace_symlink,
    wait_for_invalidation,
    wait_until,
    write_files,
)
from php_site import REPORT_SCRIPT, parse_report

# The fixtures of php_site.
php_address, php_root, serve_php = php_site.php_address, php_site.php_root, php_site.serve_php

LARGE_BODY = random.Random(1).randbytes(3 << 20)
LARGE_OUTPUT_SCRIPT = '<?php for ($i = 0; $i < 256; $i++) echo str_repeat(pack("n", $i), 32768);'
LARGE_OUTPUT = b"".join(index.to_bytes(2, "big") * 32768 for index in range(256))


def compute_sha1(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def single_worker_address(temp_directory):
    with run_php_fpm(temp_directory, worker_count=1, backlog=1) as address:
        yield address


@over_every_protocol
def test_the_php_option_is_a_complete_setup(serve, php_root, php_address):
    server = allow_unsized_bodies(serve("--php", php_address))
    assert server.get("/hello.txt").body == b"hello\n" and server.get_stat("upstream_requests") == 0
    for target in ("/", "/index.php", "/2027/01/post/"):
        assert parse_report(server.get(target))["script"] == f"{php_root}/index.php"
    for target in ("/tool.php", "/blog/index.php", "/uploads/shell.php"):
        assert server.get(target).status == 404
    assert server.get_stat("upstream_requests") == 3


@over_every_protocol
def test_lookup_selects_the_script_and_splits_path_info(serve_php, php_root):
    server = serve_php()
    for target, script_name, path_info in [
        ("/", "/index.php", ""),
        ("/blog/", "/blog/index.php", ""),
        ("/tool.php?next=/a.php/b", "/tool.php", ""),
        ("/tool%2Ephp", "/tool.php", ""),
        ("/index.php/users/7", "/index.php", "/users/7"),
        ("/tool.php/a/b.php/c", "/tool.php", "/a/b.php/c"),
        ("/tool.php/caf%C3%A9%20%C8%BA/", "/tool.php", "/café Ⱥ/"),
        ("/blog/old.php/run.php/a", "/blog/old.php/run.php", "/a"),  # old.php is a directory
    ]:
        report = parse_report(server.get(target))
        assert report["script"] == report["SCRIPT_FILENAME"] == f"{php_root}{script_name}", target
        assert (report["SCRIPT_NAME"], report.get("PATH_INFO", "")) == (script_name, path_info), target
        assert report["REQUEST_URI"] == target


@over_every_protocol
def test_a_missing_path_goes_to_the_fallback_with_its_original_target(serve_php, php_root):
    server = serve_php()
    for target in ("/a%20b/c?d=%2F&e", "/blog/post/", "/tool-absent.php", "/uploads/photo.jpg/tool.php"):
        report = parse_report(server.get(target))
        assert (report["script"], report["SCRIPT_NAME"]) == (f"{php_root}/index.php", "/index.php"), target
        assert (report["REQUEST_URI"], report["QUERY_STRING"]) == (target, target.partition("?")[2])


def test_a_directory_without_a_trailing_slash_is_redirected(serve_php):
    response = serve_php().get("/blog?page=2")
    assert (response.status, response.headers["Location"]) == (301, "/blog/?page=2")


def test_the_fallback_can_be_replaced_or_disabled(serve_php, php_root):
    write_files(php_root, {"api/router.php": REPORT_SCRIPT})
    server = serve_php('php.fallback = false\npaths."/api/".php.fallback = "/api/router.php"')
    assert parse_report(server.get("/api/users"))["SCRIPT_NAME"] == "/api/router.php"
    assert server.get("/users").status == 404
    assert parse_report(server.get("/"))["SCRIPT_NAME"] == "/index.php"


def test_lookup_follows_created_and_deleted_files(serve_php, php_root):
    server = serve_php()
    for name in ("new.txt", "tool-new.php"):
        assert parse_report(server.get(f"/{name}"))["SCRIPT_NAME"] == "/index.php"
    write_files(php_root, {"new.txt": "new", "tool-new.php": REPORT_SCRIPT})
    wait_for_invalidation()
    assert server.get("/new.txt").body == b"new"
    assert parse_report(server.get("/tool-new.php"))["SCRIPT_NAME"] == "/tool-new.php"
    (php_root / "tool-new.php").unlink()
    wait_for_invalidation()
    assert parse_report(server.get("/tool-new.php"))["SCRIPT_NAME"] == "/index.php"


@over_every_protocol
def test_variables(serve_php, php_root, protocol):
    server = serve_php()
    headers = {"host": "blog.example:8443", "authorization": "Bearer token", "x_custom": "1", "cookie": "a=1; b=2"}
    report = parse_report(server.get("/tool.php/extra?a=1", "DELETE", **headers))
    expected = {
        "GATEWAY_INTERFACE": "CGI/1.1",
        "REQUEST_METHOD": "DELETE",
        "QUERY_STRING": "a=1",
        "DOCUMENT_ROOT": str(php_root),
        "REMOTE_ADDR": "127.0.0.1",
        "SERVER_NAME": "blog.example",
        "SERVER_PROTOCOL": "HTTP/2.0" if protocol == "h2" else "HTTP/1.1",
        "REQUEST_SCHEME": "http" if protocol == "http" else "https",
        "HTTPS": None if protocol == "http" else "on",
        "REDIRECT_STATUS": "200",
        "HTTP_HOST": "blog.example:8443",
        "HTTP_AUTHORIZATION": "Bearer token",
        "HTTP_COOKIE": "a=1; b=2",
        "HTTP_X_CUSTOM": "1",
    }
    assert {name: report.get(name) for name in expected} == expected
    assert report["SERVER_SOFTWARE"].startswith("prws")
    assert parse_report(server.get("/", host=f"localhost:{server.port}"))["SERVER_PORT"] == str(server.port)


def test_a_deploy_by_symlink_bypasses_the_opcache(serve_php, temp_directory):
    for release in ("1", "2"):
        write_files(temp_directory / release, {"index.php": f"<?php echo {release};"})
    current = temp_directory / "current"
    current.symlink_to("1")
    ini_settings = ["opcache.validate_timestamps=0", "opcache.file_update_protection=0"]
    with run_php_fpm(temp_directory, worker_count=1, ini_settings=ini_settings) as address:
        server = serve_php(address=address, root=current)
        assert server.get("/").body == b"1"
        replace_symlink(current, "2")
        wait_for_invalidation()
        assert server.get("/").body == b"2"


def test_params_that_exceed_one_record_reach_php(serve_php):
    params = {f"LARGE_{letter}": letter * 30_000 for letter in "ABCDE"}
    server = serve_php("\n".join(f'fastcgi.params.{name} = "{value}"' for name, value in params.items()))
    assert parse_report(server.get("/")).items() >= params.items()


@over_every_protocol
def test_request_bodies_arrive_whole_with_a_content_length(serve_php):
    server = serve_php()
    for body in (b"", b"small", LARGE_BODY):
        for options in ([], ["-H", "Transfer-Encoding: chunked"]):  # over HTTP/2, curl omits the length instead
            report = parse_report(fetch_response(server, "/submit", *options, body=body))
            assert (report["CONTENT_LENGTH"], report["body_sha1"]) == (str(len(body)), compute_sha1(body))
            assert report["CONTENT_TYPE"] == "application/octet-stream" and "HTTP_TRANSFER_ENCODING" not in report


@over_every_protocol
def test_a_chunked_form_upload_is_not_empty(serve_php, temp_directory):
    content = LARGE_BODY[: 1 << 20]
    write_files(temp_directory, {"upload": content})
    options = ["-H", "Transfer-Encoding: chunked", "-F", f"photo=@{temp_directory}/upload"]
    assert parse_report(fetch_response(serve_php(), "/", *options))["uploads"] == {"photo": compute_sha1(content)}


@over_every_protocol
@pytest.mark.parametrize("setting, expected_status", [("max_body_size", 413), ("spool.max_bytes", 503)])
def test_an_upload_over_a_limit_is_rejected(serve_php, setting, expected_status):
    server = serve_php(f'{setting} = "1MiB"')
    for options in ([], ["-H", "Transfer-Encoding: chunked"]):
        assert run_curl(server, "/", *options, body=LARGE_BODY)[1].status == expected_status
    body = LARGE_BODY[:900_000]
    for _ in range(2):  # each request releases its part of the limit
        assert parse_report(fetch_response(server, "/", body=body))["body_sha1"] == compute_sha1(body)


def test_an_incomplete_upload_is_in_an_unlinked_file_and_holds_no_worker(
    serve_php, single_worker_address, temp_directory
):
    spool_directory = temp_directory / "spool"
    spool_directory.mkdir()
    server = serve_php(f'spool.directory = "{spool_directory}"', single_worker_address)

    def count_spool_files():
        return sum(descriptor.link.startswith(f"{spool_directory}/") for descriptor in server.list_descriptors())

    with server.connect() as sock:
        sock.sendall(build_request("/", "PUT", content_length=len(LARGE_BODY)) + LARGE_BODY[:-1])
        wait_until(count_spool_files, "a spool file")
        assert list(spool_directory.iterdir()) == []
        assert server.get("/").status == 200
        sock.sendall(LARGE_BODY[-1:])
        assert parse_report(read_response(sock))["body_sha1"] == compute_sha1(LARGE_BODY)
    wait_until(lambda: count_spool_files() == 0, "the spool file to be closed")


@over_every_protocol
def test_a_slow_client_holds_no_worker(serve_php, php_root, single_worker_address):
    write_files(php_root, {"tool-large.php": LARGE_OUTPUT_SCRIPT})
    server = serve_php(address=single_worker_address)
    with server.send("/tool-large.php", receive_buffer=1 << 16) as sock:
        wait_until(lambda: server.get_stat("sent_bytes") > 20_000, "the response to start")
        assert server.get("/").status == 200
        assert compute_sha1(read_response(sock).body) == compute_sha1(LARGE_OUTPUT)


def test_a_response_over_the_spool_limit_arrives_whole(serve_php, php_root):
    write_files(php_root, {"tool-large.php": LARGE_OUTPUT_SCRIPT})
    server = serve_php('spool.max_bytes = "1MiB"')
    with server.send("/tool-large.php", receive_buffer=1 << 16) as sock:
        server.wait_until_idle()
        assert compute_sha1(read_response(sock).body) == compute_sha1(LARGE_OUTPUT)


def test_an_idle_client_connection_holds_no_worker(serve_php, single_worker_address):
    server = serve_php(address=single_worker_address)
    with server.connect() as first, server.connect() as second:
        for sock in (first, second, first, second):
            sock.sendall(build_request("/"))
            assert read_response(sock).status == 200
    assert server.get_stat("upstream_connections") == server.get_stat("upstream_requests") == 4


def test_a_full_backlog_delays_requests_instead_of_failing_them(serve_php, single_worker_address):
    server = serve_php(address=single_worker_address)
    with contextlib.ExitStack() as clients:
        with contextlib.ExitStack() as idle_connections:
            with pytest.raises(BlockingIOError):  # these occupy the worker and fill the backlog
                for _ in range(10):
                    sock = idle_connections.enter_context(socket.socket(socket.AF_UNIX))
                    sock.setblocking(False)
                    sock.connect(single_worker_address.removeprefix("unix:"))
            sockets = [clients.enter_context(server.send("/")) for _ in range(8)]
            wait_until(lambda: server.get_stat("upstream_requests") == 8, "the requests to be forwarded")
            assert server.get("/hello.txt").status == 200
        assert [read_response(sock).status for sock in sockets] == [200] * 8
    assert get_upstream_errors(server) == {}


@over_every_protocol
def test_status_and_headers_reach_the_client(serve_php, php_root):
    script = '<?php setcookie("a", "1"); setcookie("b", "2"); header("Location: /next", true, 303); echo "moved";'
    server = serve_php(root=write_files(php_root, {"tool.php": script}))
    response = server.get("/tool.php")
    assert (response.status, response.headers["Location"], response.body) == (303, "/next", b"moved")
    assert response.headers.get_all("Set-Cookie") == ["a=1", "b=2"] and "Status" not in response.headers
    assert server.get("/tool.php", "HEAD").status == 303


def test_a_fatal_error_goes_to_the_error_log(serve_php, php_root):
    server = serve_php(root=write_files(php_root, {"tool.php": "<?php undefined_function();"}))
    response = server.get("/tool.php")
    assert (response.status, response.body) == (500, b"")
    server.wait_for_log("Call to undefined function undefined_function()")


@over_every_protocol
def test_a_killed_worker_truncates_the_response(serve_php, php_root, single_worker_address):
    write_files(php_root, {"tool.php": '<?php echo "partial"; flush(); posix_kill(getmypid(), 9);'})
    server = serve_php(address=single_worker_address)
    assert fetch_truncated_body(server, "/tool.php") == b"partial"
    assert get_upstream_errors(server) == {"truncated_response": 1}
    assert server.get("/").status == 200
