"""Find the few texts worth scoring among many, at a cost that does not grow with their number."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from chatloom.context.text.signature import Searchable, mask_of
from chatloom.context.text.terms import Term, keys

_FEW = 256
"""Up to this many texts, scanning is cheaper than indexing."""
_BUCKETS = 2**14 - 1
_NEAR_BEST = 0.45


class Index:
    """An inverted index: for each hash of a key, a bitmap of the texts that contain it.

    Every hit is checked against the text, so results do not depend on how strings hash.
    """

    def __init__(self, hits_per_term: int) -> None:
        self._hits_per_term = hits_per_term
        self._texts: dict[int, Searchable] = {}
        self._bits: defaultdict[int, int] = defaultdict(int)

    def put(self, number: int, text: Searchable) -> None:
        """Add a text under a higher number than the last, or replace one."""
        self._texts[number] = text
        if len(self._texts) > _FEW:
            bits = self._bits
            for waiting in list(self._texts) if len(self._texts) == _FEW + 1 else [number]:
                bit = 1 << waiting
                for key in keys(self._texts[waiting][0]):
                    bits[hash(key) & _BUCKETS] |= bit

    def search(self, terms: Iterable[Term], limit: int, usable: Callable[[int], bool]) -> list[int]:
        """The best texts by their rare terms. For a common term, only the newest texts count."""
        keyed = [term for term in terms if term.is_key]
        if not self._texts or not keyed:
            return []
        scores: defaultdict[int, float] = defaultdict(float)
        # Single characters are common and say little, so only a short query uses them.
        longer = [term for term in keyed if len(term.needles[0]) > 1]
        for term in longer if len(longer) > 4 else keyed:
            hits = list(islice(filter(usable, self._find_term(term.needles[0])), self._hits_per_term))
            weight = term.weight * math.log(2 * self._hits_per_term / (len(hits) or 1))
            for number in hits:
                scores[number] += weight
        best = sorted(zip(scores.values(), scores, strict=True), reverse=True)[:limit]
        return [number for score, number in best if score >= _NEAR_BEST * best[0][0]]

    def _find_term(self, needle: str) -> Iterator[int]:
        if not self._bits:
            mask, texts = mask_of(needle), reversed(self._texts.items())
            yield from (number for number, (text, signature) in texts if signature & mask and needle in text)
        bits = self._bits.get(hash(needle.strip()) & _BUCKETS, 0)
        while bits:
            number = bits.bit_length() - 1
            bits ^= 1 << number
            if needle in self._texts[number][0]:
                yield number
