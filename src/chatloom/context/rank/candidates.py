"""Collect everything that could go into one prompt, weigh it, and make the offers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from chatloom.context.memory.ledger import content_key
from chatloom.context.pack.pieces import Offer, Piece, PieceOwner, Tier
from chatloom.context.query.reading import QueryReading, read_query
from chatloom.context.rank import evidence, history, results
from chatloom.context.rank.duplicates import link_duplicates
from chatloom.context.rank.evidence import Evidence
from chatloom.context.rank.passages import weigh_passages
from chatloom.context.rank.request import RankingRequest
from chatloom.context.rank.results import Looked
from chatloom.context.selection import Reason
from chatloom.context.sources import Passage
from chatloom.context.text.clean import take_echoes
from chatloom.context.text.terms import fold
from chatloom.context.tokens import shorten

_SUMMARY_CHANCE = 0.4


@dataclass(slots=True)
class Candidates:
    reading: QueryReading
    turns: list[history.HistoryCandidate]
    passages: list[Evidence] = field(default_factory=list)
    results: list[Looked] = field(default_factory=list)
    summaries: dict[str | None, Piece] = field(default_factory=dict)
    """By source, and under None the conversation's."""
    excluded: dict[Piece, Reason] = field(default_factory=dict)
    """These are only there to be explained."""

    def pieces(self) -> list[Piece]:
        return [
            *(piece for passage in self.passages if not passage.is_copy for piece in passage.pieces.values()),
            *(piece for looked in self.results if looked.fields for piece in looked.fields.pieces),
            *(piece for said in self.turns for piece in (*said.asked.pieces, *said.answered.pieces)),
            *self.summaries.values(),
        ]

    def unweighed(self) -> list[Piece]:
        """A stand-in for each carried passage that was too unlikely to be split into pieces."""
        return [
            Piece(passage.owner, passage.analysis.text) for passage in self.passages if not passage.pieces
        ]

    def exclude(self, owner: PieceOwner, text: str, reason: Reason) -> None:
        self.excluded[Piece(owner, text[:80])] = reason

    def offers(self, request: RankingRequest) -> list[Offer]:
        return [
            *(Offer([piece], Tier.PINNED if name else Tier.LIKELY) for name, piece in self.summaries.items()),
            *history.offers(self.turns, request, self.reading),
            *evidence.offers(self.passages, request, self.reading),
            *results.offers(self.results, request),
        ]


def collect(request: RankingRequest) -> Candidates:
    reading = read_query(request.query, request.past)
    found = Candidates(reading, history.find_turns(request, reading))
    _add_passages(found, request)
    found.passages += _echoes(request, found.turns)
    _add_results(found, request)
    _add_summaries(found, request)

    evidence.split_into_pieces(found.passages, request, reading)
    weigh_passages(found.passages, request, reading)
    best = max((passage.body.chance for passage in found.passages), default=0)
    results.weigh_results(found.results, request, reading, best)
    best = max([best, *(looked.chance for looked in found.results)])
    rows = [*(passage.features for passage in found.passages), *(looked.features for looked in found.results)]
    matched = max((row.get("words", 0) for row in rows), default=0)
    history.weigh_turns(found.turns, request, reading, best, matched)

    retrieved = [passage for passage in found.passages if not passage.result]
    link_duplicates(retrieved, fold(reading.query), request.options.whole_passages)
    for passage in retrieved:
        if passage.is_copy:
            found.exclude(passage.owner, passage.passage.text, "duplicate")
    return found


def _add_passages(found: Candidates, request: RankingRequest) -> None:
    arrival = request.past.ledger.arrival([*request.turn_sources, *request.sources])
    taken = set()
    for passage in evidence.fresh(request.sources, arrival, request.turn):
        if content_key(passage.passage) in taken:
            found.exclude(passage.owner, passage.passage.text, "duplicate")
        else:
            taken.add(content_key(passage.passage))
            found.passages.append(passage)
    if request.since < request.turn:
        found.passages += evidence.carried(request, found.reading, arrival, taken)
    for entry in {
        entry.number: entry for turn in request.past.turns[-3:] for entry, _ in turn.entries
    }.values():
        for source, turn in entry.turns.items() if entry.number in arrival.replaced else ():
            found.exclude(
                PieceOwner("carried", source, entry.passage.title, turn), entry.passage.text, "replaced"
            )


def _echoes(request: RankingRequest, turns: Sequence[history.HistoryCandidate]) -> Iterator[Evidence]:
    source = next(iter(request.wires), "")
    for turn in (said.turn for said in reversed(turns)):
        for text in take_echoes(turn.answer, request.options.echoed_tags)[1] * (turn.number >= request.since):
            yield Evidence(Passage(text=text), PieceOwner("carried", source, "", turn.number), None)


def _add_results(found: Candidates, request: RankingRequest) -> None:
    for result, reason in results.find_results(request, found.reading):
        if reason:
            found.exclude(PieceOwner("data", result.source, "", result.turn), "an earlier result", reason)
            continue
        looked = results.look_at(result, request)
        found.results.append(looked)
        if looked.prose:
            found.passages.append(looked.prose)
        if looked.is_censored:
            owner = PieceOwner("data", result.source, looked.arguments, result.turn)
            found.exclude(owner, "fields on the deny-list", "denied")


def _add_summaries(found: Candidates, request: RankingRequest) -> None:
    summary, last_turn = request.past.summary
    # A summary tells of every node's turns.
    if summary and request.window != 0 and request.node is None:
        text = shorten(summary, request.allowance // 3, request.counter)
        found.summaries[None] = Piece(PieceOwner("summary", "", "", last_turn), text, _SUMMARY_CHANCE)
    for source in request.sources:
        if text := shorten(source.summary.strip(), request.allowance // 2, request.counter):
            found.summaries[source.name] = Piece(
                PieceOwner("summary", source.name, "", request.turn), text, 1
            )
