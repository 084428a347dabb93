"""Decides, turn by turn, whether a request adds to the last one or starts again.

Nothing is stored. A plan follows from the conversation's turns alone, so any process arrives at the same
one by going through them.
"""

import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from weakref import WeakKeyDictionary

from chatloom.context.auto.cache import bill, is_warm
from chatloom.context.auto.needs import Needs, needs_of
from chatloom.context.auto.setup import Setup
from chatloom.context.auto.standing import Item, Standing
from chatloom.context.memory import Memory, recall
from chatloom.context.memory.conversation import is_only_turns
from chatloom.context.memory.past import PastTurn
from chatloom.context.sources import Source
from chatloom.context.text.records import as_text

_HORIZON = 5
"""Starting again must pay for itself within so many turns."""
_NEEDED_AGAIN = 0.25
"""The share of dropped evidence that is expected to be sent again, at the full price."""
_LEAST_SAVING = 300
"""Full-price tokens a turn. Less is not worth the loss of evidence that a later turn may need."""
_EPOCH = 64
"""Every so many turns a plan starts again anyway, which bounds the work of a process that is new to it."""
_HISTORY_SHARE, _RECENT_SHARE = 0.5, 0.15
"""History that takes more than the first share of the room keeps its answers only within the second."""
_OVERHEAD = {"passage": 2, "data": 18, "turn": 18, "folded": 2}
"""The tokens of fences and of messages' own marks."""

Stretch = tuple[Hashable, int]
"""A part of a request, and its tokens."""


@dataclass(frozen=True, slots=True)
class TurnPlan:
    blocks: Mapping[int, Sequence[Item]] = field(default_factory=dict)
    """By turn, the evidence that stands before its question."""
    first_whole: int = 1
    """Of the turns before this one, history holds only what the customer said."""
    stretches: Sequence[Stretch] = ()
    at: float | None = None
    restart: str = ""
    """Why it does not add to the last request, if it does not: `cold`, `ceiling` or `cheaper`."""
    expects_reuse: bool = True
    """False once the cache has gone cold twice running, so that writing to it is likely to be wasted."""
    needs: Needs = field(default_factory=lambda: Needs([], {}))

    @property
    def tokens(self) -> int:
        return sum(tokens for _, tokens in self.stretches)


class _Planner:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.turn_count = 0
        """How many of the conversation's turns have been planned."""
        self._replayed = Memory()
        """A copy of the conversation, filled only as far as `_memory_before_turn` needs. It shares texts with
        the original, and adds only indexes."""
        self._last_turn: PastTurn | None = None
        self._last: TurnPlan | None = None
        self._planned: tuple[object, TurnPlan | None] | None = None
        """The latest plan and what it was made from, so that it is not made again when its turn arrives."""
        self._sizes: dict[Hashable, int] = {}

    def can_follow(self, turns: Sequence[PastTurn]) -> bool:
        return not self.turn_count or turns[self.turn_count - 1] is self._last_turn

    def catch_up(self, memory: Memory) -> None:
        setup, turns = self.setup, recall(memory).turns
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
        """Without deletions or a summary, since processes learn of those at different times."""
        if memory.turn_count == self.turn_count and is_only_turns(memory):
            return memory
        for turn in recall(memory).turns[self._replayed.turn_count : self.turn_count]:
            self._replayed.add_turn(
                query=turn.query, answer=turn.answer, sources=turn.sources, at=turn.at, nodes=turn.nodes
            )
        return self._replayed

    def plan(
        self, memory: Memory, query: str, sources: Sequence[Source], now: float | None
    ) -> TurnPlan | None:
        """None if not even a new start is within the limits, or the request is too short to be cached."""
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
        standing = Standing(setup, recall(memory), sources, now)
        last = self._last if standing.turn % _EPOCH else None
        needs = needs_of(setup, memory, standing, query, sources, now)
        start = TurnPlan(
            {standing.turn: needs.items}, self._first_whole(standing.history), at=now, needs=needs
        )
        fresh = self._measured(start, standing, query)
        if self._is_too_long(fresh):
            return None
        if last is None:
            return replace(fresh, restart="ceiling" if fresh.first_whole > 1 else "")
        if not is_warm(setup.cache, last.at, now):
            return replace(fresh, restart="cold", expects_reuse=last.restart != "cold")
        blocks = {
            turn.number: [item for item in last.blocks[turn.number] if standing.holds(item)]
            for turn in standing.history
            if turn.number in last.blocks
        }
        sent = {_identity(item) for block in blocks.values() for item in block}
        blocks[standing.turn] = [item for item in needs.items if _identity(item) not in sent]
        longer = self._measured(replace(start, blocks=blocks, first_whole=last.first_whole), standing, query)
        if self._is_too_long(longer):
            return replace(fresh, restart="ceiling")
        return replace(fresh, restart="cheaper") if self._pays(last, longer, fresh, standing) else longer

    def _is_too_long(self, plan: TurnPlan) -> bool:
        items = [(part.source, tokens) for part, tokens in plan.stretches if isinstance(part, Item)]
        return plan.tokens > self.setup.limit or any(
            sum(tokens for source, tokens in items if source == name) > most
            for name, most in self.setup.options.max_tokens.items()
        )

    def _pays(self, last: TurnPlan, longer: TurnPlan, fresh: TurnPlan, standing: Standing) -> bool:
        """Whether starting again costs less, over the next few turns, than adding to the last request."""
        cache, dropped = self.setup.cache, longer.tokens - fresh.tokens
        # Once evidence begins to expire, a little more of it would spoil the cache on every turn.
        is_expiring = standing.since == 1 and any(
            not standing.holds(item) and number < standing.first_fresh_turn()
            for number, block in last.blocks.items()
            for item in block
        )
        now, without = (bill(cache, plan.tokens, _shared(last, plan)) for plan in (fresh, longer))
        if max(dropped * (1 - cache.discount), without - now) < _LEAST_SAVING and not is_expiring:
            return False
        return now - without < dropped * (_HORIZON * (1 - cache.discount) - _NEEDED_AGAIN)

    def _first_whole(self, history: Sequence[PastTurn]) -> int:
        room = self.setup.limit - self.setup.fixed
        sizes = [self._size(t.query) + self._size(t.answer) + _OVERHEAD["turn"] for t in history]
        if not history or sum(sizes) <= room * _HISTORY_SHARE:
            return 1
        first, spent = len(history) - 1, sizes[-1]
        while first and (spent := spent + sizes[first - 1]) <= room * _RECENT_SHARE:
            first -= 1
        return history[first].number if first else 1

    def _measured(self, plan: TurnPlan, standing: Standing, query: str) -> TurnPlan:
        stretches: list[Stretch] = [("instructions", self.setup.fixed)]

        def ask(number: int, question: str) -> None:
            for item in plan.blocks.get(number, ()):
                besides = _OVERHEAD["data"] if item.is_data else self._size(item.name) + _OVERHEAD["passage"]
                stretches.append((item, self._size(item.text) + besides))
            stretches.append((("query", number), self._size(question) + _OVERHEAD["turn"]))

        for turn in standing.history:
            if turn.number < plan.first_whole:
                stretches.append((("folded", turn.number), self._size(turn.query) + _OVERHEAD["folded"]))
            else:
                ask(turn.number, turn.query)
                stretches.append((("answer", turn.number), self._size(turn.answer)))
        ask(standing.turn, query)
        return replace(plan, stretches=stretches)

    def _size(self, text: str) -> int:
        if text not in self._sizes:
            self._sizes[text] = self.setup.size(text)
        return self._sizes[text]


def _identity(item: Item) -> Hashable:
    """A passage that two sources found is one passage."""
    return item if item.is_data else (item.name, item.text)


def _shared(last: TurnPlan, plan: TurnPlan) -> int:
    pairs = zip(last.stretches, plan.stretches, strict=False)
    return sum(tokens for (_, tokens), _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


_planners: WeakKeyDictionary[Memory, tuple[threading.Lock, dict[str | None, _Planner]]] = WeakKeyDictionary()


def is_behind(setup: Setup, memory: Memory) -> bool:
    """Whether `plan_turn` would first have to plan several earlier turns, which may take long."""
    planner = _planners[memory][1].get(setup.node) if memory in _planners else None
    planned = planner.turn_count if planner and planner.setup == setup else 0
    return memory.turn_count - planned > 1


def plan_turn(
    setup: Setup, memory: Memory, query: str, sources: Sequence[Source], now: float | None
) -> TurnPlan | None:
    """None if the turn gets a compact prompt. The work for earlier turns is kept while `memory` lives."""
    turns = recall(memory).turns
    lock, by_node = _planners.setdefault(memory, (threading.Lock(), {}))
    with lock:
        planner = by_node.get(setup.node)
        if planner is None or planner.setup != setup or not planner.can_follow(turns):
            planner = by_node[setup.node] = _Planner(setup)
        planner.catch_up(memory)
        return planner.plan(memory, query, sources, now)
