"""Keeps work whose size a user controls off the event loop.

Python runs one thread at a time, so more threads would finish no sooner, and each would take its turn
ahead of the loop. There is therefore one thread for long jobs and one for very long ones: the loop
competes with two at most, and a job waits only behind jobs of its own class.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

LONG, VERY_LONG = 50_000, 500_000
"""In characters to be analysed, of which a million take about a second."""
_COPIED_FOR_ONE_ANALYSED = 10
_CHARACTERS_FOR_AN_ITEM = 100
_TASKS_A_CYCLE = 3

_long = ThreadPoolExecutor(1, "chatloom-long")
_very_long = ThreadPoolExecutor(1, "chatloom-very-long")


def begin(work: Callable[[], T], size: int) -> Future[T]:
    return (_very_long if size >= VERY_LONG else _long).submit(work)


async def offload(work: Callable[[], T], size: int) -> T:
    """Short work is done at once, since a thread would cost more than it does."""
    return work() if size < LONG else await asyncio.wrap_future(begin(work, size))


class Pacer:
    """Lets a few tasks go on in each cycle of the event loop, in the order they came.

    It stands before work that is short, such as fitting a prompt, but that a thousand tasks may reach at
    once. The loop would do it for all of them before it read a socket again, and every stream would wait.
    """

    def __init__(self) -> None:
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._passed = 0
        """In this cycle."""

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._passed:
            loop.call_soon(self._next_cycle)
        if self._passed < _TASKS_A_CYCLE:
            self._passed += 1
        else:
            self._waiting.append(released := loop.create_future())
            await released

    def _next_cycle(self) -> None:
        self._passed = 0
        while self._waiting and self._passed < _TASKS_A_CYCLE:
            if not (released := self._waiting.popleft()).cancelled():
                released.set_result(None)
                self._passed += 1
        if self._passed:
            asyncio.get_running_loop().call_soon(self._next_cycle)


def weigh(value: Any, limit: int, item: int = _CHARACTERS_FOR_AN_ITEM) -> int:
    """The characters of JSON-like data, plus `item` for each value in it. Counting stops past `limit`."""
    total, waiting = 0, [[value]]
    while waiting:
        items = waiting.pop()
        if (total := total + item * len(items)) > limit:
            break
        for one in items:
            kind = type(one)
            if kind is str:
                total += len(one)
            elif kind is dict:
                waiting.append(one.values())
            elif kind is list or kind is tuple:
                waiting.append(one)
    return total


def copying_size(value: Any) -> int:
    """The `size` of work that only copies, encodes or compresses this data."""
    return weigh(value, VERY_LONG * _COPIED_FOR_ONE_ANALYSED) // _COPIED_FOR_ONE_ANALYSED
