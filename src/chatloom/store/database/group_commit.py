"""SQLite has one writer. Writes that wait for it share a commit, and each still fails alone."""

import sqlite3
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeVar

from sqlalchemy import Connection

T = TypeVar("T")
Begin = Callable[[], AbstractContextManager[tuple[Connection, sqlite3.Connection]]]

_LONGEST_GROUP_SECONDS = 0.02


@dataclass(slots=True)
class _Write:
    work: Callable[[Connection], Any]
    done: Future[Any]
    result: Any = None
    error: Exception | None = None


class GroupCommit:
    """Any thread may write. Nothing here waits for an event loop."""

    def __init__(self, thread: Executor, begin: Begin) -> None:
        self._thread, self._begin = thread, begin
        self._waiting: deque[_Write] = deque()

    def write(self, work: Callable[[Connection], T], urgent: bool) -> Future[T]:
        write = _Write(work, Future())
        (self._waiting.appendleft if urgent else self._waiting.append)(write)
        self._thread.submit(self._commit_group)  # a no-op if an earlier call took this write
        return write.done

    def _commit_group(self) -> None:
        if not self._waiting:
            return
        group: list[_Write] = []
        is_locked = False
        try:
            with self._begin() as (connection, driver):
                is_locked, deadline = True, monotonic() + _LONGEST_GROUP_SECONDS
                while self._waiting and not (group and monotonic() > deadline):
                    if (write := self._waiting.popleft()).done.set_running_or_notify_cancel():
                        group.append(write)
                        _attempt(write, connection, driver)
        except Exception as error:
            if not is_locked:  # fail all waiting writes, which would each wait as long for the lock
                waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
                group = [write for write in waiting if write.done.set_running_or_notify_cancel()]
            for write in group:
                write.error = error
        for write in group:
            if write.error:
                write.done.set_exception(write.error)
            else:
                write.done.set_result(write.result)


def _attempt(write: _Write, connection: Connection, driver: sqlite3.Connection) -> None:
    driver.execute("SAVEPOINT write")
    try:
        write.result = write.work(connection)
    except Exception as error:
        if not driver.in_transaction:  # on a full disk SQLite undoes the whole group
            raise
        driver.execute("ROLLBACK TO write")
        write.error = error
    driver.execute("RELEASE write")
