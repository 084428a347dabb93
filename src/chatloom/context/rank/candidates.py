"""Collect everything that could go into one prompt, as scored pieces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from chatloom.context.duplicates import merge_duplicates
from chatloom.context.memory.ledger import Result, content, results_of
from chatloom.context.memory.past import Recall, Turn
from chatloom.context.options import Options
from chatloom.context.pack.pieces import Owner, Piece
from chatloom.context.query.intent import Reading, readings
from chatloom.context.rank import evidence, history
from chatloom.context.rank.evidence import Evidence
from chatloom.context.rank.fields import Fields
from chatloom.context.rank.scoring import score
from chatloom.context.selection import Reason
from chatloom.context.sources import Passage, Source
from chatloom.context.text.analysis import analyse
from chatloom.context.text.clean import take_echoes
from chatloom.context.text.language import COMPARES
from chatloom.context.text.records import deny_fields, matcher, read
from chatloom.context.text.terms import Term, clip, fold, holders, key_terms, terms
from chatloom.context.tokens import Counter, shorten

_CARRIED_RESULTS = 3
_LARGE_RESULT = 20_000
"""Characters. So long a result is read again only if the query gives cause."""


@dataclass(frozen=True, slots=True)
class Request:
    """The arguments of one selection."""

    query: str
    sources: Sequence[Source]
    past: Recall
    allowance: int
    options: Options
    counter: Counter
    now: float | None = None
    window: int | None = None
    node: str | None = None
    turn_sources: Sequence[Source] = ()

    @property
    def turn(self) -> int:
        return len(self.past.turns) + 1

    @property
    def wires(self) -> list[str]:
        return list(dict.fromkeys(source.name for source in self.sources))

    @property
    def since(self) -> int:
        """The first turn whose evidence is carried."""
        carry = self.options.carry
        return 1 if carry is True else max(self.turn - carry, 1)

    def age(self, result: Result) -> float | None:
        return None if self.now is None or result.at is None else max(self.now - result.at, 0)


@dataclass(eq=False, slots=True)
class Looked:
    """A tool's result: its JSON, its plain text, or both."""

    result: Result
    arguments: str
    label: str
    fields: Fields | None = None
    prose: Evidence | None = None


@dataclass(slots=True)
class Candidates:
    passages: list[Evidence] = field(default_factory=list)
    results: list[Looked] = field(default_factory=list)
    turns: list[history.Said] = field(default_factory=list)
    summaries: dict[str | None, Piece] = field(default_factory=dict)
    """By source, and under None the conversation's."""
    excluded: list[Piece] = field(default_factory=list)
    """These are only there to be explained."""

    def pieces(self) -> list[Piece]:
        return [
            *(piece for passage in self.passages for piece in passage.pieces.values()),
            *(piece for looked in self.results if looked.fields for piece in looked.fields.pieces),
            *(piece for said in self.turns for piece in said.pieces()),
            *self.summaries.values(),
            *self.excluded,
        ]

    def exclude(self, owner: Owner, text: str, reason: Reason) -> None:
        self.excluded.append(Piece(owner, text[:80], reason=reason))


def collect(request: Request, similarity: Mapping[str, float]) -> Candidates:
    past, options = request.past, request.options
    meanings = readings(request.query, past)
    # Where a query holds several questions, they are searched for one by one.
    searched = meanings[1:] if len(meanings) > 1 and not meanings[1].pull else meanings
    questions = [[*reading.terms, *terms(reading.subject)] for reading in searched]
    referred = [reading.turn for reading in meanings if reading.turn and reading.weight >= 0.2]
    if referred:
        referred.append(past.turns[-1])
    turns = history.find_turns(past, questions, request.allowance, request.window, request.node)

    found = Candidates()
    found.turns = history.as_pieces(turns, questions, request.allowance, options.echoed_tags, request.counter)
    history.favour_the_users_words(found.turns, request.query)
    _add_passages(found, request, questions, referred)
    found.passages += _echoes(request, turns)
    for result in _results(found, request, questions, referred):
        _add_result(found, request, result, meanings)
    _add_summaries(found, request)

    headings: dict[tuple[str, str], Piece] = {}
    documents = [
        evidence.as_document(passage, questions, request.allowance, options, headings)
        for passage in found.passages
    ]
    documents += (said.document for said in found.turns)
    score(documents, meanings, similarity, compares=COMPARES.search(clip(request.query)) is not None)
    passages = [passage for passage in found.passages if not passage.result]
    merge_duplicates(passages, fold(clip(request.query)), options.whole_passages)
    return found


def _add_passages(
    found: Candidates, request: Request, questions: Sequence[Sequence[Term]], referred: Sequence[Turn]
) -> None:
    arrival = request.past.ledger.arrival([*request.turn_sources, *request.sources])
    taken = set()
    for passage in evidence.fresh(request.sources, arrival, request.turn):
        if content(passage.passage) in taken:
            found.exclude(passage.owner, passage.passage.text, "duplicate")
        else:
            taken.add(content(passage.passage))
            found.passages.append(passage)
    if request.since < request.turn:
        found.passages += evidence.carried(
            request.past, questions, referred, request.wires, arrival, taken, request.since
        )
    for entry in {
        entry.number: entry for turn in request.past.turns[-3:] for entry, _ in turn.entries
    }.values():
        for source, turn in entry.turns.items() if entry.number in arrival.replaced else ():
            found.exclude(Owner("carried", source, entry.passage.title, turn), entry.passage.text, "replaced")


def _echoes(request: Request, turns: Sequence[Turn]) -> Iterator[Evidence]:
    source = next(iter(request.wires), "")
    for turn in reversed(turns):
        for text in take_echoes(turn.answer, request.options.echoed_tags)[1] * (turn.number >= request.since):
            yield Evidence(Passage(text=text), Owner("carried", source, "", turn.number), None)


def _results(
    found: Candidates, request: Request, questions: Sequence[Sequence[Term]], referred: Sequence[Turn]
) -> list[Result]:
    """The earlier results that may matter and still hold, oldest first, and then this turn's."""
    ledger, options, wires = request.past.ledger, request.options, request.wires
    new = results_of(request.sources, request.turn, request.now)
    renewed = {(result.source, result.key) for result in new}

    def usable(position: int) -> bool:
        result = ledger.results[position]
        return result.source in wires and result.turn >= request.since and ledger.is_latest(result)

    recent = [at for at in reversed(range(len(ledger.results))[-50:]) if usable(at)]
    numbers = {turn.number for turn in referred}
    positions = {*recent[:_CARRIED_RESULTS], *[at for at in recent if ledger.results[at].turn in numbers][:8]}
    for asked in questions:
        positions.update(request.past.result_index.search(asked, _CARRIED_RESULTS, usable))
    old = []
    for result in (ledger.results[position] for position in sorted(positions)):
        owner = Owner("data", result.source, "", result.turn)
        if (result.source, result.key) in renewed:
            found.exclude(owner, "an earlier result", "replaced")
        elif (
            request.turn - result.turn > options.result_turns
            or (request.age(result) or 0) > options.result_seconds
        ):
            found.exclude(owner, "an earlier result", "expired")
        elif len(result.text) < _LARGE_RESULT or result.turn in numbers or _mentions(result, questions):
            old.append(result)
    return old + new


def _mentions(result: Result, questions: Sequence[Sequence[Term]]) -> bool:
    folded = [fold(result.arguments), analyse(result.text, verbatim=True).whole]
    return any(holders(term, folded) for asked in questions for term in asked)


def _add_result(found: Candidates, request: Request, result: Result, meanings: Sequence[Reading]) -> None:
    options = request.options
    is_new = result.turn == request.turn
    arguments = deny_fields(result.arguments, options.deny_fields)
    owner = Owner("data", result.source, arguments, result.turn)
    allowed = deny_fields(result.text, options.deny_fields)
    if allowed is not result.text:
        found.exclude(owner, "fields on the deny-list", "denied")
    looked = Looked(result, arguments, "" if is_new else _label(request, result, arguments))
    found.results.append(looked)
    value, prose = read(allowed)
    if prose:
        # Words around JSON are mostly the tool's patter, so they have no rank to speak for them.
        rank = 0 if is_new and value is None else None
        looked.prose = Evidence(Passage(title=looked.label, text=prose), owner, None, rank, result, is_new)
        found.passages.append(looked.prose)
    if value is not None:
        query = request.query.casefold()
        ruled = [
            name for word, names in options.field_rules.items() if word.casefold() in query for name in names
        ]
        interest = sum(
            reading.weight for reading in meanings if reading.turn and reading.turn.number == result.turn
        )
        asked = {
            term.needles: term._replace(weight=term.weight * reading.pull / 2)
            for reading in meanings
            if reading.pull >= 0.2
            for term in terms(reading.subject)
        }
        asked |= {term.needles: term for term in (*meanings[0].terms, *key_terms(request.query))}
        looked.fields = Fields(value, looked.label, owner, is_new)
        looked.fields.score(
            list(asked.values()), 0.4 if is_new else interest / 2, matcher((*options.allow_fields, *ruled))
        )


def _label(request: Request, result: Result, arguments: str) -> str:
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


def _add_summaries(found: Candidates, request: Request) -> None:
    summary, last_turn = request.past.summary
    # A summary tells of every node's turns.
    if summary and request.window != 0 and request.node is None:
        text = shorten(summary, request.allowance // 3, request.counter)
        found.summaries[None] = Piece(Owner("summary", "", "", last_turn), text, 0.4, relevant=True)
    for source in request.sources:
        if text := shorten(source.summary.strip(), request.allowance // 2, request.counter):
            found.summaries[source.name] = Piece(
                Owner("summary", source.name, "", request.turn), text, pinned=True
            )
