"""Copies a SQLite store into an empty PostgreSQL database, in one transaction."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Table, insert, select, text
from sqlalchemy.exc import DBAPIError

from chatloom.errors import StoreError
from chatloom.store.database.connection import read_only
from chatloom.store.migrate import is_current
from chatloom.values import Json

_FETCHED_ROWS = 50
_BATCH_ROWS = 1000
_BATCH_BYTES = 16_000_000


def check_source(path: Path) -> None:
    if not path.is_file():
        raise StoreError(f"There is no store at {path}. Name the SQLite file with --from.")
    with _reading(path) as source:
        if not is_current(source):
            raise StoreError(
                f"{path} is not a store of this chatloom version. "
                "If it is an older one, run `chatloom logs` on it once, which upgrades it."
            )


def copy_tables(path: Path, target: Connection, tables: Sequence[Table]) -> dict[str, int]:
    """`tables` come in an order in which they can be filled. Returns the rows copied, by table."""
    names = ", ".join(table.name for table in tables)
    target.execute(text(f"LOCK TABLE {names} IN EXCLUSIVE MODE"))
    for table in tables:
        if target.execute(select(*table.primary_key).limit(1)).first():
            raise StoreError(
                f"The target already has data (in `{table.name}`), so nothing was copied. "
                "Create an empty database, and copy before any server uses it."
            )
    counts = dict.fromkeys((table.name for table in tables), 0)
    with closing(_batches_in(path, tables)) as found:
        for table, rows in found:
            target.execute(insert(table), rows)
            counts[table.name] += len(rows)
    target.execute(text(f"ANALYZE {names}"))
    return counts


def batches(source: Connection, tables: Sequence[Table]) -> Iterator[tuple[Table, list[Json]]]:
    for table in tables:
        rows: list[Json] = []
        size = 0
        for row in source.execute(select(table).execution_options(yield_per=_FETCHED_ROWS)):
            rows.append(row._asdict())
            size += sum(len(value) for value in row if isinstance(value, str | bytes))
            if len(rows) == _BATCH_ROWS or size > _BATCH_BYTES:
                yield table, rows
                rows, size = [], 0
        if rows:
            yield table, rows


def _batches_in(path: Path, tables: Sequence[Table]) -> Generator[tuple[Table, list[Json]], None, None]:
    with _reading(path) as source:
        yield from batches(source, tables)


@contextmanager
def _reading(path: Path) -> Iterator[Connection]:
    try:
        with read_only(path).connect() as source:
            source.exec_driver_sql("BEGIN")  # every table as of one moment
            yield source
    except DBAPIError as error:
        raise StoreError(f"{path} cannot be read: {error.orig}. Nothing was copied.") from error
