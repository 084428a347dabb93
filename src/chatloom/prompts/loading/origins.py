"""Works out from the graph where each value in a prompt comes from, which decides what a budget may cut."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from jinja2 import Environment, nodes

from chatloom.dsl.export import NodeSpec
from chatloom.dsl.references import Selector
from chatloom.dsl.section import Binding
from chatloom.sandbox import Template

ValueKind = Literal["fixed", "retrieval", "result", "document", "computed", "evidence", "data", "history"]
"""A config can set the last three. `computed` is the output of code, or of a template with no variables."""

_MAX_DEPTH = 12
_PASS_THROUGH_TYPES = ("code", "template-transform", "variable-aggregator")
_STABLE_SYSTEM_VARIABLES = ("user_id", "app_id", "workflow_id", "conversation_id", "files")
KEEP_WHOLE = ("tojson", "default", "d", "trim", "string", "safe")


@dataclass(frozen=True, slots=True)
class Leaf:
    """A value that is not traced further upstream."""

    selector: Selector
    kind: ValueKind
    retrieval: str = ""
    """The retrieval node that gave the value, or whose result code turned into it."""
    in_context: bool = False
    is_picked_from: bool = False
    """A template reads fields of the value, so its author has already chosen what to send."""
    is_listed: bool = False
    """A template loops over the value, or joins it."""


@dataclass(frozen=True, slots=True)
class FirstAvailable:
    """An aggregator's output: the first option that exists."""

    selector: Selector
    options: Sequence["PromptVariable"]


@dataclass(frozen=True, slots=True)
class Rendered:
    """A template's output. A template is pure, so it can be rendered again with smaller values."""

    selector: Selector
    """Empty for a prompt's own Jinja message, which no node has rendered."""
    template: Template
    bindings: Mapping[str, "PromptVariable"]


PromptVariable = Leaf | FirstAvailable | Rendered
"""A variable in a prompt, as the tree of the nodes that its value passed through."""


def with_descendants(variable: PromptVariable) -> Iterator[PromptVariable]:
    yield variable
    if not isinstance(variable, Leaf):
        for inner in variable.options if isinstance(variable, FirstAvailable) else variable.bindings.values():
            yield from with_descendants(inner)


def leaves(variable: PromptVariable) -> list[Leaf]:
    return [inner for inner in with_descendants(variable) if isinstance(inner, Leaf)]


class Origins:
    """Nodes declare their outputs as they are built, upstream first. Prompts then trace their variables."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, ...], ValueKind] = {}
        self._choices: dict[tuple[str, ...], Sequence[Selector]] = {}
        self._templates: dict[tuple[str, ...], tuple[Template, Sequence[Binding]]] = {}
        self._readers: dict[str, list[NodeSpec]] = defaultdict(list)
        self._retrievals: dict[str, str] = {}
        self._in_containers: set[str] = set()
        self._stable = {"env"}

    def add_node(self, node: NodeSpec, reads: Sequence[Selector]) -> None:
        if node.type == "start":
            self._stable.add(node.id)
        if node.parent:
            self._in_containers.add(node.id)
        for owner in dict.fromkeys(selector[0] for selector in reads if selector):
            self._readers[owner].append(node)
            if owner in self._retrievals and node.type in _PASS_THROUGH_TYPES:
                self._retrievals.setdefault(node.id, self._retrievals[owner])

    def yields(self, kind: ValueKind, node_id: str, *outputs: str) -> None:
        """Declare the kind of these outputs, or of all the node's outputs if none is named."""
        for output in outputs:
            self._kinds[node_id, output] = kind
        if not outputs:
            self._kinds[(node_id,)] = kind
        if kind == "retrieval":
            self._retrievals[node_id] = node_id

    def picks(self, output: tuple[str, ...], options: Sequence[Selector]) -> None:
        self._choices[output] = options

    def renders(self, output: tuple[str, str], template: Template, bindings: Sequence[Binding]) -> None:
        if template.is_text_only:
            self.yields("computed", *output)
            self._stable.add(output[0])
        else:
            self._templates[output] = (template, bindings)

    def gathers(self, output: tuple[str, str], each: Selector, *, flattens: bool) -> None:
        """Declare an iteration's output: the array of the value `each` from every round."""
        kind = self._kinds.get(each)
        if kind == "document" or (kind == "retrieval" and flattens):
            self.yields(kind, *output)

    def is_stable(self, value: Selector) -> bool:
        """True of a value that is expected to be the same on each turn of a conversation."""
        if not value or value[0] in self._stable:
            return True
        return value[0] == "sys" and value[-1] in _STABLE_SYSTEM_VARIABLES

    def is_per_round(self, value: Selector) -> bool:
        """True of a value that an iteration or a loop makes anew in each round."""
        return bool(value) and value[0] in self._in_containers

    def only_feeds_assigners(self, node_id: str) -> bool:
        """True of a summariser built into the app, which must see all its input. Call after loading."""
        pending, seen, assigned = [node_id], set(), False
        while pending:
            for reader in self._readers[pending.pop()]:
                if reader.type not in (*_PASS_THROUGH_TYPES, "assigner"):
                    return False
                assigned |= reader.type == "assigner"
                if reader.id not in seen:
                    seen.add(reader.id)
                    pending.append(reader.id)
        return assigned

    def trace(
        self, selector: Selector, configured: Mapping[str, ValueKind], *, in_context: bool = False
    ) -> PromptVariable:
        """`configured` holds the kinds that the config's `origins` sets."""
        return _Tracer(self, configured, in_context).trace(selector, False, 0)

    def trace_template(
        self, template: Template, bindings: Sequence[Binding], configured: Mapping[str, ValueKind]
    ) -> PromptVariable:
        return _Tracer(self, configured, False).trace_template(Selector(), template, bindings, False, 0)


class _Tracer:
    def __init__(self, origins: Origins, configured: Mapping[str, ValueKind], in_context: bool) -> None:
        self._origins, self._configured, self._in_context = origins, configured, in_context
        self._traced = 0

    def trace(self, selector: Selector, picked: bool, depth: int) -> PromptVariable:
        origins = self._origins
        self._traced += 1
        if kind := self._configured.get(str(selector)):
            return Leaf(selector, kind)
        # Templates that each read several others would make a tree that doubles at every level.
        if depth < _MAX_DEPTH and self._traced < 1000:
            if selector in origins._choices:
                options = [self.trace(option, picked, depth + 1) for option in origins._choices[selector]]
                return FirstAvailable(selector, options)
            if selector in origins._templates:
                return self.trace_template(selector, *origins._templates[selector], picked, depth)
        kind = origins._kinds.get(selector[:2]) or origins._kinds.get(selector[:1]) or "fixed"
        if selector[1:2] in (("error_message",), ("error_type",)):
            kind = "fixed"
        retrieval = origins._retrievals.get(selector[0], "") if selector else ""
        return Leaf(selector, kind, retrieval, self._in_context, picked)

    def trace_template(
        self, selector: Selector, template: Template, bindings: Sequence[Binding], picked: bool, depth: int
    ) -> Rendered:
        tree = Environment().parse(template.source)
        destructured, indexed = _destructured(tree), _indexed(tree)
        listed = destructured - _destructured(tree, or_listed=True)
        variables: dict[str, PromptVariable] = {}
        for name, value in ((binding.variable, binding.value_selector) for binding in bindings):
            if name in indexed and str(value) not in self._configured:
                variables[name] = Leaf(value, "fixed")
            elif name in template.names:
                variables[name] = variable = self.trace(value, picked or name in destructured, depth + 1)
                if name in listed and isinstance(variable, Leaf) and variable.kind == "document":
                    variables[name] = replace(variable, is_picked_from=picked, is_listed=True)
        return Rendered(selector, template, variables)


def _indexed(tree: nodes.Template) -> set[str]:
    """The variables that a template indexes, as in `items[0]`. Selection would change that item."""
    subscripts = [
        found for found in tree.find_all(nodes.Getitem) if isinstance(found.arg, nodes.Const | nodes.Neg)
    ]
    ends = [found for found in tree.find_all(nodes.Filter) if found.name in ("first", "last")]
    arrays = [*(found.node for found in subscripts), *(found.node for found in ends)]
    return {array.name for array in arrays if isinstance(array, nodes.Name)}


def _destructured(tree: nodes.Template, *, or_listed: bool = False) -> set[str]:
    """The variables that a template does more with than print whole, test, or (if `or_listed`) loop over."""
    names: set[str] = set()
    pending: list[nodes.Node] = [tree]
    for parent in pending:
        is_whole = isinstance(parent, nodes.Output | nodes.If | nodes.CondExpr | nodes.Test | nodes.Concat)
        is_whole |= isinstance(parent, nodes.Not | nodes.And | nodes.Or)
        is_whole |= isinstance(parent, nodes.Filter) and parent.name in KEEP_WHOLE
        if or_listed:
            is_whole |= isinstance(parent, nodes.For)
            is_whole |= isinstance(parent, nodes.Filter) and parent.name == "join"
        for child in parent.iter_child_nodes():
            pending.append(child)
            if isinstance(child, nodes.Name) and not is_whole:
                names.add(child.name)
    return names
