"""Score texts by the query terms that they contain. Rare terms count for more."""

import math
from collections.abc import Callable, Sequence

from chatloom.context.text.terms import Term

_UNSEEN_TEXTS = 4


def term_shares(terms: Sequence[Term], frequencies: Sequence[int], text_count: int) -> list[float]:
    """Each term's share of the total weight, by inverse document frequency."""
    count, total, weights = text_count + _UNSEEN_TEXTS, 0.0, []
    for term, frequency in zip(terms, frequencies, strict=True):
        # A term that no text holds is likelier a filler, or a pair across two words, than a rare word.
        weights.append(term.weight * math.log(1 + count / (frequency + 1)) if frequency else term.weight)
        total += weights[-1]
    return [weight / total for weight in weights]


class Matches:
    def __init__(self, count: int, find: Callable[[Term], list[int]]) -> None:
        """`find` gives the positions, among `count` texts, of those that hold a term."""
        self._count, self._find = count, find
        self._found: dict[tuple[str, ...], list[int]] = {}

    def find_term(self, term: Term) -> list[int]:
        found = self._found.get(term.needles)
        if found is None:
            found = self._found[term.needles] = self._find(term)
        return found

    def weighed(self, terms: Sequence[Term]) -> list[tuple[float, list[int]]]:
        """For each term that occurs: its share of the total weight, and the positions of its texts."""
        found = [*map(self.find_term, terms)]
        shares = term_shares(terms, [*map(len, found)], self._count)
        return [(share, positions) for share, positions in zip(shares, found, strict=True) if positions]

    def scores(self, terms: Sequence[Term], *, shared: bool = False) -> list[float]:
        """The share of the terms' weight in each text. If `shared`, a term's texts split its weight."""
        scores = [0.0] * self._count
        for share, positions in self.weighed(terms) if terms else ():
            each = share / len(positions) if shared else share
            for index in positions:
                scores[index] += each
        return scores


def relative(scores: list[float]) -> list[float]:
    """Each score as a share of the best. The best of several poor ones stays well below 1."""
    if not any(scores):
        return scores
    best = max(scores) + 0.05
    return [score / best for score in scores]
