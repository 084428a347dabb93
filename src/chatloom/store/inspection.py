"""The inspector's reads. They span every user, and none opens more than a few traces."""

from collections import defaultdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Text, case, cast, func, or_, select

from chatloom.errors import NotFoundError
from chatloom.store.bills import add_bills
from chatloom.store.records import RunRecord
from chatloom.store.sql_journal import RUN_COLUMNS, run_record
from chatloom.store.tables import conversations, runs, traces
from chatloom.store.traces import read_trace
from chatloom.values import Json

_PREVIEW_CHARACTERS = 200
_FAILED = runs.c.status.in_(("failed", "partial-succeeded"))
_WITH_TRACES = runs.outerjoin(traces)
_SUMS = [func.coalesce(sum_, 0).label(sum_.name) for sum_ in traces.c["tokens", "faithful_tokens"]]
_BRIEF = (
    *runs.c["id", "turn", "status", "created_at"],
    func.substr(runs.c.query, 1, _PREVIEW_CHARACTERS).label("query"),
    *_SUMS,
    traces.c.bill,
)


def find_conversations(
    connection: Connection, *, search: str, failed: bool, before: float | None, limit: int, **equal: str
) -> list[Json]:
    """The most recently active first. With a search or `failed`, `found_run` is the last turn to match."""
    own = conversations.c
    query = select(*own["id", "app", "end_user", "name", "turns", "updated_at"])
    query = query.where(*(own[name] == value for name, value in equal.items() if value))
    if search or failed:
        matching = select(runs.c.id).where(runs.c.conversation_id == own.id, *[_FAILED] * failed)
        hit = matching.where(_mentions(search, runs.c.query, runs.c.answer)) if search else matching
        found = hit.order_by(runs.c.created_at.desc()).limit(1).scalar_subquery()
        named = or_(own.id == search, *(_holds(text, search) for text in (own.name, own.end_user)))
        query = query.add_columns(found.label("found_run"))
        query = query.where(or_(hit.exists(), named & matching.exists()) if search else hit.exists())
    if before is not None:
        query = query.where(own.updated_at < before)
    page = _rows(connection, query.order_by(own.updated_at.desc()).limit(limit))
    totals = (
        select(
            runs.c.conversation_id,
            func.count(case((_FAILED, 1))).label("failures"),
            *(func.sum(tokens).label(tokens.name) for tokens in _SUMS),
        )
        .select_from(_WITH_TRACES)
        .where(runs.c.conversation_id.in_([row["id"] for row in page]))
        .group_by(runs.c.conversation_id)
    )
    by_id = {row.pop("conversation_id"): row for row in _rows(connection, totals)}
    billed = (
        select(runs.c.conversation_id, traces.c.bill).join(traces).where(runs.c.conversation_id.in_(by_id))
    )
    bills = defaultdict(list)
    for conversation_id, bill in connection.execute(billed):
        bills[conversation_id].append(bill or {})
    return [row | by_id.get(row["id"], {}) | {"bill": add_bills(bills[row["id"]])} for row in page]


def find_lone_runs(
    connection: Connection, *, search: str, failed: bool, before: float | None, limit: int, **equal: str
) -> list[Json]:
    """The runs of workflows and text generators, newest first."""
    query = select(*_BRIEF, *runs.c["app", "end_user", "inputs", "elapsed"]).select_from(_WITH_TRACES)
    query = query.where(runs.c.conversation_id.is_(None), *[_FAILED] * failed)
    query = query.where(*(runs.c[name] == value for name, value in equal.items() if value))
    if search:
        values = cast(runs.c.inputs, Text), cast(runs.c.outputs, Text)
        query = query.where(_mentions(search, runs.c.query, runs.c.end_user, *values))
    if before is not None:
        query = query.where(runs.c.created_at < before)
    return _rows(connection, query.order_by(runs.c.created_at.desc()).limit(limit))


def read_conversation(connection: Connection, conversation_id: str) -> Json:
    for row in _rows(connection, select(conversations).where(conversations.c.id == conversation_id)):
        return row
    raise NotFoundError(f"There is no conversation {conversation_id}. It may have been deleted.")


def outline(connection: Connection, conversation_id: str) -> list[Json]:
    """A few facts of every turn, oldest first. A turn that has not ended has no number."""
    price = func.coalesce(traces.c.saved_price, 0).label("saved_price")
    query = (
        select(*_BRIEF, price, runs.c.usage["currency"].as_string().label("currency"))
        .select_from(_WITH_TRACES)
        .where(runs.c.conversation_id == conversation_id)
    )
    return _rows(connection, query.order_by(runs.c.turn.is_(None), runs.c.turn, runs.c.created_at))


def turns_between(connection: Connection, conversation_id: str, first: int, last: int) -> list[RunRecord]:
    wanted = runs.c.conversation_id == conversation_id, runs.c.turn.between(first, last)
    rows = connection.execute(select(*RUN_COLUMNS).where(*wanted).order_by(runs.c.turn))
    return [run_record(row) for row in rows]


def prompt_sums(connection: Connection, run_ids: list[str]) -> dict[str, Json]:
    query = select(*traces.c["run_id", "tokens", "faithful_tokens", "bill"]).where(
        traces.c.run_id.in_(run_ids)
    )
    return {row.pop("run_id"): row for row in _rows(connection, query)}


def written_through(connection: Connection, conversation_id: str, turn: int) -> Json:
    """The conversation variables that turns up to this one wrote, each with its last value."""
    query = (
        select(runs.c.id, traces.c.written)
        .join(traces)
        .where(runs.c.conversation_id == conversation_id, runs.c.turn <= turn)
        .order_by(runs.c.turn.desc())
    )
    values: Json = {}
    for row in connection.execute(query).all():
        if any(name not in values for name in row.written) and (trace := read_trace(connection, row.id)):
            values = trace["variable_changes"] | values
    return values


def _mentions(search: str, *texts: ColumnElement[Any]) -> ColumnElement[bool]:
    by_id = [runs.c.id.startswith(search, autoescape=True)] if len(search) >= 8 else []
    return or_(*by_id, *(_holds(text, search) for text in (*texts, runs.c.error)))


def _holds(text: ColumnElement[Any], search: str) -> ColumnElement[bool]:
    return text.icontains(search, autoescape=True)


def _rows(connection: Connection, query: Select[Any]) -> list[Json]:
    return [dict(row) for row in connection.execute(query).mappings()]
