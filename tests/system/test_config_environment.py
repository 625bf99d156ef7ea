"""Environment variables in config values."""

import os
import tomllib

import pytest
from harness import get_failure_message, is_running, run_prws, wait_until, write_files

SECRET = "s3cr3t-${x}-%{y}"
ENVIRONMENT = {"TOKEN": SECRET, "HOST": "a.test", "EMPTY": "", "LINE": SECRET + "\n", "LARGE": "a" * 60_000}
SECRET_CONFIG = """
root = "root"
upstream.url = "unix:/nonexistent/app.sock"
upstream.headers.Authorization = [{ env = "Bearer ${TOKEN}" }]
paths."/fcgi".fastcgi = { address = "unix:/nonexistent/fcgi.sock", params.PASSWORD = [{ env = "TOKEN" }] }
"""


def run_with_config(directory, text, *arguments):
    write_files(directory, {"prws.toml": text})
    return run_prws(*arguments, "-c", "prws.toml", cwd=directory, env=os.environ | ENVIRONMENT, check=False)


def test_templates_are_expanded(serve_config):
    expected_values = {
        "HOST": "a.test",
        "https://${HOST}:${UNSET:-8443}/": "https://a.test:8443/",
        "${HOST:-b.test} ${EMPTY:-default}${UNSET:-}": "a.test default",
        "$${HOST} $$HOST $1 ${HOST}$": "${HOST} $HOST $1 a.test$",
    }
    elements = "".join(f'{{ env = "{template}" }}, ' for template in expected_values)
    server = serve_config(f'root = "root"\nheaders.X-A = ["first", {elements}"last"]', env=ENVIRONMENT)
    assert server.get("/hello.txt").headers.get_all("X-A") == ["first", *expected_values.values(), "last"]


def test_variables_set_numbers_booleans_paths_and_includes(serve_config, temp_directory, root):
    write_files(temp_directory, {"production/a.toml": 'list = [{ env = "LIST" }]', "root/directory/a": ""})
    config = 'root = [{ env = "ROOT" }]\ninclude = [{ env = "STAGE" }]\ncache.max_bytes = [{ env = "${SIZE}MiB" }]'
    server = serve_config(config, env={"ROOT": "root", "STAGE": "production", "SIZE": "3", "LIST": "true"})
    assert server.get("/directory/").status == 200 and server.ctl("cache")["max_bytes"] == 3 << 20


@pytest.mark.parametrize("value", ['["a", "b"]', '"quoted" # comment', '[{ env = "HOST" }]', "${HOST} $$ \\n"])
def test_value_of_a_variable_stays_text(serve_config, value):
    server = serve_config('root = "root"\nheaders.X-A = [{ env = "VALUE" }]', env=ENVIRONMENT | {"VALUE": value})
    assert server.get("/hello.txt").headers.get_all("X-A") == [value]


def test_strings_and_tables_outside_an_array_are_not_expanded(serve_config):
    config = 'root = "root"\nheaders = { X-A = "${HOST} $HOST $$", X-B = { env = "HOST" }, env = "HOST" }'
    headers = serve_config(config, env=ENVIRONMENT).get("/hello.txt").headers
    assert [headers[name] for name in ("X-A", "X-B.env", "Env")] == ["${HOST} $HOST $$", "HOST", "HOST"]


@pytest.mark.parametrize(
    "line, expected_message",
    [
        ('auth.file = [{ env = "UNSET" }]', "the environment variable UNSET is not set or is empty"),
        ('user = [{ env = "EMPTY" }]', "the environment variable EMPTY is not set or is empty"),
        ('include = [{ env = "conf.d/${UNSET}" }]', "the environment variable UNSET is not set"),
        ('accept.limit = [{ env = "TOKEN" }]', 'not the value of { env = "TOKEN" }'),
        ('allow = ["::1", { env = "TOKEN" }, "::2"]', 'not the value of { env = "TOKEN" }'),
        ('upstream.url = [{ env = "http://ann:${TOKEN}@a.test" }]', "not the value of { env = "),
        ('headers.X-A = [{ env = "LINE" }]', "which ends with a line break"),
        ('user = [{ env = "${HOST" }]', "no closing brace"),
        ('user = [{ env = "${HOST-a}" }]', "expected ${NAME} or ${NAME:-DEFAULT}"),
        ('user = [{ env = "${A:-${HOST}}" }]', "without nesting"),
        ('user = [{ env = "$HOST" }]', "a variable needs braces"),
        ('user = [{ env = "my-name" }]', "must be a variable's name"),
        ('user = [{ env = "" }]', "must be a variable's name"),
        ("user = [{ env = 1 }]", "with no other key"),
        ('user = [{ env = "HOST", default = "a" }]', "with no other key"),
        ('user = [{ env = "${LARGE}${LARGE}" }]', "at most 64 KiB"),
        pytest.param("index = [" + '{ env = "LARGE" },' * 300 + "]", "at most 16 MiB", id="total size"),
        ('user = { env = "HOST" }', 'write [{ env = "NAME" }]'),
        ('listen = "0.0.0.0:${PORT}"', 'write [{ env = "NAME" }]'),
        ('headers.X-A = "${HOST}"', 'write [{ env = "NAME" }]'),
        ('upstream.headers.Authorization = { env = "TOKEN" }', 'sets the name "Authorization.env"'),
    ],
)
def test_mistake_is_reported_without_the_value(temp_directory, root, line, expected_message):
    result = run_with_config(temp_directory, f'root = "root"\n{line}', "check")
    assert result.returncode == 1 and "prws.toml:2: " in result.stderr and expected_message in result.stderr
    assert SECRET not in result.stderr


def test_check_accepts_any_text_in_a_secret(temp_directory, root):
    assert run_with_config(temp_directory, SECRET_CONFIG, "check").stdout == "prws.toml: ok\n"


def test_quoted_name_that_ends_in_env_causes_no_warning(temp_directory, root):
    config = 'root = "root"\nfastcgi.params = { "app.env" = "PRODUCTION", env = "TEST" }'
    assert run_with_config(temp_directory, config, "check").stdout == "prws.toml: ok\n"


def test_config_prints_the_template_and_round_trips(temp_directory, root):
    output = run_with_config(temp_directory, SECRET_CONFIG, "config").stdout
    assert tomllib.loads(output)["upstream"]["headers"] == {"Authorization": [{"env": "Bearer ${TOKEN}"}]}
    assert SECRET not in output
    assert tomllib.loads(run_with_config(temp_directory, output, "config").stdout) == tomllib.loads(output)


@pytest.mark.parametrize("target, prefix", [("/app", "Authorization: "), ("/fcgi", "PASSWORD=")])
def test_explain_masks_the_values_for_an_upstream(serve_config, temp_directory, target, prefix):
    offline_output = run_with_config(temp_directory, SECRET_CONFIG, "explain", target).stdout
    live_output = serve_config(SECRET_CONFIG, env=ENVIRONMENT).ctl(f"explain {target}")["message"]
    for output in (offline_output, live_output):
        assert prefix + "(from the environment)" in output and SECRET not in output


def test_upstream_receives_the_secret(serve, serve_config, temp_directory):
    backend = serve("--access-log", temp_directory / "access.log")
    config = 'upstream = { url = [{ env = "URL" }], headers.User-Agent = [{ env = "TOKEN" }] }'
    proxy = serve_config(config, env=ENVIRONMENT | {"URL": backend.url})
    proxy.ctl("explain /hello.txt")
    assert proxy.get("/hello.txt").body == b"hello\n"
    wait_until(lambda: SECRET in (temp_directory / "access.log").read_text(), "the header in the backend's log")


def test_live_change_uses_the_environment_of_the_server_and_hides_it_after_an_upgrade(serve):
    server = serve('headers.X-Flag=[{ env = "HOST" }]', env=ENVIRONMENT)
    assert "UNSET is not set" in server.get_command_error('set headers.X-A [{ env = "UNSET" }]')
    assert "with both quotes" in server.get_command_error("set headers.X-A [{ env = TOKEN }]")
    server.ctl('set headers.X-A [{ env = "TOKEN" }]')
    server.ctl("reload")
    old_pid = server.upgrade()
    wait_until(lambda: not is_running(old_pid), "the old process to exit")
    headers = server.get("/hello.txt").headers
    assert (headers["X-A"], headers["X-Flag"]) == (SECRET, "a.test")
    assert server.ctl("changed") == [{"key": "headers.X-A", "value": '[{ env = "TOKEN" }]'}]
    assert SECRET not in str(server.ctl("get")) + server.read_log()


def test_ctl_needs_only_the_variables_of_the_admin_socket(serve_config, temp_directory):
    server = serve_config(SECRET_CONFIG + 'admin.socket = [{ env = "${HOST}.sock" }]', env=ENVIRONMENT)
    server.admin = temp_directory / "a.test.sock"
    command = ["ctl", "-c", temp_directory / "prws.toml", "reload"]
    assert "reloaded" in run_prws(*command, env={"HOST": "a.test"}).stdout
    assert "HOST is not set" in get_failure_message(*command, env={})


def test_environment_is_not_served_from_proc(serve):
    server = serve(root="/proc/self", env=ENVIRONMENT)
    assert SECRET.encode() not in server.get("/environ").body
