"""The files that uploaded documents were read from."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, insert, select

from chatloom.errors import NotFoundError
from chatloom.knowledge.storage.tables import originals
from chatloom.values import clean_text


@dataclass(frozen=True, slots=True)
class Original:
    name: str
    data: bytes


def keep_original(connection: Connection, document_id: str, original: Original | None) -> None:
    """Store a document's file, replacing any earlier one."""
    connection.execute(delete(originals).where(originals.c.document_id == document_id))
    if original:
        name = clean_text(original.name).replace("\\", "/").rpartition("/")[2]
        connection.execute(
            insert(originals), {"document_id": document_id, "name": name, "data": original.data}
        )


def read_original(connection: Connection, document_id: str) -> Original:
    row = connection.execute(select(originals).where(originals.c.document_id == document_id)).first()
    if row is None:
        raise _none_kept(document_id)
    return Original(row.name, bytes(row.data))


def size_of_originals(connection: Connection, document_ids: Collection[str]) -> int:
    """In bytes. Raises `NotFoundError` if a document has none."""
    query = select(originals.c.document_id, func.length(originals.c.data))
    sizes = {
        row[0]: row[1] for row in connection.execute(query.where(originals.c.document_id.in_(document_ids)))
    }
    if missing := [each for each in document_ids if each not in sizes]:
        raise _none_kept(missing[0])
    return int(sum(sizes.values()))


def _none_kept(document_id: str) -> NotFoundError:
    return NotFoundError(
        f"No file is kept for the document {document_id}: only one uploaded through the API has one. "
        "Its text is in its segments."
    )
