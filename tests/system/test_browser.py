"""Headless Chromium. With PRWS_SCREENSHOTS=DIRECTORY, each test saves a screenshot there."""

import os
import shutil
import wave

import pytest
from harness import wait_until, write_files

pytestmark = pytest.mark.full


@pytest.fixture
def browser(temp_directory, request):
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync no-proxy-server window-size=1100,800" + " no-sandbox" * (os.geteuid() == 0)
    for flag in [
        *flags.split(),
        f"user-data-dir={temp_directory}/profile",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]:
        options.add_argument("--" + flag)
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver
        if directory := os.environ.get("PRWS_SCREENSHOTS"):
            driver.save_screenshot(f"{directory}/{request.node.name}.png")


@pytest.mark.parametrize("protocol", ["http", "h2"])
def test_python_manual_loads_without_errors(browser, serve_example_config, manual, protocol):
    server = serve_example_config("docs-site.toml")
    browser.get(server.url + "/search.html?q=socket")
    wait_until(lambda: browser.find_elements("css selector", "ul.search li"))
    for page in ("/", "/library/socket"):
        browser.get(server.url + page)
    browser.refresh()
    assert "socket" in browser.title and browser.execute_script("return typeof jQuery") == "function"
    assert browser.get_log("browser") == [] and (server.get_stat("http2_connections") > 0) == (protocol == "h2")
    assert server.get_stat("replies_4xx") == server.get_stat("replies_5xx") == 0


def test_deep_link_in_a_spa(browser, serve_example_config, root):
    page = (
        '<!doctype html><link rel=icon href="data:,"><h1></h1><script type=module src="/assets/app-1a2b.js"></script>'
    )
    script = """const missing = await fetch("/assets/gone.js");
        document.querySelector("h1").textContent = `route ${location.pathname}, missing script ${missing.status}`"""
    write_files(root, {"index.html": page, "assets/app-1a2b.js": script})
    browser.get(serve_example_config("spa.toml").url + "/users/7/settings")
    assert (
        wait_until(lambda: browser.find_element("tag name", "h1").text) == "route /users/7/settings, missing script 404"
    )


def test_seeking_in_a_media_file(browser, serve, root):
    with wave.open(str(root / "long.wav"), "wb") as sound:
        sound.setparams((2, 2, 44100, 0, "NONE", ""))
        sound.writeframes(bytes(4 * 44100 * 600))
    write_files(
        root, {"index.html": '<!doctype html><link rel=icon href="data:,"><audio controls src="long.wav"></audio>'}
    )
    server = serve("log.access=stdout")
    browser.get(server.url)
    seek = """const audio = document.querySelector("audio"), done = arguments[0];
        audio.onseeked = () => done(audio.currentTime);
        audio.currentTime = 500"""
    assert browser.execute_async_script(seek) == 500
    server.wait_for_log('/long.wav HTTP/1.1" 206')
    assert server.get_stat("sent_bytes") < (root / "long.wav").stat().st_size


def test_listing_sorts_and_fits_a_mobile_viewport(browser, serve_example_config, root):
    files = {
        "<img src=x onerror=alert(1)>.txt": 10,
        "b-release-" + "1234567890" * 6 + ".tar.gz": 3 << 20,
        "café.pdf": 50_000,
    }
    write_files(root / "pub", {name: bytes(size) for name, size in files.items()} | {"older/a": ""})
    metrics = {"width": 360, "height": 640, "deviceScaleFactor": 2, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(serve_example_config("mirror.toml").url + "/pub/")

    def list_link_texts():
        return [link.text for link in browser.find_elements("css selector", "td a")]

    assert list_link_texts() == ["older/", *files]
    size = browser.find_elements("tag name", "button")[1]
    size.click()
    assert list_link_texts() == ["older/", *sorted(files, key=files.get)]
    size.click()
    assert list_link_texts() == [*sorted(files, key=files.get, reverse=True), "older/"]
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert browser.get_log("browser") == []
