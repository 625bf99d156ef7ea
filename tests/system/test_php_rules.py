"""On a PHP site, source code is never sent, only allowed scripts run, and path rules apply."""

import base64
import gzip

import php_site
import pytest
from applications import get_upstream_errors
from harness import over_every_protocol, run_command, run_prws, write_files
from php_site import REPORT_SCRIPT, SOURCE_MARKER, parse_report

# The fixtures of php_site.
php_address, php_root, serve_php = php_site.php_address, php_site.php_root, php_site.serve_php

SOURCE_NAMES = """config.php tool.PHP tool.Php view.phtml archive.phar library.inc tool.php.bak tool.php~ tool.php-old
    tool.php.orig tool.php.save tool.php.gz library.inc.old config.bak #tool.php# .tool.php.swp .env""".split()


def build_url_path(name):
    return "/" + name.replace("#", "%23")


@over_every_protocol
def test_source_files_and_their_backups_get_404(serve_php, php_root):
    write_files(php_root, dict.fromkeys(SOURCE_NAMES, REPORT_SCRIPT))
    (php_root / "link.txt").symlink_to("config.php")
    server = serve_php()
    targets = [*map(build_url_path, SOURCE_NAMES), "/link.txt", "/config%2ephp", "/config.ph%70", "/config.php?a.txt"]
    assert {target: server.get(target).status for target in targets} == dict.fromkeys(targets, 404)
    assert server.get("/config.php", range="bytes=0-40").status == server.get("/config.php", "HEAD").status == 404
    assert server.get_stat("upstream_requests") == 0


def test_files_that_only_resemble_source_are_served(serve_php, php_root):
    names = ["php.txt", "php-powered.png", "jquery.include.js", "blog/old.php/style.css"]
    server = serve_php(root=write_files(php_root, {name: name for name in names}))
    assert [server.get(f"/{name}").body.decode() for name in names] == names


@over_every_protocol
def test_an_uploaded_script_does_not_run(serve_php, php_root):
    write_files(php_root, {"uploads/index.php": REPORT_SCRIPT})
    server = serve_php()
    for target in ("/uploads/shell.php", "/uploads/shell.php/tool.php", "/uploads/index.php"):
        assert server.get(target).status == server.get(target, "POST", content_length=0).status == 404, target
    for target in ("/blog/../uploads/shell.php", "/blog/%2e%2e/uploads/shell.php", "/uploads/shell.php%00.jpg"):
        assert server.get(target).status in (400, 404), target
    assert server.get_stat("upstream_requests") == 0
    assert parse_report(server.get("/uploads/"))["script"] == f"{php_root}/index.php"


def test_a_wildcard_in_a_script_name_does_not_match_a_slash(serve_php, php_root):
    server = serve_php(root=write_files(php_root, dict.fromkeys(["tools.php", "tools/a.php"], REPORT_SCRIPT)))
    assert server.get("/tools.php").status == 200 and server.get("/tools/a.php").status == 404


def test_a_pattern_does_not_make_other_extensions_run(serve_php, php_root):
    server = serve_php(root=write_files(php_root, {"blog/notes.txt": "<?php echo 1;", "blog/a.inc": REPORT_SCRIPT}))
    assert server.get("/blog/notes.txt").body == b"<?php echo 1;" and server.get("/blog/a.inc").status == 404


def test_a_script_outside_the_root_does_not_run(serve_php, php_root, temp_directory):
    write_files(temp_directory, {"outside.php": REPORT_SCRIPT})
    (php_root / "tool-link.php").symlink_to(temp_directory / "outside.php")
    assert serve_php().get("/tool-link.php").status == 404


def test_a_precompressed_script_is_not_sent(serve_php, php_root):
    write_files(php_root, {"tool.php.gz": gzip.compress(REPORT_SCRIPT)})
    response = serve_php().get("/tool.php", accept_encoding="gzip")
    if response.headers["Content-Encoding"]:
        response.body = gzip.decompress(response.body)
    assert parse_report(response)["SCRIPT_NAME"] == "/tool.php"


@pytest.mark.parametrize(
    "config, target",
    [
        ('index = ["shell.php"]', "/uploads/"),
        ('error_pages.404 = "/uploads/shell.php"', "/uploads/shell.php"),
        ('error_pages.403 = "/tool.php"\npaths."/closed".deny = "127.0.0.1"', "/closed"),
        ('mounts."/files" = "root/uploads"', "/files/shell.php"),
        ('paths."/uploads/".php.address = "off"', "/uploads/shell.php"),
    ],
    ids=["index", "404-page", "403-page", "mount", "php-off"],
)
def test_no_setting_sends_source(serve_php, config, target):
    response = serve_php(config).get(target)
    assert response.status in (403, 404) and SOURCE_MARKER not in response.body


def test_a_listing_omits_source_files(serve_php, php_root):
    write_files(php_root / "uploads", dict.fromkeys(SOURCE_NAMES, REPORT_SCRIPT))
    listing = parse_report(serve_php("list = true").get("/uploads/?format=json"))
    assert [entry["name"] for entry in listing] == ["photo.jpg"]


def test_source_that_was_cached_before_a_reload_is_not_sent(serve_config, php_root, php_address, temp_directory):
    server = serve_config('root = "root"')
    assert server.get("/index.php").body == server.get("/uploads/shell.php").body == REPORT_SCRIPT
    write_files(temp_directory, {"prws.toml": f'root = "root"\nphp.address = "{php_address}"'})
    server.ctl("reload")
    assert parse_report(server.get("/index.php"))["SCRIPT_NAME"] == "/index.php"
    assert server.get("/uploads/shell.php").status == 404


@over_every_protocol
def test_an_access_rule_covers_every_spelling_of_a_route(serve_php):
    server = serve_php('paths."/admin".deny = "127.0.0.1"')
    for target in ("/admin", "/admin/users?a=1", "/index.php/admin", "/index.php/admin/users"):
        assert server.get(target).status == server.get(target, "POST", content_length=0).status == 403, target
    for target in ("/%61dmin", "//admin", "/a/../admin", "/admin/../a", "/admin%2Fusers", "/index.php//%61dmin"):
        assert server.get(target).status in (400, 403, 404), target
    assert server.get_stat("upstream_requests") == 0
    assert server.get("/administrator").status == server.get("/index.php/public").status == 200


def test_an_access_rule_on_a_script_covers_every_url_that_runs_it(serve_php, php_root):
    (php_root / "tool-link.php").symlink_to("tool.php")
    server = serve_php('paths."/tool.php".deny = "127.0.0.1"\npaths."/blog/index.php".deny = "127.0.0.1"')
    targets = ["/tool.php", "/tool.php/extra", "/tool-link.php", "/tool-link.php/extra", "/blog/"]
    assert {target: server.get(target).status for target in targets} == dict.fromkeys(targets, 403)
    assert server.get_stat("upstream_requests") == 0


@over_every_protocol
def test_a_password_protects_a_script(serve_php, temp_directory):
    run_command("htpasswd", "-cbB", "-C4", temp_directory / "users", "ada", "secret")
    server = serve_php('paths."/blog/".auth.file = "users"')

    def get_with_password(password):
        return server.get("/blog/", authorization="Basic " + base64.b64encode(b"ada:" + password).decode())

    assert server.get("/blog/").status == get_with_password(b"wrong").status == 401
    assert server.get_stat("upstream_requests") == 0
    report = parse_report(get_with_password(b"secret"))
    assert (report["AUTH_TYPE"], report["REMOTE_USER"]) == ("Basic", "ada")


def test_headers_redirects_and_the_access_log_apply_to_php(serve_php):
    server = serve_php('log.access = "stdout"\nredirects."/old" = "/new"\npaths."/blog/".headers.X-Section = "blog"')
    assert server.get("/blog/").headers["X-Section"] == "blog" and "X-Section" not in server.get("/").headers
    assert server.get("/old").headers["Location"] == "/new"
    server.wait_for_log('"GET /blog/ HTTP/1.1" 200')


@over_every_protocol
def test_error_pages_replace_only_the_errors_of_prws(serve_php, php_root, temp_directory):
    write_files(php_root, {f"{status}.html": f"page {status}" for status in (403, 404, 502)})
    write_files(php_root, {"tool.php": '<?php http_response_code(404); echo "from PHP";'})
    server = serve_php(f"""
        error_pages = {{ 403 = "/403.html", 404 = "/404.html", 502 = "/502.html" }}
        paths."/closed".deny = "127.0.0.1"
        paths."/blog/".php.address = "unix:{temp_directory}/absent.sock"
    """)
    responses = [server.get(target) for target in ("/closed", "/uploads/shell.php", "/blog/", "/tool.php")]
    expected = [(403, b"page 403"), (404, b"page 404"), (502, b"page 502"), (404, b"from PHP")]
    assert [(response.status, response.body) for response in responses] == expected
    assert list(get_upstream_errors(server)) == ["connect_failed"]


def test_explain_names_the_script_without_running_it(serve_php, php_root, php_address, temp_directory):
    write_files(php_root, {"index.php": f'<?php touch("{temp_directory}/executed");'})
    server = serve_php()
    for options in (["-c", temp_directory / "prws.toml"], []):
        for target, script in [("/post/7", "index.php"), ("/blog/", "blog/index.php"), ("/tool.php/a", "tool.php")]:
            output = run_prws("explain", target, *options, env=server.environment).stdout
            lines = [line.split() for line in output.splitlines()]
            assert ["upstream", php_address] in lines and ["script", f"{php_root}/{script}"] in lines, output
        output = run_prws("explain", "/uploads/shell.php", *options, env=server.environment).stdout
        assert "404 Not Found" in output and "php.scripts" in output
    assert not (temp_directory / "executed").exists()
