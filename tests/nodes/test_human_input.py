import asyncio

import pytest

from chatloom import InputError, NotFoundError
from tests.apps import answer, assign, end, field, llm, load, template, variable
from tests.chat import chatting
from tests.nodes.test_containers import inside, iteration
from tests.store.test_copy import rows


def form(content="Refund {{#sys.query#}}? {{#$output.note#}}", **more):
    return {
        "type": "human-input",
        "form_content": content,
        "inputs": [{"type": "paragraph", "output_variable_name": "note"}],
        "user_actions": [{"id": "yes", "title": "Approve"}, {"id": "no", "title": "Refuse"}],
    } | more


def approval(folder, **more):
    nodes = {
        "m": llm("s"),
        "log": assign("conversation.log", "append", "sys.query"),
        "wait": answer("{{#m.text#}} "),
        "ask": form(**more),
        "yes": answer(
            "{{#ask.__action_value#}}: {{#ask.__rendered_content#}} {{#conversation.log#}} {{#sys.files#}}"
        ),
        "late": answer("too late"),
    }
    edges = [("start", "m"), ("m", "log"), ("log", "wait"), ("wait", "ask")]
    edges += [("ask", "yes", "yes"), ("ask", "late", "__timeout")]
    return load(folder, nodes, edges, variables=[variable("log", "array[string]", [])])


async def test_a_pause_survives_a_restart(tmp_path, database_location):
    app = approval(tmp_path)
    (tmp_path / "bill.txt").write_text("12")
    async with chatting(app, "Wait.", database=database_location) as chat:
        paused = await chat.ask("order 7", "paused", files=[tmp_path / "bill.txt"])
    (asked,) = paused.forms
    assert (paused.answer, asked.content) == ("Wait. ", "Refund order 7? {{#$output.note#}}")
    async with chatting(app, database=database_location) as chat:
        with pytest.raises(InputError, match="yes, no"):
            await chat.runtime.submit(app, asked.token, "maybe")
        with pytest.raises(NotFoundError):
            await chat.runtime.submit(app, asked.token, "yes", user="someone else")
        result = await chat.runtime.submit(app, asked.token, "yes", inputs={"note": "fine"})
        assert (result.status, result.run_id) == ("succeeded", paused.run_id)
        assert result.answer.startswith("Wait. Approve: Refund order 7? fine - order 7 [bill.txt](/files/")
        assert not chat.model.requests
        with pytest.raises(InputError, match="already submitted"):
            await chat.runtime.submit(app, asked.token, "yes")


async def test_a_paused_run_lets_go_of_its_conversation(tmp_path):
    async with chatting(approval(tmp_path)) as chat:
        first, second = await chat.ask("a", "paused"), await chat.ask("b", "paused")
        for paused in (second, first):
            assert (await chat.runtime.submit(chat.app, paused.forms[0].token, "no")).status == "succeeded"


async def test_an_expired_form_is_refused(tmp_path):
    async with chatting(approval(tmp_path, timeout=0)) as chat:
        paused = await chat.ask("a", "paused")
        with pytest.raises(InputError, match="expired"):
            await chat.runtime.submit(chat.app, paused.forms[0].token, "yes")


@pytest.mark.parametrize("parallel", [False, True])
async def test_each_item_of_an_iteration_can_wait(tmp_path, database_location, parallel):
    nodes = {
        "each": iteration("start.data.items", "ask.note", is_parallel=parallel),
        "end": end(notes="each.output"),
    }
    nodes |= inside("each", ask=form("{{#each.item#}}"))
    edges = [("start", "each"), ("each", "end"), ("each_start", "ask")]
    app = load(tmp_path, nodes, edges, mode="workflow", inputs=[field("data", "json_object")])
    async with chatting(app, database=database_location) as chat:
        result = await chat.ask(status="paused", inputs={"data": {"items": ["a", "b", "c"]}})
        assert len(result.forms) == (3 if parallel else 1)
        while result.forms:
            asked = result.forms[-1]
            result = await chat.runtime.submit(
                app, asked.token, "yes", inputs={"note": asked.content.upper()}
            )
    assert result.outputs == {"notes": ["A", "B", "C"]}


async def test_a_pause_holds_no_secret_and_goes_on_only_with_the_same_one(tmp_path, database_location):
    def with_key(key):
        nodes = {
            "sign": template("Bearer {{ key }}", key="env.key"),
            "ask": form(),
            "m": llm("{{#sign.output#}}"),
        }
        edges = [("start", "sign"), ("sign", "ask"), ("ask", "m", "yes")]
        return load(tmp_path, nodes, edges, environment=[variable("key", "secret", key)])

    app = with_key("hunter2")
    async with chatting(app, database=database_location) as chat:
        first, second = [await chat.runtime.run(app, "Hello") for _ in range(2)]
        stored = await asyncio.to_thread(rows, database_location)
        assert len(stored["pauses"]) == 2 and "hunter2" not in str(stored)
        assert (await chat.runtime.submit(app, first.forms[0].token, "yes")).status == "succeeded"
        assert chat.prompt == "Bearer hunter2"
        refused = await chat.runtime.submit(with_key("changed"), second.forms[0].token, "yes")
        assert refused.status == "failed" and "secret that this run had used was changed" in refused.error
