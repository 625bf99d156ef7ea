"""The ACME options, and what `prws check` reports about them. No test here contacts a CA."""

from types import SimpleNamespace

import pytest
from acme_helpers import HOST, format_site, write_config
from harness import get_failure_message, run_prws, write_files

UNUSED_CA = SimpleNamespace(directory_url="https://127.0.0.1:1/dir", ca_file=None)


def test_check_accepts_a_site_without_a_certificate_and_creates_nothing(temp_directory, root):
    config = write_config(temp_directory, UNUSED_CA, format_site("main") + f'hosts = ["{HOST}", "*"]')
    assert run_prws("check", "-c", config).stdout.endswith(": ok\n")
    assert not (temp_directory / "state").exists()


@pytest.mark.parametrize(
    "setting, expected_message",
    [
        ("tls.listen=[]", "acme.agree_tos needs a tls.listen"),
        ("acme.agree_tos=false", "tls.listen needs a tls.cert, or acme.agree_tos = true"),
        (f'sites."{HOST}".hosts=*', "acme.agree_tos needs a host name"),
        ("acme.directory=http://127.0.0.1:1/dir", "expected an https:// URL"),
        ("acme.email=a@b, c@d", "expected an email address"),
        ("acme.ca_file=root/hello.txt", "acme.ca_file: cannot load PEM certificates"),
        ("state_directory=root/state", "holds private keys"),
        ("state_directory=link/state", "holds private keys"),
        ("state_directory=prws.toml", "state_directory: cannot write to"),
        ("state_directory=later", "has format version 2"),
        (f'sites."{HOST}".hosts=*.example.com', '"*.example.com" gets no certificate by ACME: a wildcard'),
        (f'sites."{HOST}".hosts=192.0.2.1', "does not order certificates for IP addresses"),
        (f'sites."{HOST}".hosts=nas.local', "a public CA cannot validate a local name"),
    ],
)
def test_check_reports_a_setting_that_cannot_work(temp_directory, root, setting, expected_message):
    (temp_directory / "link").symlink_to(root)
    write_files(temp_directory, {"later/acme/format": "2\n"})
    config = write_config(temp_directory, UNUSED_CA)
    assert expected_message in get_failure_message("check", "-c", config, "--set", setting, cwd=temp_directory)


def test_without_acme_the_webroot_is_served_and_no_state_exists(serve_config, temp_directory, root):
    write_files(root, {".well-known/acme-challenge/token": "proof"})
    server = serve_config(
        f'state_directory = "state"\nacme.directory = "{UNUSED_CA.directory_url}"\n{format_site(HOST)}'
    )
    assert server.get("/.well-known/acme-challenge/token", host=HOST).body == b"proof"
    assert "prws-acme" not in server.list_thread_names() and not (temp_directory / "state").exists()
    assert "not a host that uses ACME" in server.get_command_error(f"certs renew {HOST}")
    assert "needs a restart" in server.get_command_error("set acme.agree_tos true")
