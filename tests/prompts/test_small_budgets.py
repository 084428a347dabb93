"""The warnings, and the `read_more` tool, when a budget is too small."""

import json

import pytest

from chatloom.context import Options, compile_prompt
from chatloom.testing import ToolCall
from tests.agents.parts import agent_app, call
from tests.agents.parts import order as order_tool
from tests.apps import answer, http, llm, load, retrieval
from tests.chat import chatting, documents
from tests.prompts.shop import POLICIES, order
from tests.site import LOOPBACK, serving

SAY = {"say": answer("{{#m.text#}}")}
LONG_INSTRUCTION = "Be polite, and answer only from the material. " * 40


def support(folder, instruction="", **config):
    nodes = {"find": retrieval(), "m": llm(instruction + "{{#context#}}", memory=True, context="find.result")}
    return load(folder, nodes | SAY, config=config | {"knowledge": str(documents(folder, **POLICIES))})


def more(kind, about):
    return ToolCall("", "read_more", json.dumps({"kind": kind, "about": about}))


async def test_a_starved_budget_warns_with_a_remedy_that_works(tmp_path):
    async with chatting(support(tmp_path, LONG_INSTRUCTION), budget=600) as chat:
        (warning,) = (await chat.ask("退货和换货要在几天内申请？")).warnings
    assert "--budget auto" in warning and 'budget_covers = "elastic"' in warning
    app = support(tmp_path, LONG_INSTRUCTION, context={"budget_covers": "elastic"})
    async with chatting(app, budget=600) as chat:
        result = await chat.ask("退货和换货要在几天内申请？")
    assert not result.warnings
    assert 600 < chat.tokens <= 1050


def test_an_elastic_budget_in_the_library_leaves_the_fixed_parts_out():
    given = {"system": LONG_INSTRUCTION, "query": "退货？", "options": Options(budget_covers="elastic")}
    bare, full = (compile_prompt(budget=200, passages=p, **given) for p in ([], list(POLICIES.values())))
    assert bare.tokens < full.tokens <= bare.tokens + 200


async def test_the_model_reads_the_rest_of_a_passage_unseen_by_the_client(tmp_path):
    replies = [more("passage", "policy0.md"), "七天。"]
    async with chatting(support(tmp_path, read_more=2), replies, budget=150) as chat:
        events = [event async for event in chat.stream("退货要在几天内申请？")]
    first, second = chat.model.requests
    left_out = POLICIES["policy0"].split("。")[1]
    assert left_out not in "".join(message.text for message in first.messages)
    assert left_out in second.messages[-1].text
    assert second.messages[-1].tool_call_id == second.messages[-2].tool_calls[0].id
    assert "".join(event.text for event in events if event.type == "text") == "七天。"
    assert not any("read_more" in str(getattr(event, "tool", "")) for event in events)


@pytest.mark.parametrize("asked", [more("history", "everything"), ToolCall("", "read_more", "{broken")])
async def test_asking_is_bounded_and_recorded(tmp_path, asked):
    def reply(request):
        return asked if request.tools else "Done."

    async with chatting(support(tmp_path, read_more=2), reply, budget=150) as chat:
        result = await chat.ask("退货？")
    node = next(node for node in result.nodes if node.calls)
    assert result.answer == "Done."
    assert [record["tools"] for record in node.calls] == [["read_more"], ["read_more"], []]
    assert [record["faithful_tokens"] > 0 for record in node.calls] == [True, False, False]
    assert node.outputs["usage"]["prompt_tokens"] == sum(c["usage"]["prompt_tokens"] for c in node.calls)


async def test_the_rest_of_a_result_or_of_history_holds_nothing_denied(tmp_path):
    replies = [
        "A long answer. " * 80 + "The code word is heron.",
        (more("result", "all"), more("history", "")),
        "Ok.",
    ]
    async with serving(lambda _: order("A1041")) as site:
        nodes = {"look": http(site.url), "m": llm("{{#look.body#}}", memory=True)} | SAY
        config = LOOPBACK | {"read_more": 1, "context": {"deny_fields": ["phone"]}}
        async with chatting(load(tmp_path, nodes, config=config), replies, budget=150) as chat:
            await chat.ask("Hello")
            await chat.ask("Where is it?")
    (_, result), (_, history) = chat.messages[-2:]
    assert "E024" in result and "5550100" not in result
    assert "The code word is heron." in history


async def test_an_agent_may_ask_too_and_without_the_setting_nobody_may(tmp_path):
    replies = [call("order", "c1", number="A10"), more("result", "carrier"), "Done."]
    app = agent_app(tmp_path, "order", config={"read_more": 1})
    async with chatting(app, replies, budget=150, tools={"order": order_tool}) as chat:
        result = await chat.ask("Look up A10")
    assert result.answer == "Done." and "Heron-A10" in chat.messages[-1][1]
    assert "read_more" not in json.dumps(result.nodes[1].details)
    async with chatting(support(tmp_path), budget=150) as chat:
        await chat.ask("退货？")
    assert not chat.model.requests[0].tools
