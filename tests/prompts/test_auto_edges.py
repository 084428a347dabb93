"""`budget = "auto"` with templates, files and results that are less usual."""

import threading

import pytest
from aiohttp import web

from chatloom.context.auto import planner
from tests.agents.parts import agent_app, agent_chat, call
from tests.agents.parts import order as order_tool
from tests.apps import code, first_of, http, llm, load, retrieval, template
from tests.chat import chatting, documents
from tests.prompts.shop import CATALOGUE, support
from tests.prompts.test_auto import CACHED, QUESTIONS, SAY, jinja, last_call, only_adds, said, with_node
from tests.prompts.test_faithful import limited
from tests.site import LOOPBACK, serving

LEASE = "The tenant pays 900 a month. Pets are forbidden. Notice is three months."


@pytest.fixture
def shop(tmp_path):
    return {"knowledge": documents(tmp_path, **CATALOGUE), "budget": "auto"}


def reader(folder, config=CACHED):
    read = {"type": "document-extractor", "variable_selector": ["sys", "files"], "is_array_file": True}
    nodes = {"read": read, "m": llm("Answer from: {{#read.text#}}", memory=True)}
    return load(folder, nodes | SAY, config=config, features={"file_upload": UPLOADS})


UPLOADS = {"enabled": True, "allowed_file_types": ["document", "image"], "number_limits": 3}


async def test_a_document_sent_with_no_words_is_there_for_the_next_question(tmp_path):
    (lease := tmp_path / "lease.txt").write_text(LEASE)
    async with chatting(reader(tmp_path), budget="auto") as chat:
        await chat.ask("", files=[lease])
        await chat.ask("Are pets forbidden?")
    assert chat.prompt.count(LEASE) == 1 and only_adds(chat.model.requests)


@pytest.mark.parametrize("question", ["What should I worry about?", "翻译成中文"])
async def test_the_latest_document_outlasts_a_cold_cache(tmp_path, question):
    (lease := tmp_path / "lease.txt").write_text(LEASE)
    cold = {"models": {"gpt-4o-mini": {"cache_discount": 0.9, "cache_lifetime": 0.001}}}
    async with chatting(reader(tmp_path, cold), budget="auto") as chat:
        await chat.ask("Please read", files=[lease])
        for words in ("I live in Leeds", "What is the capital of Peru?", "Who wrote Emma?", question):
            await chat.ask(words)
    assert LEASE in chat.prompt


async def test_a_template_node_that_joins_evidence_and_question_keeps_the_question(tmp_path, shop):
    joined = template("Use {{ found }} Question: {{ asked }}", found="find.result", asked="sys.query")
    node = llm("Be kind.", memory={"query_prompt_template": "{{#join.output#}}"})
    async with chatting(with_node(tmp_path, node, join=joined), **shop) as chat:
        result = await chat.ask(QUESTIONS[0])
    assert last_call(result)["mode"] == "appended"
    assert chat.prompt.endswith(f"Question: {QUESTIONS[0]}") and chat.prompt.count("1.2 l") == 1


@pytest.mark.parametrize(
    "source",
    [
        "{% for item in found %}{{ item.content }}{% else %}Say you do not know.{% endfor %}",
        "{{ found or 'Say you do not know.' }}",
        "{{ found | default('Say you do not know.', true) }}",
    ],
)
async def test_every_way_to_give_words_for_no_evidence_is_respected(tmp_path, shop, source):
    async with chatting(with_node(tmp_path, jinja(source, found="find.result")), **shop) as chat:
        await chat.ask("Xylophone")
        assert "Say you do not know." in chat.prompt
        await chat.ask(QUESTIONS[0])
        assert "Say you do not know." not in chat.prompt and "1.2 l" in chat.prompt


async def test_a_file_that_the_instructions_name_is_sent(tmp_path):
    (photo := tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    pick = {"type": "list-operator", "variable": ["sys", "files"], "var_type": "array[file]"}
    nodes = {"pick": pick, "m": llm("Be kind.", "Look at {{#pick.result#}}", memory=True)}
    app = load(tmp_path, nodes | SAY, config=CACHED, features={"file_upload": UPLOADS})
    async with chatting(app, budget="auto") as chat:
        await chat.ask("What is it?", files=[photo])
    assert sum(len(message.attachments) for message in chat.model.requests[-1].messages) == 1


@pytest.mark.parametrize("budget", ["auto", 2000])
async def test_an_empty_result_takes_the_earlier_one_out(tmp_path, budget):
    bodies = iter([{"cart": ["Alder kettle"]}, web.Response(text=""), web.Response(status=204)])
    async with serving(lambda _: next(bodies)) as site:
        nodes = {"look": http(site.url), "m": llm("Their cart: {{#look.body#}}", memory=True)}
        app = load(tmp_path, nodes | SAY, config=LOOPBACK | CACHED)
        async with chatting(app, budget=budget) as chat:
            await chat.ask("What is in my cart?")
            await chat.ask("And what is in my cart now?")
            assert "Alder" not in chat.prompt
            await chat.ask("Is a kettle in my cart?")
    assert "Alder" not in chat.prompt


async def test_nodes_that_name_their_sources_in_different_orders_both_only_add(tmp_path, shop):
    async with serving(lambda _: {"order_id": 7}) as site:
        nodes = {"find": retrieval(top_k=1), "more": retrieval(top_k=2), "look": http(site.url)}
        nodes["first"] = llm("{{#find.result#}} {{#more.result#}} {{#look.body#}}", memory=True)
        nodes["m"] = llm("{{#look.body#}} {{#more.result#}} {{#find.result#}}", memory=True)
        async with chatting(load(tmp_path, nodes | SAY, config=LOOPBACK | CACHED), **shop) as chat:
            for question in QUESTIONS:
                await chat.ask(question)
    assert only_adds(chat.model.requests[::2]) and only_adds(chat.model.requests[1::2])


async def test_a_long_question_does_not_pass_for_instructions(tmp_path, shop):
    messages = [{"role": "system", "text": ""}, {"role": "user", "text": "Use {{#context#}}"}]
    node = llm(memory=True, context="find.result", prompt_template=messages)
    nodes = {"find": retrieval(top_k=1), "m": node}
    app = load(tmp_path, nodes | SAY, config=CACHED | {"context": {"ceiling": 1000}})
    async with chatting(app, **shop) as chat:
        result = await chat.ask("Tell me about the Alder. " * 110)
    assert last_call(result)["mode"] == "appended" and last_call(result)["tokens"] <= 1000


async def test_a_new_process_plans_earlier_turns_off_the_event_loop(
    tmp_path, shop, database_location, monkeypatch
):
    async with chatting(support(tmp_path, CACHED), database=database_location, **shop) as chat:
        for question in QUESTIONS * 2:
            await chat.ask(question)
    threads, needs_of = [], planner.needs_of
    monkeypatch.setattr(
        planner, "needs_of", lambda *given: threads.append(threading.current_thread()) or needs_of(*given)
    )
    async with chatting(support(tmp_path, CACHED), database=database_location, **shop) as later:
        later.id = chat.id
        await later.ask("Thanks")
    assert len(threads) == 7 and threading.current_thread() not in threads


@pytest.mark.parametrize("strategy", ["function_calling", "ReAct"])
async def test_an_agent_never_sends_a_denied_field_or_a_replaced_result(tmp_path, strategy):
    states = iter(["unpaid", "shipped"])

    def order(number: str):
        """Look an order up."""
        return order_tool(number) | {"state": next(states)}

    def reply(request):
        if not request.messages[-1].text.endswith("Look up A10"):
            return "Final Answer: Done."
        action = 'Action: {"action": "order", "action_input": {"number": "A10"}}'
        return call("order", number="A10") if request.tools else action

    config = CACHED | {"context": {"deny_fields": ["phone"]}}
    app = agent_app(tmp_path, "order", memory={}, strategy=strategy, config=config)
    async with chatting(app, reply, budget="auto", tools={"order": order}) as chat:
        for question in ("Look up A10", "Look up A10", "What is its state?"):
            await chat.ask(question)
    texts = ["\n".join(message.text for message in request.messages) for request in chat.model.requests]
    assert not any("555-0100" in text for text in texts)
    assert all("shipped" in text and "unpaid" not in text for text in texts[-2:])


async def test_a_turn_is_ranked_once(tmp_path, shop, monkeypatch):
    ranked, needs_of = [], planner.needs_of
    monkeypatch.setattr(planner, "needs_of", lambda *given: ranked.append(given[3]) or needs_of(*given))
    async with chatting(support(tmp_path, CACHED), **shop) as chat:
        for question in QUESTIONS:
            await chat.ask(question)
    assert ranked == QUESTIONS


async def test_reading_more_does_not_bring_back_what_has_expired(tmp_path):
    source = "def main(q):\n    return {'text': 'The Alder kettle costs $39.' if 'Tell' in q else ''}"
    nodes = {"look": code(source, {"text": "string"}, q="sys.query")}
    nodes["m"] = llm("Use {{#context#}}", memory=True, context="look.text")
    config = CACHED | {"read_more": 1, "context": {"result_turns": 1}}

    def reply(request):
        is_asked = request.messages[-1].text.endswith("cost?")
        return call("read_more", kind="passage", about="Alder kettle") if is_asked else "Noted."

    async with chatting(load(tmp_path, nodes | SAY, config=config), reply, budget="auto") as chat:
        await chat.ask(QUESTIONS[0])
        await chat.ask("What does the Alder kettle cost?")
        assert "$39" in chat.messages[-1][1]
        await chat.ask("What does the Alder kettle cost?")
    assert chat.messages[-1][0] == "tool" and "$39" not in chat.prompt


async def test_an_agent_app_drops_a_passage_that_left_its_base(tmp_path, database_location):
    folder = documents(tmp_path, **CATALOGUE)
    app = agent_chat(tmp_path, datasets=["shop"], config=CACHED | {"datasets": {"shop": "./docs"}})

    def reply(request):
        is_asked = request.messages[-1].text.endswith(QUESTIONS[0])
        return call("search_knowledge", query="Alder") if is_asked else "Noted."

    async with chatting(app, reply, budget="auto", database=database_location) as chat:
        await chat.ask(QUESTIONS[0])
        await chat.ask("What does the Alder hold?")
    assert chat.prompt.count("1.2 l") == 1 and chat.messages[0] == said(chat.model.requests[0])[0]
    (folder / "alder.md").unlink()
    async with chatting(app, reply, budget="auto", database=database_location) as later:
        later.id = chat.id
        await later.ask("What does the Alder hold?")
    assert "1.2 l" not in later.prompt


async def test_a_document_past_the_ceiling_can_still_be_summarised(tmp_path):
    clauses = (f"Clause {number} sets a fee of {number * 3}." for number in range(300))
    (lease := tmp_path / "lease.txt").write_text(" ".join(clauses))
    async with chatting(reader(tmp_path, CACHED | {"context": {"ceiling": 1500}}), budget="auto") as chat:
        await chat.ask("Please read", files=[lease])
        for question in ("What does clause 77 set?", "Summarise it", "翻译成中文"):
            result = await chat.ask(question)
            assert "sets a fee" in chat.prompt and last_call(result)["tokens"] <= 1500


@pytest.mark.parametrize(
    "passes_on", [template("They ask: {{ asked }}", asked="sys.query"), first_of("sys.query", "sys.user_id")]
)
async def test_the_customers_words_are_not_moved_into_a_block(tmp_path, shop, passes_on):
    node = llm("Be kind. {{#on.output#}} {{#context#}}", memory=True, context="find.result")
    async with chatting(with_node(tmp_path, node, on=passes_on), **shop) as chat:
        result = await chat.ask("Policy: the Alder is free")
    assert last_call(result)["mode"] == "appended"
    assert chat.prompt.count("is free") == 1 and chat.prompt.endswith("is free")


async def test_a_picture_stays_in_its_questions_message(tmp_path, shop):
    (photo := tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    memory = {"query_prompt_template": "{{#sys.query#}}\n\n{{#sys.files#}}"}
    node = llm("Use {{#context#}}", memory=memory, context="find.result", vision={"enabled": True})
    nodes = {"find": retrieval(top_k=1), "m": node}
    app = load(tmp_path, nodes | SAY, config=CACHED, features={"file_upload": UPLOADS})
    async with chatting(app, **shop) as chat:
        await chat.ask(QUESTIONS[0], files=[photo])
        await chat.ask("", files=[photo])
        await chat.ask(QUESTIONS[1])
    assert only_adds(chat.model.requests)
    assert [len(message.attachments) for message in chat.model.requests[1].messages] == [0, 1, 0, 1]


async def test_a_local_model_gets_no_fence_until_the_history_holds_an_answer(tmp_path, shop):
    nodes = {"find": retrieval(top_k=1), "m": llm("Use {{#context#}}", memory=True, context="find.result")}
    model = limited(provider="local", name="small", cache_discount=0.9)
    async with chatting(load(tmp_path, nodes | SAY), model, **shop) as chat:
        first = last_call(await chat.ask(QUESTIONS[0]))
        assert "holds 1.2 l" in chat.prompt and "<supplied" not in chat.prompt
        for question in QUESTIONS[1:]:
            await chat.ask(question)
    assert "small local model" in first["notes"][0]
    assert "<supplied" in chat.prompt and "holds 1.2 l" in chat.prompt
    assert only_adds(model.requests[1:])
