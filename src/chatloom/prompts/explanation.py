"""Builds the part of a call's record that explains its prompt. docs/budgets.md lists the fields."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from chatloom.call_record import CallRecord, DroppedRecord, FileRecord, MessageRecord, SpanRecord
from chatloom.context.internal import Dropped, spans_of
from chatloom.models.base import CACHE_TERMS, ModelInfo
from chatloom.prompts.fitted import Fitted
from chatloom.prompts.layout import SourcedMessage
from chatloom.settings import Budget
from chatloom.values import redact


def explain(
    fitted: Fitted,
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


def message_records(messages: Sequence[SourcedMessage], secrets: Collection[str]) -> list[MessageRecord]:
    return [_message(said, secrets) for said in messages]


def _message(said: SourcedMessage, secrets: Collection[str]) -> MessageRecord:
    parts = [replace(part, text=redact(part.text, secrets)) for part in said.parts] if secrets else said.parts
    text = "".join(part.text for part in parts)
    spans: list[SpanRecord] = [
        {"start": s.start, "end": s.end, "origin": s.origin, "number": s.number, "turn": s.turn}
        for s in spans_of(parts)
    ]
    files: list[FileRecord] = [{"name": file.name, "type": file.kind, "id": file.id} for file in said.files]
    record: MessageRecord = {"role": said.role, "text": text, "spans": spans, "files": files}
    if said.repeats_turn and len(parts) == 1 and text == said.text:
        record["repeats_turn"] = said.repeats_turn
    if said.tool_calls:
        record["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": redact(call.arguments, secrets)}
            for call in said.tool_calls
        ]
    if said.tool_call_id:
        record["tool_call_id"] = said.tool_call_id
    if said.cache_mark:
        record["cache_mark"] = True
    return record
