"""Backs a live store up to one SQLite file, whichever database it is in."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, Table, insert
from sqlalchemy.exc import DBAPIError

from chatloom.errors import StoreError
from chatloom.store.database.connection import Database, create_private, read_only
from chatloom.store.database.copying import batches


async def back_up(
    source: Database, target: Path, tables: Sequence[Table], build_indexes: Callable[[Connection], None]
) -> None:
    """The file appears whole or not at all. Closes `source`.

    From PostgreSQL the `tables` are copied in order, and `build_indexes` then builds SQLite's own indexes.
    """
    try:
        if target.exists():
            raise StoreError(f"{target} already exists, and was left as it is. Name a new file.")
        with TemporaryDirectory(prefix=".chatloom-backup-", dir=target.parent) as folder:
            create_private(unfinished := Path(folder, "chatloom.db"))
            if source.is_postgres:
                await _from_postgres(source, unfinished, tables, build_indexes)
            else:
                _from_sqlite(Path(source.name), unfinished)
            with unfinished.open("rb+") as written:
                os.fsync(written.fileno())
            unfinished.rename(target)
    except OSError as error:
        raise StoreError(f"{target} cannot be written ({error.strerror}).") from error
    finally:
        await source.close()


def _from_sqlite(source: Path, target: Path) -> None:
    """Read-only, so that a backup taken before an upgrade is still of the old version."""
    if not source.is_file():
        raise StoreError(f"There is no store at {source}. Check CHATLOOM_HOME and CHATLOOM_DATABASE_URL.")
    try:
        with read_only(source).connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(target),))
    except DBAPIError as error:
        raise StoreError(f"{source} was not backed up: {error.orig}.") from error


async def _from_postgres(
    source: Database, path: Path, tables: Sequence[Table], build_indexes: Callable[[Connection], None]
) -> None:
    target = Database(path)

    def copy(reading: Connection) -> None:
        reading.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

        def fill(writing: Connection) -> None:
            for table, rows in batches(reading, tables):
                writing.execute(insert(table), rows)
            build_indexes(writing)

        target.write_from_thread(fill)

    try:
        await source.scan(copy)
    finally:
        await target.close()
