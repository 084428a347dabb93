"""The handlers that the operator's chat page and the customers' chat share."""

from sqlalchemy import Connection

from chatloom.server.http.access import AppCall
from chatloom.server.http.routing import Id, Params, User
from chatloom.server.inspector.paging import PAGE, Cursor, page_of
from chatloom.store.features import handoffs
from chatloom.store.queries import threads
from chatloom.store.queries.conversations import get_conversation
from chatloom.values import Json


class ThreadsQuery(Cursor):
    user: User


class WatchParams(Params):
    user: User
    conversation_id: Id
    stamp: Id = ""


async def list_threads(call: AppCall, params: ThreadsQuery) -> Json:
    owner = call.owner(params.user)
    found = await call.server.database.read(lambda c: threads.list_threads(c, owner, params.before, PAGE + 1))
    return page_of(found, "updated_at")


async def await_change(call: AppCall, params: WatchParams) -> Json:
    """A conversation's stamp and hand-off. While its stamp is the given one, the answer waits."""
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
