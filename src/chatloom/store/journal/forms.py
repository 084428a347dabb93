"""The forms that paused runs wait for."""

from collections.abc import Collection
from time import time

from sqlalchemy import Connection, select, true

from chatloom.store.tables import forms, runs
from chatloom.values import Json

_AT_ONCE = 100


def open_forms(connection: Connection, run_id: str) -> list[Json]:
    return list(connection.scalars(select(forms.c.body).where(forms.c.run_id == run_id, forms.c.open)))


def expired_forms(connection: Connection, apps: Collection[str]) -> list[tuple[str, str]]:
    """The app and token of forms whose runs are due to take their time-out branch."""
    # Subqueries, since a planner would begin a join from all of the apps' runs.
    app = select(runs.c.app).where(runs.c.id == forms.c.run_id, runs.c.status == "paused").scalar_subquery()
    due = (forms.c.open == true(), forms.c.expires_at <= time(), app.in_(apps))
    return [
        (name, token)
        for name, token in connection.execute(select(app, forms.c.token).where(*due).limit(_AT_ONCE))
    ]
