"""Configured response headers, caching headers and CORS."""

import base64

import pytest
from harness import over_every_protocol, run_command, write_files

AUTHORIZATION = "Basic " + base64.b64encode(b"ann:secret").decode()
SHARED_CACHE_HEADERS = ["CDN-Cache-Control", "Cloudflare-CDN-Cache-Control", "Surrogate-Control", "X-Accel-Expires"]
EXPIRES = "Thu, 31 Dec 2037 23:55:55 GMT"


def get_caching(response):
    """Returns the status, all Cache-Control lines, and whether any header addresses a shared cache."""
    has_shared_cache_header = any(name in response.headers for name in SHARED_CACHE_HEADERS)
    return response.status, response.headers.get_all("Cache-Control"), has_shared_cache_header


@over_every_protocol
def test_protected_file_is_private_despite_configured_headers(serve_config, temp_directory, root):
    write_files(root, {"staff/pay.txt": "pay"})
    run_command("htpasswd", "-cbB", temp_directory / "users", "ann", "secret")
    shared_cache_headers = "".join(f'headers.{name} = "max-age=60"\n' for name in SHARED_CACHE_HEADERS)
    server = serve_config(f"""
        root = "root"
        headers.Cache-Control = ['Public, max-age=3600', 'S-MaxAge=600, private="A, B", no-transform']
        {shared_cache_headers}
        paths."/staff/".auth.file = "users"
    """)
    public = server.get("/hello.txt")
    assert "Public" in public.headers["Cache-Control"] and public.headers["Surrogate-Control"] == "max-age=60"

    etag = server.get("/staff/pay.txt", authorization=AUTHORIZATION).headers["ETag"]
    for status, target, headers in [
        (200, "/staff/pay.txt", {}),
        (206, "/staff/pay.txt", {"range": "bytes=0-0"}),
        (304, "/staff/pay.txt", {"if_none_match": etag}),
        (301, "/staff", {}),
    ]:
        response = server.get(target, authorization=AUTHORIZATION, **headers)
        assert get_caching(response) == (status, ["private, max-age=3600, no-transform"], False)
    assert get_caching(server.get("/staff/absent", authorization=AUTHORIZATION)) == (404, ["private, no-cache"], False)
    assert get_caching(server.get("/staff/pay.txt")) == (401, ["private, no-store"], False)


@over_every_protocol
def test_protected_file_is_private_through_a_symlink_or_a_mount(serve_config, root):
    write_files(root, {"lan/a": "secret", "assets/b": "public"})
    (root / "assets/a").symlink_to("../lan/a")
    server = serve_config("""
        root = "root"
        mounts = { "/assets/mounted" = "root/lan", "/bare" = "root/lan" }
        paths."/assets/".immutable = true
        paths."/bare/".headers.Cache-Control = ""
        paths."/lan/".allow = "127.0.0.1"
    """)
    assert get_caching(server.get("/assets/b")) == (200, ["max-age=31536000, immutable"], False)
    for target in ("/assets/a", "/assets/mounted/a"):
        assert get_caching(server.get(target)) == (200, ["private, max-age=31536000, immutable"], False)
    assert get_caching(server.get("/bare/a")) == (200, ["private"], False)


@over_every_protocol
def test_configured_lifetime_applies_only_to_successful_responses_and_redirects(serve_config, root):
    server = serve_config(f"""
        root = "root"
        headers = {{ Cache-Control = "max-age=604800", Expires = "{EXPIRES}", CDN-Cache-Control = "max-age=60" }}
        redirects."/old" = "/hello.txt"
    """)
    for status, response in ((200, server.get("/hello.txt")), (301, server.get("/old"))):
        assert (*get_caching(response), response.headers["Expires"]) == (status, ["max-age=604800"], True, EXPIRES)
    for status, cache_control, response in [
        (404, "no-cache", server.get("/absent")),
        (405, "no-store", server.get("/hello.txt", "DELETE")),
        (412, "no-store", server.get("/hello.txt", if_match='"other"')),
        (416, "no-store", server.get("/hello.txt", range="bytes=99-")),
    ]:
        assert (*get_caching(response), response.headers["Expires"]) == (status, [cache_control], False, None)
    root.rename(root.with_name("moved"))
    assert get_caching(server.get("/index.html")) == (503, ["no-store"], False)


def test_expires_replaces_the_default_cache_control(serve):
    headers = serve(f"headers.Expires={EXPIRES}").get("/hello.txt").headers
    assert (headers["Expires"], headers["Cache-Control"]) == (EXPIRES, None)


def test_cache_control_overrides_an_inherited_immutable(serve):
    server = serve("immutable=true", 'paths."/hello.txt".headers.Cache-Control=no-cache')
    assert "immutable" in server.get("/").headers["Cache-Control"]
    assert server.get("/hello.txt").headers["Cache-Control"] == "no-cache"


@over_every_protocol
def test_list_sends_one_line_for_each_value(serve_config):
    server = serve_config("""
        root = "root"
        headers.Set-Cookie = ["a=1", "b=2"]
        headers.TE = "trailers"
        paths."/replaced".headers.set-cookie = "c=3"
        paths."/removed".headers.Set-Cookie = []
    """)
    cookies = [server.get(path).headers.get_all("Set-Cookie") for path in ("/hello.txt", "/replaced", "/removed")]
    assert cookies == [["a=1", "b=2"], ["c=3"], None]
    assert "TE" not in server.get("/hello.txt").headers


@pytest.mark.parametrize(
    "configured, sent",
    [
        ("https://app.example:443", "https://app.example"),
        ("HTTP://App.Example:80/", "http://app.example"),
        ("https://app.example:80", "https://app.example:80"),
        ("http://localhost:08080", "http://localhost:8080"),
        ("http://[0:0:0:0:0:0:0:1]:80", "http://[::1]"),
    ],
)
@over_every_protocol
def test_cors_origin_matches_the_form_that_browsers_send(serve, configured, sent):
    assert serve(f"cors={configured}").get("/hello.txt", origin=sent).headers["Access-Control-Allow-Origin"] == sent


@over_every_protocol
def test_cors_exposes_content_encoding(serve):
    exposed = serve("cors=*").get("/hello.txt").headers["Access-Control-Expose-Headers"]
    assert {"Content-Encoding", "Content-Range", "ETag"} <= set(exposed.split(", "))


def test_hosts_and_patterns_match_the_form_that_clients_send(serve_config, root):
    write_files(root, {"six/index.html": "six", "my file": ""})
    server = serve_config("""
        root = "root"
        sites.six = { root = "root/six", hosts = "[2001:DB8:0::0001]" }
        paths."*my%20file".deny = "127.0.0.1"
    """)
    assert server.get("/", host="[2001:db8::1]:8080").body == b"six"
    assert server.get("/my%20file").status == 403
