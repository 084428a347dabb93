"""Features of sentences, rows and items: if a text is needed, which part of it is?"""

import math
import statistics
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from chatloom.context.memory.past import MemoryIndex
from chatloom.context.query.reading import QueryReading
from chatloom.context.rank.cuttable import CuttableText
from chatloom.context.rank.matching import Matches, relative, term_shares
from chatloom.context.scoring import Features, shares
from chatloom.context.text.signature import mask_of
from chatloom.context.text.terms import Term, terms

_BY_MEANING = 4.0
"""Log-odds added to the semantic scorer's best text when no word matches. Set by hand."""
_ANYWHERE = 0.1
"""The share of a text's value that is spread evenly, since the answer may use other words."""
_EVEN_COVERAGE = 0.3


class _TermHits(NamedTuple):
    share: float
    """Of the weight of all the question's terms."""
    attribute_share: float
    """Of the weight of the attributes that the question asks for. 0 for any other term."""
    units: list[Sequence[int]]
    """By text, the positions of the scored units that hold the term."""
    titles: set[int]
    """The texts whose title holds the term."""


class UnitScorer:
    """The scored units of several texts, matched together so that a term's rarity is measured across them."""

    def __init__(
        self,
        cuttables: Sequence[CuttableText],
        titles: Matches | None,
        reading: QueryReading,
        past: MemoryIndex,
        similarity: Mapping[str, float],
    ) -> None:
        """A term in a text's title counts in all of its units."""
        self._cuttables, self._titles, self._reading = cuttables, titles, reading
        self._last_query = past.turns[-1].query if past.turns else ""
        self._searches = [cuttable.analysis.search_in(cuttable.scored) for cuttable in cuttables]
        self._unit_count = sum([len(cuttable.scored) for cuttable in cuttables])
        self._hits: dict[str, list[_TermHits]] = {}
        self.meaning: list[list[float]] = []
        """By text, each unit's bonus from the semantic scorer. Empty without a scorer."""
        if similarity:
            texts = [text for search in self._searches for text in search.texts]
            bonuses = iter(meaning_bonuses(texts, similarity, max(self.best_words(reading.query))))
            self.meaning = [[next(bonuses) for _ in cuttable.scored] for cuttable in cuttables]

    def _find(self, question: str) -> list[_TermHits]:
        if question not in self._hits:
            asked = terms(question)
            found = [*map(self._find_term, asked)]
            counts = [sum(map(len, units)) for units in found]
            weighed = zip(asked, term_shares(asked, counts, self._unit_count), found, strict=True)
            present = [hit for hit, count in zip(weighed, counts, strict=True) if count]
            of_attributes = sum(share for term, share, _ in present if term.is_attribute)
            self._hits[question] = [
                _TermHits(share, share / of_attributes, units, set())
                if term.is_attribute
                else _TermHits(share, 0, units, set(self._titles.find_term(term) if self._titles else ()))
                for term, share, units in present
            ]
        return self._hits[question]

    def _find_term(self, term: Term) -> list[Sequence[int]]:
        if term.is_attribute:
            return [search.find_term(term) for search in self._searches]
        needle, mask = term.needles[0], mask_of(term.needles[0])
        return [
            search.find_term(term) if search.signature & mask and needle in search.joined else ()
            for search in self._searches
        ]

    def _words(self, number: int, hits: list[_TermHits]) -> tuple[list[float], float]:
        """The share of a question's terms in each of a text's units beyond its title, and in the title."""
        words, in_title = [0.0] * len(self._cuttables[number].scored), 0.0
        for share, _, units, titles in hits:
            if number in titles:
                in_title += share
            else:
                for at in units[number]:
                    words[at] += share
        return words, in_title

    def _attributes(self, number: int, hits: list[_TermHits]) -> list[float]:
        attributes = [0.0] * len(self._cuttables[number].scored)
        for _, share, units, _ in hits:
            for at in units[number] if share else ():
                attributes[at] += share
        return attributes

    def best_words(self, question: str) -> list[float]:
        """By text, the share of a question's terms that its best unit holds."""
        hits = self._find(question)
        found = [self._words(number, hits) for number in range(len(self._cuttables))]
        return [max(words) + in_title if words else 0 for words, in_title in found]

    def best_attributes(self, question: str) -> list[float]:
        """By text, the share of the attributes asked for that its best unit gives."""
        hits = [hit for hit in self._find(question) if hit.attribute_share]
        return [max(self._attributes(at, hits) or [0]) if hits else 0 for at in range(len(self._cuttables))]

    def weigh(self, number: int, by_question: Mapping[str, float]) -> None:
        """Divide a text's value among its units. It has a value for the query, and for each question."""
        cuttable = self._cuttables[number]
        count, best = len(cuttable.scored), max(by_question.values())
        bonuses = _coverage_bonuses(count)
        if self.meaning:
            bonuses = [own + even for own, even in zip(self.meaning[number], bonuses, strict=True)]
        values: list[float] = []
        for question, value in by_question.items():
            if count and value >= best / 5:
                rows = self._features(number, question)
                cuttable.features, even = cuttable.features or rows, 1 / count
                own = [
                    value * (share + _ANYWHERE * (even - share)) for share in shares("unit", rows, bonuses)
                ]
                values = [*map(max, values, own)] if values else own
        cuttable.weigh(values)

    def _above_least(self, number: int, question: str) -> list[float]:
        """The share of a question's terms in each unit, less what all of the text's units have."""
        words, in_title = self._words(number, self._find(question))
        if not any(words):
            return words
        least = min(words) + in_title
        return [own + in_title - least for own in words]

    def _features(self, number: int, question: str) -> list[Features]:
        cuttable, hits, brevity = self._cuttables[number], self._find(question), self._reading.style.brevity
        words, listed_item = (
            self._above_least(number, question),
            self._above_least(number, self._reading.listed_item),
        )
        best, last_question = relative(words), relative(self._above_least(number, self._last_query))
        attributes, distinct = self._attributes(number, hits), [0.0] * len(words)
        for share, _, positions, _ in hits:
            for at in positions[number]:
                distinct[at] += share / len(positions[number])
        distinct, best_of = relative(distinct), dict(zip(cuttable.scored, best, strict=True)).get
        units, traits = cuttable.analysis.units, cuttable.analysis.traits
        rows = []
        for at, index in enumerate(cuttable.scored):
            _, _, kind, needs, group = units[index]
            _, _, _, is_entry, has_digit, log_length = traits(index)
            above = 0.0
            for need in needs:
                if (of_need := best_of(need, 0.0)) > above:
                    above = of_need
            rows.append(
                {
                    "words": words[at] + listed_item[at],
                    "words_against_best": best[at],
                    "words_of_its_own": distinct[at],
                    "words_before": best_of(index - 1, 0.0),
                    "words_above": above,
                    "attribute": attributes[at],
                    "last_question_and_brief": last_question[at] * brevity,
                    "opens_paragraph": index == group,
                    "heading": kind == "heading",
                    "entry": is_entry,
                    "sentence_length": 0.0 if is_entry else log_length,
                    "figure_and_brief": brevity if has_digit else 0.0,
                }
            )
        return rows


@lru_cache(maxsize=64)
def _coverage_bonuses(count: int) -> list[float]:
    """With nothing else to go by, the middle unit and then the quarters come first, for even coverage."""
    return [_EVEN_COVERAGE * (at & -at).bit_length() / count.bit_length() for at in range(count)]


def meaning_bonuses(texts: Sequence[str], similarity: Mapping[str, float], best_match: float) -> list[float]:
    """A bonus for texts that are nearer the query than most. Models differ in scale, so it is relative."""
    if not similarity:
        return [0.0] * len(texts)
    known = [similarity.get(text.strip(), math.nan) for text in texts]
    numbers = [number for number in known if math.isfinite(number)]
    middle = statistics.median_low(numbers or [0])
    weight = _BY_MEANING * (1 - 0.8 * best_match)  # shared words are the surer sign
    spread = max(max(numbers, default=0) - middle, 0.1)
    return [weight * (number - middle) / spread if middle < number < math.inf else 0 for number in known]
