"""The passages that a model was shown, as clients know them: Dify's `retriever_resources`."""

from collections.abc import Iterable
from typing import Any

from chatloom.context.internal import Excerpt, Passage
from chatloom.conversation import CITATIONS_CLOSE, CITATIONS_OPEN
from chatloom.values import dumps

Citation = dict[str, Any]

_NAMES = ("dataset_id", "dataset_name", "document_id", "document_name", "segment_id", "data_source_type")


def citation(passage: Passage, shown: str, number: int | None, *, carried: bool = False) -> Citation | None:
    """None unless the passage came from a knowledge base."""
    metadata = passage.metadata
    if metadata.get("_source") != "knowledge":
        return None
    return {name: metadata.get(name) or "" for name in _NAMES} | {
        "position": number or metadata.get("position") or 0,
        "score": metadata.get("score") or 0.0,
        "content": shown,
        "hit_count": metadata.get("segment_hit_count"),
        "word_count": metadata.get("segment_word_count"),
        "segment_position": metadata.get("segment_position"),
        "index_node_hash": metadata.get("segment_index_node_hash"),
        "doc_metadata": metadata.get("doc_metadata"),
        "carried": carried,
    }


def citations_of(excerpts: Iterable[Excerpt]) -> list[Citation]:
    return list(filter(None, (citation(e.passage, e.text, e.number, carried=e.carried) for e in excerpts)))


def citation_block(citations: Iterable[Citation]) -> str:
    """For clients that read sources out of the answer. `<` is escaped, so no passage can close the tag."""
    entries = [
        {"position": c["position"], "title": c["document_name"], "content": c["content"]} for c in citations
    ]
    return CITATIONS_OPEN + dumps(entries).replace("<", "\\u003c") + CITATIONS_CLOSE
    return CITATIONS_OPEN + dumps(entries).replace("<", "\\u003c") + CITATIONS_CLOSE
