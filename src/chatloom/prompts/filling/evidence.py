"""Converts node outputs to the compiler's sources, and what it kept back to the outputs' shapes."""

from typing import Any

from chatloom.context.internal import Excerpt, Kept, Part, Passage, Source, read_record
from chatloom.dsl.types import type_name
from chatloom.engine.frame import MISSING, Provenance
from chatloom.errors import NodeError
from chatloom.prompts.filling.joined_passages import split_joined
from chatloom.prompts.loading.origins import Leaf
from chatloom.values import as_text, files_in, to_json


def context_text(value: Any) -> str:
    """A value as Dify puts it in the context slot."""
    if not isinstance(value, list):
        return value if isinstance(value, str) else ""
    lines = []
    for item in value:
        if isinstance(item, str):
            lines.append(item)
        elif isinstance(item, dict) and "content" in item:
            lines.append(_content(item))
        else:
            raise NodeError(
                f"the context holds {type_name(item)} with no `content`. Give it text or passages."
            )
    return "\n".join(lines).strip()


def source_of(leaf: Leaf, value: Any, provenance: Provenance, retrieved: Any = None) -> Source | None:
    """The value as a source. None if the compiler cannot take it, in which case it is sent whole.

    `provenance` is that of the value's node. `retrieved` is the result of the retrieval that the value
    was made from.
    """
    name, arguments = str(leaf.selector), provenance.get("arguments", provenance.get("search_query"))
    if leaf.kind == "result" and value in ("", []) and arguments is not None:
        return Source(name, data="", arguments=arguments)
    if value is MISSING or value in (None, "", []):
        return Source(name)
    if files_in(value) or isinstance(value, int | float):
        return None
    if leaf.kind == "document" and (documents := provenance.get("documents")):
        return Source(name, [Passage(**document) for document in documents])
    is_json = leaf.kind == "computed" and isinstance(value, str) and read_record(value).value is not None
    if leaf.kind in ("result", "data") or is_json:
        return Source(name, data=to_json(value), arguments=arguments)
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) or (isinstance(item, dict) and "content" in item) for item in items):
        is_data = leaf.kind not in ("computed", "document")
        return Source(name, data=to_json(value), arguments=None) if is_data else None
    if leaf.kind == "computed" and isinstance(retrieved, list) and all(isinstance(i, str) for i in items):
        parts = [passage_of(item) for item in retrieved]
        return Source(name, [passage for item in items for passage in split_joined(item, parts)])
    return Source(name, [passage_of(item) for item in items])


def passage_of(item: str | dict[str, Any]) -> Passage:
    if isinstance(item, str):
        return Passage(text=item)
    metadata = item["metadata"] if isinstance(item.get("metadata"), dict) else {}
    return Passage(metadata.get("segment_id") or "", as_text(item.get("title")), _content(item), metadata)


def value_of(leaf: Leaf, original: Any, kept: Kept) -> Any:
    """What was kept, in the shape that a template expects of the original."""
    if not kept.parts and original in (MISSING, None):
        return original
    is_list = isinstance(original, list) or leaf.is_listed
    holds_records = isinstance(original, list) and any(isinstance(item, dict) for item in original)
    if leaf.kind == "retrieval" or (kept.excerpts and holds_records):
        return [_item(excerpt, leaf) for excerpt in sorted(kept.excerpts, key=_retrieval_order)]
    if is_list and not kept.data:
        return [excerpt.text for excerpt in kept.excerpts]
    if isinstance(original, list | dict) and len(kept.data) == 1 and not kept.data[0].carried:
        return kept.data[0].value
    return kept.text


def placeholder_for(source: Source) -> Kept:
    """A one-token placeholder for the source, to measure the template text around it."""
    metadata = source.passages[0].metadata if source.passages else {}
    return Kept([Excerpt(Passage(metadata=metadata), ".", None, False, 0)], (), [Part(".", "evidence")])


def _retrieval_order(excerpt: Excerpt) -> tuple[bool, int]:
    """A template may assume that the first passage is the best."""
    position = excerpt.passage.metadata.get("position")
    return excerpt.carried, position if isinstance(position, int) else 0


def _item(excerpt: Excerpt, leaf: Leaf) -> dict[str, Any]:
    """Metadata only if the template reads fields: printed whole, it would spend the budget on ids."""
    item = {"content": excerpt.text, "title": excerpt.passage.title}
    return item | {"metadata": dict(excerpt.passage.metadata)} if leaf.is_picked_from else item


def _content(item: dict[str, Any]) -> str:
    summary = as_text(item.get("summary"))
    return f"{summary}\n{as_text(item['content'])}" if summary else as_text(item["content"])
