"""The record of one model call: the request, where each stretch of it came from, and what was left out.

The command line, the inspector and tests all read this one record. docs/budgets.md lists its fields.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace

from chatloom.context.internal import Dropped, spans_of
from chatloom.models.base import CACHE_TERMS, ModelInfo
from chatloom.prompts.fitted import Fitted
from chatloom.prompts.layout import SourcedMessage
from chatloom.settings import Budget
from chatloom.values import Json, redact


def explain(
    fitted: Fitted,
    model: ModelInfo,
    budget: Budget | None,
    secrets: Collection[str],
    *,
    in_full: bool = False,
) -> Json:
    """`in_full` adds every sentence that was left out, which is too much to store with each turn."""
    dropped = fitted.selection.dropped if fitted.selection else ()
    return {
        "model": {"provider": model.provider, "name": model.name, "window": model.window},
        "cache": {name: getattr(model, name) for name in CACHE_TERMS},
        "mode": fitted.mode,
        "budget": budget,
        "allowance": fitted.allowance,
        "tokens": fitted.tokens,
        "faithful_tokens": fitted.faithful_tokens,
        "messages": messages_json(fitted.messages, secrets),
        "dropped": [_dropped(piece, secrets, in_full) for piece in dropped],
        "notes": fitted.notes,
    }


def _dropped(piece: Dropped, secrets: Collection[str], in_full: bool) -> Json:
    record = asdict(
        replace(piece, label=redact(piece.label, secrets), preview=redact(piece.preview, secrets), texts=())
    )
    del record["texts"]
    return record | {"texts": redact(list(piece.texts), secrets)} if in_full else record


def messages_json(messages: Sequence[SourcedMessage], secrets: Collection[str]) -> list[Json]:
    return [_message(said, secrets) for said in messages]


def _message(said: SourcedMessage, secrets: Collection[str]) -> Json:
    parts = [replace(part, text=redact(part.text, secrets)) for part in said.parts] if secrets else said.parts
    text = "".join(part.text for part in parts)
    spans = [
        {"start": s.start, "end": s.end, "origin": s.origin, "number": s.number, "turn": s.turn}
        for s in spans_of(parts)
    ]
    files = [{"name": file.name, "type": file.kind, "id": file.id} for file in said.files]
    message: Json = {"role": said.role, "text": text, "spans": spans, "files": files}
    if said.repeats_turn and len(parts) == 1 and text == said.text:
        message["repeats_turn"] = said.repeats_turn
    if said.tool_calls:
        message["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": redact(call.arguments, secrets)}
            for call in said.tool_calls
        ]
    if said.tool_call_id:
        message["tool_call_id"] = said.tool_call_id
    if said.cache_mark:
        message["cache_mark"] = True
    return message
