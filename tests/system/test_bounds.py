"""More URLs and more bytes than the cache can hold."""

import random

import pytest
from harness import run_command, wait_until, write_files

pytestmark = pytest.mark.footprint


def request_paths(server, temp_directory, paths):
    """Requests each path once, and returns the number found."""
    write_files(temp_directory, {"urls": "".join(f"{server.url}{path}\n" for path in paths)})
    output = run_command("h2load", "-c1", "-m100", f"-n{len(paths)}", "-i", temp_directory / "urls").stdout
    assert f"{len(paths)} done" in output and " 0 5xx" in output and " 0 errored" in output, output
    return int(output.split("status codes: ")[1].split()[0])


def count_cache_loads(server, temp_directory, paths):
    """Returns the number of cache misses. An unrelated inotify event in /tmp can invalidate a cached entry."""
    before = server.ctl("stats")
    assert request_paths(server, temp_directory, paths) == len(paths)
    after = server.ctl("stats")
    return after["cache_loads"] - before["cache_loads"] - (after["cache_invalidations"] - before["cache_invalidations"])


@pytest.mark.parametrize(
    ("count", "threads"),
    [
        (100_000, "auto"),
        *(pytest.param(*case, marks=pytest.mark.full) for case in [(1_000_000, "auto"), (400_000, 64)]),
    ],
)
def test_unbounded_urls_respect_the_cache_limit_and_preserve_the_hot_set(serve, root, temp_directory, count, threads):
    hot = [f"/hot/{number}" for number in range(200)]
    write_files(root, {path[1:]: random.randbytes(5000) for path in hot})
    for name in "0123456789":
        (root / name).symlink_to(".")  # so that any number, digit by digit, is another URL of each file
    server = serve("cache.max_bytes=16MiB", f"stages.file.threads={threads}")
    before = server.get_memory_bytes()
    count_cache_loads(server, temp_directory, hot * 3)
    for first in range(0, count, 50_000):
        numbers = range(first, first + 50_000)
        paths = [
            f"/{'/'.join(str(number))}/hello.txt" if number % 8 == 0 else f"/absent-{number}" for number in numbers
        ]
        assert request_paths(server, temp_directory, paths) == 50_000 // 8
        assert count_cache_loads(server, temp_directory, hot) == 0
        assert server.ctl("cache")["bytes"] <= 16 << 20
    thread_allowance = len(server.get_stage("file")["own_threads"][2:]) * (100 << 10)  # as docs/limits.md allows
    assert server.get_memory_bytes() - before < (20 << 20) + thread_allowance


def get_total_memory_bytes(server):
    return server.get_memory_bytes() + sum(fd.size for fd in server.list_descriptors() if "memfd" in fd.link)


@pytest.mark.parametrize("threads", ["auto", 64])
def test_site_ten_times_the_cache_size_respects_the_limit_and_preserves_the_hot_set(
    serve, root, temp_directory, threads
):
    sizes = [random.Random(number).choice([2000, 30_000, 100_000, 500_000]) for number in range(1100)]
    write_files(root, {f"{number}.bin": bytes(size) for number, size in enumerate(sizes)})
    assert sum(sizes) > 10 * (16 << 20)
    paths = [f"/{number}.bin" for number in range(len(sizes))]
    server = serve("cache.max_bytes=16MiB", f"stages.file.threads={threads}")
    before = server.get_memory_bytes()
    count_cache_loads(server, temp_directory, paths[:30] * 3)
    count_cache_loads(server, temp_directory, paths[:30])
    for _ in range(3):
        count_cache_loads(server, temp_directory, paths[30:])
        assert count_cache_loads(server, temp_directory, paths[:30]) == 0
        assert server.ctl("cache")["bytes"] <= 16 << 20
    assert get_total_memory_bytes(server) - before < 24 << 20


def test_file_threads_do_not_retain_read_buffers(serve, root, temp_directory):
    write_files(root, {f"{number}.bin": bytes(4_000_000) for number in range(40)})
    server = serve("cache.max_bytes=16MiB", "stages.file.threads=16")
    before = server.get_memory_bytes()
    assert request_paths(server, temp_directory, [f"/{number}.bin" for number in range(40)]) == 40
    wait_until(lambda: server.get_memory_bytes() - before < 6 << 20, "the memory to come back")


def test_stable_files_among_changing_files_respect_the_memory_limit(serve, root):
    server = serve("cache.max_bytes=48MiB")
    before, stable_files = server.get_memory_bytes(), {}
    for number in range(60):
        stable_files[f"{number}.bin"] = random.randbytes(30_000)
        files = {f"{number}.bin": stable_files[f"{number}.bin"], "changing.bin": bytes([number]) * 4_000_000}
        write_files(root, files)
        for name, content in files.items():
            wait_until(lambda name=name, content=content: server.get("/" + name).body == content)
        assert get_total_memory_bytes(server) - before < 72 << 20
    assert all(server.get("/" + name).body == content for name, content in stable_files.items())
