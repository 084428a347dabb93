"""Rebuild docs/flow.schema.json, the JSON Schema for editors, from the models that read an export.

python scripts/update_flow_schema.py

Nothing in the schema comes from a class's name or docstring, so only a change to the format changes it.
"""

import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import chatloom.app  # noqa: F401  (imports the models of the export and of error handling)
from chatloom.dsl.inputs import Input
from chatloom.dsl.old_nodes import CONTAINERS
from chatloom.dsl.references import Selector, Text
from chatloom.dsl.section import Section
from chatloom.nodes import registry

Schema = dict[str, Any]

SCHEMA = Path(__file__).parents[1] / "docs/flow.schema.json"

# The loader reads a number as text where it wants text.
LEAVES: dict[Any, Schema] = {
    Any: {},
    NoneType: {"type": ["null"]},
    bool: {"type": ["boolean"]},
    int: {"type": ["integer"]},
    float: {"type": ["number"]},
    str: {"type": ["string", "number"]},
    Text: {"type": ["string", "number", "boolean"]},
    Selector: {"type": ["array"], "items": {"type": ["string", "integer"]}},
}
# Fields that the loader fills in itself.
INTERNAL = {
    "agent.whole_app",
    "assigner.items.source",
    "llm.context.around",
    "llm.lone_message_is_users",
    "loop.loop_variables.source",
}
# Fields that are rewritten before validation, so their model does not show how they are written.
REWRITTEN: dict[str, Schema] = {
    "agent.agent_parameters": {"type": ["object"], "required": ["model"]},
    "http-request.headers": {"type": ["string"]},
    "http-request.params": {"type": ["string"]},
    "start.variables.json_schema": {"type": ["object", "string"]},
    "tool.tool_configurations": {"type": ["object"]},
    "tool.tool_parameters": {"type": ["object"]},
}


def schema_of(annotation: Any, path: str, parents: tuple[type[Section], ...] = ()) -> Schema:
    """`path` names the field, as in `llm.memory.window`. `parents` are the models around it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if path in REWRITTEN:
        return REWRITTEN[path]
    if annotation in LEAVES:
        return LEAVES[annotation]
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return {"type": ["array"], "items": schema_of(arguments[0], path, parents)}
    if origin is dict:
        return {"type": ["object"], "additionalProperties": schema_of(arguments[1], path, parents)}
    if origin in (Union, UnionType):
        return either(*(schema_of(argument, path, parents) for argument in arguments))
    return {"type": ["object"]} if annotation in parents else object_of(annotation, path, parents)


def object_of(model: type[Section], path: str, parents: tuple[type[Section], ...]) -> Schema:
    model.model_rebuild()
    fields = {name: field for name, field in model.model_fields.items() if f"{path}.{name}" not in INTERNAL}
    properties = {}
    for name, field in fields.items():
        schema = schema_of(field.annotation, f"{path}.{name}", (*parents, model))
        if field.default and type(field.default) in (bool, int, float, str):
            schema = schema | {"default": field.default}
        properties[name] = schema if field.is_required() else either(schema, LEAVES[NoneType])
    required = [name for name, field in fields.items() if field.is_required()]
    return {"type": ["object"], "properties": properties} | ({"required": required} if required else {})


def either(*schemas: Schema) -> Schema:
    """Joins schemas of different JSON types into one, which gives plainer errors than `anyOf`."""
    if not all(schemas):
        return {}
    merged = {key: value for schema in schemas for key, value in schema.items()}
    if "enum" in merged:
        return {key: value for key, value in merged.items() if key != "type"} | {
            "enum": [*merged["enum"], None]
        }
    return merged | {"type": list(dict.fromkeys(kind for schema in schemas for kind in schema["type"]))}


def model_with(*names: str) -> type[Section]:
    """The loader's model that has these fields. They are Dify's names, so they outlast the class's."""
    (model,) = (model for model in Section.__subclasses__() if model.model_fields.keys() >= set(names))
    return model


def node_schema(name: str) -> Schema:
    """The loader, not the node, reads a start's inputs and a container's first node."""
    if name == "start":
        return {"properties": {"variables": schema_of(list[Input] | None, "start.variables")}}
    schema = schema_of(registry.node_type(name).config, name)
    if name in CONTAINERS:
        schema["properties"]["start_node_id"] = schema_of(str | None, name)
    return {key: value for key, value in schema.items() if key != "type"}


def allow_old_forms(nodes: dict[str, Schema]) -> None:
    """Older Dify releases wrote an if-else with no `cases`, and an HTTP body as text."""
    if_else, body = nodes["if-else"], nodes["http-request"]["properties"]["body"]["properties"]
    if_else["anyOf"] = [{"required": if_else.pop("required")}, {"required": ["conditions"]}]
    body["data"] = either(body["data"], {"type": ["string"]})


def when_type(name: str, then: Schema) -> Schema:
    return {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": then}


def flow_schema() -> Schema:
    names = sorted(registry.NODE_MODULES)
    nodes = {name: node_schema(name) for name in names}
    allow_old_forms(nodes)
    data = schema_of(model_with("retry_config"), "node") | {
        "required": ["type"],
        "allOf": [when_type(name, {"$ref": f"#/definitions/{name}"}) for name in names],
    }
    data["properties"] = {
        "type": {"enum": [*names, "variable-assigner"]},
        "title": LEAVES[str],
        **data["properties"],
    }

    export = schema_of(model_with("app", "workflow"), "export")
    export["properties"]["model_config"] = {"type": ["object", "null"]}
    node = export["properties"]["workflow"]["properties"]["graph"]["properties"]["nodes"]["items"]
    node["if"] = when_type("custom-note", {})["if"]
    node["else"] = {"properties": {"data": {"$ref": "#/definitions/node"}}, "required": ["data"]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A flow that chatloom runs",
        **export,
        "anyOf": [{"required": ["workflow"]}, {"required": ["model_config"]}],
        "definitions": {"node": data, **nodes},
    }


def compact_json(value: Any, margin: int = 0) -> str:
    """JSON with each small object on one line."""
    line = json.dumps(value, ensure_ascii=False)
    if len(line) + margin <= 120 or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {compact_json(item, margin + 1)}" for key, item in value.items()]
    else:
        items = [compact_json(item, margin + 1) for item in value]
    body = ",\n".join(" " * (margin + 1) + item for item in items)
    return f"{line[0]}\n{body}\n{' ' * margin}{line[-1]}"


if __name__ == "__main__":
    SCHEMA.write_text(compact_json(flow_schema()) + "\n", "utf-8")
