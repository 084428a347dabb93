"""An app's graph and settings in today's form, whichever Dify version exported it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from chatloom.dsl.inputs import Input
from chatloom.dsl.section import Section

Mode = Literal["advanced-chat", "workflow", "chat", "agent-chat", "completion"]


class About(Section):
    mode: Mode
    name: str = ""
    description: str = ""
    icon: str = ""
    icon_type: str = "emoji"
    icon_background: str = ""
    use_icon_as_answer_icon: bool = False


class Variable(Section):
    """A conversation or environment variable."""

    name: str
    value_type: str = "string"
    value: Any = None
    description: str = ""


@dataclass(frozen=True, slots=True)
class NodeSpec:
    id: str
    type: str
    title: str
    data: Mapping[str, Any]
    parent: str | None = None
    """The iteration or loop that holds the node."""
    position: tuple[float, float] | None = None
    """On the canvas, relative to the parent."""

    def __str__(self) -> str:
        return f'"{self.title}" ({self.id})' if self.title not in ("", self.id) else self.id


@dataclass(frozen=True, slots=True)
class EdgeSpec:
    source: str
    target: str
    handle: str = "source"


@dataclass(frozen=True, slots=True)
class Export:
    about: About
    nodes: Mapping[str, NodeSpec]
    """In topological order."""
    edges: Sequence[EdgeSpec]
    start: str
    inputs: Sequence[Input]
    environment: Sequence[Variable]
    conversation_variables: Sequence[Variable]
    features: Mapping[str, Any]
    """The opening statement, upload rules and the like, under Dify's names."""

    @property
    def is_chat(self) -> bool:
        return self.about.mode not in ("workflow", "completion")
