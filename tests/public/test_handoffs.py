import hmac
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import create_engine, text

from tests.models.mock import MockProvider, Refusal
from tests.public.shop import REASON, Visitor, token, write_shop
from tests.public.test_quotas import key_for
from tests.server.serving import eventually, frames, refusal


def heard_by_model(server):
    return [(m["role"], m["content"]) for m in server.model.requests[-1].json["messages"][1:]]


def test_a_person_takes_over_on_another_replica_and_the_bot_then_knows(serve, tmp_path):
    with MockProvider("Noted") as team:
        write_shop(tmp_path, f'[handoff]\nwebhook = "{team.url}/chat/completions"\nsecret = "whsec_a2V5"')
        front, back = serve(), serve()
        ann, staff = Visitor(front, token=token("ann")), key_for(back, "help")
        conversation = ann.say("Hello")["conversation_id"]
        handoff, changes = f"/conversations/{conversation}/handoff", f"conversations/{conversation}/changes"
        assert refusal(staff.request("POST", f"{handoff}/messages", text="Hi")) == (400, "invalid_param")
        for _ in range(2):
            ann.request("POST", "handoff", conversation_id=conversation)
        calls = len(front.model.requests)
        assert [ann.say(query, conversation)["answer"] for query in ("My tent leaks", "Order 17")] == ["", ""]
        assert staff.chat("By the API", conversation)["answer"] == ""
        assert len(front.model.requests) == calls
        (waiting,) = staff.get("/handoffs")["data"]
        assert (waiting["user"], waiting["asked_by"], waiting["operator"]) == ("ann", "customer", None)

        with ThreadPoolExecutor() as pool:
            watching = pool.submit(ann.get, changes, stamp=ann.get(changes)["stamp"])
            staff.post(f"{handoff}/messages", text="A new one is on its way.", operator="Mia")
            assert watching.result(20)["handoff"] == {"operator": "Mia"}
        ann.say("Make it green", conversation)
        assert staff.request("DELETE", handoff).status_code == 204
        assert ann.get(changes)["handoff"] is None and staff.get("/handoffs")["data"] == []

        said = [(m["query"], m["answer"]) for m in ann.messages(conversation)]
        assert [text for pair in said[1:] for text in pair if text] == [
            *("My tent leaks", "Order 17", "By the API", "A new one is on its way.", "Make it green")
        ]
        listed = staff.get("/messages", conversation_id=conversation)["data"]
        assert [(m["query"], m["answer"]) for m in listed] == said
        ann.say("When?", conversation)
        roles, texts = zip(*heard_by_model(front), strict=True)
        assert roles == ("user", "assistant") * 3 + ("user",)
        assert texts[2].startswith("My tent leaks\nOrder 17\nBy the API") and "staff" in texts[2]
        assert texts[3:5] == ("A new one is on its way.", "Make it green")

        eventually(lambda: len(team.requests) >= 6)
        events = sorted((sent.json for sent in team.requests), key=lambda event: event["created_at"])
        kinds = [event["type"].removeprefix("handoff.") for event in events]
        assert kinds == ["requested", *["message"] * 4, "ended"]
        assert events[1]["data"]["text"] == "My tent leaks" and events[1]["data"]["user"] == "ann"
        for sent in team.requests:
            signed = f"{sent.headers['webhook-id']}.{sent.headers['webhook-timestamp']}.".encode() + sent.body
            assert (
                sent.headers["webhook-signature"]
                == f"v1,{b64encode(hmac.digest(b'key', signed, 'sha256')).decode()}"
            )


def test_the_flow_asks_by_a_variable_and_can_ask_again(server):
    ann, staff = Visitor(server, token=token("litigant")), key_for(server, "help", "litigant")
    conversation = ""
    for _ in range(2):
        said = ann.say("I will call my lawyer", conversation)
        conversation = said["conversation_id"]
        assert said["answer"] == "Let me get someone."
        (waiting,) = (h for h in staff.get("/handoffs")["data"] if h["user"] == "litigant")
        assert (waiting["asked_by"], waiting["reason"]) == ("flow", REASON)
        assert ann.get(f"conversations/{conversation}/changes")["handoff"] == {"operator": None}
        staff.request("DELETE", f"/conversations/{conversation}/handoff")
        assert staff.get(f"/conversations/{conversation}/variables")["data"][0]["value"] == ""
        assert ann.say("Thanks", conversation)["answer"] == "Thanks"
    assert REASON not in ann.heard


def test_without_its_table_only_an_operator_can_take_over_and_that_stops_an_answer(server):
    assert refusal(Visitor(server, "tents").request("POST", "handoff")) == (404, "not_found")
    staff = key_for(server, "private")
    conversation = staff.chat("My lawyer")["conversation_id"]
    assert staff.get("/handoffs")["data"] == []
    stream = frames(
        staff.request(
            "POST",
            "/chat-messages",
            stream=True,
            response_mode="streaming",
            query="Stall",
            conversation_id=conversation,
        )
    )
    next(frame for frame in stream if frame["event"] == "message")
    staff.post(f"/conversations/{conversation}/handoff")
    staff.post(f"/conversations/{conversation}/handoff/messages", text="Mia here.")
    assert list(stream)[-1]["data"]["status"] == "stopped"
    assert staff.get("/messages", conversation_id=conversation)["data"][-1]["answer"] == "Mia here."


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
@pytest.mark.parametrize("budget", ["600", '"auto"'])
def test_a_compiled_prompt_holds_what_a_person_said(serve, tmp_path, budget):
    write_shop(tmp_path, f"budget = {budget}\nown_history = true\n[handoff]")
    server = serve()
    ann, staff = Visitor(server, token=token("ann")), key_for(server, "help")
    conversation = ann.request("POST", "handoff").json()["conversation_id"]
    ann.say("My tent leaks", conversation)
    for words in ("I am sorry.", "Your voucher is KX-77."):
        staff.post(f"/conversations/{conversation}/handoff/messages", text=words)
    staff.request("DELETE", f"/conversations/{conversation}/handoff")
    ann.say("What was my voucher?", conversation)
    assert all(words in str(server.model.requests[-1].json) for words in ("My tent leaks", "KX-77"))
    assert ann.get("conversations")["items"][0]["name"] == "My tent leaks"
    evaluated = server.cli("evaluate", tmp_path / "help.yml", "--budgets", "600")
    assert "A person answered it" in evaluated.stdout + evaluated.stderr


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
def test_a_refused_webhook_is_sent_again_by_the_next_server(serve, tmp_path, database_location):
    with MockProvider(Refusal(500), "Noted") as team:
        write_shop(tmp_path, f'[handoff]\nwebhook = "{team.url}/chat/completions"\nsecret = "key"')
        server = serve()
        Visitor(server).request("POST", "handoff")
        eventually(lambda: "will be sent again" in server.log)
        server.process.terminate()
        server.process.wait()
        with create_engine(f"sqlite:///{database_location}").begin() as connection:
            connection.execute(text("UPDATE webhooks SET due_at = due_at - 15"))
        serve()
        first, second = eventually(lambda: team.requests[1:] and team.requests)
        assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)
