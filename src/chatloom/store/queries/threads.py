"""What a chat page needs to keep up with conversations that change elsewhere."""

from collections.abc import Sequence

from sqlalchemy import Connection, exists, select

from chatloom.store.queries.conversations import Owner
from chatloom.store.tables import conversations, runs
from chatloom.values import Json

_IDS_A_QUERY = 500


def list_threads(connection: Connection, owner: Owner, before: float | None, limit: int) -> list[Json]:
    """The most recently active first."""
    own = conversations.c
    paused = exists().where(
        runs.c.conversation_id == own.id, runs.c.turn.is_(None), runs.c.status == "paused"
    )
    marks = paused.label("is_paused"), own.handoff_id.is_not(None).label("is_handed_off")
    query = select(*own["id", "name", "updated_at"], *marks).where(owner.owns(conversations))
    if before is not None:
        query = query.where(own.updated_at < before)
    return [row._asdict() for row in connection.execute(query.order_by(own.updated_at.desc()).limit(limit))]


def stamps(connection: Connection, ids: Sequence[str]) -> dict[str, str]:
    """For each conversation, a text that changes when a message begins or ends, or a hand-off does."""
    query = select(*conversations.c["id", "updated_at", "active_run", "handoff_id"])
    return {
        row.id: f"{row.updated_at} {row.active_run} {row.handoff_id}"
        for start in range(0, len(ids), _IDS_A_QUERY)
        for row in connection.execute(query.where(conversations.c.id.in_(ids[start : start + _IDS_A_QUERY])))
    }
