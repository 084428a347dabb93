"""Tags, by which scripts group and find bases."""

import uuid
from collections.abc import Collection

from sqlalchemy import Connection, delete, func, select, update

from chatloom.errors import InputError, NotFoundError
from chatloom.knowledge.indexing import index
from chatloom.knowledge.records import Tag
from chatloom.knowledge.storage.bases import checked_name, lock_names
from chatloom.knowledge.storage.tables import taggings, tags
from chatloom.store.database.connection import Database
from chatloom.store.database.dialects import upsert


class Tags:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def counted(self) -> dict[Tag, int]:
        """Every tag, with the number of its bases."""
        query = select(tags, func.count(taggings.c.base_id)).outerjoin(taggings).group_by(*tags.c)
        rows = await self._database.read(lambda c: c.execute(query.order_by(tags.c.name)).all())
        return {Tag(tag_id, name): count for tag_id, name, count in rows}

    async def save(self, name: str, tag_id: str | None = None) -> Tag:
        """Make a tag, or rename the one with this id."""
        tag = Tag(tag_id or str(uuid.uuid4()), checked_name(name, "A tag"))

        def work(connection: Connection) -> None:
            _lock(connection, [tag_id] if tag_id else [])
            if connection.scalar(select(tags.c.id).where(tags.c.name == tag.name, tags.c.id != tag.id)):
                raise InputError(f'A tag named "{tag.name}" already exists.')
            change = update(tags).where(tags.c.id == tag.id) if tag_id else tags.insert()
            connection.execute(change.values(id=tag.id, name=tag.name))

        await self._database.write(work)
        return tag

    async def delete(self, tag_id: str) -> None:
        def work(connection: Connection) -> None:
            _lock(connection, [tag_id])
            connection.execute(delete(tags).where(tags.c.id == tag_id))

        await self._database.write(work)

    async def bind(self, base: str, tag_ids: Collection[str]) -> None:
        def work(connection: Connection) -> None:
            base_id = index.lock_base(connection, base).id
            _lock(connection, tag_ids)
            rows = [{"base_id": base_id, "tag_id": tag_id} for tag_id in tag_ids]
            connection.execute(upsert(connection.dialect.name, taggings), rows)

        await self._database.write(work)

    async def unbind(self, base: str, tag_ids: Collection[str]) -> None:
        def work(connection: Connection) -> None:
            own = taggings.c.base_id == index.find_base(connection, base).id
            connection.execute(delete(taggings).where(own, taggings.c.tag_id.in_(tag_ids)))

        await self._database.write(work)


def _lock(connection: Connection, tag_ids: Collection[str]) -> None:
    """Take the lock that writers of tags share, and check that these tags exist."""
    lock_names(connection)
    found = set(connection.scalars(select(tags.c.id).where(tags.c.id.in_(tag_ids))))
    if absent := set(tag_ids) - found:
        raise NotFoundError(f"There is no tag {min(absent)}.")
