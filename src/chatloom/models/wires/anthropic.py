"""Anthropic's Messages API, from Anthropic or through Vertex AI."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from chatloom.models import wires
from chatloom.models.base import Attachment, Chunk, Message, Request, ToolCall
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError
from chatloom.models.wires import PartialCall, WireRequest, claude_cache, present
from chatloom.values import Json

# Output limits for a model that the catalogue lacks: for Claude 4 or later, and for any other model.
_CLAUDE_OUTPUT = 32_000
_OUTPUT_IF_UNKNOWN = 4096
_MIN_THINKING = 1024
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_SCHEMA_KEYWORDS = ("type", "description", "title", "enum", "const", "required", "$ref")
_PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


def call(request: Request, parameters: Mapping[str, Any], profile: Profile) -> WireRequest:
    system, messages = wires.split_system(request.messages)
    if not request.tools:
        messages = wires.tool_calls_as_text(messages)
    blocks = [("assistant" if each.role == "assistant" else "user", _blocks(each)) for each in messages]
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in request.tools
    ]
    contents = [(message, content) for message, (_, content) in zip(messages, blocks, strict=True)]
    marked_system = claude_cache.mark_cache(tools, system, contents, parameters)
    schema = parameters.get("json_schema")
    body = claude_options(parameters, profile, _output_limit(profile)) | present(
        stream=True,
        system=marked_system or wires.joined_text(system),
        messages=[{"role": role, "content": content} for role, content in wires.turns(blocks)],
        stop_sequences=[word for word in request.stop if word.strip()],
        tools=tools,
        output_config=present(
            format=schema and {"type": "json_schema", "schema": _closed(schema)},
            effort=effort_of(parameters, profile),
        ),
    )
    if wires.forces_tool(request, profile) and not thinks(body):
        body["tool_choice"] = {"type": "any"}
    # Not the latest version, 2026-10-21, which refuses the temperature that most exports set.
    if profile.info.provider == "vertex_ai":
        path = f"/publishers/anthropic/models/{quote(profile.info.name, safe='@')}:streamRawPredict"
        return WireRequest(path, body | {"anthropic_version": "vertex-2023-10-16"})
    return WireRequest(
        "/v1/messages", body | {"model": profile.info.name}, {"anthropic-version": "2023-06-01"}
    )


def _output_limit(profile: Profile) -> int:
    is_recent = re.match(r"claude-[a-z]+-\d", profile.info.name)
    return profile.max_output or (_CLAUDE_OUTPUT if is_recent else _OUTPUT_IF_UNKNOWN)


def thinks(options: Json) -> bool:
    return bool(options.get("thinking", {}).get("type", "disabled") != "disabled")


def effort_of(parameters: Mapping[str, Any], profile: Profile) -> str | None:
    effort: str | None = parameters.get("reasoning_effort")
    if effort not in _EFFORTS or "adaptive_thinking" not in profile.features:
        return None
    # The two highest efforts are refused when thinking is off.
    return "high" if parameters.get("thinking") is False and effort in _EFFORTS[-2:] else effort


def claude_options(parameters: Mapping[str, Any], profile: Profile, default_limit: int) -> Json:
    """Length, thinking and sampling options, in a combination that Claude accepts."""
    limit = parameters.get("max_tokens") or default_limit
    if parameters.get("thinking"):
        if "adaptive_thinking" in profile.features:
            display = "omitted" if parameters.get("thinking_display") == "omitted" else "summarized"
            return {"max_tokens": limit, "thinking": {"type": "adaptive", "display": display}}
        budget = max(parameters.get("thinking_budget", 0), _MIN_THINKING)
        return {
            "max_tokens": limit if limit > budget else limit + budget,
            "thinking": {"type": "enabled", "budget_tokens": budget},
        }
    options = present(max_tokens=limit, top_k=parameters.get("top_k"))
    if parameters.get("thinking") is False:
        if "thinks_between_tools" in profile.features:  # the closest that this model has to off
            options["thinking"] = {"type": "between_tools"}
        elif "adaptive_thinking" in profile.features and "always_thinks" not in profile.features:
            options["thinking"] = {"type": "disabled"}
    if "temperature" in parameters:
        return options | {"temperature": min(parameters["temperature"], 1)}
    return options | present(top_p=parameters.get("top_p"))


def _closed(schema: Any) -> Any:
    """Claude accepts only closed objects and no bounds. The caller validates against the full schema."""
    if not isinstance(schema, Mapping):
        return schema
    closed = {keyword: schema[keyword] for keyword in _SCHEMA_KEYWORDS if keyword in schema}
    for keyword in schema.keys() & {"properties", "$defs", "definitions"}:
        closed[keyword] = {name: _closed(member) for name, member in schema[keyword].items()}
    for keyword in schema.keys() & {"anyOf", "allOf", "oneOf"}:
        closed[keyword.replace("one", "any")] = [_closed(member) for member in schema[keyword]]
    if "items" in schema:
        closed["items"] = _closed(schema["items"])
    if "properties" in schema or "object" in schema.get("type", ""):
        closed["additionalProperties"] = False
    return closed


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text}]
    blocks: list[Json] = json.loads(message.tool_calls[0].signature or "[]") if message.tool_calls else []
    blocks += map(_file, message.attachments)
    # Claude continues a final assistant message, and refuses one that ends in whitespace.
    if message.text.strip():
        blocks.append(
            {"type": "text", "text": message.text if message.role == "user" else message.text.rstrip()}
        )
    return blocks + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": wires.arguments_of(call)}
        for call in message.tool_calls
    ]


def _file(file: Attachment) -> Json:
    if (text := wires.text_of(file)) is not None:
        return {"type": "text", "text": text}
    if file.kind != "image" and file.mime_type != "application/pdf":
        raise AttemptError(
            f"cannot read {file.name}: it takes images, PDF and text. Use a document extractor node"
        )
    source = {"type": "url", "url": file.url}
    if file.data is not None:
        source = {"type": "base64", "media_type": file.mime_type, "data": wires.encoded(file)}
    return {"type": "image" if file.kind == "image" else "document", "source": source}


class Reader(wires.Reader):
    def __init__(self) -> None:
        super().__init__()
        self._usage: dict[str, int] = {}
        self._open_call: PartialCall | None = None
        self._thinking: list[Json] = []

    def read(self, event: Json) -> Sequence[Chunk]:
        match event["type"]:
            case "content_block_delta":
                return self._extend(event["delta"])
            case "content_block_start":
                return self._start(event["content_block"])
            case "message_start":
                self._count(event["message"])
            case "message_delta":
                self._count(event)
                self._stop(event["delta"])
            case "message":
                self._count(event)
                self._stop(event)
                return [chunk for block in event["content"] for chunk in self._start(block)]
            case "message_stop":
                self.framing.closed = True
            case "error":
                raise wires.reported_error(event["error"])
        return ()

    def tool_calls(self) -> list[ToolCall]:
        # A tool's result is refused without the signed thinking that led to the call.
        if self._thinking and self.calls:
            self.calls[0].signature = json.dumps(self._thinking, ensure_ascii=False)
        return super().tool_calls()

    def _start(self, block: Json) -> Sequence[Chunk]:
        self._open_call = None
        if block["type"] == "tool_use":
            arguments = [json.dumps(block["input"], ensure_ascii=False)] if block.get("input") else []
            self._open_call = PartialCall(block["id"], block["name"], arguments)
            self.calls.append(self._open_call)
        elif block["type"] in ("thinking", "redacted_thinking"):
            self._thinking.append(block)
        return wires.pieces(block.get("thinking"), block.get("text"))

    def _extend(self, delta: Json) -> Sequence[Chunk]:
        if self._open_call:
            self._open_call.arguments.append(delta.get("partial_json") or "")
        for key in ("thinking", "signature"):
            if delta.get(key):
                self._thinking[-1][key] = (self._thinking[-1].get(key) or "") + delta[key]
        return wires.pieces(delta.get("thinking"), delta.get("text"))

    def _stop(self, holder: Json) -> None:
        if reason := holder.get("stop_reason"):
            if reason == "schema_enforcement_failed":
                raise AttemptError("could not keep its reply to the schema", is_retryable=True)
            self.reason = REASONS.get(reason) or reason

    def _count(self, holder: Json) -> None:
        self._usage |= {name: count for name, count in (holder.get("usage") or {}).items() if count}
        self.prompt_tokens = sum(self._usage.get(name, 0) for name in _PROMPT_COUNTS)
        self.completion_tokens = self._usage.get("output_tokens", 0)
        self.cached_tokens = self._usage.get("cache_read_input_tokens", 0)
        self.cache_write_tokens = self._usage.get("cache_creation_input_tokens", 0)
