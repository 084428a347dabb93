"""The parameter extractor: has a model fill in named values. A bad reply clears a flag; it fails nothing."""

from typing import Any

from chatloom.dsl.references import NOTHING, Selector, Text
from chatloom.dsl.section import Section
from chatloom.dsl.types import canonical, element_type, empty, fits, to_number
from chatloom.engine.graph import NodeResult, Step
from chatloom.models.base import ToolSpec
from chatloom.models.json_reply import find_object
from chatloom.nodes.question_prompt import question_prompt
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.prompts.call import prepare
from chatloom.prompts.loading.prompt import MemoryConfig, ModelConfig, NodePrompt, VisionConfig
from chatloom.values import dumps

_TASK = "Extract values from the user's text. Do not answer the text, and invent nothing.\n"


class ExtractedParameter(Section):
    name: str
    type: str = "string"
    description: str = ""
    required: bool = False
    options: list[str] = []

    def json_schema(self) -> dict[str, Any]:
        element = element_type(self.type)
        shape = {"type": "array", "items": {"type": element}} if element else {"type": canonical(self.type)}
        return {"description": self.description, **shape} | ({"enum": self.options} if self.options else {})

    def accepts(self, value: Any) -> bool:
        return fits(value, self.type) and (not self.options or value in self.options)

    def salvage(self, value: Any) -> Any:
        """The parts of an invalid value that have the declared type."""
        if (element := element_type(self.type)) and isinstance(value, list):
            return [kept for item in value if (kept := _as_type(item, element)) is not None]
        kept = _as_type(value, self.type)
        return empty(self.type) if kept is None else kept


class ParameterExtractorConfig(Section):
    model: ModelConfig
    query: Selector = NOTHING
    parameters: list[ExtractedParameter] = []
    instruction: Text = Text()
    reasoning_mode: str = "function_call"
    memory: MemoryConfig | None = None
    vision: VisionConfig = VisionConfig()


@node("parameter-extractor")
def parameter_extractor(config: ParameterExtractorConfig, plan: NodePlan) -> Step:
    schema = {
        "type": "object",
        "properties": {parameter.name: parameter.json_schema() for parameter in config.parameters},
        "required": [parameter.name for parameter in config.parameters if parameter.required],
    }
    tool = ToolSpec("extract_parameters", "Records the values found in the text.", schema)

    def prompt_ending(ending: str) -> NodePrompt:
        task = Text.of([_TASK, *config.instruction.parts, ending])
        return question_prompt(plan, config.model, task, config.query, config.memory, config.vision)

    by_tool = prompt_ending(f"\nPass them to {tool.name}.")
    by_text = prompt_ending(
        f"\nReply with one JSON object alone, with every key of this schema:\n{dumps(schema)}"
    )

    async def run(ctx: Context) -> NodeResult:
        model = by_tool.model_in(ctx.turn.services).info
        if config.reasoning_mode == "function_call" and model.tools and not model.tools_assumed:
            call = await prepare(ctx, by_tool, tools=[tool], require_tool=True)
        else:
            call = await prepare(ctx, by_text)
        reply = await call.send(ctx)
        found = find_object(reply.tool_calls[0].arguments if reply.tool_calls else reply.text)
        problem = "The reply holds no JSON object." if found is None else _problem(config.parameters, found)
        values = {p.name: p.salvage((found or {}).get(p.name)) for p in config.parameters}
        return NodeResult(
            {"__is_success": int(not problem), "__reason": problem, "__usage": call.record["usage"]} | values
        )

    return Step(run)


def _problem(parameters: list[ExtractedParameter], found: dict[str, Any]) -> str | None:
    for parameter in parameters:
        if parameter.name not in found:
            return f"The reply lacks `{parameter.name}`."
        if not parameter.accepts(found[parameter.name]):
            return f"`{parameter.name}` is not a valid {parameter.type}."
    return "The reply has keys that were not asked for." if len(found) > len(parameters) else None


def _as_type(value: Any, declared: str) -> Any:
    if canonical(declared) == "number" and isinstance(value, str | bool):
        try:
            return to_number(value) if isinstance(value, str) else int(value)
        except ValueError:
            return None
    if canonical(declared) == "boolean" and isinstance(value, int):
        return bool(value)
    return value if fits(value, declared) else None
