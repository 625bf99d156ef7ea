"""Files that must not be served: the server's secrets, and protected paths under another spelling."""

import base64
import gzip
import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import (
    PRWS,
    create_certificate,
    over_every_protocol,
    replace_symlink,
    run_command,
    wait_for_invalidation,
    wait_until,
    write_files,
)

AUTHORIZATION = "Basic " + base64.b64encode(b"ann:secret").decode()
TLS_CONFIG = 'root = "root"\nlist = true\ntls.listen = "127.0.0.1:0"\n'


@pytest.fixture
def password_file(temp_directory):
    run_command("htpasswd", "-cbB", temp_directory / "users", "ann", "secret")
    return temp_directory / "users"


@pytest.fixture
def folding_source(temp_directory):
    """Yields the directory that is mounted case-insensitively at temp_directory/folding."""
    source, mount = temp_directory / "source", temp_directory / "folding"
    source.mkdir()
    mount.mkdir()
    with subprocess.Popen([sys.executable, Path(__file__).with_name("folding_filesystem.py"), source, mount]) as fuse:
        try:
            wait_until(mount.is_mount, "the mount")
            yield source
        finally:
            run_command("umount", "-l", mount, check=False)
            fuse.kill()


def list_names(server, target, **headers):
    return [item["name"] for item in json.loads(server.get(target + "?format=json", **headers).body)]


@over_every_protocol
def test_case_insensitive_file_system_does_not_bypass_access_rules(serve_config, folding_source, password_file):
    protected = ["staff/pay.txt", "café/pay.txt", "report.html", "Board/pay.txt", ".git/config"]
    write_files(folding_source, dict.fromkeys(protected, "protected") | {"open.txt": "open", "thé.txt": "open"})
    (folding_source / "link.txt").symlink_to("STAFF/pay.txt")
    patterns = ["/staff/", "/café/", "/report.html", "/board/"]
    rules = "".join(f'[paths."{pattern}"]\nauth.file = "users"\n' for pattern in patterns)
    server = serve_config(f'root = "folding"\nlist = true\nmounts."/again" = "folding/STAFF"\n{rules}')
    aliases = [
        *"/STAFF/pay.txt /Staff/ /ſtaff/pay.txt /staff./pay.txt /CAFÉ/pay.txt /REPORT.html /report.HTML".split(),
        *"/Report /link.txt /again/pay.txt /Board/pay.txt /Board/ /GIT~1/config".split(),
        unicodedata.normalize("NFD", "/café/pay.txt"),
    ]
    statuses = {target: server.get(quote(target)).status for target in aliases}
    assert set(statuses.values()) <= {401, 404}, statuses
    assert server.get("/staff/pay.txt", authorization=AUTHORIZATION).body == b"protected"
    assert [server.get(quote(target)).body for target in ("/open.txt", "/thé.txt")] == [b"open"] * 2
    assert list_names(server, "/") == ["open.txt", "thé.txt"]


def test_site_without_access_rules_keeps_case_insensitive_names(serve, folding_source, temp_directory):
    write_files(folding_source, {"open.txt": "open", ".git/config": "protected"})
    server = serve(root=temp_directory / "folding")
    assert (server.get("/OPEN.TXT").body, server.get("/GIT~1/config").status) == (b"open", 404)


@over_every_protocol
def test_secrets_are_not_served_by_any_path(serve_config, root, temp_directory, protocol):
    certificate, key = create_certificate(root / "d", "site.example")
    run_command("htpasswd", "-cbB", root / "d/users", "ann", "secret")
    (root / "d/symlink").symlink_to(key)
    (root / "d/page.html").symlink_to(key)
    os.link(key, root / "d/hard_link")
    write_files(root, {"d/site.example.key.gz": gzip.compress(key.read_bytes()), "d/open.txt": "open"})
    (root / "d/open.txt.gz").symlink_to(key)
    site = f'[sites."site.example"]\nroot = "root"\ntls.cert = "{certificate}"\ntls.key = "{key}"\n'
    default_pair = 'tls.cert = "root/d/site.example.crt"\ntls.key = "root/d/site.example.key"\n'
    server = serve_config(
        f'{TLS_CONFIG}{default_pair}mounts."/all" = "."\nerror_pages.404 = "/d/symlink"\n'
        f'paths."/staff".auth.file = "root/d/users"\n{site}'
    )
    names = "site.example.key site.example.key.gz symlink page hard_link open.txt.gz users".split()
    for target in [*(f"/d/{name}" for name in names), "/all/root/d/site.example.key", "/all/prws.toml", "/absent"]:
        response = server.get(target, accept_encoding="gzip")
        assert (target, response.status, response.body) == (target, 404, b"404 Not Found\n")
    assert server.get("/d/open.txt", accept_encoding="gzip").body == b"open"
    assert list_names(server, "/d/") == ["open.txt", "site.example.crt"]


@pytest.mark.parametrize("method", ["rename", "symlink", "reload"])
def test_old_and_new_keys_are_not_served_after_a_renewal(serve_config, root, temp_directory, method):
    for version in ("old", "new"):
        create_certificate(root / version)
    replace_symlink(root / "live", root / "old")
    config = TLS_CONFIG + 'tls.cert = "root/live/localhost.crt"\ntls.key = "root/live/localhost.key"\n'
    server = serve_config(config)
    assert [server.get(f"/{version}/localhost.key").status for version in ("old", "new")] == [404, 200]
    os.link(root / "old/localhost.key", root / "previous.key")
    if method == "rename":
        (root / "new/localhost.key").replace(root / "old/localhost.key")
    elif method == "symlink":
        replace_symlink(root / "live", root / "new")
    else:
        (temp_directory / "prws.toml").write_text(config.replace("live", "new"))
        server.ctl("reload")
    wait_for_invalidation()
    assert [server.get(target).status for target in ("/live/localhost.key", "/previous.key")] == [404, 404]
    wait_until(lambda: server.get("/new/localhost.key").status == 404)
    assert server.get("/live/localhost.crt").status == 200


def test_replaced_secret_on_an_unwatched_mount_is_not_served(serve_config, folding_source):
    run_command("htpasswd", "-cbB", folding_source / "users", "ann", "secret")
    server = serve_config('root = "folding"\npaths."/staff".auth.file = "folding/users"\n')
    assert server.get("/users").status == 404
    run_command("htpasswd", "-cbB", folding_source / "next", "bob", "secret")
    os.link(folding_source / "next", folding_source / "hard_link")
    (folding_source / "next").replace(folding_source / "users")
    assert server.get("/users").status == 404
    wait_until(lambda: server.get("/hard_link").status == 404)


@over_every_protocol
def test_one_page_of_a_protected_site_can_be_opened(serve_config, root, password_file):
    text = b"text " * 300
    write_files(root, dict.fromkeys(["maintenance.html", "other.html", "app.js", "staff.html"], text))
    write_files(root, dict.fromkeys(["dump.sql.gz", "app.js.gz"], gzip.compress(text)))
    (root / "link.html").symlink_to("other.html")
    opened = "".join(
        f'[paths."{pattern}"]\nauth.file = "off"\n' for pattern in ("/maintenance.html", "/link.html", "*.gz")
    )
    server = serve_config(f'root = "root"\nauth.file = "users"\n{opened}')
    expected = {"/maintenance.html": 200, "/dump.sql.gz": 200}
    expected |= dict.fromkeys(["/other.html", "/other", "/link.html", "/app.js.gz", "/"], 401)
    assert {target: server.get(target).status for target in expected} == expected


@over_every_protocol
def test_dot_files_are_served_and_listed_only_where_allowed(serve_config, root):
    write_files(root, {"store/.zgroup": "{}", "store/array/.zarray": "{}", "other/.env": "secret", "other/a": ""})
    server = serve_config('root = "root"\nlist = true\npaths."/store/".dot_files = true\n')
    expected = {"/store/.zgroup": 200, "/store/array/.zarray": 200, "/other/.env": 404, "/store/../other/.env": 404}
    assert {target: server.get(target).status for target in expected} == expected
    assert (list_names(server, "/store/"), list_names(server, "/other/")) == (["array", ".zgroup"], ["a"])


def test_key_given_by_a_relative_path_on_the_command_line_is_not_served(launch, root):
    create_certificate(root)
    options = ["--set=listen=127.0.0.1:0", "--set=tls.listen=127.0.0.1:0"]
    options += ["--tls-cert=localhost.crt", "--tls-key=localhost.key"]
    server = launch(PRWS, "serve", ".", *options, cwd=root).wait_until_listening()
    assert [server.get(target).status for target in ("/localhost.key", "/localhost.crt")] == [404, 200]
