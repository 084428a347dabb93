"""Work that falls due with time. It is all derived from rows, so any process of a store may do it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import time

from chatloom.errors import ChatloomError, InputError
from chatloom.server.features import webhooks
from chatloom.server.features.moderation import censored
from chatloom.server.state import Server
from chatloom.store.features import counters
from chatloom.store.journal import removal
from chatloom.store.journal.forms import expired_forms

_DAY = 86_400

log = logging.getLogger(__name__)


async def run_maintenance(server: Server) -> None:
    """Runs until it is cancelled. Each job has its own interval, so that a slow one delays no other."""
    jobs = [
        (_fail_dead_runs, 1.0),
        (_expire_forms, 1.0),
        (_follow_annotations, 1.0),
        (_adopt_summaries, 2.0),
        (_finish_indexing, 5.0),
        (_forget_idle, 60.0),
        (_collect_garbage, 5.0),
        (_notice_changes, 0.25),
        (_reload_if_asked, 1.0),
        (webhooks.send_due, 1.0),
        (_delete_expired_counters, 600.0),
    ]
    if days := server.settings.retention_days:
        jobs.append((_delete_expired, min(600.0, max(1.0, days * _DAY / 10))))
    if server.dev:
        jobs.append((_reload, 0.5))
    async with asyncio.TaskGroup() as tasks:
        for job, seconds in jobs:
            tasks.create_task(_repeat(job, server, seconds))


async def _repeat(job: Callable[[Server], Awaitable[None]], server: Server, seconds: float) -> None:
    while True:
        try:
            await job(server)
        except ChatloomError as error:
            log.warning("Maintenance will try again: %s", error)
        except Exception:
            log.exception("Maintenance met an unexpected error")
        await asyncio.sleep(seconds)


async def _fail_dead_runs(server: Server) -> None:
    await server.journal.leases.sweep()


async def _adopt_summaries(server: Server) -> None:
    await server.host.adopt_summaries({name: served.app for name, served in server.apps.ready.items()})


async def _expire_forms(server: Server) -> None:
    apps = server.apps.ready
    for name, token in await server.database.read(lambda connection: expired_forms(connection, list(apps))):
        with suppress(InputError):  # another process was first
            moderation = apps[name].features.sensitive_word_avoidance
            await server.host.expire(apps[name].app, token, partial(censored, moderation))


async def _follow_annotations(server: Server) -> None:
    await server.annotations.refresh()


async def _finish_indexing(server: Server) -> None:
    await server.library.finish_pending()


async def _forget_idle(server: Server) -> None:
    server.host.forget_idle()
    server.ledgers.cached.forget_idle()


async def _collect_garbage(server: Server) -> None:
    server.garbage.collect_if_due(server.host.idle_seconds)


async def _notice_changes(server: Server) -> None:
    await server.changes.poll()


async def _reload_if_asked(server: Server) -> None:
    await server.reloader.poll()


async def _delete_expired_counters(server: Server) -> None:
    await server.database.write(counters.delete_expired_counters)


async def _delete_expired(server: Server) -> None:
    before, batches = time() - (server.settings.retention_days or 0) * _DAY, 0
    while True:
        conversations, found = await server.database.write(lambda c: removal.delete_expired(c, before))
        server.forget(conversations)
        if not found:
            break
        batches += 1
    if batches:
        await server.database.empty_log()


async def _reload(server: Server) -> None:
    if await server.apps.load():
        log.info("Reloaded: %s", ", ".join(server.apps.ready) or "no app can run")
