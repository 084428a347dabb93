"""What an agent node offers its model: the export's tools, those of MCP servers, and knowledge bases."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import field_validator

from chatloom.agents.steps import Observation, OfferedTool
from chatloom.context.internal import deny_fields, read_record
from chatloom.dsl.section import Section, Switch
from chatloom.errors import NodeError
from chatloom.knowledge.records import RetrievalOptions
from chatloom.models.base import ToolSpec
from chatloom.nodes.registry import Context, NodePlan
from chatloom.nodes.tool_use import Argument, call_tool, fill, is_wrapped
from chatloom.prompts.filling.evidence import passage_of
from chatloom.prompts.loading.prompt import ModelConfig
from chatloom.services import Services
from chatloom.tools import Tool, ToolRef, ToolResult
from chatloom.tools.base import object_schema
from chatloom.tools.schemas import standard
from chatloom.values import File, as_text, dumps

_SEARCH = object_schema({"query": {"type": "string", "description": "What to look for."}}, ["query"])


class DeclaredParameter(Section):
    """A parameter as the tool declared it when the app was exported."""

    name: str = ""
    form: str = "llm"
    type: str = "string"
    required: bool = False
    llm_description: str = ""


class ToolExtra(Section):
    description: str = ""


class ToolEntry(Switch):
    type: str = "builtin"
    provider_name: str = ""
    provider_show_name: str = ""
    tool_name: str = ""
    tool_description: str = ""
    extra: ToolExtra = ToolExtra()
    schemas: list[DeclaredParameter] = []
    settings: dict[str, Argument] = {}
    parameters: dict[str, Argument] = {}

    @field_validator("settings", "parameters", mode="before")
    @classmethod
    def _unwrap(cls, entries: Any) -> Any:
        """An entry is `{value}`, or `{auto, value}` where the model may be left to choose."""

        def value_of(entry: Any) -> Any:
            if not isinstance(entry, dict) or is_wrapped(entry) or not entry.keys() & {"auto", "value"}:
                return entry
            value = None if entry.get("auto") else entry.get("value")
            # Unlike a tool node, an agent fills the references in a bare value too.
            return {"type": "mixed", "value": value} if isinstance(value, str) else value

        return {name: value_of(e) for name, e in entries.items()} if isinstance(entries, dict) else entries

    @property
    def ref(self) -> ToolRef:
        return ToolRef(self.type, self.provider_name, self.tool_name, self.provider_show_name)

    def setup_step(self, services: Services) -> str | None:
        known = {
            name: argument.known_at_load(services.environment) for name, argument in self.settings.items()
        }
        return services.tools.setup_step(self.ref, known)

    def spec(self, tool: ToolSpec, fixed: Mapping[str, Any]) -> ToolSpec:
        """The tool as the model sees it. A function that takes any keywords uses the export's parameters."""
        properties, required = tool.parameters.get("properties"), tool.parameters.get("required") or ()
        if not properties and tool.parameters.get("additionalProperties"):
            for_model = [parameter for parameter in self.schemas if parameter.form == "llm"]
            properties = {
                p.name: {"type": "string"} | standard({"type": p.type, "description": p.llm_description})
                for p in for_model
            }
            required = [parameter.name for parameter in for_model if parameter.required]
        schema = object_schema(
            {name: part for name, part in (properties or {}).items() if name not in fixed},
            [name for name in required if name not in fixed],
        )
        description = self.extra.description or tool.description or self.tool_description
        return ToolSpec(tool.name, description, {**tool.parameters, **schema})


async def tool_offers(
    ctx: Context, plan: NodePlan, model: ModelConfig, entries: Sequence[ToolEntry], servers: Any
) -> list[OfferedTool]:
    """`servers` lists MCP servers, all of whose tools are offered."""
    tools, denied = ctx.turn.services.tools, plan.settings.context.deny_fields

    def offer(tool: Tool, entry: ToolEntry) -> OfferedTool:
        fixed = {
            k: v for k, v in (fill(ctx, entry.settings) | fill(ctx, entry.parameters)).items() if v != ""
        }
        spec = entry.spec(tool.spec, fixed)

        async def run(arguments: dict[str, Any]) -> Observation:
            # Neither the model nor a page that it has read may override the author's fixed settings.
            if not spec.parameters.get("additionalProperties"):
                arguments = {k: v for k, v in arguments.items() if k in spec.parameters["properties"]}
            return _observation(*await call_tool(ctx, plan, tool, arguments | fixed, model), denied)

        return OfferedTool(spec, run)

    named = [offer(await tools.resolve(entry.ref), entry) for entry in entries]
    return named + [offer(tool, ToolEntry()) for tool in (await tools.mcp_tools(servers) if servers else ())]


async def search_offers(
    ctx: Context, plan: NodePlan, dataset_ids: Sequence[str], options: RetrievalOptions
) -> list[OfferedTool]:
    if not dataset_ids:
        return []
    retriever, default = ctx.turn.services.retriever, plan.settings.knowledge

    def offer(dataset_id: str, description: str) -> OfferedTool:
        async def run(arguments: dict[str, Any]) -> Observation:
            if not (query := as_text(arguments.get("query")).strip()):
                raise NodeError("the search needs a value for query.")
            hits = await retriever.retrieve([dataset_id], query, options, default)
            passages = [passage_of(hit.to_json(position)) for position, hit in enumerate(hits, 1)]
            return Observation(
                "\n".join(passage.text for passage in passages) or "Nothing was found.", passages
            )

        return OfferedTool(ToolSpec("search_knowledge", description.strip(), _SEARCH), run)

    return [
        offer(base.id, f'Search the knowledge base "{base.name}". {base.description}')
        for base in await retriever.describe(dataset_ids, default)
    ]


def _observation(result: ToolResult, files: list[File], denied: Sequence[str]) -> Observation:
    """Many tools give the same JSON twice, once as their text."""
    data = result.json[0] if len(result.json) == 1 else result.json or result.variables
    is_repeated = not data or read_record(result.text).value in (data, result.json)
    lines = [
        deny_fields(result.text, denied),
        "" if is_repeated else dumps(deny_fields(data, denied)),
        f"The user has been given: {', '.join(file.name for file in files)}" if files else "",
    ]
    return Observation("\n".join(filter(None, lines)) or "The tool gave nothing.", (), result.json, files)
