"""Compiles a recorded call again under another budget. No model is called and nothing is stored."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from chatloom.app import App
from chatloom.context.sources import Source
from chatloom.conversation import Conversation, source_from_json
from chatloom.engine.frame import Frame
from chatloom.errors import InputError, NotFoundError
from chatloom.prompts.call import model_for, room_in
from chatloom.prompts.explanation import explain
from chatloom.prompts.faithful_start import faithful_start
from chatloom.prompts.fit import Fitter
from chatloom.prompts.prompt import Prompt
from chatloom.services import Services
from chatloom.settings import Budget
from chatloom.store.ledger import read_turns
from chatloom.store.records import PastTurn, RunRecord
from chatloom.turn import Turn
from chatloom.values import Json, describes_file


async def recompile(
    app: App, services: Services, run: RunRecord, node: Json, budgets: Sequence[Budget | None]
) -> list[Json]:
    """An explanation for each budget; `None` gives the faithful prompt. `node` is from the run's trace.

    The saved values go into the app's prompt as it is today, so an edit to the app can be tried too.
    """
    site = app.plan.sites.get(node["node_id"])
    if not (site and site.prompt and node["calls"]):
        raise NotFoundError(f"{app.name} has no node {node['node_id']} that called a model in this run.")
    prompt, call, turns = site.prompt, node["calls"][0], []
    if conversation_id := run.conversation_id:
        turns = await services.shared.database.read(
            lambda connection: read_turns(connection, conversation_id, through=run.turn)
        )
    conversation = Conversation(run.conversation_id or "", cites_in_answers=app.settings.citations_in_answer)
    for past in turns:
        if past.number < run.turn if run.turn else past.at < run.created_at:
            conversation.add(past)
    conversation.set_summary(*call.get("summary", ("", 0)))
    itself = next((past for past in turns if past.number == run.turn), None)
    frame = _frame(prompt, node["inputs"], itself, call.get("searched", ""))
    explanations = []
    for budget in budgets:
        turn = Turn(services, {}, run.end_user, run.query, _no_sub_apps, {}, now=run.created_at)
        turn.conversation = conversation if run.conversation_id else None
        turn.sources = _met_before(prompt, itself)
        model = model_for(prompt, turn)
        fitter = Fitter(prompt, frame, turn, model, call.get("instruction", ""))
        room = room_in(model.info, call["parameters"], call["tool_tokens"])
        fitted = await fitter.fit(budget, room, may_call_models=False)
        fitted.notes += turn.warnings
        record = explain(fitted, model.info, budget, services.secrets)
        start = await faithful_start(prompt, frame, turn, fitted, call.get("instruction", ""))
        same = {name: call[name] for name in ("parameters", "tool_tokens")}
        explanations.append(record | same | {"faithful_start": start})
    return explanations


def _frame(prompt: Prompt, inputs: Json, turn: PastTurn | None, searched: str) -> Frame:
    frame = Frame({})
    for path in sorted(inputs, key=len, reverse=True):  # a whole value replaces the fields read from it
        *owners, name = path.split(".")
        holder: dict[str, Any] = frame.values
        for owner in owners:
            holder = holder.setdefault(owner, {})
        holder[name] = _without_files(inputs[path])
    sources = {source["name"]: source_from_json(source) for source in (turn.sources if turn else ())}
    for leaf in prompt.leaves:
        if leaf.retrieval:
            frame.notes[leaf.retrieval] = searched
        if (source := sources.get(str(leaf.selector))) and leaf.kind in ("document", "result"):
            frame.notes[leaf.selector[0]] = source.passages if leaf.kind == "document" else source.arguments
    return frame


def _met_before(prompt: Prompt, turn: PastTurn | None) -> list[Source]:
    """What earlier nodes of the turn were shown. Citation numbers go on from theirs."""
    own = {str(leaf.selector) for leaf in prompt.leaves}
    earlier = takewhile(lambda source: source["name"] not in own, turn.sources if turn else ())
    return [source_from_json(source) for source in earlier]


def _without_files(value: Any) -> Any:
    """A trace holds a file as its attributes, which must not be taken for text."""
    first = value[0] if isinstance(value, list) and value else value
    return None if describes_file(first) else value


async def _no_sub_apps(path: Path, inputs: Mapping[str, Any]) -> dict[str, Any]:
    raise InputError("No node runs when a prompt is compiled again.")
