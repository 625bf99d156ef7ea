"""The body of an error that has no page in `error_pages`."""

import pytest
from harness import over_every_protocol, write_files

BROWSER_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
HTML_TYPE, TEXT_TYPE = "text/html; charset=utf-8", "text/plain; charset=utf-8"


@over_every_protocol
def test_browser_gets_a_self_contained_page_without_request_text(serve):
    server = serve()
    response = server.get("/marker<b>?marker", accept=BROWSER_ACCEPT + ",marker/marker", host="marker.test")
    assert (response.status, response.headers["Content-Type"], response.headers["Vary"]) == (404, HTML_TYPE, "Accept")
    page = response.body.decode()
    for expected in ("<title>404 Not Found</title>", "width=device-width", 'content="light dark"', "system-ui"):
        assert expected in page
    for unexpected in ("marker", "<script", "src=", "href=", "url(", "\0"):
        assert unexpected not in page
    head = server.get("/absent", "HEAD", accept=BROWSER_ACCEPT)
    assert (head.headers["Content-Type"], head.headers["Content-Length"]) == (HTML_TYPE, str(len(page)))


def test_only_an_explicit_text_html_selects_the_page(serve):
    server = serve()
    for accept in ("text/html", "a/b, TEXT/HTML ; level=1; q=0.001"):
        assert server.get("/absent", accept=accept).headers["Content-Type"] == HTML_TYPE, accept
    for accept in (None, "", "*/*", "text/*", "application/json", "text/html;q=0", "text/htmlx", ",;,"):
        response = server.get("/absent", **({} if accept is None else {"accept": accept}))
        actual = (response.body, response.headers["Content-Type"], response.headers["Vary"])
        assert actual == (b"404 Not Found\n", TEXT_TYPE, "Accept"), accept


@pytest.mark.parametrize(
    ("method", "target", "headers", "expected_text"),
    [
        ("POST", "/hello.txt", {}, "<h1>405 Method Not Allowed</h1>"),
        ("GET", "/hello.txt", {"range": "bytes=99-"}, "<h1>416 Range Not Satisfiable</h1>"),
        ("UNKNOWN", "/hello.txt", {}, "<h1>501 Not Implemented</h1>"),
        ("GET", "/api/a", {}, "<h1>502 Bad Gateway</h1>"),
        ("GET", "/api/a#b", {}, "<p>Reason: the target has a space, a control character or #</p>"),
    ],
)
def test_every_source_of_errors_uses_the_page(serve, temp_directory, method, target, headers, expected_text):
    server = serve(f'paths."/api".upstream.url=unix:{temp_directory}/absent.sock', "cors=https://a.test")
    response = server.get(target, method, accept=BROWSER_ACCEPT, origin="https://a.test", **headers)
    assert expected_text in response.body.decode() and "Accept" in response.headers.get_all("Vary")


def test_configured_page_and_redirect_do_not_vary_by_accept(serve, root):
    write_files(root, {"404.html": "custom\n", "directory/index.html": ""})
    server = serve()
    for target, expected_body in (("/absent", b"custom\n"), ("/directory", b"301 Moved Permanently\n")):
        response = server.get(target, accept=BROWSER_ACCEPT)
        assert (response.body, response.headers["Vary"]) == (expected_body, None)
