"""Gather the turns worth scoring, weigh their messages, and offer them to the packer."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from chatloom.context.memory.past import PastTurn
from chatloom.context.pack.pieces import LIKELY_ENOUGH, Offer, Piece, PieceOwner, Tier
from chatloom.context.query.reading import QueryReading
from chatloom.context.rank.cuttable import CuttableText
from chatloom.context.rank.matching import Matches, relative
from chatloom.context.rank.request import RankingRequest
from chatloom.context.rank.units import UnitScorer, meaning_bonuses
from chatloom.context.scoring import Features, packing_value, probabilities
from chatloom.context.text.analysis import analyse
from chatloom.context.text.clean import take_echoes
from chatloom.context.text.language import FIRST_PERSON
from chatloom.context.text.marks import marks_for
from chatloom.context.text.statements import statement
from chatloom.context.text.terms import Term, attribute_keys, clip, find_term, fold
from chatloom.context.tokens import GAP, rough_tokens, shorten

_FOUND_PER_QUESTION = 5
_NEAR = (1, 2, 3, 4, -1, -2)
"""Offsets from a turn that names a thing to the turns that are likely to discuss it."""
_REACH = [(step, 1 - order / 10) for order, step in enumerate((0, *_NEAR))][::-1]
_MOST_STATEMENTS = 12

# No labels say what a model needs to follow a conversation, or which old remark makes an answer unsafe.
# These minimum probabilities are therefore set by hand.
_RECENT = (0.2, 0.03, LIKELY_ENOUGH)
_ABOUT_THE_USER = 0.2
_STATEMENT = 0.05
_QUESTION = 0.003
_STATEMENT_SHARE = 0.18
"""The share of the allowance that the user's statements may take on those minimums alone."""


@dataclass(eq=False, slots=True)
class HistoryMessage:
    """A question or an answer. A long message is `cuttable`, and may be kept in part."""

    text: str
    folded: str
    shortest: Piece
    """All of a short message. For a long one, its two ends, once `_shorten` has filled them in."""
    cuttable: CuttableText | None = None
    probability: float = 0
    features: Features = field(default_factory=dict)

    @property
    def pieces(self) -> list[Piece]:
        return list(self.cuttable.pieces.values()) if self.cuttable else [self.shortest]

    def render(self, kept: set[Piece]) -> str:
        shown = self.cuttable.render(kept) if self.cuttable else ""
        if self.cuttable and shown == self.cuttable.analysis.text:
            return self.text
        return shown or (self.shortest.text if self.shortest in kept else "")


@dataclass(eq=False, slots=True)
class HistoryCandidate:
    turn: PastTurn
    position: int
    """Its index among the turns that this prompt may include."""
    question: HistoryMessage
    answer: HistoryMessage


def find_turns(request: RankingRequest, reading: QueryReading) -> list[HistoryCandidate]:
    """In order: the latest turns that could fit, turns with user statements, and search hits."""
    past = request.past
    history_turns = past.history_turns.get(request.node, [])
    start = 0 if request.window is None else max(len(history_turns) - request.window, 0)

    def position(number: int) -> int:
        at = bisect_left(history_turns, number)
        return at - start if at < len(history_turns) and history_turns[at] == number else -1

    def usable(number: int) -> bool:
        return position(number) >= 0

    numbers: set[int] = set()
    size = 0.0
    for at in reversed(range(start, len(history_turns))):
        if size > 1.5 * request.allowance and len(numbers) >= len(_RECENT):
            break
        turn = past.turns[history_turns[at] - 1]
        numbers.add(turn.number)
        # A question may be kept without its answer, so a long answer counts only in part.
        size += rough_tokens(turn.query) + min(rough_tokens(turn.answer), request.allowance / 10)
    if len(numbers) < len(history_turns) - start:
        statement_turns = (
            *past.statement_turns[:_MOST_STATEMENTS],
            *past.statement_turns[-_MOST_STATEMENTS:],
            history_turns[start],
        )
        numbers.update(filter(usable, statement_turns))
        for asked in reading.questions:
            numbers.update(past.turn_index.search(attribute_keys(asked), 2 * _FOUND_PER_QUESTION, usable))
            for number in past.turn_index.search(asked, _FOUND_PER_QUESTION, usable):
                numbers.update(filter(usable, (number + step for step in (0, *_NEAR))))
    found = (
        _candidate(past.turns[number - 1], position(number), request, reading) for number in sorted(numbers)
    )
    return [exchange for exchange in found if exchange.answer.text.strip()]


def _candidate(
    turn: PastTurn, position: int, request: RankingRequest, reading: QueryReading
) -> HistoryCandidate:
    owner, allowance, counter = PieceOwner("history", "", "", turn.number), request.allowance, request.counter

    def message(text: str, folded: str, head: Piece) -> HistoryMessage:
        if rough_tokens(text) <= allowance / 16 or (
            len(text) < 8 * allowance and counter(text) <= allowance / 4
        ):
            return HistoryMessage(text, folded, Piece(owner, text, needs=[head]))
        analysis = analyse(text, verbatim=True)
        ends = Piece(owner, "", needs=[head])
        scored = analysis.candidates(reading.questions, allowance // 4)
        return HistoryMessage(text, folded, ends, CuttableText(analysis, owner, scored, head))

    question = message(turn.query, turn.folded_query, Piece(owner, "", is_frame=True))
    _shorten(question, request)
    answer = take_echoes(turn.answer, request.options.echoed_tags)[0]
    folded = turn.folded_answer if answer is turn.answer else fold(answer)
    return HistoryCandidate(turn, position, question, message(answer, folded, question.shortest))


def _shorten(message: HistoryMessage, request: RankingRequest) -> None:
    """This takes many token counts, and few answers' ends are ever offered, so it is done on demand."""
    if message.cuttable:
        message.shortest.text = shorten(message.text, max(request.allowance // 8, 4), request.counter) or GAP


def weigh_turns(
    history: Sequence[HistoryCandidate],
    request: RankingRequest,
    reading: QueryReading,
    best_evidence: float,
    matched: float,
) -> None:
    """`best_evidence` and `matched` are the best probability and word match of any passage or result."""
    if not history:
        return
    messages = [message for exchange in history for message in (exchange.question, exchange.answer)]
    rows = _features(history, messages, request, reading, best_evidence, matched)
    best = max((row["words"] for row in rows), default=0)
    meaning = meaning_bonuses([message.text for message in messages], request.similarity, best)
    for message, row, probability in zip(
        messages, rows, probabilities("message", rows, meaning), strict=True
    ):
        message.features, message.probability = row, probability
    for exchange, floor in zip(reversed(history), _RECENT, strict=False):
        exchange.answer.probability = max(exchange.answer.probability, floor)
    _favour_user_statements(history, request)

    long = [message for message in messages if message.cuttable]
    cuttables = [message.cuttable for message in long if message.cuttable]
    if long:
        units = UnitScorer(cuttables, None, reading, request.past, request.similarity)
        for number, message in enumerate(long):
            cuttables[number].probability = message.probability
            units.weigh(number, {reading.query: packing_value(message.probability)})
    for message in messages:
        message.shortest.value = message.probability / (8 if message.cuttable else 1)
    for exchange in history:
        for piece in exchange.question.pieces if exchange.question.cuttable else ():
            if FIRST_PERSON.search(statement(piece.text)):
                piece.value = max(piece.value, exchange.question.probability / 2)


def _favour_user_statements(history: Sequence[HistoryCandidate], request: RankingRequest) -> None:
    """What users say of themselves is short, and no retrieval can bring it back."""

    def minimum_probability(exchange: HistoryCandidate) -> float:
        is_of_self = FIRST_PERSON.search(exchange.turn.user_statement) or not exchange.position
        return (
            _ABOUT_THE_USER
            if is_of_self and exchange.turn.user_statement
            else _STATEMENT
            if exchange.turn.user_statement
            else _QUESTION
        )

    room = _STATEMENT_SHARE * request.room()
    for exchange in sorted(
        history,
        key=lambda exchange: (
            -minimum_probability(exchange),
            exchange.position > 0,
            -exchange.question.probability,
        ),
    ):
        exchange.question.probability = max(
            exchange.question.probability, minimum_probability(exchange) if room > 0 else _QUESTION
        )
        room -= rough_tokens(exchange.question.shortest.text)


def _features(
    history: Sequence[HistoryCandidate],
    messages: Sequence[HistoryMessage],
    request: RankingRequest,
    reading: QueryReading,
    best_evidence: float,
    matched: float,
) -> list[Features]:
    style = reading.style
    folded, texts = [message.folded for message in messages], [clip(message.text) for message in messages]
    matches = Matches(len(messages), partial(find_term, folded=folded, texts=texts))
    plain = [term for term in reading.terms if not term.is_attribute]
    words = matches.scores(plain)
    attribute = matches.scores([term for term in reading.terms if term.is_attribute])
    in_turn, nearby = (relative(scores) for scores in _in_turns(history, matches, plain))
    unmatched = (
        (best_evidence > 0)
        * max(1 - 3 * matched, 0)
        * (1 - style.compares)
        * (not any(term.is_attribute for term in reading.terms))
    )
    fitting = relative(
        [nearby[at // 2] * (0.3 + attribute[at]) + words[at] / 2 for at in range(len(messages))]
    )
    rows: list[Features] = []
    for at, message in enumerate(messages):
        exchange, is_answer = history[at // 2], at % 2
        is_last = at // 2 == len(history) - 1
        is_last_answer, is_question = is_answer and is_last, 1 - is_answer
        user_statement = exchange.turn.user_statement if is_question else ""
        rows.append(
            {
                "bias": 1,
                "words": words[at],
                "fits_best": fitting[at] ** 2,
                "words_in_turn": in_turn[at // 2],
                "words_nearby": nearby[at // 2],
                "attribute_and_words_nearby": attribute[at] * nearby[at // 2],
                "any_evidence": best_evidence > 0,
                "words_but_evidence": best_evidence * in_turn[at // 2],
                "length": math.log(min(len(message.folded), 400) / 50 + 0.1),
                "answer": is_answer,
                "last_answer": is_last_answer,
                "answer_and_reworks": is_answer * style.reworks,
                "answer_and_reworks_all": is_answer * style.reworks_all,
                "last_answer_and_reworks": is_last_answer * (style.reworks - style.reworks_all),
                "answer_and_nothing_matches": is_answer * unmatched,
                "last_answer_and_nothing_matches": is_last_answer * unmatched,
                "user_statement": bool(user_statement),
                "user_statement_and_evidence": (best_evidence > 0)
                * bool(user_statement and FIRST_PERSON.search(user_statement)),
                "opening": is_question / (1 + exchange.position),
                "opening_and_evidence": (best_evidence > 0) * bool(user_statement) / (1 + exchange.position),
                "about_the_user_and_attribute": is_question * style.about_the_user * attribute[at],
            }
        )
    return rows


def _in_turns(
    history: Sequence[HistoryCandidate], matches: Matches, asked: Sequence[Term]
) -> list[list[float]]:
    """For each turn, the weight of the terms in it; and the same, counting nearby turns too."""
    places = {exchange.turn.number: at for at, exchange in enumerate(history)}
    own, nearby = [0.0] * len(history), [0.0] * len(history)
    for share, messages in matches.weighed(asked):
        positions = {index // 2 for index in messages}
        numbers = [history[at].turn.number for at in positions]
        reach = {}
        for step, part in _REACH:
            for number in numbers:
                reach[places.get(number + step)] = part
        for at in positions:
            own[at] += share
        for near, part in reach.items():
            if near is not None:
                nearby[near] += share * part
    return [own, nearby]


def offers(
    history: Sequence[HistoryCandidate], request: RankingRequest, reading: QueryReading
) -> Iterator[Offer]:
    """Every user message ranks above any answer that is not relevant to the query."""
    room = request.room()
    heading: Piece | None = None  # Questions that are kept without their answers share one.
    for exchange in history:
        question, answer, marks = exchange.question, exchange.answer, marks_for(exchange.question.text)
        tier = Tier.LIKELY if answer.probability >= LIKELY_ENOUGH else Tier.SPARE
        mark = marks.answer if exchange is history[-1] else "-"  # as `render_history` writes it
        cuts = [Piece(question.shortest.owner, mark, is_frame=True)]
        if tier == Tier.SPARE:
            heading = heading or Piece(question.shortest.owner, marks.earlier, is_frame=True)
            cuts.append(heading)
        is_pinned = any(
            re.search(pattern, question.text, re.I | re.M) for pattern in request.options.pin_lines
        )
        yield Offer([question.shortest, *cuts], Tier.LIKELY)
        if is_pinned:
            yield Offer([*question.pieces, question.shortest, *cuts], Tier.PINNED)
        if question.cuttable:
            question.cuttable.pieces.head = question.shortest
            yield from question.cuttable.offers(Tier.LIKELY, room)
        yield from (
            answer.cuttable.offers(tier, room) if answer.cuttable else [Offer([answer.shortest], tier)]
        )
    if history:
        yield _last_exchange(history[-1], request, reading)


def _last_exchange(exchange: HistoryCandidate, request: RankingRequest, reading: QueryReading) -> Offer:
    """The last exchange is always kept: whole if it is short, and otherwise with the answer's start."""
    question, answer, room = exchange.question, exchange.answer, request.room()
    opening = [answer.shortest]
    if answer.cuttable:
        first = [*map(answer.cuttable.piece, answer.cuttable.analysis.outline.around(0))]
        if sum(rough_tokens(piece.text) for piece in first) <= room / 3:
            opening = first
        elif rough_tokens(first[0].text) <= room / 3:
            opening = []
        else:
            _shorten(answer, request)
    brief = Offer(
        [question.shortest, *opening], Tier.PINNED, lambda: [Offer([question.shortest], Tier.PINNED)]
    )
    # A request that matches no evidence is, in whatever words, most likely about the last answer.
    is_unmatched = answer.features["last_answer_and_nothing_matches"] > 0.5 and not reading.refers_back
    if answer.cuttable and (
        answer.probability >= 0.5 or (is_unmatched and answer.cuttable.analysis.outline.size < room)
    ):
        return Offer(
            [question.shortest, *answer.cuttable.whole(Tier.PINNED).pieces], Tier.PINNED, lambda: [brief]
        )
    return brief
