"""What one request holds, once it is fitted."""

from dataclasses import dataclass, field

from chatloom.call_record import PromptMode
from chatloom.context.internal import Selection
from chatloom.prompts.filling.layout import SourcedMessage


@dataclass(slots=True)
class FittedPrompt:
    messages: list[SourcedMessage]
    tokens: int
    faithful_tokens: int
    mode: PromptMode = "faithful"
    allowance: int | None = None
    selection: Selection | None = None
    notes: list[str] = field(default_factory=list)
    faithful_turns: int = 0
    """How many earlier turns Dify's prompt would hold."""
