"""The records that the library returns. Ids are UUIDs and times are Unix seconds."""

import hashlib
import re
import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from chatloom.knowledge.search.filters import MetadataFilter
from chatloom.knowledge.settings import Chunking

T = TypeVar("T")

Form = Literal["text_model", "qa_model", "hierarchical_model"]
DisplayStatus = Literal["queuing", "paused", "indexing", "error", "available", "disabled", "archived"]
"""Dify's states of a document. The first two never occur here."""


def digest_of(*parts: str | bytes) -> str:
    joined = b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()


def new_segment_id() -> str:
    """A UUID of version 8 (private use), which tells local segments from a remote source's.

    It starts with the time, so that a large base's indexes grow at one end.
    """
    now = f"{time.time_ns() // 1_000_000:012x}"
    return f"{now[:8]}-{now[8:]}-8{str(uuid.uuid4())[15:]}"


def is_uuid(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text))


def is_local_segment(segment_id: str) -> bool:
    return len(segment_id) == 36 and segment_id[13:15] == "-8"


@dataclass(frozen=True, slots=True)
class ResultPage(Generic[T]):
    items: list[T]
    total: int
    page: int
    limit: int


@dataclass(frozen=True, slots=True)
class Tag:
    id: str
    name: str


@dataclass(frozen=True, slots=True)
class MetadataField:
    id: str
    name: str
    type: str


@dataclass(frozen=True, slots=True)
class Base:
    id: str
    name: str
    description: str
    chunking: Chunking
    embedder: str | None
    extra: dict[str, Any]
    """Kept for the caller and never read here: Dify's `permission`, `retrieval_model` and the like."""
    tags: list[Tag]
    document_count: int
    segment_count: int
    word_count: int
    created_at: int
    updated_at: int


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    base_id: str
    position: int
    name: str
    source: str | None
    """The file or remote document that this came from. None if it was uploaded."""
    batch: str
    form: Form
    chunking: Chunking
    metadata: dict[str, Any]
    fields: list[MetadataField]
    """One for each item of `metadata`."""
    enabled: bool
    archived: bool
    status: Literal["indexing", "completed", "error"]
    """The state of its vectors. Keyword search finds a document as soon as it is stored."""
    error: str | None
    segment_count: int
    completed_segments: int
    word_count: int
    created_at: int
    updated_at: int

    @property
    def display_status(self) -> DisplayStatus:
        usable: DisplayStatus = "archived" if self.archived else "available" if self.enabled else "disabled"
        return usable if self.status == "completed" else self.status


@dataclass(frozen=True, slots=True)
class SegmentDraft:
    """A segment that is not stored yet."""

    content: str
    answer: str = ""
    keywords: Sequence[str] = ()
    children: Sequence[str] = ()
    enabled: bool = True

    @property
    def hash(self) -> str:
        return digest_of(self.content, self.answer)


@dataclass(frozen=True, slots=True)
class Segment:
    id: str
    document_id: str
    position: int
    content: str
    answer: str
    keywords: list[str]
    children: list[str]
    hash: str
    enabled: bool
    created_at: int
    updated_at: int

    @property
    def word_count(self) -> int:
        """Characters, as Dify counts them."""
        return len(self.content) + len(self.answer)

    def child_id(self, position: int) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.id}/{position}"))


@dataclass(frozen=True, slots=True)
class ChildHit:
    id: str
    content: str
    position: int
    score: float


@dataclass(frozen=True, slots=True)
class Hit:
    content: str
    title: str
    score: float
    dataset_id: str
    dataset_name: str
    document_id: str
    segment_id: str
    """The id of this version of the text. It differs from `segment.id` once the segment is edited."""
    segment_position: int = 0
    segment_hash: str = ""
    data_source_type: str = "upload_file"
    doc_metadata: dict[str, Any] = field(default_factory=dict)
    child_chunks: Sequence[ChildHit] = ()
    segment: Segment | None = None
    """The stored segment, if the base is local."""

    @property
    def wording(self) -> tuple[str, str]:
        """A key for finding duplicates. The same text under another title may be about another product."""
        return self.title, self.content

    def to_json(self, position: int) -> dict[str, Any]:
        """An item of a retrieval node's `result`. Positions count from 1."""
        return {
            "content": self.content,
            "title": self.title,
            "files": None,
            "summary": None,
            "metadata": {
                "_source": "knowledge",
                "position": position,
                "score": self.score,
                "dataset_id": self.dataset_id,
                "dataset_name": self.dataset_name,
                "document_id": self.document_id,
                "document_name": self.title,
                "data_source_type": self.data_source_type,
                "segment_id": self.segment_id,
                "segment_position": self.segment_position,
                "segment_word_count": len(self.content),
                "segment_hit_count": 0,
                "segment_index_node_hash": self.segment_hash,
                "retriever_from": "workflow",
                "child_chunks": [
                    {"id": c.id, "content": c.content, "position": c.position, "score": c.score}
                    for c in self.child_chunks
                ],
                "doc_metadata": self.doc_metadata or None,
            },
        }


def passage_text(content: str, answer: str) -> str:
    """A segment as a model reads it. A question and its answer take Dify's layout."""
    return f"question:{content} \nanswer:{answer}" if answer else content


class Hits(list[Hit]):
    """Best first. `notes` tell the trace where the search differed from what was asked."""

    def __init__(self, hits: Iterable[Hit] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(hits)
        self.notes = list(notes)


@dataclass(frozen=True, slots=True)
class Weights:
    vector: float
    keyword: float


@dataclass(frozen=True, slots=True)
class RetrievalOptions:
    top_k: int = 4
    threshold: float | None = None
    weights: Weights | None = None
    """Applies to bases that have vectors. Other bases are searched by keyword alone."""
    rerank: bool = False
    filter: MetadataFilter | None = None


@dataclass(slots=True)
class UpdateReport:
    """What an update did, by document name."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Files that hold no text, and those in a folder that are not documents, such as images."""
    failed: list[str] = field(default_factory=list)
    """A message for each file that could not be read. The file's earlier version stays."""
    warnings: list[str] = field(default_factory=list)
    """What was left out of the files that were read, or may be wrong in them."""


@dataclass(frozen=True, slots=True)
class Progress:
    stage: Literal["reading", "embedding"]
    done: int
    total: int
