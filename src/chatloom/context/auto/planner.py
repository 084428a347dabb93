"""Decide, turn by turn, whether a request extends the last one or restarts the prefix.

Nothing is stored. A plan follows from the conversation's turns alone, so any process arrives at the same
one by going through them.
"""

import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from weakref import WeakKeyDictionary

from chatloom.context.auto.cache import bill, is_warm
from chatloom.context.auto.needs import NeededEvidence, needs_of
from chatloom.context.auto.setup import AutoSetup
from chatloom.context.auto.validity import EvidenceItem, ValidEvidence
from chatloom.context.memory import Memory, index_of
from chatloom.context.memory.conversation import is_only_turns
from chatloom.context.memory.past import PastTurn
from chatloom.context.sources import Source
from chatloom.context.text.records import as_text

_HORIZON = 5
"""A restart must pay for itself within this many turns."""
_NEEDED_AGAIN = 0.25
"""The share of dropped evidence that is expected to be sent again, at the full price."""
_LEAST_SAVING = 300
"""Full-price tokens a turn. A smaller saving is not worth losing evidence that a later turn may need."""
_EPOCH = 64
"""The plan always restarts after this many turns, which bounds the replay in a process with a cold cache."""
_HISTORY_SHARE, _RECENT_SHARE = 0.5, 0.15
"""Once history takes over half the room, only the latest turns, up to 15% of it, keep their answers."""
_OVERHEAD = {"passage": 2, "data": 18, "turn": 18, "folded": 2}
"""Estimated tokens of fences and message framing."""

RequestPart = tuple[Hashable, int]
"""The identity of a part of a request, and its tokens."""


@dataclass(frozen=True, slots=True)
class TurnPlan:
    blocks: Mapping[int, Sequence[EvidenceItem]] = field(default_factory=dict)
    """By turn, the evidence that stands before its question."""
    first_full_turn: int = 1
    """History keeps only the user's messages from turns before this number."""
    parts: Sequence[RequestPart] = ()
    at: float | None = None
    restart: str = ""
    """Why the request does not extend the last one, if so: `cold`, `ceiling` or `cheaper`."""
    expects_reuse: bool = True
    """False once the cache was cold twice in a row, so that writing to it is probably wasted."""
    needs: NeededEvidence = field(default_factory=lambda: NeededEvidence([], {}))

    @property
    def tokens(self) -> int:
        return sum(tokens for _, tokens in self.parts)


class _Planner:
    def __init__(self, setup: AutoSetup) -> None:
        self.setup = setup
        self.turn_count = 0
        """How many of the conversation's turns have been planned."""
        self._replayed = Memory()
        """A copy of the conversation, filled only as far as `_memory_before_turn` needs. It shares texts with
        the original, and adds only indexes."""
        self._last_turn: PastTurn | None = None
        self._last: TurnPlan | None = None
        self._planned: tuple[object, TurnPlan | None] | None = None
        """The latest plan with its inputs, so that it is not made again once its turn is in memory."""
        self._sizes: dict[Hashable, int] = {}

    def can_follow(self, turns: Sequence[PastTurn]) -> bool:
        return not self.turn_count or turns[self.turn_count - 1] is self._last_turn

    def catch_up(self, memory: Memory) -> None:
        setup, turns = self.setup, index_of(memory).turns
        for turn in turns[self.turn_count :]:
            if turn.number % _EPOCH == 0:
                self._sizes.clear()
            if turn.number < (len(turns) + 1) // _EPOCH * _EPOCH:
                self._last = None
            elif setup.node is None or setup.node in turn.nodes:
                sources = [source for source in turn.sources if source.name in setup.wires]
                self._last = self.plan(memory, turn.query, sources, turn.at)
            self.turn_count, self._last_turn = turn.number, turn

    def _memory_before_turn(self, memory: Memory) -> Memory:
        """The memory without its deletions and summary, which processes learn of at different times."""
        if memory.turn_count == self.turn_count and is_only_turns(memory):
            return memory
        for turn in index_of(memory).turns[self._replayed.turn_count : self.turn_count]:
            self._replayed.add_turn(
                query=turn.query, answer=turn.answer, sources=turn.sources, at=turn.at, nodes=turn.nodes
            )
        return self._replayed

    def plan(
        self, memory: Memory, query: str, sources: Sequence[Source], now: float | None
    ) -> TurnPlan | None:
        """The turn's plan, or None if even a restart is over the limits, or is too short to be cached."""
        # A turn stores its sources in the order in which any node first read them.
        sources = sorted(sources, key=lambda source: self.setup.wires.index(source.name))
        given = [
            (source.name, [*source.passages], source.data is None or as_text(source.data), source.arguments)
            for source in sources
            if source.passages or source.data is not None
        ]
        key = (self.turn_count, query, given, now)
        if self._planned is None or self._planned[0] != key:
            plan = self._plan(self._memory_before_turn(memory), query, sources, now)
            self._planned = key, plan if plan and plan.tokens >= self.setup.cache.minimum else None
        return self._planned[1]

    def _plan(
        self, memory: Memory, query: str, sources: Sequence[Source], now: float | None
    ) -> TurnPlan | None:
        setup = self.setup
        valid = ValidEvidence(setup, index_of(memory), sources, now)
        last = self._last if valid.turn % _EPOCH else None
        needs = needs_of(setup, memory, valid, query, sources, now)
        start = TurnPlan({valid.turn: needs.items}, self._first_full_turn(valid.history), at=now, needs=needs)
        restarted = self._measured(start, valid, query)
        if self._is_too_long(restarted):
            return None
        if last is None:
            return replace(restarted, restart="ceiling" if restarted.first_full_turn > 1 else "")
        if not is_warm(setup.cache, last.at, now):
            return replace(restarted, restart="cold", expects_reuse=last.restart != "cold")
        blocks = {
            turn.number: [item for item in last.blocks[turn.number] if valid.holds(item)]
            for turn in valid.history
            if turn.number in last.blocks
        }
        sent = {_identity(item) for block in blocks.values() for item in block}
        blocks[valid.turn] = [item for item in needs.items if _identity(item) not in sent]
        extended = self._measured(
            replace(start, blocks=blocks, first_full_turn=last.first_full_turn), valid, query
        )
        if self._is_too_long(extended):
            return replace(restarted, restart="ceiling")
        return (
            replace(restarted, restart="cheaper")
            if self._restart_pays(last, extended, restarted, valid)
            else extended
        )

    def _is_too_long(self, plan: TurnPlan) -> bool:
        items = [(part.source, tokens) for part, tokens in plan.parts if isinstance(part, EvidenceItem)]
        return plan.tokens > self.setup.limit or any(
            sum(tokens for source, tokens in items if source == name) > most
            for name, most in self.setup.options.max_tokens.items()
        )

    def _restart_pays(
        self, last: TurnPlan, extended: TurnPlan, restarted: TurnPlan, valid: ValidEvidence
    ) -> bool:
        """Whether a restart costs less, over the next few turns, than extending the last request."""
        cache, dropped = self.setup.cache, extended.tokens - restarted.tokens
        # Once evidence begins to expire, a little more of it would spoil the cache on every turn.
        is_expiring = valid.since == 1 and any(
            not valid.holds(item) and number < valid.first_fresh_turn()
            for number, block in last.blocks.items()
            for item in block
        )
        now, without = (bill(cache, plan.tokens, _shared(last, plan)) for plan in (restarted, extended))
        if max(dropped * (1 - cache.discount), without - now) < _LEAST_SAVING and not is_expiring:
            return False
        return now - without < dropped * (_HORIZON * (1 - cache.discount) - _NEEDED_AGAIN)

    def _first_full_turn(self, history: Sequence[PastTurn]) -> int:
        room = self.setup.limit - self.setup.fixed
        sizes = [self._size(t.query) + self._size(t.answer) + _OVERHEAD["turn"] for t in history]
        if not history or sum(sizes) <= room * _HISTORY_SHARE:
            return 1
        first, spent = len(history) - 1, sizes[-1]
        while first and (spent := spent + sizes[first - 1]) <= room * _RECENT_SHARE:
            first -= 1
        return history[first].number if first else 1

    def _measured(self, plan: TurnPlan, valid: ValidEvidence, query: str) -> TurnPlan:
        parts: list[RequestPart] = [("instructions", self.setup.fixed)]

        def ask(number: int, question: str) -> None:
            for item in plan.blocks.get(number, ()):
                besides = _OVERHEAD["data"] if item.is_data else self._size(item.name) + _OVERHEAD["passage"]
                parts.append((item, self._size(item.text) + besides))
            parts.append((("query", number), self._size(question) + _OVERHEAD["turn"]))

        for turn in valid.history:
            if turn.number < plan.first_full_turn:
                parts.append((("folded", turn.number), self._size(turn.query) + _OVERHEAD["folded"]))
            else:
                ask(turn.number, turn.query)
                parts.append((("answer", turn.number), self._size(turn.answer)))
        ask(valid.turn, query)
        return replace(plan, parts=parts)

    def _size(self, text: str) -> int:
        if text not in self._sizes:
            self._sizes[text] = self.setup.size(text)
        return self._sizes[text]


def _identity(item: EvidenceItem) -> Hashable:
    """A passage that two sources found is one passage."""
    return item if item.is_data else (item.name, item.text)


def _shared(last: TurnPlan, plan: TurnPlan) -> int:
    pairs = zip(last.parts, plan.parts, strict=False)
    return sum(tokens for (_, tokens), _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


_planners: WeakKeyDictionary[Memory, tuple[threading.Lock, dict[str | None, _Planner]]] = WeakKeyDictionary()


def is_behind(setup: AutoSetup, memory: Memory) -> bool:
    """Whether `plan_turn` would first have to plan several earlier turns, which may take long."""
    planner = _planners[memory][1].get(setup.node) if memory in _planners else None
    planned = planner.turn_count if planner and planner.setup == setup else 0
    return memory.turn_count - planned > 1


def plan_turn(
    setup: AutoSetup, memory: Memory, query: str, sources: Sequence[Source], now: float | None
) -> TurnPlan | None:
    """None if the turn gets a compact prompt. The work for earlier turns is kept while `memory` lives."""
    turns = index_of(memory).turns
    lock, by_node = _planners.setdefault(memory, (threading.Lock(), {}))
    with lock:
        planner = by_node.get(setup.node)
        if planner is None or planner.setup != setup or not planner.can_follow(turns):
            planner = by_node[setup.node] = _Planner(setup)
        planner.catch_up(memory)
        return planner.plan(memory, query, sources, now)
