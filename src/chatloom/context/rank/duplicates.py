"""Merge repeated sentences, but never two that could be saying different things."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from chatloom.context.pack.pieces import LIKELY_ENOUGH, Piece
from chatloom.context.rank.evidence import Evidence
from chatloom.context.text.names import names_title

_FILLER = re.compile(r"\b(?:the|also|very|please)\b|[的了也请]")
# Punctuation inside numbers, signs, currencies and symbols are kept, since they change the meaning.
_PUNCTUATION = re.compile(r"""[.,;:、。](?!\d)|(?<!\d)[,、。]|[!"'“”‘’「」*`]|(?<!\d)\s|\s(?!\d)""")
_STANDS_ALONE = 90  # bytes
_MOST_COMPARED = 8


class _Place(NamedTuple):
    evidence: Evidence
    unit: int

    @property
    def piece(self) -> Piece:
        return self.evidence.pieces[self.unit]

    def beside(self, step: int) -> Piece | None:
        return self.evidence.pieces.get(self.unit + step)

    def above(self) -> list[str]:
        analysis = self.evidence.analysis
        return [analysis.folded(need) for need in analysis.units[self.unit].needs]


class _Originals(dict[Piece, Piece]):
    """Maps each duplicate piece to the piece that it repeats."""

    def of(self, piece: Piece) -> Piece:
        while piece in self:
            piece = self[piece]
        return piece

    def link(self, duplicate: Piece, original: Piece) -> None:
        if duplicate not in self and self.of(original) is not duplicate:
            self[duplicate] = original


def _fingerprints(passages: Sequence[Evidence]) -> dict[Evidence, list[str]]:
    """Of each scored unit of the passages that may be sent. Only units that share one are compared."""
    return {
        evidence: [traits.fingerprint for traits in map(evidence.analysis.traits, evidence.cuttable.scored)]
        for evidence in passages
        if evidence.is_new or evidence.cuttable.probability >= LIKELY_ENOUGH
    }


def may_hold_copies(passages: Sequence[Evidence]) -> bool:
    found = _fingerprints(passages)
    return len({tuple(fingerprints) for fingerprints in found.values()}) < len(found)


def link_duplicates(passages: Sequence[Evidence], folded_query: str, whole: bool) -> None:
    """Mark the passages that are copies, and point each repeated piece to its original."""
    originals = _Originals()
    copies: dict[tuple[str, ...], Evidence] = {}
    seen: dict[str, list[_Place]] = {}
    found = _fingerprints(passages)
    counts = Counter(chain.from_iterable(found.values()))
    for evidence, fingerprints in found.items():
        first = copies.setdefault((evidence.owner.source, *fingerprints), evidence)
        if first is not evidence and _is_copy(first, evidence, folded_query):
            evidence.is_copy = True
            first.cuttable.probability = max(first.cuttable.probability, evidence.cuttable.probability)
            for copy, original in zip(evidence.pieces.values(), first.pieces.values(), strict=True):
                original.value = max(original.value, copy.value)
        elif not whole:
            units = zip(evidence.cuttable.scored, fingerprints, strict=True)
            if repeated := {index: key for index, key in units if counts[key] > 1}:
                _link_units(evidence, repeated, seen, originals)
    for duplicate in originals:
        duplicate.original = original = originals.of(duplicate)
        original.value = max(original.value, duplicate.value)


def _link_units(
    evidence: Evidence, repeated: dict[int, str], seen: dict[str, list[_Place]], originals: _Originals
) -> None:
    units = evidence.analysis.units
    needed = {need for index in evidence.pieces for need in units[index].needs}
    for index, key in repeated.items():
        # A heading or lead-in stays with the units that need it.
        if index in needed and units[index].kind != "sentence":
            continue
        place, earlier = _Place(evidence, index), seen.setdefault(key, [])
        if same := next((other for other in earlier if _is_same(other, place, originals)), None):
            originals.link(place.piece, same.piece)
            for fragment, full in _fragments(same, place):
                originals.link(fragment, full)
                fragment.is_fragment = fragment in originals
        elif len(earlier) < _MOST_COMPARED:
            earlier.append(place)


def _wording(text: str) -> str:
    return _PUNCTUATION.sub("", _FILLER.sub("", unicodedata.normalize("NFKC", text).casefold()))


def _worded_alike(first: Piece, second: Piece) -> bool:
    return first.text == second.text or _wording(first.text) == _wording(second.text)


def _is_copy(first: Evidence, second: Evidence, folded_query: str) -> bool:
    if not all(map(_worded_alike, first.pieces.values(), second.pieces.values())):
        return False
    titles = first.passage.title, second.passage.title
    if titles[0] == titles[1] or any(
        not title or names_title(first.analysis.whole, title) for title in titles
    ):
        return True
    # Under two titles, the same words may be said of two things.
    return len(first.analysis.text.encode()) > _STANDS_ALONE and not names_title(folded_query, titles[1])


def _is_same(earlier: _Place, later: _Place, originals: _Originals) -> bool:
    """Whether two units say the same, and of the same thing."""
    first, second = earlier.evidence, later.evidence
    if first.owner.source != second.owner.source or not _worded_alike(earlier.piece, later.piece):
        return False
    if first.passage.title != second.passage.title:
        folded = first.analysis.folded(earlier.unit)
        return any(names_title(folded, evidence.passage.title) for evidence in (first, second))
    above = earlier.above(), later.above()
    if all(above) and above[0] != above[1]:
        return False
    if first is second:
        unit = first.analysis.units[later.unit]
        return unit.kind == "sentence" and unit.group == first.analysis.units[earlier.unit].group
    before = earlier.beside(-1), later.beside(-1)
    if not before[0] or not before[1]:  # where chunks overlap, one of them starts
        return True
    return (
        originals.of(before[0]) is originals.of(before[1])
        or any(fragment in before for fragment, _ in _fragments(earlier, later))
        or (len(later.piece.text.encode()) > _STANDS_ALONE and not any(above))
    )


def _fragments(earlier: _Place, later: _Place) -> Iterator[tuple[Piece, Piece]]:
    """Next to a shared sentence, each fragment that a chunk's edge cut off, with its whole sentence."""
    for cut, uncut in ((earlier, later), (later, earlier)):
        for step, is_fragment in ((-1, _is_end_of), (1, _is_start_of)):
            fragment, full = cut.beside(step), uncut.beside(step)
            if (
                fragment
                and full
                and not cut.beside(2 * step)
                and is_fragment(fragment.text.strip(), full.text.strip())
            ):
                yield fragment, full


def _is_end_of(fragment: str, full: str) -> bool:
    """A fragment that could be a sentence itself does not count: it may be the other without its "not"."""
    lost = full.removesuffix(fragment)
    return "" != lost != full and (lost[-1] in "，、；" or (fragment[:1].islower() and full[0].isupper()))


def _is_start_of(fragment: str, full: str) -> bool:
    return (
        fragment != full
        and full.startswith(fragment)
        and full[-1] in ".。!！"
        and not fragment[-1:].isdigit()
    )
