"""Follows a run that a client comes back to, wherever it runs and whether or not it has ended."""

import asyncio
from collections.abc import AsyncGenerator, Iterator

from sqlalchemy import Connection

from chatloom.engine.events import (
    Event,
    Form,
    NodeFinished,
    NodeRun,
    NodeStarted,
    RunFinished,
    RunResult,
    RunStarted,
    TextDelta,
)
from chatloom.models.base import Usage
from chatloom.offload import copying_size, offload
from chatloom.runtime.relay import Position
from chatloom.runtime.run import Run
from chatloom.runtime.trace import node_from_json
from chatloom.server.dify import shapes
from chatloom.server.dify.run_events import Frames
from chatloom.server.state import Server
from chatloom.store.journal.forms import open_forms
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.conversations import Owner, get_run
from chatloom.values import Json

_LONGEST_WAIT = 1.0


class RunFollower:
    """Streams the run from its beginning, or from now: live while it is under way, else as it was stored."""

    def __init__(self, server: Server, frames: Frames, *, from_now: bool = False) -> None:
        self._server, self._frames = server, frames
        self._first = frames.record
        self._answer_length = len(self._first.answer) if from_now else 0
        self._steps = self._first.steps if from_now else 0
        self._from_now = from_now
        self._skips_backlog = from_now and self._first.status == "running"
        self._relayed: set[tuple[str, int]] = set()
        """The events of this stretch that another replica has already relayed."""

    async def stream(self, *, past_pauses: bool) -> AsyncGenerator[str, None]:
        if self._from_now and self._first.status not in ("running", "paused"):
            stored = await self._server.files.with_fresh_links(self._owner, self._first.outputs)
            ending = shapes.run_end(self._first, _result(self._first, self._first.answer, stored, []))
            yield self._frames.event("workflow_finished", {"data": ending})
            return
        while True:
            async for events in self._stretch():
                async for text in self._frames.of(events):
                    yield text
            record = self._frames.record
            self._answer_length, self._steps, self._skips_backlog = len(record.answer), record.steps, False
            if record.status != "paused" or not past_pauses:
                return

    async def _stretch(self) -> AsyncGenerator[list[Event], None]:
        """Events up to the next pause or the end. On SQLite, another process's run shows only once stored."""
        server, position, pause = self._server, Position(self._first.id, self._answer_length), 0.02
        self._relayed.clear()
        while position.events or not (run := server.host.runs.get(self._first.id)):
            is_stored = await server.database.read(self._stored_run)
            if is_stored and (stored := await server.database.scan(self._read)):
                yield await self._replay(*stored)
                return
            if server.database.is_postgres and not position.is_over:
                events = await server.relay.next_events(position)
                self._answer_length = position.answer_length
                self._relayed.update(map(_event_key, events))
                yield self._without_backlog(events)
            else:
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_WAIT)
        async for events in self._live(run):
            yield events

    async def _live(self, run: Run) -> AsyncGenerator[list[Event], None]:
        before_pause = run.answer_before_pause[self._answer_length :]
        await run.begun()
        self._frames.record = run.record
        async for batch in run.batches():
            if before_pause:
                batch.insert(1, TextDelta(before_pause, ()))
                before_pause = ""
            yield self._without_backlog(batch)

    def _without_backlog(self, events: list[Event]) -> list[Event]:
        """A listener's first batch is the backlog, which one that follows from now on skips."""
        if not (self._skips_backlog and events):
            return events
        self._skips_backlog = False
        return [event for event in events if isinstance(event, RunFinished)]

    @property
    def _owner(self) -> Owner:
        return Owner.of(self._first)

    def _stored_run(self, connection: Connection) -> RunRecord | None:
        """None until the stretch that is followed has ended."""
        record = get_run(connection, self._first.app, self._first.end_user, self._first.id)
        is_ahead = record.status == "running" or (record.status == "paused" and record.steps == self._steps)
        return None if is_ahead else record

    def _read(self, connection: Connection) -> tuple[RunRecord, Json] | None:
        if not (record := self._stored_run(connection)):
            return None
        nodes = (read_trace(connection, record.id) or {}).get("nodes", [])
        return record, {"nodes": nodes[self._steps :], "forms": open_forms(connection, record.id)}

    async def _replay(self, record: RunRecord, stored: Json) -> list[Event]:
        shown = {
            "text": record.answer[self._answer_length :],
            "answer": record.answer,
            "outputs": record.outputs,
        }
        fresh = await self._server.files.with_fresh_links(self._owner, stored | shown)
        self._frames.record = record
        return await offload(lambda: self._events(record, fresh), copying_size(fresh["nodes"]))

    def _events(self, record: RunRecord, fresh: Json) -> list[Event]:
        result = _result(record, fresh["answer"], fresh["outputs"], fresh["forms"])
        events: list[Event] = [RunStarted(record.id, record.conversation_id, record.inputs, self._steps > 0)]
        events += _node_events([node_from_json(node) for node in fresh["nodes"]])
        events = [event for event in events if _event_key(event) not in self._relayed]
        events += [TextDelta(fresh["text"], ())] if fresh["text"] else []
        return [*events, RunFinished(result)]


def _result(record: RunRecord, answer: str, outputs: Json, forms: list[Json]) -> RunResult:
    return RunResult(
        record.id,
        record.conversation_id,
        record.status,  # type: ignore[arg-type]
        answer,
        outputs,
        record.error,
        citations=record.citations,
        usage=Usage.from_json(record.usage) if record.usage else Usage(),
        forms=[Form(**form) for form in forms],
    )


def _event_key(event: Event) -> tuple[str, int]:
    return event.type, event.node.index if isinstance(event, NodeStarted | NodeFinished) else 0


def _node_events(nodes: list[NodeRun]) -> Iterator[Event]:
    """Nodes in the order they began, each finishing before the next that is not inside it."""
    under_way: list[NodeRun] = []
    for node in nodes:
        while under_way and len(under_way[-1].rounds) >= len(node.rounds):
            yield NodeFinished(under_way.pop())
        yield NodeStarted(node)
        under_way.append(node)
    yield from map(NodeFinished, reversed(under_way))
