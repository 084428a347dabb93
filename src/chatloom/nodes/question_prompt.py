"""The prompt of a node that puts a question of our own to a model."""

from chatloom.dsl.references import HISTORIES, Selector, Text
from chatloom.nodes.registry import Site
from chatloom.prompts.origins import leaves
from chatloom.prompts.prompt import MemoryConfig, ModelConfig, NodePrompt, VisionConfig


def question_prompt(
    site: Site,
    model: ModelConfig,
    task: Text,
    subject: Selector,
    memory: MemoryConfig | None = None,
    vision: VisionConfig | None = None,
) -> NodePrompt:
    """History goes in as text: as messages, it would lead a model to carry on the chat."""
    prompt = site.new_prompt(model.model_copy(update={"mode": "chat"}), memory, vision or VisionConfig())
    history: list[str | Selector] = (
        ["\n\nThe conversation so far:\n<history>\n", HISTORIES, "\n</history>"] if memory else []
    )
    prompt.head = [
        prompt.draft("system", Text.of([*task.parts, *history])),
        prompt.draft("user", Text.of(["<text>\n", subject, "\n</text>"])),
    ]
    prompt.subject = leaves(site.origins.trace(subject, prompt.settings.origins))
    return prompt
