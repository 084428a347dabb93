"""Gather the tools' results that still hold, and weigh them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from chatloom.context.chances import Features, chances
from chatloom.context.memory.ledger import LedgerResult, emptied, results_of
from chatloom.context.pack.pieces import LIKELY_ENOUGH, Offer, PieceOwner
from chatloom.context.query.reading import QueryReading
from chatloom.context.rank.evidence import Evidence
from chatloom.context.rank.fields import JsonFields
from chatloom.context.rank.request import RankingRequest
from chatloom.context.rank.sampling import room_for
from chatloom.context.selection import Reason
from chatloom.context.sources import Passage
from chatloom.context.text.analysis import analyse
from chatloom.context.text.records import deny_fields, matcher, read_record
from chatloom.context.text.signature import search, titled
from chatloom.context.text.terms import Term, key_terms, terms
from chatloom.context.tokens import shorten

_JUST_LOOKED_UP = 0.1
"""The least chance of a result of this turn, whose keys may share no word with the query."""
_CARRIED_RESULTS = 3
_LARGE_RESULT = 20_000
"""Characters. So long a result is read again only if the query gives cause."""
RECENT_RESULT = 3
"""For so many turns the latest result bears on any query."""


@dataclass(eq=False, slots=True)
class Looked:
    """A tool's result: its JSON, its plain text, or both."""

    result: LedgerResult
    arguments: str
    label: str
    fields: JsonFields | None = None
    prose: Evidence | None = None
    is_censored: bool = False
    chance: float = 0
    features: Features = field(default_factory=dict)


def find_results(
    request: RankingRequest, reading: QueryReading
) -> Iterator[tuple[LedgerResult, Reason | None]]:
    """The earlier results that may matter, oldest first, and then this turn's. Some no longer hold."""
    ledger, options, wires = request.past.ledger, request.options, request.wires
    new = results_of(request.sources, request.turn, request.now)
    renewed = {(result.source, result.key) for result in new} | emptied(request.sources)

    def usable(position: int) -> bool:
        result = ledger.results[position]
        return result.source in wires and result.turn >= request.since and ledger.is_latest(result)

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


def look_at(result: LedgerResult, request: RankingRequest, reading: QueryReading) -> Looked:
    denied, is_new = request.options.deny_fields, result.turn == request.turn
    arguments, allowed = deny_fields(result.arguments, denied), deny_fields(result.text, denied)
    owner = PieceOwner("data", result.source, arguments, result.turn)
    looked = Looked(result, arguments, "" if is_new else _label(request, result, arguments))
    looked.is_censored = allowed is not result.text
    value, prose = read_record(allowed)
    if prose:
        # Words around JSON are mostly the tool's patter, so they have no rank to speak for them.
        rank = 0 if is_new and value is None else None
        looked.prose = Evidence(Passage(title=looked.label, text=prose), owner, None, rank, result, is_new)
    if value is not None:
        room = room_for(request.allowance)
        asked = _field_terms(request, reading)
        looked.fields = JsonFields(value, looked.label, owner, asked, room if len(allowed) > room else None)
    return looked


def _field_terms(request: RankingRequest, reading: QueryReading) -> list[Term]:
    wording, past = reading.wording, request.past
    # "And its colour?" is asked of the record that the last question found.
    asked = {
        term.needles: term._replace(weight=term.weight * wording.brevity / 2)
        for term in (terms(past.turns[-1].query) if past.turns else ())
        if not term.is_attribute
    }
    asked |= {
        term.needles: term for term in (*terms(reading.item), *reading.terms, *key_terms(reading.query))
    }
    return list(asked.values())


def _label(request: RankingRequest, result: LedgerResult, arguments: str) -> str:
    """What a carried result answered, and how long ago."""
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
    results: Sequence[Looked], request: RankingRequest, reading: QueryReading, evidence: float
) -> None:
    """`evidence` is the chance of the likeliest passage."""
    wording, past = reading.wording, request.past
    records = [(looked, looked.fields) for looked in results if looked.fields]
    for looked, fields in records:
        match = fields.match()
        looked.features = {
            "bias": 1,
            "words": match.coverage,
            "key_named": min(match.named, 2),
            "value_quoted": min(match.quoted, 2),
            "about_the_user": wording.about_the_user,
            "evidence": evidence,
            "any_evidence": evidence > 0,
            "reworks": wording.reworks * bool(past.turns),
        }
    likely = chances("result", [looked.features for looked, _ in records])
    for (looked, fields), chance in zip(records, likely, strict=True):
        chance = max(chance, _JUST_LOOKED_UP * (looked.result.turn == request.turn))
        is_recent = looked is records[-1][0] and request.turn - looked.result.turn <= RECENT_RESULT
        # The examples hold too few carried results to fit how they fade.
        looked.chance = max(chance / (1 + request.turn - looked.result.turn), LIKELY_ENOUGH * is_recent)
        fields.weigh(looked.chance)


def offers(results: Sequence[Looked], request: RankingRequest) -> Iterator[Offer]:
    options, query = request.options, request.query.casefold()
    ruled = [
        name for word, names in options.field_rules.items() if word.casefold() in query for name in names
    ]
    for looked in results:
        is_new = looked.result.turn == request.turn
        if looked.fields and (is_new or looked.chance >= LIKELY_ENOUGH):
            yield from looked.fields.offers(matcher((*options.allow_fields, *ruled)), is_new=is_new)
