"""Features of passages: which of them does the answer need?"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from chatloom.context.memory.ledger import ContentKey, content_key
from chatloom.context.pack.pieces import LIKELY_ENOUGH
from chatloom.context.query.reading import QueryReading
from chatloom.context.rank.evidence import Evidence, statement_terms
from chatloom.context.rank.matching import Matches, relative
from chatloom.context.rank.request import RankingRequest
from chatloom.context.rank.results import RECENT_RESULT
from chatloom.context.rank.units import UnitScorer
from chatloom.context.scoring import Features, packing_value, probabilities
from chatloom.context.text.marks import marks_for
from chatloom.context.text.names import Names, name_of
from chatloom.context.text.signature import search, titled
from chatloom.context.text.terms import content_terms, fold, terms

_HEADINGS = re.compile(r"(?:#{1,6} .{1,100}\n+){1,3}")
_RECENT_TURNS = 6
_OPENING = 120
"""Characters of the last answer that are matched."""
_RETRIEVERS_BEST = 0.1
_FEW_PASSAGES = 2
_MOST_SIBLINGS = 8


def weigh_passages(
    passages: Sequence[Evidence], request: RankingRequest, reading: QueryReading
) -> list[Callable[[], None]]:
    """Give each passage its probability. Returns the steps that value its pieces, which only packing needs.

    Each question in a query is scored separately, so that a long question does not hide a short one.
    """
    if not passages:
        return []
    names = [f"{name_of(e.passage)} {_headings(e.passage.text)}" for e in passages]
    titles = Matches(len(names), partial(search, texts=[titled(name, ("", 0)) for name in names]))
    whole = [titled(name, e.analysis.searchable) for name, e in zip(names, passages, strict=True)]
    texts = Matches(len(whole), partial(search, texts=whole))
    units = UnitScorer([e.cuttable for e in passages], titles, reading, request.past, request.similarity)
    features = _PassageFeatures(passages, titles, texts, units, request, reading)
    meaning = [max(bonuses, default=0) for bonuses in units.meaning]
    rows = {question: features.of(question) for question in dict.fromkeys([reading.query, *reading.parts])}
    by_question = {question: probabilities("passage", own, meaning) for question, own in rows.items()}
    totals: defaultdict[str, float] = defaultdict(float)
    for evidence, probability in zip(passages, by_question[reading.query], strict=True):
        totals[evidence.subject] += probability
    # Subjects were scored before retrieval, which may since have answered the query.
    retrieved = (p for e, p in zip(passages, by_question[reading.query], strict=True) if e.is_new)
    is_open = max(reading.style.compares, reading.style.pronoun, 1 - max(retrieved, default=0))
    steps: list[Callable[[], None]] = []
    for number, evidence in enumerate(passages):
        evidence.features, cuttable = rows[reading.query][number], evidence.cuttable
        own = {question: likely[number] for question, likely in by_question.items()}
        # One side of a comparison may score far higher than the other, but both are needed.
        of_subject = reading.subjects.get(evidence.subject, 0) * own[reading.query] / totals[evidence.subject]
        own[reading.query] = max(own[reading.query], is_open * of_subject)
        minimum = _minimum_probability(evidence, request)
        cuttable.probability = probability = max(*own.values(), minimum)
        if probability < LIKELY_ENOUGH and not evidence.is_new:
            continue
        is_hedged = evidence.is_new or reading.refers_back
        values = {
            question: packing_value(likely) if is_hedged else likely for question, likely in own.items()
        }
        values[reading.query] = max(values[reading.query], minimum)
        if probability >= LIKELY_ENOUGH or evidence.analysis.size > request.allowance:
            steps.append(partial(units.weigh, number, values))
        else:
            count = len(cuttable.scored)
            steps.append(partial(cuttable.weigh, [max(values.values()) / (count or 1)] * count))
    return steps


def _minimum_probability(evidence: Evidence, request: RankingRequest) -> float:
    """A floor set by hand: the retriever may have matched by meaning, which no training example does."""
    if evidence.rank is not None:
        return _RETRIEVERS_BEST / math.pow(1 + evidence.rank, 1.5)
    is_recent_result = evidence.result and 0 < request.turn - evidence.owner.turn <= RECENT_RESULT
    return LIKELY_ENOUGH if is_recent_result else 0


def _headings(text: str) -> str:
    return match[0] if (match := _HEADINGS.match(text)) else ""


class _PassageFeatures:
    def __init__(
        self,
        passages: Sequence[Evidence],
        titles: Matches,
        texts: Matches,
        units: UnitScorer,
        request: RankingRequest,
        reading: QueryReading,
    ) -> None:
        self._passages, self._units, self._reading = passages, units, reading
        self._titles, self._texts = titles, texts
        self._names = Names({evidence.subject: evidence.passage for evidence in passages})
        self._by_subject: dict[str, list[int]] = {}
        for number, evidence in enumerate(passages):
            self._by_subject.setdefault(evidence.subject, []).append(number)
        self._query_wide = self._query_wide_features(request)

    def _best_sibling(self, scores: Sequence[float]) -> list[float]:
        """For each passage, the best score among the other passages of its subject."""
        best = [0.0] * len(scores)
        for numbers in self._by_subject.values():
            if len(numbers) > 1:
                *_, second, first = sorted(numbers[:_MOST_SIBLINGS], key=scores.__getitem__)
                for number in numbers:
                    best[number] = scores[second if number == first else first]
        return best

    def _query_wide_features(self, request: RankingRequest) -> list[Features]:
        past, reading, texts = request.past, self._reading, self._texts
        style, follow_up_probability, last = (
            reading.style,
            reading.follow_up_probability,
            past.turns[-1] if past.turns else None,
        )
        last_question = relative(texts.scores(terms(last.query) if last else ()))
        last_answer = relative(texts.scores(content_terms(last.answer[:_OPENING]) if last else ()))
        of_user = statement_terms(request)
        statement_match = relative(texts.scores(of_user, shared=True))
        for _, positions in texts.weighed(of_user):
            for number in positions if len(positions) <= _FEW_PASSAGES else ():
                self._passages[number].is_about_user = True
        orders = [0 if e.rank is None else 1 / (1 + e.rank) for e in self._passages]
        language = marks_for(reading.query)
        has_data = any(source.data not in (None, "") for source in request.sources)
        sibling_orders = self._best_sibling(orders)
        drawn_on: dict[ContentKey, float] = {}
        for attribution in past.attributions[-_RECENT_TURNS:]:
            for key, strength in attribution.passages.items():
                if strength > drawn_on.get(key, 0):
                    drawn_on[key] = strength
        rows: list[Features] = []
        for number, evidence in enumerate(self._passages):
            subject = reading.subjects.get(evidence.subject, 0)
            rows.append(
                {
                    "bias": 1,
                    "retriever_order": orders[number],
                    "retriever_order_but_follow_up": orders[number] * follow_up_probability,
                    "sibling_retrieved": sibling_orders[number],
                    "subject": subject**0.5,
                    "unlikely_subject": min(-math.log(subject + 0.01), 5) * (evidence.rank is None),
                    "drawn_on_and_brief": drawn_on.get(content_key(evidence.passage), 0) ** 2 * style.brevity,
                    "last_question_and_brief": last_question[number] * style.brevity**2,
                    "last_question_resumed": last_question[number] * style.brevity * style.resumes,
                    "last_answer": last_answer[number] * style.brevity,
                    "what_the_user_told": statement_match[number],
                    "other_language": marks_for(evidence.passage.text) is not language,
                    "reworks": style.reworks * bool(last),
                    "beside_data": has_data and not evidence.result,
                    "table": "|\n|" in evidence.passage.text[:400],
                }
            )
        return rows

    def of(self, question: str) -> list[Features]:
        reading, asked = self._reading, terms(question)
        words = self._texts.scores([*asked, *terms(reading.listed_item)])
        against_best, in_title = relative(words), self._titles.scores(asked)
        sentence = relative(self._units.best_words(question))
        distinct = relative(self._texts.scores(asked, shared=True))
        attribute = self._units.best_attributes(question)
        named = self._names.named_in(fold(question)) or self._names.named_in(fold(reading.query))
        rivals = self._best_sibling([own + whole for own, whole in zip(sentence, against_best, strict=True)])
        rows = []
        for number, (evidence, query_wide) in enumerate(zip(self._passages, self._query_wide, strict=True)):
            subject, name = query_wide["subject"], named.get(evidence.subject, 0) ** 0.5
            behind = max(rivals[number] - sentence[number] - against_best[number], 0)
            rows.append(
                query_wide
                | {
                    "retriever_order_and_words": query_wide["retriever_order"] * words[number],
                    "words": words[number],
                    "words_of_its_own": distinct[number],
                    "words_but_follow_up": against_best[number] * reading.follow_up_probability,
                    "sentence_against_best": sentence[number],
                    "behind_a_sibling": behind,
                    "words_in_title": in_title[number],
                    "named_in_full": name > 0.95,
                    "subject_and_attribute": max(subject, name) * attribute[number],
                }
            )
        return rows
