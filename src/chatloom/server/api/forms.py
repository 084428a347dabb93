"""The forms of human-input nodes."""

from functools import partial
from time import time
from typing import Any

from typing_extensions import TypedDict

from chatloom.dsl.inputs import Input
from chatloom.engine.events import Form
from chatloom.errors import NotFoundError
from chatloom.server.dify import shapes
from chatloom.server.features.moderation import censored
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import Id, Params, Router, User
from chatloom.server.runs.attachments import with_files
from chatloom.server.runs.start import require_capacity
from chatloom.store.journal.records import OpenForm
from chatloom.store.queries.conversations import Owner

route = Router("Forms", app_key)


class FormParams(Params):
    token: Id
    user: User | None = None


class SubmitFormParams(Params):
    token: Id
    user: User
    action: str
    inputs: dict[str, Any] = {}


class OpenFormShape(shapes.FormShape):
    user_actions: list[shapes.FormActionShape]


class EmptyShape(TypedDict):
    pass


@route("GET /v1/form/human_input/{token}")
async def get_form(call: AppCall, params: FormParams) -> OpenFormShape:
    """A form that a paused run waits for."""
    opened = await open_form(call, params.token, params.user)
    form = shapes.form_request(Form(**opened.form))
    form = await call.server.files.with_fresh_links(Owner.of(opened.run), form)
    return {**form, "user_actions": form["actions"]}


@route("POST /v1/form/human_input/{token}")
async def submit_form(call: AppCall, params: SubmitFormParams) -> EmptyShape:
    """Answer a form. Its run goes on, and can be followed at `/v1/workflow/{run_id}/events`."""
    opened = await open_form(call, params.token, params.user)
    declared = [Input(**field) for field in opened.form["inputs"]]
    inputs = await with_files(call, params.user, declared, params.inputs)
    require_capacity(call)
    await call.meter.require_funds()
    revise = partial(censored, call.features.sensitive_word_avoidance)
    await call.server.host.submit(call.app, params.token, params.action, inputs, params.user, revise)
    return {}


async def open_form(call: AppCall, token: str, user: str | None) -> OpenForm:
    opened = await call.server.host.journal.form(token)
    if opened.run.app != call.app.name or user not in (None, opened.run.end_user):
        raise NotFoundError("There is no such form.")
    if opened.form["expires_at"] <= time():
        raise ApiError(412, "human_input_form_expired", "This form has expired.")
    return opened
