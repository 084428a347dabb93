"""What one conversation has said and seen."""

import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

from chatloom.context.memory.ledger import Ledger
from chatloom.context.memory.past import MemoryIndex, PastTurn
from chatloom.context.sources import Passage, Source, default_source
from chatloom.context.text.clean import strip_reasoning
from chatloom.context.text.records import as_text
from chatloom.context.tokens import Counter, count_tokens, shorten

_VERSION = 1


class Memory:
    """One conversation's turns, evidence and summary. The same calls always build the same memory.

    Many threads may compile from it at once, while none changes it. Turns are numbered from 1.
    """

    def __init__(self) -> None:
        self._turns: list[PastTurn] = []
        self._ledger = Ledger()
        self._forgotten: list[tuple[int, list[str]]] = []
        self._summary = ""
        self._summary_turn = 0
        self._index = MemoryIndex(self._turns, self._ledger)
        self._lock = threading.Lock()

    @property
    def turn_count(self) -> int:
        return len(self._turns)

    def add_turn(
        self,
        *,
        query: str,
        answer: str = "",
        passages: Sequence[Passage | str | Any] | None = (),
        data: Any = None,
        sources: Sequence[Source] = (),
        at: float | None = None,
        nodes: Iterable[str] = (),
    ) -> None:
        """Record a turn. `at` is its time in seconds, and `nodes` names the nodes that answered in it.

        A turn with no answer adds its evidence, and stays out of history.
        """
        if not isinstance(query, str) or not isinstance(answer, str):
            raise TypeError("A turn's query and answer must be strings.")
        kept = [
            Source(source.name, tuple(source.passages), _snapshot(source.data), source.arguments)
            for source in (default_source(passages, data), *sources)
            if source.passages or source.data is not None
        ]
        number = len(self._turns) + 1
        entries = self._ledger.record(kept, number, at)
        self._turns.append(PastTurn(number, query, strip_reasoning(answer), at, tuple(nodes), kept, entries))

    def set_answer(self, answer: str) -> None:
        """Complete the last turn, if there is one."""
        if self._turns:
            self._index.reopen(self._turns[-1])
            self._turns[-1] = replace(self._turns[-1], answer=strip_reasoning(answer))

    def forget(self, ids: Iterable[str]) -> None:
        """Stop carrying the passages with these ids. The others keep their numbers."""
        unwanted = {ids} if isinstance(ids, str) else set(ids)
        unwanted &= {entry.passage.id for entry in self._ledger.entries if entry.turns}
        if unwanted:
            self._ledger.forget(unwanted)
            self._forgotten.append((len(self._turns), sorted(unwanted)))

    def summary_due(
        self, *, every: int = 5, max_tokens: int = 2000, counter: Counter | None = None
    ) -> tuple[str, int] | None:
        """Once `every` turns are not in the summary: the text to summarise, and the last turn it covers.

        The text is the summary so far and the turns since, cut to `max_tokens`. It is never empty.
        """
        waiting = self._turns[self._summary_turn :]
        if len(waiting) < max(every, 1):
            return None
        counter = counter or count_tokens
        # After a long outage, catch up in steps that leave each turn some room.
        turns = [turn for turn in waiting if turn.query.strip() or turn.answer.strip()]
        turns = turns[: max(every, max_tokens // 100, 1)]
        earlier = shorten(self._summary, max_tokens // 3, counter)
        lines = [f"Summary so far: {earlier}"] if earlier else []
        room = max_tokens - counter("".join(lines))
        messages = [
            f"{role}: {text}" for t in turns for role, text in (("User", t.query), ("Assistant", t.answer))
        ]
        for done, index in enumerate(sorted(range(len(messages)), key=lambda index: len(messages[index]))):
            messages[index] = shorten(messages[index], room // (len(messages) - done) - 1, counter)
            room -= counter(messages[index]) + 1
        text = shorten("\n".join(filter(None, lines + messages)), max_tokens, counter)
        return (text, turns[-1].number) if any(messages) else None

    def set_summary(self, text: str, last_turn: int) -> None:
        """Keep a summary of the turns up to `last_turn`. An empty or outdated one is ignored."""
        if not 1 <= last_turn <= len(self._turns):
            raise ValueError(f"A summary cannot end at turn {last_turn}: there are {len(self._turns)}.")
        text = strip_reasoning(text).strip()
        if text and last_turn >= self._summary_turn:
            self._summary, self._summary_turn = text, last_turn

    def to_json(self) -> str:
        """Everything that `from_json` needs. A passage that many turns retrieved is written once."""
        passages: dict[str, int] = {}

        def stored(source: Source) -> dict[str, Any]:
            texts = (json.dumps(asdict(passage), ensure_ascii=False) for passage in source.passages)
            numbers = [passages.setdefault(text, len(passages)) for text in texts]
            return {
                "name": source.name,
                "passages": numbers,
                "data": source.data,
                "arguments": source.arguments,
            }

        turns = [
            {
                "query": t.query,
                "answer": t.answer,
                "at": t.at,
                "nodes": t.nodes,
                "sources": [*map(stored, t.sources)],
            }
            for t in self._turns
        ]
        state = {
            "version": _VERSION,
            "passages": [json.loads(text) for text in passages],
            "turns": turns,
            "forgotten": self._forgotten,
            "summary": [self._summary, self._summary_turn],
        }
        # A lone surrogate becomes its JSON escape, so that the text can be stored anywhere.
        return json.dumps(state, ensure_ascii=False).encode(errors="backslashreplace").decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Raises `ValueError` for anything that `to_json` of this or an older release did not write."""
        memory = cls()
        try:
            memory._restore(json.loads(text))
        except (LookupError, TypeError, AttributeError, json.JSONDecodeError) as error:
            raise ValueError(f"This is not a saved Memory: {error!r}") from None
        return memory

    def _restore(self, state: Mapping[str, Any]) -> None:
        if state["version"] != _VERSION:
            raise ValueError(f"This Memory was saved in format {state['version']}: upgrade chatloom.")
        passages = [Passage(**fields) for fields in state["passages"]]
        forgotten: dict[int, list[str]] = {}
        for turn_count, ids in state["forgotten"]:
            forgotten.setdefault(turn_count, []).extend(ids)
        for turn in state["turns"]:
            sources = [
                Source(**source | {"passages": [passages[number] for number in source["passages"]]})
                for source in turn["sources"]
            ]
            self.add_turn(**turn | {"sources": sources})
            if self.turn_count in forgotten:
                self.forget(forgotten[self.turn_count])
        self._summary, self._summary_turn = state["summary"]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(),)


def _snapshot(data: Any) -> str | None:
    return None if data is None else as_text(data)


def is_only_turns(memory: Memory) -> bool:
    """Whether replaying a memory's turns would rebuild it: nothing was forgotten or summarised."""
    return not (memory._forgotten or memory._summary)


def index_of(memory: Memory | None) -> MemoryIndex:
    """The compiler's view of a memory, with its indexes brought up to date."""
    memory = memory or Memory()
    with memory._lock:
        memory._index.catch_up()
        memory._index.summary = memory._summary, memory._summary_turn
    return memory._index
