"""Lets pages wait for a conversation to change. One query serves all that wait in this process."""

import asyncio

from chatloom.store.database.connection import Database
from chatloom.store.queries.threads import stamps

LONGEST_WAIT_SECONDS = 25  # less than proxies allow a silent request


class Changes:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Future[None], tuple[str, str]] = {}

    async def wait(self, conversation_id: str, stamp: str) -> None:
        """Until the conversation has another stamp or is gone, or the wait times out."""
        changed = asyncio.get_running_loop().create_future()
        self._waiting[changed] = conversation_id, stamp
        try:
            await asyncio.wait([changed], timeout=LONGEST_WAIT_SECONDS)
        finally:
            del self._waiting[changed]

    async def poll(self) -> None:
        if waiting := dict(self._waiting):
            ids = list({conversation_id for conversation_id, _ in waiting.values()})
            current = await self._database.read(lambda connection: stamps(connection, ids))
            for changed, (conversation_id, stamp) in waiting.items():
                if current.get(conversation_id) != stamp and not changed.done():
                    changed.set_result(None)

    def release(self) -> None:
        """End all waits at shutdown, so that pages reconnect to another server."""
        for changed in self._waiting:
            if not changed.done():
                changed.set_result(None)
