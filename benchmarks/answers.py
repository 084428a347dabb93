"""Does a real model cope with each budget's prompts? It answers an app's English turns that ask for figures.

Run: python benchmarks/answers.py [FOLDER] [--model SPEC] [--budgets 1500,auto] [--turns N] [--show]

An answer is right if it states every number that is both in the turn's `needs` and in its recorded answer.
History holds the recorded answers, so that one wrong answer does not spoil the next turn.
"""

import argparse
import asyncio
import re
import shutil
import tempfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from apps import SHOP, lines_of
from evaluation import evaluation_of

from chatloom.evaluation.measuring import replays
from chatloom.prompts.reply import read_reply
from chatloom.settings import read_budget

PARAMETERS = {"temperature": 0, "max_tokens": 40}


def numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+(?:\.\d+)?", text.replace(",", "")))


def figures(turn: dict) -> set[str]:
    return (numbers(" ".join(turn["needs"])) & numbers(turn["answer"])) - numbers(turn["query"])


def demo_in(folder: Path) -> Path:
    demo = files("chatloom") / "demo" / "en"
    shutil.copytree(demo / "catalogue", folder / "docs")
    shutil.copy(demo / "support.yml", folder / "app.yml")
    shutil.copy(Path(__file__).with_name("answers_demo.jsonl"), folder / "talks.jsonl")
    return folder


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "folder", nargs="?", type=Path, default=SHOP, help="`demo` is the demo app, whose prompts are short."
    )
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--budgets", default="1500,auto")
    parser.add_argument("--turns", type=int, help="Only the first so many.")
    parser.add_argument("--show", action="store_true")
    given = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    folder = demo_in(Path(scratch.name)) if given.folder == Path("demo") else given.folder
    talks = [talk for talk in lines_of(folder / "talks.jsonl") if talk["lang"] == "en"]
    budgets = [*map(read_budget, given.budgets.split(","))]
    async with evaluation_of(folder, talks, budgets, given.model) as evaluation:
        asked = [
            (talk["turns"][number - 1], [one.last_request[1] for one in replayed])
            for talk, recording in zip(talks, evaluation.recordings, strict=True)
            async for number, _, replayed in replays(recording, evaluation.replayers, len(recording))
            if figures(talk["turns"][number - 1])
        ][: given.turns]
        model = evaluation.judge_model(given.model)
        print("| Budget | Right | Copies a fence or a cut mark | Prompt tokens |\n|---|---|---|---|")
        for at, variant in enumerate(evaluation.variants):
            right = copied = tokens = 0
            for turn, requests in asked:
                reply = await read_reply(model, replace(requests[at], parameters=PARAMETERS))
                right += figures(turn) <= numbers(reply.text)
                copied += bool(re.search(r"…|</?[a-z_]+[ >]", reply.text))
                tokens += reply.usage.prompt_tokens
                if given.show:
                    print(f"  {turn['query']} {sorted(figures(turn))} {reply.text!r}", flush=True)
            print(
                f"| {variant.name} | {right} of {len(asked)} | {copied} | {tokens // len(asked):,} |",
                flush=True,
            )


if __name__ == "__main__":
    asyncio.run(main())
