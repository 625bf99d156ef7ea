"""Real HTTP client programs."""

import hashlib
import os
import random

import pytest
from harness import MANUAL, run_command, wait_until, write_files

SIZE = 30 << 20


@pytest.fixture
def large_file(root):
    write_files(root, {"big.bin": (content := random.randbytes(SIZE))})
    os.utime(root / "big.bin", (1.7e9, 1.7e9))
    return content


def test_wget_mirrors_the_python_manual(serve_example_config, manual, temp_directory):
    server = serve_example_config("docs-site.toml")
    result = run_command(
        "wget", "--mirror", "-nv", "-nH", "-e", "robots=off", "-P", temp_directory / "copy", server.url, check=False
    )
    copies = [path for path in (temp_directory / "copy").rglob("*") if path.is_file()]
    assert len(copies) > 500
    for copy in copies:
        assert (
            copy.read_bytes()
            == (manual / str(copy.relative_to(temp_directory / "copy")).partition("?")[0]).read_bytes()
        )
    lines = result.stderr.splitlines()
    for url, error in zip(lines, lines[1:], strict=False):
        if "ERROR" in error:  # only the manual's own dead links
            assert "404" in error and not (manual / url.removeprefix(server.url + "/").removesuffix(":")).exists()


def test_the_installed_manuals_links_out_of_the_root_are_refused_and_explained(serve):
    if not MANUAL.exists():
        pytest.skip("needs Debian's python3-doc")
    server = serve(root=MANUAL)
    assert [server.get(path).status for path in ("/", "/_static/jquery.js")] == [200, 404]
    server.wait_for_log("/_static/jquery.js: symlink target /usr/share/javascript/jquery/jquery.js is outside the root")


def test_curl_revalidates_decompresses_and_resumes(serve, root, temp_directory, large_file):
    write_files(root, {"a.txt": (text := "some text\n" * 1000)})
    server = serve()

    def run_curl(*words):
        return run_command(
            "curl", "-sS", "-o", temp_directory / "out", "-w", "%{http_code} %{size_download}", *words
        ).stdout

    wait_until(
        lambda: run_curl("--compressed", "--etag-save", temp_directory / "tag", server.url + "/a.txt") != "200 10000"
    )
    assert (temp_directory / "out").read_text() == text
    assert run_curl("--compressed", "--etag-compare", temp_directory / "tag", server.url + "/a.txt") == "304 0"
    assert run_curl("-z", root / "big.bin", server.url + "/big.bin") == "304 0"
    write_files(temp_directory, {"out": large_file[:1000]})
    assert run_curl("-C", "-", server.url + "/big.bin") == f"206 {SIZE - 1000}"
    assert (temp_directory / "out").read_bytes() == large_file


def test_wget_resumes_and_detects_completion(serve_example_config, temp_directory, large_file):
    server = serve_example_config("mirror.toml")
    write_files(temp_directory, {"big.bin": large_file[: 20 << 20]})
    for status in ("206", "416"):
        assert (
            f"HTTP/1.1 {status}"
            in run_command("wget", "-c", "-S", "-nv", server.url + "/big.bin", cwd=temp_directory).stderr
        )
        assert (temp_directory / "big.bin").read_bytes() == large_file


def test_aria2_downloads_in_parts(serve_example_config, temp_directory, large_file):
    server = serve_example_config("mirror.toml")
    run_command(
        "aria2c",
        "--no-conf",
        "-x4",
        "-s4",
        "-k1M",
        "--max-download-limit=60M",
        "-d",
        temp_directory,
        server.url + "/big.bin",
    )
    assert (temp_directory / "big.bin").read_bytes() == large_file
    assert server.get_stat("replies_2xx") > 1


def test_apt_updates_and_downloads(serve_example_config, root, temp_directory):
    control = "Package: sample\nVersion: 1.0+x~1\nArchitecture: all\nMaintainer: none\nDescription: a sample\n"
    write_files(temp_directory, {"package/DEBIAN/control": control, "package/data": random.randbytes(100_000)})
    run_command("dpkg-deb", "--build", temp_directory / "package", root)
    index = run_command("dpkg-scanpackages", ".", cwd=root).stdout.encode()
    release = (
        f"Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n"
    )
    write_files(root, {"Packages": index, "Release": release})
    server = serve_example_config("mirror.toml")
    settings = f'Dir "{temp_directory}/apt"; Acquire::http::Proxy "DIRECT"; '
    settings += 'APT::Sandbox::User "root"; Debug::NoLocking "true";\n'
    write_files(
        temp_directory / "apt", {"apt.conf": settings, "etc/apt/sources.list": f"deb [trusted=yes] {server.url} ./\n"}
    )
    write_files(
        temp_directory / "apt",
        {"var/lib/dpkg/status": "", "var/lib/apt/lists/partial/x": "", "var/cache/apt/archives/partial/x": ""},
    )

    def run_apt(*words):
        return run_command(
            "apt-get", *words, cwd=temp_directory, env=os.environ | {"APT_CONFIG": str(temp_directory / "apt/apt.conf")}
        ).stdout

    assert "Packages" in run_apt("update")
    assert "Hit:" in run_apt("update") and server.get_stat("replies_3xx") == 1
    run_apt("download", "sample")
    assert next(temp_directory.glob("*.deb")).read_bytes() == next(root.glob("*.deb")).read_bytes()


def test_git_clones_and_pulls_over_the_dumb_protocol(serve_example_config, root, temp_directory):
    def run_git(*words, cwd=temp_directory):
        return run_command("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words, cwd=cwd)

    def publish(content):
        write_files(temp_directory, {"work/file": content})
        for words in (["add", "."], ["commit", "-m", content], ["push", root / "repo.git", "main"]):
            run_git(*words, cwd=temp_directory / "work")
        run_git("update-server-info", cwd=root / "repo.git")

    run_git("init", "-b", "main", "work")
    run_git("init", "-b", "main", "--bare", root / "repo.git")
    publish("one")
    run_git("gc", cwd=root / "repo.git")
    run_git("clone", serve_example_config("mirror.toml").url + "/repo.git", "clone")
    assert (temp_directory / "clone/file").read_text() == "one"
    publish("two")
    wait_until(
        lambda: run_git("pull", cwd=temp_directory / "clone") and (temp_directory / "clone/file").read_text() == "two"
    )
