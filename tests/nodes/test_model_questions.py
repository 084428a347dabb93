"""The nodes that ask a model for JSON."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatloom.prompts.reasoning import ReasoningSeparator
from chatloom.testing import ScriptedModel, ToolCall
from tests.apps import answer, llm, load, model, variable
from tests.chat import chatting, once

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer"}, "ok": {"type": "boolean"}},
    "required": ["n"],
}


def scripted(reply, **abilities):
    return ScriptedModel(reply, info=replace(ScriptedModel("").info, **abilities))


def structured(folder):
    node = llm(
        "Count.", "{{#sys.query#}}", structured_output_enabled=True, structured_output={"schema": SCHEMA}
    )
    return load(folder, {"m": node, "say": answer("{{#m.structured_output.n#}}")})


@pytest.mark.parametrize(
    "reply",
    [
        '<think>maybe {"n":1}</think>\n```\n{"n":2}\n```',
        'With {braces} first: {"n": 2,} and more',
        "{'n': 2, 'ok': true",
        '{"n": 2, "code": "```{\\"n\\": 1}```"}',
    ],
)
async def test_structured_output_is_found_and_mended(tmp_path, reply):
    assert (await once(structured(tmp_path), "q", reply)).answer == "2"


@pytest.mark.parametrize(("reply", "fault"), [("no idea", "no JSON"), ('{"n": "two"}', "$.n")])
async def test_structured_output_is_validated(tmp_path, reply, fault):
    assert fault in (await once(structured(tmp_path), "q", reply, "failed")).error


@pytest.mark.parametrize("native", [True, False])
async def test_the_schema_goes_to_the_provider_or_else_into_the_prompt(tmp_path, native):
    async with chatting(structured(tmp_path), scripted('{"n": 1}', json_schema=native)) as chat:
        await chat.ask("q")
    assert chat.model.requests[0].json_schema == (SCHEMA if native else None)
    assert ('"boolean"' in chat.messages[0][1]) != native
    assert [role for role, _ in chat.messages] == ["system", "user"]


@pytest.mark.parametrize(
    ("reply", "has_tools", "shown"),
    [
        (ToolCall("1", "extract_parameters", '{"nights": 2, "city": "Oslo"}'), True, "1 2 Oslo"),
        ('{"nights": 2, "city": "Oslo"}', False, "1 2 Oslo"),
        ('{"nights": "3", "city": 5}', False, "0 3 "),
        ('{"nights": 2}', True, "0 2 "),
    ],
)
async def test_parameters_are_extracted_by_tool_or_by_prompt(tmp_path, reply, has_tools, shown):
    parameters = [{"name": "nights", "type": "number"}, {"name": "city", "type": "string"}]
    node = {
        "type": "parameter-extractor",
        "model": model(),
        "query": ["sys", "query"],
        "parameters": parameters,
    }
    app = load(
        tmp_path, {"get": node, "say": answer("{{#get.__is_success#}} {{#get.nights#}} {{#get.city#}}")}
    )
    async with chatting(app, scripted(reply, tools=has_tools)) as chat:
        assert (await chat.ask("q")).answer == shown
    assert bool(chat.model.requests[0].tools) == has_tools


async def test_a_classifier_with_memory_reads_history_as_text(tmp_path):
    node = {"type": "question-classifier", "model": model(), "query_variable_selector": ["sys", "query"]}
    node |= {"classes": [{"id": "1", "name": "Refunds"}], "memory": {}}
    app = load(tmp_path, {"sort": node, "say": answer("Sorted.")}, [("start", "sort"), ("sort", "say", "1")])
    async with chatting(app, ['{"category_id": 1}', '{"category_id": "1"}', "Refunds"]) as chat:
        await chat.ask("first")
        await chat.ask("second")
        assert "Human: first\nAssistant: Sorted." in chat.messages[0][1]
        assert "no JSON" in (await chat.ask("third", "failed")).error


@given(
    st.lists(st.sampled_from(["<think>", "</think>", "<", "<th", " ", "\n", "a", "思"])), st.integers(1, 9)
)
def test_reasoning_is_separated_alike_however_the_text_is_chunked(pieces, size):
    def split(chunks):
        text, thought = [], []
        splitter = ReasoningSeparator(text.append, thought.append)
        for chunk in chunks:
            splitter.text(chunk)
        splitter.close()
        return "".join(text), "".join(thought)

    whole = "".join(pieces)
    text, thought = split([whole])
    assert split([whole[start : start + size] for start in range(0, len(whole), size)]) == (text, thought)
    assert text == text.lstrip()


@pytest.mark.parametrize("kind", ["question-classifier", "parameter-extractor"])
async def test_a_missing_value_does_not_fail_a_question(tmp_path, kind):
    node = {"type": kind, "model": model(), "instruction": "See {{#start.gone#}}."}
    node |= {"query_variable_selector": ["start", "gone"], "query": ["start", "gone"]}
    node |= {"classes": [{"id": "source", "name": "About {{#start.gone#}}"}]}
    assert (await once(load(tmp_path, {"ask": node, "say": answer("On.")}), "q", "{}")).answer == "On."


async def test_a_number_that_json_lacks_is_null(tmp_path):
    result = await once(structured(tmp_path), "q", '{"n": 1, "score": NaN, "far": 1e999}')
    assert result.nodes[1].outputs["structured_output"] == {"n": 1, "score": None, "far": None}


async def test_an_environment_variable_can_name_the_model(tmp_path):
    shared = {"provider": "deepseek", "name": "deepseek-chat", "completion_params": {"temperature": 0.1}}
    nodes = {"m": llm("s", model=model(temperature=0.9), model_selector=["env", "writer"])}
    app = load(tmp_path, nodes, environment=[variable("writer", "llm", shared)])
    async with chatting(app) as chat:
        await chat.ask("q")
    assert chat.model.requests[0].parameters == {"temperature": 0.1}
    assert app.plan.nodes["m"].prompt.model.name == "deepseek-chat"
    assert "env.writer" in (await once(load(tmp_path, nodes), "q", status="failed")).error


async def test_a_completion_prompt_with_memory_and_no_place_for_the_query_begins_with_it(tmp_path):
    node = llm(memory={"role_prefix": {"user": "Q", "assistant": "A"}}, prompt_template={"text": "Be brief."})
    async with chatting(load(tmp_path, {"m": node, "say": answer("{{#m.text#}}")})) as chat:
        await chat.ask("one")
        await chat.ask("two")
    assert chat.prompt == "two\nQ: one\nA: Noted.\nBe brief."
