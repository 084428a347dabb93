"""Keeps conversations in memory, for a runtime that has no database."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from chatloom.errors import FormClosedError, NoConversationError, NotFoundError
from chatloom.store.journal.records import Claim, OpenForm, Outcome, PastTurn, RunRecord
from chatloom.values import Json


@dataclass(slots=True)
class _ConversationState:
    owner: tuple[str, str]
    arm: tuple[str | None, str | None]
    turns: list[PastTurn] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    summary: tuple[str, int] = ("", 0)
    is_being_summarised: bool = False


class MemoryJournal:
    def __init__(self) -> None:
        self._conversations: dict[str, _ConversationState] = {}
        self._paused: dict[str, Outcome] = {}
        self._form_runs: dict[str, str] = {}

    async def claim(
        self, run: RunRecord, *, new: bool, known_turns: int, file_ids: Sequence[str] = ()
    ) -> Claim:
        if run.conversation_id is None:
            return Claim()
        if new:
            self._conversations[run.conversation_id] = _ConversationState(
                (run.app, run.end_user), (run.trial, run.arm)
            )
        found = self._conversations.get(run.conversation_id)
        if found is None or found.owner != (run.app, run.end_user):
            raise NoConversationError(run.conversation_id)
        return Claim(len(found.turns), found.turns[known_turns:], found.variables, *found.summary)

    async def finish(self, outcome: Outcome) -> bool:
        run = outcome.run
        if outcome.pause is not None:
            self._paused[run.id] = outcome
            self._form_runs |= {form["token"]: run.id for form in outcome.forms}
        elif run.conversation_id is not None:
            found = self._conversations[run.conversation_id]
            found.variables |= outcome.variables
            found.turns.append(outcome.as_turn(len(found.turns) + 1))
            if outcome.summary_every and not found.is_being_summarised:
                found.is_being_summarised = len(found.turns) - found.summary[1] >= outcome.summary_every
                return found.is_being_summarised
        return False

    def stop_waiting(self) -> None:
        """Nothing is waited for here."""

    def abandon(self, run: RunRecord) -> None:
        """Nothing is held here between a claim and its finish."""

    async def arm_of(self, conversation_id: str) -> tuple[str | None, str | None]:
        found = self._conversations.get(conversation_id)
        return found.arm if found else (None, None)

    async def form(self, token: str) -> OpenForm:
        if token not in self._form_runs:
            raise NotFoundError("There is no such form.")
        outcome = self._paused.get(self._form_runs[token])
        for form in outcome.forms if outcome else ():
            if outcome and form["token"] == token:
                return OpenForm(form, outcome.run)
        raise FormClosedError

    async def resume(
        self, run: RunRecord, token: str, *, known_turns: int, file_ids: Sequence[str] = ()
    ) -> tuple[Claim, Json]:
        await self.form(token)
        state = self._paused.pop(run.id).pause or {}
        return await self.claim(run, new=False, known_turns=known_turns), state

    async def save_summary(self, conversation_id: str, summary: str, through_turn: int) -> None:
        self._conversations[conversation_id].summary = (summary, through_turn)

    async def charge_summary(self, run: RunRecord, usage: Json) -> None:
        """No bill is kept here."""

    async def end_summary(self, run: RunRecord) -> None:
        self._conversations[run.conversation_id or ""].is_being_summarised = False

    async def adopt_summaries(self, apps: Collection[str]) -> Sequence[tuple[RunRecord, Claim]]:
        return ()

    async def close(self) -> None:
        self._conversations.clear()
