"""Keeps work whose size a user controls off the event loop.

Python runs one thread at a time, so more threads would finish no sooner, and each would compete with
the loop for the GIL. So there is one thread for long jobs and one for very long ones, and a job waits
only behind jobs of its own class.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

LONG, VERY_LONG = 50_000, 500_000
"""Sizes of work, in characters for the compiler to analyse. A million take about a second."""
_COPYING_SPEEDUP = 10
_CHARACTERS_PER_ITEM = 100
_TASKS_PER_CYCLE = 3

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
        """The number of tasks let through in this cycle."""

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._passed:
            loop.call_soon(self._next_cycle)
        if self._passed < _TASKS_PER_CYCLE:
            self._passed += 1
        else:
            self._waiting.append(released := loop.create_future())
            await released

    def _next_cycle(self) -> None:
        self._passed = 0
        while self._waiting and self._passed < _TASKS_PER_CYCLE:
            if not (released := self._waiting.popleft()).cancelled():
                released.set_result(None)
                self._passed += 1
        if self._passed:
            asyncio.get_running_loop().call_soon(self._next_cycle)


def weigh(value: Any, limit: int, item: int = _CHARACTERS_PER_ITEM) -> int:
    """The characters of JSON-like data, plus `item` for each value in it. Counting stops past `limit`."""
    total, waiting = 0, [[value]]
    while waiting:
        items = waiting.pop()
        if (total := total + item * len(items)) > limit:
            break
        for child in items:
            kind = type(child)
            if kind is str:
                total += len(child)
            elif kind is dict:
                waiting.append(child.values())
            elif kind is list or kind is tuple:
                waiting.append(child)
    return total


def copying_size(value: Any) -> int:
    """The `size` of work that only copies, encodes or compresses this data."""
    return weigh(value, VERY_LONG * _COPYING_SPEEDUP) // _COPYING_SPEEDUP
