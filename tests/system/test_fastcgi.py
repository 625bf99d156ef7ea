"""`fastcgi.address` with a scripted FastCGI server: what it receives, and each way in which it can misbehave."""

import contextlib
import http.client
import random
import struct
import threading

import pytest
from applications import allow_unsized_bodies, fetch_response, fetch_truncated_body, get_upstream_errors
from fastcgi_server import (
    STDERR,
    STDOUT,
    encode_end,
    encode_record,
    encode_response,
    encode_stdout,
    run_fastcgi_server,
)
from harness import (
    TIMEOUT_SECONDS,
    Reader,
    build_request,
    over_every_protocol,
    read_response,
    reset_connection,
    wait_until,
)

HEAD = b"Content-Type: text/plain\r\n\r\n"
VALID_RESPONSE = encode_response(HEAD + b"ok")


def create_responder(*responses):
    """Sends each of `responses` to one request, and VALID_RESPONSE to the later ones."""
    remaining = iter(responses)

    def respond(request):
        request.read_body()
        request.sock.sendall(next(remaining, VALID_RESPONSE))

    return respond


@pytest.fixture
def serve_fastcgi(serve_config, temp_directory):
    """Forwards /app to a server that calls `respond`. Returns prws and the list of requests that it forwarded."""
    with contextlib.ExitStack() as stack:

        def serve_fastcgi(respond, config=""):
            address, requests = stack.enter_context(run_fastcgi_server(respond, temp_directory / "app.sock"))
            server = serve_config(f'root = "root"\n[paths."/app"]\nfastcgi.address = "{address}"\n{config}')
            return allow_unsized_bodies(server), requests

        yield serve_fastcgi


@over_every_protocol
def test_a_request_is_encoded_for_a_responder(serve_fastcgi):
    server, requests = serve_fastcgi(create_responder())
    body = random.Random(1).randbytes(300_000)
    assert fetch_response(server, "/app/a%20b.php?c=%20", "-X", "PATCH", body=body).body == b"ok"
    (request,) = requests
    assert struct.unpack("!HB5x", request.begin_content) == (1, 0)  # FCGI_RESPONDER, without FCGI_KEEP_CONN
    expected = {
        "REQUEST_METHOD": "PATCH",
        "REQUEST_URI": "/app/a%20b.php?c=%20",
        "QUERY_STRING": "c=%20",
        "SCRIPT_NAME": "",
        "PATH_INFO": "/app/a b.php",
        "SCRIPT_FILENAME": None,
        "CONTENT_LENGTH": "300000",
    }
    assert {name: request.params.get(name) for name in expected} == expected and request.body == body


def test_strip_prefix_is_the_script_name(serve_fastcgi):
    server, requests = serve_fastcgi(create_responder(), 'upstream.strip_prefix = "/app"')
    assert server.get("/app/users/7").body == b"ok"
    assert (requests[0].params["SCRIPT_NAME"], requests[0].params["PATH_INFO"]) == ("/app", "/users/7")


def test_params_add_replace_and_remove_variables(serve_fastcgi):
    added = {"SCRIPT_FILENAME": "/srv/app.cgi", "SERVER_SOFTWARE": "other", "HTTP_X_ROLE": "guest"}
    added |= {f"LARGE_{size}": "x" * size for size in (127, 128, 30_000, 30_001, 30_002)}
    config = "".join(f'fastcgi.params.{name} = "{value}"\n' for name, value in (added | {"REMOTE_ADDR": ""}).items())
    server, requests = serve_fastcgi(create_responder(), config)
    assert server.get("/app", x_role="admin").body == b"ok"
    assert requests[0].params.items() >= added.items() and "REMOTE_ADDR" not in requests[0].params


@over_every_protocol
def test_headers_cannot_forge_variables(serve_fastcgi):
    server, requests = serve_fastcgi(create_responder())
    headers = ["Proxy: forged", "X-User: a", "X_User: forged", "X.User: forged", "X-User: b", "X-Real-IP: forged"]
    headers += ["X-Forwarded-Proto: forged", "Cookie: a=1", "Cookie: b=2"]
    assert fetch_response(server, "/app", *(word for header in headers for word in ("-H", header))).body == b"ok"
    params = requests[0].params
    assert [name for name, value in params.items() if "forged" in value] == []
    assert (params["HTTP_X_USER"], params["HTTP_COOKIE"]) == ("a, b", "a=1; b=2")


def test_a_list_of_addresses_skips_one_that_refuses_connections(serve_config, root, temp_directory):
    with run_fastcgi_server(create_responder()) as (tcp_address, requests):
        server = serve_config(
            f'root = "root"\nfastcgi.address = ["unix:{temp_directory}/absent.sock", "{tcp_address}"]'
        )
        assert [fetch_response(server, "/hello.txt", body=b"data").body for _ in range(4)] == [b"ok"] * 4
    assert [request.body for request in requests] == [b"data"] * 4


UNUSUAL_RESPONSES = {
    "one byte per record": (encode_stdout(HEAD + b"ok", 1, padding_size=255) + encode_end(), 200, b"ok"),
    "bare LF": (encode_response(b"Status: 201 Created\nContent-Type: text/plain\n\nok"), 201, b"ok"),
    "status without a reason": (encode_response(b"status: 418\r\n" + HEAD + b"ok"), 418, b"ok"),
    "location without a status": (encode_response(b"Location: http://localhost/next\r\n\r\n"), 302, b""),
    "large head": (encode_response(b"X-Large: %s\r\n" % (b"x" * 50_000) + HEAD + b"ok"), 200, b"ok"),
    "transfer encoding": (encode_response(b"Transfer-Encoding: chunked\r\n" + HEAD + b"ok"), 200, b"ok"),
    "body on 204": (encode_response(b"Status: 204 No Content\r\n\r\nextra"), 204, b""),
    "body on 304": (encode_response(b"Status: 304 Not Modified\r\n\r\nextra"), 304, b""),
    "body past its length": (encode_response(b"Content-Length: 2\r\n" + HEAD + b"okextra"), 200, b"ok"),
    "output after the end": (VALID_RESPONSE + encode_stdout(b"extra"), 200, b"ok"),
}


@pytest.mark.parametrize("protocol", ["h2"])
def test_unusual_responses_are_valid_http2(serve_fastcgi):
    server, _ = serve_fastcgi(create_responder(*(records for records, _, _ in UNUSUAL_RESPONSES.values())))
    for name, (_, expected_status, expected_body) in UNUSUAL_RESPONSES.items():
        response = fetch_response(server, "/app")
        assert (response.status, response.body) == (expected_status, expected_body), name


@pytest.mark.parametrize("protocol", ["http", "https"])
def test_unusual_responses_keep_the_client_connection_in_sync(serve_fastcgi):
    server, _ = serve_fastcgi(create_responder(*(records for records, _, _ in UNUSUAL_RESPONSES.values())))
    with server.connect() as sock:
        for name, (_, expected_status, expected_body) in UNUSUAL_RESPONSES.items():
            sock.sendall(build_request("/app"))
            response = read_response(sock)
            assert (response.status, response.body) == (expected_status, expected_body), name
        for method, expected_body in [("HEAD", b""), ("GET", b"ok")]:
            sock.sendall(build_request("/app", method))
            response = read_response(sock, method)
            assert (response.status, response.body) == (200, expected_body)


INVALID_RESPONSES = {
    "http": b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
    "record-version": encode_record(STDOUT, HEAD, version=2) + encode_end(),
    "no-output": encode_end(),
    "overloaded": encode_end(protocol_status=2),
    "incomplete-head": encode_response(b"Content-Type: text/plain\r\n"),
    "no-colon": encode_response(b"Warning in line 3\r\n" + HEAD),
    "space-in-name": encode_response(b"X Name: a\r\n" + HEAD),
    "bare-cr": encode_response(b"X-Name: a\rSet-Cookie: b\r\n" + HEAD),
    "nul": encode_response(b"X-Name: a\0b\r\n" + HEAD),
    "status-text": encode_response(b"Status: OK\r\n" + HEAD),
    "status-101": encode_response(b"Status: 101 Switching Protocols\r\n" + HEAD),
    "status-2000": encode_response(b"Status: 2000\r\n" + HEAD),
    "negative-length": encode_response(b"Content-Length: -1\r\n" + HEAD),
    "two-lengths": encode_response(b"Content-Length: 1\r\nContent-Length: 2\r\n" + HEAD + b"ok"),
    "oversized-head": encode_response(b"X-Large: %s\r\n" % (b"x" * 1000) * 70 + HEAD),
}


@pytest.mark.parametrize("name", INVALID_RESPONSES)
def test_an_invalid_response_is_a_502(serve_fastcgi, name):
    server, _ = serve_fastcgi(create_responder(INVALID_RESPONSES[name]))
    assert server.get("/app").status == 502
    assert get_upstream_errors(server) == {"invalid_response": 1}
    server.wait_for_log("invalid_response")
    assert server.get("/app").body == b"ok"


@over_every_protocol
def test_a_post_is_not_repeated_after_a_close(serve_fastcgi):
    server, requests = serve_fastcgi(create_responder(b""))
    assert fetch_response(server, "/app", body=b"order").status == 502
    assert get_upstream_errors(server) == {"connection_closed": 1} and len(requests) == 1


@over_every_protocol
def test_a_truncated_response_is_not_presented_as_complete(serve_fastcgi):
    responses = [
        encode_stdout(HEAD + b"partial"),
        encode_stdout(HEAD + b"partial") + encode_record(STDOUT),
        encode_stdout(HEAD + b"partial") + encode_end()[:-1],
        encode_stdout(HEAD + b"partial and more")[: -len(" and more")],
        encode_response(b"Content-Length: 100\r\n" + HEAD + b"partial"),
    ]
    server, _ = serve_fastcgi(create_responder(*responses))
    for records in responses:
        assert fetch_truncated_body(server, "/app") == b"partial", records
    assert get_upstream_errors(server) == {"truncated_response": len(responses)}


def test_stderr_goes_to_the_error_log_without_control_characters(serve_fastcgi):
    records = encode_stdout(HEAD[:5]) + encode_record(STDERR, b"first \x1b[2J\n") + encode_stdout(HEAD[5:] + b"ok")
    server, _ = serve_fastcgi(create_responder(records + encode_record(STDERR, b"second message") + encode_end()))
    assert server.get("/app").body == b"ok"
    server.wait_for_log("second message")
    assert "first" in server.read_log() and "\x1b" not in server.read_log()


@over_every_protocol
def test_output_is_sent_as_it_arrives(serve_fastcgi):
    first_part_received = threading.Event()

    def respond(request):
        request.read_body()
        request.sock.sendall(encode_stdout(HEAD + b"first"))
        assert first_part_received.wait(TIMEOUT_SECONDS)
        request.sock.sendall(encode_response(b"second"))

    server, _ = serve_fastcgi(respond)
    with server.send("/app") as sock:
        response = http.client.HTTPResponse(Reader(sock))
        response.begin()
        assert response.read(5) == b"first"
        first_part_received.set()
        assert response.read() == b"second"


@over_every_protocol
def test_an_early_response_reaches_the_client(serve_fastcgi):
    server, _ = serve_fastcgi(lambda request: request.sock.sendall(encode_response(b"Status: 401\r\n" + HEAD + b"no")))
    response = fetch_response(server, "/app", body=bytes(4 << 20))
    assert (response.status, response.body) == (401, b"no")


@over_every_protocol
def test_a_hang_before_the_head_is_a_504(serve_fastcgi):
    server, _ = serve_fastcgi(lambda request: request.wait_for_close(), 'upstream.timeout = "200ms"')
    assert server.get("/app").status == 504
    assert get_upstream_errors(server) == {"response_timeout": 1}


def test_a_hang_in_the_body_truncates_the_response(serve_fastcgi):
    def respond(request):
        request.sock.sendall(encode_stdout(HEAD + b"partial"))
        request.wait_for_close()

    server, _ = serve_fastcgi(respond, 'upstream.timeout = "2s"')
    assert fetch_truncated_body(server, "/app") == b"partial"
    assert sum(get_upstream_errors(server).values()) == 1


@over_every_protocol
def test_files_are_served_during_a_hang_and_a_disconnect_cancels_the_request(serve_fastcgi):
    closed = threading.Event()

    def respond(request):
        request.wait_for_close()
        closed.set()

    server, requests = serve_fastcgi(respond)
    sock = server.send("/app")
    wait_until(lambda: requests, "the request to be forwarded")
    assert server.get("/hello.txt").body == b"hello\n" and not closed.is_set()
    reset_connection(getattr(sock, "sock", sock))
    assert closed.wait(TIMEOUT_SECONDS) and get_upstream_errors(server) == {}
