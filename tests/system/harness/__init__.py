"""Runs the real binary on loopback, and talks to it over real sockets."""

from .client import (
    Reader,
    Response,
    build_request,
    find_free_port,
    get,
    over_every_protocol,
    read_response,
    read_to_end,
    reset_connection,
)
from .constants import MANUAL, MECHANISMS, PROJECT_ROOT, PRWS, TIMEOUT_SECONDS, WEBSTONE
from .files import create_certificate, create_empty_files, replace_symlink, write_files
from .load import generate_load, repeat_in_threads, run_wrk, start_stalled_download
from .processes import as_nobody, deny_syscall, get_failure_message, is_running, run_command, run_prws
from .server import Server
from .waiting import wait_for_invalidation, wait_until

__all__ = [
    "MANUAL",
    "MECHANISMS",
    "PROJECT_ROOT",
    "PRWS",
    "Reader",
    "Response",
    "Server",
    "TIMEOUT_SECONDS",
    "WEBSTONE",
    "as_nobody",
    "build_request",
    "create_certificate",
    "create_empty_files",
    "deny_syscall",
    "find_free_port",
    "generate_load",
    "get",
    "get_failure_message",
    "is_running",
    "over_every_protocol",
    "read_response",
    "read_to_end",
    "repeat_in_threads",
    "replace_symlink",
    "reset_connection",
    "run_command",
    "run_prws",
    "run_wrk",
    "start_stalled_download",
    "wait_for_invalidation",
    "wait_until",
    "write_files",
]
