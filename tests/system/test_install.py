"""The installed tree and the .deb, made from the build under test, and the PGO training script."""

import errno
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import PROJECT_ROOT, PRWS, deny_syscall, run_command, wait_until, write_files

# Serial, so that one process packages the build once, while test_bench.py is not reconfiguring it.
pytestmark = [pytest.mark.full, pytest.mark.serial]

BUILD_DIRECTORY = Path(PRWS).resolve().parent


@pytest.fixture(scope="module")
def installed():
    """A directory with the tree from `cmake --install` in plain/, and the packages' trees in deb/ and dbgsym/."""
    cmake_cache = (BUILD_DIRECTORY / "CMakeCache.txt").read_text()
    assert "CMAKE_INSTALL_PREFIX:PATH=/usr\n" in cmake_cache, "the build needs -DCMAKE_INSTALL_PREFIX=/usr"
    with tempfile.TemporaryDirectory(prefix="install-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        run_command("cpack", "--config", BUILD_DIRECTORY / "CPackConfig.cmake", "-B", directory, cwd=directory)
        package = shutil.move(next(directory.glob("prws_*.deb")), directory / "prws.deb")
        run_command("dpkg-deb", "--raw-extract", package, directory / "deb")
        run_command("dpkg-deb", "--extract", next(directory.glob("prws-dbgsym_*.ddeb")), directory / "dbgsym")
        write_files(directory, {"plain/etc/prws/prws.toml": "# edited\n"})
        run_command("cmake", "--install", BUILD_DIRECTORY, env=os.environ | {"DESTDIR": str(directory / "plain")})
        yield directory


@pytest.mark.parametrize("tree", ["deb", "plain"])
def test_installed_files_contain_no_source_or_build_path(installed, tree):
    """So they work without the checkout, and do not depend on where they were built."""
    files = [path for path in (installed / tree).rglob("*") if path.is_file()]
    assert installed / tree / "usr/bin/prws" in files
    for path in files:
        assert not path.is_symlink(), path
        for directory in (PROJECT_ROOT, BUILD_DIRECTORY):
            assert bytes(directory) not in path.read_bytes(), f"{path} contains {directory}"


def test_packaged_binary_is_hardened_and_its_debug_symbols_are_separate(installed):
    elf_report = run_command("readelf", "--wide", "--all", installed / "deb/usr/bin/prws").stdout
    assert "BIND_NOW" in elf_report and "Position-Independent Executable" in elf_report
    assert "__stack_chk_fail" in elf_report and re.search(r"__\w+_chk@", elf_report)
    assert ".debug_line" not in elf_report
    build_id = re.search(r"Build ID: (\w+)", elf_report)[1]
    debug_file = installed / f"dbgsym/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    assert ".debug_line" in run_command("readelf", "--wide", "--sections", debug_file).stdout


@pytest.mark.parametrize("tree", ["deb", "plain"])
def test_installed_tree_serves_files_and_proxies(installed, launch, serve, root, temp_directory, tree):
    backend = serve(root=write_files(temp_directory / "backend", {"api/name": "backend"}))
    config = ["-c", installed / "deb/etc/prws/prws.toml", "--set", "listen=127.0.0.1:0", "--set", f"root={root}"]
    config += ["--set", f'paths."/api".upstream.url={backend.url}']
    server = launch(installed / tree / "usr/bin/prws", "run", *config, cwd="/").wait_until_listening()
    assert server.get("/hello.txt").body == b"hello\n"
    assert server.get("/api/name").body == b"backend"


def test_package_has_no_lintian_errors(installed):
    result = run_command(
        "lintian", "--fail-on", "error", "--no-cfg", "--allow-root", installed / "prws.deb", check=False
    )
    assert (result.returncode, re.findall(r"^E: .*", result.stdout, re.M)) == (0, []), result.stderr
    assert (installed / "deb/usr/share/doc/prws/copyright").read_text() == (PROJECT_ROOT / "LICENSE").read_text()


def test_install_preserves_an_edited_config(installed):
    assert (installed / "plain/etc/prws/prws.toml").read_text() == "# edited\n"
    for path in (installed / "deb/DEBIAN/conffiles").read_text().split():
        assert (installed / f"deb{path}").is_file()
    assert "/file5k.html" in run_command(installed / "deb/usr/bin/prws-webstone", "list").stdout
    assert "liburing2" in run_command("dpkg-deb", "--field", installed / "prws.deb", "Depends").stdout


def test_the_units_verify_and_are_hardened(installed, temp_directory):
    units = installed / "deb/usr/lib/systemd/system"
    text = (units / "prws.service").read_text()
    assert "User=www-data" in text
    write_files(temp_directory, {"prws.service": text.replace("=/usr/bin", f"={installed}/deb/usr/bin")})
    shutil.copy(units / "prws.socket", temp_directory)
    environment = os.environ | {"MANPATH": str(installed / "deb/usr/share/man")}
    assert (
        run_command(
            "systemd-analyze",
            "verify",
            temp_directory / "prws.service",
            temp_directory / "prws.socket",
            env=environment,
        ).stderr
        == ""
    )
    assert (
        "OK"
        in run_command(
            "systemd-analyze", "security", "--offline=true", "--threshold=25", temp_directory / "prws.service"
        ).stdout
    )


def test_logrotate_rotates_and_the_server_reopens(installed, serve, temp_directory):
    (temp_directory / "logs").mkdir()
    server = serve("--access-log", temp_directory / "logs/access.log")
    server.get("/hello.txt")
    wait_until((temp_directory / "logs/access.log").read_text)
    config = (installed / "deb/etc/logrotate.d/prws").read_text().replace("su www-data www-data", "")
    config = config.replace("/var/log/prws", f"{temp_directory}/logs").replace(
        "/run/prws", str(server.runtime_directory)
    )
    write_files(temp_directory, {"logrotate.conf": config})
    environment = os.environ | {"PATH": f"{installed}/deb/usr/bin:{os.environ['PATH']}"}
    run_command(
        "/usr/sbin/logrotate",
        "--force",
        "--state",
        temp_directory / "state",
        temp_directory / "logrotate.conf",
        env=environment,
    )
    server.get("/index.html")
    assert "/index.html" in wait_until((temp_directory / "logs/access.log").read_text)
    assert "/hello.txt" in (temp_directory / "logs/access.log.1").read_text()


@pytest.mark.parametrize("program, expected_text", [("prws", "prws explain"), ("prws-webstone", "generate")])
def test_the_man_page_renders(installed, program, expected_text):
    result = run_command("man", "--warnings", "-l", installed / f"deb/usr/share/man/man1/{program}.1.gz")
    assert expected_text in result.stdout and result.stderr == ""


@pytest.mark.parametrize(
    "command_line, expected",
    [
        ("ex", "explain"),
        ("serve --sp", "--spa"),
        ("ctl upg", "upgrade"),
        ("ctl set stages.file.t", "stages.file.threads"),
    ],
)
def test_bash_completes(installed, command_line, expected):
    script = f"""source {installed}/deb/usr/share/bash-completion/completions/prws
        COMP_WORDS=({installed}/deb/usr/bin/prws {command_line}) COMP_CWORD={len(command_line.split())}
        _prws "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}" """
    assert run_command("bash", "-c", script).stdout == expected + "\n"


def test_training_succeeds_when_io_uring_is_denied():
    result = run_command(PROJECT_ROOT / "scripts/train", PRWS, preexec_fn=deny_syscall("io_uring_setup", errno.EPERM))
    assert result.stderr == ""


def test_failed_training_explains_how_to_build_without_a_profile():
    result = run_command(PROJECT_ROOT / "scripts/train", "false", check=False)
    assert result.returncode == 1 and "cmake --preset release" in result.stderr
