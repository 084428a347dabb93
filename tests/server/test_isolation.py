"""Every route that takes an id is tried as another user and as another app."""

from pathlib import Path

import pytest

from chatloom.server.application import ROUTES
from chatloom.server.http.access import anyone, app_key, dataset_key
from tests import apps
from tests.models.mock import Stall
from tests.server.serving import refusal, until
from tests.server.shop import FEATURES, FORM, old_mode

SECRET = "what only Ann said"
APP_WIDE = ("end_user_id", "annotation_id", "job_id", "model", "workflow_id")
"""Ids of things that belong to an app and to none of its users."""
OTHER_FIELDS = {
    "text": "Hi",
    "query": "Hi",
    "name": "x",
    "rating": "like",
    "value": "x",
    "question": "q",
    "answer": "a",
}


def ids_of(route):
    names = route.params.model_fields.keys() - {"created_by_end_user_session_id"}  # a filter, by `user`
    return sorted(name for name in names if name.endswith("_id") or name in ("token", "model"))


def write_apps(folder):
    nodes = {"llm": apps.llm("", memory=True), "say": apps.answer("{{#llm.text#}}"), "ask": FORM}
    chat = apps.export(nodes, variables=[apps.variable("plan", "string", SECRET)], features=FEATURES)
    document = apps.field("doc", "file")
    flow = apps.export({"end": apps.end(doc="start.doc")}, mode="workflow", inputs=[document])
    for name, data in {"chat": chat, "flow": flow, "text": old_mode("completion", pre_prompt="Hi")}.items():
        apps.write(folder, data, name)
        apps.write(folder, data, f"other-{name}")


def test_no_user_or_app_reaches_anothers_things(serve, mock_model, tmp_path):
    write_apps(tmp_path)
    server = serve(tmp_path)
    ann = server.client("chat")
    upload, paused = ann.upload("a.txt", SECRET.encode()), ann.chat(SECRET)
    conversation = paused["conversation_id"]
    mock_model.replies = [Stall("So far"), "Hello."]
    running = ann.stream(query=SECRET)
    owned = dict.fromkeys(("message_id", "run_id", "first_id"), paused["id"]) | {
        "conversation_id": conversation,
        "last_id": conversation,
        "task_id": until(running, "message")["task_id"],
        "file_id": upload["id"],
        "end_user_id": upload["created_by"],
        "token": paused["data"]["reasons"][0]["form_token"],
        "variable_id": ann.get(f"/conversations/{conversation}/variables")["data"][0]["id"],
        "annotation_id": ann.post("/apps/annotations", question=SECRET, answer=SECRET)["id"],
        "job_id": ann.post("/apps/annotation-reply/disable")["job_id"],
        "workflow_id": server.client("flow").post("/workflows/run")["data"]["workflow_id"],
        "model": "chat",
    }

    def everything():
        paths = (
            "/messages",
            "/conversations",
            f"/conversations/{conversation}/variables",
            "/apps/annotations",
        )
        return [
            ann.get(path, conversation_id=conversation)
            for path in (*paths, f"/form/human_input/{owned['token']}")
        ]

    before, tried = everything(), 0
    for route in ROUTES:
        if (
            route.router.admit is not app_key or route.path == "/v1/context/compile"
        ):  # its ids are the caller's own
            continue
        for name in ids_of(route):
            app = (
                "flow"
                if route.path.endswith("/run")
                else "text"
                if route.path.endswith("completion-messages")
                else "chat"
            )
            strangers = [server.client(f"other-{app}"), *[server.client(app, "bob")] * (name not in APP_WIDE)]
            required = {
                n: owned[n] for n in ids_of(route) if n == name or route.params.model_fields[n].is_required()
            }
            path = route.path.removeprefix("/v1").format(action="disable", **owned)
            for stranger in strangers:
                response = stranger.request(route.method, path, **OTHER_FIELDS, **required, action="yes")
                tried += 1
                if name == "task_id":
                    assert response.json() == {"result": "success"}
                else:
                    assert refusal(response)[0] == 404, (route.method, route.path, name, response.text)
                assert SECRET not in response.text
    assert tried > 50
    attached = [{"transfer_method": "local_file", "upload_file_id": upload["id"]}]
    for stranger in (server.client("chat", "bob"), server.client("other-chat")):
        assert refusal(stranger.request("POST", "/chat-messages", query="Hi", files=attached))[0] == 404
        assert stranger.get("/conversations")["data"] == []
    assert (
        refusal(server.client("flow").request("POST", "/workflows/run", inputs={"doc": attached[0]}))[0]
        == 404
    )
    assert SECRET not in str(server.client("other-chat").get("/workflows/logs"))
    assert everything() == before
    mock_model.release()
    assert list(running)[-1]["event"] == "workflow_paused"


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
def test_without_dev_only_the_right_kind_of_key_opens_a_route(serve, tmp_path):
    write_apps(tmp_path)
    server = serve(tmp_path, dev=False)
    app = server.cli("keys", "create", str(tmp_path / "chat.yml")).stdout.removesuffix("\n")
    dataset = server.cli("keys", "create", "--dataset").stdout.removesuffix("\n")
    kept = "app-TheKeyThatDifyGave0123"
    assert server.cli("keys", "create", "flow", "--stdin", stdin=f"{kept}\r\n").returncode == 0

    def status(key, method, path):
        return server.client(key).raw(method, f"/..{path}").status_code

    assert {route.path for route in ROUTES if route.router.admit is anyone} == {
        "/healthz",
        "/files/{file_id}",
        "/documents/{document_id}",
    }
    for route in ROUTES:
        wrong_kind = {app_key: [dataset], dataset_key: [app]}.get(route.router.admit, [])
        for key in ["", "chat", "dataset", *wrong_kind] * (route.router.admit is not anyone):
            assert status(key, route.method, route.path) == 401, (route.path, key)
    assert status("", "GET", "/healthz") == status(dataset, "GET", "/v1/datasets") == 200
    assert server.client(app).get("/info")["mode"] == "advanced-chat"
    server.client(kept).post("/workflows/run")
    assert 'app="flow"' in server.client(kept).raw("GET", "/../metrics").text
    assert 'app="flow"' not in server.client(app).raw("GET", "/../metrics").text

    listed = server.cli("keys", "list").stdout
    stored = b"".join(path.read_bytes() for path in Path(server.database).parent.glob("chatloom.db*"))
    assert app[-4:] in listed and app not in listed and app not in server.log
    assert b"api_keys" in stored and app.encode() not in stored
    assert server.cli("keys", "revoke", app).returncode == 0
    assert status(app, "GET", "/v1/info") == 401
