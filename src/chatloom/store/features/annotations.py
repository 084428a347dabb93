"""Questions with a prepared answer."""

from dataclasses import asdict, dataclass
from time import time
from uuid import uuid4

from sqlalchemy import Connection, delete, func, insert, select, update

from chatloom.errors import InputError, NotFoundError
from chatloom.store.database.dialects import upsert
from chatloom.store.tables import annotation_replies, annotations

MAX_ANNOTATIONS = 10_000


@dataclass(frozen=True, slots=True)
class Annotation:
    id: str
    app: str
    question: str
    answer: str
    hit_count: int
    created_at: float


@dataclass(frozen=True, slots=True)
class ReplySetting:
    """Whether an app replies from its annotations. `revision` changes whenever they or this setting do."""

    app: str
    enabled: bool
    threshold: float
    revision: str


def list_annotations(
    connection: Connection, app: str, keyword: str = "", offset: int = 0, limit: int | None = None
) -> tuple[list[Annotation], int]:
    """A page, newest first, and the total number of matches."""
    wanted = annotations.c.app == app
    if keyword:
        question, answer = (
            text.icontains(keyword, autoescape=True) for text in annotations.c["question", "answer"]
        )
        wanted &= question | answer
    total = connection.execute(select(func.count()).select_from(annotations).where(wanted)).scalar_one()
    page = (
        select(annotations)
        .where(wanted)
        .order_by(annotations.c.created_at.desc())
        .offset(offset)
        .limit(limit)
    )
    return [Annotation(*row) for row in connection.execute(page)], total


def add_annotation(connection: Connection, app: str, question: str, answer: str) -> Annotation:
    if list_annotations(connection, app, limit=0)[1] >= MAX_ANNOTATIONS:
        raise InputError(
            f"An app can have {MAX_ANNOTATIONS:,} annotations. Put the rest in a knowledge base."
        )
    annotation = Annotation(str(uuid4()), app, question, answer, 0, time())
    connection.execute(insert(annotations), asdict(annotation))
    return annotation


def change_annotation(
    connection: Connection, app: str, annotation_id: str, question: str, answer: str
) -> Annotation:
    change = update(annotations).where(annotations.c.id == annotation_id, annotations.c.app == app)
    if row := connection.execute(
        change.values(question=question, answer=answer).returning(*annotations.c)
    ).first():
        return Annotation(*row)
    raise NotFoundError(f"This app has no annotation {annotation_id}.")


def delete_annotation(connection: Connection, app: str, annotation_id: str) -> None:
    wanted = (annotations.c.id == annotation_id, annotations.c.app == app)
    if not connection.execute(delete(annotations).where(*wanted)).rowcount:
        raise NotFoundError(f"This app has no annotation {annotation_id}.")


def count_hit(connection: Connection, annotation_id: str) -> None:
    hit = update(annotations).where(annotations.c.id == annotation_id)
    connection.execute(hit.values(hit_count=annotations.c.hit_count + 1))


def bump_revision(
    connection: Connection, app: str, enabled: bool, threshold: float, *, keep_setting: bool
) -> None:
    """Makes every process reload the app's annotations. With `keep_setting`, a stored setting stays."""
    changed = ("revision",) if keep_setting else ("revision", "enabled", "threshold")
    row = asdict(ReplySetting(app, enabled, threshold, str(uuid4())))
    connection.execute(upsert(connection.dialect.name, annotation_replies, *changed), row)


def read_reply_settings(connection: Connection) -> dict[str, ReplySetting]:
    return {row.app: ReplySetting(*row) for row in connection.execute(select(annotation_replies))}
