"""The customers' page, and the script that embeds it in a shop's site."""

from starlette.responses import Response

from chatloom.server.http.access import HttpCall, anyone
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import Id, Params, Router
from chatloom.server.inspector.assets import asset
from chatloom.server.public.visitors import public_app

route = Router("Customers' page", anyone)


class ChatPageParams(Params):
    app: Id = ""


@route("GET /chat/{app}")
async def get_page(call: HttpCall, params: ChatPageParams) -> Response:
    origins = public_app(call.server, params.app).app.settings.chat.origins
    return await asset(call, "public.html", framed_by=" ".join(("'self'", *origins)))


@route("GET /embed.js")
async def get_loader(call: HttpCall, params: ChatPageParams) -> Response:
    if params.app:
        public_app(call.server, params.app)
    elif not any(served.app.settings.public for served in call.server.apps.ready.values()):
        raise ApiError(404, "not_found", "This server has no public app.")
    response = await asset(call, "embed.js")
    response.headers["Cache-Control"] = "public, max-age=300"  # every page of the shop asks for it
    return response
