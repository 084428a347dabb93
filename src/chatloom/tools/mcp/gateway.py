"""Stands in for the `mcp_sse` plugin, whose two tools list and call the tools of MCP servers."""

from collections.abc import Awaitable, Callable
from typing import Any

from chatloom.errors import NodeError
from chatloom.models.base import ToolSpec
from chatloom.tools.base import Tool, ToolAction, ToolContext, ToolResult, object_schema
from chatloom.values import dumps

SERVERS = "servers_config"
_CALL_PARAMETERS = {"tool_name": {"type": "string"}, "arguments": {"type": "object"}}
SPECS = {
    spec.name: spec
    for spec in (
        ToolSpec("mcp_sse_list_tools", "List further tools, with their parameters.", object_schema({})),
        ToolSpec(
            "mcp_sse_call_tool",
            "Call a tool that mcp_sse_list_tools listed.",
            object_schema(_CALL_PARAMETERS, ["tool_name"]),
        ),
    )
}


def action(name: str, tools_of: Callable[[Any], Awaitable[list[Tool]]]) -> ToolAction:
    """`tools_of` takes the export's `servers_config`, which may be None."""

    async def run(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        tools = {tool.spec.name: tool for tool in await tools_of(arguments.get(SERVERS))}
        if name == "mcp_sse_list_tools":
            specs = [
                {"name": key, "description": tool.spec.description, "parameters": tool.spec.parameters}
                for key, tool in tools.items()
            ]
            return ToolResult(f"MCP Server tools list: \n{dumps(specs)}", specs)
        if (wanted := arguments["tool_name"]) not in tools:
            raise NodeError(f'no server has a tool "{wanted}"; they have: {", ".join(tools)}.')
        return await tools[wanted].call(arguments.get("arguments", {}), context)

    return ToolAction(SPECS[name], run, {SERVERS: {"type": "string"}})
