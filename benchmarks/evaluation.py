"""How well `chatloom evaluate` agrees with labels that it never sees, and what its free pass costs.

Run: python benchmarks/evaluation.py PATH... [--budgets 600,1500,auto] [--half 0|1] [--speed]

A path is an app's folder, as for benchmarks/apps.py, or a JSONL file of conversations with passages. Each
turn has `needs`, the texts that its answer rests on. docs/evaluation.md explains the figures.
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import cycle, islice, pairwise
from pathlib import Path
from unittest.mock import patch

from apps import lines_of, loaded, squash

from chatloom import App, Runtime
from chatloom.evaluation.evaluation import Evaluation, variants_of
from chatloom.evaluation.measuring import replays
from chatloom.evaluation.recordings import SampleFilter
from chatloom.prompts.fitting.fitter import Fitter
from chatloom.services import Overrides
from chatloom.settings import default_database, read_budget
from chatloom.testing import ScriptedModel

CONFIG = {"models": {"gpt-4o-mini": {"cache_discount": 0.9}}}
INSTRUCTION = (
    "Answer from the material below, in the user's language. Say so if it does not tell.\n{{#context#}}"
)


def plain_app(folder: Path) -> App:
    """Retrieval, a model and an answer."""
    model = {"provider": "openai", "name": "gpt-4o-mini", "mode": "chat"}
    nodes = {
        "start": {"type": "start"},
        "find": {"type": "knowledge-retrieval", "query_variable_selector": ["sys", "query"]},
        "llm": {
            "type": "llm",
            "model": model,
            "prompt_template": [{"role": "system", "text": INSTRUCTION}],
            "memory": {"window": {"enabled": False}},
            "context": {"enabled": True, "variable_selector": ["find", "result"]},
        },
        "answer": {"type": "answer", "answer": "{{#llm.text#}}"},
    }
    graph = {
        "nodes": [{"id": name, "data": {"title": name} | data} for name, data in nodes.items()],
        "edges": [{"source": a, "target": b} for a, b in pairwise(nodes)],
    }
    export = {"kind": "app", "app": {"name": "plain", "mode": "advanced-chat"}, "workflow": {"graph": graph}}
    (folder / "plain.yml").write_text(json.dumps(export))
    return App.load(folder / "plain.yml", config=CONFIG)


@asynccontextmanager
async def evaluation_of(
    path: Path, talks: list[dict], budgets: list, spec: str | None = None
) -> AsyncIterator[Evaluation]:
    """An app's talks are first played into a store, with no budget. A file's are read as a log."""
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, CHATLOOM_HOME=name):
        scratch, log = Path(name), None
        if path.is_dir():
            answers = (turn["answer"] for talk in talks for turn in talk["turns"])
            model = ScriptedModel(lambda _: next(answers), 10_000)
            with loaded(path, scratch, CONFIG) as app:
                async with Runtime(database=default_database(), model=model) as runtime:
                    for talk in talks:
                        conversation = None
                        for turn in talk["turns"]:
                            run = await runtime.run(app, turn["query"], conversation_id=conversation)
                            conversation = run.conversation_id
                        model.requests.clear()
        else:
            app, log = plain_app(scratch), scratch / "log.jsonl"
            log.write_text("\n".join(json.dumps(talk | {"id": at + 1}) for at, talk in enumerate(talks)))
        variants = variants_of(app, budgets, (), ())
        async with Evaluation(variants, Overrides(spec), SampleFilter(), log, searches=False) as evaluation:
            await evaluation.open()
            yield evaluation


def holds_needs(turn: dict, call: dict) -> bool:
    spans = ((m["text"], span) for m in call["messages"] for span in m["spans"] if span["origin"] != "query")
    prompt = squash("".join(text[span["start"] : span["end"]] for text, span in spans))
    return all(squash(need) in prompt for need in turn["needs"])


async def agreement(path: Path, talks: list[dict], budgets: list) -> None:
    """Over the labelled turns whose recorded prompt held all that they need."""
    counts = [Counter[str]() for _ in budgets]
    async with evaluation_of(path, talks, budgets) as evaluation:
        measured = iter(await evaluation.measure(lambda _: None))
        for talk, recording in zip(talks, evaluation.recordings, strict=True):
            async for number, _, replayed in replays(recording, evaluation.replayers, len(recording)):
                turn, ours = talk["turns"][number - 1], next(measured)
                first, *labels = (holds_needs(turn, [*one.answer_calls.values()][-1]) for one in replayed)
                for count, label, cell in zip(counts, labels, ours.cells[1:], strict=True):
                    count.update(labelled=bool(turn["needs"] and first))
                    if turn["needs"] and first and ours.supports:
                        kept = not cell.lost
                        count.update(scored=1, label=label, kept=kept, agree=label == kept)
                        count.update(losses=not label, caught=not (label or kept), alarms=label and not kept)
    for budget, count in zip(budgets, counts, strict=True):
        shares = (
            f"{100 * count[name] / max(count['scored'], 1):.0f}%" for name in ("label", "kept", "agree")
        )
        cells = [path.stem, budget, f"{count['scored']} of {count['labelled']}", *shares]
        cells += [f"{count['caught']} of {count['losses']}", count["alarms"]]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


async def speed(path: Path, talks: list[dict], budgets: list) -> None:
    """The whole pass, beside the part of it that fits the same prompts."""
    fit, fitting = Fitter.fit, 0.0

    async def timed(*arguments, **named):
        nonlocal fitting
        began = time.process_time()
        fitted = await fit(*arguments, **named)
        fitting += time.process_time() - began
        return fitted

    a_round = sum(len(talk["turns"]) for talk in talks)
    for turns in (250, 1000):
        some = list(islice(cycle(talks), round(len(talks) * turns / a_round)))
        async with evaluation_of(path, some, budgets) as evaluation:
            with patch.object(Fitter, "fit", timed):
                fitting, began = 0.0, time.process_time()
                count = len(await evaluation.measure(lambda _: None))
                seconds = time.process_time() - began
        print(
            f"{count} turns: {1000 * seconds / count:.1f} ms a turn, {seconds / fitting:.2f} x the compiles"
        )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--budgets", default="600,1500,auto")
    parser.add_argument("--half", type=int, choices=(0, 1), help="Every other conversation, from this one.")
    parser.add_argument("--speed", action="store_true")
    given = parser.parse_args()
    if not given.speed:
        print("| Data | Budget | Scored | Kept, by labels | Kept | Agree | Losses found | False alarms |")
        print("|---|---|---|---|---|---|---|---|")
    for path in given.paths:
        talks = lines_of(path / "talks.jsonl" if path.is_dir() else path)
        talks = talks if given.half is None else talks[given.half :: 2]
        await (speed if given.speed else agreement)(
            path, talks, [*map(read_budget, given.budgets.split(","))]
        )


if __name__ == "__main__":
    asyncio.run(main())
