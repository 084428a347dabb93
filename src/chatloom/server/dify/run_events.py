"""A run's events as the frames of Dify's stream."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from json.encoder import encode_basestring_ascii

from chatloom.app import App
from chatloom.engine.events import (
    AgentThought,
    Event,
    ReasoningDelta,
    RunFinished,
    RunResult,
    RunStarted,
    TextDelta,
)
from chatloom.runtime.turn_runner import public_id
from chatloom.server.dify import shapes
from chatloom.server.dify.node_events import NodeFrames
from chatloom.server.features.moderation import AnswerScreen
from chatloom.server.features.settings import Moderation
from chatloom.server.http.errors import ApiError
from chatloom.store.database.json_columns import json_text
from chatloom.store.journal.records import RunRecord
from chatloom.values import Json

_CHARACTERS_AT_ONCE = 32_000
_CHARACTERS_FOR_A_DELTA = 30  # a text frame takes as long to make as this much of a node's frame


def frame(data: Json) -> str:
    """ASCII only, since common clients also split lines at characters such as U+2028."""
    if not (text := json_text(data)).isascii():
        # Quote the whole text as one ASCII string, then restore its own backslashes and quotes.
        quoted = encode_basestring_ascii(text)[1:-1]
        text = quoted.replace("\\\\", "\0").replace('\\"', '"').replace("\0", "\\")
    return f"data: {text}\n\n"


class Frames:
    """Translates events for one listener."""

    def __init__(self, app: App, moderation: Moderation, record: RunRecord) -> None:
        self.record = record
        self._mode = app.mode
        self._is_flow = app.mode in ("advanced-chat", "workflow")
        self._nodes = NodeFrames(app.export, record.id)
        self._screen = AnswerScreen(moderation) if moderation.screens_answers else None
        self._text_heads: dict[tuple[str, ...], str] = {}
        self._text_tail = "}}\n\n" if app.mode == "workflow" else "}\n\n"
        self._shown_files: set[str] = set()
        self._ids: Json = {"task_id": record.id}
        if self._is_flow:
            self._ids["workflow_run_id"] = record.id
        if app.mode != "workflow":
            self._ids |= {"message_id": record.id, "created_at": int(record.created_at)}
        if record.conversation_id:
            self._ids["conversation_id"] = record.conversation_id

    async def of(self, events: Iterable[Event]) -> AsyncIterator[str]:
        """The frames, a few milliseconds' work at a time, since `events` may be a whole long run."""
        parts: list[str] = []
        size = 0
        for event in events:
            if not isinstance(event, TextDelta):
                parts += (made := self._other(event))
                size += sum(map(len, made))
            elif self._screen is None or self._screen.passes(event.text):
                head = self._text_heads.get(event.source) or self._text_head(event.source)
                parts += (head, encode_basestring_ascii(event.text), self._text_tail)
                size += _CHARACTERS_FOR_A_DELTA
            if size > _CHARACTERS_AT_ONCE:
                yield "".join(parts)
                parts, size = [], 0
                await asyncio.sleep(0)
        yield "".join(parts)

    def event(self, name: str, fields: Json) -> str:
        return frame({"event": name} | self._ids | fields)

    def _text_head(self, source: tuple[str, ...]) -> str:
        """All of a text frame that comes before the text. It is encoded once, not for each chunk."""
        origin = {"from_variable_selector": source}
        if self._mode == "workflow":
            empty = self.event("text_chunk", {"data": origin | {"text": ""}})
        else:
            name = "agent_message" if self._mode == "agent-chat" else "message"
            empty = self.event(name, {"id": self.record.id} | origin | {"answer": ""})
        self._text_heads[source] = empty.removesuffix(f'""{self._text_tail}')
        return self._text_heads[source]

    def _other(self, event: Event) -> list[str]:
        match event:
            case RunFinished():
                return self._end(event.result)
            case AgentThought() if not self._is_flow:
                return self._thought(event)
            case _ if not self._is_flow:
                return []
            case RunStarted():
                return [self.event("workflow_started", {"data": self._beginning(event)})]
            case ReasoningDelta():
                data = {"reasoning": event.text, "node_id": event.node_id, "is_final": event.final}
                message = {"message_id": self.record.id} if self._mode == "advanced-chat" else {}
                return [self.event("reasoning_chunk", {"data": data | message})]
            case TextDelta():
                raise AssertionError("text is handled in `of`")
            case _:
                return [self.event(name, {"data": data}) for name, data in self._nodes.of(event)]

    def _beginning(self, event: RunStarted) -> Json:
        return {
            "id": self.record.id,
            "workflow_id": public_id("workflow", self.record.app),
            "sequence_number": 1,
            "inputs": event.inputs,
            "created_at": int(self.record.created_at),
            "reason": "resumption" if event.resumed else "initial",
        }

    def _thought(self, step: AgentThought) -> list[str]:
        files = [shapes.message_file(file, "assistant") for file in step.files]
        frames = [self.event("message_file", file) for file in files if file["id"] not in self._shown_files]
        self._shown_files.update(file["id"] for file in files)
        return [*frames, self.event("agent_thought", shapes.thought(self.record.id, step))]

    def _end(self, result: RunResult) -> list[str]:
        frames, record = [], self.record
        if self._screen and self._screen.has_flagged:
            frames.append(
                self.event("message_replace", {"answer": result.answer, "reason": "output_moderation"})
            )
        if result.status == "paused":
            asked = [
                self.event("human_input_required", {"data": shapes.form_request(f)}) for f in result.forms
            ]
            return [*frames, *asked, self.event("workflow_paused", {"data": shapes.run_end(record, result)})]
        if self._mode != "workflow" and result.status != "failed":
            metadata, files = shapes.message_metadata(record, result), result.outputs.get("files", [])
            frames.append(self.event("message_end", {"id": record.id, "metadata": metadata, "files": files}))
        if self._is_flow:
            frames.append(self.event("workflow_finished", {"data": shapes.run_end(record, result)}))
        if self._mode != "workflow" and result.status == "failed":
            frames.append(self.event("error", ApiError.of_run(result).to_json()))
        return frames
