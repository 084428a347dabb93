"""Lets a model ask for what a budget cut. The client sees none of it, and the trace sees all."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from chatloom.context.internal import Part, Selection, Source, defused, spaced
from chatloom.engine.scheduler import Visit
from chatloom.models.base import Message, ToolCall, ToolSpec
from chatloom.prompts.appending import options_for
from chatloom.prompts.call import ModelCall, model_for, prepare, room_in
from chatloom.prompts.chooser import Chooser
from chatloom.prompts.citations import citations_of
from chatloom.prompts.explanation import message_records
from chatloom.prompts.layout import Sequel, SourcedMessage, count_messages
from chatloom.prompts.prompt import NodePrompt
from chatloom.prompts.reasoning import Write
from chatloom.prompts.reply import ModelReply
from chatloom.prompts.slots import Slots
from chatloom.turn import Turn, TurnEvidence
from chatloom.values import dumps, redact

_KINDS = ("passage", "result", "history")
_TOOL = ToolSpec(
    "read_more",
    "Parts of the passages, tool results and earlier turns were left out to save room. "
    "Call this only if the answer may depend on such a part.",
    {
        "type": "object",
        "properties": {
            "kind": {"type": "string", "enum": list(_KINDS)},
            "about": {"type": "string", "description": "The passage's title, or words for what you need."},
        },
        "required": ["kind", "about"],
    },
)
_MOST_TOKENS = 2000
"""For all that one round reads."""
_MARGIN = 100
_LONGEST_ABOUT = 300


async def prepare_answer(
    ctx: Visit[Turn],
    prompt: NodePrompt,
    *,
    schema: Mapping[str, Any] | None = None,
    tools: Sequence[ToolSpec] = (),
    sequel: Sequel | None = None,
) -> ModelCall:
    """As `prepare`, with the tool on offer if the node is set to have it and its model can call it."""
    is_budgeted = ctx.turn.services.budget(prompt.settings) and not prompt.stays_faithful
    is_possible = prompt.model.mode != "completion" and all(tool.name != _TOOL.name for tool in tools)
    if not (
        prompt.settings.read_more and is_budgeted and is_possible and model_for(prompt, ctx.turn).info.tools
    ):
        return await prepare(ctx, prompt, schema=schema, tools=tools, sequel=sequel)
    call = await prepare(ctx, prompt, schema=schema, tools=[*tools, _TOOL], sequel=sequel)
    return _Reading(call, prompt, sequel)


class _Reading(ModelCall):
    def __init__(self, first: ModelCall, prompt: NodePrompt, sequel: Sequel | None) -> None:
        super().__init__(**{field.name: getattr(first, field.name) for field in fields(first)})
        self._first, self._prompt, self._sequel = first, prompt, sequel

    async def send(
        self, ctx: Visit[Turn], on_text: Write | None = None, on_reasoning: Write | None = None
    ) -> ModelReply:
        call, said_before = self._first, ""
        reply = await call.send(ctx, on_text, on_reasoning)
        usage = reply.usage
        for left in reversed(range(self._prompt.settings.read_more)):
            if not reply.tool_calls or any(made.name != _TOOL.name for made in reply.tool_calls):
                break
            said_before += reply.text
            call = await self._with_more(ctx, call, reply, may_ask_again=bool(left))
            reply = await call.send(ctx, on_text, on_reasoning)
            usage += reply.usage
        others = [made for made in reply.tool_calls if made.name != _TOOL.name]
        return replace(reply, text=said_before + reply.text, tool_calls=others, usage=usage)

    async def _with_more(
        self, ctx: Visit[Turn], last: ModelCall, reply: ModelReply, *, may_ask_again: bool
    ) -> ModelCall:
        record, request, secrets = last.record, last.request, ctx.turn.services.secrets
        room = room_in(last.model.info, request.parameters, record["tool_tokens"])
        allowance = _MOST_TOKENS if room is None else min(room - record["tokens"] - _MARGIN, _MOST_TOKENS)
        asked = [
            replace(made, id=f"more{len(request.messages):03}{index:02}", arguments=dumps(_arguments(made)))
            for index, made in enumerate(reply.tool_calls)
        ]
        added = [SourcedMessage("assistant", [Part(reply.text, "template")], tool_calls=asked)]
        for made in asked:
            parts = await self._read(ctx, _arguments(made), allowance // len(asked))
            added.append(
                SourcedMessage("tool", parts or [Part("There is no more.", "template")], tool_call_id=made.id)
            )
        tools = [tool for tool in request.tools if may_ask_again or tool is not _TOOL]
        messages = [Message(said.role, said.text, (), said.tool_calls, said.tool_call_id) for said in added]
        record = record.copy()
        del record["reply"], record["usage"], record["tool_calls"]
        record |= {
            "messages": [*record["messages"], *message_records(added, secrets)],
            "tokens": record["tokens"] + await count_messages(added),
            "faithful_tokens": 0,
            "notes": ["The model asked for more. With no budget, this call would not have been made."],
            "tools": [tool.name for tool in tools],
            "tool_specs": redact([asdict(tool) for tool in tools], secrets),
        }
        request = replace(request, messages=[*request.messages, *messages], tools=tools)
        return replace(last, request=request, record=record)

    async def _read(self, ctx: Visit[Turn], asked: Mapping[str, str], allowance: int) -> list[Part]:
        prompt, turn, kind, about = self._prompt, ctx.turn, asked["kind"], asked["about"]
        found = Slots(prompt, ctx.frame, turn).sources(overflowing=True)
        sources = [*(self._sequel.sources if self._sequel else ()), *(source for _, source in found.values())]
        options = await options_for(prompt, turn, self.model.info, self._sequel)
        options = replace(options, min_tokens={}, max_tokens={})
        options = options if prompt.carries else replace(options, carry=False)
        wanted = [_only(kind, about, source, sources) for source in sources if kind != "history"]
        chooser = Chooser(
            prompt, turn, f"{about}\n{turn.query}", wanted, options, with_history=kind == "history"
        )
        selection = await (await chooser.packer(allowance))(allowance)
        return defused(spaced([part] for part in _parts(ctx, selection, kind, about)))


def _arguments(call: ToolCall) -> dict[str, str]:
    """Whatever the model wrote, since providers refuse broken JSON that is sent back to them."""
    try:
        given = json.loads(call.arguments)
    except (ValueError, RecursionError):
        given = None
    given = given if isinstance(given, dict) else {}
    kind = given.get("kind") if given.get("kind") in _KINDS else "passage"
    return {"kind": str(kind), "about": str(given.get("about") or "")[:_LONGEST_ABOUT]}


def _names(about: str, title: str) -> bool:
    about, title = about.strip().casefold(), title.strip().casefold()
    return bool(about and title) and (title in about or about in title)


def _only(kind: str, about: str, source: Source, sources: Sequence[Source]) -> Source:
    """What was asked for gets all of the room."""
    if kind == "result":
        return replace(source, passages=())
    is_named = any(_names(about, passage.title) for other in sources for passage in other.passages)
    return Source(source.name, [p for p in source.passages if not is_named or _names(about, p.title)])


def _parts(ctx: Visit[Turn], selection: Selection, kind: str, about: str) -> list[Part]:
    kept = selection.sources.values()
    if kind == "history":
        said = ((e.turn, f"User: {e.query}\nAssistant: {e.answer}") for e in selection.history)
        return [Part(text, "history", turn=number) for number, text in said]
    if kind == "result":
        return [part for source in kept for part in source.parts if part.origin == "data"]
    excerpts = [excerpt for source in kept for excerpt in source.excerpts]
    excerpts = [excerpt for excerpt in excerpts if _names(about, excerpt.passage.title)] or excerpts
    ctx.commit(TurnEvidence(citations=citations_of(excerpts)))
    return [
        Part(
            f"{e.passage.title}\n{e.text}".lstrip(), "carried" if e.carried else "evidence", e.number, e.turn
        )
        for e in excerpts
    ]
