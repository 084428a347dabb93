"""Mistakes in an export that Dify ignores silently: an output that no node gives, and a misspelt key."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

from chatloom.dsl.export import NodeSpec
from chatloom.dsl.section import Section

_MIN_SIMILARITY = 0.8
_ON_FAILURE = ("error_message", "error_type")
_OUTPUTS = {
    "llm": ("text", "reasoning_content", "usage", "finish_reason", "structured_output", "files"),
    "knowledge-retrieval": ("result",),
    "template-transform": ("output",),
    "http-request": ("body", "status_code", "headers", "files"),
    "document-extractor": ("text",),
    "question-classifier": ("class_name", "class_id", "class_label", "usage"),
    "parameter-extractor": ("__is_success", "__reason", "__usage"),
    "list-operator": ("result", "first_record", "last_record"),
    "iteration": ("output", "item", "index"),
    "agent": ("text", "usage", "files", "json"),
}


def outputs_of(node: NodeSpec) -> Collection[str] | None:
    """The node's output names. None if only a run can tell, as for a tool."""
    if node.type not in _OUTPUTS:
        return None
    parameters = node.data.get("parameters") if node.type == "parameter-extractor" else None
    named = (
        [str(p.get("name")) for p in parameters if isinstance(p, dict)]
        if isinstance(parameters, list)
        else []
    )
    return [*_OUTPUTS[node.type], *named, *_ON_FAILURE]


def suggestion(name: str, known: Collection[str]) -> str:
    return "".join(f" Did you mean `{near}`?" for near in get_close_matches(name, known, 1))


def misspelt_keys(section: Any, data: Any) -> Iterator[str]:
    """Exports hold many keys that we do not read, so only one that is nearly a missing field is reported."""
    if isinstance(section, list) and isinstance(data, list):
        for part, written in zip(section, data, strict=False):
            yield from misspelt_keys(part, written)
    elif isinstance(section, Section) and isinstance(data, dict):
        fields = type(section).model_fields
        missing = [name for name in fields if name not in data]
        for key, written in data.items():
            if key in fields:
                yield from misspelt_keys(getattr(section, key), written)
            elif near := _closest(str(key), missing):
                yield f"As in Dify, its key `{key}` is ignored. Did you mean `{near}`?"


def _closest(key: str, names: Collection[str]) -> str | None:
    """A key that extends a field's name is no typo: `reranking_model` is not `reranking_mode`."""
    near = [name for name in names if abs(len(name) - len(key)) <= 1 and not key.startswith(name)]
    return next(iter(get_close_matches(key.lower(), near, 1, _MIN_SIMILARITY)), None)
