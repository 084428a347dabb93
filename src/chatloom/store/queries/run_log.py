"""An app's runs, searched and paged."""

from dataclasses import dataclass

from sqlalchemy import Connection, Text, cast, func, or_, select

from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.sql import RUN_COLUMNS, run_record
from chatloom.store.tables import runs


@dataclass(frozen=True, slots=True)
class RunFilter:
    app: str
    keyword: str = ""
    status: str = ""
    end_user: str = ""
    before: float | None = None
    after: float | None = None


def search_runs(
    connection: Connection, wanted: RunFilter, offset: int, limit: int
) -> tuple[list[RunRecord], int]:
    """A page, newest first, and the total number of matches."""
    conditions = [runs.c.app == wanted.app]
    if wanted.keyword:
        texts = (runs.c.id, runs.c.end_user, cast(runs.c.inputs, Text), cast(runs.c.outputs, Text))
        conditions.append(or_(*(text.icontains(wanted.keyword, autoescape=True) for text in texts)))
    if wanted.status:
        conditions.append(runs.c.status == wanted.status)
    if wanted.end_user:
        conditions.append(runs.c.end_user == wanted.end_user)
    if wanted.before is not None:
        conditions.append(runs.c.created_at <= wanted.before)
    if wanted.after is not None:
        conditions.append(runs.c.created_at >= wanted.after)
    total = connection.execute(select(func.count()).select_from(runs).where(*conditions)).scalar_one()
    page = select(*RUN_COLUMNS).where(*conditions).order_by(runs.c.created_at.desc())
    return [run_record(row) for row in connection.execute(page.offset(offset).limit(limit))], total
