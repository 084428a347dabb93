"""What an app makes of its provider's ways."""

import base64

import pytest

from chatloom import Runtime
from chatloom.testing import ScriptedModel
from tests import apps
from tests.agents.parts import agent_app
from tests.models.calls import KEY
from tests.models.mock import Raw, Refusal, delta, sse
from tests.models.test_gemini import event

CHAT = {"llm": apps.llm("Help.", memory=True), "answer": apps.answer("{{#llm.text#}}")}


def config(provider, spec, **more):
    return {
        "model": spec,
        "providers": {spec.partition(":")[0]: {"base_url": provider.url, "api_key": KEY}},
    } | more


async def run(app, **options):
    async with Runtime(database=None, **options) as runtime:
        return await runtime.run(app, "Hello")


async def test_a_reply_cut_for_length_warns(tmp_path, provider):
    provider.replies = [Raw(sse(delta("length", content="Hal"), "[DONE]"))]
    result = await run(apps.load(tmp_path, CHAT, config=config(provider, "openai:gpt-4o")))
    assert result.answer == "Hal"
    assert "max_tokens" in result.warnings[0]


async def test_a_generated_picture_is_an_output_and_shows_in_the_answer(tmp_path, provider):
    drawn = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(b"png").decode()}}
    provider.replies = [Raw(sse(event({"text": "Here:"}, drawn, reason="STOP")))]
    result = await run(apps.load(tmp_path, CHAT, config=config(provider, "google:gemini-3.1-flash-image")))
    (file,) = result.nodes[1].outputs["files"]
    assert (file.size, result.answer) == (3, f"Here:\n\n![generated.png]({file.url})")


@pytest.mark.parametrize(("settings", "sends_tools"), [({}, False), ({"tools": True}, True)])
async def test_an_extractor_sends_a_compatible_server_tools_only_if_told(
    tmp_path, provider, settings, sends_tools
):
    provider.replies = ['{"city": "Oslo"}']
    node = {
        "type": "parameter-extractor",
        "model": apps.model(),
        "query": ["sys", "query"],
        "parameters": [{"name": "city"}],
    }
    nodes = {"x": node, "answer": apps.answer("{{#x.city#}}")}
    result = await run(
        apps.load(tmp_path, nodes, config=config(provider, "openai_api_compatible:m", models={"m": settings}))
    )
    assert (result.answer, "tools" in provider.requests[0].json) == ("Oslo", sends_tools)


async def test_an_agent_whose_server_refuses_tools_describes_them_in_text(tmp_path, provider):
    action = 'Action: {"action": "find", "action_input": {}}'
    provider.replies = [Refusal(400, "gemma2 does not support tools"), action, "Final Answer: Found."]
    app = agent_app(tmp_path, "find", config=config(provider, "openai_api_compatible:gemma2"))
    result = await run(app, tools={"find": lambda: "It"})
    assert (result.answer, len(result.nodes[1].calls)) == ("Found.", 2)
    assert ["tools" in request.json for request in provider.requests] == [True, False, False]


async def test_empty_summaries_are_logged_and_asked_for_ever_less_often(tmp_path, caplog):
    model = ScriptedModel({"Summarise this conversation": "<think>Hm", "": "Yes."})
    app = apps.load(tmp_path, CHAT, config={"budget": 600, "summary": {"every": 1, "when": "before"}})
    async with Runtime(database=None, model=model) as runtime:
        conversation_id = None
        for _ in range(20):
            conversation_id = (
                await runtime.run(app, "Hello", conversation_id=conversation_id)
            ).conversation_id
    assert sum(request.brief for request in model.requests) == caplog.text.count("empty summary") == 4
