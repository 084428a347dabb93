"""Runs the statements of every turn straight on SQLite's driver.

SQLAlchemy's work around such a statement costs more than the statement. It is compiled once for each
connection and kept, so it must be a constant, with no expanding `IN`. PostgreSQL takes the usual way.
"""

from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Select, UpdateBase
from sqlalchemy.sql.compiler import SQLCompiler

from chatloom.values import Json

_Convert = Callable[[Any], Any] | None


def fetch(connection: Connection, query: Select[*tuple[Any, ...]], values: Json) -> Sequence[Any]:
    """The query's rows, as named tuples."""
    if connection.dialect.name != "sqlite":
        return connection.execute(query, values).all()
    compiled = _compiled(connection, query, values)
    compiled.cursor.execute(compiled.sql, compiled.parameters(values))
    return list(map(compiled.row, compiled.cursor.fetchall()))


def execute(connection: Connection, statement: UpdateBase, *rows: Json) -> int:
    """Insert, update or delete once for each of `rows`, which have the same keys. Counts the rows changed."""
    if connection.dialect.name != "sqlite":
        return connection.execute(statement, rows).rowcount
    compiled = _compiled(connection, statement, rows[0])
    compiled.cursor.executemany(compiled.sql, list(map(compiled.parameters, rows)))
    return compiled.cursor.rowcount


class _Compiled:
    def __init__(self, connection: Connection, statement: Any, names: Sequence[str]) -> None:
        dialect = connection.dialect
        compiled: SQLCompiler = statement.compile(dialect=dialect, column_keys=names)
        self.sql, self.cursor = compiled.string, connection.connection.cursor()
        binds = [(name, compiled.binds[name]) for name in compiled.positiontup or ()]
        self._constants = {name: bind.value for name, bind in binds if not bind.required}
        self._encoders: list[tuple[str, _Convert]] = [
            (name, bind.type.dialect_impl(dialect).bind_processor(dialect)) for name, bind in binds
        ]
        columns = statement.exported_columns
        self._row_type: Any = namedtuple("_row_type", columns.keys())  # type: ignore[misc]
        self._decoders: list[_Convert] = [
            column.type.dialect_impl(dialect).result_processor(dialect, None) for column in columns
        ]

    def parameters(self, values: Json) -> list[Any]:
        values = self._constants | values
        return [encode(values[name]) if encode else values[name] for name, encode in self._encoders]

    def row(self, stored: Sequence[Any]) -> Any:
        pairs = zip(self._decoders, stored, strict=True)
        return self._row_type._make([decode(value) if decode else value for decode, value in pairs])


def _compiled(connection: Connection, statement: Any, values: Json) -> _Compiled:
    key = (statement, *values)
    compiled: _Compiled | None = connection.info.get(key)
    if compiled is None:
        compiled = connection.info[key] = _Compiled(connection, statement, list(values))
    return compiled
