"""Creates, changes and removes bases. A base can be given by its id or by its name."""

import time
import uuid
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from chatloom.errors import InputError
from chatloom.knowledge.indexing import index, terms
from chatloom.knowledge.indexing.index import AnyRow
from chatloom.knowledge.indexing.purge import purge_deleted
from chatloom.knowledge.records import Base, ResultPage, Tag, is_uuid
from chatloom.knowledge.settings import Chunking
from chatloom.knowledge.storage.paging import containing, paginate
from chatloom.knowledge.storage.tables import CHUNKS_PER_BASE, bases, documents, taggings, tags
from chatloom.store.database.connection import Database
from chatloom.values import clean, clean_text

MAX_NAME = 255
_NAMING_LOCK = 0x6B6E6F77


class NameTakenError(InputError):
    """Another base has that name."""


class Bases:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(
        self,
        name: str,
        *,
        description: str = "",
        embedder: str | None = None,
        extra: dict[str, Any] | None = None,
        exist_ok: bool = False,
        wanted_id: str = "",
    ) -> Base:
        """A copy keeps its original's id, `wanted_id`, unless another base has it."""
        name = checked_name(name, "A knowledge base")

        def work(connection: Connection) -> Base:
            if not _is_taken(connection, name):
                key = connection.execute(select(func.coalesce(func.max(bases.c.key), 0) + 1)).scalar_one()
                keeps_id = is_uuid(wanted_id) and not _is_taken(connection, wanted_id)
                now = int(time.time())
                row = {
                    "id": wanted_id if keeps_id else str(uuid.uuid4()),
                    "key": key,
                    "name": name,
                    "description": clean_text(description),
                    "chunking": Chunking().model_dump(),
                    "extra": clean(extra or {}),
                    "terms_version": terms.VERSION,
                    "chunk_count": 0,
                    "term_count": 0,
                    "last_chunk": key * CHUNKS_PER_BASE,
                    "embedder": embedder,
                    "embedded_through": key * CHUNKS_PER_BASE,
                    "claimed_until": 0,
                    "created_at": now,
                    "updated_at": now,
                }
                connection.execute(insert(bases), row)
            elif not exist_ok:
                raise NameTakenError(f'A knowledge base named "{name}" already exists.')
            return _base(connection, index.find_base(connection, name))

        return await self._database.write(work)

    async def get(self, base: str) -> Base:
        return await self._database.read(lambda c: _base(c, index.find_base(c, base)))

    async def page(
        self, page: int = 1, limit: int = 20, keyword: str = "", tag_ids: Collection[str] = ()
    ) -> ResultPage[Base]:
        """Newest first. Given tags, those that have any of them."""
        query = select(bases).where(containing(bases.c.name, keyword)).order_by(bases.c.key.desc())
        if tag_ids:
            query = query.where(
                bases.c.id.in_(select(taggings.c.base_id).where(taggings.c.tag_id.in_(tag_ids)))
            )
        return await self._database.read(lambda c: paginate(c, query, page, limit, lambda row: _base(c, row)))

    async def update(
        self,
        base: str,
        *,
        name: str | None = None,
        description: str | None = None,
        chunking: Chunking | None = None,
        extra: dict[str, Any] | None = None,
    ) -> Base:
        """None leaves a field as it is. `extra` is merged, key by key; `chunking` is for later documents."""
        changes = changed_columns(
            name=None if name is None else checked_name(name, "A knowledge base"),
            description=description,
            chunking=chunking and chunking.model_dump(),
        )

        def work(connection: Connection) -> Base:
            row = index.lock_base(connection, base)
            if changes.get("name", row.name) != row.name and _is_taken(connection, changes["name"]):
                raise NameTakenError(f'A knowledge base named "{changes["name"]}" already exists.')
            merged = row.extra | clean(extra or {})
            connection.execute(update(bases).where(bases.c.id == row.id).values(**changes, extra=merged))
            return _base(connection, index.find_base(connection, row.id))

        return await self._database.write(work)

    async def delete(self, base: str) -> None:
        def work(connection: Connection) -> None:
            row = index.lock_base(connection, base)
            index.drop_all(connection, row)
            connection.execute(delete(bases).where(bases.c.id == row.id))

        await self._database.write(work)
        await purge_deleted(self._database)


def checked_name(name: str, what: str) -> str:
    name = clean_text(name).strip()
    if not 0 < len(name) <= MAX_NAME:
        raise InputError(f"{what} needs a name of 1 to {MAX_NAME} characters.")
    return name


def changed_columns(**fields: Any) -> dict[str, Any]:
    """The columns for an update: the fields that are not None, and `updated_at`."""
    changes = {name: clean(value) for name, value in fields.items() if value is not None}
    return changes | {"updated_at": int(time.time())}


def lock_names(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_NAMING_LOCK)))


def _is_taken(connection: Connection, name: str) -> bool:
    lock_names(connection)
    return (
        connection.scalar(select(bases.c.key).where((bases.c.name == name) | (bases.c.id == name)))
        is not None
    )


def _base(connection: Connection, row: AnyRow) -> Base:
    totals = select(func.count(), func.sum(documents.c.segment_count), func.sum(documents.c.word_count))
    document_count, segment_count, words = connection.execute(
        totals.where(documents.c.base_id == row.id)
    ).one()
    own_tags = select(tags).join(taggings).where(taggings.c.base_id == row.id).order_by(tags.c.name)
    return Base(
        id=row.id,
        name=row.name,
        description=row.description,
        chunking=Chunking(**row.chunking),
        embedder=row.embedder,
        extra=row.extra,
        tags=[Tag(*tag) for tag in connection.execute(own_tags)],
        document_count=document_count,
        segment_count=int(segment_count or 0),
        word_count=int(words or 0),
        created_at=row.created_at,
        updated_at=row.updated_at,
    )
