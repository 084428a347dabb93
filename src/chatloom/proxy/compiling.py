"""Compiles one request: it adds to the last one where a cache pays for that, and is otherwise cut to fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from chatloom.context.internal import (
    Exchange,
    Memory,
    Options,
    PromptCache,
    Selection,
    Setup,
    Source,
    Standing,
    arrange,
    compact_terms,
    count_tokens,
    deny_fields,
    fit_now,
    limit_for,
    plan_turn,
    rank,
    recall,
    wording_for,
)
from chatloom.prompts.limits import planning_limit
from chatloom.proxy.chat import TOOLS, Chat
from chatloom.proxy.evidence import is_fragment, source_of, tool_sources
from chatloom.proxy.layout import RequestLayout
from chatloom.proxy.messages import LeftUnchanged, RequestMessage, count_messages
from chatloom.proxy.versions import with_versions

SPEAKER = "proxy"
"""Marks the turns of a memory whose requests were seen. The others are known only from the history."""

_FIXED_STEP = 64
"""Fixed tokens are rounded up to this, since a plan is made again from the start when they change."""
_NOTHING = Selection({}, (), "", 0, False, ())


@dataclass(frozen=True, kw_only=True)
class Terms:
    budget: int | Literal["auto"]
    options: Options
    cache: PromptCache
    room: int | None = None
    """What the model's window leaves for the messages."""
    sets_marks: bool = False
    now: float | None = None


@dataclass(frozen=True)
class Compiled:
    messages: Sequence[RequestMessage]
    original: Sequence[RequestMessage]
    sources: Sequence[Source]
    """What the request brought, for the turns after it."""
    mode: Literal["faithful", "compiled", "appended"] = "faithful"
    selection: Selection | None = None
    allowance: int | None = None
    notes: Sequence[str] = field(default_factory=list)
    unchanged: str = ""
    """Why it goes through as it came, if it does."""


def compile_chat(chat: Chat, memory: Memory, terms: Terms) -> Compiled:
    """The last turns of `memory` are those of the chat's history."""
    compiler = _Compiler(chat, memory, terms)
    try:
        return compiler.compile()
    except LeftUnchanged as reason:
        return compiler.uncut(str(reason))


class _Compiler:
    def __init__(self, chat: Chat, memory: Memory, terms: Terms) -> None:
        self._chat, self._memory, self._terms, self._past = chat, memory, terms, recall(memory)
        slots = [source_of(slot) for slot in chat.slots if slot.kind != "once"]
        self._sources = [with_versions(source, chat.query, self._past) for source in slots]
        self._sources += tool_sources(chat.results) or [Source(TOOLS)]
        self._wording = wording_for(chat.instructions or chat.query)
        self._layout = RequestLayout(chat, self._past, self._wording, terms.options, terms.now)
        original = self._layout.original()
        self.faithful = Compiled(original, original, self._sources)

    def compile(self) -> Compiled:
        chat, terms = self._chat, self._terms
        tokens, fixed = count_messages(self.faithful.original), count_messages(self._layout.cut(_NOTHING))
        setup = self._setup(fixed)
        has_earlier = any(turn.sources for turn in self._past.turns)
        if terms.budget == "auto":
            if not (chat.slots or chat.results or has_earlier) and tokens <= setup.limit:
                raise LeftUnchanged("nothing in it is tagged, and its history is short")
            appended = self._appended(setup) if terms.cache.discount else None
            return appended or self._compact(setup, fixed)
        budget = terms.budget + (fixed if terms.options.budget_covers == "elastic" else 0)
        budget = budget if terms.room is None else min(budget, terms.room)
        if tokens <= budget and not has_earlier:
            raise LeftUnchanged("it is within the budget")
        if fixed > budget:
            raise LeftUnchanged(f"its fixed parts need {fixed:,} tokens, and the budget is {budget:,}")
        # Nothing here can be checked against its source, so passages expire as results do.
        standing = Standing(setup, self._past, self._sources, terms.now)
        options = replace(setup.options, carry=standing.turn - standing.first_fresh_turn())
        return self._cut(options, fixed, budget - fixed, setup.window)

    def uncut(self, reason: str) -> Compiled:
        """Denied fields are taken out even of a request that is otherwise left as it is."""
        if not self._holds_denied():
            return replace(self.faithful, unchanged=reason)
        note = f"Only denied fields were taken out, since {reason}."
        return replace(self.faithful, messages=self._layout.without_denied(), mode="compiled", notes=[note])

    def _setup(self, fixed: int) -> Setup:
        options, spoken = self._terms.options, sum(bool(turn.answer.strip()) for turn in self._past.turns)
        shown = len(self._chat.history)
        return Setup(
            wires=tuple(dict.fromkeys(source.name for source in self._sources)),
            fixed=fixed,
            limit=limit_for(options, fixed, self._terms.room),
            cache=self._terms.cache,
            # A memory window shortens the history. It does not say that older evidence is unwanted.
            options=replace(options, carry=options.result_turns) if options.carry is True else options,
            window=shown if spoken > shown else None,
            node=SPEAKER,
            is_fragment=is_fragment,
        )

    def _appended(self, setup: Setup) -> Compiled | None:
        chat, terms, limit = self._chat, self._terms, setup.limit
        besides = sum(message.tokens for message in self._layout.instructions())
        fixed = -(-(besides + count_tokens(self._wording.note)) // _FIXED_STEP) * _FIXED_STEP
        setup = replace(setup, fixed=fixed, limit=planning_limit(limit_for(setup.options, fixed, terms.room)))
        plan = plan_turn(setup, self._memory, chat.query, self._sources, terms.now)
        if plan is None:
            return None
        # A result that the request holds as a tool's message stays there.
        in_place = {r.text for results in (chat.results, *(e.results for e in chat.history)) for r in results}
        blocks = {
            turn: [item for item in items if item.source != TOOLS or item.text not in in_place]
            for turn, items in plan.blocks.items()
        }
        arranged = arrange(
            replace(plan, blocks=blocks), setup, self._memory, self._sources, terms.now, self._wording
        )
        messages = self._layout.appended(arranged, sets_marks=terms.sets_marks, is_reused=plan.expects_reuse)
        if count_messages(messages) > limit:
            return None
        return self._result(messages, "appended", arranged.selection)

    def _compact(self, setup: Setup, fixed: int) -> Compiled:
        chat = self._chat
        if fixed > setup.limit:
            raise LeftUnchanged(f"its fixed parts need {fixed:,} tokens, which the model's window lacks")
        compact = compact_terms(setup, self._memory, chat.query, self._sources, self._terms.now)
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
    ) -> Compiled:
        query, now = self._chat.query, self._terms.now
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
    ) -> Compiled:
        if [message.written() for message in messages] == [m.written() for m in self._chat.messages]:
            raise LeftUnchanged("there is nothing to leave out or to carry")
        return replace(self.faithful, messages=messages, mode=mode, selection=selection)

    def _holds_denied(self) -> bool:
        names = self._terms.options.deny_fields
        texts = [source.data for source in self._sources] + [
            s.text for s in self._chat.slots if s.kind == "once"
        ]
        texts += (result.text for exchange in self._chat.history for result in exchange.results)
        return any(deny_fields(text, names) != text for text in texts)
