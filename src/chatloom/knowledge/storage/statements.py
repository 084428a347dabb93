"""SQL for what runs on every chat turn. SQLAlchemy's work around such a query costs more than the query."""

import json
import re
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

_LIST = re.compile(r"IN :(\w+)")


class Statement:
    """Parameters are written `:name`, and `IN :name` takes a list of any length."""

    def __init__(self, sql: str, postgres: str = "") -> None:
        self._sqlite = _LIST.sub(r"IN (SELECT value FROM json_each(:\1))", sql)
        self._postgres = re.sub(r":(\w+)", r"%(\1)s", _LIST.sub(r"= ANY(:\1)", postgres or sql))

    def rows(self, connection: Connection, **values: Any) -> list[tuple[Any, ...]]:
        cursor = connection.info.get(self)
        if cursor is None:  # psycopg's cursor remembers how to convert its statement's values
            cursor = connection.info[self] = connection.connection.cursor()
        dialect = connection.dialect
        sql = self._postgres
        if dialect.name == "sqlite":
            sql = self._sqlite
            values = {name: json.dumps(v) if isinstance(v, list) else v for name, v in values.items()}
        try:
            return list(cursor.execute(sql, values).fetchall())
        except dialect.loaded_dbapi.Error as error:
            raise DBAPIError(sql, None, error) from error
