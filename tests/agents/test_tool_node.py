import asyncio
from dataclasses import asdict

from aiohttp import web

from chatloom import Runtime
from chatloom.testing import ModelInfo, ScriptedModel
from chatloom.tools import ToolFile, ToolResult
from tests import apps
from tests.agents.parts import constant, mixed, node, order, run, text_of, tool_node
from tests.site import LOOPBACK, serving


def echo(**arguments):
    return arguments


async def outputs_of(folder, data, function, **parts):
    result = await run(apps.load(folder, {"tool": data}, **parts), None, "a kettle", f=function)
    assert result.error is None
    return node(result, "tool").outputs


async def test_settings_may_be_bare_wrapped_or_null(tmp_path):
    settings = {"bare": "{{#sys.query#}}", "count": 5, "null": None, "wrapped": mixed("{{#sys.query#}}!")}
    data = tool_node(
        "f",
        settings | {"session": constant("kept"), "model": {"type": "model-selector", "model": "m"}},
        session=mixed(None),
        turn={"type": "variable", "value": ["sys", "dialogue_count"]},
        unset={"type": "variable", "value": []},
        flag=constant(False),
    )
    assert (await outputs_of(tmp_path, data, echo))["json"] == [
        {
            "bare": "{{#sys.query#}}",
            "count": 5,
            "wrapped": "a kettle!",
            "session": "kept",
            "model": {"type": "model-selector", "model": "m"},
            "turn": 1,
            "flag": False,
        }
    ]


async def test_outputs_are_difys(tmp_path):
    plain = await outputs_of(tmp_path, tool_node("f"), lambda: "sunny")
    assert plain == {"text": "sunny", "files": [], "json": [{"data": []}]}
    own = await outputs_of(tmp_path, tool_node("f"), lambda: {"degrees": 21, "text": "inner"})
    assert (own["degrees"], own["text"]) == (21, '{"degrees": 21, "text": "inner"}')


async def test_a_file_is_stored_and_later_nodes_can_read_it(tmp_path):
    (report := tmp_path / "report.txt").write_text("Sales rose.")
    nodes = {
        "tool": tool_node("f"),
        "read": {"type": "document-extractor", "variable_selector": ["tool", "files"]},
        "answer": apps.answer("{{#read.text#}} {{#tool.files#}}"),
    }
    result = await run(apps.load(tmp_path, nodes), None, f=lambda: report)
    assert result.answer.startswith("- Sales rose. [report.txt](/files/")
    assert result.outputs["files"][0]["transfer_method"] == "tool_file"


async def test_a_tool_that_hangs_follows_the_error_strategy(tmp_path):
    nodes = {
        "tool": tool_node("f") | {"error_strategy": "fail-branch"},
        "answer": apps.answer("{{#tool.error_message#}}"),
    }
    edges = [("start", "tool"), ("tool", "answer", "fail-branch")]
    app = apps.load(tmp_path, nodes, edges, config={"tools": {"shop": {"timeout": 0.05}}})

    async def hang():
        await asyncio.Event().wait()

    result = await run(app, None, f=hang)
    assert result.status == "partial-succeeded"
    assert "took over 0.05 s" in result.answer


async def test_keys_stay_out_of_the_trace(tmp_path):
    data = tool_node(
        "f",
        {"region": "hunter-one"},
        api_key=mixed("hunter-two"),
        login=mixed("{{#env.login#}}"),
        url=mixed("https://shop.test/?token=hunter-four"),
        keywords=mixed("{{#sys.query#}}"),
    )
    app = apps.load(tmp_path, {"tool": data}, environment=[apps.variable("login", "string", "hunter-three")])
    seen = {}
    result = await run(app, None, "kettles", f=lambda **arguments: seen.update(arguments))
    assert str(seen).count("hunter") == 4
    assert "hunter" not in str(asdict(result))
    assert node(result, "tool").inputs["keywords"] == "kettles"


async def test_under_a_budget_a_result_is_reduced_and_carried(tmp_path):
    nodes = {
        "tool": tool_node("order", number=mixed("{{#sys.query#}}")),
        "llm": apps.llm("Order: {{#tool.text#}}", memory=True),
    }
    app, model = apps.load(tmp_path, nodes), ScriptedModel("Noted.")

    def look_up(number: str):
        return order(number.split()[-1])

    async with Runtime(database=None, model=model, budget=200, tools={"order": look_up}) as runtime:
        first = await runtime.run(app, "Name the carrier of A17")
        second = await runtime.run(app, "Is that the carrier of B22", conversation_id=first.conversation_id)
    (record,) = node(second, "llm").calls
    assert record["tokens"] <= 200 < record["faithful_tokens"]
    assert "Heron-A17" in text_of(model.requests[1])
    assert "Heron-B22" in text_of(model.requests[1])


async def test_a_file_that_is_only_a_link_stays_one(tmp_path):
    picture = ToolFile("cat.png", "image/png", url="https://example.com/cat.png")
    (file,) = (await outputs_of(tmp_path, tool_node("f"), lambda: ToolResult(files=[picture])))["files"]
    assert (file.kind, file.transfer_method, file.url) == ("image", "remote_url", picture.url)


async def test_a_tools_own_model_calls_count_as_its_nodes(tmp_path):
    model = ScriptedModel("Short.")
    model.info = ModelInfo("scripted", "small", 1000)
    async with serving(lambda _: web.Response(text="The kettle is steel. " * 150)) as site:
        scrape = tool_node("webscraper", {"generate_summary": True}, url=mixed(site.url))
        nodes = {"tool": scrape | {"provider_id": "webscraper"}, "say": apps.answer("{{#tool.text#}}")}
        result = await run(apps.load(tmp_path, nodes, config=LOOPBACK), model)
    assert result.answer == "Short.\nShort."
    assert result.usage.prompt_tokens == node(result, "tool").usage.prompt_tokens > 600
