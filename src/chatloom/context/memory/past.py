"""Indexes over a memory, and what each of its turns was about. They are built when first needed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from chatloom.context.memory.ledger import Content, Entry, Ledger, content
from chatloom.context.sources import Source
from chatloom.context.text.analysis import analyse
from chatloom.context.text.index import Index
from chatloom.context.text.language import COMPARES, CONTINUES, PRONOUN, THE_OTHER, ordinals
from chatloom.context.text.terms import clip, fold, is_unspaced, size, subject_words, word_terms

_HITS_PER_TERM = 16
_UNSURE = 0.4
_MARGIN = 1.5
"""A new passage must hold so many more of a turn's words, the more its query leans on the last."""
_MOST_PASSAGES = 10
_MOST_SUBJECTS = 100
_OPENING = 200
"""Characters. An answer says early what it is about."""
_NAME = re.compile(
    r"(?<=[^.?!\s])\s(?!I\b)[A-Z]|[A-Za-z]-?\d|\d{4}|[A-Za-z][\u3040-\u9fff]|[\u3040-\u9fff][A-Za-z]|[《「]"
)
_FILE_TYPE = re.compile(r"\.[a-z]{2,4}$", re.I)


@dataclass(frozen=True, eq=False)
class Turn:
    number: int
    query: str
    answer: str
    at: float | None
    nodes: tuple[str, ...]
    sources: Sequence[Source]
    entries: Sequence[tuple[Entry, int]]
    """Its passages in the ledger, each with its rank in its source."""

    @cached_property
    def folded(self) -> str:
        return fold(f"{self.query}\n{self.answer}")

    @cached_property
    def focus(self) -> dict[Content, float]:
        """How far it was about each of its passages, the likeliest first and at 1.

        The retriever's order is a guess. What was then asked and answered tells which passage served.
        """
        entries = [(entry, rank) for entry, rank in self.entries if rank < _MOST_PASSAGES]
        passages = [content(entry.passage) for entry, _ in entries]
        shares = _support(f"{self.query[:_OPENING]}\n{self.answer[:_OPENING]}", passages)
        odds = [
            ((0.5 + share) / (1 + rank) ** 0.4, content(entry.passage))
            for (entry, rank), share in zip(entries, shares, strict=True)
        ]
        odds.sort(key=lambda pair: -pair[0])
        focus: dict[Content, float] = {}
        for chance, passage in odds:
            focus.setdefault(passage, chance / odds[0][0])
        return focus

    @property
    def title(self) -> str:
        """The title of the passage that it was most about."""
        return next(iter(self.focus), ("", ""))[0]

    @property
    def subject(self) -> str:
        """Tells what it brought up from what other turns did."""
        if self.title and not is_file_name(self.title):
            return self.title
        return " ".join(subject_words(self.query)).casefold()

    def names_a_title(self, text: str) -> bool:
        folded = fold(clip(text))
        return any(names_title(folded, entry.passage.title) for entry, _ in self.entries[:_MOST_PASSAGES])


def is_follow_up(query: str) -> bool:
    """Whether a query's wording leans on what came before."""
    return any(wording.search(clip(query)) for wording in (PRONOUN, CONTINUES, THE_OTHER))


def is_file_name(title: str) -> bool:
    return _FILE_TYPE.search(title) is not None


def has_name(query: str) -> bool:
    return _NAME.search(clip(query)) is not None


def names_title(folded_query: str, title: str) -> bool:
    """Whether a query holds a title, leaving aside a file type or a note in brackets."""
    needle = _title_needle(title[:200])
    return needle is not None and needle in folded_query


@lru_cache(maxsize=4096)
def _title_needle(title: str) -> str | None:
    name = fold(re.split("[(（]", _FILE_TYPE.sub("", title))[0])
    return name[is_unspaced(name[1]) : len(name) - is_unspaced(name[-2])] if len(name) >= 4 else None


def _leads(turns: Sequence[Turn]) -> list[Content]:
    """The passage that each turn was most about, if it had any."""
    return [next(iter(turn.focus)) for turn in turns if turn.focus]


def _support(said: str, passages: Sequence[Content], folded_besides: str = "") -> list[float]:
    """For each passage, about how many of the words said it holds and the others do not."""
    texts = [fold(title[:200]) + analyse(text).whole for title, text in passages]
    folded = fold(said)
    shares = [float(names_title(folded, title)) for title, _ in passages]
    for (needle,), term in word_terms(said).items():
        if term.is_key and len(needle) > 1 and needle not in folded_besides:
            holding = [index for index, text in enumerate(texts) if needle in text]
            for index in holding:
                shares[index] += term.weight / len(holding)
    return shares


@lru_cache(maxsize=4096)
def _dependence(query: str) -> float:
    """`Recall.dependence`, as far as the wording alone tells."""
    points_back = is_follow_up(query)
    for _, wording in ordinals(query):
        query = query.replace(wording, " ")
    count = size(subject_words(query))
    if not count:
        return 1
    if has_name(query):
        return _UNSURE if points_back and count <= 3 else 0
    if points_back:
        return 0.9 if count <= 4 else _UNSURE
    if COMPARES.search(query) and count <= 3:
        return 0.8
    return _UNSURE if count <= 3 else 0.2 if count <= 5 else 0


def _is_known(word: str, folded: str) -> bool:
    if not is_unspaced(word):
        return fold(word) in folded
    covered = {at + step for at in range(len(word) - 1) if word[at : at + 2] in folded for step in (0, 1)}
    return len(covered) > 0.6 * len(word)


class Recall:
    def __init__(self, turns: list[Turn], ledger: Ledger) -> None:
        self.turns = turns
        self.ledger = ledger
        self.summary = "", 0
        self.turn_index = Index(_HITS_PER_TERM)
        self.entry_index = Index(_HITS_PER_TERM)
        self.result_index = Index(_HITS_PER_TERM)
        self.subjects: list[Turn] = []
        """The turns that brought up something new."""
        self.current: list[Turn] = []
        """The turns that brought up what the last turn was about."""
        self._current_before: list[Turn] = []
        self._turns_done = self._entries_done = self._results_done = 0

    def catch_up(self) -> None:
        for position in range(self._entries_done, len(self.ledger.entries)):
            passage = self.ledger.entries[position].passage
            self.entry_index.put(position, fold(passage.title) + analyse(passage.text).whole)
        for position in range(self._results_done, len(self.ledger.results)):
            result = self.ledger.results[position]
            self.result_index.put(
                position, fold(result.arguments) + analyse(result.text, verbatim=True).whole
            )
        for turn in self.turns[self._turns_done :]:
            self.turn_index.put(turn.number, turn.folded)
            self._follow(turn)
        self._turns_done = len(self.turns)
        self._entries_done, self._results_done = len(self.ledger.entries), len(self.ledger.results)

    def reopen(self, turn: Turn) -> None:
        """Take back what was made of the last turn, since its answer is about to change."""
        if turn.number <= self._turns_done:
            self._turns_done -= 1
            self.current = self._current_before
            if self.subjects and self.subjects[-1] is turn:
                self.subjects.pop()

    def dependence(self, query: str) -> float:
        """How much a query leans on earlier turns for its subject, from 0 to 1."""
        query = clip(query)
        leaning = _dependence(query)
        if leaning != _UNSURE or has_name(query) or not self.current:
            return leaning
        # A short question in the words of the present subject's best passage is about that subject.
        known = "".join(analyse(text).whole for _, text in _leads(self.current))
        return 0.8 if all(_is_known(word, known) for word in subject_words(query)) else leaning

    def names_a_subject(self, text: str) -> bool:
        """Whether a text spells out the title of something that was asked about."""
        folded = fold(text)
        return any(names_title(folded, turn.title) for turn in self.subjects[-_MOST_SUBJECTS:])

    def latest_subjects(self) -> list[Turn]:
        """The last few things asked about, the latest first."""
        latest: dict[str, Turn] = {}
        for turn in reversed(self.subjects[-8:]):
            latest.setdefault(turn.subject, turn)
        return list(latest.values())

    def other_subjects(self) -> list[Turn]:
        """What "the other one" may mean: the latest subject that is not the present one."""
        present = {turn.subject for turn in self.current}
        return [turn for turn in self.latest_subjects() if turn.subject not in present][:1]

    def nth_subjects(self, position: int) -> list[Turn]:
        """What "the second one" may mean: the second thing asked about, by title and by turn."""
        if position < 0:
            return self.subjects[-1:]
        by_title: dict[str, Turn] = {}  # several questions may be about one thing
        for turn in self.subjects[:_MOST_SUBJECTS]:
            if turn.sources and len(by_title) <= position:
                by_title.setdefault(turn.subject, turn)
        found = [*by_title.values()][position:] + self.subjects[position : position + 1]
        return list(dict.fromkeys(found))

    def _follow(self, turn: Turn) -> None:
        query, self._current_before = clip(turn.query), self.current
        if self._changes_subject(turn):
            self.subjects.append(turn)
            self.current = [turn]
        elif positions := ordinals(query):
            meant = [subject for position, _ in positions[:3] for subject in self.nth_subjects(position)[:1]]
            self.current = meant or self.current
        elif THE_OTHER.search(query):
            self.current = self.other_subjects() or self.current
        elif COMPARES.search(query):
            self.current = self.latest_subjects()[:2]

    def _changes_subject(self, turn: Turn) -> bool:
        query = clip(turn.query)
        if (turn.sources and not self.subjects) or turn.names_a_title(query):
            return True
        leaning = self.dependence(query)
        is_explicit = has_name(query) or ordinals(query) or PRONOUN.search(query) or THE_OTHER.search(query)
        if is_explicit or not leaning:
            return leaning < 0.5
        present = _leads(self.latest_subjects()[:2] if COMPARES.search(query) else self.current)
        if not present or not turn.focus:
            return leaning < 0.5
        # "And for teams?" and "and the price?" look alike. The passage that answered tells them apart.
        # The query's own words prove nothing, since the retriever went by them.
        new, *old = _support(turn.answer[:_OPENING], _leads([turn]) + present, fold(query))
        return _leads([turn])[0] not in present and new - max(old) > _MARGIN * (leaning - 0.5)
