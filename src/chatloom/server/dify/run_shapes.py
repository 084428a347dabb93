"""The replies and stream events of the routes that run an app, as types for the OpenAPI document.

Events are encoded without these types, for speed. A test checks real streams against the document.
"""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypeAliasType, TypedDict

from chatloom.dsl.export import Mode
from chatloom.server.dify.shapes import (
    FileShape,
    FormShape,
    MessageFileShape,
    MessageMetadataShape,
    RunEndShape,
    ThoughtShape,
)
from chatloom.server.http.errors import ErrorShape
from chatloom.values import Json


class AnswerShape(TypedDict):
    """`workflow_run_id` and `data` come only with a run that waits for a form."""

    event: Literal["message", "workflow_paused"]
    id: str
    task_id: str
    message_id: str
    conversation_id: NotRequired[str]
    mode: Mode
    answer: str
    metadata: MessageMetadataShape
    created_at: int
    workflow_run_id: NotRequired[str]
    data: NotRequired[RunEndShape]


class WorkflowResultShape(TypedDict):
    task_id: str
    workflow_run_id: str
    data: RunEndShape


class RunStartShape(TypedDict):
    id: str
    workflow_id: str
    sequence_number: int
    inputs: Json
    created_at: int
    reason: Literal["initial", "resumption"]


class NodeShape(TypedDict):
    id: str
    node_id: str
    node_type: str
    title: str
    index: int
    predecessor_node_id: str | None
    created_at: int
    extras: Json
    iteration_id: str | None
    loop_id: str | None


class NodeStartShape(NodeShape):
    inputs: Json | None
    metadata: NotRequired[Json]


class NodeCostShape(TypedDict, total=False):
    total_tokens: int
    total_price: str
    currency: str


class NodeEndShape(NodeShape):
    """`retry_index` comes with a retry; `steps` and `total_tokens` with an iteration or a loop."""

    inputs: Json
    process_data: Json
    outputs: Json | None
    status: Literal["succeeded", "failed", "exception", "retry"]
    error: str | None
    elapsed_time: float
    execution_metadata: NodeCostShape
    finished_at: int
    files: list[FileShape]
    retry_index: NotRequired[int]
    steps: NotRequired[int]
    total_tokens: NotRequired[int]


class TextChunkShape(TypedDict):
    text: str
    from_variable_selector: list[str]


class ReasoningChunkShape(TypedDict):
    reasoning: str
    node_id: str
    is_final: bool
    message_id: NotRequired[str]


class AgentLogShape(TypedDict):
    id: str
    parent_id: str | None
    node_execution_id: str
    node_id: str
    label: str
    status: Literal["start", "success", "error"]
    error: str | None
    data: Json
    metadata: Json


class FormFilledShape(TypedDict):
    node_id: str
    node_title: str
    rendered_content: str
    action_id: str
    action_text: str
    submitted_data: Json


class FormTimeoutShape(TypedDict):
    node_id: str
    node_title: str
    expiration_time: int


class _EventIds(TypedDict):
    task_id: str
    workflow_run_id: NotRequired[str]
    message_id: NotRequired[str]
    conversation_id: NotRequired[str]
    created_at: NotRequired[int]


class MessageEvent(_EventIds):
    event: Literal["message", "agent_message"]
    id: str
    answer: str
    from_variable_selector: list[str]


class MessageReplaceEvent(_EventIds):
    event: Literal["message_replace"]
    answer: str
    reason: str


class MessageEndEvent(_EventIds):
    event: Literal["message_end"]
    id: str
    metadata: MessageMetadataShape
    files: list[FileShape]


class MessageFileEvent(_EventIds, MessageFileShape):
    event: Literal["message_file"]


class ThoughtEvent(_EventIds, ThoughtShape):
    event: Literal["agent_thought"]


class AudioEvent(_EventIds):
    """`audio` is MP3 in base64."""

    event: Literal["tts_message", "tts_message_end"]
    audio: str


class ErrorEvent(_EventIds, ErrorShape):
    event: Literal["error"]


def _data_event(name: str, data: Any, *events: str) -> Any:
    """The type of events that hold nothing but their ids and `data`."""
    fields = _EventIds.__annotations__ | {"event": Literal[events], "data": data}
    return TypedDict(name, fields)  # type: ignore[operator]


_EVENTS: Any = (
    MessageEvent
    | MessageReplaceEvent
    | MessageEndEvent
    | MessageFileEvent
    | ThoughtEvent
    | AudioEvent
    | ErrorEvent
    | _data_event("RunStartEvent", RunStartShape, "workflow_started")
    | _data_event("RunEndEvent", RunEndShape, "workflow_finished", "workflow_paused")
    | _data_event("NodeStartEvent", NodeStartShape, "node_started", "iteration_started", "loop_started")
    | _data_event("RoundEvent", NodeShape, "iteration_next", "loop_next")
    | _data_event("NodeEndEvent", NodeEndShape, "node_finished", "node_retry")
    | _data_event("ContainerEndEvent", NodeEndShape, "iteration_completed", "loop_completed")
    | _data_event("TextChunkEvent", TextChunkShape, "text_chunk")
    | _data_event("ReasoningChunkEvent", ReasoningChunkShape, "reasoning_chunk")
    | _data_event("AgentLogEvent", AgentLogShape, "agent_log")
    | _data_event("FormRequiredEvent", FormShape, "human_input_required")
    | _data_event("FormFilledEvent", FormFilledShape, "human_input_form_filled")
    | _data_event("FormTimeoutEvent", FormTimeoutShape, "human_input_form_timeout")
)
RunEvent = TypeAliasType("RunEvent", Annotated[_EVENTS, Field(discriminator="event")])
