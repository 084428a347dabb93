"""Features of sentences, rows and items: if a text is needed, which part of it is?"""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from chatloom.context.chances import Features, shares
from chatloom.context.memory.past import Recall
from chatloom.context.query.reading import QueryReading
from chatloom.context.rank.body import Body
from chatloom.context.rank.matching import Matches, relative
from chatloom.context.text.split import is_labelled
from chatloom.context.text.terms import Term, holders, terms
from chatloom.context.tokens import rough_tokens

_DIGIT = re.compile(r"\d")
_BY_MEANING = 4.0
"""The log-odds that the semantic scorer's best text gains when no word matches. It is not fitted."""
_ANYWHERE = 0.1
"""The share of a text's value that is spread evenly: the answer may be in other words."""
_EVEN_COVERAGE = 0.3
_USUAL_SENTENCE = 25


class _Found(NamedTuple):
    """For each unit, the share of a question's terms that it holds."""

    words: list[float]
    """With those in its text's title and opening headings."""
    distinct: list[float]
    """The units of one text that hold a term divide it."""
    attributes: list[float]


class Units:
    """The scored units of some texts, matched together so that a term's rarity is that among them all."""

    def __init__(
        self,
        bodies: Sequence[Body],
        titles: Sequence[str],
        reading: QueryReading,
        past: Recall,
        similarity: Mapping[str, float],
    ) -> None:
        """`titles` are folded. A term in a title counts in all of its text's units."""
        self._bodies, self._titles, self._reading, self._past = bodies, titles, reading, past
        self.spans = [range(*ends) for ends in pairwise([0, *accumulate(len(b.scored) for b in bodies)])]
        self._owners = [number for number, span in enumerate(self.spans) for _ in span]
        self._texts = [text for body in bodies for text in body.analysis.unit_texts(body.scored)]
        self._matches = Matches(
            [text for b in bodies for text in b.analysis.all_folded(b.scored)], self._texts
        )
        self._found: dict[str, _Found] = {}
        best = max(self.find(reading.query).words, default=0)
        self.meaning = meaning_bonuses(self._texts, similarity, best)

    def find(self, question: str) -> _Found:
        if question not in self._found:
            self._found[question] = self._match(terms(question))
        return self._found[question]

    def _match(self, asked: Sequence[Term]) -> _Found:
        words, distinct, attributes = ([0.0] * len(self._texts) for _ in range(3))
        owners, titled = self._owners, [0.0] * len(self._bodies)
        weighed = self._matches.weighed(asked)
        of_attributes = sum(share for term, share, _ in weighed if term.is_attribute)
        for term, share, holding in weighed:
            above = () if term.is_attribute else holders(term, self._titles)
            for number in above:
                titled[number] += share
            for number, group in groupby(holding, owners.__getitem__):
                own, beyond_title = list(group), share * (number not in above)
                for index in own:
                    words[index] += beyond_title
                    distinct[index] += share / len(own)
            for index in holding if term.is_attribute else ():
                attributes[index] += share / of_attributes
        return _Found(
            [own + titled[owner] for own, owner in zip(words, owners, strict=True)], distinct, attributes
        )

    def weigh(self, number: int, chance: float, by_question: Mapping[str, float]) -> None:
        """Divide a text's value among its units. It has one for the query, and for each question in that."""
        body, span = self._bodies[number], self.spans[number]
        # With nothing to go by, the middle and then the quarters come first, so that coverage is even.
        bonuses = [
            self.meaning[index] + _EVEN_COVERAGE * (at & -at).bit_length() / len(span).bit_length()
            for at, index in enumerate(span)
        ]
        best, values = max(by_question.values()), [0.0] * len(span)
        for question, value in by_question.items():
            if value >= best / 5:
                rows = self._features(number, question)
                body.features = body.features or rows
                for at, share in enumerate(shares("unit", rows, bonuses)):
                    values[at] = max(values[at], value * (share + _ANYWHERE * (1 / len(span) - share)))
        body.weigh(chance, values)

    def _features(self, number: int, question: str) -> list[Features]:
        body, span = self._bodies[number], self.spans[number]

        def own(text: str) -> list[float]:
            """Above what all of the text's units share."""
            scores = self.find(text).words[span.start : span.stop]
            least = min(scores, default=0)
            return [score - least for score in scores]

        wording, units, turns = self._reading.wording, body.analysis.units, self._past.turns
        words, item, attributes = own(question), own(self._reading.item), self.find(question).attributes
        best, last_question = relative(words), relative(own(turns[-1].query if turns else ""))
        distinct = relative(self.find(question).distinct[span.start : span.stop])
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
