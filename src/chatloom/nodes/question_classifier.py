"""The question classifier: has a model choose a class, and takes that class's branch."""

from pydantic import Field

from chatloom.dsl.references import NOTHING, Selector, Text
from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import NodeError
from chatloom.models.json_reply import find_object
from chatloom.nodes.question_prompt import question_prompt
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.prompts.call import prepare
from chatloom.prompts.loading.prompt import MemoryConfig, ModelConfig, VisionConfig
from chatloom.values import as_text, dumps


class Category(Section):
    id: str
    name: Text = Text()
    label: str = ""


class ClassifierConfig(Section):
    model: ModelConfig
    classes: list[Category] = Field(min_length=1)
    query_variable_selector: Selector = NOTHING
    instruction: Text = Text()
    memory: MemoryConfig | None = None
    vision: VisionConfig = VisionConfig()


@node("question-classifier")
def question_classifier(config: ClassifierConfig, plan: NodePlan) -> Step:
    plan.handles = [choice.id for choice in config.classes]
    listing = [part for c in config.classes for part in (f"\n- category_id {dumps(c.id)}: ", *c.name.parts)]
    task = [
        "Decide which one of these categories the user's text belongs to. Do not answer the text.",
        *listing,
        *(["\n\n", *config.instruction.parts] if config.instruction else []),
        '\n\nReply with JSON alone: {"category_id": "..."}',
    ]
    prompt = question_prompt(
        plan, config.model, Text.of(task), config.query_variable_selector, config.memory, config.vision
    )
    schema = {
        "type": "object",
        "properties": {"category_id": {"type": "string", "enum": [choice.id for choice in config.classes]}},
        "required": ["category_id"],
        "additionalProperties": False,
    }

    async def run(ctx: Context) -> NodeResult:
        call = await prepare(
            ctx, prompt, schema=schema if prompt.model_in(ctx.turn.services).info.json_schema else None
        )
        answer = find_object((await call.send(ctx)).text)
        if answer is None:
            raise NodeError("the model's reply holds no JSON, so no class could be chosen.")
        chosen = next(
            (c for c in config.classes if c.id == as_text(answer.get("category_id"))), config.classes[0]
        )
        label = chosen.label or f"CLASS {config.classes.index(chosen) + 1}"
        name = ctx.fill(chosen.name, keep_missing=True)
        outputs = {"class_name": name, "class_id": chosen.id, "class_label": label}
        return NodeResult(outputs | {"usage": call.record["usage"]}, chosen.id)

    return Step(run, branches=True)
