"""Builds the part of a call's record that explains its prompt. docs/budgets.md lists the fields."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from chatloom.call_record import CallRecord, DroppedRecord, FileRecord, PromptMessageRecord, SpanRecord
from chatloom.context.internal import Dropped, spans_of
from chatloom.models.base import CACHE_TERMS, ModelInfo
from chatloom.prompts.filling.layout import SourcedMessage
from chatloom.prompts.fitting.fitted import FittedPrompt
from chatloom.settings import Budget
from chatloom.values import redact


def explain(
    fitted: FittedPrompt,
    model: ModelInfo,
    budget: Budget | None,
    secrets: Collection[str],
    *,
    in_full: bool = False,
) -> CallRecord:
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
        "messages": message_records(fitted.messages, secrets),
        "dropped": [_dropped(piece, secrets, in_full) for piece in dropped],
        "notes": fitted.notes,
    }


def _dropped(piece: Dropped, secrets: Collection[str], in_full: bool) -> DroppedRecord:
    record: DroppedRecord = {
        "origin": piece.origin,
        "source": piece.source,
        "label": redact(piece.label, secrets),
        "turn": piece.turn,
        "reason": piece.reason,
        "pieces": piece.pieces,
        "preview": redact(piece.preview, secrets),
    }
    if in_full:
        record["texts"] = redact(list(piece.texts), secrets)
    return record


def message_records(
    messages: Sequence[SourcedMessage], secrets: Collection[str]
) -> list[PromptMessageRecord]:
    return [_message(message, secrets) for message in messages]


def _message(message: SourcedMessage, secrets: Collection[str]) -> PromptMessageRecord:
    parts = (
        [replace(part, text=redact(part.text, secrets)) for part in message.parts]
        if secrets
        else message.parts
    )
    text = "".join(part.text for part in parts)
    spans: list[SpanRecord] = [
        {"start": s.start, "end": s.end, "origin": s.origin, "number": s.number, "turn": s.turn}
        for s in spans_of(parts)
    ]
    files: list[FileRecord] = [
        {"name": file.name, "type": file.kind, "id": file.id} for file in message.files
    ]
    record: PromptMessageRecord = {"role": message.role, "text": text, "spans": spans, "files": files}
    if message.repeats_turn and len(parts) == 1 and text == message.text:
        record["repeats_turn"] = message.repeats_turn
    if message.tool_calls:
        record["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": redact(call.arguments, secrets)}
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        record["tool_call_id"] = message.tool_call_id
    if message.cache_mark:
        record["cache_mark"] = True
    return record
