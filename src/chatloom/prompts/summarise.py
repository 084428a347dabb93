"""One model call that summarises a text."""

import asyncio
import logging

from chatloom.config import SummarySettings
from chatloom.context.internal import strip_reasoning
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

log = logging.getLogger(__name__)


async def summarise(
    services: Services, settings: SummarySettings, model: Model, instruction: str, text: str
) -> tuple[str, Usage]:
    """`model` and `instruction` are used unless the settings name others. Raises `ChatloomError`.

    The summary is empty if the model wrote none. That still costs, so the model is retried with backoff.
    """
    if settings.model:
        model = services.models.from_spec(settings.model)
    name = f"{model.info.provider}:{model.info.name}"
    if misses := services.missed_summaries[name]:
        services.missed_summaries[name] += 1
        if not is_time_to_retry(misses):
            return "", Usage()
    system = settings.prompt or f"{instruction} Stay under {settings.tokens * 2 // 3} words."
    request = Request(
        [Message("system", system), Message("user", text)], {"max_tokens": settings.tokens}, brief=True
    )
    try:
        async with asyncio.timeout(settings.timeout):
            reply = await read_reply(model, request)
    except TimeoutError:
        raise ModelError(f"the model took over {settings.timeout:g} s.") from None
    summary = strip_reasoning(reply.text).strip()
    services.missed_summaries[name] = 0 if summary else misses + 1
    if not summary:
        log.warning("%s wrote an empty summary. Raise the summary's `tokens`, or name another `model`.", name)
    return summary, reply.usage


def is_time_to_retry(misses: int) -> bool:
    """Backs off: true after 0, 1, 2, 4 and 8 missed summaries, and then after every eighth."""
    return misses in (1, 2, 4) or misses % 8 == 0
