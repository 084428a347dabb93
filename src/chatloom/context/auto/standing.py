"""Which of a conversation's evidence still holds in this turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from chatloom.context.auto.setup import Setup
from chatloom.context.memory.ledger import Content, LedgerResult, content_key, emptied, results_of
from chatloom.context.memory.past import Recall
from chatloom.context.sources import Passage, Source


@dataclass(frozen=True, slots=True)
class Item:
    """A passage or a tool's result, known by what it says: a new version is another item."""

    source: str
    name: str
    """A passage's title, or the key under which a result replaces an earlier one."""
    text: str
    is_data: bool = False
    serial: int = field(default=0, compare=False)
    """The number by which a prompt refers to a result."""


class Held(NamedTuple):
    passage: Passage
    number: int
    turn: int
    """The last turn that retrieved it."""


class Standing:
    def __init__(
        self,
        setup: Setup,
        past: Recall,
        sources: Sequence[Source],
        now: float | None,
        turn_sources: Sequence[Source] = (),
    ) -> None:
        """`turn_sources` are all of this turn's so far. They set numbers, and may outdate what is held."""
        self.turn, self.history = len(past.turns) + 1, setup.history(past.turns)
        self._setup, self._past, self._now = setup, past, now
        self.since = self._first_carried_turn()
        self._arrival = past.ledger.arrival([*turn_sources, *sources])

        self.retrieved: dict[Item, Held] = {}
        """This turn's passages, in the retrievers' order."""
        self._retrieved: dict[Content, Held] = {}
        self._passages: dict[tuple[str, str, str], Held | None] = {}
        for source in sources:
            for passage in source.passages:
                number = self._arrival.numbers.get(content_key(passage))
                if number and content_key(passage) not in self._retrieved:
                    held = self._retrieved[content_key(passage)] = Held(passage, number, self.turn)
                    self.retrieved[Item(source.name, *content_key(passage))] = held

        self.results: dict[Item, LedgerResult] = {}
        """Those that are neither replaced nor expired, oldest first."""
        renewed = dict.fromkeys(emptied([*turn_sources, *sources]), "")
        renewed |= {(r.source, r.key): r.text for r in results_of(turn_sources, self.turn, now)}
        new = results_of(sources, self.turn, now)
        renewed |= {(result.source, result.key): result.text for result in new}
        numbered = zip(range(len(past.ledger.results), 0, -1), reversed(past.ledger.results), strict=True)
        recent = takewhile(lambda pair: self._is_recent(pair[1].turn), numbered)
        for serial, result in reversed(list(recent)):
            is_current = renewed.get((result.source, result.key), result.text) == result.text
            if result.source in setup.wires and is_current and past.ledger.is_latest(result):
                self._add(result, serial)
        for serial, result in enumerate(new, len(past.ledger.results) + 1):
            self._add(result, serial)

    def holds(self, item: Item) -> bool:
        return item in self.results if item.is_data else self.passage(item) is not None

    def passage(self, item: Item) -> Held | None:
        """None if it was changed, deleted or has expired, or is from a turn that is not carried."""
        key = item.source, item.name, item.text
        if key not in self._passages:
            self._passages[key] = self._retrieved.get(key[1:]) or self._carried(item)
        return self._passages[key]

    def _carried(self, item: Item) -> Held | None:
        entry, setup = self._past.ledger.current((item.name, item.text)), self._setup
        if entry is None or entry.number in self._arrival.replaced:
            return None
        turn = max((entry.turns.get(wire, 0) for wire in setup.wires), default=0)
        lasts = item.source in setup.documents or setup.is_rechecked(entry.passage)
        if turn < self.since or not (lasts or self._is_recent(turn)):
            return None
        return Held(entry.passage, entry.number, turn)

    def first_fresh_turn(self) -> int:
        """The first turn of which nothing has expired."""
        turn = self.turn
        while self._is_recent(turn - 1):
            turn -= 1
        return turn

    def age(self, turn: int) -> float | None:
        """In seconds, if the times are known."""
        at = self._past.turns[turn - 1].at if turn < self.turn else self._now
        return None if self._now is None or at is None else max(self._now - at, 0)

    def _is_recent(self, turn: int) -> bool:
        options = self._setup.options
        is_near = turn >= self.since and self.turn - turn <= options.result_turns
        return is_near and (self.age(turn) or 0) <= options.result_seconds

    def _add(self, result: LedgerResult, serial: int) -> None:
        self.results[Item(result.source, result.key, result.text, True, serial)] = result

    def _first_carried_turn(self) -> int:
        carry = self._setup.options.carry
        if carry is not True:
            return max(self.turn - carry, 1)
        if len(self.history) != self._setup.window:
            return 1
        return self.history[0].number if self.history else self.turn
