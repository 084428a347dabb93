"""On a local model, how long does the tenth turn of a conversation wait for its first token?

Run: python benchmarks/first_token.py [--model local] [--talk en-earbuds]

It plays one of the shop's conversations with no budget and with `auto`. It needs the `local` extra.
Replies are cut short, so the history is smaller than a real one.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from apps import SHOP, lines_of, loaded

from chatloom import Runtime

TURNS, REPLY_TOKENS = 10, 24


async def last_turn(model: str, budget: str | None, queries: list[str], scratch: Path) -> tuple[float, ...]:
    config = {"budget": budget, "models": {model: {"extra_body": {"max_tokens": REPLY_TOKENS}}}}
    with loaded(SHOP, scratch, config) as app:
        async with Runtime(database=scratch / "store.db", model=model) as runtime:
            conversation = None
            for query in queries:
                started, cpu, waited = time.perf_counter(), time.process_time(), None
                stream = runtime.stream(app, query, conversation_id=conversation)
                async for event in stream:
                    if event.type == "text" and not waited:
                        waited = time.perf_counter() - started, time.process_time() - cpu
                conversation = event.result.conversation_id
    usage = event.result.usage
    return *waited, usage.prompt_tokens, usage.cached_tokens


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="local")
    parser.add_argument("--talk", default="en-earbuds")
    given = parser.parse_args()
    talk = next(talk for talk in lines_of(SHOP / "talks.jsonl") if talk["id"] == given.talk)
    queries = [turn["query"] for turn in talk["turns"][:TURNS]]
    print("| Budget | Seconds to the first token | CPU seconds | Tokens | Cached |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for budget in (None, "auto"):
            figures = await last_turn(given.model, budget, queries, Path(scratch))
            print("| {} | {:.1f} | {:.1f} | {:,} | {:,} |".format(budget or "none", *figures), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
