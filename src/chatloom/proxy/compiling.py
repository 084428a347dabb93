"""Compiles one request: it extends the previous one where the cache pays for that, or else is cut to fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from chatloom.context.internal import (
    AutoSetup,
    Exchange,
    Memory,
    Options,
    PromptCache,
    Selection,
    Source,
    ValidEvidence,
    arrange,
    count_tokens,
    deny_fields,
    fit_now,
    index_of,
    limit_for,
    plan_compact,
    plan_turn,
    rank,
    wording_for,
)
from chatloom.prompts.limits import planning_limit
from chatloom.proxy.chat import TOOLS, Chat
from chatloom.proxy.evidence import is_fragment, source_of, tool_sources
from chatloom.proxy.layout import RequestLayout
from chatloom.proxy.messages import LeftUnchanged, RequestMessage, count_messages
from chatloom.proxy.versions import with_versions

PROXY_NODE = "proxy"
"""The node id of turns whose requests the proxy saw. Other turns are known only from a request's history."""

_FIXED_STEP = 64
"""Fixed tokens are rounded up to a multiple of this, since any change to them restarts the cache plan."""
_NOTHING = Selection({}, (), "", 0, False, ())


@dataclass(frozen=True, kw_only=True)
class CompileSettings:
    budget: int | Literal["auto"]
    options: Options
    cache: PromptCache
    room: int | None = None
    """What the model's window leaves for the messages."""
    sets_marks: bool = False
    now: float | None = None


@dataclass(frozen=True)
class CompiledChat:
    messages: Sequence[RequestMessage]
    original: Sequence[RequestMessage]
    sources: Sequence[Source]
    """The request's own evidence, which later turns carry."""
    mode: Literal["faithful", "compiled", "appended"] = "faithful"
    selection: Selection | None = None
    allowance: int | None = None
    notes: Sequence[str] = field(default_factory=list)
    unchanged: str = ""
    """Why the request is forwarded unchanged. Empty if it was compiled."""


def compile_chat(chat: Chat, memory: Memory, settings: CompileSettings) -> CompiledChat:
    """The last turns of `memory` are those of the chat's history."""
    compiler = _Compiler(chat, memory, settings)
    try:
        return compiler.compile()
    except LeftUnchanged as reason:
        return compiler.uncut(str(reason))


class _Compiler:
    def __init__(self, chat: Chat, memory: Memory, settings: CompileSettings) -> None:
        self._chat, self._memory, self._settings, self._past = chat, memory, settings, index_of(memory)
        slots = [source_of(slot) for slot in chat.slots if slot.kind != "once"]
        self._sources = [with_versions(source, chat.query, self._past) for source in slots]
        self._sources += tool_sources(chat.results) or [Source(TOOLS)]
        self._wording = wording_for(chat.instructions or chat.query)
        self._layout = RequestLayout(chat, self._past, self._wording, settings.options, settings.now)
        original = self._layout.original()
        self.faithful = CompiledChat(original, original, self._sources)

    def compile(self) -> CompiledChat:
        chat, settings = self._chat, self._settings
        tokens, fixed = count_messages(self.faithful.original), count_messages(self._layout.cut(_NOTHING))
        setup = self._setup(fixed)
        has_earlier = any(turn.sources for turn in self._past.turns)
        if settings.budget == "auto":
            if not (chat.slots or chat.results or has_earlier) and tokens <= setup.limit:
                raise LeftUnchanged("nothing in it is tagged, and its history is short")
            appended = self._appended(setup) if settings.cache.discount else None
            return appended or self._compact(setup, fixed)
        budget = settings.budget + (fixed if settings.options.budget_covers == "elastic" else 0)
        budget = budget if settings.room is None else min(budget, settings.room)
        if tokens <= budget and not has_earlier:
            raise LeftUnchanged("it is within the budget")
        if fixed > budget:
            raise LeftUnchanged(f"its fixed parts need {fixed:,} tokens, and the budget is {budget:,}")
        # Nothing here can be checked against its source, so passages expire as results do.
        valid = ValidEvidence(setup, self._past, self._sources, settings.now)
        options = replace(setup.options, carry=valid.turn - valid.first_fresh_turn())
        return self._cut(options, fixed, budget - fixed, setup.window)

    def uncut(self, reason: str) -> CompiledChat:
        """Denied fields are taken out even of a request that is otherwise left as it is."""
        if not self._holds_denied():
            return replace(self.faithful, unchanged=reason)
        note = f"Only denied fields were taken out, since {reason}."
        return replace(self.faithful, messages=self._layout.without_denied(), mode="compiled", notes=[note])

    def _setup(self, fixed: int) -> AutoSetup:
        options = self._settings.options
        answered = sum(bool(turn.answer.strip()) for turn in self._past.turns)
        shown = len(self._chat.history)
        return AutoSetup(
            wires=tuple(dict.fromkeys(source.name for source in self._sources)),
            fixed=fixed,
            limit=limit_for(options, fixed, self._settings.room),
            cache=self._settings.cache,
            # A memory window shortens the history. It does not say that older evidence is unwanted.
            options=replace(options, carry=options.result_turns) if options.carry is True else options,
            window=shown if answered > shown else None,
            node=PROXY_NODE,
            is_fragment=is_fragment,
        )

    def _appended(self, setup: AutoSetup) -> CompiledChat | None:
        chat, settings, limit = self._chat, self._settings, setup.limit
        instruction_tokens = sum(message.tokens for message in self._layout.instructions())
        fixed = -(-(instruction_tokens + count_tokens(self._wording.note)) // _FIXED_STEP) * _FIXED_STEP
        setup = replace(
            setup, fixed=fixed, limit=planning_limit(limit_for(setup.options, fixed, settings.room))
        )
        plan = plan_turn(setup, self._memory, chat.query, self._sources, settings.now)
        if plan is None:
            return None
        # A result that the request holds as a tool message stays there.
        in_place = {r.text for results in (chat.results, *(e.results for e in chat.history)) for r in results}
        blocks = {
            turn: [item for item in items if item.source != TOOLS or item.text not in in_place]
            for turn, items in plan.blocks.items()
        }
        arranged = arrange(
            replace(plan, blocks=blocks), setup, self._memory, self._sources, settings.now, self._wording
        )
        messages = self._layout.appended(
            arranged, sets_marks=settings.sets_marks, is_reused=plan.expects_reuse
        )
        if count_messages(messages) > limit:
            return None
        return self._result(messages, "appended", arranged.selection)

    def _compact(self, setup: AutoSetup, fixed: int) -> CompiledChat:
        chat = self._chat
        if fixed > setup.limit:
            raise LeftUnchanged(f"its fixed parts need {fixed:,} tokens, which the model's window lacks")
        compact = plan_compact(setup, self._memory, chat.query, self._sources, self._settings.now)
        if not compact.history:
            return self._cut(compact.options, fixed, compact.allowance, setup.window)
        fixed = count_messages(self._layout.cut(replace(_NOTHING, history=compact.history)))
        return self._cut(
            compact.options, fixed, compact.allowance - compact.history_tokens, 0, compact.history
        )

    def _cut(
        self,
        options: Options,
        fixed: int,
        allowance: int,
        window: int | None,
        history: Sequence[Exchange] = (),
    ) -> CompiledChat:
        query, now = self._chat.query, self._settings.now
        ranking = rank(query, self._sources, self._memory, allowance, options, None, now, window=window)
        reserve = 0 if history else min(6 * len(self._chat.history), allowance // 20)
        fitted = fit_now(
            ranking,
            self._layout.cut,
            count_messages,
            fixed=fixed,
            allowance=allowance,
            reserve=reserve,
            history=history,
        )
        return replace(self._result(fitted.messages, "compiled", fitted.selection), allowance=allowance)

    def _result(
        self, messages: Sequence[RequestMessage], mode: Literal["compiled", "appended"], selection: Selection
    ) -> CompiledChat:
        if [message.to_openai() for message in messages] == [m.to_openai() for m in self._chat.messages]:
            raise LeftUnchanged("there is nothing to leave out or to carry")
        return replace(self.faithful, messages=messages, mode=mode, selection=selection)

    def _holds_denied(self) -> bool:
        names = self._settings.options.deny_fields
        texts = [source.data for source in self._sources] + [
            s.text for s in self._chat.slots if s.kind == "once"
        ]
        texts += (result.text for exchange in self._chat.history for result in exchange.results)
        return any(deny_fields(text, names) != text for text in texts)
