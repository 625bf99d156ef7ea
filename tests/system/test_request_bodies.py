"""A request body that no handler reads is discarded, and the connection stays usable."""

import pytest
from harness import build_request, read_response, run_command, write_files

CHUNKED_BODY = b"%x\r\n%s\r\n" % (50_000, bytes(50_000)) * 40 + b"0\r\n\r\n"


@pytest.mark.parametrize("protocol", ["http", "https"])
@pytest.mark.parametrize(
    "headers, body",
    [
        ({"content_length": 5}, b"hello"),
        ({"content_length": 3 << 20}, bytes(3 << 20)),
        ({"transfer_encoding": "chunked"}, CHUNKED_BODY),
    ],
    ids=["small", "large", "chunked"],
)
def test_post_to_a_file_gets_405_and_keeps_its_connection(serve, headers, body):
    server = serve()
    with server.connect() as sock:
        for _ in range(2):
            sock.sendall(build_request("/hello.txt", "POST", **headers) + body)
            response = read_response(sock)
            assert (response.status, response.headers["Connection"]) == (405, None)
            sock.sendall(build_request("/hello.txt"))
            assert read_response(sock).body == b"hello\n"
    assert server.get_stat("connections_accepted") == 1


@pytest.mark.parametrize("protocol, option", [("http", "--http1.1"), ("https", "--http1.1"), ("h2", "--http2")])
def test_curl_reuses_its_connection_after_an_upload(serve, temp_directory, option):
    write_files(temp_directory, {"upload": bytes(20_000)})
    url, options = serve().url + "/hello.txt", ["-sk", option, "-o/dev/null", "-w", "%{http_code} %{num_connects} "]
    result = run_command("curl", *options, "--data-binary", f"@{temp_directory}/upload", url, "--next", *options, url)
    assert result.stdout == "405 1 200 0 "


@pytest.mark.parametrize("headers", [{"content_length": 1 << 30}, {"content_length": 5, "expect": "100-continue"}])
def test_body_that_is_huge_or_may_never_come_closes_the_connection(serve, headers):
    with serve().connect() as sock:
        sock.sendall(build_request("/hello.txt", "PUT", **headers))
        response = read_response(sock)
        assert (response.status, response.headers["Connection"]) == (405, "close")
