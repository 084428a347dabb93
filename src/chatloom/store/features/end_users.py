"""The callers' labels for people, under the ids that the API shows for them."""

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


def note_user(connection: Connection, app: str, user: str) -> None:
    """Belongs in the transaction that stores a run or a file, so that any process can look its id up."""
    now = time()
    row = {"id": end_user_id(app, user), "app": app, "end_user": user, "created_at": now, "updated_at": now}
    connection.execute(_noting(connection.dialect.name), row | {"since": now - _FRESH_SECONDS})


def get_end_user(connection: Connection, app: str, user_id: str) -> tuple[str, float, float]:
    """The label, and when it was first and last seen."""
    query = select(end_users).where(end_users.c.id == user_id, end_users.c.app == app)
    if row := connection.execute(query).first():
        return row.end_user, row.created_at, row.updated_at
    raise NotFoundError(f"This app has no end user {user_id}.")


@cache
def _noting(dialect: str) -> Insert:
    # A fresh row is not locked, or the turns of a client that sends one label for everyone would queue on it.
    row = {column.name: bindparam(column.name, type_=column.type) for column in end_users.c}
    fresh = exists().where(end_users.c.id == row["id"], end_users.c.updated_at > bindparam("since"))
    return upsert(dialect, end_users, "updated_at").from_select(
        list(row), select(*row.values()).where(~fresh)
    )
