"""Issuance and renewal against Pebble, by real challenges."""

import json
import os
import shutil
import ssl
import stat
import time

import pytest
from acme_helpers import (
    HOST,
    connect_tls,
    fetch_certificate,
    find_state_file,
    format_site,
    get_row,
    parse_timestamp,
    read_metrics,
    read_ports,
    wait_for_new_certificate,
    wait_for_state,
    write_config,
)
from cryptography import x509
from harness import (
    PRWS,
    create_certificate,
    get,
    is_running,
    repeat_in_threads,
    run_prws,
    wait_until,
    write_files,
)

pytest_plugins = ["acme_fixtures"]

DAY = 86400


def format_window(start, end):
    start_text, end_text = (time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(limit)) for limit in (start, end))
    return json.dumps({"suggestedWindow": {"start": start_text, "end": end_text}})


@pytest.mark.parametrize("blocked_type", ["http-01", "tls-alpn-01"])
def test_first_certificate_is_issued_by_either_challenge(pebble, start_node, temp_directory, blocked_type):
    server = start_node(pebble, f'acme.email = "admin@example.com"\n{format_site(HOST)}')
    assert wait_for_state(server, "issuing")["expires"] is None
    assert server.get("/hello.txt", host=HOST).body == b"hello\n"
    with pytest.raises(ssl.SSLError):
        connect_tls(server)

    pebble.send_challenges_to(server, blocked_type)
    row = wait_for_state(server, "valid")
    certificate = fetch_certificate(server, pebble)
    assert (pebble.tls_relay.connection_count > 0) == (blocked_type == "http-01")
    assert (row["days_left"], row["problem"]) == (89, "")
    assert 59 * DAY - 60 < parse_timestamp(row["next_attempt"]) - time.time() < 61 * DAY
    for server_name in (None, HOST.upper(), "unknown.example.com"):
        with connect_tls(server, server_name) as sock:
            assert x509.load_der_x509_certificate(sock.getpeercert(True)) == certificate

    metrics = read_metrics(server)
    assert metrics[f'prws_acme_state{{host="{HOST}",state="valid"}}'] == 1
    assert metrics[f'prws_acme_next_attempt_timestamp_seconds{{host="{HOST}"}}'] == parse_timestamp(row["next_attempt"])
    expiry_metric = f'prws_certificate_expiry_timestamp_seconds{{file="{row["file"]}"}}'
    assert metrics[expiry_metric] == parse_timestamp(row["expires"])

    state = temp_directory / "state"
    assert {stat.filemode(path.stat().st_mode) for path in state.rglob("*")} == {"drwx------", "-rw-------"}
    assert (state / "acme/format").read_text() == "1\n"
    assert not [*state.glob("acme/*-01/*"), *state.glob("acme/tmp/*")]


def test_server_without_a_plain_listener_uses_only_tls_alpn(pebble, launch, temp_directory, root):
    server = launch(PRWS, "run", "-c", write_config(temp_directory, pebble), "--set=listen=[]")
    server.wait_for_log("admin socket at")
    server.tls_port = int(server.read_log().partition("on https://127.0.0.1:")[2].partition("/")[0])
    pebble.tls_relay.set_target(server.tls_port)
    wait_for_state(server, "valid")
    assert fetch_certificate(server, pebble) and pebble.http_relay.connection_count == 0


def test_challenge_is_answered_despite_the_rules_of_the_site(pebble, start_node, temp_directory):
    write_files(temp_directory, {"passwords": ""})
    rules = {
        "redirect.example.com": 'redirects."/*" = "https://example.org/*"\nhttps_redirect = 443',
        "password.example.com": 'root = "root"\nauth.file = "passwords"\nallow = "127.0.0.9"',
        "proxy.example.com": f'upstream.url = "unix:{temp_directory}/missing.sock"',
    }
    sites = "".join(f'[sites."{host}"]\n{options}\n' for host, options in rules.items())
    server = start_node(pebble, '[paths."/.well-known/*"]\ndeny = "0.0.0.0/0"\n' + sites)
    pebble.send_challenges_to(server, "tls-alpn-01")
    for host in rules:
        wait_for_state(server, "valid", host)
    assert [server.get("/", host=host).status for host in rules] == [301, 403, 502]
    for name in ("", "missing", "../lock", "..%2flock", "%2e%2e/format"):
        assert server.get(f"/.well-known/acme-challenge/{name}", host="redirect.example.com").status != 200


def test_site_with_its_own_certificate_keeps_it_and_its_webroot(pebble, start_node, temp_directory, root):
    write_files(root, {".well-known/acme-challenge/token": "proof"})
    cert, key = create_certificate(temp_directory, "manual.example.com")
    manual_site = format_site("manual.example.com") + f'tls.cert = "{cert}"\ntls.key = "{key}"\n'
    server = start_node(pebble, manual_site + format_site(HOST))
    for host in ("manual.example.com", HOST):  # the second has it as its fallback
        with connect_tls(server, host) as sock:
            assert ssl.DER_cert_to_PEM_cert(sock.getpeercert(True)) == cert.read_text()

    pebble.send_challenges_to(server)
    wait_for_state(server, "valid")
    assert fetch_certificate(server, pebble) and pebble.count_certificates() == 1
    assert get_row(server, "manual.example.com")["state"] == "manual"
    assert server.get("/.well-known/acme-challenge/token", host="manual.example.com").body == b"proof"
    assert "not a host that uses ACME" in server.get_command_error("certs renew manual.example.com")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_challenge_certificate_is_sent_only_for_its_protocol(certified_node, pebble, temp_directory, version):
    with pytest.raises(ssl.SSLError):
        connect_tls(certified_node, protocols=["acme-tls/1"], version=version)
    cert, key = create_certificate(temp_directory, "challenge")
    write_files(temp_directory, {f"state/acme/tls-alpn-01/{HOST}": key.read_text() + cert.read_text()})
    with connect_tls(certified_node, protocols=["acme-tls/1"], version=version) as sock:
        assert ssl.DER_cert_to_PEM_cert(sock.getpeercert(True)) == cert.read_text()
        assert (sock.selected_alpn_protocol(), sock.recv(1)) == ("acme-tls/1", b"")
    with connect_tls(certified_node, HOST, pebble.root_pem, ["acme-tls/1", "http/1.1"], version) as sock:
        assert sock.selected_alpn_protocol() == "http/1.1"
    with pytest.raises(ssl.SSLError):
        connect_tls(certified_node, f"/{HOST}", protocols=["acme-tls/1"])


def test_certificate_is_renewed_under_load_with_no_failed_request(certified_node, pebble):
    server = certified_node
    certificates = set()

    def send_request():
        certificates.add(fetch_certificate(server, pebble))

    with repeat_in_threads(send_request, 2):
        for count in (1, 2):
            wait_until(lambda: len(certificates) >= count, "a new certificate")  # noqa: B023
            server.ctl(f"certs renew {HOST}")
        wait_until(lambda: len(certificates) >= 3, "a new certificate")
    assert len({certificate.public_key().public_numbers() for certificate in certificates}) == len(certificates)


def test_running_server_renews_when_the_window_begins(certified_node, pebble):
    old_certificate = fetch_certificate(certified_node, pebble)
    start = int(time.time()) + 2
    pebble.set_renewal_info(old_certificate, format_window(start, start + 1))
    certified_node.upgrade()  # the new process fetches the window
    new_certificate = wait_for_new_certificate(certified_node, pebble, old_certificate)
    assert (new_certificate.not_valid_before - old_certificate.not_valid_before).total_seconds() >= 2
    assert pebble.count_in_log("is a replacement of") == 1 and pebble.count_certificates() == 2


def test_renewal_time_is_in_the_window_or_else_at_two_thirds(certified_node, pebble):
    certificate = fetch_certificate(certified_node, pebble)
    start = int(time.time()) + 10 * DAY
    pebble.set_renewal_info(certificate, format_window(start, start + 60))
    certified_node.upgrade()
    wait_until(lambda: start <= parse_timestamp(get_row(certified_node)["next_attempt"]) < start + 60)

    pebble.set_renewal_info(certificate, "not JSON")
    certified_node.upgrade()
    certified_node.wait_for_log("no valid suggestedWindow")
    row = get_row(certified_node)
    assert parse_timestamp(row["expires"]) - parse_timestamp(row["next_attempt"]) == (90 * DAY - 1) // 3
    assert row["state"] == "valid" and pebble.count_certificates() == 1


def test_without_renewal_info_it_renews_with_a_third_of_the_lifetime_left(scripted_ca, start_node):
    scripted_ca.validity_offsets = (-57, 33)
    server = start_node(scripted_ca)
    wait_until(lambda: len(scripted_ca.issue_times) >= 2, "a renewal")
    assert scripted_ca.issue_times[1] >= scripted_ca.issue_times[0] + 3
    assert get_row(server)["problem"] == ""


def test_bad_nonces_are_retried(start_pebble, start_node):
    pebble, hosts = start_pebble(bad_nonce_percent=40), [f"{name}.example.com" for name in "abc"]
    server = start_node(pebble, f'root = "root"\nhosts = {json.dumps(hosts)}')
    pebble.send_challenges_to(server)
    for host in hosts:
        wait_for_state(server, "valid", host)
    assert "warning" not in server.read_log() and pebble.count_certificates() == 3


def test_reload_adds_and_removes_sites(certified_node, pebble, temp_directory):
    certificate = fetch_certificate(certified_node, pebble)
    new_site = format_site("new") + 'hosts = ["new.example.com", "unresolvable.example.com"]\n'
    write_config(temp_directory, pebble, format_site(HOST) + new_site)
    certified_node.ctl("reload")
    wait_for_state(certified_node, "valid", "new.example.com")
    problem = wait_for_state(certified_node, "failed", "unresolvable.example.com")["problem"]
    assert "http-01 failed" in problem and "tls-alpn-01 failed" in problem and "resolve" in problem
    assert fetch_certificate(certified_node, pebble, "new.example.com") != certificate

    write_config(temp_directory, pebble, new_site)
    certified_node.ctl("reload")
    assert HOST not in [row["names"] for row in certified_node.ctl("certs")]
    write_config(temp_directory, pebble)
    certified_node.ctl("reload")
    assert fetch_certificate(certified_node, pebble) == certificate and pebble.count_certificates() == 2


@pytest.mark.parametrize("blocked_type", ["http-01", "tls-alpn-01"])
def test_two_nodes_share_one_order_and_its_challenge(pebble, start_node, blocked_type):
    ordering_node = start_node(pebble)
    wait_for_state(ordering_node, "issuing")
    other_node = start_node(pebble)
    wait_for_state(other_node, "waiting")
    pebble.send_challenges_to(other_node, blocked_type)
    for node in (ordering_node, other_node):
        wait_for_state(node, "valid")
    certificate = fetch_certificate(ordering_node, pebble)
    assert fetch_certificate(other_node, pebble) == certificate and pebble.count_certificates() == 1
    wait_until(lambda: get_row(other_node) == get_row(ordering_node), "the same renewal time")

    other_node.ctl(f"certs renew {HOST}")
    certificate = wait_for_new_certificate(other_node, pebble, certificate)
    ordering_node.ctl("reload")  # or within a minute
    wait_until(lambda: fetch_certificate(ordering_node, pebble) == certificate, "the other node's certificate")
    assert pebble.count_certificates() == 2


def test_upgrade_during_an_order_passes_it_to_the_new_process(pebble, start_node):
    server = start_node(pebble)
    wait_until(lambda: pebble.http_relay.connection_count, "the challenge")
    old_pid = server.upgrade()
    wait_until(lambda: not is_running(old_pid), "the old process to exit")
    pebble.send_challenges_to(server)
    wait_for_state(server, "valid")
    assert fetch_certificate(server, pebble)


def test_certificate_of_the_previous_ca_is_served_until_it_is_replaced(
    certified_node, pebble, start_pebble, start_node
):
    certified_node.stop()
    new_pebble = start_pebble()
    server = start_node(new_pebble)
    assert fetch_certificate(server, pebble)
    new_pebble.send_challenges_to(server)
    server.wait_for_log("obtained a certificate")
    assert fetch_certificate(server, new_pebble)


def test_root_creates_the_state_directory_for_the_user(pebble, launch, temp_directory, root):
    if os.geteuid() != 0:
        pytest.skip("changing user requires root")
    config = write_config(temp_directory, pebble, f'user = "nobody"\n{format_site(HOST)}')
    assert run_prws("check", "-c", config).stdout.endswith(": ok\n") and not (temp_directory / "state").exists()
    server = launch(shutil.copy(PRWS, temp_directory), "run", "-c", config)
    pebble.send_challenges_to(read_ports(server))
    wait_for_state(server, "valid")
    assert find_state_file(temp_directory, "certificates/*/*.pem").owner() == "nobody"
    assert get(server.plain_port, "/hello.txt").status == 200
    assert run_prws("check", "-c", config).stdout.endswith(": ok\n")
