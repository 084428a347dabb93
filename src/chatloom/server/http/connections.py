"""Drops clients that hold a connection and do nothing with it: they send no request, or read no reply.

uvicorn times only the silence between two requests, and waits for ever for a reply to be read, even on a
connection that it is closing.
"""

import asyncio
import logging
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 60.0
_CHECKS = 12

log = logging.getLogger(__name__)


class TimedConnection(HttpToolsProtocol):
    _progress: tuple[Any, ...] = ()
    _idle_checks = 0
    _drains = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def _check_later(self) -> None:
        self._timer = self.loop.call_later(STALL_SECONDS / _CHECKS, self._check)

    def _check(self) -> None:
        unread = self.transport.get_write_buffer_size()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        awaits_request = not is_answering and self.timeout_keep_alive_task is None
        # A growing buffer is not progress, or pings would keep open a stream that no one reads.
        has_progressed = self._progress[:2] != (id(self.cycle), self._drains) or unread < self._progress[2]
        self._progress = (id(self.cycle), self._drains, unread)
        self._idle_checks = self._idle_checks + 1 if (unread or awaits_request) and not has_progressed else 0
        if self._idle_checks < _CHECKS - 1:
            self._check_later()
            return
        if unread:
            log.warning("A client read nothing for %g s, so its connection was closed", STALL_SECONDS)
        self.transport.abort()
