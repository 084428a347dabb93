"""A node's prompt as it is known at load: its messages, and the origin of each value in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import field_validator

from chatloom.config import NodeSettings
from chatloom.dsl.export import NodeSpec
from chatloom.dsl.references import CONTEXT, FILES, HISTORIES, Selector, Text
from chatloom.dsl.section import Section, Switch
from chatloom.models.base import Model, Role
from chatloom.prompts.loading.origins import Leaf, Origins, PromptVariable, Rendered, leaves
from chatloom.services import Services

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
    """Text before and after a context that is not empty. Only the older app modes have it."""


class VisionFiles(Section):
    variable_selector: Selector = FILES
    detail: str = "high"


class VisionConfig(Switch):
    configs: VisionFiles = VisionFiles()


@dataclass(frozen=True, slots=True)
class MessageTemplate:
    """A message whose values are still to be filled in."""

    role: Role
    parts: Sequence[str | PromptVariable]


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
    """The messages after history. If a message has a slot for history, it goes there instead."""
    lone_message_is_users: bool = False
    needs_every_value: bool = False
    """A missing value fails the node, rather than showing nothing."""
    subject: Sequence[Leaf] = ()
    """The text to classify or extract from. It is that node's query, so a budget leaves it whole."""
    has_tools: bool = False
    """The prompt is an agent's, so tool results will follow it."""
    context_variable: PromptVariable | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.context.enabled:
            configured = self.settings.origins
            self.context_variable = self.origins.trace(
                self.context.variable_selector, configured, in_context=True
            )

    def message(self, role: Role, text: Text) -> MessageTemplate:
        parts = [part if isinstance(part, str) else self._trace(part) for part in text.parts]
        return MessageTemplate(role, [part for part in parts if part is not None])

    @property
    def variables(self) -> Iterator[PromptVariable]:
        templates = (*self.head, *self.tail)
        return (part for template in templates for part in template.parts if not isinstance(part, str))

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for variable in self.variables for leaf in leaves(variable)]

    @property
    def has_history_slot(self) -> bool:
        return any(variable is HISTORY_SLOT for variable in self.variables)

    @property
    def stays_faithful(self) -> bool:
        """A budget set on the node itself always applies, even if the node only feeds assigners."""
        feeds_assigners = self.settings.budget is None and self.origins.only_feeds_assigners(self.node.id)
        return self.settings.faithful or feeds_assigners

    @property
    def carries_evidence(self) -> bool:
        """False in a loop, where earlier turns' items would be mistaken for the current one."""
        elastic = (leaf.selector for leaf in self.leaves if self.is_elastic(leaf))
        return self.memory is not None and not any(map(self.origins.is_per_round, elastic))

    @property
    def literal_texts(self) -> list[str]:
        """The literal text of each message."""

        def literal(part: str | PromptVariable) -> str:
            if part is self.context_variable and any(self.context.around):
                return "".join(self.context.around)
            return (
                part if isinstance(part, str) else part.template.source if isinstance(part, Rendered) else ""
            )

        return ["".join(map(literal, template.parts)) for template in (*self.head, *self.tail)]

    def model_in(self, services: Services) -> Model:
        """The model that the node calls, after the config's and the caller's overrides."""
        return services.model(self.settings, self.model.provider, self.model.name)

    def is_elastic(self, leaf: Leaf, *, overflowing: bool = False) -> bool:
        """Whether a budget may cut the value. More may be cut from a request that overflows the window."""
        if leaf in self.subject and not overflowing and str(leaf.selector) not in self.settings.origins:
            return False
        has_memory = self.memory is not None
        if leaf.kind in ("result", "document"):
            return (has_memory or overflowing) and not leaf.is_picked_from
        if leaf.kind == "computed":
            return leaf.in_context and (has_memory or bool(leaf.retrieval)) and not leaf.is_picked_from
        return leaf.kind != "fixed"

    def _trace(self, selector: Selector) -> PromptVariable | None:
        if selector == CONTEXT:
            return self.context_variable
        return HISTORY_SLOT if selector == HISTORIES else self.origins.trace(selector, self.settings.origins)
