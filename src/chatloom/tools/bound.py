"""What every tool gets, whatever its source: typed arguments, a time limit and masked secrets."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from chatloom.errors import ChatloomError, NodeError, SetupError
from chatloom.models.base import ToolSpec
from chatloom.settings import describe
from chatloom.tools.arguments import prepare
from chatloom.tools.base import ToolAction, ToolContext, ToolResult, object_schema
from chatloom.tools.schemas import standard
from chatloom.tools.secrets import encoded_forms
from chatloom.tools.settings import DEFAULT_TIMEOUT, ToolSettings
from chatloom.values import clean, redact

_MAX_ERROR = 2_000


@asynccontextmanager
async def supervised(subject: str, timeout: float | None, secrets: Collection[str]) -> AsyncIterator[None]:
    """Apply the timeout, and turn any failure into a chatloom error with secrets masked."""
    seconds = timeout or DEFAULT_TIMEOUT
    deadline = asyncio.timeout(seconds)
    try:
        async with deadline:
            yield
    except Exception as error:
        if deadline.expired():
            raise NodeError(
                f"{subject} took over {seconds:g} s. Raise timeout in its [tools] table."
            ) from None
        cause = str(error) if isinstance(error, ChatloomError) else f"{type(error).__name__}: {error}"
        if isinstance(error, ValidationError):
            cause = f"its {error.title} is not valid: {describe(error)}"
        message = clean(redact(f"{subject} failed: {cause}", encoded_forms(secrets)))[:_MAX_ERROR]
        raise (SetupError if isinstance(error, SetupError) else NodeError)(message) from None


class BoundTool:
    """An action, under the tool and parameter names that an export uses."""

    def __init__(self, name: str, action: ToolAction, settings: ToolSettings) -> None:
        self._action, self._settings = action, settings
        schema = object_schema({}) | standard(action.spec.parameters)
        self._schema = schema | {"properties": {**schema["properties"], **action.settings}}
        outer = {inner: outer for outer, inner in settings.rename.items()}
        schema["properties"] = {outer.get(key, key): part for key, part in schema["properties"].items()}
        schema["required"] = [outer.get(key, key) for key in schema["required"]]
        self.spec = ToolSpec(name, action.spec.description, schema)

    async def call(self, arguments: Mapping[str, Any], context: ToolContext) -> ToolResult:
        given = {self._settings.rename.get(name, name): value for name, value in arguments.items()}
        secret_settings = [name for name, schema in self._action.settings.items() if schema.get("writeOnly")]
        secrets = [*self._action.secrets, *(str(given[name]) for name in secret_settings if given.get(name))]
        async with supervised(f"The tool {self.spec.name}", self._settings.timeout, secrets):
            result = await self._action.run(prepare(self._schema, given), context)
            return _masked(result, encoded_forms(secrets))


def _masked(result: ToolResult, secrets: Collection[str]) -> ToolResult:
    def mask(value: Any) -> Any:
        return redact(clean(value), secrets)

    files = [replace(file, name=mask(file.name), url=mask(file.url)) for file in result.files]
    return ToolResult(mask(result.text), mask(result.json), files, mask(result.variables), result.usage)
