"""`chatloom run`."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import click

from chatloom.app import App
from chatloom.cli import forms, options, terminal, turns
from chatloom.dsl.inputs import Input
from chatloom.engine.events import RunResult
from chatloom.errors import ChatloomError, InputError
from chatloom.runtime.host import Host
from chatloom.runtime.run import Run
from chatloom.runtime.text_interface import input_for_query, start_from_text, submit_from_text, unknown_inputs
from chatloom.runtime.typos import typos
from chatloom.services import Overrides
from chatloom.settings import default_database

MAX_PIPED_BYTES = 20_000_000
_EXIT_CODES = {"failed": 1, "stopped": terminal.INTERRUPTED}


@dataclass(frozen=True, slots=True)
class _RunArguments:
    query: str | None
    inputs: Sequence[str]
    files: Sequence[Path]
    conversation: str | None
    latest: bool
    form: str | None
    action: str | None


@click.command("run")
@click.argument("path", metavar="APP", type=options.PATH)
@click.argument("query", required=False)
@options.inputs
@click.option("--file", "files", multiple=True, type=options.PATH, metavar="PATH", help="Attach a file.")
@options.conversation
@options.latest
@click.option("--form", metavar="TOKEN", help="Answer a paused run's form, with --action and --input.")
@click.option("--action", metavar="ID", help="The form's button.")
@options.as_json
@options.for_running
def command(path: Path, as_json: bool, overrides: Overrides, config: Path | None, **given: Any) -> None:
    """Run one turn of a chat app, or one workflow.

    With no QUERY, or with `-`, it is read from a pipe. A workflow's QUERY fills its one text input.
    """
    try:
        app = App.load(path, config=config)
        for typo in typos(app):
            terminal.warn(typo)
        result = asyncio.run(_run(app, _with_piped_query(app, _RunArguments(**given)), overrides, as_json))
    except ChatloomError as error:
        result = RunResult("", given["conversation"], "failed", error=str(error))
    except KeyboardInterrupt:
        result = RunResult("", given["conversation"], "stopped")
    if as_json:
        terminal.say_json(_as_json(result))
    turns.report(result)
    forms.show_commands(result.forms, path, overrides, config)
    raise SystemExit(_EXIT_CODES.get(result.status, 0))


async def _run(app: App, args: _RunArguments, overrides: Overrides, quiet: bool) -> RunResult:
    async with Host(default_database(), overrides) as host:
        await turns.index_folders(host, app)
        run = await (_answer_form if args.form or args.action else _start)(host, app, args)
        if quiet:
            return await turns.follow(run, lambda _: None)
        printer = turns.Printer(app)
        printer.finish(await turns.follow(run, printer.show))
        return run.result


async def _start(host: Host, app: App, args: _RunArguments) -> Run:
    inputs = turns.parse_inputs(args.inputs, app.export.inputs)
    if warning := unknown_inputs(app.export.inputs, inputs):
        terminal.warn(warning)
    conversation_id, stored_inputs = await turns.find_conversation(host, app, args.conversation, args.latest)
    return await start_from_text(
        host, app, args.query or "", stored_inputs | inputs, args.files, conversation_id
    )


async def _answer_form(host: Host, app: App, args: _RunArguments) -> Run:
    if not (args.form and args.action) or args.query or args.files:
        raise InputError("To answer a form, give both --form and --action, and no query or --file.")
    fields = [Input(**field) for field in (await host.journal.form(args.form)).form["inputs"]]
    return await submit_from_text(host, app, args.form, args.action, turns.parse_inputs(args.inputs, fields))


def _with_piped_query(app: App, args: _RunArguments) -> _RunArguments:
    if args.query != "-" and (args.query is not None or not _lacks_query(app, args) or sys.stdin.isatty()):
        return args
    from chatloom.documents import text
    from chatloom.documents.limits import UnreadableError

    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise InputError(f"The piped input is larger than the limit of {MAX_PIPED_BYTES // 1_000_000} MB.")
    try:
        return replace(args, query=text.read(data).rstrip("\n"))
    except UnreadableError as error:
        raise InputError(f"The piped input is {error}, or attach it with --file.") from error


def _lacks_query(app: App, args: _RunArguments) -> bool:
    """A script's stdin may stay open for ever, so it is read only if the run needs a query."""
    if args.form or args.action:
        return False
    if app.export.is_chat:
        return True
    field = input_for_query(app, turns.parse_inputs(args.inputs, app.export.inputs))
    return field is not None and (field.required or not args.inputs)


def _as_json(result: RunResult) -> dict[str, Any]:
    return {
        "run_id": result.run_id or None,
        "conversation_id": result.conversation_id,
        "status": result.status,
        "answer": result.answer,
        "outputs": result.outputs,
        "error": result.error,
        "citations": result.citations,
        "usage": result.usage.to_json(),
        "forms": [asdict(form) for form in result.forms],
        "warnings": result.warnings,
    }
