"""Requests that every server of the store reload its apps, and the servers' answers."""

from time import time
from uuid import uuid4

from sqlalchemy import Connection, delete, insert, select

from chatloom.store.database.dialects import upsert
from chatloom.store.tables import reloads
from chatloom.values import Json

_KEPT_SECONDS = 3600
_IS_REQUEST = reloads.c.server == ""


def request(connection: Connection) -> str:
    connection.execute(delete(reloads).where(reloads.c.created_at < time() - _KEPT_SECONDS))
    connection.execute(insert(reloads), {"id": (new := str(uuid4())), "server": "", "created_at": time()})
    return new


def requests(connection: Connection) -> set[str]:
    return set(connection.scalars(select(reloads.c.id).where(_IS_REQUEST)))


def answer(connection: Connection, request_id: str, server: str, report: list[Json] | None) -> None:
    """A `report` of None means that the server has begun to reload."""
    row = {"id": request_id, "server": server, "report": report, "created_at": time()}
    connection.execute(upsert(connection.dialect.name, reloads, "report"), row)


def answers(connection: Connection, request_id: str) -> dict[str, list[Json] | None]:
    rows = connection.execute(select(reloads).where(reloads.c.id == request_id, ~_IS_REQUEST))
    return {row.server: row.report for row in rows}
