"""Recorded conversations, and the filter that picks those to replay."""

import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from sqlalchemy import Connection, select

from chatloom.store.database.connection import Database
from chatloom.store.journal.ledger import read_turns
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.inspection import turns_between
from chatloom.store.queries.runs import find_run
from chatloom.store.tables import runs
from chatloom.values import Json

_TURNS_A_READ = 20


@dataclass(frozen=True, slots=True)
class RecordedTurn:
    run: RunRecord
    sources: Sequence[Json] = ()
    model_nodes: Sequence[str] = ()
    trace: Json | None = None
    """None for a turn that ran elsewhere. Then `sources` is all that is known of its nodes."""

    def is_of_other_version(self, version: str) -> bool:
        """Whether it is known that the export or the config has changed since."""
        return self.run.version not in (None, version)


@dataclass(frozen=True, slots=True)
class Recording:
    """A conversation, or one run of a workflow."""

    id: str
    user: str
    times: Sequence[float]
    """When each turn began."""
    read: Callable[[int], AsyncIterator[RecordedTurn]] = field(repr=False)
    """Reads the given number of turns from the start."""
    first: int = 0
    """The turns before this position only make up the history."""

    def __len__(self) -> int:
        return len(self.times) - self.first


@dataclass(frozen=True, slots=True)
class SampleFilter:
    since: float | None = None
    until: float | None = None
    user: str | None = None
    sample: int | None = None
    """A number of turns. Whole conversations are drawn, since a turn needs those before it."""
    seed: int = 0

    def of(self, recordings: Sequence[Recording]) -> list[Recording]:
        chosen = [self._in_range(r) for r in recordings if self.user in (None, r.user)]
        chosen = [recording for recording in chosen if len(recording) > 0]
        if self.sample is None:
            return chosen
        drawn, left = [], self.sample
        for recording in sorted(chosen, key=lambda recording: self.shuffle_key(recording.id)):
            if left > 0:
                drawn.append(replace(recording, times=recording.times[: recording.first + left]))
                left -= len(recording)
        return drawn

    def shuffle_key(self, name: str) -> bytes:
        """A key for a seeded shuffle. It does not change when other conversations are added."""
        return hashlib.sha256(f"{self.seed}:{name}".encode()).digest()

    def _in_range(self, recording: Recording) -> Recording:
        times = recording.times
        first = sum(self.since is not None and at < self.since for at in times)
        end = sum(self.until is None or at < self.until for at in times)
        return replace(recording, times=times[:end], first=first)


async def stored_recordings(database: Database, app_name: str) -> list[Recording]:
    """Oldest first. A run that is under way, or waits at a form, is not yet a turn."""
    query = (
        select(*runs.c["id", "conversation_id", "end_user", "created_at"])
        .where(runs.c.app == app_name, runs.c.status.not_in(("running", "paused")))
        .where(runs.c.turn.is_not(None) | runs.c.conversation_id.is_(None))
        .order_by(runs.c.created_at)
    )
    times: dict[tuple[str, str, bool], list[float]] = {}
    for row in await database.read(lambda connection: connection.execute(query).all()):
        key = (row.conversation_id or row.id, row.end_user, bool(row.conversation_id))
        times.setdefault(key, []).append(row.created_at)
    return [
        Recording(name, user, began, partial(_stored_turns if is_chat else _stored_run, database, name))
        for (name, user, is_chat), began in times.items()
    ]


async def _stored_turns(database: Database, conversation_id: str, count: int) -> AsyncIterator[RecordedTurn]:
    def read(after: int, connection: Connection) -> list[RecordedTurn]:
        through = min(after + _TURNS_A_READ, count)
        records = turns_between(connection, conversation_id, after + 1, through)
        return [
            RecordedTurn(run, past.sources, past.model_nodes, read_trace(connection, run.id))
            for run, past in zip(
                records, read_turns(connection, conversation_id, after, through), strict=False
            )
        ]

    for after in range(0, count, _TURNS_A_READ):
        for turn in await database.read(partial(read, after)):
            yield turn


async def _stored_run(database: Database, run_id: str, count: int) -> AsyncIterator[RecordedTurn]:
    yield await database.read(lambda c: RecordedTurn(find_run(c, run_id), trace=read_trace(c, run_id)))
