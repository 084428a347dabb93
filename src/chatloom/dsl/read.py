"""Checks an export's outline and builds its `Export`."""

from graphlib import CycleError, TopologicalSorter
from typing import Any

from pydantic import ValidationError

from chatloom.dsl.export import About, EdgeSpec, Export, NodeSpec, Variable
from chatloom.dsl.inputs import Input
from chatloom.dsl.old_modes import workflow_for
from chatloom.dsl.old_nodes import CONTAINERS, add_missing_starts, upgrade
from chatloom.dsl.references import USER_INPUT, with_system_names
from chatloom.dsl.section import Section
from chatloom.dsl.types import constant, empty
from chatloom.errors import ExportError
from chatloom.settings import describe
from chatloom.values import clean

MAX_NODES = 10_000
MAX_CONTAINER_DEPTH = 20
_OTHER_KINDS = ("rag_pipeline", "snippet")
_OTHER_MODES = ("agent", "channel", "rag-pipeline")


class UnsupportedExport(ExportError):
    """A real Dify export, but not of an app in a mode that chatloom runs."""


class _Point(Section):
    x: float = 0
    y: float = 0


class _Node(Section):
    id: str
    type: str = "custom"
    data: dict[str, Any] = {}
    parentId: str = ""
    position: _Point | None = None


class _Edge(Section):
    source: str
    target: str
    sourceHandle: str = ""


class _Graph(Section):
    nodes: list[_Node]
    edges: list[_Edge] = []


class _Workflow(Section):
    graph: _Graph
    features: dict[str, Any] = {}
    environment_variables: list[Variable] = []
    conversation_variables: list[Variable] = []


class _Outline(Section):
    app: About
    workflow: _Workflow | None = None


class _StartNode(Section):
    variables: list[Input] = []


def read_export(data: Any) -> Export:
    """Raises `ExportError` unless `data` is an export with a sound graph."""
    _refuse_other_kinds(data)
    if not isinstance(data, dict) or not isinstance(data.get("app"), dict):
        raise ExportError(
            "not a Dify export: it has no `app` section. In Dify, choose Export DSL on the app."
        )
    try:
        return _read(clean(data))
    except ValidationError as error:
        raise ExportError(f"not a valid Dify export: {describe(error)}.") from error


def _refuse_other_kinds(data: Any) -> None:
    match data:
        case {"kind": str(kind)} if kind in _OTHER_KINDS:
            raise UnsupportedExport(f"this is the export of a `{kind}`, and chatloom runs only apps.")
        case {"app": {"mode": str(mode)}} if mode in _OTHER_MODES:
            raise UnsupportedExport(f"chatloom has no app mode `{mode}`. Rebuild the app as a chatflow.")


def _read(data: dict[str, Any]) -> Export:
    outline = _Outline.from_export(data)
    workflow = outline.workflow
    if outline.app.mode not in ("advanced-chat", "workflow") and isinstance(data.get("model_config"), dict):
        workflow = _Workflow.from_export(workflow_for(outline.app.mode, data["model_config"]))
    if workflow is None:
        raise ExportError(
            "not a whole export: it has neither `workflow` nor `model_config`. Export it again."
        )
    nodes = _nodes(workflow.graph)
    edges = add_missing_starts(nodes, _edges(workflow.graph, nodes))
    nodes = _in_order(nodes, edges)
    start = _start(nodes)
    return Export(
        about=outline.app,
        nodes=nodes,
        edges=edges,
        start=start.id,
        inputs=_StartNode.from_export(start.data).variables if start.type == "start" else [],
        environment=[_typed(variable) for variable in workflow.environment_variables],
        conversation_variables=[_typed(variable) for variable in workflow.conversation_variables],
        features=workflow.features,
    )


def _nodes(graph: _Graph) -> dict[str, NodeSpec]:
    if len(graph.nodes) > MAX_NODES:
        raise ExportError(f"the graph has more than the limit of {MAX_NODES:,} nodes.")
    nodes: dict[str, NodeSpec] = {}
    ids = {node.id for node in graph.nodes}
    for node in graph.nodes:
        if node.type == "custom-note":
            continue
        if node.id in nodes or node.id in ("sys", "env", "conversation"):
            raise ExportError(f"the node id {node.id} is already in use. Give the node another id.")
        data = upgrade(node.data if USER_INPUT in ids else with_system_names(node.data))
        owner = data.get("container_id") or node.parentId or data.get("iteration_id") or data.get("loop_id")
        parent = str(owner) if str(owner) in ids else None  # a node's container may have been deleted
        position = (node.position.x, node.position.y) if node.position else None
        title = str(data.get("title") or "")
        nodes[node.id] = NodeSpec(node.id, data["type"], title, data, parent, position)
    for spec in nodes.values():
        _check_parents(spec, nodes)
    return nodes


def _check_parents(node: NodeSpec, nodes: dict[str, NodeSpec]) -> None:
    for _ in range(MAX_CONTAINER_DEPTH + 1):
        if node.parent is None:
            return
        if node.parent not in nodes or nodes[node.parent].type not in CONTAINERS:
            raise ExportError(f"node {node} is inside {node.parent}, which is not an iteration or a loop.")
        node = nodes[node.parent]
    raise ExportError(f"node {node} is nested deeper than the limit of {MAX_CONTAINER_DEPTH} containers.")


def _edges(graph: _Graph, nodes: dict[str, NodeSpec]) -> list[EdgeSpec]:
    """Like Dify, skip an edge whose node is gone, or that crosses a container's border."""
    edges = dict.fromkeys(EdgeSpec(e.source, e.target, e.sourceHandle or "source") for e in graph.edges)
    return [
        edge
        for edge in edges
        if edge.source in nodes and edge.target in nodes
        if nodes[edge.source].parent == nodes[edge.target].parent
    ]


def _in_order(nodes: dict[str, NodeSpec], edges: list[EdgeSpec]) -> dict[str, NodeSpec]:
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(nodes, ()))
    for edge in edges:
        sorter.add(edge.target, edge.source)
    try:
        return {node_id: nodes[node_id] for node_id in sorter.static_order()}
    except CycleError as error:
        cycle = " -> ".join(str(nodes[node_id]) for node_id in error.args[1])
        raise ExportError(f"the graph has a cycle: {cycle}. Remove an edge, or use a loop node.") from error


def _start(nodes: dict[str, NodeSpec]) -> NodeSpec:
    top = [node for node in nodes.values() if node.parent is None]
    # A trigger stands in for the start, so that such an app is called unsupported rather than invalid.
    starts = [n for n in top if n.type == "start"] or [n for n in top if n.type.startswith("trigger")]
    if not starts:
        raise ExportError("the graph has no start node.")
    return starts[0]


def _typed(variable: Variable) -> Variable:
    try:
        value = constant(variable.value, variable.value_type)
    except ValueError as error:
        raise ExportError(
            f"the value of the variable `{variable.name}` is not {variable.value_type}."
        ) from error
    return variable.model_copy(update={"value": empty(variable.value_type) if value is None else value})
