"""Dify's comparisons, for if-else, a loop's exit and the list operator."""

import operator
from collections.abc import Callable
from typing import Any, Literal

from pydantic import field_validator

from chatloom.dsl.references import NOTHING, Selector, Text
from chatloom.dsl.section import Section
from chatloom.dsl.types import NUMBER_COMPARISONS, to_boolean, to_number, type_name
from chatloom.engine.frame import file_attribute
from chatloom.errors import NodeError
from chatloom.nodes.registry import Context
from chatloom.values import File, as_text, files_in

_UNARY: dict[str, Callable[[Any], bool]] = {
    "empty": operator.not_,
    "not empty": bool,
    "null": lambda value: value is None,
    "not null": lambda value: value is not None,
    "exists": lambda value: value is not None,
    "not exists": lambda value: value is None,
}
# Each operator with the types that it applies to. An empty value is false, whatever its type.
_MEMBERSHIP: dict[str, tuple[tuple[type, ...], Callable[[Any, Any], bool]]] = {
    "contains": (
        (str, list),
        lambda value, wanted: (str(wanted) if isinstance(value, str) else wanted) in value,
    ),
    "start with": ((str,), lambda value, wanted: value.startswith(str(wanted))),
    "end with": ((str,), lambda value, wanted: value.endswith(str(wanted))),
    "in": ((object,), lambda value, wanted: value in _as_list(wanted)),
    "all of": (
        (object,),
        lambda value, wanted: (
            isinstance(value, str | list) and all(item in value for item in _as_list(wanted))
        ),
    ),
}
_NEGATIONS = {"not contains": "contains", "not in": "in"}
_SPELLINGS = {"!=": "≠", ">=": "≥", "<=": "≤", "==": "="}
_KNOWN = {*_UNARY, *NUMBER_COMPARISONS, *_MEMBERSHIP, *_NEGATIONS, "is", "is not"}


class Comparison(Section):
    key: str = ""
    """The attribute to compare, when the value is a file."""
    comparison_operator: str = ""
    value: Any = None

    @field_validator("comparison_operator")
    @classmethod
    def _respell(cls, name: str) -> str:
        return _SPELLINGS.get(name, name)

    @field_validator("value")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        return Text.parse(value) if isinstance(value, str) else value

    def expected(self, ctx: Context) -> Any:
        return ctx.fill(self.value, keep_missing=True) if isinstance(self.value, Text) else self.value

    def holds(self, value: Any, expected: Any) -> bool:
        if isinstance(value, File) and self.key:
            value = file_attribute(value, self.key)
        return compare(self.comparison_operator, value, expected)


class FileComparison(Comparison):
    def expected(self, ctx: Context) -> Any:
        """An if-else takes an extension with or without its dot."""
        given = super().expected(ctx)
        is_extension = self.key == "extension" and given and isinstance(given, str)
        return "." + given.removeprefix(".") if is_extension else given


class FileTest(Section):
    logical_operator: Literal["and", "or"] = "and"
    conditions: list[FileComparison] = []

    def holds(self, ctx: Context, files: list[File]) -> bool:
        """Any file may meet a condition, but all must meet a negative one."""
        results = (
            (all if "not" in test.comparison_operator else any)(
                test.holds(f, test.expected(ctx)) for f in files
            )
            for test in self.conditions
        )
        return all(results) if self.logical_operator == "and" else any(results)


class Condition(Comparison):
    variable_selector: Selector = NOTHING
    sub_variable_condition: FileTest | None = None

    def is_met(self, ctx: Context) -> bool:
        value = ctx.record.inputs[str(self.variable_selector)] = ctx.need(self.variable_selector)
        on_files = self.comparison_operator in ("contains", "not contains", "all of")
        if on_files and self.sub_variable_condition and (files := files_in(value)):
            return self.sub_variable_condition.holds(ctx, files)
        try:
            return self.holds(value, self.expected(ctx))
        except NodeError as error:
            raise NodeError(f"the condition on {{{{#{self.variable_selector}#}}}}: {error}") from error


def are_met(ctx: Context, conditions: list[Condition], joined_by: str) -> bool:
    results = (condition.is_met(ctx) for condition in conditions)
    return all(results) if joined_by == "and" else any(results)


def compare(name: str, value: Any, expected: Any) -> bool:
    if name not in _KNOWN:
        raise NodeError(f"`{name}` is not an operator. Choose one in the node's settings.")
    if name in _UNARY:
        return _UNARY[name](value)
    if name in _NEGATIONS:
        return not compare(_NEGATIONS[name], value, expected)
    if value is None or (name in _MEMBERSHIP and not value):
        return False
    types, test = _MEMBERSHIP.get(name) or ((int, float), NUMBER_COMPARISONS.get(name, operator.eq))
    if name in ("is", "is not"):
        types, test = (str, bool), operator.eq if name == "is" else operator.ne
    if not isinstance(value, types):
        raise NodeError(f"`{name}` does not apply to a value of type {type_name(value)}.")
    try:
        return test(value, _coerced(value, expected, numeric=name in NUMBER_COMPARISONS))
    except (ValueError, TypeError) as error:
        raise NodeError(
            f"a {type_name(value)} cannot be compared with `{as_text(expected)[:80]}`."
        ) from error


def _coerced(value: Any, expected: Any, *, numeric: bool) -> Any:
    """`expected` in the type of `value`. Dify's editor saves it as text, whatever it is compared with."""
    if isinstance(value[0] if isinstance(value, list) else value, bool):
        return list(map(to_boolean, expected)) if isinstance(expected, list) else to_boolean(expected)
    return to_number(expected) if numeric and isinstance(expected, str) else expected


def _as_list(expected: Any) -> list[Any]:
    if not isinstance(expected, list):
        raise TypeError("not a list")
    return expected
