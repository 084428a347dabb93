"""An app's statistics for a period: in total, by day and by version, from one pass over its runs."""

from collections import Counter, defaultdict
from math import ceil
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select

from chatloom.store.tables import feedback, forms, handoffs, runs
from chatloom.values import Json

DAY = 86_400
_MAX_QUESTIONS = 50
_QUESTION_CHARACTERS = 300
_ROWS_AT_ONCE = 2000
_COUNTS = ("answers", "failures", "likes", "dislikes", "nothing_found", "unpriced", "tokens", "handoffs")
_RUN_FIELDS = select(
    *runs.c["created_at", "version", "conversation_id", "status", "elapsed", "found_nothing"],
    feedback.c.rating,
    runs.c.usage["total_tokens"].as_integer(),
    runs.c.usage["total_price"].as_string(),
    runs.c.usage["currency"].as_string(),
    runs.c.outputs["handoff"]["kind"].as_string(),
    exists().where(forms.c.run_id == runs.c.id),
).select_from(runs.outerjoin(feedback))


class _Tally:
    def __init__(self) -> None:
        self.counts = Counter(dict.fromkeys(_COUNTS, 0))
        self.cost: defaultdict[str, float] = defaultdict(float)
        self.conversations: set[str | None] = set()
        self.seconds: list[float] = []
        self.latest = 0.0

    def add_run(self, row: Row[*tuple[Any, ...]]) -> None:
        at, _, conversation, status, elapsed, found_nothing, rating, tokens, price, currency, kind, waited = (
            row
        )
        self.conversations.add(conversation)
        self.latest = max(self.latest, at)
        if kind and conversation:  # a hand-off message, not an answer of the app
            return
        counts, cost = self.counts, float(price or 0)
        counts["answers"] += 1
        counts["tokens"] += tokens or 0
        counts["failures"] += status == "failed"
        counts["nothing_found"] += bool(found_nothing)
        if rating:
            counts[f"{rating}s"] += 1
        if cost:
            self.cost[currency] += cost
        elif tokens:
            counts["unpriced"] += 1
        if status.endswith("succeeded") and not waited:
            self.seconds.append(elapsed)

    def add(self, other: "_Tally") -> None:
        self.counts.update(other.counts)
        for currency, cost in other.cost.items():
            self.cost[currency] += cost
        self.conversations |= other.conversations
        self.seconds += other.seconds
        self.latest = max(self.latest, other.latest)

    def to_json(self) -> Json:
        seconds = sorted(self.seconds)
        return dict(self.counts) | {
            "conversations": len(self.conversations - {None}),
            "cost": dict(self.cost),
            "median_seconds": seconds[ceil(len(seconds) * 0.5) - 1] if seconds else None,
            "p95_seconds": seconds[ceil(len(seconds) * 0.95) - 1] if seconds else None,
        }


def read_statistics(connection: Connection, app: str, since: float) -> Json:
    """Day 0 is the 24 hours from `since`."""
    conditions = runs.c.app == app, runs.c.created_at >= since
    cells: defaultdict[tuple[int, str], _Tally] = defaultdict(_Tally)
    for row in connection.execute(_RUN_FIELDS.where(*conditions).execution_options(yield_per=_ROWS_AT_ONCE)):
        cells[int((row.created_at - since) // DAY), row.version or ""].add_run(row)
    times = select(handoffs.c.created_at).where(handoffs.c.app == app, handoffs.c.created_at >= since)
    for at in connection.scalars(times):
        cells[int((at - since) // DAY), ""].counts["handoffs"] += 1

    total, days, versions = _Tally(), defaultdict[int, _Tally](_Tally), defaultdict[str, _Tally](_Tally)
    for (day, version), cell in cells.items():
        for tally in (total, days[day], versions[version]):
            tally.add(cell)
    newest_first = sorted(versions.items(), key=lambda entry: -entry[1].latest)
    is_disliked = exists().where(feedback.c.run_id == runs.c.id, feedback.c.rating == "dislike")
    return {
        "total": total.to_json() if cells else None,
        "days": [days[day].to_json() | {"day": day} for day in sorted(days)],
        "versions": [t.to_json() | {"version": name} for name, t in newest_first if t.counts["answers"]],
        "nothing_found": _questions(connection, *conditions, runs.c.found_nothing),
        "disliked": _questions(connection, *conditions, is_disliked),
    }


def _questions(connection: Connection, *conditions: ColumnElement[bool]) -> list[Json]:
    """The queries of the matching runs, most frequent first, each with its latest run."""
    text = func.substr(func.trim(runs.c.query), 1, _QUESTION_CHARACTERS)
    folded = func.lower(text)
    ranked = (
        select(
            text.label("query"),
            *runs.c["id", "conversation_id", "created_at"],
            func.count().over(partition_by=folded).label("times"),
            func.row_number().over(partition_by=folded, order_by=runs.c.created_at.desc()).label("place"),
        )
        .where(*conditions, text != "")
        .subquery()
    )
    latest = (
        select(ranked).where(ranked.c.place == 1).order_by(ranked.c.times.desc(), ranked.c.created_at.desc())
    )
    return [row._asdict() for row in connection.execute(latest.limit(_MAX_QUESTIONS))]
