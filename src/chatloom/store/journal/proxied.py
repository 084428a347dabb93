"""Calls that the proxy passed on. Each is a turn of a conversation, and has a row by which it is found."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Text, bindparam, insert, select

from chatloom.store.journal.ledger import read_turns
from chatloom.store.journal.pieces import Pieces
from chatloom.store.journal.records import PastTurn
from chatloom.store.journal.repeats import without_repeats
from chatloom.store.journal.traces import trace_row, write_trace
from chatloom.store.journal.transcripts import ImportedTurn, append_turns
from chatloom.store.tables import conversations, proxied_calls, runs
from chatloom.values import Json

MOST_FOUND = 32

_RECENT = (
    select(*runs.c["conversation_id", "turn"], proxied_calls.c.link)
    .join_from(proxied_calls, runs)
    .where(proxied_calls.c.caller == bindparam("caller"), proxied_calls.c.created_at >= bindparam("since"))
    .order_by(proxied_calls.c.created_at.desc())
    .limit(MOST_FOUND)
)
_BY_QUESTION = _RECENT.where(proxied_calls.c.question.contains(bindparam("question")))
_BY_QUESTION_AND_ANSWER = _BY_QUESTION.where(bindparam("answer", type_=Text).contains(proxied_calls.c.reply))
_LINKS = (
    select(runs.c.turn, proxied_calls.c.link)
    .join_from(runs, proxied_calls)
    .where(runs.c.conversation_id == bindparam("conversation"), runs.c.turn > bindparam("after"))
)
_EXISTS = select(conversations.c.id).where(conversations.c.id == bindparam("conversation")).with_for_update()
_INSERT = insert(proxied_calls)


class FoundCall(NamedTuple):
    conversation_id: str
    turn: int
    link: Json


def find_calls(
    connection: Connection, caller: str, since: float, question: str | None = None, answer: str | None = None
) -> list[FoundCall]:
    """The latest first. `question` and `answer` hold only letters and digits."""
    query = _RECENT if question is None else _BY_QUESTION if answer is None else _BY_QUESTION_AND_ANSWER
    wanted = {"caller": caller, "since": since, "question": question, "answer": answer}
    return [FoundCall(row.conversation_id, row.turn, row.link) for row in connection.execute(query, wanted)]


def read_calls(connection: Connection, conversation_id: str, after: int = 0) -> list[tuple[PastTurn, Json]]:
    """Each turn, with its link."""
    rows = connection.execute(_LINKS, {"conversation": conversation_id, "after": after})
    links = {row.turn: row.link for row in rows}
    turns: Sequence[PastTurn] = read_turns(connection, conversation_id, after, max(links)) if links else ()
    return [(turn, links[turn.number]) for turn in turns if turn.number in links]


def add_call(
    connection: Connection, turn: ImportedTurn, row: Json, trace: Json | None, *, is_first: bool
) -> None:
    """Does nothing if the conversation was deleted meanwhile: the trace would bring its evidence back."""
    run = turn.run
    if is_first or connection.scalar(_EXISTS, {"conversation": run.conversation_id}):
        append_turns(connection, [turn])
        connection.execute(_INSERT, row | {"run_id": run.id, "created_at": run.created_at})
        if trace:
            pieces = Pieces(run.id, run.conversation_id)
            nodes = without_repeats(connection, run.conversation_id, trace["nodes"])
            packed = trace_row(trace | {"nodes": nodes}, pieces)
            pieces.write(connection)
            write_trace(connection, run.id, packed)
