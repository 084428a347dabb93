"""Finds the conversation behind a history that a client resent, so that its evidence still carries.

A history that ends at a conversation's last turn continues it. Any other (an answer regenerated, a
message edited) starts a new conversation, with the evidence of the turns that are the same.

Without a `user`, two people can send one history. So such a conversation holds only its messages and
passages of knowledge bases, and is continued only by a client that sent all of its history.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import time
from typing import Any, NamedTuple
from uuid import uuid4

from sqlalchemy import Connection

from chatloom.context.internal import strip_reasoning
from chatloom.store.journal import bookmarks
from chatloom.store.journal.bookmarks import Bookmark
from chatloom.store.journal.ledger import read_turns
from chatloom.store.journal.records import Outcome, RunRecord
from chatloom.store.journal.transcripts import ImportedTurn, append_turns
from chatloom.store.journal.variables import write_variable
from chatloom.store.queries.conversations import Owner

ANONYMOUS_USER = ""
"""The user of requests that name none. No route of Dify's API can name it."""

_LOOK_BACK = 3  # turns; a client keeps less of a stopped answer than was stored, so its last may not match


class ClientTurn(NamedTuple):
    query: str
    answer: str

    def plain(self) -> "ClientTurn":
        """Clients drop reasoning and trim blanks."""
        return ClientTurn(" ".join(self.query.split()), " ".join(strip_reasoning(self.answer).split()))


class _Match(NamedTuple):
    length: int
    end: int
    """The history's `[end - length : end]` are the turns that lead up to the bookmark."""
    mark: Bookmark


@dataclass(frozen=True, slots=True)
class OpenAIHistory:
    owner: Owner
    inputs: Mapping[str, Any]
    history: Sequence[ClientTurn]
    model_nodes: Sequence[str]

    def conversation(self, connection: Connection) -> str:
        match = self._best_match(connection)
        if match and match.length == len(self.history) and match.mark.is_last:
            sent_all = match.mark.turn == match.length
            if (sent_all or self.owner.user != ANONYMOUS_USER) and bookmarks.take(connection, match.mark):
                return match.mark.conversation_id
        return self._branch(connection, match)

    def remember(self, connection: Connection, run: RunRecord) -> None:
        bookmarks.add_bookmark(connection, run, self._digest(ClientTurn(run.query, run.answer)))

    def _digest(self, exchange: ClientTurn) -> str:
        identity = json.dumps([*self.owner, self.inputs, *exchange.plain()], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()

    def _best_match(self, connection: Connection) -> _Match | None:
        plain = [exchange.plain() for exchange in self.history]
        for end in range(len(plain), max(len(plain) - _LOOK_BACK, 0), -1):
            matches = []
            for mark in bookmarks.find_bookmarks(connection, self._digest(plain[end - 1])):
                stored = bookmarks.exchanges_up_to(connection, mark, end)
                same = [ClientTurn(*row).plain() == plain[end - 1 - back] for back, row in enumerate(stored)]
                matches.append(_Match([*same, False].index(False), end, mark))
            if matches:
                return max(matches, key=lambda match: (match.length, match.mark.is_last))
        return None

    def _branch(self, connection: Connection, match: _Match | None) -> str:
        conversation_id, began = str(uuid4()), time() - len(self.history) / 1000
        runs = [
            RunRecord(
                str(uuid4()),
                *self.owner,
                conversation_id,
                query,
                {},
                [],
                began + at / 1000,
                None,
                "succeeded",
                answer,
            )
            for at, (query, answer) in enumerate(self.history)
        ]
        turns = [ImportedTurn(run, model_nodes=self.model_nodes) for run in runs]
        if match:
            known = read_turns(connection, match.mark.conversation_id, match.mark.turn - match.length)
            for at, past in enumerate(known[: match.length], match.end - match.length):
                # With its own time, so that a tool's result still shows its age and expires.
                run = replace(runs[at], files=list(past.files), created_at=past.at)
                turns[at] = ImportedTurn(run, past.sources, past.model_nodes)
        for later, earlier in zip(turns[:0:-1], turns[-2::-1], strict=True):
            earlier.run.created_at = min(earlier.run.created_at, later.run.created_at - 0.001)
        append_turns(connection, turns)
        for name, value in bookmarks.variables_at(connection, match.mark).items() if match else ():
            write_variable(connection, conversation_id, name, value)
        return conversation_id


def without_personal_data(outcome: Outcome) -> Outcome:
    """The outcome without personal data: tools' results, uploads and variables."""
    outcome.run.files = []
    sources = [
        source | {"data": None, "arguments": "", "passages": passages}
        for source in outcome.sources
        if (passages := [p for p in source["passages"] if p["metadata"].get("_source") == "knowledge"])
    ]
    return replace(outcome, sources=sources, variables={})
