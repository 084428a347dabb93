"""What a node shows a model counts for its turn, whatever happens to the node or the run afterwards."""

import pytest

from chatloom import ModelError
from chatloom.testing import ScriptedModel
from tests.apps import answer, assign, llm, load, retrieval, template, variable
from tests.chat import chatting, documents
from tests.prompts.shop import CATALOGUE

FORM = {"type": "human-input", "user_actions": [{"id": "go"}]}


def reader(context="find.result", **more):
    return llm("{{#context#}}", memory=True, context=context, **more)


def cited(result):
    return [(entry["position"], entry["document_name"]) for entry in result.citations]


async def test_a_retry_cites_each_passage_once(tmp_path):
    retry = {"retry_config": {"retry_enabled": True, "max_retries": 2}}
    app = load(tmp_path, {"find": retrieval(), "m": reader(**retry), "say": answer("{{#m.text#}}")})
    results = []
    for script in ("Fine.", [ModelError("busy"), "Fine."]):
        async with chatting(app, script, knowledge=documents(tmp_path, **CATALOGUE), budget=600) as chat:
            results.append(await chat.ask("Tell me about the Alder"))
    assert len(chat.model.requests) == 2
    assert cited(results[0])
    assert cited(results[1]) == cited(results[0])


async def test_a_reply_that_breaks_off_keeps_its_citations(tmp_path):
    app = load(tmp_path, {"find": retrieval(), "m": reader(), "say": answer("{{#m.text#}}")})
    script = ("It is", ModelError("gone"))
    async with chatting(app, script, knowledge=documents(tmp_path, **CATALOGUE), budget=600) as chat:
        result = await chat.ask("Tell me about the Alder", "failed")
    assert result.answer == "It is"
    assert "Alder" in result.citations[0]["content"]


async def test_parallel_branches_never_share_a_citation_number(tmp_path):
    nodes = {
        "other": template("Zebra"),
        "find": retrieval(),
        "find_other": retrieval(query="other.output"),
        "a": reader(),
        "b": reader("find_other.result"),
        "say": answer("{{#a.text#}}{{#b.text#}}"),
    }
    edges = [("start", "find"), ("find", "a"), ("a", "say")]
    edges += [("start", "other"), ("other", "find_other"), ("find_other", "b"), ("b", "say")]
    knowledge = documents(tmp_path, yak="A yak is hairy.", zebra="A zebra is striped.")
    slow = ScriptedModel("Noted.", delay=0.05)
    async with chatting(load(tmp_path, nodes, edges), slow, knowledge=knowledge, budget=600) as chat:
        result = await chat.ask("Yak")
    assert sorted(position for position, _ in cited(result)) == [1, 2]


@pytest.mark.parametrize("in_iteration", [False, True])
async def test_a_pause_changes_no_prompt(tmp_path, in_iteration):
    """The prompt needs the retrieval's query, and the variable as the template read it."""

    async def call(*, pauses):
        nodes = {
            "topic": template("Alder"),
            "find": retrieval(query="topic.output"),
            "join": template("{{ last }}\n{{ found }}", last="conversation.last", found="find.result"),
            "keep": assign("conversation.last", "over-write", "sys.query"),
            "ok": FORM if pauses else template("-"),
            "m": llm("Before: {{#join.output#}}", memory=True),
        }
        edges = [("topic", "find"), ("find", "join"), ("join", "keep"), ("keep", "ok")]
        edges += [("ok", "m", "go" if pauses else "source")]
        if in_iteration:
            nodes = {name: node | {"iteration_id": "each"} for name, node in nodes.items()}
            each = {"iterator_selector": ["conversation", "items"], "start_node_id": "topic"}
            nodes["each"] = each | {"type": "iteration", "output_selector": ["m", "text"]}
        edges += [("start", "each" if in_iteration else "topic")]
        variables = [variable("last", "string", "nothing yet"), variable("items", "array[number]", [1])]
        app = load(tmp_path, nodes, edges, variables=variables)
        knowledge = documents(tmp_path, **CATALOGUE)
        async with chatting(app, database=tmp_path / "store.db", knowledge=knowledge, budget=300) as chat:
            result = await chat.ask("And that one?", "paused" if pauses else "succeeded")
            for form in result.forms:
                result = await chat.runtime.submit(app, form.token, "go")
        (made,) = (call for node in result.nodes for call in node.calls)
        return made["searched"], chat.prompt

    searched, prompt = await call(pauses=True)
    assert searched == "Alder"
    assert prompt.startswith("Before: nothing yet")
    assert prompt == (await call(pauses=False))[1]
