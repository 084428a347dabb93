"""Two journals on one database stand for two processes."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from time import time
from uuid import uuid4

import pytest
from sqlalchemy import delete, select, text, update

from chatloom.errors import StoreError
from chatloom.store import tables
from chatloom.store.database.connection import Database
from chatloom.store.journal import leases as leasing
from chatloom.store.journal import waiting
from chatloom.store.journal.records import Outcome, RunRecord
from chatloom.store.journal.sql import SqlJournal


@pytest.fixture
async def journals(database_location):
    """Each has `stops`, a queue of the runs that it was told to stop."""
    async with AsyncExitStack() as closing:
        made = []
        for _ in range(2):
            own, stops = Database(database_location), asyncio.Queue()
            made.append(journal := SqlJournal(own, stops.put_nowait))
            journal.stops = stops
            closing.push_async_callback(own.close)
            closing.push_async_callback(journal.close)
            journal.signals.listen()
            if own.is_postgres:
                await journal.signals.connected.wait()
        yield made


@pytest.fixture
def by_signals_alone(database, monkeypatch):
    """On PostgreSQL the slow paths are put out of reach."""
    monkeypatch.setattr(leasing, "RENEW_SECONDS", 600 if database.is_postgres else 0.02)
    if database.is_postgres:
        for name in ("_FIRST_DELAY", "_LONGEST_DELAY", "_SILENCE_SECONDS"):
            monkeypatch.setattr(waiting, name, 600)


def turn(query="q"):
    return RunRecord(str(uuid4()), "app", "ann", "talk", query, {}, [], time())


async def begin(journal, run=None, *, new=False):
    run = run or turn()
    await asyncio.wait_for(journal.claim(run, new=new, known_turns=0), 30)
    return run


async def end(journal, run, **more):
    return await journal.finish(Outcome(replace(run, status="succeeded"), lambda: {"nodes": []}, **more))


async def until_heard_of(journal, waiting_run):
    async with asyncio.timeout(60):
        while waiting_run.id not in journal._waiting._announced.get("talk", ()):
            await asyncio.sleep(0.01)


async def lapse(database):
    await database.write(lambda connection: connection.execute(update(tables.leases).values(expires_at=0)))


async def status(database, run):
    query = select(tables.runs.c.status).where(tables.runs.c.id == run.id)
    return await database.read(lambda connection: connection.scalar(query))


@pytest.mark.usefixtures("by_signals_alone")
async def test_a_turn_waits_for_another_process_and_then_sees_its_work(journals):
    first, second = journals
    running = await begin(first, new=True)
    claiming = asyncio.create_task(second.claim(turn(), new=False, known_turns=0))
    assert not (await asyncio.wait([claiming], timeout=0.5))[0]
    await end(first, running, variables={"n": 1})
    claim = await asyncio.wait_for(claiming, 30)
    assert (claim.turns, claim.variables) == (1, {"n": 1})


@pytest.mark.parametrize("database_location", ["postgres"], indirect=True)
@pytest.mark.usefixtures("by_signals_alone")
async def test_a_replica_lets_an_earlier_turn_of_another_go_first(journals):
    first, second = journals
    running = await begin(first, new=True)
    earlier = asyncio.create_task(begin(second, turn_of_second := turn()))
    await until_heard_of(first, turn_of_second)
    await end(first, running)
    later = asyncio.create_task(begin(first, turn_of_first := turn()))
    assert (await asyncio.wait([earlier, later], return_when=asyncio.FIRST_COMPLETED))[0] == {earlier}
    await until_heard_of(second, turn_of_first)
    await end(second, earlier.result())
    await later


@pytest.mark.usefixtures("by_signals_alone")
async def test_a_stop_reaches_the_process_that_has_the_run(journals, database):
    run = await begin(journals[0], new=True)
    await database.write(lambda connection: leasing.request_stop(connection, run.id))
    assert await asyncio.wait_for(journals[0].stops.get(), 30) == run.id


@pytest.mark.parametrize("database_location", ["postgres"], indirect=True)
@pytest.mark.usefixtures("by_signals_alone")
async def test_signals_are_heard_again_after_their_connection_is_cut(journals, database):
    run = await begin(journals[0], new=True)
    cut = text(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND query LIKE 'LISTEN%'"
    )
    assert await database.write(lambda connection: connection.scalars(cut).all()) == [True, True]
    async with asyncio.timeout(30):
        while journals[0].stops.empty():
            await database.write(lambda connection: leasing.request_stop(connection, run.id))
            await asyncio.sleep(0.1)


async def test_a_run_whose_conversation_was_deleted_is_stopped(journals, database, monkeypatch):
    monkeypatch.setattr(leasing, "RENEW_SECONDS", 0.02)
    run = await begin(journals[0], new=True)
    await database.write(lambda connection: connection.execute(delete(tables.conversations)))
    assert await asyncio.wait_for(journals[0].stops.get(), 30) == run.id


async def test_a_process_that_was_taken_for_dead_can_no_longer_write(journals, database):
    frozen, other = journals
    late = await begin(frozen, new=True)
    await frozen.leases.close()
    await lapse(database)
    await end(other, await begin(other), variables={"by": "other"})
    with pytest.raises(StoreError, match="not saved"):
        await end(frozen, late, variables={"by": "frozen"})
    assert await status(database, late) == "failed"
    assert (await other.claim(turn(), new=False, known_turns=0)).variables == {"by": "other"}


async def test_a_sweep_fails_only_the_lapsed_runs_of_others(journals, database, monkeypatch):
    monkeypatch.setattr(leasing, "RENEW_SECONDS", 60)
    owner, other = journals
    run = await begin(owner, new=True)
    await other.leases.sweep()
    await lapse(database)
    await owner.leases.sweep()
    assert await status(database, run) == "running"
    await other.leases.sweep()
    assert await status(database, run) == "failed"


async def test_one_process_at_a_time_owes_a_summary(journals, database):
    first, second = journals

    async def owes(journal, **how):
        return await end(journal, await begin(journal, **how), summary_every=2)

    assert [await owes(first, new=True), await owes(first), await owes(second)] == [False, True, False]
    assert not await second.adopt_summaries(["app"])
    await first.leases.close()
    await lapse(database)
    await second.leases.sweep()
    assert not await second.adopt_summaries(["another app"])
    [(run, claim)] = await second.adopt_summaries(["app"])
    assert (run.turn, run.status, claim.turns) == (2, "succeeded", 3)
    assert not await first.adopt_summaries(["app"])
    await second.save_summary("talk", "So far.", 3)
    await second.end_summary(run)
    assert [await owes(second), await owes(second)] == [False, True]


async def test_a_finish_whose_commit_was_not_confirmed_is_stored_once(journals, database, monkeypatch):
    journal = journals[0]
    run, write = await begin(journal, new=True), journal._database.write

    async def unconfirmed(work):
        monkeypatch.undo()
        await write(work)
        error = StoreError("The connection broke.")
        error.is_outage = True
        raise error

    monkeypatch.setattr(journal._database, "write", unconfirmed)
    await end(journal, run)
    assert (await journal.claim(turn(), new=False, known_turns=0)).turns == 1
