"""A document's segments, and their children."""

import math

from pydantic import Field
from typing_extensions import TypedDict

from chatloom.knowledge.records import Form, SegmentDraft
from chatloom.server.api.documents import DocumentParams
from chatloom.server.dify import knowledge_shapes as shapes
from chatloom.server.http.access import HttpCall, dataset_key
from chatloom.server.http.routing import Id, PageNumbers, PageParams, Params, Router

_SEGMENTS = "/v1/datasets/{dataset_id}/documents/{document_id}/segments"
_CHILDREN = f"{_SEGMENTS}/{{segment_id}}/child_chunks"

route = Router("Knowledge", dataset_key)


class NewSegment(Params):
    content: str
    answer: str = ""
    keywords: list[str] = []


class SegmentChange(Params):
    content: str | None = None
    answer: str | None = None
    keywords: list[str] | None = None
    enabled: bool | None = None
    regenerate_child_chunks: bool = False


class AddSegmentsParams(DocumentParams):
    segments: list[NewSegment] = Field(min_length=1, max_length=10_000)


class ListSegmentsParams(DocumentParams, PageParams):
    keyword: str = ""


class SegmentParams(DocumentParams):
    segment_id: Id

    @property
    def path(self) -> tuple[str, str, str]:
        return self.dataset_id, self.document_id, self.segment_id


class ChangeSegmentParams(SegmentParams):
    segment: SegmentChange


class ListChildrenParams(SegmentParams, PageParams):
    keyword: str = ""


class AddChildParams(SegmentParams):
    content: str = Field(pattern=r"\S")


class ChildParams(SegmentParams):
    child_chunk_id: Id


class ChangeChildParams(ChildParams, AddChildParams):
    pass


class SegmentReplyShape(TypedDict):
    data: shapes.SegmentShape
    doc_form: Form


class SegmentListShape(TypedDict):
    data: list[shapes.SegmentShape]
    doc_form: Form


class SegmentPageShape(PageNumbers, SegmentListShape):
    pass


class ChildReplyShape(TypedDict):
    data: shapes.ChildShape


class ChildPageShape(PageNumbers):
    data: list[shapes.ChildShape]
    total_pages: int


@route(f"POST {_SEGMENTS}")
async def add_segments(call: HttpCall, params: AddSegmentsParams) -> SegmentListShape:
    """Append segments to a document."""
    drafts = [SegmentDraft(new.content, new.answer, new.keywords) for new in params.segments]
    added = await call.server.library.segments.create(params.dataset_id, params.document_id, drafts)
    return {"data": [shapes.segment(segment) for segment in added], "doc_form": await _form(call, params)}


@route(f"GET {_SEGMENTS}")
async def list_segments(call: HttpCall, params: ListSegmentsParams) -> SegmentPageShape:
    """A document's segments, in its order."""
    page = await call.server.library.segments.page(
        params.dataset_id, params.document_id, params.page, params.limit, keyword=params.keyword
    )
    segments = [shapes.segment(segment) for segment in page.items]
    return {**params.page_of(segments, page.total), "doc_form": await _form(call, params)}


@route(f"GET {_SEGMENTS}/{{segment_id}}")
async def get_segment(call: HttpCall, params: SegmentParams) -> SegmentReplyShape:
    """A segment."""
    segment = await call.server.library.segments.get(*params.path)
    return {"data": shapes.segment(segment), "doc_form": await _form(call, params)}


@route(f"POST {_SEGMENTS}/{{segment_id}}")
async def change_segment(call: HttpCall, params: ChangeSegmentParams) -> SegmentReplyShape:
    """Change a segment, or take it out of search."""
    changes = params.segment.model_dump()
    children = () if changes.pop("regenerate_child_chunks") else None
    segment = await call.server.library.segments.update(*params.path, children=children, **changes)
    return {"data": shapes.segment(segment), "doc_form": await _form(call, params)}


@route(f"DELETE {_SEGMENTS}/{{segment_id}}", status=204)
async def delete_segment(call: HttpCall, params: SegmentParams) -> None:
    """Delete a segment."""
    await call.server.library.segments.delete(*params.path)


@route(f"POST {_CHILDREN}")
async def add_child(call: HttpCall, params: AddChildParams) -> ChildReplyShape:
    """Append a child chunk. A search that matches a child returns its segment."""
    segment = await call.server.library.segments.set_child(*params.path, None, params.content)
    return {"data": shapes.children(segment)[-1]}


@route(f"GET {_CHILDREN}")
async def list_children(call: HttpCall, params: ListChildrenParams) -> ChildPageShape:
    """A segment's children, in order."""
    children = shapes.children(await call.server.library.segments.get(*params.path))
    found = [child for child in children if params.keyword.casefold() in child["content"].casefold()]
    page = params.page_of(found[params.offset :][: params.limit], len(found))
    return {**page, "total_pages": math.ceil(len(found) / params.limit)}


@route(f"PATCH {_CHILDREN}/{{child_chunk_id}}")
async def change_child(call: HttpCall, params: ChangeChildParams) -> ChildReplyShape:
    """Change a child. Its segment's text stays."""
    segment = await call.server.library.segments.set_child(
        *params.path, params.child_chunk_id, params.content
    )
    return {"data": next(child for child in shapes.children(segment) if child["id"] == params.child_chunk_id)}


@route(f"DELETE {_CHILDREN}/{{child_chunk_id}}", status=204)
async def delete_child(call: HttpCall, params: ChildParams) -> None:
    """Delete a child. The others keep their ids and positions."""
    await call.server.library.segments.set_child(*params.path, params.child_chunk_id, "")


async def _form(call: HttpCall, params: DocumentParams) -> Form:
    return (await call.server.library.documents.get(params.dataset_id, params.document_id)).form
