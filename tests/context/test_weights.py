"""The fitted weights and the features that the code works out must be the same set."""

from collections import defaultdict
from importlib import import_module
from pathlib import Path

from chatloom.context.scoring import RIVALRY
from chatloom.context.weights import WEIGHTS


def test_every_feature_has_a_weight_and_every_weight_a_feature(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    talks = import_module("context_follow_ups").talks()[::6]
    talks += (turns for *_, turns in import_module("context_support").talks("tuning"))
    features = defaultdict(set)
    for model, examples in import_module("ranking_examples").examples_of(talks, list(WEIGHTS)).items():
        features[model].update(name for example in examples for row in example.candidates for name in row)
        # Scoring takes the order of the weights from the first candidate.
        assert len({tuple(row) for example in examples for row in example.candidates}) == 1
    assert features == {model: set(weights) - {RIVALRY} for model, weights in WEIGHTS.items()}
