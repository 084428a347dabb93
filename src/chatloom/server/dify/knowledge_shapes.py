"""Bases, documents and segments under the names of Dify's dataset API."""

from typing import Any, Literal

from typing_extensions import TypedDict

from chatloom.context.internal import count_tokens
from chatloom.knowledge.records import Base, DisplayStatus, Document, Form, Hit, MetadataField, Segment, Tag
from chatloom.server.dify.shapes import derived_id
from chatloom.values import Json

_AUTHOR = derived_id("dataset api")
_DEFAULT_RETRIEVAL: Json = {
    "search_method": "hybrid_search",
    "reranking_enable": False,
    "top_k": 4,
    "score_threshold_enabled": False,
}


class TagShape(TypedDict):
    id: str
    name: str
    type: Literal["knowledge"]


class CountedTagShape(TagShape):
    binding_count: str


class _Authored(TypedDict):
    id: str
    created_by: str
    created_at: int
    updated_at: int


class DatasetShape(_Authored):
    name: str
    description: str
    provider: Literal["vendor"]
    permission: str
    data_source_type: str
    indexing_technique: Literal["high_quality", "economy"]
    app_count: int
    document_count: int
    word_count: int
    updated_by: str
    embedding_model: str | None
    embedding_model_provider: str | None
    embedding_available: bool
    retrieval_model_dict: Json
    tags: list[TagShape]


class EmbeddingModelShape(TypedDict):
    model: str
    model_type: Literal["text-embedding"]
    status: Literal["active"]


class ProviderShape(TypedDict):
    provider: str
    status: Literal["active"]
    models: list[EmbeddingModelShape]


class FieldShape(TypedDict):
    id: str
    name: str
    type: str


class FieldValueShape(FieldShape):
    value: Any


class DocumentShape(_Authored):
    position: int
    data_source_type: str
    data_source_info: Json
    name: str
    created_from: str
    tokens: None
    indexing_status: Literal["indexing", "completed", "error"]
    display_status: DisplayStatus
    error: str | None
    enabled: bool
    archived: bool
    word_count: int
    segment_count: int
    hit_count: int
    doc_form: Form
    doc_metadata: list[FieldValueShape]


class IndexingShape(TypedDict):
    id: str
    indexing_status: Literal["indexing", "completed", "error"]
    processing_started_at: int
    completed_at: int | None
    error: str | None
    completed_segments: int
    total_segments: int


class _ChildFields(TypedDict):
    id: str
    content: str
    position: int


class ChildShape(_ChildFields):
    segment_id: str
    word_count: int
    type: Literal["automatic"]
    created_at: int
    updated_at: int


class ChildHitShape(_ChildFields):
    score: float


class SegmentShape(_Authored):
    position: int
    document_id: str
    content: str
    answer: str | None
    word_count: int
    tokens: int
    keywords: list[str]
    index_node_id: str
    index_node_hash: str
    hit_count: int
    enabled: bool
    status: Literal["completed"]
    indexing_at: int
    completed_at: int
    error: None
    child_chunks: list[ChildShape]


class HitDocumentShape(TypedDict):
    id: str
    name: str
    data_source_type: str
    doc_metadata: Json | None


class HitSegmentShape(SegmentShape):
    document: HitDocumentShape


class HitShape(TypedDict):
    segment: HitSegmentShape
    score: float
    child_chunks: list[ChildHitShape]


def dataset(base: Base) -> DatasetShape:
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
        "retrieval_model_dict": _DEFAULT_RETRIEVAL | base.extra.get("retrieval_model", {}),
        "tags": [tag(each) for each in base.tags],
    }


def tag(found: Tag) -> TagShape:
    return {"id": found.id, "name": found.name, "type": "knowledge"}


def counted_tag(found: Tag, bases: int) -> CountedTagShape:
    return {**tag(found), "binding_count": str(bases)}


def provider(embedder: str) -> ProviderShape:
    name, _, model = embedder.partition(":")
    offered: EmbeddingModelShape = {
        "model": model or name,
        "model_type": "text-embedding",
        "status": "active",
    }
    return {"provider": name, "status": "active", "models": [offered]}


def metadata_field(found: MetadataField) -> FieldShape:
    return {"id": found.id, "name": found.name, "type": found.type}


def document(found: Document) -> DocumentShape:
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
        "display_status": found.display_status,
        "error": found.error,
        "enabled": found.enabled,
        "archived": found.archived,
        "word_count": found.word_count,
        "segment_count": found.segment_count,
        "hit_count": 0,
        "doc_form": found.form,
        "doc_metadata": [{**metadata_field(f), "value": found.metadata[f.name]} for f in found.fields],
    }


def progress(found: Document) -> IndexingShape:
    return {
        "id": found.id,
        "indexing_status": found.status,
        "processing_started_at": found.updated_at,
        "completed_at": found.updated_at if found.status == "completed" else None,
        "error": found.error,
        "completed_segments": found.completed_segments,
        "total_segments": found.segment_count,
    }


def segment(found: Segment) -> SegmentShape:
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


def children(parent: Segment) -> list[ChildShape]:
    return [
        {
            "id": parent.child_id(at),
            "content": text,
            "position": at,
            "word_count": len(text),
            "segment_id": parent.id,
            "type": "automatic",
            "created_at": parent.created_at,
            "updated_at": parent.updated_at,
        }
        for at, text in enumerate(parent.children, 1)
        if text
    ]


def search_hit(hit: Hit) -> HitShape:
    assert hit.segment, "a local base gives its segments"
    source: HitDocumentShape = {
        "id": hit.document_id,
        "name": hit.title,
        "data_source_type": hit.data_source_type,
        "doc_metadata": hit.doc_metadata or None,
    }
    return {
        "segment": {**segment(hit.segment), "document": source},
        "score": hit.score,
        "child_chunks": hit.to_json(0)["metadata"]["child_chunks"],
    }
