"""Who writes a conversation's next summary.

The turn that makes one due keeps its lease, in the transaction that stores it. So one process pays for
the summary, and if that process dies the lapsed lease shows the others what is left to do.
"""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select

from chatloom.store.journal.leases import IS_LAPSED, STATUS, grant, release, renew
from chatloom.store.tables import leases, runs

_AT_ONCE = 8
_OF_SUMMARIES = select(leases.c.run_id).where(STATUS != "running")
_OF_CONVERSATION = (
    select(leases.c.run_id, IS_LAPSED)
    .join(runs)
    .where(runs.c.conversation_id == bindparam("conversation"), runs.c.status != "running")
)
_APP = select(runs.c.app).where(runs.c.id == leases.c.run_id).scalar_subquery()


def keep_for_summary(connection: Connection, conversation_id: str, run_id: str) -> bool:
    """False if a live process is writing one. The caller holds the conversation's lock."""
    for other, is_lapsed in connection.execute(_OF_CONVERSATION, {"conversation": conversation_id}).all():
        if not is_lapsed:
            return False
        release(connection, other)
    grant(connection, run_id)
    return True


def adopt_lapsed(connection: Connection, apps: Collection[str]) -> list[str]:
    """Take over some summaries of these apps from dead processes. Returns the runs that made them due."""
    lapsed = _OF_SUMMARIES.where(IS_LAPSED, _APP.in_(apps)).limit(_AT_ONCE)
    run_ids = list(connection.scalars(lapsed.with_for_update(skip_locked=True, of=leases)))
    if run_ids:
        renew(connection, run_ids)
    return run_ids
