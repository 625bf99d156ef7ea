"""Bounds, single loads, and complete and fresh responses."""

import os
import random
import time
from http.client import IncompleteRead

import pytest
from harness import (
    as_nobody,
    build_request,
    over_every_protocol,
    read_response,
    repeat_in_threads,
    replace_symlink,
    run_command,
    wait_for_invalidation,
    wait_until,
    write_files,
)

LARGE = 24 << 20


@over_every_protocol
def test_concurrent_misses_share_one_load(serve, slow_disk):
    server = serve()
    (slow_disk / "hang").touch()
    sockets = [server.send("/slow/a.bin") for _ in range(30)]
    wait_until(lambda: server.get_stat("cache_misses") == 30)
    (slow_disk / "hang").unlink()
    assert {read_response(sock).body for sock in sockets} == {b"x" * 100}
    assert (server.get_stat("cache_loads"), server.get_stat("cache_misses")) == (1, 30)


def test_disk_timeout_returns_504_and_other_requests_are_served(serve, slow_disk):
    server = serve("timeouts.disk=50ms")
    wait_until(lambda: server.get("/hello.txt").status == 200)
    assert server.get("/slow/a.bin").status == 504
    assert server.get("/hello.txt").status == 200


def test_bytes_entries_and_descriptors_are_bounded(serve, root):
    files = {f"{n}.bin": random.randbytes(random.choice([100, 40_000, 300_000])) for n in range(300)}
    write_files(root, files)
    server = serve("cache.max_bytes=4MiB", "cache.max_entries=50", "cache.max_descriptors=8")
    for name, content in files.items():
        assert server.get("/" + name).body == content
        assert server.get("/absent-" + name).status == 404
        cache_stats = server.ctl("cache")
        assert cache_stats["bytes"] <= 4 << 20 and cache_stats["entries"] <= 52 and cache_stats["descriptors"] <= 8
    assert server.get_stat("cache_evictions") > 500


def test_disabled_cache_loads_on_every_request_and_keeps_etags(serve):
    cached, uncached = serve(), serve("cache.max_entries=0")
    assert {uncached.get("/hello.txt").headers["ETag"] for _ in range(3)} == {cached.get("/hello.txt").headers["ETag"]}
    assert uncached.get_stat("cache_loads") == 3


def test_a_file_too_large_for_the_cache_keeps_its_etag(serve, root):
    write_files(root, {"a.bin": (content := random.randbytes(1 << 20))})
    large_cache_response, small_cache_response = serve().get("/a.bin"), serve("cache.max_bytes=64KiB").get("/a.bin")
    assert large_cache_response.body == small_cache_response.body == content
    assert large_cache_response.headers["ETag"] == small_cache_response.headers["ETag"]


def test_deleted_large_file_is_closed_without_a_request(serve, root):
    write_files(root, {"big.bin": bytes(LARGE)})
    server = serve()
    assert len(server.get("/big.bin").body) == LARGE
    (root / "big.bin").unlink()
    wait_until(lambda: not any("big.bin" in fd.link for fd in server.list_descriptors()))


@over_every_protocol
def test_snapshot_queued_in_the_socket_outlives_its_entry(serve, root):
    write_files(root, {"a.bin": (content := random.randbytes(60_000))})
    server = serve()
    with server.send("/a.bin", receive_buffer=4096) as sock:
        wait_until(lambda: server.get_stat("sent_bytes") > 3000)
        for byte in range(20):
            server.ctl("cache purge")
            write_files(root, {f"{byte}.bin": bytes([byte]) * 60_000})
            assert server.get(f"/{byte}.bin").body == bytes([byte]) * 60_000
        assert read_response(sock).body == content


def test_directories_are_closed_without_a_request(serve, root):
    write_files(root, {"a/b/c.txt": "c"})
    server = serve()
    assert server.get("/a/b/c.txt").body == b"c"
    wait_until(lambda: not any(fd.link.startswith(str(root)) for fd in server.list_descriptors()))


def test_unsearchable_directory_hides_uncached_files(serve, root):
    write_files(root, {"a/b/first.txt": "1", "a/b/second.txt": "2"})
    server = serve(**as_nobody())
    assert server.get("/a/b/first.txt").status == 200
    (root / "a").chmod(0o700)
    assert server.get("/a/b/second.txt").status == 403


def test_write_through_an_external_hard_link_is_detected(serve, root, temp_directory):
    os.link(root / "hello.txt", temp_directory / "elsewhere")
    server = serve()
    assert server.get("/hello.txt").body == b"hello\n"
    (temp_directory / "elsewhere").write_text("again\n")
    time.sleep(1.05)
    assert server.get("/hello.txt").body == b"again\n"


def test_missing_root_returns_503_and_recovers(serve, root, temp_directory):
    server = serve()
    root.rename(temp_directory / "away")
    wait_for_invalidation()
    assert server.get("/hello.txt").status == 503
    server.wait_for_log("cannot open the root")
    (temp_directory / "away").rename(root)
    assert server.get("/hello.txt").status == 200


def test_unrelated_changes_cause_no_load(serve, root, temp_directory):
    server = serve()
    server.get("/hello.txt")
    write_files(temp_directory, {"beside-the-root": "x", "root/other.txt": "x"})
    wait_for_invalidation()
    server.get("/hello.txt")
    assert server.get_stat("cache_loads") == 1


def test_a_log_that_is_always_open_is_served(serve, root):
    server = serve()
    with (
        (root / "live.log").open("wb", buffering=0) as log,
        repeat_in_threads(lambda: (log.write(b"line\n"), time.sleep(0.001)), 1),
    ):
        sizes = [len(server.get("/live.log").body) for _ in range(5)]
    assert sizes == sorted(sizes) and sizes[0] > 0


@pytest.mark.parametrize("size", [100, LARGE])
@over_every_protocol
def test_an_etag_never_matches_changed_content_with_a_pinned_mtime(serve, root, size):
    server, tags = serve(), set()
    for byte in b"abc":
        write_files(root, {"a.bin": bytes([byte]) * size})
        os.utime(root / "a.bin", (1, 1))
        wait_for_invalidation()
        response = server.get(
            "/a.bin", if_none_match=", ".join(tags), if_modified_since="Fri, 01 Jan 2021 00:00:00 GMT"
        )
        assert response.body == bytes([byte]) * size and "Last-Modified" not in response.headers
        tags.add(response.headers["ETag"])


def test_mirrors_agree_on_the_etag_of_a_large_file(serve_example_config, root):
    server, tags = serve_example_config("mirror.toml"), set()
    for _ in range(2):
        write_files(root, {"a.iso": bytes(LARGE)})
        os.utime(root / "a.iso", (1.6e9, 1.6e9))
        wait_for_invalidation()
        tags.add(server.get("/a.iso", "HEAD").headers["ETag"])
    assert len(tags) == 1


def download_during(server, change):
    with server.connect(receive_buffer=1 << 16) as sock:
        sock.sendall(build_request("/big.bin"))
        wait_until(lambda: server.get_stat("sent_bytes") > 10_000)  # more than the handshakes
        change()
        return read_response(sock).body


@pytest.mark.parametrize("how", ["over", "away"])
@over_every_protocol
def test_large_file_replaced_by_rename_is_served_entirely_from_the_old_version(serve, root, how):
    write_files(root, {"big.bin": b"o" * LARGE, "new": b"n" * LARGE})

    def replace():
        if how == "away":
            (root / "big.bin").rename(root / "old")
        (root / "new").replace(root / "big.bin")

    assert download_during(serve(), replace) == b"o" * LARGE


@pytest.mark.parametrize("restores_mtime", [False, True])
@over_every_protocol
def test_large_file_overwritten_in_place_aborts_the_response(serve, root, restores_mtime):
    write_files(root, {"big.bin": b"o" * LARGE})
    before = (root / "big.bin").stat()

    def overwrite():
        with (root / "big.bin").open("r+b") as file:
            file.write(b"n" * LARGE)
        if restores_mtime:
            os.utime(root / "big.bin", ns=(before.st_atime_ns, before.st_mtime_ns))

    server = serve()
    with pytest.raises(IncompleteRead):
        download_during(server, overwrite)
    assert server.get_stat("connections_closed.file_failed") == (server.protocol != "h2")  # which resets the stream
    server.wait_for_log("it changed while it was being sent")


@pytest.mark.concurrent
@pytest.mark.parametrize("method", ["rsync", "rename", "symlink", "overwrite"])
@over_every_protocol
def test_deploys_under_load_return_complete_and_fresh_responses(serve, temp_directory, method):
    sizes = {"small.bin": 1000, "deep/medium.bin": 300_000}

    def build_release(version):
        return write_files(
            temp_directory / f"v{version}", {name: bytes([version]) * size for name, size in sizes.items()}
        )

    def deploy(release):
        if method == "rsync":
            run_command("rsync", "-a", "--ignore-times", f"{release}/", temp_directory / "current")
        elif method == "symlink":
            replace_symlink(temp_directory / "current", release)
        for name in sizes:
            if method == "rename":
                (release / name).replace(temp_directory / "current" / name)
            elif method == "overwrite":
                (temp_directory / "current" / name).write_bytes((release / name).read_bytes())

    replace_symlink(temp_directory / "current", build_release(0))
    server, oldest_allowed = serve(root=temp_directory / "current"), 0

    def check_response():
        name, min_version = random.choice(list(sizes)), oldest_allowed
        response = server.get("/" + name)
        assert response.status == 200 and len(response.body) == sizes[name]
        assert response.body.count(response.body[:1]) == len(response.body) and response.body[0] >= min_version

    with repeat_in_threads(check_response):
        for version in range(1, 16):
            deploy(build_release(version))
            wait_for_invalidation()
            oldest_allowed = version
            check_response()
