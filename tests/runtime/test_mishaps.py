"""A failure in one turn ends that turn, and affects no other."""

import asyncio
from datetime import date

import pytest

from chatloom import InputError, ModelError
from chatloom.runtime.host import Host
from chatloom.services import Overrides
from chatloom.testing import ScriptedModel
from chatloom.values import File
from tests.apps import answer, field, llm, load, template, variable
from tests.chat import chatting, documents, once
from tests.prompts.shop import CATALOGUE, support

NOT_JSON = {
    "date": {"day": date(2024, 5, 1)},
    "deep": '{"a":' * 600 + "1" + "}" * 600,
    "nan": '{"n": NaN}',
    "infinity": {"n": float("inf")},
}
TALK = {"m": llm("Help.", memory=True, vision={"enabled": True}), "say": answer("{{#m.text#}}")}


async def test_a_call_that_is_cancelled_while_it_waits_its_turn_never_runs(tmp_path):
    async with chatting(load(tmp_path, TALK), ScriptedModel("Noted.", delay=0.01)) as chat:
        await chat.ask("one")
        events = chat.stream("two")
        await anext(events)
        waiting = asyncio.create_task(chat.ask("three"))
        await asyncio.sleep(0)
        waiting.cancel()
        await chat.ask("four")
        await events.aclose()
    assert [request.messages[-1].text for request in chat.model.requests] == ["one", "two", "four"]


@pytest.mark.parametrize("kind", NOT_JSON)
async def test_an_object_that_is_not_plain_json_is_refused(tmp_path, kind):
    app = load(tmp_path, {"say": answer("{{#start.o#}}")}, inputs=[field("o", "json_object")])
    with pytest.raises(InputError, match="`o`"):
        await asyncio.wait_for(once(app, "Hi", inputs={"o": NOT_JSON[kind]}), 60)


async def test_an_object_given_as_text_is_cleaned_like_any_input(tmp_path):
    app = load(tmp_path, {"say": answer("{{#start.o.a#}}")}, inputs=[field("o", "json_object")])
    assert (await once(app, "Hi", inputs={"o": r'{"a": "x\u0000\ud800"}'})).answer == "x\ufffd"


async def test_a_fault_of_the_engine_fails_the_turn_and_frees_the_conversation(tmp_path, monkeypatch):
    async with chatting(load(tmp_path, {"say": answer("{{#sys.query#}}")})) as chat:
        with monkeypatch.context() as patch:
            patch.setattr("chatloom.engine.answer_stream.as_markdown", lambda _: 1 / 0)
            await asyncio.wait_for(chat.ask("one", "failed"), 60)
        assert (await chat.ask("two")).answer == "two"


async def test_a_turn_that_cannot_be_concluded_does_not_keep_its_conversation(tmp_path, monkeypatch):
    app = load(tmp_path, {"say": answer("{{#sys.query#}}")})
    async with chatting(app, database=tmp_path / "chatloom.db") as chat:
        with monkeypatch.context() as patch:
            patch.setattr("chatloom.runtime.turn_runner.to_json", lambda _: 1 / 0)
            await chat.ask("one", "failed")
        assert (await asyncio.wait_for(chat.ask("two"), 60)).answer == "two"


@pytest.mark.parametrize("secret", ["pass", "text", "result"])
async def test_a_secret_that_is_a_common_word_breaks_nothing(tmp_path, secret):
    nodes = {name: node_plan.spec.data for name, node_plan in support(tmp_path).plan.nodes.items()}
    app = load(tmp_path, nodes, environment=[{"name": "key", "value_type": "secret", "value": secret}])
    async with chatting(app, knowledge=documents(tmp_path, **CATALOGUE), budget=300) as chat:
        await chat.ask("Tell me about the Alder")
        await chat.ask("Is the Birch larger than it?")
    assert "1.2 l" in chat.prompt


@pytest.mark.parametrize("budget", [None, 300])
async def test_an_earlier_file_that_is_gone_is_left_out(tmp_path, budget):
    app, model = load(tmp_path, TALK), ScriptedModel("A cat.")
    async with Host(None, Overrides(model, budget)) as host:
        gone = File("cat.png", "image", "image/png", id="deleted")
        first = await (await host.start(app, query="What is this?", files=[gone])).finished()
        second = await (await host.start(app, query="Hi", conversation_id=first.conversation_id)).finished()
    assert (first.status, second.status) == ("failed", "succeeded")


async def test_a_turn_that_was_only_a_picture_stays_in_history_under_a_budget(tmp_path):
    (tmp_path / "cat.png").write_bytes(b"\x89PNG")
    async with chatting(load(tmp_path, TALK), "A cat.", budget=300) as chat:
        await chat.ask("", files=[tmp_path / "cat.png"])
        await chat.ask("What colour is it?")
    _, shown, said, _ = chat.model.requests[-1].messages
    assert (len(shown.attachments), said.text) == (1, "A cat.")


async def test_a_stop_is_not_lost_while_a_failed_item_winds_down(tmp_path):
    winding_down = asyncio.Event()

    class SlowToClose(ScriptedModel):
        async def stream(self, request):
            self.requests.append(request)
            if request.messages[0].text == "Fail.":
                await asyncio.sleep(0.01)
                raise ModelError("down")
            try:
                yield await asyncio.Future()
            finally:
                winding_down.set()
                await asyncio.sleep(0.1)

    body = {"fork": template("x"), "a": llm("Fail."), "b": llm("Wait.")}
    each = {"type": "iteration", "iterator_selector": ["conversation", "items"], "start_node_id": "fork"}
    nodes = {"each": each | {"error_handle_mode": "continue-on-error"}}
    nodes |= {name: data | {"iteration_id": "each"} for name, data in body.items()}
    edges = [("start", "each"), ("fork", "a"), ("fork", "b")]
    app = load(tmp_path, nodes, edges, variables=[variable("items", "array[number]", [1, 2, 3])])
    async with chatting(app, SlowToClose("")) as chat:
        events = chat.stream("Go")
        started = await anext(events)
        await winding_down.wait()
        await chat.runtime.stop(started.run_id)
        await events.aclose()
    assert len(chat.model.requests) == 2
