"""Builds an export's nodes into graphs that the engine can run, noting every problem on the way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ValidationError

from chatloom.config import AppSettings
from chatloom.dsl.export import EdgeSpec, Export, NodeSpec
from chatloom.dsl.old_nodes import CONTAINERS
from chatloom.dsl.references import CONTEXT, Selector, misspelt_references
from chatloom.dsl.section import Section, parts_in
from chatloom.dsl.types import constant
from chatloom.engine.graph import FAILURE, Graph, Node, NodeResult, Recovery, Step
from chatloom.errors import NodeError
from chatloom.nodes.mistakes import misspelt_keys, outputs_of, suggestion
from chatloom.nodes.registry import Context, NodePlan, Unsupported, node_type
from chatloom.prompts.loading.origins import Origins
from chatloom.settings import describe

_MAX_RETRIES = 100


class _Retry(Section):
    retry_enabled: bool = False
    max_retries: int = 0
    retry_interval: float = 0


class _DefaultValue(Section):
    key: str
    type: str = "string"
    value: Any = None


class _ErrorHandling(Section):
    retry_config: _Retry = _Retry()
    error_strategy: Literal["fail-branch", "default-value", "none"] = "none"
    default_value: list[_DefaultValue] = []


@dataclass(slots=True)
class AppPlan:
    graph: Graph
    nodes: dict[str, NodePlan]
    """Each node that the start can reach."""
    origins: Origins
    blockers: dict[str, str] = field(default_factory=dict)
    """The nodes that keep the app from running at all, and why."""

    @property
    def model_nodes(self) -> list[str]:
        """The nodes that call a model."""
        return [node_id for node_id, plan in self.nodes.items() if plan.prompt]


def build_plan(export: Export, settings: AppSettings) -> AppPlan:
    builder = _Builder(export, settings)
    graph = builder.graph(export.start)
    return AppPlan(graph, builder.nodes, builder.origins, builder.blockers)


class _Builder:
    def __init__(self, export: Export, settings: AppSettings) -> None:
        self._export, self._settings = export, settings
        self.origins = Origins()
        self.nodes: dict[str, NodePlan] = {}
        self.blockers: dict[str, str] = {}
        self._rank = {node_id: rank for rank, node_id in enumerate(export.nodes)}
        self._outgoing: dict[str, list[EdgeSpec]] = defaultdict(list)
        for edge in export.edges:
            self._outgoing[edge.source].append(edge)
        self._body_starts = {n.parent: n.id for n in export.nodes.values() if n.type.endswith("-start")}
        self._declared = {
            "env": {variable.name for variable in export.environment},
            "conversation": {variable.name for variable in export.conversation_variables},
            export.start: {field.variable for field in export.inputs},
        } | {
            node.id: {*map(str, outputs), "error_message", "error_type"}
            for node in export.nodes.values()
            if node.type == "code" and isinstance(outputs := node.data.get("outputs"), dict)
        }
        self._owners = {"sys", *self._declared, *export.nodes}

    def graph(self, root: str) -> Graph:
        """Nodes that the root cannot reach are left out. Upstream nodes are built first."""
        reached, seen = [root], {root}
        for node_id in reached:
            targets = dict.fromkeys(e.target for e in self._outgoing[node_id] if e.target not in seen)
            reached += targets
            seen.update(targets)
        nodes = [self._node(self._export.nodes[i]) for i in sorted(reached, key=self._rank.__getitem__)]
        return Graph(nodes, [edge for node_id in reached for edge in self._outgoing[node_id]])

    def _node(self, spec: NodeSpec) -> Node:
        plan = self.nodes[spec.id] = NodePlan(spec, self._export, self._settings, self.origins)
        body = self.graph(self._body_starts[spec.id]) if spec.type in CONTAINERS else None
        recovery = Recovery()
        try:
            kind = node_type(spec.type)
            config = kind.config.from_export(spec.data)
            plan.recovery = recovery = _recovery(_ErrorHandling.from_export(spec.data))
            parts = dict.fromkeys(parts_in(config))
            reads = [part for part in parts if isinstance(part, Selector)]
            plan.flaws += self._dangling_references(reads)
            plan.advice += self._misspelt_references(part for part in parts if isinstance(part, str))
            self.origins.add_node(spec, reads)
            node = Node(spec, kind.build(config, plan), recovery, body)
            plan.advice += misspelt_keys(config, spec.data)
            if (
                CONTEXT in reads
                and plan.prompt
                and not (plan.prompt.context.enabled and plan.prompt.context.variable_selector)
            ):
                plan.advice.append(
                    "{{#context#}} renders nothing: the node has no context. Choose one in Dify."
                )
            plan.advice += self._dead_edges(plan) if node.branches else ()
            return node
        except NodeError as error:
            plan.flaws.append(str(error))
            return Node(spec, _failing(str(error)), recovery)
        except ValidationError as error:
            self.blockers[spec.id] = f"{describe(error)}. Correct the node in Dify and export again."
        except Unsupported as error:
            self.blockers[spec.id] = str(error)
        return Node(spec, _failing(self.blockers[spec.id]), recovery)

    def _dangling_references(self, reads: list[Selector]) -> Iterator[str]:
        for selector in reads:
            if len(selector) < 2 or selector[0] == "sys":
                continue
            if selector[0] in self._declared:
                if selector[1] not in self._declared[selector[0]]:
                    yield f"it reads {selector}, which the app does not declare."
            elif selector[0] not in self._export.nodes:
                yield f"it reads {selector}, but the app has no node {selector[0]}."
            else:
                source = self._export.nodes[selector[0]]
                if (outputs := outputs_of(source)) and selector[1] not in outputs:
                    hint = suggestion(selector[1], outputs)
                    yield f"it reads {selector}, which node {source} does not give.{hint}"

    def _misspelt_references(self, literals: Iterable[str]) -> Iterator[str]:
        for literal in literals:
            for reference in misspelt_references(literal, self._owners):
                yield (
                    f"As in Dify, {reference} stays as it is typed. A reference has only ASCII letters, "
                    "digits and `_`, and at most 30 in a name. Rename the node or the variable."
                )

    def _dead_edges(self, plan: NodePlan) -> Iterator[str]:
        handles = [*plan.handles, *([FAILURE] if plan.recovery.fail_branch else [])]
        for edge in self._outgoing[plan.spec.id]:
            if edge.handle not in handles:
                yield (
                    f"As in Dify, its edge to {self._export.nodes[edge.target]} is never taken: its "
                    f"`sourceHandle` is `{edge.handle}`, and the node leaves by {', '.join(handles)}."
                )


def _recovery(handling: _ErrorHandling) -> Recovery:
    retry, defaults = handling.retry_config, None
    if handling.error_strategy == "default-value":
        try:
            defaults = {
                default.key: constant(default.value, default.type) for default in handling.default_value
            }
        except ValueError as error:
            raise Unsupported(f"default_value: a value does not have its declared type ({error}).") from error
    retries = min(retry.max_retries, _MAX_RETRIES) if retry.retry_enabled else 0
    return Recovery(retries, retry.retry_interval / 1000, handling.error_strategy == "fail-branch", defaults)


def _failing(message: str) -> Step:
    """A step that raises. Dify fails only when a flawed node is reached, so other paths must still work."""

    async def run(ctx: Context) -> NodeResult:
        raise NodeError(message)

    return Step(run)
