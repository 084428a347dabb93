"""Finds the chunks nearest to a query's vector: with pgvector where there is one, otherwise in memory."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, select, text
from sqlalchemy.exc import DBAPIError

from chatloom.errors import missing_extra
from chatloom.knowledge.indexing.index import SearchedBase, key_range
from chatloom.knowledge.storage.tables import CHUNKS_PER_BASE, vectors

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAX_INDEXED_DIMENSIONS = 2000  # pgvector's limit
_PGVECTOR_LOCK = 0x76656374
# Iterative scans, without which a filtered search loses results, came with pgvector 0.8.
_HAS_PGVECTOR = text("""
    SELECT count(*) FROM pg_extension
    WHERE extname = 'vector' AND CAST(string_to_array(extversion, '.') AS int[]) >= '{0,8}'
""")
_PGVECTOR_PLAN = text(
    "SELECT set_config('hnsw.iterative_scan', 'relaxed_order', true), "
    "set_config('hnsw.ef_search', '100', true), set_config('plan_cache_mode', 'auto', true)"
)


@dataclass(frozen=True, slots=True)
class QueryEmbedding:
    """A query's embedding by one model."""

    vector: Sequence[float]
    """Of length one, as are the stored vectors."""
    floor: float
    """The model's cosine for unrelated texts: near 0 for some models and 0.7 for others."""

    def closeness(self, cosine: float) -> float:
        return min(max((cosine - self.floor) / (1 - self.floor), 0), 1)


@dataclass(frozen=True, slots=True)
class _Matrix:
    model: list[float]
    version: tuple[int, int, int]
    keys: "NDArray[Any]"
    rows: "NDArray[Any]"


class VectorSearch:
    def __init__(self) -> None:
        self._matrices: dict[str, _Matrix] = {}
        self._loading = threading.Lock()

    def nearest(
        self,
        connection: Connection,
        base: SearchedBase,
        meaning: QueryEmbedding,
        limit: int,
        allowed: list[int] | None,
        also: list[int],
    ) -> dict[int, float]:
        """The closeness, from 0 to 1, of the nearest chunks and of those in `also` that have a vector."""
        has_pgvector = connection.dialect.name == "postgresql" and connection.scalar(_HAS_PGVECTOR)
        find = _ask_pgvector if has_pgvector else self._scan
        cosines = find(connection, base, meaning.vector, limit, allowed, also)
        return {key: meaning.closeness(cosine) for key, cosine in cosines}

    def forget(self, base_id: str) -> None:
        self._matrices.pop(base_id, None)

    def _scan(
        self,
        connection: Connection,
        base: SearchedBase,
        vector: Sequence[float],
        limit: int,
        allowed: list[int] | None,
        also: list[int],
    ) -> list[tuple[int, float]]:
        np = import_numpy()
        with self._loading:
            matrix = self._matrices[base.id] = _load(connection, base, self._matrices.get(base.id))
        cosines = matrix.rows @ np.asarray(vector, "float32")
        places = np.arange(len(cosines)) if allowed is None else np.flatnonzero(np.isin(matrix.keys, allowed))
        if len(places) > limit:
            places = places[np.argpartition(-cosines[places], limit)[:limit]]
        places = np.union1d(places, np.flatnonzero(np.isin(matrix.keys, also)))
        return list(zip(matrix.keys[places].tolist(), cosines[places].tolist(), strict=True))


def import_numpy() -> Any:
    try:
        import numpy
    except ImportError:
        raise missing_extra("Searching by meaning", "vectors") from None
    return numpy


def prepare_pgvector(connection: Connection, dimensions: int) -> None:
    """Install the extension and index the vectors of this size, if the server has it and lets us."""
    if connection.dialect.name != "postgresql":
        return
    connection.execute(text(f"SELECT pg_advisory_xact_lock({_PGVECTOR_LOCK})"))
    name = f"ix_knowledge_vectors_{dimensions}"
    if connection.scalar(text(f"SELECT to_regclass('{name}')")):
        return
    try:
        with connection.begin_nested():
            connection.execute(text("CREATE EXTENSION IF NOT EXISTS vector"))
            if dimensions <= _MAX_INDEXED_DIMENSIONS:
                connection.exec_driver_sql(
                    f"CREATE INDEX {name} ON knowledge_vectors "
                    f"USING hnsw ((CAST(vector AS vector({dimensions}))) vector_ip_ops) "
                    f"WHERE cardinality(vector) = {dimensions}"
                )
    except DBAPIError:
        pass  # searches then scan the vectors in memory, as on SQLite


def _ask_pgvector(
    connection: Connection,
    base: SearchedBase,
    vector: Sequence[float],
    limit: int,
    allowed: list[int] | None,
    also: list[int],
) -> list[tuple[int, float]]:
    size, first = len(vector), base.key * CHUNKS_PER_BASE
    distance = f"CAST(vector AS vector({size})) <#> CAST(CAST(:query AS real[]) AS vector({size}))"
    cosines = f"SELECT key, -({distance}) FROM knowledge_vectors WHERE cardinality(vector) = {size}"
    among = (
        f"key BETWEEN {first} AND {first + CHUNKS_PER_BASE - 1}" if allowed is None else "key = ANY(:allowed)"
    )
    connection.execute(_PGVECTOR_PLAN)
    rows = connection.execute(
        text(
            f"({cosines} AND {among} ORDER BY {distance} LIMIT :limit) UNION ({cosines} AND key = ANY(:also))"
        ),
        {"query": list(vector), "limit": limit, "allowed": allowed, "also": also},
    )
    return [(key, cosine) for key, cosine in rows]


def _load(connection: Connection, base: SearchedBase, old: _Matrix | None) -> _Matrix:
    """Only what was added since `old` is read."""
    np = import_numpy()
    version = (base.embedded_through, base.last_chunk, base.chunk_count)
    if old is None or old.model != base.probe:
        old = _Matrix(base.probe, (0, 0, 0), np.empty(0, "int64"), np.empty((0, len(base.probe)), "float32"))
    if old.version == version:
        return old
    own = key_range(base.key, vectors.c.key)
    keys = np.array(connection.scalars(select(vectors.c.key).where(own)).all(), "int64")
    kept = np.isin(old.keys, keys)
    newer = select(vectors).where(own, vectors.c.key > int(old.keys.max(initial=0)))
    added = [row for row in connection.execute(newer) if len(row.vector) == len(base.probe)]
    return _Matrix(
        base.probe,
        version,
        np.concatenate([old.keys[kept], np.array([row.key for row in added], "int64")]),
        np.vstack([old.rows[kept], *(np.frombuffer(row.vector, "float32") for row in added)]),
    )
