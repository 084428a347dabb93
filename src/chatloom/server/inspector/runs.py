"""One run: its trace and variables, and its prompts compiled or sent again."""

import asyncio

from pydantic import Field
from starlette.responses import Response

from chatloom.app import App, in_arm
from chatloom.errors import NotFoundError
from chatloom.prompts.recording.bill import estimated_bill
from chatloom.runtime.replay import replay
from chatloom.runtime.what_if import recompile
from chatloom.server.http.access import HttpCall
from chatloom.server.http.routing import Id, Params, RequestedBudget, Router
from chatloom.server.inspector.paging import FilterParams, page_of
from chatloom.server.inspector.records import as_case, as_messages, with_origins
from chatloom.server.inspector.session import admin
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.inspection import (
    find_standalone_runs,
    read_conversation,
    turns_between,
    variables_written_through,
)
from chatloom.store.queries.runs import find_run
from chatloom.values import Json, to_json

route = Router("Runs", admin)


class RunParams(Params):
    id: Id


class NodeRunParams(RunParams):
    index: int
    budget: RequestedBudget | None = None
    """In a what-if, no budget gives Dify's own prompt."""


class WhatIfParams(NodeRunParams):
    in_full: bool = False


class ReplayParams(NodeRunParams):
    call: int = Field(0, ge=0)
    edited: bool = False
    """Build the request from the app as it is today, under its own budget."""


@route("GET /inspector/runs")
async def list_standalone_runs(call: HttpCall, params: FilterParams) -> Json:
    found = await call.server.database.scan(lambda c: find_standalone_runs(c, params.as_filter()))
    return page_of(found, "created_at")


@route("GET /inspector/runs/{id}/message")
async def get_message(call: HttpCall, params: RunParams) -> Json:
    return (await as_messages(call.server, [await _run(call, params)]))[0]


@route("GET /inspector/runs/{id}")
async def get_run(call: HttpCall, params: RunParams) -> Json:
    (message,) = await as_messages(call.server, [await _run(call, params)])
    trace = await call.server.database.scan(lambda connection: read_trace(connection, message["id"]))
    served = call.server.apps.ready.get(message["app"])
    current_version = (
        in_arm(served.app, message["trial"], message["arm"]).version if served else message["version"]
    )
    return message | {
        "app_has_changed": current_version != message["version"],
        "trace": trace and await asyncio.to_thread(_trace_with_origins, trace),
    }


@route("GET /inspector/runs/{id}/variables")
async def get_variables(call: HttpCall, params: RunParams) -> Json:
    """The conversation's variables as the turn found them, and as it left them."""
    run, database = await _run(call, params), call.server.database
    conversation_id, served = run.conversation_id or "", call.server.apps.ready.get(run.app)
    declared = served.app.export.conversation_variables if served else ()
    initial = {variable.name: to_json(variable.value) for variable in declared}
    turn = run.turn or (await database.read(lambda c: read_conversation(c, conversation_id)))["turns"] + 1
    return await database.read(
        lambda connection: {
            "before": initial | variables_written_through(connection, conversation_id, turn - 1),
            "after": initial | variables_written_through(connection, conversation_id, turn),
        }
    )


@route("GET /inspector/runs/{id}/case")
async def get_case(call: HttpCall, params: RunParams) -> Response:
    run = await _run(call, params)
    return await as_case(call.server, run.app, [run])


@route("GET /inspector/runs/{id}/nodes/{index}/what-if")
async def what_if(call: HttpCall, params: WhatIfParams) -> Json:
    run, node = await _node_run(call, params)
    app = _app_of(call, run)
    services = call.server.host.services(app)
    (explanation,) = await recompile(app, services, run, node, [params.budget], in_full=params.in_full)
    if explanation["budget"]:
        previous = await _request_before(call, run, node, explanation)
        prompt = app.plan.nodes[node["node_id"]].prompt
        assert prompt is not None
        model = services.model(prompt.settings, prompt.model.provider, prompt.model.name).info
        explanation["bill"] = await asyncio.to_thread(estimated_bill, explanation, model, previous)
    return await asyncio.to_thread(with_origins, explanation)


@route("POST /inspector/runs/{id}/nodes/{index}/replay")
async def replay_call(call: HttpCall, params: ReplayParams) -> Json:
    """Send a call again: as it was recorded, or built by today's app, perhaps to another `budget`."""
    run, node = await _node_run(call, params)
    if params.call >= len(node["calls"]):
        raise NotFoundError("The node made no such call to a model.")
    app, record = _app_of(call, run), node["calls"][params.call]
    services = call.server.host.services(app)
    if params.budget or params.edited:
        node_plan = app.plan.nodes.get(node["node_id"])
        budget = params.budget or (services.budget(node_plan.settings) if node_plan else None)
        record = node["calls"][0] | (await recompile(app, services, run, node, [budget]))[0]
    return await replay(app, services, run, node["node_id"], record)


def _app_of(call: HttpCall, run: RunRecord) -> App:
    return in_arm(call.server.apps.get(run.app).app, run.trial, run.arm)


async def _run(call: HttpCall, params: RunParams) -> RunRecord:
    return await call.server.database.read(lambda connection: find_run(connection, params.id))


async def _node_run(call: HttpCall, params: NodeRunParams) -> tuple[RunRecord, Json]:
    run = await _run(call, params)
    trace = await call.server.database.scan(lambda connection: read_trace(connection, run.id))
    for node in trace["nodes"] if trace else ():
        if node["index"] == params.index:
            return run, node
    raise NotFoundError(f"Run {run.id} has no step {params.index}.")


async def _request_before(call: HttpCall, run: RunRecord, node: Json, explanation: Json) -> Json | None:
    """The node's request in the last turn that it ran in, compiled under the same budget."""
    if not (number := explanation["faithful_start"]["last_turn"]):
        return None
    database, app = call.server.database, _app_of(call, run)
    (earlier,) = await database.read(lambda c: turns_between(c, run.conversation_id or "", number, number))
    trace = await database.scan(lambda connection: read_trace(connection, earlier.id))
    for visit in reversed(trace["nodes"] if trace else ()):
        if visit["node_id"] == node["node_id"] and visit["calls"]:
            services = call.server.host.services(app)
            return (await recompile(app, services, earlier, visit, [explanation["budget"]]))[0]
    return None


def _trace_with_origins(trace: Json) -> Json:
    nodes = [node | {"calls": list(map(with_origins, node["calls"]))} for node in trace["nodes"]]
    return trace | {"nodes": nodes}
