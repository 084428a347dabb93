"""An MCP server's address or command, from the config or from the JSON in an export."""

import importlib.util
import json
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chatloom.errors import NodeError, SetupError, missing_extra
from chatloom.outbound.urls import Url
from chatloom.settings import expand
from chatloom.tools.secrets import from_environment, secrets_in
from chatloom.tools.settings import ToolSettings

MAX_SERVERS = 50
_SCHEMES = ("http://", "https://")


@dataclass(frozen=True, slots=True, repr=False)
class McpServer:
    """Equal servers share a connection."""

    url: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    transport: str | None = None
    trusted: bool = False
    """Written by the operator, so its address may be private and its command may run."""
    command: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    folder: Path = Path()
    variables: tuple[str, ...] = ()
    """The values that came from the environment."""

    @property
    def secrets(self) -> list[str]:
        flags = dict(zip(self.command, self.command[1:], strict=False))
        flags |= dict(word.split("=", 1) for word in self.command if "=" in word)
        named = {name: value for name, value in flags.items() if name.startswith("--")}
        return [
            *self.variables,
            *secrets_in({"url": self.url, **dict(self.headers), **dict(self.env), **named}),
        ]


def configured(settings: ToolSettings) -> McpServer:
    target = settings.mcp or ""
    written = [*([target] if isinstance(target, str) else target), *settings.headers.values()]
    variables = tuple(from_environment([*written, *settings.env.values()]))
    if isinstance(target, str) and expand(target).strip().lower().startswith(_SCHEMES):
        headers = tuple((name, expand(value)) for name, value in settings.headers.items())
        return McpServer(expand(target), headers, settings.transport, trusted=True, variables=variables)
    try:
        command = tuple(map(expand, shlex.split(target) if isinstance(target, str) else target))
    except ValueError:
        raise SetupError("An mcp command in the config has an unclosed quote.") from None
    env = tuple((name, expand(value)) for name, value in settings.env.items())
    return McpServer(trusted=True, command=command, env=env, folder=settings.folder, variables=variables)


def check(name: str, server: McpServer) -> None:
    """Raises `SetupError` with what must be done before the server can be used."""
    if not server.url and not server.trusted:
        raise SetupError(
            f'The export would start a command for the MCP server "{name}". If you trust it, add to '
            f'chatloom.toml: [tools."{name}"] mcp = ["COMMAND", "ARGUMENT"].'
        )
    if not importlib.util.find_spec("mcp"):
        raise missing_extra("An MCP tool", "mcp")
    if not server.url:
        program = server.command[0] if server.command else ""
        path = dict(server.env).get("PATH")
        if not shutil.which(
            str((server.folder / program).absolute()) if "/" in program else program, path=path
        ):
            raise SetupError(f'Install "{program}", the command of the MCP server "{name}".')


def listed(servers: str | Mapping[str, Any], trusted: bool = False) -> dict[str, McpServer | None]:
    """The servers in JSON such as `{"mcpServers": {NAME: {"url": ...}}}`, or in lines of URLs and names.

    A URL's server is named after its host. A bare name maps to None, and is looked up in the config.
    `${NAME}` is not expanded, or an export could read the environment.
    """
    data: Any = servers
    if isinstance(servers, str):
        text = servers.strip().removeprefix("\ufeff").strip('"')  # Dify's MCP plugins accept quotes too
        try:
            data = json.loads(text, strict=False) if text.startswith("{") else _lines(text)
        except (ValueError, RecursionError) as error:
            raise NodeError(f"The list of MCP servers is not valid JSON: {error}.") from None
    data = data.get("mcpServers", data) if isinstance(data, Mapping) else None
    if not isinstance(data, Mapping) or len(data) > MAX_SERVERS:
        raise NodeError(f"The list of MCP servers must be a JSON object of at most {MAX_SERVERS} servers.")
    if isinstance(data.get("url"), str):
        data = {Url.parse(data["url"]).host: data}
    return {
        name: None if entry is None else _server(name, entry, trusted)
        for name, entry in data.items()
        if not (isinstance(entry, Mapping) and entry.get("disabled"))
    }


def _lines(text: str) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        if "://" not in line:
            entries[line] = None
        else:
            host = Url.parse(line).host
            entries[f"{host}-{len(entries) + 1}" if host in entries else host] = {"url": line}
    return entries


def _server(name: str, entry: Any, trusted: bool) -> McpServer:
    def pairs(key: str) -> tuple[tuple[str, str], ...]:
        return tuple((str(k), str(v)) for k, v in (entry.get(key) or {}).items())

    try:
        if url := entry.get("url") or entry.get("serverUrl") or entry.get("baseUrl"):
            kind = str(entry.get("transport") or entry.get("type") or "").lower()
            transport = "sse" if kind == "sse" else "http" if "http" in kind else None
            return McpServer(str(url).strip(), pairs("headers"), transport, trusted)
        command = tuple(map(str, [entry["command"], *(entry.get("args") or ())]))
        return McpServer(trusted=trusted, command=command, env=pairs("env"))
    except (AttributeError, KeyError, TypeError):
        raise NodeError(f'The MCP server "{name}" must be an object with a url or a command.') from None
