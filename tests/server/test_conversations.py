from concurrent.futures import ThreadPoolExecutor

from tests import apps
from tests.models.mock import AUDIO, TRANSCRIPT, Refusal
from tests.server.serving import ok, refusal
from tests.server.shop import prompt_sent


def test_evidence_is_carried_from_turn_to_turn(client, model):
    chat = client("support")
    conversation = chat.chat("How heavy is the Aurora kettle?")["conversation_id"]
    chat.chat("And the Borealis toaster?", conversation)
    chat.chat("Which of the two weighs less?", conversation)
    assert "1.2 kg" in prompt_sent(model) and "2.4 kg" in prompt_sent(model)


def test_messages_page_backwards_and_each_page_runs_forwards(client):
    chat, conversation = client("echo"), ""
    for number in range(5):
        conversation = chat.chat(str(number), conversation)["conversation_id"]
    pages, first_id = [], ""
    for _ in range(3):
        page = chat.get("/messages", conversation_id=conversation, limit=2, first_id=first_id)
        pages.append(([message["query"] for message in page["data"]], page["has_more"]))
        first_id = page["data"][0]["id"]
    assert pages == [(["3", "4"], True), (["1", "2"], True), (["0"], False)]
    whole = chat.get("/messages", conversation_id=conversation, limit=5000)
    assert [m["parent_message_id"] for m in whole["data"]] == [None, *(m["id"] for m in whole["data"][:-1])]
    assert whole["limit"] == 100


def test_conversations_are_named_sorted_and_paged(client):
    chat = client("support")
    first = chat.chat("  How heavy\nis it?", inputs={"name": "Ann"})["conversation_id"]
    second = chat.chat("重" * 200)["conversation_id"]
    third = chat.chat("Hi", auto_generate_name=False)["conversation_id"]
    chat.chat("More", first)

    def listed(**fields):
        return [conversation["id"] for conversation in chat.get("/conversations", **fields)["data"]]

    assert listed() == [first, third, second]
    assert listed(limit=1, last_id=first) == [third]
    assert listed(sort_by="created_at", last_id=first) == [second, third]
    page = chat.get("/conversations", sort_by="created_at")["data"]
    assert [c["name"] for c in page] == ["How heavy is it?", "重" * 49 + "…", "New conversation"]
    assert page[0]["introduction"] == "Welcome, Ann."
    assert chat.post(f"/conversations/{third}/name", name="Mine")["name"] == "Mine"
    assert chat.post(f"/conversations/{third}/name", auto_generate=True)["name"] == "Hi"
    assert refusal(chat.request("POST", f"/conversations/{third}/name")) == (400, "invalid_param")
    assert chat.get("/conversations", user=None)["data"] == []
    assert chat.request("DELETE", f"/conversations/{first}").status_code == 204
    assert listed() == [third, second]
    assert refusal(chat.request("POST", "/chat-messages", query="Hi", conversation_id=first))[0] == 404


def test_variables_are_listed_as_text_and_set_as_json(client):
    chat = client("support")
    conversation = chat.chat("茶")["conversation_id"]
    path = f"/conversations/{conversation}/variables"
    asked, plan, _ = chat.get(path)["data"]
    assert (asked["value"], plan["value"]) == ("['茶']", "free")
    assert (
        chat.get(path, variable_name="PLAN")["data"]
        == chat.get(path, last_id=asked["id"], limit=1)["data"]
        == [plan]
    )
    assert refusal(chat.request("PUT", f"{path}/{asked['id']}", value="text")) == (400, "bad_request")
    assert ok(chat.request("PUT", f"{path}/{asked['id']}", value=["set"]))["value"] == "['set']"
    chat.chat("next", conversation)
    assert chat.get(path)["data"][0]["value"] == "['set', 'next']"


def test_simultaneous_turns_lose_no_write(client):
    chat = client("support")
    conversation = chat.chat("0")["conversation_id"]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: chat.chat(str(number), conversation), range(1, 9)))
    written = chat.get(f"/conversations/{conversation}/variables")["data"][0]["value"]
    assert sorted(filter(str.isdigit, written)) == list("012345678")


def test_feedback_is_given_changed_and_withdrawn(client):
    chat = client("twin")
    reply = chat.chat("Hi")
    path = f"/messages/{reply['id']}/feedbacks"

    def shown():
        return chat.get("/messages", conversation_id=reply["conversation_id"])["data"][0]["feedback"]

    chat.post(path, rating="like")
    chat.post(path, rating="dislike", content="太短")
    assert shown() == {"rating": "dislike"}
    latest = chat.get("/app/feedbacks", limit=1)["data"][0]
    assert (latest["message_id"], latest["content"]) == (reply["id"], "太短")
    assert client("plain").get("/app/feedbacks")["data"] == []
    chat.post(path, rating=None)
    assert shown() is None and refusal(chat.request("POST", path, rating=None))[0] == 400


def test_questions_are_suggested_where_the_feature_is_on(client, model):
    model.replies = [
        "1.2 kg.",
        'Here:\n```json\n["And its size?", "价格呢？", "Colour?", "Four?",]\n```',
        "No list.",
    ]
    chat = client("support")
    path = f"/messages/{chat.chat('How heavy?')['id']}/suggested"
    assert chat.get(path)["data"] == ["And its size?", "价格呢？", "Colour?"]
    assert "How heavy?" in prompt_sent(model) and "1.2 kg." in prompt_sent(model)
    assert chat.get(path)["data"] == []
    plain = client("plain")
    assert refusal(plain.request("GET", f"/messages/{plain.chat('Hi')['id']}/suggested")) == (
        400,
        "bad_request",
    )


def test_an_app_describes_itself(client):
    chat = client("support")
    parameters = chat.get("/parameters")
    assert (parameters["opening_statement"], parameters["suggested_questions"]) == (
        "Welcome, {{name}}.",
        ["How heavy is it?"],
    )
    assert parameters["user_input_form"][0]["text-input"]["variable"] == "name"
    assert (
        parameters["file_upload"]["number_limits"],
        parameters["system_parameters"]["file_size_limit"],
    ) == (2, 1)
    assert (chat.get("/info")["mode"], chat.get("/site")["title"], chat.get("/meta")) == (
        "advanced-chat",
        "test",
        {"tool_icons": {}},
    )
    assert client("guarded").get("/parameters")["sensitive_word_avoidance"] == {"enabled": True}
    assert client("客服").get("/info") == client("%E5%AE%A2%E6%9C%8D").get("/info")


def test_annotations_answer_in_place_of_the_model_once_turned_on(client, model):
    faq = client("faq")
    refund = faq.post("/apps/annotations", question="How do I get a refund?", answer="Write to us.")
    hours = faq.post("/apps/annotations", question="营业时间是几点？", answer="九点。")
    assert faq.chat("How do I get a refund?")["answer"] == "Hello."
    job = faq.post("/apps/annotation-reply/enable", score_threshold=0.9, embedding_model_name="any")
    assert faq.get(f"/apps/annotation-reply/enable/status/{job['job_id']}")["job_status"] == "completed"
    assert faq.get("/parameters")["annotation_reply"] == {"enabled": True}
    queries = ("how do I get a REFUND", "营业时间是几点", "How do I get a kettle?")
    assert [faq.chat(query)["answer"] for query in queries] == ["Write to us.", "九点。", "Hello."]
    assert len(model.requests) == 2
    ok(faq.request("PUT", f"/apps/annotations/{hours['id']}", question=hours["question"], answer="十点。"))
    assert faq.request("DELETE", f"/apps/annotations/{refund['id']}").status_code == 204
    assert [faq.chat(query)["answer"] for query in queries[:2]] == ["Hello.", "十点。"]
    page = faq.get("/apps/annotations", keyword="十点")
    assert (page["total"], page["data"][0]["hit_count"]) == (1, 2)
    faq.post("/apps/annotation-reply/disable")
    assert faq.chat(queries[1])["answer"] == "Hello."


def test_speech_goes_through_the_provider(client, model):
    chat = client("support")

    def transcribe(who, name):
        return who.raw("POST", "/audio-to-text", files={"file": (name, b"sound")})

    assert ok(transcribe(chat, "question.mp3")) == {"text": TRANSCRIPT}
    assert refusal(transcribe(chat, "notes.txt")) == (415, "unsupported_audio_type")
    assert refusal(transcribe(client("plain"), "question.mp3")) == (400, "speech_to_text_disabled")
    spoken = chat.request("POST", "/text-to-audio", message_id=chat.chat("Hi")["id"])
    assert (spoken.content, spoken.headers["content-type"]) == (AUDIO, "audio/mpeg")
    assert (model.requests[-1].json["input"], model.requests[-1].json["voice"]) == ("Hello.", "nova")
    model.requests.clear()
    assert chat.request("POST", "/text-to-audio", text="这是一句话。" * 1000).content == AUDIO * 2
    assert [sent.json["input"][-1] for sent in model.requests] == ["。", "。"]


def test_annotations_are_matched_by_meaning_and_by_words_if_the_embedder_fails(
    serve, mock_model, tmp_path, monkeypatch
):
    def embedded(text):
        return [0, 1] if "kettle" in text else [1, 0]

    monkeypatch.setattr("tests.models.mock.vector", embedded)
    (tmp_path / "chatloom.toml").write_text('[server]\nannotation_embedder = "openai:embedder"')
    server = serve(apps.write(tmp_path, apps.export({"say": apps.answer("No match.")})))
    faq = server.client("app")
    faq.post("/apps/annotations", question="How do I get a refund?", answer="Write to us.")
    faq.post("/apps/annotations", question="Is the kettle steel?", answer="It is.")
    faq.post("/apps/annotation-reply/enable", score_threshold=0.9, embedding_model_name="any")
    assert [faq.chat(query)["answer"] for query in ("Money back", "Metal kettle")] == [
        "Write to us.",
        "It is.",
    ]
    assert mock_model.requests[-1].json["input"] == ["Metal kettle"]
    mock_model.replies = [Refusal(400, "No such model.")] * 2
    queries = ("Money back, please", "how do I get a refund")
    assert [faq.chat(query)["answer"] for query in queries] == ["No match.", "Write to us."]
    assert "by their words alone" in server.log
