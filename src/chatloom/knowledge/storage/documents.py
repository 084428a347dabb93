"""A base's documents. Each is written in one transaction, so a reader never sees half of an update."""

import asyncio
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, delete, func, insert, select, update

from chatloom.documents import is_spreadsheet
from chatloom.documents.limits import MAX_CHARACTERS
from chatloom.errors import InputError, NotFoundError
from chatloom.knowledge.indexing import index
from chatloom.knowledge.indexing.chunking import split
from chatloom.knowledge.indexing.index import AnyRow, Chunk
from chatloom.knowledge.indexing.purge import purge_deleted
from chatloom.knowledge.records import (
    DisplayStatus,
    Document,
    Form,
    ResultPage,
    SegmentDraft,
    is_uuid,
    new_segment_id,
)
from chatloom.knowledge.settings import Chunking
from chatloom.knowledge.storage.bases import changed_columns, checked_name
from chatloom.knowledge.storage.fields import fields_of
from chatloom.knowledge.storage.originals import Original, keep_original
from chatloom.knowledge.storage.paging import containing, paginate
from chatloom.knowledge.storage.tables import chunks, documents, segments
from chatloom.store.database.connection import Database
from chatloom.values import clean_text

MAX_CHUNKS = 200_000
_IDS_AT_ONCE = 5000
_MOVE = update(segments).where(segments.c.id == bindparam("moved")).values(position=bindparam("to"))


@dataclass(frozen=True, slots=True)
class ParsedDocument:
    """A document, cut and analysed, ready to be stored."""

    name: str
    chunking: Chunking
    drafts: Sequence[SegmentDraft]
    analysed: Sequence[list[Chunk]]
    is_copy: bool
    """The segments were copied as they are. If not, an unchanged segment keeps its keywords and state."""
    source: str | None = None
    digest: str = ""
    form: Form | None = None
    metadata: dict[str, Any] | None = None
    wanted_id: str = ""
    """A copy keeps its original's id, unless another document has it."""

    @classmethod
    def of(
        cls, name: str, content: str | Sequence[SegmentDraft], chunking: Chunking, **fields: Any
    ) -> "ParsedDocument":
        """Slow: call it on a thread."""
        name = checked_name(name, "A document")
        # As on Dify, a separator does not apply to a spreadsheet: it would cut rows from their header.
        is_sheet = is_spreadsheet(name) and isinstance(content, str) and "\n| --- |" in content
        rules = chunking.model_copy(update={"separator": ""}) if is_sheet else chunking
        drafts, count, length = [], 0, 0
        for draft in split(clean_text(content), rules) if isinstance(content, str) else content:
            drafts.append(draft)
            count += len(draft.children) or 1
            length += len(draft.content) + len(draft.answer)
            if count > MAX_CHUNKS or length > MAX_CHARACTERS:
                raise InputError(
                    f"{name}: it makes more than the limit of {MAX_CHUNKS:,} segments or "
                    f"{MAX_CHARACTERS:,} characters. Split it into several documents."
                )
        analysed = [index.analyse(name, draft) for draft in drafts]
        return cls(name, chunking, drafts, analysed, not isinstance(content, str), **fields)


class Documents:
    def __init__(self, database: Database, on_change: Callable[[str], None]) -> None:
        self._database = database
        self._on_change = on_change

    async def create(
        self,
        base: str,
        name: str,
        text: str,
        *,
        chunking: Chunking | None = None,
        form: Form | None = None,
        metadata: dict[str, Any] | None = None,
        replace: bool = False,
        original: Original | None = None,
    ) -> Document:
        """`chunking` defaults to the base's. `replace` writes over an enabled document of the same name."""
        row = await self._database.read(lambda connection: index.find_base(connection, base))
        chunking = chunking or Chunking(**row.chunking)
        parsed = await asyncio.to_thread(
            ParsedDocument.of, name, text, chunking, form=form, metadata=metadata
        )

        def work(connection: Connection, base: AnyRow) -> str:
            same = select(documents).filter_by(base_id=base.id, name=parsed.name, enabled=True)
            old = connection.execute(same.limit(1)).first() if replace else None
            document_id = store(connection, base, parsed, old)
            keep_original(connection, document_id, original)
            return document_id

        return await self._write(row.id, work)

    async def update(
        self,
        base: str,
        document_id: str,
        *,
        name: str | None = None,
        text: str | None = None,
        chunking: Chunking | None = None,
        form: Form | None = None,
        metadata: dict[str, Any] | None = None,
        merge: bool = False,
        enabled: bool | None = None,
        archived: bool | None = None,
        original: Original | None = None,
    ) -> Document:
        """None leaves a field as it is. `chunking` applies to `text`; unchanged segments keep their ids.

        With `merge`, `metadata` is added to what the document has.
        """
        name = None if name is None else checked_name(name, "A document")
        parsed = None
        if text is not None:
            old = await self.get(base, document_id)
            parsed = await asyncio.to_thread(
                ParsedDocument.of, name or old.name, text, chunking or old.chunking, form=form
            )
        changes = changed_columns(name=name, metadata=metadata, enabled=enabled, archived=archived)

        def work(connection: Connection, base: AnyRow) -> str:
            old = find_document(connection, base, document_id)
            merged = {"metadata": old.metadata | changes["metadata"]} if merge else {}
            connection.execute(update(documents).where(documents.c.id == old.id).values(changes | merged))
            if any(changes.get(key, old._mapping[key]) != old._mapping[key] for key in _INDEXED_FIELDS):
                index.refresh(connection, base, segments.c.document_id == old.id)
            if parsed:
                store(connection, base, parsed, find_document(connection, base, old.id))
                keep_original(connection, old.id, original)
            return document_id

        return await self._write(base, work)

    async def get(self, base: str, document_id: str) -> Document:
        def work(connection: Connection) -> Document:
            row = index.find_base(connection, base)
            return _document(connection, row, find_document(connection, row, document_id))

        return await self._database.read(work)

    async def page(
        self,
        base: str,
        page: int = 1,
        limit: int = 20,
        *,
        keyword: str = "",
        batch: str | None = None,
        status: DisplayStatus | None = None,
    ) -> ResultPage[Document]:
        """Newest first."""
        query = select(documents).where(containing(documents.c.name, keyword))
        if batch is not None:
            query = query.where(documents.c.batch == clean_text(batch))

        def work(connection: Connection) -> ResultPage[Document]:
            row = index.find_base(connection, base)
            own = query.where(documents.c.base_id == row.id).order_by(documents.c.position.desc())
            if status:
                own = own.where(_display_status(row) == status)
            return paginate(connection, own, page, limit, lambda found: _document(connection, row, found))

        return await self._database.read(work)

    async def delete(self, base: str, document_id: str) -> None:
        def work(connection: Connection) -> None:
            row = index.lock_base(connection, base)
            discard(connection, row, find_document(connection, row, document_id).id)

        await self._database.write(work)
        await purge_deleted(self._database)

    async def _write(self, base: str, change: Callable[[Connection, AnyRow], str]) -> Document:
        def work(connection: Connection) -> Document:
            row = index.lock_base(connection, base)
            return _document(connection, row, find_document(connection, row, change(connection, row)))

        document = await self._database.write(work)
        self._on_change(document.base_id)
        return document


_INDEXED_FIELDS = ("name", "enabled", "archived")


def find_document(connection: Connection, base: AnyRow, document_id: str) -> AnyRow:
    document_id = clean_text(document_id)
    row = connection.execute(select(documents).where(documents.c.id == document_id)).first()
    if row is None or row.base_id != base.id:
        raise NotFoundError(f'The knowledge base "{base.name}" has no document {document_id}.')
    return row


def store(connection: Connection, base: AnyRow, parsed: ParsedDocument, old: AnyRow | None = None) -> str:
    """Write a new document, or the new content of `old`, and return its id."""
    is_nested = any(draft.children for draft in parsed.drafts)
    fields = changed_columns(
        name=parsed.name,
        source=parsed.source,
        digest=parsed.digest,
        batch=uuid.uuid4().hex,
        form=parsed.form or ("hierarchical_model" if is_nested else old.form if old else "text_model"),
        chunking=parsed.chunking.model_dump(),
        metadata=parsed.metadata,
        segment_count=len(parsed.drafts),
        word_count=sum(len(draft.content) + len(draft.answer) for draft in parsed.drafts),
    )
    document_id: str = old.id if old else _free_id(connection, parsed.wanted_id)
    if old:
        connection.execute(update(documents).where(documents.c.id == old.id).values(fields))
        keep_original(connection, old.id, None)
        fresh = _keep_unchanged(connection, base, old.id, parsed)
    else:
        last = connection.scalar(select(func.max(documents.c.position)).where(documents.c.base_id == base.id))
        start = {"id": document_id, "base_id": base.id, "position": (last or 0) + 1, "metadata": {}}
        state = {"enabled": True, "archived": False, "created_at": fields["updated_at"]}
        connection.execute(insert(documents), start | state | fields)
        fresh = list(range(len(parsed.drafts)))
    ids = insert_segments(connection, document_id, [(i + 1, parsed.drafts[i]) for i in fresh])
    if old and old.name != parsed.name:
        index.refresh(connection, base, segments.c.document_id == old.id)
    elif not old or (old.enabled and not old.archived):
        pairs = zip(ids, fresh, strict=True)
        index.add(
            connection, base, [(new, parsed.analysed[i]) for new, i in pairs if parsed.drafts[i].enabled]
        )
    return document_id


def discard(connection: Connection, base: AnyRow, document_id: str) -> None:
    index.drop(connection, base, segments.c.document_id == document_id)
    connection.execute(delete(documents).where(documents.c.id == document_id))


def insert_segments(
    connection: Connection, document_id: str, placed: Sequence[tuple[int, SegmentDraft]]
) -> list[str]:
    now = int(time.time())
    ids = [new_segment_id() for _ in placed]
    rows = [
        {"id": new, "wording_id": new, "document_id": document_id, "position": position}
        | {"created_at": now, "updated_at": now}
        | columns_of(draft)
        for new, (position, draft) in zip(ids, placed, strict=True)
    ]
    if rows:
        connection.execute(insert(segments), rows)
    return ids


def columns_of(draft: SegmentDraft) -> dict[str, Any]:
    return {
        "content": draft.content,
        "answer": draft.answer,
        "keywords": list(draft.keywords),
        "children": list(draft.children),
        "enabled": draft.enabled,
        "hash": draft.hash,
    }


def _free_id(connection: Connection, wanted: str) -> str:
    if is_uuid(wanted) and not connection.scalar(select(documents.c.id).where(documents.c.id == wanted)):
        return wanted
    return str(uuid.uuid4())


def _keep_unchanged(
    connection: Connection, base: AnyRow, document_id: str, parsed: ParsedDocument
) -> list[int]:
    """Keep unchanged segments, with their ids and vectors, and delete the rest. Returns the indexes of the
    drafts that are new."""
    stored: defaultdict[tuple[str, ...], deque[AnyRow]] = defaultdict(deque)
    own = select(segments).where(segments.c.document_id == document_id).order_by(segments.c.position)
    for row in connection.execute(own):
        stored[row.hash, *row.children].append(row)
    fresh, moves = [], []
    for i, draft in enumerate(parsed.drafts):
        same = stored[draft.hash, *draft.children]
        if not same or (
            parsed.is_copy and (same[0].enabled, same[0].keywords) != (draft.enabled, draft.keywords)
        ):
            fresh.append(i)
        elif (row := same.popleft()).position != i + 1:
            moves.append({"moved": row.id, "to": i + 1})
    if moves:
        connection.execute(_MOVE, moves)
    gone = [row.id for rows in stored.values() for row in rows]
    for start in range(0, len(gone), _IDS_AT_ONCE):
        which = segments.c.id.in_(gone[start : start + _IDS_AT_ONCE])
        index.drop(connection, base, which)
        connection.execute(delete(segments).where(which))
    return fresh


def _display_status(base: AnyRow) -> ColumnElement[str]:
    """`Document.display_status`, in SQL."""
    unembedded = chunks.c.key.between(base.embedded_through + 1, base.last_chunk if base.embedder else 0)
    waits = documents.c.id.in_(select(segments.c.document_id).join(chunks).where(unembedded))
    return case(
        (waits, "error" if base.embedding_error else "indexing"),
        (documents.c.archived, "archived"),
        (documents.c.enabled, "available"),
        else_="disabled",
    )


def _document(connection: Connection, base: AnyRow, row: AnyRow) -> Document:
    waiting = 0
    if base.embedder:
        unembedded = select(func.count(segments.c.id.distinct())).join(chunks)
        waiting = connection.execute(
            unembedded.where(segments.c.document_id == row.id, chunks.c.key > base.embedded_through)
        ).scalar_one()
    error = base.embedding_error if waiting else None
    stored = {name: value for name, value in row._asdict().items() if name != "digest"}
    stored["chunking"] = Chunking(**row.chunking)
    return Document(
        **stored,
        fields=fields_of(base, row.metadata),
        status="error" if error else "indexing" if waiting else "completed",
        error=error,
        completed_segments=row.segment_count - waiting,
    )
