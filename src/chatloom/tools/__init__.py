"""One interface to every kind of tool that a tool node or an agent can call."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chatloom.tools.base import Tool, ToolContext, ToolFile, ToolRef, ToolResult
from chatloom.tools.settings import ToolSettings

if TYPE_CHECKING:
    from chatloom.tools.plugins.host import PluginHost
    from chatloom.tools.toolbox import Tools

__all__ = ["PluginHost", "Tool", "ToolContext", "ToolFile", "ToolRef", "ToolResult", "ToolSettings", "Tools"]
_LAZY = {"PluginHost": "plugins.host", "Tools": "toolbox"}


def __getattr__(name: str) -> Any:
    """Lazy, since reading the config imports this package, and most apps need few of its modules."""
    if name not in _LAZY:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
