"""A fixture that limits the memory of a server."""

from pathlib import Path

import pytest


@pytest.fixture
def enter_small_cgroup(temp_directory):
    """Yields a `preexec_fn` that moves the process into a cgroup of 128 MiB."""
    own_groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in own_groups:
        group, limit_file = Path(f"/sys/fs/cgroup/memory{own_groups['memory']}"), "memory.limit_in_bytes"
    else:
        group, limit_file = Path(f"/sys/fs/cgroup{own_groups['']}").parent, "memory.max"
    group /= temp_directory.name
    group.mkdir()
    (group / limit_file).write_text(str(128 << 20))
    yield lambda: (group / "cgroup.procs").write_text("0")
    group.rmdir()
