"""The turns that wait for a conversation while another process holds it.

A waiting turn announces itself. So a process signals that a conversation is free only when someone
cares, and lets a turn that came earlier to another replica go ahead of its own next one.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import TypeVar

from chatloom.errors import BusyError
from chatloom.store.database.notifications import Signals
from chatloom.store.journal.records import RunRecord

T = TypeVar("T")

MAX_WAIT_SECONDS = 1200
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
_SILENCE_SECONDS = 1.5  # after which a waiting turn's process is taken for dead


class Taken(Exception):
    """Another process is running a turn of the conversation."""


class Waiting:
    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        self._announced: dict[str, dict[str, tuple[float, asyncio.TimerHandle]]] = {}
        """By conversation and run: when the turn came, and the timer that forgets it."""
        self._ours: dict[str, asyncio.Event] = {}
        signals.on("waits", self._remember)
        signals.on("left", self._forget)
        signals.on("free", self._wake)

    async def until_claimed(self, run: RunRecord, claim: Callable[[], Awaitable[T]]) -> T:
        """Try `claim` until it no longer raises `Taken`."""
        line, has_waited = _line(run), False
        deadline, pause = monotonic() + MAX_WAIT_SECONDS, _FIRST_PAUSE
        free = self._ours[line] = asyncio.Event()
        try:
            while monotonic() < deadline:
                free.clear()
                if all(came >= run.created_at for came, _ in self._announced.get(line, {}).values()):
                    with suppress(Taken):
                        return await claim()
                has_waited = True
                await self._signals.send("waits", line, run.id, run.created_at)
                with suppress(TimeoutError):
                    await asyncio.wait_for(free.wait(), pause)
                pause = min(pause * 2, _LONGEST_PAUSE)
        finally:
            self._ours.pop(line, None)
            if has_waited:
                await self._signals.send("left", line, run.id)
        raise BusyError("Another turn of this conversation is still running. Stop it, or try again later.")

    async def freed(self, run: RunRecord) -> None:
        if self._announced.get(_line(run), {}).keys() - {run.id}:
            await self._signals.send("free", _line(run))

    def _remember(self, line: str, run_id: str, came: float) -> None:
        self._forget(line, run_id)
        timer = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._forget, line, run_id)
        self._announced.setdefault(line, {})[run_id] = (came, timer)

    def _forget(self, line: str, run_id: str) -> None:
        if known := self._announced.get(line, {}).pop(run_id, None):
            known[1].cancel()
            if not self._announced[line]:
                del self._announced[line]

    def _wake(self, line: str) -> None:
        if free := self._ours.get(line):
            free.set()


def _line(run: RunRecord) -> str:
    return run.conversation_id or run.id
