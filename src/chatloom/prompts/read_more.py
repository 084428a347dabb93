"""The `read_more` tool, with which a model asks for what a budget cut. Only the trace shows these calls."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from chatloom.context.internal import Part, Selection, Source, escape_fences, spaced
from chatloom.engine.scheduler import NodeContext
from chatloom.models.base import Message, ToolCall, ToolSpec
from chatloom.prompts.call import ModelCall, prepare, room_in
from chatloom.prompts.filling.filler import PromptFiller
from chatloom.prompts.filling.layout import AgentRounds, SourcedMessage, count_messages
from chatloom.prompts.fitting.appending import options_for
from chatloom.prompts.fitting.selector import ContextSelector
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.prompts.reasoning import Write
from chatloom.prompts.recording.citations import citations_of
from chatloom.prompts.recording.explanation import message_records
from chatloom.prompts.reply import ModelReply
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
"""For all the reads of one round."""
_MARGIN = 100
_LONGEST_ABOUT = 300


async def prepare_answer(
    ctx: NodeContext[Turn],
    prompt: NodePrompt,
    *,
    schema: Mapping[str, Any] | None = None,
    tools: Sequence[ToolSpec] = (),
    rounds: AgentRounds | None = None,
) -> ModelCall:
    """Like `prepare`, and offers the tool if the node's config enables it and its model can call tools."""
    is_budgeted = ctx.turn.services.budget(prompt.settings) and not prompt.stays_faithful
    is_possible = prompt.model.mode != "completion" and all(tool.name != _TOOL.name for tool in tools)
    if not (
        prompt.settings.read_more
        and is_budgeted
        and is_possible
        and prompt.model_in(ctx.turn.services).info.tools
    ):
        return await prepare(ctx, prompt, schema=schema, tools=tools, rounds=rounds)
    call = await prepare(ctx, prompt, schema=schema, tools=[*tools, _TOOL], rounds=rounds)
    return _CallWithReadMore(call, prompt, rounds)


class _CallWithReadMore(ModelCall):
    def __init__(self, first: ModelCall, prompt: NodePrompt, rounds: AgentRounds | None) -> None:
        super().__init__(**{field.name: getattr(first, field.name) for field in fields(first)})
        self._first, self._prompt, self._rounds = first, prompt, rounds

    async def send(
        self, ctx: NodeContext[Turn], on_text: Write | None = None, on_reasoning: Write | None = None
    ) -> ModelReply:
        call, earlier_text = self._first, ""
        reply = await call.send(ctx, on_text, on_reasoning)
        usage = reply.usage
        for rounds_left in reversed(range(self._prompt.settings.read_more)):
            if not reply.tool_calls or any(tool_call.name != _TOOL.name for tool_call in reply.tool_calls):
                break
            earlier_text += reply.text
            call = await self._with_more(ctx, call, reply, may_ask_again=bool(rounds_left))
            reply = await call.send(ctx, on_text, on_reasoning)
            usage += reply.usage
        others = [tool_call for tool_call in reply.tool_calls if tool_call.name != _TOOL.name]
        return replace(reply, text=earlier_text + reply.text, tool_calls=others, usage=usage)

    async def _with_more(
        self, ctx: NodeContext[Turn], last: ModelCall, reply: ModelReply, *, may_ask_again: bool
    ) -> ModelCall:
        record, request, secrets = last.record, last.request, ctx.turn.services.secrets
        room = room_in(last.model.info, request.parameters, record["tool_tokens"])
        allowance = _MOST_TOKENS if room is None else min(room - record["tokens"] - _MARGIN, _MOST_TOKENS)
        tool_calls = [
            replace(
                tool_call,
                id=f"more{len(request.messages):03}{index:02}",
                arguments=dumps(_arguments(tool_call)),
            )
            for index, tool_call in enumerate(reply.tool_calls)
        ]
        added = [SourcedMessage("assistant", [Part(reply.text, "template")], tool_calls=tool_calls)]
        for tool_call in tool_calls:
            parts = await self._read(ctx, _arguments(tool_call), allowance // len(tool_calls))
            added.append(
                SourcedMessage(
                    "tool", parts or [Part("There is no more.", "template")], tool_call_id=tool_call.id
                )
            )
        tools = [tool for tool in request.tools if may_ask_again or tool is not _TOOL]
        messages = [
            Message(message.role, message.text, (), message.tool_calls, message.tool_call_id)
            for message in added
        ]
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

    async def _read(self, ctx: NodeContext[Turn], arguments: Mapping[str, str], allowance: int) -> list[Part]:
        prompt, turn, kind, about = self._prompt, ctx.turn, arguments["kind"], arguments["about"]
        found = PromptFiller(prompt, ctx.frame, turn).sources(overflowing=True)
        sources = [*(self._rounds.sources if self._rounds else ()), *(source for _, source in found.values())]
        options = await options_for(prompt, turn, self.model.info, self._rounds)
        options = replace(options, min_tokens={}, max_tokens={})
        options = options if prompt.carries_evidence else replace(options, carry=False)
        wanted = [_narrowed(kind, about, source, sources) for source in sources if kind != "history"]
        selector = ContextSelector(
            prompt, turn, f"{about}\n{turn.query}", wanted, options, with_history=kind == "history"
        )
        selection = await (await selector.packer(allowance))(allowance)
        return escape_fences(spaced([part] for part in _parts(ctx, selection, kind, about)))


def _arguments(call: ToolCall) -> dict[str, str]:
    """Valid arguments from whatever the model wrote, since providers refuse broken JSON sent back to them."""
    try:
        given = json.loads(call.arguments)
    except (ValueError, RecursionError):
        given = None
    given = given if isinstance(given, dict) else {}
    kind = given.get("kind") if given.get("kind") in _KINDS else "passage"
    return {"kind": str(kind), "about": str(given.get("about") or "")[:_LONGEST_ABOUT]}


def _matches_title(about: str, title: str) -> bool:
    about, title = about.strip().casefold(), title.strip().casefold()
    return bool(about and title) and (title in about or about in title)


def _narrowed(kind: str, about: str, source: Source, sources: Sequence[Source]) -> Source:
    """The source reduced to what was asked for, so that this gets the whole allowance."""
    if kind == "result":
        return replace(source, passages=())
    is_named = any(_matches_title(about, passage.title) for other in sources for passage in other.passages)
    return Source(source.name, [p for p in source.passages if not is_named or _matches_title(about, p.title)])


def _parts(ctx: NodeContext[Turn], selection: Selection, kind: str, about: str) -> list[Part]:
    kept = selection.sources.values()
    if kind == "history":
        texts = ((e.turn, f"User: {e.user_text}\nAssistant: {e.answer}") for e in selection.history)
        return [Part(text, "history", turn=number) for number, text in texts]
    if kind == "result":
        return [part for source in kept for part in source.parts if part.origin == "data"]
    excerpts = [excerpt for source in kept for excerpt in source.excerpts]
    excerpts = [excerpt for excerpt in excerpts if _matches_title(about, excerpt.passage.title)] or excerpts
    ctx.commit(TurnEvidence(citations=citations_of(excerpts)))
    return [
        Part(
            f"{e.passage.title}\n{e.text}".lstrip(), "carried" if e.carried else "evidence", e.number, e.turn
        )
        for e in excerpts
    ]
