"""Config validation and startup error messages."""

import os
import shutil
import socket
import subprocess
import tomllib

import pytest
from harness import PROJECT_ROOT, PRWS, create_certificate, get_failure_message, run_command, run_prws, write_files

V1_CONFIG_DIRECTORY = PROJECT_ROOT / "tests/fixtures/v1/config"


@pytest.mark.parametrize(
    "text, expected_texts",
    [
        ('root = "root"\n[timeouts]\nhaed = "1s"', ["prws.toml:3", 'did you mean "timeouts.head"']),
        ('Root = "root"', ["prws.toml:1", 'did you mean "root"']),
        ('root = "root"\nhandoff = "wake"', ["prws.toml:2", 'did you mean "pipeline.handoff"']),
        ('[log]\nlevel = "info"\nroot = "root"', ["prws.toml:3", "above the first [table]"]),
        ('root = "root"\n\ntimeouts.idle = 75', ["prws.toml:3", "with a unit", '"75"']),
        ('root = "root"\ntimeouts.idle = 75s', ["prws.toml:2", "quotes"]),
        ('root = "root"\npipeline.handoff = "cary"', ["prws.toml:2", '"carry" or "wake"']),
        ('root = "root"\nstages.lookup.threads = 2', ["prws.toml:2", "without a lock"]),
        ('root = "root"\ncache.max_bytes = "1 parsec"\nlisten = "80"', ["prws.toml:2", "prws.toml:3", "0.0.0.0:80"]),
        ('root = "root"\n[paths."/a"]\nlsit = true', ["prws.toml:3", 'did you mean "paths."/a".list"']),
        ('root = "root"\n[paths."/a"]\nroot = "root"', ["prws.toml:3", "whole site"]),
        ('root = "root"\nheaders.X-A = "a\\r\\nX-B: b"', ["prws.toml:2", "one line"]),
        ('root = "root"\nheaders.content-length = "1"', ["prws.toml:2", "does not compute"]),
        ('[[sites]]\nroot = "root"', ["prws.toml:1", "single brackets"]),
        ('[sites.a]\nroot = "root"\n[sites.b]\nroot = "root"\nhosts = "A"', ["prws.toml:4", "already used by sites.a"]),
        ('root = "absent"', ["prws.toml:1", "absent does not exist"]),
        ('root = "root/hello.txt"', ["prws.toml:1", "not a directory"]),
        ('root = "root"\nauth.file = "root/hello.txt"', ["hello.txt:1", "htpasswd -B"]),
        ('root = "root"\nuser = "nobody-at-all"', ["no user"]),
        ('root = "root"\nlog.access = "absent/access.log"', ["cannot open the log"]),
        ('root = "root"\rlist = true\r', ["prws.toml:1", "line ends"]),
        ('root\u00a0= "root"', ["prws.toml:1", "no-break space"]),
        ('root = "root"\nlog.access = true', ["prws.toml:2", "expected a path"]),
        ('root = "root"\nlisten = "0.0.0.0:81"\nmetrics.listen = "127.0.0.1:81"', ["conflicts with another address"]),
        ('root = "root"\nredirects."/a/*" = "/a/b/*"', ["redirect loop"]),
        ('root = "root"\nredirects."/a/*" = "/a"', ["redirect loop"]),
        ('root = "root"\nredirects."/a b" = "/a b?c"', ["redirect loop"]),
        ('root = "root"\nredirects."/a" = "/b"\nredirects."/b" = "/a"', ["redirect loop"]),
        ('hosts = "a.example"\nsites."b.example".root = "root"', ["hosts", "belong to one site"]),
        ('root = "root"\nredirects."/a*" = "/b"', ["prws.toml:2", "a trailing /*"]),
        ('root = "root"\npaths."*.{js,css}".immutable = true', ["prws.toml:2", "a table for each"]),
        ('root = "root"\npaths."/a".auth = "users"', ['did you mean "auth.file"']),
        ('root = "root"\nport = 80', ['did you mean "listen"']),
        ('root = "root"\nheaders.Content-Type = ["a/b", "c/d"]', ["prws.toml:2", "not a list"]),
        ('root = "root"\nheaders.Content-Type = "json"', ["prws.toml:2", "a media type"]),
        ('root = "root"\nheaders.Content-Encoding = "gzip; q=1"', ["prws.toml:2", "one content coding"]),
        ('root = "root"\nauth.file = "absent"', ["prws.toml:2", "No such file"]),
        ("", ["no root"]),
    ],
)
def test_config_error_reports_its_location(temp_directory, root, text, expected_texts):
    write_files(temp_directory, {"prws.toml": text})
    output = get_failure_message("check", "-c", temp_directory / "prws.toml")
    assert all(expected in output for expected in expected_texts), output


@pytest.mark.parametrize(
    "encode", [lambda text: b"\xef\xbb\xbf" + text.encode(), lambda text: text.replace("\n", "\r\n")]
)
def test_file_with_windows_encoding_is_accepted(temp_directory, root, encode):
    write_files(temp_directory, {"prws.toml": encode('root = "root"\n\n[pipeline]\nhandoff = "WAKE"\n')})
    assert run_prws("check", "-c", temp_directory / "prws.toml").stdout.endswith(": ok\n")


def test_utf16_file_is_reported(temp_directory):
    write_files(temp_directory, {"prws.toml": 'root = "root"\n'.encode("utf-16")})
    assert "UTF-16" in get_failure_message("check", "-c", temp_directory / "prws.toml")


def test_invalid_command_line_is_reported(temp_directory, root):
    assert "does not exist" in get_failure_message("serve", temp_directory / "absent")
    assert 'did you mean "accept.limit"' in get_failure_message("serve", root, "--set", "accept.limt=1")
    assert "begins with /" in get_failure_message("explain", "about", "--set", f"root={root}")
    assert "KEY=VALUE" in get_failure_message("serve", root, "--set", "accept.limit")
    assert "cannot read" in get_failure_message("run", "-c", temp_directory / "absent.toml")


def test_port_in_use_is_reported(root):
    with socket.create_server(("127.0.0.1", 0)) as bound_socket:
        assert "address already in use" in get_failure_message(
            "serve", root, "--listen", f"127.0.0.1:{bound_socket.getsockname()[1]}"
        )


def test_privileged_port_is_reported(root):
    with open("/proc/sys/net/ipv4/ip_unprivileged_port_start") as sysctl:
        if int(sysctl.read()) <= 1:
            pytest.skip("this machine forbids no port")
    wrapper = {"wrapper": ["setpriv", "--bounding-set=-net_bind_service"]} if os.geteuid() == 0 else {}
    assert "CAP_NET_BIND_SERVICE" in get_failure_message("serve", root, "--listen", "127.0.0.1:1", **wrapper)


def test_config_output_round_trips(temp_directory, root):
    write_files(
        temp_directory,
        {"a.toml": '[sites.a.example]\nroot = "root"\n[paths."/x y/*"]\nheaders.x-a = "\\"q\\""\nindex = []'},
    )
    printed_config = run_prws("config", "-c", temp_directory / "a.toml", "--set", "cache.max_bytes=1GiB").stdout
    settings = tomllib.loads(printed_config)
    assert settings["cache"]["max_bytes"] == "1GiB" and settings["timeouts"]["head"] == "15s"
    assert settings["sites"]["a.example"] == {"root": "root"}
    assert settings["paths"]["/x y/*"] == {"headers": {"x-a": '"q"'}, "index": []}
    write_files(temp_directory, {"b.toml": printed_config})
    assert tomllib.loads(run_prws("config", "-c", temp_directory / "b.toml").stdout) == settings


@pytest.mark.parametrize(
    "config",
    [
        # wordpress.toml mounts a directory of the wordpress package.
        pytest.param(path, id=path.name, marks=[pytest.mark.full] * (path.name == "wordpress.toml"))
        for path in sorted((PROJECT_ROOT / "conf").glob("*.toml"))
        # These name the files of a deployment, so test_example_sites.py checks them.
        if path.stem not in ("company", "mirror", "production", "spa")
    ],
)
def test_example_configs_are_valid(config, root):
    assert run_prws("check", "-c", config, "--set", f"root={root}").stdout.endswith(": ok\n")


def test_commented_settings_in_the_default_config_are_valid(temp_directory):
    lines = (PROJECT_ROOT / "conf/prws.toml").read_text().splitlines()
    write_files(
        temp_directory,
        {
            "prws.toml": "\n".join(
                line[2:] if line.startswith("# ") and (" = " in line or line[2] == "[") else line for line in lines
            )
        },
    )
    assert "docs.example.com" in run_prws("config", "-c", temp_directory / "prws.toml").stdout


@pytest.mark.parametrize("name", ["docs-site.toml", "mirror.toml", "node.toml", "prws.toml", "spa.toml"])
def test_example_config_of_the_first_release_loads(root, name):
    assert run_prws("check", "-c", V1_CONFIG_DIRECTORY / name, "--set", f"root={root}").stdout.endswith(": ok\n")


def test_config_with_every_key_of_the_first_release_starts_a_server(launch, temp_directory, root):
    config = shutil.copy(V1_CONFIG_DIRECTORY / "every-key.toml", temp_directory)
    create_certificate(temp_directory)
    run_command("htpasswd", "-cbB", temp_directory / "users", "ann", "secret")
    assert run_prws("check", "-c", config).stdout.endswith(": ok\n")
    server = launch(PRWS, "run", "-c", config).wait_until_listening()
    assert [server.get(path).status for path in ("/media/hello.txt", "/old/a", "/staff/")] == [200, 308, 401]


@pytest.mark.parametrize("key", ["sub_filter", "worker_processes", "timeouts.foo", 'paths."/a".expires', "sites.a.x"])
def test_unknown_key_gets_no_suggestion_unless_one_is_close(root, key):
    message = get_failure_message("serve", root, "--set", f"{key}=1")
    assert "unknown key" in message and "did you mean" not in message


def test_reference_matches_the_option_table():
    assert run_prws("reference").stdout == (PROJECT_ROOT / "docs/reference.md").read_text(), "run scripts/generate"


def test_closed_output_pipe_prints_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = subprocess.run([PRWS, "reference"], stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (1, b"")
