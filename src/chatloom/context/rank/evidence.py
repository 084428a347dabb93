"""Gather the passages worth scoring, and offer them to the packer."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from chatloom.context.memory.ledger import ContentKey, Entry, LedgerResult, Numbering, content_key
from chatloom.context.pack.pieces import LIKELY_ENOUGH, Offer, Piece, PieceOwner, Tier
from chatloom.context.query.reading import PASSAGES_PER_SUBJECT, QueryReading
from chatloom.context.rank.cuttable import CuttableText
from chatloom.context.rank.request import RankingRequest
from chatloom.context.scoring import Features
from chatloom.context.sources import Passage, Source
from chatloom.context.text.analysis import LONG, Analysis, analyse
from chatloom.context.text.names import is_file_name, subject_of
from chatloom.context.text.terms import Term, content_terms, terms
from chatloom.context.tokens import rough_tokens

_FOUND_PER_QUESTION = 6
_LIKELIEST_SUBJECTS, _RECENT_SUBJECTS = 4, 3
_BEST_RANKS = 3
_WITH_REASON, _WITHOUT_REASON = LIKELY_ENOUGH, 0.12
_A_SIDE, _MOST_SIDES, _SIDES_SHARE = 0.2, 3, 0.7
_ANSWERS = 0.6
_SOME_WORDS = 0.1
_LONGEST_NOTE = 110
_NEARLY_AS_LIKELY = 0.3
_ONE_SUBJECT = 32
"""A passage with more units is a whole document, whose title does not describe each paragraph."""


@dataclass(eq=False, slots=True)
class Evidence:
    passage: Passage
    owner: PieceOwner
    number: int | None
    rank: int | None = None
    """Its position in this turn's retrieval, or None if it is carried."""
    result: LedgerResult | None = None
    """Set if the text is from a tool's result."""
    is_new: bool = False
    is_copy: bool = False
    """True if another passage has the same content."""
    is_about_user: bool = False
    """True if it is one of few passages that contain a word from the user's statements."""
    features: Features = field(default_factory=dict)
    analysis: Analysis = field(init=False)
    subject: str = field(init=False)
    cuttable: CuttableText = field(init=False)

    def __post_init__(self) -> None:
        self.analysis, self.subject = analyse(self.passage.text), subject_of(self.passage)

    @property
    def pieces(self) -> dict[int, Piece]:
        return self.cuttable.pieces

    def heading(self, citations: bool) -> str:
        title = " ".join(self.passage.title.split())[:200]
        if citations and self.number:
            return f"[{self.number}] {title}".rstrip()
        return title


def retrieved_now(sources: Sequence[Source], numbering: Numbering, turn: int) -> Iterator[Evidence]:
    for source in sources:
        for rank, passage in enumerate(source.passages):
            if number := numbering.numbers.get(content_key(passage)):
                owner = PieceOwner("evidence", source.name, passage.title, turn)
                yield Evidence(passage, owner, number, rank, is_new=True)


def carried(
    request: RankingRequest, reading: QueryReading, numbering: Numbering, taken: set[ContentKey]
) -> Iterator[Evidence]:
    """Earlier passages: the last turn's best, those of recent and likely subjects, and search hits."""
    past, source_names, since = request.past, request.source_names, request.since

    def source_of(entry: Entry) -> str | None:
        if entry.number in numbering.replaced or content_key(entry.passage) in taken:
            return None
        for name in source_names:
            if entry.turns.get(name, 0) >= since:
                return name
        return None

    entries = past.ledger.entries
    found = [entry for turn in past.turns[-1:] for entry, rank in turn.entries if rank < _BEST_RANKS]
    likeliest = sorted(reading.subjects, key=lambda subject: -reading.subjects[subject])[:_LIKELIEST_SUBJECTS]
    for subject in likeliest:
        if reading.subjects[subject] >= LIKELY_ENOUGH:
            found += past.latest_entries(subject, PASSAGES_PER_SUBJECT)
    for attribution in past.attributions[-_RECENT_SUBJECTS:]:
        found += past.latest_entries(attribution.subject, 1)
    retrieved = (passage for source in request.sources for passage in source.passages[: 2 * _BEST_RANKS])
    for subject in dict.fromkeys(map(subject_of, retrieved)):
        sections = past.latest_entries(subject, PASSAGES_PER_SUBJECT)
        found += (entry for entry in sections if rough_tokens(entry.passage.text) <= _LONGEST_NOTE)
    searches = [(asked, _FOUND_PER_QUESTION) for asked in (*reading.questions, terms(reading.listed_item))]
    for asked, limit in [*searches, (statement_terms(request), 2)]:
        positions = past.entry_index.search(asked, limit, lambda at: source_of(entries[at]) is not None)
        found += (entries[position] for position in positions)
    for entry in {entry.number: entry for entry in found if entry.turns}.values():
        if (source := source_of(entry)) is not None:
            owner = PieceOwner("carried", source, entry.passage.title, entry.turns[source])
            yield Evidence(entry.passage, owner, entry.number)


def statement_terms(request: RankingRequest) -> Sequence[Term]:
    """The terms of what the user first said of themselves: where they live, what they own."""
    past = request.past
    user_statement = " ".join(
        past.turns[number - 1].user_statement[:100] for number in past.statement_turns[:3]
    )
    return content_terms(user_statement)


def split_into_pieces(passages: Sequence[Evidence], request: RankingRequest, reading: QueryReading) -> None:
    headings: dict[tuple[str, str], Piece] = {}
    for evidence in passages:
        owner, analysis, title = evidence.owner, evidence.analysis, evidence.passage.title
        heading = Piece(owner, f"{evidence.heading(request.options.citations)}\n", is_frame=True)
        if heading.text.strip():
            heading = headings.setdefault((owner.source, heading.text), heading)
        scored = analysis.candidates(reading.questions, request.allowance // 4)
        is_untitled = not title or is_file_name(title) or len(analysis.units) > _ONE_SUBJECT
        evidence.cuttable = CuttableText(analysis, owner, scored, heading, is_untitled=is_untitled)


def offers(passages: Sequence[Evidence], request: RankingRequest, reading: QueryReading) -> Iterator[Offer]:
    _add_companions(passages)
    is_answered = any(evidence.is_new and evidence.cuttable.probability >= _ANSWERS for evidence in passages)
    rooms = {source: request.room(source) for source in {evidence.owner.source for evidence in passages}}
    yield from _sides_of_a_comparison(passages, request, reading)
    for evidence in passages:
        cuttable, is_likely = evidence.cuttable, evidence.cuttable.probability >= LIKELY_ENOUGH
        if (
            evidence.is_copy
            or not cuttable.pieces
            or not (evidence.is_new or _is_relevant(evidence, reading, is_answered))
        ):
            continue
        tier = Tier.LIKELY if is_likely else Tier.SPARE
        is_whole = _is_never_cut(evidence, request)
        pinned = [*map(cuttable.piece, pinned_units(evidence.analysis, request.options.pin_lines))]
        if pinned:
            yield cuttable.whole(Tier.PINNED) if is_whole else Offer(pinned, Tier.PINNED)
        if is_whole or (tier == Tier.SPARE and cuttable.analysis.size <= request.allowance):
            yield cuttable.whole(tier)
        else:
            yield from cuttable.offers(tier, rooms[evidence.owner.source])


def _sides_of_a_comparison(
    passages: Sequence[Evidence], request: RankingRequest, reading: QueryReading
) -> list[Offer]:
    """If the compared passages do not all fit, pin the requested figure from each, so none is crowded out."""
    if not any(term.is_attribute for term in reading.terms):
        return []
    sides: dict[str, Evidence] = {}
    for evidence in sorted(passages, key=lambda evidence: -evidence.cuttable.probability):
        as_subject = max(reading.subjects.get(evidence.subject, 0), evidence.features["named_in_full"])
        if min(as_subject, evidence.cuttable.probability) >= _A_SIDE and not (
            evidence.is_copy or evidence.result
        ):
            sides.setdefault(evidence.subject, evidence)
    compared = list(sides.values())[:_MOST_SIDES]
    size = sum(request.counter(evidence.analysis.text[:2000]) for evidence in compared) if sides else 0
    if len(compared) < 2 or size <= _SIDES_SHARE * request.allowance:
        return []
    return [
        e.cuttable.gist(Tier.PINNED) for e in compared if e.cuttable.scored and not _is_never_cut(e, request)
    ]


def _is_relevant(evidence: Evidence, reading: QueryReading, is_answered: bool) -> bool:
    """Whether a carried passage is worth sending. A low probability needs other support, or it is padding."""
    probability, features = evidence.cuttable.probability, evidence.features
    may_follow_up = reading.refers_back or not (is_answered or reading.style.has_name)
    has_reason = may_follow_up or evidence.result or features["words"] > _SOME_WORDS
    if has_reason or features["sibling_retrieved"] or evidence.is_about_user:
        return probability >= _WITH_REASON
    return probability >= _WITHOUT_REASON * (2 if reading.style.has_name else 1)


def _add_companions(passages: Sequence[Evidence]) -> None:
    """Give each passage one later section of its document, in case chunking split a rule from its exception.

    The section must be short prose, and either nearly as likely or related to the user's statements.
    """
    documents: dict[tuple[str, str], list[Evidence]] = {}
    for evidence in passages:
        if evidence.passage.title and not evidence.is_copy and not evidence.result:
            documents.setdefault((evidence.owner.source, evidence.passage.title), []).append(evidence)

    for sections in (sections for sections in documents.values() if sections[1:]):
        short = [section for section in sections if section.analysis.size <= _LONGEST_NOTE]
        notes = [note for note in short if note.cuttable.scored and not note.analysis.outline.has_records]
        notes.sort(key=lambda note: (not note.is_about_user, -note.cuttable.probability))
        for evidence in sections:
            later = (
                note
                for note in notes[:PASSAGES_PER_SUBJECT]
                if note is not evidence
                and _position(note, math.inf) > _position(evidence, 0)
                and (
                    note.is_about_user
                    or note.cuttable.probability >= _NEARLY_AS_LIKELY * evidence.cuttable.probability
                )
            )
            if note := next(later, None):
                evidence.cuttable.companions = [*map(note.cuttable.piece, note.cuttable.scored)]


def _position(evidence: Evidence, default: float) -> float:
    position = evidence.passage.metadata.get("segment_position")
    return position if isinstance(position, int) else default


def _is_never_cut(evidence: Evidence, request: RankingRequest) -> bool:
    options, passage = request.options, evidence.passage
    if options.whole_passages and len(evidence.analysis.units) <= LONG:
        return True
    if not options.never_cut:
        return False
    names = (passage.title, evidence.owner.source, passage.metadata.get("dataset_name"))
    return any(
        isinstance(name, str) and fnmatchcase(name.casefold(), pattern.casefold().replace("[", "[[]"))
        for pattern in options.never_cut
        for name in names
    )


def pinned_units(analysis: Analysis, patterns: Sequence[str]) -> list[int]:
    """The units of the lines in which a pattern is found."""
    if not patterns or not any(re.search(pattern, analysis.text, re.I | re.M) for pattern in patterns):
        return []
    lines: list[list[int]] = []
    for index, unit in enumerate(analysis.units):
        if not index or "\n" in analysis.text[analysis.units[index - 1].end : unit.start]:
            lines.append([])
        lines[-1].append(index)
    found = []
    for line in lines:
        text = analysis.text[analysis.units[line[0]].start : analysis.units[line[-1]].end]
        if any(re.search(pattern, text, re.I | re.M) for pattern in patterns):
            found += line
    return found
