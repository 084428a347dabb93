"""`chatloom logs`."""

import asyncio
from dataclasses import asdict
from typing import get_args

import click

from chatloom.cli import options, terminal
from chatloom.cli.layout import local_time, shortened, table
from chatloom.cli.store import open_store
from chatloom.engine.events import Status
from chatloom.store.journal.records import RunRecord
from chatloom.store.queries.runs import list_runs
from chatloom.values import Json, clean, dumps

_COLOURS = {"succeeded": "green", "failed": "red"}
_SHOWN_CHARACTERS = 240


@click.command("logs")
@click.option("-q", "--search", default="", metavar="TEXT", help="Only runs whose text holds this.")
@click.option("--app", metavar="NAME", help="Only this app's runs.")
@click.option("--conversation", "--cid", metavar="ID", help="Only this conversation's turns.")
@click.option("--status", type=click.Choice(get_args(Status), case_sensitive=False), help="Only this status.")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(0, 10**9),
    default=20,
    metavar="N",
    help="How many: 20 by default, 0 for all.",
)
@click.option("-s", "--short", is_flag=True, help="One line for each run.")
@click.option("--full", is_flag=True, help="Do not shorten long text.")
@options.as_json
def command(
    search: str,
    app: str | None,
    conversation: str | None,
    status: str | None,
    count: int,
    short: bool,
    full: bool,
    as_json: bool,
) -> None:
    """List the latest runs, oldest first. `chatloom explain` takes the start of a run's id."""
    name = app and options.app_name(app)
    filters = clean({"search": search, "app": name, "conversation_id": conversation, "status": status})
    runs = asyncio.run(_read(count or None, filters))[::-1]
    if as_json:
        terminal.say_json([_as_json(run) for run in runs])
    elif not runs:
        terminal.note("No run matches." if any(filters.values()) else "Nothing has run yet.")
    elif short:
        rows = [
            (r.id[:8], local_time(r.created_at), r.app, r.status, _tokens(r), shortened(_query_text(r), 40))
            for r in runs
        ]
        table(("Run", "Time", "App", "Status", "Tokens", "Query"), rows)
    else:
        for run in runs:
            _show(run, full)


async def _read(limit: int | None, filters: Json) -> list[RunRecord]:
    async with open_store() as database:
        return await database.read(lambda connection: list_runs(connection, limit=limit, **filters))


def _as_json(run: RunRecord) -> Json:
    record = asdict(run)
    return {"run_id": record.pop("id"), **record}


def _show(run: RunRecord, full: bool) -> None:
    terminal.say(f"{run.id}  {local_time(run.created_at)}  {run.app}", end="  ", bold=True)
    terminal.say(run.status, colour=_COLOURS.get(run.status, "yellow"))
    turn = f", turn {run.turn}" if run.turn else ""
    conversation = f"; conversation {run.conversation_id}{turn}" if run.conversation_id else ""
    terminal.say(f"  {run.elapsed:.1f} s; tokens: {_tokens(run)}{conversation}")
    answer = run.answer if run.conversation_id or not run.outputs else dumps(run.outputs)
    for mark, text in ((">", _query_text(run)), ("<", answer), ("!", run.error)):
        if text:
            shown = text.replace("\n", "\n    ") if full else shortened(text, _SHOWN_CHARACTERS)
            terminal.say(f"  {mark} {shown}")
    terminal.say()


def _query_text(run: RunRecord) -> str:
    return run.query or (dumps(run.inputs) if run.inputs else "")


def _tokens(run: RunRecord) -> str:
    return f"{run.usage.get('prompt_tokens', 0):,} in, {run.usage.get('completion_tokens', 0):,} out"
