import asyncio
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner
from sqlalchemy import select

from chatloom import Runtime
from chatloom.cli import main
from chatloom.knowledge.storage import tables as knowledge
from chatloom.store import tables as store
from chatloom.store.database.connection import Database
from chatloom.testing import ScriptedModel
from tests.apps import answer, assign, llm, load, retrieval, variable
from tests.chat import documents
from tests.models.mock import MockProvider

TABLES = [*store.metadata.sorted_tables, *knowledge.metadata.sorted_tables]


def chatloom(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def ask(app, database, query, **more):
    async def turn():
        model = ScriptedModel(lambda request: "\n".join(message.text for message in request.messages))
        async with Runtime(database=database, model=model, budget=400, knowledge="shop") as runtime:
            return await runtime.run(app, query, **more)

    return asyncio.run(turn())


def rows(location):
    def read(connection):
        return {t.name: sorted(connection.execute(select(t)), key=lambda row: repr(row[:2])) for t in TABLES}

    async def work():
        database = Database(location)
        try:
            return await database.read(read)
        finally:
            await database.close()

    return asyncio.run(work())


@pytest.fixture
def shop(tmp_path, home, monkeypatch):
    """A used store in the home folder. Gives its app, and the id of its conversation."""
    nodes = {
        "find": retrieval(1),
        "note": assign("conversation.log", "append", "sys.query"),
        "m": llm("{{#context#}}", memory=True, context="find.result"),
        "say": answer("{{#m.text#}}\n{{#conversation.log#}}"),
    }
    app = load(tmp_path, nodes, variables=[variable("log", "array[string]", [])])
    folder = documents(tmp_path, kettle="The kettle weighs 900 grams.", toaster="烤面包机的价格是 199 元。")
    with MockProvider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "anything")
        added = chatloom("knowledge", "add", "shop", folder, "--embedder", "openai:text-embedding-3-small")
        assert added.exit_code == 0, added.output
        first = ask(app, home / "chatloom.db", "What does the kettle weigh?", files=[folder / "toaster.md"])
        yield app, first.conversation_id


def test_a_conversation_and_its_knowledge_go_on_in_the_copy(shop, home, postgres_url):
    app, conversation_id = shop
    copied = chatloom("copy", postgres_url)
    assert "conversations: 1, runs: 1, files: 1, API keys: 0, knowledge documents: 2" in copied.output
    assert rows(postgres_url) == rows(home / "chatloom.db")
    assert len(rows(postgres_url)["knowledge_vectors"]) == 2
    result = ask(app, postgres_url, "烤面包机的价格", conversation_id=conversation_id)
    assert "199 元" in result.answer
    assert result.answer.endswith("- What does the kettle weigh?\n- 烤面包机的价格")

    before, again = rows(postgres_url), chatloom("copy", postgres_url)
    assert (again.exit_code, "already has data" in again.output) == (1, True)
    assert rows(postgres_url) == before


@pytest.mark.usefixtures("shop")
def test_a_copy_that_fails_late_leaves_the_target_empty(home, postgres_url):
    with closing(sqlite3.connect(home / "chatloom.db", isolation_level=None)) as source:
        source.execute("UPDATE knowledge_vectors SET key = -key")  # so that they refer to no chunk
    failed = chatloom("copy", postgres_url)
    assert (failed.exit_code, "knowledge_vectors" in failed.output) == (1, True)
    assert not any(rows(postgres_url).values())


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "There is no store at"), (b"", "is not a store of this"), (b"notes " * 99, "cannot be read")],
)
def test_a_source_that_is_no_store_is_refused(tmp_path, postgres_url, content, message):
    if content is not None:
        (tmp_path / "x.db").write_bytes(content)
    refused = chatloom("copy", postgres_url, "--from", tmp_path / "x.db")
    assert (refused.exit_code, message in refused.output) == (1, True)


def test_the_target_must_be_postgresql(tmp_path):
    assert "must be PostgreSQL" in chatloom("copy", tmp_path / "other.db").output
