"""Clean, split and fold a text once, however many turns and conversations use it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from chatloom.context.text.clean import clean
from chatloom.context.text.index import Index
from chatloom.context.text.outline import OutlineNode, outline
from chatloom.context.text.split import Unit, split
from chatloom.context.text.terms import Term, fold, keys

_CACHED_CHARACTERS = 8_000_000
_WINDOW = 8
"""A long text is searched in windows of so many units."""
LONG = 12 * _WINDOW
_OPENING = 400


_T = TypeVar("_T")


class _Once(Generic[_T]):
    """`cached_property` without Python 3.11's lock, with which one long document would hold up all texts."""

    def __init__(self, compute: Callable[["Analysis"], _T]) -> None:
        self._compute = compute

    def __get__(self, analysis: "Analysis", _: type) -> _T:
        value = analysis.__dict__[self._compute.__name__] = self._compute(analysis)
        return value


class Analysis:
    """A text as units. Each part is worked out when it is first asked for."""

    def __init__(self, original: str, verbatim: bool) -> None:
        self._original, self._verbatim = original, verbatim
        self._folded: dict[int, str] = {}

    @_Once
    def text(self) -> str:
        return self._original if self._verbatim else clean(self._original)

    @_Once
    def units(self) -> list[Unit]:
        return split(self.text)

    @_Once
    def whole(self) -> str:
        """All of it, folded."""
        return fold(self._original)

    @_Once
    def outline(self) -> OutlineNode:
        return outline(self.text, self.units)

    @_Once
    def opening_keys(self) -> set[str]:
        """The words of its start, by which two texts are seen to be of one kind."""
        return {key for key in keys(self.whole[:_OPENING]) if len(key) > 1}

    def unit_text(self, index: int) -> str:
        unit = self.units[index]
        return self.text[unit.start : unit.end]

    @_Once
    def _texts(self) -> list[str]:
        return [self.text[unit.start : unit.end] for unit in self.units]

    @_Once
    def _all_folded(self) -> list[str]:
        return [*map(self.folded, range(len(self.units)))]

    def unit_texts(self, indices: Sequence[int]) -> list[str]:
        return self._texts if len(indices) == len(self.units) else [*map(self.unit_text, indices)]

    def all_folded(self, indices: Sequence[int]) -> list[str]:
        return self._all_folded if len(indices) == len(self.units) else [*map(self.folded, indices)]

    def folded(self, index: int) -> str:
        if index not in self._folded:
            self._folded[index] = fold(self.unit_text(index))
        return self._folded[index]

    @_Once
    def _windows(self) -> Index:
        index = Index(hits_per_term=len(self.units) // _WINDOW + 1)
        for number, first in enumerate(range(0, len(self.units), _WINDOW)):
            units = self.units[first : first + _WINDOW]
            above = "".join(self.folded(need) for need in {*units[0].needs, units[0].group} - {first})
            index.put(number, above + fold(self.text[units[0].start : units[-1].end]))
        return index

    def candidates(self, questions: Iterable[Sequence[Term]], limit: int) -> Sequence[int]:
        """The units worth scoring: all, or else those near the terms and a spread of the others."""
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
    """The analyses used last, up to a total length. It is shared by threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._analyses: OrderedDict[tuple[str, bool], Analysis] = OrderedDict()
        self._size = 0

    def analyse(self, text: str, verbatim: bool = False) -> Analysis:
        key = text, verbatim
        with self._lock:
            if key not in self._analyses:
                self._analyses[key] = Analysis(text, verbatim)
                self._size += _weight(text)
            self._analyses.move_to_end(key)
            while self._size > _CACHED_CHARACTERS and len(self._analyses) > 1:
                self._size -= _weight(self._analyses.popitem(last=False)[0][0])
            return self._analyses[key]

    def clear(self) -> None:
        with self._lock:
            self._analyses.clear()
            self._size = 0


def _weight(text: str) -> int:
    return len(text) + 200


cache = _Cache()
analyse = cache.analyse
