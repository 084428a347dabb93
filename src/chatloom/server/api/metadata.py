"""Documents' metadata, by which searches can be filtered."""

from dataclasses import asdict
from typing import Literal

from pydantic import Field

from chatloom.knowledge.search.filters import BUILT_IN
from chatloom.server.api.datasets import InDataset
from chatloom.server.api.documents import AT_ONCE
from chatloom.server.http.access import HttpCall, dataset_key
from chatloom.server.http.routing import SUCCESS, Id, Params, Router
from chatloom.values import Json

_FIELDS = "/v1/datasets/{dataset_id}/metadata"

route = Router("Knowledge", dataset_key)


class NewField(InDataset):
    name: str
    type: Literal["string", "number", "time"]


class OneField(InDataset):
    metadata_id: Id


class ChangedField(OneField):
    name: str


class BuiltInFieldsParams(InDataset):
    action: Literal["enable", "disable"]


class FieldValue(Params):
    name: Id
    value: str | int | float | None = None


class DocumentValues(Params):
    document_id: Id
    metadata_list: list[FieldValue]
    partial_update: bool = False


class MetadataChange(InDataset):
    operation_data: list[DocumentValues] = Field(max_length=AT_ONCE)


@route("POST /v1/datasets/{dataset_id}/documents/metadata")
async def set_metadata(call: HttpCall, params: MetadataChange) -> Json:
    """Set documents' metadata."""
    documents = call.server.library.documents
    found = [await documents.get(params.dataset_id, change.document_id) for change in params.operation_data]
    for document, change in zip(found, params.operation_data, strict=True):
        values = {field.name: field.value for field in change.metadata_list}
        await documents.update(document.base_id, document.id, metadata=values, merge=change.partial_update)
    return SUCCESS


@route(f"POST {_FIELDS}", status=201)
async def declare_field(call: HttpCall, params: NewField) -> Json:
    """Declare a metadata field. Scripts do so for its id, though a document may have any field here."""
    return asdict(await call.server.library.fields.declare(params.dataset_id, params.name, params.type))


@route(f"GET {_FIELDS}")
async def list_fields(call: HttpCall, params: InDataset) -> Json:
    """The fields that were declared or are in use."""
    base = await call.server.library.bases.get(params.dataset_id)
    counted = await call.server.library.fields.counted(base.id)
    return {
        "doc_metadata": [asdict(field) | {"count": count} for field, count in counted.items()],
        "built_in_field_enabled": base.extra.get("built_in_field_enabled", False),
    }


@route(f"GET {_FIELDS}/built-in")
async def list_built_in_fields(call: HttpCall, params: InDataset) -> Json:
    """The fields that every document has."""
    return {"fields": [{"name": name, "type": kind} for name, kind in BUILT_IN.items()]}


@route(f"POST {_FIELDS}/built-in/{{action}}")
async def switch_built_in_fields(call: HttpCall, params: BuiltInFieldsParams) -> Json:
    """Only recorded: a filter can always use the built-in fields."""
    recorded = {"built_in_field_enabled": params.action == "enable"}
    await call.server.library.bases.update(params.dataset_id, extra=recorded)
    return SUCCESS


@route(f"PATCH {_FIELDS}/{{metadata_id}}")
async def rename_field(call: HttpCall, params: ChangedField) -> Json:
    """Rename a field, in every document too."""
    return asdict(await call.server.library.fields.rename(params.dataset_id, params.metadata_id, params.name))


@route(f"DELETE {_FIELDS}/{{metadata_id}}", status=204)
async def delete_field(call: HttpCall, params: OneField) -> None:
    """Delete a field and its values."""
    await call.server.library.fields.delete(params.dataset_id, params.metadata_id)
