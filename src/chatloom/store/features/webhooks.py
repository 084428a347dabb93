"""The outbox of webhook events. Any process that uses the store may send them."""

from collections.abc import Collection
from time import time
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import Connection, Select, delete, insert, select, update

from chatloom.store.tables import webhooks
from chatloom.values import Json

_BATCH_SIZE = 20
_FIRST_RETRY_SECONDS = 15
"""Longer than an attempt may take, so that no other process sends the event meanwhile."""


class Webhook(NamedTuple):
    id: str
    app: str
    body: Json
    attempts: int


def queue(connection: Connection, app: str, conversation_id: str, kind: str, data: Json) -> None:
    body = {"type": kind, "created_at": time(), "data": data}
    row = {"id": str(uuid4()), "app": app, "conversation_id": conversation_id, "body": body}
    connection.execute(insert(webhooks), row | {"attempts": 0, "due_at": time()})


def any_due(connection: Connection, apps: Collection[str]) -> bool:
    return connection.execute(_due(apps).limit(1)).first() is not None


def take_due(connection: Connection, apps: Collection[str]) -> list[Webhook]:
    """Claims due events by scheduling their next retry, with exponential backoff."""
    rows = connection.execute(_due(apps).limit(_BATCH_SIZE).with_for_update(skip_locked=True)).all()
    for row in rows:
        later = {"attempts": row.attempts + 1, "due_at": time() + _FIRST_RETRY_SECONDS * 2**row.attempts}
        connection.execute(update(webhooks).where(webhooks.c.id == row.id), later)
    return [Webhook(row.id, row.app, row.body, row.attempts + 1) for row in rows]


def remove(connection: Connection, webhook_id: str) -> None:
    connection.execute(delete(webhooks).where(webhooks.c.id == webhook_id))


def _due(apps: Collection[str]) -> Select[*tuple[object, ...]]:
    due = select(webhooks).where(webhooks.c.due_at <= time(), webhooks.c.app.in_(apps))
    return due.order_by(webhooks.c.due_at)
