"""Starts a run for a request, with the app's features around it."""

from collections.abc import Mapping, Sequence
from typing import Any

from chatloom.errors import BusyError
from chatloom.runtime.run import Revise, Run
from chatloom.server.features.moderation import censored, refusal
from chatloom.server.http.access import AppCall
from chatloom.server.http.errors import ApiError
from chatloom.server.operations.telemetry import traceparent
from chatloom.store.features import handoffs
from chatloom.store.journal.records import Outcome
from chatloom.values import File

_CHAT = ("advanced-chat", "chat", "agent-chat")
_MODES_AND_ERROR = {
    "chat": (_CHAT, "not_chat_app"),
    "workflow": (("workflow",), "not_workflow_app"),
    "completion": (("completion",), "app_unavailable"),
}
_ROUTES = {"workflow": "/v1/workflows/run", "completion": "/v1/completion-messages"}


def require(call: AppCall, kind: str) -> None:
    """Refuse an app that is not of the kind that the route is for."""
    modes, code = _MODES_AND_ERROR[kind]
    if (mode := call.app.mode) not in modes:
        route = _ROUTES.get(mode, "/v1/chat-messages")
        raise ApiError(400, code, f"This route is for {kind} apps. {call.app.name} is run at {route}.")


def require_capacity(call: AppCall) -> None:
    if call.server.worker_status.runs_under_way >= (most := call.server.settings.max_runs):
        raise BusyError(f"{most} runs are under way, which is `max_runs` under [server]. Try again shortly.")


async def start_run(
    call: AppCall,
    user: str,
    query: str,
    inputs: Mapping[str, Any],
    files: Sequence[File],
    conversation_id: str | None = None,
    revise: Revise | None = None,
) -> Run:
    await _require_funds(call, conversation_id)
    moderation = call.features.sensitive_word_avoidance
    preset = refusal(moderation, query, inputs)
    if preset is None and call.app.export.is_chat and call.server.annotations.is_on(call.app.name):
        spec = call.server.settings.annotation_embedder
        embedder = call.server.host.services(call.app).models.embedder(spec) if spec else None
        preset = await call.server.annotations.answer(call.app.name, query, embedder)

    def revised(outcome: Outcome) -> Outcome:
        return censored(moderation, revise(outcome) if revise else outcome)

    traceparent.set(call.request.headers.get("traceparent", ""))
    require_capacity(call)
    return await call.server.host.start(
        call.app,
        query=query,
        inputs=inputs,
        files=files,
        conversation_id=conversation_id,
        user=call.owner(user).user,
        preset_answer=preset,
        revise=revised,
    )


async def _require_funds(call: AppCall, conversation_id: str | None) -> None:
    """A message during a hand-off costs nothing, so a spent budget does not block it."""
    try:
        await call.meter.require_funds()
    except ApiError:
        if not await call.server.database.read(lambda c: handoffs.find_open(c, conversation_id or "")):
            raise
