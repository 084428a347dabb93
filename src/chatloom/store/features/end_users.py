"""End users: maps the id that the API shows back to the `user` that a client sent."""

from functools import cache
from time import time
from uuid import NAMESPACE_URL, uuid5

from sqlalchemy import Connection, Insert, bindparam, exists, select

from chatloom.errors import NotFoundError
from chatloom.store.database.dialects import upsert
from chatloom.store.tables import end_users
from chatloom.values import dumps

_FRESH_SECONDS = 1


def end_user_id(app: str, user: str) -> str:
    return str(uuid5(NAMESPACE_URL, f"chatloom:user:{dumps([app, user])}"))


def record_user(connection: Connection, app: str, user: str) -> None:
    """Call it in the transaction that stores a run or a file, so that any process can look the id up."""
    now = time()
    row = {"id": end_user_id(app, user), "app": app, "end_user": user, "created_at": now, "updated_at": now}
    connection.execute(_upsert_statement(connection.dialect.name), row | {"since": now - _FRESH_SECONDS})


def get_end_user(connection: Connection, app: str, user_id: str) -> tuple[str, float, float]:
    """The `user`, and when they were first and last seen."""
    query = select(end_users).where(end_users.c.id == user_id, end_users.c.app == app)
    if row := connection.execute(query).first():
        return row.end_user, row.created_at, row.updated_at
    raise NotFoundError(f"This app has no end user {user_id}.")


@cache
def _upsert_statement(dialect: str) -> Insert:
    # Skip a row that was just updated, or turns that share one `user` would queue on its lock.
    row = {column.name: bindparam(column.name, type_=column.type) for column in end_users.c}
    fresh = exists().where(end_users.c.id == row["id"], end_users.c.updated_at > bindparam("since"))
    return upsert(dialect, end_users, "updated_at").from_select(
        list(row), select(*row.values()).where(~fresh)
    )
