"""Shares the sandbox's processes out, so that one run or one app can never hold them all.

A call cannot be interrupted, and may sleep for its whole time-out. So taking turns is not enough: some
places have to stay free for whoever comes next.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import NamedTuple


class ShareOwner(NamedTuple):
    app: str
    run_id: str


_NO_ONE = ShareOwner("", "")
caller = ContextVar("caller", default=_NO_ONE)
"""Whose calls the current task makes."""


class Shares:
    """A run that has a call under way starts another only while its app has fewer than `share`.

    A run's first call may take its app to twice that, and all apps together have three times as many.
    """

    def __init__(self, share: int) -> None:
        self._share = share
        self._of_app: Counter[str] = Counter()
        self._of_run: Counter[ShareOwner] = Counter()
        self._waiting: dict[str, dict[ShareOwner, deque[asyncio.Future[None]]]] = {}

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        who, given = caller.get(), asyncio.get_running_loop().create_future()
        self._waiting.setdefault(who.app, {}).setdefault(who, deque()).append(given)
        self._admit()
        try:
            await given
            yield
        finally:
            if given.done() and not given.cancelled():
                self._of_app -= Counter([who.app])
                self._of_run -= Counter([who])
                self._admit()

    def _admit(self) -> None:
        while self._of_app.total() < 3 * self._share and (who := self._next()):
            runs = self._waiting.pop(who.app)
            calls = runs.pop(who)
            if not (given := calls.popleft()).cancelled():
                given.set_result(None)
                self._of_app[who.app] += 1
                self._of_run[who] += 1
            if calls:  # to the back of each line
                runs[who] = calls
            if runs:
                self._waiting[who.app] = runs

    def _next(self) -> ShareOwner | None:
        """The longest-waiting run that may start a call, of the app that has fewest under way."""
        for app in sorted(self._waiting, key=self._of_app.__getitem__):
            if (count := self._of_app[app]) < 2 * self._share:
                for who in self._waiting[app]:
                    if count < self._share or not self._of_run[who]:
                        return who
        return None
