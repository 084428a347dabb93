"""Questions with a prepared answer, and whether the app replies from them."""

from collections.abc import Callable
from typing import Literal, TypeVar

from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from chatloom.errors import NotFoundError
from chatloom.server.dify.shapes import derived_id
from chatloom.server.features.annotation_replies import MAX_QUESTION
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.routing import Id, PageParams, PageShape, Params, Router
from chatloom.store.features import annotations
from chatloom.store.features.annotations import Annotation

T = TypeVar("T")

route = Router("Annotations", app_key)


class ListAnnotationsParams(PageParams):
    keyword: str = ""


class AddAnnotationParams(Params):
    question: str = Field(min_length=1, max_length=MAX_QUESTION)
    answer: str = Field(min_length=1, max_length=50_000)


class AnnotationParams(Params):
    annotation_id: Id


class ChangeAnnotationParams(AddAnnotationParams, AnnotationParams):
    pass


class SwitchRepliesParams(Params):
    action: Literal["enable", "disable"]
    score_threshold: float = Field(0.9, ge=0, le=1)


class JobParams(Params):
    action: Literal["enable", "disable"]
    job_id: Id


class AnnotationShape(TypedDict):
    id: str
    question: str
    answer: str
    hit_count: int
    created_at: int


class JobShape(TypedDict):
    job_id: str
    job_status: Literal["completed"]
    error_msg: str


@route("GET /v1/apps/annotations")
async def list_annotations(call: AppCall, params: ListAnnotationsParams) -> PageShape[AnnotationShape]:
    """The app's annotations, newest first."""
    found, total = await call.server.database.read(
        lambda c: annotations.list_annotations(c, call.app.name, params.keyword, params.offset, params.limit)
    )
    return params.page_of([_annotation(annotation) for annotation in found], total)


@route("POST /v1/apps/annotations", status=201)
async def add_annotation(call: AppCall, params: AddAnnotationParams) -> AnnotationShape:
    """Add a question and its answer."""
    texts = (params.question, params.answer)
    return _annotation(await _change(call, lambda c: annotations.add_annotation(c, call.app.name, *texts)))


@route("PUT /v1/apps/annotations/{annotation_id}")
async def change_annotation(call: AppCall, params: ChangeAnnotationParams) -> AnnotationShape:
    """Replace an annotation's question and answer."""
    change = (call.app.name, params.annotation_id, params.question, params.answer)
    return _annotation(await _change(call, lambda c: annotations.change_annotation(c, *change)))


@route("DELETE /v1/apps/annotations/{annotation_id}", status=204)
async def delete_annotation(call: AppCall, params: AnnotationParams) -> None:
    """Delete an annotation."""
    await _change(call, lambda c: annotations.delete_annotation(c, call.app.name, params.annotation_id))


@route("POST /v1/apps/annotation-reply/{action}")
async def switch_replies(call: AppCall, params: SwitchRepliesParams) -> JobShape:
    """Turn replying from annotations on or off. The job is complete when this returns."""
    setting = (call.app.name, params.action == "enable", params.score_threshold)
    await call.server.database.write(lambda c: annotations.bump_revision(c, *setting, keep_setting=False))
    await call.server.annotations.refresh()
    return _job(call, params.action)


@route("GET /v1/apps/annotation-reply/{action}/status/{job_id}")
async def get_job(call: AppCall, params: JobParams) -> JobShape:
    """The status of the job that switched replies. It is always complete."""
    if params.job_id != (job := _job(call, params.action))["job_id"]:
        raise NotFoundError(f"This app has no job {params.job_id}.")
    return job


async def _change(call: AppCall, work: Callable[[Connection], T]) -> T:
    """Runs `work` and bumps the revision in one transaction, so that every process reloads its cache."""
    exported = call.features.annotation_reply

    def write(connection: Connection) -> T:
        annotations.bump_revision(
            connection, call.app.name, exported.enabled, exported.score_threshold, keep_setting=True
        )
        return work(connection)

    changed = await call.server.database.write(write)
    await call.server.annotations.refresh()
    return changed


def _annotation(annotation: Annotation) -> AnnotationShape:
    return {
        "id": annotation.id,
        "question": annotation.question,
        "answer": annotation.answer,
        "hit_count": annotation.hit_count,
        "created_at": int(annotation.created_at),
    }


def _job(call: AppCall, action: str) -> JobShape:
    return {
        "job_id": derived_id("annotation job", call.app.name, action),
        "job_status": "completed",
        "error_msg": "",
    }
