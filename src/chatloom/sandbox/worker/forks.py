"""A warm worker. It forks one confined process for each call, and never sees a call's code or data.

The host sends a socket for each process that it wants, and closes its own end to have that process killed.
"""

import _thread
import contextlib
import fcntl
import gc
import importlib
import os
import resource
import select
import signal
import socket
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

from . import call, folders, landlock, libc, seccomp, sockets, wire

_CHANNEL = 3


class _Scratch(NamedTuple):
    """A scratch folder and the rules that confine a process to it. Reused while it stays empty."""

    folder: Path
    ruleset: int


class _ChildProcess(NamedTuple):
    pid: int
    channel: int
    scratch: _Scratch


def main(language: str, folder: str, packages: list[str], private: list[str]) -> None:
    try:
        _Worker(language, Path(folder), packages, private).serve()
    finally:
        folders.remove(Path(folder))


class _Worker:
    def __init__(self, language: str, folder: Path, packages: list[str], private: list[str]) -> None:
        libc.drop_privileges()
        self._folder = folder
        links = _link_packages(folder, packages)
        self._rules = landlock.shared_rules([links, *packages], private)
        sys.path.append(links)
        self._filter = seccomp.SeccompFilter(os.uname().machine)
        self._language = call.load(language)
        self._control = socket.socket(fileno=os.dup(0))
        self._channel = wire.Channel(_CHANNEL, _CHANNEL)
        self._events = select.poll()
        self._children: dict[int, _ChildProcess] = {}
        self._free: list[_Scratch] = []
        self._scratch_count = 0
        self._pid = os.getpid()
        os.dup2(1, 0)
        os.environ.update(HOME=str(folder), TMPDIR=str(folder))
        # A lock keeps systemd from clearing old files out of the folder.
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
        sockets.route_through_host(self._channel)
        # Stacks count toward the memory limit, and the usual 8 MB would allow few threads.
        _thread.stack_size(2 << 20)
        self._preload([])

    def serve(self) -> None:
        self._events.register(self._control, select.POLLIN)
        try:
            while True:
                # One event at a time: handling it may close the descriptor of the next.
                descriptor, _ = self._events.poll()[-1]
                if descriptor in self._children:
                    self._reap(descriptor)
                elif descriptor != self._control.fileno():
                    self._kill(descriptor)
                elif not self._handle_request():
                    return
        finally:
            for child in self._children.values():
                os.kill(child.pid, signal.SIGKILL)
                os.waitpid(child.pid, 0)

    def _handle_request(self) -> bool:
        request, descriptors, _, _ = socket.recv_fds(self._control, 1 << 16, 1)
        if modules := request.decode().split():
            self._preload(modules)
        for channel in descriptors:
            scratch = self._free.pop() if self._free else self._new_scratch()
            pid = os.fork()
            if not pid:
                self._become_child(channel, scratch)
            exited = os.pidfd_open(pid)
            self._children[exited] = _ChildProcess(pid, channel, scratch)
            self._events.register(channel, select.POLLHUP)
            self._events.register(exited, select.POLLIN)
        return bool(request)

    def _preload(self, modules: list[str]) -> None:
        for module in modules:
            with contextlib.suppress(Exception):  # the call will fail too, and name its line
                importlib.import_module(module)
        self._memory_in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        # Garbage collection in a child would touch, and so copy, every shared page.
        gc.freeze()

    def _new_scratch(self) -> _Scratch:
        self._scratch_count += 1
        folder = self._folder / str(self._scratch_count)
        folder.mkdir(0o700)
        return _Scratch(folder, landlock.ruleset(self._rules, folder))

    def _become_child(self, channel: int, scratch: _Scratch) -> NoReturn:
        try:
            libc.signal_on_parent_death(signal.SIGKILL)
            if os.getppid() == self._pid:
                os.chdir(scratch.folder)
                os.environ["HOME"] = os.environ["TMPDIR"] = str(scratch.folder)
                landlock.enforce(scratch.ruleset)
                os.dup2(channel, _CHANNEL)
                os.dup2(1, 2)
                libc.close_from(_CHANNEL + 1)
                self._filter.enforce()
                _forget_preloaded_state()
                call.serve(self._channel, self._language, self._memory_in_use)
        except OSError as error:
            os.write(2, f"{error}\n".encode())
        finally:
            os._exit(1)

    def _kill(self, channel: int) -> None:
        self._events.unregister(channel)
        for child in self._children.values():
            if child.channel == channel:
                os.kill(child.pid, signal.SIGKILL)

    def _reap(self, exited: int) -> None:
        pid, channel, scratch = self._children.pop(exited)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with contextlib.suppress(OSError):
            os.set_blocking(channel, False)
            os.write(channel, wire.frame(wire.EXITED, b"%d" % status))
        for descriptor in (exited, channel):
            with contextlib.suppress(KeyError):
                self._events.unregister(descriptor)
            os.close(descriptor)
        if any(scratch.folder.iterdir()):
            os.close(scratch.ruleset)
            folders.remove(scratch.folder)
        else:
            self._free.append(scratch)


def _link_packages(folder: Path, packages: list[str]) -> str:
    """A folder of links to these packages, so that their neighbours cannot be imported."""
    links = folder / "packages"
    links.mkdir()
    for path in map(Path, packages):
        with contextlib.suppress(FileExistsError):
            (links / path.name).symlink_to(path)
    return str(links)


def _forget_preloaded_state() -> None:
    """Reset the state of preloaded modules, which calls would otherwise share."""
    if random := sys.modules.get("numpy.random"):
        random.seed()
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None
