import asyncio
import threading

import pytest
from sqlalchemy import insert, select, text, update

from chatloom.errors import InputError, SetupError, StoreError
from chatloom.knowledge.storage.statements import Statement
from chatloom.store.database.connection import POSTGRES_CONNECTIONS, Database
from chatloom.store.tables import conversations, secrets
from chatloom.values import File


def add(name, value=b""):
    return lambda connection: connection.execute(insert(secrets), {"name": name, "value": value}).rowcount


async def names(database):
    return set(await database.read(lambda connection: connection.scalars(select(secrets.c.name)).all()))


@pytest.fixture
async def postgres(postgres_url):
    opened = Database(postgres_url)
    yield opened
    await opened.close()


async def test_writes_at_once_each_succeed_or_fail_alone(database):
    def half_done(connection):
        add("half")(connection)
        raise InputError("No.")

    await database.write(add("taken"))
    works = [add("a"), half_done, add("taken"), add("b")]
    results = await asyncio.gather(*map(database.write, works), return_exceptions=True)
    assert [type(result) for result in results] == [int, InputError, StoreError, int]
    assert await names(database) == {"taken", "a", "b"}


async def test_an_urgent_write_does_not_queue(database):
    order, go_on = [], threading.Semaphore(0)

    def slow(_connection):
        go_on.acquire()
        order.append("slow")

    await names(database)
    queued = [asyncio.create_task(database.write(slow)) for _ in range(3 * POSTGRES_CONNECTIONS)]
    await asyncio.sleep(0)
    urgent = asyncio.create_task(database.write(lambda _: order.append("urgent"), urgent=True))
    await asyncio.sleep(0)
    if database.is_postgres:
        await asyncio.wait([urgent], timeout=10)
    go_on.release(len(queued))
    await asyncio.gather(urgent, *queued)
    assert order.index("urgent") <= 1  # SQLite finishes the write that it has begun


async def test_a_full_store_acknowledges_only_what_it_kept(tmp_path):
    database = Database(tmp_path / "small.db")

    def fill(connection):
        connection.execute(
            text(f"PRAGMA max_page_count = {connection.scalar(text('PRAGMA page_count')) + 9}")
        )
        add("large", bytes(1_000_000))(connection)

    works = {"before": add("before"), "large": fill, "after": add("after")}
    results = await asyncio.gather(*map(database.write, works.values()), return_exceptions=True)
    assert "disk is full" in str(results[1])
    assert await names(database) == {name for name, result in zip(works, results, strict=True) if result == 1}
    assert await database.write(add("next")) == 1
    await database.close()


async def test_a_number_that_json_lacks_is_stored_as_null(database):
    row = dict.fromkeys(("id", "app", "end_user", "name", "summary"), "x")
    row |= dict.fromkeys(("turns", "summary_turn", "created_at", "updated_at"), 0)
    row["inputs"] = {"ratio": float("nan"), "text": "NaN 重量"}
    await database.write(lambda connection: connection.execute(insert(conversations), row))
    stored = await database.read(lambda connection: connection.scalar(select(conversations.c.inputs)))
    assert stored == {"ratio": None, "text": "NaN 重量"}


async def test_a_file_is_stored_under_difys_names(database):
    row = dict.fromkeys(("id", "app", "end_user", "name", "summary"), "x")
    row |= dict.fromkeys(("turns", "summary_turn", "created_at", "updated_at"), 0)
    file = File("猫.png", "image", "image/png")
    row["inputs"] = {"photo": file, "ratio": float("inf")}
    await database.write(lambda connection: connection.execute(insert(conversations), row))
    stored = await database.read(lambda connection: connection.scalar(select(conversations.c.inputs)))
    assert stored == {"photo": file.to_json(), "ratio": None}


async def test_the_loser_of_a_deadlock_tries_again(postgres):
    await asyncio.gather(postgres.write(add("a")), postgres.write(add("b")))
    both_hold_one, attempts = threading.Barrier(2), []

    def crossing(first, second):
        def work(connection):
            attempts.append(first)
            connection.execute(text("SET LOCAL deadlock_timeout = '20ms'"))
            connection.execute(update(secrets).where(secrets.c.name == first).values(value=b"1"))
            if attempts.count(first) == 1:
                both_hold_one.wait()
            connection.execute(update(secrets).where(secrets.c.name == second).values(value=b"2"))

        return postgres.write(work)

    await asyncio.gather(crossing("a", "b"), crossing("b", "a"))
    assert len(attempts) == 3


@pytest.mark.parametrize(
    "ask", [lambda c: c.execute(text("SELECT 1")).all(), lambda c: Statement("SELECT 1").rows(c)]
)
async def test_connections_that_died_in_the_pool_fail_no_call(postgres, postgres_url, ask):
    await asyncio.gather(*(postgres.read(lambda c: c.scalar(text("SELECT pg_sleep(0.1)"))) for _ in range(4)))
    others = text(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    admin = Database(postgres_url)
    assert any(await admin.write(lambda connection: connection.scalars(others).all()))
    await admin.close()
    assert [await postgres.read(ask) for _ in range(4)] == [[(1,)]] * 4


async def test_an_error_names_the_database_but_not_its_password(postgres_url):
    server, _, name = postgres_url.rpartition("/")
    database = Database(f"{server}/{name}_absent?password=hunter2")
    with pytest.raises(StoreError, match=f"{name}_absent") as caught:
        await names(database)
    assert "hunter2" not in str(caught.value)
    await database.close()


async def test_a_file_that_is_no_database_is_named_and_kept(tmp_path):
    (path := tmp_path / "notes.db").write_text("Not a database, but somebody's notes.\n" * 9)
    database = Database(path)
    with pytest.raises(StoreError, match=r"notes\.db.*not a database"):
        await database.write(add("a"))
    await database.close()
    assert path.read_text().count("notes") == 9


def test_another_kind_of_database_is_refused():
    with pytest.raises(SetupError, match="mysql:// is not supported"):
        Database("mysql://localhost/chat")
