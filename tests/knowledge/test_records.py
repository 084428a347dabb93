"""The operations behind Dify's dataset API."""

import asyncio
import uuid

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from chatloom.errors import InputError, NotFoundError
from chatloom.knowledge.records import SegmentDraft
from chatloom.knowledge.settings import Chunking
from chatloom.knowledge.storage import tables
from chatloom.knowledge.storage.bases import NameTakenError
from chatloom.store.database.connection import Database


async def test_bases(library):
    first = await library.bases.create("100% shop", extra={"permission": "only_me"})
    await library.bases.create("depot")
    with pytest.raises(NameTakenError):
        await library.bases.update(first.id, name="depot")
    changed = await library.bases.update(first.id, description="Kettles\0", extra={"provider": "vendor"})
    assert (changed.description, changed.extra) == (
        "Kettles",
        {"permission": "only_me", "provider": "vendor"},
    )
    page = await library.bases.page(limit=1)
    assert ([base.name for base in page.items], page.total) == (["depot"], 2)
    assert (await library.bases.page(keyword="%")).items == [changed]


async def test_documents(library):
    base, other = await library.bases.create("shop"), await library.bases.create("other")
    document = await library.documents.create(base.id, "Kettle", "# Size\nLarge\n# Price\nCheap")
    assert (document.status, document.segment_count, document.position) == ("completed", 2, 1)
    assert (await library.documents.page(base.id, batch=document.batch)).items == [document]
    with pytest.raises(NotFoundError):
        await library.documents.delete(other.id, document.id)
    [hit] = await library.search(base.id, "large")
    assert str(uuid.UUID(hit.segment_id)) == hit.segment_id

    await library.documents.update(base.id, document.id, enabled=False)
    await library.documents.update(base.id, document.id, text="# Size\nLarge\n# Colour\nRed")
    assert await library.search(base.id, "large red") == []
    assert await library.missing([hit.segment_id]) == {hit.segment_id}

    await library.documents.update(base.id, document.id, enabled=True, name="Urn")
    assert len(await library.search(base.id, "urn")) == 2
    assert await library.search(base.id, "kettle") == []
    assert await library.missing([hit.segment_id]) == set()

    await library.documents.delete(base.id, document.id)
    assert await library.search(base.id, "urn") == []


async def test_writes_that_overlap_make_one_document_and_lose_no_metadata(library):
    await library.bases.create("shop")
    made = await asyncio.gather(
        *(library.documents.create("shop", "faq", f"Text {n}", replace=True) for n in range(6))
    )
    [document_id] = {document.id for document in made}
    await asyncio.gather(
        *(library.documents.update("shop", document_id, metadata={name: 1}, merge=True) for name in "abcdef")
    )
    assert (await library.documents.get("shop", document_id)).metadata == dict.fromkeys("abcdef", 1)


async def test_a_document_that_would_swell_past_the_limit(memory_library):
    await memory_library.bases.create("shop")
    table = f"| {'Header ' * 5000} |\n|-|\n" + "| 1 |\n" * 100_000
    with pytest.raises(InputError, match="wide: it makes more than the limit"):
        await memory_library.documents.create("shop", "wide", table, chunking=Chunking(size=50_000))


async def test_segments(library):
    base = await library.bases.create("shop")
    where = base.id, (await library.documents.create(base.id, "FAQ", "Welcome", form="qa_model")).id
    [segment] = await library.segments.create(*where, [SegmentDraft("Can I return it?", "Yes.", ["refund"])])
    [hit] = await library.search(base.id, "refund")
    assert (hit.content, hit.segment, segment.position) == (
        "question:Can I return it? \nanswer:Yes.",
        segment,
        2,
    )

    edited = await library.segments.update(*where, segment.id, answer="No.")
    [new_hit] = await library.search(base.id, "refund")
    assert await library.missing([hit.segment_id, new_hit.segment_id]) == {hit.segment_id}
    assert edited.id == segment.id
    assert await library.segments.get(*where, new_hit.segment_id) == edited

    await library.segments.update(*where, segment.id, enabled=False)
    assert await library.search(base.id, "refund") == []
    await library.segments.delete(*where, segment.id)
    assert [segment.content for segment in (await library.segments.page(*where)).items] == ["Welcome"]
    with pytest.raises(InputError, match="needs some content"):
        await library.segments.create(*where, [SegmentDraft("Fine"), SegmentDraft(" ")])
    assert (await library.bases.get(base.id)).word_count == len("Welcome")


async def test_the_migration_makes_the_declared_tables(database_location):
    def is_declared(name, kind, parents):
        return "lexemes" not in (name or "") and (kind != "table" or name in tables.metadata.tables)

    def differences(connection):
        context = MigrationContext.configure(
            connection, opts={"include_name": is_declared, "compare_type": False}
        )
        return compare_metadata(context, tables.metadata)

    database = Database(database_location)
    assert await database.read(differences) == []
    await database.close()
