"""Operations on a document's segments."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from sqlalchemy import Connection, delete, func, select, update

from chatloom.errors import InputError, NotFoundError
from chatloom.knowledge.indexing import index
from chatloom.knowledge.indexing.chunking import with_children
from chatloom.knowledge.indexing.index import AnyRow
from chatloom.knowledge.indexing.purge import purge_deleted
from chatloom.knowledge.records import ResultPage, Segment, SegmentDraft, is_local_segment, new_segment_id
from chatloom.knowledge.settings import MAX_SEGMENT, Chunking
from chatloom.knowledge.storage.bases import changed_columns
from chatloom.knowledge.storage.documents import columns_of, find_document, insert_segments
from chatloom.knowledge.storage.paging import containing, paginate
from chatloom.knowledge.storage.statements import Statement
from chatloom.knowledge.storage.tables import documents, segments
from chatloom.store.database.connection import Database
from chatloom.values import clean, clean_text

_FIELDS = [field.name for field in fields(Segment)]
_STILL_SEARCHED = Statement("""
    SELECT wording_id FROM knowledge_segments
    WHERE wording_id IN :ids AND (SELECT count(*) FROM knowledge_chunks WHERE segment_id = id) > 0
""")


class Segments:
    def __init__(self, database: Database, on_change: Callable[[str], None]) -> None:
        self._database = database
        self._on_change = on_change

    async def create(self, base: str, document_id: str, drafts: Sequence[SegmentDraft]) -> list[Segment]:
        """Append segments to a document. In a parent-child document they are given children."""

        def work(connection: Connection, base: AnyRow, document: AnyRow) -> list[Segment]:
            own = segments.c.document_id == document.id
            last = connection.scalar(select(func.max(segments.c.position)).where(own)) or 0
            ready = [with_children(_checked(draft), Chunking(**document.chunking)) for draft in drafts]
            insert_segments(connection, document.id, list(enumerate(ready, last + 1)))
            added = own & (segments.c.position > last)
            index.refresh(connection, base, added)
            rows = connection.execute(select(segments).where(added).order_by(segments.c.position))
            return [_segment(row) for row in rows]

        return await self._write(base, document_id, work)

    async def update(
        self,
        base: str,
        document_id: str,
        segment_id: str,
        *,
        content: str | None = None,
        answer: str | None = None,
        keywords: Sequence[str] | None = None,
        children: Sequence[str] | None = None,
        enabled: bool | None = None,
    ) -> Segment:
        """None leaves a field as it is, except that new content is cut into new children."""
        changes = changed_columns(
            content=content, answer=answer, keywords=keywords, children=children, enabled=enabled
        )
        del changes["updated_at"]

        def edit(old: Segment, document: AnyRow) -> dict[str, Any]:
            return (
                changes if changes.get("content", old.content) == old.content else {"children": ()} | changes
            )

        return await self._edit(base, document_id, segment_id, edit)

    async def set_child(
        self, base: str, document_id: str, segment_id: str, child_id: str | None, content: str
    ) -> Segment:
        """With no `child_id` the child is appended. With no `content` it is deleted."""

        def edit(old: Segment, document: AnyRow) -> dict[str, Any]:
            if document.form != "hierarchical_model":
                raise InputError(f'The document "{document.name}" was not cut into parents and children.')
            children = {old.child_id(at): text for at, text in enumerate(old.children, 1)}
            if child_id and not children.get(child_id):
                raise NotFoundError(f"The segment {old.id} has no child {child_id}.")
            return {"children": list((children | {child_id: content}).values())}

        segment = await self._edit(base, document_id, segment_id, edit)
        if not content:
            await purge_deleted(self._database)
        return segment

    async def delete(self, base: str, document_id: str, segment_id: str) -> None:
        def work(connection: Connection, base: AnyRow, document: AnyRow) -> list[Segment]:
            which = segments.c.id == _find(connection, document, segment_id).id
            index.drop(connection, base, which)
            connection.execute(delete(segments).where(which))
            return []

        await self._write(base, document_id, work)
        await purge_deleted(self._database)

    async def get(self, base: str, document_id: str, segment_id: str) -> Segment:
        def work(connection: Connection) -> Segment:
            document = find_document(connection, index.find_base(connection, base), document_id)
            return _segment(_find(connection, document, segment_id))

        return await self._database.read(work)

    async def page(
        self, base: str, document_id: str, page: int = 1, limit: int = 20, *, keyword: str = ""
    ) -> ResultPage[Segment]:
        """In the document's order."""
        query = select(segments).where(containing(segments.c.content, keyword)).order_by(segments.c.position)

        def work(connection: Connection) -> ResultPage[Segment]:
            document = find_document(connection, index.find_base(connection, base), document_id)
            return paginate(
                connection, query.where(segments.c.document_id == document.id), page, limit, _segment
            )

        return await self._database.read(work)

    async def missing(self, segment_ids: Collection[str]) -> set[str]:
        local = set(filter(is_local_segment, map(clean_text, segment_ids)))
        if not local:
            return set()
        found = await self._database.read(
            lambda connection: _STILL_SEARCHED.rows(connection, ids=list(local))
        )
        return local.difference(wording_id for (wording_id,) in found)

    async def _edit(
        self, base: str, document_id: str, segment_id: str, edit: Callable[[Segment, AnyRow], dict[str, Any]]
    ) -> Segment:
        def work(connection: Connection, base: AnyRow, document: AnyRow) -> list[Segment]:
            old = _find(connection, document, segment_id)
            draft = SegmentDraft(old.content, old.answer, old.keywords, old.children, old.enabled)
            draft = _checked(replace(draft, **edit(_segment(old), document)))
            draft = with_children(draft, Chunking(**document.chunking))
            wording_id = old.wording_id if draft.hash == old.hash else new_segment_id()
            which = segments.c.id == old.id
            changes = changed_columns(**columns_of(draft), wording_id=wording_id)
            connection.execute(update(segments).where(which).values(changes))
            index.refresh(connection, base, which)
            return [_segment(_find(connection, document, old.id))]

        return (await self._write(base, document_id, work))[0]

    async def _write(
        self, base: str, document_id: str, change: Callable[[Connection, AnyRow, AnyRow], list[Segment]]
    ) -> list[Segment]:
        def work(connection: Connection) -> tuple[str, list[Segment]]:
            row = index.lock_base(connection, base)
            changed = change(connection, row, find_document(connection, row, document_id))
            size = func.length(segments.c.content) + func.length(segments.c.answer)
            totals = select(func.count(), func.sum(size)).where(segments.c.document_id == document_id)
            count, words = connection.execute(totals).one()
            counts = changed_columns(segment_count=count, word_count=words or 0)
            connection.execute(update(documents).where(documents.c.id == document_id).values(counts))
            return row.id, changed

        base_id, changed = await self._database.write(work)
        self._on_change(base_id)
        return changed


def _segment(row: AnyRow) -> Segment:
    return Segment(*(getattr(row, name) for name in _FIELDS))


def _checked(draft: SegmentDraft) -> SegmentDraft:
    draft = SegmentDraft(**clean(asdict(draft)))
    if not draft.content.strip():
        raise InputError("A segment needs some content.")
    if max(map(len, [draft.content, draft.answer, "".join(draft.keywords), *draft.children])) > MAX_SEGMENT:
        raise InputError(f"A segment is longer than the limit of {MAX_SEGMENT:,} characters.")
    return draft


def _find(connection: Connection, document: AnyRow, segment_id: str) -> AnyRow:
    segment_id = clean_text(segment_id)
    named = (segments.c.id == segment_id) | (segments.c.wording_id == segment_id)
    row = connection.execute(select(segments).where(named)).first()
    if row is None or row.document_id != document.id:
        raise NotFoundError(f'The document "{document.name}" has no segment {segment_id}.')
    return row
