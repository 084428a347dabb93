"""Renders everyday templates in this process, without compiling them.

Lookups, filters and tests are Jinja's own. Before each operation runs, an upper bound on its work and on its
result's size is charged to an allowance. A rendering that exhausts the allowance, or meets anything not known
to be bounded, starts again in a worker. That is safe because nothing here mutates a value.
"""

import operator
from collections.abc import Callable, ItemsView, KeysView, Mapping, ValuesView
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment

ENVIRONMENT = SandboxedEnvironment()

# Costs are in characters handled. A step of the interpreter takes about as long as a hundred.
_ALLOWANCE = 2_000_000
_STEP = 100
_LARGEST_NUMBER = 2**64

# These take constant time.
_FREE_FILTERS = {"count", "d", "default", "first", "last", "length"}
_FREE_TESTS = {"boolean", "defined", "false", "float", "integer", "iterable", "mapping", "none", "number"}
_FREE_TESTS |= {"sequence", "string", "true", "undefined"}
# These take at most the size of their subject times the size of their arguments.
_FILTERS = {"capitalize", "float", "int", "join", "lower", "replace", "string", "tojson", "trim", "upper"}
_METHODS = {"endswith", "get", "items", "keys", "lower", "lstrip", "replace", "rstrip", "split"}
_METHODS |= {"splitlines", "startswith", "strip", "upper", "values"}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "gteq": operator.ge,
    "lt": operator.lt,
    "lteq": operator.le,
    "in": lambda item, whole: item in whole,
    "notin": lambda item, whole: item not in whole,
}


class NeedsWorker(Exception):
    pass


class TooLong(Exception):
    pass


class Rendering:
    __slots__ = ("allowance", "line", "parts", "room", "values")

    def __init__(self, values: Mapping[str, Any], limit: int) -> None:
        self.values = values
        self.room = limit
        self.allowance = _ALLOWANCE
        self.parts: list[str] = []
        self.line = 1

    def charge(self, cost: int) -> None:
        self.allowance -= cost
        if self.allowance < 0:
            raise NeedsWorker

    def charge_for(self, value: Any, depth: int = 0) -> int:
        """Charge for one pass over a value, and return the cost."""
        before = self.allowance
        self.charge(_STEP + depth)
        if isinstance(value, str):
            self.charge(len(value))
        elif isinstance(value, int):
            if abs(value) > _LARGEST_NUMBER:
                raise NeedsWorker
        elif isinstance(value, dict | list | tuple | ItemsView | KeysView | ValuesView) and depth < 50:
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                self.charge_for(item, depth + 1)
        elif not (value is None or isinstance(value, float | Undefined)):
            raise NeedsWorker
        return before - self.allowance

    def charge_for_call(self, subject: Any, arguments: list[Any]) -> None:
        factor = 0
        for argument in arguments:
            size = self.charge_for(argument) - _STEP
            # A number may be a width, and any other argument may be converted to text.
            factor += size if isinstance(argument, str) else size + len(str(argument))
            factor += abs(argument) if isinstance(argument, int) else 0
        self.charge(self.charge_for(subject) * factor)


_Part = Callable[[Rendering], Any]


def translate(tree: nodes.Template) -> _Part | None:
    """A function that renders the template, if all its syntax is known here."""
    try:
        return _block(tree.body)
    except NeedsWorker:
        return None


def _block(body: list[nodes.Node]) -> _Part:
    steps: list[tuple[int, _Part]] = []
    for node in body:
        if isinstance(node, nodes.Output):
            steps += [(child.lineno, _expression(child)) for child in node.nodes]
        else:
            steps.append((node.lineno, _statement(node)))
    # Each visit to a block is charged for all its nodes, except those of inner blocks.
    cost = _STEP * (1 + sum(map(_own_size, body)))

    def block(r: Rendering) -> str:
        r.charge(cost)
        for r.line, step in steps:
            text = step(r)
            if type(text) is not str:
                r.charge_for(text)
                text = str(text)
            if text:
                r.room -= len(text)
                if r.room < 0:
                    raise TooLong
                r.parts.append(text)
        return ""

    return block


def _own_size(node: nodes.Node) -> int:
    return 1 + sum(map(_own_size, node.iter_child_nodes(exclude=("body", "else_"))))


def _statement(node: nodes.Node) -> _Part:
    """Statements append their own output, so they return no text."""
    if isinstance(node, nodes.For) and not node.recursive and not node.test:
        return _loop(node)
    if not isinstance(node, nodes.If):
        raise NeedsWorker
    branches = [(case.lineno, _expression(case.test), _block(case.body)) for case in [node, *node.elif_]]
    otherwise = _block(node.else_)

    def choose(r: Rendering) -> Any:
        for r.line, test, body in branches:
            if test(r):
                return body(r)
        return otherwise(r)

    return choose


def _loop(node: nodes.For) -> _Part:
    unpacks = isinstance(node.target, nodes.Tuple)
    targets = list(node.target.iter_child_nodes()) if unpacks else [node.target]
    names = [target.name for target in targets if isinstance(target, nodes.Name) and target.name != "loop"]
    if len(names) != len(targets):
        raise NeedsWorker
    source, body, otherwise = _expression(node.iter), _block(node.body), _block(node.else_)

    def loop(r: Rendering) -> Any:
        items, outer = source(r), r.values
        if isinstance(items, LoopContext):
            raise NeedsWorker
        r.charge(_STEP + len(outer))
        r.values = scope = {**outer, "loop": None}
        for item, scope["loop"] in LoopContext(items, Undefined):
            r.charge(_STEP * len(names))
            if not unpacks:
                scope[names[0]] = item
            elif isinstance(item, list | tuple) and len(item) == len(names):
                scope.update(zip(names, item, strict=True))
            else:
                raise NeedsWorker
            body(r)
        r.values = outer
        return otherwise(r) if scope["loop"] is None else ""

    return loop


def _expression(node: nodes.Node | None) -> _Part:
    match node:
        case None:
            return lambda r: None
        case nodes.TemplateData(data=value) | nodes.Const(value=value):
            return lambda r: value
        case nodes.Name(name=name) if name != "self":
            missing = ENVIRONMENT.globals.get(name, Undefined(name=name))
            return lambda r: r.values.get(name, missing)
        case nodes.Getattr(attr=name):
            return _attribute(_expression(node.node), name)
        case nodes.Getitem(arg=nodes.Slice() as bounds):
            return _charged(_slice, node.node, bounds.start, bounds.stop, bounds.step)
        case nodes.Getitem():
            owner, key = _expression(node.node), _charged(lambda key: key, node.arg)
            return lambda r: ENVIRONMENT.getitem(owner(r), key(r))
        case nodes.List():
            return _charged(lambda *items: list(items), *node.items)
        case nodes.Concat():
            return _charged(lambda *items: "".join(map(str, items)), *node.nodes)
        case nodes.Compare(ops=[nodes.Operand() as other]):
            return _charged(_COMPARISONS[other.op], node.expr, other.expr)
        case nodes.Not():
            operand = _expression(node.node)
            return lambda r: not operand(r)
        case nodes.Neg():
            return _charged(operator.neg, node.node)
        case nodes.And():
            left, right = _expression(node.left), _expression(node.right)
            return lambda r: left(r) and right(r)
        case nodes.Or():
            left, right = _expression(node.left), _expression(node.right)
            return lambda r: left(r) or right(r)
        case nodes.BinExpr(operator=symbol) if symbol in _ARITHMETIC:
            return _charged(lambda a, b: _calculate(symbol, a, b), node.left, node.right)
        case nodes.CondExpr(expr2=nodes.Expr()):
            test, left, right = _expression(node.test), _expression(node.expr1), _expression(node.expr2)
            return lambda r: left(r) if test(r) else right(r)
        case nodes.CondExpr():
            test, left = _expression(node.test), _expression(node.expr1)
            absent = Undefined(f"the inline if on line {node.lineno} was false and has no else")
            return lambda r: left(r) if test(r) else absent
        case nodes.Test(name=name) if name in _FREE_TESTS:
            return _call(node, node.node, lambda *given: ENVIRONMENT.call_test(name, *given), is_free=True)
        case nodes.Filter(name=name) if name in _FREE_FILTERS or name in _FILTERS:
            is_free = name in _FREE_FILTERS
            return _call(node, node.node, lambda *given: ENVIRONMENT.call_filter(name, *given), is_free)
        case nodes.Call(node=nodes.Getattr(attr=name) as method) if name in _METHODS:
            return _call(node, method.node, lambda *given: _call_method(name, *given), is_free=name == "get")
    raise NeedsWorker


def _attribute(of: _Part, name: str) -> _Part:
    can_be_key = not hasattr(dict, name)

    def attribute(r: Rendering) -> Any:
        owner = of(r)
        # The usual case, which Jinja would reach only by catching an exception.
        if can_be_key and type(owner) is dict and name in owner:
            return owner[name]
        return ENVIRONMENT.getattr(owner, name)

    return attribute


def _charged(function: Callable[..., Any], *operands: nodes.Node | None) -> _Part:
    """An operation whose work and result are proportional to the size of its operands."""
    parts = [_expression(operand) for operand in operands]

    def apply(r: Rendering) -> Any:
        values = [part(r) for part in parts]
        for value in values:
            r.charge_for(value)
        return function(*values)

    return apply


def _call(
    node: nodes.Filter | nodes.Test | nodes.Call,
    on: nodes.Node | None,
    function: Callable[..., Any],
    is_free: bool,
) -> _Part:
    if node.dyn_args or node.dyn_kwargs or len({pair.key for pair in node.kwargs}) < len(node.kwargs):
        raise NeedsWorker
    subject, is_join = _expression(on), isinstance(node, nodes.Filter) and node.name == "join"
    positional = [_expression(argument) for argument in node.args]
    named = {str(pair.key): _expression(pair.value) for pair in node.kwargs}

    def call(r: Rendering) -> Any:
        value = subject(r)
        arguments = [part(r) for part in positional]
        keywords = {key: part(r) for key, part in named.items()}
        if is_join and isinstance(value, str):
            r.charge(_STEP * len(value))  # joining a string takes a step for each character
        if not is_free:
            r.charge_for_call(value, [*arguments, *keywords.values()])
        return function(value, arguments, keywords)

    return call


def _call_method(name: str, owner: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if not (isinstance(owner, str | dict) and hasattr(owner, name)):
        raise NeedsWorker
    return getattr(owner, name)(*arguments, **keywords)


def _slice(whole: Any, *bounds: Any) -> Any:
    if not isinstance(whole, str | list) or not all(isinstance(bound, int | None) for bound in bounds):
        raise NeedsWorker
    return whole[slice(*bounds)]


def _calculate(symbol: str, left: Any, right: Any) -> Any:
    # On text and lists, * repeats and % pads, both without bound.
    if symbol in "*%" and not (isinstance(left, int | float) and isinstance(right, int | float)):
        raise NeedsWorker
    return _ARITHMETIC[symbol](left, right)
