"""A conversation's variables: those that were ever written. The rest have the value that the app declares."""

from time import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from chatloom.store.database.dialects import upsert
from chatloom.store.database.prepared import execute, fetch
from chatloom.store.tables import variables

_OF_CONVERSATION = select(variables).where(variables.c.conversation_id == bindparam("conversation"))


class StoredVariable(NamedTuple):
    value: Any
    updated_at: float


def read_variables(connection: Connection, conversation_id: str) -> dict[str, StoredVariable]:
    rows = fetch(connection, _OF_CONVERSATION, {"conversation": conversation_id})
    return {row.name: StoredVariable(row.value, row.updated_at) for row in rows}


def read_values(connection: Connection, conversation_id: str) -> dict[str, Any]:
    return {name: stored.value for name, stored in read_variables(connection, conversation_id).items()}


def write_variable(
    connection: Connection, conversation_id: str, name: str, value: Any, at: float | None = None
) -> None:
    """`at` is when it was set, if that was not now."""
    row = {"conversation_id": conversation_id, "name": name, "value": value}
    statement = upsert(connection.dialect.name, variables, "value", "updated_at")
    execute(connection, statement, row | {"updated_at": time() if at is None else at})
