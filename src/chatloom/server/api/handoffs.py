"""A person takes a conversation over, replies in it, and hands it back."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Literal, TypeVar

from pydantic import Field, StringConstraints
from sqlalchemy import Connection
from typing_extensions import TypedDict

from chatloom.errors import BusyError
from chatloom.server.api.conversations import UserConversationParams
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.routing import PageParams, Router
from chatloom.server.runs.start import require
from chatloom.store.features import handoffs, operators
from chatloom.store.features.handoffs import OpenHandoff

T = TypeVar("T")

_BUSY_RETRIES = 100
_BUSY_SECONDS = 0.1

route = Router("Hand-offs", app_key)


class TakeoverParams(UserConversationParams):
    asked_by: Literal["operator", "customer"] = "operator"
    reason: str = Field("", max_length=handoffs.MAX_REASON)


class OperatorReplyParams(UserConversationParams):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
    operator: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)] = ""
    """The name that the customer sees."""


class HandoffPageShape(TypedDict):
    data: list[OpenHandoff]
    page: int
    limit: int
    has_more: bool


class OperatorMessageShape(TypedDict):
    message_id: str
    created_at: int


@route("GET /v1/handoffs")
async def list_handoffs(call: AppCall, params: PageParams) -> HandoffPageShape:
    """The app's conversations that are with a person, the longest waiting first."""
    app, limit = call.app.name, params.limit
    found = await call.server.database.read(lambda c: handoffs.list_open(c, app, params.offset, limit + 1))
    return {"page": params.page, "limit": limit, "has_more": len(found) > limit, "data": found[:limit]}


@route("POST /v1/conversations/{conversation_id}/handoff")
async def take_over(call: AppCall, params: TakeoverParams) -> OpenHandoff:
    """Hand a conversation to a person. A running answer stops, and the app stops answering."""
    require(call, "chat")
    owner, conversation_id = call.owner(params.user), params.conversation_id

    def work(connection: Connection) -> tuple[str | None, OpenHandoff]:
        active_run = operators.take_over(connection, owner, conversation_id, params.asked_by, params.reason)
        handoff = handoffs.find_open(connection, conversation_id)
        assert handoff, "it was opened in this transaction"
        return active_run, handoff

    active_run, handoff = await call.server.database.write(work)
    if active_run:
        call.server.host.stop(active_run)
    return handoff


@route("POST /v1/conversations/{conversation_id}/handoff/messages", status=201)
async def reply(call: AppCall, params: OperatorReplyParams) -> OperatorMessageShape:
    """Write to the customer of a conversation that was taken over."""
    require(call, "chat")
    owner, text, name = call.owner(params.user), params.text, params.operator
    message = await _write_when_free(
        call,
        lambda c: operators.reply(c, owner, params.conversation_id, text, name, call.app.plan.model_nodes),
    )
    return {"message_id": message.id, "created_at": int(message.created_at)}


@route("DELETE /v1/conversations/{conversation_id}/handoff", status=204)
async def hand_back(call: AppCall, params: UserConversationParams) -> None:
    """Let the app answer again. Its history holds what was said meanwhile."""
    require(call, "chat")
    owner, settings = call.owner(params.user), call.app.settings.handoff
    variable = settings.variable if settings.enabled else None
    await _write_when_free(
        call,
        lambda c: operators.hand_back(c, owner, params.conversation_id, variable, call.app.plan.model_nodes),
    )


async def _write_when_free(call: AppCall, work: Callable[[Connection], T]) -> T:
    """Retries while the conversation is briefly claimed by a run that is stopping, or by a new message."""
    for _ in range(_BUSY_RETRIES):
        try:
            return await call.server.database.write(work)
        except BusyError:
            await asyncio.sleep(_BUSY_SECONDS)
    return await call.server.database.write(work)
