"""Chromium loads a single-page application whose API, WebSocket and event stream are served by Node."""

import os
import subprocess

import pytest
import test_browser
from applications import get_upstream_errors
from harness import PROJECT_ROOT, wait_until, write_files

pytestmark = pytest.mark.full
browser = test_browser.browser  # a fixture

BACKEND_SCRIPT = """
const { WebSocketServer } = require("ws");
let eventStream;
const server = require("http").createServer(async (request, response) => {
  if (request.url == "/api/events") {
    eventStream = response.writeHead(200, { "Content-Type": "text/event-stream" });
    eventStream.write("data: subscribed\\n\\n");
  } else if (request.url == "/api/session") {
    response.writeHead(200, { "Set-Cookie": ["user=ada", "theme=dark"] });
    response.end(request.headers["x-forwarded-proto"]);
  } else {
    const note = await require("stream/consumers").json(request);
    eventStream.write(`data: added ${note.title}\\n\\n`);
    response.writeHead(201, { "Content-Type": "application/json" });
    response.end(JSON.stringify({ size: note.text.length, cookies: request.headers.cookie }));
  }
});
new WebSocketServer({ server, path: "/api/socket" }).on("connection", (socket) => {
  socket.on("message", (data) => (data == "close" ? socket.close(4000) : socket.send(data.toString().toUpperCase())));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
"""

PAGE = '<!doctype html><link rel=icon href="data:,"><pre></pre><script type=module src="/assets/app.js"></script>'

# The event stream never ends, so its events arrive only if the server forwards each one immediately.
FRONTEND_SCRIPT = """
const waitForEvent = (target, type) => new Promise((resolve, reject) => {
  target.addEventListener(type, resolve, { once: true });
  target.addEventListener("error", () => reject(new Error(`error before ${type} on ${target.url}`)));
});
const result = {};
try {
  result.scheme = await (await fetch("/api/session")).text();

  const events = new EventSource("/api/events");
  result.events = [(await waitForEvent(events, "message")).data];
  const nextEvent = waitForEvent(events, "message");
  const body = JSON.stringify({ title: "first", text: "x".repeat(500000) });
  result.note = await (await fetch("/api/notes", { method: "POST", body })).json();
  result.events.push((await nextEvent).data);
  events.close();

  const socket = new WebSocket(location.origin.replace("http", "ws") + "/api/socket");
  await waitForEvent(socket, "open");
  result.echoes = [];
  for (const message of ["hello", "large".repeat(100000)]) {
    socket.send(message);
    result.echoes.push((await waitForEvent(socket, "message")).data == message.toUpperCase());
  }
  socket.send("close");
  result.closeCode = (await waitForEvent(socket, "close")).code;
} catch (error) {
  result.error = error.message;
}
document.querySelector("pre").textContent = JSON.stringify(result, null, 2);
window.result = result;
"""


@pytest.fixture
def backend_url():
    environment = os.environ | {"NODE_PATH": "/usr/share/nodejs"}  # Debian's node-ws
    with subprocess.Popen(["node", "-e", BACKEND_SCRIPT], env=environment, stdout=subprocess.PIPE) as node:
        try:
            yield f"http://127.0.0.1:{int(node.stdout.readline())}"
        finally:
            node.kill()


@pytest.fixture
def application_root(root):
    return write_files(root, {"index.html": PAGE, "assets/app.js": FRONTEND_SCRIPT})


def check_application(driver, server, path):
    driver.get(server.url + path)
    assert wait_until(lambda: driver.execute_script("return window.result"), "the application to finish") == {
        "scheme": server.url.partition(":")[0],
        "note": {"size": 500_000, "cookies": "user=ada; theme=dark"},
        "events": ["subscribed", "added first"],
        "echoes": [True, True],
        "closeCode": 4000,
    }
    assert driver.get_log("browser") == []
    assert server.get_stat("upstream_requests") == 4 and get_upstream_errors(server) == {}


def test_serve_with_an_upstream(serve, application_root, backend_url, browser):
    check_application(browser, serve("--upstream", backend_url), "/")


@pytest.mark.parametrize("protocol", ["h2"])
def test_example_config_over_http2(serve_config, application_root, backend_url, browser):
    config = (PROJECT_ROOT / "conf/application.toml").read_text().replace("http://127.0.0.1:3000", backend_url)
    server = serve_config(config, f"--set=root={application_root}")
    check_application(browser, server, "/notes/7")
    assert server.get_stat("http2_connections") > 0
