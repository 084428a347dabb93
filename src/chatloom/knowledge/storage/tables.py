"""The tables of knowledge bases. Their full-text index differs by database: see migration 0002."""

from array import array
from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    REAL,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.types import TypeEngine

CHUNKS_PER_BASE = 2**36
"""A chunk's key is its base's key times this, plus a counter, so a base's chunks form one range."""

_ChunkKey = BigInteger().with_variant(Integer(), "sqlite")  # only INTEGER can be SQLite's row id


class Vector(TypeDecorator[Sequence[float]]):
    """32-bit floats: bytes on SQLite, and on PostgreSQL a plain array, which pgvector can index."""

    impl = LargeBinary
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return dialect.type_descriptor(LargeBinary() if dialect.name == "sqlite" else ARRAY(REAL()))

    def process_bind_param(self, value: Sequence[float] | None, dialect: Dialect) -> Any:
        return array("f", value or ()).tobytes() if dialect.name == "sqlite" else list(value or ())

    def process_result_value(self, value: Any, dialect: Dialect) -> Sequence[float]:
        return array("f", value)


metadata = MetaData()

bases = Table(
    "knowledge_bases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Integer, nullable=False, unique=True),
    Column("name", Text, nullable=False, unique=True),
    Column("description", Text, nullable=False),
    Column("chunking", JSON, nullable=False),
    Column("extra", JSON, nullable=False),
    Column("terms_version", Text, nullable=False),
    Column("chunk_count", BigInteger, nullable=False),
    Column("term_count", BigInteger, nullable=False),
    Column("last_chunk", BigInteger, nullable=False),
    Column("embedder", Text),
    Column("probe", JSON),  # the embedder's vector for a fixed sentence, which shows if the model changes
    Column("embedded_through", BigInteger, nullable=False),  # later chunks wait for their vectors
    Column("embedding_error", Text),
    Column("claimed_until", Double, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("fields", JSON, nullable=False, server_default="[]"),  # the metadata fields that were declared
)

tags = Table(
    "knowledge_tags",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
)

taggings = Table(
    "knowledge_taggings",
    metadata,
    Column("base_id", ForeignKey(bases.c.id, ondelete="CASCADE"), primary_key=True),
    Column("tag_id", ForeignKey(tags.c.id, ondelete="CASCADE"), primary_key=True),
)

documents = Table(
    "knowledge_documents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("base_id", ForeignKey(bases.c.id, ondelete="CASCADE"), nullable=False),
    Column("position", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("source", Text),
    Column("digest", Text, nullable=False),
    Column("batch", Text, nullable=False, index=True),
    Column("form", Text, nullable=False),
    Column("chunking", JSON, nullable=False),
    Column("metadata", JSON, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("archived", Boolean, nullable=False),
    Column("segment_count", Integer, nullable=False),
    Column("word_count", BigInteger, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    UniqueConstraint("base_id", "source"),
    Index("ix_knowledge_documents_position", "base_id", "position"),
    Index("ix_knowledge_documents_name", "base_id", "name"),
)

originals = Table(
    "knowledge_originals",
    metadata,
    Column("document_id", ForeignKey(documents.c.id, ondelete="CASCADE"), primary_key=True),
    Column("name", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

segments = Table(
    "knowledge_segments",
    metadata,
    Column("id", Text, primary_key=True),
    Column("wording_id", Text, nullable=False, unique=True),  # equals `id` until the text is edited
    Column("document_id", ForeignKey(documents.c.id, ondelete="CASCADE"), nullable=False),
    Column("position", Integer, nullable=False),
    Column("content", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Column("keywords", JSON, nullable=False),
    Column("children", JSON, nullable=False),  # a deleted child is left empty, so the others keep their ids
    Column("hash", Text, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Index("ix_knowledge_segments_position", "document_id", "position"),
)

# The units of search: one row for a segment, or for each of its children. A disabled segment has none.
chunks = Table(
    "knowledge_chunks",
    metadata,
    Column("key", _ChunkKey, primary_key=True, autoincrement=False),
    Column("segment_id", ForeignKey(segments.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("child", Integer),
    Column("length", Integer, nullable=False),
    Column("terms", Text, nullable=False),
)

vectors = Table(
    "knowledge_vectors",
    metadata,
    Column("key", _ChunkKey, ForeignKey(chunks.c.key, ondelete="CASCADE"), primary_key=True),
    Column("vector", Vector, nullable=False),
)
