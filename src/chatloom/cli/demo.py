"""`chatloom demo`. The questions are the ones that the export suggests; the rest is found by running it."""

import asyncio
import shlex
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from chatloom.app import App
from chatloom.cli import options, terminal, turns
from chatloom.cli.layout import table
from chatloom.engine.events import NodeRun
from chatloom.errors import NodeError, SetupError
from chatloom.models.base import Message, Model, Request
from chatloom.models.local.chat import LocalModel
from chatloom.prompts.reply import read_reply
from chatloom.runtime.host import Host
from chatloom.runtime.run import Run
from chatloom.runtime.trace import node_to_json
from chatloom.runtime.what_if import recompile
from chatloom.services import Overrides
from chatloom.settings import Budget
from chatloom.values import Json

_FOLDER = Path(__file__).parents[1] / "demo"
_BAR_CELLS = 40


@click.command("demo")
@click.option("--lang", type=click.Choice(["en", "zh"]), default="en", help="The language of the chat.")
@click.option(
    "--model", default="local", metavar="SPEC", help="`local` by default, or such as openai:gpt-4o-mini."
)
@options.budget
def command(lang: str, model: str, budget: Budget | None) -> None:
    """Ask a shop's support chatflow about one product, then another, then to compare them.

    It needs no key, and leaves nothing in your store. The local model is downloaded on first use.
    """
    app = App.load(_FOLDER / lang / "support.yml")
    words = tomllib.loads((_FOLDER / lang / "words.toml").read_text(encoding="utf-8"))
    with TemporaryDirectory() as scratch:
        asyncio.run(_demonstrate(app, words, Path(scratch, "demo.db"), Overrides(model, budget)))
    terminal.say(f"\n{words['next']}", bold=True)
    for step in (["chat", str(app.path), "--model", model], ["explain"], ["check", "YOUR-APP.yml"]):
        terminal.say(f"   {words[step[0]]}", end=" ")
        terminal.say(shlex.join(["chatloom", *step]), colour="cyan")


async def _demonstrate(app: App, words: Json, database: Path, overrides: Overrides) -> None:
    async with Host(database, overrides) as host:
        services = host.services(app)
        model = services.models.from_spec(str(overrides.model))
        if isinstance(model, LocalModel):
            terminal.note("Loading the local model…")
            try:
                await model.load()
            except SetupError as error:
                raise SetupError(
                    f"{error}\nOr use a hosted one: chatloom demo --model PROVIDER:NAME"
                ) from error
        budget = overrides.budget or app.settings.budget
        terminal.say(words["title"].format(app=app.export.about.name), bold=True)
        terminal.say(words["method"].format(model=model.info.name, budget=budget))
        conversation_id = None
        for number, query in enumerate(app.export.features["suggested_questions"], 1):
            terminal.say(f"\n{number}. {query}", bold=True)
            run = await host.start(app, query=query, conversation_id=conversation_id)
            conversation_id, node = run.result.conversation_id, await _show_answer(run)
            (faithful,) = await recompile(app, services, run.record, node_to_json(node), [None])
            terminal.say(f"\n   {words['sources']}{turns.sources(run.result.citations) or '-'}")
            _show_sizes(faithful, node.calls[0])
        await _compare(words, faithful, node.calls[0], model)


async def _show_answer(run: Run) -> NodeRun:
    """Returns the node that called the model."""
    terminal.say("   ", end="")
    async for batch in run.batches():
        for event in batch:
            if event.type == "text":
                _say_indented(event.text)
    terminal.say()
    if run.result.error:
        raise NodeError(run.result.error)
    return next(node for node in run.result.nodes if node.calls)


def _show_sizes(faithful: Json, compiled: Json) -> None:
    most = max(faithful["tokens"], compiled["tokens"])
    for name, call, colour in (("Dify", faithful, "yellow"), ("chatloom", compiled, "green")):
        terminal.say(f"   {name:10}{call['tokens']:>4} tokens", end=" ")
        terminal.say("━" * round(_BAR_CELLS * call["tokens"] / most), colour=colour)


async def _compare(words: Json, faithful: Json, compiled: Json, model: Model) -> None:
    terminal.say(f"\n{words['question']}", bold=True)
    terminal.say(f"{words['cause']}\n")
    texts = ["\n".join(message["text"] for message in call["messages"]) for call in (faithful, compiled)]
    rows = [
        (f'"{fact}"', *(words["present" if fact in text else "missing"] for text in texts))
        for fact in words["facts"]
    ]
    table(words["columns"], rows, margin=3)
    terminal.say(f"\n{words['both']}", bold=True)
    terminal.say(f"   {'chatloom':10}", end="", colour="green")
    _say_indented(compiled["reply"])
    terminal.say(f"\n   {'Dify':10}", end="", colour="yellow")
    messages = [Message(message["role"], message["text"]) for message in faithful["messages"]]
    await read_reply(model, Request(messages, compiled["parameters"]), _say_indented)
    terminal.say()


def _say_indented(text: str) -> None:
    terminal.say(text.replace("\n", "\n   "), end="")
