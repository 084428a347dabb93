"""The inputs that an app declares, and the validation of a caller's values for them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import field_validator

from chatloom.dsl.section import Section
from chatloom.dsl.types import to_boolean, to_number, type_name
from chatloom.errors import InputError
from chatloom.schemas import schema_mismatch
from chatloom.values import File, as_text, clean, is_deeper_than

TEXT_TYPES = ("text-input", "paragraph", "select")
FILE_TYPES = ("file", "file-list")
MAX_INPUT_DEPTH = 100


class Input(Section):
    variable: str
    type: str = "text-input"
    label: str = ""
    required: bool = False
    default: Any = None
    max_length: int = 0
    options: list[str] = []
    allowed_file_types: list[str] = []
    allowed_file_extensions: list[str] = []
    allowed_file_upload_methods: list[str] = []
    json_schema: dict[str, Any] | None = None
    hide: bool = False

    @field_validator("json_schema", mode="before")
    @classmethod
    def _parse_json_text(cls, schema: Any) -> Any:
        return json.loads(schema.strip() or "null") if isinstance(schema, str) else schema


def with_inputs(greeting: str, inputs: Mapping[str, Any]) -> str:
    """An opening statement with each `{{name}}` filled in."""
    return re.sub(r"\{\{(\w+)\}\}", lambda name: as_text(inputs.get(name[1], name[0])), greeting)


def check_inputs(declared: Sequence[Input], given: Mapping[str, Any]) -> dict[str, Any]:
    """One value for each declared input. All errors are reported at once."""
    values, errors = {}, []
    for field in declared:
        try:
            values[field.variable] = _value(field, given.get(field.variable))
        except ValueError as error:
            label = f" ({field.label})" if field.label not in ("", field.variable) else ""
            errors.append(f"The input `{field.variable}`{label} {error}.")
    if errors:
        raise InputError(" ".join(errors))
    return values


def _value(field: Input, value: Any) -> Any:
    if value == "" and field.type not in TEXT_TYPES:
        value = None
    if value is None:
        if field.required:
            raise ValueError("is required")
        if field.default is None or field.type in FILE_TYPES:
            return None
        if field.type in TEXT_TYPES:
            return field.default
        return _value(field, field.default) if field.default != "" else None
    return _CHECKS[field.type](field, value) if field.type in _CHECKS else value


def _text(field: Input, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {type_name(value)}")
    if field.type == "select":
        if value not in field.options and (value or field.required):
            raise ValueError(f"must be one of: {', '.join(field.options)}")
    elif 0 < field.max_length < len(value):
        raise ValueError(f"must be at most {field.max_length} characters, not {len(value)}")
    return value


def _number(_: Input, value: Any) -> int | float | None:
    try:
        return to_number(str(value)) if str(value).strip() else None
    except ValueError:
        raise ValueError("must be a number, such as 3 or 2.5") from None


def _checkbox(_: Input, value: Any) -> bool:
    try:
        return to_boolean(value)
    except ValueError:
        raise ValueError("must be true or false") from None


def _object(field: Input, value: Any) -> dict[str, Any]:
    try:
        value = json.loads(value) if isinstance(value, str) else value
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    if is_deeper_than(value, MAX_INPUT_DEPTH):
        raise ValueError(f"is nested deeper than the limit of {MAX_INPUT_DEPTH} levels")
    cleaned: dict[str, Any] = clean(value)
    if field.json_schema and (mismatch := schema_mismatch(field.json_schema, cleaned)):
        raise ValueError(f"does not match its schema: {mismatch}")
    return cleaned


def _file(field: Input, value: Any) -> File:
    if not isinstance(value, File):
        raise ValueError("must be a file")
    extensions = {"." + extension.lower().lstrip(".") for extension in field.allowed_file_extensions}
    kinds = field.allowed_file_types
    custom = "custom" in kinds and (not extensions or value.extension in extensions)
    if kinds and value.kind not in kinds and not custom:
        allowed = [kind for kind in kinds if kind != "custom"] + sorted(
            extensions if "custom" in kinds else ()
        )
        raise ValueError(f"takes {', '.join(allowed)} files, not {value.name}")
    return value


def _files(field: Input, value: Any) -> list[File]:
    files = value if isinstance(value, list) else [value]
    if 0 < field.max_length < len(files):
        raise ValueError(f"takes at most {field.max_length} files")
    return [_file(field, file) for file in files]


_CHECKS: dict[str, Callable[[Input, Any], Any]] = dict.fromkeys(TEXT_TYPES, _text) | {
    "number": _number,
    "checkbox": _checkbox,
    "json_object": _object,
    "file": _file,
    "file-list": _files,
}
