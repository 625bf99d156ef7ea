"""What the cache reserves, evicts and releases."""

import base64
import contextlib
import json
import os
import random
import resource
import time
from pathlib import Path

import cgroups
import pytest
from harness import (
    over_every_protocol,
    read_response,
    run_command,
    wait_for_invalidation,
    wait_until,
    write_files,
)

LARGE = 20 << 20
SLOW_DISK_THREADS = "stages.file.threads=32"  # the default pool grows to this only while a disk is slow

enter_small_cgroup = cgroups.enter_small_cgroup


def download_cold_files(server, root):
    """Requests 32 different files of 8 MiB at once, checks each 200, and returns the statuses."""
    for number in range(32):
        with (root / f"{number}.bin").open("wb") as file:
            file.write(bytes([number]))
            file.truncate(8 << 20)

    sockets = [server.send(f"/{number}.bin") for number in range(32)]
    statuses = []
    for number, sock in enumerate(sockets):
        with sock:
            response = read_response(sock)
        assert response.status != 200 or response.body == bytes([number]).ljust(8 << 20, b"\0")
        statuses.append(response.status)
    return statuses


@pytest.mark.footprint
@over_every_protocol
def test_cold_files_are_served_within_a_128_mib_cgroup(enter_small_cgroup, serve, root):
    server = serve(SLOW_DISK_THREADS, preexec_fn=enter_small_cgroup)
    assert set(download_cold_files(server, root)) == {200}


@pytest.mark.footprint
def test_cold_files_are_served_or_rejected_under_an_address_space_limit(serve, root):
    server = serve(SLOW_DISK_THREADS, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)))
    statuses = download_cold_files(server, root)
    assert 200 in statuses and set(statuses) <= {200, 503}


@pytest.mark.footprint
def test_failed_allocation_fails_only_its_request(serve, root):
    server = serve("stages.file.threads=1")
    assert server.get("/hello.txt").status == 200
    write_files(root, {"a.bin": bytes(8 << 20)})
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (server.get_memory_bytes("VmData") + (4 << 20), -1))
    assert server.get("/a.bin").status == 503
    server.wait_for_log("memory allocation failed")
    assert server.get("/hello.txt").status == 200
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (-1, -1))
    assert server.get("/a.bin").status == 200


@over_every_protocol
def test_entries_are_evicted_for_a_listing(serve, root):
    names = [f"{number:0200}" for number in range(2000)]
    write_files(root / "many", dict.fromkeys(names, ""))
    write_files(root, {f"{number}.bin": bytes(300_000) for number in range(16)})
    server = serve("list=true", "cache.max_bytes=4MiB")
    for number in [*range(16), *range(16)]:
        assert [server.get(f"/{number}.bin", "HEAD").status for _ in range(2)] == [200, 200]
    assert server.ctl("cache")["bytes"] > 3 << 20
    assert sorted(item["name"] for item in json.loads(server.get("/many/?format=json").body)) == names
    assert server.ctl("cache")["bytes"] <= 4 << 20
    server.ctl("set cache.max_bytes 1MiB")
    assert server.get("/many/").status == 503
    server.wait_for_log("(cache.max_bytes = 1048576)")


def count_watches(server):
    count = 0
    for fdinfo in Path(f"/proc/{server.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += fdinfo.read_text().count("inotify wd:")
    return count


def test_watches_are_removed_with_their_entries(serve, root):
    write_files(root, {f"{number}/a.txt": "old" for number in range(300)})
    server = serve("cache.max_entries=20")
    for number in range(300):
        assert server.get(f"/{number}/a.txt").body == b"old"
    wait_until(lambda: count_watches(server) < 60)
    write_files(root, {"299/a.txt": "new", "0/a.txt": "new"})
    wait_for_invalidation()
    assert [server.get(f"/{number}/a.txt").body for number in (0, 299)] == [b"new"] * 2
    server.ctl("cache purge")
    wait_until(lambda: count_watches(server) == 0)


def encode_credentials(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


@pytest.mark.parametrize("is_watched", [True, False])
@over_every_protocol
def test_accepted_password_survives_failures_scans_reloads_and_expiry(serve, temp_directory, is_watched):
    users, valid = temp_directory / "users", encode_credentials("ann:secret")
    run_command("htpasswd", "-cbB", "-C4", users, "ann", "secret")
    if not is_watched:
        os.link(users, temp_directory / "hard_link")
    server = serve(f"auth.file={users}", "cache.max_entries=20")
    assert server.get("/hello.txt", authorization=valid).status == 200
    for number in range(40):
        assert server.get("/hello.txt", authorization=encode_credentials(f"ann:{number}")).status == 401
    assert server.ctl("cache")["entries"] > 20  # the failures evicted no file
    for number in range(40):
        server.get(f"/absent-{number}")
    time.sleep(1.05)
    assert server.get("/hello.txt", authorization=valid).status == 200
    server.ctl("reload")
    assert server.get("/hello.txt", authorization=valid).status == 200
    assert server.get_stat("password_checks") == 41
    run_command("htpasswd", "-bB", "-C4", users, "ann", "changed")
    wait_for_invalidation()
    assert server.get("/hello.txt", authorization=valid).status == 401


def test_signed_in_user_is_served_while_the_auth_stage_is_full(serve, temp_directory):
    users, valid = temp_directory / "users", encode_credentials("ann:secret")
    run_command("htpasswd", "-cbB", "-C8", users, "ann", "secret")
    server = serve(f"auth.file={users}", "stages.auth.threads=1")
    assert server.get("/hello.txt", authorization=valid).status == 200
    flood = [server.send("/hello.txt", authorization=encode_credentials(f"ann:{number}")) for number in range(150)]
    server.ctl("reload")
    assert server.get("/hello.txt", authorization=valid).status == 200
    assert {read_response(sock).status for sock in flood} == {401, 503}


def wait_for_snapshot(server, target):
    def is_closed():
        server.get(target, "HEAD")
        return not any(fd.link.endswith(target) for fd in server.list_descriptors())

    wait_until(is_closed, f"a snapshot of {target}")


@over_every_protocol
def test_hot_large_file_becomes_a_snapshot_with_the_same_etag(serve, root):
    write_files(root, {"big.bin": (content := random.randbytes(LARGE))})
    server = serve()
    etag = server.get("/big.bin", "HEAD").headers["ETag"]
    assert server.ctl("cache")["bytes"] < 1 << 20
    wait_for_snapshot(server, "/big.bin")
    assert server.ctl("cache")["bytes"] > LARGE and server.get_memory_bytes("RssShmem") < 1 << 20
    response = server.get("/big.bin")
    assert (response.body == content, response.headers["ETag"]) == (True, etag)
    write_files(root, {"big.bin": "new"})
    wait_until(lambda: server.ctl("cache")["bytes"] < 1 << 20, "the stale snapshot to be freed")
    assert server.get("/big.bin").body == b"new"


def test_scan_of_large_files_evicts_only_other_large_files(serve, root):
    small_files = {f"{number}.txt": "x" * 5000 for number in range(50)}
    write_files(root, small_files | {f"{number}.bin": bytes(9 << 20) for number in range(5)})
    server = serve("cache.max_bytes=36MiB")

    def count_small_file_loads():
        before = server.ctl("stats")
        assert all(server.get("/" + name).status == 200 for name in small_files)
        after = server.ctl("stats")
        loads, invalidations = (after[name] - before[name] for name in ("cache_loads", "cache_invalidations"))
        return loads - invalidations

    assert [count_small_file_loads() for _ in range(2)] == [50, 0]
    for number in range(5):
        wait_for_snapshot(server, f"/{number}.bin")
        assert server.ctl("cache")["bytes"] <= 36 << 20
    assert count_small_file_loads() == 0
