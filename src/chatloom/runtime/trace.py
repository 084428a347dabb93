"""A run's node executions as plain data, as they are stored and as `explain` and the inspector read them."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any

from chatloom.engine.events import NodeRun
from chatloom.models.base import Usage
from chatloom.values import File, Json, describes_file, redact, to_json

TRACE_VERSION = 2
_FIELDS = tuple(field.name for field in fields(NodeRun))


def node_to_json(node: NodeRun) -> Json:
    return {name: getattr(node, name) for name in _FIELDS} | {"usage": node.usage and node.usage.to_json()}


def with_files(value: Any) -> Any:
    """A trace holds a file as its attributes, which must not be taken for text."""
    if describes_file(value):
        return File.from_json(value)
    if isinstance(value, dict):
        return {name: with_files(item) for name, item in value.items()}
    return [with_files(item) for item in value] if isinstance(value, list) else value


def node_from_json(data: Json) -> NodeRun:
    rounds = tuple((node_id, index) for node_id, index in data["rounds"])
    usage = data["usage"] and Usage.from_json(data["usage"])
    values: Json = data | {"rounds": rounds, "usage": usage, "calls": tuple(data["calls"])}
    return NodeRun(**values)


class Masker:
    """Masks secrets in one run's records. They are copies: the run itself keeps the real values."""

    def __init__(self, secrets: Collection[str]) -> None:
        self._secrets = secrets
        self._masked: dict[int, tuple[Any, Any]] = {}
        """By id, so that a value is copied once. The original is kept, so that its id is not reused."""

    def mask(self, node: NodeRun) -> None:
        node.inputs, node.details = self._mapping(node.inputs), self._mapping(node.details)
        node.outputs = node.outputs and self._mapping(node.outputs)
        node.error = redact(node.error, self._secrets)

    def _mapping(self, named: Json) -> Json:
        for value in named.values():
            if id(value) not in self._masked:
                self._masked[id(value)] = value, redact(to_json(value), self._secrets)
        return {redact(name, self._secrets): self._masked[id(value)][1] for name, value in named.items()}
