"""Another export as a tool."""

from pathlib import Path
from typing import Any

from chatloom.dsl.inputs import FILE_TYPES, Input
from chatloom.dsl.read import read_export
from chatloom.errors import ExportError, InputError, SetupError
from chatloom.models.base import ToolSpec
from chatloom.tools.base import Schema, ToolAction, ToolContext, ToolFile, ToolResult, object_schema
from chatloom.values import File, dumps, files_in, to_json
from chatloom.yaml_files import read_yaml

_TYPES = {"number": "number", "checkbox": "boolean", "json_object": "object"}


def action(path: Path) -> ToolAction:
    try:
        export = read_export(read_yaml(path))
    except InputError as error:
        raise SetupError(str(error)) from error
    except ExportError as error:
        raise SetupError(f"{path}: {error}") from error
    if export.is_chat:
        raise SetupError(f"{path} is a chat app; only a workflow can be a tool.")
    inputs = [field for field in export.inputs if field.type not in FILE_TYPES]
    schema = object_schema(
        {field.variable: _schema(field) for field in inputs},
        [field.variable for field in inputs if field.required],
    )

    async def run(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        outputs = dict(await context.run_app(path, arguments))
        files = [await _tool_file(file, context) for value in outputs.values() for file in files_in(value)]
        return ToolResult(dumps(outputs), [to_json(outputs)], files, outputs)

    return ToolAction(ToolSpec(path.stem, export.about.description or export.about.name, schema), run)


def _schema(field: Input) -> Schema:
    schema: dict[str, Any] = {"type": _TYPES.get(field.type, "string"), "description": field.label}
    return schema | ({"enum": field.options} if field.type == "select" and field.options else {})


async def _tool_file(file: File, context: ToolContext) -> ToolFile:
    if file.id:
        return ToolFile(file.name, file.mime_type, await context.read_file(file))
    return ToolFile(file.name, file.mime_type, url=file.url)
