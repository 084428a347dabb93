"""Sends a recorded call to the model again. Nothing is stored, and no tool runs."""

from chatloom.app import App
from chatloom.call_record import FileRecord, as_record
from chatloom.errors import InputError, NotFoundError
from chatloom.models.base import Attachment, Message, Request, ToolCall, ToolSpec
from chatloom.prompts.reply import read_reply
from chatloom.services import Services
from chatloom.store.journal.records import RunRecord
from chatloom.values import Json, redact


async def replay(app: App, services: Services, run: RunRecord, node_id: str, recorded: Json) -> Json:
    """The new reply, with the keys of a `CallRecord`. The request goes to the node's current model."""
    call = as_record(recorded)
    plan = app.plan.nodes.get(node_id)
    if not (plan and (prompt := plan.prompt)):
        raise NotFoundError(f"{app.name} no longer has a node {node_id} that calls a model.")

    async def attachment(described: FileRecord) -> Attachment:
        if not described["id"]:
            raise InputError(f"The call cannot be sent again: its file {described['name']} was not stored.")
        file = await services.shared.files.get(run.app, run.end_user, described["id"])
        data = await services.read_file(file)
        return Attachment(file.kind, file.mime_type, file.name, data, detail=prompt.vision.configs.detail)

    messages = [
        Message(
            message["role"],
            message["text"],
            [await attachment(file) for file in message["files"]],
            [ToolCall(**tool_call) for tool_call in message.get("tool_calls", ())],
            message.get("tool_call_id", ""),
            message.get("cache_mark", False),
        )
        for message in call["messages"]
    ]
    tools = [ToolSpec(**spec) for spec in call.get("tool_specs", ())]
    request = Request(
        messages,
        call["parameters"],
        call["stop"],
        tools,
        call.get("require_tool", False),
        call.get("json_schema"),
        completion=prompt.model.mode == "completion" and not tools,
    )
    reply = await read_reply(prompt.model_in(services), request)
    tool_calls = [{"name": tool.name, "arguments": tool.arguments} for tool in reply.tool_calls]
    answer: Json = redact({"reply": reply.text, "tool_calls": tool_calls}, services.secrets)
    return answer
