"""`chatloom demo`. It asks the export's suggested questions, with a budget and without one."""

import asyncio
import shlex
import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from chatloom.app import App
from chatloom.cli import options, terminal, turns
from chatloom.cli.layout import table
from chatloom.errors import NodeError, SetupError
from chatloom.models.base import Model, Usage
from chatloom.models.local.chat import LocalModel
from chatloom.runtime.host import Host
from chatloom.runtime.run import Run
from chatloom.services import Overrides
from chatloom.settings import Budget
from chatloom.values import Json

_FOLDER = Path(__file__).parents[1] / "demo"
_BAR_CELLS = 24
_COLOURS = {"Dify": "yellow", "chatloom": "green"}


@click.command("demo")
@click.option("--lang", type=click.Choice(["en", "zh"]), default="en", help="The language of the chat.")
@click.option("--model", default="local", metavar="SPEC", help="`local` (the default), or PROVIDER:NAME.")
@options.budget
def command(lang: str, model: str, budget: Budget | None) -> None:
    """Ask a shop's support chatflow about one product, then another, then to compare them.

    It needs no key, and leaves nothing in your store. The default model, Qwen2.5-1.5B-Instruct, is
    downloaded on first use. chatloom has never been run with it: if it fails, name another with --model.
    """
    config, words = (
        tomllib.loads((_FOLDER / lang / name).read_text(encoding="utf-8"))
        for name in ("chatloom.toml", "words.toml")
    )
    # At a price of 1 a token, the price that each call records is its cost in full-price tokens.
    prices = {model.partition(":")[2].strip() or "local": {"prompt_price": 1_000_000}}
    app = App.load(_FOLDER / lang / "support.yml", config=config | {"models": prices})
    with TemporaryDirectory() as scratch:
        asyncio.run(_demonstrate(app, words, Path(scratch), Overrides(model, budget)))
    terminal.say(f"\n{words['next']}", bold=True)
    for step in (["chat", str(app.path), "--model", model], ["explain"], ["check", "YOUR-APP.yml"]):
        terminal.say(f"   {words[step[0]]}", end=" ")
        terminal.say(shlex.join(["chatloom", *step]), colour="cyan")


async def _demonstrate(app: App, words: Json, scratch: Path, overrides: Overrides) -> None:
    """Runs the chat twice, so that both costs come from the usage that the model reported."""
    async with Host(scratch / "chatloom.db", overrides) as host:
        model = host.services(app).models.from_spec(str(overrides.model))
        await _load(model)
        terminal.say(words["title"].format(app=app.export.about.name), bold=True)
        terminal.say(
            words["method"].format(model=model.info.name, budget=overrides.budget or app.settings.budget)
        )
        dify_app = App.load(app.path, config={"knowledge": str(app.path.parent / "catalogue")})
        async with Host(scratch / "dify.db", Overrides(model)) as dify_host:
            ours_id = dify_id = None
            totals: Counter[str] = Counter()
            for number, query in enumerate(app.export.features["suggested_questions"], 1):
                terminal.say(f"\n{number}. {query}", bold=True)
                ours = await host.start(app, query=query, conversation_id=ours_id)
                ours_call = await _finish(ours, shown=True)
                terminal.say(f"\n   {words['sources']}{turns.sources(ours.result.citations) or '-'}")
                dify = await dify_host.start(dify_app, query=query, conversation_id=dify_id)
                calls = {"Dify": await _finish(dify, shown=False), "chatloom": ours_call}
                ours_id, dify_id = ours.result.conversation_id, dify.result.conversation_id
                totals.update(_show_costs(words, calls))
    _compare(words, calls, totals)


async def _load(model: Model) -> None:
    if isinstance(model, LocalModel):
        terminal.note("Loading the local model…")
        try:
            await model.load()
        except SetupError as error:
            raise SetupError(f"{error}\nOr use a hosted one: chatloom demo --model PROVIDER:NAME") from error


async def _finish(run: Run, *, shown: bool) -> Json:
    """Waits for the run, and returns the record of its model call."""
    terminal.say("   " * shown, end="")
    async for batch in run.batches():
        for event in batch:
            if shown and event.type == "text":
                _say_indented(event.text)
    terminal.say(end="\n" * shown)
    if run.result.error:
        raise NodeError(run.result.error)
    return next(node.calls[0] for node in run.result.nodes if node.calls)


def _show_costs(words: Json, calls: Mapping[str, Json]) -> dict[str, int]:
    """Returns each prompt's cost in full-price tokens."""
    usages = {name: Usage.from_json(call["usage"]) for name, call in calls.items()}
    costs = {name: round(usage.prompt_price) for name, usage in usages.items()}
    for name, usage in usages.items():
        figures = words["cost"].format(
            tokens=usage.prompt_tokens, cached=usage.cached_tokens, cost=costs[name]
        )
        terminal.say(f"   {name:10}{figures}", end=" ")
        terminal.say("━" * round(_BAR_CELLS * costs[name] / max(*costs.values(), 1)), colour=_COLOURS[name])
    return costs


def _compare(words: Json, calls: Mapping[str, Json], totals: Mapping[str, int]) -> None:
    terminal.say(f"\n{words['question']}", bold=True)
    terminal.say(f"{words['cause']}\n")
    texts = ["\n".join(message["text"] for message in call["messages"]) for call in calls.values()]
    rows = [
        (f'"{fact}"', *(words["present" if fact in text else "missing"] for text in texts))
        for fact in words["facts"]
    ]
    table(words["columns"], [*rows, (words["total"], *(f"{totals[name]:,}" for name in calls))], margin=3)
    terminal.say(f"\n{words['both']}", bold=True)
    for name, call in calls.items():
        terminal.say(f"   {name:10}", end="", colour=_COLOURS[name])
        _say_indented(call["reply"])
        terminal.say()


def _say_indented(text: str) -> None:
    terminal.say(text.replace("\n", "\n   "), end="")
