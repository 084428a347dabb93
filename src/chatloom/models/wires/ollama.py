"""Ollama's native API. Its OpenAI-compatible API cannot set the context window."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from chatloom.models import wires
from chatloom.models.base import Chunk, Message, Request
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError
from chatloom.models.wires import PartialCall, WireRequest, present
from chatloom.models.wires.openai import function_tool
from chatloom.values import Json

_RENAMED = {"max_tokens": "num_predict", "repetition_penalty": "repeat_penalty"}
_LEVELS = ("low", "medium", "high", "max")
_OPTIONS = (
    *_RENAMED,
    *("temperature", "top_p", "top_k", "min_p", "seed", "frequency_penalty", "presence_penalty"),
    *("repeat_last_n", "mirostat", "mirostat_eta", "mirostat_tau", "num_ctx", "num_gpu", "num_thread"),
)


def call(request: Request, parameters: Mapping[str, Any], profile: Profile) -> WireRequest:
    # Without `num_ctx`, Ollama drops the start of a prompt that exceeds its small default window.
    options = present(num_ctx=profile.info.window, stop=list(request.stop))
    options |= {_RENAMED.get(name, name): parameters[name] for name in _OPTIONS if name in parameters}
    body = present(
        model=profile.info.name,
        stream=True,
        options=options,
        format=parameters.get("json_schema") or ("json" if parameters["json"] else None),
        think=_think(parameters, profile),
        keep_alive=parameters.get("keep_alive"),
    )
    if request.completion:
        images = [image for message in request.messages for image in _images(message)]
        prompt = "\n".join(message.text for message in request.messages)
        return WireRequest("/api/generate", body | present(prompt=prompt, images=images))
    names = wires.tool_names(request.messages)
    messages = [_message(message, names) for message in request.messages]
    return WireRequest(
        "/api/chat", body | present(messages=messages, tools=list(map(function_tool, request.tools)))
    )


def _think(parameters: Mapping[str, Any], profile: Profile) -> bool | str | None:
    switch: bool | None = parameters.get("thinking")
    level = parameters.get("reasoning_effort")
    # gpt-oss takes only a level, and cannot be turned off.
    return level if level in _LEVELS and (switch is not False or "gpt-oss" in profile.info.name) else switch


def _message(message: Message, tool_names: Mapping[str, str]) -> Json:
    return {"role": message.role, "content": message.text} | present(
        images=_images(message),
        tool_name=tool_names.get(message.tool_call_id),
        tool_calls=[
            {"function": {"name": call.name, "arguments": wires.arguments_of(call)}}
            for call in message.tool_calls
        ],
    )


def _images(message: Message) -> list[str]:
    for file in message.attachments:
        if file.kind != "image" or file.data is None:
            raise AttemptError(f"cannot take {file.name}: it takes only images, and only as base64")
    return list(map(wires.encoded, message.attachments))


class Reader(wires.Reader):
    def read(self, event: Json) -> Sequence[Chunk]:
        if error := event.get("error"):
            raise wires.reported_error(error)
        if event["done"]:
            self.reason = event.get("done_reason") or "stop"
            self.prompt_tokens = event.get("prompt_eval_count", 0)
            self.completion_tokens = event.get("eval_count", 0)
        message = event.get("message") or event
        for call in message.get("tool_calls") or ():
            arguments = json.dumps(call["function"].get("arguments") or {}, ensure_ascii=False)
            self.calls.append(PartialCall(call.get("id", ""), call["function"]["name"], [arguments]))
        return wires.pieces(message.get("thinking"), message.get("content") or message.get("response"))
