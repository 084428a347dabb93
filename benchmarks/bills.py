"""Checks what a run's record says of money, and measures what the records take to store.

Run: python benchmarks/bills.py [FOLDER]

The app and its talks are those of apps.py. Under a budget, each call estimates what Dify's prompt would have
cost. Here that is set beside a run with no budget, on a simulated provider that caches without marks.
"""

import argparse
import asyncio
import os
import sqlite3
import tempfile
from collections.abc import AsyncGenerator
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

from apps import BLOCK, SHOP, lines_of, loaded, texts_of

from chatloom import Runtime
from chatloom.context.tokens import count_tokens
from chatloom.models.base import Chunk, Finish, ModelInfo, Request
from chatloom.settings import Budget

TURNS = (10, 20, 40, 100)
STORED = {"traces": "body", "evidence": "body", "runs": "query || answer || outputs || citations || sources"}


class CachingModel:
    """A token costs 1."""

    def __init__(self, discount: float, minimum: int = 0) -> None:
        info = ModelInfo("benchmark", "stand-in", 128_000, prompt_price=Decimal(1_000_000))
        self.info, self.answer = replace(info, cache_discount=discount, cache_minimum=minimum), ""
        self.held: list[str] = []

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        whole = "".join(texts_of(request))
        common = (os.path.commonprefix([whole, other]) for other in self.held)  # noqa: RUF071 (text)
        cached = count_tokens(max(common, key=len, default="")) // BLOCK * BLOCK
        self.held.append(whole)
        yield self.answer
        cached *= cached >= self.info.cache_minimum
        yield Finish("stop", self.info.usage(count_tokens(whole), 0, cached_tokens=cached))


async def play(
    folder: Path, scratch: Path, budget: Budget | None, model: CachingModel, talks: list[list[Any]]
) -> list[dict[str, Any]]:
    """Gives each turn's prices."""
    prices = []
    with loaded(folder, scratch, {"budget": budget}) as app:
        async with Runtime(database=scratch / "store.db", model=model) as runtime:
            for talk in talks:
                conversation, model.held = None, model.held[-1:]
                for turn in talk:
                    model.answer = turn["answer"]
                    run = await runtime.run(app, turn["query"], conversation_id=conversation)
                    conversation = run.conversation_id
                    prices += run.bill["prices"]
    return prices


def stored_bytes(scratch: Path) -> int:
    sizes = (f"SELECT total(length(CAST({text} AS BLOB))) FROM {table}" for table, text in STORED.items())
    with closing(sqlite3.connect(scratch / "store.db")) as store:
        return int(sum(store.execute(size).fetchone()[0] for size in sizes))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, default=SHOP)
    folder = parser.parse_args().folder
    talks = [talk["turns"] for talk in lines_of(folder / "talks.jsonl")]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        print("| Cache | Dify's bill, as estimated under auto / as billed |\n|---|---|")
        for terms in ((0.9, 0), (0.5, 1024), (0, 0)):
            billed, auto = [
                await play(folder, scratch, b, CachingModel(*terms), talks) for b in (None, "auto")
            ]
            ratio = sum(turn["faithful_price"] for turn in auto) / sum(turn["price"] for turn in billed)
            print(f"| {terms[0]:.0%} off from {terms[1]:,} tokens | {ratio:.3f} |", flush=True)
        print("\n| Turns | Bytes a turn, no budget | Under auto |\n|---|---|---|")
        for turns in TURNS:
            talk, sizes = list(islice(cycle(chain(*talks)), turns)), []
            for budget in (None, "auto"):
                before = stored_bytes(scratch)
                await play(folder, scratch, budget, CachingModel(0.9), [talk])
                sizes.append(f"{(stored_bytes(scratch) - before) / turns:,.0f}")
            print(f"| {turns} | {' | '.join(sizes)} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
