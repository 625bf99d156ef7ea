"""Settings that are valid but cannot work: `prws check` fails with the reason, and a server starts with a warning."""

import pytest
from harness import get_failure_message, run_command, run_prws, write_files

INEFFECTIVE_SETTINGS = [
    ('redirects."/old/*" = "/blog/$1"', "not expanded"),
    (r'redirects."/old/*" = "/blog/\\1"', "not expanded"),
    ('redirects."/old/*" = "https://a.example$request_uri"', "not expanded"),
    ('redirects."/old/*" = "/blog/:splat"', "not expanded"),
    ('redirects."/old/:year" = "/blog/:year"', "not expanded"),
    ('redirects."/old/*" = "/blog/*.html"', "only at the end"),
    ('redirects."/old" = "/blog/*"', "only if the path ends in /*"),
    ('redirects."/old#top" = "/blog"', "fragment"),
    ('error_pages.400 = "/hello.txt"', "never sent"),
    ('error_pages.501 = "/hello.txt"', "never sent"),
    ('error_pages.404 = "/absent.html"', "root/absent.html does not exist"),
    ('paths."/a".error_pages.403 = "/absent/"', "root/absent/ does not exist"),
    ('error_pages.404 = "/.errors/404.html"', "dot_files"),
    ('error_pages.404 = "/hello.txt"\nredirects."/hello.txt" = "/"', "is redirected"),
    ('error_pages.404 = "/hello.txt"\nsites.b.root = "."', "hello.txt does not exist"),
    ('error_pages.403 = "/hello.txt"\nallow = "192.0.2.1"', "is protected too"),
    ('spa = "/app.html"', "root/app.html does not exist"),
    ('types."*" = "text/plain"', "headers.Content-Type"),
    ('types."js,mjs" = "text/plain"', "one literal extension"),
    ('types.gmi = "gemini"', "a media type"),
    ('index = "index.html index.htm"', "as a list"),
    ('paths."*.(js|css)".immutable = true', "not a regular expression"),
    ('mounts."/.assets" = "root"', "dot_files"),
    ('cors = "https://a.example:99999"', "no client sends"),
    ('hosts = "[localhost]"', "no client sends"),
    ('headers.Expires = "30d"', "HTTP date"),
    ('headers.Cache-Control = "max-age=1h"', "in seconds"),
    ('headers.Cache-Control = "max-age=60"\nimmutable = true', "replaces this header"),
    ('headers.Access-Control-Allow-Origin = "$http_origin"', "not expanded"),
    ('headers.Access-Control-Allow-Origin = "*"\ncors = "https://a.example"', "`cors` sends this header"),
    ('headers.Proxy-Connection = "close"', "never sent"),
    ('hsts = "max-age=1y"', "number of seconds"),
    ("hsts = true", "only over HTTPS"),
    ("clients.burst = 10", "without clients.max_rate"),
]


@pytest.mark.parametrize("setting, reason", INEFFECTIVE_SETTINGS)
def test_check_fails_with_the_location_and_the_reason(temp_directory, root, setting, reason):
    write_files(temp_directory, {"prws.toml": f'root = "root"\n{setting}\n'})
    message = get_failure_message("check", "-c", temp_directory / "prws.toml")
    assert "prws.toml:2: " in message and reason in message, message
    run_prws("config", "-c", temp_directory / "prws.toml")  # the config is still valid


def test_similar_settings_that_work_get_no_warning(temp_directory, root):
    write_files(root, {"errors/index.html": "", "errors/denied.html": "", ".pages/500.html": ""})
    write_files(temp_directory, {"other/gone.html": ""})
    run_command("htpasswd", "-cb", temp_directory / "users", "ann", "secret")
    config = """
        root = "root"
        auth.file = "users"
        mounts = { "/other" = "other", "/.well-known" = "other" }
        redirects = { "/odata" = "/api/$metadata", "/sale" = "/price/%2410", "/old/*" = "302 /new/*" }
        error_pages = { 401 = "/errors/denied", 429 = "/errors/", 404 = "/other/gone.html", 500 = "/.pages/500.html" }
        index = ["index.html", "Home Page.html"]
        cors = ["https://a.example:443/", "http://[::1]:8080", "*"]
        headers = { Cache-Control = "public, max-age=60", Expires = "Thu, 31 Dec 2037 23:55:55 GMT" }
        proxy.trusted = "10.0.0.0/8"
        hsts = "max-age=600; preload"
        paths."/errors".auth.file = "off"
        paths."/.pages".dot_files = true
        paths."/assets".immutable = true
        sites."old.example".redirects."/*" = "https://a.example/*"
    """
    write_files(temp_directory, {"prws.toml": config})
    result = run_prws("check", "-c", temp_directory / "prws.toml")
    assert result.stdout.endswith(": ok\n") and result.stderr == ""


def test_server_starts_and_reloads_with_a_warning(serve_config, temp_directory):
    server = serve_config('root = "root"\nredirects."/old/*" = "/blog/$1"')
    server.wait_for_log("not expanded")
    write_files(temp_directory, {"prws.toml": 'root = "root"\nerror_pages.404 = "/absent.html"\nheaders.X-A = "b"'})
    server.ctl("reload")
    server.wait_for_log("absent.html does not exist")
    assert server.get("/hello.txt").headers["X-A"] == "b"
