"""The surface that shows only in use: a real server's replies, events and metrics, and what `--json` prints.

A new route, or a new command with `--json`, needs a call here. A test says when one is missing.
"""

import json
import re
import tempfile
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.models.mock import MockProvider
from tests.release import shop
from tests.server.serving import Serving, eventually

_TYPES = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}
_PLUGIN = {
    "author": "acme",
    "name": "sampler",
    "version": "1.0.0",
    "python": "3.12",
    "entrypoint": "main",
    "may_call_models": False,
    "storage_bytes": 0,
    "providers": {"sampler": {"credentials": {}, "tools": {"sample": {}}}},
}


def observed():
    with tempfile.TemporaryDirectory() as scratch, MockProvider(shop.reply) as model:
        folder = Path(scratch)
        shop.write_shop(folder, shop.every_app())
        with Serving(folder, model, folder / "store.db") as server:
            shop.add_knowledge(server)
            tour = _Tour(server)
            for visit in (_chats, _other_modes, _forms, _about, _annotations, _other_protocols, _datasets):
                visit(tour)
            _commands(tour)
            _operation(tour)
            return tour.lines


class _Tour:
    """Makes calls, and keeps the shape of what comes back."""

    def __init__(self, server):
        self.server, self.lines = server, set()
        self.key = "support"
        self.ids = {}
        """What fills the braces of a path."""

    def __call__(self, route, *, file=None, refused=False, **fields):
        method, path = route.split()
        fields = {"user": "ann"} | fields
        given = {"params" if method == "GET" else "data" if file else "json": fields}
        with requests.Session() as session:
            session.trust_env = False
            url, headers = self.server.url + path.format(**self.ids), {"Authorization": f"Bearer {self.key}"}
            files = file and {"file": file}
            response = session.request(method, url, headers=headers, files=files, timeout=60, **given)
        assert response.ok != refused, f"{route}: {response.status_code} {response.text}"
        name = f"reply {route} {response.status_code}"
        media_type = response.headers.get("Content-Type", "nothing").partition(";")[0]
        self.lines.add(f"{name} gives {media_type}")
        if media_type == "text/event-stream":
            return self._events(name, response.text)
        if media_type != "application/json":
            return response.text
        self.lines.update(_shape(f"{name} $", response.json(), depth=1 if path == "/openapi.json" else 99))
        return response.json()

    def _events(self, name, text):
        sent = re.findall(r"^data: (.*)$", text, re.MULTILINE)
        events = [json.loads(data) for data in sent if data != "[DONE]"]
        self.lines.update(f"{name} ends with {data}" for data in sent[-1:] if data == "[DONE]")
        for event in events:
            self.lines.update(_shape(f"{name} {event.get('event', 'chunk')}", event))
        return events

    def command(self, name, *arguments):
        ran = self.server.cli(*name.split(), *arguments, "--json")
        assert ran.stdout, f"{name}: {ran.stderr}"
        self.lines.update(_shape(f"json chatloom {name} $", json.loads(ran.stdout)))


def _shape(path, value, depth=99):
    yield f"{path} is {_TYPES.get(type(value), 'null')}"
    if isinstance(value, dict) and depth:
        for key, item in value.items():
            yield from _shape(f"{path}.{key}", item, depth - 1)
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _shape(f"{path}[]", item, depth - 1)


def _upload(call):
    call.ids["file_id"] = (upload := call("POST /v1/files/upload", file=("note.txt", b"A note.")))["id"]
    call.ids["end_user_id"] = upload["created_by"]
    return [{"type": "document", "transfer_method": "local_file", "upload_file_id": upload["id"]}]


def _chats(call):
    first = call("POST /v1/chat-messages", query="The Alder?", inputs={"name": "Ann"}, files=_upload(call))
    call.ids |= {name: first[name] for name in ("conversation_id", "message_id", "task_id")}
    within = {"conversation_id": first["conversation_id"]}
    second = call("POST /v1/chat-messages", query="And the Birch?", **within)["id"]
    for query in ("The Birch?", "Think", "Swear", "Fail"):
        call("POST /v1/chat-messages", query=query, response_mode="streaming", **within)
    call("POST /v1/chat-messages", refused=True)
    call("POST /v1/chat-messages/{task_id}/stop")
    call("POST /v1/messages/{message_id}/feedbacks", rating="like", content="Good.")
    call("GET /v1/messages/{message_id}/suggested")
    call("GET /v1/app/feedbacks")
    (file,) = call("GET /v1/messages", **within)["data"][0]["message_files"]
    call("GET /files/{file_id}", **dict(re.findall(r"[?&](\w+)=([^&]*)", file["url"])))
    call("GET /v1/files/{file_id}/preview")
    call("GET /v1/end-users/{end_user_id}")
    call("GET /v1/conversations")
    call("POST /v1/conversations/{conversation_id}/name", name="Kettles")
    call.ids["variable_id"] = call("GET /v1/conversations/{conversation_id}/variables")["data"][0]["id"]
    call("PUT /v1/conversations/{conversation_id}/variables/{variable_id}", value="Changed")
    call.command("explain", first["id"])
    call.command("explain", second)
    call.command("explain", second, "--app", call.server.path / "support.yml", "--budget", 30)
    call.command("logs")
    call.command("evaluate", call.server.path / "support.yml", "--budgets", "30,auto")
    call("POST /v1/conversations/{conversation_id}/handoff", reason="A refund.")
    call("POST /v1/conversations/{conversation_id}/handoff/messages", text="Hello.", operator="Mia")
    call("GET /v1/handoffs")
    call("GET /v1/messages", **within)
    call("DELETE /v1/conversations/{conversation_id}/handoff")
    call("DELETE /v1/conversations/{conversation_id}")
    call("DELETE /v1/user-data", user="nobody")


def _other_modes(call):
    call.key = "agent"
    last = call("POST /v1/chat-messages", query="Order 7?", response_mode="streaming")[-1]
    call("GET /v1/messages", conversation_id=last["conversation_id"])
    call.command("explain", last["message_id"])
    call.key = "writer"
    call("POST /v1/completion-messages")
    call("POST /v1/completion-messages", response_mode="streaming")
    call("POST /v1/completion-messages/{task_id}/stop")
    call.key = "batch"
    inputs = {"docs": _upload(call)}
    run = call("POST /v1/workflows/run", inputs=inputs)["data"]
    call.ids |= {"run_id": run["id"], "workflow_id": run["workflow_id"]}
    call("POST /v1/workflows/run", inputs=inputs, response_mode="streaming")
    call("POST /v1/workflows/{workflow_id}/run", inputs=inputs)
    call("POST /v1/workflows/tasks/{task_id}/stop")
    call("GET /v1/workflows/run/{run_id}")
    call("GET /v1/workflows/logs")


def _forms(call):
    call.key = "refunds"
    call("POST /v1/chat-messages", query="The Alder?", response_mode="streaming")
    paused = call("POST /v1/chat-messages", query="The Alder?")
    call.ids |= {"token": paused["data"]["reasons"][0]["form_token"], "run_id": paused["workflow_run_id"]}
    call("GET /v1/form/human_input/{token}")
    call("POST /v1/form/human_input/{token}", action="yes", inputs={"note": "Fine."})
    client = call.server.client("refunds")
    eventually(lambda: client.get(f"/workflows/run/{call.ids['run_id']}")["status"] == "succeeded")
    call("GET /v1/workflow/{run_id}/events")


def _about(call):
    call.key = "support"
    for name in ("parameters", "info", "meta", "site"):
        call(f"GET /v1/{name}")
    call("POST /v1/audio-to-text", file=("question.mp3", b"ID3"))
    call("POST /v1/text-to-audio", text="Hello.")


def _annotations(call):
    said = {"question": "Opening hours?", "answer": "Nine to five."}
    call.ids |= {"annotation_id": call("POST /v1/apps/annotations", **said)["id"], "action": "enable"}
    call("PUT /v1/apps/annotations/{annotation_id}", **said)
    call("GET /v1/apps/annotations")
    call.ids["job_id"] = call("POST /v1/apps/annotation-reply/{action}")["job_id"]
    call("GET /v1/apps/annotation-reply/{action}/status/{job_id}")
    call("DELETE /v1/apps/annotations/{annotation_id}")


def _other_protocols(call):
    call.ids["model"] = call("GET /v1/models")["data"][0]["id"]
    call("GET /v1/models/{model}")
    messages = [{"role": "user", "content": "The Alder?"}]
    call("POST /v1/chat/completions", messages=messages)
    call("POST /v1/chat/completions", messages=messages, stream=True, stream_options={"include_usage": True})
    call("POST /v1/chat/completions", refused=True)
    passages = [{"id": "a", "title": "Alder", "content": shop.DOCUMENTS["alder"]}]
    call("POST /v1/context/compile", conversation_id="c", query="The Alder?", budget=600, passages=passages)


def _datasets(call):
    call.key, base = "dataset", "/v1/datasets/{dataset_id}"
    call.ids |= {
        "dataset_id": call("POST /v1/datasets", name="toasters")["id"],
        "model_type": "text-embedding",
    }
    call("GET /v1/workspaces/current/models/model-types/{model_type}")
    tag = call("POST /v1/datasets/tags", name="kitchen")["id"]
    binding = {"target_id": call.ids["dataset_id"], "tag_ids": [tag]}
    call("PATCH /v1/datasets/tags", tag_id=tag, name="home")
    call("POST /v1/datasets/tags/binding", **binding)
    for route in ("GET /v1/datasets/tags", f"GET {base}/tags", f"POST {base}/tags", "GET /v1/datasets"):
        call(route)
    call(f"GET {base}")
    call(f"PATCH {base}", description="Toasters.")
    _documents(call, base)
    call("POST /v1/datasets/tags/unbinding", **binding)
    call("DELETE /v1/datasets/tags", tag_id=tag)
    call(f"DELETE {base}")


def _documents(call, base):
    document, text = f"{base}/documents/{{document_id}}", "The Cedar toaster has four slots."
    for by in ("-by-", "_by_"):
        call(f"POST {base}/document/create{by}file", file=("cedar.txt", text))
        made = call(
            f"POST {base}/document/create{by}text", name="a", text=text, doc_form="hierarchical_model"
        )
        call.ids["document_id"] = made["document"]["id"]
        call(f"POST {document}/update{by}text", text=text)
        call(f"POST {document}/update{by}file", file=(f"b{by}.txt", text))
    call.ids["batch"] = call(f"PATCH {document}", file=("c.txt", text))["batch"]
    call(f"GET {base}/documents/{{batch}}/indexing-status")
    link = call(f"GET {document}/download")["url"]
    call("GET /documents/{document_id}", **dict(re.findall(r"[?&](\w+)=([^&]*)", link)))
    call(f"POST {base}/documents/download-zip", document_ids=[call.ids["document_id"]])
    call(f"PATCH {base}/documents/status/{{action}}", document_ids=[call.ids["document_id"]])
    call.ids["metadata_id"] = call(f"POST {base}/metadata", name="make", type="string")["id"]
    call(f"PATCH {base}/metadata/{{metadata_id}}", name="brand")
    values = {"document_id": call.ids["document_id"], "metadata_list": [{"name": "brand", "value": "Cedar"}]}
    call(f"POST {base}/documents/metadata", operation_data=[values])
    call(f"POST {base}/metadata/built-in/{{action}}")
    for path in (f"{base}/metadata", f"{base}/metadata/built-in", f"{base}/documents", document):
        call(f"GET {path}")
    for name in ("retrieve", "hit-testing"):
        call(f"POST {base}/{name}", query="toaster")
    _segments(call, f"{document}/segments")
    call(f"DELETE {base}/metadata/{{metadata_id}}")
    call(f"DELETE {document}")


def _segments(call, segments):
    segment = f"{segments}/{{segment_id}}"
    added = call(f"POST {segments}", segments=[{"content": "It costs $45.", "keywords": ["price"]}])
    call.ids["segment_id"] = added["data"][0]["id"]
    call(f"POST {segment}", segment={"content": "It costs $49."})
    call.ids["child_chunk_id"] = call(f"POST {segment}/child_chunks", content="Price")["data"]["id"]
    for path in (segments, segment, f"{segment}/child_chunks"):
        call(f"GET {path}")
    call(f"PATCH {segment}/child_chunks/{{child_chunk_id}}", content="Cost")
    call(f"DELETE {segment}/child_chunks/{{child_chunk_id}}")
    call(f"DELETE {segment}")


def _commands(call):
    folder = call.server.path
    (folder / "broken.yml").write_text("not: an export")
    call.command("check", folder)
    call.command("run", folder / "support.yml", "The Alder?")
    call.command("run", folder / "refunds.yml", "The Alder?")
    call.command("knowledge search", "kettles", "Alder")
    datasets = call.server.client("dataset")
    tag, (base,) = datasets.post("/datasets/tags", name="kitchen"), datasets.get("/datasets")["data"]
    datasets.request("POST", "/datasets/tags/binding", tag_ids=[tag["id"]], target_id=base["id"])
    call.command("knowledge list")
    call.server.cli("keys", "create", "support")
    call.command("keys list")
    # Installing a plugin takes a network, so this is the record that an install leaves.
    record = Path(call.server.env["CHATLOOM_HOME"], "plugins", "acme.sampler", "plugin.json")
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"format": 1, "build": "1", "manifest": _PLUGIN}))
    call.command("plugins list")


def _operation(call):
    call("GET /healthz")
    call("GET /openapi.json")
    for family in text_string_to_metric_families(call("GET /metrics")):
        if family.name.startswith("chatloom") and not family.name.endswith("_created"):
            call.lines.add(name := f"metric {family.name}")
            call.lines.update(f"{name} by {label}" for sample in family.samples for label in sample.labels)
