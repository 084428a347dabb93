"""A conversation as a process holds it between turns, so that a turn reads only what is new."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from chatloom.context import Memory, Passage
from chatloom.context.sources import Source
from chatloom.context.text.clean import strip_reasoning
from chatloom.context.tokens import count_tokens
from chatloom.store.records import Claim, PastTurn
from chatloom.values import Json, redact, to_json

CITATIONS_OPEN, CITATIONS_CLOSE = "\n\n<CONTEXT>\n", "\n</CONTEXT>"


@dataclass(frozen=True)
class Exchange:
    """An earlier turn, with the answer as a model is to read it."""

    past: PastTurn
    answer: str

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.past.query) + count_tokens(self.answer)


class Conversation:
    def __init__(self, conversation_id: str, *, cites_in_answers: bool = False) -> None:
        self.id = conversation_id
        self.exchanges: list[Exchange] = []
        self._cites_in_answers = cites_in_answers
        self.summary = ("", 0)
        self._memory = Memory()
        self.passage_ids: set[str] = set()
        """Of the turns that were answered."""
        self.unread = 0
        """Characters that the compiler has yet to analyse, by which a caller can foresee a long wait."""

    def __len__(self) -> int:
        return len(self.exchanges)

    def catch_up(self, claim: Claim) -> None:
        for turn in claim.new_turns:
            self.add(turn)
        self.set_summary(claim.summary, claim.summary_turn)

    def add(self, turn: PastTurn) -> None:
        if turn.number > len(self):
            answer = turn.answer
            if self._cites_in_answers and answer.endswith(CITATIONS_CLOSE) and CITATIONS_OPEN in answer:
                answer = answer.rpartition(CITATIONS_OPEN)[0]
            self.exchanges.append(Exchange(turn, strip_reasoning(answer)))
            passages = [passage for source in turn.sources for passage in source["passages"]]
            if answer:
                self.passage_ids.update(passage["id"] for passage in passages)
            self.unread += len(answer) + sum(len(passage["text"]) for passage in passages)

    def set_summary(self, text: str, last_turn: int) -> None:
        if last_turn > self.summary[1]:
            self.summary = (text, last_turn)

    @property
    def memory(self) -> Memory:
        """The compiler's view. It is brought up to date on use, so a faithful app never pays for it."""
        for exchange in self.exchanges[self._memory.turn_count :]:
            past = exchange.past
            sources = [source_from_json(source) for source in past.sources]
            # The compiler passes over a turn with no query, so one of files alone goes by their names.
            query = past.query if past.query.strip() else " ".join(file["filename"] for file in past.files)
            self._memory.add_turn(
                query=query, answer=exchange.answer, sources=sources, at=past.at, nodes=past.speakers
            )
        self.unread = 0
        if 0 < self.summary[1] <= len(self):
            self._memory.set_summary(*self.summary)
        return self._memory


def source_to_json(source: Source, secrets: Collection[str] = ()) -> Json:
    """Only content is masked, since a secret may happen to spell one of the names."""
    mask = partial(redact, secrets=secrets)
    passages = [
        {"id": mask(p.id), "title": mask(p.title), "text": mask(p.text), "metadata": mask(p.metadata)}
        for p in source.passages
    ]
    return {
        "name": source.name,
        "arguments": mask(source.arguments),
        "data": mask(to_json(source.data)),
        "passages": passages,
    }


def source_from_json(data: dict[str, Any]) -> Source:
    return Source(
        data["name"], [Passage(**passage) for passage in data["passages"]], data["data"], data["arguments"]
    )
