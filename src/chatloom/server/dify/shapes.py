"""Pieces of Dify's replies that several routes and events share."""

import json
from typing import Any, Literal, NotRequired, cast
from uuid import NAMESPACE_URL, uuid5

from typing_extensions import TypedDict

from chatloom.engine.events import AgentThought, Form, RunResult, Status
from chatloom.runtime.turn_runner import public_id
from chatloom.store.features.end_users import end_user_id
from chatloom.store.journal.records import RunRecord
from chatloom.values import File, FileKind, Json, describes_file, dumps


class SuccessShape(TypedDict):
    result: Literal["success"]


class UsageShape(TypedDict):
    """Prices are decimal numbers, as text."""

    prompt_tokens: int
    prompt_unit_price: str
    prompt_price_unit: str
    prompt_price: str
    completion_tokens: int
    completion_unit_price: str
    completion_price_unit: str
    completion_price: str
    total_tokens: int
    total_price: str
    currency: str
    latency: float
    cached_tokens: int
    cache_write_tokens: int


class _CitedPassage(TypedDict, total=False):
    position: int | None
    dataset_id: str | None
    dataset_name: str | None
    document_id: str | None
    document_name: str | None
    segment_id: str | None
    data_source_type: str | None
    score: float | None
    content: str | None
    hit_count: int | None
    word_count: int | None
    segment_position: int | None
    index_node_hash: str | None
    doc_metadata: Json | None
    carried: bool


class ResourceShape(_CitedPassage):
    """A passage that a model was shown. A message imported from Dify has only the fields that Dify gave."""

    id: str
    message_id: str
    created_at: int
    summary: None


class MessageMetadataShape(TypedDict):
    usage: UsageShape
    retriever_resources: list[ResourceShape]


class _FileFields(TypedDict):
    filename: str
    type: FileKind
    url: str
    mime_type: str
    size: int
    transfer_method: str


class FileShape(_FileFields):
    dify_model_identity: str
    related_id: str | None
    extension: str
    remote_url: str | None


class MessageFileShape(_FileFields):
    id: str
    upload_file_id: str | None
    belongs_to: Literal["user", "assistant"]


class ThoughtShape(TypedDict):
    id: str
    position: int
    thought: str
    tool: str
    tool_labels: Json
    tool_input: str
    observation: str
    message_files: list[str]


class ConstantShape(TypedDict):
    type: Literal["constant"]
    selector: list[str]
    value: Any


class FormFieldShape(TypedDict):
    """A select has `option_source`, a file field has the rules for files, and any other has `default`."""

    type: str
    output_variable_name: str
    default: NotRequired[ConstantShape]
    option_source: NotRequired[ConstantShape]
    allowed_file_types: NotRequired[list[str]]
    allowed_file_extensions: NotRequired[list[str]]
    number_limits: NotRequired[int]


class FormActionShape(TypedDict):
    id: str
    title: str
    button_style: str


class FormShape(TypedDict):
    form_id: str
    form_token: str
    node_id: str
    node_title: str
    form_content: str
    inputs: list[FormFieldShape]
    actions: list[FormActionShape]
    display_in_ui: bool
    resolved_default_values: Json
    expiration_time: int


class PauseReasonShape(FormShape):
    TYPE: Literal["human_input_required"]


class RunSummaryShape(TypedDict):
    id: str
    workflow_id: str
    status: Status
    error: str | None
    elapsed_time: float
    total_tokens: int
    total_steps: int
    exceptions_count: int
    created_at: int
    finished_at: int | None


class RunCreatorShape(TypedDict):
    id: str
    user: str


class RunEndShape(RunSummaryShape):
    """`workflow_run_id`, `paused_nodes` and `reasons` come only with a paused run."""

    outputs: Json
    files: list[FileShape]
    created_by: RunCreatorShape
    workflow_run_id: NotRequired[str]
    paused_nodes: NotRequired[list[str]]
    reasons: NotRequired[list[PauseReasonShape]]


def part_id(run_id: str, kind: str, number: int) -> str:
    """The id of a run's numbered part, such as a step or a citation. `kind` is one hexadecimal digit."""
    return f"{run_id[:24]}{kind}{number:011x}"


def derived_id(*parts: str) -> str:
    return str(uuid5(NAMESPACE_URL, "\0".join(("chatloom", *parts))))


def resources(record: RunRecord, citations: list[Json]) -> list[ResourceShape]:
    added = {"message_id": record.id, "created_at": int(record.created_at), "summary": None}
    listed = [cited | added | {"id": part_id(record.id, "c", at)} for at, cited in enumerate(citations)]
    return cast(list[ResourceShape], listed)


def message_metadata(record: RunRecord, result: RunResult) -> MessageMetadataShape:
    usage = cast(UsageShape, result.usage.to_json())
    return {"usage": usage, "retriever_resources": resources(record, result.citations)}


def message_file(stored: Json, belongs_to: str) -> Json:
    """A `MessageFileShape`, from a file as `File.to_json` gives it."""
    return {name: stored[name] for name in _FileFields.__annotations__} | {
        "id": stored["related_id"] or derived_id(stored["url"]),
        "upload_file_id": stored["related_id"],
        "belongs_to": belongs_to,
    }


def files_among(outputs: Json | None) -> list[FileShape]:
    """The files that are outputs, or items of outputs."""
    items = (
        item for value in (outputs or {}).values() for item in (value if isinstance(value, list) else [value])
    )
    return [
        cast(FileShape, item.to_json() if isinstance(item, File) else item)
        for item in items
        if isinstance(item, File) or describes_file(item)
    ]


def thought(run_id: str, step: AgentThought) -> Json:
    """A `ThoughtShape`."""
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
    except ValueError:  # masking a secret broke the JSON
        return step.tool_input


def run_summary(record: RunRecord) -> RunSummaryShape:
    """What a run's detail, its log entry and its last event have in common."""
    is_over = record.status not in ("running", "paused")
    return {
        "id": record.id,
        "workflow_id": public_id("workflow", record.app),
        "status": cast(Status, record.status),
        "error": record.error,
        "elapsed_time": record.elapsed,
        "total_tokens": record.usage.get("total_tokens", 0),
        "total_steps": record.steps,
        "exceptions_count": record.handled_failures,
        "created_at": int(record.created_at),
        "finished_at": int(record.created_at + record.elapsed) if is_over else None,
    }


def run_end(record: RunRecord, result: RunResult) -> RunEndShape:
    """The `data` of `workflow_finished` or `workflow_paused`.

    Status and error are the result's, since the record does not show a failure to store the run.
    """
    data: RunEndShape = {
        **run_summary(record),  # type: ignore[typeddict-item]  # mypy asks `**` for the optional keys too
        "status": result.status,
        "error": result.error,
        "outputs": result.outputs,
        "files": files_among(result.outputs),
        "created_by": {"id": end_user_id(record.app, record.end_user), "user": record.end_user},
    }
    if result.status == "paused":
        data["workflow_run_id"] = record.id
        data["paused_nodes"] = [form.node_id for form in result.forms]
        data["reasons"] = [{"TYPE": "human_input_required", **form_request(form)} for form in result.forms]
    return data


def form_request(form: Form) -> FormShape:
    return {
        "form_id": derived_id("form", form.token),
        "form_token": form.token,
        "node_id": form.node_id,
        "node_title": form.title,
        "form_content": form.content,
        "inputs": [_form_field(field) for field in form.inputs],
        "actions": cast(list[FormActionShape], form.actions),
        "display_in_ui": True,
        "resolved_default_values": {f["variable"]: f["default"] for f in form.inputs if f["default"]},
        "expiration_time": int(form.expires_at),
    }


def _form_field(field: Json) -> FormFieldShape:
    shape: FormFieldShape = {"type": field["type"], "output_variable_name": field["variable"]}
    if field["type"] == "select":
        shape["option_source"] = {"type": "constant", "selector": [], "value": field["options"]}
    elif "file" in field["type"]:
        shape["allowed_file_types"] = field["allowed_file_types"]
        shape["allowed_file_extensions"] = field["allowed_file_extensions"]
        shape["number_limits"] = field["max_length"]
    else:
        shape["default"] = {"type": "constant", "selector": [], "value": field["default"] or ""}
    return shape
