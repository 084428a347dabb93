"""A conversation's messages, their ratings, and suggested questions."""

from typing import Literal, NotRequired, cast

from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from chatloom.engine.events import AgentThought
from chatloom.runtime.turn_runner import public_id
from chatloom.server.dify import shapes
from chatloom.server.features.suggestions import suggested_questions
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import (
    CursorPageShape,
    Id,
    Limit,
    ListShape,
    PageParams,
    Params,
    Router,
    User,
    UserParams,
)
from chatloom.server.runs.start import require
from chatloom.store.features import feedback
from chatloom.store.features.end_users import end_user_id
from chatloom.store.features.operators import visible_message
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries import conversations
from chatloom.values import Json

_TURNS_TO_SUGGEST_FROM = 3

route = Router("Messages", app_key)


class ListMessagesParams(UserParams):
    conversation_id: Id
    first_id: Id = ""
    limit: Limit = 20


class MessageParams(Params):
    message_id: Id
    user: User


class RatingParams(MessageParams):
    rating: Literal["like", "dislike"] | None = None
    content: str | None = Field(None, max_length=10_000)


class RatingShape(TypedDict):
    rating: str


class HandoffMarkShape(TypedDict):
    kind: Literal["requested", "message", "reply", "ended"]
    operator: NotRequired[str]


class StoredThoughtShape(shapes.ThoughtShape):
    message_id: str
    created_at: int


class MessageShape(TypedDict):
    id: str
    conversation_id: str | None
    parent_message_id: str | None
    inputs: Json
    query: str
    answer: str
    status: Literal["normal", "error", "paused"]
    error: str | None
    message_files: list[shapes.MessageFileShape]
    feedback: RatingShape | None
    retriever_resources: list[shapes.ResourceShape]
    handoff: HandoffMarkShape | None
    agent_thoughts: list[StoredThoughtShape]
    message_tokens: int
    answer_tokens: int
    total_tokens: int
    created_at: int


class FeedbackShape(RatingShape):
    id: str
    app_id: str
    conversation_id: str | None
    message_id: str
    content: str | None
    from_source: Literal["user"]
    from_end_user_id: str
    from_account_id: None
    created_at: int
    updated_at: int


class SuggestionsShape(shapes.SuccessShape):
    data: list[str]


@route("GET /v1/messages")
async def list_messages(call: AppCall, params: ListMessagesParams) -> CursorPageShape[MessageShape]:
    """The latest messages, or those before `first_id`. A page runs from older to newer."""
    require(call, "chat")
    owner, limit = call.owner(params.user), params.limit
    found = await call.server.database.read(
        lambda c: conversations.list_messages(c, owner, params.conversation_id, params.first_id, limit + 1)
    )
    parents = [*(message.run.id for message in found[1:]), None]
    data = [_message(message, parent) for message, parent in zip(found[:limit], parents, strict=False)]
    if call.app.mode == "agent-chat":
        await call.server.database.read(lambda connection: _add_thoughts(connection, data))
    fresh = await call.server.files.with_fresh_links(owner, data[::-1])
    return {"limit": limit, "has_more": len(found) > limit, "data": fresh}


@route("POST /v1/messages/{message_id}/feedbacks")
async def rate_message(call: AppCall, params: RatingParams) -> shapes.SuccessShape:
    """Like or dislike an answer. A null rating withdraws the one given."""
    owner = call.owner(params.user)
    await call.server.database.write(
        lambda connection: feedback.rate(connection, owner, params.message_id, params.rating, params.content)
    )
    return {"result": "success"}


@route("GET /v1/app/feedbacks")
async def list_feedback(call: AppCall, params: PageParams) -> ListShape[FeedbackShape]:
    """The ratings that the app's users gave, newest first."""
    app = call.app.name
    found = await call.server.database.scan(
        lambda c: feedback.list_feedback(c, app, params.offset, params.limit)
    )
    return {"data": [_feedback(app, given) for given in found]}


@route("GET /v1/messages/{message_id}/suggested")
async def suggest_questions(call: AppCall, params: MessageParams) -> SuggestionsShape:
    """Questions that the user might ask next. This calls a model."""
    require(call, "chat")
    owner = call.owner(params.user)

    def latest_turns(connection: Connection) -> list[RunRecord]:
        last = conversations.get_run(connection, *owner, params.message_id)
        before = conversations.list_messages(
            connection, owner, last.conversation_id or "", last.id, _TURNS_TO_SUGGEST_FROM - 1
        )
        return [*(message.run for message in reversed(before)), last]

    turns = await call.server.database.read(latest_turns)
    if not call.features.suggested_questions_after_answer.enabled:
        raise ApiError(400, "bad_request", "Suggested questions are off in this app's features.")
    await call.meter.require_funds()
    return {"result": "success", "data": await suggested_questions(call.server, call.app, turns)}


def _message(message: conversations.RatedMessage, parent_id: str | None) -> MessageShape:
    run = message.run
    query, sent, answer = visible_message(run)
    files = [shapes.message_file(file, "user") for file in sent]
    files += [shapes.message_file(file, "assistant") for file in run.outputs.get("files", [])]
    return {
        "id": run.id,
        "conversation_id": run.conversation_id,
        "parent_message_id": parent_id,
        "inputs": run.inputs,
        "query": query,
        "answer": answer,
        "status": "error" if run.status == "failed" else "paused" if run.status == "paused" else "normal",
        "error": run.error,
        "message_files": cast(list[shapes.MessageFileShape], files),
        "feedback": {"rating": message.rating} if message.rating else None,
        "retriever_resources": shapes.resources(run, run.citations),
        "handoff": run.outputs.get("handoff"),
        "agent_thoughts": [],
        "message_tokens": run.usage.get("prompt_tokens", 0),
        "answer_tokens": run.usage.get("completion_tokens", 0),
        "total_tokens": run.usage.get("total_tokens", 0),
        "created_at": int(run.created_at),
    }


def _add_thoughts(connection: Connection, messages: list[MessageShape]) -> None:
    for message in messages:
        nodes = (read_trace(connection, message["id"]) or {}).get("nodes", [])
        steps = [AgentThought(**step) for node in nodes for step in node["details"].get("thoughts", ())]
        added = {"message_id": message["id"], "created_at": message["created_at"]}
        thoughts = [shapes.thought(message["id"], step) | added for step in steps]
        message["agent_thoughts"] = cast(list[StoredThoughtShape], thoughts)


def _feedback(app: str, given: feedback.Feedback) -> FeedbackShape:
    return {
        "id": shapes.derived_id("feedback", given.run_id),
        "app_id": public_id("app", app),
        "conversation_id": given.conversation_id,
        "message_id": given.run_id,
        "rating": given.rating,
        "content": given.content,
        "from_source": "user",
        "from_end_user_id": end_user_id(app, given.end_user),
        "from_account_id": None,
        "created_at": int(given.created_at),
        "updated_at": int(given.updated_at),
    }
