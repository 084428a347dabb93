import json
from pathlib import Path

from chatloom import App, Runtime
from chatloom.context.tokens import count_tokens
from chatloom.testing import ScriptedModel
from tests.server.serving import refusal

EXAMPLE = Path(__file__).parents[2] / "examples" / "compile-from-dify" / "support.yml"
FILLER = " ".join(f"Shelf {number} of the warehouse was repainted." for number in range(60))


def passage(name, weight):
    return {
        "title": name,
        "content": f"{FILLER} The {name} weighs {weight}.",
        "metadata": {"segment_id": name},
    }


def compile_for(client, query, conversation_id="任何 text/1", **fields):
    return client.post("/context/compile", conversation_id=conversation_id, query=query, budget=150, **fields)


def test_the_ledger_is_kept_by_app_user_and_conversation(server, client):
    caller = client("plain")
    first = compile_for(
        caller, "What does the kettle weigh?", passages=[passage("kettle", "1.2 kg")], system="Be brief."
    )
    assert first["messages"][0]["content"].startswith("Be brief.") and first["evidence_found"]
    as_text = json.dumps([passage("toaster", "2.4 kg")])
    compile_for(caller, "And the toaster?", passages=as_text, previous_answer="It is light.")
    question = "Which weighs less, the kettle or the toaster?"
    third = compile_for(caller, question, previous_answer="It is heavy.")
    assert "1.2 kg" in third["context"] and "2.4 kg" in third["context"]
    assert {(source["title"], source["carried"]) for source in third["sources"]} == {
        ("kettle", True),
        ("toaster", True),
    }
    assert [m["content"] for m in third["messages"] if m["role"] == "assistant"] == [
        "It is light.",
        "It is heavy.",
    ]
    assert sum(count_tokens(m["content"]) for m in third["messages"]) <= third["tokens"] <= 150
    assert not compile_for(caller, question, "another")["evidence_found"]
    assert not compile_for(client("twin"), question)["evidence_found"]
    assert not compile_for(server.client("plain", "someone else"), question)["evidence_found"]


def test_deleting_the_conversation_empties_its_ledger(client):
    caller = client("plain")
    compile_for(
        caller, "Who carries order 7?", data='{"order": 7, "carrier": "Heron",}', passages=["A string."]
    )
    assert "Heron" in compile_for(caller, "Which carrier was that?")["context"]
    caller.request("DELETE", f"/conversations/{caller.get('/conversations')['data'][0]['id']}")
    assert not compile_for(caller, "Which carrier was that?")["evidence_found"]


def test_a_budget_that_the_fixed_parts_exceed_is_refused_and_records_nothing(client):
    caller = client("plain")
    response = caller.request("POST", "/context/compile", conversation_id="c", query=FILLER, budget=10)
    assert refusal(response) == (400, "invalid_param") and "budget is 10" in response.text
    assert caller.get("/conversations")["data"] == []


async def test_the_example_export_keeps_its_evidence_through_the_server(server, client):
    config = {
        "env": {"CHATLOOM_URL": server.url, "CHATLOOM_KEY": "plain"},
        "network": {"allow": [server.url.removeprefix("http://")]},
    }
    app, model, conversation = App.load(EXAMPLE, config=config), ScriptedModel('It is "light".'), None
    caller = client("plain")
    async with Runtime(database=None, model=model, knowledge=server.path / "docs") as runtime:
        for query in ('Tell me of the "Aurora"\nkettle', "And the Borealis toaster?", "Compare the two."):
            result = await runtime.run(app, query, conversation_id=conversation, user=caller.user)
            assert result.status == "succeeded", result.error
            conversation = result.conversation_id
    assert next(node for node in result.nodes if node.node_id == "retrieval").outputs["result"] == []
    assert "1.2 kg" in model.requests[-1].messages[0].text and "2.4 kg" in model.requests[-1].messages[0].text
    kept = caller.get("/messages", conversation_id=caller.get("/conversations")["data"][0]["id"])["data"]
    assert [turn["answer"] for turn in kept] == ['It is "light".', 'It is "light".', ""]


def test_under_auto_messages_only_add_and_the_context_holds_all_evidence(client):
    def ask(query, *passages):
        fields = {"conversation_id": "c", "query": query, "passages": passages, "previous_answer": "Noted."}
        return client("plain").post("/context/compile", budget="auto", **fields)

    first = ask("What does the kettle weigh?", passage("kettle", "1.2 kg"))
    second = ask("And the toaster?", passage("toaster", "2.4 kg"), passage("kettle", "1.2 kg"))
    assert second["messages"][:2] == first["messages"]
    assert "1.2 kg" not in second["messages"][-1]["content"]
    assert "1.2 kg" in second["context"] and "2.4 kg" in second["context"]
    (conversation,) = client("plain").get("/conversations")["data"]
    stored = client("plain").get("/messages", conversation_id=conversation["id"])["data"]
    assert [message["query"] for message in stored] == ["What does the kettle weigh?", "And the toaster?"]


def test_the_apps_context_table_applies_and_unknown_fields_are_named(serve, tmp_path):
    (tmp_path / "support.yml").write_bytes(EXAMPLE.read_bytes())
    (tmp_path / "chatloom.toml").write_text('[apps.support.context]\ndeny_fields = ["phone"]')
    caller, data = serve(tmp_path).client("support"), {"order": 7, "phone": "555-0142"}
    for budget in (150, "auto"):
        fields = {"conversation_id": "c", "query": "Which phone is on order 7?", "budget": budget}
        reply = caller.post("/context/compile", data=data, pasages=["A typo."], **fields)
        assert '"order":7' in reply["context"] and "555-0142" not in json.dumps(reply)
        assert reply["unknown_fields"] == ["pasages"]
