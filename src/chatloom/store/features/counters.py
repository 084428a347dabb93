"""Sums that all replicas share, such as a visitor's requests in a minute. Each lapses at a set time."""

from functools import cache
from time import time
from typing import NamedTuple

from sqlalchemy import Connection, Insert, bindparam, case, delete, select
from sqlalchemy.dialects import postgresql, sqlite

from chatloom.store.tables import counters


class Count(NamedTuple):
    used: float
    expires_at: float


def add(connection: Connection, name: str, amount: float, expires_at: float) -> Count:
    """`expires_at` is for a counter that this starts. One that is running keeps its own."""
    values = {"name": name, "used": amount, "expires_at": expires_at, "now": time()}
    return Count(*connection.execute(_adding(connection.dialect.name), values).one())


def read(connection: Connection, names: list[str]) -> dict[str, Count]:
    running = select(counters).where(counters.c.name.in_(names), counters.c.expires_at > time())
    return {row.name: Count(row.used, row.expires_at) for row in connection.execute(running)}


def delete_lapsed(connection: Connection) -> None:
    lapsed = select(counters.c.name).where(counters.c.expires_at <= time()).with_for_update(skip_locked=True)
    connection.execute(delete(counters).where(counters.c.name.in_(lapsed)))


@cache
def _adding(dialect: str) -> Insert:
    statement = postgresql.insert(counters) if dialect == "postgresql" else sqlite.insert(counters)
    old, new = counters.c, statement.excluded
    running = old.expires_at > bindparam("now")
    changes = {
        "used": case((running, old.used + new.used), else_=new.used),
        "expires_at": case((running, old.expires_at), else_=new.expires_at),
    }
    adding = statement.on_conflict_do_update(index_elements=[old.name], set_=changes)
    return adding.returning(old.used, old.expires_at)
