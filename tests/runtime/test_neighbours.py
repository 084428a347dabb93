"""One user's large work does not hold up another's. benchmarks/isolation.py times it."""

import asyncio
import json
import random
import threading
import time
from collections import Counter

import pytest
from sqlalchemy import func, select

from chatloom import InputError
from chatloom.context import Memory
from chatloom.context.rank.fields import JsonFields
from chatloom.runtime import conversation_cache
from chatloom.sandbox.shares import ShareOwner, Shares, caller
from chatloom.store import tables
from chatloom.store.journal import leases
from chatloom.testing import ScriptedModel
from tests.apps import answer, field, llm, load
from tests.chat import chatting
from tests.store.conftest import database

__all__ = ["database"]

ORDERS = json.dumps(
    [{"id": number, "note": f"Parcel {number} has left the depot."} for number in range(1500)]
)


def app_with_results(folder, budget):
    nodes = {"m": llm("{{#start.result#}}", memory=True), "say": answer("{{#m.text#}}")}
    config = {"budget": budget, "origins": {"start.result": "data"}}
    return load(folder, nodes, inputs=[field("result", "paragraph", max_length=10**7)], config=config)


@pytest.mark.parametrize("budget", [600, "auto"])
async def test_earlier_results_are_analysed_off_the_event_loop(tmp_path, home, monkeypatch, budget):
    app, threads = app_with_results(tmp_path, budget), []
    async with chatting(app, database=home / "chatloom.db") as first:
        await first.ask("Where is parcel 7?", inputs={"result": ORDERS})

    def noting(original):
        return lambda *given, **named: threads.append(threading.current_thread()) or original(*given, **named)

    monkeypatch.setattr(Memory, "add_turn", noting(Memory.add_turn))
    monkeypatch.setattr(JsonFields, "__init__", noting(JsonFields.__init__))
    async with chatting(app, database=home / "chatloom.db") as second:
        second.id = first.id
        for _ in range(2):
            await second.ask("And parcel 9?", inputs={"result": "{}"})
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize("budget", [None, 600, "auto"])
async def test_the_cache_is_bounded_in_bytes_and_losing_it_costs_nothing(tmp_path, home, monkeypatch, budget):
    monkeypatch.setattr(conversation_cache, "MOST_BYTES", 1_000_000)
    async with chatting(app_with_results(tmp_path, budget), database=home / "chatloom.db") as chat:
        talks = []
        for _ in range(8):
            chat.id = None
            talks.append((await chat.ask("My name is Ann. " * 20, inputs={"result": ORDERS})).conversation_id)
        held = [talk for talk in talks if chat.runtime._host._conversations.get(talk)]
        assert 0 < len(held) * len(ORDERS) < 500_000 and held == talks[-len(held) :]
        chat.id = talks[0]
        await chat.ask("What is my name?", inputs={"result": "{}"})
        assert "Ann" in chat.prompt


async def test_a_lease_is_renewed_while_the_event_loop_stands_still(
    tmp_path, database_location, database, monkeypatch
):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.02)
    expiries = set()

    def blocking(_request):
        deadline = time.monotonic() + 60
        while len(expiries) < 3 and time.monotonic() < deadline:
            expiries.add(database.write_from_thread(lambda c: c.scalar(select(tables.leases.c.expires_at))))
            time.sleep(0.01)
        return "Done."

    app = load(tmp_path, {"m": llm("s"), "say": answer("{{#m.text#}}")})
    async with chatting(app, ScriptedModel(blocking), database=database_location) as chat:
        await chat.ask("Hello")
    assert len(expiries) == 3


async def test_a_query_over_the_limit_is_refused_before_anything_is_stored(
    tmp_path, database_location, database
):
    async with chatting(load(tmp_path, {"say": answer("Hi")}), database=database_location) as chat:
        with pytest.raises(InputError, match=r"1,000,001 characters.*limits\.query_characters"):
            await chat.ask("x" * 1_000_001)
    assert await database.read(lambda c: c.scalar(select(func.count()).select_from(tables.runs))) == 0


async def test_long_searches_leave_connections_for_turns(database):
    go_on = threading.Event()
    searches = [asyncio.create_task(database.scan(lambda _: go_on.wait(60))) for _ in range(12)]
    await asyncio.sleep(0)
    await database.write(lambda _: None)
    await database.read(lambda _: None)
    assert not any(search.done() for search in searches)
    go_on.set()
    await asyncio.gather(*searches)


class Calls:
    """Code calls that last until they are cancelled."""

    def __init__(self):
        self.shares, self.running, self.tasks = Shares(4), Counter(), []

    async def start(self, app, run, count=1):
        self.tasks += [asyncio.create_task(self._call(ShareOwner(app, run))) for _ in range(count)]
        for _ in range(3):
            await asyncio.sleep(0)

    async def _call(self, who):
        caller.set(who)
        async with self.shares.slot():
            self.running[who] += 1
            try:
                await asyncio.Event().wait()
            finally:
                self.running[who] -= 1


async def test_neither_a_run_nor_an_app_can_hold_every_place_for_code():
    calls = Calls()
    for run in ("wide", "also wide"):
        await calls.start("busy", run, 40)
    await calls.start("busy", "small")
    for run in range(40):
        await calls.start("busy", str(run))
    await calls.start("other", "one", 4)
    expected = {("busy", "wide"): 4, ("busy", "also wide"): 1, ("busy", "small"): 1, ("other", "one"): 4}
    assert calls.running.items() >= expected.items() and calls.running.total() == 12


async def test_no_place_for_code_is_lost_or_given_twice_whatever_is_cancelled():
    calls, chance = Calls(), random.Random(0)
    for _ in range(500):
        await calls.start(chance.choice("abcd"), chance.choice("123"), chance.randrange(3))
        for task in chance.sample(calls.tasks, min(len(calls.tasks), chance.randrange(4))):
            task.cancel()
        assert calls.running.total() <= 12 and max(calls.running.values(), default=0) <= 4
    for task in calls.tasks:
        task.cancel()
    await asyncio.wait(calls.tasks)
    for app in "abc":
        await calls.start(app, "1", 5)
    assert calls.running.total() == 12
