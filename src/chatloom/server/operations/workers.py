"""`serve --workers N`: processes that share one port, and work together as replicas do.

This process serves nothing. It starts them, replaces one that dies, and passes signals on.
"""

import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from socket import SO_REUSEADDR, SOL_SOCKET, socket
from tempfile import TemporaryDirectory
from time import sleep
from types import FrameType
from typing import Any

from chatloom.errors import ChatloomError, SetupError
from chatloom.server.operations.worker_status import WorkerStatus

Serve = Callable[[socket, WorkerStatus, Callable[[str], None]], None]
"""Serves until it is signalled, and calls its last argument with its URL once it listens."""

HURRY = getattr(signal, "SIGUSR1", signal.SIGTERM)
"""Stands for a second SIGTERM, since a terminal or an init system sends the first to every process."""
_RESTART_SECONDS = 1.0

log = logging.getLogger(__name__)


class Workers:
    def __init__(self, count: int, serve: Serve, listener: socket) -> None:
        if sys.platform == "win32":
            raise SetupError("--workers needs Linux or macOS. Run several servers on PostgreSQL instead.")
        self._context = multiprocessing.get_context("spawn")
        shared: list[Any] = [self._context.RawArray("q", count) for _ in range(2)]
        self._status = WorkerStatus(*shared)
        self._serve, self._listeners = serve, _listeners(listener, count)
        self._processes: dict[int, BaseProcess] = {}
        self._is_ending = False
        self._is_reload_due = False
        """SIGHUP would kill a worker that is starting, so it is passed on only while none is."""

    def run(self, on_ready: Callable[[str], None]) -> None:
        """Blocks until a signal ends it."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._forward_signal)
        with TemporaryDirectory(prefix="chatloom-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            try:
                # The first migrates the store and indexes folders, so that the others need not.
                url = self._await_ready(self._start(0))
                for pipe in [self._start(index) for index in range(1, len(self._status.runs))]:
                    self._await_ready(pipe)
                if not self._is_ending:
                    on_ready(url)
                self._restart_dead_workers()
            finally:
                for listener in self._listeners:
                    listener.close()
                self._signal_all(signal.SIGTERM)
                for process in self._processes.values():
                    process.join()

    def _start(self, index: int) -> Connection:
        receiver, sender = self._context.Pipe(duplex=False)
        with sender:
            if not self._is_ending:
                status = replace(self._status, index=index)
                arguments = (self._serve, self._listeners[index], status, sender)
                process = self._context.Process(target=_work, args=arguments)
                process.start()
                self._processes[index], self._status.pids[index] = process, process.pid or 0
        return receiver

    def _await_ready(self, pipe: Connection) -> str:
        """Returns the URL, or raises the error that kept the worker from starting."""
        with pipe:
            try:
                message: str | ChatloomError = pipe.recv()
            except EOFError:
                message = "" if self._is_ending else SetupError("A worker ended as it started. See the log.")
        if isinstance(message, ChatloomError):
            raise message
        return message

    def _restart_dead_workers(self) -> None:
        while not self._is_ending:
            if self._is_reload_due:
                self._is_reload_due = False
                self._signal_all(signal.SIGHUP)
            wait([process.sentinel for process in self._processes.values()], timeout=0.1)
            for index, process in list(self._processes.items()):
                if process.is_alive() or self._is_ending:
                    continue
                log.error("Worker %d ended with code %s. Starting another.", index, process.exitcode)
                self._status.runs[index] = 0
                try:
                    self._await_ready(self._start(index))
                except ChatloomError as error:
                    log.error("Worker %d did not start: %s", index, error)
                    sleep(_RESTART_SECONDS)

    def _forward_signal(self, number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGHUP:
            self._is_reload_due = True
        else:
            self._signal_all(HURRY if self._is_ending else signal.SIGTERM)
            self._is_ending = True

    def _signal_all(self, number: int) -> None:
        for process in self._processes.values():
            with suppress(ProcessLookupError):
                if process.pid and process.is_alive():
                    os.kill(process.pid, number)


def _listeners(first: socket, count: int) -> list[socket]:
    """A socket for each worker, among which Linux spreads connections.

    On one shared socket, whichever worker wakes first accepts a whole burst and keeps those connections.
    `first` was bound without SO_REUSEPORT, so a port that another server listens on is still refused.
    """
    if sys.platform != "linux":
        return [first] * count
    from socket import SO_REUSEPORT

    listeners = [first, *(socket(first.family, first.type, first.proto) for _ in range(count - 1))]
    for listener in listeners:
        listener.setsockopt(SOL_SOCKET, SO_REUSEADDR, True)
        listener.setsockopt(SOL_SOCKET, SO_REUSEPORT, True)
    for listener in listeners[1:]:
        listener.bind(first.getsockname())
    return listeners


def _work(serve: Serve, listener: socket, status: WorkerStatus, pipe: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGHUP):  # until the server installs its handlers
        signal.signal(number, signal.SIG_IGN)
    try:
        serve(listener, status, pipe.send)
    except ChatloomError as error:
        pipe.send(SetupError(str(error)))
