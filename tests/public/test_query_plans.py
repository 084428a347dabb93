"""The queries that every open chat repeats cost the same however much is stored."""

import asyncio
import socket
from contextlib import asynccontextmanager
from time import time
from types import SimpleNamespace

import uvicorn
from sqlalchemy import event, text
from sqlalchemy.engine import Engine

from chatloom.runtime.host import Host
from chatloom.server.application import create_application
from chatloom.server.features import webhooks
from chatloom.server.state import Server
from chatloom.services import Overrides
from chatloom.store.features import counters, handoffs
from chatloom.testing import ScriptedModel
from tests.public.shop import Visitor, write_shop
from tests.server.serving import ok
from tests.store.filling import add_old_runs
from tests.store.test_growth import work_of

_ROWS_FOR_EACH_CONVERSATION = {
    "handoffs (id, conversation_id, app, asked_by, reason, created_at, ended_at)": (
        "id, id, app, 'customer', '', created_at, created_at"
    ),
    "feedback (run_id, rating, created_at, updated_at)": "id, 'like', created_at, created_at",
    "counters (name, used, expires_at)": "id, 1, :later",
    "webhooks (id, conversation_id, app, body, attempts, due_at)": "id, id, app, '{}', 1, :later",
}


def fill(connection):
    add_old_runs(connection, 20_000, "help")
    for table, row in _ROWS_FOR_EACH_CONVERSATION.items():
        statement = text(f"INSERT INTO {table} SELECT {row} FROM conversations")
        connection.execute(statement, {"later": time() + 3600})
    if connection.dialect.name == "postgresql":
        connection.execute(text("ANALYZE"))


@asynccontextmanager
async def serving(folder, database_location):
    """A server in this process, so that its statements can be seen. Gives it and its URL."""
    server = Server.create(Host(database_location, Overrides(model=ScriptedModel("Hello."))), folder)
    await server.apps.load()
    http = uvicorn.Server(uvicorn.Config(create_application(server), lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(http.serve([listener]))
        try:
            yield server, f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            http.should_exit = True
            await task
            await server.host.close()


def visit(url):
    visitor = Visitor(SimpleNamespace(url=url))
    visitor.get("about")
    upload = ok(visitor.request("POST", "files", upload=("note.txt", b"A note.")))
    message = visitor.say("Hi", files=[{"upload_file_id": upload["id"]}])
    run, conversation = f"runs/{message['id']}", message["conversation_id"]
    ok(visitor.request("PUT", f"{run}/rating", rating="like"))
    visitor.get(f"{run}/suggestions")
    ok(visitor.request("POST", "handoff", conversation_id=conversation))
    visitor.say("Anyone there?", conversation)
    visitor.get("conversations")
    visitor.get("conversations", before=time())
    assert visitor.get(f"conversations/{conversation}/changes")["handoff"]
    assert len(visitor.messages(conversation)) == 2


async def test_no_statement_of_the_public_chat_reads_more_in_a_large_store(tmp_path, database_location):
    statements = {}

    def record(_connection, _cursor, statement, values, _context, is_many):
        if not is_many and statement.startswith(("SELECT", "UPDATE", "DELETE")):
            statements[statement] = values

    async with serving(write_shop(tmp_path, "[apps.help.handoff]"), database_location) as (server, url):
        database = server.database
        await database.write(fill)
        event.listen(Engine, "before_cursor_execute", record)
        try:
            await asyncio.to_thread(visit, url)
            await webhooks.send_due(server)
            await database.read(lambda connection: handoffs.list_open(connection, "help", 0, 20))
            await database.read(lambda connection: handoffs.list_open(connection, None, 0, 20))
            await database.write(counters.delete_expired_counters)
        finally:
            event.remove(Engine, "before_cursor_execute", record)
        work = await database.write(
            lambda c: {sql: work_of(c, sql, v) for sql, v in dict(statements).items()}
        )
    for table in ("conversations", "runs", "handoffs", "counters", "webhooks", "files"):
        assert any(f"FROM {table}" in statement for statement in work), table
    assert {statement: count for statement, count in work.items() if count > 500} == {}
