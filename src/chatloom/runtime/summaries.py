"""Keeps a conversation's rolling summary up to date.

A summary records the last turn that it covers and changes nothing else. A failed one is retried with
backoff. If its process dies, another process takes it over.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from chatloom.app import App
from chatloom.background import BackgroundTasks
from chatloom.errors import ChatloomError, StoreError
from chatloom.models.base import Usage
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.prompts.summarise import CONVERSATION_PROMPT, is_time_to_retry, summarise
from chatloom.store.journal.records import Journal, RunRecord
from chatloom.turn import Turn

_SECONDS_AT_CLOSE = 10

log = logging.getLogger(__name__)


class Summaries:
    def __init__(self, journal: Journal, on_summary: Callable[[RunRecord, Usage], None]) -> None:
        """`on_summary` is called for each summary that is written in the background, after its run ended."""
        self._journal, self._on_summary = journal, on_summary
        self._tasks = BackgroundTasks()

    async def before_turn(self, app: App, turn: Turn) -> None:
        if app.settings.summary.enabled and app.settings.summary.when == "before":
            await self._update(app, turn)

    def every(self, app: App, turn: Turn) -> int | None:
        """The turns between summaries, if the app has them written in the background."""
        settings = app.settings.summary
        is_wanted = settings.enabled and settings.when == "background" and _prompts_using_summary(app, turn)
        return settings.every if is_wanted else None

    def write_soon(self, app: App, turn: Turn, run: RunRecord) -> None:
        """Write the summary that `run` made due."""
        self._tasks.start(self._write(app, turn, run))

    async def close(self) -> None:
        """Wait briefly for summaries, or a command that runs one turn would never get one."""
        if tasks := list(self._tasks):
            for late in (await asyncio.wait(tasks, timeout=_SECONDS_AT_CLOSE))[1]:
                late.cancel()
            await asyncio.wait(tasks)

    async def _write(self, app: App, turn: Turn, run: RunRecord) -> None:
        charged = len(turn.summaries)
        try:
            await self._update(app, turn)
        except Exception:
            log.exception("Conversation %s was not summarised", run.conversation_id)
        for usage in turn.summaries[charged:]:
            self._on_summary(run, usage)
            with suppress(StoreError):
                await self._journal.charge_summary(run, usage.to_json())
        with suppress(StoreError):  # the lease then expires, and the process that adopts it finds nothing due
            await self._journal.end_summary(run)

    async def _update(self, app: App, turn: Turn) -> None:
        conversation, settings = turn.conversation, app.settings.summary
        prompts = _prompts_using_summary(app, turn)
        if not (conversation and prompts):
            return
        if not (due := await conversation.compute(lambda memory: memory.summary_due(every=settings.every))):
            return
        # Counted in turns, so that a process that runs only one turn backs off too.
        if not is_time_to_retry(len(conversation) - conversation.summary[1] - settings.every):
            return
        text, last_turn = due
        try:
            model = prompts[-1].model_in(turn.services)
            summary, usage = await summarise(turn.services, settings, model, CONVERSATION_PROMPT, text)
            turn.summaries.append(usage)
            if summary:
                await self._journal.save_summary(conversation.id, summary, last_turn)
                conversation.set_summary(summary, last_turn)
                await self._update(app, turn)  # A long gap takes several steps.
        except ChatloomError as error:
            log.warning("Conversation %s was not summarised: %s", conversation.id, error)


def _prompts_using_summary(app: App, turn: Turn) -> list[NodePrompt]:
    prompts = [plan.prompt for plan in app.plan.nodes.values() if plan.prompt and plan.prompt.memory]
    return [p for p in prompts if turn.services.budget(p.settings) and not p.stays_faithful]
