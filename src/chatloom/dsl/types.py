"""Dify's names for the types of values, and for the comparisons of numbers."""

import json
import math
import operator
from collections.abc import Callable
from typing import Any

from chatloom.values import File

NUMBER_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "≠": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "≥": operator.ge,
    "≤": operator.le,
}
_ALIASES = {"integer": "number", "float": "number", "secret": "string", "bool": "boolean", "select": "string"}
_CLASSES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "boolean": (bool,),
    "object": (dict,),
    "file": (File,),
}
_TRUTH = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)


def canonical(declared: str) -> str:
    return _ALIASES.get(declared, declared)


def element_type(declared: str) -> str | None:
    """The type of an array's items, or None if `declared` is not an array."""
    return (declared[6:-1] or "any") if declared.startswith("array") else None


def fits(value: Any, declared: str) -> bool:
    """Whether the value has the type. An unknown type accepts anything."""
    if element := element_type(declared):
        return isinstance(value, list) and all(fits(item, element) for item in value)
    return isinstance(value, _CLASSES.get(canonical(declared), object))


def type_name(value: Any) -> str:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, list):
        kinds = {type_name(item) for item in value}
        return f"array[{kinds.pop()}]" if len(kinds) == 1 else "array"
    return next((name for name, classes in _CLASSES.items() if isinstance(value, classes)), "null")


def empty(declared: str) -> Any:
    if element_type(declared):
        return []
    return {"string": "", "number": 0, "boolean": False, "object": {}}.get(canonical(declared))


def to_number(text: str) -> int | float:
    """Raises `ValueError` unless the text is a finite number."""
    try:
        return int(text)
    except ValueError:
        if math.isfinite(number := float(text)):
            return number
        raise


def to_boolean(value: Any) -> bool:
    try:
        return _TRUTH[str(value).strip().lower()]
    except KeyError:
        raise ValueError(f"{value!r} is neither true nor false") from None


def constant(value: Any, declared: str) -> Any:
    """Convert a constant, which the editor often saves as text, to its type. Raises `ValueError`."""
    declared = canonical(declared)
    if not isinstance(value, str) or declared in ("string", "any"):
        return value
    if not value.strip():
        return empty(declared)
    if declared == "number":
        return to_number(value)
    return to_boolean(value) if declared == "boolean" else json.loads(value)
