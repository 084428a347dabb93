"""Carries a live run's events to a listener on another replica.

The listener asks for the events from a number on, and the run's process answers once it has some.
Neither keeps any state for the other, so a lost signal costs only a second asking.
"""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import get_args
from uuid import uuid4

from chatloom.engine.events import Event, RunFinished, TextDelta
from chatloom.runtime.run import Run
from chatloom.runtime.trace import node_from_json, node_to_json
from chatloom.store.database.notifications import Signals
from chatloom.values import File, Json

_PATIENCE_SECONDS = 1.0
_GATHER_SECONDS = 0.02
_EVENTS_AT_ONCE = 2000
_KINDS = {kind.type: kind for kind in get_args(Event)}


@dataclass(slots=True)
class Position:
    """How far a listener has heard. A run that goes on after a pause is a new stretch, numbered afresh."""

    run_id: str
    said: int
    """Characters of the answer."""
    stretch: int | None = None
    """Known by the number of steps before it."""
    events: int = 0
    is_over: bool = False


class EventRelay:
    def __init__(self, signals: Signals, runs: Mapping[str, Run]) -> None:
        self._signals, self._runs = signals, runs
        self._asked: dict[str, tuple[list[str], asyncio.Event]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        signals.on("ask", self._on_ask)
        signals.on("answer", self._on_answer)

    async def next_events(self, position: Position) -> list[Event]:
        """Moves the position past them. Empty if none came soon. How a run ended is read from the store."""
        parts, complete = self._asked[token := uuid4().hex] = [], asyncio.Event()
        try:
            await self._signals.send("ask", token, position.run_id, position.stretch, position.events)
            await asyncio.wait_for(complete.wait(), _PATIENCE_SECONDS * 1.5)
        except TimeoutError:
            return []
        finally:
            del self._asked[token]
        answer = json.loads("".join(parts))
        events = [_event_from_json(event) for event in answer["events"]]
        position.stretch, position.is_over = answer["stretch"], answer["is_over"]
        position.events += len(events)
        if before_pause := answer["before_pause"][position.said :]:
            events.insert(1, TextDelta(before_pause, ()))
        position.said += sum(len(event.text) for event in events if isinstance(event, TextDelta))
        return events

    def _on_answer(self, token: str, left: int, part: str) -> None:
        if asked := self._asked.get(token):
            asked[0].append(part)
            if not left:
                asked[1].set()

    def _on_ask(self, token: str, run_id: str, stretch: int | None, start: int) -> None:
        run = self._runs.get(run_id)
        if run and (run.result.status == "running" if stretch is None else stretch == run.steps_before_pause):
            task = asyncio.create_task(self._answer(token, run, start))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)

    async def _answer(self, token: str, run: Run, start: int) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        batch: list[Event] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                batch = (await anext(run.batches(start), batch))[:_EVENTS_AT_ONCE]
        answer = {
            "stretch": run.steps_before_pause,
            "before_pause": run.said_before_pause if batch and not start else "",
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
