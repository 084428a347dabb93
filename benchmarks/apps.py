"""Whole apps, played through the runtime: is the prompt right, does it mislead, and what does it cost?

Run: python benchmarks/apps.py [FOLDER] [--budgets auto,1500] [--terms 90 none ...] [--misses]

A folder holds `app.yml`, `talks.jsonl`, `docs/` or `docs.jsonl`, and perhaps `order.json`. The default is
our own `shop`, which is model-written and model-labelled. The model gives the recorded answers, so a
prompt is judged and a model is not. docs/benchmarks.md explains the figures.
"""

import argparse
import asyncio
import json
import os
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

from chatloom import App, Runtime
from chatloom.context.tokens import count_tokens
from chatloom.settings import read_budget
from chatloom.testing import Request, ScriptedModel

SHOP = Path(__file__).parent / "shop"
BLOCK, LIFETIME = 64, 300


@dataclass(frozen=True)
class Terms:
    """A provider's cache, and how it is used."""

    label: str
    discount: float = 0.9
    minimum: int = 0
    surcharge: float = 0
    """With one, only what the request marks is cached."""
    cold: float = 0
    """The share of turns that come after the cache has expired."""
    turns: int = 0
    """If set, the talks are joined into one conversation of so many turns."""


TERMS = {
    "90": Terms("90% off"),
    "none": Terms("no cache", discount=0),
    "50": Terms("50% off from 1,024 tokens", discount=0.5, minimum=1024),
    "cold": Terms("90% off, a quarter of turns cold", cold=0.25),
    "marks": Terms("90% off from 1,024 tokens, 25% more to write", minimum=1024, surcharge=0.25),
    "long": Terms("90% off, 100 turns", turns=100),
}


class Provider:
    """Bills requests in full-price tokens."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self.held: list[str] = []

    def bill(self, request: Request) -> float:
        terms, texts = self._terms, texts_of(request)
        whole = "".join(texts)
        if terms.surcharge:
            starts = ["".join(texts[: at + 1]) for at, said in enumerate(request.messages) if said.cache_mark]
            starts = [start for start in starts if count_tokens(start) >= terms.minimum]
            cached = count_tokens(max(filter(whole.startswith, self.held), key=len, default=""))
            written = max(count_tokens(starts[-1]) - cached, 0) if starts else 0
        else:
            common = (os.path.commonprefix([whole, other]) for other in self.held)  # noqa: RUF071 (text)
            shared = max(common, key=len, default="")
            starts, cached, written = [whole], count_tokens(shared) // BLOCK * BLOCK, 0
        self.held += starts
        cached *= cached >= terms.minimum
        return count_tokens(whole) - cached * terms.discount + written * terms.surcharge


def texts_of(request: Request) -> list[str]:
    return [f"<{message.role}>{message.text}" for message in request.messages]


def squash(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


@contextmanager
def order_service(body: bytes) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def loaded(folder: Path, scratch: Path, config: dict[str, Any]) -> Iterator[App]:
    documents, order = folder.resolve() / "docs", folder / "order.json"
    if not documents.exists() and not (documents := scratch / "docs").exists():
        documents.mkdir()
        for number, page in enumerate(lines_of(folder / "docs.jsonl")):
            (documents / f"{number}.md").write_text(f"# {page['title']}\n\n{page['text']}", "utf-8")
    with order_service(order.read_bytes() if order.exists() else b"{}") as address:
        export = scratch / "app.yml"
        export.write_text((folder / "app.yml").read_text("utf-8").replace("ORDER_SERVICE", address), "utf-8")
        yield App.load(export, config={"knowledge": str(documents), "network": {"allow": [address]}} | config)


def lines_of(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


async def play(
    folder: Path, scratch: Path, config: dict[str, Any], terms: Terms, *, show_misses: bool = False
) -> dict[str, float]:
    """`scratch` keeps the index of the documents from one call to the next."""
    talks = [talk["turns"] for talk in lines_of(folder / "talks.jsonl")]
    talks = [list(islice(cycle(chain(*talks)), terms.turns))] if terms.turns else talks
    turn: dict[str, Any] = {}
    model = ScriptedModel(lambda _: turn["answer"], 10_000)
    model.info = replace(
        model.info,
        name="stand-in",
        provider="benchmark",
        cache_discount=terms.discount,
        cache_surcharge=terms.surcharge,
        cache_minimum=terms.minimum,
        cache_lifetime=LIFETIME,
    )
    provider, chance, now, sums = Provider(terms), random.Random(1), time.time(), Counter[str]()
    with loaded(folder, scratch, config) as app, patch("chatloom.runtime.host.time", lambda: now):
        async with Runtime(database=scratch / "store.db", model=model) as runtime:
            for talk in talks:
                conversation, provider.held = None, provider.held[-3:]
                for turn in talk:
                    now += 20
                    if chance.random() < terms.cold:
                        now, provider.held = now + LIFETIME, []
                    model.requests.clear()
                    run = await runtime.run(app, turn["query"], conversation_id=conversation)
                    if run.error:
                        raise SystemExit(run.error)
                    conversation = run.conversation_id
                    for request in model.requests:
                        sums["tokens"] += count_tokens("".join(texts_of(request)))
                        sums["bill"] += round(provider.bill(request))
                    sums.update(judge(turn, model.requests[-1], show_misses=show_misses))
    return {
        "right": 100 * sums["right"] / sums["scored"],
        "misleading": sums["misleading"],
        "tokens": sums["tokens"] / sums["turns"],
        "bill": sums["bill"] / sums["turns"],
    }


def judge(turn: dict[str, Any], request: Request, *, show_misses: bool) -> dict[str, int]:
    prompt = squash("".join("".join(texts_of(request)).rsplit(turn["query"], 1)))
    missing = [need for need in turn["needs"] if squash(need) not in prompt]
    guards = turn.get("guards", ())
    cut = [limit for claim, limit in guards if squash(claim) in prompt and squash(limit) not in prompt]
    if show_misses and (missing or cut):
        print(f"  {turn['query']} | missing {missing} | claimed without {cut}")
    is_scored = bool(turn["needs"])
    return {"turns": 1, "scored": is_scored, "right": is_scored and not missing, "misleading": bool(cut)}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, default=SHOP)
    parser.add_argument("--budgets", default="auto")
    parser.add_argument("--terms", nargs="+", choices=TERMS, default=list(TERMS))
    parser.add_argument("--misses", action="store_true")
    given = parser.parse_args()
    print("| Cache | Budget | Right | Misleading | Tokens | Bill | Tokens / none | Bill / none |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for terms in map(TERMS.get, given.terms):
            baseline = None
            for budget in (None, *map(read_budget, given.budgets.split(","))):
                config, misses = {"budget": budget}, given.misses and bool(budget)
                found = await play(given.folder, Path(scratch), config, terms, show_misses=misses)
                baseline = baseline or found
                cells = [
                    f"{found['right']:.0f}%",
                    *(f"{found[n]:,.0f}" for n in ("misleading", "tokens", "bill")),
                ]
                cells += (f"{found[name] / baseline[name]:.2f}" for name in ("tokens", "bill"))
                print(f"| {terms.label} | {budget or 'none'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
