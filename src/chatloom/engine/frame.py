"""The variables and progress of one execution of a graph."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, NotRequired, TypedDict

from chatloom.values import File


class Missing(Enum):
    """A skipped node's output or an absent field. Many nodes treat it differently from null."""

    MISSING = "missing"


MISSING = Missing.MISSING

_FILE_ALIASES = {"name": "filename"}


class ExtractedDocument(TypedDict):
    id: str
    title: str
    text: str


class Provenance(TypedDict, total=False):
    """What a node's outputs were made from. Prompts downstream need it to treat the outputs as evidence."""

    search_query: str
    """A retrieval's query, before any rewriting."""
    arguments: str | None
    """What a tool or an HTTP node was asked. A result replaces an earlier one with the same arguments."""
    documents: list[ExtractedDocument]
    template_inputs: dict[str, Any]
    """The values that a template read. A variable may have been assigned since."""


class State(TypedDict):
    """Plain data, so that a run can pause in one process and resume in another. The keys are stored."""

    values: dict[str, dict[str, Any]]
    handles: dict[str, str]
    """The handle that each finished node left by."""
    memos: dict[str, Any]
    """The progress of each node that is under way."""
    speech: dict[str, Any]
    """The saved position of the `AnswerStream`."""
    provenance: NotRequired[dict[str, Provenance]]
    """By node. Pauses from 0.1.0 lack it."""


def new_state(values: dict[str, dict[str, Any]]) -> State:
    return {"values": values, "handles": {}, "memos": {}, "speech": {}}


class Frame:
    """A scope of variables. A container's round sees its own values first, then those of outer frames."""

    __slots__ = ("parent", "provenance", "values")

    def __init__(
        self,
        values: dict[str, dict[str, Any]],
        parent: "Frame | None" = None,
        provenance: dict[str, Provenance] | None = None,
    ) -> None:
        self.values = values
        self.parent = parent
        self.provenance = {} if provenance is None else provenance

    def owner(self, name: str) -> dict[str, Any] | None:
        frame: Frame | None = self
        while frame:
            if (values := frame.values.get(name)) is not None:
                return values
            frame = frame.parent
        return None

    def provenance_of(self, node_id: str) -> Provenance:
        if node_id in self.values or not self.parent:
            return self.provenance.get(node_id, {})
        return self.parent.provenance_of(node_id)

    def get(self, selector: Sequence[str]) -> Any:
        values = self.owner(selector[0]) if len(selector) > 1 else None
        value = MISSING if values is None else values.get(selector[1], MISSING)
        for step in selector[2:]:
            if isinstance(value, File):
                value = file_attribute(value, step)
            else:
                value = value.get(step, MISSING) if isinstance(value, dict) else MISSING
        return value


def file_attribute(file: File, name: str) -> Any:
    return file.to_json().get(_FILE_ALIASES.get(name, name), MISSING)
