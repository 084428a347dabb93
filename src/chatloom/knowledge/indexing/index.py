"""Keeps a base's chunks, its counts and its full-text index in step with its segments.

Every function here runs in a transaction that holds the base's lock.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    bindparam,
    column,
    delete,
    func,
    insert,
    literal,
    select,
    table,
    update,
)

from chatloom.documents import is_document
from chatloom.errors import NotFoundError
from chatloom.knowledge.indexing import terms
from chatloom.knowledge.indexing.chunking import headings_of
from chatloom.knowledge.records import SegmentDraft, passage_text
from chatloom.knowledge.storage.tables import CHUNKS_PER_BASE, bases, chunks, documents, segments
from chatloom.values import clean_text

_BATCH = 500
_FTS = table("knowledge_search", column("knowledge_search"), column("rowid"), column("terms"))

AnyRow = Row[*tuple[Any, ...]]


class Chunk(NamedTuple):
    child: int | None
    terms: str


class SearchedBase(NamedTuple):
    id: str
    key: int
    name: str
    description: str
    chunk_count: int
    term_count: int
    terms_version: str
    embedder: str
    embedded_through: int
    last_chunk: int
    probe: list[float]
    """The embedder's vector for a fixed sentence. Empty if the base has no vectors."""


def lock_base(connection: Connection, base: str) -> AnyRow:
    """Lock a base's row. Its writers take turns, which keeps its counts right and its keys in order."""
    return find_base(connection, base, lock=True)


def find_base(connection: Connection, base: str, lock: bool = False) -> AnyRow:
    """By id or by name."""
    base = clean_text(base)
    query = select(bases).where((bases.c.id == base) | (bases.c.name == base))
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise no_such_base(base)
    return row


def no_such_base(name: str) -> NotFoundError:
    return NotFoundError(
        f'There is no knowledge base "{name}". `chatloom knowledge list` shows those that exist.'
    )


def prefix_of(base_key: int) -> str:
    """Each base has its own terms in the shared index, so a large base never slows a small one."""
    return f"{base_key}x"


def key_range(base_key: int, key: ColumnElement[int] = chunks.c.key) -> ColumnElement[bool]:
    return key.between(base_key * CHUNKS_PER_BASE, (base_key + 1) * CHUNKS_PER_BASE - 1)


def searched_text(document_name: str, segment: SegmentDraft | AnyRow, child: int | None) -> str:
    """The text that a chunk is found by: its document's title, its headings and its own words."""
    title = str(PurePosixPath(document_name).with_suffix("")) if is_document(document_name) else document_name
    if child is None:
        body = passage_text(segment.content, segment.answer)
    else:
        body = headings_of(segment.content) + segment.children[child]
    return "\n".join([title.replace("/", " "), *segment.keywords, body])


def analyse(document_name: str, segment: SegmentDraft | AnyRow) -> list[Chunk]:
    """The slow part of indexing. It needs no connection, so it can be done before the lock is taken."""
    children: Sequence[int | None] = [at for at, child in enumerate(segment.children) if child]
    return [
        Chunk(child, " ".join(terms.index_terms(searched_text(document_name, segment, child))))
        for child in children or [None]
    ]


def add(connection: Connection, base: AnyRow, analysed: Sequence[tuple[str, list[Chunk]]]) -> None:
    """Index segments, given by id."""
    if not analysed:
        return
    key = first = connection.execute(select(bases.c.last_chunk).where(bases.c.id == base.id)).scalar_one()
    length = 0
    for start in range(0, len(analysed), _BATCH):
        rows = []
        for segment_id, found in analysed[start : start + _BATCH]:
            for child, text in found:
                key += 1
                rows.append({"key": key, "segment_id": segment_id, "child": child} | _columns(base, text))
        length += sum(row["length"] for row in rows)
        connection.execute(insert(chunks), rows)
    _index(connection, chunks.c.key.between(first + 1, key))
    _count(connection, base, key - first, length, last_chunk=key)


def drop(connection: Connection, base: AnyRow, which_segments: ColumnElement[bool]) -> None:
    _drop(connection, base, chunks.c.segment_id.in_(select(segments.c.id).where(which_segments)))


def drop_all(connection: Connection, base: AnyRow) -> None:
    _drop(connection, base, key_range(base.key))


def refresh(connection: Connection, base: AnyRow, which_segments: ColumnElement[bool]) -> None:
    """Index these segments afresh, leaving out those that are disabled."""
    drop(connection, base, which_segments)
    searchable = segments.c.enabled & documents.c.enabled & ~documents.c.archived
    rows = connection.execute(
        select(segments, documents.c.name).join(documents).where(which_segments, searchable)
    )
    add(connection, base, [(row.id, analyse(row.name, row)) for row in rows.all()])


def renew_terms(base_id: str, after: int, connection: Connection) -> int | None:
    """Recompute the terms of the next batch of chunks. They keep their keys, and so their vectors.

    Returns the key to continue after, or None once the base is up to date.
    """
    base = lock_base(connection, base_id)
    if base.terms_version == terms.VERSION:
        return None
    own = segments.c["content", "answer", "keywords", "children"]
    rows = connection.execute(
        select(*chunks.c["key", "child", "length", "terms"], *own, documents.c.name)
        .select_from(chunks.join(segments).join(documents))
        .where(key_range(base.key), chunks.c.key > after)
        .order_by(chunks.c.key)
        .limit(_BATCH)
    ).all()
    if not rows:
        connection.execute(update(bases).where(bases.c.id == base.id).values(terms_version=terms.VERSION))
        return None
    changes, growth = [], 0
    for row in rows:
        new = _columns(base, " ".join(terms.index_terms(searched_text(row.name, row, row.child))))
        if new["terms"] != row.terms:
            changes.append({"renewed": row.key, **new})
            growth += new["length"] - row.length
    if changes:
        which = chunks.c.key.in_([change["renewed"] for change in changes])
        _unindex(connection, which)
        connection.execute(update(chunks).where(chunks.c.key == bindparam("renewed")), changes)
        _index(connection, which)
        _count(connection, base, 0, growth)
    return int(rows[-1].key)


def _columns(base: AnyRow, text: str) -> dict[str, Any]:
    prefix = prefix_of(base.key)
    return {"length": text.count(" ") + 1, "terms": prefix + text.replace(" ", f" {prefix}")}


def _index(connection: Connection, which: ColumnElement[bool]) -> None:
    """Add chunks to SQLite's index. PostgreSQL's index is updated automatically."""
    if connection.dialect.name == "sqlite":
        added = select(chunks.c.key, chunks.c.terms).where(which)
        connection.execute(insert(_FTS).from_select(["rowid", "terms"], added))


def _unindex(connection: Connection, which: ColumnElement[bool]) -> None:
    if connection.dialect.name == "sqlite":
        # FTS5 starts a new segment of its index whenever a row id steps back, hence the order.
        gone = select(literal("delete"), chunks.c.key, chunks.c.terms).where(which).order_by(chunks.c.key)
        connection.execute(insert(_FTS).from_select(["knowledge_search", "rowid", "terms"], gone))


def _drop(connection: Connection, base: AnyRow, which: ColumnElement[bool]) -> None:
    count, length = connection.execute(select(func.count(), func.sum(chunks.c.length)).where(which)).one()
    if not count:
        return
    _unindex(connection, which)
    connection.execute(delete(chunks).where(which))
    _count(connection, base, -count, -length)


def _count(connection: Connection, base: AnyRow, count: int, length: int, **others: int) -> None:
    connection.execute(
        update(bases)
        .where(bases.c.id == base.id)
        .values(chunk_count=bases.c.chunk_count + count, term_count=bases.c.term_count + length, **others)
    )
