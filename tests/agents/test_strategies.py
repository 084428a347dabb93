"""The strategies of other people's plugins."""

import json
import sys
from pathlib import Path

import pytest
from aiohttp import web

from chatloom import Runtime
from chatloom.runtime.check import check
from chatloom.services import Overrides, SharedServices
from chatloom.testing import ScriptedModel
from tests import apps
from tests.agents.parts import agent_app, agent_node, call, run
from tests.outbound.servers import serving

SERVER = [sys.executable, str(Path(__file__).parents[1] / "tools" / "mcp_server.py")]
FORM = {"fields": [{"name": "city", "question": "去哪里？"}, {"name": "days", "question": "For how long?"}]}


def checked(folder, **options):
    nodes = {"agent": agent_node(**options), "answer": apps.answer("{{#agent.text#}}")}
    report = check(apps.write(folder, apps.export(nodes)), None, SharedServices(None, Overrides()))
    return report.status, " ".join(problem.message for problem in report.problems)


async def test_the_config_stands_in_for_an_exports_mcp_server(tmp_path):
    pytest.importorskip("mcp", reason="needs the mcp extra")
    listing = json.dumps({"mcpServers": {"shop": {"url": "http://127.0.0.1:1/sse"}}})
    config = {"tools": {"shop": {"mcp": SERVER}}}
    app = agent_app(tmp_path, strategy="mcp_sse_function_calling", mcp_servers_config=listing, config=config)
    model = ScriptedModel([call("add", a=40, b=2), "42."])
    result = await run(app, model)
    assert result.answer == "42."
    assert json.loads(model.requests[1].messages[-1].text)["sum"] == 42


async def test_an_exports_private_mcp_server_is_refused(tmp_path):
    pytest.importorskip("mcp", reason="needs the mcp extra")
    requests = []

    async def handler(request):
        requests.append(request)
        return web.Response()

    async with serving(handler) as url:
        result = await run(agent_app(tmp_path, mcp_server=f"{url}/sse"), ScriptedModel("unused"))
    assert (result.status, requests) == ("failed", [])
    assert "allow" in result.error
    status, said = checked(tmp_path, mcp_server=f"{url}/sse")
    assert status == "needs-setup"
    assert url.removeprefix("http://") in said


def test_a_strategy_that_is_not_known_is_unsupported_with_the_reason(tmp_path):
    status, said = checked(tmp_path, strategy="self_refine", model=None)
    assert status == "unsupported"
    assert "`self_refine` is code in the plugin acme/agent/agent" in said


def test_check_names_what_will_have_no_effect(tmp_path):
    status, said = checked(
        tmp_path, strategy="mcpReAct", mcp_prompts_as_tools=True, context=["start", "notes"]
    )
    assert status == "ready"
    assert "ignores mcp_prompts_as_tools" in said
    assert "context never reaches the model" in said
    assert "context" not in checked(tmp_path, context=["start", "notes"], instruction="{{#context#}}")[1]


async def test_a_dialogue_collects_its_answers_over_turns_and_restarts(tmp_path):
    app = agent_app(tmp_path, strategy="TOD", information_schema=json.dumps(FORM))
    model = ScriptedModel(["Hello!", '{"city": "京都", "days": null, "other": 1}', '{"days": 5}', "{}"])
    answers, conversation_id = [], None
    for query in ("Hi", "京都", "Five days", "Hi again"):
        async with Runtime(database=tmp_path / "db", model=model) as runtime:
            result = await runtime.run(app, query, conversation_id=conversation_id)
        answers.append(result.answer)
        conversation_id = result.conversation_id
    done = "InformationCollectionCompleted:\n去哪里？ 京都\nFor how long? 5"
    assert answers == ["去哪里？", "For how long?", done, "去哪里？"]
