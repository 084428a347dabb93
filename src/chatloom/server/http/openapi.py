"""The OpenAPI document, made from the types of the routes' handlers."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from inspect import getdoc
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from starlette.responses import Response

from chatloom.server.http.access import anyone
from chatloom.server.http.routing import Route
from chatloom.values import Json

_JSON, _EVENT_STREAM = "application/json", "text/event-stream"
_SCHEMAS = "#/components/schemas/"


class _RouteTypes(NamedTuple):
    """`reply` and `event` are None for a route that sends no JSON reply, or no stream."""

    params: Any
    reply: Any
    event: Any
    error: Any


class _SchemaGenerator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """A model in a reply is sent with all of its fields, even those that have defaults."""
        is_sent_model = self.mode == "serialization" and field["type"] == "model-field"
        return is_sent_model or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def openapi_document(routes: Sequence[Route[Any]]) -> Json:
    return _document(tuple(routes))


@cache
def _document(routes: tuple[Route[Any], ...]) -> Json:
    types = [_types_of(route) for route in routes]
    modes: dict[Any, JsonSchemaMode] = {
        kind: "validation" if kind is each.params else "serialization"
        for each in types
        for kind in each
        if kind
    }
    generated, definitions = TypeAdapter.json_schemas(
        [(kind, mode, TypeAdapter(kind)) for kind, mode in modes.items()],
        ref_template=_SCHEMAS + "{model}",
        schema_generator=_SchemaGenerator,
    )
    schemas, named = {kind: schema for (kind, _), schema in generated.items()}, definitions["$defs"]
    paths: dict[str, Json] = {}
    for route, own in zip(routes, types, strict=True):
        params = named[schemas[own.params]["$ref"].removeprefix(_SCHEMAS)]
        operation = _operation(route, params) | {"responses": _responses(route, own, schemas)}
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    referenced = set(re.findall(rf"{_SCHEMAS}([^']+)", repr([paths, named])))
    return {
        "openapi": "3.1.0",
        "info": {"title": "chatloom", "version": version("chatloom")},
        "paths": paths,
        "components": {
            "schemas": {name: schema for name, schema in named.items() if name in referenced},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _types_of(route: Route[Any]) -> _RouteTypes:
    returned = get_type_hints(route.handler)["return"]
    options = get_args(returned) if get_origin(returned) in (Union, UnionType) else [returned]
    reply = next((option for option in options if option not in (Response, NoneType)), None)
    return _RouteTypes(route.params, reply, route.events, get_type_hints(route.router.error_shape)["return"])


def _operation(route: Route[Any], params: Json) -> Json:
    fields, required = dict(params["properties"]), params.get("required", [])
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": fields.pop(name)}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    operation: Json = {
        "operationId": "_".join(
            re.findall(r"[a-z_]+", f"{route.method.lower()} {route.path.removeprefix('/v1')}")
        ),
        "tags": [route.router.subject],
        "summary": getdoc(route.handler),
        "security": [] if route.router.admit is anyone else [{"key": []}],
        "parameters": parameters,
    }
    if route.method == "GET":
        parameters += [
            {"name": n, "in": "query", "required": n in required, "schema": s} for n, s in fields.items()
        ]
    elif fields:
        body = {
            "type": "object",
            "properties": fields,
            "required": [name for name in required if name in fields],
        }
        media_type = "multipart/form-data" if route.takes_file else _JSON
        operation["requestBody"] = {
            "required": bool(body["required"]),
            "content": {media_type: {"schema": body}},
        }
    return operation


def _responses(route: Route[Any], types: _RouteTypes, schemas: dict[Any, Json]) -> Json:
    content: Json = {}
    if types.reply:
        content[_JSON] = {"schema": schemas[types.reply]}
    if types.event:
        content[_EVENT_STREAM] = {"schema": _server_sent_event(schemas[types.event])}
    if route.media_type not in (_JSON, _EVENT_STREAM):
        # A stored file is sent under its own media type.
        media_type = "*/*" if route.media_type == "application/octet-stream" else route.media_type
        content[media_type] = {"schema": {"type": "string", "contentMediaType": route.media_type}}
    return {
        str(route.status): {"description": "Success."} | ({"content": content} if content else {}),
        "default": {"description": "An error.", "content": {_JSON: {"schema": schemas[types.error]}}},
    }


def _server_sent_event(payload: Json) -> Json:
    """The schema of one event. Strings among the payload's options, such as `[DONE]`, are not JSON."""
    options = [
        option
        if "const" in option
        else {"type": "string", "contentMediaType": _JSON, "contentSchema": option}
        for option in payload.get("anyOf", [payload])
    ]
    return {
        "description": "One server-sent event. A ping has no data.",
        "type": "object",
        "properties": {"data": {"anyOf": options} if len(options) > 1 else options[0]},
    }
