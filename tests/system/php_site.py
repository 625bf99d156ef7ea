"""Fixtures for a document root with PHP scripts, and for the PHP-FPM that runs them."""

import json
import tempfile
from pathlib import Path

import pytest
from applications import allow_unsized_bodies, run_php_fpm
from harness import write_files

SOURCE_MARKER = b"only in the source"
REPORT_SCRIPT = (
    b"""<?php // %s
header("Content-Type: application/json");
$uploads = array_map(fn($file) => sha1_file($file["tmp_name"]), $_FILES);
echo json_encode($_SERVER + ["script" => __FILE__, "body_sha1" => sha1_file("php://input"), "uploads" => $uploads]);
"""
    % SOURCE_MARKER
)
ALLOWED_SCRIPTS = ["/tool*.php", "/blog/*"]


def parse_report(response):
    """The output of REPORT_SCRIPT: $_SERVER, the script's path, and the hashes of the body and the uploads."""
    assert response.status == 200, response
    return json.loads(response.body)


@pytest.fixture(scope="module")
def php_address():
    with tempfile.TemporaryDirectory() as directory, run_php_fpm(Path(directory)) as address:
        yield address


@pytest.fixture
def php_root(root):
    (root / "index.html").unlink()
    scripts = ["index.php", "tool.php", "blog/index.php", "blog/old.php/run.php", "uploads/shell.php"]
    return write_files(root, dict.fromkeys([*scripts, "uploads/photo.jpg"], REPORT_SCRIPT))


@pytest.fixture
def serve_php(serve_config, php_root, php_address):
    """Serves `php_root` with ALLOWED_SCRIPTS, and with the further TOML in `config`."""

    def serve_php(config="", address=php_address, root=php_root):
        server = serve_config(f'root = "{root}"\nphp.address = "{address}"\nphp.scripts = {ALLOWED_SCRIPTS}\n{config}')
        return allow_unsized_bodies(server)

    return serve_php
