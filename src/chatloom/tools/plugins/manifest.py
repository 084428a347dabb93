"""What a plugin's YAML files declare. Reading them runs none of its code."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from chatloom.dsl.section import Section
from chatloom.errors import InputError
from chatloom.settings import describe
from chatloom.yaml_files import read_yaml

_TYPES = dict.fromkeys(("string", "select", "dynamic-select", "secret-input", "date"), "string") | {
    "number": "number",
    "boolean": "boolean",
    "object": "object",
    "array": "array",
}


class PluginParameter(Section):
    name: str
    type: str = "string"
    form: str = "llm"
    required: bool = False
    multiple: bool = False
    default: Any = None
    llm_description: str = ""
    human_description: dict[str, Any] = Field(default_factory=dict)
    options: list[dict[str, Any]] = Field(default_factory=list)
    input_schema: dict[str, Any] = Field(default_factory=dict)

    @property
    def is_for_model(self) -> bool:
        return self.form == "llm" and self.type not in ("file", "files", "secret-input")

    @property
    def json_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": _TYPES[self.type]} if self.type in _TYPES else {}
        if self.options and self.type == "select":
            schema["enum"] = [str(option.get("value")) for option in self.options]
        if self.multiple:
            schema = {"type": "array", "items": schema}
        if description := self.llm_description or self.human_description.get("en_US"):
            schema["description"] = description
        if self.default not in (None, ""):
            schema["default"] = self.default
        if self.type == "secret-input":
            schema["writeOnly"] = True
        return schema | self.input_schema


class PluginCredential(Section):
    type: str = "secret-input"
    required: bool = False
    default: Any = None


class PluginTool(Section):
    description: str = ""
    parameters: list[PluginParameter] = Field(default_factory=list)


class PluginProvider(Section):
    credentials: dict[str, PluginCredential]
    tools: dict[str, PluginTool]


class Manifest(Section):
    author: str = Field(pattern=r"^[a-zA-Z0-9_-]{1,64}$")
    name: str = Field(pattern=r"^[a-z0-9_-]{1,128}$")
    version: str
    python: str = Field(pattern=r"^3\.\d+(\.\d+)?$")
    entrypoint: str = Field(pattern=r"^\w[\w.]*$")
    may_call_models: bool
    storage_bytes: int
    providers: dict[str, PluginProvider]


def read_manifest(folder: Path) -> Manifest:
    """Raises `InputError` unless the folder holds a tool plugin."""

    def read(name: str) -> Any:
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"it refers to {name}, which is outside its folder.")
        try:
            return read_yaml(folder / name)
        except InputError as error:
            raise InputError(str(error).replace(f"{folder}/", "")) from error

    try:
        data = read("manifest.yaml")
        if not data["plugins"].get("tools"):
            raise InputError(
                "it declares no tools. Only tool plugins run here; models are set in the config."
            )
        providers = {
            provider["identity"]["name"]: {
                "credentials": provider.get("credentials_for_provider") or {},
                "tools": {
                    tool["identity"]["name"]: tool | {"description": tool["description"].get("llm")}
                    for tool in map(read, provider["tools"])
                },
            }
            for provider in map(read, data["plugins"]["tools"])
        }
        permission = data["resource"].get("permission") or {}
        model, storage = permission.get("model") or {}, permission.get("storage") or {}
        return Manifest.model_validate(
            data
            | {
                "python": str(data["meta"]["runner"]["version"]),
                "entrypoint": data["meta"]["runner"]["entrypoint"],
                "may_call_models": bool(model.get("enabled") and model.get("llm")),
                "storage_bytes": storage.get("size", 2**20) if storage.get("enabled") else 0,
                "providers": providers,
            }
        )
    except ValidationError as error:
        raise InputError(f"its manifest is not valid: {describe(error)}.") from error
    except KeyError as error:
        raise InputError(f"its manifest, or a file that it lists, lacks the field {error}.") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError("its manifest, or a file that it lists, is not laid out as Dify's are.") from error
