"""Turns that no chatloom run made: imported from Dify, resent by a client, or only compiled here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from chatloom.errors import BusyError, InputError
from chatloom.store.database.dialects import upsert
from chatloom.store.features.end_users import record_user
from chatloom.store.journal.leases import fail_if_lapsed
from chatloom.store.journal.ledger import read_turns, write_sources
from chatloom.store.journal.records import PastTurn, RunRecord
from chatloom.store.journal.sql import conversation_row, link_files, run_row
from chatloom.store.journal.variables import StoredVariable, read_variables, write_variable
from chatloom.store.queries.conversations import ConversationRecord, Owner
from chatloom.store.tables import conversations, feedback, runs
from chatloom.values import Json


@dataclass(frozen=True, slots=True)
class ImportedTurn:
    run: RunRecord
    sources: Sequence[Json] = ()
    model_nodes: Sequence[str] = ()
    rating: str | None = None


def append_turns(connection: Connection, turns: Sequence[ImportedTurn]) -> None:
    """Add turns to their conversation, which is made if it is new."""
    _append(connection, _lock_or_create(connection, conversation_row(turns[0].run)), turns)


def adopt(
    connection: Connection,
    owner: Owner,
    conversation: ConversationRecord,
    turns: Sequence[ImportedTurn],
    values: dict[str, StoredVariable],
) -> None:
    """Take over a conversation under its own id. A second import adds only what is new."""
    first = RunRecord("", *owner, conversation.id, "", conversation.inputs, [], conversation.created_at)
    row = _lock_or_create(
        connection,
        conversation_row(first) | {"name": conversation.name, "updated_at": conversation.updated_at},
    )
    known = message_ids(connection, conversation.id)
    _append(connection, row, [turn for turn in turns if turn.run.id not in known])
    local = read_variables(connection, conversation.id)
    for name, imported in values.items():
        if name not in local or local[name].updated_at <= imported.updated_at:
            write_variable(connection, conversation.id, name, imported.value, imported.updated_at)


def message_ids(connection: Connection, conversation_id: str) -> set[str]:
    return set(connection.scalars(select(runs.c.id).where(runs.c.conversation_id == conversation_id)))


def complete_last_turn(connection: Connection, conversation_id: str, answer: str) -> None:
    last = select(conversations.c.turns).where(conversations.c.id == conversation_id).scalar_subquery()
    which = (runs.c.conversation_id == conversation_id, runs.c.turn == last)
    connection.execute(update(runs).where(*which).values(answer=answer))


def turns_since(
    connection: Connection, conversation_id: str, known_created_at: float | None, known: int
) -> tuple[float | None, list[PastTurn]]:
    """The conversation's creation time and its turns after `known`, or all if it was recreated since."""
    created_at = connection.scalar(
        select(conversations.c.created_at).where(conversations.c.id == conversation_id)
    )
    return created_at, read_turns(connection, conversation_id, known if created_at == known_created_at else 0)


def _lock_or_create(connection: Connection, new: Json) -> Row[*tuple[Any, ...]]:
    connection.execute(upsert(connection.dialect.name, conversations), new)
    row = connection.execute(
        select(conversations).where(conversations.c.id == new["id"]).with_for_update()
    ).one()
    if (row.app, row.end_user) != (new["app"], new["end_user"]):
        raise InputError(f"The conversation {row.id} is already here, under another app or user.")
    if row.active_run and not fail_if_lapsed(connection, row.active_run):
        raise BusyError(f"A turn of the conversation {row.id} is under way. Try again when it has ended.")
    return row


def _append(
    connection: Connection, conversation: Row[*tuple[Any, ...]], turns: Sequence[ImportedTurn]
) -> None:
    for number, turn in enumerate(turns, conversation.turns + 1):
        run = turn.run
        sources = write_sources(connection, conversation.id, turn.sources)
        connection.execute(
            insert(runs), run_row(run) | {"turn": number, "sources": sources, "speakers": turn.model_nodes}
        )
        shown = (*run.files, *run.outputs.get("files", ()))
        link_files(connection, run.id, [file["related_id"] for file in shown])
        if turn.rating:
            times = dict.fromkeys(("created_at", "updated_at"), run.created_at)
            connection.execute(insert(feedback), {"run_id": run.id, "rating": turn.rating} | times)
    latest = max([conversation.updated_at, *(turn.run.created_at for turn in turns)])
    change = update(conversations).where(conversations.c.id == conversation.id)
    connection.execute(change.values(turns=conversation.turns + len(turns), updated_at=latest))
    record_user(connection, conversation.app, conversation.end_user)
