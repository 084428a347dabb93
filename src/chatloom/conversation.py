"""A conversation as a process caches it between turns, so that a turn reads only new rows."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from chatloom.context.internal import Memory, Passage, Source, count_tokens, lazy, strip_reasoning
from chatloom.offload import LONG, begin, copying_size, offload, weigh
from chatloom.store.journal.records import Claim, PastTurn
from chatloom.values import Json, redact, to_json

T = TypeVar("T")

CITATIONS_OPEN, CITATIONS_CLOSE = "\n\n<CONTEXT>\n", "\n</CONTEXT>"
_MAX_DATA_SIZE = 20_000_000
_CHARACTERS_FOR_AN_ITEM = 8
_CHARACTERS_FOR_A_TURN = 100
# Overestimates: documents and tool results were measured at 2 bytes a character, even once analysed.
_BYTES_FOR_A_CHARACTER, _BYTES_FOR_AN_ANALYSED_ONE = 3, 12


@dataclass(frozen=True)
class HistoryTurn:
    """An earlier turn, with the answer as a model is to read it."""

    past: PastTurn
    answer: str

    @lazy
    def tokens(self) -> int:
        return count_tokens(self.past.query) + count_tokens(self.answer)

    async def count(self) -> int:
        """`tokens`, counted off the event loop if the turn is long."""
        size = 0 if "tokens" in vars(self) else len(self.past.query) + len(self.answer)
        return await offload(lambda: self.tokens, size)


class Conversation:
    def __init__(self, conversation_id: str, *, cites_in_answers: bool = False) -> None:
        self.id = conversation_id
        self.exchanges: list[HistoryTurn] = []
        self._cites_in_answers = cites_in_answers
        self.summary = ("", 0)
        self._memory = Memory()
        self.passage_ids: set[str] = set()
        """The passages of all turns that got an answer."""
        self._size = self._pending_size = self._largest_turn = 0
        """In characters: all turns, those not yet added to `_memory`, and the largest turn."""
        self._computing = asyncio.Lock()

    def __len__(self) -> int:
        return len(self.exchanges)

    @property
    def size_in_bytes(self) -> int:
        """An estimate of the memory that the conversation takes."""
        return bytes_for(self._size, analysed=self._size - self._pending_size)

    async def catch_up(self, claim: Claim) -> None:
        def work() -> None:
            for turn in claim.new_turns:
                self.add(turn)

        turns = claim.new_turns
        await offload(work, len(turns) * _CHARACTERS_FOR_A_TURN + copying_size([t.sources for t in turns]))
        self.set_summary(claim.summary, claim.summary_turn)

    def add(self, turn: PastTurn) -> None:
        if turn.number > len(self):
            answer = turn.answer
            if self._cites_in_answers and answer.endswith(CITATIONS_CLOSE) and CITATIONS_OPEN in answer:
                answer = answer.rpartition(CITATIONS_OPEN)[0]
            self.exchanges.append(HistoryTurn(turn, strip_reasoning(answer)))
            passages = [passage for source in turn.sources for passage in source["passages"]]
            if answer:
                self.passage_ids.update(passage["id"] for passage in passages)
            size = size_of_turn(turn)
            self._size, self._pending_size = self._size + size, self._pending_size + size
            self._largest_turn = max(self._largest_turn, size)

    def set_summary(self, text: str, last_turn: int) -> None:
        if last_turn > self.summary[1]:
            self.summary = (text, last_turn)

    async def compute(self, work: Callable[[Memory], T], size: int = 0) -> T:
        """Call `work` with the conversation's `Memory`, on a thread if that may take long.

        `size` measures its other input. `Memory` is filled on use, so an app with no budget never pays.
        """
        await self._computing.acquire()
        # The compiler analyses an old turn when it first needs it, which may be long after it was added.
        size += max(self._pending_size, self._largest_turn)
        exchanges, self._pending_size = self.exchanges[self._memory.turn_count :], 0
        if size < LONG:
            try:
                return work(self._memory_with(exchanges))
            finally:
                self._computing.release()
        job = asyncio.wrap_future(begin(lambda: work(self._memory_with(exchanges)), size))
        # Cancelling cannot end the thread, so the lock is held until the thread finishes.
        job.add_done_callback(lambda _: self._computing.release())
        return await asyncio.shield(job)

    def _memory_with(self, exchanges: Sequence[HistoryTurn]) -> Memory:
        for exchange in exchanges:
            add_to_memory(self._memory, exchange.past, exchange.answer)
        if 0 < self.summary[1] <= self._memory.turn_count:
            self._memory.set_summary(*self.summary)
        return self._memory


def add_to_memory(memory: Memory, turn: PastTurn, answer: str) -> None:
    """Add a stored turn to the compiler's memory, with its `answer` as a model is to read it."""
    sources = [source_from_json(source) for source in turn.sources]
    # The compiler skips a turn with no query, so a turn of only files uses their names.
    query = turn.query if turn.query.strip() else " ".join(file["filename"] for file in turn.files)
    memory.add_turn(query=query, answer=answer, sources=sources, at=turn.at, nodes=turn.model_nodes)


def bytes_for(characters: int, *, analysed: int) -> int:
    return characters * _BYTES_FOR_A_CHARACTER + analysed * _BYTES_FOR_AN_ANALYSED_ONE


def size_of_turn(turn: PastTurn) -> int:
    passages = sum(len(passage["text"]) for source in turn.sources for passage in source["passages"])
    data = _data_size([source["data"] for source in turn.sources])
    return _CHARACTERS_FOR_A_TURN + len(turn.query) + len(turn.answer) + passages + data


def size_of(sources: Sequence[Source]) -> int:
    """In characters."""
    passages = sum(len(passage.text) for source in sources for passage in source.passages)
    return passages + _data_size([source.data for source in sources])


def _data_size(results: list[Any]) -> int:
    return weigh(results, _MAX_DATA_SIZE, _CHARACTERS_FOR_AN_ITEM)


def source_to_json(source: Source, secrets: Collection[str] = ()) -> Json:
    """Secrets are masked in values only, since a secret may happen to equal one of the keys."""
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
