"""A run's visits as plain data, as they are stored and as `explain` and the inspector read them."""

from collections.abc import Collection
from dataclasses import fields

from chatloom.engine.events import NodeRun
from chatloom.models.base import Usage
from chatloom.values import Json, redact, to_json

TRACE_VERSION = 2
_FIELDS = tuple(field.name for field in fields(NodeRun))


def node_to_json(node: NodeRun) -> Json:
    return {name: getattr(node, name) for name in _FIELDS} | {"usage": node.usage and node.usage.to_json()}


def node_from_json(data: Json) -> NodeRun:
    rounds = tuple((node_id, index) for node_id, index in data["rounds"])
    usage = data["usage"] and Usage.from_json(data["usage"])
    values: Json = data | {"rounds": rounds, "usage": usage, "calls": tuple(data["calls"])}
    return NodeRun(**values)


def mask(node: NodeRun, secrets: Collection[str]) -> None:
    """Mask secrets in the record. The values that the run works with are other objects, and stay whole."""
    node.inputs, node.outputs, node.details, node.error = redact(
        to_json([node.inputs, node.outputs, node.details, node.error]), secrets
    )
