"""The routes behind the customers' page. Most call the API's handlers, with the visitor as `user`."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from time import time
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection
from starlette.responses import Response

from chatloom.dsl.inputs import FILE_TYPES, Input, check_inputs
from chatloom.errors import ChatloomError, InputError, NotFoundError, SetupError
from chatloom.nodes.human_input import HumanInputConfig
from chatloom.server.api import conversations, files, forms, handoffs, messages, runs
from chatloom.server.dify.shapes import derived_id
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import FormFile, Id, Params, Router
from chatloom.server.http.streaming import EventStream
from chatloom.server.inspector import threads
from chatloom.server.inspector.apps import describe_app
from chatloom.server.inspector.paging import PAGE_SIZE, CursorParams
from chatloom.server.public import shapes
from chatloom.server.public.visitors import VisitorCall, visitor
from chatloom.server.runs.attachments import MAX_FILES
from chatloom.server.runs.follower import RunFollower
from chatloom.server.runs.start import require
from chatloom.store.features import counters, feedback, operators
from chatloom.store.features.files import mime_type_of
from chatloom.store.queries import conversations as queries
from chatloom.values import File, Json, kind_of

_DAY = 86_400
_FILE_RULES = {"allowed_file_types", "allowed_file_extensions"}

route = Router("Customers' chat", visitor, shapes.refusal)


class VisitorSendParams(Params):
    query: str = ""
    conversation_id: Id = ""
    inputs: dict[str, Any] = {}
    files: list[Json] = Field([], max_length=MAX_FILES)


class VisitorRunParams(Params):
    run_id: Id


class VisitorConversationParams(Params):
    conversation_id: Id = ""


class VisitorMessagesParams(VisitorConversationParams):
    before: Id = ""


class VisitorWatchParams(VisitorConversationParams):
    stamp: Id = ""


class VisitorRatingParams(VisitorRunParams):
    rating: Literal["like", "dislike"] | None = None


class VisitorFormParams(Params):
    token: Id
    action: Id
    inputs: dict[str, Any] = {}


class VisitorUploadParams(Params):
    file: FormFile


@route("GET /chat/{app}/about")
async def describe_chat(call: VisitorCall, params: Params) -> Json:
    app, features = call.app, call.features
    page = describe_app(call.server, app, features)
    greeting = " ".join((features.opening_statement, *features.suggested_questions))
    preset = (i.variable for i in app.export.inputs if i not in call.visible_inputs)
    presented = ("name", "title", "description", "icon", "mode", "is_chat", "opening", "suggestions")
    return {name: page[name] for name in (*presented, "uploads", "upload_mb")} | {
        "inputs": [field.model_dump() for field in call.visible_inputs],
        # The token is in the browser already, so the greeting may use its inputs. Hidden defaults stay here.
        "known": {name: call.token_inputs.get(name) for name in preset if f"{{{{{name}}}}}" in greeting},
        "visitor": derived_id("visitor", app.name, call.user),
        "follow_ups": features.suggested_questions_after_answer.enabled,
        "handoff": app.settings.handoff.enabled and app.export.is_chat,
        "most_characters": call.meter.tightest_limit("message_characters"),
        "most_upload_mb": call.meter.tightest_limit("upload_mb_per_day"),
    }


@route("POST /chat/{app}/runs")
async def send(call: VisitorCall, params: VisitorSendParams) -> Response:
    given = _declared_inputs(call.visible_inputs, params.inputs)
    call.meter.check_size(params.query, *given.values())
    attached = _uploads(params.files) if call.features.file_upload.enabled else []
    request = runs.RunRequest.model_validate(
        {"user": call.user, "inputs": given | _preset_inputs(call), "files": attached}
    )
    query = params.query if call.app.export.is_chat else ""
    run = await runs.start(call, request, query, params.conversation_id)
    if call.app.export.is_chat and not params.conversation_id and call.server.settings.naming_model:
        call.server.host.in_background(runs.name_conversation(call, run, None))
    frames = shapes.VisitorFrames(call, run.record)
    return runs.stream_of(run, (text async for batch in run.batches() async for text in frames.of(batch)))


@route("GET /chat/{app}/runs/{run_id}/events")
async def follow(call: VisitorCall, params: VisitorRunParams) -> Response:
    record = await call.server.database.read(
        lambda c: queries.get_run(c, call.app.name, call.user, params.run_id)
    )

    async def stream() -> AsyncGenerator[str, None]:
        frames = shapes.VisitorFrames(call, record)
        try:
            async for text in RunFollower(call.server, frames).stream(past_pauses=False):
                yield text
        except ChatloomError as error:
            yield frames.event("error", dict(shapes.refusal(ApiError.of(error))))

    return EventStream(stream())


@route("POST /chat/{app}/runs/{run_id}/stop")
async def stop(call: VisitorCall, params: VisitorRunParams) -> Json:
    await runs.stop_run(call, runs.Task(task_id=params.run_id, user=call.user))
    return {}


@route("GET /chat/{app}/runs/{run_id}/message")
async def get_message(call: VisitorCall, params: VisitorRunParams) -> Json:
    owner = call.owner(call.user)
    found = await call.server.database.read(
        lambda c: shapes.message(call, c, queries.get_run(c, *owner, params.run_id), None)
    )
    return await call.server.files.with_fresh_links(owner, found)


@route("PUT /chat/{app}/runs/{run_id}/rating")
async def rate(call: VisitorCall, params: VisitorRatingParams) -> Json:
    owner = call.owner(call.user)
    await call.server.database.write(lambda c: feedback.rate(c, owner, params.run_id, params.rating, None))
    return {}


@route("GET /chat/{app}/runs/{run_id}/suggestions")
async def suggest(call: VisitorCall, params: VisitorRunParams) -> Json:
    """Suggestions are made once for each answer, since they cost a model call."""

    def is_first(connection: Connection) -> bool:
        run = queries.get_run(connection, call.app.name, call.user, params.run_id)
        is_recent = run.created_at > time() - _DAY
        return is_recent and counters.add(connection, f"suggestions {run.id}", 1, time() + _DAY).used == 1

    if not await call.server.database.write(is_first):
        return {"items": []}
    message = messages.MessageParams(message_id=params.run_id, user=call.user)
    return {"items": (await messages.suggest_questions(call, message))["data"]}


@route("POST /chat/{app}/forms/{token}")
async def submit_form(call: VisitorCall, params: VisitorFormParams) -> Json:
    form = (await forms.open_form(call, params.token, call.user)).form
    if not shapes.is_for_visitor(call, form):
        raise NotFoundError("There is no such form.")
    inputs = _declared_inputs([Input(**field) for field in form["inputs"]], params.inputs)
    call.meter.check_size(*inputs.values())
    await forms.submit_form(
        call, forms.SubmitFormParams(token=params.token, user=call.user, action=params.action, inputs=inputs)
    )
    return {}


@route("POST /chat/{app}/files", status=201)
async def upload(call: VisitorCall, params: VisitorUploadParams) -> Json:
    """A file is stored only if some input of the app accepts it."""
    mime_type = mime_type_of(params.file.name, params.file.mime_type)
    file = File(params.file.name, kind_of(mime_type), mime_type, len(params.file.data))
    if not any(_accepts(rule, file) for rule in _file_rules(call)):
        raise ApiError(415, "unsupported_file_type", "The app takes no such file.")
    stored = await files.upload_file(call, files.UploadParams(user=call.user, file=params.file))
    return {"id": stored["id"], "name": stored["name"]}


@route("GET /chat/{app}/conversations")
async def list_conversations(call: VisitorCall, params: CursorParams) -> Json:
    return await threads.list_threads(call, threads.ListThreadsParams(user=call.user, before=params.before))


@route("GET /chat/{app}/conversations/{conversation_id}/messages")
async def list_messages(call: VisitorCall, params: VisitorMessagesParams) -> Json:
    """Newest first."""
    owner = call.owner(call.user)

    def read(connection: Connection) -> Json:
        found = queries.list_messages(connection, owner, params.conversation_id, params.before, PAGE_SIZE + 1)
        items = [
            shapes.message(call, connection, message.run, message.rating) for message in found[:PAGE_SIZE]
        ]
        return {"items": items, "next": items[-1]["id"] if len(found) > PAGE_SIZE else None}

    return await call.server.files.with_fresh_links(owner, await call.server.database.read(read))


@route("GET /chat/{app}/conversations/{conversation_id}/changes")
async def await_change(call: VisitorCall, params: VisitorWatchParams) -> Json:
    """Leaves out the hand-off's reason, which is for the staff."""
    state = await threads.await_change(call, threads.WatchParams(user=call.user, **params.model_dump()))
    return {
        "stamp": state["stamp"],
        "handoff": state["handoff"] and {"operator": state["handoff"]["operator"]},
    }


@route("DELETE /chat/{app}/conversations/{conversation_id}", status=204)
async def delete_conversation(call: VisitorCall, params: VisitorConversationParams) -> None:
    await call.meter.count_request()
    await conversations.delete_conversation(
        call, conversations.UserConversationParams(user=call.user, conversation_id=params.conversation_id)
    )


@route("POST /chat/{app}/handoff")
async def ask_for_a_person(call: VisitorCall, params: VisitorConversationParams) -> Json:
    require(call, "chat")
    if not call.app.settings.handoff.enabled:
        raise NotFoundError("This app has no [handoff] table.")
    owner = call.owner(call.user)
    conversation_id = params.conversation_id or await call.server.database.write(
        lambda connection: operators.create_empty_conversation(connection, owner)
    )
    takeover = handoffs.TakeoverParams(user=call.user, conversation_id=conversation_id, asked_by="customer")
    await handoffs.take_over(call, takeover)
    return {"conversation_id": conversation_id}


def _declared_inputs(declared: Sequence[Input], sent: Mapping[str, Any]) -> Json:
    values = {}
    for field in declared:
        value = sent.get(field.variable)
        if field.type in FILE_TYPES and value:
            value = _uploads(value) if isinstance(value, list) else _uploads([value])[0]
        values[field.variable] = value
    return values


def _uploads(references: Sequence[Any]) -> list[Json]:
    """A visitor may refer only to uploads, so that the server fetches no URL for them."""
    ids = [
        reference.get("upload_file_id") if isinstance(reference, dict) else None for reference in references
    ]
    if not all(isinstance(file_id, str) and len(file_id) == 36 for file_id in ids):
        raise InputError("A file needs an `upload_file_id`.")
    return [{"upload_file_id": file_id} for file_id in ids]


def _preset_inputs(call: VisitorCall) -> Json:
    """Hidden inputs and the token's. An error in them is the shop's, so it is logged and not shown."""
    preset = [i for i in call.app.export.inputs if i not in call.visible_inputs and i.type not in FILE_TYPES]
    values = {i.variable: i.default for i in preset if i.required and i.default != ""} | call.token_inputs
    try:
        check_inputs(preset, values)
    except InputError as error:
        raise SetupError(
            f"{call.app.name}: {error} It is hidden or vouched for: set it in the token."
        ) from None
    return values


def _file_rules(call: VisitorCall) -> list[Input]:
    rules = [field for field in call.visible_inputs if field.type in FILE_TYPES]
    if call.features.file_upload.enabled:
        rules.append(call.features.file_upload.as_input())
    for node in call.app.export.nodes.values():
        if node.type == "human-input" and shapes.is_for_visitor(call, {"node_id": node.id}):
            fields = HumanInputConfig.model_validate({"inputs": node.data.get("inputs") or []}).inputs
            rules += [
                Input(variable="file", type="file", **f.model_dump(include=_FILE_RULES))
                for f in fields
                if "file" in f.type
            ]
    return rules


def _accepts(rule: Input, file: File) -> bool:
    try:
        check_inputs([rule], {rule.variable: file})
    except InputError:
        return False
    return True
