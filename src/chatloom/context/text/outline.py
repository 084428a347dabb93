"""Where a text may be cut, and what must stay with each part so that it remains true.

A qualifier rarely shares words with its claim ("15% off. … The Pro range is excluded."), so no ranking would
keep it. It is found by position: it is in the same short paragraph, follows as a note or a list, or closes
the text. Sizes are in rough tokens.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, pairwise

from chatloom.context.text.split import Unit, is_labelled
from chatloom.context.tokens import rough_tokens

_NEVER_CUT = 70
"""Prose or a list of up to this size has no parts."""
SHORT = 170
"""In a node of up to this size, whatever follows a part may qualify it."""
_NOTE = 45
_SHORT_SENTENCE = 18
_QUALIFYING_SENTENCE = 28
"""In a long text, a longer sentence is taken to be a claim of its own, not a qualifier."""
_MOST_NOTES = 2
_LEADS_IN = re.compile(r"[:：?？]")


class _Break(IntEnum):
    """The kinds of break between two units, weakest first. Outer headings count above `HEADING`."""

    NONE = 0
    SENTENCE = 1
    ENTRY = 2
    LEAD_IN = 3
    LINE = 4
    PARAGRAPH = 5
    HEADING = 6


@dataclass(frozen=True, slots=True)
class OutlineNode:
    """A text, a section, a paragraph, a list, a table, or one entry or sentence of these."""

    units: range
    size: float
    qualifiers: tuple[int, ...]
    """Units outside the node that may qualify what it says."""
    parts: tuple["OutlineNode", ...]
    has_records: bool
    """True if it contains a table or `label: value` lines, whose entries do not qualify one another."""
    is_list: bool
    is_table: bool

    def around(self, unit: int) -> list[int]:
        """The units that must be shown together with this unit."""
        node = self
        while node.parts:
            node = node.parts[bisect_right(node.parts, unit, key=lambda part: part.units.start) - 1]
        return [*node.units, *node.qualifiers]


def outline(text: str, units: Sequence[Unit]) -> OutlineNode:
    return _Outliner(text, units).node(range(len(units)), ())


class _Outliner:
    def __init__(self, text: str, units: Sequence[Unit]) -> None:
        self.text, self.units = text, units
        self.sizes = [0.0, *accumulate(rough_tokens(text[unit.start : unit.end]) for unit in units)]
        self.records = [0, *accumulate(map(self._is_record, range(len(units))))]
        self.breaks: list[int] = [_Break.NONE, *map(self._break_before, range(1, len(units)))]
        for index in range(1, len(units) - 1):
            if self.breaks[index + 1] == _Break.NONE and self.breaks[index] == _Break.SENTENCE:
                self.breaks[index] = _Break.LEAD_IN

    def _is_record(self, index: int) -> bool:
        unit = self.units[index]
        if unit.kind != "sentence":
            return unit.kind == "row"
        # One such line is a note. A run of them is a record.
        first = self.units[unit.group]
        before = self.units[self.units[unit.group - 1].group] if unit.group else None
        return (
            before is not None
            and is_labelled(self.text, first)
            and is_labelled(self.text, before)
            and self.text[first.start - 2] != "\n"
        )

    def _break_before(self, index: int) -> int:
        before, unit = self.units[index - 1], self.units[index]
        between = self.text[before.end : unit.start]
        is_header = before.kind == "row" and before.group == index - 1
        if (before.kind == "heading" or is_header) and index - 1 in unit.needs:
            return _Break.NONE
        if index - 1 in unit.needs and (
            _LEADS_IN.match(self.text, before.end - 1) or (unit.kind != "sentence" and unit.group == index)
        ):
            return _Break.NONE
        if unit.kind == "heading" and not self._heads_rows(index):
            depth, above = 0, unit
            while above.needs:
                depth, above = depth + 1, self.units[above.needs[0]]
            return _Break.HEADING + max(8 - depth, 0)
        if unit.group != before.group:
            return _Break.PARAGRAPH if "\n\n" in between else _Break.LINE
        return _Break.ENTRY if "\n" in between and unit.kind != "sentence" else _Break.SENTENCE

    def _heads_rows(self, index: int) -> bool:
        return index + 1 < len(self.units) and self.units[index + 1].group == index

    def _size(self, span: range) -> float:
        return self.sizes[span.stop] - self.sizes[span.start]

    def _ends_in_record(self, span: range) -> bool:
        return self.records[span.stop] > self.records[span.stop - 1]

    def _is_list(self, span: range) -> bool:
        return self.units[span[-1]].kind in ("item", "step")

    def node(self, span: range, qualifiers: tuple[int, ...]) -> OutlineNode:
        size = self._size(span)
        strongest = max(self.breaks[span.start + 1 : span.stop], default=_Break.NONE)
        has_records = self.records[span.stop] > self.records[span.start]
        parts: tuple[OutlineNode, ...] = ()
        if strongest != _Break.NONE and (
            size > _NEVER_CUT or self.records[span.stop] - self.records[span.start] > 1
        ):
            starts = [index for index in span[1:] if self.breaks[index] == strongest]
            spans = [range(*ends) for ends in pairwise([span.start, *starts, span.stop])]
            parts = tuple(
                self.node(part, (*qualifiers, *self._qualifiers(spans, at, size, strongest)))
                for at, part in enumerate(spans)
            )
        is_list = strongest == _Break.ENTRY and self._is_list(span)
        return OutlineNode(
            span, size, qualifiers, parts, has_records, is_list, strongest == _Break.ENTRY and not is_list
        )

    def _qualifiers(self, spans: list[range], at: int, size: float, strongest: int) -> list[int]:
        """The units of a node's other parts that may qualify the part at `at`."""
        if strongest == _Break.ENTRY:
            return []
        note = _SHORT_SENTENCE if strongest == _Break.SENTENCE else _NOTE
        if size <= SHORT:
            found = [span for span in spans[at + 1 :] if not self._ends_in_record(span)]
            if self.sizes[-1] > SHORT:
                found = [
                    span for span in found if self._size(span) <= _QUALIFYING_SENTENCE or self._is_list(span)
                ]
        else:
            found = []
            for span in spans[at + 1 : at + 1 + _MOST_NOTES]:
                is_note = self._size(span) <= (SHORT if self._is_list(span) and not found else note)
                if not is_note or self._ends_in_record(span):
                    break
                found.append(span)
        if self._size(spans[-1]) <= note:
            found.append(spans[-1])
        if size <= SHORT and self._size(spans[0]) <= (note if strongest == _Break.SENTENCE else _NEVER_CUT):
            found.append(spans[0])
        return [index for span in found if span is not spans[at] for index in span]
