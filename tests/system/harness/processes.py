"""Runs programs, and restricts their system calls, user and resources."""

import contextlib
import os
import resource
import subprocess
from pathlib import Path

import pytest
import seccomp

from .constants import PRWS


def run_command(*command, check=True, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def run_prws(*arguments, wrapper=(), **options):
    return run_command(*wrapper, PRWS, *arguments, **options)


def get_failure_message(*arguments, **options):
    """Runs prws, asserts that it fails, and returns its stderr."""
    result = run_prws(*arguments, check=False, **options)
    assert result.returncode > 0, result.stdout + result.stderr
    return result.stderr


def deny_syscall(call, error):
    """Returns a `preexec_fn` that makes the system call `call` fail with the errno `error`."""

    def install_filter():
        rules = seccomp.SyscallFilter(seccomp.ALLOW)
        rules.add_rule(seccomp.ERRNO(error), call)
        rules.load()

    return install_filter


def as_nobody(**limits):
    """Options that start a server as another user, under resource limits such as NPROC=10."""

    def apply_limits():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    if os.geteuid() != 0:
        pytest.skip("changing user requires root")
    return {"user": "nobody", "group": "nogroup", "extra_groups": [], "preexec_fn": apply_limits}


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False
