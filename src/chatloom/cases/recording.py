"""Writes a recorded conversation as a test file that replays it with no key."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import yaml

from chatloom.app import App
from chatloom.call_record import CallRecord, as_records
from chatloom.cases.scripting import caller_name
from chatloom.engine.events import SUCCEEDED
from chatloom.errors import InputError
from chatloom.runtime.text_interface import result_text
from chatloom.store.journal.records import RunRecord
from chatloom.values import Json, describes_file

_TOKEN_MARGIN = 1.1
_NO_SUMMARY = {"text": "", "through": 0}


def case_from_runs(
    app: App, runs: Sequence[tuple[RunRecord, Json | None]], knowledge: str | None = None
) -> str:
    """A test file, to be saved beside the app. `runs` are oldest first, each with its trace.

    The model's replies and failures are scripted as they were given. Each turn asserts its answer, its
    sources and the size of its prompts. A run that has not ended, or has no trace, is left out, and a file
    is referred to by its name. `knowledge` is what `--knowledge` was, if anything.
    """
    complete = [(run, trace["nodes"]) for run, trace in runs if trace and _is_replayable(run, trace["nodes"])]
    if not complete:
        raise InputError("No turn here ran to its end in chatloom, so there is nothing to make a test of.")
    turns: list[Json] = []
    previous_inputs: Json = {}
    summary: Json | None = None
    for run, nodes in complete:
        inputs = {
            name: _with_file_names(value)
            for name, value in run.inputs.items()
            if value != previous_inputs.get(name)
        }
        previous_inputs = run.inputs
        first = {"query": run.query, "inputs": inputs, "files": _with_file_names(run.files)}
        if (
            app.settings.summary.enabled
            and (found := _summary(nodes, complete) or summary or _NO_SUMMARY) != summary
        ):
            first["summary"] = summary = found
        turns += _steps({key: value for key, value in first.items() if value}, run, nodes)
        turns[-1]["assert"] = list(_assertions(app, run, nodes))
    budgets = [call["budget"] for _, nodes in complete for call in _calls(nodes) if call["budget"]]
    own = {app.settings.budget, *(node.budget for node in app.settings.nodes.values())}
    head = {
        "app": app.path.name,
        "budget": next((budget for budget in reversed(budgets) if budget not in own), None),
        "knowledge": knowledge,
        "tests": [{"turns": turns}],
    }
    data = {key: value for key, value in head.items() if value}
    return yaml.safe_dump(data, allow_unicode=True, sort_keys=False, width=110)


def _is_replayable(run: RunRecord, nodes: Sequence[Json]) -> bool:
    """A turn that was stopped during a model's reply is replayed as one in which the model failed."""
    is_cut_short = run.status == "stopped" and any("reply" not in call for call in _calls(nodes))
    return is_cut_short or run.status in (*SUCCEEDED, "failed")


def _summary(nodes: Sequence[Json], replayed: Sequence[tuple[RunRecord, Any]]) -> Json | None:
    """The summary as the turn saw it. It is scripted, since a background summary arrives at no fixed turn."""
    for text, last_turn in (call["summary"] for call in _calls(nodes) if "summary" in call):
        return {"text": text, "through": sum((run.turn or 0) <= last_turn for run, _ in replayed)}
    return None


def _steps(first: Json, run: RunRecord, nodes: Sequence[Json]) -> list[Json]:
    """A run is one step, and one more for each form that was answered."""
    steps: list[tuple[Json, dict[str, list[Any]]]] = [(first, {})]
    for node in nodes:
        if node["node_type"] == "human-input" and (action := (node["outputs"] or {}).get("__action_id")):
            given = {
                name: _with_file_names(value) for name, value in node["inputs"].items() if value is not None
            }
            steps.append(({"action": action} | ({"inputs": given} if given else {}), {}))
        for call in as_records(node["calls"]):
            reply = _reply(call) if "reply" in call else _failure(run, node)
            steps[-1][1].setdefault(caller_name(node["node_id"], node["rounds"]), []).append(reply)
    return [step | _script(replies) for step, replies in steps]


def _script(replies: dict[str, list[Any]]) -> Json:
    scripts = {
        name: some[0] if len(some) == 1 and isinstance(some[0], str) else some
        for name, some in replies.items()
    }
    if len(scripts) > 1:
        return {"replies": scripts}
    return {"reply": next(iter(scripts.values()))} if scripts else {}


def _failure(run: RunRecord, node: Json) -> list[Any]:
    """The partial answer is kept, since it is part of the history that later turns are sent."""
    partial_answer = run.answer if run.status not in SUCCEEDED and node["node_type"] == "llm" else ""
    return [*filter(None, [partial_answer]), {"raise": node["error"] or "The turn was stopped."}]


def _reply(call: CallRecord) -> Any:
    tool_calls = [
        {"tool": tool["name"], "arguments": tool["arguments"]} for tool in call.get("tool_calls", ())
    ]
    return [*filter(None, [call["reply"]]), *tool_calls] if tool_calls else call["reply"]


def _assertions(app: App, run: RunRecord, nodes: Sequence[Json]) -> Iterator[Json]:
    if run.status not in SUCCEEDED:
        yield {"type": "status", "value": "failed"}
        return
    yield {"type": "equals", "value": result_text(app, run)}
    for name in dict.fromkeys(cited["document_name"] for cited in run.citations if cited["document_name"]):
        yield {"type": "cites", "value": name}
    if calls := _calls(nodes):
        yield {
            "type": "max-prompt-tokens",
            "value": ceil(max(call["tokens"] for call in calls) * _TOKEN_MARGIN),
        }


def _calls(nodes: Sequence[Json]) -> list[CallRecord]:
    return as_records(call for node in nodes for call in node["calls"])


def _with_file_names(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_file_names(item) for item in value]
    return value["filename"] if describes_file(value) else value
