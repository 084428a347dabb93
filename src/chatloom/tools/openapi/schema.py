"""Reads a schema file into operations, in one form for both OpenAPI 3 and Swagger 2."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from chatloom.errors import InputError, SetupError
from chatloom.tools.base import Schema, no_such_tool
from chatloom.yaml_files import read_yaml

FORM, MULTIPART, JSON = "application/x-www-form-urlencoded", "multipart/form-data", "application/json"
_METHODS = ("get", "post", "put", "patch", "delete", "head", "options")
_SWAGGER_KEYS = ("type", "format", "items", "enum", "default", "minimum", "maximum")
_SEPARATORS = {"csv": ",", "ssv": " ", "pipes": "|", "tsv": "\t", "spaceDelimited": " ", "pipeDelimited": "|"}
_MAX_REFERENCE_DEPTH = 8
_MAX_VALUES = 200_000


@dataclass(frozen=True, slots=True)
class OperationParameter:
    name: str
    location: str
    """`path`, `query`, `header`, `cookie`, `field` for a part of the body, or `body` for all of it."""
    schema: Schema
    required: bool
    separator: str | None = None
    """Joins an array's items. Without a separator the name is repeated."""


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    description: str
    method: str
    server: str
    path: str
    parameters: list[OperationParameter]
    content_type: str | None


class OpenApiDocument:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._values_left = 0
        try:
            self._data = read_yaml(path)
        except InputError as error:
            raise SetupError(str(error)) from error
        if not isinstance(self._data, dict) or not isinstance(self._data.get("paths"), dict):
            raise SetupError(f"{path} is not an OpenAPI or Swagger schema: it has no `paths`.")

    def operation(self, name: str) -> Operation:
        try:
            known = {
                str(item[method].get("operationId") or _default_name(path, method)): (path, method)
                for path, item in self._data["paths"].items()
                for method in _METHODS
                if isinstance(item, dict) and item.get(method) is not None
            }
            if name not in known:
                raise no_such_tool(str(self._path), name, known)
            return self._read(name, *known[name])
        except (AttributeError, LookupError, TypeError, RecursionError) as error:
            raise SetupError(f"{self._path}: the operation {name} is malformed ({error!r}).") from error

    def _read(self, name: str, path: str, method: str) -> Operation:
        self._values_left = _MAX_VALUES
        item = self._data["paths"][path]
        operation = item[method]
        declared = self._inline([*(item.get("parameters") or ()), *(operation.get("parameters") or ())])
        parameters = []
        content_type = None
        for entry in {(entry["name"], entry["in"]): entry for entry in declared}.values():
            if entry["in"] == "body":
                content_type = JSON
                parameters += _body(entry["schema"], entry["name"], bool(entry.get("required")))
            else:
                parameters.append(_parameter(entry))
        if fields := [entry for entry in declared if entry["in"] == "formData"]:
            consumes = operation.get("consumes") or self._data.get("consumes") or ()
            has_file = any(entry.get("type") == "file" for entry in fields)
            content_type = MULTIPART if has_file or MULTIPART in consumes else FORM
        body = self._inline(operation.get("requestBody") or {})
        if content := body.get("content"):
            kind = min(content, key=lambda kind: (kind != JSON, "json" not in kind))
            content_type = JSON if kind in ("*/*", "application/*+json") else kind
            schema = (content[kind] or {}).get("schema") or {}
            parameters += _body(schema, "body", bool(body.get("required")))
        description = operation.get("description") or operation.get("summary") or name
        servers = operation.get("servers") or item.get("servers") or self._data.get("servers")
        return Operation(name, description, method, self._server(servers), path, parameters, content_type)

    def _server(self, servers: Any) -> str:
        if servers:
            variables = servers[0].get("variables") or {}
            return re.sub(r"\{(.+?)\}", lambda match: str(variables[match[1]]["default"]), servers[0]["url"])
        if not self._data.get("host"):
            return ""
        schemes = self._data.get("schemes") or ["https"]
        scheme = "https" if "https" in schemes else schemes[0]
        return f"{scheme}://{self._data['host']}{self._data.get('basePath', '')}"

    def _inline(self, value: Any, parents: tuple[str, ...] = ()) -> Any:
        """Expand each `$ref`. A reference that is recursive, or nested too deeply, accepts any value."""
        self._values_left -= 1
        if self._values_left < 0:
            raise SetupError(f"{self._path}: an operation has over {_MAX_VALUES:,} values in its schemas.")
        if isinstance(value, list):
            return [self._inline(item, parents) for item in value]
        if not isinstance(value, dict):
            return value
        reference = value.get("$ref")
        if not isinstance(reference, str):
            return {key: self._inline(item, parents) for key, item in value.items()}
        if reference in parents or len(parents) == _MAX_REFERENCE_DEPTH:
            return {}
        siblings = self._inline({key: item for key, item in value.items() if key != "$ref"}, parents)
        return self._inline(self._follow(reference), (*parents, reference)) | siblings

    def _follow(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise SetupError(f"{self._path} refers to {reference}. Bundle the schema into one file.")
        target = self._data
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) and key.isdigit() else key]
        return target


def _default_name(path: str, method: str) -> str:
    """The name that Dify gives an operation with no id, which is therefore the name in the export."""
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '', path) or '<root>'}_{method}"


def _parameter(entry: Mapping[str, Any]) -> OperationParameter:
    location = "field" if entry["in"] == "formData" else entry["in"]
    if "type" in entry:
        schema = {key: entry[key] for key in _SWAGGER_KEYS if key in entry}
        separator = _SEPARATORS.get(entry.get("collectionFormat", "csv"))
    else:
        schema = dict(entry.get("schema") or {})
        style = entry.get("style", "form")
        separator = None if entry.get("explode", style == "form") else _SEPARATORS.get(style, ",")
    if entry.get("description"):
        schema["description"] = entry["description"]
    return OperationParameter(
        str(entry["name"]), location, schema, location == "path" or bool(entry.get("required")), separator
    )


def _body(schema: Schema, name: str, required: bool) -> list[OperationParameter]:
    """An object's properties each become a parameter, as in Dify. Any other body is one parameter."""
    properties, needed = _flattened(schema)
    if not properties:
        return [OperationParameter(name, "body", schema, required)]
    writable = {key: field for key, field in properties.items() if not field.get("readOnly")}
    return [OperationParameter(str(key), "field", field, key in needed) for key, field in writable.items()]


def _flattened(schema: Schema) -> tuple[dict[str, Schema], set[str]]:
    properties = {key: field or {} for key, field in (schema.get("properties") or {}).items()}
    required = set(schema["required"]) if isinstance(schema.get("required"), list) else set()
    for more_properties, more_required in map(_flattened, schema.get("allOf") or ()):
        properties |= more_properties
        required |= more_required
    return properties, required
