"""A PostgreSQL server of a test's own, which it may crash."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.server.serving import eventually


class OwnPostgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._process = programs, folder, None
        self._as = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}  # it refuses to be root
        if self._as["user"]:
            shutil.chown(folder, self._as["user"])
        setup = [
            programs / "initdb",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(setup, check=True, capture_output=True, **self._as)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F"]
        self._process = subprocess.Popen(
            [self._programs / "postgres", *options], stderr=subprocess.DEVNULL, **self._as
        )
        eventually(self._is_ready, 60)

    def crash(self):
        """Its immediate shutdown: no checkpoint, and recovery at the next start."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    @contextmanager
    def frozen(self):
        """Its processes stand still, while its machine goes on accepting connections."""
        self._process.send_signal(signal.SIGSTOP)
        found = subprocess.run(["pgrep", "-P", str(self._process.pid)], capture_output=True, text=True)
        children = [int(pid) for pid in found.stdout.split()]
        try:
            for pid in children:
                os.kill(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in (*children, self._process.pid):
                os.kill(pid, signal.SIGCONT)

    def _is_ready(self):
        assert self._process.poll() is None, "PostgreSQL did not start"
        ask = [
            self._programs / "pg_isready",
            "-q",
            "-U",
            "postgres",
            "-h",
            "127.0.0.1",
            "-p",
            str(self._port),
        ]
        return subprocess.run(ask).returncode == 0


@contextmanager
def own_postgres():
    if os.name != "posix" or not (initdb := shutil.which("initdb")):
        pytest.skip("needs PostgreSQL's programs: put initdb on the PATH")
    pytest.importorskip("psycopg")
    with tempfile.TemporaryDirectory() as folder:
        server = OwnPostgres(Path(initdb).resolve().parent, folder)
        try:
            server.start()
            yield server
        finally:
            server.crash()
