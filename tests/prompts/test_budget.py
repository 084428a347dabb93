"""What a budget may cut, and what it must leave alone."""

import asyncio
import random

import pytest

from chatloom import App, ModelError
from chatloom.testing import ScriptedModel
from tests.apps import answer, bindings, code, field, http, llm, load, retrieval, template, variable
from tests.chat import chatting, documents
from tests.conformance.cases import CASES, load_case, reply_to
from tests.prompts.shop import CATALOGUE, POLICIES, order, support
from tests.site import LOOPBACK, serving

SAY = {"say": answer("{{#m.text#}}")}
RULES = "你是商城客服。只根据下面的资料和订单回答，不要编造；语气礼貌，不超过三句话。"
JOINED = (
    RULES + "\n资料：\n{% for p in found %}{{ loop.index }}. {{ p.content }}\n{% endfor %}"
    "订单：{{ order }}\n请回答。"
)
LONG = " ".join(f"Rule {n} says that shelf {n * 3} is blue." for n in range(200))


def spans_tile(call):
    for message in call["messages"]:
        edges = [0, *(span["end"] for span in message["spans"])]
        assert [span["start"] for span in message["spans"]] == edges[:-1]
        assert edges[-1] == len(message["text"])


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("scenario")])
async def test_a_budget_leaves_hand_made_fixes_as_they_are(tmp_path, name):
    case, path = load_case(name, tmp_path)
    model = ScriptedModel(lambda request: reply_to(turn, "\n".join(m.text for m in request.messages)))
    async with chatting(App.load(path), model, budget=600) as chat:
        for turn in case["turns"]:
            model.requests.clear()
            assert (await chat.ask(turn["query"])).answer == turn["expect"]["answer"]
            sent = [
                [{"role": m.role, "text": m.text} for m in request.messages] for request in model.requests
            ]
            if "prompts" in turn["expect"]:
                assert sent == turn["expect"]["prompts"]
            else:  # the summariser, which must see every turn
                assert max(map(len, sent)) == 12


@pytest.mark.parametrize("jinja_message", [False, True])
async def test_passages_and_an_order_joined_in_a_template_shrink_to_the_budget(tmp_path, jinja_message):
    async with serving(lambda seen: order("A1041")) as site:
        nodes = {"find": retrieval(top_k=10), "look": http(site.url)}
        if jinja_message:
            message = {"role": "system", "edition_type": "jinja2", "jinja2_text": JOINED}
            variables = {"jinja2_variables": bindings(found="find.result", order="look.body")}
            nodes["m"] = llm(memory=True, prompt_template=[message], prompt_config=variables)
        else:
            nodes["join"] = template(JOINED, found="find.result", order="look.body")
            nodes["m"] = llm("{{#join.output#}}", memory=True)
        app = load(tmp_path, nodes | SAY, config=LOOPBACK)
        async with chatting(app, budget=600, knowledge=documents(tmp_path, **POLICIES)) as chat:
            result = await chat.ask("我的订单运单号是多少？退货申请要在几天内提交？")
    (call,) = result.nodes[-2].calls
    assert chat.tokens <= call["tokens"] <= 600 < 2500 < call["faithful_tokens"]
    assert chat.prompt.startswith(f"{RULES}\n资料：\n1. ")
    assert chat.messages[0][1].endswith("\n请回答。")
    assert all(fact in chat.prompt for fact in ("退货申请须在签收后7天内提交", "ZX-41", "A1041"))
    assert {span["origin"] for span in call["messages"][0]["spans"]} == {"template", "evidence", "data"}
    spans_tile(call)


@pytest.mark.parametrize("seed", range(8))
async def test_no_request_is_over_its_budget(tmp_path, seed):
    dice = random.Random(seed)
    budget = dice.randint(150, 900)
    source = dice.choice(
        ["{{ found }}", "{% for p in found %}<doc {{ p.metadata }}>{{ p.content }}</doc>{% endfor %}"]
    )
    nodes = {"find": retrieval(top_k=6), "join": template(source, found="find.result")}
    nodes["m"] = llm(dice.choice(["{{#join.output#}}", "{{#context#}}"]), memory=True, context="find.result")
    config = {"context": {"evidence_last": dice.random() < 0.5, "citations": dice.random() < 0.5}}
    knowledge = documents(tmp_path, **POLICIES, **CATALOGUE)
    model = ScriptedModel(lambda request: LONG[: dice.randint(1, 2000)], chunk_size=500)
    async with chatting(
        load(tmp_path, nodes | SAY, config=config), model, budget=budget, knowledge=knowledge
    ) as chat:
        for _ in range(8):
            query = dice.choice(
                ["退货要几天？", "发票呢？", "Alder kettle price?", "Compare them", "保修和运费"]
            )
            (call,) = (await chat.ask(query)).nodes[-2].calls
            assert chat.tokens <= call["tokens"] <= budget
            assert [message["text"] for message in call["messages"]] == [text for _, text in chat.messages]
            assert chat.messages[-1][1].endswith(query)
            spans_tile(call)


@pytest.mark.parametrize("source", ["start.text", "conversation.text", "env.text", "first.text"])
async def test_fixed_values_are_never_cut_even_in_the_context_slot(tmp_path, source):
    nodes = {"first": llm("write"), "m": llm("{{#context#}}", memory=True, context=source)} | SAY
    declared = [variable("text", "string", LONG)]
    app = load(tmp_path, nodes, inputs=[field("text")], variables=declared, environment=declared)
    async with chatting(app, {"write": LONG, "": "Blue."}, budget=100) as chat:
        first = await chat.ask("Shelf 9?", inputs={"text": LONG})
        second = await chat.ask("Sure?", inputs={"text": LONG})
    assert chat.messages == [
        ("system", LONG),
        ("user", "Shelf 9?"),
        ("assistant", "Blue."),
        ("user", "Sure?"),
    ]
    assert "no effect" in first.warnings[0]
    assert "floor of 25" in second.warnings[0]


@pytest.mark.parametrize(
    ("memory", "slot", "config", "is_cut"),
    [
        (True, "{{#context#}}", {}, True),
        (False, "{{#context#}}", {}, False),
        (True, "{{#make.text#}}", {}, False),
        (False, "{{#make.text#}}", {"origins": {"make.text": "evidence"}}, True),
        (True, "{{#context#}}", {"origins": {"make.text": "fixed"}}, False),
        (True, "{{#context#}}", {"nodes": {"m": {"faithful": True}}}, False),
    ],
)
async def test_when_codes_output_is_evidence(tmp_path, memory, slot, config, is_cut):
    nodes = {"make": code(f"def main():\n return {{'text': {LONG!r}}}", {"text": "string"})}
    nodes["m"] = llm(slot, None if memory else "{{#sys.query#}}", memory=memory, context="make.text")
    async with chatting(load(tmp_path, nodes | SAY, config=config), budget=100) as chat:
        await chat.ask("What colour is shelf 393?")
    assert "shelf 393 is blue" in chat.prompt
    assert (chat.tokens <= 100, LONG in chat.prompt) == (is_cut, not is_cut)


@pytest.mark.parametrize("budget", [None, 2000])
@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("source", ["{{ body }}", "{{ body[:400] }}"])
async def test_a_denied_field_never_reaches_the_model(tmp_path, budget, memory, source):
    async with serving(lambda seen: order("A1041")) as site:
        nodes = {"look": http(site.url), "join": template(source, body="look.body")}
        nodes["m"] = llm("{{#join.output#}} {{#look.body#}}", "{{#sys.query#}}", memory=memory)
        app = load(tmp_path, nodes | SAY, config=LOOPBACK | {"context": {"deny_fields": ["phone"]}})
        async with chatting(app, budget=budget) as chat:
            await chat.ask("What is the customer's phone for this order?")
    assert "A1041" in chat.prompt
    assert "5550100" not in chat.prompt


async def test_evidence_can_come_last_so_that_the_start_never_changes(tmp_path):
    app = support(tmp_path, {"context": {"evidence_last": True}})
    async with chatting(app, budget=300, knowledge=documents(tmp_path, **CATALOGUE)) as chat:
        for query, fact in [("Alder?", "1.2 l"), ("Birch?", "1.7 l")]:
            await chat.ask(query)
            assert chat.messages[0] == ("system", "Answer from this:\n")
            assert fact in chat.messages[-1][1]
            assert chat.messages[-1][1].endswith(f"\n\n{query}")


@pytest.mark.parametrize("moment", ["background", "before"])
async def test_a_summary_joins_the_one_system_message_and_survives_a_restart(
    tmp_path, moment, database_location
):
    config = {"summary": {"every": 4, "when": moment, "prompt": "CONDENSE"}}
    app = load(tmp_path, {"m": llm("Help.", memory=True)} | SAY, config=config)
    script = {"CONDENSE": "The guest is called Noor.", "": LONG[:400]}
    async with chatting(app, script, budget=250, database=database_location) as chat:
        for number in range(5):
            await chat.ask(f"Question {number}")
    async with chatting(app, script, budget=250, database=database_location) as later:
        later.id = chat.id
        await later.ask("And now?")
    assert len(later.model.requests) == 1
    assert "called Noor" in later.messages[0][1]
    assert [role for role, _ in later.messages].count("system") == 1
    assert later.messages[-1] == ("user", "And now?")


@pytest.mark.parametrize("fault", ["fails", "hangs"])
async def test_a_summary_that_goes_wrong_troubles_no_turn(tmp_path, fault):
    ending = asyncio.Event()

    class Troubled(ScriptedModel):
        async def stream(self, request):
            if request.messages[0].text == "CONDENSE":
                await (ending.wait() if fault == "hangs" else asyncio.sleep(0))
                raise ModelError("down")
            async for chunk in super().stream(request):
                yield chunk

    app = load(
        tmp_path,
        {"m": llm("Help.", memory=True)} | SAY,
        config={"summary": {"every": 1, "prompt": "CONDENSE"}},
    )
    async with chatting(app, Troubled("Fine."), budget=250) as chat:
        for number in range(3):
            await chat.ask(f"Question {number}")
        ending.set()
    assert len(chat.messages) == 6


@pytest.mark.parametrize("summary", ["退货期限是七天。", ModelError("down"), ""])
async def test_a_summary_of_evidence_stands_beside_the_originals(tmp_path, summary):
    nodes = {"find": retrieval(top_k=10), "m": llm("{{#context#}}", memory=True, context="find.result")} | SAY
    app = load(tmp_path, nodes, config={"evidence_summary": {"prompt": "CONDENSE"}})
    knowledge = documents(tmp_path, **POLICIES)
    async with chatting(app, {"CONDENSE": summary, "": "好的。"}, budget=200, knowledge=knowledge) as chat:
        result = await chat.ask("订单的退货申请要在几天内提交？")
    assert "签收后7天内" in chat.prompt
    assert ("退货期限是七天。" in chat.prompt) == (not result.warnings) == (summary == "退货期限是七天。")
    assert chat.tokens <= 200


@pytest.mark.parametrize("budget", [120, 160, 200])
async def test_an_older_picture_never_displaces_the_latest(tmp_path, budget):
    for name in ("old.png", "new.png"):
        (tmp_path / name).write_bytes(b"\x89PNG\r\n\x1a\n" + name.encode())
    app = load(tmp_path, {"m": llm("Be kind.", memory=True, vision={"enabled": True})} | SAY)
    async with chatting(app, ScriptedModel("The depot is far from the coast. " * 10), budget=budget) as chat:
        await chat.ask("I am allergic to nuts, and this is my lunch.", files=[tmp_path / "old.png"])
        await chat.ask("Which " + "other " * 25 + "one?", files=[tmp_path / "new.png"])
        for number in range(4):
            await chat.ask(f"Box {number}?")
    assert "new.png" in [file.name for m in chat.model.requests[-1].messages for file in m.attachments]
