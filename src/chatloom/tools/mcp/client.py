"""Lists and calls servers' tools over connections that stay open between calls."""

import asyncio
import base64
import importlib
import json
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from chatloom.errors import NodeError
from chatloom.models.base import ToolSpec
from chatloom.outbound import Outbound
from chatloom.tools.arguments import without_blanks
from chatloom.tools.base import ToolAction, ToolContext, ToolFile, ToolResult
from chatloom.tools.mcp.servers import McpServer
from chatloom.values import dumps, to_json

if TYPE_CHECKING:
    from mcp import Client, types

    from chatloom.tools.mcp.connection import McpConnection

_MAX_PAGES = 100


class McpClient:
    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound
        self._current: dict[McpServer, McpConnection] = {}
        self._open: set[McpConnection] = set()

    async def actions(self, server: McpServer) -> dict[str, ToolAction]:
        if not self._open:  # the SDK takes a second to import
            await asyncio.to_thread(importlib.import_module, "chatloom.tools.mcp.connection")
        was_open = server in self._current
        try:
            tools = await self._list(server)
        except NodeError:
            if not was_open:
                raise
            tools = await self._list(server)  # the server may have restarted; a listing is safe to repeat
        return {tool.name: self._action(server, tool) for tool in tools}

    async def close(self) -> None:
        for connection in self._open:
            connection.stop()
        await asyncio.gather(*(connection.task for connection in self._open), return_exceptions=True)

    def _use(self, server: McpServer) -> AbstractAsyncContextManager["Client"]:
        from chatloom.tools.mcp.connection import McpConnection

        def forget(_: object) -> None:
            self._open.discard(connection)
            if self._current.get(server) is connection:
                del self._current[server]

        if server not in self._current or not self._current[server].is_usable:
            connection = self._current[server] = McpConnection(server, self._outbound)
            self._open.add(connection)
            connection.task.add_done_callback(forget)
        return self._current[server].use()

    async def _list(self, server: McpServer) -> list["types.Tool"]:
        tools, cursor = [], None
        async with self._use(server) as client:
            for _ in range(_MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
        raise NodeError(f"its list of tools has over {_MAX_PAGES} pages.")

    def _action(self, server: McpServer, tool: "types.Tool") -> ToolAction:
        schema = tool.input_schema
        is_closed = schema.get("additionalProperties") is False

        async def run(arguments: dict[str, Any], _: ToolContext) -> ToolResult:
            arguments = without_blanks(arguments, schema)
            if is_closed:
                arguments = {k: v for k, v in arguments.items() if k in schema.get("properties", ())}
            async with self._use(server) as client:
                reply = await client.call_tool(tool.name, to_json(arguments))
            return _result(reply)

        return ToolAction(ToolSpec(tool.name, tool.description or "", schema), run, secrets=server.secrets)


def _result(reply: "types.CallToolResult") -> ToolResult:
    result, texts = ToolResult(), []
    for block in reply.content:
        if block.type == "text":
            texts.append(block.text)
            result.json += _objects(block.text)
        elif block.type == "image" or block.type == "audio":
            result.files.append(ToolFile.of(block.type, block.mime_type, base64.b64decode(block.data)))
        elif block.type == "resource_link":
            texts.append(f"Link: {block.uri}")
        elif hasattr(resource := block.resource, "blob"):
            data = base64.b64decode(resource.blob)
            result.files.append(ToolFile.of(str(resource.uri), resource.mime_type or "", data))
        else:
            texts.append(resource.text)
    result.text = "\n".join(texts)
    if reply.is_error:
        raise NodeError(result.text or "the server reported an error.")
    if isinstance(structured := reply.structured_content, dict):
        result.variables = structured
        if not texts:
            result.text, result.json = dumps(structured), [structured]
    return result


def _objects(text: str) -> list[Any]:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return []
    items = data if isinstance(data, list) else [data]
    return items if all(isinstance(item, dict) for item in items) else []
