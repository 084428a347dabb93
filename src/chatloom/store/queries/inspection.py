"""The inspector's reads. They span every user, and none opens more than a few traces."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Select, Text, case, cast, func, or_, select

from chatloom.errors import NotFoundError
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.sql import RUN_COLUMNS, run_record
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.bills import add_bills
from chatloom.store.queries.searching import contains_word, excerpt, run_mentions, words_of
from chatloom.store.tables import conversations, runs, traces
from chatloom.values import Json

_PREVIEW_CHARACTERS = 200
_FAILED = runs.c.status.in_(("failed", "partial-succeeded"))
_WITH_TRACES = runs.outerjoin(traces)
_TOKEN_COLUMNS = [func.coalesce(sum_, 0).label(sum_.name) for sum_ in traces.c["tokens", "faithful_tokens"]]
_INPUTS_AND_OUTPUTS = cast(runs.c.inputs, Text), cast(runs.c.outputs, Text)
_SUMMARY_COLUMNS = (
    *runs.c["id", "turn", "status", "created_at"],
    func.substr(runs.c.query, 1, _PREVIEW_CHARACTERS).label("query"),
    *_TOKEN_COLUMNS,
    traces.c.bill,
)


@dataclass(frozen=True, slots=True)
class InspectorFilter:
    """Empty values select everything. `since` and `until` bound the runs' times, and `before` pages."""

    limit: int
    app: str = ""
    end_user: str = ""
    search: str = ""
    failed: bool = False
    since: float | None = None
    until: float | None = None
    before: float | None = None

    def run_conditions(self) -> list[ColumnElement[bool]]:
        conditions: list[ColumnElement[bool]] = [_FAILED] if self.failed else []
        if self.since is not None:
            conditions.append(runs.c.created_at >= self.since)
        if self.until is not None:
            conditions.append(runs.c.created_at < self.until)
        return conditions

    def page(self, query: Select[Any], time: Column[float]) -> Select[Any]:
        """Limits the query to the app, the user and one page, newest first by the column `time`."""
        for name, value in (("app", self.app), ("end_user", self.end_user)):
            query = query.where(time.table.c[name] == value) if value else query
        if self.before is not None:
            query = query.where(time < self.before)
        return query.order_by(time.desc()).limit(self.limit)


def find_conversations(connection: Connection, wanted: InspectorFilter) -> list[Json]:
    """The most recently active first. With a search or `failed`, `found_run` is the last turn to match."""
    columns, words = conversations.c, words_of(wanted.search)
    query = select(*columns["id", "app", "end_user", "name", "turns", "updated_at"])
    conditions = wanted.run_conditions()
    matching = (
        select(runs.c.id).select_from(_WITH_TRACES).where(runs.c.conversation_id == columns.id, *conditions)
    )
    if conditions:
        query = query.where(matching.exists())
    for word in words:
        is_named = or_(columns.id == word, contains_word(word, columns.name, columns.end_user))
        query = query.where(or_(is_named, matching.where(run_mentions(word)).exists()))
    if words or wanted.failed:
        hit = matching.where(or_(*map(run_mentions, words))) if words else matching
        query = query.add_columns(
            hit.order_by(runs.c.created_at.desc()).limit(1).scalar_subquery().label("found_run")
        )
    page = _rows(connection, wanted.page(query, columns.updated_at))
    page = _with_matches(connection, page, "found_run", words)
    totals = (
        select(
            runs.c.conversation_id,
            func.count(case((_FAILED, 1))).label("failures"),
            *(func.sum(tokens).label(tokens.name) for tokens in _TOKEN_COLUMNS),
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


def find_standalone_runs(connection: Connection, wanted: InspectorFilter) -> list[Json]:
    """The runs that have no conversation, those of workflows and text generators. Newest first."""
    query = select(*_SUMMARY_COLUMNS, *runs.c["app", "end_user", "inputs", "elapsed"]).select_from(
        _WITH_TRACES
    )
    query = query.where(runs.c.conversation_id.is_(None), *wanted.run_conditions())
    words = words_of(wanted.search)
    query = query.where(*(run_mentions(word, runs.c.end_user, *_INPUTS_AND_OUTPUTS) for word in words))
    page = _rows(connection, wanted.page(query, runs.c.created_at))
    return _with_matches(connection, page, "id", words)


def read_conversation(connection: Connection, conversation_id: str) -> Json:
    for row in _rows(connection, select(conversations).where(conversations.c.id == conversation_id)):
        return row
    raise NotFoundError(f"There is no conversation {conversation_id}. It may have been deleted.")


def outline(connection: Connection, conversation_id: str) -> list[Json]:
    """A summary of each turn, oldest first. A turn that has not ended has no number."""
    price = func.coalesce(traces.c.saved_price, 0).label("saved_price")
    query = (
        select(*_SUMMARY_COLUMNS, price, runs.c.usage["currency"].as_string().label("currency"))
        .select_from(_WITH_TRACES)
        .where(runs.c.conversation_id == conversation_id)
    )
    rows = _rows(connection, query.order_by(runs.c.turn.is_(None), runs.c.turn, runs.c.created_at))
    # Skip hand-off messages that were answered: they have no number, and the reply's turn repeats them.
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


def variables_written_through(connection: Connection, conversation_id: str, turn: int) -> Json:
    """The last value of each conversation variable that was written in or before `turn`."""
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


def _with_matches(connection: Connection, page: list[Json], run_key: str, words: list[str]) -> list[Json]:
    """Adds `match` to each row: an excerpt around the search word, from the run in its `run_key`."""
    if not words:
        return page
    texts = *runs.c["query", "answer", "error"], traces.c.errors, *_INPUTS_AND_OUTPUTS
    query = (
        select(runs.c.id, *texts)
        .select_from(_WITH_TRACES)
        .where(runs.c.id.in_([row[run_key] for row in page]))
    )
    matches = {row[0]: excerpt(words, row[1:]) for row in connection.execute(query)}
    return [row | {"match": matches.get(row[run_key])} for row in page]


def _rows(connection: Connection, query: Select[Any]) -> list[Json]:
    return [dict(row) for row in connection.execute(query).mappings()]
