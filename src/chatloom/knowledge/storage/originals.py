"""The files that uploaded documents were read from."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert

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
