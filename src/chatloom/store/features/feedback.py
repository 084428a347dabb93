"""Users' ratings of answers."""

from dataclasses import dataclass
from time import time

from sqlalchemy import Connection, delete, select

from chatloom.errors import InputError
from chatloom.store.database.dialects import upsert
from chatloom.store.queries.conversations import Owner, get_run
from chatloom.store.tables import feedback, runs


@dataclass(frozen=True, slots=True)
class Feedback:
    run_id: str
    rating: str
    content: str | None
    created_at: float
    updated_at: float
    conversation_id: str | None
    end_user: str


def rate(connection: Connection, owner: Owner, run_id: str, rating: str | None, content: str | None) -> None:
    """A `rating` of None withdraws the earlier rating."""
    get_run(connection, *owner, run_id)
    if rating:
        row = {"run_id": run_id, "rating": rating, "content": content}
        statement = upsert(connection.dialect.name, feedback, "rating", "content", "updated_at")
        connection.execute(statement, row | dict.fromkeys(("created_at", "updated_at"), time()))
    elif not connection.execute(delete(feedback).where(feedback.c.run_id == run_id)).rowcount:
        raise InputError("This message has no rating to withdraw. Send `like` or `dislike`.")


def list_feedback(connection: Connection, app: str, offset: int, limit: int) -> list[Feedback]:
    query = select(feedback, runs.c.conversation_id, runs.c.end_user).join(runs).where(runs.c.app == app)
    rows = connection.execute(query.order_by(feedback.c.created_at.desc()).offset(offset).limit(limit))
    return [Feedback(*row) for row in rows]
