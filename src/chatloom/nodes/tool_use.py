"""What tool nodes and agents share: an export's arguments, and a call on a turn's behalf."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import model_validator

from chatloom.dsl.references import Selector, Text
from chatloom.dsl.section import Section
from chatloom.errors import SetupError
from chatloom.models.base import Model, Usage
from chatloom.nodes.registry import Context, NodePlan
from chatloom.prompts.loading.prompt import ModelConfig
from chatloom.tools import Tool, ToolContext, ToolFile, ToolResult
from chatloom.values import File, kind_of, redact


class Argument(Section):
    """`{type, value}`, or the bare value that older exports give a setting."""

    value: Any = None
    """A `Selector`, a `Text`, or a plain value."""

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, given: Any) -> Any:
        if not is_wrapped(given):
            return {"value": None if given == {} else given}
        value = given.get("value")
        if given["type"] == "variable" and not isinstance(value, str):
            return {"value": Selector.parse(value) if value else None}
        return {"value": Text.parse(value) if isinstance(value, str) else value}

    @property
    def selectors(self) -> list[Selector]:
        if isinstance(self.value, Selector):
            return [self.value]
        return self.value.selectors if isinstance(self.value, Text) else []

    def known_at_load(self, environment: Mapping[str, Any]) -> Any:
        """The value, or None if it depends on the run."""
        if any(selector[0] != "env" or len(selector) != 2 for selector in self.selectors):
            return None
        if isinstance(self.value, Selector):
            return environment.get(self.value[1])
        if isinstance(self.value, Text):
            return self.value.fill(lambda selector: str(environment.get(selector[1], "")))
        return self.value

    def filled(self, ctx: Context) -> Any:
        if isinstance(self.value, Selector):
            return ctx.get(self.value)
        return ctx.fill(self.value, keep_missing=True) if isinstance(self.value, Text) else self.value


def is_wrapped(value: Any) -> bool:
    """Whether `value` is `{type, value}`. Without a value, `model` or `app_id` marks a choice of those."""
    if not isinstance(value, dict) or value.get("type") not in ("variable", "mixed", "constant"):
        return False
    return bool(value.get("value")) or not value.keys() & {"model", "app_id"}


def fill(ctx: Context, arguments: Mapping[str, Argument]) -> dict[str, Any]:
    """The arguments' values, less the null ones, which would hide a setting of the same name."""
    values = {name: argument.filled(ctx) for name, argument in arguments.items()}
    return {name: value for name, value in values.items() if value is not None}


async def call_tool(
    ctx: Context, plan: NodePlan, tool: Tool, arguments: Mapping[str, Any], default_model: ModelConfig | None
) -> tuple[ToolResult, list[File]]:
    """The result, and its files as the run knows them. The tool's model calls count as the node's."""
    turn, services, settings = ctx.turn, ctx.turn.services, plan.settings

    async def model(provider: str, name: str) -> Model:
        if not name and default_model:
            provider, name = default_model.provider, default_model.name
        if not (name or services.shared.overrides.model or settings.model or services.settings.model):
            raise SetupError("it needs a model, and the app names none. Set `model` in chatloom.toml.")
        return services.model(settings, provider, name)

    async def stored(file: ToolFile) -> File:
        if file.data is None:
            kind = kind_of(file.mime_type)
            return File(file.name, kind, file.mime_type, url=file.url, transfer_method="remote_url")
        return replace(
            await turn.save_file(file.name, file.data, file.mime_type), transfer_method="tool_file"
        )

    def warn(message: str) -> None:
        turn.warn(redact(f"Node {plan.spec}: {message}", services.secrets))

    app_id, conversation_id = (ctx.get(Selector(("sys", name))) for name in ("app_id", "conversation_id"))
    context = ToolContext(
        turn.user,
        services.read_file,
        model,
        turn.run_app,
        app_id,
        conversation_id,
        services.models.speech,
        warn,
    )
    result = await tool.call(arguments, context)
    if result.usage.total_tokens:
        ctx.record.usage = (ctx.record.usage or Usage()) + result.usage
    files = [await stored(file) for file in result.files]
    links = {
        original.url: kept.url
        for original, kept in zip(result.files, files, strict=True)
        if original.url and original.data is not None
    }
    return result.relinked(links), files
