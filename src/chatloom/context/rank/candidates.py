"""Collect everything that could go into one prompt, weigh it, and make the offers."""

from collections.abc import Iterator, Sequence

from chatloom.context.lazy import lazy
from chatloom.context.memory.ledger import content_key
from chatloom.context.pack.pieces import Offer, Piece, PieceOwner, Tier
from chatloom.context.query.reading import read_query
from chatloom.context.rank import evidence, history, results
from chatloom.context.rank.duplicates import link_duplicates, may_hold_copies
from chatloom.context.rank.evidence import Evidence
from chatloom.context.rank.passages import weigh_passages
from chatloom.context.rank.request import RankingRequest
from chatloom.context.rank.results import ResultCandidate
from chatloom.context.selection import Reason
from chatloom.context.sources import Passage
from chatloom.context.text.clean import take_echoes
from chatloom.context.text.terms import fold
from chatloom.context.tokens import shorten

_SUMMARY_PROBABILITY = 0.4


class Candidates:
    """Passages get their probabilities when this is made. All else is weighed by `weigh_pieces`."""

    def __init__(self, request: RankingRequest) -> None:
        self._request, self.reading = request, read_query(request.query, request.past)
        self.passages: list[Evidence] = []
        self.results: list[ResultCandidate] = []
        self.summaries: dict[str | None, Piece] = {}
        """Each source's summary by its name. The conversation's summary has the key None."""
        self.excluded: dict[Piece, Reason] = {}
        """What cannot be sent, and is only listed among the dropped."""
        _add_passages(self, request)
        if request.options.echoed_tags:
            self.passages += _echoes(request, self.turns)
        _add_results(self, request)
        evidence.split_into_pieces(self.passages, request, self.reading)
        self._piece_weighings = weigh_passages(self.passages, request, self.reading)
        self._is_weighed = False

    @lazy
    def turns(self) -> list[history.HistoryCandidate]:
        return history.find_turns(self._request, self.reading)

    def passage_probabilities(self) -> dict[int, float]:
        """By ledger number, the probability that this turn needs each passage. Others have next to none."""
        if may_hold_copies(self.passages):  # an original takes over its copy's probability
            self.weigh_pieces()
        return {passage.number: passage.cuttable.probability for passage in self.passages if passage.number}

    def weigh_pieces(self) -> None:
        if self._is_weighed:
            return
        self._is_weighed, request, reading = True, self._request, self.reading
        _add_summaries(self, request)
        for weigh in self._piece_weighings:
            weigh()
        best = max((passage.cuttable.probability for passage in self.passages), default=0)
        results.weigh_results(self.results, request, reading, best)
        best = max([best, *(candidate.probability for candidate in self.results)])
        rows = [
            *(passage.features for passage in self.passages),
            *(candidate.features for candidate in self.results),
        ]
        matched = max((row.get("words", 0) for row in rows), default=0)
        history.weigh_turns(self.turns, request, reading, best, matched)

        retrieved = [passage for passage in self.passages if not passage.result]
        link_duplicates(retrieved, fold(reading.query), request.options.whole_passages)
        for passage in retrieved:
            if passage.is_copy:
                self.exclude(passage.owner, passage.passage.text, "duplicate")

    def pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        for passage in self.passages:
            pieces += () if passage.is_copy else passage.pieces.values()
        for candidate in self.results:
            pieces += candidate.fields.pieces if candidate.fields else ()
        for exchange in self.turns:
            pieces += exchange.question.pieces + exchange.answer.pieces
        return [*pieces, *self.summaries.values()]

    def unweighed(self) -> list[Piece]:
        """For the dropped list: one piece for each carried passage that was too unlikely to split."""
        return [
            Piece(passage.owner, passage.analysis.text) for passage in self.passages if not passage.pieces
        ]

    def exclude(self, owner: PieceOwner, text: str, reason: Reason) -> None:
        self.excluded[Piece(owner, text[:80])] = reason

    def offers(self) -> list[Offer]:
        request = self._request
        return [
            *(Offer([piece], Tier.PINNED if name else Tier.LIKELY) for name, piece in self.summaries.items()),
            *history.offers(self.turns, request, self.reading),
            *evidence.offers(self.passages, request, self.reading),
            *results.offers(self.results, request),
        ]


def _add_passages(found: Candidates, request: RankingRequest) -> None:
    numbering = request.past.ledger.numbering([*request.turn_sources, *request.sources])
    taken = set()
    for passage in evidence.retrieved_now(request.sources, numbering, request.turn):
        if content_key(passage.passage) in taken:
            found.exclude(passage.owner, passage.passage.text, "duplicate")
        else:
            taken.add(content_key(passage.passage))
            found.passages.append(passage)
    if request.since < request.turn:
        found.passages += evidence.carried(request, found.reading, numbering, taken)
    recent = request.past.turns[-3:] if numbering.replaced else ()
    for entry in {entry.number: entry for turn in recent for entry, _ in turn.entries}.values():
        for source, turn in entry.turns.items() if entry.number in numbering.replaced else ():
            found.exclude(
                PieceOwner("carried", source, entry.passage.title, turn), entry.passage.text, "replaced"
            )


def _echoes(request: RankingRequest, turns: Sequence[history.HistoryCandidate]) -> Iterator[Evidence]:
    source = next(iter(request.source_names), "")
    for turn in (exchange.turn for exchange in reversed(turns)):
        for text in take_echoes(turn.answer, request.options.echoed_tags)[1] * (turn.number >= request.since):
            yield Evidence(Passage(text=text), PieceOwner("carried", source, "", turn.number), None)


def _add_results(found: Candidates, request: RankingRequest) -> None:
    for result, reason in results.find_results(request, found.reading):
        if reason:
            found.exclude(PieceOwner("data", result.source, "", result.turn), "an earlier result", reason)
            continue
        candidate = results.read_result(result, request, found.reading)
        found.results.append(candidate)
        if candidate.prose:
            found.passages.append(candidate.prose)
        if candidate.had_denied_fields:
            owner = PieceOwner("data", result.source, candidate.arguments, result.turn)
            found.exclude(owner, "fields on the deny-list", "denied")


def _add_summaries(found: Candidates, request: RankingRequest) -> None:
    summary, last_turn = request.past.summary
    # The summary covers every node's turns, so it is not used for one node's own history.
    if summary and request.window != 0 and request.node is None:
        text = shorten(summary, request.allowance // 3, request.counter)
        found.summaries[None] = Piece(PieceOwner("summary", "", "", last_turn), text, _SUMMARY_PROBABILITY)
    for source in request.sources:
        if text := shorten(source.summary.strip(), request.allowance // 2, request.counter):
            found.summaries[source.name] = Piece(
                PieceOwner("summary", source.name, "", request.turn), text, 1
            )
