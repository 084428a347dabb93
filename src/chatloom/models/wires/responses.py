"""OpenAI's Responses API, which its newest models need for tools and its `-pro` models for everything."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chatloom.models import wires
from chatloom.models.base import Attachment, Chunk, Message, Request, ToolCall
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError
from chatloom.models.wires import PartialCall, WireRequest, present
from chatloom.models.wires.openai import is_reasoner, wants_json
from chatloom.values import Json

_MIN_OUTPUT = 16
# OpenAI adds a fourth breakpoint itself, at the end of the request.
_MAX_BREAKPOINTS = 3
_REASONS = {"max_output_tokens": "length", "max_tokens": "length"}
_SUMMARIES = ("auto", "concise", "detailed")


def call(request: Request, parameters: Mapping[str, Any], profile: Profile) -> WireRequest:
    is_reasoning = is_reasoner(profile.info.name) or "reasoning" in profile.features
    items = [list(_items(message)) for message in request.messages]
    if "cache_breakpoints" in profile.features:
        _mark_cache(request.messages, items)
    limit = parameters.get("max_tokens")
    body = present(
        model=profile.info.name,
        stream="no_streaming" not in profile.features,
        # Nothing is stored at the provider, so reasoning is returned encrypted, for the next round.
        store=False,
        include=["reasoning.encrypted_content"] if is_reasoning and request.tools else None,
        input=[item for each in items for item in each],
        max_output_tokens=limit and max(limit, _MIN_OUTPUT),
        service_tier=parameters.get("service_tier"),
        # Not strict: that mode refuses any schema with an optional field. The caller validates the reply.
        tools=[
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,
            }
            for tool in request.tools
        ],
        tool_choice="required" if wires.forces_tool(request, profile) else None,
        text=present(
            format=_format(request, parameters),
            verbosity=parameters.get("verbosity") if is_reasoning else None,
        ),
    )
    if not is_reasoning:
        return WireRequest(
            "/responses",
            body | present(temperature=parameters.get("temperature"), top_p=parameters.get("top_p")),
        )
    off = parameters.get("thinking") is False and "thinking_switch" in profile.features
    summary = parameters.get("reasoning_summary")
    reasoning = present(
        effort=parameters.get("reasoning_effort", "none" if off else None),
        summary=summary if summary in _SUMMARIES else None,
    )
    return WireRequest("/responses", body | present(reasoning=reasoning))


def _format(request: Request, parameters: Mapping[str, Any]) -> Json | None:
    if schema := parameters.get("json_schema"):
        return {"type": "json_schema", "name": "reply", "schema": schema, "strict": False}
    return {"type": "json_object"} if wants_json(request, parameters) else None


def _items(message: Message) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": message.text}
    elif message.role == "assistant":
        if message.tool_calls:
            yield from json.loads(message.tool_calls[0].signature or "[]")
        if message.text:
            yield {"role": "assistant", "content": message.text}
        for call in message.tool_calls:
            yield {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            }
    else:
        text = (
            [{"type": "input_text", "text": message.text}] if message.text or not message.attachments else []
        )
        yield {"role": message.role, "content": [*map(_file, message.attachments), *text]}


def _mark_cache(messages: Sequence[Message], items: Sequence[list[Json]]) -> None:
    marked = [
        each[0]["content"][-1]
        for message, each in zip(messages, items, strict=True)
        if message.cache_mark and message.role in ("system", "user")
    ]
    for part in wires.kept_marks(marked, _MAX_BREAKPOINTS):
        part["prompt_cache_breakpoint"] = {"mode": "explicit"}


def _file(file: Attachment) -> Json:
    if (text := wires.text_of(file)) is not None:
        return {"type": "input_text", "text": text}
    url = wires.link_or_data_url(file)
    if file.kind == "image":
        return {"type": "input_image", "image_url": url, "detail": file.detail}
    if file.kind != "document":
        raise AttemptError(f"cannot read {file.name}: it takes images and documents")
    if file.data is None:
        return {"type": "input_file", "file_url": url}
    return {"type": "input_file", "filename": file.name, "file_data": url}


class Reader(wires.Reader):
    def __init__(self) -> None:
        super().__init__()
        self._reasoning: list[Json] = []

    def read(self, event: Json) -> Sequence[Chunk]:
        if event.get("error") or event.get("type") == "error":
            raise wires.reported_error(event.get("error") or event)
        if "output" in event:  # The whole reply at once.
            for item in event["output"]:
                self._keep(item)
            self._finish(event)
            return [chunk for item in event["output"] for chunk in _chunks_of(item)]
        match event["type"].removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                return wires.pieces(None, event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                return wires.pieces(event["delta"], None)
            case "output_item.done":
                self._keep(event["item"])
            case "completed" | "incomplete" | "failed":
                self._finish(event["response"])
                self.framing.closed = True
        return ()

    def tool_calls(self) -> list[ToolCall]:
        if self._reasoning and self.calls:
            self.calls[0].signature = json.dumps(self._reasoning, ensure_ascii=False)
        return super().tool_calls()

    def _keep(self, item: Json) -> None:
        if item["type"] == "function_call":
            self.calls.append(PartialCall(item["call_id"], item["name"], [item["arguments"]]))
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            kept = {name: item[name] for name in ("type", "id", "encrypted_content")}
            self._reasoning.append(kept | {"summary": item.get("summary") or []})

    def _finish(self, response: Json) -> None:
        if error := response.get("error"):
            raise wires.reported_error(error)
        reason = (response.get("incomplete_details") or {}).get("reason") or "stop"
        self.reason = _REASONS.get(reason, reason)
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        self.prompt_tokens = usage.get("input_tokens") or 0
        self.completion_tokens = usage.get("output_tokens") or 0
        self.cached_tokens = details.get("cached_tokens") or 0
        self.cache_write_tokens = details.get("cache_write_tokens") or 0


def _chunks_of(item: Json) -> list[Chunk]:
    summary = "\n\n".join(part["text"] for part in item.get("summary") or ())
    parts = item["content"] if item["type"] == "message" else ()
    return wires.pieces(summary, "".join(part.get("text") or part.get("refusal") or "" for part in parts))
