"""Starts, inspects and stops a prws process."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from checker.transport import wrap_protocol

from .client import build_request, get
from .constants import TIMEOUT_SECONDS
from .processes import is_running
from .waiting import wait_until


@dataclass
class Descriptor:
    link: str
    size: int
    flags: int


class Server:
    """A prws process with a private runtime directory."""

    def __init__(self, command, runtime_directory, protocol, **options):
        runtime_directory.mkdir()
        if "user" in options:  # that user may have no access to the build directory
            shutil.chown(runtime_directory, options["user"])
            command = [shutil.copy(command[0], runtime_directory), *command[1:]]
        self.protocol = protocol
        self.runtime_directory, self.admin = runtime_directory, runtime_directory / "admin.sock"
        self.environment = os.environ | {"RUNTIME_DIRECTORY": str(runtime_directory)} | options.pop("env", {})
        with (runtime_directory / "output").open("a") as output:
            options = {"stdout": output, "stderr": output} | options
            self.process = subprocess.Popen([str(word) for word in command], env=self.environment, **options)
        self.pid = self.process.pid

    def wait_until_listening(self):
        wait_until(
            lambda: "admin socket at" in self.read_log() or self.process.poll() is not None, "the server to start"
        )
        assert self.process.poll() is None, self.read_log()
        scheme = "http" if self.protocol == "http" else "https"
        self.plain_port, self.port = (
            int(re.search(rf"on {url_scheme}://\S+:(\d+)/", self.read_log())[1]) for url_scheme in ("http", scheme)
        )
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        if found := re.search(r"metrics at http://\S+:(\d+)/", self.read_log()):
            self.metrics_port = int(found[1])
        return self

    def read_log(self):
        return (self.runtime_directory / "output").read_text(errors="replace")

    def wait_for_log(self, text):
        return wait_until(lambda: text in self.read_log(), f"{text!r} in the log")

    def connect(self, receive_buffer=None, source=None):
        return wrap_protocol(self.protocol, self.connect_tcp(receive_buffer, source))

    def connect_tcp(self, receive_buffer=None, source=None):
        sock = socket.socket()
        if source:
            sock.bind((source, 0))
        if receive_buffer:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        sock.settimeout(TIMEOUT_SECONDS)
        sock.connect(("127.0.0.1", self.port))
        return sock

    def get(self, target, method="GET", **headers):
        return get(self.port, target, method, protocol=self.protocol, **headers)

    def send(self, target, receive_buffer=None, source=None, **headers):
        """Opens a connection, sends a request for `target`, and returns the socket."""
        sock = self.connect(receive_buffer, source)
        sock.sendall(build_request(target, **headers))
        return sock

    def send_command(self, line):
        """Sends an admin command, and returns whether it succeeded and its JSON result."""
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(TIMEOUT_SECONDS)
            sock.connect(str(self.admin))
            sock.sendall(f"--json {line}\n".encode())
            stream = sock.makefile("rb")
            status, size = stream.readline().split()
            return status == b"ok", json.loads(stream.read(int(size)))

    def ctl(self, line):
        ok, result = self.send_command(line)
        assert ok, result
        return result

    def get_command_error(self, line):
        ok, result = self.send_command(line)
        assert not ok, result
        return result["error"]

    def get_stat(self, name):
        value = self.ctl("stats")
        for part in name.split("."):
            value = value[part]
        return value

    def get_setting(self, key):
        return self.ctl(f"get {key}")[0]["value"]

    def get_stage(self, name):
        return next(stage for stage in self.ctl("sample")["stages"] if stage["name"] == name)

    def upgrade(self):
        old = self.pid
        self.ctl("upgrade")
        self.pid = self.get_stat("pid")
        assert self.pid != old
        return old

    def list_thread_names(self):
        names = []
        for comm in Path(f"/proc/{self.pid}/task").glob("*/comm"):
            with contextlib.suppress(OSError):
                names.append(comm.read_text().strip())
        return names

    def list_symbolizer_pipes(self):
        """ThreadSanitizer starts llvm-symbolizer as a child when it first matches a race against tsan.supp."""
        pipes = []
        for children in Path(f"/proc/{self.pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):  # the thread or the child has exited
                for child in (Path("/proc", pid) for pid in children.read_text().split()):
                    if (child / "comm").read_text().startswith("llvm-symbolizer"):
                        pipes += [os.readlink(child / f"fd/{fd}") for fd in (0, 1)]
        return pipes

    def list_descriptors(self):
        """The descriptors that prws itself has opened or inherited."""
        found = []
        for fd in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just been closed
                flags = re.search(r"flags:\s+(\d+)", (fd.parent.with_name("fdinfo") / fd.name).read_text())[1]
                found.append(Descriptor(os.readlink(fd), fd.stat().st_size, int(flags, 8)))
        symbolizer_pipes = self.list_symbolizer_pipes()
        return [descriptor for descriptor in found if descriptor.link not in symbolizer_pipes]

    def get_cpu_ticks(self):
        return sum(map(int, Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    def suspend(self):
        """Sends SIGSTOP, and waits until every thread has stopped."""
        os.kill(self.pid, signal.SIGSTOP)
        threads = Path(f"/proc/{self.pid}/task")
        wait_until(lambda: all("State:\tT" in path.read_text() for path in threads.glob("*/status")))

    def wait_until_idle(self):
        """Waits until the server uses almost no CPU. Times out if it busy-loops."""

        def is_idle():
            before = self.get_cpu_ticks()
            time.sleep(0.3)
            return self.get_cpu_ticks() - before <= 2

        return wait_until(is_idle, "the server to become idle")

    def get_memory_bytes(self, field="RssAnon"):
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]) << 10

    def stop(self):
        """Asserts that every block returns to the pool and that the server exits cleanly."""
        try:
            if is_running(self.pid) and self.admin.exists():
                wait_until(
                    lambda: (stats := self.ctl("stats"))["free_blocks"] == stats["blocks"], "all blocks to be free"
                )
                self.ctl("stop now")
                wait_until(lambda: not is_running(self.pid), "the server to exit")
        finally:
            if is_running(self.pid):
                os.kill(self.pid, signal.SIGKILL)
        assert self.process.wait(TIMEOUT_SECONDS) == 0, self.read_log()
        assert "Sanitizer" not in self.read_log()
