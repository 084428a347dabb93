"""Render a plan: the blocks before each question, and the record of their contents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from chatloom.context.auto.fence import FenceWording, age_in_words, escape_fences, fenced
from chatloom.context.auto.planner import TurnPlan
from chatloom.context.auto.setup import AutoSetup
from chatloom.context.auto.validity import EvidenceItem, ValidEvidence
from chatloom.context.memory import Memory, index_of
from chatloom.context.selection import (
    BREAK,
    MAX_DROPPED,
    Data,
    Dropped,
    Excerpt,
    Exchange,
    Kept,
    Origin,
    Part,
    Selection,
    spaced,
)
from chatloom.context.sources import Source
from chatloom.context.text.clean import take_echoes
from chatloom.context.text.names import is_file_name
from chatloom.context.text.records import deny_fields, read_record
from chatloom.context.text.terms import fold


@dataclass(frozen=True, slots=True)
class Arrangement:
    selection: Selection
    """All that the request contains. Each source's excerpts are in order of relevance to this turn."""
    blocks: Mapping[int, list[Part]]
    """By turn, what goes before its question in every request."""
    passing: list[Part]
    """What goes between this turn's block and its question, in this request only."""
    turn: int


def arrange(
    plan: TurnPlan,
    setup: AutoSetup,
    memory: Memory,
    sources: Sequence[Source],
    now: float | None,
    wording: FenceWording,
    turn_sources: Sequence[Source] = (),
) -> Arrangement:
    """Plans ignore deletions, so passages that `memory` has forgotten are left out here."""
    past = index_of(memory)
    valid = ValidEvidence(setup, past, sources, now, turn_sources)
    blocks = {turn: list(filter(valid.holds, items)) for turn, items in plan.blocks.items()}
    writer = _BlockWriter(setup, valid)
    written = {turn: writer.block(items, turn) for turn, items in blocks.items()}
    items = [item for block in blocks.values() for item in block]

    history = [
        Exchange(turn.number, turn.query, take_echoes(turn.answer, setup.options.echoed_tags)[0] or "…")
        for turn in valid.history
        if turn.number >= plan.first_full_turn
    ]
    folded = [turn for turn in valid.history if turn.number < plan.first_full_turn]
    if folded:
        lines = [Part(f"\n- {turn.query}", "history", turn=turn.number) for turn in folded]
        first = history[0].turn if history else valid.turn
        opening = [Part(wording.folded, "template"), *escape_fences(lines), BREAK]
        written[first] = [*opening, *written.get(first, ())]

    summary = past.summary[0] if folded and not setup.own_history else ""
    passing = fenced([Part(summary, "summary")], source="summary") if summary else []
    ages = [
        wording.earlier_data.format(item.serial, age_in_words(wording, valid.age(turn), valid.turn - turn))
        for item in items
        if item.is_data and (turn := valid.results[item].turn) < valid.turn
    ]
    passing += fenced([Part("\n".join(ages), "template")]) if ages else []

    by_relevance = sorted(items, key=lambda item: -plan.needs.probabilities.get(item, 0))
    kept = {
        source_name: Kept(
            [
                writer.excerpt(item)
                for item in by_relevance
                if item.source == source_name and not item.is_data
            ],
            [writer.data(item) for item in items if item.source == source_name and item.is_data],
            spaced([writer.as_context(item, wording) for item in items if item.source == source_name]),
        )
        for source_name in setup.wires
    }
    is_found = any(map(valid.holds, plan.needs.items))
    dropped = list(_dropped(valid, items, [turn.number for turn in folded]))
    selection = Selection(kept, history, summary, plan.tokens - setup.fixed, is_found, dropped[:MAX_DROPPED])
    return Arrangement(selection, written, passing, valid.turn)


class _BlockWriter:
    def __init__(self, setup: AutoSetup, valid: ValidEvidence) -> None:
        self._options, self._valid = setup.options, valid
        self._data: dict[EvidenceItem, Data] = {}

    def block(self, items: Sequence[EvidenceItem], turn: int) -> list[Part]:
        parts: list[Part] = []
        for (source, serial), group in groupby(items, lambda item: (item.source, item.serial)):
            members = list(group)
            if serial:
                data = self.data(members[0])
                parts += fenced(
                    [Part(data.text, "data", None, turn)], source=source, id=serial, request=data.arguments
                )
            else:
                parts += fenced(spaced([self._passage(item) for item in members]), source=source)
        return parts

    def excerpt(self, item: EvidenceItem) -> Excerpt:
        numbered = self._valid.passage(item)
        assert numbered is not None
        return Excerpt(
            numbered.passage, item.text, numbered.number, numbered.turn < self._valid.turn, numbered.turn
        )

    def data(self, item: EvidenceItem) -> Data:
        if item not in self._data:
            self._data[item] = self._read_data(item)
        return self._data[item]

    def _read_data(self, item: EvidenceItem) -> Data:
        valid, denied = self._valid, self._options.deny_fields
        result, text = valid.results[item], deny_fields(item.text, denied)
        arguments, is_carried = deny_fields(result.arguments, denied), result.turn < valid.turn
        return Data(read_record(text).value, text, arguments, is_carried, result.turn, valid.age(result.turn))

    def as_context(self, item: EvidenceItem, wording: FenceWording) -> list[Part]:
        """For a caller that places the evidence itself, with no block to tell a result's age."""
        if not item.is_data:
            return self._passage(item)
        data = self.data(item)
        age = wording.ago.format(age_in_words(wording, data.age, self._valid.turn - data.turn))
        return [Part(f"({age}) {data.text}" if data.carried else data.text, "data", None, data.turn)]

    def _passage(self, item: EvidenceItem) -> list[Part]:
        """The title is a part of its own, so that the text can be found word for word in the ledger."""
        excerpt, title = self.excerpt(item), " ".join(item.name.split())[:200]
        title = (
            ""
            if _opens_with(item.text[:200].partition("\n")[0], title) and not self._options.citations
            else title
        )
        heading = f"[{excerpt.number}] {title}".rstrip() if self._options.citations else title
        texts = [f"{heading}\n", item.text] if heading else [item.text]
        origin: Origin = "carried" if excerpt.carried else "evidence"
        return [Part(text, origin, excerpt.number, excerpt.turn) for text in texts]


@lru_cache(maxsize=2048)
def _opens_with(first_line: str, title: str) -> bool:
    """Whether a passage's first line says all that its title does."""
    name = "".join(fold(title.rpartition(".")[0] if is_file_name(title) else title).split())
    return name in "".join(fold(first_line).split())


def _dropped(valid: ValidEvidence, sent: Sequence[EvidenceItem], folded: Sequence[int]) -> Iterator[Dropped]:
    shown = {(item.name, item.text) for item in sent}
    for item in valid.retrieved:
        if (item.name, item.text) not in shown:
            preview = item.text[:80].strip()
            yield Dropped(
                "evidence", item.source, item.name[:80], valid.turn, "irrelevant", 1, preview, [item.text]
            )
    answers = {turn.number: turn.answer for turn in valid.history}
    for number in reversed(folded):
        yield Dropped("history", "", "", number, "budget", 1, answers[number][:80].strip(), [answers[number]])
