"""The inspector's reads. They span every user, and none opens more than a few traces."""

from collections import defaultdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Text, case, cast, func, or_, select

from chatloom.errors import NotFoundError
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.sql import RUN_COLUMNS, run_record
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.bills import add_bills
from chatloom.store.queries.searching import excerpt, holds, run_mentions, words_of
from chatloom.store.tables import conversations, runs, traces
from chatloom.values import Json

_PREVIEW_CHARACTERS = 200
_FAILED = runs.c.status.in_(("failed", "partial-succeeded"))
_WITH_TRACES = runs.outerjoin(traces)
_SUMS = [func.coalesce(sum_, 0).label(sum_.name) for sum_ in traces.c["tokens", "faithful_tokens"]]
_VALUES = cast(runs.c.inputs, Text), cast(runs.c.outputs, Text)
_BRIEF = (
    *runs.c["id", "turn", "status", "created_at"],
    func.substr(runs.c.query, 1, _PREVIEW_CHARACTERS).label("query"),
    *_SUMS,
    traces.c.bill,
)


def find_conversations(
    connection: Connection,
    *,
    search: str,
    failed: bool,
    before: float | None,
    limit: int,
    since: float | None = None,
    until: float | None = None,
    **equal: str,
) -> list[Json]:
    """The most recently active first. With a search or `failed`, `found_run` is the last turn to match."""
    own, words = conversations.c, words_of(search)
    query = select(*own["id", "app", "end_user", "name", "turns", "updated_at"])
    query = query.where(*(own[name] == value for name, value in equal.items() if value))
    conditions = [*[_FAILED] * failed, *_during(since, until)]
    matching = (
        select(runs.c.id).select_from(_WITH_TRACES).where(runs.c.conversation_id == own.id, *conditions)
    )
    if conditions:
        query = query.where(matching.exists())
    for word in words:
        is_named = or_(own.id == word, holds(word, own.name, own.end_user))
        query = query.where(or_(is_named, matching.where(run_mentions(word)).exists()))
    if words or failed:
        hit = matching.where(or_(*map(run_mentions, words))) if words else matching
        query = query.add_columns(
            hit.order_by(runs.c.created_at.desc()).limit(1).scalar_subquery().label("found_run")
        )
    if before is not None:
        query = query.where(own.updated_at < before)
    page = _rows(connection, query.order_by(own.updated_at.desc()).limit(limit))
    page = _with_matches(connection, page, "found_run", words)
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
    connection: Connection,
    *,
    search: str,
    failed: bool,
    before: float | None,
    limit: int,
    since: float | None = None,
    until: float | None = None,
    **equal: str,
) -> list[Json]:
    """The runs of workflows and text generators, newest first."""
    query = select(*_BRIEF, *runs.c["app", "end_user", "inputs", "elapsed"]).select_from(_WITH_TRACES)
    query = query.where(runs.c.conversation_id.is_(None), *[_FAILED] * failed)
    query = query.where(*(runs.c[name] == value for name, value in equal.items() if value))
    words = words_of(search)
    query = query.where(
        *_during(since, until), *(run_mentions(word, runs.c.end_user, *_VALUES) for word in words)
    )
    if before is not None:
        query = query.where(runs.c.created_at < before)
    page = _rows(connection, query.order_by(runs.c.created_at.desc()).limit(limit))
    return _with_matches(connection, page, "id", words)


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
    rows = _rows(connection, query.order_by(runs.c.turn.is_(None), runs.c.turn, runs.c.created_at))
    # What a customer wrote to a person has no number either, and the turn that answers it repeats it.
    latest = max((row["created_at"] for row in rows if row["turn"]), default=0)
    return [row for row in rows if row["turn"] or row["status"] != "succeeded" or row["created_at"] > latest]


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


def _during(since: float | None, until: float | None) -> list[ColumnElement[bool]]:
    limits = (since is None or runs.c.created_at >= since, until is None or runs.c.created_at < until)
    return [limit for limit in limits if not isinstance(limit, bool)]


def _with_matches(connection: Connection, page: list[Json], run_key: str, words: list[str]) -> list[Json]:
    """Adds the text that was found, in the run that each row names."""
    if not words:
        return page
    texts = *runs.c["query", "answer", "error"], traces.c.errors, *_VALUES
    query = (
        select(runs.c.id, *texts)
        .select_from(_WITH_TRACES)
        .where(runs.c.id.in_([row[run_key] for row in page]))
    )
    matches = {row[0]: excerpt(words, row[1:]) for row in connection.execute(query)}
    return [row | {"match": matches.get(row[run_key])} for row in page]


def _rows(connection: Connection, query: Select[Any]) -> list[Json]:
    return [dict(row) for row in connection.execute(query).mappings()]
