"""The pages' own files. They hold no data, so they need no login."""

import mimetypes
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from chatloom.errors import NotFoundError
from chatloom.server.http.access import HttpCall, anyone
from chatloom.server.http.routing import Params, Router

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; "
    # The browser then refuses to parse any string as markup, even for our own scripts.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_FILES = StaticFiles(directory=Path(__file__).parent.with_name("static"))

mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise

route = Router("Pages", anyone)


class AssetParams(Params):
    path: str = "index.html"


@route("GET /")
@route("GET /static/{path:path}")
async def get_asset(call: HttpCall, params: AssetParams) -> Response:
    return await asset(call, params.path)


async def asset(call: HttpCall, path: str, framed_by: str = "'none'") -> Response:
    try:
        response = await _FILES.get_response(path, call.request.scope)
    except HTTPException:
        raise NotFoundError("The pages have no such file.") from None
    response.headers.update(_HEADERS | {"Content-Security-Policy": f"{_POLICY}; frame-ancestors {framed_by}"})
    return response
