"""Gather the turns worth scoring, weigh what each side said, and offer it to the packer."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from chatloom.context.chances import Features, chances, worth
from chatloom.context.memory.past import PastTurn
from chatloom.context.pack.pieces import LIKELY_ENOUGH, Offer, Piece, PieceOwner, Tier
from chatloom.context.query.reading import QueryReading
from chatloom.context.rank.body import Body
from chatloom.context.rank.matching import Matches, relative
from chatloom.context.rank.request import RankingRequest
from chatloom.context.rank.units import Units, meaning_bonuses
from chatloom.context.text.analysis import analyse
from chatloom.context.text.clean import take_echoes
from chatloom.context.text.language import FIRST_PERSON
from chatloom.context.text.marks import marks_for
from chatloom.context.text.statements import statement
from chatloom.context.text.terms import Term, attribute_keys, clip, fold, holders
from chatloom.context.tokens import GAP, rough_tokens, shorten

_FOUND_PER_QUESTION = 5
_NEAR = (1, 2, 3, 4, -1, -2)
"""A thing is named in one turn, and talked about so many turns on."""
_REACH = [(step, 1 - order / 10) for order, step in enumerate((0, *_NEAR))][::-1]
_MOST_TELLING = 12

# No label says what a model needs in order to follow a talk, or which old remark makes an answer unsafe.
# So these least chances are set by hand.
_RECENT = (0.2, 0.03, LIKELY_ENOUGH)
_TOLD_OF_SELF = 0.2
_TOLD = 0.05
_ASKED = 0.003
_TELLING_SHARE = 0.18
"""Of the allowance: what statements may take by their least chances alone."""


@dataclass(eq=False, slots=True)
class HistoryMessage:
    """One side of a turn. One that would take much of the allowance can be kept in part."""

    text: str
    folded: str
    least: Piece
    """All of a short message. For a long one, its two ends, once `_shorten` has filled them in."""
    body: Body | None = None
    chance: float = 0
    features: Features = field(default_factory=dict)

    @property
    def pieces(self) -> list[Piece]:
        return list(self.body.pieces.values()) if self.body else [self.least]

    def render(self, kept: set[Piece]) -> str:
        shown = self.body.render(kept) if self.body else ""
        if self.body and shown == self.body.analysis.text:
            return self.text
        return shown or (self.least.text if self.least in kept else "")


@dataclass(eq=False, slots=True)
class HistoryCandidate:
    turn: PastTurn
    position: int
    """Among the turns that this prompt may hold, from 0."""
    asked: HistoryMessage
    answered: HistoryMessage


def find_turns(request: RankingRequest, reading: QueryReading) -> list[HistoryCandidate]:
    """The latest turns that could fit, those that tell of the user, and those that words find, in order."""
    past = request.past
    spoken = past.spoken.get(request.node, [])
    start = 0 if request.window is None else max(len(spoken) - request.window, 0)

    def position(number: int) -> int:
        at = bisect_left(spoken, number)
        return at - start if at < len(spoken) and spoken[at] == number else -1

    def usable(number: int) -> bool:
        return position(number) >= 0

    numbers: set[int] = set()
    size = 0.0
    for at in reversed(range(start, len(spoken))):
        if size > 1.5 * request.allowance and len(numbers) >= len(_RECENT):
            break
        turn = past.turns[spoken[at] - 1]
        numbers.add(turn.number)
        # An answer may be left out and its question kept, so a long one does not end the search.
        size += rough_tokens(turn.query) + min(rough_tokens(turn.answer), request.allowance / 10)
    if len(numbers) < len(spoken) - start:
        telling = (*past.telling[:_MOST_TELLING], *past.telling[-_MOST_TELLING:], spoken[start])
        numbers.update(filter(usable, telling))
        for asked in reading.questions:
            numbers.update(past.turn_index.search(attribute_keys(asked), 2 * _FOUND_PER_QUESTION, usable))
            for number in past.turn_index.search(asked, _FOUND_PER_QUESTION, usable):
                numbers.update(filter(usable, (number + step for step in (0, *_NEAR))))
    found = (_said(past.turns[number - 1], position(number), request, reading) for number in sorted(numbers))
    return [said for said in found if said.answered.text.strip()]


def _said(turn: PastTurn, position: int, request: RankingRequest, reading: QueryReading) -> HistoryCandidate:
    owner, allowance, counter = PieceOwner("history", "", "", turn.number), request.allowance, request.counter

    def message(text: str, folded: str, head: Piece) -> HistoryMessage:
        if rough_tokens(text) <= allowance / 16 or (
            len(text) < 8 * allowance and counter(text) <= allowance / 4
        ):
            return HistoryMessage(text, folded, Piece(owner, text, needs=[head]))
        analysis = analyse(text, verbatim=True)
        ends = Piece(owner, "", needs=[head])
        scored = analysis.candidates(reading.questions, allowance // 4)
        return HistoryMessage(text, folded, ends, Body(analysis, owner, scored, head))

    asked = message(turn.query, turn.folded_query, Piece(owner, "", is_frame=True))
    _shorten(asked, request)
    answer = take_echoes(turn.answer, request.options.echoed_tags)[0]
    folded = turn.folded_answer if answer is turn.answer else fold(answer)
    return HistoryCandidate(turn, position, asked, message(answer, folded, asked.least))


def _shorten(message: HistoryMessage, request: RankingRequest) -> None:
    """This takes many token counts, and few answers' ends are ever offered, so it is done on demand."""
    if message.body:
        message.least.text = shorten(message.text, max(request.allowance // 8, 4), request.counter) or GAP


def weigh_turns(
    history: Sequence[HistoryCandidate],
    request: RankingRequest,
    reading: QueryReading,
    evidence: float,
    matched: float,
) -> None:
    """`evidence` is the chance of the likeliest passage or result."""
    if not history:
        return
    messages = [message for said in history for message in (said.asked, said.answered)]
    rows = _features(history, messages, request, reading, evidence, matched)
    best = max((row["words"] for row in rows), default=0)
    meaning = meaning_bonuses([message.text for message in messages], request.similarity, best)
    for message, row, chance in zip(messages, rows, chances("message", rows, meaning), strict=True):
        message.features, message.chance = row, chance
    for said, least in zip(reversed(history), _RECENT, strict=False):
        said.answered.chance = max(said.answered.chance, least)
    _favour_the_users_words(history, request)

    long = [message for message in messages if message.body]
    bodies = [message.body for message in long if message.body]
    if long:
        units = Units(bodies, None, reading, request.past, request.similarity)
        for number, message in enumerate(long):
            bodies[number].chance = message.chance
            units.weigh(number, {reading.query: worth(message.chance)})
    for message in messages:
        message.least.value = message.chance / (8 if message.body else 1)
    for said in history:
        for piece in said.asked.pieces if said.asked.body else ():
            if FIRST_PERSON.search(statement(piece.text)):
                piece.value = max(piece.value, said.asked.chance / 2)


def _favour_the_users_words(history: Sequence[HistoryCandidate], request: RankingRequest) -> None:
    """What users say of themselves is short, and no retrieval can bring it back."""

    def least_chance(said: HistoryCandidate) -> float:
        is_of_self = FIRST_PERSON.search(said.turn.told) or not said.position
        return _TOLD_OF_SELF if is_of_self and said.turn.told else _TOLD if said.turn.told else _ASKED

    room = _TELLING_SHARE * request.room()
    for said in sorted(
        history, key=lambda said: (-least_chance(said), said.position > 0, -said.asked.chance)
    ):
        said.asked.chance = max(said.asked.chance, least_chance(said) if room > 0 else _ASKED)
        room -= rough_tokens(said.asked.least.text)


def _features(
    history: Sequence[HistoryCandidate],
    messages: Sequence[HistoryMessage],
    request: RankingRequest,
    reading: QueryReading,
    evidence: float,
    matched: float,
) -> list[Features]:
    wording = reading.wording
    folded, texts = [message.folded for message in messages], [clip(message.text) for message in messages]
    matches = Matches(len(messages), partial(holders, folded=folded, texts=texts))
    plain = [term for term in reading.terms if not term.is_attribute]
    words = matches.scores(plain)
    attribute = matches.scores([term for term in reading.terms if term.is_attribute])
    in_turn, nearby = (relative(scores) for scores in _in_turns(history, matches, plain))
    unmatched = (
        (evidence > 0)
        * max(1 - 3 * matched, 0)
        * (1 - wording.compares)
        * (not any(term.is_attribute for term in reading.terms))
    )
    fitting = relative(
        [nearby[at // 2] * (0.3 + attribute[at]) + words[at] / 2 for at in range(len(messages))]
    )
    rows: list[Features] = []
    for at, message in enumerate(messages):
        said, is_answer = history[at // 2], at % 2
        is_last = at // 2 == len(history) - 1
        is_last_answer, is_question = is_answer and is_last, 1 - is_answer
        told = said.turn.told if is_question else ""
        rows.append(
            {
                "bias": 1,
                "words": words[at],
                "fits_best": fitting[at] ** 2,
                "words_in_turn": in_turn[at // 2],
                "words_nearby": nearby[at // 2],
                "attribute_and_words_nearby": attribute[at] * nearby[at // 2],
                "any_evidence": evidence > 0,
                "words_but_evidence": evidence * in_turn[at // 2],
                "length": math.log(min(len(message.folded), 400) / 50 + 0.1),
                "answer": is_answer,
                "last_answer": is_last_answer,
                "answer_and_reworks": is_answer * wording.reworks,
                "answer_and_reworks_all": is_answer * wording.reworks_all,
                "last_answer_and_reworks": is_last_answer * (wording.reworks - wording.reworks_all),
                "answer_and_nothing_matches": is_answer * unmatched,
                "last_answer_and_nothing_matches": is_last_answer * unmatched,
                "telling": bool(told),
                "telling_and_evidence": (evidence > 0) * bool(told and FIRST_PERSON.search(told)),
                "opening": is_question / (1 + said.position),
                "opening_and_evidence": (evidence > 0) * bool(told) / (1 + said.position),
                "about_the_user_and_attribute": is_question * wording.about_the_user * attribute[at],
            }
        )
    return rows


def _in_turns(
    history: Sequence[HistoryCandidate], matches: Matches, asked: Sequence[Term]
) -> list[list[float]]:
    """For each turn, the weight of the terms that it holds; and the same with the turns near it."""
    places = {said.turn.number: at for at, said in enumerate(history)}
    own, nearby = [0.0] * len(history), [0.0] * len(history)
    for share, messages in matches.weighed(asked):
        holding = {index // 2 for index in messages}
        numbers = [history[at].turn.number for at in holding]
        reach = {}
        for step, part in _REACH:
            for number in numbers:
                reach[places.get(number + step)] = part
        for at in holding:
            own[at] += share
        for near, part in reach.items():
            if near is not None:
                nearby[near] += share * part
    return [own, nearby]


def offers(
    history: Sequence[HistoryCandidate], request: RankingRequest, reading: QueryReading
) -> Iterator[Offer]:
    """Every message of the user's comes before any answer that does not bear on the query."""
    room = request.room()
    for said in history:
        asked, answered = said.asked, said.answered
        cuts = Piece(asked.least.owner, marks_for(asked.text).answer, is_frame=True)
        is_pinned = any(re.search(pattern, asked.text, re.I | re.M) for pattern in request.options.pin_lines)
        yield Offer([asked.least, cuts], Tier.LIKELY)
        if is_pinned:
            yield Offer([*asked.pieces, asked.least, cuts], Tier.PINNED)
        if asked.body:
            asked.body.pieces.head = asked.least
            yield from asked.body.offers(Tier.LIKELY, room)
        tier = Tier.LIKELY if answered.chance >= LIKELY_ENOUGH else Tier.SPARE
        yield from answered.body.offers(tier, room) if answered.body else [Offer([answered.least], tier)]
    if history:
        yield _last_exchange(history[-1], request, reading)


def _last_exchange(said: HistoryCandidate, request: RankingRequest, reading: QueryReading) -> Offer:
    """It always stays: whole if it is short, and otherwise with the answer's start."""
    asked, answered, room = said.asked, said.answered, request.room()
    opening = [answered.least]
    if answered.body:
        first = [*map(answered.body.piece, answered.body.analysis.outline.around(0))]
        if sum(rough_tokens(piece.text) for piece in first) <= room / 3:
            opening = first
        elif rough_tokens(first[0].text) <= room / 3:
            opening = []
        else:
            _shorten(answered, request)
    least = Offer([asked.least, *opening], Tier.PINNED, lambda: [Offer([asked.least], Tier.PINNED)])
    # A request that matches no evidence is, in whatever words, most likely about the last answer.
    is_unmatched = answered.features["last_answer_and_nothing_matches"] > 0.5 and not reading.points_back
    if answered.body and (
        answered.chance >= 0.5 or (is_unmatched and answered.body.analysis.outline.size < room)
    ):
        return Offer([asked.least, *answered.body.whole(Tier.PINNED).pieces], Tier.PINNED, lambda: [least])
    return least
