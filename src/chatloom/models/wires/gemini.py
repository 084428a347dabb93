"""Google's generateContent, from the Gemini API or Vertex AI."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from chatloom.models import wires
from chatloom.models.base import Attachment, Chunk, Message, Reasoning, Request
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError
from chatloom.models.wires import PartialCall, WireRequest, present
from chatloom.values import Json

_FILTERS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION"),
    *("IMAGE_SAFETY", "IMAGE_RECITATION", "IMAGE_PROHIBITED_CONTENT"),
)
_REASONS = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"} | dict.fromkeys(
    _FILTERS, "content_filter"
)
_GENERATED_ID_PREFIX = "unnamed_"
_BUILT_IN_TOOLS = {
    "grounding": "googleSearch",
    "url_context": "urlContext",
    "code_execution": "codeExecution",
}


def call(request: Request, parameters: Mapping[str, Any], profile: Profile) -> WireRequest:
    system, messages = wires.split_system(request.messages)
    names = wires.tool_names(messages)
    parts = [("model" if each.role == "assistant" else "user", _parts(each, names)) for each in messages]
    functions = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
        for tool in request.tools
    ]
    built_in: list[Json] = [
        {tool: {}} for name, tool in _BUILT_IN_TOOLS.items() if parameters.get(name) is True
    ]
    schema, draws = parameters.get("json_schema"), "draws" in profile.features
    body = present(
        systemInstruction=system and {"parts": [{"text": wires.joined_text(system)}]},
        contents=[{"role": role, "parts": content} for role, content in wires.turns(parts)],
        tools=[{"functionDeclarations": functions}] if functions else built_in,
        toolConfig={"functionCallingConfig": {"mode": "ANY"}}
        if wires.forces_tool(request, profile)
        else None,
        generationConfig=present(
            temperature=parameters.get("temperature"),
            topP=parameters.get("top_p"),
            topK=parameters.get("top_k"),
            seed=parameters.get("seed"),
            maxOutputTokens=parameters.get("max_tokens"),
            stopSequences=list(request.stop),
            responseMimeType="application/json" if schema or parameters["json"] else None,
            responseJsonSchema=schema,
            thinkingConfig=None if draws else _thinking(parameters, profile.info.name),
            responseModalities=["TEXT", "IMAGE"] if draws else None,
            imageConfig=_image(parameters) if draws else None,
        ),
    )
    root = "/publishers/google" if profile.info.provider == "vertex_ai" else "/v1beta"
    name = quote(profile.info.name.removeprefix("models/"), safe="@")
    return WireRequest(f"{root}/models/{name}:streamGenerateContent?alt=sse", body)


def _image(parameters: Mapping[str, Any]) -> Json:
    config = present(aspectRatio=parameters.get("aspect_ratio"), imageSize=parameters.get("resolution"))
    return {name: value for name, value in config.items() if str(value).lower() != "auto"}


def _thinking(parameters: Mapping[str, Any], model: str) -> Json:
    """Gemini 2.5 takes a budget, later ones a level, and earlier ones neither."""
    if model.startswith(("gemini-1", "gemini-2.0", "gemma")):
        return {}
    config = present(includeThoughts=parameters.get("include_thoughts"))
    if model.startswith("gemini-2.5"):
        off = parameters.get("thinking") is False and "pro" not in model
        return config | present(thinkingBudget=0 if off else parameters.get("thinking_budget"))
    level = str(parameters.get("thinking_level") or parameters.get("reasoning_effort")).upper()
    return config | present(thinkingLevel=level if level in ("MINIMAL", "LOW", "MEDIUM", "HIGH") else None)


def _parts(message: Message, tool_names: Mapping[str, str]) -> list[Json]:
    if message.role == "tool":
        name = tool_names.get(message.tool_call_id, "")
        return [
            {
                "functionResponse": _id(message.tool_call_id)
                | {"name": name, "response": {"output": message.text}}
            }
        ]
    return [
        *map(_file, message.attachments),
        *([{"text": message.text}] if message.text else []),
        *(
            present(
                functionCall=_id(call.id) | {"name": call.name, "args": wires.arguments_of(call)},
                thoughtSignature=call.signature,
            )
            for call in message.tool_calls
        ),
    ]


def _id(call_id: str) -> Json:
    """An id is sent back only if Gemini issued it: models that issue no ids refuse them."""
    return {} if call_id.startswith(_GENERATED_ID_PREFIX) else {"id": call_id}


def _file(file: Attachment) -> Json:
    if (text := wires.text_of(file)) is not None:
        return {"text": text}
    if file.data is None:
        return {"fileData": {"mimeType": file.mime_type, "fileUri": file.url}}
    return {"inlineData": {"mimeType": file.mime_type, "data": wires.encoded(file)}}


class Reader(wires.Reader):
    def read(self, event: Json | list[Json]) -> Sequence[Chunk]:
        if isinstance(event, list):  # the whole stream, from a gateway that dropped `alt=sse`
            return [chunk for each in event for chunk in self.read(each)]
        if error := event.get("error"):
            raise wires.reported_error(error)
        if blocked := (event.get("promptFeedback") or {}).get("blockReason"):
            raise AttemptError(f"refused the prompt ({blocked})")
        if usage := event.get("usageMetadata"):
            self.prompt_tokens = usage.get("promptTokenCount", 0) + usage.get("toolUsePromptTokenCount", 0)
            self.completion_tokens = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
            self.cached_tokens = usage.get("cachedContentTokenCount", self.cached_tokens)
        candidate = (event.get("candidates") or [{}])[0]
        if reason := candidate.get("finishReason"):
            if reason not in _REASONS:
                raise AttemptError(f"gave up before its reply was whole ({reason})", is_retryable=True)
            self.reason = _REASONS[reason]
        chunks: list[Chunk] = []
        for part in (candidate.get("content") or {}).get("parts") or ():
            if function := part.get("functionCall"):
                arguments = [json.dumps(function.get("args") or {}, ensure_ascii=False)]
                signature = part.get("thoughtSignature", "")
                call_id = function.get("id") or f"{_GENERATED_ID_PREFIX}{os.urandom(12).hex()}"
                self.calls.append(PartialCall(call_id, function["name"], arguments, signature))
            elif (inline := part.get("inlineData")) and not part.get("thought"):
                chunks.append(wires.generated_file(inline["mimeType"], inline["data"]))
            elif text := part.get("text"):
                chunks.append(Reasoning(text) if part.get("thought") else text)
        return chunks
