"""Clean, split and fold a text once, however many turns and conversations use it."""

import math
import re
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from chatloom.context.lazy import lazy
from chatloom.context.text.clean import clean
from chatloom.context.text.index import Index
from chatloom.context.text.outline import OutlineNode, outline
from chatloom.context.text.signature import UNFILTERED, Searchable, searchable
from chatloom.context.text.split import Unit, is_labelled, split
from chatloom.context.text.terms import Term, find_term, fold, keys
from chatloom.context.tokens import rough_tokens

_CACHED_BYTES = 128_000_000
_BYTES_FOR_A_TEXT, _BYTES_FOR_A_LETTER, _BYTES_FOR_A_WIDE_CHARACTER = 2000, 16, 24
_WINDOW = 8
"""A long text is indexed in windows of this many units."""
LONG = 12 * _WINDOW
_OPENING = 400
_CACHED_TERMS = 32
_USUAL_SENTENCE = 25
_DIGIT = re.compile(r"\d")
_FOLDED_FILLERS = (" the ", " also ", " veri ", " pleas ", *"的了也请")


class UnitTraits(NamedTuple):
    """What ranking and packing need to know of a unit, whatever the query."""

    text: str
    """With the space that will precede it, so that its token count is right."""
    size: float
    """In rough tokens."""
    fingerprint: str
    """Its stems without fillers. Units that differ in this are not duplicates."""
    is_entry: bool
    """It is a row, an item, a step or a `label: value` line."""
    has_digit: bool
    log_length: float
    """Relative to a usual sentence."""


class UnitSearch:
    """Finds terms in some units of one text, and caches the results."""

    def __init__(self, texts: list[str], folded: list[str], signature: int) -> None:
        self.texts, self._folded, self.signature = texts, folded, signature
        self.joined = "".join(folded)
        self._found: dict[tuple[str, ...], Sequence[int]] = {}

    def find_term(self, term: Term) -> Sequence[int]:
        found = self._found.get(term.needles)
        if found is None:
            if len(self._found) >= _CACHED_TERMS:
                self._found.clear()
            found = self._found[term.needles] = tuple(find_term(term, self._folded, self.texts))
        return found


class Analysis:
    """A text split into units. Each attribute is computed on first use."""

    def __init__(self, original: str, verbatim: bool) -> None:
        self._original, self._verbatim = original, verbatim
        self._folded: dict[int, str] = {}
        self._traits: dict[int, UnitTraits] = {}

    @lazy
    def text(self) -> str:
        return self._original if self._verbatim else clean(self._original)

    @lazy
    def units(self) -> list[Unit]:
        return split(self.text)

    @lazy
    def whole(self) -> str:
        """The whole original text, folded."""
        return fold(self._original)

    @lazy
    def searchable(self) -> Searchable:
        return searchable(self.whole)

    @lazy
    def size(self) -> float:
        """In rough tokens."""
        return rough_tokens(self.text)

    @lazy
    def has_media(self) -> bool:
        return "/" in self.text and any(unit.kind == "media" for unit in self.units)

    @lazy
    def outline(self) -> OutlineNode:
        return outline(self.text, self.units)

    @lazy
    def opening_keys(self) -> set[str]:
        """The words at its start. Texts that share many are of one kind, such as two product pages."""
        return {key for key in keys(self.whole[:_OPENING]) if len(key) > 1}

    def unit_text(self, index: int) -> str:
        unit = self.units[index]
        return self.text[unit.start : unit.end]

    def search_in(self, indices: Sequence[int]) -> UnitSearch:
        return self._search_in_all if len(indices) == len(self.units) else self._new_search(indices)

    @lazy
    def _search_in_all(self) -> UnitSearch:
        return self._new_search(range(len(self.units)))

    def _new_search(self, indices: Sequence[int]) -> UnitSearch:
        # Cleaning may join words, so the original's signature serves only if nothing was cleaned.
        is_clean = not self._verbatim and self.text == self._original.strip()
        signature = self.searchable[1] if is_clean else UNFILTERED
        return UnitSearch([*map(self.unit_text, indices)], [*map(self.folded, indices)], signature)

    def traits(self, index: int) -> UnitTraits:
        if found := self._traits.get(index):
            return found
        unit, text, stems = self.units[index], self.unit_text(index), self.folded(index)
        for filler in _FOLDED_FILLERS:  # several times faster than a pattern
            stems = stems.replace(filler, " ")
        spaced = f" {text}" if unit.kind == "sentence" and text[0].isascii() else text
        found = self._traits[index] = UnitTraits(
            spaced,
            rough_tokens(spaced),
            stems.replace(" ", ""),
            unit.kind in ("row", "item", "step") or is_labelled(self.text, unit),
            _DIGIT.search(text) is not None,
            math.log(rough_tokens(text) / _USUAL_SENTENCE),
        )
        return found

    def folded(self, index: int) -> str:
        if index not in self._folded:
            self._folded[index] = fold(self.unit_text(index))
        return self._folded[index]

    @lazy
    def _windows(self) -> Index:
        index = Index(hits_per_term=len(self.units) // _WINDOW + 1)
        for number, first in enumerate(range(0, len(self.units), _WINDOW)):
            units = self.units[first : first + _WINDOW]
            above = "".join(self.folded(need) for need in {*units[0].needs, units[0].group} - {first})
            index.put(number, (above + fold(self.text[units[0].start : units[-1].end]), UNFILTERED))
        return index

    def candidates(self, questions: Iterable[Sequence[Term]], limit: int) -> Sequence[int]:
        """The units worth scoring: all of a short text, or else those near the terms and an even sample."""
        count = len(self.units)
        if count <= max(limit, LONG):
            return range(count)
        chosen = set(range(0, count, 4 * count // limit + 1))
        for terms in questions:
            for window in self._windows.search(terms, limit // _WINDOW, lambda _: True):
                chosen.update(range(window * _WINDOW, min((window + 1) * _WINDOW + 2, count)))
        waiting = list(chosen)
        while waiting:
            unit = self.units[waiting.pop()]
            needs = {*unit.needs, unit.group} - chosen
            chosen |= needs
            waiting += needs
        return sorted(chosen)


class _Cache:
    """The analyses used last, up to a total size. Threads share it, and only a miss takes the lock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._analyses: OrderedDict[tuple[str, bool], Analysis] = OrderedDict()
        self._size = 0

    def analyse(self, text: str, verbatim: bool = False) -> Analysis:
        key = text, verbatim
        try:
            self._analyses.move_to_end(key)
            return self._analyses[key]
        except KeyError:
            return self._add(key)

    def _add(self, key: tuple[str, bool]) -> Analysis:
        text, verbatim = key
        with self._lock:
            analysis = self._analyses.get(key)
            if analysis is None:
                analysis = self._analyses[key] = Analysis(text, verbatim)
                self._size += _estimated_bytes(text)
            while self._size > _CACHED_BYTES and len(self._analyses) > 1:
                self._size -= _estimated_bytes(self._analyses.popitem(last=False)[0][0])
            return analysis

    def clear(self) -> None:
        with self._lock:
            self._analyses.clear()
            self._size = 0


def _estimated_bytes(text: str) -> int:
    return _BYTES_FOR_A_TEXT + len(text) * (
        _BYTES_FOR_A_LETTER if text.isascii() else _BYTES_FOR_A_WIDE_CHARACTER
    )


cache = _Cache()
analyse = cache.analyse
