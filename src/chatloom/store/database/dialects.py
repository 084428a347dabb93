"""SQL that differs between SQLite and PostgreSQL."""

from functools import cache
from typing import Any

from sqlalchemy import Double, Insert, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Now(FunctionElement[float]):
    """The database's clock, in seconds since 1970."""

    type = Double()
    inherit_cache = True


@compiles(Now)
def _compile_now(_element: Now, compiler: SQLCompiler, **_: Any) -> str:
    if compiler.dialect.name == "postgresql":
        return "date_part('epoch', clock_timestamp())"
    return "((julianday('now') - 2440587.5) * 86400)"


@cache
def upsert(dialect: str, table: Table, *changed: str) -> Insert:
    """An insert that, where the key exists, sets the `changed` columns and leaves the rest."""
    statement = postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
    if not changed:
        return statement.on_conflict_do_nothing()
    values = {name: statement.excluded[name] for name in changed}
    return statement.on_conflict_do_update(index_elements=table.primary_key.columns, set_=values)
