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

Kind = Literal["fixed", "retrieval", "result", "document", "computed", "evidence", "data", "history"]
"""The last three are what a config can name. `computed` is code's output or a template of plain text."""

_MAX_DEPTH = 12
_PASS_ON = ("code", "template-transform", "variable-aggregator")
_STEADY_SYSTEM = ("user_id", "app_id", "workflow_id", "conversation_id", "files")
KEEP_WHOLE = ("tojson", "default", "d", "trim", "string", "safe")


@dataclass(frozen=True, slots=True)
class Leaf:
    selector: Selector
    kind: Kind
    retrieval: str = ""
    """The retrieval node that it is the result of, or that code made it from."""
    in_context: bool = False
    is_picked_from: bool = False
    """A template takes fields out of it, so its author has already chosen."""
    is_listed: bool = False
    """A template goes through it an item at a time."""


@dataclass(frozen=True, slots=True)
class FirstAvailable:
    """An aggregator's output: the first option that exists."""

    selector: Selector
    options: Sequence["Wire"]


@dataclass(frozen=True, slots=True)
class Rendered:
    """A template's output. A template is pure, so it can be rendered again with smaller values."""

    selector: Selector
    """Empty for a prompt's own Jinja message, which no node has rendered."""
    template: Template
    bindings: Mapping[str, "Wire"]


Wire = Leaf | FirstAvailable | Rendered


def every_wire(wire: Wire) -> Iterator[Wire]:
    yield wire
    if not isinstance(wire, Leaf):
        for inner in wire.options if isinstance(wire, FirstAvailable) else wire.bindings.values():
            yield from every_wire(inner)


def leaves(wire: Wire) -> list[Leaf]:
    return [inner for inner in every_wire(wire) if isinstance(inner, Leaf)]


class Origins:
    """Nodes declare what they yield as they are built, upstream first; prompts then trace their values."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, ...], Kind] = {}
        self._choices: dict[tuple[str, ...], Sequence[Selector]] = {}
        self._templates: dict[tuple[str, ...], tuple[Template, Sequence[Binding]]] = {}
        self._readers: dict[str, list[NodeSpec]] = defaultdict(list)
        self._retrievals: dict[str, str] = {}
        self._in_containers: set[str] = set()
        self._steady = {"env"}

    def note(self, node: NodeSpec, reads: Sequence[Selector]) -> None:
        if node.type == "start":
            self._steady.add(node.id)
        if node.parent:
            self._in_containers.add(node.id)
        for owner in dict.fromkeys(selector[0] for selector in reads if selector):
            self._readers[owner].append(node)
            if owner in self._retrievals and node.type in _PASS_ON:
                self._retrievals.setdefault(node.id, self._retrievals[owner])

    def yields(self, kind: Kind, node_id: str, *outputs: str) -> None:
        """With no outputs named, all of the node's."""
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
            self._steady.add(output[0])
        else:
            self._templates[output] = (template, bindings)

    def gathers(self, output: tuple[str, str], each: Selector, *, flattens: bool) -> None:
        """An array of what each round gave at `each`."""
        kind = self._kinds.get(each)
        if kind == "document" or (kind == "retrieval" and flattens):
            self.yields(kind, *output)

    def is_steady(self, value: Selector) -> bool:
        """True of a value that is expected to be the same on each turn of a conversation."""
        return not value or value[0] in self._steady or (value[0] == "sys" and value[-1] in _STEADY_SYSTEM)

    def is_of_one_round(self, value: Selector) -> bool:
        """True of a value that an iteration or a loop makes anew in each round."""
        return bool(value) and value[0] in self._in_containers

    def only_feeds_assigners(self, node_id: str) -> bool:
        """True of a hand-made summariser, which must see all that its author gave it. Ask after loading."""
        pending, seen, assigned = [node_id], set(), False
        while pending:
            for reader in self._readers[pending.pop()]:
                if reader.type not in (*_PASS_ON, "assigner"):
                    return False
                assigned |= reader.type == "assigner"
                if reader.id not in seen:
                    seen.add(reader.id)
                    pending.append(reader.id)
        return assigned

    def trace(self, selector: Selector, named: Mapping[str, Kind], *, in_context: bool = False) -> Wire:
        """`named` holds the origins that the config sets."""
        return _Tracer(self, named, in_context).wire(selector, False, 0)

    def trace_template(
        self, template: Template, bindings: Sequence[Binding], named: Mapping[str, Kind]
    ) -> Wire:
        return _Tracer(self, named, False).rendered(Selector(), template, bindings, False, 0)


class _Tracer:
    def __init__(self, origins: Origins, named: Mapping[str, Kind], in_context: bool) -> None:
        self._origins, self._named, self._in_context = origins, named, in_context
        self._visits = 0

    def wire(self, selector: Selector, picked: bool, depth: int) -> Wire:
        origins = self._origins
        self._visits += 1
        if kind := self._named.get(str(selector)):
            return Leaf(selector, kind)
        # Templates that each read several others would make a tree that doubles at every level.
        if depth < _MAX_DEPTH and self._visits < 1000:
            if selector in origins._choices:
                options = [self.wire(option, picked, depth + 1) for option in origins._choices[selector]]
                return FirstAvailable(selector, options)
            if selector in origins._templates:
                return self.rendered(selector, *origins._templates[selector], picked, depth)
        kind = origins._kinds.get(selector[:2]) or origins._kinds.get(selector[:1]) or "fixed"
        if selector[1:2] in (("error_message",), ("error_type",)):
            kind = "fixed"
        retrieval = origins._retrievals.get(selector[0], "") if selector else ""
        return Leaf(selector, kind, retrieval, self._in_context, picked)

    def rendered(
        self, selector: Selector, template: Template, bindings: Sequence[Binding], picked: bool, depth: int
    ) -> Rendered:
        tree = Environment().parse(template.source)
        taken_apart, by_place = _taken_apart(tree), _taken_by_place(tree)
        listed = taken_apart - _taken_apart(tree, or_listed=True)
        wires: dict[str, Wire] = {}
        for name, value in ((binding.variable, binding.value_selector) for binding in bindings):
            if name in by_place and str(value) not in self._named:
                wires[name] = Leaf(value, "fixed")
            elif name in template.names:
                wires[name] = wire = self.wire(value, picked or name in taken_apart, depth + 1)
                if name in listed and isinstance(wire, Leaf) and wire.kind == "document":
                    wires[name] = replace(wire, is_picked_from=picked, is_listed=True)
        return Rendered(selector, template, wires)


def _taken_by_place(tree: nodes.Template) -> set[str]:
    """The names from which a template takes, say, the first item. Selection would put another there."""
    subscripts = [
        found for found in tree.find_all(nodes.Getitem) if isinstance(found.arg, nodes.Const | nodes.Neg)
    ]
    ends = [found for found in tree.find_all(nodes.Filter) if found.name in ("first", "last")]
    arrays = [*(found.node for found in subscripts), *(found.node for found in ends)]
    return {array.name for array in arrays if isinstance(array, nodes.Name)}


def _taken_apart(tree: nodes.Template, *, or_listed: bool = False) -> set[str]:
    """The names that a template does more with than to print whole or to test, or to list."""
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
