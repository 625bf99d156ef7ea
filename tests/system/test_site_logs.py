"""`log.access` and `log.format` for a site or a path."""

import json
import os
import signal

import pytest
from harness import read_response, wait_until
from response_caching import over_http1_and_http2
from routing_helpers import assert_logged_targets, get_config_error, replace_config_text, wait_for_log_lines
from upstreams import build_response

pytest_plugins = ["routing_fixtures"]

SITE_CONFIG = """
    log.access = "main.log"
    sites."a.test" = { root = "root", log.access = "a.log" }
"""


@over_http1_and_http2
def test_request_is_logged_only_in_the_file_of_its_site_or_path(serve_backend, temp_directory):
    server = serve_backend(f"""{SITE_CONFIG}
        sites."b.test" = {{ root = "root", log.access = "a.log" }}
        paths."/healthz" = {{ respond = "200 ok", log.access = "off" }}
        paths."/api/".log.access = "api.log"
    """)
    for host in ("a.test", "b.test", "localhost"):
        for target in ("/healthz", f"/api/{host}", f"/hello.txt?{host}", f"/hello.txt?{host}"):
            server.get(target, host=host)
    assert_logged_targets(temp_directory / "main.log", ["/hello.txt?localhost"] * 2)
    assert_logged_targets(temp_directory / "a.log", ["/hello.txt?a.test", "/hello.txt?b.test"] * 2)
    assert_logged_targets(temp_directory / "api.log", ["/api/a.test", "/api/b.test", "/api/localhost"])


def test_site_log_needs_no_top_level_log_and_has_its_own_format(serve_files, temp_directory):
    server = serve_files('sites."a.test" = { root = "root", log = { access = "a.log", format = "json" } }')
    server.get("/")
    server.get("/hello.txt", host="a.test")
    (line,) = wait_for_log_lines(temp_directory / "a.log", 1)
    assert {"host": "a.test", "target": "/hello.txt", "status": 200, "bytes": 6}.items() <= json.loads(line).items()
    assert server.get_stat("log_lines_dropped") == 0


def test_rejections_are_logged_by_the_site_once_it_is_selected(serve_files, temp_directory):
    server = serve_files(f"""{SITE_CONFIG}
        paths."/denied".deny = "127.0.0.0/8"
        paths."/closed".maintenance.enabled = true
    """)
    assert [server.get(target, host="a.test").status for target in ("/denied", "/closed", "/%zz")] == [403, 503, 400]
    assert_logged_targets(temp_directory / "a.log", ["/denied", "/closed"])
    assert_logged_targets(temp_directory / "main.log", ["/%zz"])


@pytest.mark.parametrize("trigger", ["SIGUSR1", "reopen", "reload", "upgrade"])
def test_renamed_logs_are_reopened(serve_files, temp_directory, trigger):
    server = serve_files(SITE_CONFIG)
    log_path, rotated_path = temp_directory / "a.log", temp_directory / "a.log.1"
    server.get("/before", host="a.test")
    wait_for_log_lines(log_path, 1)
    log_path.rename(rotated_path)
    if trigger == "SIGUSR1":
        os.kill(server.pid, signal.SIGUSR1)
    elif trigger == "upgrade":
        server.upgrade()
        server.process.wait()
    else:
        server.ctl(trigger)
    wait_until(lambda: all(fd.link != str(rotated_path) for fd in server.list_descriptors()), "a.log.1 to be closed")
    server.get("/after", host="a.test")
    assert_logged_targets(log_path, ["/after"])
    assert_logged_targets(rotated_path, ["/before"])


def test_live_change_switches_the_file_and_an_invalid_one_is_rejected(serve_files, temp_directory):
    server = serve_files(SITE_CONFIG)
    server.ctl(f'set sites."a.test".log.access {temp_directory}/b.log')
    error = server.get_command_error(f'set sites."a.test".log.access {temp_directory}/missing/c.log')
    assert "cannot open the log" in error
    server.get("/changed", host="a.test")
    assert_logged_targets(temp_directory / "b.log", ["/changed"])
    server.ctl("reset")
    server.get("/reset", host="a.test")
    assert_logged_targets(temp_directory / "a.log", ["/reset"])


def test_request_in_progress_is_logged_in_the_file_that_a_reload_replaced(start_proxy, upstream, temp_directory):
    server = start_proxy('paths."/api/".log.access = "old.log"')
    with server.send("/api/held") as sock:
        request = upstream.take_request()
        replace_config_text(server, "old.log", "new.log")
        server.ctl("reload")
        request.finish_response(build_response())
        assert read_response(sock).status == 200
    server.get("/api/next")
    assert_logged_targets(temp_directory / "old.log", ["/api/held"])
    assert_logged_targets(temp_directory / "new.log", ["/api/next"])


@pytest.mark.parametrize(
    "setting, expected_message",
    [
        ('access = "missing/a.log"', "missing/a.log: No such file or directory"),
        ('format = "xml"', 'expected "combined" or "json"'),
        ('errors = "errors.log"', "applies to the whole server"),
    ],
)
def test_invalid_value_is_rejected(root, setting, expected_message):
    assert expected_message in get_config_error(root, f'paths."/a".log.{setting}')
