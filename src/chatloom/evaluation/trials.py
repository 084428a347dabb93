"""Compares the two arms of each live trial: ratings, errors, latency and cost."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from math import ceil
from typing import Any

from sqlalchemy import Connection, Row, select

from chatloom.engine.events import SUCCEEDED
from chatloom.evaluation.rates import Rate, mean_of
from chatloom.store.journal.records import ARMS
from chatloom.store.tables import feedback, runs
from chatloom.values import Json

MOST_TURNS = 200_000
TurnRow = Row[*tuple[Any, ...]]


def read_trials(connection: Connection) -> list[Json]:
    """The most recently active first, from the latest `MOST_TURNS` turns of all trials."""
    columns = runs.c["id", "app", "trial", "arm", "conversation_id", "status", "elapsed", "created_at"]
    usage = [
        runs.c.usage[name].as_string().label(name) for name in ("total_tokens", "total_price", "currency")
    ]
    query = (
        select(*columns, *usage, feedback.c.rating)
        .select_from(runs.outerjoin(feedback))
        .where(runs.c.trial.is_not(None), runs.c.status.not_in(("running", "paused")))
        .order_by(runs.c.created_at.desc())
        .limit(MOST_TURNS)
    )
    trials: dict[tuple[str, str], list[TurnRow]] = defaultdict(list)
    for turn in connection.execute(query):
        trials[turn.app, turn.trial].append(turn)
    return [_trial(app, name, turns) for (app, name), turns in trials.items()]


def _trial(app: str, name: str, turns: Sequence[TurnRow]) -> Json:
    billed = [turn for turn in turns if int(turn.total_tokens or 0)]
    currencies = {turn.currency if float(turn.total_price) else None for turn in billed}
    currency = currencies.pop() if len(currencies) == 1 else None
    arms = {arm: _arm([turn for turn in turns if turn.arm == arm], is_priced=bool(currency)) for arm in ARMS}
    times = {"began": turns[-1].created_at, "last_turn": turns[0].created_at}
    return {"app": app, "name": name, "currency": currency, "arms": arms} | times


def _arm(turns: Sequence[TurnRow], *, is_priced: bool) -> Json:
    def rate(some: Iterable[TurnRow], holds: Callable[[TurnRow], bool]) -> Json | None:
        found = Rate.of((_group(turn), holds(turn)) for turn in some)
        return asdict(found) | {"value": found.percent} if found else None

    def mean(some: Iterable[TurnRow], name: str) -> Json | None:
        found = mean_of((_group(turn), float(getattr(turn, name) or 0)) for turn in some)
        return asdict(found) if found else None

    # A turn that fails is quick and free, and must not make its arm look better.
    answered = [turn for turn in turns if turn.status in SUCCEEDED]
    seconds = sorted(turn.elapsed for turn in answered)
    return {
        "conversations": len({_group(turn) for turn in turns}),
        "turns": len(turns),
        "liked": rate((turn for turn in turns if turn.rating), lambda turn: turn.rating == "like"),
        "errors": rate(turns, lambda turn: turn.status in ("failed", "partial-succeeded")),
        "seconds": mean(answered, "elapsed"),
        "slow_seconds": seconds[ceil(0.95 * len(seconds)) - 1] if seconds else None,
        "tokens": mean(answered, "total_tokens"),
        "price": mean(answered, "total_price") if is_priced else None,
    }


def _group(turn: TurnRow) -> str:
    return str(turn.conversation_id or turn.id)
