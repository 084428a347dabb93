"""Tags on knowledge bases."""

from pydantic import Field
from typing_extensions import TypedDict

from chatloom.server.api.datasets import MAX_TAGS, DatasetParams
from chatloom.server.dify import knowledge_shapes as shapes
from chatloom.server.http.access import HttpCall, dataset_key
from chatloom.server.http.routing import Id, Params, Router

route = Router("Knowledge", dataset_key)


class CreateTagParams(Params):
    name: str


class TagParams(Params):
    tag_id: Id = Field(min_length=1)


class RenameTagParams(TagParams, CreateTagParams):
    pass


class BindTagsParams(Params):
    target_id: Id
    tag_ids: list[Id] = Field(min_length=1, max_length=MAX_TAGS)


class UnbindTagsParams(Params):
    target_id: Id
    tag_id: Id = ""
    tag_ids: list[Id] = Field([], max_length=MAX_TAGS)


class DatasetTagsShape(TypedDict):
    data: list[shapes.TagShape]
    total: int


@route("GET /v1/datasets/tags")
async def list_tags(call: HttpCall, params: Params) -> list[shapes.CountedTagShape]:
    """Every tag, as a bare list."""
    counted = await call.server.library.tags.counted()
    return [shapes.counted_tag(tag, count) for tag, count in counted.items()]


@route("POST /v1/datasets/tags")
async def create_tag(call: HttpCall, params: CreateTagParams) -> shapes.CountedTagShape:
    """Make a tag."""
    return shapes.counted_tag(await call.server.library.tags.save(params.name), 0)


@route("PATCH /v1/datasets/tags")
async def rename_tag(call: HttpCall, params: RenameTagParams) -> shapes.CountedTagShape:
    """Rename a tag."""
    tag = await call.server.library.tags.save(params.name, params.tag_id)
    return shapes.counted_tag(tag, (await call.server.library.tags.counted()).get(tag, 0))


@route("DELETE /v1/datasets/tags", status=204)
async def delete_tag(call: HttpCall, params: TagParams) -> None:
    """Delete a tag. Its bases stay."""
    await call.server.library.tags.delete(params.tag_id)


@route("POST /v1/datasets/tags/binding", status=204)
async def bind_tags(call: HttpCall, params: BindTagsParams) -> None:
    """Put tags on the base `target_id`."""
    await call.server.library.tags.bind(params.target_id, params.tag_ids)


@route("POST /v1/datasets/tags/unbinding", status=204)
async def unbind_tags(call: HttpCall, params: UnbindTagsParams) -> None:
    """Take `tag_id`, or `tag_ids`, off the base `target_id`."""
    await call.server.library.tags.unbind(params.target_id, [params.tag_id, *params.tag_ids])


@route("POST /v1/datasets/{dataset_id}/tags")
@route("GET /v1/datasets/{dataset_id}/tags")
async def list_dataset_tags(call: HttpCall, params: DatasetParams) -> DatasetTagsShape:
    """A base's tags. Dify once documented this as a POST."""
    base = await call.server.library.bases.get(params.dataset_id)
    return {"data": [shapes.tag(tag) for tag in base.tags], "total": len(base.tags)}
