"""Conditions on documents' metadata, under the names that Dify's exports and API use."""

import operator
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from chatloom.dsl.types import NUMBER_COMPARISONS

BUILT_IN = {"document_name": "string", "upload_date": "time", "last_update_date": "time"}
"""The fields that every document has, and their types."""

OperatorName = Literal[
    "contains", "not contains", "start with", "end with", "is", "is not", "in", "not in",
    "empty", "not empty", "=", "≠", ">", "<", "≥", "≤", "before", "after",
]  # fmt: skip
_ASCII_SPELLINGS = {"!=": "≠", ">=": "≥", "<=": "≤"}
Operator = Annotated[OperatorName, BeforeValidator(lambda name: _ASCII_SPELLINGS.get(str(name), name))]

_ON_TEXT: dict[str, Callable[[str, str], bool]] = {
    "contains": operator.contains,
    "not contains": lambda found, wanted: wanted not in found,
    "start with": str.startswith,
    "end with": str.endswith,
    "is": operator.eq,
    "is not": operator.ne,
    "=": operator.eq,
    "≠": operator.ne,
}
_ON_NUMBERS = NUMBER_COMPARISONS | {"before": operator.lt, "after": operator.gt}


class MetadataCondition(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    comparison_operator: Operator
    value: str | int | float | list[str] | None = None

    @property
    def is_complete(self) -> bool:
        return self.value is not None or self.comparison_operator in ("empty", "not empty")

    def holds(self, metadata: Mapping[str, Any]) -> bool:
        found, comparison = metadata.get(self.name), self.comparison_operator
        if comparison in ("empty", "not empty"):
            return (found in (None, "")) == (comparison == "empty")
        if found is None:
            return False
        if comparison in ("in", "not in"):
            choices = self.value if isinstance(self.value, list) else str(self.value).split(",")
            return (_text(found) in {choice.strip() for choice in choices}) == (comparison == "in")
        if comparison in _ON_NUMBERS:
            left, right = _number(found), _number(self.value)
            if left is not None and right is not None:
                return _ON_NUMBERS[comparison](left, right)
        return comparison in _ON_TEXT and _ON_TEXT[comparison](_text(found), _text(self.value))


class MetadataFilter(BaseModel):
    """As in Dify, a condition that has no value is ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    logical_operator: Literal["and", "or"] | None = "and"
    conditions: list[MetadataCondition] | None = None

    @property
    def complete(self) -> list[MetadataCondition]:
        return [condition for condition in self.conditions or () if condition.is_complete]

    def accepts(self, metadata: Mapping[str, Any]) -> bool:
        results = [condition.holds(metadata) for condition in self.complete]
        return any(results) if results and self.logical_operator == "or" else all(results)


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _number(value: Any) -> float | None:
    """A number, or an ISO date as Unix seconds, which is how Dify keeps times."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
