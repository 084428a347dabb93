"""Evidence across turns, under a budget."""

import json

import pytest

from tests.apps import answer, first_of, http, llm, load, retrieval, template, when
from tests.chat import chatting, documents
from tests.models.mock import MockProvider, Refusal
from tests.prompts.shop import CATALOGUE, order, support
from tests.site import LOOPBACK, serving

SAY = {"say": answer("{{#m.text#}}")}


@pytest.fixture
def shop(tmp_path):
    return {"knowledge": documents(tmp_path, **CATALOGUE), "budget": 300}


async def test_a_comparison_holds_both_sides_after_a_restart_and_an_edit(tmp_path, shop, database_location):
    async with chatting(support(tmp_path), database=database_location, **shop) as chat:
        first = await chat.ask("Tell me about the Alder")
        second = await chat.ask("Tell me about the Birch")
    async with chatting(support(tmp_path, title="Renamed"), database=database_location, **shop) as later:
        later.id = chat.id
        third = await later.ask("Which of the two is larger?")
    assert later.prompt.count("holds 1.2 l") == later.prompt.count("holds 1.7 l") == 1
    numbers = {c["document_name"]: c["position"] for c in (*first.citations, *second.citations)}
    assert {c["document_name"]: c["position"] for c in third.citations if c["carried"]} == numbers
    assert all(citation["content"] in later.prompt for citation in third.citations)


async def test_with_no_budget_earlier_evidence_is_lost_as_on_dify(tmp_path, shop):
    async with chatting(support(tmp_path), knowledge=shop["knowledge"]) as chat:
        await chat.ask("Tell me about the Alder")
        result = await chat.ask("Tell me about the Birch")
    assert "1.2 l" not in chat.prompt
    assert [citation["document_name"] for citation in result.citations] == ["birch.md"]


async def test_a_short_follow_up_keeps_its_subject(tmp_path, shop):
    async with chatting(support(tmp_path), **shop) as chat:
        await chat.ask("Tell me about the Alder kettle")
        await chat.ask("And the price?")
    assert "$39" in chat.prompt


async def test_a_rewritten_query_retrieves_for_the_subject(tmp_path, shop):
    async with chatting(support(tmp_path, {"rewrite_query": True}), **shop) as chat:
        await chat.ask("Tell me about the Alder kettle")
        result = await chat.ask("And its price?")
    assert result.nodes[1].outputs["result"][0]["title"] == "alder.md"
    assert chat.messages[-1] == ("user", "And its price?")


async def test_carrying_can_be_turned_off(tmp_path, shop):
    async with chatting(support(tmp_path, {"context": {"carry": False}}), "An answer.", **shop) as chat:
        await chat.ask("Tell me about the Alder")
        await chat.ask("How does the Birch compare with it?")
    assert "1.2 l" not in chat.prompt
    assert chat.messages[1:3] == [("user", "Tell me about the Alder"), ("assistant", "An answer.")]


async def test_evidence_is_not_carried_into_a_node_without_memory(tmp_path, shop):
    nodes = {"find": retrieval(top_k=1), "m": llm("{{#context#}}", "{{#sys.query#}}", context="find.result")}
    async with chatting(load(tmp_path, nodes | SAY), **shop) as chat:
        await chat.ask("Tell me about the Alder")
        await chat.ask("How does the Birch compare with it?")
    assert "1.7 l" in chat.prompt
    assert "Alder" not in chat.prompt


async def test_a_deleted_document_stops_being_carried(tmp_path, shop, database_location):
    async with chatting(support(tmp_path), database=database_location, **shop) as chat:
        await chat.ask("Tell me about the Alder")
        await chat.ask("Tell me about the Birch")
    (shop["knowledge"] / "alder.md").unlink()
    async with chatting(support(tmp_path), database=database_location, **shop) as later:
        later.id = chat.id
        await later.ask("Which of the two is larger?")
    assert "1.7 l" in later.prompt
    assert "1.2 l" not in later.prompt


@pytest.mark.parametrize("through", ["aggregator", "template", "context"])
async def test_a_result_is_carried_when_its_node_is_skipped(tmp_path, through):
    async with serving(lambda seen: order(seen.query["id"])) as site:
        nodes = {
            "test": when("sys.query", "start with", "A"),
            "look": http(site.url, params="id: {{#sys.query#}}"),
        }
        nodes["none"] = template("No look-up.")
        nodes["join"] = {
            "aggregator": first_of("look.body", "none.output"),
            "template": template("{% if body %}Order: {{ body }}{% endif %}", body="look.body"),
            "context": template(""),
        }[through]
        wired = {"context": "look.body"} if through == "context" else {}
        nodes["m"] = llm("Help. {{#join.output#}}{{#context#}}", memory=True, **wired)
        edges = [("start", "test"), ("test", "look", "true"), ("test", "none", "false"), ("look", "join")]
        edges += [("none", "join"), ("join", "m"), ("m", "say")]
        async with chatting(load(tmp_path, nodes | SAY, edges, config=LOOPBACK), budget=250) as chat:
            await chat.ask("A1041")
            await chat.ask("A1042")
            await chat.ask("What was the tracking number of order A1041?")
    assert len(site.received) == 2
    assert "ZX-41" in chat.prompt
    assert chat.tokens <= 250


@pytest.mark.parametrize("skipped", [False, True])
async def test_a_document_is_whole_on_its_turn_and_searched_on_the_next(tmp_path, skipped):
    clauses = [f"Clause {n} concerns delivery route {n * 7}." for n in range(150)]
    clauses[90] = "The penalty for late payment is 4 percent."
    (tmp_path / "contract.txt").write_text("\n".join(clauses))
    nodes = {"test": when("sys.files" if skipped else "sys.query", "not empty")}
    nodes["read"] = {"type": "document-extractor", "variable_selector": ["sys", "files"]}
    nodes["m"] = llm("Files: {{#context#}}", memory=True, context="read.text")
    edges = [("start", "test"), ("test", "read", "true"), ("test", "m", "false"), ("read", "m"), ("m", "say")]
    async with chatting(load(tmp_path, nodes | SAY, edges), budget=200) as chat:
        await chat.ask("Translate this", files=[tmp_path / "contract.txt"])
        assert all(clause in chat.prompt for clause in clauses)
        await chat.ask("What is the penalty for paying late?")
    assert clauses[90] in chat.prompt
    assert chat.tokens <= 200


async def test_citations_in_the_answer_stay_out_of_history(tmp_path, shop):
    async with chatting(support(tmp_path, {"citations_in_answer": True}), "It is small.", **shop) as chat:
        result = await chat.ask("Tell me about the Alder")
        await chat.ask("Tell me about the Birch")
    said, _, block = result.answer.partition("\n\n<CONTEXT>")
    (cited,) = json.loads(block.removesuffix("</CONTEXT>"))
    assert (cited["position"], cited["title"], "1.2 l" in cited["content"]) == (1, "alder.md", True)
    assert chat.messages[2] == ("assistant", said) == ("assistant", "It is small.")


async def test_evidence_that_an_app_echoes_moves_out_of_history(tmp_path, shop):
    nodes = {"find": retrieval(top_k=1), "text": template("{{ found[0].content }}", found="find.result")}
    nodes["m"] = llm("{{#context#}}", memory=True, context="find.result")
    nodes["say"] = answer("<SOURCES>{{#text.output#}}</SOURCES>{{#m.text#}}")
    async with chatting(
        load(tmp_path, nodes, config={"context": {"echoed_tags": ["SOURCES"]}}), **shop
    ) as chat:
        await chat.ask("Tell me about the Alder")
        await chat.ask("Does the Birch hold more than the Alder?")
    assert chat.messages[2] == ("assistant", "Noted.")
    assert chat.prompt.count("1.2 l") == 1


async def test_a_scorer_that_is_down_fails_no_turn(tmp_path, shop, monkeypatch):
    async with MockProvider(Refusal(400, "No such model.")) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "anything")
        async with chatting(support(tmp_path, {"scorer": "openai:embedder"}), **shop) as chat:
            result = await chat.ask("Tell me about the Alder")
    assert "1.2 l" in chat.prompt
    assert "No such model." in result.warnings[0]


@pytest.mark.parametrize("through_template", ["after", "before"])
async def test_evidence_is_carried_across_branches_that_a_template_renders(tmp_path, shop, through_template):
    listing = "{% for p in found %}{{ p.content }}\n{% endfor %}"
    nodes = {"if": when("sys.query", "contains", "Alder"), "a": retrieval(top_k=1), "b": retrieval(top_k=1)}
    edges = [("start", "if"), ("if", "a", "true"), ("if", "b", "false"), ("m", "say")]
    if through_template == "after":
        nodes |= {"any": first_of("a.result", "b.result"), "text": template(listing, found="any.output")}
        edges += [("a", "any"), ("b", "any"), ("any", "text"), ("text", "m")]
    else:
        nodes |= {f"list_{name}": template(listing, found=f"{name}.result") for name in "ab"}
        nodes["text"] = first_of("list_a.output", "list_b.output")
        edges += [("a", "list_a"), ("b", "list_b"), ("list_a", "text"), ("list_b", "text"), ("text", "m")]
    nodes |= {"m": llm("{{#text.output#}}", memory=True), **SAY}
    async with chatting(load(tmp_path, nodes, edges), **shop) as chat:
        await chat.ask("Tell me about the Alder")
        await chat.ask("Does the Birch weigh more?")
    assert (chat.prompt.count("weighs 900 g"), chat.prompt.count("weighs 1,400 g")) == (1, 1)


@pytest.mark.parametrize("meant", ["Alder", "Birch"])
async def test_a_scorer_chooses_the_evidence_that_is_nearest_in_meaning(tmp_path, monkeypatch, meant):
    query = "Which kettle suits me?"
    monkeypatch.setattr(
        "tests.models.mock.vector", lambda text: [1, 0] if text == query or meant in text else [0, 1]
    )
    nodes = {"find": retrieval(top_k=2), "m": llm("{{#context#}}", memory=True, context="find.result")}
    pages = {name: f"The {name} kettle " + "is polished and " * 15 + "boxed." for name in ("Alder", "Birch")}
    async with MockProvider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "anything")
        app = load(tmp_path, nodes | SAY, config={"scorer": "openai:embedder"})
        async with chatting(app, budget=100, knowledge=documents(tmp_path, **pages)) as chat:
            await chat.ask(query)
    assert [name for name, text in pages.items() if text in chat.prompt] == [meant]
