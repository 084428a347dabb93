"""One search of local bases, in one transaction: candidates, scores, then the winning segments."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection

from chatloom.knowledge.indexing.index import SearchedBase
from chatloom.knowledge.indexing.terms import Query
from chatloom.knowledge.records import ChildHit, Hit, Hits, Segment, Weights, passage_text
from chatloom.knowledge.search.filters import BUILT_IN, MetadataFilter
from chatloom.knowledge.search.keywords import Candidate, KeywordSearch
from chatloom.knowledge.search.vectors import QueryEmbedding, VectorSearch
from chatloom.knowledge.storage.statements import Statement

DEFAULT_WEIGHTS = Weights(vector=0.5, keyword=0.5)

_LIMIT_FACTORS = (1, 8, 64)
_MAX_CHILD_HITS = 10

_BASE_COLUMNS = f"{', '.join(SearchedBase._fields[:-1])}, CAST(probe AS text)"
_NAMED = "FROM knowledge_bases WHERE id IN :names OR name IN :names"
# A search's first statement also sets up the planner for the rest. The planner cannot see the terms, so it
# would choose a table scan, and replanning costs more than the statements do. A cached plan may date from
# when the tables were empty, so the statements use subqueries, not joins, which leaves the planner no choice.
_PLANNER = """
    set_config('enable_seqscan', 'off', true) || set_config('jit', 'off', true)
    || set_config('plan_cache_mode', 'force_generic_plan', true)
"""
_BASES = Statement(f"SELECT {_BASE_COLUMNS}, NULL {_NAMED}", f"SELECT {_BASE_COLUMNS}, {_PLANNER} {_NAMED}")
_CHUNKS = Statement(f"SELECT {', '.join(Candidate._fields)} FROM knowledge_chunks WHERE key IN :keys")
_SEGMENTS = Statement("""
    SELECT id, document_id, position, content, answer, CAST(keywords AS text), CAST(children AS text),
        hash, created_at, updated_at, wording_id,
        (SELECT name FROM knowledge_documents d WHERE d.id = document_id),
        (SELECT CAST(metadata AS text) FROM knowledge_documents d WHERE d.id = document_id)
    FROM knowledge_segments WHERE id IN :ids
""")
_METADATA = Statement("""
    SELECT id, name, created_at, updated_at, CAST(metadata AS text)
    FROM knowledge_documents WHERE base_id = :base
""")
_OWN_SEGMENTS = "SELECT id FROM knowledge_segments WHERE document_id IN :ids"
_KEYS = Statement(
    f"SELECT key FROM knowledge_chunks WHERE segment_id IN ({_OWN_SEGMENTS})",
    f"SELECT key FROM knowledge_chunks WHERE segment_id = ANY(ARRAY({_OWN_SEGMENTS}))",
)


class _ScoredChunk(NamedTuple):
    score: float
    chunk: Candidate
    base: SearchedBase


def find_bases(connection: Connection, names: Sequence[str]) -> dict[str, SearchedBase]:
    """The bases that exist, under both their ids and their names."""
    rows = _BASES.rows(connection, names=list(names))
    found = [SearchedBase._make([*fields, json.loads(probe) if probe else []]) for *fields, probe, _ in rows]
    return {base.name: base for base in found} | {base.id: base for base in found}


def metadata_names(connection: Connection, bases: Iterable[SearchedBase]) -> list[str]:
    """The names of the custom metadata fields in these bases' documents."""
    stored = {metadata for base in bases for *_, metadata in _METADATA.rows(connection, base=base.id)}
    return sorted({name for metadata in stored for name in json.loads(metadata)})


@dataclass(frozen=True, slots=True)
class Search:
    query: Query
    top_k: int
    filter: MetadataFilter | None
    weights: Weights
    vectors: VectorSearch

    def run(
        self, connection: Connection, bases: Sequence[SearchedBase], meanings: Mapping[str, QueryEmbedding]
    ) -> Hits:
        """`bases` are from `find_bases`, in this transaction.

        `meanings` holds the query's vector for each base, by id, that is searched by meaning too.
        """
        allowed = [self._allowed(connection, base) for base in bases]
        best = partial(self._best, connection, bases, meanings, allowed)
        terms = list(self.query.weights(lambda _: True))
        # The database weighs terms differently, so many of its candidates are rescored.
        # With a single term both orders agree, and few are needed.
        is_sole = len(terms) == 1 and not meanings
        if is_sole and (hits := best(KeywordSearch(connection, bases, self.query, terms[0]), self.top_k * 2)):
            return Hits(hits)
        keywords = KeywordSearch(connection, bases, self.query)
        notes = (
            f'No document has "{word}", so words like "{term}" were searched for.'
            for word, term in keywords.respelled.items()
        )
        return Hits(best(keywords, self.top_k * 4 + 32), notes)

    def _best(
        self,
        connection: Connection,
        bases: Sequence[SearchedBase],
        meanings: Mapping[str, QueryEmbedding],
        allowed: list[list[str] | None],
        keywords: KeywordSearch,
        wanted: int,
    ) -> list[Hit]:
        hits: list[Hit] = []
        # Children of one parent, or copies of one text, can use up the candidates.
        for factor in _LIMIT_FACTORS:
            limit = wanted * factor
            scored = [
                item
                for base, ids in zip(bases, allowed, strict=True)
                for item in self._score(connection, keywords, base, meanings.get(base.id), limit, ids)
            ]
            scored.sort(key=lambda item: (-item.score, item.chunk.key))
            hits = self._hits(connection, scored)
            if len(hits) == self.top_k or len(scored) < limit:
                break
        return hits

    def _score(
        self,
        connection: Connection,
        keywords: KeywordSearch,
        base: SearchedBase,
        meaning: QueryEmbedding | None,
        limit: int,
        allowed: list[str] | None,
    ) -> list[_ScoredChunk]:
        found = keywords.candidates(base, limit, allowed)
        if meaning is None:
            return [
                _ScoredChunk(*pair, base) for pair in zip(keywords.scores(base, found), found, strict=True)
            ]
        keys = [chunk.key for chunk in found]
        among = None if allowed is None else [key for (key,) in _KEYS.rows(connection, ids=allowed)]
        closeness = self.vectors.nearest(connection, base, meaning, limit, among, also=keys)
        found += map(Candidate._make, _CHUNKS.rows(connection, keys=list(closeness.keys() - set(keys))))
        share = self.weights.vector / (self.weights.vector + max(self.weights.keyword, 0))
        return [
            _ScoredChunk(mixed, chunk, base)
            for score, chunk in zip(keywords.scores(base, found), found, strict=True)
            if (mixed := _mix(closeness.get(chunk.key, score), score, share)) > 0
        ]

    def _hits(self, connection: Connection, scored: list[_ScoredChunk]) -> list[Hit]:
        by_segment: dict[str, list[_ScoredChunk]] = {}
        for item in scored:
            by_segment.setdefault(item.chunk.segment_id, []).append(item)
        ranked = list(by_segment)
        hits: dict[tuple[str, str], Hit] = {}
        start = 0
        while len(hits) < self.top_k and start < len(ranked):
            ids = ranked[start : start * 2 + self.top_k]
            start += len(ids)
            rows = {row[0]: row for row in _SEGMENTS.rows(connection, ids=ids)}
            for hit in (_hit(rows[key], by_segment[key]) for key in ids if key in rows):
                hits.setdefault(hit.wording, hit)
        return list(hits.values())[: self.top_k]

    def _allowed(self, connection: Connection, base: SearchedBase) -> list[str] | None:
        """The ids of the documents that pass the filter."""
        if not (self.filter and self.filter.complete):
            return None
        ids = []
        for document_id, *values, metadata in _METADATA.rows(connection, base=base.id):
            built_in = dict(zip(BUILT_IN, values, strict=True))
            if self.filter.accepts(built_in | json.loads(metadata)):
                ids.append(document_id)
        return ids


def _mix(closeness: float, keyword_score: float, share: float) -> float:
    """A root mean square, so that one strong sign of a match beats two weak ones.

    With a plain mean, chance words in the query's own language outrank the answer in another.
    """
    return math.sqrt(share * closeness**2 + (1 - share) * keyword_score**2)


def _hit(row: tuple[Any, ...], matches: list[_ScoredChunk]) -> Hit:
    key, document_id, position, content, answer, keywords, pieces, digest, created, updated = row[:10]
    wording_id, title, metadata = row[10:]
    keywords, pieces = json.loads(keywords), json.loads(pieces)
    segment = Segment(
        key, document_id, position, content, answer, keywords, pieces, digest, True, created, updated
    )
    best = matches[0]
    children = [
        ChildHit(segment.child_id(child + 1), segment.children[child], child + 1, round(match.score, 6))
        for match in matches[:_MAX_CHILD_HITS]
        if (child := match.chunk.child) is not None and child < len(segment.children)
    ]
    return Hit(
        content=passage_text(segment.content, segment.answer),
        title=title,
        score=round(best.score, 6),
        dataset_id=best.base.id,
        dataset_name=best.base.name,
        document_id=segment.document_id,
        segment_id=wording_id,
        segment_position=segment.position,
        segment_hash=segment.hash,
        doc_metadata=json.loads(metadata),
        child_chunks=children,
        segment=segment,
    )
