"""Compiles a request at its position in a conversation, and builds its `CallRecord`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from chatloom.call_record import FaithfulStart, as_json
from chatloom.context.internal import Options, Part, PromptCache, Source, count_tokens
from chatloom.models.base import ModelInfo, Role, ToolCall
from chatloom.prompts.call import room_in
from chatloom.prompts.filling.layout import SourcedMessage
from chatloom.prompts.fitting.appending import cache_of
from chatloom.prompts.fitting.fitted import FittedPrompt
from chatloom.prompts.recording.explanation import explain
from chatloom.proxy.call_tree import CallLink, CallTree, StoredCall
from chatloom.proxy.chat import Chat
from chatloom.proxy.compiling import CompiledChat, CompileSettings, compile_chat
from chatloom.proxy.messages import RequestMessage, count_messages
from chatloom.settings import Budget
from chatloom.store.journal.records import PastTurn
from chatloom.values import Json, dumps

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "tool": "tool", "function": "tool"}
_NOT_PARAMETERS = ("messages", "model", "stop", "tools", "user", "safety_identifier", "prediction")
_CHANGED = "It is a compact prompt, since its instructions changed and the cache would miss."


@dataclass(frozen=True)
class ProxiedRequest:
    chat: Chat
    model: ModelInfo
    parameters: Json
    stop: Sequence[Any]
    tools: Sequence[str]
    tool_tokens: int
    at: float

    @classmethod
    def of(cls, chat: Chat, body: Json, model: ModelInfo, at: float) -> "ProxiedRequest":
        tools, stop = body["tools"] if isinstance(body.get("tools"), list) else [], body.get("stop") or []
        functions = (tool.get("function") for tool in tools if isinstance(tool, dict))
        names = [str(function.get("name")) for function in functions if isinstance(function, dict)]
        parameters = {name: value for name, value in body.items() if name not in _NOT_PARAMETERS}
        tool_tokens = count_tokens(dumps(tools)) if tools else 0
        return cls(
            chat, model, parameters, stop if isinstance(stop, list) else [stop], names, tool_tokens, at
        )


@dataclass(frozen=True)
class CompiledCall:
    """A request that was compiled at its position in a stored conversation."""

    request: ProxiedRequest
    budget: Budget | None
    compiled: CompiledChat
    stored_turns: Mapping[int, PastTurn]
    last_call: StoredCall | None

    def uncompiled(self) -> "CompiledCall":
        original = self.compiled.original
        return replace(self, budget=None, compiled=CompiledChat(original, original, self.compiled.sources))

    def record(self, *, in_full: bool = False) -> Json:
        request, compiled = self.request, self.compiled
        notes = [
            *compiled.notes,
            *[f"It went through unchanged: {compiled.unchanged}."] * bool(compiled.unchanged),
        ]
        fitted = FittedPrompt(
            [self._sourced(message) for message in compiled.messages],
            count_messages(compiled.messages),
            count_messages(compiled.original),
            compiled.mode,
            compiled.allowance,
            compiled.selection,
            notes,
        )
        record = explain(fitted, request.model, self.budget, (), in_full=in_full)
        record |= {
            "parameters": request.parameters,
            "stop": request.stop,
            "instruction": "",
            "tools": request.tools,
            "tool_tokens": request.tool_tokens,
            "faithful_start": self._faithful_start(),
        }
        return as_json(record)

    def repeated_turn(self, message: RequestMessage) -> int | None:
        """The stored turn whose query or answer the message repeats exactly."""
        turn = self.stored_turns.get(message.turn or 0)
        stored_text = turn and (turn.query if message.role == "user" else turn.answer)
        return turn.number if turn and message.text == stored_text else None

    def _sourced(self, message: RequestMessage) -> SourcedMessage:
        """Turns are given their stored numbers, so that a trace can refer to text that is stored already."""
        numbers = {p.turn: turn.number for p in message.parts if (turn := self.stored_turns.get(p.turn or 0))}
        parts = [
            Part(p.text, p.origin, p.number, numbers.get(p.turn)) if p.turn else p for p in message.parts
        ]
        return SourcedMessage(
            _ROLES.get(message.role, "system"),
            parts,
            repeats_turn=self.repeated_turn(message),
            tool_calls=[ToolCall(*call) for call in message.tool_calls],
            tool_call_id=str(message.given.get("tool_call_id") or ""),
            cache_mark=message.cache_mark,
        )

    def _faithful_start(self) -> FaithfulStart:
        """How much of the original request's prefix the provider would have cached."""
        original, chat, last = self.compiled.original, self.request.chat, self.last_call
        parts = (part for message in takewhile(lambda m: m.is_system, original) for part in message.parts)
        steady = sum(count_tokens(part.text) for part in takewhile(lambda p: p.origin == "template", parts))
        if chat.results:  # the round before sent all but the last results
            rounds = [at for at, message in enumerate(original) if message.tool_calls] or [chat.question]
            repeated = count_messages(original[: rounds[-1]])
            return {"steady": steady, "repeated": repeated, "last_turn": None, "idle_seconds": 0}
        if last is None:
            return {"steady": steady, "repeated": 0, "last_turn": None, "idle_seconds": None}
        texts, last_texts = _texts(self.compiled.sources), _texts(last.sources)
        same = takewhile(lambda pair: pair[0] == pair[1], zip(texts, last_texts, strict=False))
        repeated = steady + sum(count_tokens(text) for text, _ in same)
        if texts == last_texts and chat.history:
            repeated = count_messages(original[: chat.history[-1].last])
        idle = round(max(self.request.at - last.turn.at, 0), 3)
        return {"steady": steady, "repeated": repeated, "last_turn": last.turn.number, "idle_seconds": idle}


def compile_at(
    request: ProxiedRequest,
    tree: CallTree,
    link: CallLink,
    budget: Budget,
    options: Options,
    *,
    sets_marks: bool,
) -> CompiledCall:
    borrowed, parameters = tree.borrow_memory(link, request.chat), request.parameters
    last, cache = borrowed.last_call, cache_of(request.model)
    has_changed = budget == "auto" and cache.discount and last and last.link.instructions != link.instructions
    reply = {"max_tokens": parameters.get("max_completion_tokens") or parameters.get("max_tokens")}
    settings = CompileSettings(
        budget=budget,
        options=options,
        cache=PromptCache(discount=0) if has_changed else cache,
        room=room_in(request.model, reply, request.tool_tokens),
        sets_marks=sets_marks and not any(message.has_cache_control for message in request.chat.messages),
        now=request.at,
    )
    compiled = compile_chat(request.chat, borrowed.memory, settings)
    tree.give_back(link, borrowed)
    if has_changed and not compiled.unchanged:
        compiled = replace(compiled, notes=[*compiled.notes, _CHANGED])
    return CompiledCall(request, budget, compiled, borrowed.stored_turns, last)


def _texts(sources: Sequence[Source]) -> list[str]:
    found = ([*(p.title + p.text for p in source.passages), source.data] for source in sources)
    return [text for texts in found for text in texts if text]
