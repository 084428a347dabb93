"""What is stored grows with what was said, and what recurs costs the same however much is stored."""

import random
from time import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import Pool, Text, create_engine, event, func, select, text
from sqlalchemy.engine import Engine

from chatloom.store import tables
from chatloom.store.journal import removal
from chatloom.store.journal.forms import expired_forms
from chatloom.store.journal.packing import Unpacker, ValuePacker
from chatloom.store.journal.pieces import Pieces
from chatloom.store.journal.traces import read_trace
from tests.apps import answer, assign, end, field, llm, load, template, variable
from tests.chat import chatting
from tests.nodes.test_containers import inside, iteration
from tests.nodes.test_human_input import form
from tests.store.filling import add_old_runs


def noise(length, seed=0):
    return random.Random(seed).randbytes(length // 2).hex()


async def stored_bytes(database):
    columns = (tables.traces.c.body, tables.pieces.c.body, tables.pauses.c.state.cast(Text))
    sums = [select(func.coalesce(func.sum(func.length(column)), 0)) for column in columns]
    return await database.read(lambda connection: sum(map(connection.scalar, sums)))


_JSON = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from(["x" * 300, noise(40_000), "茶" * 40_000]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["$value", "is", "a"]), inner)
    ),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(["$value", "a", "b"]), _JSON))
def test_any_values_come_back_as_they_were_packed(named):
    with create_engine("sqlite://").begin() as connection:
        tables.pieces.create(connection)
        packer = ValuePacker(pieces := Pieces("run", None))
        packed = packer.mapping(named)
        pieces.write(connection)
        assert Unpacker(connection, packer.values).mapping(packed) == named


@pytest.mark.parametrize("secrets", [[], [variable("key", "secret", "hunter2")]])
async def test_an_input_that_every_round_reads_is_stored_once(tmp_path, database_location, database, secrets):
    nodes = {"each": iteration("start.data.items", "m.text"), "ask": form("Keep?"), "end": end()}
    nodes |= inside("each", m=llm("Round {{#each.item#}} of {{#start.text#}}"))
    edges = [("start", "each"), ("each", "ask"), ("ask", "end", "yes"), ("each_start", "m")]
    inputs = [field("data", "json_object"), field("text", "paragraph", max_length=10**6)]
    app = load(tmp_path, nodes, edges, mode="workflow", inputs=inputs, environment=secrets)
    long = noise(60_000)
    async with chatting(app, database=database_location) as chat:
        paused = await chat.ask("", "paused", inputs={"data": {"items": [*range(40)]}, "text": long})
        assert await stored_bytes(database) < 4 * len(long)
        assert (await chat.runtime.submit(app, paused.forms[0].token, "yes")).status == "succeeded"
    trace = await database.read(lambda connection: read_trace(connection, paused.run_id))
    asked = [node for node in trace["nodes"] if node["node_id"] == "m"]
    assert [node["inputs"]["start.text"] for node in asked] == [long] * 40
    assert [n["calls"][0]["messages"][0]["text"] for n in asked] == [
        f"Round {n} of {long}" for n in range(40)
    ]


@pytest.mark.parametrize("kind", ["array[string]", "string"])
async def test_a_variable_that_grows_each_turn_is_not_stored_anew(
    tmp_path, database_location, database, kind
):
    joined = {
        "join": template("{{ new }} {{ old }}", old="conversation.log", new="sys.query"),
        "note": assign("conversation.log", "over-write", "join.output"),
    }
    nodes = joined if kind == "string" else {"note": assign("conversation.log", "append", "sys.query")}
    log = variable("log", kind, "" if kind == "string" else [])
    app, sizes = load(tmp_path, nodes | {"say": answer("Noted.")}, variables=[log]), []
    async with chatting(app, database=database_location) as chat:
        for turn in range(1, 41):
            result = await chat.ask(noise(5000, turn))
            sizes.append(await stored_bytes(database))
    assert sizes[39] - sizes[29] < 1.3 * (sizes[19] - sizes[9])
    trace = await database.read(lambda connection: read_trace(connection, result.run_id))
    assert all(noise(5000, turn) in str(trace["variable_changes"]["log"]) for turn in range(1, 41))
    await database.write(lambda connection: removal.delete_expired(connection, time() + 1))
    assert await stored_bytes(database) == 0


def work_of(connection, statement, values):
    """The steps that SQLite takes for a statement, or the rows that PostgreSQL reads."""
    if connection.dialect.name == "sqlite":
        driver, steps = connection.connection.driver_connection, []
        driver.set_progress_handler(lambda: steps.append(1), 10)
        driver.execute(statement, values).fetchall()
        driver.set_progress_handler(None, 0)
        return len(steps)
    read = text("SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables")
    before = connection.scalar(read)
    connection.exec_driver_sql(statement, values)
    return connection.scalar(read) - before


async def test_no_recurring_statement_reads_more_in_a_large_store(tmp_path, database_location, database):
    """The statements of a turn, of maintenance and of deletion are noted, then run again and measured."""
    nodes = {"note": assign("conversation.log", "append", "sys.query"), "m": llm("s", memory=True)}
    app = load(tmp_path, nodes | {"say": answer("Hi")}, variables=[variable("log", "array[string]", [])])
    await database.write(lambda connection: add_old_runs(connection, 20_000, app.name))
    noted = {}

    def note(_connection, _cursor, statement, values, _context, is_many):
        if not is_many and statement.startswith(("SELECT", "UPDATE", "DELETE")):
            noted[statement] = values

    def trace(driver, _record):
        """On SQLite some statements go straight to the driver."""
        if not database.is_postgres:
            driver.set_trace_callback(lambda statement: note(None, None, statement, (), None, False))

    event.listen(Engine, "before_cursor_execute", note)
    event.listen(Pool, "connect", trace)
    try:
        async with chatting(app, database=database_location, budget=600) as chat:
            for _ in range(6):
                await chat.ask("Hello")
            journal = chat.runtime._host.journal
            await journal.leases.sweep()
            await journal.adopt_summaries([app.name])
            await database.read(lambda connection: expired_forms(connection, [app.name]))
            await database.write(lambda connection: removal.delete_expired(connection, time() - 86_400))
            await removal.erase_user(database, "default", app.name)
    finally:
        event.remove(Engine, "before_cursor_execute", note)
        event.remove(Pool, "connect", trace)
    assert any(statement.startswith("UPDATE runs") for statement in noted)
    assert len(noted) > 20
    work = await database.write(
        lambda c: {statement: work_of(c, statement, v) for statement, v in noted.items()}
    )
    assert {statement: count for statement, count in work.items() if count > 500} == {}
    assert await database.read(lambda c: work_of(c, "SELECT max(query) FROM runs", ())) > 500
