"""Shares out the sandbox's processes, so that one run or one app can never hold them all.

A call cannot be preempted, and may sleep for its whole timeout. So a fair queue is not enough: some slots
must stay free for whoever comes next.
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


_NO_OWNER = ShareOwner("", "")
caller = ContextVar("caller", default=_NO_OWNER)
"""The app and run that the current task's calls count against."""


class Shares:
    """A run with a call in progress starts another only while its app has fewer than `share` calls.

    A run's first call may take its app to twice `share`. All apps together may have three times `share`.
    """

    def __init__(self, share: int) -> None:
        self._share = share
        self._calls_by_app: Counter[str] = Counter()
        self._calls_by_run: Counter[ShareOwner] = Counter()
        self._waiting: dict[str, dict[ShareOwner, deque[asyncio.Future[None]]]] = {}

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        owner, admitted = caller.get(), asyncio.get_running_loop().create_future()
        self._waiting.setdefault(owner.app, {}).setdefault(owner, deque()).append(admitted)
        self._admit()
        try:
            await admitted
            yield
        finally:
            if admitted.done() and not admitted.cancelled():
                self._calls_by_app -= Counter([owner.app])
                self._calls_by_run -= Counter([owner])
                self._admit()

    def _admit(self) -> None:
        while self._calls_by_app.total() < 3 * self._share and (owner := self._next()):
            runs = self._waiting.pop(owner.app)
            calls = runs.pop(owner)
            if not (admitted := calls.popleft()).cancelled():
                admitted.set_result(None)
                self._calls_by_app[owner.app] += 1
                self._calls_by_run[owner] += 1
            if calls:  # requeue at the back
                runs[owner] = calls
            if runs:
                self._waiting[owner.app] = runs

    def _next(self) -> ShareOwner | None:
        """The longest-waiting run that may start a call, from the app with the fewest calls in progress."""
        for app in sorted(self._waiting, key=self._calls_by_app.__getitem__):
            if (count := self._calls_by_app[app]) < 2 * self._share:
                for owner in self._waiting[app]:
                    if count < self._share or not self._calls_by_run[owner]:
                        return owner
        return None
