"""Finds the stored conversation that a request goes on with. In any doubt it finds none."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import Connection

from chatloom.context.internal import strip_reasoning
from chatloom.proxy.chat import Chat
from chatloom.proxy.lineage import CallLink, Tree, digest, exchange_digest, letters, node_of
from chatloom.store.journal.proxied import MOST_FOUND, Found, find_calls, read_calls
from chatloom.values import Json

_COMPARED_EXCHANGES = 12
_LOOK_BACK = 3
"""A flow may answer without a model, and a stopped answer may be kept shorter than it was sent."""
_MOST_RIVALS = 8
_SAME_TURN_SECONDS = 120
_CUE, _LONGEST_SEARCHED = 40, 20_000
_MOST_TREES, _MOST_CALLS = 256, 5000


@dataclass(frozen=True, slots=True)
class Caller:
    digest: str
    """Of the credentials, the user and the conversation's header."""
    user: str
    names_conversation: bool

    @property
    def is_known(self) -> bool:
        return bool(self.user) or self.names_conversation


class Place(NamedTuple):
    tree: Tree
    link: CallLink
    doubt: str = ""
    """Why the history's evidence is not carried, if it is not."""


def new_place(chat: Chat, doubt: str = "") -> Place:
    history = [exchange_digest(exchange) for exchange in chat.history[-_COMPARED_EXCHANGES:]]
    link = CallLink(node_of(chat), digest(chat.instructions), history=history)
    return Place(Tree(str(uuid4())), link, doubt)


def search_row(caller: Caller, query: str, reply: str) -> Json:
    reply = strip_reasoning(reply)
    return {
        "caller": caller.digest,
        "question": letters(query[:_LONGEST_SEARCHED]),
        "reply": letters(reply[:_LONGEST_SEARCHED])[:_CUE] if reply.strip() else None,
    }


class Conversations:
    """The rows are the truth. A tree is only used once a row has led to it, so a deleted one never is."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._trees: OrderedDict[str, Tree] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, connection: Connection, caller: Caller, chat: Chat, now: float) -> Place:
        new, since = new_place(chat), now - self._seconds
        for skipped in range(min(len(chat.history), _LOOK_BACK)):
            if places := self._answering(connection, caller, chat, new.link, skipped, since):
                if caller.names_conversation or _hold_the_same(places):
                    return places[0]
                return new._replace(doubt="several conversations of this user have this history")
        if caller.names_conversation:
            return self._latest(connection, caller, chat, new, since)
        if chat.history:
            return new._replace(doubt="no recent conversation of this key and user has this history")
        return self._first_turn(connection, caller, chat, new, now)

    def _answering(
        self, connection: Connection, caller: Caller, chat: Chat, link: CallLink, skipped: int, since: float
    ) -> list[Place]:
        """After each call that may have answered an exchange of the history, the latest first."""
        exchange = chat.history[-1 - skipped]
        question, answer = _cue(exchange.query), letters(strip_reasoning(exchange.answer)[:_LONGEST_SEARCHED])
        rows = find_calls(connection, caller.digest, since, question, answer)
        ours = link.history[: -1 - skipped]
        agreements = [(_agreement(ours, row.link["history"]), row) for row in rows]
        likely = [(count, row) for count, row in agreements if count is not None]
        link, places = replace(link, parent_question=question, skipped=skipped), []
        if (len(rows) == MOST_FOUND or len(likely) > _MOST_RIVALS) and not caller.names_conversation:
            return []
        for count, row in likely[:_MOST_RIVALS]:
            tree = self._tree(connection, row)
            if (call := tree.calls.get(row.turn)) and call.gave(exchange):
                places.append((count, Place(tree, replace(link, parent=row.turn))))
        best = max((count for count, _ in places), default=0)
        return [place for count, place in places if count == best]

    def _latest(self, connection: Connection, caller: Caller, chat: Chat, new: Place, since: float) -> Place:
        """After the last turn of the conversation that a header names, whatever the history says."""
        if not (rows := find_calls(connection, caller.digest, since)):
            return new
        tree = self._tree(connection, rows[0])
        last = next((call for call in reversed([*tree.calls.values()]) if call.turn.answer), None)
        if last is None:
            return Place(tree, new.link)
        if last.turn.query == chat.query and list(last.link.history) == new.link.history:
            place = {name: getattr(last.link, name) for name in ("parent", "parent_question", "skipped")}
            return Place(tree, replace(new.link, **place))
        return Place(tree, replace(new.link, parent=last.turn.number, parent_question=_cue(last.turn.query)))

    def _first_turn(
        self, connection: Connection, caller: Caller, chat: Chat, new: Place, now: float
    ) -> Place:
        """Beside another node's call for the same question, or this node's call that asked for a tool."""
        rows = find_calls(connection, caller.digest, now - _SAME_TURN_SECONDS, _cue(chat.query))
        if len({row.conversation_id for row in rows}) != 1:
            return new
        tree = self._tree(connection, rows[0])
        is_over = any(
            call.link.history or (call.link.node == new.link.node and call.turn.answer and not chat.results)
            for call in [*tree.calls.values()]
        )
        return new if is_over else Place(tree, new.link)

    def _tree(self, connection: Connection, row: Found) -> Tree:
        with self._lock:
            tree = self._trees.setdefault(row.conversation_id, Tree(row.conversation_id))
            self._trees.move_to_end(tree.id)
            while len(self._trees) > 1 and (
                len(self._trees) > _MOST_TREES
                or sum(len(t.calls) for t in self._trees.values()) > _MOST_CALLS
            ):
                self._trees.popitem(last=False)
        tree.extend(read_calls(connection, tree.id, len(tree.calls)))
        return tree


def _cue(query: str) -> str:
    return letters(query[:_LONGEST_SEARCHED])[: 3 * _CUE]


def _agreement(ours: Sequence[str], theirs: Sequence[str]) -> int | None:
    """In how many exchanges two histories end alike. None if they cannot be of one conversation."""
    shared = min(len(ours), len(theirs))
    alike = next((back for back in range(shared) if ours[-1 - back] != theirs[-1 - back]), shared)
    if alike == shared:
        return alike if alike or not ours else None
    # A template's examples stay at the start while a window moves on after them.
    examples = len(ours) - alike
    return alike if list(ours[:examples]) == list(theirs[:examples]) else None


def _hold_the_same(places: Sequence[Place]) -> bool:
    """If all would carry the same evidence, as after a retry, it does not matter which is meant."""

    def evidence(place: Place) -> list[set[tuple[str, str]]]:
        steps = place.tree.steps(place.link)
        return [
            {(c.link.node, c.link.evidence) for c in calls}
            for s in steps
            if s
            for calls in ([s.answered], s.calls)
        ]

    return len(places) == 1 or all(evidence(place) == evidence(places[0]) for place in places[1:])
