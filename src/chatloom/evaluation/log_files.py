"""Reads a log file's conversations as recordings."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import time
from typing import Any

from chatloom.app import App
from chatloom.context.internal import Source
from chatloom.conversation import source_to_json
from chatloom.errors import InputError
from chatloom.evaluation.log_rows import LogRow, read_rows
from chatloom.evaluation.log_times import read_times
from chatloom.evaluation.recordings import RecordedTurn, Recording
from chatloom.runtime.host import DEFAULT_USER
from chatloom.runtime.retriever_resources import sources_from_resources
from chatloom.runtime.text_interface import input_for_query
from chatloom.store.journal.records import RunRecord
from chatloom.values import Json, as_text, clean

_RESULTS = {"http-request": "body", "tool": "text"}


def logged_recordings(path: Path, app: App, *, day_first: bool | None, needs_times: bool) -> list[Recording]:
    """Raises `InputError`, naming the line or record."""
    rows = read_rows(path, [field.variable for field in app.export.inputs])
    for field in ("query", "answer") if app.export.is_chat else ("answer",):
        if not any(_text(row, field) for row in rows):
            raise InputError(
                f"{path}: no turn has the field `{field}`. docs/evaluation.md lists its other names."
            )
    rows = [row for row in rows if _text(row, "query") or _text(row, "answer")]
    times = _times(path, rows, day_first, needs_times)
    has_ids = app.export.is_chat and any(_text(row, "conversation") for row in rows)
    groups: dict[str, list[tuple[LogRow, float]]] = {}
    name = ""
    for number, (row, at) in enumerate(zip(rows, times, strict=True), 1):
        # Spreadsheets often name a conversation only on its first row.
        name = (_text(row, "conversation").strip() or name) if has_ids else f"#{number}"
        groups.setdefault(name, []).append((row, at))
    recordings = []
    for name, group in groups.items():
        turns = [_turn(app, name, row, at) for row, at in _in_order(group)]
        began = sorted(turn.run.created_at for turn in turns)
        recordings.append(Recording(name, turns[0].run.end_user, began, partial(_first, turns)))
    return recordings


def _text(row: LogRow, field: str) -> str:
    return as_text(row.fields.get(field))


def _times(path: Path, rows: Sequence[LogRow], day_first: bool | None, needs_times: bool) -> list[float]:
    """A row with no time takes that of the row before."""
    written = {
        at: (row.location, text) for at, row in enumerate(rows) if (text := _text(row, "time").strip())
    }
    if not written:
        if needs_times:
            raise InputError(f"{path}: --since and --until need a column of times, such as `created_at`.")
        return [time()] * len(rows)  # so the provider's cache is assumed never to expire
    known = dict(zip(written, read_times([*written.values()], day_first), strict=True))
    times = [next(iter(known.values()))]
    for at in range(len(rows)):
        times.append(known.get(at, times[-1]))
    return times[1:]


def _in_order(group: list[tuple[LogRow, float]]) -> list[tuple[LogRow, float]]:
    if all(_text(row, "turn").isdecimal() for row, _ in group):
        return sorted(group, key=lambda pair: float(_text(pair[0], "turn")))
    is_newest_first = group[0][1] > group[-1][1]
    return sorted(group[::-1] if is_newest_first else group, key=lambda pair: pair[1])


def _turn(app: App, conversation: str, row: LogRow, at: float) -> RecordedTurn:
    given = _parsed(row, "inputs") or {}
    if not isinstance(given, dict):
        raise InputError(f"{row.location}: `inputs` must be a JSON object.")
    inputs, query, answer = given | row.inputs, _text(row, "query"), _text(row, "answer")
    if not app.export.is_chat and query and (field := input_for_query(app, inputs)):
        inputs[field.variable], query = query, ""
    user = _text(row, "user").strip() or DEFAULT_USER
    run = RunRecord(
        _text(row, "id"), app.name, user, conversation if app.export.is_chat else None, query, inputs, [], at
    )
    is_whole = answer.strip() and (query.strip() or not app.export.is_chat)
    has_failed = not is_whole or _text(row, "status").strip().lower() in ("error", "failed", "失败")
    run.status, run.answer, run.outputs = "failed" if has_failed else "succeeded", answer, {"answer": answer}
    return RecordedTurn(run, [*_passages(app, row), *_results(app, row)], app.plan.model_nodes)


def _parsed(row: LogRow, field: str) -> Any:
    """A spreadsheet holds JSON as text."""
    value = row.fields.get(field)
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return clean(json.loads(value, strict=False))
    return value


def _passages(app: App, row: LogRow) -> list[Json]:
    given, metadata = _parsed(row, "passages"), _parsed(row, "metadata")
    if given is None and isinstance(metadata, dict):
        given = metadata.get("retriever_resources")
    if given is None:
        return []
    resources: list[Json] = []
    for item in given if isinstance(given, list) else [given] if given else []:
        passage = item if isinstance(item, dict) else {"content": item}
        if not (content := passage.get("content") or passage.get("text") or passage.get("page_content")):
            if not passage.keys() & {"content", "text", "page_content"}:
                raise InputError(f"{row.location}: a passage must be text, or an object with `content`.")
            continue
        title = passage.get("document_name") or passage.get("title")
        name = passage.get("segment_id") or passage.get("id")
        about = {"dataset_id": as_text(passage.get("dataset_id")), "position": len(resources) + 1}
        resources.append(
            about | {"content": as_text(content), "document_name": title, "segment_id": as_text(name)}
        )
    return sources_from_resources(app, resources)


def _results(app: App, row: LogRow) -> list[Json]:
    """`data` is the result of the app's only tool or HTTP node, or an object of results by node."""
    given, nodes = _parsed(row, "data"), [node for node in app.export.nodes.values() if node.type in _RESULTS]
    if given in (None, ""):
        return []
    named = given if isinstance(given, dict) else {}
    results = {n.id: named[key] for n in nodes for key in (n.title, n.id) if key in named}
    if not results and len(nodes) == 1:
        results = {nodes[0].id: row.fields["data"]}
    return [
        source_to_json(Source(f"{node.id}.{_RESULTS[node.type]}", data=results[node.id]))
        for node in nodes
        if node.id in results
    ]


async def _first(turns: Sequence[RecordedTurn], count: int) -> AsyncIterator[RecordedTurn]:
    for turn in turns[:count]:
        yield turn
