"""Runs the turns of one conversation one at a time, in order of arrival."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from chatloom.errors import BusyError

MAX_WAITING_TURNS = 64


@dataclass(slots=True)
class _Queue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0


class TurnOrder:
    def __init__(self) -> None:
        self._queues: dict[str, _Queue] = {}

    @asynccontextmanager
    async def turn(self, key: str) -> AsyncIterator[None]:
        queue = self._queues.setdefault(key, _Queue())
        if queue.length > MAX_WAITING_TURNS:
            raise BusyError(f"{MAX_WAITING_TURNS} turns already wait on this conversation. Try again later.")
        queue.length += 1
        try:
            async with queue.lock:
                yield
        finally:
            queue.length -= 1
            if not queue.length:
                del self._queues[key]
