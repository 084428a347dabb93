"""The times when a person answers a conversation in place of its app.

The callers of `begin`, `pass_on` and `end` hold the conversation's lock, and give its row.
"""

from time import time
from typing import Any, Literal
from uuid import uuid4

from sqlalchemy import Connection, Row, insert, select, update

from chatloom.store.features import webhooks
from chatloom.store.journal.records import RunRecord
from chatloom.store.tables import conversations, handoffs, runs
from chatloom.values import Json

AskedBy = Literal["customer", "flow", "operator"]
Locked = Row[*tuple[Any, ...]]

MAX_REASON = 1000
_LAST_KIND = (
    select(runs.c.outputs["handoff"]["kind"].as_string())
    .where(runs.c.conversation_id == conversations.c.id)
    .order_by(runs.c.created_at.desc())
    .limit(1)
    .scalar_subquery()
)
_OPEN = (
    select(
        *handoffs.c["app", "conversation_id", "asked_by", "reason", "operator", "created_at"],
        conversations.c.end_user.label("user"),
        *conversations.c["name", "updated_at"],
        _LAST_KIND.is_distinct_from("reply").label("is_unanswered"),
    )
    .select_from(handoffs)
    .join(conversations)
    .where(handoffs.c.ended_at.is_(None))
)


def begin(connection: Connection, conversation: Locked, asked_by: AskedBy, reason: str) -> None:
    """Nothing changes if a person has the conversation already."""
    if conversation.handoff_id:
        return
    why = {"asked_by": asked_by, "reason": reason[:MAX_REASON]}
    row = {"id": str(uuid4()), "conversation_id": conversation.id, "app": conversation.app}
    connection.execute(insert(handoffs), row | why | {"created_at": time()})
    _mark(connection, conversation, row["id"])
    _tell(connection, conversation, "handoff.requested", why)


def pass_on(connection: Connection, conversation: Locked, message: RunRecord) -> None:
    """The customer wrote while a person has the conversation."""
    names = [file["filename"] for file in message.files]
    said = {"message_id": message.id, "text": message.query, "files": names}
    _tell(connection, conversation, "handoff.message", said)


def note_operator(connection: Connection, conversation: Locked, name: str) -> None:
    connection.execute(update(handoffs).where(handoffs.c.id == conversation.handoff_id), {"operator": name})


def end(connection: Connection, conversation: Locked) -> None:
    connection.execute(update(handoffs).where(handoffs.c.id == conversation.handoff_id), {"ended_at": time()})
    _mark(connection, conversation, None)
    _tell(connection, conversation, "handoff.ended", {})


def find_open(connection: Connection, conversation_id: str) -> Json | None:
    row = connection.execute(_OPEN.where(handoffs.c.conversation_id == conversation_id)).first()
    return row._asdict() if row else None


def list_open(connection: Connection, app: str | None, offset: int, limit: int) -> list[Json]:
    """Those who have waited longest come first."""
    query = _OPEN.where(handoffs.c.app == app) if app else _OPEN
    rows = connection.execute(query.order_by(handoffs.c.created_at).offset(offset).limit(limit))
    return [row._asdict() for row in rows]


def _mark(connection: Connection, conversation: Locked, handoff_id: str | None) -> None:
    connection.execute(
        update(conversations).where(conversations.c.id == conversation.id), {"handoff_id": handoff_id}
    )


def _tell(connection: Connection, conversation: Locked, kind: str, data: Json) -> None:
    about = {"app": conversation.app, "conversation_id": conversation.id, "user": conversation.end_user}
    webhooks.queue(
        connection, conversation.app, conversation.id, kind, about | {"name": conversation.name} | data
    )
