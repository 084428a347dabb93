"""What a run tells its listeners. Each event has a `type`; Dify's wire shapes are made by the server."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from chatloom.models.base import Usage

Status = Literal["running", "succeeded", "partial-succeeded", "failed", "stopped", "paused"]
SUCCEEDED = ("succeeded", "partial-succeeded")
"""The statuses of a run that reached its end."""
NodeStatus = Literal["running", "succeeded", "failed", "exception", "stopped", "paused"]


@dataclass(slots=True)
class NodeRun:
    """One execution of a node. The status `exception` is a failure that its error strategy handled."""

    index: int
    node_id: str
    node_type: str
    title: str
    predecessor: str | None
    rounds: tuple[tuple[str, int], ...]
    """Each container around the node, outermost first, with its round."""
    started_at: float
    inputs: dict[str, Any]
    details: dict[str, Any]
    """Dify's `process_data`."""
    status: NodeStatus = "running"
    outputs: dict[str, Any] | None = None
    handle: str | None = None
    error: str | None = None
    elapsed: float = 0.0
    usage: Usage | None = None
    calls: tuple[dict[str, Any], ...] = ()
    """The `CallRecord` of each request to a model."""


@dataclass(frozen=True, slots=True)
class Form:
    """What a paused run asks of a person."""

    token: str
    node_id: str
    title: str
    content: str
    inputs: list[dict[str, Any]]
    actions: list[dict[str, Any]]
    expires_at: float


@dataclass(slots=True)
class RunResult:
    run_id: str
    conversation_id: str | None
    status: Status = "running"
    answer: str = ""
    outputs: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    error_type: str | None = None
    """The name of the error's class, such as `SetupError` for a missing key."""
    citations: list[dict[str, Any]] = field(default_factory=list)
    """The passages that a model was shown, as Dify's `retriever_resources`."""
    usage: Usage = field(default_factory=Usage)
    nodes: list[NodeRun] = field(default_factory=list)
    forms: list[Form] = field(default_factory=list)
    """The forms that a paused run waits for."""
    warnings: list[str] = field(default_factory=list)
    started_at: float = 0.0
    elapsed: float = 0.0
    bill: dict[str, Any] = field(default_factory=dict)
    """The cost of the run's prompts and summaries, beside what Dify's prompts would have cost."""


@dataclass(slots=True)
class RunStarted:
    type: ClassVar[Literal["run_started"]] = "run_started"
    run_id: str
    conversation_id: str | None
    inputs: dict[str, Any]
    resumed: bool = False


@dataclass(slots=True)
class NodeStarted:
    type: ClassVar[Literal["node_started"]] = "node_started"
    node: NodeRun


@dataclass(slots=True)
class NodeRetried:
    type: ClassVar[Literal["node_retried"]] = "node_retried"
    node: NodeRun
    attempt: int
    error: str


@dataclass(slots=True)
class RoundStarted:
    """An iteration or a loop enters its body."""

    type: ClassVar[Literal["round_started"]] = "round_started"
    node: NodeRun
    index: int


@dataclass(slots=True)
class NodeFinished:
    type: ClassVar[Literal["node_finished"]] = "node_finished"
    node: NodeRun


@dataclass(slots=True)
class TextDelta:
    """The next piece of the answer, and the variable that it shows."""

    type: ClassVar[Literal["text"]] = "text"
    text: str
    source: tuple[str, ...]


@dataclass(slots=True)
class ReasoningDelta:
    type: ClassVar[Literal["reasoning"]] = "reasoning"
    text: str
    node_id: str
    final: bool = False


@dataclass(slots=True)
class AgentThought:
    """An agent's step. It is sent when a tool is chosen, and again with the tool's observation."""

    type: ClassVar[Literal["thought"]] = "thought"
    node_id: str
    position: int
    thought: str
    tool: str = ""
    tool_input: str = ""
    observation: str = ""
    files: list[dict[str, Any]] = field(default_factory=list)
    round: int = 0
    """The number of the agent's request to its model, from 1. One request may bring several steps."""
    visit: int = 0
    """The `index` of the node's `NodeRun`."""


@dataclass(slots=True)
class RunFinished:
    """Always the last event, sent once the turn is stored."""

    type: ClassVar[Literal["run_finished"]] = "run_finished"
    result: RunResult


Event = (
    RunStarted
    | NodeStarted
    | NodeRetried
    | RoundStarted
    | NodeFinished
    | TextDelta
    | ReasoningDelta
    | AgentThought
    | RunFinished
)
