"""Keyword search. The database counts terms and supplies candidates; the score is computed here."""

import heapq
import math
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from sqlalchemy import Connection

from chatloom.knowledge.indexing.index import SearchedBase, prefix_of
from chatloom.knowledge.indexing.terms import MAX_QUERY_TERMS, Query
from chatloom.knowledge.search.spelling import near_terms
from chatloom.knowledge.storage.statements import Statement

_K1, _B = 1.2, 0.75  # BM25's usual constants, which are also those of FTS5
_STEEPNESS = 1.6  # a chunk of average length that holds every term once scores 0.8
_MAX_CANDIDATE_TERMS = 32
_PHRASE_BONUS = 0.3  # of the lesser term's weight, for two terms that are adjacent as in the query
_PHRASE_CHUNKS = 10  # only this many of the best chunks are searched for such pairs
_RESPELLED_SHARE = 0.6
_MOST_RESPELLED = 3
# A term's repeats, as PostgreSQL's index marks them, and what BM25 adds for them.
_REPEATS = {"": 1, "+": 0.45, "++": 0.35}

_SQLITE_COUNTS = Statement("SELECT term, doc FROM knowledge_search_terms WHERE term IN :terms")
# A filter is tried on the matches, best first, until enough have passed.
_DOCUMENT = """(
    SELECT document_id FROM knowledge_segments
    WHERE id = (SELECT segment_id FROM knowledge_chunks WHERE key = ranked.key)
)"""
_SQLITE_CANDIDATES = Statement(f"""
    SELECT key, segment_id, child, length, terms FROM knowledge_chunks WHERE key IN (
        SELECT key FROM (
            SELECT rowid AS key FROM knowledge_search WHERE knowledge_search MATCH :match
            ORDER BY bm25(knowledge_search), rowid LIMIT iif(:allowed IS NULL, :limit, -1)
        ) ranked WHERE :allowed IS NULL OR {_DOCUMENT} IN :allowed LIMIT :limit
    )
""")
_POSTGRES_COUNTS = Statement("""
    SELECT term, (SELECT count(*) FROM knowledge_chunks WHERE lexemes @@ CAST(quote_literal(term) AS tsquery))
    FROM unnest(CAST(:terms AS text[])) term
""")
# Repeats are counted only roughly, so chunks that repeat a term are taken from further down as well.
_EXTRA_CANDIDATES = 96
_POSTGRES_CANDIDATES = Statement(f"""
    SELECT key, segment_id, child, length, terms FROM knowledge_chunks WHERE key = ANY(ARRAY(
        SELECT key FROM (
            SELECT key, repeats, row_number() OVER () AS place FROM (
                SELECT key, bool_or(right(term, 1) = '+') AS repeats
                FROM unnest(CAST(:terms AS text[]), CAST(:weights AS float8[])) query(term, weight),
                LATERAL (
                    SELECT key, length FROM knowledge_chunks
                    WHERE lexemes @@ CAST(quote_literal(term) AS tsquery) OFFSET 0
                ) found
                GROUP BY key ORDER BY sum(weight / (:fixed + :per_term * length)) DESC, key
                LIMIT CASE WHEN CAST(:allowed AS text[]) IS NULL THEN :limit + {_EXTRA_CANDIDATES} END
            ) ranked
            WHERE CAST(:allowed AS text[]) IS NULL OR {_DOCUMENT} IN (SELECT unnest(CAST(:allowed AS text[])))
            LIMIT :limit + {_EXTRA_CANDIDATES}
        ) placed WHERE place <= :limit OR repeats
    ))
""")


class Candidate(NamedTuple):
    key: int
    segment_id: str
    child: int | None
    length: int
    terms: str


class KeywordSearch:
    """One query over some bases, whose statistics are pooled so that their scores compare.

    `sole_term` takes the query's one term to be in the index, uncounted: its rarity cancels out of the score.
    """

    def __init__(
        self, connection: Connection, bases: Sequence[SearchedBase], query: Query, sole_term: str = ""
    ) -> None:
        self._connection = connection
        self._is_sqlite = connection.dialect.name == "sqlite"
        self._prefixes = [prefix_of(base.key) for base in bases]
        self._counts = {sole_term: 1} if sole_term else {}
        self._count(query.words | query.guesses)
        weights = query.weights(lambda term: self._counts.get(term, 0) > 0)
        self._count(weights)

        total = sum(base.chunk_count for base in bases)
        average = sum(base.term_count for base in bases) / total if total else 1
        self._fixed, self._per_term = _K1 * (1 - _B), _K1 * _B / average
        weight_of = {
            term: weight * _rarity(self._counts[term], total)
            for term, weight in weights.items()
            if term in self._counts
        }
        self._total_weight = sum(weight_of.values())
        self.respelled: dict[str, str] = {}
        """The words that no chunk holds, each with the term that was searched for in its place."""
        unknown = [term for term in query.typed if self._counts.get(term) == 0]
        for term in unknown[:_MOST_RESPELLED]:
            near = near_terms(query.typed[term])
            self._count(near, len(near))
            correction = max(near, key=self._counts.__getitem__, default=term)
            if correction not in weight_of and self._counts[correction]:
                weight_of[correction] = _RESPELLED_SHARE * _rarity(self._counts[correction], total)
                self._total_weight += weight_of[correction] / _RESPELLED_SHARE - weight_of[term]
                self.respelled[query.typed[term]] = correction
        found = sorted((term for term in weight_of if self._counts[term]), key=lambda term: -weight_of[term])
        self._weights = {term: weight_of[term] for term in found}
        self._phrases = {
            (first, second): _PHRASE_BONUS * min(weight_of[first], weight_of[second]) / (_K1 + 1)
            for first, second in pairwise(term for term in query.order if term in self._weights)
            if first != second
        }

    def candidates(self, base: SearchedBase, limit: int, allowed: list[str] | None) -> list[Candidate]:
        """`allowed` holds the ids of the documents that may be found."""
        prefix = prefix_of(base.key)
        leading = {
            prefix + term: weight for term, weight in islice(self._weights.items(), _MAX_CANDIDATE_TERMS)
        }
        if not leading:
            return []
        if self._is_sqlite:
            match = " OR ".join(f'"{term}"' for term in leading)
            rows = _SQLITE_CANDIDATES.rows(self._connection, match=match, allowed=allowed, limit=limit)
        else:
            rows = _POSTGRES_CANDIDATES.rows(
                self._connection,
                terms=[term + mark for term in leading for mark in _REPEATS],
                weights=[weight * share for weight in leading.values() for share in _REPEATS.values()],
                allowed=allowed,
                fixed=1 + self._fixed,
                per_term=self._per_term,
                limit=limit,
            )
        return list(map(Candidate._make, rows))

    def scores(self, base: SearchedBase, chunks: Iterable[Candidate]) -> list[float]:
        """BM25 as a share of the whole query's weight, bent into the range 0 to 1."""
        prefix = prefix_of(base.key)
        wanted = [(f" {prefix}{term} ", weight) for term, weight in self._weights.items()]
        phrases = [
            (f" {prefix}{one} ", f"{prefix}{two} ", weight) for (one, two), weight in self._phrases.items()
        ]
        scale = _STEEPNESS * (_K1 + 1) / (self._total_weight or 1)
        texts, totals = [], []
        for *_, length, terms in chunks:
            texts.append(f" {terms} ")
            count, damping = texts[-1].count, self._fixed + self._per_term * length
            totals.append(
                sum([weight * times / (times + damping) for term, weight in wanted if (times := count(term))])
            )
        # The databases rank without regard to phrases, so further down they offer different candidates.
        floor = min(heapq.nlargest(_PHRASE_CHUNKS, totals), default=0)
        for at, text in enumerate(texts if phrases else ()):
            if totals[at] >= floor:
                totals[at] += sum([weight for one, two, weight in phrases if _follows(text, one, two)])
        return [1 - math.exp(-scale * total) for total in totals]

    def _count(self, terms: Iterable[str], most: int = MAX_QUERY_TERMS) -> None:
        uncounted = list(islice((term for term in terms if term not in self._counts), most))
        if not uncounted:
            return
        self._counts |= dict.fromkeys(uncounted, 0)
        plain = {prefix + term: term for prefix in self._prefixes for term in uncounted}
        counts = _SQLITE_COUNTS if self._is_sqlite else _POSTGRES_COUNTS
        for term, count in counts.rows(self._connection, terms=list(plain)):
            self._counts[plain[term]] += count


def _follows(terms: str, first: str, second: str) -> bool:
    """Whether the second term comes straight after the first, or after one other such as "of"."""
    return second in terms and any(
        rest.startswith(second) or rest.startswith(second, rest.find(" ") + 1)
        for rest in terms.split(first)[1:]
    )


def _rarity(count: int, total: int) -> float:
    """A term that no chunk holds counts as one that a single chunk holds."""
    count = max(count, 1)
    return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))
