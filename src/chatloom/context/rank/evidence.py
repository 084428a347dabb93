"""Gather the passages worth scoring, as pieces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from chatloom.context.memory.ledger import Arrival, Content, Entry, Result, content
from chatloom.context.memory.past import Recall, Turn, is_file_name, names_title
from chatloom.context.options import Options
from chatloom.context.pack.pieces import Owner, Piece
from chatloom.context.rank.scoring import Document, Row
from chatloom.context.sources import Passage, Source
from chatloom.context.text.analysis import LONG, Analysis, analyse
from chatloom.context.text.terms import Term

_CARRIED_PER_QUESTION = 6
_CARRIED_PRIOR = 0.6
_RANK_DECAY = 0.25
_LENGTH_DECAY = 0.5
_LEAD = (2, 1.4)
"""A passage says what matters most in its first sentences."""
_INTRODUCES = 1.5
"""And more so if it opens by naming its title, since it then starts a document."""
_ONE_SUBJECT = 32
"""Beyond so many units, a passage is a document, whose title does not say what each paragraph is about."""
_SENTENCE = 120  # bytes
_MOST_COMPANIONS = 16


@dataclass(eq=False, slots=True)
class Evidence:
    passage: Passage
    owner: Owner
    number: int | None
    rank: int | None = None
    """Its place in this turn's retrieval. A carried passage has none."""
    result: Result | None = None
    """Set if the text is from a tool's result."""
    is_new: bool = False
    pieces: dict[int, Piece] = field(default_factory=dict)
    """By unit. For a long text, only some units are pieces."""
    analysis: Analysis = field(init=False)

    def __post_init__(self) -> None:
        self.analysis = analyse(self.passage.text)

    def heading(self, citations: bool) -> str:
        title = " ".join(self.passage.title.split())[:200]
        if citations and self.number:
            return f"[{self.number}] {title}".rstrip()
        return title


def fresh(sources: Sequence[Source], arrival: Arrival, turn: int) -> Iterator[Evidence]:
    for source in sources:
        for rank, passage in enumerate(source.passages):
            if number := arrival.numbers.get(content(passage)):
                owner = Owner("evidence", source.name, passage.title, turn)
                yield Evidence(passage, owner, number, rank, is_new=True)


def carried(
    past: Recall,
    questions: Sequence[Sequence[Term]],
    turns: Sequence[Turn],
    wires: Sequence[str],
    arrival: Arrival,
    taken: set[Content],
    since: int,
) -> Iterator[Evidence]:
    """Earlier passages that the questions find, and those of the turns that the query may refer to."""

    def wire(entry: Entry) -> str | None:
        if entry.number in arrival.replaced or content(entry.passage) in taken:
            return None
        return next((name for name in wires if entry.turns.get(name, 0) >= since), None)

    entries = past.ledger.entries
    found = [entry for turn in turns for entry, rank in turn.entries if rank < 10]
    for terms in questions:
        positions = past.entry_index.search(
            terms, _CARRIED_PER_QUESTION, lambda at: wire(entries[at]) is not None
        )
        found += (entries[position] for position in positions)
    for entry in {entry.number: entry for entry in found if entry.turns}.values():
        if (source := wire(entry)) is not None:
            owner = Owner("carried", source, entry.passage.title, entry.turns[source])
            yield Evidence(entry.passage, owner, entry.number)


def as_document(
    evidence: Evidence,
    questions: Sequence[Sequence[Term]],
    allowance: int,
    options: Options,
    headings: dict[tuple[str, str], Piece],
) -> Document:
    """Make a passage's pieces. `headings` holds the titles that passages share."""
    analysis, units, owner = evidence.analysis, evidence.analysis.units, evidence.owner
    title = evidence.heading(options.citations)
    heading = Piece(owner, f"{title}\n", is_frame=True)
    if title:
        heading = headings.setdefault((owner.source, title), heading)
    # Without a title that names it, a passage's subject is in its paragraphs' first sentences.
    is_nameless = (
        not evidence.passage.title or is_file_name(evidence.passage.title) or len(units) > _ONE_SUBJECT
    )
    positions = analysis.candidates(questions, allowance // 4)
    pieces = evidence.pieces
    for index in positions:
        text = analysis.unit_text(index)
        spaced = f" {text}" if units[index].kind == "sentence" and text[0].isascii() else text
        pieces[index] = Piece(owner, spaced, expected=evidence.is_new)
    rows = []
    for order, (index, piece) in enumerate(pieces.items()):
        unit = units[index]
        needs = unit.needs
        if (
            is_nameless
            and not needs
            and unit.kind == "sentence"
            and index != unit.group
            and unit.group in pieces
        ):
            needs = (unit.group,)
        piece.needs = [heading, *(pieces[need] for need in needs)]
        prior = 0.1 if unit.kind == "heading" else _spread(order, len(pieces))
        prior *= (
            len(piece.text.encode(errors="replace")) / _SENTENCE
        ) ** 0.3  # a longer one is likelier to hold the answer
        if not index and names_title(analysis.folded(0), evidence.passage.title):
            prior *= _INTRODUCES
        rows.append(Row(piece, analysis.folded(index), index, needs, prior))
    _add_companions(pieces, analysis)
    if options.whole_passages and len(units) <= LONG:
        heading = Piece(owner, "", needs=list(pieces.values()), is_frame=True)
        for piece in pieces.values():
            piece.needs.append(heading)
    turn = evidence.result.turn if evidence.result else 0
    prior = _CARRIED_PRIOR if evidence.rank is None else (1 + evidence.rank) ** -_RANK_DECAY
    prior /= max(len(rows) / 8, 1) ** _LENGTH_DECAY
    return Document(rows, evidence.passage.title, prior, evidence.rank, content(evidence.passage), turn)


def _spread(order: int, count: int) -> float:
    """Favours the start, then the middle, then the quarters: with no term to go by, coverage is even."""
    if order < len(_LEAD):
        return _LEAD[order]
    return 1 + 0.3 * (order & -order).bit_length() / count.bit_length()


def _add_companions(pieces: Mapping[int, Piece], analysis: Analysis) -> None:
    """A list comes whole if it can, also for its lead-in, and a passage with its pictures."""
    units = analysis.units
    for (kind, group), indices in groupby(pieces, lambda index: (units[index].kind, units[index].group)):
        members = [pieces[index] for index in indices]
        lead = [
            pieces[need] for need in units[group].needs if need in pieces and units[need].kind != "heading"
        ]
        if kind == "step" and len(members) <= _MOST_COMPANIONS:
            for piece in members:
                piece.wants += members
        if kind in ("step", "item", "code") or (kind == "sentence" and group - 1 in units[group].needs[:1]):
            for piece in lead:
                piece.wants += members[:_MOST_COMPANIONS]
    media = [index for index in pieces if units[index].kind == "media"]
    for index, piece in pieces.items():
        near = media if len(media) <= 2 and len(units) <= LONG else (index + 1, index + 2)
        piece.wants += (pieces[at] for at in near if at in pieces and units[at].kind == "media")
