"""Service managers, containers, restricted kernels and resource limits."""

import errno
import os
import re
import resource
import socket
import subprocess

import pytest
import seccomp
from harness import (
    PROJECT_ROOT,
    PRWS,
    TIMEOUT_SECONDS,
    as_nobody,
    create_certificate,
    get,
    get_failure_message,
    is_running,
    over_every_protocol,
    run_command,
    run_wrk,
    wait_until,
    write_files,
)

MIB = 1 << 20


def list_urls(server):
    return re.findall(r"listening on (\S+)", server.read_log())


def upgrade_and_wait(server):
    """Until it exits, the old process may answer an HTTP/2 connection with a GOAWAY, which this client cannot retry."""
    old_pid = server.upgrade()
    wait_until(lambda: not is_running(old_pid), "the old process to exit")


def build_activated_command(*arguments):
    """Returns a command that passes its standard input to prws as systemd passes a listener."""
    return ["sh", "-c", 'exec 3<&0 </dev/null; LISTEN_FDS=1 LISTEN_PID=$$ exec "$@"', "sh", PRWS, *arguments]


@pytest.fixture
def tls_settings(temp_directory):
    cert, key = create_certificate(temp_directory)
    return [f"--set=tls.cert={cert}", f"--set=tls.key={key}"]


@pytest.fixture
def activated_socket():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.mark.parametrize("protocol", ["https", "h2"])
def test_tls_listen_is_bound_beside_an_activated_socket_and_survives_upgrades(
    launch, root, listeners, activated_socket
):
    command = build_activated_command("serve", root, *listeners)
    server = launch(*command, stdin=activated_socket).wait_until_listening()
    assert server.plain_port == activated_socket.getsockname()[1]
    for generation in range(1, 4):
        assert server.get("/hello.txt").status == get(server.plain_port, "/hello.txt").status == 200
        wait_until(lambda: server.read_log().count("admin socket at") == generation)  # noqa: B023
        assert list_urls(server) == [f"http://127.0.0.1:{server.plain_port}/", f"{server.url}/"] * generation
        upgrade_and_wait(server)


def test_activated_socket_on_the_tls_port_serves_tls(launch, root, tls_settings, activated_socket):
    port = activated_socket.getsockname()[1]
    settings = [*tls_settings, f"--set=tls.listen=127.0.0.1:{port}", "--set=listen=127.0.0.1:0"]
    server = launch(*build_activated_command("serve", root, *settings), stdin=activated_socket)
    server.wait_for_log("admin socket at")
    assert get(port, "/hello.txt", protocol="https").status == 200
    assert list_urls(server) == [f"https://127.0.0.1:{port}/"]
    assert "warning: skipping 127.0.0.1:0 (listen)" in server.read_log()


def test_start_fails_if_tls_listen_cannot_be_bound_beside_an_activated_socket(root, tls_settings, activated_socket):
    with socket.create_server(("127.0.0.1", 0)) as occupied:
        address = f"127.0.0.1:{occupied.getsockname()[1]}"
        settings = [*tls_settings, f"--set=tls.listen={address}", "--set=admin.socket=off"]
        result = run_command(*build_activated_command("serve", root, *settings), stdin=activated_socket, check=False)
    assert result.returncode == 1 and f"cannot listen on {address} (tls.listen)" in result.stderr


def deny_ipv6_sockets():
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.add_rule(seccomp.ERRNO(errno.EAFNOSUPPORT), "socket", seccomp.Arg(0, seccomp.EQ, socket.AF_INET6))
    rules.load()


@pytest.mark.parametrize("protocol", ["https", "h2"])
def test_kernel_without_ipv6_serves_ipv4_with_a_warning(serve):
    keys = ("listen", "tls.listen", "metrics.listen")
    server = serve(*(f'{key}=["[::]:0", "127.0.0.1:0"]' for key in keys), preexec_fn=deny_ipv6_sockets)
    for key in keys:
        assert f"warning: IPv6 is not available: skipping [::]:0 ({key})" in server.read_log()
    for _ in range(2):
        assert server.get("/hello.txt").status == get(server.plain_port, "/hello.txt").status == 200
        assert get(server.metrics_port, "/live").status == 200
        upgrade_and_wait(server)


def test_kernel_without_ipv6_fails_the_start_if_only_ipv6_is_configured(root):
    message = get_failure_message("serve", root, "--listen", "[::1]:0", preexec_fn=deny_ipv6_sockets)
    assert "cannot listen on [::1]:0 (listen): the kernel does not support" in message


@pytest.mark.parametrize(
    "settings, options",
    [([], {"preexec_fn": deny_ipv6_sockets}), (['--set=listen=["127.0.0.1:80", "[::1]:80"]'], {})],
    ids=["packaged config without IPv6", "IPv6 loopback disabled"],
)
def test_port_80_is_served_in_a_network_namespace_without_ipv6(launch, root, settings, options):
    setup = 'echo 1 > /proc/sys/net/ipv6/conf/lo/disable_ipv6; ip link set lo up && exec "$@"'
    command = [PRWS, "run", "-c", PROJECT_ROOT / "conf/prws.toml", f"--set=root={root}", *settings]
    server = launch("unshare", "--net", "sh", "-c", setup, "sh", *command, **options).wait_until_listening()
    assert "IPv6 is not available" in server.read_log()
    curl = run_command("nsenter", "--net", "--target", server.pid, "curl", "-sS", "http://127.0.0.1/hello.txt")
    assert curl.stdout == "hello\n"


@pytest.mark.parametrize("destination", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/dev/fd/{fd}", "{symlink}"])
@pytest.mark.parametrize("kind", ["socket", "pipe of root"])
def test_logs_are_written_to_an_inherited_descriptor(launch, root, temp_directory, destination, kind):
    read_end, write_end = os.pipe() if kind == "pipe of root" else (end.detach() for end in socket.socketpair())
    (temp_directory / "access.log").symlink_to("/dev/stdout")
    destination = destination.format(fd=write_end, symlink=temp_directory / "access.log")
    command = [PRWS, "serve", root, "--listen=127.0.0.1:0", "--access-log", destination, "--set=log.errors=/dev/stderr"]
    server = launch(*command, stdout=write_end, stderr=write_end, pass_fds=[write_end], **as_nobody())
    os.close(write_end)
    with open(read_end) as output:
        port = next(match[1] for line in output if (match := re.search(r"listening on \S+:(\d+)/", line)))
        server.ctl("reopen")
        assert get(int(port), "/hello.txt").status == 200
        server.ctl("stop")
        assert '"GET /hello.txt HTTP/1.1" 200' in output.read()
    server.process.wait(TIMEOUT_SECONDS)


def test_log_is_never_written_to_a_descriptor_that_the_server_opened(serve):
    server = serve()
    for fd in range(3, 12):
        assert "not an inherited, writable descriptor" in server.get_command_error(f"set log.access /dev/fd/{fd}")


def test_full_nonblocking_stdout_drops_no_line(serve):
    read_end, write_end = os.pipe2(os.O_CLOEXEC)
    os.set_blocking(write_end, False)
    server = serve("log.access=stdout", stdout=write_end)
    os.close(write_end)
    for _ in range(100):
        server.get("/hello.txt", user_agent="a" * 2000)
    server.ctl("stop")
    with open(read_end) as output:
        assert len(output.readlines()) == 100
    server.process.wait(TIMEOUT_SECONDS)


def test_logrotate_reopens_the_logs_through_a_custom_admin_socket(serve_config, temp_directory):
    write_files(temp_directory, {"logs/access.log": "", "bin/systemctl": "#!/bin/sh\nexit 3\n"})
    (temp_directory / "bin/systemctl").chmod(0o755)
    (temp_directory / "bin/prws").symlink_to(PRWS)
    server = serve_config('root = "root"\nadmin.socket = "custom.sock"\nlog.access = "logs/access.log"')
    server.admin = temp_directory / "custom.sock"
    server.get("/hello.txt")
    wait_until((temp_directory / "logs/access.log").read_text)

    config = (PROJECT_ROOT / "packaging/logrotate").read_text().replace("su www-data www-data", "")
    for installed_path, test_path in {"/var/log/prws": "logs", "/run/prws": "run", "/etc/prws": "."}.items():
        config = config.replace(installed_path, str(temp_directory / test_path))
    write_files(temp_directory, {"logrotate.conf": config})
    command = ["/usr/sbin/logrotate", "--force", "--state", "state", "logrotate.conf"]
    run_command(*command, cwd=temp_directory, env=os.environ | {"PATH": f"{temp_directory}/bin:{os.environ['PATH']}"})
    server.get("/index.html")
    assert "/index.html" in wait_until((temp_directory / "logs/access.log").read_text)


def test_unit_waits_for_network_file_systems():
    assert re.search(r"^After=.*\bremote-fs\.target", (PROJECT_ROOT / "packaging/prws.service.in").read_text(), re.M)


def mock_cgroup_file(name, value):
    """Returns a command prefix that replaces the cgroup tree with one file, in a private mount namespace."""
    setup = f'mount -t tmpfs none /sys/fs/cgroup && echo {value} > /sys/fs/cgroup/{name} && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", setup, "sh"]


def test_memory_high_limits_the_default_cache_size(launch, root, listeners):
    server = launch(*mock_cgroup_file("memory.high", 128 * MIB), PRWS, "serve", root, *listeners)
    assert server.wait_until_listening().ctl("cache")["max_bytes"] <= 32 * MIB


@pytest.mark.footprint
def test_blocked_access_log_uses_a_sixteenth_of_the_memory_limit(launch, root, listeners, temp_directory):
    os.mkfifo(temp_directory / "fifo")
    reader = os.open(temp_directory / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    command = [PRWS, "serve", root, *listeners, "--access-log", temp_directory / "fifo"]
    server = launch(*mock_cgroup_file("memory.max", 128 * MIB), *command).wait_until_listening()
    before = server.get_memory_bytes()
    with run_wrk(server.url + "/hello.txt", "-H", "User-Agent: " + "a" * 4000):
        wait_until(lambda: server.get_stat("log_lines_dropped") > 2000)
    assert server.get_memory_bytes() - before < 14 * MIB
    os.close(reader)


@pytest.mark.footprint
@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["RLIMIT_AS", "RLIMIT_DATA"])
@over_every_protocol
def test_threads_and_logs_leave_room_in_1_gib_of_address_space(serve, root, limit):
    write_files(root, {f"{number}.txt": f"{number}\n" for number in range(100)})
    server = serve("log.access=/dev/null", preexec_fn=lambda: resource.setrlimit(limit, (1024 * MIB,) * 2))
    assert server.ctl("cache")["max_bytes"] <= 128 * MIB
    server.ctl("set stages.file.threads 64")  # the most that "auto" starts
    for number in range(100):
        assert server.get(f"/{number}.txt").body == b"%d\n" % number
    assert server.get_memory_bytes("VmPeak" if limit == resource.RLIMIT_AS else "VmData") < 400 * MIB


@pytest.mark.footprint
def test_io_uring_is_recreated_after_a_failed_submission(serve, temp_directory):
    server = serve("stages.read.threads=1")
    trace = temp_directory / "trace"
    inject = ["-e", "trace=io_uring_enter", "-e", "inject=io_uring_enter:error=EAGAIN:when=1"]

    def has_recovered():
        """True if a thread's submission has succeeded after its injected failure."""
        return re.search(r"^(\d+) .*INJECTED\)\n(.*\n)*?\1 .* = [1-9]\d*\n", trace.read_text(), re.M)

    with subprocess.Popen(
        ["strace", "-f", "-p", str(server.pid), "-o", trace, *inject], stderr=subprocess.PIPE
    ) as tracer:
        try:
            tracer.stderr.readline()
            with run_wrk(server.url + "/hello.txt"):
                wait_until(has_recovered, "a submission on the thread whose ring failed")
        finally:
            tracer.terminate()
    server.wait_for_log("io_uring failed (Resource temporarily unavailable)")
