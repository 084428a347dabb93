"""Finds turns again by a hash of their words."""

from dataclasses import dataclass
from time import time
from typing import Any

from sqlalchemy import Connection, insert, literal, select, update

from chatloom.store.journal.packing import Unpacker, ValuePacker
from chatloom.store.journal.pieces import Pieces
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.variables import read_values
from chatloom.store.tables import bookmarks, conversations, runs
from chatloom.values import Json

_CANDIDATES = 8


@dataclass(frozen=True, slots=True)
class Bookmark:
    run_id: str
    conversation_id: str
    turn: int
    is_last: bool
    variables: Json | list[Any]
    """As stored: see `variables_at`."""


def add_bookmark(connection: Connection, run: RunRecord, digest: str) -> None:
    """Does nothing if the conversation was deleted meanwhile."""
    packer = ValuePacker(pieces := Pieces(run.id, run.conversation_id))
    packed = [packer.mapping(read_values(connection, run.conversation_id or "")), packer.values]
    values = literal(packed, bookmarks.c.variables.type)
    row = select(runs.c.id, literal(digest), literal(False), values, literal(time())).where(
        runs.c.id == run.id
    )
    adding = insert(bookmarks).from_select(["run_id", "hash", "continued", "variables", "created_at"], row)
    if connection.scalar(adding.returning(bookmarks.c.run_id)):
        pieces.write(connection)


def variables_at(connection: Connection, mark: Bookmark) -> Json:
    if isinstance(mark.variables, dict):  # as 0.1.0 stored them
        return mark.variables
    packed, values = mark.variables
    return Unpacker(connection, values).mapping(packed)


def find_bookmarks(connection: Connection, digest: str) -> list[Bookmark]:
    """The latest few, newest first."""
    is_last = (conversations.c.turns == runs.c.turn) & ~bookmarks.c.continued
    columns = (runs.c.id, runs.c.conversation_id, runs.c.turn, is_last, bookmarks.c.variables)
    query = (
        select(*columns)
        .select_from(bookmarks)
        .join(runs)
        .join(conversations)
        .where(bookmarks.c.hash == digest)
    )
    return [
        Bookmark(*row)
        for row in connection.execute(query.order_by(bookmarks.c.created_at.desc()).limit(_CANDIDATES))
    ]


def exchanges_up_to(connection: Connection, mark: Bookmark, count: int) -> list[tuple[str, str]]:
    """The queries and answers of the marked turn and those before it, latest first."""
    wanted = (runs.c.conversation_id == mark.conversation_id, runs.c.turn <= mark.turn)
    query = select(runs.c.query, runs.c.answer).where(*wanted).order_by(runs.c.turn.desc()).limit(count)
    return [(row.query, row.answer) for row in connection.execute(query)]


def take(connection: Connection, mark: Bookmark) -> bool:
    """True for the one caller who may continue the conversation from there."""
    free = (bookmarks.c.run_id == mark.run_id, ~bookmarks.c.continued)
    return bool(connection.execute(update(bookmarks).where(*free).values(continued=True)).rowcount)
