"""The plugins in chatloom's home: `plugins/AUTHOR.NAME/plugin.json` names the build that is in use."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from chatloom.errors import SetupError
from chatloom.settings import home
from chatloom.tools.base import plugin_name
from chatloom.tools.plugins.manifest import Manifest

RECORD = "plugin.json"


class Plugin(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: Literal[1] = 1
    build: str
    manifest: Manifest

    @property
    def id(self) -> str:
        return f"{self.manifest.author}/{self.manifest.name}"

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def tools(self) -> list[str]:
        return [name for provider in self.manifest.providers.values() for name in provider.tools]

    @property
    def folder(self) -> Path:
        return plugins_folder() / self.id.replace("/", ".")

    @property
    def code(self) -> Path:
        return self.folder / self.build / "code"

    @property
    def environment(self) -> Path:
        return self.folder / self.build / "environment"


def plugins_folder() -> Path:
    return home().absolute() / "plugins"


def list_plugins() -> list[Plugin]:
    plugins = []
    for record in sorted(plugins_folder().glob(f"*/{RECORD}")):
        try:
            plugins.append(Plugin.model_validate_json(record.read_bytes()))
        except (OSError, ValidationError) as error:
            raise SetupError(
                f"{record} cannot be read. Delete its folder and add the plugin again."
            ) from error
    return plugins


def find(wanted: str) -> Plugin | None:
    """Find a plugin by a whole or bare provider id, or by `AUTHOR/NAME`.

    Another author's plugin of that name matches too, since Dify replaces a private author with a workspace
    id.
    """
    plugins, name = list_plugins(), plugin_name(wanted)
    bare = name.rpartition("/")[2]
    found = [plugin for plugin in plugins if plugin.id in (name, f"langgenius/{name}")] or [
        plugin
        for plugin in plugins
        if bare == plugin.manifest.name or ("/" not in wanted and wanted in plugin.manifest.providers)
    ]
    if len(found) > 1:
        raise SetupError(
            f'"{wanted}" could be {" or ".join(plugin.id for plugin in found)}. '
            f'Choose in chatloom.toml: [tools."{wanted}"] plugin = "{found[0].id}".'
        )
    return found[0] if found else None
