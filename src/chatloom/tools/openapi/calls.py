"""Turns an operation and its arguments into a request."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from chatloom.errors import NodeError, SetupError
from chatloom.models.base import ToolSpec
from chatloom.outbound import Body, FormBody, Multipart, MultipartField, Outbound, Response
from chatloom.settings import expand
from chatloom.tools.arguments import without_blanks
from chatloom.tools.base import ToolAction, ToolContext, ToolFile, ToolResult, object_schema
from chatloom.tools.openapi.schema import FORM, MULTIPART, Operation, OperationParameter
from chatloom.tools.secrets import from_environment, secrets_in
from chatloom.tools.settings import ToolSettings
from chatloom.values import File, dumps, files_in

_Arguments = list[tuple[OperationParameter, Any]]
_TEXT_TYPES = ("text/", "json", "xml", "yaml", "javascript")


def action(operation: Operation, settings: ToolSettings, outbound: Outbound) -> ToolAction:
    base = expand(settings.base_url or operation.server).rstrip("/")
    if not base.lower().startswith(("http://", "https://")):
        raise SetupError(f'{settings.openapi} names no server. Add base_url = "https://HOST" beside it.')
    if not settings.base_url and (step := outbound.setup_step(base)):
        raise SetupError(step)
    headers = {name.lower(): expand(value) for name, value in settings.headers.items()}
    query = {name: expand(value) for name, value in settings.query.items()}
    secrets = from_environment([*settings.headers.values(), *settings.query.values()])
    # A parameter that the config supplies is hidden from the caller, who cannot change it.
    parameters = [
        parameter
        for parameter in operation.parameters
        if not (parameter.location == "header" and parameter.name.lower() in headers)
        and not (parameter.location == "query" and parameter.name in query)
    ]
    schema = object_schema(
        {p.name: p.schema for p in parameters}, dict.fromkeys(p.name for p in parameters if p.required)
    )

    async def run(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        arguments = without_blanks(arguments, schema)
        given = [(p, arguments[p.name]) for p in parameters if p.name in arguments]
        own_headers = {p.name.lower(): _text(value) for p, value in given if p.location == "header"}
        if cookies := [f"{p.name}={quote(_text(value))}" for p, value in given if p.location == "cookie"]:
            own_headers["cookie"] = "; ".join(cookies)
        if operation.content_type:
            own_headers["content-type"] = operation.content_type
        response = await outbound.request(
            operation.method,
            base + _path(operation.path, given),
            headers=own_headers | headers,
            params=[*query.items(), *_pairs(given, "query")],
            body=await _body(operation.content_type, given, context),
            trusted=bool(settings.base_url),
        )
        return _result(response)

    secrets += secrets_in(headers | query | {"url": base})
    return ToolAction(ToolSpec(operation.name, operation.description, schema), run, secrets=secrets)


def _text(value: Any, separator: str = ",") -> str:
    if isinstance(value, list):
        return separator.join(map(_text, value))
    return value if isinstance(value, str) else dumps(value)


def _path(template: str, given: _Arguments) -> str:
    for parameter, value in given:
        if parameter.location == "path":
            if _text(value) in ("", ".", ".."):  # these would name another operation
                raise NodeError(f'its parameter {parameter.name} cannot be "{_text(value)}".')
            template = template.replace(f"{{{parameter.name}}}", quote(_text(value), safe=","))
    return template if template.startswith("/") else f"/{template}"


def _pairs(given: _Arguments, location: str) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for parameter, value in given:
        if parameter.location != location or value is None or files_in(value):
            continue
        if isinstance(value, list) and not parameter.separator:
            pairs += [(parameter.name, _text(item)) for item in value]
        else:
            pairs.append((parameter.name, _text(value, parameter.separator or ",")))
    return pairs


async def _body(content_type: str | None, given: _Arguments, context: ToolContext) -> Body | None:
    if content_type is None:
        return None
    if content_type.startswith(MULTIPART):
        parts = [MultipartField(name, value) for name, value in _pairs(given, "field")]
        for parameter, value in given:
            for file in files_in(value):
                parts.append(
                    MultipartField(parameter.name, await context.read_file(file), file.name, file.mime_type)
                )
        return Multipart(parts)
    if content_type.startswith(FORM):
        return FormBody(_pairs(given, "field"))
    fields = {parameter.name: value for parameter, value in given if parameter.location == "field"}
    whole = next((value for parameter, value in given if parameter.location == "body"), fields)
    if isinstance(whole, File):
        return await context.read_file(whole)
    return dumps(whole) if "json" in content_type else _text(whole)


def _result(response: Response) -> ToolResult:
    if response.status >= 400:
        raise NodeError(f"the server answered {response.status}: {response.text}")
    is_text = not response.mime_type or any(
        response.mime_type.startswith(mark) or response.mime_type.endswith(mark) for mark in _TEXT_TYPES
    )
    if not is_text or response.headers.get("content-disposition", "").lower().startswith("attachment"):
        return ToolResult(files=[ToolFile.of(response.filename, response.mime_type, response.body)])
    result = ToolResult(response.text)
    if response.mime_type.endswith("json"):
        with suppress(ValueError):
            data = json.loads(result.text)
            result.json = data if isinstance(data, list) else [data]
    return result
