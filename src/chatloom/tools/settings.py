"""The `[tools."PROVIDER"]` and `[tools."PROVIDER/TOOL"]` tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from chatloom.settings import ConfigPath, Settings

DEFAULT_TIMEOUT = 300.0
_SOURCES = ("builtin", "workflow", "openapi", "mcp", "python", "plugin")
_APPLIES_TO = {
    "credentials": ("plugin",),
    "base_url": ("openapi",),
    "query": ("openapi",),
    "headers": ("openapi", "mcp"),
    "env": ("mcp",),
    "transport": ("mcp",),
}


class ToolSettings(Settings):
    builtin: str | None = None
    """The name of a built-in tool."""
    workflow: ConfigPath | None = None
    openapi: ConfigPath | None = None
    mcp: str | list[str] | None = None
    """A URL, or a command with its arguments."""
    python: str | None = None
    """`module:function`, or the name of a function that was given to the runtime."""
    plugin: str | None = None

    tool: str | None = None
    """The tool's name at the source, if it differs from the name in the export."""
    rename: dict[str, str] = Field(default_factory=dict)
    """From a parameter's name in the export to its name at the source."""
    timeout: float | None = Field(None, gt=0)
    credentials: dict[str, str | bool | int | float] = Field(default_factory=dict)
    base_url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    query: dict[str, str] = Field(default_factory=dict)
    env: dict[str, str] = Field(default_factory=dict)
    transport: Literal["http", "sse"] | None = None
    folder: ConfigPath = Field(Path(), validate_default=True)
    """Where a command runs and a Python module is looked for."""

    @property
    def source(self) -> str | None:
        return next((name for name in _SOURCES if getattr(self, name)), None)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if len(named := [name for name in _SOURCES if getattr(self, name)]) > 1:
            raise ValueError(f"a tool has one source, but this names {' and '.join(named)}")
        for key, sources in _APPLIES_TO.items():
            if getattr(self, key) and self.source not in (None, *sources):
                raise ValueError(f"{key} applies to {' and '.join(sources)}, not to {self.source}")
        return self


def settings_for(tables: Mapping[str, ToolSettings], keys: Sequence[str]) -> ToolSettings:
    """Merge the tables with these keys. An earlier key wins.

    Nothing is inherited past a table that names a source, so one service's keys never go to another.
    """
    merged: dict[str, object] = {}
    for table in (tables[key] for key in keys if key in tables):
        names = table.model_fields_set | ({"folder"} if table.source else set())
        merged = {name: getattr(table, name) for name in names} | merged
        if table.source:
            break
    if "*" in tables:
        merged.setdefault("timeout", tables["*"].timeout)
    return ToolSettings().model_copy(update=merged)
