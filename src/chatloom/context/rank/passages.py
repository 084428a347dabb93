"""Features of passages: which of them does the answer need?"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from chatloom.context.chances import Features, chances, worth
from chatloom.context.memory.ledger import content_key
from chatloom.context.pack.pieces import LIKELY_ENOUGH
from chatloom.context.query.reading import QueryReading
from chatloom.context.rank.evidence import Evidence, told_terms
from chatloom.context.rank.matching import Matches, relative
from chatloom.context.rank.request import RankingRequest
from chatloom.context.rank.results import RECENT_RESULT
from chatloom.context.rank.units import Units
from chatloom.context.text.marks import marks_for
from chatloom.context.text.names import Names, name_of
from chatloom.context.text.terms import fold, terms
from chatloom.context.tokens import rough_tokens

_HEADINGS = re.compile(r"(?:#{1,6} .{1,100}\n+){1,3}")
_RECENT_TURNS = 6
_OPENING = 120
"""Characters of the last answer that are matched."""
_RETRIEVERS_BEST = 0.1
_fold_title = lru_cache(maxsize=4096)(fold)
_FEW_PASSAGES = 2
_MOST_SIBLINGS = 8


def weigh_passages(passages: Sequence[Evidence], request: RankingRequest, reading: QueryReading) -> None:
    """Give each passage its chance, and each of its pieces a share of that.

    Passages compete for each question of a query apart, so that a wordy one does not hide a short one.
    """
    if not passages:
        return
    titles = [_fold_title(f"{name_of(e.passage)} {_headings(e.passage.text)}") for e in passages]
    units = Units([e.body for e in passages], titles, reading, request.past, request.similarity)
    features = _Features(passages, titles, units, request, reading)
    meaning = features.best_unit(units.meaning)
    rows = {question: features.of(question) for question in dict.fromkeys([reading.query, *reading.parts])}
    by_question = {question: chances("passage", own, meaning) for question, own in rows.items()}
    totals: defaultdict[str, float] = defaultdict(float)
    for evidence, chance in zip(passages, by_question[reading.query], strict=True):
        totals[evidence.subject] += chance
    # The subjects' chances were worked out before retrieval, which may since have answered the query.
    retrieved = (p for e, p in zip(passages, by_question[reading.query], strict=True) if e.is_new)
    is_open = max(reading.wording.compares, reading.wording.pronoun, 1 - max(retrieved, default=0))
    for number, evidence in enumerate(passages):
        evidence.features = rows[reading.query][number]
        own = {question: likely[number] for question, likely in by_question.items()}
        # One side of a comparison may outshine the other, which is no less needed for that.
        of_subject = reading.subjects.get(evidence.subject, 0) * own[reading.query] / totals[evidence.subject]
        own[reading.query], least = (
            max(own[reading.query], is_open * of_subject),
            _least_chance(evidence, request),
        )
        is_hedged = evidence.is_new or reading.points_back
        chance, count = max(*own.values(), least), len(evidence.body.scored)
        values = {question: worth(likely) if is_hedged else likely for question, likely in own.items()}
        values[reading.query] = max(values[reading.query], least)
        is_too_long = evidence.is_new and rough_tokens(evidence.analysis.text) > request.allowance
        if chance >= LIKELY_ENOUGH or is_too_long:
            units.weigh(number, chance, values)
        elif evidence.is_new:
            evidence.body.weigh(chance, [max(values.values()) / count for _ in range(count)])
        else:
            evidence.body.chance = chance


def _least_chance(evidence: Evidence, request: RankingRequest) -> float:
    """The retriever may have matched by meaning, which the examples' retrievers never do."""
    if evidence.rank is not None:
        return _RETRIEVERS_BEST / math.pow(1 + evidence.rank, 1.5)
    is_recent_result = evidence.result and 0 < request.turn - evidence.owner.turn <= RECENT_RESULT
    return LIKELY_ENOUGH if is_recent_result else 0


def _headings(text: str) -> str:
    return match[0] if (match := _HEADINGS.match(text)) else ""


class _Features:
    def __init__(
        self,
        passages: Sequence[Evidence],
        titles: Sequence[str],
        units: Units,
        request: RankingRequest,
        reading: QueryReading,
    ) -> None:
        self._passages, self._units, self._reading = passages, units, reading
        self._titles = Matches(titles)
        self._texts = Matches([title + e.analysis.whole for title, e in zip(titles, passages, strict=True)])
        self._names = Names({evidence.subject: evidence.passage for evidence in passages})
        by_subject: dict[str, list[int]] = {}
        for number, evidence in enumerate(passages):
            by_subject.setdefault(evidence.subject, []).append(number)
        self._siblings = [
            [other for other in by_subject[evidence.subject][:_MOST_SIBLINGS] if other != number]
            for number, evidence in enumerate(passages)
        ]
        self._standing = self._whatever_the_question(request)

    def best_unit(self, scores: Sequence[float]) -> list[float]:
        return [max(scores[span.start : span.stop], default=0) for span in self._units.spans]

    def _whatever_the_question(self, request: RankingRequest) -> list[Features]:
        past, reading, texts = request.past, self._reading, self._texts
        wording, leaning, last = reading.wording, reading.leaning, past.turns[-1] if past.turns else None
        last_question = relative(texts.scores(terms(last.query) if last else ()))
        answered = terms(last.answer[:_OPENING]) if last else ()
        last_answer = relative(texts.scores([t for t in answered if t.is_key and len(t.needles[0]) > 1]))
        of_user = told_terms(request)
        told = relative(texts.scores(of_user, shared=True))
        for _, _, holding in texts.weighed(of_user):
            for number in holding if len(holding) <= _FEW_PASSAGES else ():
                self._passages[number].is_about_user = True
        orders = [0 if e.rank is None else 1 / (1 + e.rank) for e in self._passages]
        language = marks_for(reading.query)
        has_data = any(source.data not in (None, "") for source in request.sources)
        rows: list[Features] = []
        for number, evidence in enumerate(self._passages):
            drawn_on = [f.passages.get(content_key(evidence.passage), 0) for f in past.foci[-_RECENT_TURNS:]]
            rows.append(
                {
                    "bias": 1,
                    "retriever_order": orders[number],
                    "retriever_order_but_follow_up": orders[number] * leaning,
                    "sibling_retrieved": max([orders[other] for other in self._siblings[number]], default=0),
                    "subject": reading.subjects.get(evidence.subject, 0) ** 0.5,
                    "unlikely_subject": min(-math.log(reading.subjects.get(evidence.subject, 0) + 0.01), 5)
                    * (evidence.rank is None),
                    "drawn_on_and_brief": max(drawn_on, default=0) ** 2 * wording.brevity,
                    "last_question_and_brief": last_question[number] * wording.brevity**2,
                    "last_question_resumed": last_question[number] * wording.brevity * wording.resumes,
                    "last_answer": last_answer[number] * wording.brevity,
                    "what_the_user_told": told[number],
                    "other_language": marks_for(evidence.passage.text) is not language,
                    "reworks": wording.reworks * bool(last),
                    "beside_data": has_data and not evidence.result,
                    "table": "|\n|" in evidence.passage.text[:400],
                }
            )
        return rows

    def of(self, question: str) -> list[Features]:
        reading, asked = self._reading, terms(question)
        words = self._texts.scores([*asked, *terms(reading.item)])
        against_best, in_title = relative(words), self._titles.scores(asked)
        sentence = relative(self.best_unit(self._units.find(question).words))
        distinct = relative(self._texts.scores(asked, shared=True))
        attribute = self.best_unit(self._units.find(question).attributes)
        named = self._names.named_in(fold(question)) or self._names.named_in(fold(reading.query))
        rows = []
        for number, (evidence, standing) in enumerate(zip(self._passages, self._standing, strict=True)):
            subject, name = standing["subject"], named.get(evidence.subject, 0) ** 0.5
            rivals = self._siblings[number]
            behind = max([sentence[other] + against_best[other] for other in rivals], default=0)
            behind = max(behind - sentence[number] - against_best[number], 0)
            rows.append(
                standing
                | {
                    "retriever_order_and_words": standing["retriever_order"] * words[number],
                    "words": words[number],
                    "words_of_its_own": distinct[number],
                    "words_but_follow_up": against_best[number] * reading.leaning,
                    "sentence_against_best": sentence[number],
                    "behind_a_sibling": behind,
                    "words_in_title": in_title[number],
                    "named_in_full": name > 0.95,
                    "subject_and_attribute": max(subject, name) * attribute[number],
                }
            )
        return rows
