import asyncio
import time

import pytest
from sqlalchemy import text, update

from chatloom.errors import ModelError
from chatloom.knowledge.library import Library
from chatloom.knowledge.records import RetrievalOptions, Weights
from chatloom.knowledge.search.filters import MetadataFilter
from chatloom.knowledge.storage.tables import bases
from chatloom.models.client import HttpClient
from chatloom.models.registry import Models
from chatloom.store.database.connection import Database

FILES = {
    "a.md": "The kettle is steel.",
    "b.md": "A refund takes a week.",
    "c.md": "Delivery of KT-9 is free.",
}


async def best(library, query, **options):
    return [hit.title for hit in await library.search("shop", query, RetrievalOptions(top_k=1, **options))]


async def execute(location, statement):
    database = Database(location)
    try:
        return await database.write(lambda connection: connection.execute(statement).rowcount)
    finally:
        await database.close()


async def test_meaning_and_keywords_both_count(library, write, models):
    folder = write(FILES)
    await library.add("shop", [folder], embedder="scripted")
    assert await best(library, "怎么退款") == ["b.md"]
    assert await best(library, "KT-9") == ["c.md"]
    assert await best(library, "退款 steel", weights=Weights(vector=0, keyword=1)) == ["a.md"]
    assert await best(library, "退款 steel", weights=Weights(vector=1, keyword=0)) == ["b.md"]
    only_c = MetadataFilter(
        conditions=[{"name": "document_name", "comparison_operator": "is", "value": "c.md"}]
    )
    assert await best(library, "退款 配送", filter=only_c) == ["c.md"]

    models.embedded.clear()
    (folder / "b.md").unlink()
    await library.add("shop", [write({"d.md": "Refunds are instant."})])
    assert await best(library, "怎么退款") == ["d.md"]
    assert not any("steel" in embedded for embedded in models.embedded)


async def test_the_local_model_finds_an_answer_in_the_other_language(real_models, write):
    client, database = HttpClient(), Database(None)
    library = Library(database, Models({}, {}, client).embedder)
    await library.add("shop", [write(FILES)], embedder="local")
    assert await best(library, "退钱要等多久？") == ["b.md"]
    await database.close()
    await client.close()


async def test_a_changed_model_is_noticed_and_never_mixed(database_location, open_library, write, models):
    await open_library(database_location).add("shop", [write(FILES)], embedder="scripted")
    models.topics = models.topics[::-1]  # the same name and size, but another model
    library = open_library(database_location)
    hits = await library.search("shop", "steel 退款")
    assert [hit.title for hit in hits] == ["a.md"]
    assert "no longer the model" in hits.notes[0]
    await library.add("shop", [])
    assert await best(library, "退款") == ["b.md"]


async def test_keywords_still_work_while_the_embedder_is_down(memory_library, write, models):
    await memory_library.add("shop", [write(FILES)], embedder="scripted")
    models.error = ModelError("It is down.")
    with pytest.raises(ModelError):
        await memory_library.add("shop", [])
    hits = await memory_library.search("shop", "steel")
    assert (hits[0].title, hits.notes) == ("a.md", ['"shop" was searched by keyword alone: It is down.'])


async def test_another_replica_finishes_what_a_dead_one_left(database_location, open_library, models):
    dead, alive = open_library(database_location), open_library(database_location)
    await dead.bases.create("shop", embedder="scripted")
    models.may_answer.clear()
    document = await dead.documents.create("shop", "b.md", FILES["b.md"])
    await models.was_asked.wait()
    await dead.close()
    await execute(database_location, update(bases).values(claimed_until=time.time() + 60))
    models.may_answer.set()

    await alive.finish_pending()
    assert (await alive.documents.get("shop", document.id)).status == "indexing"
    assert await best(alive, "refund") == ["b.md"]

    await execute(database_location, update(bases).values(claimed_until=time.time() - 1))
    await asyncio.gather(alive.finish_pending(), open_library(database_location).finish_pending())
    assert (await alive.documents.get("shop", document.id)).status == "completed"
    assert await best(alive, "退款") == ["b.md"]
    assert sum("refund" in embedded for embedded in models.embedded) == 1


async def test_a_failure_shows_in_the_documents_status(memory_library, models, write):
    await memory_library.add("shop", [write(FILES)], embedder="scripted")
    models.error = ModelError("It is down.")
    document = await memory_library.documents.create("shop", "new", "A railway")
    async with asyncio.timeout(60):
        while document.status == "indexing":
            document = await memory_library.documents.get("shop", document.id)
    assert (document.status, document.error, document.completed_segments) == ("error", "It is down.", 0)
    for status, total in {"error": 1, "indexing": 0, "available": 3}.items():
        assert (await memory_library.documents.page("shop", status=status)).total == total


async def test_postgres_uses_pgvector_and_works_without_it(postgres_url, open_library, write):
    library = open_library(postgres_url)
    await library.add("shop", [write(FILES)], embedder="scripted")
    assert await execute(postgres_url, text("SELECT 1 FROM pg_indexes WHERE indexdef LIKE '%%hnsw%%'")) == 1
    await execute(postgres_url, text("DROP EXTENSION vector CASCADE"))
    assert await best(library, "怎么退款") == ["b.md"]
    assert await best(library, "KT-9") == ["c.md"]
