"""The prompt of a node that gives a model a task of chatloom's wording, such as to classify."""

from chatloom.dsl.references import HISTORIES, Selector, Text
from chatloom.nodes.registry import NodePlan
from chatloom.prompts.loading.origins import leaves
from chatloom.prompts.loading.prompt import MemoryConfig, ModelConfig, NodePrompt, VisionConfig


def question_prompt(
    plan: NodePlan,
    model: ModelConfig,
    task: Text,
    subject: Selector,
    memory: MemoryConfig | None = None,
    vision: VisionConfig | None = None,
) -> NodePrompt:
    """History is sent as text. As messages, it would lead the model to continue the chat."""
    prompt = plan.new_prompt(model.model_copy(update={"mode": "chat"}), memory, vision or VisionConfig())
    history: list[str | Selector] = (
        ["\n\nThe conversation so far:\n<history>\n", HISTORIES, "\n</history>"] if memory else []
    )
    prompt.head = [
        prompt.message("system", Text.of([*task.parts, *history])),
        prompt.message("user", Text.of(["<text>\n", subject, "\n</text>"])),
    ]
    prompt.subject = leaves(plan.origins.trace(subject, prompt.settings.origins))
    return prompt
