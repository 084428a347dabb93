"""Reads an uploaded document's file in parts, so that a download never holds it whole."""

from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, LargeBinary, func, select

from chatloom.errors import NotFoundError
from chatloom.knowledge.storage.tables import documents, originals
from chatloom.store.database.connection import Database

_PART_BYTES = 4 * 1024 * 1024  # large, since the database may load the whole value for each part


class StoredOriginal(NamedTuple):
    document_id: str
    batch: str
    """Changes when the document is replaced, so parts of two versions are never mixed."""
    name: str
    size: int


def find_original(connection: Connection, document_id: str) -> StoredOriginal:
    query = select(documents.c.id, documents.c.batch, originals.c.name, func.length(originals.c.data))
    if row := connection.execute(query.join(originals).where(documents.c.id == document_id)).first():
        return StoredOriginal(*row)
    raise NotFoundError(
        f"No file is kept for the document {document_id}: only one uploaded through the API has one. "
        "Its text is in its segments."
    )


async def original_parts(database: Database, original: StoredOriginal) -> AsyncIterator[bytes]:
    for start in range(0, original.size, _PART_BYTES):
        yield await database.scan(partial(_read_part, original=original, start=start))


def _read_part(connection: Connection, original: StoredOriginal, start: int) -> bytes:
    part = func.substr(originals.c.data, start + 1, _PART_BYTES, type_=LargeBinary)
    same_version = documents.c.id == original.document_id, documents.c.batch == original.batch
    if data := connection.scalar(select(part).select_from(originals.join(documents)).where(*same_version)):
        return bytes(data)
    raise NotFoundError(f"The document {original.document_id} was replaced or deleted during its download.")
