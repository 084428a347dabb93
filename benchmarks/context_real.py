"""How often a prompt holds all that the answer needs, when people wrote the question.

python benchmarks/context_real.py FOLDER [BUDGET ...]

The format is that of context_data.py, and docs/compiler-figures.md says where the suites come from.
"""

import argparse
from pathlib import Path
from statistics import mean

from context_data import SYSTEM, Case, cases, missing, text_of

from chatloom.context.tokens import count_tokens


def fewer_passages(case: Case, budget: int) -> str:
    """What a user would do by hand: the last exchange, then whole passages in the retriever's order."""
    texts = [SYSTEM]
    last = [f"{turn['query']}\n{turn['answer']}" for turn in case.turns[-2:-1]]
    for text in last + [passage.text for passage in case.passages]:
        if sum(map(count_tokens, [*texts, text, case.turn["query"]])) <= budget:
            texts.append(text)
    return "\n".join([*texts, case.turn["query"]])


def main(folder: Path, budgets: list[int]) -> None:
    suites = [path.stem for path in sorted(folder.glob("*.jsonl"))]
    methods = {"Fewer whole passages": fewer_passages, "chatloom": lambda c, b: text_of(c.compile(b))}
    print("| All needs kept, % |", " | ".join(suites), "| Mean |")
    for budget in budgets:
        for name, method in methods.items():
            rates = [
                100 * mean(not missing(case, method(case, budget)) for case in cases(folder, suite))
                for suite in suites
            ]
            print(f"| {name}, {budget} |", " | ".join(f"{r:.1f}" for r in [*rates, mean(rates)]), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("budgets", type=int, nargs="*", default=[600, 1200])
    given = parser.parse_args()
    main(given.folder, given.budgets)
