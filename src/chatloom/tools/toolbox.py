"""Decides which source supplies each tool that an app names."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import cache, partial
from typing import Any

from chatloom.errors import ChatloomError, SetupError
from chatloom.outbound import Outbound
from chatloom.sandbox import CodeSettings, Sandbox
from chatloom.settings import expand
from chatloom.tools import workflow
from chatloom.tools.base import Tool, ToolAction, ToolRef, no_such_tool, plugin_name
from chatloom.tools.bound import BoundTool, supervised
from chatloom.tools.builtin import audio, clock, code, webscraper
from chatloom.tools.functions import Function, Functions
from chatloom.tools.mcp import gateway, servers
from chatloom.tools.mcp.client import McpClient
from chatloom.tools.mcp.servers import McpServer
from chatloom.tools.openapi import calls
from chatloom.tools.openapi.schema import OpenApiDocument
from chatloom.tools.plugins import installed
from chatloom.tools.plugins.host import PluginHost
from chatloom.tools.settings import ToolSettings, settings_for

_Plan = ToolAction | Callable[[], Awaitable[ToolAction]]
"""An action, or a function that loads one by starting a process, a connection or a user's code."""
_BUILTIN_PROVIDERS = ("time", "webscraper", "code")


class Tools:
    """One app's tools. Nothing is read or started until a tool is asked for."""

    def __init__(
        self,
        settings: Mapping[str, ToolSettings],
        outbound: Outbound,
        sandbox: Sandbox,
        functions: Mapping[str, Function],
        plugins: PluginHost,
        code_settings: CodeSettings | None = None,
    ) -> None:
        """`functions` are keyed by `PROVIDER/TOOL`, a tool's name or `*`. `code_settings` are the app's."""
        self._tables, self._outbound, self._plugins = settings, outbound, plugins
        self._functions = Functions(functions)
        self._mcp = McpClient(outbound)
        builtins = [
            *clock.ACTIONS,
            *audio.ACTIONS,
            webscraper.action(outbound),
            code.action(sandbox, code_settings or CodeSettings()),
        ]
        self._builtins = {action.spec.name: action for action in builtins}
        self._documents = cache(OpenApiDocument)
        self._resolved: dict[ToolRef, Tool] = {}

    async def resolve(self, ref: ToolRef) -> Tool:
        """Raises `SetupError` with the step to take, or `NodeError` if its server cannot be reached."""
        if ref in self._resolved:
            return self._resolved[ref]
        plan, settings = await asyncio.to_thread(self._plan, ref)
        tool = BoundTool(ref.tool_name, plan if isinstance(plan, ToolAction) else await plan(), settings)
        if not settings.mcp:  # a server's tools can change, and listing them tests the connection
            self._resolved[ref] = tool
        return tool

    def setup_step(self, ref: ToolRef, constants: Mapping[str, Any] | None = None) -> str | None:
        """What must be done before the tool can run. Starts nothing and writes nothing.

        `constants` are the arguments that the export fixes; the `mcp_sse` tools name their servers there.
        """
        try:
            plan, settings = self._plan(ref)
            if isinstance(plan, ToolAction) and plan.spec is gateway.SPECS.get(ref.tool_name):
                given = (constants or {}).get(gateway.SERVERS)
                return self._servers_step(self._gateway_servers(settings, given))
        except ChatloomError as error:
            return str(error)
        return None

    async def mcp_tools(self, listing: str | Mapping[str, Any]) -> list[Tool]:
        """Every tool of the servers that an export lists: as JSON, as URLs, or by their configured names."""
        return await self._tools_of(servers.listed(listing))

    def mcp_setup_step(self, listing: str | Mapping[str, Any]) -> str | None:
        """As `setup_step`, for `mcp_tools`."""
        try:
            return self._servers_step(servers.listed(listing))
        except ChatloomError as error:
            return str(error)

    async def close(self) -> None:
        """End MCP sessions. The outbound client, sandbox and plugin host are closed by their owners."""
        await self._mcp.close()

    def _plan(self, ref: ToolRef) -> tuple[_Plan, ToolSettings]:
        keys = [f"{provider}/{ref.tool_name}" for provider in ref.providers]
        settings = settings_for(self._tables, [*keys, *ref.providers])
        name = settings.tool or ref.tool_name
        is_gateway = ref.tool_name in gateway.SPECS and not settings.tool
        if not settings.source:
            function = next((key for key in (*keys, name) if key in self._functions.given), None)
            is_builtin = ref.provider_type == "builtin"
            provider = ref.provider_id.removeprefix("langgenius/").rpartition("/")[2]
            if function:
                settings = settings.model_copy(update={"python": function})
            elif is_builtin and provider in self._builtin_providers() and name in self._builtins:
                settings = settings.model_copy(update={"builtin": name})
            elif is_builtin and not is_gateway and installed.find(ref.provider_id):
                settings = settings.model_copy(update={"plugin": ref.provider_id})
            elif not (is_gateway and settings.credentials) and (stand_in := self._stand_in()):
                settings, name = stand_in, stand_in.tool or ref.tool_name
        if is_gateway and settings.source in (None, "mcp"):
            action = gateway.action(
                name, lambda given: self._tools_of(self._gateway_servers(settings, given))
            )
            return action, settings
        if not settings.source:
            raise SetupError(_missing(ref))
        return self._from_source(settings, name, ref.providers[-1] if ref.providers else name), settings

    def _builtin_providers(self) -> tuple[str, ...]:
        """Audio needs a provider's key, so a stand-in for every tool replaces it too."""
        return _BUILTIN_PROVIDERS if self._stand_in() else (*_BUILTIN_PROVIDERS, "audio")

    def _stand_in(self) -> ToolSettings | None:
        table = self._tables.get("*")
        if table and table.source:
            return table
        timeout = table.timeout if table else None
        return ToolSettings(python="*", timeout=timeout) if "*" in self._functions.given else None

    def _from_source(self, settings: ToolSettings, name: str, table: str) -> _Plan:
        if settings.builtin:
            if settings.builtin not in self._builtins:
                raise SetupError(f'builtin = "{settings.builtin}" is not one of {", ".join(self._builtins)}.')
            return self._builtins[settings.builtin]
        if settings.workflow:
            return workflow.action(settings.workflow)
        if settings.openapi:
            return calls.action(self._documents(settings.openapi).operation(name), settings, self._outbound)
        if settings.python:
            self._functions.check(settings.python, settings.folder)
            return partial(self._functions.load, settings.python, settings.folder)
        if settings.plugin:
            return self._plugins.action(settings.plugin, name, settings, table)
        servers.check(table, server := servers.configured(settings))

        async def from_server() -> ToolAction:
            actions = await self._list(table, server, settings)
            if name not in actions:
                raise no_such_tool(f'The MCP server "{table}"', name, actions)
            return actions[name]

        return from_server

    async def _list(self, name: str, server: McpServer, settings: ToolSettings) -> dict[str, ToolAction]:
        async with supervised(f'The MCP server "{name}"', settings.timeout, server.secrets):
            return await self._mcp.actions(server)

    def _gateway_servers(self, settings: ToolSettings, given: Any) -> dict[str, McpServer | None]:
        if settings.mcp:
            return {"mcp_sse": servers.configured(settings)}
        if own := settings.credentials.get(gateway.SERVERS):
            return servers.listed(expand(str(own)), trusted=True)
        return servers.listed(given or "mcp_sse")

    def _server(self, name: str, server: McpServer | None) -> tuple[McpServer | _Plan, ToolSettings]:
        """The source for a server that an export lists. The config overrides the export."""
        settings = settings_for(self._tables, [name])
        if not (server and server.trusted):
            settings = settings if settings.source else self._stand_in() or settings
            if settings.mcp:
                server = servers.configured(settings)
            elif settings.source:
                return self._from_source(settings, settings.tool or name, name), settings
        if server is None:
            raise SetupError(
                f'Name the MCP server in chatloom.toml: [tools."{name}"] mcp = "URL or command".'
            )
        servers.check(name, server)
        return server, settings

    def _servers_step(self, listed: Mapping[str, McpServer | None]) -> str | None:
        steps = []
        for name, entry in listed.items():
            try:
                server, _ = self._server(name, entry)
            except SetupError as error:
                steps.append(str(error))
                continue
            if isinstance(server, McpServer) and not server.trusted:
                steps.append(self._outbound.setup_step(server.url) or "")
                if server.url.endswith("="):
                    steps.append(
                        f'The URL of the MCP server "{name}" was exported without its key. Add to '
                        f'chatloom.toml: [tools."{name}"] mcp = "THE WHOLE URL".'
                    )
        return " ".join(filter(None, steps)) or None

    async def _tools_of(self, listed: Mapping[str, McpServer | None]) -> list[Tool]:
        found: list[tuple[str, ToolAction, ToolSettings]] = []
        for name, entry in listed.items():
            source, settings = await asyncio.to_thread(self._server, name, entry)
            if isinstance(source, McpServer):
                actions = list((await self._list(name, source, settings)).values())
            else:
                actions = [source if isinstance(source, ToolAction) else await source()]
            found += [(name, action, settings) for action in actions]
        uses = Counter(action.spec.name for _, action, _ in found)
        return [
            BoundTool(
                f"{name}__{action.spec.name}" if uses[action.spec.name] > 1 else action.spec.name,
                action,
                settings,
            )
            for name, action, settings in found
        ]


def _missing(ref: ToolRef) -> str:
    provider = ref.provider_name or ref.provider_id
    add = f'add to chatloom.toml: [tools."{provider}"]'
    match ref.provider_type:
        case "workflow":
            return f'Export the workflow "{provider}" from Dify and {add} workflow = "ITS-FILE.yml".'
        case "api":
            return f'Save the schema of the custom tool "{provider}" and {add} openapi = "ITS-SCHEMA.yaml".'
        case "mcp":
            return f'For the MCP server "{provider}", {add} mcp = "URL or command".'
    return (
        f"Download the Dify plugin {plugin_name(ref.provider_id)} and run "
        f'`chatloom plugins add FILE`, or give [tools."{provider}/{ref.tool_name}"] another source '
        "in chatloom.toml."
    )
