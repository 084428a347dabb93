"""Empties SQLite's write-ahead log, which keeps deleted and overwritten text until then.

That cannot be done while anyone reads the log, and every writer waits during an attempt. So an attempt
is short, and is repeated until the reader, such as a backup, has left.
"""

import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

AFTER_A_WRITE_SECONDS = 10.0
_RETRY_SECONDS = 1.0
_BUSY_TIMEOUT_MILLISECONDS = 25


class LogEraser:
    """Its state is changed only on the writer's thread."""

    def __init__(self, writer: Executor, engine: Callable[[], Engine]) -> None:
        self._writer, self._engine = writer, engine
        self._timer: threading.Timer | None = None

    def now(self) -> Future[None]:
        return self._writer.submit(self._erase)

    def later(self, seconds: float = AFTER_A_WRITE_SECONDS) -> None:
        if self._timer is None:
            self._timer = threading.Timer(seconds, self._when_due)
            self._timer.daemon = True
            self._timer.start()

    def close(self) -> None:
        """One last attempt, if one is due. If it fails, the next process that writes erases the log."""
        if self._timer:
            self._erase(retry=False)

    def _when_due(self) -> None:
        with suppress(RuntimeError):  # the database was closed meanwhile
            self.now()

    def _erase(self, retry: bool = True) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        is_blocked = True
        with suppress(DBAPIError, sqlite3.Error), self._engine().connect() as connection:
            usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MILLISECONDS}")
            try:
                is_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")
        if is_blocked and retry:
            self.later(_RETRY_SECONDS)
