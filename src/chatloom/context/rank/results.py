"""Gather the tool results that are still valid, and weigh them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from chatloom.context.memory.ledger import LedgerResult, empty_results, results_of
from chatloom.context.pack.pieces import LIKELY_ENOUGH, Offer, PieceOwner
from chatloom.context.query.reading import QueryReading
from chatloom.context.rank.evidence import Evidence
from chatloom.context.rank.fields import JsonFields
from chatloom.context.rank.request import RankingRequest
from chatloom.context.rank.sampling import room_for
from chatloom.context.scoring import Features, probabilities
from chatloom.context.selection import Reason
from chatloom.context.sources import Passage
from chatloom.context.text.analysis import analyse
from chatloom.context.text.records import deny_fields, read_record
from chatloom.context.text.signature import search, titled
from chatloom.context.text.terms import Term, key_terms, terms
from chatloom.context.tokens import shorten

_JUST_LOOKED_UP = 0.1
"""The minimum probability of this turn's results, whose keys may share no word with the query."""
_CARRIED_RESULTS = 3
_LARGE_RESULT = 20_000
"""Characters. A longer result from before the last turn is read only if it contains a query term."""
RECENT_RESULT = 3
"""For this many turns, the latest result counts as relevant to any query."""


@dataclass(eq=False, slots=True)
class ResultCandidate:
    """A tool's result: its JSON, its plain text, or both."""

    result: LedgerResult
    arguments: str
    label: str
    fields: JsonFields | None = None
    prose: Evidence | None = None
    had_denied_fields: bool = False
    probability: float = 0
    features: Features = field(default_factory=dict)


def find_results(
    request: RankingRequest, reading: QueryReading
) -> Iterator[tuple[LedgerResult, Reason | None]]:
    """Earlier results that may matter, oldest first, then this turn's. An invalid one comes with a reason."""
    ledger, options, source_names = request.past.ledger, request.options, request.source_names
    new = results_of(request.sources, request.turn, request.now)
    renewed = {(result.source, result.key) for result in new} | empty_results(request.sources)

    def usable(position: int) -> bool:
        result = ledger.results[position]
        return result.source in source_names and result.turn >= request.since and ledger.is_latest(result)

    recent = [at for at in reversed(range(len(ledger.results))[-50:]) if usable(at)]
    last_turn = [at for at in recent if ledger.results[at].turn == request.turn - 1]
    positions = {*recent[:_CARRIED_RESULTS], *last_turn[:8]}
    for asked in reading.questions:
        positions.update(request.past.result_index.search(asked, _CARRIED_RESULTS, usable))
    for position in sorted(positions):
        result = ledger.results[position]
        if (result.source, result.key) in renewed:
            yield result, "replaced"
        elif (
            request.turn - result.turn > options.result_turns
            or (request.age(result) or 0) > options.result_seconds
        ):
            yield result, "expired"
        elif len(result.text) < _LARGE_RESULT or position in last_turn or _mentions(result, reading):
            yield result, None
    yield from ((result, None) for result in new)


def _mentions(result: LedgerResult, reading: QueryReading) -> bool:
    texts = [titled(result.arguments, analyse(result.text, verbatim=True).searchable)]
    return any(search(term, texts) for term in reading.terms)


def read_result(result: LedgerResult, request: RankingRequest, reading: QueryReading) -> ResultCandidate:
    denied, is_new = request.options.deny_fields, result.turn == request.turn
    arguments, allowed = deny_fields(result.arguments, denied), deny_fields(result.text, denied)
    owner = PieceOwner("data", result.source, arguments, result.turn)
    candidate = ResultCandidate(result, arguments, "" if is_new else _label(request, result, arguments))
    candidate.had_denied_fields = allowed is not result.text
    value, prose = read_record(allowed)
    if prose:
        # Text around JSON is mostly boilerplate, so it gets no retrieval rank.
        rank = 0 if is_new and value is None else None
        candidate.prose = Evidence(
            Passage(title=candidate.label, text=prose), owner, None, rank, result, is_new
        )
    if value is not None:
        room = room_for(request.allowance)
        asked = _field_terms(request, reading)
        candidate.fields = JsonFields(
            value,
            candidate.label,
            owner,
            asked,
            _pinned_fields(request),
            room if len(allowed) > room else None,
        )
    return candidate


def _field_terms(request: RankingRequest, reading: QueryReading) -> list[Term]:
    style, past = reading.style, request.past
    # "And its colour?" is asked of the record that the last question found.
    asked = {
        term.needles: term._replace(weight=term.weight * style.brevity / 2)
        for term in (terms(past.turns[-1].query) if past.turns else ())
        if not term.is_attribute
    }
    asked |= {
        term.needles: term
        for term in (*terms(reading.listed_item), *reading.terms, *key_terms(reading.query))
    }
    return list(asked.values())


def _label(request: RankingRequest, result: LedgerResult, arguments: str) -> str:
    """The arguments and the age of a carried result."""
    age = request.age(result)
    if age is None:
        count, unit = request.turn - result.turn, "turn"
    else:
        size, unit = next(
            (s, u)
            for s, u in ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
            if age >= s or s == 1
        )
        count = int(age // size)
    asked = shorten(" ".join(arguments.split()), 120, len)
    return f"({asked}{', ' * bool(asked)}{count} {unit}{'s' * (count != 1)} ago)"


def weigh_results(
    results: Sequence[ResultCandidate], request: RankingRequest, reading: QueryReading, best_passage: float
) -> None:
    """`best_passage` is the probability of the likeliest passage."""
    style, past = reading.style, request.past
    records = [(candidate, candidate.fields) for candidate in results if candidate.fields]
    for candidate, fields in records:
        match = fields.match()
        candidate.features = {
            "bias": 1,
            "words": match.coverage,
            "key_named": min(match.named, 2),
            "value_quoted": min(match.quoted, 2),
            "about_the_user": style.about_the_user,
            "evidence": best_passage,
            "any_evidence": best_passage > 0,
            "reworks": style.reworks * bool(past.turns),
        }
    likely = probabilities("result", [candidate.features for candidate, _ in records])
    for (candidate, fields), probability in zip(records, likely, strict=True):
        probability = max(probability, _JUST_LOOKED_UP * (candidate.result.turn == request.turn))
        is_recent = candidate is records[-1][0] and request.turn - candidate.result.turn <= RECENT_RESULT
        # Set by hand: the examples have too few carried results to fit how relevance decays.
        candidate.probability = max(
            probability / (1 + request.turn - candidate.result.turn), LIKELY_ENOUGH * is_recent
        )
        fields.weigh(candidate.probability)


def _pinned_fields(request: RankingRequest) -> tuple[str, ...]:
    options, query = request.options, request.query.casefold()
    ruled = [
        name for word, names in options.field_rules.items() if word.casefold() in query for name in names
    ]
    return (*options.allow_fields, *ruled)


def offers(results: Sequence[ResultCandidate], request: RankingRequest) -> Iterator[Offer]:
    for candidate in results:
        is_new = candidate.result.turn == request.turn
        if candidate.fields and (is_new or candidate.probability >= LIKELY_ENOUGH):
            yield from candidate.fields.offers(is_new=is_new)
