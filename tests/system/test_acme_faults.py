"""ACME while the CA, the disk or the process fails."""

import contextlib
import json
import signal
import ssl
import subprocess
import time

import pytest
from acme_helpers import (
    HOST,
    connect_tls,
    fetch_certificate,
    find_state_file,
    get_row,
    parse_timestamp,
    read_metrics,
    read_ports,
    wait_for_new_certificate,
    wait_for_state,
    write_config,
)
from acme_servers import Relay
from harness import PRWS, TIMEOUT_SECONDS, Server, create_certificate, wait_until, write_files

pytest_plugins = ["acme_fixtures"]


@contextlib.contextmanager
def inject_rename_fault(server, temp_directory, fault):
    """The next attempt renames five files: its record, the account key, the challenge, the certificate and the record.

    It gets a new account, because Pebble reuses 1% of authorizations even with PEBBLE_AUTHZREUSE=0.
    """
    find_state_file(temp_directory, "accounts/*.pem").unlink()
    command = ["strace", "-f", "-p", str(server.pid), "-o", "/dev/null", "-e", "trace=/^rename"]
    with subprocess.Popen([*command, "-e", f"inject=/^rename:{fault}"], stderr=subprocess.PIPE) as tracer:
        try:
            assert b"attached" in tracer.stderr.readline()
            yield
        finally:
            tracer.terminate()


def test_backoff_survives_a_restart_while_the_ca_is_down(pebble, start_node):
    pebble.set_reachable(False)
    start_time = int(time.time())
    server = start_node(pebble)
    row = wait_for_state(server, "failed")
    assert start_time + 60 <= parse_timestamp(row["next_attempt"]) <= time.time() + 60
    assert pebble.directory_url in row["problem"] and server.get("/hello.txt").status == 200
    metrics = read_metrics(server)
    assert metrics[f'prws_acme_consecutive_failures{{host="{HOST}"}}'] == 1
    assert metrics[f'prws_acme_last_error{{host="{HOST}",reason="connection"}}'] == 1
    server.stop()

    pebble.set_reachable(True)
    server = start_node(pebble)
    server.wait_until_idle()
    assert get_row(server) == row and pebble.api_relay.connection_count == 1
    pebble.send_challenges_to(server)
    server.ctl(f"certs renew {HOST}")
    assert wait_for_state(server, "valid")["problem"] == ""
    assert not any(name.startswith("prws_acme_last_error") for name in read_metrics(server))


def test_backoff_grows_and_the_next_attempt_runs_when_it_ends(pebble, start_node, temp_directory):
    pebble.set_reachable(False)
    server = start_node(pebble)
    wait_for_state(server, "failed")
    record_file = find_state_file(temp_directory, "certificates/*/*.json")

    def shorten_backoff():
        next_attempt = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
        record_file.write_text(json.dumps(json.loads(record_file.read_text()) | {"next_attempt": next_attempt}))
        server.ctl("reload")

    shorten_backoff()
    wait_until(lambda: read_metrics(server)[f'prws_acme_consecutive_failures{{host="{HOST}"}}'] == 2)
    assert 90 < parse_timestamp(wait_for_state(server, "failed")["next_attempt"]) - time.time() <= 120
    pebble.set_reachable(True)
    pebble.send_challenges_to(server, "http-01")  # the third attempt uses tls-alpn-01
    shorten_backoff()
    wait_for_state(server, "valid")


def test_valid_certificate_is_kept_while_the_ca_is_down(certified_node, pebble):
    certificate = fetch_certificate(certified_node, pebble)
    pebble.set_reachable(False)
    certified_node.ctl(f"certs renew {HOST}")
    assert wait_for_state(certified_node, "failed")["days_left"] == 89
    certified_node.upgrade()
    assert fetch_certificate(certified_node, pebble) == certificate


def test_stop_does_not_wait_for_an_unresponsive_ca(scripted_ca, start_node, temp_directory):
    with Relay() as relay:
        scripted_ca.directory_url = f"https://localhost:{relay.port}/dir"
        server = start_node(scripted_ca)
        wait_until(lambda: relay.connection_count, "a connection to the CA")
        server.stop()
        relay.set_target(None)
    assert "blocked" not in server.read_log()
    assert json.loads(find_state_file(temp_directory, "certificates/*/*.json").read_text())["attempt_count"] == 0


@pytest.mark.parametrize("rename_number", [1, 2, 3, 4, 5])
def test_kill_during_a_write_leaves_a_usable_state(pebble, start_node, temp_directory, rename_number):
    server = Server([PRWS, "run", "-c", write_config(temp_directory, pebble)], temp_directory / "killed", "http")
    try:
        pebble.send_challenges_to(read_ports(server))
        wait_for_state(server, "valid")
        old_certificate = fetch_certificate(server, pebble)
        with inject_rename_fault(server, temp_directory, f"error=EIO:signal=KILL:when={rename_number}"):
            with contextlib.suppress(ValueError, OSError):  # the kill may precede the response
                server.ctl(f"certs renew {HOST}")
            assert server.process.wait(TIMEOUT_SECONDS) == -signal.SIGKILL
    finally:
        server.process.kill()
        server.process.wait()
    temporary_file = find_state_file(temp_directory, "tmp/*")

    server = start_node(pebble)
    certificate = fetch_certificate(server, pebble)
    assert (certificate == old_certificate) == (rename_number < 5)
    pebble.send_challenges_to(server)
    server.ctl(f"certs renew {HOST}")
    wait_for_new_certificate(server, pebble, certificate)
    assert not temporary_file.exists() and "invalid" not in server.read_log()


def test_certificate_that_cannot_be_written_is_served_and_written_later(certified_node, pebble, temp_directory):
    old_certificate = fetch_certificate(certified_node, pebble)
    path = find_state_file(temp_directory, "certificates/*/*.pem")
    old_pem = path.read_text()
    with inject_rename_fault(certified_node, temp_directory, "error=ENOSPC:when=4"):
        certified_node.ctl(f"certs renew {HOST}")
        assert "No space left on device" in wait_for_state(certified_node, "failed")["problem"]
    new_certificate = fetch_certificate(certified_node, pebble)
    assert new_certificate != old_certificate and path.read_text() == old_pem
    certified_node.ctl("reload")  # or within a minute
    wait_for_state(certified_node, "valid")
    assert path.read_text() != old_pem and fetch_certificate(certified_node, pebble) == new_certificate


def test_damaged_files_are_replaced(certified_node, pebble, start_node, temp_directory):
    path = find_state_file(temp_directory, "certificates/*/*.pem")
    pem = path.read_text()
    other_certificate = "".join(file.read_text() for file in create_certificate(temp_directory, "other.example.com"))
    for damaged_pem in (pem[:-100], other_certificate):
        path.write_text(damaged_pem)
        certified_node.ctl("reload")
        wait_until(lambda: path.read_text() == pem, "the certificate to be written from memory")
    certified_node.stop()

    for file in (temp_directory / "state").rglob("*"):
        if file.is_file():
            file.write_bytes(b"\xff" + file.read_bytes()[:100])
    server = start_node(pebble)
    pebble.send_challenges_to(server)
    wait_for_state(server, "valid")
    assert fetch_certificate(server, pebble) and (temp_directory / "state/acme/format").read_text() == "1\n"
    assert f"ignoring an invalid file: {path}" in server.read_log() and "creating a new account" in server.read_log()


def test_later_format_version_is_served_but_not_modified(certified_node, pebble, temp_directory):
    certificate = fetch_certificate(certified_node, pebble)
    write_files(temp_directory, {"state/acme/format": "2\n"})
    certified_node.upgrade()
    certified_node.ctl(f"certs renew {HOST}")
    assert "has format version 2" in wait_for_state(certified_node, "failed")["problem"]
    assert fetch_certificate(certified_node, pebble) == certificate and pebble.count_certificates() == 1


def test_unusable_state_directory_stops_neither_the_start_nor_files(scripted_ca, start_node, temp_directory):
    write_files(temp_directory, {"state": "a file"})
    server = start_node(scripted_ca)
    assert "(state_directory): Not a directory" in wait_for_state(server, "failed")["problem"]
    assert server.get("/hello.txt").status == 200


@pytest.mark.full
def test_hung_state_directory_blocks_neither_handshakes_nor_the_stop(scripted_ca, start_node, slow_disk):
    cert, key = create_certificate(slow_disk)
    write_files(slow_disk, {"no_delay": "", "site/hello.txt": "hello\n"})
    sites = f'tls.cert = "{cert}"\ntls.key = "{key}"\n[sites."{HOST}"]\nroot = "site"\n'
    server = start_node(scripted_ca, sites, state_directory="root/slow")
    wait_for_state(server, "failed")
    write_files(slow_disk, {"hang": ""})
    try:
        server.ctl(f"certs renew {HOST}")
        for _ in range(20):  # only the first waits, or the loop would take 100 s
            with pytest.raises(ssl.SSLError):
                connect_tls(server, protocols=["acme-tls/1"])
        connect_tls(server).close()
        assert server.get("/hello.txt").status == 200
        server.ctl("stop now")
        server.wait_for_log("an access to state_directory is blocked")
        assert server.read_log().count("timed out after 5s") == 1
        wait_until(lambda: not server.admin.exists(), "the server to stop")
    finally:
        (slow_disk / "hang").unlink()
    assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_invalid_responses_of_the_ca_are_reported(scripted_ca, start_node, temp_directory):
    server = start_node(scripted_ca)
    wait_for_state(server, "valid")
    challenge = {"type": "http-01", "status": "pending", "token": "../../escaped"}
    problem = {"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too\nmany"}
    valid_responses = scripted_ca.responses
    for path, response, expected_message in [
        ("/dir", (200, {}, b"<html>"), "is not an ACME directory"),
        ("/dir", (200, {}, bytes(1 << 20) + b"x"), "exceeds 1048576 bytes"),
        ("/dir", (200, {"Content-Length": 100}, b"{"), "closed the connection"),
        ("/dir", (302, {"Location": "/other"}, b""), "status 302"),
        ("/newNonce", (200, {"Replay-Nonce": ""}, b""), "no Replay-Nonce"),
        ("/newAccount", (400, {}, {"type": "urn:ietf:params:acme:error:badNonce"}), "(badNonce)"),
        ("/newOrder", (201, {}, {"status": "pending", "authorizations": [7]}), "expected an https:// URL"),
        ("/authorization", (200, {}, {"status": "pending", "challenges": [challenge]}), "a base64url token"),
        ("/authorization", (200, {}, {"status": "pending", "challenges": 3}), "does not offer tls-alpn-01"),
        ("/certificate", (200, {}, scripted_ca.ca_file.read_bytes()), "unusable certificate"),
        ("/finalize", (200, {"Retry-After": 900}, {"status": "processing"}), "is still processing"),
        ("/finalize", (200, {}, {"status": "invalid", "error": problem}), 'status "invalid"'),
        ("/newOrder", (429, {"Retry-After": 7200}, problem), "status 429: too\nmany (rateLimited)"),
    ]:
        scripted_ca.responses = valid_responses | {path: response}
        server.ctl(f"certs renew {HOST}")
        wait_until(lambda: expected_message in get_row(server)["problem"], expected_message)  # noqa: B023
    assert 7100 < parse_timestamp(wait_for_state(server, "failed")["next_attempt"]) - time.time() <= 7200
    assert read_metrics(server)[f'prws_acme_last_error{{host="{HOST}",reason="rate_limit"}}'] == 1
    assert not list(temp_directory.rglob("escaped")) and "too\nmany" not in server.read_log()


def test_certificate_that_is_due_at_once_causes_no_loop_of_orders(scripted_ca, start_node):
    scripted_ca.validity_offsets = (-80 * 86400, 10 * 86400)
    server = start_node(scripted_ca)
    server.wait_for_log("is already due for renewal")
    assert 30 < parse_timestamp(wait_for_state(server, "valid")["next_attempt"]) - time.time() <= 60
    assert len(scripted_ca.issue_times) == 1


def test_ca_with_an_untrusted_certificate_is_refused(scripted_ca, start_node, temp_directory):
    scripted_ca.ca_file, _ = create_certificate(temp_directory, "other")
    server = start_node(scripted_ca)
    assert "self-signed certificate (acme.ca_file)" in wait_for_state(server, "failed")["problem"]
