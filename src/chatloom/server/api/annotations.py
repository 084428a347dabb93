"""Questions with a prepared answer, and whether the app replies from them."""

from collections.abc import Callable
from typing import Literal, TypeVar

from pydantic import Field
from sqlalchemy import Connection

from chatloom.errors import NotFoundError
from chatloom.server.dify.shapes import derived_id
from chatloom.server.features.annotation_replies import MAX_QUESTION
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.routing import Id, Paged, Params, Router
from chatloom.store.features import annotations
from chatloom.store.features.annotations import Annotation
from chatloom.values import Json

T = TypeVar("T")

route = Router("Annotations", app_key)


class AnnotationsQuery(Paged):
    keyword: str = ""


class NewAnnotation(Params):
    question: str = Field(min_length=1, max_length=MAX_QUESTION)
    answer: str = Field(min_length=1, max_length=50_000)


class OneAnnotation(Params):
    annotation_id: Id


class ChangedAnnotation(NewAnnotation, OneAnnotation):
    pass


class Switching(Params):
    action: Literal["enable", "disable"]
    score_threshold: float = Field(0.9, ge=0, le=1)


class Job(Params):
    action: Literal["enable", "disable"]
    job_id: Id


@route("GET /v1/apps/annotations")
async def list_annotations(call: AppCall, params: AnnotationsQuery) -> Json:
    """The app's annotations, newest first."""
    found, total = await call.server.database.read(
        lambda c: annotations.list_annotations(c, call.app.name, params.keyword, params.offset, params.limit)
    )
    return params.of([_annotation(annotation) for annotation in found], total)


@route("POST /v1/apps/annotations", status=201)
async def add_annotation(call: AppCall, params: NewAnnotation) -> Json:
    """Add a question and its answer."""
    said = (params.question, params.answer)
    return _annotation(await _change(call, lambda c: annotations.add_annotation(c, call.app.name, *said)))


@route("PUT /v1/apps/annotations/{annotation_id}")
async def change_annotation(call: AppCall, params: ChangedAnnotation) -> Json:
    """Replace an annotation's question and answer."""
    change = (call.app.name, params.annotation_id, params.question, params.answer)
    return _annotation(await _change(call, lambda c: annotations.change_annotation(c, *change)))


@route("DELETE /v1/apps/annotations/{annotation_id}", status=204)
async def delete_annotation(call: AppCall, params: OneAnnotation) -> None:
    """Delete an annotation."""
    await _change(call, lambda c: annotations.delete_annotation(c, call.app.name, params.annotation_id))


@route("POST /v1/apps/annotation-reply/{action}")
async def switch_replies(call: AppCall, params: Switching) -> Json:
    """Turn replying from annotations on or off. The job is complete when this returns."""
    setting = (call.app.name, params.action == "enable", params.score_threshold)
    await call.server.database.write(lambda c: annotations.revise(c, *setting, keep_setting=False))
    await call.server.annotations.refresh()
    return _job(call, params.action)


@route("GET /v1/apps/annotation-reply/{action}/status/{job_id}")
async def get_job(call: AppCall, params: Job) -> Json:
    """For clients that wait for the job."""
    if params.job_id != (job := _job(call, params.action))["job_id"]:
        raise NotFoundError(f"This app has no job {params.job_id}.")
    return job


async def _change(call: AppCall, work: Callable[[Connection], T]) -> T:
    exported = call.features.annotation_reply

    def revising(connection: Connection) -> T:
        annotations.revise(
            connection, call.app.name, exported.enabled, exported.score_threshold, keep_setting=True
        )
        return work(connection)

    changed = await call.server.database.write(revising)
    await call.server.annotations.refresh()
    return changed


def _annotation(annotation: Annotation) -> Json:
    said = {"question": annotation.question, "answer": annotation.answer}
    return {
        "id": annotation.id,
        **said,
        "hit_count": annotation.hit_count,
        "created_at": int(annotation.created_at),
    }


def _job(call: AppCall, action: str) -> Json:
    return {
        "job_id": derived_id("annotation job", call.app.name, action),
        "job_status": "completed",
        "error_msg": "",
    }
