"""Functions and constants that the tests of docs/routing.md share."""

import base64

from harness import get_failure_message, read_response, wait_until, write_files

TRUSTED_CLIENT, TRUSTED_NETWORK = "127.0.2.1", "127.0.2.0/24"
OTHER_CLIENT = "127.0.3.1"
VALID_CREDENTIALS = "Basic " + base64.b64encode(b"ann:secret").decode()
INVALID_CREDENTIALS = "Basic " + base64.b64encode(b"ann:wrong").decode()


def fetch(server, target, method="GET", source=None, **headers):
    """Sends one request on a new connection from the address `source`, and returns the response."""
    with server.send(target, source=source, method=method, **headers) as sock:
        return read_response(sock, method)


def assert_statuses(server, expected_statuses, **options):
    """Requests each key of `expected_statuses`, in order, with the `options` of `fetch`."""
    statuses = {target: fetch(server, target, **options).status for target in expected_statuses}
    assert statuses == expected_statuses, f"expected {expected_statuses}, got {statuses}"


def replace_config_text(server, old_text, new_text):
    """Edits the config file of a server that `serve_config` started, without reloading it."""
    config = server.runtime_directory.parent / "prws.toml"
    assert old_text in config.read_text()
    config.write_text(config.read_text().replace(old_text, new_text))


def get_config_error(root, setting):
    """Returns the error of `prws check` for a config that has `root` in line 1 and `setting` in line 2."""
    write_files(root.parent, {"invalid.toml": f'root = "{root}"\n{setting}\n'})
    return get_failure_message("check", "-c", root.parent / "invalid.toml")


def wait_for_log_lines(path, line_count):
    wait_until(lambda: path.exists() and path.read_text().count("\n") >= line_count, f"{line_count} lines in {path}")
    return path.read_text().splitlines()


def assert_logged_targets(path, expected_targets):
    """Waits for the combined-format log at `path`. Threads write its lines in any order."""
    lines = wait_for_log_lines(path, len(expected_targets))
    targets = sorted(line.split()[6] for line in lines)
    assert targets == sorted(expected_targets), f"expected {expected_targets} in {path}, got {targets}"
