"""The tool node: one call, with arguments from the run."""

from typing import Any

from chatloom.dsl.export import Export
from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.nodes.tool_use import Argument, call_tool, fill
from chatloom.prompts.loading.prompt import ModelConfig
from chatloom.services import Services
from chatloom.tools import ToolRef
from chatloom.tools.mcp.gateway import SERVERS
from chatloom.tools.secrets import secrets_in
from chatloom.values import as_text, dumps, redact


class ToolConfig(Section):
    provider_type: str = "builtin"
    provider_id: str = ""
    provider_name: str = ""
    tool_name: str
    tool_configurations: dict[str, Argument] = {}
    tool_parameters: dict[str, Argument] = {}


@node("tool")
def tool(config: ToolConfig, plan: NodePlan) -> Step:
    provider_id = config.provider_id or config.provider_name
    ref = ToolRef(config.provider_type, provider_id, config.tool_name, config.provider_name)
    default_model = _first_model(plan.export)
    plan.origins.yields("result", plan.spec.id)

    def setup_step(services: Services) -> str | None:
        arguments = config.tool_configurations | config.tool_parameters
        known = {name: argument.known_at_load(services.environment) for name, argument in arguments.items()}
        return services.tools.setup_step(ref, known)

    plan.setup_checks.append(setup_step)

    async def run(ctx: Context) -> NodeResult:
        parameters = fill(ctx, config.tool_parameters)
        shown = ctx.record.inputs = _without_secrets(config.tool_parameters, parameters)
        varying = {name: value for name, value in shown.items() if config.tool_parameters[name].selectors}
        ctx.set_provenance(arguments=redact(dumps(varying), ctx.turn.services.secrets) if varying else "")
        arguments = fill(ctx, config.tool_configurations) | parameters
        resolved = await ctx.turn.services.tools.resolve(ref)
        result, files = await call_tool(ctx, plan, resolved, arguments, default_model)
        standard = {"text": result.text, "files": files, "json": result.json}
        # A variable named `text` must not replace a text that the tool gave.
        defaults = {"text": "", "files": [], "json": [{"data": []}]}
        return NodeResult(defaults | result.variables | {name: v for name, v in standard.items() if v})

    return Step(run)


def _without_secrets(arguments: dict[str, Argument], values: dict[str, Any]) -> dict[str, Any]:
    """The arguments to record. Keys are masked in literals; values from the environment are left out."""
    shown = {}
    for name, value in values.items():
        argument = arguments[name]
        owners = {selector[0] for selector in argument.selectors}
        if name == SERVERS or owners == {"env"}:
            continue
        keys = secrets_in({"" if owners else name: as_text(value)})
        shown[name] = redact(value, keys)
    return shown


def _first_model(export: Export) -> ModelConfig | None:
    """Stands in for the workspace's default model, which Dify gives to tools but no export names."""
    models = (spec.data.get("model") for spec in export.nodes.values())
    named = next((model for model in models if isinstance(model, dict) and model.get("name")), None)
    return ModelConfig(provider=str(named.get("provider")), name=str(named["name"])) if named else None
