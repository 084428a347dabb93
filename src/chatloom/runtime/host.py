"""Starts, stops and resumes runs. `Runtime` is its public face; the server and commands use it directly."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import random
from time import monotonic, time
from typing import Any, Self
from uuid import uuid4

from chatloom.app import App, in_arm, require_runnable
from chatloom.background import BackgroundTasks
from chatloom.conversation import Conversation
from chatloom.dsl.inputs import MAX_INPUT_DEPTH, Input, check_inputs
from chatloom.engine.events import SUCCEEDED, RunFinished
from chatloom.errors import ChatloomError, ExportError, FormClosedError, InputError, NodeError, NotFoundError
from chatloom.models.base import Usage
from chatloom.offload import Pacer, copying_size, offload
from chatloom.runtime.conversation_cache import ConversationCache
from chatloom.runtime.run import Revise, Run
from chatloom.runtime.summaries import Summaries
from chatloom.runtime.turn_order import TurnOrder
from chatloom.runtime.turn_runner import TurnRunner
from chatloom.sandbox import shares
from chatloom.services import Overrides, Services, SharedServices
from chatloom.store.journal.memory import MemoryJournal
from chatloom.store.journal.records import CONTROL, TRIAL, Claim, Journal, OpenForm, Outcome, RunRecord
from chatloom.turn import TIMEOUT_ACTION, FormReply, Turn
from chatloom.values import File, Json, clean_text, files_in, is_deeper_than, map_text, to_json

DEFAULT_USER = "default"
MAX_SUB_APP_DEPTH = 5

log = logging.getLogger(__name__)


class Host:
    def __init__(self, database: str | Path | None, overrides: Overrides | None = None) -> None:
        self.shared = SharedServices(database, overrides or Overrides())
        self.journal = self._journal(database)
        self.runs: dict[str, Run] = {}
        """The runs under way in this process."""
        self.on_count: Callable[[int], None] = lambda count: None
        """Called with the number of runs under way, whenever that changes."""
        self.on_finish: Callable[[Run], None] = lambda run: None
        self.on_summary: Callable[[RunRecord, Usage], None] = lambda run, usage: None
        self._services: dict[App, Services] = {}
        self._sub_apps: dict[tuple[App, Path], App] = {}
        self._conversations = ConversationCache[Conversation]()
        self._order = TurnOrder()
        self._pacer = Pacer()
        self._last_run_ended = monotonic()
        self._summaries = Summaries(self.journal, lambda run, usage: self.on_summary(run, usage))
        self._tasks = BackgroundTasks()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def idle_seconds(self) -> float:
        return 0 if self.runs else monotonic() - self._last_run_ended

    def services(self, app: App) -> Services:
        if app not in self._services:
            self.shared.use_providers(app.config.for_app(""))
            self._services[app] = Services(app.name, app.export, app.settings, self.shared, app.tried)
        return self._services[app]

    async def start(
        self,
        app: App,
        *,
        query: str = "",
        inputs: Mapping[str, Any] | None = None,
        files: Sequence[File] = (),
        conversation_id: str | None = None,
        user: str = DEFAULT_USER,
        depth: int = 0,
        called_by: str | None = None,
        preset_answer: str | None = None,
        revise: Revise | None = None,
    ) -> Run:
        """Returns once the run is recorded. Bad input raises here; a later failure is the run's status.

        A `preset_answer` is sent in place of running the graph. `revise` edits the outcome to be stored.
        """
        require_runnable(app)
        if len(query) > (most := app.settings.limits.query_characters):
            raise InputError(
                f"The query has {len(query):,} characters, over the limit of {most:,}. "
                "Send long text as a file, or raise `limits.query_characters` in the config."
            )
        query, user = clean_text(query), clean_text(user)
        if app.export.is_chat and not query.strip() and not files:
            raise InputError(f"{app.name} is a chat app: give it a query.")
        if conversation_id and not app.export.is_chat:
            raise InputError(f"{app.name} is a {app.mode} app, which has no conversations.")
        values, stored = await _checked_inputs(app.export.inputs, inputs or {})
        new = app.export.is_chat and not conversation_id
        conversation_id = str(uuid4()) if new else clean_text(conversation_id or "") or None
        record = RunRecord(
            str(uuid4()), app.name, user, conversation_id, query, stored, to_json(files), time()
        )
        if not called_by:
            app = await self._join_arm(app, record, is_new=new or not conversation_id)
        record.called_by, record.version = called_by, app.version
        turn = self._turn(app, record, inputs=values, files=list(files), depth=depth)
        return await self._launch(app, Run(record, preset_answer, revise), turn, new=new)

    async def submit(
        self,
        app: App,
        token: str,
        action: str,
        inputs: Mapping[str, Any],
        user: str,
        revise: Revise | None = None,
    ) -> Run:
        """Answer a human-input form, and go on with its run."""
        open_form = await self.journal.form(token)
        if (open_form.run.app, open_form.run.end_user) != (app.name, user):
            raise NotFoundError("There is no such form.")
        if open_form.form["expires_at"] <= time():
            await self.expire(app, token, revise)
            raise FormClosedError
        if (node_id := open_form.form["node_id"]) not in app.export.nodes:
            raise ExportError(
                f"{app.name} no longer has the node {node_id} that made this form. "
                "Put it back to go on; otherwise the run is stopped when the form expires."
            )
        actions = [offered["id"] for offered in open_form.form["actions"]]
        if action not in actions:
            raise InputError(f"The form has no action `{action}`. Choose one of: {', '.join(actions)}.")
        values, _ = await _checked_inputs([Input(**field) for field in open_form.form["inputs"]], inputs)
        return await self._resume(app, open_form, FormReply(token, action, values), revise)

    async def expire(self, app: App, token: str, revise: Revise | None = None) -> Run:
        """Go on with a run by the time-out branch of its form."""
        open_form = await self.journal.form(token)
        return await self._resume(app, open_form, FormReply(token, TIMEOUT_ACTION, {}), revise)

    def stop(self, run_id: str) -> bool:
        """False if the run is not under way in this process."""
        if run := self.runs.get(run_id):
            run.stop()
        return run is not None

    async def adopt_summaries(self, apps: Mapping[str, App]) -> None:
        """Write the summaries that dead processes left undone for these apps, by name."""
        for record, claim in await self.journal.adopt_summaries(list(apps)):
            app = in_arm(apps[record.app], record.trial, record.arm)
            conversation = _blank_conversation(app, record.conversation_id)
            await conversation.catch_up(claim)
            turn = self._turn(app, record, inputs=record.inputs, conversation=conversation)
            self._summaries.write_soon(app, turn, record)

    def forget(self, conversation_id: str) -> None:
        """Drop a deleted conversation from this process's cache."""
        self._conversations.forget(conversation_id)

    def forget_idle(self) -> None:
        self._conversations.forget_idle()

    async def unload(self, app: App) -> None:
        """Close the services of an app that was replaced, once the runs now under way have ended."""
        if running := [run for run in self.runs.values() if run.record.app == app.name]:
            await asyncio.gather(*(run.finished() for run in running), return_exceptions=True)
        for key in [key for key in self._sub_apps if key[0] is app]:
            await self.unload(self._sub_apps.pop(key))
        if app.trial_arm:
            await self.unload(app.trial_arm)
        if services := self._services.pop(app, None):
            await services.close()

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Start a task that `close` waits for."""
        self._tasks.start(work)

    async def close(self) -> None:
        """Stop the runs under way, and wait until their answers so far are stored."""
        while self._tasks:
            for run in self.runs.values():
                run.stop()
            await asyncio.wait(self._tasks)
        await self._summaries.close()
        await self.journal.close()
        for services in self._services.values():
            await services.close()
        await self.shared.close()

    def _cache(self, conversation: Conversation) -> None:
        self._conversations.keep(conversation.id, conversation, conversation.size_in_bytes)

    async def _join_arm(self, app: App, record: RunRecord, *, is_new: bool) -> App:
        """The arm is drawn once, so a conversation keeps it on any replica and under any later share."""
        if not (trial := app.settings.trial):
            return app
        if is_new:
            record.trial, record.arm = trial.name, TRIAL if random() < trial.share else CONTROL
        elif (first := await self.journal.arm_of(record.conversation_id or ""))[0] == trial.name:
            record.trial, record.arm = first
        return in_arm(app, record.trial, record.arm)

    def _journal(self, database: str | Path | None) -> Journal:
        if database is None:
            return MemoryJournal()
        from chatloom.store.journal.sql import SqlJournal

        return SqlJournal(self.shared.database, self.stop)

    def _turn(self, app: App, record: RunRecord, **given: Any) -> Turn:
        async def run_app(path: Path, inputs: Mapping[str, Any]) -> dict[str, Any]:
            return await self._run_sub_app(app, path, inputs, record, given.get("depth", 0) + 1)

        services = self.services(app)
        # Later turns rebuild this turn's prompt from its stored time, so the prompt must use that time.
        now = time() if "reply" in given else record.created_at
        return Turn(services, services.environment, record.end_user, record.query, run_app, now=now, **given)

    async def _resume(self, app: App, open_form: OpenForm, reply: FormReply, revise: Revise | None) -> Run:
        record = replace(open_form.run)
        app = in_arm(app, record.trial, record.arm)
        run = Run(record, revise=revise)
        if open_form.form["node_id"] not in app.export.nodes:
            run.stop()  # the app was edited and has lost the form's node
        files = [File.from_json(file) for file in record.files]
        turn = self._turn(app, record, inputs=record.inputs, files=files, reply=reply)
        return await self._launch(app, run, turn, new=False)

    async def _launch(self, app: App, run: Run, turn: Turn, *, new: bool) -> Run:
        self.runs.setdefault(run.id, run)
        self.on_count(len(self.runs))
        self.in_background(self._execute(app, run, turn, new))
        try:
            await run.begun()
        except asyncio.CancelledError:
            if not turn.reply:  # nobody has its id yet, so nobody else could stop it
                run.stop()
            raise
        return run

    async def _execute(self, app: App, run: Run, turn: Turn, new: bool) -> None:
        if not turn.depth:  # a workflow that is called as a tool uses its caller's share
            shares.caller.set(shares.ShareOwner(app.name, run.id))
        try:
            async with self._order.turn(run.record.conversation_id or run.id):
                self.runs[run.id] = run
                claim, saved = await self._claim(app, run, turn, new)
                try:
                    await self._summaries.before_turn(app, turn)
                    await self._pacer.wait()
                    outcome = await TurnRunner(app, run, turn, claim).outcome(saved)
                    await self._finish(app, run, turn, outcome)
                except Exception:
                    self.journal.abandon(run.record)
                    raise
        except Exception as error:
            if not isinstance(error, ChatloomError):
                log.exception("Run %s met an unexpected error", run.id)
            if not run.has_begun:
                run.refuse(error)
                return
            run.result.status, run.result.error = "failed", str(error)
            run.result.error_type = type(error).__name__
        finally:
            if self.runs.get(run.id) is run:
                del self.runs[run.id]
                self._last_run_ended = monotonic()
                self.on_count(len(self.runs))
        run.emit(RunFinished(run.result))
        self.on_finish(run)

    async def _claim(self, app: App, run: Run, turn: Turn, new: bool) -> tuple[Claim, Json | None]:
        """Gives `turn` its conversation. Also returns the saved state of a run that goes on after a pause."""
        record, saved = run.record, None
        conversation = self._conversations.get(record.conversation_id or "")
        if conversation is None:
            conversation = _blank_conversation(app, record.conversation_id)
        known, given = len(conversation), turn.reply.inputs if turn.reply else turn.inputs
        file_ids = [file.id for value in (turn.files, *given.values()) for file in files_in(value)]
        if turn.reply:
            claim, saved = await self.journal.resume(
                record, turn.reply.token, known_turns=known, file_ids=file_ids
            )
        else:
            claim = await self.journal.claim(record, new=new, known_turns=known, file_ids=file_ids)
        if record.conversation_id:
            await conversation.catch_up(claim)
            self._cache(conversation)
            turn.conversation = conversation
        return claim, saved

    async def _finish(self, app: App, run: Run, turn: Turn, outcome: Outcome) -> None:
        if run.revise:
            outcome = run.revise(outcome)
            run.result.answer, run.result.outputs = run.record.answer, run.record.outputs
        if every := self._summaries.every(app, turn):
            outcome = replace(outcome, summary_every=every)
        is_summary_due = await self.journal.finish(outcome)
        if turn.conversation is not None and outcome.is_turn:
            turn.conversation.add(outcome.as_turn(len(turn.conversation) + 1))
            self._cache(turn.conversation)
        if is_summary_due:
            self._summaries.write_soon(app, turn, run.record)

    async def _run_sub_app(
        self, caller: App, path: Path, inputs: Mapping[str, Any], calling_run: RunRecord, depth: int
    ) -> dict[str, Any]:
        if depth > MAX_SUB_APP_DEPTH:
            raise NodeError(f"workflows call one another more than {MAX_SUB_APP_DEPTH} deep, at {path.name}.")
        if (caller, path) not in self._sub_apps:
            self._sub_apps[caller, path] = await asyncio.to_thread(App.load, path, config=caller.config)
        app = self._sub_apps[caller, path]
        run = await self.start(
            app,
            query=str(inputs.get("query", "")),
            inputs=inputs,
            user=calling_run.end_user,
            depth=depth,
            called_by=calling_run.called_by or calling_run.id,
        )
        try:
            result = await run.finished()
        finally:
            run.stop()
        if result.status not in SUCCEEDED:
            raise NodeError(f"the workflow {app.name} did not succeed: {result.error or result.status}")
        return result.outputs


def _blank_conversation(app: App, conversation_id: str | None) -> Conversation:
    return Conversation(conversation_id or "", cites_in_answers=app.settings.citations_in_answer)


async def _checked_inputs(
    declared: Sequence[Input], inputs: Mapping[str, Any]
) -> tuple[dict[str, Any], Json]:
    """The inputs as a run uses them, and as they are stored."""

    def work() -> tuple[dict[str, Any], Json]:
        values = check_inputs(declared, _cleaned(inputs))
        return values, to_json(values)

    return await offload(work, copying_size(dict(inputs)))


def _cleaned(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if is_deeper_than(dict(inputs), MAX_INPUT_DEPTH):
        raise InputError(f"The inputs are nested deeper than the limit of {MAX_INPUT_DEPTH} levels.")
    return {name: map_text(value, clean_text) for name, value in inputs.items()}  # NaN stays, to be refused
