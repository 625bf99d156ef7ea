"""npm's http-cache-tests."""

import json
import shutil

import http_cache_tests
import pytest
from harness import PROJECT_ROOT, PRWS
from http_cache_tests import count_passes, evaluate_results, get_failures

pytestmark = pytest.mark.full

SHARES_A_COOKIE = "it requires that a response with Set-Cookie is shared"
REQUIRES_A_LOST_HEADER = "it requires a header of a response that the origin never sends, so no proxy can pass"
EXPECTED_REQUIRED_FAILURES = {
    "headers-store-Set-Cookie": SHARES_A_COOKIE,
    "304-etag-update-response-Set-Cookie": SHARES_A_COOKIE,
    "headers-store-Transfer-Encoding": "a response with an unknown transfer coding is a 502",
    "age-parse-prefix": "a list in Age makes the response stale, as three other required tests demand",
    "stale-close-must-revalidate": REQUIRES_A_LOST_HEADER,
    "stale-close-proxy-revalidate": REQUIRES_A_LOST_HEADER,
    "stale-close-no-cache": REQUIRES_A_LOST_HEADER,
    "stale-close-s-maxage=2": REQUIRES_A_LOST_HEADER,
}


@pytest.fixture(autouse=True)
def install_suite():
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    http_cache_tests.install_package()


def test_evaluation_reproduces_the_scores_of_the_results_in_the_package():
    for name, kind, expected_counts in [("squid", "required", (120, 157)), ("apache", "optimal", (59, 86))]:
        results = json.loads((http_cache_tests.PACKAGE_DIRECTORY / f"results/{name}.json").read_text())
        assert count_passes(evaluate_results(results), kind) == expected_counts


def test_only_the_documented_required_tests_fail():
    outcomes = evaluate_results(json.loads(http_cache_tests.run_client(PRWS)))
    failures = get_failures(outcomes, "required")
    assert failures.keys() == EXPECTED_REQUIRED_FAILURES.keys(), failures
    assert count_passes(outcomes, "required")[0] >= 140
    assert count_passes(outcomes, "optimal")[0] >= 62, get_failures(outcomes, "optimal")
    documentation = (PROJECT_ROOT / "docs/response-cache.md").read_text()
    assert [test_id for test_id in failures if test_id not in documentation] == []
