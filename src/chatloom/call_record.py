"""The record of one model call: the request, the origin of its text, what was left out, and the reply.

Records are stored in traces and are public as `NodeRun.calls`, so keys may be added but never renamed.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, cast

PromptMode = Literal["faithful", "compiled", "appended", "overflow"]


class ModelRecord(TypedDict):
    provider: str
    name: str
    window: int | None


class SpanRecord(TypedDict):
    """The origin of `text[start:end]` in a message."""

    start: int
    end: int
    origin: str
    number: int | None
    """The citation number of evidence."""
    turn: int | None


class FileRecord(TypedDict):
    name: str
    type: str
    id: str


class ToolCallRecord(TypedDict):
    id: NotRequired[str]
    """Only in a request's messages."""
    name: str
    arguments: str


class PromptMessageRecord(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    spans: list[SpanRecord]
    files: list[FileRecord]
    repeats_turn: NotRequired[int]
    """The text is exactly that turn's query or answer, so the store keeps only the number."""
    tool_calls: NotRequired[list[ToolCallRecord]]
    tool_call_id: NotRequired[str]
    cache_mark: NotRequired[bool]


class DroppedRecord(TypedDict):
    """The compiler's `Dropped`. `texts` is too large to store, and is present only on request."""

    origin: str
    source: str
    label: str
    turn: int
    reason: str
    pieces: int
    preview: str
    texts: NotRequired[list[str]]


class FaithfulStart(TypedDict):
    """How much of the prefix of Dify's prompt a provider could have cached."""

    steady: int
    """Tokens that are the same in every request of the node."""
    repeated: int
    """Tokens that are the same as in the node's previous request."""
    last_turn: int | None
    """The turn of that request. This and `idle_seconds` are None if there was no such request."""
    idle_seconds: float | None


class CallBill(TypedDict):
    """The cost of the prompt, beside that of Dify's. The prices are None if the model has none."""

    cached_tokens: int
    cache_write_tokens: int
    uncached_tokens: int
    faithful_cached_tokens: int
    currency: str
    price: float | None
    faithful_price: float | None
    saved_price: float | None


class _PromptRecord(TypedDict):
    model: ModelRecord
    cache: dict[str, Any]
    """The model's `CACHE_TERMS`."""
    mode: PromptMode
    budget: int | Literal["auto"] | None
    allowance: int | None
    tokens: int
    faithful_tokens: int
    messages: list[PromptMessageRecord]
    dropped: list[DroppedRecord]
    notes: list[str]


class CallRecord(_PromptRecord, total=False):
    """A call that failed has no `reply`, `usage` or `bill`."""

    parameters: dict[str, Any]
    stop: Sequence[str]
    instruction: str
    """Text of our own at the head of the system message."""
    tools: Sequence[str]
    tool_tokens: int
    tool_specs: list[dict[str, Any]]
    require_tool: bool
    json_schema: Mapping[str, Any]
    faithful_start: FaithfulStart
    searched: str
    """The retrieval's query, if it differs from the user's."""
    summary: tuple[str, int]
    """The conversation's summary, and the last turn that it covers."""
    reply: str
    tool_calls: list[ToolCallRecord]
    usage: dict[str, Any]
    bill: CallBill | None
    watched: "CallRecord"
    """What a proxy in watch mode would have sent."""


def as_record(call: Mapping[str, Any]) -> CallRecord:
    """Type a call from a trace or a `NodeRun`. Nothing is copied or checked."""
    return cast(CallRecord, call)


def as_records(calls: Iterable[Mapping[str, Any]]) -> list[CallRecord]:
    return list(map(as_record, calls))


def as_json(record: CallRecord) -> dict[str, Any]:
    """The same object, typed as the public API gives it."""
    return cast(dict[str, Any], record)
