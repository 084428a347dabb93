"""Hand-offs: periods in which a person answers a conversation in place of its app.

The callers of `begin`, `forward_message` and `end` hold the conversation's lock, and pass its row.
"""

from time import time
from typing import Any, Literal, cast
from uuid import uuid4

from sqlalchemy import Connection, Row, insert, select, update
from typing_extensions import TypedDict

from chatloom.store.features import webhooks
from chatloom.store.journal.records import RunRecord
from chatloom.store.tables import conversations, handoffs, runs
from chatloom.values import Json

AskedBy = Literal["customer", "flow", "operator"]
LockedConversation = Row[*tuple[Any, ...]]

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


class OpenHandoff(TypedDict):
    app: str
    conversation_id: str
    user: str
    name: str
    asked_by: AskedBy
    reason: str
    operator: str | None
    is_unanswered: bool
    created_at: float
    updated_at: float


def begin(connection: Connection, conversation: LockedConversation, asked_by: AskedBy, reason: str) -> None:
    """Nothing changes if a person has the conversation already."""
    if conversation.handoff_id:
        return
    why = {"asked_by": asked_by, "reason": reason[:MAX_REASON]}
    row = {"id": str(uuid4()), "conversation_id": conversation.id, "app": conversation.app}
    connection.execute(insert(handoffs), row | why | {"created_at": time()})
    _set_handoff_id(connection, conversation, row["id"])
    _queue_webhook(connection, conversation, "handoff.requested", why)


def forward_message(connection: Connection, conversation: LockedConversation, message: RunRecord) -> None:
    """Queues the webhook for a message that the customer wrote during a hand-off."""
    names = [file["filename"] for file in message.files]
    data = {"message_id": message.id, "text": message.query, "files": names}
    _queue_webhook(connection, conversation, "handoff.message", data)


def set_operator(connection: Connection, conversation: LockedConversation, name: str) -> None:
    connection.execute(update(handoffs).where(handoffs.c.id == conversation.handoff_id), {"operator": name})


def end(connection: Connection, conversation: LockedConversation) -> None:
    connection.execute(update(handoffs).where(handoffs.c.id == conversation.handoff_id), {"ended_at": time()})
    _set_handoff_id(connection, conversation, None)
    _queue_webhook(connection, conversation, "handoff.ended", {})


def find_open(connection: Connection, conversation_id: str) -> OpenHandoff | None:
    row = connection.execute(_OPEN.where(handoffs.c.conversation_id == conversation_id)).first()
    return cast(OpenHandoff, row._asdict()) if row else None


def list_open(connection: Connection, app: str | None, offset: int, limit: int) -> list[OpenHandoff]:
    """The longest waiting come first."""
    # `concat` keeps SQLite off the index by app, through which it would read every hand-off that has ended.
    query = _OPEN.where(handoffs.c.app.concat("") == app) if app else _OPEN
    rows = connection.execute(query.order_by(handoffs.c.created_at).offset(offset).limit(limit))
    return [cast(OpenHandoff, row._asdict()) for row in rows]


def _set_handoff_id(connection: Connection, conversation: LockedConversation, handoff_id: str | None) -> None:
    connection.execute(
        update(conversations).where(conversations.c.id == conversation.id), {"handoff_id": handoff_id}
    )


def _queue_webhook(connection: Connection, conversation: LockedConversation, kind: str, data: Json) -> None:
    about = {"app": conversation.app, "conversation_id": conversation.id, "user": conversation.end_user}
    webhooks.queue(
        connection, conversation.app, conversation.id, kind, about | {"name": conversation.name} | data
    )
