"""The last steps of a retrieval, over the hits of all its sources: rerank, cut, apply the threshold."""

from dataclasses import replace

from chatloom.errors import InputError, ModelError
from chatloom.knowledge.records import Hit, Hits, RetrievalOptions
from chatloom.models.embeddings import Reranker

MAX_TOP_K = 200
_RERANKED = 20
_PLAUSIBLE = 0.25
_NEAR_BEST = 0.8


def hits_wanted(options: RetrievalOptions, reranks: bool) -> int:
    if not 1 <= options.top_k <= MAX_TOP_K:
        raise InputError(f"top_k must be from 1 to {MAX_TOP_K}.")
    return max(options.top_k, _RERANKED) if reranks else options.top_k


async def rerank(hits: Hits, query: str, reranker: Reranker) -> Hits:
    if not hits:
        return hits
    try:
        scores = await reranker.rerank(query, [f"{hit.title}\n{hit.content}" for hit in hits])
    except ModelError as error:
        return Hits(hits, [*hits.notes, f"The results were not reranked: {error}"])
    scored = [replace(hit, score=score) for hit, score in zip(hits, scores, strict=True)]
    return Hits(best_first(scored), hits.notes)


def best_first(hits: list[Hit]) -> list[Hit]:
    """Sorted by score, with each text once."""
    unique: dict[tuple[str, str], Hit] = {}
    for hit in sorted(hits, key=lambda hit: -hit.score):
        unique.setdefault(hit.wording, hit)
    return list(unique.values())


def apply_threshold(hits: Hits, threshold: float | None, is_ours: bool = False) -> Hits:
    """A threshold tuned on other scores may leave nothing. Then the best hits stay, if plausible."""
    passing = [hit for hit in hits if hit.score >= (threshold or 0)]
    if passing or not hits or is_ours:
        return Hits(passing, hits.notes)
    best = hits[0].score
    kept = [hit for hit in hits if hit.score >= max(best * _NEAR_BEST, _PLAUSIBLE)]
    note = (
        f"No passage reached the threshold of {threshold:g}, which may have been tuned on other scores. "
        f"The best scored {best:.2f}, so {'the closest were' if kept else 'none was'} kept. "
        "To enforce a threshold, set `threshold` under [retrieval] in chatloom.toml."
    )
    return Hits(kept, [*hits.notes, note])
