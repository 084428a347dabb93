"""A chat model behind HTTP: time-outs, retries and usage, the same for every protocol."""

import asyncio
import json
import re
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from importlib import import_module
from typing import Any

from chatloom.models.base import Chunk, Finish, ModelInfo, Reasoning, Request, ToolCall, ToolsRefused
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError, Endpoint, Interruption, encode
from chatloom.models.parameters import asks_for_thinking, parameters_of
from chatloom.models.thinking import without_thinking
from chatloom.models.unsent import unsent
from chatloom.models.wires import Reader, WireRequest, claude_cache
from chatloom.values import dumps

_TOKENS_AROUND_MESSAGE = 4
# A finished reply is read to its end, so that the connection can be reused, but only for this long.
_CLOSING_SECONDS = 0.5
_REFUSED_USAGE = re.compile(r"answered 4\d\d: .*(stream_options|include_usage)")
_REFUSED_SWITCH = re.compile(r"answered 4\d\d: .*enable_thinking")
# The messages of Ollama, vLLM, llama.cpp and Xinference.
_REFUSED_TOOLS = re.compile(
    r"answered (400|422|500): .*(support.{0,20}(tool|function)"
    r"|(tool|function).{0,40}(requires|not support|unsupported))",
    re.IGNORECASE,
)


class RemoteModel:
    def __init__(self, endpoint: Endpoint, profile: Profile) -> None:
        self.info = profile.info
        self._endpoint = endpoint
        self._profile = profile
        self._wire_name = endpoint.wire_for(profile)
        self._wire = import_module(f"chatloom.models.wires.{self._wire_name}")

    def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        reply = self._stream(request)
        # As in Dify's plugin for compatible servers, reasoning is shown only to a node that turned it on.
        is_hidden = "hides_thinking" in self._profile.features and not asks_for_thinking(request)
        return without_thinking(reply) if is_hidden else reply

    def unsent(self, parameters: Mapping[str, Any]) -> list[str]:
        """The names of a node's settings that this model is not sent. Raises `ModelError` for a bad value."""
        names = unsent(parameters, self._encode)
        # Cache settings act only on a prompt that holds the text they mark.
        return [
            n for n in names if not (self._wire_name == "anthropic" and n.startswith(claude_cache.SETTINGS))
        ]

    async def _stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        endpoint, started = self._endpoint, time.perf_counter()
        if any(message.attachments for message in request.messages):
            call, body = await asyncio.to_thread(self._encode, request)
        else:
            call, body = self._encode(request)
        delivered: list[Chunk] = []
        attempts = 0
        while True:
            reader: Reader = self._wire.Reader()
            deadline, event = endpoint.first_deadline(), None
            try:
                async with aclosing(endpoint.send(call.path, body, deadline, call.headers)) as reply:
                    async for data in reply:
                        events = reader.framing.feed(data)
                        for event in events:
                            for chunk in _read(reader, event):
                                delivered.append(chunk)
                                yield chunk
                        if reader.framing.closed:
                            deadline.move(_CLOSING_SECONDS, "stall_timeout")
                        elif events and (delivered or reader.calls):
                            deadline.move(endpoint.settings.stall_timeout, "stall_timeout")
                for event in reader.framing.end():
                    for chunk in _read(reader, event):
                        delivered.append(chunk)
                        yield chunk
                if not (reader.reason or delivered or reader.calls):
                    # The last event may be an error in a format of the server's own.
                    last = f"; its last event was {dumps(event)}" if event else ""
                    raise AttemptError(f"sent no reply{last}", is_retryable=True)
                if not reader.reason and not reader.framing.closed:
                    raise AttemptError("broke off before its reply was whole", is_retryable=True)
                break
            except AttemptError as failure:
                if reader.framing.closed and isinstance(failure, Interruption):
                    break
                if refused := _refused_optional_field(failure, call.body, request):
                    del call.body[refused]
                    body = encode(_merged(call.body, self._profile.extra_body))
                    continue
                if self._profile.info.tools_assumed and _refuses_tools(failure, request):
                    self.info = replace(self.info, tools=False)
                    raise ToolsRefused(str(endpoint.error(self.info.name, str(failure)))) from None
                # What was delivered cannot be taken back, so a second attempt would repeat it.
                failure.is_retryable = failure.is_retryable and not delivered
                await endpoint.wait_to_retry(self.info.name, failure, attempts := attempts + 1)
        if reader.reason == "content_filter" and not delivered:
            raise endpoint.error(self.info.name, "declined to answer: its content filter stopped the reply")
        calls = reader.tool_calls()
        for tool_call in calls:
            yield tool_call
        prompt_tokens, completion_tokens = reader.prompt_tokens, reader.completion_tokens
        if not prompt_tokens or not completion_tokens:
            counted = await asyncio.to_thread(_estimate, request, [*delivered, *calls])
            prompt_tokens, completion_tokens = prompt_tokens or counted[0], completion_tokens or counted[1]
        reason = reader.reason or "stop"
        usage = self._prices(request).usage(
            prompt_tokens,
            completion_tokens,
            time.perf_counter() - started,
            cached_tokens=reader.cached_tokens,
            cache_write_tokens=reader.cache_write_tokens,
        )
        usage = replace(usage, is_estimated=not reader.prompt_tokens)
        yield Finish("tool_calls" if calls and reason == "stop" else reason, usage)

    def _prices(self, request: Request) -> ModelInfo:
        if self._wire_name == "anthropic" and claude_cache.is_long_lived(request.parameters):
            return replace(self.info, cache_surcharge=claude_cache.LONG_LIVED_SURCHARGE)
        discount = self._profile.unmarked_discount
        if discount is None or any(message.cache_mark for message in request.messages):
            return self.info
        return replace(self.info, cache_discount=discount)

    def _encode(self, request: Request) -> tuple[WireRequest, bytes]:
        try:
            call: WireRequest = self._wire.call(request, parameters_of(request, self._profile), self._profile)
        except AttemptError as failure:
            raise self._endpoint.error(self.info.name, str(failure)) from None
        return call, encode(_merged(call.body, self._profile.extra_body))


def _refuses_tools(failure: AttemptError, request: Request) -> bool:
    """Once a tool has been called, the server is known to support tools."""
    is_first = bool(request.tools) and not any(message.tool_calls for message in request.messages)
    return is_first and bool(_REFUSED_TOOLS.match(str(failure)))


def _refused_optional_field(failure: AttemptError, body: Mapping[str, Any], request: Request) -> str:
    """The field that a server refused, if the node did not ask for it and the request can do without."""
    if "stream_options" in body and _REFUSED_USAGE.match(str(failure)):
        return "stream_options"
    is_our_default = body.get("enable_thinking") is False and "enable_thinking" not in request.parameters
    return "enable_thinking" if is_our_default and _REFUSED_SWITCH.match(str(failure)) else ""


def _read(reader: Reader, event: Any) -> Sequence[Chunk]:
    try:
        return reader.read(event)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise AttemptError(
            f"sent a reply in another protocol's shape; check its base_url and wire: {dumps(event)}"
        ) from None


def _merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(body)
    for key, value in extra.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_tables else value
    return merged


def _estimate(request: Request, reply: Sequence[Chunk]) -> tuple[int, int]:
    """Usage, for a provider that reports none. Files are not counted."""
    from chatloom.context.internal import count_tokens

    def text(chunk: Chunk) -> str:
        if isinstance(chunk, ToolCall):
            return chunk.name + chunk.arguments
        return chunk.text if isinstance(chunk, Reasoning) else chunk if isinstance(chunk, str) else ""

    prompt = [message.text + "".join(map(text, message.tool_calls)) for message in request.messages]
    prompt += [tool.name + tool.description + json.dumps(dict(tool.parameters)) for tool in request.tools]
    return (
        sum(count_tokens(part) + _TOKENS_AROUND_MESSAGE for part in prompt),
        count_tokens("".join(map(text, reply))),
    )
