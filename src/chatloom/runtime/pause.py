"""Saves and restores a run that waits for a person, so that any process can resume it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from chatloom.conversation import source_from_json, source_to_json
from chatloom.engine.execution import Execution
from chatloom.engine.frame import State
from chatloom.models.base import Usage
from chatloom.offload import copying_size, offload
from chatloom.runtime.sealing import seal, unseal
from chatloom.runtime.trace import node_from_json, node_to_json
from chatloom.store.features.files import Files
from chatloom.turn import Turn, TurnEvidence
from chatloom.values import File, Json, to_json

PAUSE_VERSION = 2


def save_pause(state: State, execution: Execution, turn: Turn) -> Json:
    values, evidence = state["values"], turn.evidence
    # The environment holds secrets, and other turns may change the variables that this one did not.
    kept = {owner: outputs for owner, outputs in values.items() if owner != "env"}
    kept["conversation"] = {name: values["conversation"][name] for name in execution.written}
    data = {
        "state": state | {"values": kept},
        "outputs": execution.outputs,
        "shown_files": [*evidence.shown_files],
    }
    unmasked = {
        "data": to_json(data),
        "files": list(_file_paths(data, [])),  # by path, so that no user's JSON can pass for a file
        "sources": [source_to_json(source) for source in evidence.sources],
    }
    sealed, salt = seal(list(unmasked.values()), turn.services.secrets)
    return dict(zip(unmasked, sealed, strict=True)) | {
        "version": PAUSE_VERSION,
        "salt": salt,
        "nodes": [node_to_json(node) for node in execution.nodes],
        "speakers": evidence.model_nodes,
        "warnings": turn.warnings,
        "summaries": [usage.to_json() for usage in turn.summaries],
    }


async def restore_pause(saved: Json, fresh: State, execution: Execution, turn: Turn, files: Files) -> State:
    execution.nodes += map(node_from_json, saved["nodes"])
    sealed = [saved["data"], saved["files"], saved["sources"]]
    unsealing = partial(unseal, sealed, saved.get("salt", ""), turn.services.secrets)
    data, file_paths, sources = await offload(unsealing, copying_size(sealed))
    for *path, last in file_paths:
        holder = data
        for step in path:
            holder = holder[step]
        file = File.from_json(holder[last])
        holder[last] = replace(file, url=await files.link(file.id)) if file.id else file
    state: State = data["state"]
    written = state["values"]["conversation"]
    execution.written, execution.outputs = set(written), data["outputs"]
    turn.warnings = saved["warnings"]
    turn.evidence = TurnEvidence(
        list(map(source_from_json, sources)), model_nodes=saved["speakers"], shown_files=data["shown_files"]
    )
    turn.summaries += map(Usage.from_json, saved.get("summaries", ()))
    state["values"] |= {
        "env": fresh["values"]["env"],
        "conversation": fresh["values"]["conversation"] | written,
    }
    return state


def _file_paths(value: Any, path: list[str | int]) -> Iterator[list[str | int]]:
    if isinstance(value, File):
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _file_paths(item, [*path, key])
