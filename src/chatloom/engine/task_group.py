"""Runs coroutines concurrently, and cancels the rest when one fails."""

import asyncio
from collections.abc import Awaitable, Callable

Work = Callable[[], Awaitable[None]]


class TaskGroup:
    """A task group that raises its first failure itself, rather than an `ExceptionGroup`.

    `asyncio.TaskGroup` never sees the failure, since it would then swallow a cancellation that came while
    the other tasks were ending.
    """

    def __init__(self) -> None:
        self._group = asyncio.TaskGroup()
        self._tasks: list[asyncio.Task[None]] = []
        self._failure: Exception | None = None

    async def run(self, *first: Work) -> None:
        async with self._group:
            for work in first:
                self.add(work)
        if self._failure:
            raise self._failure

    def add(self, work: Work) -> None:
        if not self._failure:
            self._tasks.append(self._group.create_task(self._do(work)))

    async def _do(self, work: Work) -> None:
        try:
            await work()
        except Exception as error:
            if not self._failure:
                self._failure = error
                for task in self._tasks:
                    task.cancel()
