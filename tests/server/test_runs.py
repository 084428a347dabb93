import json
from base64 import b64decode
from itertools import groupby

import pytest

from chatloom.testing import ToolCall
from tests.models.mock import AUDIO, BreakOff, Refusal, Stall
from tests.server.serving import answer_of, eventually, refusal, until
from tests.server.shop import SECRET, prompt_sent


def order_of(frames):
    return [event for event, _ in groupby(frame["event"] for frame in frames)]


def test_a_blocking_turn_gives_its_answer_usage_and_sources(client, model):
    model.replies = ["It weighs 1.2 kg."]
    reply = client("support").chat("How heavy is the Aurora kettle?", files=None, pinned=False)
    assert (reply["answer"], reply["mode"], reply["id"]) == (
        "It weighs 1.2 kg.",
        "advanced-chat",
        reply["message_id"],
    )
    assert reply["metadata"]["usage"]["total_tokens"] == 18
    assert [source["document_name"] for source in reply["metadata"]["retriever_resources"]] == ["aurora.md"]


def test_an_empty_field_is_taken_as_absent(client):
    assert client("plain").chat("Hi", inputs=[], files="", response_mode="")["answer"] == "Hello."
    assert refusal(client("plain").request("POST", "/chat-messages", query="Hi", inputs=["a"]))[0] == 400


def test_no_event_shows_a_secret_whether_live_or_told_again(client, model):
    model.replies = [Stall("So far")]
    chat = client("secretive")
    live = chat.stream(query="Hi")
    run_id = (started := next(live))["task_id"]
    eventually(lambda: model.requests)
    joined = chat.follow(run_id)
    early = [next(joined) for _ in range(6)]
    assert (early[-1]["event"], early[-1]["data"]["node_id"]) == ("node_started", "llm")
    model.release()
    told = json.dumps([started, *live, *early, *joined, *chat.follow(run_id)])
    assert SECRET in prompt_sent(model) and "Key:" in told and SECRET not in told


def test_a_chatflow_streams_in_difys_order_and_shows_its_prompt(client, model):
    model.replies = ['你好，\u2028"world"']
    frames = list(client("plain").stream(query="Hi"))
    assert order_of(frames) == [
        "workflow_started", "node_started", "node_finished", "node_started", "message", "node_finished",
        "node_started", "node_finished", "message_end", "workflow_finished",
    ]  # fmt: skip
    assert answer_of(frames) == '你好，\u2028"world"'
    assert len({(f["task_id"], f["conversation_id"], f["message_id"], f["created_at"]) for f in frames}) == 1
    ended = {f["data"]["node_id"]: f["data"] for f in frames if f["event"] == "node_finished"}
    assert ended["llm"]["process_data"]["prompts"] == [
        {"role": "system", "text": "Be brief.", "files": []},
        {"role": "user", "text": "Hi", "files": []},
    ]
    assert ended["llm"]["execution_metadata"]["total_tokens"] == 18


def test_a_failing_turn_ends_in_an_error_and_the_conversation_goes_on(client, model):
    model.replies = [BreakOff("Half"), Refusal(401, "Bad key."), "Whole."]
    chat = client("plain")
    frames = list(chat.stream(query="One"))
    assert order_of(frames)[-3:] == ["node_finished", "workflow_finished", "error"]
    assert (frames[-2]["data"]["status"], frames[-1]["code"]) == ("failed", "completion_request_error")
    conversation = frames[0]["conversation_id"]
    assert (
        refusal(chat.request("POST", "/chat-messages", query="Two", conversation_id=conversation))[0] == 400
    )
    assert chat.chat("Three", conversation)["answer"] == "Whole."
    messages = chat.get("/messages", conversation_id=conversation)["data"]
    assert [(m["answer"], m["status"]) for m in messages] == [
        ("Half", "error"),
        ("", "error"),
        ("Whole.", "normal"),
    ]


def test_a_workflow_streams_text_and_is_logged(client, model):
    model.replies = ["Short."]
    flow = client("summary")
    frames = list(flow.stream("/workflows/run", inputs={"text": "一篇长文"}))
    chunks = [frame["data"] for frame in frames if frame["event"] == "text_chunk"]
    assert "".join(chunk["text"] for chunk in chunks) == "Short."
    assert chunks[0]["from_variable_selector"] == ["llm", "text"]
    end = frames[-1]["data"]
    assert (frames[-1]["event"], end["status"], end["outputs"]) == (
        "workflow_finished",
        "succeeded",
        {"summary": "Short."},
    )
    model.replies = [Refusal(400)]
    failed = flow.post(f"/workflows/{end['workflow_id']}/run", inputs={"text": "other"})["data"]
    assert failed["status"] == "failed" and "Slow down" in failed["error"]
    detail = flow.get(f"/workflows/run/{end['id']}")
    assert (json.loads(detail["inputs"]), detail["total_tokens"]) == ({"text": "一篇长文"}, 18)

    def logged(**wanted):
        page = flow.get("/workflows/logs", created_by_end_user_session_id=flow.user, **wanted)
        return [entry["workflow_run"]["id"] for entry in page["data"]]

    assert logged() == [failed["id"], end["id"]]
    assert logged(keyword="长文") == logged(status="succeeded") == logged(page=2, limit=1) == [end["id"]]
    assert logged(created_at__before="2020-01-01T00:00:00Z") == []
    assert flow.get(f"/end-users/{end['created_by']['id']}")["session_id"] == flow.user


def test_an_iteration_has_events_of_its_own(client):
    frames = list(client("batch").stream("/workflows/run", inputs={"text": "a b"}))
    seen = [
        (f["event"], f["data"]["node_id"])
        for f in frames
        if f["data"].get("node_id") in ("each", "first", "wrap")
    ]
    one_round = [("iteration_next", "each"), ("node_started", "wrap"), ("node_finished", "wrap")]
    opening, closing = ["node_started", "iteration_started"], ["iteration_completed", "node_finished"]
    assert seen == [(e, "each") for e in opening] + one_round * 2 + [(e, "each") for e in closing]
    assert {f["data"]["iteration_id"] for f in frames if f["data"].get("node_id") == "wrap"} == {"each"}
    completed = until(iter(frames), "iteration_completed")["data"]
    assert (completed["outputs"], completed["steps"]) == ({"output": ["<a>", "<b>"]}, 2)


def test_a_chatbot_and_a_text_generator_send_no_workflow_events(client, model):
    assert order_of(client("chatbot").stream(query="Hi")) == ["message", "message_end"]
    frames = list(client("writer").stream("/completion-messages", inputs={"topic": "tea"}))
    assert order_of(frames) == ["message", "message_end"] and "conversation_id" not in frames[0]
    assert prompt_sent(model) == "Write about tea."


def test_an_agent_streams_its_thoughts_and_lists_them_later(client, model):
    model.replies = [ToolCall("c1", "get_order", '{"number": "7"}'), "With Heron."]
    agent = client("agent")
    frames = list(agent.stream(query="Where is order 7?"))
    assert set(order_of(frames)) == {"agent_thought", "agent_message", "message_end"}
    assert answer_of(frames) == "With Heron."
    step = agent.get("/messages", conversation_id=frames[0]["conversation_id"])["data"][0]["agent_thoughts"][
        0
    ]
    assert (step["id"], step["tool"]) == (frames[0]["id"], "get_order")
    assert json.loads(step["tool_input"]) == {"get_order": {"number": "7"}}
    assert "Heron" in json.loads(step["observation"])["get_order"]
    assert refusal(agent.request("POST", "/chat-messages", query="Hi")) == (400, "bad_request")


@pytest.mark.parametrize(
    ("app", "path", "fields", "expected"),
    [
        ("summary", "/chat-messages", {"query": "Hi"}, (400, "not_chat_app")),
        ("plain", "/workflows/run", {}, (400, "not_workflow_app")),
        ("plain", "/completion-messages", {}, (400, "app_unavailable")),
        ("broken", "/workflows/run", {}, (400, "app_unavailable")),
        ("summary", "/workflows/run", {}, (400, "invalid_param")),
        ("summary", "/workflows/another-version/run", {"inputs": {"text": "x"}}, (404, "not_found")),
        ("plain", "/chat-messages", {}, (400, "invalid_param")),
        ("plain", "/chat-messages", {"query": "Hi", "user": ""}, (400, "invalid_param")),
        ("plain", "/chat-messages", {"query": "Hi", "conversation_id": "gone"}, (404, "not_found")),
        ("support", "/chat-messages", {"query": "Hi", "inputs": {"name": "x" * 21}}, (400, "invalid_param")),
        ("nobody", "/chat-messages", {"query": "Hi"}, (401, "unauthorized")),
        ("plain", "/info", {}, (405, "method_not_allowed")),
        ("plain", "/nothing", {}, (404, "not_found")),
    ],
)
def test_a_bad_request_is_refused_before_any_stream(client, model, app, path, fields, expected):
    assert refusal(client(app).request("POST", path, response_mode="streaming", **fields)) == expected
    assert not model.requests


def test_a_stopped_turn_keeps_what_it_said_and_changes_no_variable(client, model):
    model.replies = [Stall("So far")]
    chat = client("support")
    stream = chat.stream(query="Kettle?")
    first = until(stream, "message")
    assert chat.post(f"/chat-messages/{first['task_id']}/stop") == {"result": "success"}
    rest = list(stream)
    assert (
        order_of(rest)[-2:] == ["message_end", "workflow_finished"]
        and rest[-1]["data"]["status"] == "stopped"
    )
    stored = chat.get("/messages", conversation_id=first["conversation_id"])["data"][0]
    assert stored["answer"] == answer_of([first, *rest])
    assert chat.get(f"/conversations/{first['conversation_id']}/variables")["data"][0]["value"] == "[]"


def test_a_run_outlives_its_client_and_is_told_again_live_or_stored(client, model):
    model.replies = [Stall("The whole answer.")]
    chat = client("plain")
    dropped = chat.stream(query="Hi")
    run_id = until(dropped, "message")["workflow_run_id"]
    dropped.close()
    again = chat.follow(run_id)
    assert next(again)["event"] == "workflow_started"
    model.release()
    live, stored = list(again), list(chat.follow(run_id))
    assert answer_of(live) == answer_of(stored) == "The whole answer."
    assert live[-1] == stored[-1] and stored[-1]["data"]["status"] == "succeeded"
    ended = [[f["data"]["id"] for f in frames if f["event"] == "node_finished"] for frames in (live, stored)]
    assert ended[0] == ended[1]


def test_a_form_pauses_a_run_and_its_answer_resumes_it(client):
    chat = client("approval")
    frames = list(chat.stream(query="Refund me"))
    assert order_of(frames)[-2:] == ["human_input_required", "workflow_paused"]
    run_id, path = frames[0]["workflow_run_id"], f"/form/human_input/{frames[-2]['data']['form_token']}"
    form = chat.get(path)
    assert (form["inputs"][0]["output_variable_name"], form["user_actions"][0]["id"]) == ("note", "yes")
    assert list(chat.follow(run_id))[-1]["event"] == "workflow_paused"
    waiting = chat.follow(run_id, continue_on_pause="true")
    until(waiting, "workflow_paused")
    assert refusal(chat.request("POST", path, action="maybe")) == (400, "invalid_param")
    assert chat.post(path, action="yes", inputs={"note": "today"}) == {}
    assert answer_of(waiting) == "Refunded: today"
    assert answer_of(chat.follow(run_id)) == "Checking. Refunded: today"
    assert (
        refusal(chat.request("POST", path, action="yes"))[0] == refusal(chat.request("GET", path))[0] == 412
    )


def test_without_a_snapshot_only_what_is_still_to_come_is_sent(client):
    chat = client("approval")
    paused = chat.chat("Refund me")
    waiting = chat.follow(paused["id"], include_state_snapshot="false")
    token = paused["data"]["reasons"][0]["form_token"]
    chat.post(f"/form/human_input/{token}", action="yes", inputs={"note": "today"})
    frames = list(waiting)
    assert (answer_of(frames), "workflow_paused" in order_of(frames)) == ("Refunded: today", False)
    filled = until(iter(frames), "human_input_form_filled")["data"]
    assert (filled["rendered_content"], filled["action_text"]) == ("Refund? today", "Approve")
    assert order_of(chat.follow(paused["id"], include_state_snapshot="false")) == ["workflow_finished"]
    assert answer_of(chat.follow(paused["id"], include_state_snapshot="true")) == "Checking. Refunded: today"


def test_without_a_snapshot_a_run_under_way_is_not_told_again(client, model):
    model.replies = [Stall("Half")]
    chat = client("plain")
    running = chat.stream(query="Hi")
    following = chat.follow(until(running, "message")["workflow_run_id"], include_state_snapshot="false")
    model.release()
    frames = list(following)
    assert (frames[-1]["event"], "workflow_started" in order_of(frames)) == ("workflow_finished", False)


def test_an_agent_node_logs_its_rounds_and_calls(client, model):
    model.replies = [ToolCall("c1", "get_order", '{"number": "7"}'), "With Heron."]
    frames = list(client("agent-node").stream(query="Where is order 7?"))
    logs = [frame["data"] for frame in frames if frame["event"] == "agent_log"]
    assert [f"{log['label']} {log['status']}" for log in logs] == [
        *("ROUND 1 start", "CALL get_order start", "CALL get_order success", "ROUND 1 success"),
        *("ROUND 2 start", "ROUND 2 success"),
    ]
    assert logs[2]["parent_id"] == logs[0]["id"] and "Heron" in logs[2]["data"]["output"]["tool_response"]
    started = [frame["data"] for frame in frames if frame["event"] == "node_started"]
    assert {log["node_execution_id"] for log in logs} == {started[1]["id"]}


def test_an_http_node_reads_an_uploads_link(client):
    chat = client("fetcher")
    upload = chat.upload("notes.txt", "水壶".encode())
    file = {"type": "document", "transfer_method": "local_file", "upload_file_id": upload["id"]}
    assert chat.chat("Hi", inputs={"f": file})["answer"] == "水壶"


def test_a_form_that_nobody_answers_takes_its_time_out_branch(client):
    chat = client("hasty")
    paused = chat.chat("Refund me")
    messages = {"conversation_id": paused["conversation_id"]}
    eventually(lambda: chat.get("/messages", **messages)["data"][0]["answer"] == "Checking. Too late.")
    token = paused["data"]["reasons"][0]["form_token"]
    assert refusal(chat.request("POST", f"/form/human_input/{token}", action="yes"))[0] == 412
    timeout = until(chat.follow(paused["id"]), "human_input_form_timeout")["data"]
    assert timeout["expiration_time"] == paused["data"]["reasons"][0]["expiration_time"]


def test_moderation_answers_a_flagged_query_without_a_model(client, model):
    chat = client("guarded")
    reply = chat.chat("这是违禁词吗")
    assert (reply["answer"], model.requests) == ("Ask something else.", [])
    assert (
        chat.get("/messages", conversation_id=reply["conversation_id"])["data"][0]["answer"]
        == reply["answer"]
    )


def test_moderation_replaces_a_flagged_answer_and_keeps_it_out_of_history(client, model):
    model.replies = ["This is FORBIDDEN talk.", "Fine."]
    chat = client("guarded")
    frames = list(chat.stream(query="Hi"))
    assert "forbidden" not in answer_of(frames).lower()
    assert until(iter(frames), "message_replace")["answer"] == "Withheld."
    assert chat.chat("Again", frames[0]["conversation_id"])["answer"] == "Fine."
    assert "Withheld." in prompt_sent(model) and "talk" not in prompt_sent(model)


def test_moderation_holds_after_a_form(client):
    chat = client("guarded-approval")
    paused = chat.chat("Refund me")
    token = paused["data"]["reasons"][0]["form_token"]
    chat.post(f"/form/human_input/{token}", action="yes", inputs={"note": "forbidden"})
    assert list(chat.follow(paused["id"]))[-1]["data"]["outputs"]["answer"] == "Withheld."


def test_an_app_that_plays_its_answers_streams_audio(client):
    frames = list(client("speaker").stream(query="Hi"))
    assert order_of(frames)[-2:] == ["tts_message", "tts_message_end"]
    assert b"".join(b64decode(frame["audio"]) for frame in frames if "audio" in frame) == AUDIO
