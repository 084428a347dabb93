"""One model call that summarises a text."""

import asyncio

from chatloom.config import Summarising
from chatloom.context.text.clean import strip_reasoning
from chatloom.errors import ModelError
from chatloom.models.base import Message, Model, Request, Usage
from chatloom.prompts.reply import read_reply
from chatloom.services import Services

CONVERSATION_PROMPT = (
    "Summarise this conversation for whoever continues it, in its own language. Keep every name, number, "
    "id, decision and open request. Write only the summary."
)
EVIDENCE_PROMPT = (
    "Note down what this material says that bears on the question at its end, in the material's language. "
    "Copy names and numbers exactly, add nothing, and do not answer the question yourself."
)


async def summarise(
    services: Services, settings: Summarising, model: Model, instruction: str, text: str
) -> tuple[str, Usage]:
    """`model` and `instruction` serve unless the settings name others. Raises `ChatloomError`."""
    if settings.model:
        model = services.models.from_spec(settings.model)
    system = settings.prompt or f"{instruction} Stay under {settings.tokens * 2 // 3} words."
    request = Request([Message("system", system), Message("user", text)], {"max_tokens": settings.tokens})
    try:
        async with asyncio.timeout(settings.timeout):
            reply = await read_reply(model, request)
    except TimeoutError:
        raise ModelError(f"the model took over {settings.timeout:g} s.") from None
    return strip_reasoning(reply.text).strip(), reply.usage
