"""A document's segments, and their children."""

import math

from pydantic import Field

from chatloom.knowledge.records import SegmentDraft
from chatloom.server.api.documents import OneDocument
from chatloom.server.dify import knowledge_shapes as shapes
from chatloom.server.http.access import HttpCall, dataset_key
from chatloom.server.http.routing import Id, Paged, Params, Router
from chatloom.values import Json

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


class NewSegments(OneDocument):
    segments: list[NewSegment] = Field(min_length=1, max_length=10_000)


class SegmentsQuery(OneDocument, Paged):
    keyword: str = ""


class OneSegment(OneDocument):
    segment_id: Id

    @property
    def path(self) -> tuple[str, str, str]:
        return self.dataset_id, self.document_id, self.segment_id


class ChangedSegment(OneSegment):
    segment: SegmentChange


class ChildrenQuery(OneSegment, Paged):
    keyword: str = ""


class NewChild(OneSegment):
    content: str = Field(pattern=r"\S")


class OneChild(OneSegment):
    child_chunk_id: Id


class ChangedChild(OneChild, NewChild):
    pass


@route(f"POST {_SEGMENTS}")
async def add_segments(call: HttpCall, params: NewSegments) -> Json:
    """Append segments to a document."""
    drafts = [SegmentDraft(new.content, new.answer, new.keywords) for new in params.segments]
    added = await call.server.library.segments.create(params.dataset_id, params.document_id, drafts)
    return {"data": [shapes.segment(segment) for segment in added]} | await _form(call, params)


@route(f"GET {_SEGMENTS}")
async def list_segments(call: HttpCall, params: SegmentsQuery) -> Json:
    """A document's segments, in its order."""
    page = await call.server.library.segments.page(
        params.dataset_id, params.document_id, params.page, params.limit, keyword=params.keyword
    )
    return shapes.page_of(page, shapes.segment) | await _form(call, params)


@route(f"GET {_SEGMENTS}/{{segment_id}}")
async def get_segment(call: HttpCall, params: OneSegment) -> Json:
    """A segment."""
    segment = await call.server.library.segments.get(*params.path)
    return {"data": shapes.segment(segment)} | await _form(call, params)


@route(f"POST {_SEGMENTS}/{{segment_id}}")
async def change_segment(call: HttpCall, params: ChangedSegment) -> Json:
    """Change a segment, or take it out of search."""
    changes = params.segment.model_dump()
    children = () if changes.pop("regenerate_child_chunks") else None
    segment = await call.server.library.segments.update(*params.path, children=children, **changes)
    return {"data": shapes.segment(segment)} | await _form(call, params)


@route(f"DELETE {_SEGMENTS}/{{segment_id}}", status=204)
async def delete_segment(call: HttpCall, params: OneSegment) -> None:
    """Delete a segment."""
    await call.server.library.segments.delete(*params.path)


@route(f"POST {_CHILDREN}")
async def add_child(call: HttpCall, params: NewChild) -> Json:
    """Append a child: one more piece by which its segment is found."""
    segment = await call.server.library.segments.set_child(*params.path, None, params.content)
    return {"data": shapes.children(segment)[-1]}


@route(f"GET {_CHILDREN}")
async def list_children(call: HttpCall, params: ChildrenQuery) -> Json:
    """A segment's children, in order."""
    children = shapes.children(await call.server.library.segments.get(*params.path))
    found = [child for child in children if params.keyword.casefold() in child["content"].casefold()]
    pages = {"total_pages": math.ceil(len(found) / params.limit)}
    return params.of(found[params.offset :][: params.limit], len(found)) | pages


@route(f"PATCH {_CHILDREN}/{{child_chunk_id}}")
async def change_child(call: HttpCall, params: ChangedChild) -> Json:
    """Change a child. Its segment's text stays."""
    segment = await call.server.library.segments.set_child(
        *params.path, params.child_chunk_id, params.content
    )
    return {"data": next(child for child in shapes.children(segment) if child["id"] == params.child_chunk_id)}


@route(f"DELETE {_CHILDREN}/{{child_chunk_id}}", status=204)
async def delete_child(call: HttpCall, params: OneChild) -> None:
    """Delete a child. The others keep their ids and positions."""
    await call.server.library.segments.set_child(*params.path, params.child_chunk_id, "")


async def _form(call: HttpCall, params: OneDocument) -> Json:
    return {"doc_form": (await call.server.library.documents.get(params.dataset_id, params.document_id)).form}
