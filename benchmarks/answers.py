"""Does a real model cope with each budget's prompts? It answers an app's English turns that ask for figures.

Run: python benchmarks/answers.py [FOLDER...] [--model SPEC] [--budgets 1500,auto] [--show]

An answer is right if it states every number that is both in the turn's `needs` and in its recorded answer.
History holds the recorded answers, so that one wrong answer does not spoil the next turn.
"""

import argparse
import asyncio
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from apps import SHOP, lines_of
from evaluation import evaluation_of

from chatloom.evaluation.measuring import replays
from chatloom.prompts.reply import ModelReply, read_reply
from chatloom.settings import read_budget

PARAMETERS = {"temperature": 0, "max_tokens": 80}


def numbers(text: str) -> set[str]:
    """Digits in a name, such as IPX7, and the minutes of a time are no figure."""
    return set(re.findall(r"(?<![A-Za-z\d:])\d+(?:\.\d+)?", text.replace(",", "")))


def figures(turn: dict) -> set[str]:
    return (numbers(" ".join(turn["needs"])) & numbers(turn["answer"])) - numbers(turn["query"])


def demo_in(folder: Path) -> Path:
    demo = files("chatloom") / "demo" / "en"
    shutil.copytree(demo / "catalogue", folder / "docs")
    shutil.copy(demo / "support.yml", folder / "app.yml")
    shutil.copy(Path(__file__).with_name("answers_demo.jsonl"), folder / "talks.jsonl")
    return folder


async def answers(folder: Path, budgets: list, spec: str) -> AsyncIterator[tuple[str, dict, ModelReply]]:
    """One conversation and one budget at a time, so that the model's prompt cache is of use."""
    talks = [talk for talk in lines_of(folder / "talks.jsonl") if talk["lang"] == "en"]
    async with evaluation_of(folder, talks, budgets, spec) as evaluation:
        model = evaluation.judge_model(spec)
        for talk, recording in zip(talks, evaluation.recordings, strict=True):
            asked = [
                (talk["turns"][number - 1], [one.last_request[1] for one in replayed])
                async for number, _, replayed in replays(recording, evaluation.replayers, len(recording))
                if figures(talk["turns"][number - 1])
            ]
            for at, variant in enumerate(evaluation.variants):
                for turn, requests in asked:
                    reply = await read_reply(model, replace(requests[at], parameters=PARAMETERS))
                    yield variant.name, turn, reply


def print_rows(app: str, results: dict[str, list[tuple[bool, ModelReply]]]) -> None:
    baseline = [is_right for is_right, _ in next(iter(results.values()))]
    for budget, scored in results.items():
        pairs = Counter(zip((is_right for is_right, _ in scored), baseline, strict=True))
        replies = [reply for _, reply in scored]
        cells = [
            f"{sum(is_right for is_right, _ in scored)} of {len(scored)}",
            f"+{pairs[True, False]} -{pairs[False, True]}",
            sum(bool(re.search(r"…|</?[a-z_]+[ >]", reply.text)) for reply in replies),
            f"{sum(reply.usage.prompt_tokens for reply in replies) // len(replies):,}",
        ]
        print(f"| {app} | {budget} | {' | '.join(map(str, cells))} |", flush=True)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="*", type=Path, default=[SHOP], help="`demo` is the demo app.")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--budgets", default="1500,auto")
    parser.add_argument("--show", action="store_true")
    given = parser.parse_args()
    budgets = [*map(read_budget, given.budgets.split(","))]
    print("| App | Budget | Right | Gained, lost | Copies a fence or a cut mark | Prompt tokens |")
    print("|---|---|---|---|---|---|")
    for folder in given.folders:
        results = defaultdict(list)
        with tempfile.TemporaryDirectory() as scratch:
            app = demo_in(Path(scratch)) if folder == Path("demo") else folder
            async for budget, turn, reply in answers(app, budgets, given.model):
                is_right = figures(turn) <= numbers(reply.text)
                results[budget].append((is_right, reply))
                if given.show:
                    print(f"  {budget} {is_right} {turn['query']!r} {reply.text!r}", flush=True)
        print_rows(folder.name, results)


if __name__ == "__main__":
    asyncio.run(main())
