"""The inspector's list of live trials."""

from chatloom.server.http.access import HttpCall
from chatloom.server.http.routing import Params, Router
from chatloom.server.inspector.session import admin
from chatloom.values import Json

route = Router("Trials", admin)


@route("GET /inspector/trials")
async def list_trials(call: HttpCall, params: Params) -> Json:
    """`share` and `changes` are null for a trial that has ended. Only the names of settings are given."""
    from chatloom.evaluation.trials import read_trials

    found = await call.server.database.scan(read_trials)
    for item in found:
        served = call.server.apps.ready.get(item["app"])
        trial = served.app.settings.trial if served else None
        trial = trial if trial and trial.name == item["name"] else None
        item["share"], item["changes"] = (trial.share, sorted(trial.changes)) if trial else (None, None)
    return {"items": found}
