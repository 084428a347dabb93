"""What a plugin may ask of its host during a call: a model, a summary, storage or an upload."""

import asyncio
import base64
import hashlib
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from typing import Any

from chatloom.errors import ChatloomError, NodeError
from chatloom.models.base import Attachment, Finish, Message, Request, ToolCall, ToolSpec, Usage
from chatloom.tools.base import ToolContext
from chatloom.tools.plugins.files import FileExchange
from chatloom.tools.plugins.installed import Plugin
from chatloom.tools.plugins.process import Session
from chatloom.tools.summary import summarise
from chatloom.values import dumps

Data = Mapping[str, Any]


class Callbacks:
    def __init__(self, plugin: Plugin, context: ToolContext, files: FileExchange) -> None:
        self._plugin, self._context, self._files = plugin, context, files
        self.usage = Usage()

    async def answer(self, session: Session, invocation: Data) -> None:
        """A failure is sent to the plugin, which may handle it."""

        def reply(event: str, data: Data | None = None, message: str = "") -> None:
            body = {"event": event, "data": data, "message": message}
            session.send(
                "backwards_response", body | {"backwards_request_id": invocation["backwards_request_id"]}
            )

        try:
            async for data in self._responses(invocation["type"], invocation["request"]):
                reply("response", data)
            reply("end")
        except ChatloomError as error:
            reply("error", message=str(error))

    async def _responses(self, kind: str, request: Data) -> AsyncIterator[Data]:
        uses_model = kind in ("llm", "llm_structured_output", "system_summary")
        if uses_model and not self._plugin.manifest.may_call_models:
            raise NodeError("The plugin's manifest does not ask for permission to call a model.")
        if kind == "system_summary":
            summary, usage = await summarise(request["text"], request["instruction"], self._context)
            self.usage += usage
            yield {"summary": summary}
        elif uses_model:
            async for chunk in self._generate(request):
                yield chunk
        elif kind == "storage":
            yield {"data": await asyncio.to_thread(self._store, request)}
        elif kind == "upload_file":
            yield {"url": await self._files.upload_url(request["filename"], request["mimetype"])}
        else:
            raise NodeError(f"chatloom does not serve a plugin's `{kind}` requests.")

    async def _generate(self, data: Data) -> AsyncIterator[Data]:
        model = await self._context.model(data["provider"], data["model"])
        messages = [self._message(message) for message in data["prompt_messages"]]
        schema = data.get("structured_output_schema")
        if schema and not model.info.json_schema:
            rule = f"Reply with only a JSON value that follows this JSON schema: {dumps(schema)}"
            lead = messages.pop(0).text if messages and messages[0].role == "system" else ""
            messages.insert(0, Message("system", f"{lead}\n\n{rule}".strip()))
        parameters = dict(data.get("completion_params") or {})
        stop = parameters.pop("stop", None)
        request = Request(
            messages,
            parameters,
            stop=data.get("stop") or stop or (),
            tools=[ToolSpec(t["name"], t["description"], t["parameters"]) for t in data.get("tools") or ()],
            json_schema=schema if model.info.json_schema else None,
        )

        def delta(text: str, calls: list[Data], **more: Any) -> dict[str, Any]:
            message = {"role": "assistant", "content": text, "tool_calls": calls}
            return {
                "model": data["model"],
                "prompt_messages": [],
                "delta": {"index": 0, "message": message, **more},
            }

        text = ""
        calls: list[Data] = []
        async with aclosing(model.stream(request)) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, str):
                    text += chunk
                    yield delta(chunk, [])
                elif isinstance(chunk, ToolCall):
                    function = {"name": chunk.name, "arguments": chunk.arguments}
                    calls.append({"id": chunk.id, "type": "function", "function": function})
                elif isinstance(chunk, Finish):
                    self.usage += chunk.usage
                    last = delta("", calls, usage=chunk.usage.to_json(), finish_reason=chunk.reason)
                    yield last | ({"structured_output": _json_object(text)} if schema else {})

    def _message(self, data: Data) -> Message:
        content = data.get("content") or ""
        parts = [{"type": "text", "data": content}] if isinstance(content, str) else content
        calls = [(call["id"], call["function"]) for call in data.get("tool_calls") or ()]
        return Message(
            "system" if data["role"] == "developer" else data["role"],
            "\n".join(part["data"] for part in parts if part["type"] == "text"),
            [self._attachment(part) for part in parts if part["type"] != "text"],
            [ToolCall(call_id, function["name"], function["arguments"]) for call_id, function in calls],
            data.get("tool_call_id", ""),
        )

    def _attachment(self, part: Data) -> Attachment:
        url = part.get("url") or ""
        own = self._files.find(url)  # a provider cannot reach a loopback URL
        data = own.data if own else base64.b64decode(part.get("base64_data") or "") or None
        name = part.get("filename") or f"file.{part.get('format', '')}"
        return Attachment(
            part["type"], part["mime_type"], name, data, "" if data else url, part.get("detail", "high")
        )

    def _store(self, request: Data) -> str | bool:
        """One file per key, so that processes need no lock."""
        limit = self._plugin.manifest.storage_bytes
        if not limit:
            raise NodeError("The plugin's manifest does not ask for storage.")
        folder = self._plugin.folder / "storage"
        path = folder / hashlib.sha256(request["key"].encode()).hexdigest()
        match request["opt"]:
            case "exist":
                return path.exists()
            case "get" if path.exists():
                return path.read_bytes().hex()
            case "get":
                raise NodeError("Nothing is stored under that key.")
            case "del":
                path.unlink(missing_ok=True)
            case _:
                value = bytes.fromhex(request["value"])
                folder.mkdir(exist_ok=True)
                if (
                    len(value) + sum(other.stat().st_size for other in folder.iterdir() if other != path)
                    > limit
                ):
                    raise NodeError(f"The plugin's storage is limited to {limit:,} bytes by its manifest.")
                draft = self._plugin.folder / f"draft-{uuid.uuid4().hex}"
                draft.write_bytes(value)
                draft.replace(path)
        return "ok"


def _json_object(text: str) -> Data:
    from chatloom.models.json_reply import find_object

    if (value := find_object(text)) is None:
        raise NodeError("The model did not reply with a JSON object.")
    return value
