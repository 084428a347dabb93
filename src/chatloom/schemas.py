"""Checks a value against a JSON schema from an export."""

from collections.abc import Mapping
from typing import Any


def schema_mismatch(schema: Mapping[str, Any], value: Any) -> str | None:
    """The mismatch, or None. A schema's references to other documents are never fetched."""
    from jsonschema import Draft7Validator, SchemaError
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        Draft7Validator.check_schema(dict(schema))
        error = best_match(Draft7Validator(schema, registry=Registry()).iter_errors(value))
    except SchemaError as invalid:
        return f"the schema itself is not valid: {invalid.message[:200]}"
    except (Unresolvable, RecursionError):
        return "the schema has a `$ref` that cannot be followed"
    return f"{error.json_path}: {error.message[:200]}" if error else None
