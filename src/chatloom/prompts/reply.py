"""Reads a model's stream to its end."""

import re
from contextlib import aclosing
from dataclasses import dataclass, field

from chatloom.models.base import Attachment, Model, Reasoning, Request, ToolCall, Usage
from chatloom.prompts.reasoning import ReasoningSeparator, ReasoningTagger, Write

_BLANK_LINES = re.compile(r"\n\s*\n")


@dataclass(slots=True)
class ModelReply:
    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    finish_reason: str = ""
    usage: Usage = field(default_factory=Usage)
    files: list[Attachment] = field(default_factory=list)


async def read_reply(
    model: Model, request: Request, on_text: Write | None = None, on_reasoning: Write | None = None
) -> ModelReply:
    """With `on_reasoning`, reasoning is taken out of the text; without, it stays there in tags."""
    reply = ModelReply()
    texts: list[str] = []
    thoughts: list[str] = []
    answer = _recording(texts, on_text)
    splitter = (
        ReasoningSeparator(answer, _recording(thoughts, on_reasoning))
        if on_reasoning
        else ReasoningTagger(answer)
    )
    async with aclosing(model.stream(request)) as chunks:
        async for chunk in chunks:
            if isinstance(chunk, str):
                splitter.text(chunk)
            elif isinstance(chunk, Reasoning):
                splitter.reasoning(chunk.text)
            elif isinstance(chunk, ToolCall):
                reply.tool_calls.append(chunk)
            elif isinstance(chunk, Attachment):
                reply.files.append(chunk)
            else:
                reply.finish_reason, reply.usage = chunk.reason, chunk.usage
    splitter.close()
    reply.text, reply.reasoning = "".join(texts), "".join(thoughts).strip()
    if on_reasoning:  # Dify tidies the text, though not the stream
        reply.text = _BLANK_LINES.sub("\n\n", reply.text).strip()
    return reply


def _recording(pieces: list[str], listener: Write | None) -> Write:
    def write(text: str) -> None:
        pieces.append(text)
        if listener and text:
            listener(text)

    return write
