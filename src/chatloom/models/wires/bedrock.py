"""Amazon Bedrock's ConverseStream."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any
from urllib.parse import quote

from chatloom.models import wires
from chatloom.models.base import Attachment, Chunk, Message, Request, ToolCall
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError, reason_in
from chatloom.models.extras import require
from chatloom.models.wires import PartialCall, WireRequest, anthropic, present
from chatloom.values import Json

_REASONS = anthropic.REASONS | {
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
}
# Bedrock reserves a request's whole output limit from the account's quota before it answers.
_DEFAULT_OUTPUT = 8192
_OUTPUT_IF_UNKNOWN = 4096
_PROMPT_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
_VIDEO_FORMATS = {
    "quicktime": "mov",
    "x-matroska": "mkv",
    "x-flv": "flv",
    "x-ms-wmv": "wmv",
    "3gpp": "three_gp",
}


def call(request: Request, parameters: Mapping[str, Any], profile: Profile) -> WireRequest:
    name = profile.info.name
    if " " in name:
        raise AttemptError(
            f"is a family and not a model. Give the id of {parameters.get('model_name', 'the model')} as "
            f'use = "bedrock:ID" under [models."{name}"] in chatloom.toml'
        )
    system, messages = wires.split_system(request.messages)
    if not request.tools:
        messages = wires.tool_calls_as_text(messages)
    numbers = count(1)
    blocks = [
        ("assistant" if each.role == "assistant" else "user", _blocks(each, numbers)) for each in messages
    ]
    is_claude = "claude" in name
    system_blocks: list[Json] = [{"text": wires.joined_text(system)}] if system else []
    if profile.cache_marks and any(message.cache_mark for message in request.messages):
        instructions: list[list[Json]] = [[{"text": message.text}] for message in system]
        _add_cache_points(
            [*system, *messages], [*instructions, *(content for _, content in blocks)], is_claude
        )
        system_blocks = [block for each in instructions for block in each]
    options, own_fields = parameters, {}
    if is_claude:
        limit = min(profile.max_output or _OUTPUT_IF_UNKNOWN, _DEFAULT_OUTPUT)
        options = anthropic.claude_options(parameters, profile, limit)
        own_fields = present(
            thinking=options.get("thinking"),
            top_k=options.get("top_k"),
            output_config=present(effort=anthropic.effort_of(parameters, profile)),
        )
    tools = [
        {
            "toolSpec": present(
                name=tool.name, description=tool.description, inputSchema={"json": tool.parameters}
            )
        }
        for tool in request.tools
    ]
    forced = (
        wires.forces_tool(request, profile)
        and (is_claude or "nova" in name)
        and not anthropic.thinks(own_fields)
    )
    body = present(
        system=system_blocks,
        messages=[{"role": role, "content": content} for role, content in wires.turns(blocks)],
        inferenceConfig=present(
            maxTokens=options.get("max_tokens"),
            temperature=options.get("temperature"),
            topP=options.get("top_p"),
            stopSequences=[word for word in request.stop if word.strip()],
        ),
        toolConfig=present(tools=tools, toolChoice={"any": {}} if forced else None),
        additionalModelRequestFields=own_fields,
    )
    return WireRequest(f"/model/{quote(name, safe='')}/converse-stream", body)


def _add_cache_points(messages: Sequence[Message], contents: Sequence[list[Json]], is_claude: bool) -> None:
    # Nova accepts a cache point only after text.
    marked = [
        content
        for message, content in zip(messages, contents, strict=True)
        if message.cache_mark and content and (is_claude or "text" in content[-1])
    ]
    for content in wires.kept_marks(marked):
        content.append({"cachePoint": {"type": "default"}})


def _blocks(message: Message, numbers: Iterator[int]) -> list[Json]:
    if message.role == "tool":
        text = message.text if message.text.strip() else "(empty)"  # a blank block is refused
        return [{"toolResult": {"toolUseId": message.tool_call_id, "content": [{"text": text}]}}]
    blocks: list[Json] = json.loads(message.tool_calls[0].signature or "[]") if message.tool_calls else []
    blocks += (_file(file, next(numbers)) for file in message.attachments)
    if message.text.strip():
        blocks.append({"text": message.text})
    return blocks + [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": wires.arguments_of(call)}}
        for call in message.tool_calls
    ]


def _file(file: Attachment, number: int) -> Json:
    if (text := wires.text_of(file)) is not None:
        return {"text": text}
    if file.data is None:
        raise AttemptError(f"cannot fetch {file.name} from a link")
    source, subtype = {"bytes": wires.encoded(file)}, file.mime_type.partition("/")[2]
    if file.kind in ("image", "video"):
        return {file.kind: {"format": _VIDEO_FORMATS.get(subtype, subtype), "source": source}}
    # Names must be unique in a request, and few characters are allowed in them.
    extension = file.name.rpartition(".")[2].lower()
    return {"document": {"format": extension, "name": f"document {number}", "source": source}}


class _EventStream:
    """Amazon's binary framing. Each event is returned as `{type: payload}`."""

    closed = False

    def __init__(self) -> None:
        require("bedrock", "botocore")
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()

    def feed(self, data: bytes) -> list[Any]:
        from botocore.eventstream import ParserError

        self._buffer.add_data(data)
        try:
            return [
                {
                    frame.headers.get(":event-type") or frame.headers[":exception-type"]: json.loads(
                        frame.payload
                    )
                }
                for frame in self._buffer
            ]
        except (ParserError, KeyError, ValueError):
            raise AttemptError("sent a damaged event stream", is_retryable=True) from None

    def end(self) -> list[Any]:
        return []


class Reader(wires.Reader):
    def __init__(self) -> None:
        super().__init__()
        self.framing = _EventStream()
        self._reasoning: dict[int, Json] = {}

    def read(self, event: Json) -> Sequence[Chunk]:
        ((kind, body),) = event.items()
        if kind == "contentBlockDelta":
            delta = body["delta"]
            if "toolUse" in delta:
                self.calls[-1].arguments.append(delta["toolUse"]["input"])
            for key, text in delta.get("reasoningContent", {}).items():
                block = self._reasoning.setdefault(body["contentBlockIndex"], {})
                block[key] = block.get(key, "") + text
            return wires.pieces(delta.get("reasoningContent", {}).get("text"), delta.get("text"))
        if kind == "contentBlockStart" and (tool := body["start"].get("toolUse")):
            self.calls.append(PartialCall(tool["toolUseId"], tool["name"]))
        elif kind == "messageStop":
            if body["stopReason"].startswith("malformed"):
                raise AttemptError(
                    f"gave up before its reply was whole ({body['stopReason']})", is_retryable=True
                )
            self.reason = _REASONS.get(body["stopReason"], body["stopReason"])
        elif kind == "metadata":
            self.prompt_tokens = sum(body["usage"].get(name, 0) for name in _PROMPT_COUNTS)
            self.completion_tokens = body["usage"]["outputTokens"]
            self.cached_tokens = body["usage"].get("cacheReadInputTokens", 0)
            self.cache_write_tokens = body["usage"].get("cacheWriteInputTokens", 0)
        elif kind.endswith("Exception"):
            raise AttemptError(
                f"reported an error: {reason_in(body)}", is_retryable=kind != "validationException"
            )
        return ()

    def tool_calls(self) -> list[ToolCall]:
        signed = [
            {
                "reasoningContent": block
                if "redactedContent" in block
                else {"reasoningText": {"text": ""} | block}
            }
            for block in self._reasoning.values()
            if block.keys() != {"text"}
        ]
        if signed and self.calls:
            self.calls[0].signature = json.dumps(signed, ensure_ascii=False)
        return super().tool_calls()
