"""Pass rates on short support conversations, typed as customers type. A model wrote and labelled them.

python benchmarks/context_support.py [--misses]

In context_support/, each field has `documents` (a title and a text), tools' `results` and `conversations`.
A turn is a line: `query | the documents retrieved, or a result | answer | need; need`. A turn with needs is
scored. Tune on tuning.yml, and read held_out.yml's results in totals only.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import mean

import yaml
from context_data import Case, text_of, turns_of, whole_passages

HALVES = ("tuning", "held_out")
BUDGETS = (200, 300)


class _Loader(yaml.SafeLoader):
    """Reads `!table`: a list of records as a line of keys and lines of values, with `_` for a space."""

    def table(self, node: yaml.ScalarNode) -> list[dict]:
        keys, *rows = (line.split() for line in node.value.splitlines())
        return [dict(zip(keys, map(_cell, row), strict=True)) for row in rows]


_Loader.add_constructor("!table", _Loader.table)


def _cell(text: str) -> str | float:
    with suppress(ValueError):
        return json.loads(text)
    return text.replace("_", " ")


def _turn(line: str, field: dict) -> dict:
    query, names, answer, *needs = line.split(" | ")
    result = field.get("results", {}).get(names)
    documents = {} if result else {name: field["documents"][name] for name in names.split()}
    return {
        "query": query,
        "passages": [{"id": name, "title": title, "text": text} for name, (title, text) in documents.items()],
        "tool": json.dumps(result, ensure_ascii=False, separators=(",", ":")) if result else None,
        "answer": answer,
        "needs": needs[0].split("; ") if needs else [],
    }


def talks(half: str) -> Iterator[tuple[str, str, list[dict]]]:
    """Each conversation's field, language and turns."""
    text = (Path(__file__).with_suffix("") / f"{half}.yml").read_text(encoding="utf-8")
    for name, field in yaml.load(text, _Loader).items():
        for conversation in field["conversations"]:
            yield name, field["lang"], [_turn(line, field) for line in conversation.splitlines()]


def scored(half: str) -> Iterator[Case]:
    return (case for talk in talks(half) for case in turns_of(*talk) if case.turn["needs"])


def main(show_misses: bool) -> None:
    rows = defaultdict(lambda: defaultdict(list))
    for half in HALVES:
        for case in scored(half):
            for budget in BUDGETS:
                prompt = text_of(case.compile(budget))
                passed = case.passes(prompt, budget)
                rows["whole passages"][budget].append(case.passes(whole_passages(case, budget), budget))
                for row in ("chatloom", half, case.lang):
                    rows[row][budget].append(passed)
                if show_misses and half == "tuning" and not passed:
                    print(f"--- at {budget}, without {case.turn['needs']}:", prompt.partition("\n")[2])
    print("| | turns |", " | ".join(map(str, BUDGETS)), "|")
    for name, cells in rows.items():
        rates = " | ".join(f"{100 * mean(cells[budget]):.1f}" for budget in BUDGETS)
        print(f"| {name} | {len(cells[BUDGETS[0]])} | {rates} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="print the tuning half's failed prompts")
    main(parser.parse_args().misses)
