"""Finds the stored conversation that a request continues. In any doubt it finds none."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import Connection

from chatloom.context.internal import strip_reasoning
from chatloom.proxy.call_tree import CallLink, CallTree, digest, exchange_digest, letters, node_of
from chatloom.proxy.chat import Chat
from chatloom.store.journal.proxied import MOST_FOUND, FoundCall, find_calls, read_calls
from chatloom.values import Json

_COMPARED_EXCHANGES = 12
_LOOK_BACK = 3
"""Exchanges to search back: a flow may answer without a model, or keep only part of a stopped answer."""
_MOST_CANDIDATES = 8
_SAME_TURN_SECONDS = 120
_KEY_LENGTH, _LONGEST_SEARCHED = 40, 20_000
_MOST_TREES, _MOST_CALLS = 256, 5000


@dataclass(frozen=True, slots=True)
class Caller:
    digest: str
    """A keyed hash of the credentials, the user and the conversation header."""
    user: str
    names_conversation: bool

    @property
    def is_known(self) -> bool:
        return bool(self.user) or self.names_conversation


class CallPosition(NamedTuple):
    """Where a request belongs among the stored calls."""

    tree: CallTree
    link: CallLink
    doubt: str = ""
    """Why no evidence is carried for this history. Empty if the conversation was found."""


def new_position(chat: Chat, doubt: str = "") -> CallPosition:
    history = [exchange_digest(exchange) for exchange in chat.history[-_COMPARED_EXCHANGES:]]
    link = CallLink(node_of(chat), digest(chat.instructions), history=history)
    return CallPosition(CallTree(str(uuid4())), link, doubt)


def search_row(caller: Caller, query: str, reply: str) -> Json:
    reply = strip_reasoning(reply)
    return {
        "caller": caller.digest,
        "question": letters(query[:_LONGEST_SEARCHED]),
        "reply": letters(reply[:_LONGEST_SEARCHED])[:_KEY_LENGTH] if reply.strip() else None,
    }


class Conversations:
    """Caches call trees. A tree is used only after a row has led to it, so a deleted one never is."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._trees: OrderedDict[str, CallTree] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, connection: Connection, caller: Caller, chat: Chat, now: float) -> CallPosition:
        new, since = new_position(chat), now - self._seconds
        for skipped in range(min(len(chat.history), _LOOK_BACK)):
            if positions := self._after_answer(connection, caller, chat, new.link, skipped, since):
                if caller.names_conversation or _carry_the_same(positions):
                    return positions[0]
                return new._replace(doubt="several conversations of this user have this history")
        if caller.names_conversation:
            return self._latest(connection, caller, chat, new, since)
        if chat.history:
            return new._replace(doubt="no recent conversation of this key and user has this history")
        return self._first_turn(connection, caller, chat, new, now)

    def _after_answer(
        self, connection: Connection, caller: Caller, chat: Chat, link: CallLink, skipped: int, since: float
    ) -> list[CallPosition]:
        """The position after each call that may have answered an exchange of the history, latest first."""
        exchange = chat.history[-1 - skipped]
        question = _search_key(exchange.query)
        answer = letters(strip_reasoning(exchange.answer)[:_LONGEST_SEARCHED])
        rows = find_calls(connection, caller.digest, since, question, answer)
        history = link.history[: -1 - skipped]
        matches = [(_shared_exchanges(history, row.link["history"]), row) for row in rows]
        likely = [(count, row) for count, row in matches if count is not None]
        link, positions = replace(link, parent_question=question, skipped=skipped), []
        if (len(rows) == MOST_FOUND or len(likely) > _MOST_CANDIDATES) and not caller.names_conversation:
            return []
        for count, row in likely[:_MOST_CANDIDATES]:
            tree = self._tree(connection, row)
            if (call := tree.calls.get(row.turn)) and call.produced(exchange):
                positions.append((count, CallPosition(tree, replace(link, parent=row.turn))))
        best = max((count for count, _ in positions), default=0)
        return [position for count, position in positions if count == best]

    def _latest(
        self, connection: Connection, caller: Caller, chat: Chat, new: CallPosition, since: float
    ) -> CallPosition:
        """The position after the last turn of the conversation that a header names, whatever the history."""
        if not (rows := find_calls(connection, caller.digest, since)):
            return new
        tree = self._tree(connection, rows[0])
        last = next((call for call in reversed([*tree.calls.values()]) if call.turn.answer), None)
        if last is None:
            return CallPosition(tree, new.link)
        if last.turn.query == chat.query and list(last.link.history) == new.link.history:
            parent = {name: getattr(last.link, name) for name in ("parent", "parent_question", "skipped")}
            return CallPosition(tree, replace(new.link, **parent))
        return CallPosition(
            tree, replace(new.link, parent=last.turn.number, parent_question=_search_key(last.turn.query))
        )

    def _first_turn(
        self, connection: Connection, caller: Caller, chat: Chat, new: CallPosition, now: float
    ) -> CallPosition:
        """Joins another node's call for the same question, or this node's call that asked for a tool."""
        rows = find_calls(connection, caller.digest, now - _SAME_TURN_SECONDS, _search_key(chat.query))
        if len({row.conversation_id for row in rows}) != 1:
            return new
        tree = self._tree(connection, rows[0])
        is_over = any(
            call.link.history or (call.link.node == new.link.node and call.turn.answer and not chat.results)
            for call in [*tree.calls.values()]
        )
        return new if is_over else CallPosition(tree, new.link)

    def _tree(self, connection: Connection, row: FoundCall) -> CallTree:
        with self._lock:
            tree = self._trees.setdefault(row.conversation_id, CallTree(row.conversation_id))
            self._trees.move_to_end(tree.id)
            while len(self._trees) > 1 and (
                len(self._trees) > _MOST_TREES
                or sum(len(t.calls) for t in self._trees.values()) > _MOST_CALLS
            ):
                self._trees.popitem(last=False)
        tree.extend(read_calls(connection, tree.id, len(tree.calls)))
        return tree


def _search_key(query: str) -> str:
    return letters(query[:_LONGEST_SEARCHED])[: 3 * _KEY_LENGTH]


def _shared_exchanges(history: Sequence[str], stored: Sequence[str]) -> int | None:
    """How many trailing exchanges two histories share. None if they cannot be of one conversation."""
    shared = min(len(history), len(stored))
    alike = next((back for back in range(shared) if history[-1 - back] != stored[-1 - back]), shared)
    if alike == shared:
        return alike if alike or not history else None
    # A template's few-shot examples stay at the start, while a memory window slides after them.
    examples = len(history) - alike
    return alike if list(history[:examples]) == list(stored[:examples]) else None


def _carry_the_same(positions: Sequence[CallPosition]) -> bool:
    """If all would carry the same evidence, as after a retry, it does not matter which is meant."""

    def evidence(position: CallPosition) -> list[set[tuple[str, str]]]:
        steps = position.tree.steps(position.link)
        return [
            {(c.link.node, c.link.evidence) for c in calls}
            for s in steps
            if s
            for calls in ([s.answered], s.calls)
        ]

    return len(positions) == 1 or all(
        evidence(position) == evidence(positions[0]) for position in positions[1:]
    )
