"""The pass rates of benchmarks/context_support.py must not fall."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("half", "budget", "most_misses"),
    [("tuning", 200, 8), ("tuning", 300, 2), ("held_out", 200, 10), ("held_out", 300, 4)],
)
def test_support_conversations(monkeypatch, half, budget, most_misses):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    suite = import_module("context_support")
    passed = [case.passes(suite.text_of(case.compile(budget)), budget) for case in suite.scored(half)]
    assert len(passed) > 50
    assert passed.count(False) <= most_misses
