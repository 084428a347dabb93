"""Stores and counts calls once they have ended, and deletes old ones."""

import asyncio
import logging
from time import time

from chatloom.background import BackgroundTasks
from chatloom.errors import StoreError
from chatloom.proxy.recording import record
from chatloom.proxy.reply import UpstreamReply
from chatloom.proxy.service import InFlightRequest, Proxy, log_error
from chatloom.runtime.run import Run
from chatloom.runtime.trace import TRACE_VERSION, node_to_json
from chatloom.server.operations.logs import log_run
from chatloom.server.operations.telemetry import Telemetry
from chatloom.server.state import Server
from chatloom.store.journal.removal import delete_expired

log = logging.getLogger("chatloom.proxy")

_DAY = 86_400
_LONGEST_WAIT_SECONDS = 2
_UNAUTHORIZED = (401, 403)


class Recorder:
    def __init__(self, proxy: Proxy, server: Server) -> None:
        self._proxy, self._server = proxy, server
        endpoint = server.settings.otlp_endpoint
        self._telemetry = Telemetry(endpoint) if endpoint else None
        self._pending = BackgroundTasks()
        self._advised: set[int] = set()

    async def finish(self, passing: InFlightRequest, reply: UpstreamReply) -> None:
        """Records in a task that outlives a hang-up. A slow database delays the reply only briefly."""
        if reply.status not in _UNAUTHORIZED:  # else anyone who can reach the port could fill the store
            task = self._pending.start(self._record(passing, reply))
            await asyncio.wait([task], timeout=_LONGEST_WAIT_SECONDS)

    async def close(self) -> None:
        await asyncio.gather(*self._pending)
        if self._telemetry:
            await self._telemetry.close()

    async def delete_expired_calls(self) -> None:
        """Runs until it is cancelled. In-memory calls are deleted once they are too old to carry."""
        proxy, days = self._proxy, self._server.settings.retention_days
        if proxy.settings.store and not days:
            return
        seconds = days * _DAY if days and proxy.settings.store else proxy.app.context.result_seconds
        while True:
            try:
                deleted = False
                while (await proxy.database.write(lambda c: delete_expired(c, time() - seconds)))[1]:
                    deleted = True
                if deleted:
                    await proxy.database.empty_log()
            except StoreError as error:
                log.warning("Old calls will be deleted later: %s", error)
            await asyncio.sleep(min(600.0, max(1.0, seconds / 10)))

    async def _record(self, passing: InFlightRequest, reply: UpstreamReply) -> None:
        proxy = self._proxy
        try:
            if proxy.settings.watch:
                await proxy.compile(passing)
            if (advice := passing.advice) and advice.line not in self._advised:
                self._advised.add(advice.line)
                log.warning("%s", advice)
            recorded = await asyncio.to_thread(record, passing, reply, proxy.settings)
            run = Run(recorded.run)
            run.result = result = recorded.result
            log_run(run)
            self._server.metrics.count_run(run)
            if self._telemetry:
                self._telemetry.record(run)
            nodes = [node_to_json(node) for node in result.nodes]
            rest = {"variable_changes": {}, "warnings": result.warnings, "summaries": []}
            trace = {"version": TRACE_VERSION, "nodes": nodes, **rest} if proxy.settings.store else None
            if trace or passing.caller.is_known:
                await proxy.database.write(lambda connection: recorded.write(connection, trace))
        except StoreError as error:
            log.warning("A call was not stored: %s", error)
        except Exception as error:
            log_error("A call was not stored", error)
