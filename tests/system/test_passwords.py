"""Hash formats, invalid lines and large password files."""

import base64
import hashlib

import pytest
from harness import get_failure_message, over_every_protocol, run_command, run_prws, wait_for_invalidation, write_files


def log_in(server, user, password="secret"):
    authorization = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
    return server.get("/hello.txt", authorization=authorization).status


def run_htpasswd(*options):
    """Returns the hash of the password "secret"."""
    return run_command("htpasswd", "-nb", *options, "user", "secret").stdout.strip().removeprefix("user:")


def format_password_file(hashes):
    return "".join(f"{user}:{password_hash}\n" for user, password_hash in hashes.items())


@over_every_protocol
def test_salted_hashes_of_common_tools_are_accepted(serve, temp_directory, root):
    hashes = {
        "apr1": run_htpasswd("-m"),
        "bcrypt": run_htpasswd("-B"),
        "sha256": run_htpasswd("-2"),
        "sha512": run_htpasswd("-5", "-r", "2000"),
        "md5": run_command("openssl", "passwd", "-1", "secret").stdout.strip(),
        "bcrypt2b": "$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW",
        "yescrypt": "$y$j75$abcdefghijklmnop$vZlXu1XtxOBWRxjOpQqONp1WYfMO0dN.H4xeSMU2ZvC",
        "scrypt": "$7$6U..../....abcdefgh$7KpoV2xdjxMogKvvxTLFRuZOwA.Sg9iyqflgZfog686",
        "ssha": "{SSHA}" + base64.b64encode(hashlib.sha1(b"secretsalt").digest() + b"salt").decode(),
    }
    write_files(temp_directory, {"users": format_password_file(hashes)})
    run_prws("check", "--set", f"root={root}", "--set", f"auth.file={temp_directory}/users")
    server = serve(f"auth.file={temp_directory}/users")
    statuses = {user: (log_in(server, user), log_in(server, user, "secreT")) for user in hashes}
    assert statuses == dict.fromkeys(hashes, (200, 401))
    assert log_in(server, "unknown") == 401


@pytest.mark.parametrize("when", ["at_start", "while_running"])
@over_every_protocol
def test_invalid_line_locks_out_only_its_user(serve, temp_directory, root, when):
    valid_hash = run_htpasswd("-B")
    invalid_hashes = {
        "plain": "secret",
        "unsalted": run_htpasswd("-s"),
        "des": run_htpasswd("-d"),
        "truncated": valid_hash[:-1],
        "empty": "",
    }
    text = format_password_file(invalid_hashes) + f"hunter2\nann:{valid_hash}\n"
    write_files(temp_directory, {"users": text if when == "at_start" else f"ann:{valid_hash}\n"})
    server = serve(f"auth.file={temp_directory}/users")
    assert log_in(server, "ann") == 200
    write_files(temp_directory, {"users": text})
    wait_for_invalidation()
    assert log_in(server, "ann") == 200
    assert {log_in(server, user, password) for user in invalid_hashes for password in ("secret", "")} == {401}

    check_output = get_failure_message("check", "--set", f"root={root}", "--set", f"auth.file={temp_directory}/users")
    for line_number, user in enumerate(invalid_hashes, 1):
        expected_message = f'users:{line_number}: user "{user}" cannot log in'
        server.wait_for_log(expected_message)
        assert expected_message in check_output
    assert "users:6: expected USER:HASH" in check_output
    assert "hunter2" not in check_output + server.read_log()


@pytest.mark.parametrize(
    "newline, encoding, expected_message", [("\r", "utf-8", "LF or CRLF"), ("\r\n", "utf-16", "in UTF-8")]
)
def test_check_reports_an_unsupported_text_format(temp_directory, root, newline, encoding, expected_message):
    (temp_directory / "users").write_text(f"# staff\nann:{run_htpasswd()}\n", encoding, newline=newline)
    message = get_failure_message("check", "--set", f"root={root}", "--set", f"auth.file={temp_directory}/users")
    assert expected_message in message


def test_large_file_is_parsed_once_for_each_change(serve, temp_directory):
    password_hash = run_htpasswd("-m")
    users = write_files(temp_directory, {"users": f"ann:{password_hash}\n"}) / "users"
    server = serve(f"auth.file={users}")
    for change_count, user_count in enumerate((100_000, 100_001), 1):
        users.write_text("".join(f"user{index}:{password_hash}\n" for index in range(user_count)))
        wait_for_invalidation()
        assert {log_in(server, f"user{index}") for index in range(user_count - 10, user_count)} == {200}
        server.ctl("reload")
        assert log_in(server, "user0") == 200
        server.wait_for_log(f"({user_count} users)")
        assert server.read_log().count("loaded the password file") == change_count
    assert server.get_stat("password_checks") == 22


def test_apr1_accepts_passwords_and_salts_of_every_length_class(serve, temp_directory):
    passwords = {f"user{size}": ("pä55" * 30)[:size] for size in (1, 2, 15, 16, 17, 33, 100)}
    hashes = {
        user: run_command("openssl", "passwd", "-apr1", "-salt", "abcdefgh"[: len(password)], password).stdout.strip()
        for user, password in passwords.items()
    }
    write_files(temp_directory, {"users": format_password_file(hashes)})
    server = serve(f"auth.file={temp_directory}/users")
    for user, password in passwords.items():
        assert (log_in(server, user, password), log_in(server, user, password + "x")) == (200, 401)
