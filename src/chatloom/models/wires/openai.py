"""OpenAI's Chat Completions and Completions, which most providers and model servers copy."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from chatloom.models import wires
from chatloom.models.base import Attachment, Chunk, Message, Reasoning, Request, ToolCall, ToolSpec
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError
from chatloom.models.wires import PartialCall, WireRequest, present
from chatloom.values import Json

_REASONER = re.compile(r"(o\d|gpt-([5-9]|\d\d\.))(?!.*chat)")
_NOT_FOR_REASONERS = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "stop")
_FAILURE_REASONS = ("error", "network_error", "insufficient_system_resource")
_REASONS = {"sensitive": "content_filter", "eos": "stop", "function_call": "tool_calls"}
# GLM's vision models put these around an answer, each in a chunk of its own.
_BOX_MARKS = ("<|begin_of_box|>", "<|end_of_box|>")
# Zhipu's own search, with the engine that Dify's plugin chooses.
_WEB_SEARCH = {
    "type": "web_search",
    "web_search": {"enable": True, "search_engine": "search_pro", "count": 5, "content_size": "high"},
}
_CACHE_READS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_input_tokens")
_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav", "x-m4a": "m4a"}


def call(request: Request, parameters: Mapping[str, Any], profile: Profile) -> WireRequest:
    body = {
        "model": profile.info.name,
        "stream": True,
        "stream_options": {"include_usage": True},
        **_options(parameters, request.stop, profile),
    }
    if "translator" in profile.features:
        return _translation(request, parameters, body)
    if request.completion and "completion" in profile.features:
        return WireRequest(
            "/completions", body | {"prompt": "\n".join(message.text for message in request.messages)}
        )
    messages = _arranged(request.messages, profile)
    body["messages"] = wire_messages = [_message(message, profile) for message in messages]
    if profile.cache_marks:
        _mark_cache(messages, wire_messages)
    if "reasoned_calls" in profile.features:
        _fill_reasoning(wire_messages, request, profile)
    if "draws" in profile.features:
        body["modalities"] = ["image", "text"]
    if body.pop("web_search", False):
        body["tools"] = [_WEB_SEARCH]
    if request.tools:
        body["tools"] = [*map(function_tool, request.tools), *body.get("tools", ())]
        if wires.forces_tool(request, profile):
            body["tool_choice"] = "required"
    if schema := parameters.get("json_schema"):
        # Not strict: that mode refuses any schema with an optional field. The caller validates the reply.
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    elif wants_json(request, parameters):
        body["response_format"] = {"type": "json_object"}
    return WireRequest("/chat/completions", body)


def is_reasoner(name: str) -> bool:
    return bool(_REASONER.match(name.lower()))


def wants_json(request: Request, parameters: Mapping[str, Any]) -> bool:
    """Providers refuse JSON mode for a prompt that never mentions JSON."""
    return parameters["json"] and any("json" in message.text.lower() for message in request.messages)


def _translation(request: Request, parameters: Mapping[str, Any], body: Json) -> WireRequest:
    """Qwen-MT takes one message. Its stream repeats all the text so far, so it is not streamed."""
    options = {
        name: parameters[name] for name in ("source_lang", "target_lang", "domains") if name in parameters
    }
    message = {"role": "user", "content": request.messages[-1].text}
    del body["stream_options"]
    return WireRequest(
        "/chat/completions", body | {"stream": False, "messages": [message], "translation_options": options}
    )


def _fill_reasoning(messages: Sequence[Json], request: Request, profile: Profile) -> None:
    """These providers need `reasoning_content` even where the model gave none. Moonshot refuses it empty."""
    is_deepseek = profile.info.provider == "deepseek"
    for message in messages:
        if "tool_calls" in message or (is_deepseek and request.tools and message["role"] == "assistant"):
            message["reasoning_content"] = message.get("reasoning_content") or ("" if is_deepseek else " ")


def _reasoning(parameters: Mapping[str, Any]) -> Json:
    """OpenRouter's settings. It takes a budget or an effort, not both."""
    budget = parameters.get("thinking_budget") or None
    reasoning = present(
        enabled=parameters.get("thinking"), exclude=parameters.get("exclude_reasoning_tokens")
    )
    if parameters.get("thinking") is False:
        return reasoning
    return reasoning | present(
        max_tokens=budget, effort=None if budget else parameters.get("reasoning_effort")
    )


def _options(parameters: Mapping[str, Any], stop: Sequence[str], profile: Profile) -> Json:
    provider, name = profile.provider, profile.info.name.lower()
    offered = dict(parameters)
    offered |= present(reasoning=_reasoning(parameters))
    if (thinking := parameters.get("thinking")) is not None:
        thinking = thinking or "always_thinks" in profile.features
        offered["enable_thinking"] = thinking
        offered["thinking"] = {"type": "enabled" if thinking else "disabled"}
        offered["chat_template_kwargs"] = {"enable_thinking": thinking}
    taken = ("temperature", "top_p", "max_tokens", *provider.takes.split())
    options = {provider.renames.get(key, key): offered[key] for key in taken if key in offered}
    if stop and "no_stop" not in profile.features:
        options["stop"] = list(stop)
    if is_reasoner(name):
        options = {key: value for key, value in options.items() if key not in _NOT_FOR_REASONERS}
        if "max_tokens" in options:
            options["max_completion_tokens"] = options.pop("max_tokens")
    elif name.startswith(("gpt-3", "gpt-4")):
        options = {
            key: value for key, value in options.items() if key not in ("reasoning_effort", "verbosity")
        }
    return options


def function_tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _arranged(messages: Sequence[Message], profile: Profile) -> Sequence[Message]:
    needs = profile.provider.needs
    first = next((message.role for message in messages if message.role != "system"), None)
    if "user_first" in needs and first != "user":
        _, messages = wires.split_system(messages)
    if "alternating" not in needs:
        return messages
    joined: list[Message] = []
    for role, neighbours in groupby(messages, lambda message: message.role):
        if role in ("system", "tool"):
            joined += neighbours
            continue
        run = list(neighbours)
        text = "\n\n".join(message.text for message in run if message.text)
        files = [file for message in run for file in message.attachments]
        joined.append(Message(role, text, files, [call for message in run for call in message.tool_calls]))
    return joined


def _message(message: Message, profile: Profile) -> Json:
    wire: Json = {"role": message.role, "content": message.text}
    if message.attachments:
        text = [{"type": "text", "text": message.text}] if message.text else []
        wire["content"] = [*(_part(file, profile) for file in message.attachments), *text]
    if message.tool_call_id:
        wire["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
        echoed = json.loads(message.tool_calls[0].signature or "{}")
        wire["tool_calls"][0] |= present(extra_content=echoed.pop("extra_content", None))
        wire |= echoed
    return wire


def _mark_cache(messages: Sequence[Message], wire_messages: Sequence[Json]) -> None:
    """Only a part of a message's content can be marked, so a call with no text marks the text before it."""
    places: dict[int, Json] = {}
    latest = None
    for index, message in enumerate(messages):
        latest = index if message.text.strip() else latest
        if message.cache_mark and latest is not None:
            places[latest] = wire_messages[latest]
    for wire in places.values():
        if isinstance(wire["content"], str):
            wire["content"] = [{"type": "text", "text": wire["content"]}]
    wires.add_cache_control([wire["content"][-1] for wire in places.values()])


def _part(file: Attachment, profile: Profile) -> Json:
    if (text := wires.text_of(file)) is not None:
        return {"type": "text", "text": text}
    url = wires.link_or_data_url(file)
    if "bare_base64" in profile.provider.needs and file.data is not None:
        url = url.partition(";base64,")[2]
    if file.kind == "image":
        return {"type": "image_url", "image_url": {"url": url, "detail": file.detail}}
    if file.kind == "video":
        return {"type": "video_url", "video_url": {"url": url}}
    if file.kind == "audio":
        subtype = file.mime_type.partition("/")[2]
        audio = {"data": wires.encoded(file) or file.url, "format": _AUDIO_FORMATS.get(subtype, subtype)}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "file", "file": {"filename": file.name, "file_data": url}}


def _first_count(counts: Json, names: Sequence[str]) -> int:
    return next((int(counts[name]) for name in names if counts.get(name)), 0)


class Reader(wires.Reader):
    def __init__(self) -> None:
        super().__init__()
        self._by_index: dict[int, PartialCall] = {}
        self._reasoning_content: list[str] = []
        self._reasoning_details: list[Json] = []
        self._extra_content: Json | None = None

    def read(self, event: Json) -> Sequence[Chunk]:
        if error := event.get("error"):
            raise wires.reported_error(error)
        if "x_groq" in event:
            self.read(event["x_groq"] or {})
        if usage := event.get("usage"):
            self._count(usage)
        if timings := event.get("timings"):  # llama.cpp's server
            self.cached_tokens = int(timings.get("cache_n") or self.cached_tokens)
        if not (choices := event.get("choices")):
            if choices is None and not usage and (event.get("message") or event.get("msg")):
                raise wires.reported_error(event)
            return ()
        choice = choices[0]
        if reason := choice.get("finish_reason"):
            if reason in _FAILURE_REASONS:
                raise AttemptError(f"gave up before its reply was whole ({reason})", is_retryable=True)
            self.reason = _REASONS.get(reason, reason)
            if choice.get("usage"):  # Moonshot puts usage here.
                self._count(choice["usage"])
        delta = choice.get("delta")
        if delta is None:
            delta = choice.get("message") or {"content": choice.get("text")}
            if "message" in choice:
                self.reason = self.reason or "stop"
        chunks: list[Chunk] = []
        if isinstance(thought := delta.get("reasoning_content"), str):
            self._reasoning_content.append(thought)
        if thought := thought or delta.get("reasoning"):
            chunks.append(Reasoning(thought))
        text = delta.get("content") or delta.get("refusal") or ""
        text = text if isinstance(text, str) else "".join(part.get("text", "") for part in text)
        if text and text not in _BOX_MARKS:
            chunks.append(text)
        for image in delta.get("images") or ():
            mime_type, _, data = image["image_url"]["url"].removeprefix("data:").partition(";base64,")
            chunks.append(wires.generated_file(mime_type, data))
        for piece in delta.get("reasoning_details") or ():
            self._extend_details(piece)
        for piece in delta.get("tool_calls") or ():
            self._extend_call(piece)
        return chunks

    def tool_calls(self) -> list[ToolCall]:
        # DeepSeek, Moonshot, OpenRouter and Gemini refuse a result without the reasoning behind its call.
        echoed = present(reasoning_details=self._reasoning_details, extra_content=self._extra_content)
        if self._reasoning_content:
            echoed["reasoning_content"] = "".join(self._reasoning_content)
        if echoed and self.calls:
            self.calls[0].signature = json.dumps(echoed, ensure_ascii=False)
        return super().tool_calls()

    def _count(self, usage: Json) -> None:
        self.prompt_tokens = int(usage.get("prompt_tokens") or self.prompt_tokens)
        self.completion_tokens = int(usage.get("completion_tokens") or self.completion_tokens)
        # xAI counts reasoning, which is paid as output, only in the total.
        if self.prompt_tokens:
            self.completion_tokens = max(
                self.completion_tokens, int(usage.get("total_tokens") or 0) - self.prompt_tokens
            )
        # Providers name these counts differently, and some keep them beside the totals.
        counts = usage | present(**usage.get("prompt_tokens_details") or {})
        self.cached_tokens = _first_count(counts, _CACHE_READS) or self.cached_tokens
        self.cache_write_tokens = _first_count(counts, _CACHE_WRITES) or self.cache_write_tokens

    def _extend_details(self, piece: Json) -> None:
        """A block arrives in pieces, and its signature holds only for the whole."""
        last = self._reasoning_details[-1] if self._reasoning_details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        if (
            key
            and not last.get("signature")
            and all(last.get(name) == piece.get(name) for name in ("type", "index"))
        ):
            last |= present(**piece) | {key: (last.get(key) or "") + (piece.get(key) or "")}
        else:
            self._reasoning_details.append(piece)

    def _extend_call(self, piece: Json) -> None:
        index, function = piece.get("index"), piece.get("function") or {}
        call = self._by_index.get(index or 0)
        # Some servers give every call the same index, or none; a new id or name then marks a new call.
        if call is None or (
            function.get("name")
            and call.name
            and (
                piece["id"] != call.id if piece.get("id") else index is None or function["name"] != call.name
            )
        ):
            call = self._by_index[index or 0] = PartialCall()
            self.calls.append(call)
        call.id = call.id or piece.get("id") or ""
        call.name = call.name or function.get("name") or ""
        self._extra_content = self._extra_content or piece.get("extra_content")
        arguments = function.get("arguments") or ""
        call.arguments.append(
            arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        )
