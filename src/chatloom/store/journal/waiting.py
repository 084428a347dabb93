"""The turns that wait for a conversation while another process holds it.

A waiting turn announces itself. So a process signals that a conversation is free only when a turn
waits, and lets a turn that came earlier to another replica go ahead of its own next one.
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
_FIRST_DELAY, _LONGEST_DELAY = 0.02, 0.5
_SILENCE_SECONDS = 1.5  # after which a waiting turn's process is taken for dead


class ConversationBusy(Exception):
    """Another process is running a turn of the conversation."""


class WaitingTurns:
    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        self._announced: dict[str, dict[str, tuple[float, asyncio.TimerHandle]]] = {}
        """By conversation and run: when the turn arrived, and the timer that forgets it."""
        self._local: dict[str, asyncio.Event] = {}
        signals.on("waits", self._remember)
        signals.on("left", self._forget)
        signals.on("free", self._wake)

    async def until_claimed(self, run: RunRecord, claim: Callable[[], Awaitable[T]]) -> T:
        """Try `claim` until it no longer raises `ConversationBusy`."""
        key, has_waited = _queue_key(run), False
        deadline, delay = monotonic() + MAX_WAIT_SECONDS, _FIRST_DELAY
        free = self._local[key] = asyncio.Event()
        try:
            while monotonic() < deadline:
                free.clear()
                if all(
                    arrived_at >= run.created_at for arrived_at, _ in self._announced.get(key, {}).values()
                ):
                    with suppress(ConversationBusy):
                        return await claim()
                has_waited = True
                await self._signals.send("waits", key, run.id, run.created_at)
                with suppress(TimeoutError):
                    await asyncio.wait_for(free.wait(), delay)
                delay = min(delay * 2, _LONGEST_DELAY)
        finally:
            self._local.pop(key, None)
            if has_waited:
                await self._signals.send("left", key, run.id)
        raise BusyError("Another turn of this conversation is still running. Stop it, or try again later.")

    async def freed(self, run: RunRecord) -> None:
        if self._announced.get(_queue_key(run), {}).keys() - {run.id}:
            await self._signals.send("free", _queue_key(run))

    def _remember(self, key: str, run_id: str, arrived_at: float) -> None:
        self._forget(key, run_id)
        timer = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._forget, key, run_id)
        self._announced.setdefault(key, {})[run_id] = (arrived_at, timer)

    def _forget(self, key: str, run_id: str) -> None:
        if known := self._announced.get(key, {}).pop(run_id, None):
            known[1].cancel()
            if not self._announced[key]:
                del self._announced[key]

    def _wake(self, key: str) -> None:
        if free := self._local.get(key):
            free.set()


def _queue_key(run: RunRecord) -> str:
    return run.conversation_id or run.id
