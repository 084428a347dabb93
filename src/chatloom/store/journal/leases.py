"""Tells live work from work whose process died, and carries a stop request to a run's process.

A lease on a run that has ended stands for the summary that its turn made due. Times are the database's,
so the replicas' clocks need not agree. A statement over many leases skips locked rows: it never waits,
and so cannot deadlock with a turn.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection
from time import monotonic

from sqlalchemy import Connection, Text, bindparam, delete, insert, select, update

from chatloom.errors import StoreError
from chatloom.store.database.connection import Database
from chatloom.store.database.dialects import Now
from chatloom.store.database.notifications import Signals, notify
from chatloom.store.database.prepared import execute
from chatloom.store.tables import leases, runs

LEASE_SECONDS = 7.0
RENEW_SECONDS = 1.0
_IDS_AT_ONCE = 5000

log = logging.getLogger(__name__)

_ONE = leases.c.run_id == bindparam("run")
_MANY = leases.c.run_id.in_(bindparam("runs", type_=Text, expanding=True))
IS_LAPSED = leases.c.expires_at < Now()
_GRANT = insert(leases).values(expires_at=Now() + LEASE_SECONDS, stop_requested=False).inline()
_RELEASE = delete(leases).where(_ONE)
_RENEW = (
    update(leases)
    .where(leases.c.run_id.in_(select(leases.c.run_id).where(_MANY).with_for_update(skip_locked=True)))
    .values(expires_at=Now() + LEASE_SECONDS)
)
_NOT_STOPPED = select(leases.c.run_id).where(_MANY, ~leases.c.stop_requested)
# Not a join, which a planner may begin from `runs`: these must cost the same however many runs there are.
STATUS = select(runs.c.status).where(runs.c.id == leases.c.run_id).correlate(leases).scalar_subquery()
_RUNNING = select(leases.c.run_id).where(STATUS == "running")
_INTERRUPTED = _RUNNING.where(IS_LAPSED).limit(_IDS_AT_ONCE).with_for_update(skip_locked=True, of=leases)


def grant(connection: Connection, run_id: str) -> None:
    execute(connection, _GRANT, {"run_id": run_id})


def release(connection: Connection, run_id: str) -> bool:
    """False if the lease was gone, so that the run may no longer write."""
    return bool(execute(connection, _RELEASE, {"run": run_id}))


def renew(connection: Connection, run_ids: list[str]) -> None:
    connection.execute(_RENEW, {"runs": run_ids})


def fail_if_lapsed(connection: Connection, run_id: str) -> bool:
    """True if the run is no longer under way."""
    _fail(connection, connection.scalars(_INTERRUPTED.where(_ONE), {"run": run_id}).all())
    return connection.scalar(_RUNNING.where(_ONE), {"run": run_id}) is None


def request_stop(connection: Connection, run_id: str) -> None:
    if connection.execute(update(leases).where(_ONE).values(stop_requested=True), {"run": run_id}).rowcount:
        notify(connection, "stop", run_id)


def _fail(connection: Connection, run_ids: Collection[str]) -> None:
    if run_ids:
        error = "The run was interrupted before it could be saved."
        connection.execute(delete(leases).where(_MANY), {"runs": run_ids})
        connection.execute(update(runs).where(runs.c.id.in_(run_ids)).values(status="failed", error=error))


class Leases:
    """Renews this process's leases, all at once, and stops a run that has a stop request or no lease.

    Renewal has a thread of its own, so that a busy event loop cannot make live runs look dead.
    """

    def __init__(self, database: Database, signals: Signals, stop: Callable[[str], object]) -> None:
        self._database, self._stop = database, stop
        self._held: dict[str, float] = {}
        """When each lease was taken, by run."""
        self._renewing: threading.Thread | None = None
        self._closed = threading.Event()
        self._last_failure = -LEASE_SECONDS
        signals.on("stop", stop)

    def hold(self, run_id: str) -> None:
        self._held[run_id] = monotonic()
        if self._renewing is None:
            loop = asyncio.get_running_loop()
            self._renewing = threading.Thread(
                target=self._keep_renewing, args=[loop], name="chatloom-leases", daemon=True
            )
            self._renewing.start()

    def drop(self, run_id: str) -> None:
        self._held.pop(run_id, None)

    async def sweep(self) -> None:
        """Fail the runs of dead processes.

        While the database is down or locked nobody can renew. So after such a failure
        a process gives the others time to renew before it fails their runs.
        """
        started_at, held = monotonic(), list(self._held)

        def work(connection: Connection) -> None:
            if monotonic() - started_at > RENEW_SECONDS:
                self._last_failure = monotonic()
            elif started_at - self._last_failure > 3 * RENEW_SECONDS:
                _fail(connection, set(connection.scalars(_INTERRUPTED)).difference(held))

        try:
            await self._database.write(work, urgent=True)
        except StoreError:
            self._last_failure = monotonic()
            raise

    async def close(self) -> None:
        self._closed.set()
        if self._renewing:
            await asyncio.to_thread(self._renewing.join)

    def _keep_renewing(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._closed.wait(RENEW_SECONDS) and not loop.is_closed():
            started_at, held = monotonic(), list(self._held)
            try:
                for start in range(0, len(held), _IDS_AT_ONCE):
                    if to_stop := self._renew(held[start : start + _IDS_AT_ONCE]):
                        loop.call_soon_threadsafe(self._stop_all, to_stop, started_at)
            except StoreError as error:
                self._last_failure = monotonic()
                log.warning("Leases were not renewed: %s", error)
            except RuntimeError:  # the program is ending, and has not closed its runtime
                return

    def _renew(self, run_ids: list[str]) -> set[str]:
        """Returns the runs that are to stop."""

        def work(connection: Connection) -> set[str]:
            renew(connection, run_ids)
            return set(run_ids).difference(connection.scalars(_NOT_STOPPED, {"runs": run_ids}))

        return self._database.write_from_thread(work)

    def _stop_all(self, run_ids: Collection[str], started_at: float) -> None:
        for run_id in run_ids:
            if self._held.get(run_id, started_at) < started_at:  # unless the run has paused and resumed since
                self._stop(run_id)
