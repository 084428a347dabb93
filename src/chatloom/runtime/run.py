"""A run as its listeners see it. A listener is only a position in its events, so none can delay it."""

import asyncio
from collections.abc import AsyncIterator, Callable

from chatloom.engine.events import Event, RunFinished, RunResult
from chatloom.store.journal.records import Outcome, RunRecord

Revise = Callable[[Outcome], Outcome]


class Run:
    def __init__(
        self,
        record: RunRecord,
        preset_answer: str | None = None,
        revise: Revise | None = None,
    ) -> None:
        self.record, self.preset_answer, self.revise = record, preset_answer, revise
        self.id = record.id
        self.answer_before_pause, self.steps_before_pause = record.answer, record.steps
        self.usage_before_pause = record.usage
        self.result = RunResult(record.id, record.conversation_id, started_at=record.created_at)
        self.stop_requested = False
        self.deadline: asyncio.Timeout | None = None
        """Set while the graph runs. A stop moves it, so that claim and finish are never cut short."""
        self._events: list[Event] = []
        self._waiting: list[asyncio.Future[None]] = []
        self._refusal: Exception | None = None

    def emit(self, event: Event) -> None:
        self._events.append(event)
        if self._waiting:
            self._wake()

    def refuse(self, error: Exception) -> None:
        """End a run that could not claim its conversation, and so never began."""
        self._refusal = error
        self._wake()

    def stop(self) -> None:
        self.stop_requested = True
        if self.deadline and not self.deadline.expired():
            self.deadline.reschedule(0)

    async def begun(self) -> None:
        """Wait until the run is recorded. Raises the error that prevented that."""
        while not self.has_begun:
            if self._refusal:
                raise self._refusal
            await self._change()

    async def batches(self, start: int = 0) -> AsyncIterator[list[Event]]:
        """The events from number `start` to the last, in batches of all that have arrived."""
        while True:
            if batch := self._events[start:]:
                start += len(batch)
                yield batch
            elif self.is_over:
                return
            else:
                await self._change()

    async def finished(self) -> RunResult:
        await self.begun()
        while not self.is_over:
            await self._change()
        return self.result

    @property
    def has_begun(self) -> bool:
        return bool(self._events)

    @property
    def is_over(self) -> bool:
        return self.has_begun and isinstance(self._events[-1], RunFinished)

    def _change(self) -> asyncio.Future[None]:
        self._waiting.append(asyncio.get_running_loop().create_future())
        return self._waiting[-1]

    def _wake(self) -> None:
        for waiter in self._waiting:
            if not waiter.done():
                waiter.set_result(None)
        self._waiting.clear()
