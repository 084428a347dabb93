"""What a chat page needs to keep up with conversations that change elsewhere."""

from collections.abc import Sequence

from sqlalchemy import Connection, exists, select

from chatloom.store.queries.conversations import Owner
from chatloom.store.tables import conversations, runs
from chatloom.values import Json

_IDS_PER_QUERY = 500


def list_threads(connection: Connection, owner: Owner, before: float | None, limit: int) -> list[Json]:
    """The most recently active first."""
    columns = conversations.c
    paused = exists().where(
        runs.c.conversation_id == columns.id, runs.c.turn.is_(None), runs.c.status == "paused"
    )
    flags = paused.label("is_paused"), columns.handoff_id.is_not(None).label("is_handed_off")
    query = select(*columns["id", "name", "updated_at"], *flags).where(owner.owns(conversations))
    if before is not None:
        query = query.where(columns.updated_at < before)
    return [
        row._asdict() for row in connection.execute(query.order_by(columns.updated_at.desc()).limit(limit))
    ]


def stamps(connection: Connection, ids: Sequence[str]) -> dict[str, str]:
    """Each conversation's stamp: a text that changes when a run or a hand-off begins or ends."""
    query = select(*conversations.c["id", "updated_at", "active_run", "handoff_id"])
    return {
        row.id: f"{row.updated_at} {row.active_run} {row.handoff_id}"
        for start in range(0, len(ids), _IDS_PER_QUERY)
        for row in connection.execute(
            query.where(conversations.c.id.in_(ids[start : start + _IDS_PER_QUERY]))
        )
    }
