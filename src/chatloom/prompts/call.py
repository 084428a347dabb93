"""One call to a model on a node's behalf: prepared, recorded, then sent."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from math import ceil
from typing import Any

from chatloom.call_record import CallRecord, as_json, as_record
from chatloom.context.internal import count_tokens
from chatloom.dsl.references import Text
from chatloom.dsl.types import to_number
from chatloom.engine.events import NodeRun
from chatloom.engine.frame import MISSING, Frame
from chatloom.engine.scheduler import NodeContext
from chatloom.errors import NodeError, NotFoundError, SetupError
from chatloom.models.base import Attachment, Message, Model, ModelInfo, Request, ToolSpec
from chatloom.prompts.filling.evidence import passage_of
from chatloom.prompts.filling.filler import PromptFiller
from chatloom.prompts.filling.layout import AgentRounds
from chatloom.prompts.fitting.fitted import FittedPrompt
from chatloom.prompts.fitting.fitter import Fitter
from chatloom.prompts.loading.origins import with_descendants
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.prompts.reasoning import Write
from chatloom.prompts.recording.bill import bill_of
from chatloom.prompts.recording.citations import Citation, citation, citations_of
from chatloom.prompts.recording.explanation import explain
from chatloom.prompts.recording.faithful_start import after_round, faithful_start
from chatloom.prompts.reply import ModelReply, read_reply
from chatloom.turn import Turn, TurnEvidence
from chatloom.values import File, as_markdown, as_text, dumps, redact

_MOST_FITS = 3
_LONG_REQUEST_TOKENS = 20_000
_DIGITS = re.compile(r"[0-9]{2,}")
_LEAST_REPLY_TOKENS = 256
_ASK_FOR_JSON = "Reply with one JSON value that satisfies this JSON Schema, and no other text.\n{}\n\n"

calling_node: ContextVar[NodeRun | None] = ContextVar("calling_node", default=None)
"""The node run whose request a model is answering. Scripted models choose their reply by it."""


@dataclass(slots=True)
class ModelCall:
    model: Model
    request: Request
    record: CallRecord
    files: list[File] = field(default_factory=list)
    """The files that the model generated."""

    async def send(
        self, ctx: NodeContext[Turn], on_text: Write | None = None, on_reasoning: Write | None = None
    ) -> ModelReply:
        ctx.record.calls += (as_json(self.record),)
        ctx.commit(TurnEvidence(model_nodes=[ctx.node.spec.id]))
        token = calling_node.set(ctx.record)
        try:
            reply = await read_reply(self.model, self.request, on_text, on_reasoning)
        finally:
            calling_node.reset(token)
        ctx.record.usage = ctx.record.usage + reply.usage if ctx.record.usage else reply.usage
        for generated in reply.files:
            file = await ctx.turn.save_file(generated.name, generated.data or b"", generated.mime_type)
            self.files.append(replace(file, transfer_method="tool_file"))
            reply.text += (link := f"\n\n{as_markdown(file)}" if reply.text else as_markdown(file))
            if on_text:
                on_text(link)
        if reply.finish_reason == "length":
            ctx.turn.warn(
                f"The reply of node {ctx.node.spec} was cut off at its length limit. "
                "Raise the node's max_tokens, or turn its thinking off."
            )
        self.record |= {
            "reply": redact(reply.text, ctx.turn.services.secrets),
            "usage": reply.usage.to_json(),
            "bill": bill_of(self.record, reply.usage, self.model.info),
        }
        if reply.tool_calls:
            requested = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
            self.record["tool_calls"] = redact(requested, ctx.turn.services.secrets)
        return reply


async def prepare(
    ctx: NodeContext[Turn],
    prompt: NodePrompt,
    *,
    schema: Mapping[str, Any] | None = None,
    tools: Sequence[ToolSpec] = (),
    require_tool: bool = False,
    instruction: str = "",
    rounds: AgentRounds | None = None,
) -> ModelCall:
    """Fit the prompt and build the request. A `schema` uses the model's JSON mode, or else an instruction.

    `instruction` goes at the head of the system message.
    """
    turn, services = ctx.turn, ctx.turn.services
    model = prompt.model_in(services)
    parameters, stop = parameters_of(prompt, ctx.frame)
    native_schema = schema if model.info.json_schema else None
    instruction += _ASK_FOR_JSON.format(dumps(schema)) if schema and not native_schema else ""
    budget = None if prompt.stays_faithful else services.budget(prompt.settings)
    tool_tokens = sum(count_tokens(dumps([tool.name, tool.description, tool.parameters])) for tool in tools)
    _record_inputs(ctx, prompt)
    room = limit = room_in(model.info, parameters, tool_tokens)
    for _ in range(_MOST_FITS):
        fitter = Fitter(prompt, ctx.frame, turn, model, ctx.commit, instruction, rounds)
        fitted = await fitter.fit(budget, limit, may_call_models=turn.may_call_models)
        size = fitted.tokens + await _digit_surcharge(fitted, model.info)
        if room is None or size <= room:
            break
        limit = fitted.tokens * room // size - room // 100
    _cap_reply(parameters, model.info, size + tool_tokens)
    ctx.commit(TurnEvidence(citations=list(_citations(fitter.filler, fitted))))
    request = Request(
        await _messages(fitted, turn, model.info, prompt.vision.configs.detail),
        parameters,
        stop,
        tools,
        require_tool,
        native_schema,
        completion=prompt.model.mode == "completion" and not tools,
    )
    record = explain(fitted, model.info, budget, services.secrets)
    record |= {
        "parameters": redact(parameters, services.secrets),
        "stop": request.stop,
        "instruction": instruction,
        "tools": [tool.name for tool in tools],
        "tool_tokens": tool_tokens,
    }
    if budget:
        start = await faithful_start(prompt, ctx.frame, turn, fitter.filler, fitted, instruction)
        earlier = ctx.record.calls
        record["faithful_start"] = after_round(start, record, as_record(earlier[-1])) if earlier else start
    if tools:
        offered = [asdict(tool) for tool in tools]
        record |= {"tool_specs": redact(offered, services.secrets), "require_tool": require_tool}
    if (searched := fitter.filler.search_query()) and searched != turn.query:
        record["searched"] = redact(searched, services.secrets)
    if native_schema:
        record["json_schema"] = native_schema
    if fitted.selection and fitted.selection.summary and turn.conversation:
        record["summary"] = turn.conversation.summary
    return ModelCall(model, request, record)


async def _digit_surcharge(fitted: FittedPrompt, model: ModelInfo) -> int:
    """Extra tokens for digits: o200k_base has one token for any three, while Qwen and others spend three."""
    if model.token_ratio <= 1 or model.window is None:
        return 0
    texts = [message.text for message in fitted.messages]

    def count() -> int:
        return sum(len(run) - ceil(len(run) / 3) for text in texts for run in _DIGITS.findall(text))

    extra = await asyncio.to_thread(count) if fitted.tokens > _LONG_REQUEST_TOKENS else count()
    return ceil(extra / model.token_ratio)


def room_in(model: ModelInfo, parameters: Mapping[str, Any], tool_tokens: int = 0) -> int | None:
    """The window less the reply's share, in o200k_base tokens. A reply never reserves more than half."""
    if model.window is None:
        return None
    wanted = parameters.get("max_tokens")
    reply = min(wanted if isinstance(wanted, int) else _LEAST_REPLY_TOKENS, model.window // 2)
    return int((model.window - reply) / model.token_ratio) - tool_tokens


async def _messages(fitted: FittedPrompt, turn: Turn, model: ModelInfo, detail: str) -> list[Message]:
    """An unreadable file of an earlier turn is left out, or it would fail every later turn."""
    messages = []
    for message in fitted.messages:
        attachments = []
        for file in tuple(message.files):
            try:
                attachments.append(await _attachment(file, turn, model, detail))
            except (NodeError, NotFoundError, SetupError):
                if not message.is_history:
                    raise
                message.files.remove(file)
                fitted.notes.append(f"{file.name} was left out: it can no longer be read.")
        if message.text or attachments or not message.is_history:
            messages.append(
                Message(
                    message.role,
                    message.text,
                    tuple(attachments),
                    message.tool_calls,
                    message.tool_call_id,
                    message.cache_mark,
                )
            )
    return messages


async def _attachment(file: File, turn: Turn, model: ModelInfo, detail: str) -> Attachment:
    attachment = Attachment(file.kind, file.mime_type, file.name, detail=detail)
    if model.files_by_url:
        url = await turn.services.shared.files.link(file.id) if file.id else file.url
        if url.startswith("http"):
            return replace(attachment, url=url)
    return replace(attachment, data=await turn.services.read_file(file))


def _cap_reply(parameters: dict[str, Any], model: ModelInfo, prompt_tokens: int) -> None:
    if model.window and isinstance(parameters.get("max_tokens"), int):
        left = model.window - int(prompt_tokens * model.token_ratio)
        parameters["max_tokens"] = min(parameters["max_tokens"], left)


def parameters_of(prompt: NodePrompt, frame: Frame) -> tuple[dict[str, Any], Sequence[str]]:
    """The node's parameters, and separately its stop sequences."""
    parameters = {name: _parameter(frame, value) for name, value in prompt.model.completion_params.items()}
    stop = parameters.pop("stop", None) or ()
    return parameters, [stop] if isinstance(stop, str) else stop


def _parameter(frame: Frame, value: Any) -> Any:
    if not isinstance(value, Text):
        return value
    text = value.fill(lambda path: str(path) if (found := frame.get(path)) is MISSING else as_text(found))
    with suppress(ValueError):
        return to_number(text)
    return {"true": True, "false": False}.get(text.strip().lower(), text)


def _record_inputs(ctx: NodeContext[Turn], prompt: NodePrompt) -> None:
    """Record every value that is needed to compile the prompt again."""
    for variable in (inner for outer in prompt.variables for inner in with_descendants(outer)):
        if (value := ctx.frame.get(variable.selector)) is not MISSING:
            ctx.record.inputs[str(variable.selector)] = value


def _citations(filler: PromptFiller, fitted: FittedPrompt) -> Iterator[Citation]:
    sources = fitted.selection.sources if fitted.selection else {}
    for kept in sources.values():
        yield from citations_of(kept.excerpts)
    for value in filler.uncut(sources):
        for item in value if isinstance(value, list) else ():
            is_passage = isinstance(item, dict) and "content" in item
            if is_passage and (entry := citation(passage_of(item), item["content"], None)):
                yield entry
