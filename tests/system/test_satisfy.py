"""The `satisfy` option: access by address or by password."""

import pytest
from harness import run_prws, write_files
from response_caching import over_http1_and_http2
from routing_helpers import (
    INVALID_CREDENTIALS,
    OTHER_CLIENT,
    TRUSTED_CLIENT,
    TRUSTED_NETWORK,
    VALID_CREDENTIALS,
    assert_statuses,
    fetch,
    get_config_error,
)

pytest_plugins = ["routing_fixtures"]
pytestmark = pytest.mark.usefixtures("password_file")

DENIED_CLIENT = "127.0.2.9"  # in TRUSTED_NETWORK
STAFF_RULE = f"""
    [paths."/staff/"]
    satisfy = "any"
    allow = "{TRUSTED_NETWORK}"
    deny = "{DENIED_CLIENT}"
    auth.file = "users"
"""


def list_statuses(server, target, source):
    """Returns the statuses for valid, invalid and no credentials."""
    header_sets = [{"authorization": VALID_CREDENTIALS}, {"authorization": INVALID_CREDENTIALS}, {}]
    return [fetch(server, target, source=source, **headers).status for headers in header_sets]


@pytest.fixture(autouse=True)
def staff_files(root):
    write_files(root, {"staff/a.html": "staff only"})


@over_http1_and_http2
def test_address_or_password_suffices_and_deny_overrides_both(serve_backend):
    server = serve_backend(STAFF_RULE)
    assert list_statuses(server, "/staff/a.html", TRUSTED_CLIENT) == [200, 200, 200]
    assert server.get_stat("password_checks") == 0
    assert list_statuses(server, "/staff/a.html", OTHER_CLIENT) == [200, 401, 401]
    assert list_statuses(server, "/staff/a.html", DENIED_CLIENT) == [403, 403, 403]
    response = fetch(server, "/staff/a.html", source=TRUSTED_CLIENT)
    assert response.body == b"staff only" and "private" in response.headers["Cache-Control"]


def test_any_with_a_single_condition_requires_that_condition(serve_files):
    server = serve_files(f"""
        satisfy = "any"
        paths."/hello.txt".allow = "{TRUSTED_NETWORK}"
        paths."/staff/".auth.file = "users"
    """)
    assert list_statuses(server, "/hello.txt", OTHER_CLIENT) == [403, 403, 403]
    assert list_statuses(server, "/hello.txt", TRUSTED_CLIENT) == [200, 200, 200]
    assert list_statuses(server, "/staff/a.html", TRUSTED_CLIENT) == [200, 401, 401]


def test_live_change_to_all_requires_both(serve_backend):
    server = serve_backend(STAFF_RULE)
    assert_statuses(server, {"/staff/a.html": 200}, source=TRUSTED_CLIENT)
    server.ctl('set paths."/staff/".satisfy all')
    assert list_statuses(server, "/staff/a.html", TRUSTED_CLIENT) == [200, 401, 401]
    assert list_statuses(server, "/staff/a.html", OTHER_CLIENT) == [403, 403, 403]


def test_rule_applies_to_every_url_of_a_file(serve_files, root):
    (root / "link.html").symlink_to("staff/a.html")
    server = serve_files("rewrites.'^/alias$' = '/staff/a.html'" + STAFF_RULE)
    targets = ["/staff/a", "/link.html", "/alias"]
    assert_statuses(server, dict.fromkeys(targets, 200), source=TRUSTED_CLIENT)
    assert_statuses(server, dict.fromkeys(targets, 401), x_forwarded_for=TRUSTED_CLIENT)


def test_preflight_without_a_password_is_not_forwarded(start_proxy, upstream):
    server = start_proxy(STAFF_RULE)
    preflight = fetch(server, "/staff/a", "OPTIONS", origin="https://a.test", access_control_request_method="PUT")
    assert (preflight.status, upstream.list_targets()) == (204, [])


def test_explain_depends_on_the_client(root, temp_directory):
    write_files(temp_directory, {"prws.toml": f'root = "root"\n{STAFF_RULE}'})
    for client, expected_text in [
        (TRUSTED_CLIENT, "HTTP/1.1 200 OK"),
        (OTHER_CLIENT, "users is required"),
        (DENIED_CLIENT, f"allow or deny rejects {DENIED_CLIENT}"),
    ]:
        command = ["explain", "/staff/a.html", "-c", temp_directory / "prws.toml", "--client", client]
        assert expected_text in run_prws(*command).stdout


def test_invalid_value_is_rejected(root):
    assert 'satisfy: expected "all" or "any", not "some"' in get_config_error(root, 'satisfy = "some"')
