"""A stored trace gives back what was sent, and does not hold again what its conversation holds."""

from dataclasses import replace

from chatloom.store.traces import read_trace
from chatloom.testing import ScriptedModel
from tests.chat import chatting, documents
from tests.prompts.shop import CATALOGUE, support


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
