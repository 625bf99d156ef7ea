"""Mixed traffic with every body verified, while files, threads and the config change. --soak sets the seconds."""

import gzip
import itertools
import random
import socket
import time
from collections import Counter

import pytest
from checker.transport import PROTOCOLS, wrap_protocol
from harness import (
    TIMEOUT_SECONDS,
    as_nobody,
    build_request,
    read_response,
    repeat_in_threads,
    reset_connection,
    wait_for_invalidation,
    wait_until,
    write_files,
)

SIZES = {"tiny.txt": 20, "page.html": 5000, "a/b/copied.css": 12_000, "a/medium.js": 100_000, "larger.bin": 700_000}
LARGE = {"large.bin": 9 << 20}
FILES = SIZES | LARGE


def content(name, version):
    """Every line names its file and its version, and where it lies in a block that repeats."""
    block = b"".join(b"%08d %s %d\n" % (version, name.encode(), line) for line in range(min(FILES[name], 997)))
    return (block * (FILES[name] // len(block) + 1))[: FILES[name]]


@pytest.mark.parametrize("protocol", ["https"])
@pytest.mark.parametrize("user", [pytest.param("as started", marks=pytest.mark.concurrent), "nobody"])
def test_soak(serve_config, root, temp_directory, request, user):
    write_files(root, {name: content(name, 0) for name in FILES})
    config = f'root = "{root}"\ncache.max_bytes = "4MiB"\n'
    server = serve_config(config, **as_nobody() if user == "nobody" else {})
    written, visible, counts = dict.fromkeys(FILES, 0), dict.fromkeys(FILES, 0), Counter()
    seeds, shared_rng = itertools.count(), random.Random(1)

    def run_client_session():
        rng = random.Random(next(seeds))
        protocol = rng.choice(PROTOCOLS)
        port = server.plain_port if protocol == "http" else server.port
        plain = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        with plain, wrap_protocol(protocol, plain) as sock:
            for name in rng.choices(list(FILES), [30] * len(SIZES) + [1], k=rng.randrange(1, 20)):
                first = rng.randrange(FILES[name]) * (rng.random() < 0.2)
                headers = (
                    {"range": f"bytes={first}-"} if first else {"accept_encoding": rng.choice(["gzip", "identity"])}
                )
                oldest = visible[name]
                sock.sendall(build_request("/" + name, **headers))
                if rng.random() < 0.01:
                    return reset_connection(getattr(sock, "sock", sock))
                response = read_response(sock)
                body = gzip.decompress(response.body) if response.headers["Content-Encoding"] else response.body
                assert response.status == (206 if first else 200)
                assert any(body == content(name, one)[first:] for one in range(oldest, written[name] + 1)), name
                counts[protocol] += 1

    def modify_random_file():
        name = shared_rng.choice(list(FILES))
        written[name] += 1
        write_files(root, {"staged": content(name, written[name])})
        if name in SIZES and user != "nobody" and shared_rng.random() < 0.5:  # only its owner can see a file's writers
            (root / name).write_bytes((root / "staged").read_bytes())
        else:
            (root / "staged").replace(root / name)
        wait_for_invalidation()
        visible[name] = written[name]
        counts["changes"] += 1

    def run_admin_command():
        stage = shared_rng.choice(["accept", "read", "parse", "send", "file", "compress", "handshake"])
        server.ctl(f"set stages.{stage}.threads {shared_rng.randint(1, 4)}")
        server.ctl(f"set pipeline.blocks {shared_rng.choice([2, 16, 256])}")
        server.ctl(f"set pipeline.handoff {shared_rng.choice(['carry', 'wake'])}")
        if shared_rng.random() < 0.3:
            write_files(temp_directory, {"prws.toml": f'{config}headers.X-Round = "{counts["reloads"]}"\n'})
            server.ctl(shared_rng.choice(["reload", "reload", "cache purge"]))
            counts["reloads"] += 1
        counts["resizes"] += 1
        time.sleep(0.1)

    def count_descriptors_in_use():
        """Pollers and rings belong to threads, of which a stage has had up to four."""
        return Counter(fd.link.partition(":")[0] for fd in server.list_descriptors() if "anon_inode" not in fd.link)

    before, count_before = count_descriptors_in_use(), len(server.list_descriptors())
    with (
        repeat_in_threads(run_client_session, 6),
        repeat_in_threads(modify_random_file, 1),
        repeat_in_threads(run_admin_command, 1),
    ):
        time.sleep(request.config.getoption("soak"))
    print(dict(counts), f"{server.get_memory_bytes('VmRSS') >> 20} MiB")
    assert all(counts[name] > 0 for name in (*PROTOCOLS, "changes", "resizes"))

    wait_until(lambda: (stats := server.ctl("stats"))["connections"] == stats["connection_memory_bytes"] == 0)
    wait_until(lambda: server.ctl("cache purge") and server.ctl("cache")["entries"] == 0, "every pin to come back")
    wait_until(lambda: count_descriptors_in_use() == before, "every descriptor to come back")
    assert len(server.list_descriptors()) <= count_before + 3 * 4 * 3  # a poller, its eventfd and an io_uring
    assert "error" not in server.read_log()
