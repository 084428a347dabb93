"""Pieces of Dify's replies that several routes and events share."""

import json
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from chatloom.engine.events import AgentThought, Form, RunResult
from chatloom.runtime.turn_runner import public_id
from chatloom.store.features.end_users import end_user_id
from chatloom.store.journal.records import RunRecord
from chatloom.values import File, Json, describes_file, dumps


def part_id(run_id: str, kind: str, number: int) -> str:
    """The id of something that a run numbers. `kind` is one hexadecimal digit."""
    return f"{run_id[:24]}{kind}{number:011x}"


def derived_id(*parts: str) -> str:
    return str(uuid5(NAMESPACE_URL, "\0".join(("chatloom", *parts))))


def resources(record: RunRecord, citations: list[Json]) -> list[Json]:
    added = {"message_id": record.id, "created_at": int(record.created_at), "summary": None}
    return [citation | added | {"id": part_id(record.id, "c", at)} for at, citation in enumerate(citations)]


def message_metadata(record: RunRecord, result: RunResult) -> Json:
    return {"usage": result.usage.to_json(), "retriever_resources": resources(record, result.citations)}


def message_file(stored: Json, belongs_to: str) -> Json:
    """`stored` is a file as `File.to_json` gives it."""
    names = ("filename", "type", "url", "mime_type", "size", "transfer_method")
    return {name: stored[name] for name in names} | {
        "id": stored["related_id"] or derived_id(stored["url"]),
        "upload_file_id": stored["related_id"],
        "belongs_to": belongs_to,
    }


def files_among(outputs: Json | None) -> list[Json]:
    """The files that are outputs, or items of outputs."""
    items = (
        item for value in (outputs or {}).values() for item in (value if isinstance(value, list) else [value])
    )
    return [
        item.to_json() if isinstance(item, File) else item
        for item in items
        if isinstance(item, File) or describes_file(item)
    ]


def thought(run_id: str, step: AgentThought) -> Json:
    return {
        "id": part_id(run_id, "a", step.position),
        "position": step.position,
        "thought": step.thought,
        "tool": step.tool,
        "tool_labels": {},
        "tool_input": step.tool and dumps({step.tool: tool_arguments(step)}),
        "observation": step.observation and dumps({step.tool: step.observation}),
        "message_files": [message_file(file, "assistant")["id"] for file in step.files],
    }


def tool_arguments(step: AgentThought) -> Any:
    try:
        return json.loads(step.tool_input)
    except ValueError:  # A secret was masked across its syntax.
        return step.tool_input


def run_summary(record: RunRecord) -> Json:
    """What a run's detail, its log entry and its last event have in common."""
    is_over = record.status not in ("running", "paused")
    return {
        "id": record.id,
        "workflow_id": public_id("workflow", record.app),
        "status": record.status,
        "error": record.error,
        "elapsed_time": record.elapsed,
        "total_tokens": record.usage.get("total_tokens", 0),
        "total_steps": record.steps,
        "exceptions_count": record.handled_failures,
        "created_at": int(record.created_at),
        "finished_at": int(record.created_at + record.elapsed) if is_over else None,
    }


def run_end(record: RunRecord, result: RunResult) -> Json:
    """The `data` of `workflow_finished` or `workflow_paused`. The result knows of a failure to store it."""
    data = run_summary(record) | {
        "status": result.status,
        "error": result.error,
        "outputs": result.outputs,
        "files": files_among(result.outputs),
        "created_by": {"id": end_user_id(record.app, record.end_user), "user": record.end_user},
    }
    if result.status == "paused":
        data["workflow_run_id"] = record.id
        data["paused_nodes"] = [form.node_id for form in result.forms]
        data["reasons"] = [{"TYPE": "human_input_required"} | form_request(form) for form in result.forms]
    return data


def form_request(form: Form) -> Json:
    return {
        "form_id": derived_id("form", form.token),
        "form_token": form.token,
        "node_id": form.node_id,
        "node_title": form.title,
        "form_content": form.content,
        "inputs": [_form_field(field) for field in form.inputs],
        "actions": form.actions,
        "display_in_ui": True,
        "resolved_default_values": {f["variable"]: f["default"] for f in form.inputs if f["default"]},
        "expiration_time": int(form.expires_at),
    }


def _form_field(field: Json) -> Json:
    shown = {"type": field["type"], "output_variable_name": field["variable"]}
    if field["type"] == "select":
        return shown | {"option_source": {"type": "constant", "selector": [], "value": field["options"]}}
    if "file" in field["type"]:
        rules = {name: field[name] for name in ("allowed_file_types", "allowed_file_extensions")}
        return shown | rules | {"number_limits": field["max_length"]}
    return shown | {"default": {"type": "constant", "selector": [], "value": field["default"] or ""}}
