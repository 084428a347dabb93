import re

import jwt
import pytest
import requests

from chatloom import App, SetupError
from chatloom.server.public.routes import route
from tests.apps import write
from tests.pages.shop import A
from tests.public.shop import FOLLOW_UPS, HIDDEN, PROMPT, SECRET, Visitor, help_desk, token
from tests.server.serving import answer_of, frames, ok, refusal


def fetch(server, path, **headers):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(server.url + path, headers=headers, timeout=60)


def last_prompt(server):
    return server.model.requests[-1].json["messages"][0]["content"]


def test_only_a_public_app_opens_and_a_private_one_looks_absent(server):
    assert fetch(server, "/chat/help").ok and fetch(server, "/embed.js").ok
    for path in ("/chat/{}", "/chat/{}/about", "/embed.js?app={}"):
        private, absent = (fetch(server, path.format(name)) for name in ("private", "absent"))
        assert (private.status_code, private.text) == (404, absent.text)
    assert fetch(server, "/chat/help/about").status_code == 401
    assert fetch(server, "/chat/help").headers["Content-Security-Policy"].endswith("frame-ancestors 'self'")


def test_no_prompt_node_error_reasoning_or_hidden_input_reaches_a_visitor(server):
    ann = Visitor(server)
    assert [field["variable"] for field in ann.get("about")["inputs"]] == ["name"]
    first = ann.say("Think", inputs={"name": "Ann", "tier": "staff"})
    assert first["streamed"] == first["answer"] == "No discount, as 1 < 2."
    assert f"Tier: {HIDDEN}. Name: Ann" in last_prompt(server)
    assert ann.say("Fail", first["conversation_id"])["status"] == "failed"
    for message in ann.messages(first["conversation_id"]):
        replayed = frames(ann.request("GET", f"runs/{message['id']}/events"))
        assert {frame["event"] for frame in replayed} <= {"message", "message_end"}
    ann.get("conversations")
    ann.send("Hello", inputs={"name": ["not text"]})
    for private in (PROMPT, HIDDEN, "tier", "angry", "model", "gpt-", "_tokens", SECRET, str(server.path)):
        assert private not in ann.heard


def test_a_visitor_reaches_nothing_of_anothers(server):
    ann, bo = Visitor(server, "survey"), Visitor(server, "survey")
    said = ann.say("It is torn")
    ids = {
        "run_id": said["id"],
        "conversation_id": said["conversation_id"],
        "token": said["forms"][0]["token"],
    }
    for each in route.routes:
        path = each.path.removeprefix("/chat/{app}/")
        if "{" in path and not path.endswith("/stop"):
            tried = bo.request(each.method, path.format(**ids), action="approve", rating="like")
            assert refusal(tried) == (404, "not_found"), path
    assert refusal(bo.send("Hello", conversation_id=said["conversation_id"])) == (404, "not_found")
    assert bo.get("conversations")["items"] == []
    assert [(c["id"], c["is_paused"]) for c in ann.get("conversations")["items"]] == [
        (ids["conversation_id"], True)
    ]
    ann.headers["Sec-Fetch-Site"] = "cross-site"
    assert refusal(ann.request("GET", "conversations")) == (403, "forbidden")


def test_a_token_names_the_customer_and_sets_inputs_that_the_browser_cannot(server):
    ann = Visitor(server, token=token(4711, name="Ann", tier="gold"))
    about = ann.get("about")
    assert (about["inputs"], about["known"]) == ([], {"name": "Ann"})
    said = ann.say("Hello", inputs={"name": "Eve", "tier": "staff"})
    assert "Tier: gold. Name: Ann" in last_prompt(server)
    elsewhere = Visitor(server, token=token("4711"))
    assert [c["id"] for c in elsewhere.get("conversations")["items"]] == [said["conversation_id"]]

    refused = {
        token("4711", seconds=-60): "token_expired",
        token("4711", secret=SECRET.upper()): "sign_in_required",
        token("4711", app="tents"): "sign_in_required",
        jwt.encode({"sub": "4711", "aud": "help"}, SECRET): "sign_in_required",
        jwt.encode({"sub": "4711", "aud": "help", "exp": 2**33}, None, "none"): "sign_in_required",
        "not a token": "sign_in_required",
    }
    for bad, code in refused.items():
        assert refusal(Visitor(server, token=bad).request("GET", "conversations")) == (401, code)
    assert refusal(Visitor(server, token=token("9", tier=["gold"])).send("Hello"))[1] == "unavailable"
    assert "The input `tier` must be text" in server.log


def test_sources_can_be_turned_off(server):
    (source, *_) = Visitor(server, "tents").say(A)["citations"]
    assert source.keys() == {"position", "document_name", "content"} and "Badger" in source["content"]
    quiet = Visitor(server, "discreet")
    said = quiet.say(A)
    assert said["streamed"] == said["answer"] == "The **Badger** sleeps four people [1]."
    assert source["document_name"] not in quiet.heard and source["content"][:40] not in quiet.heard


def test_a_form_for_the_staff_is_neither_shown_nor_answerable(server):
    ann = Visitor(server, "refund", token("ann", "refund"))
    said = ann.say("It is torn")
    assert (said["status"], said["forms"]) == ("paused", [])
    staff = server.client(server.cli("keys", "create", "refund").stdout.strip(), "ann")
    (form_token,) = {
        f["data"]["form_token"] for f in staff.follow(said["id"]) if "form_token" in f.get("data", {})
    }
    assert refusal(ann.request("POST", f"forms/{form_token}", action="approve")) == (404, "not_found")


def test_only_uploads_that_the_app_takes_are_stored_and_no_address_is_fetched(server):
    ann = Visitor(server)
    assert refusal(ann.request("POST", "files", upload=("a.png", b"png")))[0] == 415
    assert refusal(Visitor(server, "tents").request("POST", "files", upload=("a.txt", b"a")))[0] == 415
    stored = ok(ann.request("POST", "files", upload=("a.txt", b"a")))
    attached = [{"upload_file_id": stored["id"]}]
    assert [file["filename"] for file in ann.say("Read", files=attached)["files"]] == ["a.txt"]
    assert refusal(Visitor(server).send("Read", files=attached)) == (404, "not_found")
    remote = [{"transfer_method": "remote_url", "url": f"{server.model.origin}/a.txt"}]
    assert refusal(ann.send("Read", files=remote)) == (400, "invalid_param")


def test_an_answer_gets_follow_up_questions_once(server):
    ann = Visitor(server)
    path = f"runs/{ann.say('Hello')['id']}/suggestions"
    assert [ann.get(path)["items"] for _ in range(2)] == [FOLLOW_UPS, []]


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        (" HTTPS://Shop.Example.com/ ", "https://shop.example.com"),
        ("https://*.example.com:443", "https://*.example.com"),
        ("http://localhost:3000", "http://localhost:3000"),
        ("https://例子.example", "https://xn--fsqu00a.example"),
    ],
)
def test_an_origin_is_read_as_people_type_it(tmp_path, typed, origin):
    app = App.load(write(tmp_path, help_desk()), config={"chat": {"origins": [typed]}})
    assert app.settings.chat.origins == (origin,)


@pytest.mark.parametrize(
    ("config", "remedy"),
    [
        ({"chat": {"origins": ["shop.example.com"]}}, "with a scheme and no path"),
        ({"chat": {"origins": ["https://shop.example.com/help"]}}, "with a scheme and no path"),
        ({"chat": {"origins": ["https://a.example; script-src *"]}}, "chat.origins.0"),
        ({"chat": {"guests": False}}, "set the `secret`"),
        ({"handoff": {"webhook": "https://team.example.com"}}, "needs the `secret`"),
        ({"quotas": {"key": {"tokens_per_day": 0}}}, "`false` for no limit"),
        ({"quotas": {"key": {"tokens_per_day": True}}}, "`false` for no limit"),
    ],
)
def test_a_bad_setting_names_its_remedy(tmp_path, config, remedy):
    with pytest.raises(SetupError, match=re.escape(remedy)):
        App.load(write(tmp_path, help_desk()), config=config)


def test_a_customer_answers_a_form_that_is_meant_for_them(server):
    ann = Visitor(server, "survey")
    said = ann.say("It is torn")
    ok(ann.request("POST", f"forms/{said['forms'][0]['token']}", action="approve", inputs={"note": "Green"}))
    assert answer_of(frames(ann.request("GET", f"runs/{said['id']}/events"))) == "One moment. Approved: Green"
