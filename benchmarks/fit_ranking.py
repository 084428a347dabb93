"""Fit the ranking's weights, or check how they hold on suites that they were not fitted on. It needs numpy.

python benchmarks/fit_ranking.py DATA            writes src/chatloom/context/weights.py
python benchmarks/fit_ranking.py DATA --check    leaves out each family of suites in turn, and scores it

DATA holds `real-bench`, `context-bench` and `app-bench`, which are not shipped: see docs/compiler-figures.md.
The app `campus` and the half `held_out` are never fitted on.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

import context_follow_ups
import context_support
from apps import lines_of
from context_data import missing, text_of
from ranking_examples import Conversations, Example, app_conversations, cases_of, examples_of
from ranking_regression import fit

from chatloom.context import weights

HERE = Path(__file__).parent
_FULL_SUITE = 150
"""A larger suite counts as if it had so many examples."""
_IMPORTANCE = {"shop": 2.5, "hotel": 2.5, "bank": 2.5, "follow-ups": 2}
"""These are most like the apps that people run."""
_FAMILIES = [("dialogue", "travel"), ("slim", "carry")]
"""Suites made from the same source are left out together."""
_BUDGETS = {"slim": 300, "carry": 300, "history": 300, "tool": 150, "tuning": 200, "follow-ups": 260}
_BUDGETS |= {"hotel": 300, "bank": 300}


def load(data: Path) -> dict[str, Conversations]:
    files = [*sorted(data.glob("real-bench/*.jsonl")), *sorted(data.glob("context-bench/*.jsonl"))]
    if not files:
        raise SystemExit(f"{data} holds neither real-bench nor context-bench.")
    suites = {path.stem: [talk["turns"] for talk in lines_of(path)] for path in files}
    apps = [HERE / "shop", HERE / "hotel", HERE / "bank", data / "app-bench/travel"]
    suites |= {folder.name: app_conversations(folder) for folder in apps}
    tuning = [turns for _, _, turns in context_support.talks("tuning")]
    return suites | {"tuning": tuning, "follow-ups": context_follow_ups.talks()}


def fit_all(suites: dict[str, Conversations]) -> None:
    """Sets the weights in place. Each stage's probabilities are features of the next, so order matters."""
    for models in (["subject"], ["passage", "unit", "field"], ["result", "message"]):
        fit_models({name: examples_of(talks, models) for name, talks in suites.items()}, models)


def fit_models(examples: dict[str, dict[str, list[Example]]], models: list[str]) -> None:
    for model in models:
        pooled, importance = [], []
        for name, found in examples.items():
            own = found[model]
            pooled += own
            importance += [_IMPORTANCE.get(name, 1) * min(_FULL_SUITE / len(own), 1) for _ in own]
        weights.WEIGHTS[model] = fit(model, pooled, importance)


def pass_rate(name: str, talks: Conversations) -> float:
    budget = _BUDGETS.get(name, 600)
    return 100 * mean(
        not missing(case, text_of(case.compile(budget))) for case in cases_of(talks) if case.turn["needs"]
    )


def check(suites: dict[str, Conversations]) -> None:
    """Every model is fitted anew, on examples whose features were worked out with the shipped weights."""
    models = list(weights.WEIGHTS)
    examples = {name: examples_of(talks, models) for name, talks in suites.items()}
    fitted = {name: pass_rate(name, talks) for name, talks in suites.items()}
    print("| Suite | Budget | Fitted on it | Left out |\n|---|---|---|---|")
    for family in dict.fromkeys(next((f for f in _FAMILIES if name in f), (name,)) for name in suites):
        fit_models({name: found for name, found in examples.items() if name not in family}, models)
        for name in family:
            left_out = pass_rate(name, suites[name])
            print(f"| {name} | {_BUDGETS.get(name, 600)} | {fitted[name]:.1f} | {left_out:.1f} |", flush=True)


def write() -> None:
    table = json.dumps(weights.WEIGHTS, indent=4).replace("\n    }", ",\n    }").replace("}\n}", "},\n}")
    Path(weights.__file__).write_text(
        '"""The log-odds of features, by model. `benchmarks/fit_ranking.py` writes this file."""\n\n'
        f"WEIGHTS: dict[str, dict[str, float]] = {table}\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--check", action="store_true")
    given = parser.parse_args()
    if given.check:
        check(load(given.data))
    else:
        fit_all(load(given.data))
        write()
