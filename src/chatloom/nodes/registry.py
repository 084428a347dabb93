"""How a node type is declared: a function from its settings to a `Step`, run once when an app loads."""

import importlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

from chatloom.config import AppSettings, NodeSettings
from chatloom.dsl.export import Export, NodeSpec
from chatloom.dsl.references import Selector
from chatloom.dsl.section import Section
from chatloom.engine.graph import SUCCESS, NodeResult, Recovery, Step
from chatloom.engine.scheduler import NodeContext
from chatloom.prompts.loading.origins import Origins
from chatloom.prompts.loading.prompt import ContextConfig, MemoryConfig, ModelConfig, NodePrompt, VisionConfig
from chatloom.services import Services
from chatloom.turn import Turn

Context = NodeContext[Turn]
"""What a running node is given."""

NODE_MODULES = {
    "agent": "agent",
    "answer": "answer",
    "assigner": "assigner",
    "code": "code",
    "document-extractor": "document_extractor",
    "end": "end",
    "http-request": "http_request",
    "human-input": "human_input",
    "if-else": "if_else",
    "iteration": "iteration",
    "iteration-start": "markers",
    "knowledge-retrieval": "knowledge_retrieval",
    "list-operator": "list_operator",
    "llm": "llm",
    "loop": "loop",
    "loop-end": "markers",
    "loop-start": "markers",
    "parameter-extractor": "parameter_extractor",
    "question-classifier": "question_classifier",
    "start": "start",
    "template-transform": "template",
    "tool": "tool",
    "variable-aggregator": "aggregator",
}


class Unsupported(Exception):
    """Raised at load by a node that no set-up would make run."""


@dataclass(slots=True)
class NodePlan:
    """What is known of a node at load. Its builder reads this, and adds what `chatloom check` reports."""

    spec: NodeSpec
    export: Export
    app_settings: AppSettings
    origins: Origins
    recovery: Recovery = field(default_factory=Recovery)
    flaws: list[str] = field(default_factory=list)
    """What will fail if the node is reached, as it would on Dify."""
    advice: list[str] = field(default_factory=list)
    """Where the node will not do what its author may expect."""
    setup_checks: list[Callable[[Services], str | None]] = field(default_factory=list)
    """Each returns a set-up step that the user has yet to take, or None."""
    handles: Sequence[str] = (SUCCESS,)
    """The handles that the node may leave by when it succeeds."""
    prompt: NodePrompt | None = None
    """Set by a node whose request the compiler fits."""
    run_with_tools: Callable[[Context, Any], Awaitable[NodeResult]] | None = None
    """Set by an agent: runs it with the given tools, so that a replay can supply recorded ones."""
    models: list[ModelConfig] = field(default_factory=list)
    """The models that the node may call."""
    searches: bool = False
    """Whether the node searches knowledge bases."""

    @property
    def settings(self) -> NodeSettings:
        return self.app_settings.for_node(self.spec.id, self.spec.title)

    def new_prompt(
        self,
        model: ModelConfig,
        memory: MemoryConfig | None,
        vision: VisionConfig,
        context: ContextConfig | None = None,
    ) -> NodePrompt:
        """The node's prompt, still without messages."""
        self.models = [model]
        self.prompt = NodePrompt(
            self.spec, self.settings, self.origins, model, memory, context or ContextConfig(), vision
        )
        return self.prompt

    def declared_type(self, variable: Selector) -> str | None:
        """The type of a conversation or loop variable. None for one that cannot be assigned."""
        if len(variable) != 2:
            return None
        owner, name = variable
        if owner == "conversation":
            return next((v.value_type for v in self.export.conversation_variables if v.name == name), None)
        loop = self.export.nodes.get(owner)
        declared = loop.data.get("loop_variables") if loop else None
        for entry in declared if isinstance(declared, list) else ():
            if isinstance(entry, dict) and entry.get("label") == name:
                return str(entry.get("var_type") or "string")
        return None


@dataclass(frozen=True, slots=True)
class NodeType:
    config: type[Section]
    build: Callable[[Any, NodePlan], Step]


Builder = TypeVar("Builder", bound=Callable[[Any, NodePlan], Step])

_types: dict[str, NodeType] = {}


def node(*names: str) -> Callable[[Builder], Builder]:
    """Declare a node type. The annotation of the builder's `config` says how its settings are read."""

    def declare(build: Builder) -> Builder:
        _types.update(dict.fromkeys(names, NodeType(get_type_hints(build)["config"], build)))
        return build

    return declare


def node_type(name: str) -> NodeType:
    if name not in NODE_MODULES:
        raise Unsupported(f"chatloom has no node of type `{name}`. Remove it from the app, or replace it.")
    importlib.import_module(f"chatloom.nodes.{NODE_MODULES[name]}")
    return _types[name]
