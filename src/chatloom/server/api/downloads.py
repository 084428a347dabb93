"""Downloading the files that documents were uploaded as."""

import asyncio
import io
from collections.abc import AsyncIterator
from pathlib import PurePosixPath
from time import localtime
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from pydantic import Field
from starlette.responses import Response
from typing_extensions import TypedDict

from chatloom.errors import InputError
from chatloom.knowledge.storage.original_parts import StoredOriginal, find_original, original_parts
from chatloom.server.api.datasets import DatasetParams
from chatloom.server.api.documents import DocumentParams
from chatloom.server.api.files import download
from chatloom.server.http.access import HttpCall, anyone, dataset_key
from chatloom.server.http.routing import Id, Params, Router
from chatloom.store.database.connection import Database
from chatloom.store.features.files import MAX_FILE_BYTES, mime_type_of
from chatloom.values import UNKNOWN_TYPE

_MAX_ARCHIVE_FILES = 100

route = Router("Knowledge", dataset_key)
signed_route = Router("Knowledge", anyone)


class ArchiveParams(DatasetParams):
    document_ids: list[Id] = Field(min_length=1, max_length=_MAX_ARCHIVE_FILES)


class DocumentLinkParams(Params):
    document_id: Id
    expires: str = ""
    sign: str = ""


class LinkShape(TypedDict):
    url: str


@route("GET /v1/datasets/{dataset_id}/documents/{document_id}/download")
async def link_to_document(call: HttpCall, params: DocumentParams) -> LinkShape:
    """A signed link to the file that was uploaded."""
    document = await call.server.library.documents.get(params.dataset_id, params.document_id)
    await call.server.database.read(lambda connection: find_original(connection, document.id))
    return {"url": await call.server.files.link(document.id, "documents")}


@signed_route("GET /documents/{document_id}", media_type=UNKNOWN_TYPE)
async def follow_document_link(call: HttpCall, params: DocumentLinkParams) -> Response:
    """The file behind a document's signed link. It needs no key."""
    await call.server.files.verify(params.document_id, params.expires, params.sign)
    database = call.server.database
    original = await database.read(lambda connection: find_original(connection, params.document_id))
    parts = original_parts(database, original)
    return await download(
        original.name, mime_type_of(original.name), parts, original.size, as_attachment=True
    )


@route("POST /v1/datasets/{dataset_id}/documents/download-zip", media_type="application/zip")
async def download_archive(call: HttpCall, params: ArchiveParams) -> Response:
    """The uploaded files of several documents, as one ZIP file."""
    documents, database = call.server.library.documents, call.server.database
    ids = [(await documents.get(params.dataset_id, each)).id for each in dict.fromkeys(params.document_ids)]
    files = await database.read(lambda connection: [find_original(connection, each) for each in ids])
    if sum(file.size for file in files) > MAX_FILE_BYTES:
        raise InputError(
            f"These files come to over {MAX_FILE_BYTES // 1_000_000} MB. Ask for fewer at a time."
        )
    return await download("documents.zip", "application/zip", _zipped(database, files), as_attachment=True)


class _Pipe(io.RawIOBase):
    """Collects what `ZipFile` writes. It cannot seek, so `ZipFile` never goes back to bytes already sent."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def write(self, data: Any) -> int:
        self._pending += data
        return len(data)

    def take(self) -> bytes:
        pending, self._pending = self._pending, bytearray()
        return bytes(pending)


async def _zipped(database: Database, files: list[StoredOriginal]) -> AsyncIterator[bytes]:
    with ZipFile(pipe := _Pipe(), "w") as archive:
        for file in files:
            path, name, number = PurePosixPath(file.name), file.name, 0
            while name in archive.namelist():
                name = f"{path.stem} ({(number := number + 1)}){path.suffix}"
            header = ZipInfo(name, localtime()[:6])
            header.compress_type = ZIP_DEFLATED  # Java cannot stream a stored entry whose size comes last
            with archive.open(header, "w") as entry:
                async for part in original_parts(database, file):
                    await asyncio.to_thread(entry.write, part)
                    yield pipe.take()
    yield pipe.take()
