"""Carries a live run's events to a listener on another replica.

The listener asks for the events from a number on, and the run's process answers once it has some.
Neither keeps any state for the other, so a lost signal costs only a second request.
"""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import get_args
from uuid import uuid4

from chatloom.background import BackgroundTasks
from chatloom.engine.events import Event, RunFinished, TextDelta
from chatloom.runtime.run import Run
from chatloom.runtime.trace import node_from_json, node_to_json
from chatloom.store.database.notifications import Signals
from chatloom.values import File, Json

_WAIT_SECONDS = 1.0
_GATHER_SECONDS = 0.02
_EVENTS_AT_ONCE = 2000
_KINDS = {kind.type: kind for kind in get_args(Event)}


@dataclass(slots=True)
class Position:
    """How far a listener has read. After a pause a run starts a new stretch, whose events count from 0."""

    run_id: str
    answer_length: int
    stretch: int | None = None
    """The part of the run between two pauses, identified by the number of steps before it."""
    events: int = 0
    is_over: bool = False


class EventRelay:
    def __init__(self, signals: Signals, runs: Mapping[str, Run]) -> None:
        self._signals, self._runs = signals, runs
        self._requests: dict[str, tuple[list[str], asyncio.Event]] = {}
        self._answering = BackgroundTasks()
        signals.on("ask", self._on_ask)
        signals.on("answer", self._on_answer)

    async def next_events(self, position: Position) -> list[Event]:
        """Advances `position`. Empty if no event came soon. A run's end is read from the store."""
        parts, complete = self._requests[token := uuid4().hex] = [], asyncio.Event()
        try:
            await self._signals.send("ask", token, position.run_id, position.stretch, position.events)
            await asyncio.wait_for(complete.wait(), _WAIT_SECONDS * 1.5)
        except TimeoutError:
            return []
        finally:
            del self._requests[token]
        answer = json.loads("".join(parts))
        events = [_event_from_json(event) for event in answer["events"]]
        position.stretch, position.is_over = answer["stretch"], answer["is_over"]
        position.events += len(events)
        if before_pause := answer["before_pause"][position.answer_length :]:
            events.insert(1, TextDelta(before_pause, ()))
        position.answer_length += sum(len(event.text) for event in events if isinstance(event, TextDelta))
        return events

    def _on_answer(self, token: str, left: int, part: str) -> None:
        if request := self._requests.get(token):
            request[0].append(part)
            if not left:
                request[1].set()

    def _on_ask(self, token: str, run_id: str, stretch: int | None, start: int) -> None:
        run = self._runs.get(run_id)
        if run and (run.result.status == "running" if stretch is None else stretch == run.steps_before_pause):
            self._answering.start(self._answer(token, run, start))

    async def _answer(self, token: str, run: Run, start: int) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        batch: list[Event] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                batch = (await anext(run.batches(start), batch))[:_EVENTS_AT_ONCE]
        answer = {
            "stretch": run.steps_before_pause,
            "before_pause": run.answer_before_pause if batch and not start else "",
            "events": [_event_to_json(event) for event in batch if not isinstance(event, RunFinished)],
            "is_over": run.is_over and len(batch) < _EVENTS_AT_ONCE,
        }
        await self._signals.send_long("answer", token, json.dumps(answer, default=File.to_json))


def _event_to_json(event: Event) -> Json:
    data: Json = {field.name: getattr(event, field.name) for field in fields(event)} | {"type": event.type}
    return data | {"node": node_to_json(data["node"])} if "node" in data else data


def _event_from_json(data: Json) -> Event:
    if "node" in data:
        data["node"] = node_from_json(data["node"])
    if "source" in data:
        data["source"] = tuple(data["source"])
    event: Event = _KINDS[data.pop("type")](**data)
    return event
