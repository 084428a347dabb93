"""The files that a request names: uploads by their id, and others by their URL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import ValidationError

from chatloom.dsl.inputs import FILE_TYPES, Input
from chatloom.errors import InputError, NodeError
from chatloom.server.features.settings import FileUpload
from chatloom.server.http.access import AppCall
from chatloom.server.http.bodies import Upload, file_too_large
from chatloom.server.http.routing import Id, Params
from chatloom.settings import describe
from chatloom.store.features.files import mime_type_of
from chatloom.values import File, kind_of

MAX_FILES = 100


class FileReference(Params):
    type: str = ""
    """Dify's kind of file. It is ignored in favour of the file's real type, unless it is `custom`."""
    transfer_method: Literal["local_file", "remote_url", "tool_file"] = "local_file"
    upload_file_id: Id = ""
    related_id: Id = ""
    """Clients send back the files that we gave them, which hold their id here."""
    url: str = ""
    remote_url: str = ""


async def store_upload(call: AppCall, user: str, upload: Upload) -> File:
    limit = call.server.settings.upload_mb.bytes_for(kind_of(mime_type_of(upload.name, upload.mime_type)))
    if len(upload.data) > limit:
        raise file_too_large(upload.name, limit)
    await call.meter.count_upload(len(upload.data))
    return await call.server.files.save(*call.owner(user), upload.name, upload.data, upload.mime_type)


def takes_files(call: AppCall) -> bool:
    """As on Dify, an app that has turned uploads off ignores them, unless it is a workflow."""
    rules = call.features.file_upload
    return rules.enabled or not rules.model_fields_set or call.app.mode == "workflow"


async def attached_files(call: AppCall, user: str, references: Sequence[FileReference]) -> list[File]:
    """The request's `files`, checked against the app's upload rules."""
    if not (references and takes_files(call)):
        return []
    rules = call.features.file_upload if call.features.file_upload.enabled else FileUpload(number_limits=0)
    rules.check_request(
        ["remote_url" if r.transfer_method == "remote_url" else "local_file" for r in references]
    )
    files = [await _resolve(call, user, reference) for reference in references]
    rules.check_files(files)
    return files


async def with_files(
    call: AppCall, user: str, declared: Sequence[Input], inputs: Mapping[str, Any]
) -> dict[str, Any]:
    """The inputs, with files in place of the references that file inputs hold."""
    values = dict(inputs)
    for field in declared:
        if field.type in FILE_TYPES and (given := inputs.get(field.variable)):
            values[field.variable] = await files_of(call, user, field.variable, given)
    return values


async def files_of(call: AppCall, user: str, name: str, given: Any) -> File | list[File]:
    items = given if isinstance(given, list) else [given]
    if len(items) > MAX_FILES:
        raise InputError(f"`{name}` has more than the limit of {MAX_FILES} files.")
    try:
        references = [FileReference.model_validate(item) for item in items]
    except ValidationError as error:
        raise InputError(
            f"`{name}` takes a file as {{transfer_method, upload_file_id or url}}: {describe(error)}."
        ) from None
    files = [await _resolve(call, user, reference) for reference in references]
    return files if isinstance(given, list) else files[0]


async def _resolve(call: AppCall, user: str, reference: FileReference) -> File:
    url, file_id = reference.url or reference.remote_url, reference.upload_file_id or reference.related_id
    if reference.transfer_method == "remote_url" and url and not reference.related_id:
        file = await _fetch(call, user, url)
    elif file_id:
        file = await call.server.files.get(call.app.name, user, file_id)
    else:
        raise InputError(
            "A file needs an `upload_file_id`, or a `url` with the transfer_method `remote_url`."
        )
    return replace(file, kind="custom") if reference.type == "custom" else file


async def _fetch(call: AppCall, user: str, url: str) -> File:
    """A copy is kept, so that later turns do not depend on the link."""
    outbound = call.server.host.services(call.app).outbound
    try:
        response = await outbound.request("GET", url, max_bytes=call.server.settings.upload_mb.largest)
    except NodeError as error:
        raise InputError(f"A file could not be fetched. {error}") from None
    if response.status != 200:
        raise InputError(f"A file could not be fetched: its URL answered with status {response.status}.")
    stored = await store_upload(
        call, user, Upload(response.filename or "file", response.mime_type, response.body)
    )
    return replace(stored, url=url, transfer_method="remote_url")
