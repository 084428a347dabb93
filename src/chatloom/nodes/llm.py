"""The LLM node: gathers its prompt, has it fitted, and streams the reply."""

import re
from typing import Any, Literal

from pydantic import field_validator

from chatloom.dsl.references import HISTORIES, NOTHING, QUERY, Selector, Text
from chatloom.dsl.section import Binding, Section
from chatloom.engine.events import ReasoningDelta
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import NodeError
from chatloom.models.json_reply import find_object
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.prompts.loading.prompt import (
    HISTORY_SLOT,
    ContextConfig,
    MemoryConfig,
    MessageTemplate,
    ModelConfig,
    NodePrompt,
    VisionConfig,
)
from chatloom.prompts.read_more import prepare_answer
from chatloom.sandbox import Template
from chatloom.schemas import schema_mismatch

_COMPLETION_SLOTS = re.compile(r"\{\{#histories#\}\}|#histories#|#sys\.query#")


class PromptMessage(Section):
    role: Literal["system", "user", "assistant"] = "user"
    text: Text = Text()
    edition_type: str = "basic"
    jinja2_text: str = ""

    @field_validator("text", mode="before")
    @classmethod
    def _with_context(cls, source: Any) -> Text:
        return Text.parse(source, context=True)


class PromptConfig(Section):
    jinja2_variables: list[Binding] = []


class LlmConfig(Section):
    model: ModelConfig
    model_selector: Selector = NOTHING
    prompt_template: list[PromptMessage] | PromptMessage = []
    prompt_config: PromptConfig = PromptConfig()
    memory: MemoryConfig | None = None
    context: ContextConfig = ContextConfig()
    vision: VisionConfig = VisionConfig()
    structured_output_enabled: bool = False
    structured_output: dict[str, Any] = {}
    reasoning_format: str = "tagged"
    lone_message_is_users: bool = False
    """Not in Dify. For a completion app: with no query, its instruction is sent as the user's message."""


@node("llm")
def llm(config: LlmConfig, plan: NodePlan) -> Step:
    prompt = _prompt(config, plan)
    schema = config.structured_output.get("schema") if config.structured_output_enabled else None
    schema = _without_empty_enums(schema)
    memory = plan.spec.data.get("memory")
    if isinstance(memory, dict) and "{{#context#}}" in str(memory.get("query_prompt_template")):
        plan.advice.append(
            "As in Dify, {{#context#}} renders nothing in the user's message under its memory. "
            "Move it to one of the node's own messages."
        )

    async def run(ctx: Context) -> NodeResult:
        def on_reasoning(text: str) -> None:
            ctx.emit(ReasoningDelta(text, plan.spec.id))

        call = await prepare_answer(ctx, prompt, schema=schema)
        reply = await call.send(
            ctx, ctx.stream("text"), on_reasoning if config.reasoning_format == "separated" else None
        )
        if reply.reasoning:
            ctx.emit(ReasoningDelta("", plan.spec.id, final=True))
        outputs = {
            "text": reply.text,
            "reasoning_content": reply.reasoning,
            "usage": reply.usage.to_json(),
            "finish_reason": reply.finish_reason,
        } | ({"files": call.files} if call.files else {})
        return NodeResult(
            outputs | {"structured_output": _structured(reply.text, schema)} if schema else outputs
        )

    return Step(run)


def _prompt(config: LlmConfig, plan: NodePlan) -> NodePrompt:
    template = config.prompt_template
    mode = "chat" if isinstance(template, list) else "completion"
    model = _model(config, plan).model_copy(update={"mode": mode})
    prompt = plan.new_prompt(model, config.memory, config.vision, config.context)
    prompt.lone_message_is_users = config.lone_message_is_users
    prompt.needs_every_value = True

    def to_template(message: PromptMessage, text: Text) -> MessageTemplate:
        if message.edition_type != "jinja2":
            return prompt.message(message.role, text)
        bindings = config.prompt_config.jinja2_variables
        variable = plan.origins.trace_template(
            Template(message.jinja2_text), bindings, prompt.settings.origins
        )
        return MessageTemplate(message.role, [variable])

    if isinstance(template, list):
        prompt.head = [to_template(message, message.text) for message in template]
        if config.memory:
            prompt.tail = [prompt.message("user", config.memory.query_prompt_template or Text((QUERY,)))]
    else:
        text = template.text.split(_COMPLETION_SLOTS, lambda slot: QUERY if "query" in slot[0] else HISTORIES)
        parts = to_template(template, text).parts
        prompt.head = [
            MessageTemplate("user", parts if HISTORY_SLOT in parts else [HISTORY_SLOT, "\n", *parts])
        ]
        if config.memory and plan.export.is_chat and all(leaf.selector != QUERY for leaf in prompt.leaves):
            query = prompt.message("user", config.memory.query_prompt_template or Text((QUERY,)))
            prompt.head = [MessageTemplate("user", [*query.parts, "\n", *prompt.head[0].parts])]
    return prompt


def _model(config: LlmConfig, plan: NodePlan) -> ModelConfig:
    """An environment variable may name the model for several nodes. The node's own setting is then stale."""
    if config.model_selector[:1] != ("env",):
        return config.model
    for variable in plan.export.environment:
        if config.model_selector[1:] == (variable.name,) and variable.value_type == "llm":
            shared = ModelConfig.model_validate(variable.value)
            return config.model.model_copy(
                update={name: getattr(shared, name) for name in shared.model_fields_set}
            )
    raise NodeError(f"{config.model_selector} does not hold a model. Choose one in the node's settings.")


def _without_empty_enums(schema: Any) -> Any:
    """The editor keeps a field's `enum` once its choices are cleared, and no real value would match it."""
    if isinstance(schema, list):
        return [_without_empty_enums(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    cleared = "enum" if schema.get("enum") in ([], [""]) else None
    return {key: _without_empty_enums(part) for key, part in schema.items() if key != cleared}


def _structured(text: str, schema: dict[str, Any]) -> dict[str, Any]:
    found = find_object(text)
    if found is None:
        raise NodeError("the model's reply holds no JSON object, which structured output needs.")
    if mismatch := schema_mismatch(schema, found):
        raise NodeError(f"the model's reply does not match the output schema: {mismatch}.")
    return found
