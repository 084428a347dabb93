"""What Dify's editor, its newer releases and the people who write exports by hand leave in them."""

import pytest

from chatloom.runtime.check import check
from chatloom.services import Overrides, SharedServices
from chatloom.testing import ScriptedModel
from tests import apps
from tests.agents.parts import agent_node, call, entry, node, run, text_of, tool_node
from tests.apps import answer, code, field, llm, load, template, when


def report_on(folder, nodes, edges=None, **parts):
    return check(
        apps.write(folder, apps.export(nodes, edges, **parts)), None, SharedServices(None, Overrides())
    )


def messages(report):
    return [problem.message for problem in report.problems]


async def test_userinput_is_another_name_for_the_query_and_files(tmp_path):
    nodes = {"if": when("userinput.files", "empty"), "say": answer("{{#userinput.query#}}?")}
    edges = [("start", "if"), ("if", "say", "true")]
    assert (await run(load(tmp_path, nodes, edges), None, "水壶")).answer == "水壶?"
    assert messages(report_on(tmp_path, nodes, edges)) == []


async def test_a_node_may_be_called_userinput(tmp_path):
    own = code("def main(): return {'query': 'its own'}", {"query": "string"})
    app = load(tmp_path, {"userinput": own, "say": answer("{{#userinput.query#}}")})
    assert (await run(app, None)).answer == "its own"


async def test_a_blank_setting_that_cannot_be_text_takes_its_default(tmp_path):
    blanks = dict.fromkeys(("error_handle_mode", "parallel_nums", "is_parallel", "error_strategy"), "")
    nodes = {
        "list": code("def main(): return {'all': ['a', 'b']}", {"all": "array[string]"}),
        "each": {"type": "iteration", "iterator_selector": ["list", "all"], "start_node_id": "say"} | blanks,
        "say": answer("{{#each.item#}}", iteration_id="each"),
    }
    inputs = [field("x", max_length="", required="", options="")]
    app = load(tmp_path, nodes, [("start", "list"), ("list", "each")], inputs=inputs)
    assert (await run(app, None)).answer == "ab"


async def test_a_blank_handle_is_the_way_of_success(tmp_path):
    nodes = {"try": template("fine") | {"error_strategy": "fail-branch"}, "say": answer("{{#try.output#}}")}
    assert (await run(load(tmp_path, nodes, [("start", "try"), ("try", "say", "")]), None)).answer == "fine"


@pytest.mark.parametrize("cleared", [[], [""]])
async def test_a_field_whose_choices_were_cleared_takes_any_value(tmp_path, cleared):
    schema = {"type": "object", "properties": {"enum": {"type": "string", "enum": cleared}}}
    nodes = {
        "ask": llm("Go.", structured_output_enabled=True, structured_output={"schema": schema}),
        "say": answer("{{#ask.structured_output.enum#}}"),
    }
    assert (await run(load(tmp_path, nodes), ScriptedModel(['{"enum": "red"}']))).answer == "red"


async def test_a_tools_argument_may_have_stale_keys_beside_it(tmp_path):
    old, new = ({"provider": "acme", "model": name, "model_type": "llm"} for name in ("old", "new"))
    data = tool_node(
        "f",
        {
            "chosen": old | {"type": "constant", "value": new},
            "spread": old | {"type": "constant", "value": ""},
        },
        text={"type": "mixed", "value": "{{#sys.query#}}", "value_type": "string"},
        count={"type": "constant", "value": 0, "auto": 0},
    )
    result = await run(load(tmp_path, {"tool": data}), None, "hi", f=lambda **given: given)
    (given,) = node(result, "tool").outputs["json"]
    assert (given["chosen"], given["spread"]["model"], given["text"], given["count"]) == (new, "old", "hi", 0)


async def test_an_agent_reads_references_that_were_typed_as_text(tmp_path):
    tool = entry("f", settings={"region": {"value": "{{#env.region#}}"}})
    nodes = {
        "notes": template("Kettles ship on Monday."),
        "agent": agent_node(tool, instruction="{{#context#}}", context="{{#notes.output#}}", files="none"),
    }
    app = load(tmp_path, nodes, environment=[apps.variable("region", "string", "north")])
    model, seen = ScriptedModel([(call("f"),), "Done."]), []
    await run(app, model, f=lambda region: seen.append(region))
    assert seen == ["north"]
    assert "ship on Monday" in text_of(model.requests[0])


def test_an_agent_of_difys_sandbox_is_unsupported_with_the_way_out(tmp_path):
    report = report_on(
        tmp_path, {"agent": {"type": "agent", "version": "2", "agent_node_kind": "dify_agent"}}
    )
    assert report.status == "unsupported"
    assert "Dify's own sandbox" in messages(report)[0]


@pytest.mark.parametrize("typed", ["{{#my-node.output#}}", "{{#start.城市#}}", "{{# sys.query #}}"])
def test_check_names_a_reference_that_stays_as_typed(tmp_path, typed):
    report = report_on(tmp_path, {"my-node": template(""), "say": answer(typed + " {{#an-example.text#}}")})
    (message,) = messages(report)
    assert (report.status, typed in message) == ("ready", True)


def test_check_names_an_edge_that_is_never_taken(tmp_path):
    nodes = {"if": when("sys.query", "empty"), "yes": answer("y"), "no": answer("n")}
    report = report_on(tmp_path, nodes, [("start", "if"), ("if", "yes", "source"), ("if", "no", "false")])
    (message,) = messages(report)
    assert "edge to yes is never taken" in message
    assert "true, false" in message


def test_check_names_an_input_or_an_output_that_was_renamed(tmp_path):
    nodes = {
        "code": code("def main(): return {'total': 1}", {"total": "number"}),
        "say": answer(
            "{{#start.town#}} {{#start.city#}} {{#code.sum#}} {{#code.total#}} {{#code.error_type#}}"
        ),
    }
    assert messages(report_on(tmp_path, nodes, inputs=[field("city")])) == [
        f"it reads {name}, which the app does not declare." for name in ("start.town", "code.sum")
    ]
