"""How much of a query each of some texts holds. A term that few of them hold counts for more."""

import math
from collections.abc import Sequence

from chatloom.context.text.terms import Term, holders

_UNSEEN_TEXTS = 4


class Matches:
    def __init__(self, folded: Sequence[str], texts: Sequence[str] = ()) -> None:
        """`texts` are the originals, in which the shapes of attributes' values are looked for."""
        self._folded, self._texts = folded, texts
        self._everything = "\n".join(folded)
        self._found: dict[tuple[str, ...], list[int]] = {}

    def holders(self, term: Term) -> list[int]:
        if term.needles not in self._found:
            is_absent = not term.is_attribute and term.needles[0] not in self._everything
            self._found[term.needles] = [] if is_absent else holders(term, self._folded, self._texts)
        return self._found[term.needles]

    def weight(self, term: Term) -> float:
        """A term that no text holds is likelier a filler or a pair across two words than a rare word."""
        count = len(self.holders(term))
        return term.weight * (math.log(1 + (len(self._folded) + _UNSEEN_TEXTS) / (count + 1)) if count else 1)

    def total(self, terms: Sequence[Term]) -> float:
        return sum(map(self.weight, terms)) or 1

    def scores(self, terms: Sequence[Term], *, shared: bool = False) -> list[float]:
        """The share of the terms' weight that each text holds. If `shared`, a term's holders divide it."""
        scores, total = [0.0] * len(self._folded), self.total(terms)
        for term in terms:
            if holding := self.holders(term):
                share = self.weight(term) / total / (len(holding) if shared else 1)
                for index in holding:
                    scores[index] += share
        return scores


def relative(scores: Sequence[float]) -> list[float]:
    """Each score as a share of the best. The best of several poor ones stays well below 1."""
    best = max(scores, default=0) + 0.05
    return [score / best for score in scores]
