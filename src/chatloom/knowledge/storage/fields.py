"""A base's metadata fields: those that were declared, and any others that its documents have."""

import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import Connection, select, update

from chatloom.errors import InputError, NotFoundError
from chatloom.knowledge.indexing import index
from chatloom.knowledge.indexing.index import AnyRow
from chatloom.knowledge.records import MetadataField
from chatloom.knowledge.storage.bases import checked_name
from chatloom.knowledge.storage.tables import bases, documents
from chatloom.store.database.connection import Database


class MetadataFields:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def counted(self, base: str) -> dict[MetadataField, int]:
        """Each field, with the number of documents that have it."""
        return await self._database.read(lambda c: _counted(c, index.find_base(c, base)))

    async def declare(self, base: str, name: str, kind: str) -> MetadataField:
        """Declaring a field again only sets its type."""
        name = checked_name(name, "A metadata field")

        def work(connection: Connection) -> MetadataField:
            row = index.lock_base(connection, base)
            others = [MetadataField(**field) for field in row.fields if field["name"] != name]
            field = replace(fields_of(row, {name: None})[0], type=kind)
            _save(connection, row, [*others, field])
            return field

        return await self._database.write(work)

    async def rename(self, base: str, field_id: str, name: str) -> MetadataField:
        name = checked_name(name, "A metadata field")
        return replace(await self._move(base, field_id, name), name=name)

    async def delete(self, base: str, field_id: str) -> None:
        """The documents lose their values for it."""
        await self._move(base, field_id, None)

    async def _move(self, base: str, field_id: str, name: str | None) -> MetadataField:
        def work(connection: Connection) -> MetadataField:
            row = index.lock_base(connection, base)
            others = {field.id: field for field in _counted(connection, row)}
            if (old := others.pop(field_id, None)) is None:
                raise NotFoundError(f'The knowledge base "{row.name}" has no metadata field {field_id}.')
            if any(field.name == name for field in others.values()):
                raise InputError(f'A metadata field named "{name}" already exists.')
            _save(connection, row, [*others.values(), *([replace(old, name=name)] if name else [])])
            for document_id, metadata in _metadata(connection, row):
                if old.name in metadata:
                    value = metadata.pop(old.name)
                    change = update(documents).where(documents.c.id == document_id)
                    connection.execute(change.values(metadata=metadata | ({name: value} if name else {})))
            return old

        return await self._database.write(work)


def fields_of(base: AnyRow, metadata: dict[str, Any]) -> list[MetadataField]:
    """The field of each value. An undeclared field's id is derived from its name."""
    declared = {field["name"]: MetadataField(**field) for field in base.fields}
    taken = {field.id for field in declared.values()}

    def undeclared(name: str, value: Any) -> MetadataField:
        made = uuid.uuid5(uuid.UUID(base.id), name)
        while str(made) in taken:  # a renamed field keeps the id of its old name
            made = uuid.uuid5(made, name)
        return MetadataField(str(made), name, "number" if isinstance(value, int | float) else "string")

    return [declared.get(name) or undeclared(name, value) for name, value in metadata.items()]


def _counted(connection: Connection, base: AnyRow) -> dict[MetadataField, int]:
    examples: dict[str, Any] = {field["name"]: None for field in base.fields}
    counts: Counter[str] = Counter()
    for _, metadata in _metadata(connection, base):
        examples |= metadata
        counts.update(metadata.keys())
    return {field: counts[field.name] for field in fields_of(base, examples)}


def _metadata(connection: Connection, base: AnyRow) -> Iterable[AnyRow]:
    return connection.execute(
        select(*documents.c["id", "metadata"]).where(documents.c.base_id == base.id)
    ).all()


def _save(connection: Connection, base: AnyRow, fields: list[MetadataField]) -> None:
    connection.execute(update(bases).where(bases.c.id == base.id).values(fields=list(map(asdict, fields))))
