"""What `check` says of an app's models: from the catalogue, and with `--live` from one small call to each."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from chatloom.app import App
from chatloom.dsl.references import Text
from chatloom.errors import ChatloomError, ModelError, SetupError
from chatloom.models.base import Message, Model, Request, ToolSpec, ToolsRefused
from chatloom.models.remote import RemoteModel
from chatloom.nodes.registry import NodePlan
from chatloom.prompts.loading.prompt import ModelConfig
from chatloom.prompts.reply import read_reply
from chatloom.services import Services

_SECONDS = 300
_REPLY_TOKENS = 16
_PROBE = "Reply with the word OK."
_TOOL = ToolSpec("note", "Keeps a note.", {"type": "object", "properties": {"text": {"type": "string"}}})


@dataclass(frozen=True, slots=True)
class LiveCheck:
    kind: Literal["model", "embedder", "reranker"]
    name: str
    error: str | None = None


def model_problems(
    plan: NodePlan, services: Services
) -> Iterator[tuple[str, Literal["setup", "flaw", "advice"]]]:
    for config in plan.models:
        try:
            model = services.model(plan.settings, config.provider, config.name)
        except SetupError as error:
            yield str(error), "advice"  # An app that lacks only a model is ready.
            continue
        if notice := services.models.notice(model):
            yield notice.text, "setup" if notice.is_due else "advice"
        try:
            unsent = model.unsent(_fixed_parameters(config)) if isinstance(model, RemoteModel) else []
        except ModelError as error:
            if not notice:
                yield str(error), "flaw"
            continue
        if unsent:
            listed = ", ".join(f"`{name}`" for name in unsent)
            remedy = f'`extra_body` under [models."{model.info.name}"] in chatloom.toml sends any field'
            yield f"{_name(model)} is not sent {listed}. If it takes that, {remedy}.", "advice"


async def try_models(app: App, services: Services) -> list[LiveCheck]:
    """One at a time, so that a small account's rate limit is not mistaken for a failure."""
    checks: dict[tuple[str, str], LiveCheck] = {}
    for kind, name, call in _calls(app, services):
        if (kind, name) not in checks:
            checks[kind, name] = LiveCheck(kind, name, await _error_of(call))
    return list(checks.values())


def _calls(app: App, services: Services) -> Iterator[tuple[Any, str, Callable[[], Awaitable[object]]]]:
    async def chat(find: Callable[[], Model], parameters: dict[str, Any], has_tools: bool) -> None:
        model = find()
        tools = [_TOOL] if has_tools and model.info.tools else []
        request = Request([Message("user", _PROBE)], parameters | {"max_tokens": _REPLY_TOKENS}, tools=tools)
        try:
            await read_reply(model, request)
        except ToolsRefused:  # Its agent will describe the tools in text.
            await chat(find, parameters, has_tools=False)

    # Agents first: a model's one call should hold tools if any node will send them.
    plans = sorted(app.plan.nodes.values(), key=lambda plan: not (plan.prompt and plan.prompt.has_tools))
    for plan in plans:
        for config in plan.models:
            find = partial(services.model, plan.settings, config.provider, config.name)
            try:
                name = _name(find())
            except SetupError:
                name = f"{config.provider}:{config.name}"
            yield (
                "model",
                name,
                partial(chat, find, _fixed_parameters(config), bool(plan.prompt and plan.prompt.has_tools)),
            )
    settings, models = app.settings, services.models
    nodes = [plan.settings for plan in plans if plan.prompt]
    for summary in (settings.summary, *(node.evidence_summary for node in nodes)):
        if summary.enabled and summary.model:
            yield "model", summary.model, partial(chat, partial(models.from_spec, summary.model), {}, False)
    searches = any(plan.searches for plan in plans)
    embedders = [node.scorer for node in nodes] + [settings.retrieval.embedder] * searches
    for spec in filter(None, embedders):
        yield "embedder", spec, partial(lambda spec: models.embedder(spec).embed([_PROBE]), spec)
    if searches and (reranker := settings.retrieval.reranker):
        yield "reranker", reranker, lambda: models.reranker(reranker).rerank("OK", [_PROBE])


async def _error_of(call: Callable[[], Awaitable[object]]) -> str | None:
    try:
        async with asyncio.timeout(_SECONDS):
            await call()
    except ChatloomError as error:
        return str(error)
    except TimeoutError:
        return f"It did not answer within {_SECONDS} s."
    return None


def _fixed_parameters(config: ModelConfig) -> dict[str, Any]:
    """Leaves out parameters that refer to variables, and `stop`, which a request carries separately."""
    given = config.completion_params
    return {name: value for name, value in given.items() if name != "stop" and not isinstance(value, Text)}


def _name(model: Model) -> str:
    return f"{model.info.provider}:{model.info.name}"
