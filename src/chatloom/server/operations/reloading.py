"""Reloads a server's apps when SIGHUP or `chatloom reload` asks."""

import logging
import os
import socket
from functools import partial

from chatloom.errors import ChatloomError
from chatloom.server.apps import Apps
from chatloom.store.database.connection import Database
from chatloom.store.features import reloads
from chatloom.values import Json

log = logging.getLogger(__name__)


class Reloader:
    def __init__(self, apps: Apps, database: Database) -> None:
        self._apps, self._database = apps, database
        self._seen: set[str] = set()
        self._is_asked = False

    def ask(self) -> None:
        self._is_asked = True

    async def skip_earlier_requests(self) -> None:
        """Called before the first load, which satisfies every request made so far."""
        self._seen = await self._database.read(reloads.requests)

    async def poll(self) -> None:
        requests = await self._database.read(reloads.requests)
        if (new := requests - self._seen) or self._is_asked:
            await self._answer(new, None)
            self._seen, self._is_asked = requests, False
            await self._answer(new, await self._reload())

    async def _answer(self, requests: set[str], report: list[Json] | None) -> None:
        server = f"{socket.gethostname()}, process {os.getpid()}"
        for request in requests:
            await self._database.write(
                partial(reloads.answer, request_id=request, server=server, report=report)
            )

    async def _reload(self) -> list[Json]:
        apps = self._apps
        before = {name: served.app.version for name, served in apps.ready.items()}
        try:
            errors = await apps.reload()
        except ChatloomError as error:
            log.error("Nothing was reloaded: %s", error)
            errors = dict.fromkeys(before, str(error))
        after = {name: served.app.version for name, served in apps.ready.items()}
        log.info("Reloaded: %s", ", ".join(f"{name} {version}" for name, version in after.items()))
        return [
            {"app": name, "was": before.get(name), "version": after.get(name), "error": errors.get(name)}
            for name in sorted({*before, *after, *errors})
        ]
