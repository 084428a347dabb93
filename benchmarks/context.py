"""How often a compiled prompt still holds what the answer needs, and what compiling costs.

python benchmarks/context.py FOLDER [--cost] [--plot FILE]    (the plot needs matplotlib)
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean, median
from time import process_time
from unittest.mock import patch

from context_data import SYSTEM, Case, cases, every_turn, text_of, whole_passages

from chatloom.context import Memory, tokens
from chatloom.context.text import analysis, terms
from chatloom.context.tokens import count_tokens

COLUMNS = [(suite, budget) for suite in ("slim", "carry", "history") for budget in (600, 300)]
COLUMNS += [("tool", 150)]
METHODS = {
    "Whole passages by BM25": whole_passages,
    "chatloom": lambda case, budget: text_of(case.compile(budget)),
}


def pass_rates(folder: Path) -> None:
    rows = defaultdict(lambda: defaultdict(list))
    for column in COLUMNS:
        suite, budget = column
        for case in cases(folder, suite):
            prompt, peer = text_of(case.compile(budget)), whole_passages(case, budget)
            rows["Whole passages by BM25"][column].append(100 * case.passes(peer, budget))
            for row in ("chatloom", case.lang):
                rows[row][column].append(100 * case.passes(prompt, budget))
            rows["mean tokens"][column].append(count_tokens(prompt))
            rows["mean tokens, whole passages"][column].append(count_tokens(peer))
    with patch.multiple(terms, _attributes=list, _keys=list, _terms=terms._terms.__wrapped__):
        for suite, budget in COLUMNS:
            passed = [case.passes(text_of(case.compile(budget)), budget) for case in cases(folder, suite)]
            rows["without the word tables"][suite, budget] = [100 * mean(passed)]
    print("| |", " | ".join(f"{suite} {budget}" for suite, budget in COLUMNS), "|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(f"{mean(cells[column]):.1f}" for column in COLUMNS), "|")
    for budget in (600, 300):
        fresh = [
            c.passes(text_of(c.compile(budget)), budget, "fresh") for c in cases(folder, "carry", "fresh")
        ]
        print(f"fresh at {budget}: {mean(fresh):.1%} of {len(fresh)}")


def milliseconds(work, *arguments) -> float:
    start = process_time()
    work(*arguments)
    return (process_time() - start) * 1000


def forget_texts() -> None:
    analysis.cache.clear()
    tokens._count_sentence.cache_clear()


def cost_beside_peer(folder: Path) -> None:
    """Each conversation starts with no text cached, and every one of its turns is compiled."""
    running, cold = [], []
    for case in every_turn(folder, "carry"):
        if len(case.turns) == 1:
            forget_texts()
        spent = milliseconds(case.compile, 600)
        if case.turn["needs"]:
            running.append((spent, milliseconds(whole_passages, case, 600)))
    for case in cases(folder, "carry"):
        forget_texts()
        restored = Case(case.conversation, case.lang, case.turns, Memory.from_json(case.memory.to_json()))
        cold.append((milliseconds(restored.compile, 600), milliseconds(whole_passages, case, 600)))
    for name, pairs in (("a compile", running), ("the first compile after a restart", cold)):
        ours, peer = map(mean, zip(*pairs, strict=True))
        print(f"carry, {name}: {ours:.1f} ms, {ours / peer:.2f} of the peer's {peer:.1f} ms")


def cost_by_length(folder: Path) -> None:
    """The same questions, asked of one conversation's first 30 turns and of its first 300."""
    turns = [case.turn for case in every_turn(folder, "carry")]
    memories = {30: Memory(), 300: Memory()}
    for length, memory in memories.items():
        for turn in turns[:length]:
            Case("", "", [turn], memory).remember()
    spent = defaultdict(list)
    for turn in turns[:30] * 5:
        for length, memory in memories.items():
            spent[length].append(milliseconds(Case("", "", [turn], memory).compile, 600))
    short, long = median(spent[30]), median(spent[300])
    print(f"turn 30: {short:.1f} ms; turn 300: {long:.1f} ms, {long / short:.2f} times as much")


def plot(folder: Path, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3), layout="constrained")
    budgets = (100, 150, 200, 300, 450, 600, 900, 1200)
    for axes, suite in zip(
        figure.subplots(1, 4, sharey=True), ("slim", "carry", "history", "tool"), strict=True
    ):
        for (name, method), colour in zip(METHODS.items(), ("grey", "tab:blue"), strict=True):
            results = defaultdict(list)
            for case in cases(folder, suite):
                for budget in budgets:
                    if count_tokens(f"{SYSTEM}\n{case.turn['query']}") < budget:
                        results[budget].append(100 * case.passes(method(case, budget), budget))
                    else:
                        results[budget].append(0)
            axes.plot(budgets, [mean(results[b]) for b in budgets], marker=".", color=colour, label=name)
        axes.set(title=suite, xlabel="budget in tokens", ylim=(-3, 103), xticks=(0, 300, 600, 900, 1200))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("pass rate, %")
    figure.axes[2].legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=110, metadata={"Software": None} if path.suffix == ".png" else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plot", type=Path, help="draw pass rate against budget, in place of the tables")
    parser.add_argument("--cost", action="store_true", help="measure only the cost")
    arguments = parser.parse_args()
    if arguments.plot:
        plot(arguments.folder, arguments.plot)
    else:
        if not arguments.cost:
            pass_rates(arguments.folder)
        cost_beside_peer(arguments.folder)
        cost_by_length(arguments.folder)
