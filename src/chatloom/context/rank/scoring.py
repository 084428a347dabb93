"""Value each sentence of evidence and each turn of history, under every reading of the query."""

import math
import operator
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

from chatloom.context.memory.ledger import Content
from chatloom.context.memory.past import Turn, is_file_name, names_title
from chatloom.context.pack.pieces import Piece
from chatloom.context.query.intent import Reading
from chatloom.context.text.terms import Term, fold, holders, terms

# What a term counts for in a row's surroundings, against 1 in the row itself.
_IN_TITLE = 0.95
_IN_NEED = 0.75
_IN_DOCUMENT = 0.08
_NEARBY = ((2, 0.3), (-1, 0.4), (1, 0.5))
"""By how many rows later."""
_UNSEEN_ROWS = 8

_NAMED = 6
"""How much likelier a passage is when a question spells out its title."""
_SHARPNESS = 7.0
_SEMANTIC = 0.4
_FRESH = 0.25
"""The weight of the reading that only this turn's evidence competes in."""
_RETRIEVER = 0.03
"""And of the one that trusts the retriever's order alone, since it may have matched by meaning."""
_BY_MEANING = 0.3
"""What that gains when no word matches, unless the query is a follow-up, which gave it little to go by."""
_IN_WORDS = 0.2
"""How much of being about an earlier subject lies in sharing its question's words."""
_LEFTOVER = 0.2
_FIGURE = 3
_DIGIT = re.compile(r"\d")
_RELEVANT = 0.002
_MATCHED = 0.2
_WELL_MATCHED = 0.55
_FULLY_MATCHED = 0.95


@dataclass(eq=False, slots=True)
class Row:
    piece: Piece
    folded: str
    position: int
    needs: Sequence[int] = ()
    """Positions in the same document."""
    prior: float = 1


@dataclass(eq=False, slots=True)
class Document:
    """A passage or a turn: rows that lend one another their terms."""

    rows: list[Row]
    title: str = ""
    prior: float = 1
    rank: int | None = None
    """Its place in this turn's retrieval, if it has one."""
    content: Content | None = None
    turn: int = 0
    """Set for history and tools' results, which are about whatever their turn was."""
    neighbours: list[tuple["Document", float]] = field(default_factory=list)
    """Other documents in which its terms count, and for how much."""


class _Match(NamedTuple):
    rarity: float
    by_document: dict[int, float]
    """What a term counts for in all of a document's rows."""
    by_row: dict[int, float]
    """And what more in some."""


_fold_title = lru_cache(maxsize=4096)(fold)


class _Matches:
    """Where each term counts, worked out once for all readings."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.documents = documents
        self.rows = [row for document in documents for row in document.rows]
        self.owners = [number for number, document in enumerate(documents) for _ in document.rows]
        self._numbers = {document: number for number, document in enumerate(documents)}
        self._folded = [row.folded for row in self.rows]
        self._texts = [row.piece.text for row in self.rows]
        self._titles = [_fold_title(document.title[:200]) for document in documents]
        self._everything = "\n".join(self._folded + self._titles)
        self._found: dict[tuple[str, ...], _Match] = {}
        self._needed_by: dict[int, list[int]] = {}
        self._places: list[tuple[int, int]] = []
        for number, document in enumerate(documents):
            self._places += [(number, row.position) for row in document.rows]
        self._at = {place: index for index, place in enumerate(self._places)}
        for index, row in enumerate(self.rows):
            for need in row.needs:
                self._needed_by.setdefault(self._at[self.owners[index], need], []).append(index)

    def find(self, term: Term) -> _Match:
        if term.needles not in self._found:
            self._found[term.needles] = self._match(term)
        return self._found[term.needles]

    def _match(self, term: Term) -> _Match:
        if not term.is_attribute and term.needles[0] not in self._everything:
            return _Match(1, {}, {})
        owners = self.owners
        hits = holders(term, self._folded, self._texts)
        titled = holders(term, self._titles)
        if not hits and not titled:
            return _Match(1, {}, {})
        by_document = dict.fromkeys([owners[hit] for hit in hits], _IN_DOCUMENT)
        # A name carries over to the next turn. A price or a date is only of use where it stands.
        for number in () if term.is_attribute else list(by_document):
            for neighbour, share in self.documents[number].neighbours:
                other = self._numbers[neighbour]
                by_document[other] = max(by_document.get(other, 0), share)
        by_document.update(dict.fromkeys(titled, _IN_TITLE))
        by_row: dict[int, float] = {}  # filled from the least share up
        lenders = [self._places[hit] for hit in hits if by_document[owners[hit]] < _IN_TITLE]
        for step, share in _NEARBY:
            for owner, position in lenders:
                if (near := self._at.get((owner, position + step))) is not None:
                    by_row[near] = share
        by_row.update([(index, _IN_NEED) for hit in hits for index in self._needed_by.get(hit, ())])
        by_row.update(dict.fromkeys(hits, 1.0))
        rarity = math.log(1 + (len(owners) + _UNSEEN_ROWS) / (len(hits) + 1))
        extras = {index: share - by_document[owners[index]] for index, share in by_row.items()}
        return _Match(rarity, by_document, {index: extra for index, extra in extras.items() if extra > 0})

    def scores(self, asked: Sequence[Term]) -> list[float]:
        """For each row, the share of the terms' weight that it holds."""
        shared = [0.0] * len(self.documents)
        own = [0.0] * len(self.rows)
        total = 0.0
        for term in asked:
            rarity, by_document, by_row = self.find(term)
            weight = term.weight * rarity
            total += weight
            for number, share in by_document.items():
                shared[number] += weight * share
            for index, share in by_row.items():
                own[index] += weight * share
        sums = [extra + shared[owner] for extra, owner in zip(own, self.owners, strict=True)]
        # A wordy query has terms that nothing holds, so its best row is measured half against itself.
        scale = (total + max(sums)) / 2 or 1
        return [score / scale for score in sums]

    def favour_named(self, question: str, priors: Sequence[float]) -> list[float]:
        folded = fold(question)
        factors = [_NAMED if names_title(folded, document.title) else 1 for document in self.documents]
        return [prior * factors[owner] for prior, owner in zip(priors, self.owners, strict=True)]

    def leftover(self, asked: Sequence[Term], index: int) -> list[Term]:
        """The terms, with less weight on those that a row holds. Attributes are asked of every side."""
        weighed = []
        for term in asked:
            _, by_document, by_row = self.find(term)
            held = by_row.get(index, 0) + by_document.get(self.owners[index], 0) > 0.6
            weighed.append(
                term._replace(weight=term.weight * 0.25) if held and not term.is_attribute else term
            )
        return weighed


def _about(turn: Turn | None, documents: Sequence[Document]) -> list[float]:
    """How far each document belongs to the subject that a turn brought up."""
    if not turn:
        return [0.0] * len(documents)
    title = None if is_file_name(turn.title) else turn.title or None
    return [
        max(
            turn.focus.get(document.content, 0) if document.content else 0,
            0.9 * (document.title == title),
            0.8 * (document.turn == turn.number),
        )
        for document in documents
    ]


def _semantic(rows: Sequence[Row], similarity: Mapping[str, float], weight: float) -> list[float]:
    """A bonus for rows that are nearer the query than most. Models differ in scale, so it is relative."""
    known = [similarity.get(row.piece.text.strip(), math.nan) for row in rows]
    numbers = [number for number in known if math.isfinite(number)]
    middle = statistics.median_low(numbers or [0])
    spread = max(max(numbers, default=0) - middle, 0.1)
    return [weight * (number - middle) / spread if middle < number < math.inf else 0 for number in known]


class _Shares:
    """Each row's value, as readings add to it."""

    def __init__(self, priors: Sequence[float], bonuses: Sequence[float]) -> None:
        self.priors, self._bonuses = priors, bonuses
        self.values = [0.0] * len(priors)
        self.best_scores = [0.0] * len(priors)

    def add(self, scores: Sequence[float], weight: float, priors: Sequence[float] = ()) -> int:
        """Spread a weight over the rows, most of it on those that score best. Returns the likeliest."""
        totals = list(map(operator.add, scores, self._bonuses))
        odds = [
            p * math.exp(_SHARPNESS * total) for p, total in zip(priors or self.priors, totals, strict=True)
        ]
        scale = weight / (sum(odds) or 1)
        self.values = [value + chance * scale for value, chance in zip(self.values, odds, strict=True)]
        self.best_scores = [a if a > b else b for a, b in zip(self.best_scores, totals, strict=True)]
        return odds.index(max(odds))


def score(
    documents: Sequence[Document],
    readings: Sequence[Reading],
    similarity: Mapping[str, float],
    compares: bool,
) -> None:
    """Give the documents' pieces their values, and mark those that bear on the query."""
    matches = _Matches(documents)
    rows, owners = matches.rows, [documents[owner] for owner in matches.owners]
    if not rows:
        return
    priors = [row.prior * owner.prior for row, owner in zip(rows, owners, strict=True)]
    plain, *others = readings
    priors = matches.favour_named(plain.text, priors)
    scores = matches.scores(plain.terms)
    # Shared words are the surer sign, so meaning counts for most where there are few.
    semantic_weight = _SEMANTIC * (1 - 0.8 * max(scores))
    shares = _Shares(
        priors, _semantic(rows, similarity, semantic_weight) if similarity else [0.0] * len(rows)
    )
    best = shares.add(scores, plain.weight)
    # What the best row leaves unanswered gets its turn: the other side, the other question.
    asked = plain.terms
    is_split = any(not reading.pull or (compares and reading.weight > plain.weight) for reading in others)
    for _ in range(0 if is_split else 3 if compares else 1):
        asked = matches.leftover(asked, best)
        best = shares.add(matches.scores(asked), plain.weight * (0.8 if compares else _LEFTOVER))
    facts = priors
    if compares:  # things are compared by their figures, under any name
        facts = [
            p * (_FIGURE if _DIGIT.search(row.folded) else 1) for p, row in zip(priors, rows, strict=True)
        ]
    fresh = [prior * (owner.rank is not None) for prior, owner in zip(priors, owners, strict=True)]
    matched = max(compress(scores, fresh), default=0)
    for reading in others:
        # A query that only might be a follow-up is none, if this turn's retrieval holds all its words.
        if reading.turn and reading.weight < 0.5 and matched > _FULLY_MATCHED:
            continue
        own = facts if reading.turn else matches.favour_named(reading.text, priors)
        shares.add(_with_subject(reading, matches), reading.weight, own)

    if any(fresh):
        shares.add(scores, _FRESH * (0.2 + matched), fresh)
        ranked = [prior / (1 + (owner.rank or 0)) ** 2 for prior, owner in zip(fresh, owners, strict=True)]
        leaning = min(max((reading.weight for reading in others if reading.pull), default=0), 1)
        trust = _RETRIEVER + _BY_MEANING * (1 - max(scores)) ** 2 * (1 - leaning)
        shares.add([0.0] * len(rows), trust, ranked)

    floor = _RELEVANT * max(shares.values)
    judged = list(zip(rows, owners, shares.values, shares.best_scores, strict=True))
    # The answer may be in other words anywhere in a passage that the query is clearly about.
    central = {owner for _, owner, value, top in judged if top >= _WELL_MATCHED and value >= 25 * floor}
    for row, owner, value, top in judged:
        row.piece.value += value
        row.piece.relevant |= (owner in central and owner.content is not None) or (
            value >= floor and (top >= _MATCHED or owner.rank is not None)
        )


def _with_subject(reading: Reading, matches: _Matches) -> list[float]:
    scores = matches.scores(reading.terms)
    if not reading.pull:
        return scores
    about = _about(reading.turn, matches.documents)
    in_words = _IN_WORDS if reading.turn else 1
    return [
        own + reading.pull * (in_words * named + (1 - in_words) * about[owner])
        for own, named, owner in zip(
            scores, matches.scores(terms(reading.subject)), matches.owners, strict=True
        )
    ]
