"""`chatloom chat`."""

import asyncio
import sys
import threading
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from chatloom.app import App
from chatloom.cli import forms, options, terminal, turns
from chatloom.dsl.inputs import Input, check_inputs, with_inputs
from chatloom.engine.events import Form, RunResult
from chatloom.errors import InputError
from chatloom.runtime.host import Host
from chatloom.runtime.run import Run
from chatloom.runtime.text_interface import start_from_text, submit_from_text, unknown_inputs, with_uploads
from chatloom.runtime.typos import typos
from chatloom.services import Overrides
from chatloom.settings import default_database, expand_home

_HELP = "/file PATH attaches a file, /new starts again, /exit or Ctrl-D leaves. Ctrl-C stops an answer."


@click.command("chat")
@click.argument("path", metavar="APP", type=options.PATH)
@options.inputs
@options.conversation
@options.latest
@options.for_running
def command(
    path: Path,
    inputs: Sequence[str],
    conversation: str | None,
    latest: bool,
    overrides: Overrides,
    config: Path | None,
) -> None:
    """Chat with an app. It asks for the required inputs that --input has not given."""
    app = App.load(path, config=config)
    if not app.export.is_chat:
        raise InputError(f"{app.name} is a {app.mode} app, which has no conversations. Use `chatloom run`.")
    for typo in typos(app):
        terminal.warn(typo)
    given = turns.parse_inputs(inputs, app.export.inputs)
    if warning := unknown_inputs(app.export.inputs, given):
        terminal.warn(warning)
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing and history, where the platform has it)
    with asyncio.Runner() as runner:
        host = Host(default_database(), overrides)
        chat = _Chat(runner, host, app)
        try:
            with suppress(EOFError):
                chat.begin(given, conversation, latest)
                chat.read_turns()
        finally:
            runner.run(host.close())
            forms.show_commands(chat.open_forms, path, overrides, config)
            if chat.conversation_id:
                terminal.note(f"To go on later, add --conversation {chat.conversation_id}, or -c.")
    if chat.last_failed:
        raise SystemExit(1)


class _Chat:
    def __init__(self, runner: asyncio.Runner, host: Host, app: App) -> None:
        self._runner, self._host, self._app = runner, host, app
        self._inputs: dict[str, Any] = {}
        self._files: list[Path] = []
        self.conversation_id: str | None = None
        self.open_forms: list[Form] = []
        self.last_failed = False

    def begin(self, given: dict[str, Any], conversation_id: str | None, latest: bool) -> None:
        app, host, run = self._app, self._host, self._runner.run
        self.conversation_id, stored_inputs = run(turns.find_conversation(host, app, conversation_id, latest))
        run(turns.index_folders(host, app))
        terminal.note(f"{app.export.about.name or app.name}. {_HELP}")
        self._inputs = stored_inputs | run(with_uploads(host, app, app.export.inputs, given))
        for field in app.export.inputs:
            if field.required and field.variable not in self._inputs:
                self._inputs |= self._ask_for(field)
        check_inputs(app.export.inputs, self._inputs)
        if not self.conversation_id and (greeting := app.export.features.get("opening_statement")):
            terminal.say(with_inputs(str(greeting), self._inputs))

    def read_turns(self) -> None:
        while (line := self._ask("> ").strip()) not in ("/exit", "/quit"):
            word, _, rest = line.partition(" ")
            if line == "/new":
                self.conversation_id = None
                terminal.note("This is a new conversation.")
            elif word == "/file" and rest:
                self._attach(Path(rest.strip().strip("\"'")))
            elif line in ("/help", "/file"):
                terminal.note(_HELP)
            elif line:
                self._turn(line)

    def _attach(self, path: Path) -> None:
        """Checks the path at once, so that a typo does not fail the next message."""
        with suppress(OSError):  # a name that is too long
            if expand_home(path).is_file():
                self._files.append(path)
                terminal.note(f"{path.name} goes with your next message.")
                return
        terminal.error(f"There is no file {path}.")

    def _turn(self, query: str) -> None:
        files, self._files = self._files, []
        self._show_run(
            start_from_text(self._host, self._app, query, self._inputs, files, self.conversation_id)
        )
        while self.open_forms:
            self._answer_form(self.open_forms[0])

    def _answer_form(self, form: Form) -> None:
        terminal.say(forms.form_text(form))
        values = {k: v for field in form.inputs for k, v in self._ask_for(Input(**field)).items()}
        numbered = list(enumerate(form.actions, 1))
        actions = {
            str(name).casefold(): action["id"]
            for number, action in numbered
            for name in (number, action["title"] or number, action["id"])
        }
        menu = ", ".join(f"{number} {action['title'] or action['id']}" for number, action in numbered)
        while (choice := self._ask(f"Choose {menu}: ").strip().casefold()) not in actions:
            terminal.error("Type one of the numbers.")
        self._show_run(submit_from_text(self._host, self._app, form.token, actions[choice], values))

    def _show_run(self, start: Coroutine[Any, Any, Run]) -> None:
        printer = turns.Printer(self._app)

        async def follow() -> RunResult:
            return await turns.follow(await start, printer.show)

        try:
            result = self._runner.run(follow())
        except InputError as error:
            terminal.error(str(error))
            self.open_forms, self.last_failed = [], True
            return
        printer.finish(result)
        turns.report(result)
        self.conversation_id, self.open_forms = result.conversation_id, result.forms
        self.last_failed = result.status == "failed"

    def _ask_for(self, field: Input) -> dict[str, Any]:
        """Asks until the value is valid for the field."""
        choices = f" ({', '.join(field.options)})" if field.options else ""
        default = f" [{field.default}]" if field.default not in (None, "") else ""
        while True:
            typed = self._ask(f"{field.label or field.variable}{choices}{default}: ").strip()
            given = {field.variable: typed or (field.default if default else None)}
            try:
                return check_inputs(
                    [field], self._runner.run(with_uploads(self._host, self._app, [field], given))
                )
            except InputError as error:
                terminal.error(str(error))

    def _ask(self, prompt: str) -> str:
        """While the user types, a thread runs the event loop, for summaries and open connections."""
        loop = self._runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            if sys.stdin.isatty() and sys.stdout.isatty():
                return input(terminal.plain(prompt))
            if sys.stdin.isatty():
                click.echo(terminal.plain(prompt), nl=False, err=True)
            return input()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
