"""Gather the turns worth scoring, as pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from chatloom.context.memory.past import Recall, Turn
from chatloom.context.pack.pieces import Owner, Piece
from chatloom.context.rank.scoring import Document, Row
from chatloom.context.selection import Exchange
from chatloom.context.text.analysis import analyse
from chatloom.context.text.clean import take_echoes
from chatloom.context.text.language import ABOUT_THE_USER
from chatloom.context.text.terms import Term, attribute_keys, clip, fold, holders, terms
from chatloom.context.tokens import GAP, Counter, rough_tokens, shorten

_FOUND_PER_QUESTION = 5
_NEIGHBOURS = {1: 0.75, 2: 0.65, 3: 0.55, 4: 0.4, -1: 0.55, -2: 0.45}
"""What a turn's terms count for so many turns on: a thing is named once, and then talked about."""
_RECENT = (0.1, 0.01, 0.005)
"""The value of the last turns, whatever they say."""
_FITS_EASILY = 10
"""They count for so many times more if together they take a quarter of the allowance or less."""
_PRIOR = 0.2
_USERS_WORDS = 4
_OPENING = 4


def find_turns(
    past: Recall, questions: Sequence[Sequence[Term]], allowance: int, window: int | None, node: str | None
) -> list[Turn]:
    """The latest turns that could fit, and older ones that the questions find, oldest first."""

    def is_spoken(turn: Turn) -> bool:
        return bool(turn.query.strip() and turn.answer.strip()) and (node is None or node in turn.nodes)

    visible: Iterator[Turn] = filter(is_spoken, reversed(past.turns))
    earliest = 1
    if window is not None:
        recent = list(islice(visible, window))
        visible, earliest = iter(recent), recent[-1].number if recent else len(past.turns) + 1

    def usable(number: int) -> bool:
        return earliest <= number <= len(past.turns) and is_spoken(past.turns[number - 1])

    numbers: set[int] = set()
    size = 0.0
    for turn in visible:
        if size > 1.5 * allowance and len(numbers) >= len(_RECENT):
            break
        numbers.add(turn.number)
        size += rough_tokens(turn.query) + rough_tokens(turn.answer)
    else:
        questions = ()
    for asked in questions:
        numbers.update(past.turn_index.search(attribute_keys(asked), 2 * _FOUND_PER_QUESTION, usable))
        for number in past.turn_index.search(asked, _FOUND_PER_QUESTION, usable):
            numbers.update(filter(usable, (number + step for step in (0, *_NEIGHBOURS))))
    return [past.turns[number - 1] for number in sorted(numbers)]


@dataclass(eq=False, slots=True)
class Said:
    """A turn as pieces. One that would take much of the allowance can be kept in part."""

    turn: Turn
    answer: str
    whole: Piece
    document: Document
    short: Exchange | None = None
    """The least of it that is kept, if it can be kept in part."""
    start: Piece | None = None
    query: Piece | None = None
    sentences: dict[int, Piece] = field(default_factory=dict)

    def pieces(self) -> list[Piece]:
        return [self.whole, *filter(None, (self.start, self.query)), *self.sentences.values()]

    def render(self, kept: set[Piece]) -> Exchange | None:
        if self.whole in kept:
            return Exchange(self.turn.number, self.turn.query, self.answer)
        if not self.short or self.start not in kept:
            return None
        analysis = analyse(self.answer, verbatim=True)
        indices = [index for index, piece in self.sentences.items() if piece in kept]
        answer = analysis.join(indices)
        if 0 not in indices:
            answer = f"{self.short.answer} {answer}".rstrip()
        if max(indices, default=0) < len(analysis.units) - 1:
            answer += f" {GAP}"
        return Exchange(self.turn.number, self.turn.query if self.query in kept else self.short.query, answer)


def favour_the_users_words(history: Sequence[Said], query: str) -> None:
    """Asked "what date did I give?", prefer turns with a date on the user's side."""
    if ABOUT_THE_USER.search(clip(query)):
        for said in history:  # people say early on what they want
            said.document.prior *= 1 + _OPENING / said.turn.number
        asked = [term for term in terms(query) if term.is_attribute]
        texts = [clip(said.turn.query) for said in history]
        folded = [fold(text) for text in texts]
        for index in {index for term in asked for index in holders(term, folded, texts)}:
            history[index].document.prior *= _USERS_WORDS


def as_pieces(
    turns: Sequence[Turn],
    questions: Sequence[Sequence[Term]],
    allowance: int,
    tags: Sequence[str],
    counter: Counter,
) -> list[Said]:
    answers = [(turn, take_echoes(turn.answer, tags)[0]) for turn in turns]
    history = [
        _said(turn, answer, questions, allowance, counter) for turn, answer in answers if answer.strip()
    ]
    documents = {said.turn.number: said.document for said in history}
    for number, document in documents.items():
        near = ((documents.get(number + step), share) for step, share in _NEIGHBOURS.items())
        document.neighbours = [(other, share) for other, share in near if other]
    recent = history[-len(_RECENT) :]
    is_small = all(not said.short for said in recent) and (
        sum(counter(said.whole.text) for said in recent) <= allowance / 4
    )
    for said, value in zip(reversed(recent), _RECENT, strict=False):
        said.whole.value, said.whole.relevant = value * (_FITS_EASILY if is_small else 1), True
    if history:
        last = history[-1]
        (last.start or last.whole).pinned = True
        for order, piece in enumerate(last.sentences.values()):
            piece.value, piece.relevant = 0.03 / (1 + order), True
    return history


def _said(
    turn: Turn, answer: str, questions: Sequence[Sequence[Term]], allowance: int, counter: Counter
) -> Said:
    owner = Owner("history", "", "", turn.number)
    text = f"{turn.query}\n{answer}"
    whole = Piece(owner, text, expected=True)
    said = Said(turn, answer, whole, Document([], prior=_PRIOR, turn=turn.number))
    if rough_tokens(text) <= allowance / 5 or (len(text) < 8 * allowance and counter(text) <= allowance // 3):
        said.document.rows.append(Row(whole, turn.folded, 0))
        return said
    analysis = analyse(answer, verbatim=True)
    room = max(allowance // 8, 4)
    opening = analysis.unit_text(0)
    said.short = short = Exchange(
        turn.number, shorten(turn.query, room, counter) or GAP, shorten(opening, room, counter) or GAP
    )
    said.start = start = Piece(owner, f"{short.query}\n{short.answer} {GAP}")
    said.query = Piece(owner, "" if short.query == turn.query else turn.query, needs=[start])
    said.document.rows.append(Row(said.query, fold(clip(turn.query)), -1))
    for index in analysis.candidates(questions, allowance // 4):
        is_free = not index and short.answer == opening
        said.sentences[index] = Piece(owner, "" if is_free else analysis.unit_text(index))
    for index, piece in said.sentences.items():
        needs = analysis.units[index].needs
        piece.needs = [start, *(said.sentences[need] for need in needs)]
        said.document.rows.append(Row(piece, analysis.folded(index), index, (-1, *needs)))
    if len(said.sentences) == len(analysis.units):
        whole.text, whole.needs = "", [said.query, *said.sentences.values()]
    return said
