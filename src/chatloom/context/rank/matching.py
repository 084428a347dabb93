"""How much of a query each of some texts holds. A term that few of them hold counts for more."""

import math
from collections.abc import Sequence

from chatloom.context.text.terms import Term, holders

_UNSEEN_TEXTS = 4


Weighed = list[tuple[Term, float, list[int]]]
"""The terms that some text holds: each with its share of all the terms' weight, and its holders."""


class Matches:
    def __init__(self, folded: Sequence[str], texts: Sequence[str] = ()) -> None:
        """`texts` are the originals, in which the shapes of attributes' values are looked for."""
        self._folded, self._texts = folded, texts
        self._everything = "\n".join(folded)
        self._found: dict[tuple[str, ...], list[int]] = {}

    def weighed(self, terms: Sequence[Term]) -> Weighed:
        found, total, count = [], 0.0, len(self._folded) + _UNSEEN_TEXTS
        for term in terms if self._folded else ():
            needles = term.needles
            holding = self._found.get(needles)
            if holding is None:
                is_absent = len(needles) == 1 and needles[0] not in self._everything
                holding = self._found[needles] = [] if is_absent else holders(term, self._folded, self._texts)
            # A term that no text holds is likelier a filler, or a pair across two words, than a rare word.
            weight = term.weight * math.log(1 + count / (len(holding) + 1)) if holding else term.weight
            total += weight
            if holding:
                found.append((term, weight, holding))
        return [(term, weight / total, holding) for term, weight, holding in found]

    def scores(self, terms: Sequence[Term], *, shared: bool = False) -> list[float]:
        """The share of the terms' weight that each text holds. If `shared`, a term's holders divide it."""
        scores = [0.0] * len(self._folded)
        for _, share, holding in self.weighed(terms):
            each = share / len(holding) if shared else share
            for index in holding:
                scores[index] += each
        return scores


def relative(scores: Sequence[float]) -> list[float]:
    """Each score as a share of the best. The best of several poor ones stays well below 1."""
    best = max(scores, default=0) + 0.05
    return [score / best for score in scores]
