"""Documents' metadata, by which searches can be filtered."""

from typing import Literal

from pydantic import Field
from typing_extensions import TypedDict

from chatloom.knowledge.search.filters import BUILT_IN
from chatloom.server.api.datasets import DatasetParams
from chatloom.server.api.documents import MAX_DOCUMENTS
from chatloom.server.dify.knowledge_shapes import FieldShape, metadata_field
from chatloom.server.dify.shapes import SuccessShape
from chatloom.server.http.access import HttpCall, dataset_key
from chatloom.server.http.routing import Id, Params, Router

_FIELDS = "/v1/datasets/{dataset_id}/metadata"

route = Router("Knowledge", dataset_key)


class DeclareFieldParams(DatasetParams):
    name: str
    type: Literal["string", "number", "time"]


class FieldParams(DatasetParams):
    metadata_id: Id


class RenameFieldParams(FieldParams):
    name: str


class BuiltInFieldsParams(DatasetParams):
    action: Literal["enable", "disable"]


class FieldValue(Params):
    name: Id
    value: str | int | float | None = None


class DocumentValues(Params):
    document_id: Id
    metadata_list: list[FieldValue]
    partial_update: bool = False


class SetMetadataParams(DatasetParams):
    operation_data: list[DocumentValues] = Field(max_length=MAX_DOCUMENTS)


class CountedFieldShape(FieldShape):
    count: int


class FieldsShape(TypedDict):
    doc_metadata: list[CountedFieldShape]
    built_in_field_enabled: bool


class BuiltInFieldShape(TypedDict):
    name: str
    type: str


class BuiltInFieldsShape(TypedDict):
    fields: list[BuiltInFieldShape]


@route("POST /v1/datasets/{dataset_id}/documents/metadata")
async def set_metadata(call: HttpCall, params: SetMetadataParams) -> SuccessShape:
    """Set documents' metadata."""
    documents = call.server.library.documents
    found = [await documents.get(params.dataset_id, change.document_id) for change in params.operation_data]
    for document, change in zip(found, params.operation_data, strict=True):
        values = {field.name: field.value for field in change.metadata_list}
        await documents.update(document.base_id, document.id, metadata=values, merge=change.partial_update)
    return {"result": "success"}


@route(f"POST {_FIELDS}", status=201)
async def declare_field(call: HttpCall, params: DeclareFieldParams) -> FieldShape:
    """Declare a metadata field. This is optional: a document may have fields that were not declared."""
    return metadata_field(
        await call.server.library.fields.declare(params.dataset_id, params.name, params.type)
    )


@route(f"GET {_FIELDS}")
async def list_fields(call: HttpCall, params: DatasetParams) -> FieldsShape:
    """The fields that were declared or are in use."""
    base = await call.server.library.bases.get(params.dataset_id)
    counted = await call.server.library.fields.counted(base.id)
    return {
        "doc_metadata": [{**metadata_field(field), "count": count} for field, count in counted.items()],
        "built_in_field_enabled": base.extra.get("built_in_field_enabled", False),
    }


@route(f"GET {_FIELDS}/built-in")
async def list_built_in_fields(call: HttpCall, params: DatasetParams) -> BuiltInFieldsShape:
    """The fields that every document has."""
    return {"fields": [{"name": name, "type": kind} for name, kind in BUILT_IN.items()]}


@route(f"POST {_FIELDS}/built-in/{{action}}")
async def switch_built_in_fields(call: HttpCall, params: BuiltInFieldsParams) -> SuccessShape:
    """The setting is stored but has no effect: a filter can always use the built-in fields."""
    recorded = {"built_in_field_enabled": params.action == "enable"}
    await call.server.library.bases.update(params.dataset_id, extra=recorded)
    return {"result": "success"}


@route(f"PATCH {_FIELDS}/{{metadata_id}}")
async def rename_field(call: HttpCall, params: RenameFieldParams) -> FieldShape:
    """Rename a field, in every document too."""
    return metadata_field(
        await call.server.library.fields.rename(params.dataset_id, params.metadata_id, params.name)
    )


@route(f"DELETE {_FIELDS}/{{metadata_id}}", status=204)
async def delete_field(call: HttpCall, params: FieldParams) -> None:
    """Delete a field and its values."""
    await call.server.library.fields.delete(params.dataset_id, params.metadata_id)
