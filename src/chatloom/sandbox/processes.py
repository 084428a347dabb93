"""The host's side of the processes that calls run in."""

import asyncio
import contextlib
import functools
import json
import os
import platform
import shutil
import site
import socket
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path

from chatloom.sandbox.settings import CodeSettings, add_line
from chatloom.sandbox.worker import folders, wire
from chatloom.sandbox.worker.syscalls import MACHINES
from chatloom.settings import home

SPARES = 2
_START = (
    "import json, sys; sys.path.append(sys.argv[1]); from worker.{} import main; sys.path.pop();"
    "arguments = json.loads(sys.argv[2]); del sys.argv[1:]; main(*arguments)"
)
_ENVIRONMENT = {
    "TZ": "UTC",
    "MPLBACKEND": "Agg",
    # Each further arena or thread pool reserves address space, which is what the memory limit counts.
    "MALLOC_ARENA_MAX": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Link once in the worker, not again in each of its forks.
    "LD_BIND_NOW": "1",
}
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "SYSTEMROOT")


@functools.cache
def isolation_gap() -> str | None:
    """Why this system cannot isolate code, if it cannot."""
    from chatloom.sandbox.worker import landlock

    if platform.system() != "Linux":
        return "isolation needs Linux"
    if platform.machine() not in MACHINES or sys.maxsize < 2**32:
        return "isolation needs a 64-bit Python on x86-64 or Arm"
    if not landlock.version():
        return "its kernel has no Landlock, which needs Linux 5.13 or later and must be enabled"
    return None


def isolation_steps(settings: CodeSettings) -> list[str]:
    if settings.allow_unisolated or not (gap := isolation_gap()):
        return []
    return [
        f"This system cannot isolate code: {gap}. If you trust the app with your files and network, "
        f"{add_line('allow_unisolated', True)}."
    ]


def _command(module: str, language: str, folder: str, packages: Sequence[Path]) -> list[str]:
    private = [*site.getsitepackages(), site.getusersitepackages(), str(home().absolute()), str(Path.cwd())]
    arguments = json.dumps([language, folder, [str(path) for path in packages], private])
    start = _START.format(module)
    return [sys.executable, "-ISXutf8", "-Wignore", "-c", start, str(Path(__file__).parent), arguments]


def _environment() -> dict[str, str]:
    return _ENVIRONMENT | {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}


class Fork:
    """A confined process that serves one call. Closing it makes the worker kill it."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self._buffer = bytearray()

    async def write(self, data: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(self.channel, data)

    async def read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            part = await asyncio.get_running_loop().sock_recv(self.channel, 1 << 16)
            if not part:
                raise EOFError
            self._buffer += part
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    async def is_ready(self) -> bool:
        """Wait until the process is confined. False if it died, which shows as data after READY."""
        try:
            if await self.read(wire.HEADER.size) == wire.frame(wire.READY) and not self._buffer:
                self.channel.recv(1)
        except BlockingIOError:
            return True
        except (EOFError, OSError):
            pass
        return False

    async def close(self) -> None:
        # Unlike `close` alone, `shutdown` reaches the worker even if a fork of the host holds the socket.
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)
        self.channel.close()


class Worker:
    """A warm interpreter for one language and set of packages, with spare processes forked in advance."""

    def __init__(self, language: str, packages: Sequence[Path]) -> None:
        self._folder = tempfile.mkdtemp(prefix="chatloom-code-")
        self._control, worker_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.setblocking(False)
        with worker_end:
            self._process = subprocess.Popen(
                _command("forks", language, self._folder, packages),
                stdin=worker_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd=self._folder,
                env=_environment(),
                start_new_session=True,
            )
        assert self._process.stderr
        self._log = self._process.stderr
        os.set_blocking(self._log.fileno(), False)
        self._loaded: set[str] = set()
        self._spares: deque[socket.socket] = deque()

    def take(self, modules: Collection[str]) -> Fork:
        """A process that has these modules imported. It may not be ready yet."""
        if new := [module for module in modules if module not in self._loaded]:
            self._loaded.update(new)
            self._drop_spares()
        while len(self._spares) <= SPARES:
            host_end, worker_end = socket.socketpair()
            host_end.setblocking(False)
            self._spares.append(host_end)
            # If the worker has died, the process never becomes ready, and the caller notices that.
            with worker_end, contextlib.suppress(OSError):
                socket.send_fds(self._control, [" ".join(["", *new, ""]).encode()], [worker_end.fileno()])
        return Fork(self._spares.popleft())

    def is_alive(self) -> bool:
        if self._process.poll() is not None:  # a fork that is still dying may hold its socket open
            return False
        try:
            return bool(self._control.recv(1))
        except BlockingIOError:
            return True
        except OSError:
            return False

    def last_error(self) -> str:
        return (self._log.read() or b"").decode(errors="replace").strip().rpartition("\n")[2]

    def _drop_spares(self) -> None:
        while self._spares:
            self._spares.pop().close()

    async def close(self) -> None:
        self._drop_spares()
        self._control.close()
        await asyncio.to_thread(self._wait)

    def _wait(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        self._process.wait()
        self._log.close()
        folders.remove(Path(self._folder))


class Unisolated:
    """An ordinary process that serves one call."""

    def __init__(self, process: asyncio.subprocess.Process, folder: str) -> None:
        assert process.stdin and process.stdout
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._folder = folder

    @classmethod
    async def start(cls, language: str, packages: Sequence[Path]) -> "Unisolated":
        folder = tempfile.mkdtemp(prefix="chatloom-code-")
        process = await asyncio.create_subprocess_exec(
            *_command("single", language, folder, packages),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=_environment(),
        )
        return cls(process, folder)

    async def write(self, data: bytes) -> None:
        self._input.write(data)
        await self._input.drain()

    async def read(self, size: int) -> bytes:
        return await self._output.readexactly(size)

    async def is_ready(self) -> bool:
        with contextlib.suppress(EOFError):
            return await self.read(wire.HEADER.size) == wire.frame(wire.READY)
        return False

    async def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        self._input.close()
        # asyncio waits for the end of the pipe, which a child of the process may hold open.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.communicate(), 1)
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)
