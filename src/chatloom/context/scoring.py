"""Turn features into probabilities, with the weights that `benchmarks/fit_ranking.py` fits."""

import math
from collections.abc import Sequence
from operator import mul

from chatloom.context.weights import WEIGHTS

Features = dict[str, float]
"""Values by name. Candidates that are scored together must list the same features in the same order."""

RIVALRY = "rivalry"
"""Key of the weight for competition: at 1 only one candidate is ever needed, at 0 they are independent."""
_MOST = 30.0
_HEDGE = 0.6


def probabilities(model: str, candidates: Sequence[Features], bonuses: Sequence[float] = ()) -> list[float]:
    """Each candidate's probability of being needed: a logistic regression, discounted by its competitors."""
    odds = [math.exp(min(score, _MOST)) for score in _scores(model, candidates, bonuses)]
    total, rivalry = sum(odds), WEIGHTS[model].get(RIVALRY, 0)
    return [own / (own + (1 + max(total - own, 0)) ** rivalry) for own in odds]


def packing_value(probability: float) -> float:
    """The value to pack by. It is flattened, since the fit is less reliable in unfamiliar domains."""
    return math.pow(probability, _HEDGE)


def shares(model: str, parts: Sequence[Features], bonuses: Sequence[float] = ()) -> list[float]:
    """Divide a text's or a result's probability among its parts, by a softmax."""
    scores = _scores(model, parts, bonuses)
    best = max(scores, default=0)
    odds = [math.exp(score - best) for score in scores]
    total = sum(odds)
    return [own / total for own in odds]


def _scores(model: str, candidates: Sequence[Features], bonuses: Sequence[float]) -> list[float]:
    if not candidates:
        return []
    weight = WEIGHTS[model].get
    weights = [weight(name, 0.0) for name in candidates[0]]
    scores = [sum(map(mul, weights, row.values())) for row in candidates]
    return [score + bonus for score, bonus in zip(scores, bonuses, strict=True)] if bonuses else scores
