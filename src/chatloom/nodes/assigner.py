"""The assigner: changes conversation and loop variables, all of them or none."""

import math
import operator
from collections.abc import Callable
from typing import Any, Literal

from pydantic import model_validator

from chatloom.dsl.references import NOTHING, Selector
from chatloom.dsl.section import Section
from chatloom.dsl.types import constant, element_type, empty, fits, type_name
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import NodeError
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.values import dumps

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+=": operator.add,
    "-=": operator.sub,
    "*=": operator.mul,
    "/=": operator.truediv,
}
_WITHOUT_VALUE = ("clear", "remove-first", "remove-last")
_LARGEST_NUMBER = 1e300
MAX_CHARACTERS = 20_000_000
"""The limit on one assigned value, as JSON. A loop can double a variable in each round."""


class Assignment(Section):
    variable_selector: Selector = NOTHING
    operation: Literal[
        "over-write",
        "set",
        "append",
        "extend",
        "clear",
        "remove-first",
        "remove-last",
        "+=",
        "-=",
        "*=",
        "/=",
    ]
    value: Any = None
    source: Selector | None = None

    @model_validator(mode="before")
    @classmethod
    def _find_source(cls, data: Any) -> Any:
        is_read = isinstance(data, dict) and data.get("input_type") == "variable"
        if is_read and data.get("operation") not in _WITHOUT_VALUE:
            return data | {"source": data["value"] if isinstance(data.get("value"), list) else []}
        return data


class AssignerConfig(Section):
    items: list[Assignment] = []


@node("assigner")
def assigner(config: AssignerConfig, plan: NodePlan) -> Step:
    types = {item.variable_selector: plan.declared_type(item.variable_selector) for item in config.items}

    async def run(ctx: Context) -> NodeResult:
        writes: dict[Selector, Any] = {}

        def current(selector: Selector) -> Any:
            return writes[selector] if selector in writes else ctx.need(selector)

        for item in config.items:
            target = item.variable_selector
            before, declared = current(target), types[target]
            if declared is None:
                raise NodeError(f"{target} cannot be assigned: only conversation and loop variables can.")
            given = item.value if item.source is None else current(item.source)
            if given is None and item.source is not None:
                continue
            ctx.record.inputs[f"{target} {item.operation}"] = given
            try:
                writes[target] = _assign(item, before, given, declared)
                if len(dumps(given if item.operation == "append" else writes[target])) > MAX_CHARACTERS:
                    raise ValueError(f"the value is over the limit of {MAX_CHARACTERS:,} characters")
            except (ValueError, ArithmeticError) as error:
                raise NodeError(f"`{item.operation}` on {target} ({declared}) failed: {error}.") from error
        if not ctx.record.rounds:  # a list that grows in each round would be recorded over and over
            ctx.record.details = {str(target): value for target, value in writes.items()}
        return NodeResult({}, writes=writes)

    return Step(run, writes=frozenset(types))


def _assign(item: Assignment, before: Any, given: Any, declared: str) -> Any:
    operation, element = item.operation, element_type(declared)
    if operation == "clear":
        return 0.0 if isinstance(before, float) else empty(declared)
    if operation in ("over-write", "set"):
        return _checked(item, given, declared)
    if operation in _ARITHMETIC:
        if not fits(before, "number"):
            raise ValueError("it is not a number")
        result = _ARITHMETIC[operation](before, _checked(item, given, "number"))
        if not math.fabs(result) < _LARGEST_NUMBER:
            raise OverflowError("the result is too large")
        return result
    if element is None:
        raise ValueError("it is not an array")
    items = before or []
    if operation in _WITHOUT_VALUE:
        return items[1:] if operation == "remove-first" else items[:-1]
    return (
        [*items, _checked(item, given, element)]
        if operation == "append"
        else items + _checked(item, given, declared)
    )


def _checked(item: Assignment, given: Any, wanted: str) -> Any:
    value = constant(given, wanted) if item.source is None else given
    if not fits(value, wanted):
        raise ValueError(f"the value is {type_name(value)}, not {wanted}")
    return value
