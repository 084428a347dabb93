"""Features of sentences, rows and items: if a text is needed, which part of it is?"""

import math
import re
import statistics
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from chatloom.context.chances import Features, shares, worth
from chatloom.context.memory.past import Recall
from chatloom.context.query.reading import Reading
from chatloom.context.rank.body import Body
from chatloom.context.rank.matching import Matches, relative
from chatloom.context.text.split import is_labelled
from chatloom.context.text.terms import Term, holders, terms
from chatloom.context.tokens import rough_tokens

_DIGIT = re.compile(r"\d")
_BY_MEANING = 4.0
"""The log-odds that the semantic scorer's best text gains when no word matches. It is not fitted."""
_EVEN_COVERAGE = 0.3
_USUAL_SENTENCE = 25


class Units:
    """The scored units of some texts, matched together so that a term's rarity is that among them all."""

    def __init__(
        self,
        bodies: Sequence[Body],
        titles: Sequence[str],
        reading: Reading,
        past: Recall,
        similarity: Mapping[str, float],
    ) -> None:
        """`titles` are folded. A term in a title counts in all of its text's units."""
        self._bodies, self._titles, self._reading, self._past = bodies, titles, reading, past
        self.spans = [range(*ends) for ends in pairwise([0, *accumulate(len(b.scored) for b in bodies)])]
        self._texts = [body.pieces[index].text for body in bodies for index in body.scored]
        folded = [body.analysis.folded(index) for body in bodies for index in body.scored]
        self._matches = Matches(folded, self._texts)
        self._found: dict[str, list[float]] = {}
        self.meaning = meaning_bonuses(self._texts, similarity, max(self.words(reading.query), default=0))

    def words(self, question: str) -> list[float]:
        if question not in self._found:
            self._found[question] = self._scores(terms(question))
        return self._found[question]

    def _scores(self, asked: Sequence[Term]) -> list[float]:
        """For each unit, the share of the terms that it or its text's opening headings and title hold."""
        matches = self._matches
        scores, titled = [0.0] * len(self._texts), [0.0] * len(self._bodies)
        total = matches.total(asked)
        for term in asked:
            share = matches.weight(term) / total
            above = [] if term.is_attribute else holders(term, self._titles)
            for number in above:
                titled[number] += share
            for index in matches.holders(term):
                if not above or self._owners[index] not in above:
                    scores[index] += share
        return [score + titled[owner] for score, owner in zip(scores, self._owners, strict=True)]

    @cached_property
    def _owners(self) -> list[int]:
        return [number for number, span in enumerate(self.spans) for _ in span]

    def attributes(self, question: str) -> list[float]:
        return self._matches.scores([term for term in terms(question) if term.is_attribute])

    def weigh(self, number: int, by_question: Mapping[str, float]) -> None:
        """Divide a text's chance among its units. It has one for the query, and for each question in that."""
        body, span = self._bodies[number], self.spans[number]
        # With nothing to go by, the middle and then the quarters come first, so that coverage is even.
        bonuses = [
            self.meaning[index] + _EVEN_COVERAGE * (at & -at).bit_length() / len(span).bit_length()
            for at, index in enumerate(span)
        ]
        chance, values = max(by_question.values()), [0.0] * len(span)
        for question, own in by_question.items():
            if own >= chance / 10:
                rows = self._features(number, question)
                body.features = body.features or rows
                values = [
                    max(old, worth(own) * new)
                    for old, new in zip(values, shares("unit", rows, bonuses), strict=True)
                ]
        body.weigh(chance, values)

    def _distinct(self, question: str, span: range) -> list[float]:
        """As `words`, but the units of a text that hold one term share its weight."""
        asked, scores = terms(question), [0.0] * len(span)
        total = self._matches.total(asked)
        for term in asked:
            holding = self._matches.holders(term)
            own = holding[bisect_left(holding, span.start) : bisect_left(holding, span.stop)]
            for index in own:
                scores[index - span.start] += self._matches.weight(term) / total / len(own)
        return scores

    def _features(self, number: int, question: str) -> list[Features]:
        body, span = self._bodies[number], self.spans[number]

        def own(text: str) -> list[float]:
            """Above what all of the text's units share."""
            scores = self.words(text)[span.start : span.stop]
            least = min(scores, default=0)
            return [score - least for score in scores]

        wording, units, turns = self._reading.wording, body.analysis.units, self._past.turns
        words, item, attributes = own(question), own(self._reading.item), self.attributes(question)
        best, last_question = relative(words), relative(own(turns[-1].query if turns else ""))
        distinct = relative(self._distinct(question, span))
        by_unit = dict(zip(body.scored, best, strict=True))
        rows = []
        for at, (index, position) in enumerate(zip(body.scored, span, strict=True)):
            unit, text = units[index], self._texts[position]
            is_entry = unit.kind in ("row", "item", "step") or is_labelled(body.analysis.text, unit)
            has_digit = _DIGIT.search(text) is not None
            rows.append(
                {
                    "words": words[at] + item[at],
                    "words_against_best": best[at],
                    "words_of_its_own": distinct[at],
                    "words_before": by_unit.get(index - 1, 0),
                    "words_above": max([by_unit.get(need, 0) for need in unit.needs], default=0),
                    "attribute": attributes[position],
                    "last_question_and_brief": last_question[at] * wording.brevity,
                    "opens_paragraph": index == unit.group,
                    "heading": unit.kind == "heading",
                    "entry": is_entry,
                    "sentence_length": math.log(rough_tokens(text) / _USUAL_SENTENCE) * (not is_entry),
                    "figure_and_brief": has_digit * wording.brevity,
                }
            )
        return rows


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
