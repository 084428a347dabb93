"""A node's prompt as it is known at load: its messages, and the origin of each value in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import field_validator

from chatloom.config import NodeSettings
from chatloom.dsl.export import NodeSpec
from chatloom.dsl.references import CONTEXT, FILES, HISTORIES, Selector, Text
from chatloom.dsl.section import Section, Switch
from chatloom.models.base import Role
from chatloom.prompts.origins import Leaf, Origins, Rendered, Wire, leaves

MAX_WINDOW = 500


class ModelConfig(Section):
    provider: str = ""
    name: str = ""
    mode: str = "chat"
    completion_params: dict[str, Any] = {}

    @field_validator("completion_params")
    @classmethod
    def _parse_references(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        parsed = {name: Text.parse(value) for name, value in parameters.items() if isinstance(value, str)}
        return parameters | {name: text for name, text in parsed.items() if text.selectors}


class Window(Switch):
    size: int = 0


class RolePrefix(Section):
    user: str = ""
    assistant: str = ""


class MemoryConfig(Section):
    window: Window = Window()
    role_prefix: RolePrefix = RolePrefix()
    query_prompt_template: Text = Text()

    @field_validator("query_prompt_template", mode="before")
    @classmethod
    def _without_context(cls, source: Any) -> Text:
        """As in Dify, the context does not reach the query's message."""
        return Text.of(part for part in Text.parse(source, context=True).parts if part != CONTEXT)

    @property
    def earlier_turns(self) -> int:
        """A window counts the current turn."""
        size = self.window.size if self.window.enabled and self.window.size > 0 else MAX_WINDOW
        return min(size, MAX_WINDOW) - 1


class ContextConfig(Switch):
    variable_selector: Selector = Selector()
    around: tuple[str, str] = ("", "")
    """Text on either side of a context that is not empty. Only the older app modes have it."""


class VisionFiles(Section):
    variable_selector: Selector = FILES
    detail: str = "high"


class VisionConfig(Switch):
    configs: VisionFiles = VisionFiles()


@dataclass(frozen=True, slots=True)
class MessageTemplate:
    """A message whose values are still to be filled in."""

    role: Role
    parts: Sequence[str | Wire]


HISTORY_SLOT = Leaf(HISTORIES, "fixed")


@dataclass(slots=True)
class NodePrompt:
    node: NodeSpec
    settings: NodeSettings
    origins: Origins
    model: ModelConfig
    memory: MemoryConfig | None = None
    context: ContextConfig = field(default_factory=ContextConfig)
    vision: VisionConfig = field(default_factory=VisionConfig)
    head: list[MessageTemplate] = field(default_factory=list)
    """The messages before history."""
    tail: list[MessageTemplate] = field(default_factory=list)
    """The messages after it. There is no history between the two if a message has a slot for it."""
    lone_message_is_users: bool = False
    needs_every_value: bool = False
    """A missing value fails the node, rather than showing nothing."""
    subject: Sequence[Leaf] = ()
    """The text to classify or to extract from. It is that node's query, so a budget leaves it whole."""
    has_tools: bool = False
    """It is an agent's, so tools' results will follow it."""
    context_wire: Wire | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.context.enabled:
            named = self.settings.origins
            self.context_wire = self.origins.trace(self.context.variable_selector, named, in_context=True)

    def draft(self, role: Role, text: Text) -> MessageTemplate:
        parts = [part if isinstance(part, str) else self._wire(part) for part in text.parts]
        return MessageTemplate(role, [part for part in parts if part is not None])

    @property
    def wires(self) -> Iterator[Wire]:
        drafts = (*self.head, *self.tail)
        return (part for draft in drafts for part in draft.parts if not isinstance(part, str))

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for wire in self.wires for leaf in leaves(wire)]

    @property
    def has_history_slot(self) -> bool:
        return any(wire is HISTORY_SLOT for wire in self.wires)

    @property
    def stays_faithful(self) -> bool:
        """A budget given to the node by name is meant, whatever the node feeds."""
        feeds_assigners = self.settings.budget is None and self.origins.only_feeds_assigners(self.node.id)
        return self.settings.faithful or feeds_assigners

    @property
    def carries(self) -> bool:
        """A round is about its own item, which the items of earlier turns would be taken for."""
        elastic = (leaf.selector for leaf in self.leaves if self.is_elastic(leaf))
        return self.memory is not None and not any(map(self.origins.is_of_one_round, elastic))

    @property
    def own_text(self) -> list[str]:
        """The text that is there whatever the values, a message at a time."""

        def literal(part: str | Wire) -> str:
            if part is self.context_wire and any(self.context.around):
                return "".join(self.context.around)
            return (
                part if isinstance(part, str) else part.template.source if isinstance(part, Rendered) else ""
            )

        return ["".join(map(literal, draft.parts)) for draft in (*self.head, *self.tail)]

    def is_elastic(self, leaf: Leaf, *, overflowing: bool = False) -> bool:
        """Whether a budget may cut the value. A request too large for the model may also lose more."""
        if leaf in self.subject and not overflowing and str(leaf.selector) not in self.settings.origins:
            return False
        has_memory = self.memory is not None
        if leaf.kind in ("result", "document"):
            return (has_memory or overflowing) and not leaf.is_picked_from
        if leaf.kind == "computed":
            return leaf.in_context and (has_memory or bool(leaf.retrieval)) and not leaf.is_picked_from
        return leaf.kind != "fixed"

    def _wire(self, selector: Selector) -> Wire | None:
        if selector == CONTEXT:
            return self.context_wire
        return HISTORY_SLOT if selector == HISTORIES else self.origins.trace(selector, self.settings.origins)
