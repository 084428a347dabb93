"""The customers' page, and the script that puts it on a shop's."""

from starlette.responses import Response

from chatloom.server.access import Call, anyone
from chatloom.server.faults import Fault
from chatloom.server.inspector.assets import asset
from chatloom.server.public.visitors import public_app
from chatloom.server.routing import Id, Params, Router

route = Router("Customers' page", anyone)


class OfApp(Params):
    app: Id = ""


@route("GET /chat/{app}")
async def get_page(call: Call, params: OfApp) -> Response:
    origins = public_app(call.server, params.app).app.settings.chat.origins
    return await asset(call, "public.html", framed_by=" ".join(("'self'", *origins)))


@route("GET /embed.js")
async def get_loader(call: Call, params: OfApp) -> Response:
    if params.app:
        public_app(call.server, params.app)
    elif not any(served.app.settings.public for served in call.server.apps.ready.values()):
        raise Fault(404, "not_found", "This server has no public app.")
    response = await asset(call, "embed.js")
    response.headers["Cache-Control"] = "public, max-age=300"  # every page of the shop asks for it
    return response
