"""Reads of past runs, for `logs`, `explain` and the inspector. They are not limited to one user."""

from sqlalchemy import Connection, or_, select

from chatloom.errors import NotFoundError
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.sql import RUN_COLUMNS, run_record
from chatloom.store.tables import runs


def find_run(connection: Connection, id_start: str = "") -> RunRecord:
    """The latest run whose id begins with `id_start`."""
    wanted = runs.c.id == id_start if len(id_start) == 36 else runs.c.id.startswith(id_start, autoescape=True)
    row = connection.execute(
        select(*RUN_COLUMNS).where(wanted).order_by(runs.c.created_at.desc()).limit(1)
    ).first()
    if row is None:
        raise NotFoundError(
            f"There is no run {id_start}. See `chatloom logs`." if id_start else "Nothing has run yet."
        )
    return run_record(row)


def list_runs(
    connection: Connection,
    *,
    search: str = "",
    before: float | None = None,
    limit: int | None = 20,
    **equal: str | None,
) -> list[RunRecord]:
    """Newest first. `equal` holds values for columns such as `app`, `status` and `conversation_id`."""
    query = select(*RUN_COLUMNS).where(*(runs.c[name] == value for name, value in equal.items() if value))
    if search:
        texts = (runs.c.query, runs.c.answer, runs.c.error)
        query = query.where(or_(*(text.icontains(search, autoescape=True) for text in texts)))
    if before is not None:
        query = query.where(runs.c.created_at < before)
    return [
        run_record(row) for row in connection.execute(query.order_by(runs.c.created_at.desc()).limit(limit))
    ]
