"""Server-sent events, for a client that may be slow or gone."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

PING_SECONDS = 10.0

log = logging.getLogger(__name__)


class EventStream(Response):
    """Sends each piece that `frames` yields as one write.

    Nothing is buffered here: while the client does not read, `frames` is not asked for more.
    """

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[str, None], ping: str = "event: ping\n\n") -> None:
        self._frames, self._ping = frames, ping
        self.status_code = 200
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        try:
            async with asyncio.timeout(None) as disconnect, aclosing(self._frames) as frames:
                watcher = asyncio.create_task(self._watch(receive, send, disconnect))
                try:
                    async for text in frames:
                        if text:
                            await send(_body(text))
                    await send({"type": "http.response.body"})
                finally:
                    watcher.cancel()
        except TimeoutError:
            log.debug("A client left its stream")

    async def _watch(self, receive: Receive, send: Send, disconnect: asyncio.Timeout) -> None:
        """Ping the client, and end the response once it hangs up or is dropped."""
        while not await _hangs_up(receive):
            await send(_body(self._ping))
        disconnect.reschedule(0)


async def _hangs_up(receive: Receive) -> bool:
    try:
        async with asyncio.timeout(PING_SECONDS):
            while (await receive())["type"] != "http.disconnect":
                pass
    except TimeoutError:
        return False
    return True


def _body(text: str) -> Message:
    return {"type": "http.response.body", "body": text.encode(), "more_body": True}
