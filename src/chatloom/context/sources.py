"""The compiler's inputs: passages and tool results, grouped by source."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

DEFAULT_SOURCE = "context"
"""The name of the source that `passages=` and `data=` stand for."""


@dataclass(frozen=True, slots=True)
class Passage:
    """A retrieved text. A later passage with the same `id` and `title` is its new version."""

    id: str = ""
    title: str = ""
    text: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Any JSON, returned with the excerpt. Only `dataset_name` and `segment_position` are read."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"A passage's text must be a string, not {type(self.text).__name__}.")
        for name in ("id", "title"):
            value = getattr(self, name)
            object.__setattr__(self, name, "" if value is None else str(value))


@dataclass(frozen=True, slots=True)
class Source:
    """One node's output in this turn. An empty source still lets the node's earlier output be carried.

    A node that ran several times gives several sources of one name.
    """

    name: str
    passages: Sequence[Passage] = ()
    """Best first. A document of any length is one passage."""
    data: Any = None
    """A tool's result: JSON text, a parsed value, or plain text."""
    arguments: str | None = ""
    """The tool's arguments. A result replaces the last result for the same arguments, and is labelled
    with them when carried. If None, the ids inside the result identify it."""
    summary: str = ""
    """A model's summary of this source for this query. It precedes the source's text, and is not stored."""


def as_passage(item: Any) -> Passage:
    """Convert a string, a dict, a LangChain `Document` or a LlamaIndex node, by duck typing."""
    if isinstance(item, Passage):
        return item
    if isinstance(item, str):
        return Passage(text=item)
    item = getattr(item, "node", item)  # LlamaIndex wraps a node with its score
    text = _first(item, "page_content", "content", "text")
    if text is None and callable(getattr(item, "get_content", None)):
        text = item.get_content()
    if not isinstance(text, str):
        raise TypeError(
            "Each of the passages must be a Passage, a string, or hold its text as `text`, `content` or"
            f" `page_content`. This {type(item).__name__} does not."
        )
    given = _first(item, "metadata")
    # A memory is saved as JSON, and a loader's metadata may hold dates or paths.
    metadata = json.loads(json.dumps(dict(given), default=str)) if isinstance(given, Mapping) else {}
    identity = _first(item, "id", "node_id") or metadata.get("segment_id")
    title = _first(item, "title") or _first(metadata, "title", "file_name")
    return Passage("" if identity is None else identity, title or "", text, metadata)


def _first(item: Any, *names: str) -> Any:
    values = (item.get(name) if isinstance(item, Mapping) else getattr(item, name, None) for name in names)
    return next((value for value in values if value is not None), None)


def default_source(passages: Sequence[Any] | None, data: Any) -> Source:
    listed = [passages] if isinstance(passages, str | Mapping) else passages or ()
    return Source(DEFAULT_SOURCE, [as_passage(item) for item in listed], data, arguments=None)
