"""Rewrites the forms that older Dify releases gave to nodes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from chatloom.dsl.export import EdgeSpec, NodeSpec

CONTAINERS = ("iteration", "loop")

Data = dict[str, Any]


def upgrade(data: Data) -> Data:
    kind = str(data.get("type") or "")
    if kind == "variable-assigner":
        kind = "variable-aggregator"
    return data | {"type": kind} | (_UPGRADES[kind](data) if kind in _UPGRADES else {})


def add_missing_starts(nodes: dict[str, NodeSpec], edges: list[EdgeSpec]) -> list[EdgeSpec]:
    """Give each container the start node that old exports lack. Adds to `nodes`; returns all edges."""
    added = []
    for container in [node for node in nodes.values() if node.type in CONTAINERS]:
        kind = f"{container.type}-start"
        first = nodes.get(str(container.data.get("start_node_id")))
        if first and first.parent is None and first.type == kind:
            nodes[first.id] = replace(first, parent=container.id)
        elif not any(node.parent == container.id and node.type == kind for node in nodes.values()):
            start = NodeSpec(f"{container.id}:start", kind, "", {}, container.id)
            nodes[start.id] = start
            if first and first.parent == container.id:
                added.append(EdgeSpec(start.id, first.id))
    return edges + added


def _if_else(data: Data) -> Data:
    if data.get("cases") is not None:
        return {}
    case = {key: data.get(key) for key in ("conditions", "logical_operator")}
    return {"cases": [case | {"case_id": "true"}]}


def _assigner(data: Data) -> Data:
    if "items" in data or "write_mode" not in data:
        return {}
    item = {
        "variable_selector": data.get("assigned_variable_selector"),
        "operation": data["write_mode"],
        "input_type": "variable",
        "value": data.get("input_variable_selector"),
    }
    return {"items": [item]}


def _http_request(data: Data) -> Data:
    body = data.get("body")
    if not isinstance(body, dict) or not isinstance(text := body.get("data"), str):
        return {}
    if body.get("type") in ("form-data", "x-www-form-urlencoded"):
        pairs = [line.partition(":") for line in text.splitlines() if line.strip()]
        fields = [{"key": key.strip(), "value": value.strip()} for key, _, value in pairs]
    else:
        fields = [{"value": text}] if text else []
    return {"body": body | {"data": fields}}


def _classifier(data: Data) -> Data:
    return {"instruction": data.get("instruction") or data.get("instructions")}


def _llm(data: Data) -> Data:
    enabled = data.get("structured_output_enabled") or data.get("structured_output_switch_on")
    return {"structured_output_enabled": enabled}


_UPGRADES: dict[str, Callable[[Data], Data]] = {
    "if-else": _if_else,
    "assigner": _assigner,
    "http-request": _http_request,
    "question-classifier": _classifier,
    "llm": _llm,
}
