"""Indexes over a memory, and the passages that each turn used. They are built when first needed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from chatloom.context.lazy import lazy
from chatloom.context.memory.ledger import ContentKey, Entry, Ledger, content_key
from chatloom.context.sources import Source
from chatloom.context.text.analysis import analyse
from chatloom.context.text.index import Index
from chatloom.context.text.names import name_of, names_title, subject_of
from chatloom.context.text.signature import UNFILTERED, search, titled
from chatloom.context.text.statements import statement
from chatloom.context.text.terms import clip, fold, word_terms

_HITS_PER_TERM = 16
MOST_RANKS = 10
"""Only this many of a retrieval's best passages can become subjects."""
_OPENING = 200
"""Characters. A message says early what it is about."""
_EARLIER_TURNS = 3
_EARLIER_PASSAGES = 4


@dataclass(frozen=True, eq=False)
class PastTurn:
    number: int
    query: str
    answer: str
    at: float | None
    nodes: tuple[str, ...]
    sources: Sequence[Source]
    entries: Sequence[tuple[Entry, int]]
    """Its passages in the ledger, each with its rank in its source."""

    @lazy
    def folded_query(self) -> str:
        return fold(self.query)

    @lazy
    def folded_answer(self) -> str:
        return fold(self.answer)

    @lazy
    def user_statement(self) -> str:
        """The statements in the query, such as what users say of themselves."""
        return statement(clip(self.query))


class Attribution(NamedTuple):
    """The passages that a turn's answer probably used, judged by its words and the retriever's order."""

    passages: dict[ContentKey, float]
    """Each passage's likelihood, relative to the likeliest."""
    subject: str = ""
    """The subject of the likeliest passage."""
    support: float = 0
    """Roughly how many of the turn's words occur only in the likeliest passage."""


def _attribute(turn: PastTurn, ranks: dict[ContentKey, tuple[Entry, int]]) -> Attribution:
    if not ranks:
        return Attribution({})
    opening = f"{turn.query[:_OPENING]}\n{turn.answer[:_OPENING]}"
    folded, answered = fold(opening), fold(turn.answer[:_OPENING])
    texts = [titled(title[:200], analyse(text).searchable) for title, text in ranks]
    support = [2.0 * names_title(folded, name_of(entry.passage)) for entry, _ in ranks.values()]
    for (needle,), term in word_terms(opening).items():
        if term.is_key and len(needle) > 1:
            positions = search(term, texts)
            # The retriever went by the query's words, so they prove less than the answer's.
            weight = term.weight * (1 if needle in answered else 0.5)
            for index in positions:
                support[index] += weight / len(positions)
    odds = [(0.5 + own) / (1 + rank) ** 0.3 for own, (_, rank) in zip(support, ranks.values(), strict=True)]
    best = odds.index(max(odds))
    relative = {passage: own / odds[best] for passage, own in zip(ranks, odds, strict=True)}
    return Attribution(relative, subject_of(list(ranks.values())[best][0].passage), support[best])


class MemoryIndex:
    def __init__(self, turns: list[PastTurn], ledger: Ledger) -> None:
        self.turns = turns
        self.ledger = ledger
        self.summary = "", 0
        self.turn_index = Index(_HITS_PER_TERM)
        self.entry_index = Index(_HITS_PER_TERM)
        self.result_index = Index(_HITS_PER_TERM)
        self.attributions: list[Attribution] = []
        """One for each turn."""
        self.subjects: dict[str, dict[ContentKey, Entry]] = {}
        """The passages of each subject. Both are in the order of their last retrieval."""
        self.history_turns: defaultdict[str | None, list[int]] = defaultdict(list)
        """The turns that history may use: all under None, and by node those in which the node answered."""
        self.statement_turns: list[int] = []
        """The turns whose query contains a statement."""
        self.last_reading: Any = None
        """The latest query's `QueryReading`, which rewriting and ranking both need. A new turn clears it."""
        self._entries_done = self._results_done = 0

    def catch_up(self) -> None:
        for position in range(self._entries_done, len(self.ledger.entries)):
            passage = self.ledger.entries[position].passage
            self.entry_index.put(position, titled(passage.title, analyse(passage.text).searchable))
        for position in range(self._results_done, len(self.ledger.results)):
            result = self.ledger.results[position]
            self.result_index.put(
                position, titled(result.arguments, analyse(result.text, verbatim=True).searchable)
            )
        for turn in self.turns[len(self.attributions) :]:
            self._index_turn(turn)
        self._entries_done, self._results_done = len(self.ledger.entries), len(self.ledger.results)

    def reopen(self, turn: PastTurn) -> None:
        """Undo the indexing of the last turn, since its answer is about to change."""
        del self.attributions[turn.number - 1 :]
        for numbers in (self.statement_turns, *self.history_turns.values()):
            if numbers[-1:] == [turn.number]:
                numbers.pop()

    def latest_entries(self, subject: str, count: int) -> list[Entry]:
        return list(islice(reversed(self.subjects.get(subject, {}).values()), count))

    def _index_turn(self, turn: PastTurn) -> None:
        self.last_reading = None
        self.turn_index.put(turn.number, (turn.folded_query + turn.folded_answer, UNFILTERED))
        if turn.query.strip() and turn.answer.strip():
            for node in {None, *turn.nodes}:
                self.history_turns[node].append(turn.number)
            if turn.user_statement:
                self.statement_turns.append(turn.number)
        ranks = {
            content_key(entry.passage): (entry, rank) for entry, rank in turn.entries if rank < MOST_RANKS
        }
        for passage, (entry, _) in reversed(ranks.items()):
            subject = subject_of(entry.passage)
            self.subjects[subject] = entries = self.subjects.pop(subject, {})
            entries.pop(passage, None)
            entries[passage] = entry
        # A follow-up is often answered from what an earlier turn retrieved.
        for attribution in reversed(self.attributions[-_EARLIER_TURNS:]):
            for entry in self.latest_entries(attribution.subject, _EARLIER_PASSAGES):
                ranks.setdefault(content_key(entry.passage), (entry, 1))
        self.attributions.append(_attribute(turn, ranks))
