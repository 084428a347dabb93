"""Which of a conversation's evidence is still valid in this turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from chatloom.context.auto.setup import AutoSetup
from chatloom.context.memory.ledger import ContentKey, LedgerResult, content_key, empty_results, results_of
from chatloom.context.memory.past import MemoryIndex
from chatloom.context.sources import Passage, Source


@dataclass(frozen=True, slots=True)
class EvidenceItem:
    """A passage or a tool's result, identified by content: a new version is a different item."""

    source: str
    name: str
    """A passage's title, or the key under which a result replaces an earlier one."""
    text: str
    is_data: bool = False
    serial: int = field(default=0, compare=False)
    """The number by which a prompt refers to a result."""


class NumberedPassage(NamedTuple):
    passage: Passage
    number: int
    turn: int
    """The last turn that retrieved the passage."""


class ValidEvidence:
    def __init__(
        self,
        setup: AutoSetup,
        past: MemoryIndex,
        sources: Sequence[Source],
        now: float | None,
        turn_sources: Sequence[Source] = (),
    ) -> None:
        """`turn_sources` are this turn's sources so far. They fix numbers, and may replace old versions."""
        self.turn, self.history = len(past.turns) + 1, setup.history(past.turns)
        self._setup, self._past, self._now = setup, past, now
        self.since = self._first_carried_turn()
        self._numbering = past.ledger.numbering([*turn_sources, *sources])

        self.retrieved: dict[EvidenceItem, NumberedPassage] = {}
        """This turn's passages, in the retrievers' order."""
        self._retrieved: dict[ContentKey, NumberedPassage] = {}
        self._passages: dict[tuple[str, str, str], NumberedPassage | None] = {}
        for source in sources:
            for passage in source.passages:
                number = self._numbering.numbers.get(content_key(passage))
                if number and content_key(passage) not in self._retrieved:
                    numbered = self._retrieved[content_key(passage)] = NumberedPassage(
                        passage, number, self.turn
                    )
                    self.retrieved[EvidenceItem(source.name, *content_key(passage))] = numbered

        self.results: dict[EvidenceItem, LedgerResult] = {}
        """The results that are neither replaced nor expired, oldest first."""
        renewed = dict.fromkeys(empty_results([*turn_sources, *sources]), "")
        renewed |= {(r.source, r.key): r.text for r in results_of(turn_sources, self.turn, now)}
        new = results_of(sources, self.turn, now)
        renewed |= {(result.source, result.key): result.text for result in new}
        with_serials = zip(range(len(past.ledger.results), 0, -1), reversed(past.ledger.results), strict=True)
        recent = takewhile(lambda pair: self._is_recent(pair[1].turn), with_serials)
        for serial, result in reversed(list(recent)):
            is_current = renewed.get((result.source, result.key), result.text) == result.text
            if result.source in setup.wires and is_current and past.ledger.is_latest(result):
                self._add(result, serial)
        for serial, result in enumerate(new, len(past.ledger.results) + 1):
            self._add(result, serial)

    def holds(self, item: EvidenceItem) -> bool:
        return item in self.results if item.is_data else self.passage(item) is not None

    def passage(self, item: EvidenceItem) -> NumberedPassage | None:
        """The item's passage, or None if it was changed or deleted, has expired, or is not carried."""
        key = item.source, item.name, item.text
        if key not in self._passages:
            self._passages[key] = self._retrieved.get(key[1:]) or self._carried(item)
        return self._passages[key]

    def _carried(self, item: EvidenceItem) -> NumberedPassage | None:
        entry, setup = self._past.ledger.current((item.name, item.text)), self._setup
        if entry is None or entry.number in self._numbering.replaced:
            return None
        turn = max((entry.turns.get(source_name, 0) for source_name in setup.wires), default=0)
        lasts = item.source in setup.documents or setup.is_rechecked(entry.passage)
        if turn < self.since or not (lasts or self._is_recent(turn)):
            return None
        return NumberedPassage(entry.passage, entry.number, turn)

    def first_fresh_turn(self) -> int:
        """The first turn whose evidence has not expired."""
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
        self.results[EvidenceItem(result.source, result.key, result.text, True, serial)] = result

    def _first_carried_turn(self) -> int:
        carry = self._setup.options.carry
        if carry is not True:
            return max(self.turn - carry, 1)
        if len(self.history) != self._setup.window:
            return 1
        return self.history[0].number if self.history else self.turn
