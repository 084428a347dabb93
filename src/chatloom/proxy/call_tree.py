"""Which stored calls lead up to a request, and the memory that they make.

A conversation is a tree. Each call names the call whose reply ended its history, so a regenerated answer
is a second branch. The calls that a flow's other nodes made in the same turn are its siblings.
"""

import re
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

from chatloom.context.internal import Memory, Source, lazy, strip_reasoning
from chatloom.conversation import source_from_json
from chatloom.proxy.chat import Chat, ChatTurn
from chatloom.proxy.compiling import PROXY_NODE
from chatloom.proxy.evidence import tool_sources
from chatloom.store.journal.records import PastTurn
from chatloom.values import Json

_CLOCK = re.compile(
    r"(?<!\d)\d++(?:[-/:.：年月日时分]\s?\d++)++(?:\s?[ap]m\b)?"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b|(?:星期|周)[一二三四五六日天]",
    re.I | re.A,
)
_ID = re.compile(r"[0-9a-f-]{6,}", re.I)
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_SHORTEST_REPEATED_QUERY = 4


@dataclass(frozen=True)
class CallLink:
    """Where a call stands in its conversation."""

    node: str
    instructions: str
    """A digest, as are `evidence` and each item of `history`."""
    evidence: str = ""
    history: Sequence[str] = ()
    """The request's last few exchanges."""
    parent: int | None = None
    """The stored turn whose reply ends the request's history."""
    parent_question: str = ""
    """That turn's question, as the history gave it."""
    skipped: int = 0
    """How many exchanges lie between the parent and this call, which no model answered."""


@dataclass(frozen=True)
class StoredCall:
    turn: PastTurn
    link: CallLink

    @lazy
    def sources(self) -> list[Source]:
        return [source_from_json(source) for source in self.turn.sources]

    @lazy
    def question(self) -> str:
        return letters(self.turn.query)

    def produced(self, exchange: ChatTurn) -> bool:
        """Matches loosely: a template may add words to the query, and an answer node to the reply."""
        reply = _unspaced(strip_reasoning(self.turn.answer))
        is_asked = _unspaced(exchange.query) in _unspaced(self.turn.query)
        return bool(reply) and is_asked and reply in _unspaced(exchange.answer)


class FlowTurn(NamedTuple):
    """One earlier turn of the flow."""

    answered: StoredCall
    calls: Sequence[StoredCall]
    """`answered` and its siblings."""

    def of(self, node: str) -> StoredCall | None:
        if self.answered.link.node == node:
            return self.answered
        own = [call for call in self.calls if call.link.node == node]
        return own[-1] if len({call.link.evidence for call in own}) == 1 else None


class _MemoryTurn(NamedTuple):
    call: int | None
    exchange: tuple[str, str] | None
    """The query and the answer. None once the turn has left the history."""


class CallTree:
    """The calls of one stored conversation. Thread-safe."""

    def __init__(self, conversation_id: str) -> None:
        self.id = conversation_id
        self.calls: dict[int, StoredCall] = {}
        self._siblings: dict[tuple[int | None, int], list[StoredCall]] = {}
        self._memories: dict[str, tuple[Memory, list[_MemoryTurn]]] = {}
        self._lock = threading.Lock()

    def extend(self, calls: Iterable[tuple[PastTurn, Json]]) -> None:
        with self._lock:
            for turn, link in calls:
                if turn.number not in self.calls:
                    call = self.calls[turn.number] = StoredCall(turn, CallLink(**link))
                    self._siblings.setdefault((call.link.parent, call.link.skipped), []).append(call)

    def steps(self, link: CallLink) -> list[FlowTurn | None]:
        """The turns that lead up to a call, oldest first. None stands for an unknown turn."""
        steps: list[FlowTurn | None] = []
        while link.parent is not None and (call := self.calls.get(link.parent)):
            siblings = self._siblings[call.link.parent, call.link.skipped]
            same_turn = [
                other for other in siblings if other.turn.answer and link.parent_question in other.question
            ]
            steps += [*[None] * link.skipped, FlowTurn(call, same_turn)]
            link = call.link
        return steps[::-1]

    def borrow_memory(self, link: CallLink, chat: Chat) -> "BorrowedMemory":
        """A memory whose last turns are the chat's history, with the evidence that its node was sent."""
        steps = self.steps(link)
        steps = [*[None] * (len(chat.history) - len(steps)), *steps]
        exchanges = [*[None] * (len(steps) - len(chat.history)), *chat.history]
        calls = [step and step.of(link.node) for step in steps]
        wanted = [
            _MemoryTurn(
                call.turn.number if call else None, (exchange.query, exchange.answer) if exchange else None
            )
            for call, exchange in zip(calls, exchanges, strict=True)
        ]
        with self._lock:
            memory, known = self._memories.pop(link.node, (Memory(), []))
        pairs = zip(known, wanted, strict=False)
        if len(known) > len(wanted) or any(
            a.call != b.call or b.exchange not in (None, a.exchange) for a, b in pairs
        ):
            memory, known = Memory(), []
        stored = [call or (step.answered if step else None) for step, call in zip(steps, calls, strict=True)]
        for step, call, exchange in list(zip(steps, calls, exchanges, strict=True))[len(known) :]:
            turn = exchange or (step and step.answered.turn)
            memory.add_turn(
                query=turn.query if turn else "",
                answer=turn.answer if turn else "",
                sources=call.sources if call else tool_sources(exchange.results if exchange else ()),
                at=(call or step.answered).turn.at if step else None,
                nodes=[PROXY_NODE] if call else [],
            )
        numbers = {at: call.turn for at, call in enumerate(stored, 1) if call}
        last = next(filter(None, reversed(calls)), None)
        return BorrowedMemory(memory, numbers, last, [*known, *wanted[len(known) :]])

    def give_back(self, link: CallLink, borrowed: "BorrowedMemory") -> None:
        with self._lock:
            self._memories[link.node] = borrowed.memory, borrowed.known
            if len(self._memories) > 8:
                del self._memories[next(iter(self._memories))]


class BorrowedMemory(NamedTuple):
    memory: Memory
    stored_turns: dict[int, PastTurn]
    """Maps the memory's turn numbers to the stored turns."""
    last_call: StoredCall | None
    """The previous call of the same node."""
    known: list[_MemoryTurn]


def node_of(chat: Chat) -> str:
    """Tells a flow's LLM nodes apart, by their instructions without a clock, an id or the question."""
    query, text = chat.query.strip(), chat.instructions
    if len(query) >= _SHORTEST_REPEATED_QUERY:
        for before in (": ", ":", "：", "\n"):
            text = f"{text}\n".replace(f"{before}{query}\n", f"{before}\n")
    text = _ID.sub(lambda found: "" if re.search(r"\d", found[0]) else found[0], text)
    return digest(_unspaced(_CLOCK.sub("", text)))


def digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def exchange_digest(exchange: ChatTurn) -> str:
    return digest(f"{_unspaced(exchange.query)} {_unspaced(strip_reasoning(exchange.answer))}")


def letters(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", text)


def _unspaced(text: str) -> str:
    return "".join(text.split())
