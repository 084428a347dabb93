"""The inspector's routes that differ for the proxy, which has no export."""

import asyncio

from chatloom.errors import NotFoundError
from chatloom.prompts.recording.bill import estimated_bill
from chatloom.proxy.compiled_call import CompiledCall
from chatloom.proxy.replay import read_tree, recompile
from chatloom.proxy.service import Proxy
from chatloom.proxy.settings import APP
from chatloom.server.http.access import HttpCall
from chatloom.server.http.routing import Params, Router
from chatloom.server.inspector.records import with_origins
from chatloom.server.inspector.runs import WhatIfParams
from chatloom.server.inspector.session import admin
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.inspection import turns_between
from chatloom.store.queries.runs import find_run
from chatloom.values import Json

NO_APP = "The proxy has no export to run. The calls that it passed on are in the inspector."

route = Router("Proxy", admin)


@route("GET /inspector/apps")
async def list_apps(call: HttpCall, params: Params) -> Json:
    return {"items": [{"name": APP, "title": APP, "is_chat": True, "fault": NO_APP}]}


@route("GET /inspector/runs/{id}/nodes/{index}/what-if")
async def what_if(call: HttpCall, params: WhatIfParams) -> Json:
    database, settings = call.server.database, _proxy(call).app
    run = await database.read(lambda connection: find_run(connection, params.id))
    tree = await database.read(lambda connection: read_tree(connection, run.conversation_id or ""))

    async def recompiled(run: RunRecord) -> CompiledCall:
        trace = await database.read(lambda connection: read_trace(connection, run.id))
        if not (trace and trace["nodes"]):
            raise NotFoundError(f"Run {run.id} has no request that the proxy read.")
        return await asyncio.to_thread(recompile, tree, run, trace["nodes"][0], params.budget, settings)

    compiled_call, previous = await recompiled(run), None
    if params.budget and compiled_call.last_call:
        number = compiled_call.last_call.turn.number
        (earlier,) = await database.read(
            lambda connection: turns_between(connection, tree.id, number, number)
        )
        previous = await recompiled(earlier)

    def explained() -> Json:
        record = compiled_call.record(in_full=params.in_full)
        if params.budget:
            record["bill"] = estimated_bill(
                record, compiled_call.request.model, previous.record() if previous else None
            )
        return with_origins(record)

    return await asyncio.to_thread(explained)


def _proxy(call: HttpCall) -> Proxy:
    proxy: Proxy = call.request.app.state.proxy
    return proxy
