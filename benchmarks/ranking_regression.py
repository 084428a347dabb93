"""Fit the weights of `chatloom.context.scoring`, by Newton's method."""

from collections.abc import Sequence

import numpy as np
from ranking_examples import Example

from chatloom.context.scoring import RIVALRY

_SHRINKAGE = 0.5
"""The penalty on squared weights, against one example's log-likelihood."""
_STEPS = 30
_SHARES = ("unit", "field")
_RIVALS = ("subject", "passage")
_EITHER_WAY = {"bias", "entry", "length", "answer", "any_evidence", "beside_data", "last_answer"}
_AGAINST = {
    "behind_a_sibling",
    "empty_or_repeated",
    "evidence",
    "heading",
    "new_name",
    "new_words",
    "other_language",
    "reworks",
    "unlikely_subject",
}


def _direction(name: str) -> int:
    """Each feature may only count the way it was meant to. Any other sign would be a quirk of one suite."""
    return 0 if name in _EITHER_WAY else -1 if name in _AGAINST or "_but_" in name else 1


def fit(model: str, examples: Sequence[Example], importance: Sequence[float]) -> dict[str, float]:
    is_softmax, rivalry = model in _SHARES, model in _RIVALS
    names = sorted({name for example in examples for row in example.candidates for name in row})
    features = np.array([[row.get(n, 0) for n in names] for e in examples for row in e.candidates], float)
    sizes = np.array([len(example.candidates) for example in examples])
    starts = np.cumsum(sizes) - sizes
    needs = [np.add(need, start) for e, start in zip(examples, starts, strict=True) for need in e.needs]
    holders = np.concatenate(needs)
    need_of = np.repeat(np.arange(len(needs)), [len(need) for need in needs])
    row_weights = np.repeat(importance, sizes)

    def over_example(values: np.ndarray) -> np.ndarray:
        return np.repeat(np.add.reduceat(values, starts), sizes, axis=0)

    weights = np.zeros(len(names) + (not is_softmax))
    lowest = np.array([0 if _direction(name) > 0 else -np.inf for name in names] + [0] * (not is_softmax))
    highest = np.array(
        [0 if _direction(name) < 0 else np.inf for name in names] + [rivalry] * (not is_softmax)
    )
    for _ in range(_STEPS):
        scores = features @ weights[: len(names)]
        odds = np.exp(np.minimum(scores, 30))
        weighted = odds[:, None] * features
        if is_softmax:
            probabilities = odds / over_example(odds)
            slopes, spread = features - over_example(weighted) / over_example(odds)[:, None], probabilities
        else:
            rivals = 1 + np.maximum(over_example(odds) - odds, 0)
            probabilities = odds / (odds + rivals ** weights[-1])
            slopes = features - weights[-1] * (over_example(weighted) - weighted) / rivals[:, None]
            slopes, spread = np.column_stack([slopes, -np.log(rivals)]), probabilities * (1 - probabilities)
        # Where several candidates hold a need, it is credited to them by their present probabilities.
        labels = np.zeros(len(features))
        np.maximum.at(
            labels, holders, probabilities[holders] / np.bincount(need_of, probabilities[holders])[need_of]
        )
        if is_softmax:
            labels /= over_example(labels)
        gradient = slopes.T @ (row_weights * (labels - probabilities)) - _SHRINKAGE * weights
        curvature = slopes.T @ ((row_weights * spread)[:, None] * slopes) + _SHRINKAGE * np.eye(len(weights))
        free = ~(((weights <= lowest) & (gradient < 0)) | ((weights >= highest) & (gradient > 0)))
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        weights = np.clip(weights + step / max(1, np.abs(step).max()), lowest, highest)
    return {name: round(float(weight), 2) for name, weight in zip([*names, RIVALRY], weights, strict=False)}
