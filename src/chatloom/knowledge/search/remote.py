"""Knowledge that stays where it is: a Dify server's dataset, or an External Knowledge API service."""

import json
import uuid
from collections.abc import AsyncIterator
from itertools import count
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from chatloom.errors import NodeError
from chatloom.knowledge.records import (
    ChildHit,
    Form,
    Hit,
    RetrievalOptions,
    SegmentDraft,
    digest_of,
    is_local_segment,
    passage_text,
)
from chatloom.knowledge.search.filters import BUILT_IN, MetadataFilter
from chatloom.knowledge.settings import DifyDataset, ExternalService
from chatloom.outbound import Outbound, Timeouts
from chatloom.settings import describe, expand
from chatloom.values import clean, dumps, redact

_TIMEOUTS = Timeouts(read=60)
_PAGE = 100
_MAX_QUERY = 250  # Dify refuses a longer one


class _NoSuchMethod(NodeError):
    """The server answered 405."""


class _Reply(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


R = TypeVar("R", bound=_Reply)
Score = Annotated[float, Field(allow_inf_nan=False)]


class _RemotePage(_Reply, Generic[R]):
    data: list[R]
    has_more: bool = False


class _Records(_Reply, Generic[R]):
    records: list[R]


class Dataset(_Reply):
    id: str = ""
    name: str
    provider: str = "vendor"
    description: str = ""
    indexing_technique: str = ""
    retrieval_model_dict: dict[str, Any] = Field(default_factory=dict)


class RemoteDocument(_Reply):
    id: str
    name: str = ""
    data_source_type: str = "upload_file"
    doc_form: Form = "text_model"
    doc_metadata: dict[str, Any] | list[dict[str, Any]] = Field(default_factory=dict)
    indexing_status: str = "completed"
    enabled: bool = True
    archived: bool = False

    @property
    def metadata(self) -> dict[str, Any]:
        found = self.doc_metadata
        return found if isinstance(found, dict) else {str(f.get("name")): f.get("value") for f in found}


class _ChildChunk(_Reply):
    id: str = ""
    content: str
    position: int = 0
    score: Score = 0


class _Segment(_Reply):
    id: str
    position: int = 0
    content: str
    answer: str = ""
    keywords: list[str] = Field(default_factory=list)
    child_chunks: list[_ChildChunk] = Field(default_factory=list)
    enabled: bool = True


class _FoundSegment(_Segment):
    document: RemoteDocument


class _DifyRecord(_Reply):
    segment: _FoundSegment
    score: Score = 0
    child_chunks: list[_ChildChunk] = Field(default_factory=list)


class _ExternalRecord(_Reply):
    content: str = ""
    title: str = ""
    score: Score = 0
    metadata: dict[str, Any] = Field(default_factory=dict)


class DifySource:
    def __init__(self, binding: DifyDataset, dataset_id: str, outbound: Outbound) -> None:
        self.id = binding.dataset or dataset_id
        self._binding = binding
        self._outbound = outbound
        self._path = f"/{quote(self.id, safe='')}"
        self._source_name = f"The Dify dataset {self.id}"
        self._dataset: Dataset | None = None

    async def dataset(self) -> Dataset:
        if self._dataset is None:
            dataset = await self._look_up()
            if dataset.provider == "external":
                raise NodeError(
                    f"{self._source_name} only points to an external knowledge base. Bind that service "
                    "itself, with `external` under [datasets] in chatloom.toml."
                )
            self._dataset = dataset
        return self._dataset

    async def describe(self) -> tuple[str, str]:
        dataset = await self.dataset()
        return dataset.name, self._binding.description or dataset.description

    async def retrieve(self, query: str, options: RetrievalOptions) -> list[Hit]:
        """Searched in the way that the dataset is set up there, as Dify's own node does."""
        dataset = await self.dataset()
        model = {
            "search_method": "semantic_search",
            "reranking_enable": False,
            "score_threshold_enabled": False,
        }
        if dataset.indexing_technique == "economy":  # it has no vectors, whatever its settings say
            model["search_method"] = "keyword_search"
        else:
            model |= _without_nulls(dataset.retrieval_model_dict)
        model |= {"top_k": options.top_k, "metadata_filtering_conditions": _conditions(options)}
        body = {"query": query[:_MAX_QUERY], "retrieval_model": model}
        reply = await self._call(f"{self._path}/retrieve", _Records[_DifyRecord], body)
        hits = [self._hit(dataset, record) for record in reply.records]
        return [hit for hit in hits if not options.filter or _may_pass(hit, options.filter)]

    async def documents(self) -> list[RemoteDocument]:
        return [
            document async for document in self._pages(f"{self._path}/documents", _RemotePage[RemoteDocument])
        ]

    async def drafts(self, document: RemoteDocument) -> list[SegmentDraft]:
        path = f"{self._path}/documents/{quote(document.id, safe='')}/segments"
        found = [segment async for segment in self._pages(path, _RemotePage[_Segment])]
        is_live = document.enabled and not document.archived
        return [
            SegmentDraft(
                s.content, s.answer, s.keywords, [c.content for c in s.child_chunks], s.enabled and is_live
            )
            for s in sorted(found, key=lambda segment: segment.position)
        ]

    async def _look_up(self) -> Dataset:
        try:
            return await self._call(self._path, Dataset)
        except _NoSuchMethod:  # an older Dify describes datasets only in their list
            listed = [dataset async for dataset in self._pages("", _RemotePage[Dataset])]
        for dataset in listed:
            if dataset.id == self.id:
                return dataset
        raise NodeError(f"{self._source_name} is not among those that its key can see. Check its id.")

    def _hit(self, dataset: Dataset, record: _DifyRecord) -> Hit:
        segment, document = record.segment, record.segment.document
        return Hit(
            content=passage_text(segment.content, segment.answer),
            title=document.name,
            score=record.score,
            dataset_id=self.id,
            dataset_name=dataset.name,
            document_id=document.id,
            # Another chatloom's ids look like our own, and would be taken for deleted segments.
            segment_id=_id_for(segment.id) if is_local_segment(segment.id) else segment.id,
            segment_position=segment.position,
            segment_hash=digest_of(segment.content, segment.answer),
            data_source_type=document.data_source_type,
            doc_metadata=document.metadata,
            child_chunks=[ChildHit(c.id, c.content, c.position, c.score) for c in record.child_chunks],
        )

    async def _pages(self, path: str, kind: type[_RemotePage[R]]) -> AsyncIterator[R]:
        previous = None
        for number in count(1):
            page = await self._call(f"{path}?page={number}&limit={_PAGE}", kind)
            if page.data == previous:
                raise NodeError(f"{self._source_name} sent the same page twice.")
            for item in page.data:
                yield item
            if not (page.has_more and page.data):
                return
            previous = page.data

    async def _call(self, path: str, kind: type[R], body: Any = None) -> R:
        root = expand(self._binding.dify).rstrip("/").removesuffix("/v1")
        url = f"{root}/v1/datasets{path}"
        return await _call(self._outbound, self._source_name, url, self._binding.key, body, kind)


class ExternalSource:
    def __init__(self, binding: ExternalService, dataset_id: str, outbound: Outbound) -> None:
        self._binding = binding
        self._dataset_id = dataset_id
        self._outbound = outbound

    async def describe(self) -> tuple[str, str]:
        return self._binding.knowledge_id, self._binding.description

    async def retrieve(self, query: str, options: RetrievalOptions) -> list[Hit]:
        name = self._binding.knowledge_id
        url = expand(self._binding.external).rstrip("/").removesuffix("/retrieval") + "/retrieval"
        body = {
            "knowledge_id": name,
            "query": query,
            "retrieval_setting": {"top_k": options.top_k, "score_threshold": 0.0},
            "metadata_condition": _conditions(options),
        }
        source_name = f"The external knowledge base {name}"
        reply = await _call(
            self._outbound, source_name, url, self._binding.key, body, _Records[_ExternalRecord]
        )
        return [
            Hit(
                content=record.content,
                title=record.title or name,
                score=record.score,
                dataset_id=self._dataset_id,
                dataset_name=name,
                document_id=str(record.metadata.get("document_id") or _id_for(name, record.title)),
                segment_id=_id_for(name, record.title, record.content),
                segment_hash=digest_of(record.content, ""),
                data_source_type="external",
                doc_metadata=record.metadata,
            )
            for record in reply.records
            if record.content
        ]


async def _call(outbound: Outbound, source_name: str, url: str, key: str, body: Any, kind: type[R]) -> R:
    key = expand(key)
    response = await outbound.request(
        "GET" if body is None else "POST",
        url,
        headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {}),
        body=None if body is None else dumps(body),
        timeouts=_TIMEOUTS,
        trusted=True,
    )
    try:
        data = clean(json.loads(response.body))
    except (ValueError, RecursionError):
        data = None
    if response.status != 200:
        message = isinstance(data, dict) and (data.get("message") or data.get("error_msg"))
        reason = f": {redact(str(message), [key])[:300].rstrip('.')}" if message else ""
        failure = _NoSuchMethod if response.status == 405 else NodeError
        raise failure(f"{source_name} answered {response.status}{reason}.{_remedy(response.status, reason)}")
    if data is None:
        raise NodeError(f"{source_name} did not answer with JSON. Check that its address is that of the API.")
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise NodeError(f"{source_name} sent an unexpected reply: {describe(error)[:300]}.") from None


def _remedy(status: int, reason: str) -> str:
    if status == 429 or "rate limit" in reason:  # Dify's cloud says so with a 403
        return " Try again in a minute."
    if status in (401, 403):
        return " Check its key."
    return "" if status == 400 or status >= 500 else " Check its address and id."


def _without_nulls(settings: dict[str, Any]) -> dict[str, Any]:
    """Dify describes an unset section as one full of nulls, and refuses that in a request."""
    inner = {
        name: _without_nulls(value) if isinstance(value, dict) else value for name, value in settings.items()
    }
    return {name: value for name, value in inner.items() if value not in (None, {})}


def _may_pass(hit: Hit, wanted: MetadataFilter) -> bool:
    """Some versions of Dify ignore a request's filter, so it is applied again to what they send."""
    metadata = {"document_name": hit.title, **hit.doc_metadata}
    # Another chatloom filters by a document's dates without sending them.
    unknown = BUILT_IN.keys() - metadata.keys()
    results = [condition.name in unknown or condition.holds(metadata) for condition in wanted.complete]
    return any(results) if results and wanted.logical_operator == "or" else all(results)


def _conditions(options: RetrievalOptions) -> dict[str, Any] | None:
    if not (options.filter and options.filter.complete):
        return None
    return {
        "logical_operator": options.filter.logical_operator or "and",
        "conditions": [condition.model_dump() for condition in options.filter.complete],
    }


def _id_for(*parts: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "\0".join(parts)))
