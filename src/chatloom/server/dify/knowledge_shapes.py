"""Bases, documents and segments under the names of Dify's dataset API."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TypeVar

from chatloom.context.internal import count_tokens
from chatloom.knowledge.records import Base, Document, Hit, ResultPage, Segment, Tag
from chatloom.server.dify.shapes import derived_id
from chatloom.values import Json

T = TypeVar("T")

_AUTHOR = derived_id("dataset api")
_RETRIEVAL: Json = {
    "search_method": "hybrid_search",
    "reranking_enable": False,
    "top_k": 4,
    "score_threshold_enabled": False,
}


def page_of(page: ResultPage[T], shape: Callable[[T], Json]) -> Json:
    numbers = {"page": page.page, "limit": page.limit, "total": page.total, "has_more": page.has_more}
    return numbers | {"data": [shape(item) for item in page.items]}


def dataset(base: Base) -> Json:
    provider, _, model = (base.embedder or "").partition(":")
    technique = "high_quality" if base.embedder else "economy"
    return {
        "id": base.id,
        "name": base.name,
        "description": base.description,
        "provider": "vendor",
        "permission": base.extra.get("permission", "only_me"),
        "data_source_type": "upload_file",
        "indexing_technique": base.extra.get("indexing_technique", technique),
        "app_count": 0,
        "document_count": base.document_count,
        "word_count": base.word_count,
        "created_by": _AUTHOR,
        "created_at": base.created_at,
        "updated_by": _AUTHOR,
        "updated_at": base.updated_at,
        "embedding_model": model or provider or None,
        "embedding_model_provider": provider or None,
        "embedding_available": True,
        "retrieval_model_dict": _RETRIEVAL | base.extra.get("retrieval_model", {}),
        "tags": [tag(each) for each in base.tags],
    }


def tag(found: Tag) -> Json:
    return {"id": found.id, "name": found.name, "type": "knowledge"}


def counted_tag(found: Tag, bases: int) -> Json:
    return tag(found) | {"binding_count": str(bases)}


def provider(embedder: str) -> Json:
    name, _, model = embedder.partition(":")
    offered = {"model": model or name, "model_type": "text-embedding", "status": "active"}
    return {"provider": name, "status": "active", "models": [offered]}


def document(found: Document) -> Json:
    return {
        "id": found.id,
        "position": found.position,
        "data_source_type": "upload_file",
        "data_source_info": {},
        "name": found.name,
        "created_from": "api",
        "created_by": _AUTHOR,
        "created_at": found.created_at,
        "updated_at": found.updated_at,
        "tokens": None,
        "indexing_status": found.status,
        "display_status": found.shown,
        "error": found.error,
        "enabled": found.enabled,
        "archived": found.archived,
        "word_count": found.word_count,
        "segment_count": found.segment_count,
        "hit_count": 0,
        "doc_form": found.form,
        "doc_metadata": [asdict(field) | {"value": found.metadata[field.name]} for field in found.fields],
    }


def progress(found: Document) -> Json:
    return {
        "id": found.id,
        "indexing_status": found.status,
        "processing_started_at": found.updated_at,
        "completed_at": found.updated_at if found.status == "completed" else None,
        "error": found.error,
        "completed_segments": found.completed_segments,
        "total_segments": found.segment_count,
    }


def segment(found: Segment) -> Json:
    return {
        "id": found.id,
        "position": found.position,
        "document_id": found.document_id,
        "content": found.content,
        "answer": found.answer or None,
        "word_count": found.word_count,
        "tokens": count_tokens(found.content + found.answer),
        "keywords": found.keywords,
        "index_node_id": found.id,
        "index_node_hash": found.hash,
        "hit_count": 0,
        "enabled": found.enabled,
        "status": "completed",
        "created_by": _AUTHOR,
        "created_at": found.created_at,
        "updated_at": found.updated_at,
        "indexing_at": found.updated_at,
        "completed_at": found.updated_at,
        "error": None,
        "child_chunks": children(found),
    }


def children(parent: Segment) -> list[Json]:
    shared = {
        "segment_id": parent.id,
        "type": "automatic",
        "created_at": parent.created_at,
        "updated_at": parent.updated_at,
    }
    return [
        {"id": parent.child_id(at), "content": text, "position": at, "word_count": len(text)} | shared
        for at, text in enumerate(parent.children, 1)
        if text
    ]


def record(hit: Hit) -> Json:
    assert hit.segment, "a local base gives its segments"
    source = {"id": hit.document_id, "name": hit.title, "data_source_type": hit.data_source_type}
    return {
        "segment": segment(hit.segment) | {"document": source | {"doc_metadata": hit.doc_metadata or None}},
        "score": hit.score,
        "child_chunks": hit.to_json(0)["metadata"]["child_chunks"],
    }
