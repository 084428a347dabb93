"""Ends the calls to a PostgreSQL server that has stopped answering.

A frozen server's kernel still acknowledges packets, so neither keepalives nor the server's own time-outs
notice it. A long wait alone proves nothing either: building an index takes minutes. So when a call has
waited a while, a new connection is tried, and only if that too times out are the calls aborted.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

SUSPECT_SECONDS = 2.0
_CHECK_SECONDS = 0.5


class Watchdog:
    def __init__(self, is_responsive: Callable[[], bool]) -> None:
        """`is_responsive` tries a new connection, and is false if that timed out."""
        self._is_responsive = is_responsive
        self._calls: dict[Any, float] = {}
        """The driver's connections that are in use, each with the time when its call began."""
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None
        self.is_silent = False
        """No call should begin while this is true."""

    @contextmanager
    def watching(self, connection: Any) -> Iterator[None]:
        with self._lock:
            self._calls[connection] = monotonic()
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, name="chatloom-watchdog", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                del self._calls[connection]

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        answered = 0.0
        while not self._closed.wait(_CHECK_SECONDS):
            with self._lock:
                oldest = min(self._calls.values(), default=monotonic())
            if self.is_silent or monotonic() - max(oldest, answered) > SUSPECT_SECONDS:
                self.is_silent = not self._is_responsive()
                answered = monotonic()
                if self.is_silent:
                    self._abort_calls()

    def _abort_calls(self) -> None:
        import psycopg

        with self._lock:
            for connection in self._calls:
                # Shutting a socket down wakes the thread that waits on it. Closing it would not.
                with (
                    suppress(OSError, psycopg.Error),
                    socket.socket(fileno=socket.dup(connection.fileno())) as duplicate,
                ):
                    duplicate.shutdown(socket.SHUT_RDWR)
