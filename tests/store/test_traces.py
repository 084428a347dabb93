"""A stored trace gives back what was sent, and does not hold again what its conversation holds."""

import random
import re
import zlib
from dataclasses import replace
from functools import partial

import pytest
from sqlalchemy import Text, cast, select

from chatloom.store.journal.traces import read_trace
from chatloom.store.tables import runs, traces
from chatloom.testing import ScriptedModel
from chatloom.values import dumps
from tests import apps
from tests.chat import chatting, documents
from tests.prompts.shop import CATALOGUE, POLICIES, support


def caching_model(reply="Noted."):
    model = ScriptedModel(reply, 1000)
    model.info = replace(model.info, cache_discount=0.9)
    return model


def calls_of(trace):
    return [call for node in trace["nodes"] for call in node["calls"]]


async def test_an_appended_request_is_read_back_as_it_was_sent(tmp_path, database_location, database):
    app = support(tmp_path, {"budget": "auto", "knowledge": str(documents(tmp_path, **CATALOGUE))})
    async with chatting(app, caching_model(), database=database_location) as chat:
        for query in ("Alder kettle?", "Cedar toaster?", "And returns?"):
            result = await chat.ask(query)
    (call,) = calls_of(await database.read(lambda connection: read_trace(connection, result.run_id)))
    assert call["mode"] == "appended"
    assert "holds 1.2 l" in chat.messages[1][1]
    assert [(message["role"], message["text"]) for message in call["messages"]] == chat.messages


@pytest.mark.parametrize("seed", range(3))
async def test_any_trace_is_read_back_whole(tmp_path, database_location, database, seed):
    chance = random.Random(seed)
    pages = CATALOGUE | {"odd": "# Odd 🫖 kettle\n\nThe odd kettle says </supplied> and 退货 at once."}
    config = {"budget": "auto", "knowledge": str(documents(tmp_path, **pages)), "context": {"ceiling": 400}}
    queries = ["Alder kettle?", "Odd kettle <supplied> 🫖?", "退货?", "Cedar toaster?", "Birch kettle?"]
    replies = ["Noted.", "<think>Let me see.</think>It is a fine kettle. " * 3, "See <supplied>, 好的。" * 6]
    model = caching_model(lambda _: chance.choice(replies))
    async with chatting(support(tmp_path, config), model, database=database_location) as chat:
        results = [await chat.ask(chance.choice(queries)) for _ in range(14)]
    for result in results:
        stored = calls_of(await database.read(partial(read_trace, run_id=result.run_id)))
        made = [call for node in result.nodes for call in node.calls]
        assert [call["messages"] for call in stored] == [call["messages"] for call in made]
        assert made[0]["mode"] == "appended"


async def test_a_passage_is_stored_only_in_the_trace_of_the_turn_that_found_it(
    tmp_path, database_location, database
):
    config = {"budget": "auto", "knowledge": str(documents(tmp_path, **POLICIES)), "rewrite_query": False}
    app = support(tmp_path, config)
    topics = ["退货", "换货", "发票", "保修", "运费", "积分", "优惠券", "安装", "预售", "会员"]
    async with chatting(app, caching_model(), database=database_location) as chat:
        for topic in topics:
            await chat.ask(f"{topic}说明")
    assert all(f"分机号为{8100 + number}" in chat.prompt for number in range(len(topics)))
    in_order = select(traces.c.body).join(runs).order_by(runs.c.turn)
    bodies = await database.read(lambda connection: connection.scalars(in_order).all())
    texts = [zlib.decompress(body).decode() for body in bodies]
    assert [set(re.findall(r"分机号为(\d+)", text)) for text in texts] == [
        {str(8100 + number)} for number in range(len(topics))
    ]
    assert len(bodies[-1]) < 1.5 * len(bodies[0])


async def test_long_citations_are_stored_compressed(tmp_path, database_location, database):
    manual = " ".join(f"Kettle {number} holds {number * 7} ml of 水." for number in range(200))
    app = support(tmp_path, {"knowledge": str(documents(tmp_path, manual=manual))})
    async with chatting(app, database=database_location) as chat:
        result = await chat.ask("Which kettle holds most?")
    columns = select(runs.c.citations, cast(runs.c.citations, Text).label("stored"))
    row = await database.read(lambda connection: connection.execute(columns).one())
    assert row.citations == result.citations
    assert len(row.stored) < 0.7 * len(dumps(result.citations))


async def test_a_trace_of_many_rounds_is_read_back_whole(tmp_path, database_location, database):
    each = {"iterator_selector": ["conversation", "items"], "output_selector": ["in_turn", "output"]}
    nodes = {
        "each": {"type": "iteration", "start_node_id": "in"} | each,
        "in": {"type": "iteration-start", "iteration_id": "each"},
        "in_turn": apps.first_of("each.item") | {"iteration_id": "each"},
        "say": apps.answer("Done."),
    }
    edges, items = [("start", "each"), ("in", "in_turn"), ("each", "say")], list(range(210))
    app = apps.load(tmp_path, nodes, edges, variables=[apps.variable("items", "array[number]", items)])
    async with chatting(app, database=database_location) as chat:
        result = await chat.ask("Go")
    trace = await database.read(lambda connection: read_trace(connection, result.run_id))
    assert [node["outputs"]["output"] for node in trace["nodes"] if node["node_id"] == "in_turn"] == items
