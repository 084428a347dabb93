"""A graph made ready to run. Whatever can be computed ahead of a run is computed here, once."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from chatloom.dsl.export import EdgeSpec, NodeSpec
from chatloom.dsl.references import Selector

SUCCESS = "source"
FAILURE = "fail-branch"


@dataclass(slots=True)
class NodeResult:
    """What a node returns. A node changes nothing itself: the engine applies `writes` and `changes`."""

    outputs: dict[str, Any]
    handle: str = SUCCESS
    writes: Mapping[Selector, Any] | None = None
    """New values of conversation and loop variables."""
    changes: Any = None
    """The node's additions to the turn, such as evidence. The engine passes them to `Execution.apply`."""


@dataclass(frozen=True, slots=True)
class Step:
    """What a node does, and what the engine must know of it."""

    run: Callable[[Any], Awaitable[NodeResult]]
    """Takes the `NodeContext`."""
    branches: bool = False
    """Only the edges of the result's handle are taken."""
    answer_parts: Sequence[str | Selector] | None = None
    """The literal text and the variables that the node sends to the client."""
    writes: frozenset[Selector] = frozenset()
    is_end: bool = False
    """The node's outputs are the run's."""


@dataclass(frozen=True, slots=True)
class Recovery:
    """What follows a failure: retries, then the fail branch or else `defaults`, if either is set."""

    retries: int = 0
    interval: float = 0.0
    fail_branch: bool = False
    defaults: Mapping[str, Any] | None = None


@dataclass(eq=False, slots=True)
class Edge:
    source: "Node"
    target: "Node"
    handle: str
    releases: list["Node"] = field(default_factory=list)
    """The answer nodes that may start streaming once this edge is taken."""


@dataclass(eq=False, slots=True)
class Node:
    spec: NodeSpec
    step: Step
    recovery: Recovery
    body: "Graph | None" = None
    incoming: list[Edge] = field(default_factory=list)
    outgoing: list[Edge] = field(default_factory=list)

    @property
    def branches(self) -> bool:
        return self.step.branches or self.recovery.fail_branch


class Graph:
    """The top level of an app, or a container's body. The first node is the root and leads to all others."""

    def __init__(self, nodes: Sequence[Node], edges: Iterable[EdgeSpec]) -> None:
        self.root = nodes[0]
        self.nodes = {node.spec.id: node for node in nodes}
        for spec in edges:
            edge = Edge(self.nodes[spec.source], self.nodes[spec.target], spec.handle)
            edge.source.outgoing.append(edge)
            edge.target.incoming.append(edge)
        answers = sorted(
            (node for node in nodes if node.step.answer_parts is not None), key=lambda node: node.spec.id
        )
        self.released_at_start = [answer for answer in answers if self._mark_releases(answer)]
        self.has_answers: bool = bool(answers) or any(node.body and node.body.has_answers for node in nodes)

    def _mark_releases(self, answer: Node) -> bool:
        """Mark the last gate on each path to the answer. True if some path has no gate.

        A gate is a node that the answer must wait for: a branch, a container, another answer, or an
        assigner of a variable that the answer shows.
        """
        shown = {part[:2] for part in answer.step.answer_parts or () if isinstance(part, Selector)}
        seen, pending = {answer}, [answer]
        while pending:
            for edge in pending.pop().incoming:
                source = edge.source
                if (
                    source.branches
                    or source.body
                    or source.step.answer_parts is not None
                    or shown & source.step.writes
                ):
                    edge.releases.append(answer)
                elif source not in seen:
                    seen.add(source)
                    pending.append(source)
        return self.root in seen
