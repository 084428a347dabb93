"""The arguments and results of every tool, whichever source is behind it."""

import mimetypes
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Protocol, Self

from chatloom.errors import SetupError
from chatloom.models.base import Model, ToolSpec, Usage
from chatloom.values import UNKNOWN_TYPE, File, map_text

if TYPE_CHECKING:
    from chatloom.models.speech import Speech

Schema = Mapping[str, Any]

# Tools that were built into Dify, and became plugins under another name.
_RENAMED_PLUGINS = {"aws": "aws_tools"} | {
    name: f"{name}_tool" for name in ("jina", "siliconflow", "stepfun", "gitee_ai")
}


@dataclass(frozen=True, slots=True)
class ToolRef:
    """A tool as an export names it."""

    provider_type: str
    provider_id: str
    tool_name: str
    provider_name: str = ""

    @property
    def providers(self) -> list[str]:
        """The names that the config may use for the provider, the most exact first."""
        whole, bare = self.provider_id, self.provider_id.rpartition("/")[2]
        if self.provider_type != "builtin":
            return list(dict.fromkeys(filter(None, [whole, self.provider_name])))
        if "/" not in whole:  # older exports name only Dify's own plugins, and so without the author
            whole = f"langgenius/{bare}/{bare}"
        plugin = plugin_name(self.provider_id) if bare in _RENAMED_PLUGINS else ""
        names = [whole, whole.rpartition("/")[0], plugin, self.provider_name, plugin.rpartition("/")[2], bare]
        return list(dict.fromkeys(filter(None, names)))


def plugin_name(provider_id: str) -> str:
    """The `AUTHOR/NAME` of a whole provider id. A bare id is kept, unless its plugin was renamed."""
    name = "/".join(provider_id.split("/")[:2])
    renamed = _RENAMED_PLUGINS.get(name.removeprefix("langgenius/"))
    return f"langgenius/{renamed}" if renamed else name


@dataclass(frozen=True, slots=True)
class ToolFile:
    """A file that a tool made: its bytes, or else an untrusted URL.

    If there are bytes, `url` is a temporary link, which the runtime replaces in the result.
    """

    name: str
    mime_type: str
    data: bytes | None = None
    url: str = ""

    @classmethod
    def of(cls, name: str = "", mime_type: str = "", data: bytes | None = None, url: str = "") -> Self:
        """Derives a missing extension from the MIME type, or a missing MIME type from the name."""
        name = PurePosixPath(name.replace("\\", "/")).name or "file"
        mime_type = mime_type or mimetypes.guess_type(name)[0] or UNKNOWN_TYPE
        extension = "" if "." in name else mimetypes.guess_extension(mime_type) or ""
        return cls(name + extension, mime_type, data, url)


@dataclass(slots=True)
class ToolResult:
    text: str = ""
    json: list[Any] = field(default_factory=list)
    files: list[ToolFile] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    """Of the model calls that the tool made through `ToolContext.model`."""

    def relinked(self, links: Mapping[str, str]) -> Self:
        """A copy with each of these URLs replaced, wherever it appears."""
        if not links:
            return self
        pattern = re.compile("|".join(map(re.escape, sorted(links, key=len, reverse=True))))
        text, json, variables = map_text(
            [self.text, self.json, self.variables], partial(pattern.sub, lambda found: links[found[0]])
        )
        return replace(self, text=text, json=json, variables=variables)


@dataclass(frozen=True, slots=True)
class ToolContext:
    """The services that the runtime gives a tool for one call."""

    user: str
    read_file: Callable[[File], Awaitable[bytes]]
    model: Callable[[str, str], Awaitable[Model]]
    """Takes a provider, in either of Dify's spellings, and a name. Both are empty for the app's own model."""
    run_app: Callable[[Path, Mapping[str, Any]], Awaitable[Mapping[str, Any]]]
    """Runs an export with these inputs and returns its outputs. The runtime limits the depth."""
    app_id: str | None = None
    conversation_id: str | None = None
    speech: "Callable[[str], Speech] | None" = None
    """By `PROVIDER:NAME`."""
    warn: Callable[[str], None] | None = None


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec:
        """The description for a model. It leaves out the settings that only an app's author fills in."""
        ...

    async def call(self, arguments: Mapping[str, Any], context: ToolContext) -> ToolResult:
        """`arguments` holds both settings and parameters, as plain values or `File`s.

        Each is converted to its declared type. Raises `NodeError` if the tool fails or hangs.
        """
        ...


@dataclass(frozen=True, slots=True)
class ToolAction:
    """A tool as its source supplies it. `BoundTool` adds what all tools have in common."""

    spec: ToolSpec
    run: Callable[[dict[str, Any], ToolContext], Awaitable[ToolResult]]
    settings: Mapping[str, Schema] = field(default_factory=dict)
    """The parameters that are hidden from the model."""
    secrets: Collection[str] = ()


def object_schema(properties: Mapping[str, Schema], required: Collection[str] = ()) -> dict[str, Any]:
    return {"type": "object", "properties": dict(properties), "required": list(required)}


def no_such_tool(source: str, name: str, known: Collection[str]) -> SetupError:
    return SetupError(
        f'{source} has no tool "{name}"; it has: {", ".join(list(known)[:50]) or "none"}. '
        'Name the one to use with tool = "NAME" in chatloom.toml.'
    )
