"""How an app has done over a stretch of time, in all, by day and by version. The database does the sums."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, case, cast, exists, func, literal, select

from chatloom.store.tables import feedback, forms, handoffs, runs
from chatloom.values import Json

DAY = 86_400
_QUESTIONS = 50
_QUESTION_CHARACTERS = 300
_TOKENS = runs.c.usage["total_tokens"].as_integer()
_PRICE = cast(runs.c.usage["total_price"].as_string(), Double)
# As against what people write to each other during a hand-off.
_BY_THE_APP = runs.c.outputs["handoff"]["kind"].as_string().is_(None) | runs.c.conversation_id.is_(None)


def read_numbers(connection: Connection, app: str, since: float) -> Json:
    """Day 0 is the 24 hours from `since`."""
    chosen = runs.c.app == app, runs.c.created_at >= since
    asked = func.floor((handoffs.c.created_at - since) / DAY).label("day")
    asking = select(asked).where(handoffs.c.app == app, handoffs.c.created_at >= since).subquery()
    counted = select(asking.c.day, func.count()).group_by(asking.c.day)
    by_day = {int(day): count for day, count in connection.execute(counted)}
    days = _grouped(connection, chosen, func.floor((runs.c.created_at - since) / DAY))
    whole = _grouped(connection, chosen, literal(0)).get(0)
    versions = _grouped(connection, (*chosen, _BY_THE_APP), func.coalesce(runs.c.version, ""))
    return {
        "total": whole and whole | {"handoffs": sum(by_day.values())},
        "days": [
            days.get(day, {}) | {"day": int(day), "handoffs": by_day.get(day, 0)}
            for day in sorted({*days, *by_day})
        ],
        "versions": sorted(
            (row | {"version": version} for version, row in versions.items()), key=lambda row: -row["latest"]
        ),
        "nothing_found": _questions(connection, *chosen, runs.c.found_nothing),
        "disliked": _questions(
            connection,
            *chosen,
            exists().where(feedback.c.run_id == runs.c.id, feedback.c.rating == "dislike"),
        ),
    }


def _grouped(
    connection: Connection, chosen: tuple[ColumnElement[bool], ...], key: ColumnElement[Any]
) -> dict[Any, Json]:
    """Latency is that of runs that succeeded without waiting for a form."""
    is_timed = runs.c.status.like("%succeeded") & _BY_THE_APP & ~exists().where(forms.c.run_id == runs.c.id)
    facts = (
        select(
            key.label("key"),
            *runs.c["conversation_id", "status", "created_at", "found_nothing"],
            feedback.c.rating,
            _BY_THE_APP.label("is_answer"),
            case((is_timed, runs.c.elapsed)).label("seconds"),
            _TOKENS.label("tokens"),
            _PRICE.label("price"),
            runs.c.usage["currency"].as_string().label("currency"),
        )
        .select_from(runs.outerjoin(feedback))
        .where(*chosen)
        .subquery()
    )
    rank = func.cume_dist().over(
        partition_by=(facts.c.key, facts.c.seconds.is_(None)), order_by=facts.c.seconds
    )
    each = select(facts, rank.label("rank")).subquery().c
    counts = {
        "answers": each.is_answer,
        "failures": each.status == "failed",
        "likes": each.rating == "like",
        "dislikes": each.rating == "dislike",
        "nothing_found": each.found_nothing,
        "unpriced": (each.tokens > 0) & (each.price == 0),
    }
    sums = select(
        each.key,
        func.count(each.conversation_id.distinct()).label("conversations"),
        *(func.count(case((condition, 1))).label(name) for name, condition in counts.items()),
        func.coalesce(func.sum(each.tokens), 0).label("tokens"),
        func.min(case((each.rank >= 0.5, each.seconds))).label("median_seconds"),
        func.min(case((each.rank >= 0.95, each.seconds))).label("p95_seconds"),
        func.max(each.created_at).label("latest"),
    )
    rows: dict[Any, Json] = {
        row.key: row._asdict() | {"cost": {}} for row in connection.execute(sums.group_by(each.key))
    }
    paid = select(*facts.c["key", "currency"], func.sum(facts.c.price).label("cost")).where(facts.c.price > 0)
    for row in connection.execute(paid.group_by(*facts.c["key", "currency"])):
        if row.key in rows:  # else it ran between the two queries
            rows[row.key]["cost"][row.currency] = row.cost
    return rows


def _questions(connection: Connection, *chosen: ColumnElement[bool]) -> list[Json]:
    """The most often asked first, each with its latest run."""
    text = func.substr(func.trim(runs.c.query), 1, _QUESTION_CHARACTERS)
    same = func.lower(text)
    asked = (
        select(
            text.label("query"),
            *runs.c["id", "conversation_id", "created_at"],
            func.count().over(partition_by=same).label("times"),
            func.row_number().over(partition_by=same, order_by=runs.c.created_at.desc()).label("place"),
        )
        .where(*chosen, text != "")
        .subquery()
    )
    latest = select(asked).where(asked.c.place == 1).order_by(asked.c.times.desc(), asked.c.created_at.desc())
    return [row._asdict() for row in connection.execute(latest.limit(_QUESTIONS))]
