"""Passwords and address lists, and attempts to bypass them."""

import base64
import gzip
import json

import pytest
from harness import build_request, over_every_protocol, read_response, run_command, wait_for_invalidation, write_files

SECRET = "the secret " * 200


def encode_basic_auth(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


@pytest.fixture
def users(temp_directory):
    run_command("htpasswd", "-cbB", temp_directory / "users", "ann", "pass:wörd")
    run_command("htpasswd", "-cbB", temp_directory / "admins", "ann", "another")
    return temp_directory / "users"


@pytest.mark.concurrent
@over_every_protocol
def test_password_is_hashed_once_in_the_auth_stage(serve, users):
    server = serve(f"auth.file={users}", "auth.realm=Staff", "log.access=stdout")
    challenge = server.get("/hello.txt")
    assert (challenge.status, challenge.headers["WWW-Authenticate"]) == (401, 'Basic realm="Staff", charset="UTF-8"')
    for _ in range(5):
        response = server.get("/hello.txt", authorization=encode_basic_auth("ann:pass:wörd"))
        assert (response.body, response.headers["Cache-Control"]) == (b"hello\n", "private, no-cache")
    assert server.get_stat("password_checks") == server.get_stage("auth")["work"]["tasks"] == 1
    server.wait_for_log("127.0.0.1 - ann [")
    for wrong in (
        encode_basic_auth("ann:pass"),
        encode_basic_auth("bob:pass:wörd"),
        encode_basic_auth("ann:pass:wörd\0"),
        encode_basic_auth("ann"),
        "Basic !",
        "Bearer x",
        "",
    ):
        assert server.get("/hello.txt", authorization=wrong).status == 401


@over_every_protocol
def test_credentials_expire_with_their_request_or_password_file_entry(serve, users):
    server = serve(f"auth.file={users}")
    with server.connect() as sock:
        for headers, status in (({"authorization": encode_basic_auth("ann:pass:wörd")}, 200), ({}, 401)):
            sock.sendall(build_request("/hello.txt", **headers))
            assert read_response(sock).status == status
    run_command("htpasswd", "-bB", users, "ann", "new")
    users.write_bytes(b"\xef\xbb\xbf# staff\r\n\r\n" + users.read_bytes().replace(b"\n", b"\r\n"))
    wait_for_invalidation()
    assert [server.get("/", authorization=encode_basic_auth(pair)).status for pair in ("ann:pass:wörd", "ann:new")] == [
        401,
        200,
    ]
    users.unlink()
    wait_for_invalidation()
    assert server.get("/", authorization=encode_basic_auth("ann:new")).status == 500


@pytest.mark.parametrize("access_rule, status", [('auth.file = "users"', 401), ('allow = "192.0.2.0/24"', 403)])
@over_every_protocol
def test_path_variants_do_not_bypass_an_access_rule(serve_config, root, users, access_rule, status):
    protected_paths = ["/private/", "/page.html", "/clean", "/app.js", "/dir/index.html", "/my%20files/*", "/404.html"]
    files = [
        "private/a.txt",
        "private/index.html",
        "page.html",
        "clean.html",
        "app.js",
        "dir/index.html",
        "my files/a",
        "404.html",
    ]
    write_files(root, dict.fromkeys(files, SECRET) | {"app.js.gz": gzip.compress(SECRET.encode()), "open.txt": "open"})
    for link, target in {"link.txt": "private/a.txt", "linked": "private", "open.txt.gz": "app.js.gz"}.items():
        (root / link).symlink_to(target)
    rules = "".join(f'[paths."{pattern}"]\n{access_rule}\n' for pattern in protected_paths)
    server = serve_config(f'root = "root"\nlist = true\nmounts."/again" = "root/private"\n{rules}')
    path_variants = """
        /private /private/ /private/a.txt /private/absent //private/a.txt /./private/a.txt /x/../private/a.txt
        /%70rivate/a.txt /private%2Fa.txt /private/a.txt?x /private/index
        /page /page.html /clean /clean.html /app.js /app.js.gz /dir/ /dir/index /my%20files/a
        /link.txt /linked/ /linked/a.txt /linked/absent /again/a.txt /again/ /again/absent /open.txt.gz
    """.split()
    for target in path_variants + ["http://other/private/a.txt"] * (server.protocol != "h2"):
        server.get(target, authorization=encode_basic_auth("ann:pass:wörd"))  # so that it is cached
        for method, headers in (("GET", {}), ("HEAD", {"if_none_match": "*"}), ("GET", {"range": "bytes=0-9"})):
            response = server.get(target, method, accept_encoding="gzip", **headers)
            assert (target, response.status, response.headers["ETag"]) == (target, status, None)
    assert server.get("/open.txt", accept_encoding="gzip").body == b"open"
    assert server.get("/absent").body == b"404 Not Found\n"
    (root / "index.html").unlink()
    wait_for_invalidation()
    assert [item["name"] for item in json.loads(server.get("/?format=json").body)] == ["dir", "hello.txt", "open.txt"]


@over_every_protocol
def test_file_under_two_access_rules_must_satisfy_both(serve_config, root, users):
    write_files(root, {"admin/a.txt": SECRET, "staff/index.html": "staff"})
    (root / "staff/a.txt").symlink_to("../admin/a.txt")
    server = serve_config('root = "root"\npaths."/staff".auth.file = "users"\npaths."/admin".auth.file = "admins"')
    assert server.get("/staff/", authorization=encode_basic_auth("ann:pass:wörd")).status == 200
    for password in ("pass:wörd", "another") * 2:
        assert server.get("/staff/a.txt", authorization=encode_basic_auth(f"ann:{password}")).status == 401


@over_every_protocol
def test_subpath_of_a_protected_site_can_be_public(serve_config, root, users):
    write_files(root, {"public/a.txt": "open"})
    server = serve_config('root = "root"\nauth.file = "users"\ncors = "*"\npaths."/public".auth.file = "off"')
    assert [server.get(path).status for path in ("/public/a.txt", "/public/../hello.txt", "/publicity")] == [
        200,
        401,
        401,
    ]
    preflight = server.get("/hello.txt", "OPTIONS", origin="https://a.example", access_control_request_method="GET")
    assert (preflight.status, preflight.body) == (204, b"")


@over_every_protocol
def test_deny_overrides_allow_and_a_new_rule_applies_to_cached_entries(serve):
    server = serve("allow=127.0.0.0/8")
    assert server.get("/hello.txt").status == 200
    server.ctl("set deny 127.0.0.1")
    assert server.get("/hello.txt").status == 403
