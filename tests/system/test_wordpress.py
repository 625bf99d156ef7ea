"""Debian's WordPress on PHP-FPM and MariaDB, with conf/wordpress.toml."""

import getpass
import html
import json
import random
import re
import shutil
from urllib.parse import urlencode, urlsplit

import pytest
from applications import fetch_response, get_upstream_errors, run_daemon, run_php_fpm
from harness import PROJECT_ROOT, run_command, write_files

pytestmark = pytest.mark.full

PASSWORD = "correct horse battery staple"
PHP_SETTINGS = [
    *(f"extension={name}" for name in ("mysqlnd", "mysqli", "ctype", "fileinfo", "iconv", "tokenizer")),
    "upload_max_filesize=32M",
    "post_max_size=32M",
    # With these, PHP cannot make a network request even if OFFLINE_PLUGIN misses one.
    "allow_url_fopen=0",
    "disable_functions=stream_socket_client,fsockopen,pfsockopen,gethostbyname,mail",
]
OFFLINE_PLUGIN = """<?php
add_filter("pre_http_request", fn() => new WP_Error("offline", "HTTP requests are disabled"));
add_filter("pre_wp_mail", "__return_true");
"""


@pytest.fixture
def database_socket(temp_directory):
    """MariaDB with an empty database `wordpress`, no accounts and no TCP listener."""
    (temp_directory / "mariadb/wordpress").mkdir(parents=True)
    socket_path = temp_directory / "mariadb.sock"
    command = "/usr/sbin/mariadbd --no-defaults --skip-networking --skip-grant-tables --innodb-log-file-size=4M".split()
    command += [f"--user={getpass.getuser()}", f"--datadir={temp_directory}/mariadb", f"--socket={socket_path}"]
    with run_daemon([*command, "--debug-no-sync"], socket_path):
        yield socket_path


@pytest.fixture
def relocate_paths(temp_directory):
    """Returns a function that moves each path of the wordpress package in a text under `temp_directory`."""
    return lambda text: re.sub(r"/(usr/share|var/lib|etc)/wordpress", rf"{temp_directory}\g<0>", text)


@pytest.fixture
def content_directory(temp_directory, relocate_paths, database_socket):
    """Copies the package with its layout and its symlinks, configures it, and returns its wp-content."""
    run_command("cp", "-r", "--parents", "/usr/share/wordpress", "/var/lib/wordpress", temp_directory)
    for name in ("php", "javascript"):  # the targets of the package's relative symlinks
        (temp_directory / "usr/share" / name).symlink_to(f"/usr/share/{name}")
    content_directory = temp_directory / "var/lib/wordpress/wp-content"
    for theme in filter(lambda path: path.is_symlink(), list((content_directory / "themes").iterdir())):
        target = relocate_paths(str(theme.readlink()))
        theme.unlink()
        theme.symlink_to(target)
    main_config = temp_directory / "usr/share/wordpress/wp-config.php"
    main_config.write_text(relocate_paths(main_config.read_text()))
    site_config = f"""<?php
        define("DB_HOST", "localhost:{database_socket}");
        define("DB_PASSWORD", "");
        define("DISABLE_WP_CRON", true);
    """
    write_files(temp_directory, {"etc/wordpress/config-default.php": site_config})
    return write_files(content_directory, {"mu-plugins/offline.php": OFFLINE_PLUGIN})


@pytest.fixture
def server(serve_config, temp_directory, relocate_paths, content_directory):
    config = (PROJECT_ROOT / "conf/wordpress.toml").read_text()
    assert len(config.splitlines()) <= 12
    with run_php_fpm(temp_directory, worker_count=1, ini_settings=PHP_SETTINGS) as address:
        yield serve_config(relocate_paths(config).replace("unix:/run/php/php-fpm.sock", address))


class WordPressClient:
    """Submits WordPress's own forms, and keeps its cookies."""

    def __init__(self, server, cookie_file):
        self.server, self.cookie_options = server, ["-b", cookie_file, "-c", cookie_file]

    def fetch(self, target, *options, expected_status=200):
        response = fetch_response(self.server, target, *self.cookie_options, *options)
        assert response.status == expected_status, (target, response, self.server.read_log())
        return response

    def fetch_text(self, target, *options):
        return self.fetch(target, *options).body.decode()

    def fetch_redirect(self, target, *options, expected_status=302):
        location = self.fetch(target, *options, expected_status=expected_status).headers["Location"]
        return location.removeprefix(self.server.url)


def find_nonce(page):
    return re.search(r'name="_wpnonce" value="(\w+)"', page)[1]


def install_site(client):
    assert client.fetch_redirect("/") == "/wp-admin/install.php"
    form = {"weblog_title": "Test site", "user_name": "ada", "admin_email": "ada@example.com"}
    form |= {"admin_password": PASSWORD, "admin_password2": PASSWORD}
    assert "Success!" in client.fetch_text("/wp-admin/install.php?step=2", "-d", urlencode(form))


def sign_in(client):
    assert client.fetch_redirect("/wp-admin/").startswith("/wp-login.php?")
    assert 'id="loginform"' in client.fetch_text("/wp-login.php")
    form = {"log": "ada", "pwd": PASSWORD, "testcookie": 1}
    assert client.fetch_redirect("/wp-login.php", "-d", urlencode(form)) == "/wp-admin/"
    assert "<h1>Dashboard</h1>" in client.fetch_text("/wp-admin/")


def enable_pretty_permalinks(client):
    page = client.fetch_text("/wp-admin/options-permalink.php")
    structure = re.search(r'id="permalink-input-post-name"[^>]*value="([^"]+)"', page)[1]
    assert structure == "/%postname%/"
    form = {"_wpnonce": find_nonce(page), "selection": structure, "permalink_structure": structure}
    client.fetch_redirect("/wp-admin/options-permalink.php", "-d", urlencode(form))
    assert client.fetch_redirect("/?p=1", expected_status=301) == "/hello-world/"
    assert "<title>Hello world!" in client.fetch_text("/hello-world/")
    assert "Page not found" in client.fetch("/absent/", expected_status=404).body.decode()
    assert json.loads(client.fetch_text("/wp-json/wp/v2/posts/1"))["slug"] == "hello-world"


def upload_media(client, file):
    """Returns the path of the attachment's URL."""
    nonce = find_nonce(client.fetch_text("/wp-admin/media-new.php"))
    form = ["-F", "action=upload-attachment", "-F", f"_wpnonce={nonce}", "-F", f"async-upload=@{file}"]
    result = json.loads(client.fetch_text("/wp-admin/async-upload.php", *form))
    assert result["success"], result
    return urlsplit(result["data"]["url"]).path


def check_assets(client, target):
    """Every script and stylesheet of the page is served with its own type, and not by the fallback."""
    urls = re.findall(
        r"""<(?:script[^>]* src|link rel=.stylesheet.[^>]* href)=['"]([^'"]+)""", client.fetch_text(target)
    )
    assert urls
    for url in urls:
        response = client.fetch(html.unescape(url).removeprefix(client.server.url))
        assert re.search("javascript|css", response.headers["Content-Type"]), url


@pytest.mark.parametrize("protocol", ["h2"])
def test_install_sign_in_permalinks_and_upload(server, content_directory, temp_directory):
    client = WordPressClient(server, temp_directory / "cookies")
    install_site(client)
    sign_in(client)
    enable_pretty_permalinks(client)

    content = b"%PDF-1.4\n" + random.Random(1).randbytes(20 << 20)
    path = upload_media(client, write_files(temp_directory, {"large.pdf": content}) / "large.pdf")
    is_intact = client.fetch(path).body == content
    assert is_intact and path.startswith("/wp-content/uploads/")

    check_assets(client, "/wp-login.php")
    for symlinked_path in ("/wp-includes/js/underscore.min.js", "/wp-content/themes/twentytwentythree/style.css"):
        assert "ETag" in client.fetch(symlinked_path).headers

    shutil.copy(content_directory / "index.php", content_directory / "uploads/shell.php")
    forwarded_count = server.get_stat("upstream_requests")
    for target in ("/wp-config.php", "/wp-includes/version.php", "/wp-content/uploads/shell.php", "/.htaccess"):
        client.fetch(target, expected_status=404)
    assert server.get_stat("upstream_requests") == forwarded_count and get_upstream_errors(server) == {}
