"""The handlers that the operator's chat page and the customers' chat share."""

from sqlalchemy import Connection

from chatloom.server.http.access import AppCall
from chatloom.server.http.routing import Id, Params, User
from chatloom.server.inspector.paging import PAGE_SIZE, CursorParams, page_of
from chatloom.store.features import handoffs
from chatloom.store.queries import threads
from chatloom.store.queries.conversations import get_conversation
from chatloom.values import Json


class ListThreadsParams(CursorParams):
    user: User


class WatchParams(Params):
    user: User
    conversation_id: Id
    stamp: Id = ""


async def list_threads(call: AppCall, params: ListThreadsParams) -> Json:
    owner = call.owner(params.user)
    found = await call.server.database.read(
        lambda c: threads.list_threads(c, owner, params.before, PAGE_SIZE + 1)
    )
    return page_of(found, "updated_at")


async def await_change(call: AppCall, params: WatchParams) -> Json:
    """A long poll: gives the conversation's stamp and hand-off once the stamp differs from `params`."""
    conversation_id = params.conversation_id

    def read(connection: Connection) -> Json:
        get_conversation(connection, call.owner(params.user), conversation_id)
        stamp = threads.stamps(connection, [conversation_id]).get(conversation_id)
        return {"stamp": stamp, "handoff": handoffs.find_open(connection, conversation_id)}

    state = await call.server.database.read(read)
    if state["stamp"] != params.stamp:
        return state
    await call.server.changes.wait(conversation_id, params.stamp)
    return await call.server.database.read(read)
