"""An app as a model of OpenAI's Chat Completions API."""

import asyncio
import binascii
import mimetypes
from base64 import b64decode
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from starlette.responses import Response

from chatloom.engine.events import Event, ReasoningDelta, RunResult, TextDelta
from chatloom.errors import ChatloomError, InputError, NotFoundError
from chatloom.runtime.run import Run
from chatloom.runtime.text_interface import unfilled_text_inputs
from chatloom.server.api.openai_shapes import (
    AssistantMessageShape,
    ChunkChoiceShape,
    ChunkShape,
    CompletionEvent,
    CompletionIds,
    CompletionShape,
    CompletionUsageShape,
    DeltaShape,
    ModelListShape,
    ModelShape,
    OpenAIErrorShape,
)
from chatloom.server.dify import shapes
from chatloom.server.dify.run_events import frame
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.bodies import Upload
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import Id, Params, Router
from chatloom.server.http.streaming import EventStream
from chatloom.server.runs.attachments import (
    MAX_FILES,
    FileReference,
    attached_files,
    store_upload,
    takes_files,
    with_files,
)
from chatloom.server.runs.openai_history import (
    ANONYMOUS_USER,
    ClientTurn,
    OpenAIHistory,
    without_personal_data,
)
from chatloom.server.runs.start import require_capacity, start_run
from chatloom.values import File, Json, as_markdown

MAX_MESSAGES = 2000


def _error(error: ApiError) -> OpenAIErrorShape:
    return {
        **error.body(),
        "error": {
            "message": str(error),
            "type": "server_error" if error.status >= 500 else "invalid_request_error",
            "param": None,
            "code": error.code,
        },
    }


route = Router("OpenAI", app_key, _error)


class ImageUrl(Params):
    url: str


class InlineFile(Params):
    filename: Id = ""
    file_data: str


class ContentPart(Params):
    text: str = ""
    image_url: ImageUrl | None = None
    file: InlineFile | None = None


def _as_parts(content: Any) -> Any:
    return [{"text": content}] if isinstance(content, str) else content


class ChatMessage(Params):
    role: str
    content: Annotated[
        list[ContentPart], BeforeValidator(_as_parts, json_schema_input_type=str | list[ContentPart])
    ] = []

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if part.text)


class StreamOptions(Params):
    include_usage: bool = False


class ChatCompletionParams(Params):
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    user: Id = ANONYMOUS_USER
    inputs: dict[str, Any] = {}


class ModelParams(Params):
    model: Id


@route("GET /v1/models")
async def list_models(call: AppCall, params: Params) -> ModelListShape:
    """The one app that the key opens."""
    return {"object": "list", "data": [_model(call)]}


@route("GET /v1/models/{model}")
async def get_model(call: AppCall, params: ModelParams) -> ModelShape:
    """The key's app, by its name."""
    if params.model != call.app.name:
        raise NotFoundError(f"This key opens only the model {call.app.name}.")
    return _model(call)


@route("POST /v1/chat/completions", events=CompletionEvent)
async def complete_chat(call: AppCall, params: ChatCompletionParams) -> CompletionShape | Response:
    """Run one turn. The key chooses the app, and the app has its own model, instructions and tools."""
    require_capacity(call)
    app, user = call.app, params.user
    earlier_turns, query = _dialogue(params.messages)
    call.meter.check_size(query, *params.inputs.values())
    inputs = await with_files(call, user, app.export.inputs, _inputs(call, params.inputs, query))
    files = await _files(call, user, params.messages[-1].content)
    history = (
        OpenAIHistory(call.owner(user), params.inputs, earlier_turns, app.plan.model_nodes)
        if app.export.is_chat
        else None
    )
    conversation_id = (
        await call.server.database.write(history.conversation) if history and earlier_turns else None
    )
    run = await start_run(
        call,
        user,
        query,
        inputs,
        files,
        conversation_id,
        without_personal_data if user == ANONYMOUS_USER else None,
    )
    completion = _Completion(call, run, history)
    if params.stream:
        return EventStream(completion.stream(params.stream_options.include_usage), ping=": ping\n\n")
    return await completion.reply()


@dataclass(slots=True)
class _Completion:
    call: AppCall
    run: Run
    history: OpenAIHistory | None

    async def reply(self) -> CompletionShape:
        result = await self._result()
        message: AssistantMessageShape = {"role": "assistant", "content": _text(self.call, result)}
        return {
            **self._ids(),
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": _usage(result),
            "retriever_resources": shapes.resources(self.run.record, result.citations),
        }

    async def stream(self, with_usage: bool) -> AsyncGenerator[str, None]:
        # This protocol cannot take text back, so an answer that may be replaced is held until it is whole.
        is_buffered = (
            self.call.features.sensitive_word_avoidance.screens_answers or self.call.app.mode == "workflow"
        )
        try:
            yield self._delta({"role": "assistant", "content": ""})
            async for batch in self.run.batches():
                yield "" if is_buffered else self._deltas(batch)
            result = await self._result()
        except (ApiError, ChatloomError) as error:
            yield frame(dict(_error(error if isinstance(error, ApiError) else ApiError.of(error))))
            return
        finally:
            self.run.stop()  # these clients can only stop a run by hanging up
        yield self._delta({"content": _text(self.call, result)}) if is_buffered else ""
        last = self._chunk([{"index": 0, "delta": {}, "finish_reason": "stop"}])
        last["retriever_resources"] = shapes.resources(self.run.record, result.citations)
        usage = frame({**self._chunk([]), "usage": _usage(result)}) if with_usage else ""
        yield frame(dict(last)) + usage + "data: [DONE]\n\n"

    async def _result(self) -> RunResult:
        result, history = await self.run.finished(), self.history
        if result.status == "failed":
            raise ApiError.of_run(result)
        if result.status == "paused":
            raise ApiError(
                400, "human_input_required", "The app waits for a form, which only Dify's API can answer."
            )
        if history:
            await asyncio.shield(
                self.call.server.database.write(lambda c: history.remember(c, self.run.record))
            )
        return result

    def _deltas(self, batch: list[Event]) -> str:
        delta: DeltaShape = {}
        if reasoning := "".join(event.text for event in batch if isinstance(event, ReasoningDelta)):
            delta["reasoning_content"] = reasoning
        if text := "".join(event.text for event in batch if isinstance(event, TextDelta)):
            delta["content"] = text
        return self._delta(delta) if delta else ""

    def _delta(self, delta: DeltaShape) -> str:
        return frame(dict(self._chunk([{"index": 0, "delta": delta, "finish_reason": None}])))

    def _chunk(self, choices: list[ChunkChoiceShape]) -> ChunkShape:
        return {**self._ids(), "object": "chat.completion.chunk", "choices": choices}  # type: ignore[typeddict-item]

    def _ids(self) -> CompletionIds:
        record = self.run.record
        return {"id": f"chatcmpl-{record.id}", "created": int(record.created_at), "model": record.app}


def _dialogue(messages: list[ChatMessage]) -> tuple[list[ClientTurn], str]:
    """Earlier exchanges, and the query. System and tool messages, and a greeting, are ignored."""
    if messages[-1].role != "user":
        raise InputError("The last of the `messages` must be the user's.")
    turns: list[tuple[list[str], list[str]]] = []
    for message in messages:
        if message.role == "user":
            if not turns or turns[-1][1]:
                turns.append(([], []))
            turns[-1][0].append(message.text)
        elif message.role == "assistant" and turns:
            turns[-1][1].append(message.text)
    *history, last = (ClientTurn("\n\n".join(queries), "\n\n".join(answers)) for queries, answers in turns)
    return history, last.query


def _inputs(call: AppCall, given: Json, query: str) -> Json:
    """An app that is not a chat takes the query as its first text input that was not given."""
    texts = unfilled_text_inputs(call.app, given)
    if call.app.export.is_chat or not texts:
        return given
    return given | {min(texts, key=lambda field: not field.required).variable: query}


async def _files(call: AppCall, user: str, parts: list[ContentPart]) -> list[File]:
    sources = [("", part.image_url.url) for part in parts if part.image_url]
    sources += [(part.file.filename, part.file.file_data) for part in parts if part.file]
    if not (sources and takes_files(call)):
        return []
    if len(sources) > MAX_FILES:
        raise InputError(f"A message can have {MAX_FILES} files.")
    references = []
    for name, source in sources:
        if source.startswith(("http://", "https://")):
            references.append(FileReference(transfer_method="remote_url", url=source))
        else:
            stored = await store_upload(call, user, _decoded(name, source))
            references.append(FileReference(upload_file_id=stored.id))
    return await attached_files(call, user, references)


def _decoded(name: str, source: str) -> Upload:
    head, _, encoded = source.rpartition(",")
    mime_type = head.removeprefix("data:").partition(";")[0]
    try:
        data = b64decode(encoded, validate=True)
    except (binascii.Error, ValueError):
        raise InputError("A file in a message must be an http URL, or a data URL in base64.") from None
    return Upload(name or f"file{mimetypes.guess_extension(mime_type) or ''}", mime_type, data)


def _text(call: AppCall, result: RunResult) -> str:
    """A workflow has outputs in place of an answer."""
    if call.app.mode != "workflow":
        return result.answer
    return as_markdown(next(iter(result.outputs.values())) if len(result.outputs) == 1 else result.outputs)


def _usage(result: RunResult) -> CompletionUsageShape:
    usage = result.usage
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


def _model(call: AppCall) -> ModelShape:
    return {"id": call.app.name, "object": "model", "created": 0, "owned_by": "chatloom"}
