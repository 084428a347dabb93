"""What a person does in a conversation: take it over, reply, and hand it back.

A model's history is made of turns, each a query and an answer, but people do not write in turns. So what
the customer writes meanwhile is stored as messages without a turn number, and the operator's reply is a
turn whose query repeats them. `outputs["handoff"]["kind"]` tells these from an app's own turns.
"""

from collections.abc import Sequence
from time import time
from uuid import uuid4

from sqlalchemy import Connection, delete, insert, select

from chatloom.errors import InputError, NoConversationError
from chatloom.store.features import handoffs
from chatloom.store.features.handoffs import AskedBy, Locked
from chatloom.store.journal.leases import request_stop
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.sql import RUN_COLUMNS, conversation_row, run_record, run_row
from chatloom.store.journal.transcripts import ToldTurn, append_turns
from chatloom.store.queries.conversations import Owner
from chatloom.store.tables import conversations, runs, variables
from chatloom.values import Json

_STAFF_REPLIES = "(A member of staff wrote the next reply.)"
_UNANSWERED = "(This went to the staff, who handed the conversation back without a reply.)"
_MOST_WAITING = 200


def open_empty(connection: Connection, owner: Owner) -> str:
    """A conversation for a customer who asks for a person before saying anything."""
    first = _message(owner, str(uuid4()), {}, {"kind": "requested"})
    connection.execute(insert(conversations), conversation_row(first))
    connection.execute(insert(runs), run_row(first))
    return str(first.conversation_id)


def take_over(
    connection: Connection, owner: Owner, conversation_id: str, asked_by: AskedBy, reason: str
) -> str | None:
    """Returns the run that was answering, which is asked to stop."""
    conversation = _lock(connection, owner, conversation_id)
    if conversation.handoff_id:
        return None
    handoffs.begin(connection, conversation, asked_by, reason)
    if answering := conversation.active_run:
        request_stop(connection, answering)
    return str(answering) if answering else None


def reply(
    connection: Connection, owner: Owner, conversation_id: str, text: str, name: str, speakers: Sequence[str]
) -> RunRecord:
    """Raises `BusyError` while a run has the conversation. `speakers` are the nodes that will read it."""
    conversation = _lock(connection, owner, conversation_id)
    if not conversation.handoff_id:
        raise InputError("The app has this conversation. Take it over first.")
    turn = _answering(connection, conversation, {"kind": "reply", "operator": name})
    turn.query, turn.answer = f"{turn.query}\n\n{_STAFF_REPLIES}".lstrip(), text
    append_turns(connection, [ToldTurn(turn, speakers=speakers)])
    handoffs.note_operator(connection, conversation, name)
    return turn


def hand_back(
    connection: Connection, owner: Owner, conversation_id: str, variable: str | None, speakers: Sequence[str]
) -> None:
    """`variable` is the one by which the flow asks for a person. It gets its first value again."""
    conversation = _lock(connection, owner, conversation_id)
    if not conversation.handoff_id:
        return
    last = _answering(connection, conversation, {"kind": "ended"})
    if last.query or last.files:
        last.answer = _UNANSWERED
        append_turns(connection, [ToldTurn(last, speakers=speakers)])
    else:
        connection.execute(insert(runs), run_row(last))
    asking = variables.c.conversation_id == conversation_id, variables.c.name == variable
    connection.execute(delete(variables).where(*asking))
    handoffs.end(connection, conversation)


def as_said(run: RunRecord) -> tuple[str, list[Json], str]:
    """A message's query, files and answer as people wrote them, without what was added for the model."""
    kind = run.outputs.get("handoff", {}).get("kind") if run.conversation_id else None
    if kind in ("reply", "ended"):
        return "", [], run.answer if kind == "reply" else ""
    return run.query, run.files, run.answer


def _lock(connection: Connection, owner: Owner, conversation_id: str) -> Locked:
    query = select(conversations).where(conversations.c.id == conversation_id, owner.owns(conversations))
    if row := connection.execute(query.with_for_update()).first():
        return row
    raise NoConversationError(conversation_id)


def _answering(connection: Connection, conversation: Locked, handoff: Json) -> RunRecord:
    """A message whose query and files are all that the customer has sent since the staff last wrote."""
    latest = select(*RUN_COLUMNS).where(runs.c.conversation_id == conversation.id)
    waiting: list[RunRecord] = []
    for row in connection.execute(latest.order_by(runs.c.created_at.desc()).limit(_MOST_WAITING)).all():
        if row.outputs.get("handoff", {}).get("kind") != "message":
            break
        waiting.insert(0, run_record(row))
    owner = Owner(conversation.app, conversation.end_user)
    message = _message(
        owner, conversation.id, waiting[-1].inputs if waiting else conversation.inputs, handoff
    )
    message.query = "\n".join(said.query for said in waiting)
    message.files = [file for said in waiting for file in said.files]
    message.created_at = max(message.created_at, conversation.updated_at + 0.001)
    return message


def _message(owner: Owner, conversation_id: str, inputs: Json, handoff: Json) -> RunRecord:
    message = RunRecord(str(uuid4()), *owner, conversation_id, "", inputs, [], time())
    message.status, message.outputs = "succeeded", {"handoff": handoff}
    return message
