"""Choose what goes into a prompt's elastic parts: rank once, then pack and render for an allowance."""

from collections.abc import Mapping, Sequence
from typing import Any

from chatloom.context.memory import Memory, recall
from chatloom.context.options import Options
from chatloom.context.pack.pieces import explain, pack
from chatloom.context.rank.candidates import Candidates, Request, collect
from chatloom.context.render.sources import render_sources
from chatloom.context.selection import Selection
from chatloom.context.sources import Source
from chatloom.context.tokens import Counter, count_tokens


class Ranking:
    """Everything that could go into one prompt, scored. It can be packed many times, by one thread."""

    def __init__(self, request: Request, found: Candidates) -> None:
        self._request, self._found = request, found
        self._excluded = {piece: piece.reason for piece in found.pieces()}

    def passage_chances(self) -> dict[int, float]:
        """By ledger number, the chance that this turn needs each passage. One not listed has next to none."""
        return {
            passage.number: min(sum(piece.value for piece in passage.pieces.values()), 1)
            for passage in self._found.passages
            if passage.number
        }

    def pack(self, allowance: int) -> Selection:
        request, found, allowance = self._request, self._found, max(allowance, 0)
        options, counter, pieces = request.options, request.counter, list(self._excluded)
        for piece, reason in self._excluded.items():
            piece.reason = reason  # an earlier packing left its own reasons
        batches = pack(pieces, allowance, options, counter) if allowance else []
        for fields in filter(None, (looked.fields for looked in found.results)):
            fields.add_notes(batches)
        # Pieces count a little differently once joined, so the last word is with the rendered text.
        while True:
            kept = {piece for batch in batches for piece in batch}
            rendered = render_sources(found, kept, request)
            history = [exchange for said in found.turns if (exchange := said.render(kept))]
            summary = found.summaries[None].text if found.summaries.get(None) in kept else ""
            counts = {name: counter(source.text) for name, source in rendered.items() if source.parts}
            said = [text for exchange in history for text in (exchange.query, exchange.answer)]
            tokens = sum(counts.values()) + sum(map(counter, filter(None, (*said, summary))))
            over = next(
                (name for name, count in counts.items() if count > options.max_tokens.get(name, count)), None
            )
            if over is not None:
                last = max(index for index, batch in enumerate(batches) if batch[0].owner.source == over)
                batches.pop(last)[0].reason = "source-limit"
            elif tokens > allowance:
                excess = tokens - allowance
                while batches and excess > 0:
                    excess -= sum(counter(piece.text) for piece in batches.pop()) or excess
            else:
                found_any = any(source.parts for source in rendered.values())
                return Selection(rendered, history, summary, tokens, found_any, explain(pieces, kept))


def rank(
    query: str,
    sources: Sequence[Source],
    memory: Memory | None,
    allowance: int,
    options: Options | None = None,
    counter: Counter | None = None,
    now: float | None = None,
    similarity: Mapping[str, float] | None = None,
    *,
    window: int | None = None,
    node: str | None = None,
    turn_sources: Sequence[Source] = (),
) -> Ranking:
    """Score this turn's sources, and what memory holds from the same sources, for up to `allowance` tokens.

    Args:
        now: The time in seconds, on the clock of `Memory.add_turn`'s `at`.
        similarity: For texts from `candidate_texts`, their likeness to the query.
        window: History is drawn from the last so many turns; 0 turns it off. Evidence is still carried.
        node: History is drawn from the turns in which this node spoke.
        turn_sources: Every source of this turn so far, wired to this prompt or not, in the order in
            which `add_turn` will get them. New passages then have the numbers that they will keep.
    """
    options, counter, allowance = options or Options(), counter or count_tokens, max(allowance, 0)
    request = Request(
        query, sources, recall(memory), allowance, options, counter, now, window, node, turn_sources
    )
    return Ranking(request, collect(request, similarity or {}))


def select(
    query: str, sources: Sequence[Source], memory: Memory | None, allowance: int, *more: Any, **named: Any
) -> Selection:
    """Rank, and pack once. The arguments are those of `rank`."""
    return rank(query, sources, memory, allowance, *more, **named).pack(allowance)


def candidate_texts(
    query: str,
    sources: Sequence[Source],
    memory: Memory | None,
    allowance: int,
    options: Options | None = None,
    *,
    window: int | None = None,
    node: str | None = None,
    limit: int = 48,
) -> list[str]:
    """The sentences and turns that a semantic scorer should compare with the query, likeliest first."""
    request = Request(
        query,
        sources,
        recall(memory),
        max(allowance, 0),
        options or Options(),
        count_tokens,
        None,
        window,
        node,
    )
    found = collect(request, {})
    pieces = [piece for passage in found.passages for piece in passage.pieces.values()]
    pieces += (row.piece for said in found.turns for row in said.document.rows)
    ranked = sorted((piece for piece in pieces if not piece.reason), key=lambda piece: -piece.value)
    return list(dict.fromkeys(filter(None, (piece.text.strip() for piece in ranked))))[:limit]
