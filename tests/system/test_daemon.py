"""Starting, reloading, upgrading and stopping."""

import contextlib
import os
import pwd
import resource
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import (
    PRWS,
    build_request,
    find_free_port,
    get,
    get_failure_message,
    is_running,
    over_every_protocol,
    read_response,
    run_prws,
    start_stalled_download,
    wait_until,
    write_files,
)

DOWNLOAD_SIZE = 64 << 20
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@contextlib.contextmanager
def start_daemon(temp_directory, config):
    write_files(temp_directory, {"prws.toml": config})
    environment = os.environ | {"RUNTIME_DIRECTORY": str(temp_directory)}
    run_prws("run", "-c", temp_directory / "prws.toml", "--daemon", env=environment)
    try:
        yield environment
    finally:
        run_prws("ctl", "stop", env=environment)


def refuses_connections(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) != 0


def test_the_daemon_listens_on_return_and_holds_its_pid_file(temp_directory, root):
    port = find_free_port()
    with start_daemon(
        temp_directory, f'root = "root"\nlisten = "127.0.0.1:{port}"\nlog.errors = "errors.log"'
    ) as environment:
        assert get(port, "/hello.txt").status == 200
        pid = int((temp_directory / "prws.pid").read_text())
        assert os.getsid(pid) == pid
        second = ["run", "-c", temp_directory / "prws.toml", "--daemon", "--set", "listen=127.0.0.1:0"]
        assert f"process {pid} holds" in get_failure_message(*second, env=environment)

        run_prws("ctl", "upgrade", env=environment)
        new_pid = int((temp_directory / "prws.pid").read_text())
        wait_until(lambda: not is_running(pid))
        assert f"process {new_pid} holds" in get_failure_message(*second, env=environment)
    assert (
        refuses_connections(port)
        and not (temp_directory / "prws.pid").exists()
        and not (temp_directory / "admin.sock").exists()
    )
    assert "stopped" in (temp_directory / "errors.log").read_text()


def test_daemon_startup_failure_is_reported_in_the_foreground(temp_directory, root):
    environment = os.environ | {"RUNTIME_DIRECTORY": str(temp_directory)}
    words = ["run", "--daemon", "--set", f"root={root}", "--set", "listen=127.0.0.1:0"]
    assert "cannot open the log" in get_failure_message(*words, "--set", "log.access=/absent/log", env=environment)
    assert not (temp_directory / "admin.sock").exists() and not (temp_directory / "prws.pid").exists()


def test_stale_files_after_sigkill_do_not_prevent_startup(temp_directory, root):
    config = f'root = "root"\nlisten = "127.0.0.1:{find_free_port()}"'
    with start_daemon(temp_directory, config) as environment:
        pid = int((temp_directory / "prws.pid").read_text())
        os.kill(pid, signal.SIGKILL)
        wait_until(
            lambda: (
                not Path(f"/proc/{pid}/task").exists()
                or os.listdir(f"/proc/{pid}/task") == [str(pid)]
                and not is_running(pid)
            )
        )
        run_prws("run", "-c", temp_directory / "prws.toml", "--daemon", env=environment)
        assert int((temp_directory / "prws.pid").read_text()) != pid and not (temp_directory / "admin-2.sock").exists()


@as_root
def test_privileges_are_dropped_permanently(serve_config, root):
    write_files(root, {"private.txt": "secret"})
    (root / "private.txt").chmod(0o640)
    server, user = serve_config('root = "root"\nuser = "nobody"'), pwd.getpwnam("nobody")
    for status in Path(f"/proc/{server.pid}/task").glob("*/status"):
        text = status.read_text()
        assert "Uid:" + f"\t{user.pw_uid}" * 4 in text and f"Groups:\t{user.pw_gid} \n" in text
    assert (server.get("/hello.txt").status, server.get("/private.txt").status) == (200, 403)
    server.ctl("reload")


@as_root
@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize("closed", ["prws.toml", "root"])
def test_path_unreadable_after_dropping_privileges_fails_at_startup(temp_directory, root, command, closed):
    write_files(
        temp_directory, {"prws.toml": 'root = "root"\nuser = "nobody"\nlisten = "127.0.0.1:0"\nadmin.socket = "off"'}
    )
    (temp_directory / closed).chmod(0o700)
    assert "Permission denied (as user nobody)" in get_failure_message(command, "-c", temp_directory / "prws.toml")


def test_the_descriptor_limit_is_raised_and_connections_fit_in_it(serve):
    server = serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512)))
    assert resource.prlimit(server.pid, resource.RLIMIT_NOFILE) == (512, 512)
    open_connections, statuses = [], set()
    for _ in range(600):
        open_connections.append(server.connect())
        open_connections[-1].sendall(build_request("/hello.txt"))
        statuses.add(status := read_response(open_connections[-1]).status)
        if status == 503:
            open_connections.pop().close()
    assert statuses <= {200, 503} and 256 < server.get_stat("connections") < 400


@pytest.mark.parametrize("protocol", ["http", "https"])
def test_sigterm_finishes_responses_and_closes_idle_connections(serve, root):
    server = serve()
    with (
        start_stalled_download(server, root, DOWNLOAD_SIZE) as download,
        server.connect() as idle,
        server.connect() as active,
    ):
        for sock in (idle, active):
            sock.sendall(build_request("/hello.txt"))
            read_response(sock)
        server.process.terminate()
        wait_until(lambda: refuses_connections(server.port))
        active.sendall(build_request("/hello.txt"))
        assert read_response(active).headers["Connection"] == "close"
        assert idle.recv(1) == b""
        assert len(read_response(download).body) == DOWNLOAD_SIZE
    assert server.process.wait(30) == 0


@pytest.mark.parametrize("setting", ["accept.eager_read=true", "accept.eager_read=false", "pipeline.blocks=1"])
def test_sigterm_serves_connections_in_the_listen_backlog(serve, setting):
    server = serve(setting, "accept.limit=1")
    server.suspend()
    connections = [server.send("/hello.txt") for _ in range(20)]
    server.process.terminate()
    os.kill(server.pid, signal.SIGCONT)
    assert {read_response(sock).body for sock in connections} == {b"hello\n"}
    for sock in connections:
        sock.close()
    assert server.process.wait(30) == 0


@pytest.mark.parametrize("ended_by", ["the deadline", "a second TERM"])
def test_drain_is_bounded(serve, root, ended_by):
    server = serve(f"timeouts.drain={'200ms' if ended_by == 'the deadline' else '1h'}")
    with start_stalled_download(server, root, DOWNLOAD_SIZE):
        server.process.terminate()
        server.wait_for_log("no longer accepting")
        if ended_by == "a second TERM":
            server.process.terminate()
        assert server.process.wait(30) == 0
    assert "closing 1 unfinished" in server.read_log()


def test_drain_fails_readiness_while_it_still_serves(serve):
    server = serve("metrics.listen=127.0.0.1:0", "timeouts.drain_notice=1h")
    assert get(server.metrics_port, "/ready").status == 200
    server.ctl("drain")
    assert [get(server.metrics_port, path).status for path in ("/ready", "/live")] == [503, 200]
    assert server.get("/hello.txt").status == 200
    run_prws("ctl", "--admin", server.admin, "stop")
    assert refuses_connections(server.port)
    server.process.wait(30)


@over_every_protocol
def test_reload_is_atomic_and_keeps_connections(serve_config, temp_directory):
    server = serve_config('root = "root"\nheaders.X-Version = "1"')
    with server.connect() as sock:

        def get_version_header():
            sock.sendall(build_request("/hello.txt"))
            return read_response(sock).headers["X-Version"]

        assert get_version_header() == "1"
        for invalid_setting, words in [
            ("accept.limit = -1", "prws.toml:3"),
            ('log.access = "absent/log"', "cannot open"),
        ]:
            write_files(temp_directory, {"prws.toml": f'root = "root"\nheaders.X-Version = "2"\n{invalid_setting}'})
            assert words in server.get_command_error("reload")
            assert get_version_header() == "1"
        server.wait_for_log("reload failed")

        write_files(temp_directory, {"prws.toml": 'root = "root"\nheaders.X-Version = "3"\naccept.backlog = 9'})
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("a restart is needed for: accept.backlog")
        assert get_version_header() == "3" and server.get_setting("accept.backlog") == "4096"


@pytest.mark.parametrize("command", ["reload", "upgrade"])
def test_live_change_persists_unless_the_file_changes_that_key(serve_config, temp_directory, command):
    server = serve_config('root = "root"\naccept.limit = 1\ntimeouts.idle = "1m"')
    for change in ("accept.limit 2", "timeouts.idle 2m", "stages.file.threads 3"):
        server.ctl(f"set {change}")
    write_files(temp_directory, {"prws.toml": 'root = "root"\naccept.limit = 1\ntimeouts.idle = "3m"'})
    server.upgrade() if command == "upgrade" else server.ctl(command)
    assert [server.get_setting(key) for key in ("accept.limit", "timeouts.idle")] == ["2", '"3m"']
    assert server.get_stage("file")["threads"] == 3


def test_an_upgrade_runs_the_new_binary_while_the_old_finishes(launch, temp_directory, root):
    shutil.copy(PRWS, temp_directory / "prws")
    server = launch(temp_directory / "prws", "serve", root, "--listen", "127.0.0.1:0").wait_until_listening()
    with start_stalled_download(server, root, DOWNLOAD_SIZE) as download:
        (temp_directory / "prws").unlink()
        shutil.copy(PRWS, temp_directory / "prws")
        old = server.upgrade()
        assert os.readlink(f"/proc/{server.pid}/exe") == str(temp_directory / "prws")
        assert server.get("/hello.txt").status == 200 and is_running(old)
        assert len(read_response(download).body) == DOWNLOAD_SIZE
    assert server.process.wait(30) == 0 and server.admin.exists()


def test_failed_upgrade_keeps_the_old_server_running(serve_config, temp_directory):
    server = serve_config('root = "root"\npid_file = "prws.pid"')
    assert "No such file" in server.get_command_error("upgrade /absent")
    assert "exit status 1" in server.get_command_error("upgrade /bin/false")
    write_files(temp_directory, {"prws.toml": 'root = "root"\npid_file = "prws.pid"\nlog.access = "absent/log"'})
    assert "cannot open the log" in server.get_command_error("upgrade")
    assert server.get_stat("pid") == server.pid == int((temp_directory / "prws.pid").read_text())
    assert server.get("/hello.txt").status == 200


def test_systemd_is_notified_of_readiness_new_pid_and_stop(serve, temp_directory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(temp_directory / "notify"))
        systemd.settimeout(30)
        server = serve(env={"NOTIFY_SOCKET": str(temp_directory / "notify")})
        assert systemd.recv(100) == b"READY=1"
        server.upgrade()
        assert {systemd.recv(100), systemd.recv(100)} == {b"READY=1", f"MAINPID={server.pid}".encode()}
        server.ctl("stop")
        assert systemd.recv(100) == b"STOPPING=1"
        wait_until(lambda: not is_running(server.pid))


@pytest.mark.full
def test_socket_activation_and_an_upgrade_after_it(launch, root):
    port = find_free_port()
    activate = ["systemd-socket-activate", "-l", f"127.0.0.1:{port}", "-E", "RUNTIME_DIRECTORY"]
    server = launch(*activate, PRWS, "run", "--set", f"root={root}", stdin=subprocess.DEVNULL)
    server.wait_for_log("Listening on")
    assert get(port, "/hello.txt").body == b"hello\n"
    assert server.wait_until_listening().port == port
    server.upgrade()
    server.process.wait(30)
    assert get(port, "/hello.txt").body == b"hello\n"
