"""Messages between replicas, by PostgreSQL's LISTEN and NOTIFY.

A signal only saves time. It is lost while a connection is down, and SQLite has no signals, so code
that waits for one also polls the rows.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from chatloom.errors import StoreError
from chatloom.store.database.connection import Database
from chatloom.values import dumps

_CHANNEL = "chatloom_1"  # the number is the format's version
_NOTIFY = select(func.pg_notify(_CHANNEL, bindparam("payload")))
_RECONNECT_SECONDS = 1.0
_PART_CHARACTERS = 3900  # a signal holds 8,000 bytes, and quoting may double ASCII

log = logging.getLogger(__name__)


def notify(connection: Connection, topic: str, *values: Any) -> None:
    """Every process receives the signal once the transaction commits, this one included."""
    if connection.dialect.name == "postgresql":
        connection.execute(_NOTIFY, {"payload": dumps([topic, *values])})


class Signals:
    """This process's one listening connection."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._handlers: dict[str, Callable[..., object]] = {}
        self._listening: asyncio.Task[None] | None = None
        self.connected = asyncio.Event()

    def on(self, topic: str, handler: Callable[..., object]) -> None:
        """The handler is called with the signal's values."""
        self._handlers[topic] = handler

    def listen(self) -> None:
        """Start listening, unless this process does already."""
        if self._database.is_postgres and self._listening is None:
            self._listening = asyncio.create_task(self._keep_listening())

    async def send(self, topic: str, *values: Any) -> None:
        await self._send(lambda connection: notify(connection, topic, *values))

    async def send_long(self, topic: str, key: str, text: str) -> None:
        """Sends printable ASCII in order, as signals of the key, the number of parts left, and a part."""
        parts = [text[start : start + _PART_CHARACTERS] for start in range(0, len(text), _PART_CHARACTERS)]

        def work(connection: Connection) -> None:
            for number, part in enumerate(parts, 1):
                notify(connection, topic, key, len(parts) - number, part)

        await self._send(work)

    async def close(self) -> None:
        if self._listening and self._listening.cancel():
            await asyncio.wait([self._listening])

    async def _send(self, work: Callable[[Connection], None]) -> None:
        if self._database.is_postgres:
            try:
                await self._database.write(work)
            except StoreError as error:
                log.debug("A signal was lost: %s", error)

    async def _keep_listening(self) -> None:
        import psycopg

        address, options = self._database.connect_arguments()
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(
                    address, autocommit=True, **options
                ) as connection:
                    await connection.execute(f"LISTEN {_CHANNEL}")
                    self.connected.set()
                    async for signal in connection.notifies():
                        self._deliver(signal.payload)
            except psycopg.Error:
                if self.connected.is_set():
                    log.warning("The connection on which replicas signal was lost. Reconnecting.")
            self.connected.clear()
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _deliver(self, payload: str) -> None:
        try:
            topic, *values = json.loads(payload)
            if handler := self._handlers.get(topic):
                handler(*values)
        except Exception:
            log.exception("A signal could not be handled")
