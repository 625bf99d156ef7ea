"""The `include` key."""

import json
import os
import tomllib

import pytest
from harness import get_failure_message, run_prws, write_files

MAIN_CONFIG = 'root = "root"\ninclude = "conf.d"\n'


def run_check(directory, files):
    write_files(directory, files)
    return run_prws("check", "-c", "prws.toml", cwd=directory, check=False)


def test_files_apply_after_the_main_file_in_byte_order_and_depth_first(serve_config, temp_directory):
    def build_rule(pattern, value):
        return f'paths."{pattern}".headers.X-Source = "{value}"\n'

    files = {
        "conf.d/a.toml": build_rule("/hello.tx*", "a"),
        "conf.d/B.toml": 'include = "nested.toml"\n' + build_rule("/hello.t*", "B"),
        "conf.d/9.toml": "",
        "conf.d/10.TOML": "",
        "nested.toml": "",
    }
    write_files(temp_directory, files)
    server = serve_config(MAIN_CONFIG + build_rule("/h*", "main"))
    assert server.get("/hello.txt").headers["X-Source"] == "a"

    names = ["conf.d/10.TOML", "conf.d/9.toml", "conf.d/B.toml", "nested.toml", "conf.d/a.toml"]
    expected_paths = [str(temp_directory / name) for name in names]
    assert json.loads(server.get_setting("include")) == expected_paths
    output = run_check(temp_directory, {}).stdout
    assert output.splitlines() == [f"{path}: ok" for path in ["prws.toml", *expected_paths]]


def test_backups_dot_files_and_subdirectories_are_ignored(temp_directory, root):
    names = "a.toml~ #a.toml# .a.toml .a.toml.swp a.toml.bak a.toml.dpkg-old a.toml.rpmnew README old/a.toml".split()
    write_files(temp_directory / "conf.d", dict.fromkeys(names, "invalid TOML"))
    (temp_directory / "conf.d/.#a.toml").symlink_to("user@host.1234")  # the lock file of Emacs
    assert run_check(temp_directory, {"prws.toml": MAIN_CONFIG}).stdout == "prws.toml: ok\n"


def test_relative_paths_are_resolved_against_the_main_file(serve_config, temp_directory):
    write_files(temp_directory, {"available/a.toml": 'sites.a.root = "a"', "a/name": "main", "available/a/name": ""})
    (temp_directory / "conf.d").mkdir()
    (temp_directory / "conf.d/a.toml").symlink_to("../available/a.toml")
    assert serve_config(MAIN_CONFIG, cwd="/").get("/name", host="a").body == b"main"


@pytest.mark.parametrize(
    "text, expected_message",
    [
        ("\nlist = ", "conf.d/b.toml:2: Error while parsing"),
        ("```toml\nlist = true\n```", "remove the Markdown code fence"),
        ("\nlsit = true", 'conf.d/b.toml:2: lsit: unknown key; did you mean "list"'),
        ("\ntimeouts.idle = 5", "conf.d/b.toml:2: timeouts.idle: expected a duration"),
        ('\nsites.b.root = "absent"', "conf.d/b.toml:2: sites.b.root: "),
        ('\nsites.b = { root = "root", hosts = "a.test" }', 'conf.d/b.toml:2: sites.b: the host "a.test" is already'),
        ('\nheaders.Expires = "1h"', "conf.d/b.toml:2: headers.Expires: clients treat"),
        ('\nroot = "root"', "conf.d/b.toml:2: root: this key is already set at prws.toml:1"),
        ('[sites.a.test]\nroot = "root"', "b.toml:2: sites.a.test.root: this key is already set at conf.d/a.toml:2"),
        ('sites."a.test".headers.x-a = "2"', "this key is already set at conf.d/a.toml:3"),
        ('\ninclude = "absent"', "conf.d/b.toml:2: include: cannot read absent: No such file"),
        ('include = "root/*.toml"', "wildcards are not supported, so name the directory"),
        ('include = ""', "conf.d/b.toml:1: include: expected a path"),
        ('include = "/dev/null"', "conf.d/b.toml:1: include: /dev/null is not a regular file"),
        ('include = "conf.d/a.toml"', "conf.d/a.toml is already included at prws.toml:2"),
        ('include = "prws.toml"', "cycle: {0}/prws.toml -> {0}/conf.d/b.toml -> {0}/prws.toml"),
        ('include = "root/../conf.d/b.toml"', "cycle: {0}/conf.d/b.toml -> {0}/conf.d/b.toml"),
        ('[log]\ninclude = "a.toml"', '"include" belongs above the first [table]'),
        ('[sites.b]\ninclude = "a.toml"', "so it belongs outside [sites] and [paths]"),
    ],
)
def test_problem_in_an_included_file_is_reported_with_its_location(temp_directory, root, text, expected_message):
    site = '[sites."a.test"]\nroot = "root"\nheaders.X-A = "1"'
    result = run_check(temp_directory, {"prws.toml": MAIN_CONFIG, "conf.d/a.toml": site, "conf.d/b.toml": text})
    assert result.returncode == 1 and expected_message.format(temp_directory) in result.stderr


@pytest.mark.parametrize("create_entry", [os.mkfifo, os.mkdir, lambda path: os.symlink("absent", path)])
def test_entry_that_is_not_a_regular_file_is_an_error(temp_directory, root, create_entry):
    (temp_directory / "conf.d").mkdir()
    create_entry(temp_directory / "conf.d/a.toml")
    message = run_check(temp_directory, {"prws.toml": MAIN_CONFIG}).stderr
    assert "prws.toml:2: include: " in message and "conf.d/a.toml" in message


def test_nesting_is_limited(temp_directory, root):
    files = {f"{depth}.toml": f'include = "{depth + 1}.toml"' for depth in range(1, 8)}
    files |= {"prws.toml": 'root = "root"\ninclude = "1.toml"', "8.toml": "", "9.toml": ""}
    assert run_check(temp_directory, files).returncode == 0
    message = run_check(temp_directory, {"8.toml": 'include = "9.toml"'}).stderr
    assert "8.toml:1: include: includes may be nested at most 8 deep" in message


def test_file_count_is_limited(temp_directory, root):
    write_files(temp_directory, {"conf.d/0.toml": ""})
    for index in range(1, 10_001):
        os.link(temp_directory / "conf.d/0.toml", temp_directory / f"conf.d/{index}.toml")
    assert "at most 10000 files" in run_check(temp_directory, {"prws.toml": MAIN_CONFIG}).stderr


@pytest.mark.parametrize(
    "text, expected_message",
    [("#" * (16 << 20), "at most 16 MiB"), ("," * 1_000_000, "at most 1000000 key parts")],
    ids=["bytes", "items"],
)
def test_size_limits_apply_to_the_sum_of_the_files(temp_directory, root, text, expected_message):
    message = run_check(temp_directory, {"prws.toml": MAIN_CONFIG, "conf.d/a.toml": text}).stderr
    assert "conf.d/a.toml:" in message and expected_message in message


def test_reload_and_upgrade_read_the_directory_again(serve_config, temp_directory):
    write_files(temp_directory, {"conf.d/a.toml": 'headers.X-A = "a"'})
    server = serve_config(MAIN_CONFIG)

    write_files(temp_directory, {"conf.d/b.toml": 'headers.X-B = "b"', "conf.d/c.toml": "list = 2"})
    for command in ("reload", "upgrade"):
        assert "conf.d/c.toml:1: list: expected" in server.get_command_error(command)
    assert "X-B" not in server.get("/hello.txt").headers

    (temp_directory / "conf.d/c.toml").write_text("accept.backlog = 99")
    assert "a restart is needed for: accept.backlog" in server.ctl("reload")["message"]
    assert server.get("/hello.txt").headers["X-B"] == "b"

    (temp_directory / "conf.d/a.toml").unlink()
    server.upgrade()
    assert server.get_setting("accept.backlog") == "99" and "is not set" in server.get_command_error("get headers.X-A")


def test_live_change_overrides_an_included_file_until_its_key_changes(serve_config, temp_directory):
    write_files(temp_directory, {"conf.d/a.toml": "\naccept.limit = 1"})
    server = serve_config(MAIN_CONFIG)
    assert server.ctl("get accept.limit")[0]["from"] == f"{temp_directory}/conf.d/a.toml:2"
    server.ctl("set accept.limit 2")
    (temp_directory / "conf.d/a.toml").rename(temp_directory / "conf.d/b.toml")
    server.ctl("reload")
    assert server.get_setting("accept.limit") == "2"
    write_files(temp_directory, {"conf.d/b.toml": "accept.limit = 3"})
    server.ctl("reload")
    assert server.get_setting("accept.limit") == "3"


def test_only_a_file_can_set_include(serve, root):
    assert "only in a config file" in serve().get_command_error(f"set include {root}")
    assert "only in a config file" in get_failure_message("serve", root, "--set", f"include={root}")


def test_config_output_is_an_equivalent_single_file(temp_directory, root):
    write_files(temp_directory, {"prws.toml": MAIN_CONFIG, "conf.d/a.toml": 'sites.a.root = "root"'})
    output = run_prws("config", "-c", temp_directory / "prws.toml").stdout
    assert tomllib.loads(output)["sites"] == {"a": {"root": "root"}} and "conf.d/a.toml:1" in output
    assert run_check(temp_directory, {"prws.toml": output}).stdout == "prws.toml: ok\n"


def test_included_files_are_not_served(serve_config, temp_directory):
    files = {"conf.d/a.toml": 'root = "."\nlist = true', "conf.d/b.toml": "# a secret", "conf.d/notes.txt": "public"}
    write_files(temp_directory, files)
    server = serve_config('include = "conf.d"')
    os.link(temp_directory / "conf.d/a.toml", temp_directory / "link.txt")
    write_files(temp_directory, {"conf.d/c.toml": "# another secret"})
    assert server.get("/conf.d/c.toml").status == 200
    server.ctl("reload")
    for target in ("/prws.toml", "/conf.d/a.toml", "/conf.d/b.toml", "/conf.d/c.toml", "/link.txt"):
        assert (target, server.get(target).status) == (target, 404)
    assert [entry["name"] for entry in json.loads(server.get("/conf.d/?format=json").body)] == ["notes.txt"]


def test_header_and_site_named_include_keep_their_meaning(serve_config):
    server = serve_config('headers.include = "conf.d"\nsites.include.root = "root"')
    assert server.get("/hello.txt", host="include").headers["Include"] == "conf.d"
