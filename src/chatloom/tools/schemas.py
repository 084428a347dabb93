"""Makes a tool's parameters valid JSON Schema. Providers refuse a whole request over one error in them."""

from collections.abc import Mapping
from typing import Any

_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "object", "array", "null")} | {
    "str": "string",
    "file": "string",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "dict": "object",
    "list": "array",
}
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")


def standard(schema: Any) -> Any:
    """Standard JSON Schema, from a schema as OpenAPI 3.0, an API editor or a person writes it."""
    if isinstance(schema, list):
        return [standard(member) for member in schema]
    if not isinstance(schema, Mapping):
        return schema
    result = {
        key: value
        for key, value in schema.items()
        if (value is not None or key in ("default", "const")) and not str(key).startswith("x-")
    }
    for key in result.keys() & _NESTED:
        result[key] = standard(result[key])
    for key in result.keys() & _BY_NAME:
        members = result[key] if isinstance(result[key], Mapping) else {}
        result[key] = {str(name): standard(member or {}) for name, member in members.items()}
    for key in ("required", "enum", "examples"):
        if not isinstance(result.get(key, []), list):
            del result[key]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(result.get(flag), bool) and result.pop(flag) and bound in result:
            result[flag] = result.pop(bound)
    if types := _declared(result):
        result["type"] = types if len(types) > 1 else types[0]
    else:
        result.pop("type", None)
    return {"items": {}} | result if "array" in types else result


def types_of(schema: Any, root: Mapping[str, Any]) -> list[str]:
    """The types that a subschema of `root` accepts. Empty if it accepts anything."""
    if not isinstance(schema, Mapping):
        return []
    if "$ref" in schema:
        target: Any = root
        for step in str(schema["$ref"]).split("/")[1:]:
            target = target.get(step) if isinstance(target, Mapping) else None
        return _declared(target) if isinstance(target, Mapping) else []
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or ()
    each = [types_of(option, root) for option in options]
    return _declared(schema) or ([name for names in each for name in names] if all(each) else [])


def _declared(schema: Mapping[str, Any]) -> list[str]:
    written = schema.get("type") or []
    names = (str(name).lower() for name in (written if isinstance(written, list) else [written]))
    return list(dict.fromkeys(_TYPES[name] for name in names if name in _TYPES))
