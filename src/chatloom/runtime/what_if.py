"""Compiles a recorded call again under another budget. No model is called and nothing is stored."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from chatloom.app import App
from chatloom.call_record import as_json, as_record
from chatloom.context.internal import Source
from chatloom.conversation import Conversation, source_from_json
from chatloom.engine.frame import MISSING, ExtractedDocument, Frame
from chatloom.errors import InputError, NotFoundError
from chatloom.prompts.call import parameters_of, room_in
from chatloom.prompts.fitting.fitter import Fitter
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.prompts.recording.explanation import explain
from chatloom.prompts.recording.faithful_start import faithful_start
from chatloom.runtime.trace import with_files
from chatloom.services import Services
from chatloom.settings import Budget
from chatloom.store.journal.ledger import read_turns
from chatloom.store.journal.records import PastTurn, RunRecord
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.inspection import variables_written_through
from chatloom.turn import Turn, TurnEvidence
from chatloom.values import Json, redact, to_json

_STAYS_FAITHFUL = "No budget applies to this node: it is set to be `faithful`, or only feeds variables."


async def recompile(
    app: App,
    services: Services,
    run: RunRecord,
    node: Json,
    budgets: Sequence[Budget | None],
    *,
    in_full: bool = False,
) -> list[Json]:
    """An explanation for each budget; `None` gives the faithful prompt. `node` is from the run's trace.

    The saved values go into the app's prompt as it is today, so an edit to the app can be tried too.
    """
    plan = app.plan.nodes.get(node["node_id"])
    if not (plan and plan.prompt and node["calls"]):
        raise NotFoundError(f"{app.name} has no node {node['node_id']} that called a model in this run.")
    prompt, call, turns = plan.prompt, as_record(node["calls"][0]), []
    if conversation_id := run.conversation_id:
        turns = await services.shared.database.read(
            lambda connection: read_turns(connection, conversation_id, through=run.turn)
        )
    conversation = Conversation(run.conversation_id or "", cites_in_answers=app.settings.citations_in_answer)
    for past in turns:
        if past.number < run.turn if run.turn else past.at < run.created_at:
            conversation.add(past)
    conversation.set_summary(*call.get("summary", ("", 0)))
    stored_turn = next((past for past in turns if past.number == run.turn), None)
    values = await services.shared.database.scan(partial(_values, app, services, run, node))
    frame = _frame(prompt, values, node["inputs"], stored_turn, call.get("searched", ""))
    explanations, instruction = [], call.get("instruction", "")
    parameters, stop = parameters_of(prompt, frame)
    for wanted in budgets:
        budget = None if prompt.stays_faithful else wanted
        turn = Turn(services, {}, run.end_user, run.query, _no_sub_apps, {}, now=run.created_at)
        turn.conversation = conversation if run.conversation_id else None
        turn.evidence = TurnEvidence(_earlier_sources(prompt, stored_turn))
        model = prompt.model_in(turn.services)
        fitter = Fitter(prompt, frame, turn, model, turn.add_evidence, instruction)
        room = room_in(model.info, parameters, call["tool_tokens"])
        fitted = await fitter.fit(budget, room, may_call_models=False)
        fitted.notes += [*turn.warnings, *[_STAYS_FAITHFUL] * (budget != wanted)]
        record = explain(fitted, model.info, budget, services.secrets, in_full=in_full)
        record |= {
            "parameters": redact(parameters, services.secrets),
            "stop": stop,
            "tool_tokens": call["tool_tokens"],
            "faithful_start": await faithful_start(prompt, frame, turn, fitter.filler, fitted, instruction),
        }
        explanations.append(as_json(record))
    return explanations


def _values(app: App, services: Services, run: RunRecord, node: Json, connection: Connection) -> Json:
    """Every value that the node could have read, since an edited prompt may refer to more than it did."""
    variables = {variable.name: variable.value for variable in app.export.conversation_variables}
    if run.conversation_id and run.turn:
        variables |= variables_written_through(connection, run.conversation_id, run.turn - 1)
    values = {"env": services.environment, "conversation": variables}
    trace, rounds = read_trace(connection, run.id), node["rounds"]
    for earlier in trace["nodes"] if trace else ():
        if (
            earlier["index"] < node["index"]
            and earlier["outputs"]
            and earlier["rounds"] == rounds[: len(earlier["rounds"])]
        ):
            values[earlier["node_id"]] = earlier["outputs"]
    start = values.get(app.export.start, {})
    values["sys"] = {
        name.removeprefix("sys."): value for name, value in start.items() if name.startswith("sys.")
    }
    for container, index in rounds:
        values[container] = {"index": index}
    return values


def _frame(prompt: NodePrompt, values: Json, inputs: Json, turn: PastTurn | None, searched: str) -> Frame:
    """The recorded inputs win, since a variable may have been assigned after the turn began."""
    frame = Frame(with_files(values))
    for path in sorted(inputs, key=len):
        *owners, name = selector = path.split(".")
        if (known := frame.get(selector)) is not MISSING and to_json(known) == inputs[path]:
            continue
        holder: dict[str, Any] = frame.values
        for owner in owners:
            if not isinstance(holder.get(owner), dict):
                holder[owner] = {}
            holder = holder[owner]
        holder[name] = with_files(inputs[path])
    sources = {source["name"]: source_from_json(source) for source in (turn.sources if turn else ())}
    for leaf in prompt.leaves:
        if leaf.retrieval:
            frame.provenance[leaf.retrieval] = {"search_query": searched}
        source = sources.get(str(leaf.selector))
        if source and leaf.kind == "document":
            documents = [ExtractedDocument(id=p.id, title=p.title, text=p.text) for p in source.passages]
            frame.provenance[leaf.selector[0]] = {"documents": documents}
        elif source and leaf.kind == "result":
            frame.provenance[leaf.selector[0]] = {"arguments": source.arguments}
    return frame


def _earlier_sources(prompt: NodePrompt, turn: PastTurn | None) -> list[Source]:
    """The sources that earlier nodes of the turn were shown. Citation numbers continue from theirs."""
    own = {str(leaf.selector) for leaf in prompt.leaves}
    earlier = takewhile(lambda source: source["name"] not in own, turn.sources if turn else ())
    return [source_from_json(source) for source in earlier]


async def _no_sub_apps(path: Path, inputs: Mapping[str, Any]) -> dict[str, Any]:
    raise InputError("No node runs when a prompt is compiled again.")
