"""Lets the turns of one conversation through one at a time, in the order they came."""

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
        self._lines: dict[str, _Queue] = {}

    @asynccontextmanager
    async def turn(self, key: str) -> AsyncIterator[None]:
        line = self._lines.setdefault(key, _Queue())
        if line.length > MAX_WAITING_TURNS:
            raise BusyError(f"{MAX_WAITING_TURNS} turns already wait on this conversation. Try again later.")
        line.length += 1
        try:
            async with line.lock:
                yield
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[key]
