"""The connection to SQLite or PostgreSQL. Every statement runs on a thread, in a short transaction."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, NullPool, StaticPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from chatloom.errors import SetupError, StoreError, missing_extra
from chatloom.settings import expand_home
from chatloom.store.database.group_commit import GroupCommit
from chatloom.store.database.json_columns import json_text
from chatloom.store.database.log_eraser import LogEraser
from chatloom.store.database.watchdog import Watchdog
from chatloom.store.migrate import is_current, migrate

T = TypeVar("T")

POSTGRES_CONNECTIONS = 6
_SQLITE_READERS = 2
_SCANNERS = 2
_DEADLOCK = "40P01"
_OUTAGES = ("08", "57P")  # the connection failed; the server is stopping or starting
# With these keepalives either end notices within seconds that the other is gone, and locks are released.
_POSTGRES_OPTIONS = {
    "application_name": "chatloom",
    "connect_timeout": "5",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "2",
}
_POSTGRES_SESSION = (
    "SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 2"
)
_SQLITE_SESSION = (
    "PRAGMA foreign_keys = ON",
    "PRAGMA secure_delete = ON",  # deleted text must not stay in free pages
    "PRAGMA synchronous = NORMAL",  # a commit outlives its process; see docs/deployment.md
    "PRAGMA journal_size_limit = 67108864",
)
_CREATING = threading.Lock()  # closing a file drops every lock that this process's connections hold on it


class Database:
    """A database at a file's path or a URL, or in memory for `None`. Opened and migrated on first use."""

    def __init__(self, location: str | Path | None) -> None:
        self.url = _url(location)
        self.is_postgres = self.url.get_backend_name() == "postgresql"
        self._engine: Engine | None = None
        self._opening = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "chatloom-db")
        """On SQLite this thread does every write. On PostgreSQL it does only the urgent ones."""
        size = POSTGRES_CONNECTIONS if self.is_postgres else _SQLITE_READERS
        in_memory = not (self.is_postgres or self.url.database)
        self._pool = self._writer if in_memory else ThreadPoolExecutor(size, "chatloom-db")
        self._scanners = self._writer if in_memory else ThreadPoolExecutor(_SCANNERS, "chatloom-db")
        self._group = GroupCommit(self._writer, self._sqlite_writing)
        self._has_log = not (self.is_postgres or in_memory)
        self._eraser = LogEraser(self._writer, self._open)
        self._watchdog = Watchdog(self._is_responsive)
        self._sqlite_connections: dict[int, Connection] = {}
        """Each thread's connection, by thread id. A checkout from the pool costs more than a short read."""
        self._is_closed = False

    @property
    def name(self) -> str:
        """For messages, so without the password."""
        if self.is_postgres:
            return self.url.set(drivername="postgresql", query={}).render_as_string()
        return self.url.database or "in memory"

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, self._transact, work)

    async def scan(self, work: Callable[[Connection], T]) -> T:
        """A read that may take long, such as a search of every run. No turn waits behind it."""
        return await asyncio.get_running_loop().run_in_executor(self._scanners, self._transact, work)

    async def write(self, work: Callable[[Connection], T], *, urgent: bool = False) -> T:
        """Run `work` whole or not at all. It has committed when this returns.

        Urgent work does not queue behind this process's other writes. Work may be run a second time.
        """
        with self._as_store_errors():
            return await asyncio.wrap_future(self._submit(work, urgent))

    def write_from_thread(self, work: Callable[[Connection], T]) -> T:
        """An urgent write, for a thread that must not depend on the event loop."""
        with self._as_store_errors():
            return self._submit(work, urgent=True).result()

    async def empty_log(self) -> None:
        """Erase deleted text from SQLite's log: now, or else as soon as no one reads it."""
        if self._has_log:
            await asyncio.wrap_future(self._eraser.now())

    async def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._writer.submit(self._eraser.close)
        for threads in {self._scanners, self._pool, self._writer}:
            await asyncio.to_thread(threads.shutdown)
        self._watchdog.close()
        for connection in self._sqlite_connections.values():
            connection.close()
        if self._engine:
            self._engine.dispose()

    def connect_arguments(self) -> tuple[str, dict[str, Any]]:
        """For psycopg, to open a connection outside the pool."""
        url = self.url.set(drivername="postgresql", query={})
        return url.render_as_string(hide_password=False), dict(self.url.query)

    def _submit(self, work: Callable[[Connection], T], urgent: bool) -> Future[T]:
        if self.is_postgres:
            return (self._writer if urgent else self._pool).submit(self._transact, work)
        return self._group.write(work, urgent)

    def _transact(self, work: Callable[[Connection], T], may_retry: bool = True) -> T:
        if not self.is_postgres:
            with self._as_store_errors(), self._sqlite_transaction("BEGIN") as (connection, _):
                return work(connection)
        if self._watchdog.is_silent:
            raise _outage(f"The database ({self.name}) does not answer. Check that it is running.")
        with self._as_store_errors(), (self._engine or self._open()).connect() as connection:
            driver: Any = connection.connection.driver_connection
            with self._watchdog.watching(driver), connection.begin():
                try:
                    return work(connection)
                except DBAPIError as error:
                    # Nothing was committed. A pooled connection is dead after a restart; a new one is not.
                    is_deadlock = getattr(error.orig, "sqlstate", "") == _DEADLOCK
                    if not (may_retry and (driver.closed or is_deadlock)):
                        raise
                    with suppress(DBAPIError):
                        connection.rollback()
        return self._transact(work, may_retry=False)

    def _is_responsive(self) -> bool:
        import psycopg

        address, options = self.connect_arguments()
        try:
            psycopg.connect(address, **options).close()
        except psycopg.Error as error:  # a server that refuses is not frozen
            return not isinstance(error, psycopg.errors.ConnectionTimeout)
        return True

    @contextmanager
    def _sqlite_transaction(self, begin: str) -> Iterator[tuple[Connection, sqlite3.Connection]]:
        if (connection := self._sqlite_connections.get(thread := threading.get_ident())) is None:
            connection = self._sqlite_connections[thread] = self._open().connect()
            connection.begin()  # never ended, so that SQLAlchemy leaves commits and rollbacks to this method
        driver: Any = connection.connection.driver_connection
        driver.execute(begin)
        try:
            yield connection, driver
            driver.commit()
        except BaseException:
            driver.rollback()
            raise

    @contextmanager
    def _sqlite_writing(self) -> Iterator[tuple[Connection, sqlite3.Connection]]:
        # A reader that later writes cannot wait for SQLite's lock, so writers take it first.
        with self._sqlite_transaction("BEGIN IMMEDIATE") as (connection, driver):
            changes = driver.total_changes
            yield connection, driver
            if self._has_log and driver.total_changes != changes:
                self._eraser.later()

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            reason = str(cause).strip().partition("\n")[0].rstrip(".")
            failure = _outage if self.is_postgres and _is_outage(error) else StoreError
            raise failure(f"The database ({self.name}) failed: {reason}.{_remedy(cause)}") from error

    def _open(self) -> Engine:
        with self._opening:
            if self._engine is None:
                engine = self._postgres_engine() if self.is_postgres else self._sqlite_engine()
                try:
                    migrate(engine)
                except BaseException:
                    engine.dispose()
                    raise
                self._engine = engine
            return self._engine

    def _postgres_engine(self) -> Engine:
        try:
            size = POSTGRES_CONNECTIONS + _SCANNERS + 1
            engine = create_engine(self.url, json_serializer=json_text, pool_size=size)
        except ImportError as error:
            raise missing_extra("PostgreSQL", "postgres") from error
        event.listen(engine, "connect", _prepare_postgres)
        return engine

    def _sqlite_engine(self) -> Engine:
        if self.url.database:
            try:
                create_private(Path(self.url.database))
            except OSError as error:
                raise StoreError(f"{self.name} cannot be created ({error.strerror}).") from error
            if Path(f"{self.url.database}-wal").exists():
                # Closing a writable connection would fold this log into a file that may be a newer version's.
                with read_only(Path(self.url.database)).connect() as connection:
                    is_current(connection)
        engine = create_engine(
            self.url,
            json_serializer=json_text,
            poolclass=None if self.url.database else StaticPool,
            connect_args={"check_same_thread": False, "timeout": 30, "isolation_level": None},
        )
        event.listen(engine, "connect", _prepare_sqlite)
        return engine


def create_private(path: Path) -> None:
    """Unless it exists, make an empty file that only its owner can read. SQLite's log takes the same mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _CREATING, suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def read_only(path: Path) -> Engine:
    uri = f"{path.resolve().as_uri()}?mode=ro"
    return create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(uri, timeout=30, uri=True), poolclass=NullPool
    )


def _url(location: str | Path | None) -> URL:
    if not location or location == ":memory:":
        return URL.create("sqlite")
    if "://" not in str(location):
        return URL.create("sqlite", database=str(expand_home(location)))
    try:
        url = make_url(str(location))
    except (ArgumentError, ValueError) as error:
        raise SetupError(
            "The database URL is malformed. Write postgresql://USER:PASSWORD@HOST/NAME."
        ) from error
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_OPTIONS, **url.query})
    if url.get_backend_name() != "sqlite":
        raise SetupError(f"{url.drivername}:// is not supported. Use a postgresql:// URL or a file's path.")
    return url


def _outage(message: str) -> StoreError:
    error = StoreError(message)
    error.is_outage = True
    return error


def _is_outage(error: Exception) -> bool:
    import psycopg

    cause = getattr(error, "orig", None)
    return isinstance(cause, psycopg.OperationalError) and (cause.sqlstate or "08").startswith(_OUTAGES)


def _remedy(error: object) -> str:
    code = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None) or ""
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "53100")):
        return " Check that its disk is not full."
    if code.startswith("SQLITE_BUSY"):
        return " Another process has held it for too long: try again."
    if type(error).__name__ in ("OperationalError", "ConnectionTimeout") and not code:
        return " Check that it is running and that its URL is right."
    return ""


def _prepare_postgres(connection: Any, _record: Any) -> None:
    connection.execute(_POSTGRES_SESSION)
    connection.commit()


def _prepare_sqlite(connection: Any, _record: Any) -> None:
    for statement in _SQLITE_SESSION:
        connection.execute(statement)
