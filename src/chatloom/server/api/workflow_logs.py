"""Past runs of an app."""

from datetime import UTC, datetime
from typing import Literal

from typing_extensions import TypedDict

from chatloom.server.dify import shapes
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.routing import Id, PageParams, PageShape, Params, Router, User
from chatloom.store.features.end_users import end_user_id
from chatloom.store.journal.records import RunRecord
from chatloom.store.queries.conversations import Owner, get_run
from chatloom.store.queries.run_log import RunFilter, search_runs
from chatloom.values import Json, dumps

route = Router("Runs", app_key)


class RunDetailParams(Params):
    run_id: Id
    user: User | None = None


class ListRunsParams(PageParams):
    keyword: str = ""
    status: str = ""
    created_at__before: datetime | None = None
    created_at__after: datetime | None = None
    created_by_end_user_session_id: str = ""


class RunDetailShape(shapes.RunSummaryShape):
    """As on Dify, `inputs` is JSON text."""

    inputs: str
    outputs: Json


class LoggedRunShape(shapes.RunSummaryShape):
    version: str


class LoggedUserShape(TypedDict):
    id: str
    session_id: str
    type: Literal["service_api"]
    is_anonymous: bool


class LogEntryShape(TypedDict):
    id: str
    workflow_run: LoggedRunShape
    created_from: Literal["service-api"]
    created_by_role: Literal["end_user"]
    created_by_account: None
    created_by_end_user: LoggedUserShape
    created_at: int


@route("GET /v1/workflows/run/{run_id}")
async def get_run_detail(call: AppCall, params: RunDetailParams) -> RunDetailShape:
    """A run's state and outputs. With `user`, only if it is that user's."""
    run = await call.server.database.read(lambda c: get_run(c, call.app.name, params.user, params.run_id))
    detail: RunDetailShape = {**shapes.run_summary(run), "inputs": dumps(run.inputs), "outputs": run.outputs}
    return await call.server.files.with_fresh_links(Owner.of(run), detail)


@route("GET /v1/workflows/logs")
async def list_runs(call: AppCall, params: ListRunsParams) -> PageShape[LogEntryShape]:
    """The app's runs, newest first."""
    period = map(_seconds, (params.created_at__before, params.created_at__after))
    wanted = RunFilter(
        call.app.name, params.keyword, params.status, params.created_by_end_user_session_id, *period
    )
    runs, total = await call.server.database.scan(
        lambda c: search_runs(c, wanted, params.offset, params.limit)
    )
    return params.page_of([_entry(run) for run in runs], total)


def _seconds(moment: datetime | None) -> float | None:
    return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _entry(run: RunRecord) -> LogEntryShape:
    return {
        "id": run.id,
        "workflow_run": {**shapes.run_summary(run), "version": ""},
        "created_from": "service-api",
        "created_by_role": "end_user",
        "created_by_account": None,
        "created_by_end_user": {
            "id": end_user_id(run.app, run.end_user),
            "session_id": run.end_user,
            "type": "service_api",
            "is_anonymous": False,
        },
        "created_at": int(run.created_at),
    }
