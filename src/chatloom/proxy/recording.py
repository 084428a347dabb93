"""Stores a call as a run of one node, so that `logs`, `explain`, the inspector and metrics all read it."""

from dataclasses import asdict, dataclass, replace
from time import time
from uuid import uuid4

from sqlalchemy import Connection

from chatloom.call_record import as_json, as_record
from chatloom.conversation import source_to_json
from chatloom.engine.events import NodeRun, RunResult, Status
from chatloom.models.base import Usage
from chatloom.prompts.recording.bill import bill_of
from chatloom.proxy.call_tree import CallLink, digest
from chatloom.proxy.compiled_call import CompiledCall
from chatloom.proxy.conversations import search_row
from chatloom.proxy.replay import NODE_TYPE, saved_request
from chatloom.proxy.reply import UpstreamReply
from chatloom.proxy.service import InFlightRequest
from chatloom.proxy.settings import APP, ProxySettings
from chatloom.store.journal.proxied import add_call
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.transcripts import ImportedTurn
from chatloom.store.queries.bills import total_bill
from chatloom.values import Json, clean, clean_text, dumps, redact

_SHORTEST_KEY = 12
"""A shorter key is a placeholder such as `EMPTY`, and masking it would spoil ordinary text."""


@dataclass(frozen=True, slots=True)
class RecordedCall:
    run: RunRecord
    result: RunResult
    sources: list[Json]
    row: Json
    is_first: bool

    def write(self, connection: Connection, trace: Json | None) -> None:
        turn = ImportedTurn(self.run, self.sources, [node.node_id for node in self.result.nodes])
        add_call(connection, turn, self.row, trace, is_first=self.is_first)


def record(incoming: InFlightRequest, reply: UpstreamReply, settings: ProxySettings) -> RecordedCall:
    keys = [
        word for given in incoming.credentials for word in given.split()[-1:] if len(word) >= _SHORTEST_KEY
    ]

    def storable(value: Json) -> Json:
        text = dumps(value)  # searching this is far quicker than walking the value
        is_plain = clean_text(text) == text and not any(part in text for part in ("\\u0000", *keys))
        masked: Json = value if is_plain else redact(clean(value), keys)
        return masked

    position, compiled_call, elapsed = incoming.position, incoming.call, time() - incoming.at
    reply.end()
    status, error = _status_of(reply)
    texts = storable(
        {"query": compiled_call.request.chat.query if compiled_call else "", "answer": reply.text}
    )
    conversation_id = position.tree.id if position else str(uuid4())
    usage = reply.usage(compiled_call.request.model, elapsed) if compiled_call else Usage()
    result = RunResult(incoming.run_id, conversation_id, status, texts["answer"], error=error, usage=usage)
    result.started_at, result.elapsed, result.warnings = incoming.at, elapsed, clean(_warnings(incoming))
    sources, link = [], CallLink("", "")
    if position and compiled_call:
        nonempty = [source for source in compiled_call.compiled.sources if source.passages or source.data]
        sources = [storable(source_to_json(source)) for source in nonempty]
        evidence = [[s["name"], s["data"], [p["text"] for p in s["passages"]]] for s in sources]
        link = replace(position.link, evidence=digest(dumps(evidence)))
        saved = saved_request(compiled_call, settings.tags, sets_marks=incoming.sets_marks)
        node = NodeRun(1, link.node[:8], NODE_TYPE, "", None, (), incoming.at, storable(saved), {})
        node.title = "Chat completion"
        node.status = "failed" if error else "succeeded"
        node.outputs, node.error, node.elapsed, node.usage = {"text": texts["answer"]}, error, elapsed, usage
        node.calls = (
            storable(_call(compiled_call, reply, usage, is_watching=settings.watch, failed=bool(error))),
        )
        result.nodes, result.bill = [node], total_bill(node.calls)
    run = RunRecord(
        incoming.run_id, APP, incoming.caller.user, conversation_id, texts["query"], {}, [], incoming.at
    )
    run.status, run.answer, run.error, run.elapsed = status, texts["answer"], error, elapsed
    run.usage, run.steps = usage.to_json(), len(result.nodes)
    row = search_row(incoming.caller, run.query, "" if error else run.answer) | {"link": asdict(link)}
    return RecordedCall(run, result, sources, row, is_first=not (position and position.tree.calls))


def _call(
    compiled_call: CompiledCall, reply: UpstreamReply, usage: Usage, *, is_watching: bool, failed: bool
) -> Json:
    call = as_record((compiled_call.uncompiled() if is_watching else compiled_call).record())
    if is_watching:
        call["watched"] = watched = as_record(compiled_call.record())
        call["notes"] = [
            f"The proxy was watching. Under its budget it would have sent {watched['tokens']:,} tokens."
        ]
    if not failed:
        call |= {
            "reply": reply.text,
            "usage": usage.to_json(),
            "bill": bill_of(call, usage, compiled_call.request.model),
        }
    if reply.tool_calls:
        call["tool_calls"] = reply.tool_calls
    return as_json(call)


def _status_of(reply: UpstreamReply) -> tuple[Status, str | None]:
    if reply.status not in (0, 200):
        return "failed", f"The upstream answered with status {reply.status}."
    if reply.error:
        return "failed", reply.error
    return "stopped" if reply.was_abandoned and not reply.is_whole else "succeeded", None


def _warnings(incoming: InFlightRequest) -> list[str]:
    warnings = [] if incoming.call else [f"The request went through unchanged: {incoming.unchanged}."]
    if incoming.position and incoming.position.doubt and incoming.position.link.history:
        warnings.append(f"No evidence was carried: {incoming.position.doubt}.")
    if advice := incoming.advice:
        warnings.append(f"{advice} The line begins: {advice.sample}")
    return warnings
