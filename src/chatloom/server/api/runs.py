"""Running an app, stopping a run, and coming back to one."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, cast

from pydantic import Field, ValidationInfo, field_validator
from starlette.responses import Response

from chatloom.engine.events import SUCCEEDED
from chatloom.errors import ChatloomError, NotFoundError
from chatloom.runtime.run import Run
from chatloom.runtime.turn_runner import public_id
from chatloom.server.dify import shapes
from chatloom.server.dify.run_events import Frames
from chatloom.server.dify.run_shapes import AnswerShape, RunEvent, WorkflowResultShape
from chatloom.server.dify.shapes import SuccessShape
from chatloom.server.features.suggestions import conversation_name
from chatloom.server.features.text_to_speech import spoken_frames
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import Id, Params, Router, User
from chatloom.server.http.streaming import EventStream
from chatloom.server.runs.attachments import MAX_FILES, FileReference, attached_files, with_files
from chatloom.server.runs.follower import RunFollower
from chatloom.server.runs.start import require, require_capacity, start_run
from chatloom.store.journal.leases import request_stop
from chatloom.store.journal.sql import name_from
from chatloom.store.queries.conversations import Owner, get_run, rename_conversation
from chatloom.values import Json

UNNAMED = "New conversation"

log = logging.getLogger(__name__)
route = Router("Runs", app_key)


class RunRequest(Params):
    user: User
    inputs: dict[str, Any] = {}
    files: list[FileReference] = Field([], max_length=MAX_FILES)
    response_mode: Literal["blocking", "streaming"] = "blocking"
    workflow_id: Id = ""

    @field_validator("inputs", "files", "response_mode", mode="before")
    @classmethod
    def _empty_is_absent(cls, given: Any, info: ValidationInfo) -> Any:
        """Go writes an unset field as `""`, and PHP an empty mapping as `[]`."""
        default = cls.model_fields[info.field_name or ""].default
        return default if given in ("", [], {}) else given


class CompletionRequest(RunRequest):
    query: str = ""


class ChatRequest(RunRequest):
    query: str
    conversation_id: Id = ""
    auto_generate_name: bool = True


class Task(Params):
    task_id: Id
    user: User


class RunEventsParams(Params):
    run_id: Id
    user: User
    continue_on_pause: bool = False
    include_state_snapshot: bool = True


@route("POST /v1/chat-messages", events=RunEvent)
async def send_chat_message(call: AppCall, params: ChatRequest) -> AnswerShape | Response:
    """Run one turn of a conversation."""
    require(call, "chat")
    if call.app.mode == "agent-chat" and params.response_mode == "blocking":
        raise ApiError(400, "bad_request", "An agent app only streams. Set `response_mode` to `streaming`.")
    run = await _start(call, params, params.query, params.conversation_id.strip())
    if not params.conversation_id.strip():
        if not params.auto_generate_name:
            await name_conversation(call, run, UNNAMED)
        elif call.server.settings.naming_model:
            call.server.host.in_background(name_conversation(call, run, None))
    return await _answer(call, params, run)


@route("POST /v1/completion-messages", events=RunEvent)
async def send_completion_message(call: AppCall, params: CompletionRequest) -> AnswerShape | Response:
    """Run a text generator."""
    require(call, "completion")
    return await _answer(call, params, await _start(call, params, params.query))


@route("POST /v1/workflows/{workflow_id}/run", events=RunEvent)
@route("POST /v1/workflows/run", events=RunEvent)
async def run_workflow(call: AppCall, params: RunRequest) -> WorkflowResultShape | Response:
    """Run a workflow."""
    require(call, "workflow")
    run = await _start(call, params, "")
    if params.response_mode == "streaming":
        return stream_of(run, _stream(call, run))
    result = await run.finished()
    return {"task_id": run.id, "workflow_run_id": run.id, "data": shapes.run_end(run.record, result)}


@route("POST /v1/workflows/tasks/{task_id}/stop")
@route("POST /v1/completion-messages/{task_id}/stop")
@route("POST /v1/chat-messages/{task_id}/stop")
async def stop_run(call: AppCall, params: Task) -> SuccessShape:
    """Stop a run. Its answer so far is kept. Another user's run, or one that is over, is left alone."""
    server, owner = call.server, call.owner(params.user)
    if run := server.host.runs.get(params.task_id):
        if Owner.of(run.record) == owner:
            run.stop()
        return {"result": "success"}
    try:
        await server.database.write(lambda c: request_stop(c, get_run(c, *owner, params.task_id).id))
    except NotFoundError:
        log.debug("There is no such run to stop")
    return {"result": "success"}


@route("GET /v1/workflow/{run_id}/events", events=RunEvent, media_type="text/event-stream")
async def follow_run(call: AppCall, params: RunEventsParams) -> Response:
    """A run's stream again, from its beginning; with `include_state_snapshot=false`, from now on."""
    owner = call.owner(params.user)
    record = await call.server.database.read(lambda connection: get_run(connection, *owner, params.run_id))
    frames = Frames(call.app, call.features.sensitive_word_avoidance, record)

    async def stream() -> AsyncGenerator[str, None]:
        try:
            follower = RunFollower(call.server, frames, from_now=not params.include_state_snapshot)
            async for text in follower.stream(past_pauses=params.continue_on_pause):
                yield text
        except ChatloomError as error:
            yield frames.event("error", ApiError.of(error).to_json())

    return EventStream(stream())


async def _start(call: AppCall, params: RunRequest, query: str, conversation_id: str = "") -> Run:
    call.meter.check_size(query, *params.inputs.values())
    return await start(call, params, query, conversation_id)


async def start(call: AppCall, params: RunRequest, query: str, conversation_id: str) -> Run:
    if params.workflow_id not in ("", current := public_id("workflow", call.app.name)):
        raise NotFoundError(f"An export holds one version of its workflow, whose id here is {current}.")
    require_capacity(call)
    inputs = await with_files(call, params.user, call.app.export.inputs, params.inputs)
    files = await attached_files(call, params.user, params.files)
    return await start_run(call, params.user, query, inputs, files, conversation_id)


async def name_conversation(call: AppCall, run: Run, name: str | None) -> None:
    """A failure here does not fail the turn, and a name that the user has given meanwhile stays."""
    owner, conversation_id = Owner.of(run.record), run.record.conversation_id or ""
    try:
        chosen = name or await conversation_name(call.server, call.app, run.record.query)
        await call.server.database.write(
            lambda c: rename_conversation(c, owner, conversation_id, chosen, name_from(run.record.query))
        )
    except ChatloomError as error:
        log.warning("Conversation %s was not named: %s", conversation_id, error)


async def _answer(call: AppCall, params: RunRequest, run: Run) -> AnswerShape | Response:
    if params.response_mode == "streaming":
        return stream_of(run, _stream(call, run))
    result, record = await run.finished(), run.record
    if result.status == "failed":
        raise ApiError.of_run(result)
    reply: Json = dict.fromkeys(("task_id", "id", "message_id"), run.id) | {
        "event": "message",
        "mode": call.app.mode,
        "answer": result.answer,
        "metadata": shapes.message_metadata(record, result),
        "created_at": int(record.created_at),
    }
    if record.conversation_id:
        reply["conversation_id"] = record.conversation_id
    if result.status == "paused":
        reply |= {
            "event": "workflow_paused",
            "workflow_run_id": run.id,
            "data": shapes.run_end(record, result),
        }
    return cast(AnswerShape, reply)


def stream_of(run: Run, frames: AsyncGenerator[str, None]) -> Response:
    """The headers name the run at once. Some apps send no frame until the model's first word."""
    response = EventStream(frames)
    response.headers["X-Chatloom-Run"] = run.id
    if run.record.conversation_id:
        response.headers["X-Chatloom-Conversation"] = run.record.conversation_id
    return response


async def _stream(call: AppCall, run: Run) -> AsyncGenerator[str, None]:
    frames = Frames(call.app, call.features.sensitive_word_avoidance, run.record)
    async for batch in run.batches():
        async for text in frames.of(batch):
            yield text
    speech = call.features.text_to_speech
    if speech.enabled and speech.autoPlay == "enabled" and run.result.status in SUCCEEDED:
        async with aclosing(spoken_frames(call, frames, run.result.answer)) as spoken:
            async for text in spoken:
                yield text
