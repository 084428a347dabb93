"""Reads request bodies, within limits."""

import asyncio
import json
import math
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from chatloom.errors import InputError
from chatloom.offload import offload
from chatloom.server.http.errors import ApiError
from chatloom.server.settings import MEGABYTE
from chatloom.values import clean, clean_text

MAX_DEPTH = 64
MAX_VALUES = 1_000_000
BODY_STALL_SECONDS = 60
_PARSING_SPEEDUP = 4
_FORM_FIELDS = 32
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    mime_type: str
    data: bytes


async def read_json(request: Request, limit: int) -> dict[str, Any]:
    """An empty body counts as `{}`. The content type is ignored."""
    too_large = ApiError(413, "request_entity_too_large", _over_limit("The body", limit, "body_mb"))
    body = b"".join([chunk async for chunk in _chunks(request, limit, too_large)])
    try:
        text = body.decode("utf-8-sig")
    except UnicodeError:
        raise InputError("The body is not UTF-8 text.") from None
    size = len(text) // _PARSING_SPEEDUP
    return await offload(lambda: parse_object(text.strip() or "{}", "The body"), size)


def parse_object(text: str, what: str) -> dict[str, Any]:
    try:
        data = _DECODER.decode(text)
    except RecursionError:
        raise InputError(f"{what} {_TOO_DEEP}.") from None
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise InputError(f"{what} must be a JSON object.")
    _check_shape(data, what)
    cleaned: dict[str, Any] = clean(data) if "\\u" in text else data
    return cleaned


async def read_form(request: Request, limit: int) -> dict[str, Any]:
    """The fields of a multipart form, whose one file is an `Upload` named `file`."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise ApiError(400, "no_file_uploaded", "Send the file as the field `file` of a multipart form.")
    chunks = _chunks(request, limit + MEGABYTE, file_too_large("The upload", limit))
    try:
        form = await MultiPartParser(
            request.headers, chunks, max_files=_FORM_FIELDS, max_fields=_FORM_FIELDS
        ).parse()
    except (MultiPartException, ValueError) as error:
        raise InputError(f"The multipart form cannot be read: {error}") from None
    except OSError as error:
        raise ApiError(
            503,
            "service_unavailable",
            f"The upload could not be kept in the server's temporary folder ({error.strerror}). "
            "Check that its disk is not full.",
        ) from None
    try:
        file, settings = form.get("file"), form.get("data")
        if (
            sum(isinstance(value, UploadFile) and value is not settings for _, value in form.multi_items())
            > 1
        ):
            raise ApiError(400, "too_many_files", "Send one file at a time.")
        if not isinstance(file, UploadFile):
            raise ApiError(400, "no_file_uploaded", "Send the file as the field `file`, with its file name.")
        if not file.filename:
            raise ApiError(400, "filename_not_exists_error", "The file has no name.")
        fields = {name: clean_text(value) for name, value in form.items() if isinstance(value, str)}
        if isinstance(settings, UploadFile):  # clients send a field as a file to give it a content type
            fields["data"] = (await settings.read(MEGABYTE)).decode(errors="replace")
        described = clean([file.filename, file.content_type or ""])
        return fields | {"file": Upload(described[0], described[1], await file.read())}
    finally:
        await form.close()


def file_too_large(name: str, limit: int) -> ApiError:
    return ApiError(413, "file_too_large", _over_limit(name, limit, "upload_mb"))


def _over_limit(what: str, limit: int, setting: str) -> str:
    return f"{what} is over the limit of {limit / MEGABYTE:g} MB, which is `{setting}` under [server]."


async def _chunks(request: Request, limit: int, too_large: ApiError) -> AsyncGenerator[bytes, None]:
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    stream, size = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout(BODY_STALL_SECONDS):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise ApiError(408, "request_timeout", "The body stopped arriving.") from None
        if chunk is None:
            return
        if (size := size + len(chunk)) > limit:
            raise too_large
        yield chunk


def _check_shape(data: Any, what: str) -> None:
    level, count = [data], 0
    for _ in range(MAX_DEPTH):
        if (count := count + sum(map(len, level))) > MAX_VALUES:
            raise InputError(f"{what} holds more than the limit of {MAX_VALUES:,} values.")
        inside = (item for value in level for item in (value.values() if isinstance(value, dict) else value))
        if not (level := [item for item in inside if isinstance(item, dict | list)]):
            return
    raise InputError(f"{what} {_TOO_DEEP}.")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
