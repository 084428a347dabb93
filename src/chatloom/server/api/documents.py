"""A base's documents."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError
from typing_extensions import TypedDict

from chatloom.documents import DocumentText, read_document
from chatloom.errors import InputError, NotFoundError
from chatloom.knowledge.records import DisplayStatus, Document, Form
from chatloom.knowledge.settings import Chunking
from chatloom.knowledge.storage.originals import Original
from chatloom.server.api.datasets import DatasetParams, RetrievalModel
from chatloom.server.dify import knowledge_shapes as shapes
from chatloom.server.dify.process_rule import ProcessRule
from chatloom.server.dify.shapes import SuccessShape
from chatloom.server.http.access import HttpCall, dataset_key
from chatloom.server.http.bodies import file_too_large, parse_object
from chatloom.server.http.routing import (
    FormFile,
    Id,
    ListShape,
    PageParams,
    PageShape,
    Params,
    Router,
)
from chatloom.settings import describe

MAX_DOCUMENTS = 1000
_ACTIONS: Mapping[str, tuple[bool | None, bool | None]] = {
    "enable": (True, None),
    "disable": (False, None),
    "archive": (None, True),
    "un_archive": (None, False),
}
"""Each action's new values of `enabled` and `archived`. None leaves a value as it is."""
_SYNONYMS: Mapping[str, DisplayStatus | None] = {
    "all": None,
    "enabled": "available",
    "completed": "available",
}

_log = logging.getLogger(__name__)

route = Router("Knowledge", dataset_key)


def _by_name(metadata: Any) -> Any:
    """Clients send an object, or the list of names and values that a document is returned with."""
    if isinstance(metadata, list) and all(
        isinstance(item, dict) and isinstance(item.get("name"), str) for item in metadata
    ):
        return {item["name"]: item.get("value") for item in metadata} or None
    return metadata or None


class ProcessingParams(Params):
    name: str | None = None
    doc_form: Form | None = None
    process_rule: ProcessRule | None = None
    retrieval_model: RetrievalModel | None = None
    original_document_id: Id = ""
    doc_metadata: Annotated[dict[Id, Any] | None, BeforeValidator(_by_name)] = None

    def chunking(self, before: Chunking) -> Chunking:
        with_children = self.doc_form == "hierarchical_model"
        if self.process_rule or (with_children and not before.child_size):
            return (self.process_rule or ProcessRule()).chunking(with_children=with_children)
        return before


class DocumentParams(DatasetParams):
    document_id: Id


class CreateFromTextParams(DatasetParams, ProcessingParams):
    name: str
    text: str


class UpdateFromTextParams(DocumentParams, ProcessingParams):
    text: str | None = None


class CreateFromFileParams(DatasetParams):
    file: FormFile
    data: str = ""


class UpdateFromFileParams(CreateFromFileParams, DocumentParams):
    pass


class ListDocumentsParams(DatasetParams, PageParams):
    keyword: str = ""
    status: Annotated[DisplayStatus | None, BeforeValidator(lambda name: _SYNONYMS.get(name, name))] = None


class BatchParams(DatasetParams):
    batch: Id


class ChangeStatusParams(DatasetParams):
    action: Literal["enable", "disable", "archive", "un_archive"]
    document_ids: list[Id] = Field(max_length=MAX_DOCUMENTS)


class SavedDocumentShape(TypedDict):
    document: shapes.DocumentShape
    batch: str


class SavedFileShape(SavedDocumentShape):
    warnings: list[str]


@route("POST /v1/datasets/{dataset_id}/document/create_by_text")
@route("POST /v1/datasets/{dataset_id}/document/create-by-text")
async def create_from_text(call: HttpCall, params: CreateFromTextParams) -> SavedDocumentShape:
    """Add a text. As on Dify, it replaces a document of the same name."""
    return await _create(
        call, params.dataset_id, params.name, params.text, params, _as_file(params.name, params.text)
    )


@route("POST /v1/datasets/{dataset_id}/document/create_by_file")
@route("POST /v1/datasets/{dataset_id}/document/create-by-file")
async def create_from_file(call: HttpCall, params: CreateFromFileParams) -> SavedFileShape:
    """Add a file. `data` holds the settings as JSON text. `warnings` names what was left out."""
    processing, (text, warnings) = await _read(call, params)
    original = Original(params.file.name, params.file.data)
    saved = await _create(call, params.dataset_id, params.file.name, text, processing, original)
    return {**saved, "warnings": warnings}


@route("POST /v1/datasets/{dataset_id}/documents/{document_id}/update_by_text")
@route("POST /v1/datasets/{dataset_id}/documents/{document_id}/update-by-text")
async def update_from_text(call: HttpCall, params: UpdateFromTextParams) -> SavedDocumentShape:
    """Replace a document's text or name. As on Dify, an empty one leaves it as it is."""
    name, text = params.name or None, params.text or None
    old = await call.server.library.documents.get(params.dataset_id, params.document_id)
    return await _update(
        call, params.dataset_id, old.id, name, text, params, _as_file(name or old.name, text or "")
    )


@route("POST /v1/datasets/{dataset_id}/documents/{document_id}/update_by_file")
@route("POST /v1/datasets/{dataset_id}/documents/{document_id}/update-by-file")
@route("PATCH /v1/datasets/{dataset_id}/documents/{document_id}")
async def update_from_file(call: HttpCall, params: UpdateFromFileParams) -> SavedFileShape:
    """Replace a document by a file."""
    processing, (text, warnings) = await _read(call, params)
    name = processing.name or params.file.name
    original = Original(params.file.name, params.file.data)
    saved = await _update(call, params.dataset_id, params.document_id, name, text, processing, original)
    return {**saved, "warnings": warnings}


@route("GET /v1/datasets/{dataset_id}/documents")
async def list_documents(call: HttpCall, params: ListDocumentsParams) -> PageShape[shapes.DocumentShape]:
    """A base's documents, newest first."""
    page = await call.server.library.documents.page(
        params.dataset_id, params.page, params.limit, keyword=params.keyword, status=params.status
    )
    return params.page_of([shapes.document(document) for document in page.items], page.total)


@route("GET /v1/datasets/{dataset_id}/documents/{document_id}")
async def get_document(call: HttpCall, params: DocumentParams) -> shapes.DocumentShape:
    """A document."""
    return shapes.document(await call.server.library.documents.get(params.dataset_id, params.document_id))


@route("DELETE /v1/datasets/{dataset_id}/documents/{document_id}", status=204)
async def delete_document(call: HttpCall, params: DocumentParams) -> None:
    """Delete a document. Conversations stop carrying its passages."""
    await call.server.library.documents.delete(params.dataset_id, params.document_id)


@route("GET /v1/datasets/{dataset_id}/documents/{batch}/indexing-status")
async def get_progress(call: HttpCall, params: BatchParams) -> ListShape[shapes.IndexingShape]:
    """The progress of embedding a document. Keyword search finds it from the start."""
    page = await call.server.library.documents.page(params.dataset_id, batch=params.batch)
    if not page.items:
        raise NotFoundError(f"This base has no batch {params.batch}. A later update replaces a batch.")
    return {"data": [shapes.progress(document) for document in page.items]}


@route("PATCH /v1/datasets/{dataset_id}/documents/status/{action}")
async def change_status(call: HttpCall, params: ChangeStatusParams) -> SuccessShape:
    """Take documents out of search, or put them back."""
    documents, (enabled, archived) = call.server.library.documents, _ACTIONS[params.action]
    for document in [await documents.get(params.dataset_id, wanted) for wanted in params.document_ids]:
        await documents.update(document.base_id, document.id, enabled=enabled, archived=archived)
    return {"result": "success"}


async def _read(call: HttpCall, params: CreateFromFileParams) -> tuple[ProcessingParams, DocumentText]:
    file, limit = params.file, call.server.settings.upload_mb.bytes_for("document")
    if len(file.data) > limit:
        raise file_too_large(file.name, limit)
    try:
        processing = ProcessingParams.model_validate(parse_object(params.data or "{}", "The field `data`"))
    except ValidationError as error:
        raise InputError(f"data.{describe(error)}.") from None
    await call.server.library.bases.get(params.dataset_id)
    extracted = await asyncio.to_thread(read_document, file.name, file.data, file.mime_type)
    if extracted.warnings and not extracted.text.strip():
        raise InputError(" ".join([f"{file.name}: it holds no text that can be read.", *extracted.warnings]))
    for warning in extracted.warnings:  # a script written for Dify does not look for them in the reply
        _log.warning("%s", warning)
    return processing, extracted


def _as_file(name: str, text: str) -> Original:
    return Original(
        name if name.lower().endswith((".txt", ".md")) else f"{name}.txt", text.encode(errors="replace")
    )


async def _create(
    call: HttpCall, dataset: str, name: str, text: str, processing: ProcessingParams, original: Original
) -> SavedDocumentShape:
    library = call.server.library
    if processing.original_document_id:
        return await _update(call, dataset, processing.original_document_id, name, text, processing, original)
    base = await library.bases.get(dataset)
    chunking = processing.chunking(base.chunking)
    document = await library.documents.create(
        base.id,
        name,
        text,
        chunking=chunking,
        form=processing.doc_form,
        metadata=processing.doc_metadata,
        replace=True,
        original=original,
    )
    # As on Dify, the latest rule chunks later documents, and the first may set the base's retrieval settings.
    retrieval = processing.retrieval_model if "retrieval_model" not in base.extra else None
    if retrieval or chunking != base.chunking:
        extra = {"retrieval_model": retrieval.model_dump(exclude_none=True)} if retrieval else None
        await library.bases.update(base.id, chunking=chunking, extra=extra)
    return _saved(document)


async def _update(
    call: HttpCall,
    base: str,
    document_id: str,
    name: str | None,
    text: str | None,
    processing: ProcessingParams,
    original: Original,
) -> SavedDocumentShape:
    documents = call.server.library.documents
    chunking = processing.chunking((await documents.get(base, document_id)).chunking)
    return _saved(
        await documents.update(
            base,
            document_id,
            name=name,
            text=text,
            chunking=chunking,
            form=processing.doc_form,
            original=original,
            metadata=processing.doc_metadata,
        )
    )


def _saved(document: Document) -> SavedDocumentShape:
    return {"document": shapes.document(document), "batch": document.batch}
