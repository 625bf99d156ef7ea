"""Very large and deeply nested configs."""

import os

import pytest
from harness import get_failure_message, run_prws, write_files

LONG_KEY = ".".join(["a"] * 50_000)
OVERSIZED_CONFIGS = {
    "dotted_key": (f"{LONG_KEY} = 1", "at most 64 dotted parts"),
    "quoted_parts": (LONG_KEY.replace("a", '"a" ') + "= 1", "at most 64 dotted parts"),
    "table_header": (f"[{LONG_KEY}]", "at most 64 dotted parts"),
    "array_of_tables": (f"[[{LONG_KEY}]]", "at most 64 dotted parts"),
    "key_in_inline_table": (f"a = [{{ {LONG_KEY} = 1 }}]", "at most 64 dotted parts"),
    "key_after_strings": (f'a = """x""""\nb = \'\\\'  # "\n{LONG_KEY} = 1', "at most 64 dotted parts"),
    "header_plus_key": (f"[{LONG_KEY[:99]}]\n{LONG_KEY[:99]} = 1", "at most 64 dotted parts"),
    "inline_tables": ("a = " + "{a = " * 50_000 + "1" + "}" * 50_000, "nested at most 16 deep"),
    "arrays": ("a = " + "[" * 50_000 + "]" * 50_000, "nested at most 16 deep"),
    "long_key": ("a" * 20_000 + " = 1", "at most 16 KiB"),
    "many_elements": ("index = [" + "1," * 1_000_000 + "]", "at most 1000000"),
    "many_errors": ("".join(f"key{index} = 1\n" for index in range(5_000)), "stopped after 20 errors"),
}


@pytest.mark.parametrize("name", OVERSIZED_CONFIGS)
def test_reload_past_a_limit_fails_and_the_server_continues(serve_config, temp_directory, name):
    text, expected_message = OVERSIZED_CONFIGS[name]
    server = serve_config('root = "root"')
    write_files(temp_directory, {"prws.toml": f'root = "root"\n{text}\n'})
    message = server.get_command_error("reload")
    assert expected_message in message and "prws.toml:" in message and len(message) < 8000
    assert server.get("/hello.txt").status == 200


@pytest.mark.parametrize("size", [(16 << 20) + 1, 1 << 40])
def test_oversized_file_is_rejected(temp_directory, size):
    write_files(temp_directory, {"prws.toml": ""})
    os.truncate(temp_directory / "prws.toml", size)
    assert "at most 16 MiB" in get_failure_message("check", "-c", temp_directory / "prws.toml")


@pytest.mark.parametrize(
    "key, value, expected_message",
    [
        (LONG_KEY[:15_001], "1", "at most 64 dotted parts"),
        ("index", f"[{{{LONG_KEY[:15_001]} = 1}}]", "at most 64 dotted parts"),
        ("index", "[" * 15_000, "nested at most 16 deep"),
    ],
    ids=["key", "key_in_value", "arrays"],
)
def test_limits_apply_to_the_command_line_and_the_admin_socket(serve, root, key, value, expected_message):
    assert expected_message in get_failure_message("serve", root, "--set", f"{key}={value}")
    assert expected_message in serve().get_command_error(f"set {key} {value}")


def test_dots_and_brackets_in_strings_and_comments_do_not_count(temp_directory, root):
    noise = ".[{" * 100
    values = [f'"\\"{noise}"', f"'{noise}'", f'"""a"{noise}"""']
    headers = "".join(f"headers.X-{index} = {value}\n" for index, value in enumerate(values))
    write_files(temp_directory, {"prws.toml": f'root = "root"  # {noise}\n{headers}'})
    assert run_prws("check", "-c", temp_directory / "prws.toml").stdout.endswith(": ok\n")


@pytest.mark.footprint
@pytest.mark.parametrize(
    "line, count, last_url, status",
    [
        ('redirects."/{0}" = "/new/{0}"', 40_000, "/39999", 301),
        ('paths."/{0}".deny = "127.0.0.1"', 20_000, "/19999", 403),
        ('sites.s{0}.root = "root"\npaths."/{0}".list = true', 5_000, "http://s4999/hello.txt", 200),
    ],
    ids=["redirects", "path_rules", "sites_with_shared_rules"],
)
def test_reload_cpu_time_is_linear_in_the_config_size(serve_config, temp_directory, line, count, last_url, status):
    server = serve_config('root = "root"')

    def measure_reload_ticks(line_count):
        lines = ['root = "root"', *map(line.format, range(line_count))]
        write_files(temp_directory, {"prws.toml": "\n".join(lines)})
        ticks_before = server.get_cpu_ticks()
        server.ctl("reload")
        return server.get_cpu_ticks() - ticks_before

    # Ten times the size costs 100 times as much if a step is quadratic. Ticks are too coarse below 5.
    small_ticks = max(measure_reload_ticks(count // 10), 5)
    assert measure_reload_ticks(count) < 25 * small_ticks
    assert server.get(last_url).status == status
