"""Runs plugins' tools. One host serves every app of a runtime, with one warm process per plugin."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

from chatloom.errors import NodeError, SetupError
from chatloom.models.base import ToolSpec
from chatloom.settings import expand
from chatloom.tools.base import ToolAction, ToolContext, ToolResult, no_such_tool, object_schema, plugin_name
from chatloom.tools.plugins.callbacks import Callbacks
from chatloom.tools.plugins.files import FileExchange
from chatloom.tools.plugins.installed import Plugin, find
from chatloom.tools.plugins.manifest import PluginCredential, PluginParameter
from chatloom.tools.plugins.process import PluginProcess
from chatloom.tools.plugins.results import Collector
from chatloom.tools.secrets import secrets_in
from chatloom.tools.settings import ToolSettings
from chatloom.values import File

_BLANK: dict[Any, Any] = {"string": "", "boolean": False}


class PluginHost:
    def __init__(self) -> None:
        self._current: dict[str, PluginProcess] = {}
        self._running: set[PluginProcess] = set()

    def action(self, wanted: str, name: str, settings: ToolSettings, table: str) -> ToolAction:
        """Raises `SetupError` if the plugin, the tool or a credential is missing. Starts nothing."""
        if sys.platform == "win32":
            raise SetupError("Plugins run on Linux and macOS. On Windows, use WSL or a container.")
        plugin = find(wanted)
        if plugin is None:
            raise SetupError(
                f"Download the Dify plugin {plugin_name(wanted)} and run `chatloom plugins add FILE`."
            )
        providers = plugin.manifest.providers
        offering = [key for key, provider in providers.items() if name in provider.tools]
        if not offering:
            raise no_such_tool(f"The plugin {plugin.id}", name, plugin.tools)
        provider = named if (named := wanted.rpartition("/")[2]) in offering else offering[0]
        declared, tool = providers[provider].credentials, providers[provider].tools[name]
        credentials = _credentials(plugin, declared, settings, table)
        texts = {key: str(value) for key, value in credentials.items()}
        secrets = [
            text
            for key, text in texts.items()
            if declared.get(key, PluginCredential()).type == "secret-input"
        ]

        async def run(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
            request = {
                "provider": provider,
                "tool": name,
                "credentials": credentials,
                "user_id": context.user,
            }
            return await self._invoke(plugin, request, _as_dify_sends(tool.parameters, arguments), context)

        shown = [parameter for parameter in tool.parameters if parameter.is_for_model]
        schema = object_schema({p.name: p.json_schema for p in shown}, [p.name for p in shown if p.required])
        hidden = {p.name: p.json_schema for p in tool.parameters if not p.is_for_model}
        return ToolAction(ToolSpec(name, tool.description, schema), run, hidden, secrets + secrets_in(texts))

    async def close(self) -> None:
        for process in self._running:
            process.stop()
        await asyncio.gather(*(process.task for process in self._running), return_exceptions=True)

    def _process(self, plugin: Plugin) -> PluginProcess:
        process = self._current.get(plugin.build)
        if process is None or not process.is_usable:
            process = self._current[plugin.build] = PluginProcess(plugin)
            self._running.add(process)
            process.task.add_done_callback(lambda _: self._running.discard(process))
        return process

    async def _invoke(
        self, plugin: Plugin, request: dict[str, Any], arguments: dict[str, Any], context: ToolContext
    ) -> ToolResult:
        files = FileExchange(context.read_file)
        collector, callbacks = Collector(files), Callbacks(plugin, context, files)
        async with aclosing(files):
            parameters = await files.offer(arguments)
            async with self._process(plugin).session() as session:
                session.send(
                    "request",
                    request | {"type": "tool", "action": "invoke_tool", "tool_parameters": parameters},
                    # Plugins key their storage by these, to keep conversations' data separate.
                    app_id=context.app_id,
                    conversation_id=context.conversation_id,
                )
                while not session.is_over:
                    message = await session.receive()
                    match message["type"]:
                        case "stream":
                            collector.add(message["data"])
                        case "invoke":
                            await callbacks.answer(session, message["data"])
                        case "error":
                            raise NodeError(
                                f"{message['data'].get('error_type')}: {message['data'].get('message')}"
                            )
        result = collector.result()
        result.usage = callbacks.usage
        return result


def _credentials(
    plugin: Plugin, declared: Mapping[str, PluginCredential], settings: ToolSettings, table: str
) -> dict[str, Any]:
    values = {name: field.default for name, field in declared.items() if field.default is not None}
    values |= {name: expand(v) if isinstance(v, str) else v for name, v in settings.credentials.items()}
    if missing := [name for name, field in declared.items() if field.required and values.get(name, "") == ""]:
        lines = ", ".join(f'{name} = "${{{name.upper().replace("-", "_")}}}"' for name in missing)
        raise SetupError(
            f'The plugin {plugin.id} needs credentials. Add to chatloom.toml: [tools."{table}"] '
            f"credentials = {{ {lines} }}."
        )
    return values


def _as_dify_sends(parameters: list[PluginParameter], arguments: dict[str, Any]) -> dict[str, Any]:
    """Plugins expect every setting to be present, and a file or a list of files as they declared."""
    for parameter in parameters:
        name, value = parameter.name, arguments.get(parameter.name)
        if value is None and parameter.form != "llm":
            arguments[name] = _BLANK.get(parameter.json_schema.get("type"))
        elif parameter.type == "files" and isinstance(value, File):
            arguments[name] = [value]
        elif parameter.type == "file" and isinstance(value, list):
            if len(value) > 1:
                raise NodeError(f"its parameter {name} takes one file, not {len(value)}.")
            arguments[name] = value[0] if value else None
    return arguments
