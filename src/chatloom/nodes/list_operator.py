"""The list operator: filters, picks from, sorts and shortens an array, in that order."""

from typing import Any

from chatloom.dsl.references import NOTHING, Selector, Text
from chatloom.dsl.section import Section, Switch
from chatloom.dsl.types import type_name
from chatloom.engine.frame import file_attribute
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import NodeError
from chatloom.nodes.conditions import Comparison
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.values import File

_SUPPORTED_TYPES = ("array[string]", "array[number]", "array[boolean]", "array[file]")
_SUBSTRING_OPERATORS = ("contains", "not contains", "start with", "end with")


class ListFilter(Switch):
    conditions: list[Comparison] = []


class Pick(Switch):
    serial: Text = Text(("1",))


class Order(Switch):
    key: str = ""
    value: str = "asc"


class Limit(Switch):
    size: int = -1


class ListConfig(Section):
    variable: Selector = NOTHING
    filter_by: ListFilter = ListFilter()
    extract_by: Pick = Pick()
    order_by: Order = Order()
    limit: Limit = Limit()


@node("list-operator")
def list_operator(config: ListConfig, plan: NodePlan) -> Step:
    async def run(ctx: Context) -> NodeResult:
        items = ctx.record.inputs["variable"] = ctx.need(config.variable) or []
        if items and type_name(items) not in _SUPPORTED_TYPES:
            raise NodeError(
                f"{config.variable} is {type_name(items)}; this node takes {', '.join(_SUPPORTED_TYPES)}."
            )
        if items:
            items = _arrange(ctx, config, items)
        first, last = (items[0], items[-1]) if items else (None, None)
        return NodeResult({"result": items, "first_record": first, "last_record": last})

    return Step(run)


def _arrange(ctx: Context, config: ListConfig, items: list[Any]) -> list[Any]:
    for test in config.filter_by.conditions if config.filter_by.enabled else ():
        expected = test.expected(ctx)
        items = [item for item in items if _passes(test, item, expected)]
    if config.extract_by.enabled:
        serial = ctx.fill(config.extract_by.serial, keep_missing=True).strip()
        if not serial.isdecimal() or not 1 <= int(serial) <= len(items):
            raise NodeError(
                f"there is no item number {serial[:40]}: the list has {len(items)}, counted from 1."
            )
        items = [items[int(serial) - 1]]
    if config.order_by.enabled:
        key = config.order_by.key or "name"
        items = sorted(
            items, key=lambda item: _sort_value(item, key), reverse=config.order_by.value == "desc"
        )
    return items[: config.limit.size] if config.limit.enabled else items


def _passes(test: Comparison, item: Any, expected: Any) -> bool:
    if test.comparison_operator in ("in", "not in") and isinstance(expected, str):  # here, a substring test
        return (str(_sort_value(item, test.key)) in expected) == (test.comparison_operator == "in")
    if (
        expected == "" and test.comparison_operator in _SUBSTRING_OPERATORS
    ):  # here, even empty text contains ""
        return test.comparison_operator != "not contains"
    return test.holds(item, expected)


def _sort_value(item: Any, key: str) -> Any:
    return file_attribute(item, key) if isinstance(item, File) else item
