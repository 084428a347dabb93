"""The OpenAPI document, made from the routes' declarations."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from inspect import getdoc
from typing import Any

from pydantic.json_schema import models_json_schema

from chatloom.server.http.access import anyone
from chatloom.server.http.routing import Route
from chatloom.values import Json

_ERROR = {
    "type": "object",
    "required": ["code", "message", "status"],
    "properties": {"code": {"type": "string"}, "message": {"type": "string"}, "status": {"type": "integer"}},
}


def openapi_document(routes: Sequence[Route[Any]]) -> Json:
    models = list(dict.fromkeys(route.params for route in routes))
    references, found = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    schemas = found["$defs"]
    names = {model: references[model, "validation"]["$ref"].rpartition("/")[2] for model in models}
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(
            route, schemas[names[route.params]]
        )
    nested = {name: schema for name, schema in schemas.items() if f"/{name}'" in repr(schemas)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "chatloom", "version": version("chatloom")},
        "paths": paths,
        "components": {
            "schemas": nested | {"Error": _ERROR},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route[Any], schema: Json) -> Json:
    fields, required = dict(schema["properties"]), schema.get("required", [])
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
        "responses": _responses(route),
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
        media_type = "multipart/form-data" if route.takes_file else "application/json"
        operation["requestBody"] = {
            "required": bool(body["required"]),
            "content": {media_type: {"schema": body}},
        }
    return operation


def _responses(route: Route[Any]) -> Json:
    success: Json = {"description": "Success."}
    if route.status != 204:
        kinds = [route.media_type, *["text/event-stream"] * route.streams]
        schema = {"type": "array" if route.gives_list else "object"}
        success["content"] = {kind: {"schema": schema} if "json" in kind else {} for kind in kinds}
    failure = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    return {str(route.status): success, "default": {"description": "An error.", "content": failure}}
