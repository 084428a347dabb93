"""Converts arguments to their declared types: a node's arrive as text, and a model's are often mistyped."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from chatloom.dsl.types import to_boolean, to_number
from chatloom.errors import NodeError
from chatloom.tools.base import Schema
from chatloom.tools.schemas import types_of
from chatloom.values import as_text, files_in

_CLASSES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "object": (dict,),
    "array": (list,),
}


def prepare(schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    """A null argument counts as absent. So does a blank argument that has a default or cannot be text."""
    values = {name: value for name, value in given.items() if value is not None}
    for name, parameter in schema["properties"].items():
        types = types_of(parameter, schema)
        default = parameter.get("default") if isinstance(parameter, Mapping) else None
        if values.get(name) == "" and (default is not None or (types and "string" not in types)):
            del values[name]
        if name in values:
            values[name] = _convert(name, values[name], types)
        elif default is not None:
            with suppress(NodeError):  # API editors write "" as the default of any type
                values[name] = _convert(name, default, types)
        elif name in schema["required"] and "null" in types:
            values[name] = None
    if missing := [name for name in schema["required"] if name not in values]:
        raise NodeError(f"it needs a value for {', '.join(missing)}.")
    return values


def without_blanks(arguments: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """An export holds "" for each field left empty, which a server would take for a value."""
    required = schema.get("required") or ()
    return {name: value for name, value in arguments.items() if value != "" or name in required}


def _convert(name: str, value: Any, types: list[str]) -> Any:
    types = [kind for kind in _CLASSES if kind in types]
    if not types or files_in(value) or any(type(value) in _CLASSES[kind] for kind in types):
        return value
    for kind in types:
        try:
            converted = _as(kind, value)
        except (ValueError, RecursionError):
            continue
        if type(converted) in _CLASSES[kind]:
            return converted
    raise NodeError(f"its parameter {name} must be of type {' or '.join(types)}.")


def _as(kind: str, value: Any) -> Any:
    match kind:
        case "string":
            return as_text(value)
        case "boolean":
            return to_boolean(value)
        case "number" | "integer":
            number = to_number(str(value))
            return int(number) if kind == "integer" and number == int(number) else number
        case "array" if not str(value).lstrip().startswith("["):
            return [value]
    return json.loads(str(value))
