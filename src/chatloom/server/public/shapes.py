"""All that a visitor's browser is told. Each shape lists what it holds, so nothing new slips through."""

import logging
import re
from collections.abc import AsyncIterator, Iterable

from sqlalchemy import Connection

from chatloom.context.internal import strip_reasoning
from chatloom.conversation import CITATIONS_OPEN
from chatloom.engine.events import Event, RunFinished, TextDelta
from chatloom.server.dify.run_events import Frames
from chatloom.server.http.errors import ApiError, ErrorShape
from chatloom.server.public.visitors import VisitorCall
from chatloom.store.features.operators import visible_message
from chatloom.store.journal.forms import open_forms
from chatloom.store.journal.records import RunRecord
from chatloom.values import Json

_REFUSALS = {
    "not_found": "This was not found.",
    "forbidden": "This is not allowed.",
    "sign_in_required": "Sign in to chat.",
    "token_expired": "Sign in again to chat.",
    "too_many_requests": "Too many requests. Try again shortly.",
    "daily_limit_reached": "Today's limit is reached.",
    "message_too_long": "The message is too long.",
    "request_entity_too_large": "The message is too long.",
    "file_too_large": "The file is too large.",
    "unsupported_file_type": "This kind of file is not accepted.",
    "invalid_param": "Something that was entered is not valid.",
    "human_input_form_submitted": "This form was already answered.",
    "human_input_form_expired": "This form has expired.",
}
_REASONING_TAG = re.compile(r"<(/?)think(?:ing)?>", re.I)
_PARTIAL_TAG = re.compile(r"</?[a-z]{0,8}\Z", re.I)

log = logging.getLogger(__name__)


def refusal(error: ApiError) -> ErrorShape:
    """Replaces the error's message, which is for the operator: it may name files, settings and inputs."""
    if error.code in _REFUSALS:
        return {"code": error.code, "message": _REFUSALS[error.code], "status": error.status}
    log.warning("A visitor was refused: %s", error)
    return {"code": "unavailable", "message": "The chat is not available right now.", "status": error.status}


def is_for_visitor(call: VisitorCall, form: Json) -> bool:
    """As on Dify, a form is the end user's only if its node delivers it to the web app.

    Any other is for the staff: a customer must not approve their own refund.
    """
    node = call.app.export.nodes.get(form["node_id"])
    methods = node.data.get("delivery_methods") if node else None
    return isinstance(methods, list) and any(
        isinstance(method, dict) and method.get("type") == "webapp" and method.get("enabled", True)
        for method in methods
    )


def message(call: VisitorCall, connection: Connection, run: RunRecord, rating: str | None) -> Json:
    query, files, answer = visible_message(run)
    forms = open_forms(connection, run.id) if run.status == "paused" else []
    cited = ("position", "document_name", "content") if call.shows_sources else ("position",)
    return {
        "id": run.id,
        "conversation_id": run.conversation_id,
        "created_at": run.created_at,
        "status": run.status.removeprefix("partial-"),
        "query": query,
        "files": files,
        "inputs": {
            i.variable: run.inputs[i.variable] for i in call.visible_inputs if i.variable in run.inputs
        },
        "answer": strip_reasoning(_without_citations(call, answer)),
        "outputs": _outputs(run) if call.app.mode == "workflow" else {},
        "handoff": run.outputs.get("handoff") if run.conversation_id else None,
        "citations": [{name: citation.get(name) for name in cited} for citation in run.citations],
        "forms": [
            {name: form[name] for name in ("token", "title", "content", "inputs", "actions", "expires_at")}
            for form in forms
            if is_for_visitor(call, form)
        ],
        "rating": rating,
    }


def _outputs(run: RunRecord) -> Json:
    return {name: strip_reasoning(v) if isinstance(v, str) else v for name, v in run.outputs.items()}


def _without_citations(call: VisitorCall, text: str) -> str:
    """The block that `citations_in_answer` adds is for programs, and would reveal hidden sources."""
    return text.partition(CITATIONS_OPEN)[0] if call.app.settings.citations_in_answer else text


class VisitorFrames(Frames):
    """Streams only the answer's text and its end. Reasoning is left out, since it may quote the prompt."""

    def __init__(self, call: VisitorCall, record: RunRecord) -> None:
        super().__init__(call.app, call.features.sensitive_word_avoidance, record)
        self._call = call
        self._is_reasoning = False
        self._partial_tag = ""
        """The end of the text so far, if it may be the start of a tag."""

    async def of(self, events: Iterable[Event]) -> AsyncIterator[str]:
        text, end = self._partial_tag, ""
        for event in events:
            if isinstance(event, TextDelta):
                text += _without_citations(self._call, event.text)
            elif isinstance(event, RunFinished):
                end = self.event("message_end", {})
        partial = None if end else _PARTIAL_TAG.search(text)
        text, self._partial_tag = (text[: partial.start()], partial[0]) if partial else (text, "")
        visible = ""
        for at, part in enumerate(_REASONING_TAG.split(text)):
            if at % 2:
                self._is_reasoning = not part
            elif not self._is_reasoning:
                visible += part
        async for frames in super().of([TextDelta(visible, ())] if visible else []):
            yield frames
        yield end
