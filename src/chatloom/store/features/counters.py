"""Expiring counters that all replicas share, such as a visitor's requests in a minute."""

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
    """`expires_at` applies only if the counter is new or has expired."""
    values = {"name": name, "used": amount, "expires_at": expires_at, "now": time()}
    return Count(*connection.execute(_add_statement(connection.dialect.name), values).one())


def read(connection: Connection, names: list[str]) -> dict[str, Count]:
    unexpired = select(counters).where(counters.c.name.in_(names), counters.c.expires_at > time())
    return {row.name: Count(row.used, row.expires_at) for row in connection.execute(unexpired)}


def delete_expired_counters(connection: Connection) -> None:
    expired = select(counters.c.name).where(counters.c.expires_at <= time()).with_for_update(skip_locked=True)
    connection.execute(delete(counters).where(counters.c.name.in_(expired)))


@cache
def _add_statement(dialect: str) -> Insert:
    statement = postgresql.insert(counters) if dialect == "postgresql" else sqlite.insert(counters)
    old, new = counters.c, statement.excluded
    unexpired = old.expires_at > bindparam("now")
    changes = {
        "used": case((unexpired, old.used + new.used), else_=new.used),
        "expires_at": case((unexpired, old.expires_at), else_=new.expires_at),
    }
    upsert = statement.on_conflict_do_update(index_elements=[old.name], set_=changes)
    return upsert.returning(old.used, old.expires_at)
