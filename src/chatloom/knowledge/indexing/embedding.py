"""Embeds chunks. The pending work is derived from the rows, so any replica can finish it."""

import asyncio
import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from chatloom.errors import ChatloomError, SetupError
from chatloom.knowledge.indexing import index
from chatloom.knowledge.indexing.index import AnyRow, SearchedBase
from chatloom.knowledge.records import Progress
from chatloom.knowledge.search.vectors import QueryEmbedding, prepare_pgvector
from chatloom.knowledge.storage.tables import CHUNKS_PER_BASE, bases, chunks, documents, segments, vectors
from chatloom.models.embeddings import Embedder
from chatloom.store.database.connection import Database

Embedders = Callable[[str], Embedder]
OnProgress = Callable[[Progress], None]

_LEASE_SECONDS = 9.0
_RETRY_SECONDS = 60
_PROBE_SECONDS = 600
_BATCH = 32
_MAX_EMBEDDED = 4000  # characters; a provider refuses a whole batch for one text that is too long
_SAME_MODEL = 0.98
# Bases store the first sentence's vector: changing that sentence would make every base embed again.
_PROBES = [
    "The kettle switches itself off when the water boils.",
    "Parliament debated the new railway in 1872.",
]


@dataclass(frozen=True, slots=True)
class _Probe:
    vector: list[float]
    floor: float
    expires: float

    def matches(self, stored: Sequence[float] | None) -> bool:
        return len(stored or ()) == len(self.vector) and _dot(stored or (), self.vector) > _SAME_MODEL


class Embedding:
    def __init__(self, database: Database, embedders: Embedders | None) -> None:
        self._database = database
        self._embedders = embedders
        self._probes: dict[str, _Probe] = {}

    async def embed_query(self, base: SearchedBase, query: str) -> QueryEmbedding:
        """Raises `SetupError` if the base's embedder is no longer the model that made its vectors."""
        [vector] = await self._embed(base.embedder, [query], is_query=True)
        probe = await self._probe(base.embedder)
        if not probe.matches(base.probe) or len(vector) != len(base.probe):
            raise SetupError(
                f"{base.embedder} is no longer the model that made its vectors. "
                "Run `chatloom knowledge add` on the base to embed it again."
            )
        return QueryEmbedding(vector, probe.floor)

    async def adopt(self, base: str, spec: str) -> None:
        """Make `spec` the base's embedder. Vectors that came from another model are all made again."""
        self._probes.pop(spec, None)
        probe = await self._probe(spec)

        def work(connection: Connection) -> None:
            row = index.lock_base(connection, base)
            if not probe.matches(row.probe):
                connection.execute(delete(vectors).where(index.key_range(row.key, vectors.c.key)))
                _set(connection, row.id, probe=probe.vector, embedded_through=row.key * CHUNKS_PER_BASE)
            _set(connection, row.id, embedder=spec)

        await self._database.write(lambda connection: prepare_pgvector(connection, len(probe.vector)))
        await self._database.write(work)

    async def waiting(self) -> list[str]:
        """The bases that have chunks to embed, and no live claim."""
        query = select(bases.c.id).where(_IS_WAITING, bases.c.claimed_until < time.time())
        return list(await self._database.read(lambda connection: connection.scalars(query).all()))

    async def claim(self, base_id: str) -> bool:
        """A claim only avoids duplicate work: two workers at once would still store each vector once."""
        now = time.time()
        free = update(bases).where(bases.c.id == base_id, _IS_WAITING, bases.c.claimed_until < now)
        claim = free.values(claimed_until=now + _LEASE_SECONDS)
        return await self._database.write(lambda connection: connection.execute(claim).rowcount > 0)

    async def finish(self, base_id: str, progress: OnProgress | None = None) -> None:
        """Embed every pending chunk. A failure is raised, and also recorded for the documents' status."""
        await self._extend_claim(base_id)
        renewing = asyncio.create_task(self._renew(base_id))
        outcome: dict[str, Any] = {"claimed_until": 0}
        try:
            await self._embed_waiting(base_id, progress)
        except ChatloomError as error:
            outcome = {"claimed_until": time.time() + _RETRY_SECONDS, "embedding_error": str(error)}
            raise
        finally:
            renewing.cancel()
            await asyncio.gather(renewing, return_exceptions=True)
            await self._database.write(lambda connection: _set(connection, base_id, **outcome))

    async def _embed_waiting(self, base_id: str, progress: OnProgress | None) -> None:
        start = None
        while True:
            base, batch = await self._database.read(partial(_next_batch, base_id))
            if not base.embedder or base.embedded_through >= base.last_chunk:
                return
            if not (await self._probe(base.embedder)).matches(base.probe):
                await self.adopt(base_id, base.embedder)
                start = None
                continue
            embedded = await self._embed(base.embedder, list(batch.values())) if batch else []
            if any(len(vector) != len(base.probe) for vector in embedded):
                self._probes.pop(base.embedder, None)
                raise SetupError(f"{base.embedder} changed the size of its vectors. Add the documents again.")
            through = max(batch) if len(batch) == _BATCH else base.last_chunk
            await self._database.write(
                partial(_store, base, dict(zip(batch, embedded, strict=True)), through)
            )
            start = base.embedded_through if start is None else start
            if progress:
                progress(Progress("embedding", through - start, base.last_chunk - start))

    async def _renew(self, base_id: str) -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 3)
            await self._extend_claim(base_id)

    async def _extend_claim(self, base_id: str) -> None:
        await self._database.write(partial(_set, base_id=base_id, claimed_until=time.time() + _LEASE_SECONDS))

    async def _probe(self, spec: str) -> _Probe:
        probe = self._probes.get(spec)
        if probe is None or probe.expires < time.monotonic():
            first, second = await self._embed(spec, _PROBES)
            floor = min(max(_dot(first, second), 0), 0.9)
            probe = self._probes[spec] = _Probe(first, floor, time.monotonic() + _PROBE_SECONDS)
        return probe

    async def _embed(self, spec: str, texts: list[str], is_query: bool = False) -> list[list[float]]:
        if self._embedders is None:
            raise SetupError(f"The embedder {spec} is not available here.")
        return await self._embedders(spec).embed(texts, query=is_query)


_IS_WAITING = bases.c.embedder.is_not(None) & (bases.c.embedded_through < bases.c.last_chunk)


def _next_batch(base_id: str, connection: Connection) -> tuple[AnyRow, dict[int, str]]:
    base = index.find_base(connection, base_id)
    rows = connection.execute(
        select(
            *chunks.c["key", "child"],
            *segments.c["content", "answer", "keywords", "children"],
            documents.c.name,
        )
        .select_from(chunks.join(segments).join(documents))
        .where(chunks.c.key.between(base.embedded_through + 1, base.last_chunk))
        .order_by(chunks.c.key)
        .limit(_BATCH)
    )
    return base, {row.key: index.searched_text(row.name, row, row.child)[:_MAX_EMBEDDED] for row in rows}


def _store(before: AnyRow, embedded: dict[int, list[float]], through: int, connection: Connection) -> None:
    base = index.lock_base(connection, before.id)
    if (base.probe, base.embedded_through) != (before.probe, before.embedded_through):
        return  # another worker got here first, or the model was changed
    if alive := connection.scalars(select(chunks.c.key).where(chunks.c.key.in_(embedded))).all():
        connection.execute(insert(vectors), [{"key": key, "vector": embedded[key]} for key in alive])
    _set(connection, base.id, embedded_through=through, embedding_error=None)


def _set(connection: Connection, base_id: str, **values: Any) -> None:
    connection.execute(update(bases).where(bases.c.id == base_id).values(values))


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return float(sum(map(operator.mul, left, right)))
