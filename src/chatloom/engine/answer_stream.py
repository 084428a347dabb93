"""Puts the text of a graph's answers in order, sending each piece as early as it can."""

from collections import deque
from collections.abc import Callable, Container, Sequence
from typing import Any

from chatloom.dsl.references import Selector
from chatloom.engine.frame import MISSING, Frame
from chatloom.engine.graph import Graph, Node
from chatloom.values import as_markdown

SendText = Callable[[str, tuple[str, ...]], None]
"""Takes a piece of text and the variable that it shows."""

BODY_ANSWER = "speech"
"""The stream on which a container passes on the text of the answers inside it."""


class AnswerStream:
    """One answer is sent at a time, in the order of release, its template from left to right."""

    def __init__(
        self, graph: Graph, frame: Frame, settled: Container[str], send: SendText, saved: dict[str, Any]
    ):
        self._graph, self._frame, self._settled, self._send = graph, frame, settled, send
        self._released = set(saved.get("released", ()))
        self._queue = deque(graph.nodes[i] for i in saved.get("queue", ()) if i in graph.nodes)
        self._position: int = saved.get("position", 0)
        self._streamed: dict[tuple[str, ...], list[str]] = {tuple(k): v for k, v in saved.get("heard", ())}
        self._live: tuple[str, ...] = tuple(saved.get("live", ()))
        """The variable that the current answer waits for. Its stream passes straight through."""

    def save(self) -> dict[str, Any]:
        return {
            "released": sorted(self._released),
            "queue": [node.spec.id for node in self._queue],
            "position": self._position,
            "heard": list(self._streamed.items()),
            "live": self._live,
        }

    def release(self, node: Node) -> None:
        if node.spec.id not in self._released:
            self._released.add(node.spec.id)
            self._queue.append(node)
            self.advance()

    def stream(self, variable: tuple[str, str]) -> Callable[[str], None]:
        """A function that takes the variable's text as it is written."""
        chunks = self._streamed.setdefault(variable, [])

        def write(text: str) -> None:
            chunks.append(text)
            if variable == self._live:
                self._send(text, variable)

        return write

    def forget(self, node_id: str) -> None:
        """Drop what a failed attempt wrote, unless it was sent already."""
        for variable, chunks in self._streamed.items():
            if variable[0] == node_id:
                chunks.clear()

    def advance(self) -> None:
        while self._queue:
            node = self._queue[0]
            parts: Sequence[str | Selector] = node.step.answer_parts or ()
            if node.body:
                parts = [Selector((node.spec.id, BODY_ANSWER))]
            while self._position < len(parts):
                part = parts[self._position]
                if isinstance(part, str):
                    self._send(part, (node.spec.id, "answer"))
                elif not self._send_variable(part):
                    return
                self._position += 1
            self._queue.popleft()
            self._position = 0

    def _send_variable(self, variable: Selector) -> bool:
        """Send a variable's text so far. False if more is to come."""
        chunks = self._streamed.get(variable)
        if chunks and variable != self._live:
            self._send("".join(chunks), variable)
        if variable[0] in self._graph.nodes and variable[0] not in self._settled:
            self._live = variable
            return False
        self._live = ()
        if (
            not chunks
            and (value := self._frame.get(variable)) is not MISSING
            and (text := as_markdown(value))
        ):
            self._send(text, variable)
        return True
