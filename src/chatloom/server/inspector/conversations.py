"""Conversations: the list, the outline of one, its messages and its ledger."""

from pydantic import Field
from sqlalchemy import Connection
from starlette.responses import Response

from chatloom.errors import InputError
from chatloom.server.http.access import HttpCall
from chatloom.server.http.routing import Id, Params, Router
from chatloom.server.inspector.ledger import ledger_rows
from chatloom.server.inspector.paging import PAGE_SIZE, CursorParams, FilterParams, page_of
from chatloom.server.inspector.records import as_case, as_messages
from chatloom.server.inspector.session import admin
from chatloom.store.journal.ledger import read_turns
from chatloom.store.journal.records import RunRecord
from chatloom.store.queries.bills import add_bills
from chatloom.store.queries.inspection import find_conversations, outline, read_conversation, turns_between
from chatloom.store.queries.runs import list_runs
from chatloom.values import Json

_MAX_LEDGER_TURNS = 100

route = Router("Conversations", admin)


class ConversationParams(Params):
    id: Id


class EarlierMessagesParams(ConversationParams, CursorParams):
    pass


class TurnRangeParams(ConversationParams):
    first: int = Field(ge=1, lt=2**31)
    last: int = Field(ge=0, lt=2**31)


@route("GET /inspector/conversations")
async def list_conversations(call: HttpCall, params: FilterParams) -> Json:
    found = await call.server.database.scan(lambda c: find_conversations(c, params.as_filter()))
    return page_of(found, "updated_at")


@route("GET /inspector/conversations/{id}")
async def get_conversation(call: HttpCall, params: ConversationParams) -> Json:
    def read(connection: Connection) -> Json:
        conversation, turns = read_conversation(connection, params.id), outline(connection, params.id)
        bill = add_bills(turn["bill"] or {} for turn in turns)
        return {"conversation": conversation | {"bill": bill}, "turns": turns}

    return await call.server.database.read(read)


@route("GET /inspector/conversations/{id}/messages")
async def list_messages(call: HttpCall, params: EarlierMessagesParams) -> Json:
    """Newest first."""

    def read(connection: Connection) -> list[RunRecord]:
        read_conversation(connection, params.id)
        return list_runs(connection, conversation_id=params.id, before=params.before, limit=PAGE_SIZE + 1)

    return page_of(await as_messages(call.server, await call.server.database.read(read)), "created_at")


@route("GET /inspector/conversations/{id}/ledger")
async def get_ledger(call: HttpCall, params: TurnRangeParams) -> Json:
    if params.last - params.first >= _MAX_LEDGER_TURNS:
        raise InputError(f"Ask for at most {_MAX_LEDGER_TURNS} turns at a time.")

    def read(connection: Connection) -> list[Json]:
        turns = read_turns(connection, params.id, params.first - 1, params.last)
        return ledger_rows(turns, turns_between(connection, params.id, params.first, params.last))

    return {"items": await call.server.database.read(read)}


@route("GET /inspector/conversations/{id}/case")
async def get_case(call: HttpCall, params: ConversationParams) -> Response:
    def read(connection: Connection) -> tuple[str, list[RunRecord]]:
        conversation = read_conversation(connection, params.id)
        return conversation["app"], turns_between(connection, params.id, 1, conversation["turns"])

    return await as_case(call.server, *await call.server.database.read(read))
