"""A value reaches the model as its app meant it to, whatever nodes it passed on the way."""

import re

import pytest

from chatloom import App, ModelError
from chatloom.runtime.host import Host
from chatloom.runtime.runtime import upload
from chatloom.services import Overrides
from chatloom.testing import ModelInfo, ScriptedModel
from tests.apps import (
    answer,
    assign,
    code,
    end,
    field,
    first_of,
    http,
    llm,
    load,
    model,
    path_of,
    retrieval,
    template,
    variable,
    when,
    write,
)
from tests.chat import chatting, documents
from tests.prompts.shop import CATALOGUE, POLICIES, order
from tests.site import LOOPBACK, serving

SAY = {"say": answer("{{#m.text#}}")}
CLAUSES = "\n".join(f"Clause {n} concerns delivery route {n * 7}." for n in range(150))


def reading(reference):
    return {"type": "document-extractor", "variable_selector": path_of(reference)}


def each(reference, inner, output):
    """An iteration of one node."""
    outer = {"type": "iteration", "iterator_selector": path_of(reference), "start_node_id": "inner"}
    return {"each": outer | {"output_selector": ["inner", output]}, "inner": inner | {"iteration_id": "each"}}


@pytest.mark.parametrize("budget", [None, 300])
@pytest.mark.parametrize("through", ["aggregator", "template"])
async def test_a_later_assignment_does_not_change_what_a_node_gave(tmp_path, through, budget):
    joined = template("{{ last }}\n{{ found }}", last="conversation.last", found="find.result")
    nodes = {
        "find": retrieval(),
        "join": joined if through == "template" else first_of("conversation.last", "find.result"),
        "keep": assign("conversation.last", "over-write", "sys.query"),
        "m": llm("Before: {{#join.output#}}", memory=True),
    }
    app = load(tmp_path, nodes | SAY, variables=[variable("last", "string", "nothing yet")])
    async with chatting(app, knowledge=documents(tmp_path, **CATALOGUE), budget=budget) as chat:
        await chat.ask("Tell me about the Alder")
    assert chat.messages[0][1].startswith("Before: nothing yet")


@pytest.mark.parametrize("source", ["{{ found[0].content }}", "{{ (found | first).content }}"])
async def test_a_passage_that_a_template_picks_by_place_stays_whole(tmp_path, source):
    nodes = {"find": retrieval(top_k=6), "best": template(source, found="find.result")}
    app = load(tmp_path, nodes | {"m": llm("{{#best.output#}}", memory=True)} | SAY)
    async with chatting(app, knowledge=documents(tmp_path, **POLICIES), budget=400) as chat:
        result = await chat.ask("订单的申请要几天？")
    assert chat.messages[0][1] == result.nodes[2].outputs["output"]


async def test_passages_that_an_iteration_gathers_are_evidence(tmp_path):
    nodes = each("conversation.topics", retrieval(query="each.item"), "result")
    nodes["m"] = llm("{{#context#}}", memory=True, context="each.output")
    topics = variable("topics", "array[string]", ["退货申请", "发票申请", "保修申请"])
    edges = [("start", "each"), ("each", "m"), ("m", "say")]
    app = load(tmp_path, nodes | SAY, edges, variables=[topics])
    async with chatting(app, knowledge=documents(tmp_path, **POLICIES), budget=300) as chat:
        result = await chat.ask("企业客户办理发票的热线分机号是多少？")
    assert chat.tokens <= 300
    assert chat.prompt.count("8102") == 1
    assert result.citations


@pytest.mark.parametrize("way", ["iteration", "pause"])
async def test_a_document_is_carried_from_an_iteration_or_past_a_pause(tmp_path, way):
    (tmp_path / "contract.txt").write_text(CLAUSES)
    if way == "iteration":
        nodes = each("sys.files", reading("each.item"), "text")
        edges, text = [("start", "each"), ("each", "m")], "each.output"
    else:
        nodes = {"read": reading("sys.files"), "ok": {"type": "human-input", "user_actions": [{"id": "go"}]}}
        edges, text = [("start", "read"), ("read", "ok"), ("ok", "m", "go")], "read.text"
    nodes["m"] = llm("{{#context#}}", memory=True, context=text)
    app = load(tmp_path, nodes | SAY, [*edges, ("m", "say")])

    async def ask(query, **more):
        result = await chat.ask(query, "paused" if way == "pause" else "succeeded", **more)
        for form in result.forms:
            await chat.runtime.submit(app, form.token, "go")

    async with chatting(app, budget=300) as chat:
        await ask("Translate this", files=[tmp_path / "contract.txt"])
        assert CLAUSES in chat.prompt
        await ask("Which clause concerns route 630?")
    assert "Clause 90 " in chat.prompt
    assert chat.tokens <= 300


async def test_a_document_is_still_whole_when_its_failed_turn_is_sent_again(tmp_path):
    (tmp_path / "contract.txt").write_text(CLAUSES)
    nodes = {"read": reading("start.paper"), "m": llm("{{#read.text#}}", memory=True)}
    app = load(tmp_path, nodes | SAY, inputs=[field("paper", "file")])
    model, conversation_id = ScriptedModel([ModelError("down"), "Done."]), None
    async with Host(None, Overrides(model, 300)) as host:
        inputs = await upload(host, app, "default", {"paper": tmp_path / "contract.txt"})
        for _ in range(3):
            run = await host.start(app, query="Translate it", inputs=inputs, conversation_id=conversation_id)
            conversation_id = (await run.finished()).conversation_id
    assert [CLAUSES in request.messages[0].text for request in model.requests] == [True, True, False]


async def test_evidence_is_also_selected_for_a_query_that_the_app_rewrote(tmp_path):
    nodes = {"zh": llm("Translate.", "{{#sys.query#}}"), "find": retrieval(top_k=8, query="zh.text")}
    nodes["m"] = llm("{{#context#}}", memory=True, context="find.result")
    model = {"Translate.": "企业客户办理发票的热线分机号是多少？", "": "Noted."}
    shop = documents(tmp_path, **POLICIES)
    async with chatting(load(tmp_path, nodes | SAY), model, knowledge=shop, budget=120) as chat:
        await chat.ask("Which extension do firms ring about invoices?")
    assert "8102" in chat.prompt


async def test_passages_kept_in_a_variable_are_still_cited_under_a_budget(tmp_path):
    nodes = {"find": retrieval(top_k=1), "keep": assign("conversation.seen", "extend", "find.result")}
    nodes["m"] = llm("{{#context#}}", memory=True, context="conversation.seen")
    app = load(tmp_path, nodes | SAY, variables=[variable("seen", "array[object]", [])])
    async with chatting(app, knowledge=documents(tmp_path, **CATALOGUE), budget=300) as chat:
        await chat.ask("Tell me about the Alder")
        result = await chat.ask("Tell me about the Birch")
    assert [citation["document_name"] for citation in result.citations] == ["alder.md", "birch.md"]


async def test_a_retrieval_that_an_aggregator_passed_over_is_not_cited(tmp_path):
    nodes = {"a": retrieval(top_k=1), "b": retrieval(top_k=1, query="conversation.usual")}
    nodes |= {"join": first_of("a.result", "b.result"), "m": llm("{{#context#}}", context="join.output")}
    app = load(tmp_path, nodes | SAY, variables=[variable("usual", "string", "refund")])
    async with chatting(app, knowledge=documents(tmp_path, **CATALOGUE)) as chat:
        result = await chat.ask("Tell me about the Alder")
    assert [citation["document_name"] for citation in result.citations] == ["alder.md"]


async def test_codes_output_is_cut_only_in_the_context_slot(tmp_path):
    nodes = {"c": code(f"def main():\n    return {{'text': {CLAUSES!r}}}", {"text": "string"})}
    nodes["m"] = llm("{{#context#}}", "{{#c.text#}}", memory=True, context="c.text")
    async with chatting(load(tmp_path, nodes | SAY), budget=300) as chat:
        await chat.ask("Which clause concerns route 630?")
    (_, context), (_, own), _ = chat.messages
    assert len(context) < len(own) == len(CLAUSES)


async def test_earlier_pictures_that_fill_the_window_do_not_lift_the_budget(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    info = ModelInfo("scripted", "small", 4000, accepts=frozenset({"image"}))
    app = load(tmp_path, {"m": llm("Help.", memory=True, vision={"enabled": True})} | SAY)
    async with chatting(app, ScriptedModel("It is a long story. " * 40, info=info), budget=600) as chat:
        for number in range(5):
            result = await chat.ask(f"Look at pair {number}", files=[tmp_path / "a.png"] * 2)
    assert result.nodes[1].calls[0]["mode"] == "overflow"
    assert chat.tokens <= 600


async def test_the_text_to_extract_from_is_neither_cut_nor_carried(tmp_path):
    async with serving(lambda seen: order(seen.query["id"])) as site:
        extractor = {"type": "parameter-extractor", "model": model(), "query": ["look", "body"], "memory": {}}
        nodes = {
            "look": http(site.url, params="id: {{#sys.query#}}"),
            "get": extractor,
            "say": answer("Done."),
        }
        async with chatting(load(tmp_path, nodes, config=LOOPBACK | {"budget": 300}), "{}") as chat:
            await chat.ask("A-11")
            result = await chat.ask("B-22")
    assert chat.messages[-1][1] == f"<text>\n{result.nodes[1].outputs['body']}\n</text>"


async def test_a_round_gets_its_own_result_and_none_of_an_earlier_turn(tmp_path):
    async with serving(lambda seen: {"tracking_no": f"ZX-{seen.query['id']}"}) as site:
        nodes = each("start.data.ids", http(site.url, params="id: {{#each.item#}}"), "body")
        nodes["m"] = llm("One line on this order: {{#inner.body#}}", memory=True, iteration_id="each")
        app = load(
            tmp_path, nodes | {"say": answer("Done.")}, [("start", "each"), ("each", "say"), ("inner", "m")],
            config=LOOPBACK | {"budget": 600}, inputs=[field("data", "json_object")],
        )  # fmt: skip
        async with chatting(app) as chat:
            await chat.ask("Report on my orders", inputs={"data": {"ids": [11, 22]}})
            await chat.ask("And these orders", inputs={"data": {"ids": [33]}})
    assert re.findall(r"ZX-\d+", chat.prompt) == ["ZX-33"]


RULES = "Keep to the style guide, and be polite to each customer. " * 40


@pytest.mark.parametrize("way", ["template", "chat app"])
async def test_text_that_comes_only_with_evidence_does_not_push_it_out(tmp_path, way):
    if way == "template":
        source = "{% if found %}" + RULES + "{{ found }}{% else %}Nothing was found.{% endif %}"
        nodes = {"find": retrieval(), "join": template(source, found="find.result")}
        app = load(tmp_path, nodes | {"m": llm("{{#join.output#}}", memory=True)} | SAY)
    else:
        bases = {"datasets": {"datasets": [{"dataset": {"enabled": True, "id": "opaque-id"}}]}}
        config = {"model": model(), "pre_prompt": RULES, "dataset_configs": bases}
        app = App.load(write(tmp_path, {"kind": "app", "app": {"mode": "chat"}, "model_config": config}))
    async with chatting(app, knowledge=documents(tmp_path, **CATALOGUE), budget=200) as chat:
        result = await chat.ask("What does the Birch kettle weigh?")
    assert RULES in chat.prompt + " "
    assert "1,400 g" in chat.prompt
    assert "floor of 50" in result.warnings[0]


async def test_what_code_made_of_a_retrieval_is_selected_for_its_query(tmp_path):
    join = "def main(found):\n    return {'text': '\\n'.join(item['content'] for item in found)}"
    nodes = {
        "find": retrieval(query="start.question"),
        "join": code(join, {"text": "string"}, found="find.result"),
        "m": llm("Answer {{#start.question#}} from: {{#context#}}", context="join.text"),
        "end": end(text="m.text"),
    }
    app = load(tmp_path, nodes, mode="workflow", inputs=[field("question")])
    async with chatting(app, knowledge=documents(tmp_path, **POLICIES), budget=120) as chat:
        result = await chat.ask(inputs={"question": "企业客户保修的热线分机号"})
    assert "8103" in chat.prompt
    assert result.nodes[3].calls[0]["searched"] == "企业客户保修的热线分机号"


@pytest.mark.parametrize("skipped", [False, True])
@pytest.mark.parametrize(
    "listing", ["{% for one in texts %}<doc>{{ one }}</doc>{% endfor %}", "{{ texts | join }}"]
)
async def test_documents_that_a_template_lists_are_carried(tmp_path, listing, skipped):
    (tmp_path / "contract.txt").write_text(CLAUSES)
    nodes = {"test": when("sys.files" if skipped else "sys.query", "not empty"), "read": reading("sys.files")}
    nodes["join"] = template("{% if texts %}" + listing + "{% endif %}", texts="read.text")
    nodes["m"] = llm("{{#join.output#}}", memory=True)
    edges = [("start", "test"), ("test", "read", "true"), ("test", "join", "false"), ("read", "join")]
    app = load(tmp_path, nodes | SAY, [*edges, ("join", "m"), ("m", "say")])
    async with chatting(app, budget=200) as chat:
        await chat.ask("Translate this", files=[tmp_path / "contract.txt"])
        assert CLAUSES in chat.prompt
        await chat.ask("Which clause is about route 630?")
    assert "Clause 90 concerns delivery route 630." in chat.prompt
    assert chat.tokens <= 200


def taking_files(window=100_000, reply="Noted."):
    accepts = frozenset({"image", "document"})
    return ScriptedModel(reply, info=ModelInfo("scripted", "seeing", window, accepts=accepts))


def attached(chat):
    return [file.name for message in chat.model.requests[-1].messages for file in message.attachments]


@pytest.mark.parametrize(
    ("budget", "window", "sent"), [(200, 100_000, []), (None, 100_000, ["contract.txt"]), (None, 1400, [])]
)
async def test_a_document_is_not_sent_again_past_the_budget_or_the_window(tmp_path, budget, window, sent):
    (tmp_path / "contract.txt").write_text(CLAUSES)
    app = load(tmp_path, {"read": reading("sys.files"), "m": llm("{{#read.text#}}", memory=True)} | SAY)
    async with chatting(app, taking_files(window), budget=budget) as chat:
        await chat.ask("Translate this", files=[tmp_path / "contract.txt"])
        await chat.ask("Which clause is about route 630?")
    assert attached(chat) == sent


async def test_the_latest_file_outlives_its_turn_and_older_ones_are_named(tmp_path):
    app = load(tmp_path, {"m": llm("Help.", memory=True, vision={"enabled": True})} | SAY)
    async with chatting(app, taking_files(reply="It is a long story. " * 10), budget=200) as chat:
        for name in ("old.png", "new.png"):
            (tmp_path / name).write_bytes(b"\x89PNG" + name.encode())
            await chat.ask("Look" + " at this" * 40, files=[tmp_path / name])
        for query in ("Who painted it?", "In which year?", "On canvas?", "Which colour is the boat?"):
            result = await chat.ask(query)
    assert "Look" not in chat.prompt
    assert attached(chat) == ["new.png"]
    assert [note.split(",")[0] for note in result.nodes[1].calls[0]["notes"]] == ["old.png"]


@pytest.mark.parametrize(("marker", "is_cut"), [("保修", True), ("被驳回", False)])
async def test_a_template_that_splits_passages_is_left_whole_only_if_it_must_be(tmp_path, marker, is_cut):
    source = (
        "{% for one in found %}{{ one.content }}{{ one.content.split('MARK')[1].strip()[:1] }}{% endfor %}"
    )
    nodes = {
        "find": retrieval(top_k=1),
        "join": template(source.replace("MARK", marker), found="find.result"),
    }
    app = load(tmp_path, nodes | {"m": llm("{{#join.output#}}", memory=True)} | SAY)
    async with chatting(app, knowledge=documents(tmp_path, **POLICIES), budget=100) as chat:
        result = await chat.ask("企业客户保修的热线分机号")
    assert "8103" in chat.prompt
    assert (chat.tokens <= 100) == is_cut
    assert ["left whole" in warning for warning in result.warnings] == ([] if is_cut else [True])
