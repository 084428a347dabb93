"""Reading uploaded documents back."""

import asyncio
import io
from pathlib import PurePosixPath
from zipfile import ZipFile

from pydantic import Field
from starlette.responses import Response

from chatloom.errors import InputError
from chatloom.knowledge.storage.originals import Original, read_original, size_of_originals
from chatloom.server.api.datasets import InDataset
from chatloom.server.api.documents import OneDocument
from chatloom.server.api.files import download
from chatloom.server.http.access import HttpCall, anyone, dataset_key
from chatloom.server.http.routing import Id, Params, Router
from chatloom.store.features.files import MAX_FILE_BYTES, mime_type_of
from chatloom.values import UNKNOWN_TYPE, Json

_IN_ONE_ARCHIVE = 100

route = Router("Knowledge", dataset_key)
signed_route = Router("Knowledge", anyone)


class SomeDocuments(InDataset):
    document_ids: list[Id] = Field(min_length=1, max_length=_IN_ONE_ARCHIVE)


class DocumentLink(Params):
    document_id: Id
    expires: str = ""
    sign: str = ""


@route("GET /v1/datasets/{dataset_id}/documents/{document_id}/download")
async def link_to_document(call: HttpCall, params: OneDocument) -> Json:
    """A signed link to the file that was uploaded."""
    document = await call.server.library.documents.get(params.dataset_id, params.document_id)
    await call.server.database.read(lambda connection: size_of_originals(connection, [document.id]))
    return {"url": await call.server.files.link(document.id, "documents")}


@signed_route("GET /documents/{document_id}", media_type=UNKNOWN_TYPE)
async def follow_document_link(call: HttpCall, params: DocumentLink) -> Response:
    """The bytes behind such a link. Its signature stands for a key."""
    await call.server.files.verify(params.document_id, params.expires, params.sign)
    original = await call.server.database.read(
        lambda connection: read_original(connection, params.document_id)
    )
    return download(original.name, mime_type_of(original.name), original.data, as_attachment=True)


@route("POST /v1/datasets/{dataset_id}/documents/download-zip", media_type="application/zip")
async def download_archive(call: HttpCall, params: SomeDocuments) -> Response:
    """The uploaded files of several documents, as one ZIP file."""
    documents, read = call.server.library.documents, call.server.database.read
    ids = [(await documents.get(params.dataset_id, each)).id for each in dict.fromkeys(params.document_ids)]
    if await read(lambda connection: size_of_originals(connection, ids)) > MAX_FILE_BYTES:
        raise InputError(
            f"These files come to over {MAX_FILE_BYTES // 1_000_000} MB. Ask for fewer at a time."
        )
    files = await read(lambda connection: [read_original(connection, each) for each in ids])
    return download(
        "documents.zip", "application/zip", await asyncio.to_thread(_zipped, files), as_attachment=True
    )


def _zipped(files: list[Original]) -> bytes:
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for file in files:
            path, name, number = PurePosixPath(file.name), file.name, 0
            while name in archive.namelist():
                name = f"{path.stem} ({(number := number + 1)}){path.suffix}"
            archive.writestr(name, file.data)
    return buffer.getvalue()
