"""What a person does in a conversation: take it over, reply, and hand it back.

A model's history is made of turns, each a query and an answer, but people do not alternate. So during a
hand-off the customer's messages are stored without a turn number, and the operator's reply is a turn
whose query repeats them. `outputs["handoff"]["kind"]` tells these apart from the app's own turns.
"""

from collections.abc import Sequence
from time import time
from uuid import uuid4

from sqlalchemy import Connection, delete, insert, select

from chatloom.errors import InputError, NoConversationError
from chatloom.store.features import handoffs
from chatloom.store.features.handoffs import AskedBy, LockedConversation
from chatloom.store.journal.leases import request_stop
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.sql import RUN_COLUMNS, conversation_row, run_record, run_row
from chatloom.store.journal.transcripts import ImportedTurn, append_turns
from chatloom.store.queries.conversations import Owner
from chatloom.store.tables import conversations, runs, variables
from chatloom.values import Json

_STAFF_REPLIES = "(A member of staff wrote the next reply.)"
_UNANSWERED = "(This went to the staff, who handed the conversation back without a reply.)"
_MAX_UNANSWERED = 200


def create_empty_conversation(connection: Connection, owner: Owner) -> str:
    """A conversation for a customer who asks for a person before saying anything."""
    first = _message(owner, str(uuid4()), {}, {"kind": "requested"})
    connection.execute(insert(conversations), conversation_row(first))
    connection.execute(insert(runs), run_row(first))
    return str(first.conversation_id)


def take_over(
    connection: Connection, owner: Owner, conversation_id: str, asked_by: AskedBy, reason: str
) -> str | None:
    """Asks the conversation's active run to stop, and returns its id."""
    conversation = _lock(connection, owner, conversation_id)
    if conversation.handoff_id:
        return None
    handoffs.begin(connection, conversation, asked_by, reason)
    if run_id := conversation.active_run:
        request_stop(connection, run_id)
    return str(run_id) if run_id else None


def reply(
    connection: Connection,
    owner: Owner,
    conversation_id: str,
    text: str,
    name: str,
    model_nodes: Sequence[str],
) -> RunRecord:
    """Raises `BusyError` while a run holds the conversation. `model_nodes` will read the reply."""
    conversation = _lock(connection, owner, conversation_id)
    if not conversation.handoff_id:
        raise InputError("The app has this conversation. Take it over first.")
    turn = _turn_for_unanswered(connection, conversation, {"kind": "reply", "operator": name})
    turn.query, turn.answer = f"{turn.query}\n\n{_STAFF_REPLIES}".lstrip(), text
    append_turns(connection, [ImportedTurn(turn, model_nodes=model_nodes)])
    handoffs.set_operator(connection, conversation, name)
    return turn


def hand_back(
    connection: Connection,
    owner: Owner,
    conversation_id: str,
    variable: str | None,
    model_nodes: Sequence[str],
) -> None:
    """Resets `variable`, the conversation variable by which the flow asks for a person."""
    conversation = _lock(connection, owner, conversation_id)
    if not conversation.handoff_id:
        return
    last = _turn_for_unanswered(connection, conversation, {"kind": "ended"})
    if last.query or last.files:
        last.answer = _UNANSWERED
        append_turns(connection, [ImportedTurn(last, model_nodes=model_nodes)])
    else:
        connection.execute(insert(runs), run_row(last))
    wanted = variables.c.conversation_id == conversation_id, variables.c.name == variable
    connection.execute(delete(variables).where(*wanted))
    handoffs.end(connection, conversation)


def visible_message(run: RunRecord) -> tuple[str, list[Json], str]:
    """A message's query, files and answer as people wrote them, without what was added for the model."""
    kind = run.outputs.get("handoff", {}).get("kind") if run.conversation_id else None
    if kind in ("reply", "ended"):
        return "", [], run.answer if kind == "reply" else ""
    return run.query, run.files, run.answer


def _lock(connection: Connection, owner: Owner, conversation_id: str) -> LockedConversation:
    query = select(conversations).where(conversations.c.id == conversation_id, owner.owns(conversations))
    if row := connection.execute(query.with_for_update()).first():
        return row
    raise NoConversationError(conversation_id)


def _turn_for_unanswered(
    connection: Connection, conversation: LockedConversation, handoff: Json
) -> RunRecord:
    """A message whose query and files are all that the customer has sent since the staff last wrote."""
    latest = select(*RUN_COLUMNS).where(runs.c.conversation_id == conversation.id)
    unanswered: list[RunRecord] = []
    for row in connection.execute(latest.order_by(runs.c.created_at.desc()).limit(_MAX_UNANSWERED)).all():
        if row.outputs.get("handoff", {}).get("kind") != "message":
            break
        unanswered.insert(0, run_record(row))
    owner = Owner(conversation.app, conversation.end_user)
    message = _message(
        owner, conversation.id, unanswered[-1].inputs if unanswered else conversation.inputs, handoff
    )
    message.query = "\n".join(earlier.query for earlier in unanswered)
    message.files = [file for earlier in unanswered for file in earlier.files]
    message.created_at = max(message.created_at, conversation.updated_at + 0.001)
    return message


def _message(owner: Owner, conversation_id: str, inputs: Json, handoff: Json) -> RunRecord:
    message = RunRecord(str(uuid4()), *owner, conversation_id, "", inputs, [], time())
    message.status, message.outputs = "succeeded", {"handoff": handoff}
    return message
