"""Conversations, messages and runs of one app and user. Those of any other raise `NotFoundError`."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from sqlalchemy import ColumnElement, Connection, Table, select, tuple_, update

from chatloom.errors import NotFoundError
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.sql import RUN_COLUMNS, run_record
from chatloom.store.tables import conversations, feedback, runs
from chatloom.values import Json

_CONVERSATIONS = select(*conversations.c["id", "name", "inputs", "created_at", "updated_at"])


class Owner(NamedTuple):
    app: str
    user: str

    @classmethod
    def of(cls, run: RunRecord) -> Self:
        return cls(run.app, run.end_user)

    def owns(self, table: Table) -> ColumnElement[bool]:
        return (table.c.app == self.app) & (table.c.end_user == self.user)


@dataclass(frozen=True, slots=True)
class ConversationRecord:
    id: str
    name: str
    inputs: Json
    created_at: float
    updated_at: float


@dataclass(frozen=True, slots=True)
class RatedMessage:
    run: RunRecord
    rating: str | None


def get_conversation(connection: Connection, owner: Owner, conversation_id: str) -> ConversationRecord:
    query = _CONVERSATIONS.where(conversations.c.id == conversation_id, owner.owns(conversations))
    if row := connection.execute(query).first():
        return ConversationRecord(*row)
    raise NotFoundError(f"This app and user have no conversation {conversation_id}.")


def list_conversations(
    connection: Connection, owner: Owner, sort_by: str, after_id: str, limit: int
) -> list[ConversationRecord]:
    """`sort_by` names a time column, with a minus sign for newest first."""
    column, descending = sort_by.lstrip("-"), sort_by.startswith("-")
    order = conversations.c[column, "id"]
    query = _CONVERSATIONS.where(owner.owns(conversations))
    if after_id:
        last = (getattr(get_conversation(connection, owner, after_id), column), after_id)
        query = query.where(tuple_(*order) < last if descending else tuple_(*order) > last)
    query = query.order_by(*(part.desc() if descending else part for part in order)).limit(limit)
    return [ConversationRecord(*row) for row in connection.execute(query)]


def rename_conversation(
    connection: Connection, owner: Owner, conversation_id: str, name: str, only_from: str | None = None
) -> None:
    """With `only_from`, a conversation that has any other name keeps it."""
    statement = update(conversations).where(conversations.c.id == conversation_id, owner.owns(conversations))
    if only_from is not None:
        statement = statement.where(conversations.c.name == only_from)
    connection.execute(statement.values(name=name))


def first_run(connection: Connection, conversation_id: str) -> RunRecord:
    earliest = select(*RUN_COLUMNS).where(runs.c.conversation_id == conversation_id)
    if row := connection.execute(earliest.order_by(runs.c.created_at).limit(1)).first():
        return run_record(row)
    raise NotFoundError(f"The conversation {conversation_id} has no message yet.")


def get_run(connection: Connection, app: str, user: str | None, run_id: str) -> RunRecord:
    """With no `user`, any run of the app."""
    row = connection.execute(select(*RUN_COLUMNS).where(runs.c.id == run_id, runs.c.app == app)).first()
    if row is None or user not in (None, row.end_user):
        raise NotFoundError(f"This app and user have no message or run {run_id}.")
    return run_record(row)


def list_messages(
    connection: Connection, owner: Owner, conversation_id: str, before_id: str, limit: int
) -> list[RatedMessage]:
    """Newest first."""
    get_conversation(connection, owner, conversation_id)
    query = select(*RUN_COLUMNS, feedback.c.rating).outerjoin(feedback)
    query = query.where(runs.c.conversation_id == conversation_id)
    if before_id:
        first = get_run(connection, *owner, before_id)
        if first.conversation_id != conversation_id:
            raise NotFoundError(f"This conversation has no message {before_id}.")
        query = query.where(tuple_(runs.c.created_at, runs.c.id) < (first.created_at, first.id))
    rows = connection.execute(query.order_by(runs.c.created_at.desc(), runs.c.id.desc()).limit(limit))
    return [RatedMessage(run_record(row), row.rating) for row in rows]
