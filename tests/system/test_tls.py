"""TLS, and certificates on disk."""

import json
import os
import random
import re
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from checker.transport import wrap_protocol
from harness import (
    build_request,
    create_certificate,
    find_free_port,
    get,
    get_failure_message,
    read_response,
    read_to_end,
    replace_symlink,
    run_command,
    wait_until,
    write_files,
)


@pytest.fixture
def protocol():
    return "https"


def create_client_context(version=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    if version:
        context.minimum_version = context.maximum_version = version
    return context


def get_peer_certificate(server, host=None):
    with wrap_protocol("https", server.connect_tcp(), host) as sock:
        return ssl.DER_cert_to_PEM_cert(sock.getpeercert(binary_form=True))


def connect_and_request(server, context, session=None):
    with context.wrap_socket(server.connect_tcp(), session=session, suppress_ragged_eofs=False) as sock:
        sock.sendall(build_request("/hello.txt", connection="close"))
        assert read_to_end(sock).endswith(b"hello\n")  # this fails without close_notify
        return sock.session, sock.session_reused


@pytest.mark.concurrent
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_sessions_resume_across_a_reload_and_close_cleanly(serve, version):
    server, context = serve(), create_client_context(version)
    session, _ = connect_and_request(server, context)
    server.ctl("reload")
    assert connect_and_request(server, context, session)[1]
    assert (server.get_stat("tls_handshakes"), server.get_stat("tls_resumptions")) == (2, 1)


def test_session_ticket_expires_with_its_key(serve):
    server, context = serve("tls.ticket_rotation=100ms"), create_client_context()
    session, _ = connect_and_request(server, context)
    time.sleep(0.25)
    assert not connect_and_request(server, context, session)[1]


@pytest.mark.parametrize(
    "options", ["-tls1_1 -cipher ALL@SECLEVEL=0", "-tls1_2 -cipher ECDHE-ECDSA-AES128-SHA", "-alpn smtp"]
)
def test_old_versions_weak_ciphers_and_other_protocols_are_refused(serve, options):
    server = serve()
    result = run_command(
        "openssl", "s_client", "-connect", f"127.0.0.1:{server.port}", *options.split(), input="", check=False
    )
    assert "alert" in result.stderr and server.get_stat("connections_closed.handshake_failed") == 1


def test_idle_connection_gets_close_notify_and_stalled_handshake_times_out(serve):
    server = serve("timeouts.idle=100ms", "timeouts.head=500ms")
    with create_client_context().wrap_socket(server.connect_tcp(), suppress_ragged_eofs=False) as sock:
        assert sock.recv(1) == b""
    with server.connect_tcp() as sock:
        sock.sendall(b"\x16\x03\x01\x02\x00\x01")
        assert sock.recv(1) == b""
    assert server.get_stat("connections_closed.head_timeout") == 1


def test_plain_http_on_the_tls_port_gets_a_clear_400(serve):
    response = get(serve().port, "/hello.txt")
    assert (response.status, response.body) == (400, b"400 Bad Request: this port takes HTTPS, so use https://\n")


def test_proxy_header_precedes_the_handshake(serve):
    server = serve("proxy.protocol=127.0.0.1:0", "allow=192.0.2.1")
    plain = server.connect_tcp()
    plain.sendall(b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n")
    with wrap_protocol("https", plain) as sock:
        sock.sendall(build_request("/hello.txt"))
        assert read_response(sock).status == 200


def test_handshakes_have_their_own_threads(serve):
    server = serve("stages.handshake.threads=1")
    server.get("/hello.txt")
    stage = server.get_stage("handshake")
    own_task_count = next(row for row in server.ctl("threads") if row["thread"] == "prws-handshake-0")["handshake"]
    assert stage["work"]["tasks"] == own_task_count >= 2


@pytest.mark.footprint
def test_large_files_stream_in_bounded_memory_through_the_file_stage(serve, root):
    write_files(root, {"big.bin": (content := random.randbytes(40 << 20))})
    server = serve()
    server.get("/hello.txt")
    before = server.get_memory_bytes()
    stalled = [server.connect(receive_buffer=4096) for _ in range(20)]
    for sock in stalled:
        sock.sendall(build_request("/big.bin"))
    assert server.get("/big.bin").body == content
    assert server.get_memory_bytes() - before < 8 << 20 and server.get_stat("fetches") >= 20


def test_sni_selects_a_certificate_for_each_site(serve_config, temp_directory):
    cert, key = create_certificate(temp_directory, "a.example", rsa=True)
    server = serve_config(f"""
        root = "root"
        sites.a = {{ root = "root", hosts = ["a.example", "*.a.example"], tls = {{ cert = "{cert}", key = "{key}" }} }}
        sites."b.example".root = "root"
    """)
    assert get_peer_certificate(server, "a.example") == get_peer_certificate(server, "x.A.example") == cert.read_text()
    assert (
        get_peer_certificate(server, "b.example")
        == get_peer_certificate(server)
        == (temp_directory / "localhost.crt").read_text()
    )


@pytest.mark.concurrent
def test_renewal_through_symlinks_is_loaded_only_when_complete(serve, temp_directory):
    (old, old_key), (new, new_key) = (
        create_certificate(temp_directory, "old"),
        create_certificate(temp_directory, "new", days=90),
    )
    replace_symlink(temp_directory / "live.crt", old)
    replace_symlink(temp_directory / "live.key", old_key)
    server = serve(
        f"tls.cert={temp_directory}/live.crt", f"tls.key={temp_directory}/live.key", "metrics.listen=127.0.0.1:0"
    )
    with server.connect() as existing_connection:
        write_files(temp_directory, {"truncated.crt": new.read_text() + old.read_text()[:200]})
        for target, problem in ((temp_directory / "truncated.crt", "complete certificates"), (new, "does not match")):
            replace_symlink(temp_directory / "live.crt", target)
            server.wait_for_log(problem)
            assert get_peer_certificate(server) == old.read_text() and problem in server.ctl("certs")[0]["problem"]
        assert "does not match" in server.get_command_error("reload")

        replace_symlink(temp_directory / "live.key", new_key)
        wait_until(lambda: get_peer_certificate(server) == new.read_text())
        existing_connection.sendall(build_request("/hello.txt"))
        assert read_response(existing_connection).status == 200
    assert [(row["names"], row["days_left"], row["problem"]) for row in server.ctl("certs")] == [("new", 89, "")]
    metrics = get(server.metrics_port, "/metrics").body.decode()
    assert (
        abs(
            float(re.search(r'expiry_timestamp_seconds{file=".*live.crt"} (\S+)', metrics)[1])
            - time.time()
            - 90 * 86400
        )
        < 600
    )


def test_kubernetes_secret_is_reloaded_on_each_update(serve, temp_directory):
    def publish_secret(version):
        (temp_directory / version).mkdir()
        cert, _ = create_certificate(temp_directory / version, "tls")
        replace_symlink(temp_directory / "..data", version)
        return cert.read_text()

    publish_secret("..1")
    for name in ("tls.crt", "tls.key"):
        replace_symlink(temp_directory / name, f"..data/{name}")
    server = serve(f"tls.cert={temp_directory}/tls.crt", f"tls.key={temp_directory}/tls.key")
    for version in ("..2", "..3"):
        text = publish_secret(version)
        wait_until(lambda: get_peer_certificate(server) == text)  # noqa: B023


def test_rsa_and_ecdsa_certificates_are_both_served_listed_and_renewed(serve, temp_directory):
    pairs = {kind: create_certificate(temp_directory, kind, rsa=kind == "RSA") for kind in ("RSA", "ECDSA")}
    certs, keys = (json.dumps([str(path) for path in paths]) for paths in zip(*pairs.values(), strict=True))
    server = serve(f"tls.cert={certs}", f"tls.key={keys}")

    def get_certificate(kind):
        context = create_client_context(ssl.TLSVersion.TLSv1_2)
        context.set_ciphers(f"ECDHE-{kind}-AES128-GCM-SHA256")
        with context.wrap_socket(server.connect_tcp()) as sock:
            return ssl.DER_cert_to_PEM_cert(sock.getpeercert(binary_form=True))

    def has_current_certificates():
        return all(get_certificate(kind) == cert.read_text() for kind, (cert, _) in pairs.items())

    assert has_current_certificates() and server.get("/hello.txt").status == 200
    assert sorted(row["names"] for row in server.ctl("certs")) == ["ECDSA", "RSA"]
    for kind in pairs:
        create_certificate(temp_directory, kind, rsa=kind == "RSA")
        wait_until(has_current_certificates)


def test_check_reports_invalid_certificate_lists(temp_directory, root):
    for name in ("a", "b"):
        create_certificate(temp_directory, name)
    for keys, expected_message in (('["a.key", "b.key"]', "one for each key type"), ('"a.key"', "one key for each")):
        config = f'root = "root"\n[tls]\nlisten = "127.0.0.1:0"\ncert = ["a.crt", "b.crt"]\nkey = {keys}'
        write_files(temp_directory, {"prws.toml": config})
        assert expected_message in get_failure_message("check", "-c", temp_directory / "prws.toml")


@pytest.mark.footprint
def test_reload_with_3000_certificates_succeeds_and_a_renewal_reads_only_its_pair(serve_config, temp_directory):
    pem = "".join(path.read_text() for path in create_certificate(temp_directory, "old"))
    write_files(temp_directory, {f"certs/{index}.pem": pem for index in range(3000)})
    server = serve_config('root = "root"')
    sites = "".join(f'sites.s{index} = {{ root = "root", tls.cert = "certs/{index}.pem" }}\n' for index in range(3000))
    write_files(temp_directory, {"prws.toml": f'root = "root"\n{sites}'})
    server.ctl("reload")
    assert len(server.ctl("certs")) == 3001

    def renew_and_count_bytes_read(index):
        def count_bytes_read():
            return int(re.search(r"rchar: (\d+)", Path(f"/proc/{server.pid}/io").read_text())[1])

        cert, key = create_certificate(temp_directory, "new")
        server.wait_until_idle()
        bytes_before = count_bytes_read()
        write_files(temp_directory, {f"certs/{index}.pem": cert.read_text() + key.read_text()})
        server.wait_for_log(f"renewed certificate {temp_directory}/certs/{index}.pem")
        server.wait_until_idle()
        assert get_peer_certificate(server, f"s{index}") == cert.read_text()
        return count_bytes_read() - bytes_before

    renew_and_count_bytes_read(999)  # the last in sorted order, so the check that follows a reload has ended
    assert renew_and_count_bytes_read(1500) < 100 * len(pem)


@pytest.mark.parametrize("protocol", ["http"])
def test_reload_that_enables_tls_asks_for_an_upgrade(serve_config, temp_directory):
    create_certificate(temp_directory)
    server = serve_config('root = "root"')
    tls_table = '[tls]\nlisten = "127.0.0.1:0"\ncert = "localhost.crt"\nkey = "localhost.key"'
    write_files(temp_directory, {"prws.toml": f'root = "root"\n{tls_table}'})
    assert "adding tls.listen needs an upgrade" in server.get_command_error("reload")
    assert server.get("/hello.txt").status == 200
    server.upgrade()
    server.wait_for_log("listening on https://")


def test_system_minimum_of_tls_1_3_is_kept(serve, temp_directory):
    sections = "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = defaults\n[defaults]\n"
    write_files(temp_directory, {"openssl.cnf": f"{sections}MinProtocol = TLSv1.3\n"})
    server = serve(env={"OPENSSL_CONF": str(temp_directory / "openssl.cnf")})
    connect_and_request(server, create_client_context(ssl.TLSVersion.TLSv1_3))
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        connect_and_request(server, create_client_context(ssl.TLSVersion.TLSv1_2))


def test_check_reports_certificate_errors(temp_directory, root):
    def run_check(cert, key, *extra_settings):
        settings = [f"root={root}", "tls.listen=127.0.0.1:0", f"tls.cert={cert}", f"tls.key={key}", *extra_settings]
        return get_failure_message("check", *(f"--set={setting}" for setting in settings))

    assert f"{temp_directory}/stale.crt: the certificate expired on" in run_check(
        *create_certificate(temp_directory, "stale", days=-1)
    )
    cert, key = create_certificate(temp_directory)
    assert "private key" in run_check(cert, cert) and "complete certificates" in run_check(key, key)
    key.chmod(0)
    assert f"{key}: Permission denied" in run_check(cert, key, *["user=nobody"] * (os.geteuid() == 0))
    assert "needs a tls.listen" in run_check(cert, key, "tls.listen=[]")


def test_https_redirect_and_hsts(serve, root, temp_directory):
    write_files(root, {".well-known/acme-challenge/token": "proof"})
    run_command("htpasswd", "-cbB", temp_directory / "users", "ann", "secret")
    port = find_free_port()
    server = serve(
        f"tls.listen=127.0.0.1:{port}",
        "https_redirect=true",
        "hsts=true",
        f'paths."/in".auth.file={temp_directory}/users',
    )
    for target in ("/a%20b?c=d", "/in/"):
        response = get(server.plain_port, target, host="a.example:80")
        assert (response.status, response.headers["Location"]) == (301, f"https://a.example:{port}{target}")
        assert "Strict-Transport-Security" not in response.headers
    assert get(server.plain_port, "/.well-known/acme-challenge/token").body == b"proof"
    for target, status in (("/hello.txt", 200), ("/absent", 404)):
        response = server.get(target)
        assert (response.status, response.headers["Strict-Transport-Security"]) == (status, "max-age=31536000")
    server.ctl("set https_redirect 443")
    assert get(server.plain_port, "/").headers["Location"] == "https://localhost/"


@pytest.mark.parametrize("option, version", [("--http1.1", "1.1"), ("--http2", "2")])
def test_curl_verifies_and_downloads(serve, root, temp_directory, option, version):
    write_files(root, {"big.bin": (content := random.randbytes(12 << 20))})
    arguments = ["--cacert", temp_directory / "localhost.crt", "-o", temp_directory / "out", "-w", "%{http_version}"]
    assert run_command("curl", "-sS", option, *arguments, f"https://localhost:{serve().port}/big.bin").stdout == version
    assert (temp_directory / "out").read_bytes() == content


def test_httperf_works_with_small_records(serve, root):
    write_files(root, {"a.bin": bytes(30_000)})
    arguments = (
        f"--ssl --server 127.0.0.1 --port {serve('tls.record_size=8KiB').port} --uri /a.bin --num-conns 5 --num-calls 4"
    )
    output = run_command("httperf", *arguments.split(), "--timeout", "20").stdout
    assert "2xx=20" in output and "Errors: total 0" in output


@pytest.mark.full
def test_testssl_finds_nothing_above_low_but_the_test_certificate(serve, temp_directory):
    server = serve("hsts=true")
    checks = ["--protocols", "--std", "--fs", "--server-preference", "--vulnerable", "--headers"]
    options = [
        "--quiet",
        "--nodns",
        "none",
        "--warnings",
        "off",
        "--severity",
        "MEDIUM",
        "--jsonfile",
        temp_directory / "found.json",
    ]
    result = run_command(
        "testssl", *checks, *options, f"127.0.0.1:{server.port}", check=False, stdin=subprocess.DEVNULL
    )
    assert "Heartbleed" in result.stdout
    assert [
        item
        for item in json.loads((temp_directory / "found.json").read_text())
        if item["severity"] not in ("WARN", "INFO")
    ] == []
