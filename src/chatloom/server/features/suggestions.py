"""The small jobs that the server gives to a model: naming a conversation, and suggesting questions."""

import asyncio
from collections.abc import Sequence

import json_repair

from chatloom.app import App
from chatloom.context.internal import strip_reasoning
from chatloom.errors import ModelError, SetupError
from chatloom.models.base import Message, Model, Request
from chatloom.prompts.reply import read_reply
from chatloom.server.features.quotas import charge
from chatloom.server.state import Server
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.sql import name_from

_TIMEOUT_SECONDS = 60
_EXCERPT_CHARACTERS = 1500
_SUGGESTIONS = 3
_NAMING_PROMPT = (
    "Write a title of at most six words for a conversation that opens with the user's message. "
    "Use the message's language. Reply with the title alone."
)
_SUGGESTION_PROMPT = (
    "You are shown the end of a conversation. Write three short questions that the user might ask next, "
    "in the user's language. Reply with a JSON array of three strings and nothing else."
)


async def conversation_name(server: Server, app: App, query: str) -> str:
    if not server.settings.naming_model:
        return name_from(query)
    model = server.host.services(app).models.from_spec(server.settings.naming_model)
    title = await _ask(model, _NAMING_PROMPT, query[:_EXCERPT_CHARACTERS])
    return name_from(title.strip("\"'“”「」《》*# \n") or query)


async def suggested_questions(server: Server, app: App, turns: Sequence[RunRecord]) -> list[str]:
    transcript = "\n".join(
        f"User: {t.query[:_EXCERPT_CHARACTERS]}\nAssistant: {t.answer[:_EXCERPT_CHARACTERS]}" for t in turns
    )
    reply = await _ask(_suggestion_model(server, app), _SUGGESTION_PROMPT, transcript)
    found = json_repair.loads(reply[max(reply.find("["), 0) : reply.rfind("]") + 1][:_EXCERPT_CHARACTERS])
    return [item for item in found if isinstance(item, str)][:_SUGGESTIONS] if isinstance(found, list) else []


def _suggestion_model(server: Server, app: App) -> Model:
    services = server.host.services(app)
    if server.settings.suggestion_model:
        return services.models.from_spec(server.settings.suggestion_model)
    for node_plan in reversed(app.plan.nodes.values()):
        if prompt := node_plan.prompt:
            return services.model(prompt.settings, prompt.model.provider, prompt.model.name)
    raise SetupError(f"{app.name} uses no model. Set `suggestion_model` under [server] in chatloom.toml.")


async def _ask(model: Model, instruction: str, text: str) -> str:
    request = Request([Message("system", instruction), Message("user", text)])
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            reply = await read_reply(model, request)
    except TimeoutError:
        raise ModelError(f"The model {model.info.name} did not answer within {_TIMEOUT_SECONDS} s.") from None
    charge(reply.usage)
    return strip_reasoning(reply.text).strip()
