"""Uploads, and reading a file back by its id or by a signed link."""

import logging
from collections.abc import AsyncIterator
from time import time
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse
from starlette.types import Send
from typing_extensions import TypedDict

from chatloom.errors import ChatloomError, NotFoundError
from chatloom.server.http.access import AppCall, HttpCall, anyone, app_key
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import FormFile, Id, Params, Router, UserParams
from chatloom.server.runs.attachments import store_upload
from chatloom.store.features.end_users import end_user_id
from chatloom.values import UNKNOWN_TYPE, File

_MAX_NAME = 255
_SHOWN_INLINE = ("image/png", "image/jpeg", "image/gif", "image/webp", "audio/", "video/", "text/plain")

log = logging.getLogger(__name__)
route = Router("Files", app_key)
signed_route = Router("Files", anyone)


class UploadParams(UserParams):
    file: FormFile


class PreviewParams(UserParams):
    file_id: Id
    as_attachment: bool = False


class SignedLinkParams(Params):
    file_id: Id
    expires: str = ""
    sign: str = ""
    as_attachment: bool = False


class UploadShape(TypedDict):
    id: str
    name: str
    size: int
    extension: str
    mime_type: str
    created_by: str
    created_at: int
    preview_url: str
    source_url: str


@route("POST /v1/files/upload", status=201)
async def upload_file(call: AppCall, params: UploadParams) -> UploadShape:
    """Store a file for this user to send with a run."""
    if len(params.file.name) > _MAX_NAME:
        raise ApiError(400, "invalid_param", f"The file's name is longer than {_MAX_NAME} characters.")
    file = await store_upload(call, params.user, params.file)
    return {
        "id": file.id,
        "name": file.name,
        "size": file.size,
        "extension": file.extension.removeprefix("."),
        "mime_type": file.mime_type,
        "created_by": end_user_id(call.app.name, params.user),
        "created_at": int(time()),
        "preview_url": file.url,
        "source_url": file.url,
    }


@route("GET /v1/files/{file_id}/preview", media_type=UNKNOWN_TYPE)
async def preview_file(call: AppCall, params: PreviewParams) -> Response:
    """The bytes of one of the user's files."""
    try:
        file = await call.server.files.get(*call.owner(params.user), params.file_id)
    except NotFoundError as error:
        raise ApiError(404, "file_not_found", str(error)) from None
    return await _download(call, file, params.as_attachment)


@signed_route("GET /files/{file_id}", media_type=UNKNOWN_TYPE)
async def follow_link(call: HttpCall, params: SignedLinkParams) -> Response:
    """The file behind a signed link from an answer or an upload. It needs no key."""
    file = await call.server.files.get_signed(params.file_id, params.expires, params.sign)
    return await _download(call, file, params.as_attachment)


async def _download(call: HttpCall, file: File, as_attachment: bool) -> Response:
    parts = call.server.files.parts(file.id)
    return await download(file.name, file.mime_type, parts, file.size, as_attachment=as_attachment)


async def download(
    name: str, mime_type: str, parts: AsyncIterator[bytes], size: int | None = None, *, as_attachment: bool
) -> Response:
    """Streams `parts` as a file, only as fast as the client reads."""
    headers = _headers(name, mime_type, as_attachment) | (
        {} if size is None else {"Content-Length": str(size)}
    )
    first = await anext(parts, b"")  # read before the status is sent, so that a file just deleted gives 404

    async def body() -> AsyncIterator[bytes]:
        yield first
        async for part in parts:
            yield part

    return _FileStream(body(), headers=headers, media_type=mime_type)


class _FileStream(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except ChatloomError as error:  # the response stays unfinished, so the client sees the failure
            log.warning("A download was broken off: %s", error)


def _headers(name: str, mime_type: str, as_attachment: bool) -> dict[str, str]:
    """Uploaded HTML or SVG must not run as a page of this server."""
    inline = mime_type.startswith(_SHOWN_INLINE) and not as_attachment
    return {
        "Content-Disposition": f"{'inline' if inline else 'attachment'}; filename*=UTF-8''{quote(name)}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, max-age=300",
    }
