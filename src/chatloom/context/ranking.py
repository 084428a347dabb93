"""Choose a prompt's evidence and history: rank once, then pack and render for an allowance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from chatloom.context.lazy import lazy
from chatloom.context.memory import Memory, index_of
from chatloom.context.options import Options
from chatloom.context.pack.packer import Packer, explain
from chatloom.context.pack.pieces import Offer, Piece, Tier
from chatloom.context.rank.candidates import Candidates
from chatloom.context.rank.request import RankingRequest
from chatloom.context.render.history import render_history
from chatloom.context.render.sources import render_sources, repeats
from chatloom.context.selection import Reason, Selection
from chatloom.context.sources import Source
from chatloom.context.tokens import Counter, count_tokens

_MOST_PACKINGS = 3
_LARGE_HOLE = 0.05
"""If trimming leaves this share of the allowance unused, it is worth packing again."""


class Ranking:
    """Everything that could go into one prompt, scored. It can be packed many times, by one thread."""

    def __init__(self, request: RankingRequest) -> None:
        self._request, self._candidates = request, Candidates(request)

    def passage_probabilities(self) -> dict[int, float]:
        return self._candidates.passage_probabilities()

    @lazy
    def candidates(self) -> Candidates:
        self._candidates.weigh_pieces()
        return self._candidates

    @lazy
    def _offers(self) -> list[Offer]:
        return self.candidates.offers()

    def pack(self, allowance: int) -> Selection:
        allowance = max(allowance, 0)
        room = allowance
        for _ in range(_MOST_PACKINGS):
            selection, packer, excess = self._pack(room, allowance)
            if not excess or allowance - selection.tokens <= _LARGE_HOLE * allowance:
                break
            room = packer.spent - excess
        return replace(selection, dropped=explain(self._left_out(packer)))

    def _pack(self, room: int, allowance: int) -> tuple[Selection, Packer, int]:
        """Pack, then trim until the rendered text fits: packing only estimates marks and line breaks.

        Also returns the tokens by which the first rendering was too long.
        """
        request, candidates = self._request, self.candidates
        options, counter = request.options, request.counter
        packer = Packer(self._offers, room, options, counter)
        batches, first_excess = packer.batches, 0
        for fields in filter(None, (candidate.fields for candidate in candidates.results)):
            fields.add_notes(batches)
        while True:
            kept = set().union(*batches)
            rendered = render_sources(candidates, kept, repeats(candidates, kept), request)
            history = list(render_history(candidates.turns, kept))
            summary = candidates.summaries[None].text if candidates.summaries.get(None) in kept else ""
            counts = {name: counter(source.text) for name, source in rendered.items() if source.parts}
            messages = [text for exchange in history for text in (exchange.user_text, exchange.answer)]
            tokens = sum(counts.values()) + sum(map(counter, filter(None, (*messages, summary))))
            over = next(
                (name for name, count in counts.items() if count > options.max_tokens.get(name, count)), None
            )
            if over is not None:
                last = max(index for index, batch in enumerate(batches) if batch[0].owner.source == over)
                packer.over_limit.update(batches.pop(last))
            elif tokens > allowance:
                excess = tokens - allowance
                first_excess = first_excess or excess
                while batches and excess > 0:
                    excess -= sum(counter(piece.text) for piece in batches.pop()) or excess
            else:
                found_any = any(source.parts for source in rendered.values())
                return Selection(rendered, history, summary, tokens, found_any, ()), packer, first_excess

    def _left_out(self, packer: Packer) -> dict[Piece, Reason]:
        kept = set().union(*packer.batches)
        repeated = repeats(self.candidates, kept)
        spare = Tier.SPARE
        likely = set().union(*[offer.pieces for offer in self._offers if offer.tier is not spare])
        left_out: dict[Piece, Reason] = {}
        for piece in (*self.candidates.pieces(), *self.candidates.unweighed()):
            if piece in repeated:
                left_out[piece] = "duplicate"
            elif piece in packer.over_limit and piece not in kept:
                left_out[piece] = "source-limit"
            elif piece not in kept:
                left_out[piece] = "budget" if piece in likely else "irrelevant"
        return left_out | self.candidates.excluded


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
        similarity: The similarity to the query of each text from `candidate_texts`.
        window: The number of latest turns that history may use; 0 for none. Evidence is still carried.
        node: If given, history uses only the turns in which this node answered.
        turn_sources: Every source of this turn so far, wired to this prompt or not, in the order in
            which `add_turn` will get them. New passages then have the numbers that they will keep.
    """
    options, counter, allowance = options or Options(), counter or count_tokens, max(allowance, 0)
    request = RankingRequest(
        query, sources, index_of(memory), allowance, options, counter, now, window, node, turn_sources,
        similarity or {},
    )  # fmt: skip
    return Ranking(request)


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
    candidates = rank(query, sources, memory, allowance, options, window=window, node=node).candidates
    pieces = [
        piece for passage in candidates.passages if not passage.is_copy for piece in passage.pieces.values()
    ]
    pieces += (
        piece
        for exchange in candidates.turns
        for piece in (*exchange.question.pieces, *exchange.answer.pieces)
    )
    ranked = sorted(pieces, key=lambda piece: -piece.value)
    return list(dict.fromkeys(filter(None, (piece.text.strip() for piece in ranked))))[:limit]
