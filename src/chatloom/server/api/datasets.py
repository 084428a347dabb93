"""Knowledge bases, as Dify's datasets."""

from typing import Any, Literal

from pydantic import Field, field_validator
from typing_extensions import TypedDict

from chatloom.knowledge.records import RetrievalOptions, Weights
from chatloom.knowledge.search.filters import MetadataFilter
from chatloom.server.dify import knowledge_shapes as shapes
from chatloom.server.http.access import HttpCall, dataset_key
from chatloom.server.http.routing import Id, ListShape, PageParams, PageShape, Params, Router
from chatloom.values import Json, clean_text

MAX_TAGS = 1000
_WEIGHTS = dict.fromkeys(("keyword_search", "full_text_search"), Weights(0, 1)) | {
    "semantic_search": Weights(1, 0)
}

route = Router("Knowledge", dataset_key)


class VectorSetting(Params):
    vector_weight: float = Field(0.5, ge=0, le=1)


class WeightSetting(Params):
    vector_setting: VectorSetting = VectorSetting()


class RetrievalModel(Params):
    search_method: Literal["keyword_search", "semantic_search", "full_text_search", "hybrid_search"] = (
        "hybrid_search"
    )
    top_k: int = Field(4, ge=1, le=100)
    score_threshold_enabled: bool = False
    score_threshold: float = Field(0, ge=0, le=1)
    weights: WeightSetting = WeightSetting()
    metadata_filtering_conditions: MetadataFilter | None = None

    @field_validator("weights", mode="before")
    @classmethod
    def _bare_weight(cls, given: Any) -> Any:
        """Dify's documentation gives the weight of vectors as one number."""
        return {"vector_setting": {"vector_weight": given}} if isinstance(given, int | float) else given

    def options(self) -> RetrievalOptions:
        vector = self.weights.vector_setting.vector_weight
        return RetrievalOptions(
            self.top_k,
            self.score_threshold if self.score_threshold_enabled else None,
            _WEIGHTS.get(self.search_method, Weights(vector, 1 - vector)),
            filter=self.metadata_filtering_conditions,
        )


class ListDatasetsParams(PageParams):
    keyword: str = ""


class DatasetParams(Params):
    dataset_id: Id


class _DatasetSettings(Params):
    description: str | None = Field(None, max_length=10_000)
    indexing_technique: Literal["high_quality", "economy"] | None = None
    permission: Literal["only_me", "all_team_members", "partial_members"] | None = None
    retrieval_model: RetrievalModel | None = None

    def extra(self) -> Json:
        """The settings that the library stores for us without reading them."""
        return self.model_dump(
            include={"indexing_technique", "permission", "retrieval_model"}, exclude_none=True
        )


class CreateDatasetParams(_DatasetSettings):
    name: str
    provider: Literal["vendor"] = "vendor"


class ChangeDatasetParams(DatasetParams, _DatasetSettings):
    name: str | None = None


class SearchDatasetParams(DatasetParams):
    query: str = Field(min_length=1)
    retrieval_model: RetrievalModel | None = None


class ListModelsParams(Params):
    model_type: str


class QueryShape(TypedDict):
    content: str


class SearchShape(TypedDict):
    query: QueryShape
    records: list[shapes.HitShape]


@route("GET /v1/workspaces/current/models/model-types/{model_type}")
async def list_models(call: HttpCall, params: ListModelsParams) -> ListShape[shapes.ProviderShape]:
    """For `text-embedding`, the config's embedder. Scripts call this before they create a base."""
    embedder = call.server.apps.defaults.retrieval.embedder
    return {"data": [shapes.provider(embedder)] if embedder and params.model_type == "text-embedding" else []}


@route("POST /v1/datasets")
async def create_dataset(call: HttpCall, params: CreateDatasetParams) -> shapes.DatasetShape:
    """Make an empty base. Unless it is `economy`, the config's embedder gives it vectors."""
    embedder = (
        None if params.indexing_technique == "economy" else call.server.apps.defaults.retrieval.embedder
    )
    base = await call.server.library.bases.create(
        params.name, description=params.description or "", embedder=embedder, extra=params.extra()
    )
    return shapes.dataset(base)


@route("GET /v1/datasets")
async def list_datasets(call: HttpCall, params: ListDatasetsParams) -> PageShape[shapes.DatasetShape]:
    """The bases, newest first. `tag_ids`, which may be repeated, keeps those with any of these tags."""
    tag_ids = [clean_text(tag) for tag in call.request.query_params.getlist("tag_ids")[:MAX_TAGS] if tag]
    page = await call.server.library.bases.page(params.page, params.limit, params.keyword, tag_ids)
    return params.page_of([shapes.dataset(base) for base in page.items], page.total)


@route("GET /v1/datasets/{dataset_id}")
async def get_dataset(call: HttpCall, params: DatasetParams) -> shapes.DatasetShape:
    """A base. Every route accepts its name in place of its id."""
    return shapes.dataset(await call.server.library.bases.get(params.dataset_id))


@route("PATCH /v1/datasets/{dataset_id}")
async def change_dataset(call: HttpCall, params: ChangeDatasetParams) -> shapes.DatasetShape:
    """Change a base's name, description or retrieval settings."""
    base = await call.server.library.bases.update(
        params.dataset_id, name=params.name, description=params.description, extra=params.extra()
    )
    return shapes.dataset(base)


@route("DELETE /v1/datasets/{dataset_id}", status=204)
async def delete_dataset(call: HttpCall, params: DatasetParams) -> None:
    """Delete a base with its documents."""
    await call.server.library.remove(params.dataset_id)


@route("POST /v1/datasets/{dataset_id}/hit-testing")
@route("POST /v1/datasets/{dataset_id}/retrieve")
async def search_dataset(call: HttpCall, params: SearchDatasetParams) -> SearchShape:
    """The segments that best match a query."""
    library = call.server.library
    base = await library.bases.get(params.dataset_id)
    settings = params.retrieval_model or RetrievalModel.model_validate(base.extra.get("retrieval_model", {}))
    hits = await library.search(base.id, params.query, settings.options())
    return {"query": {"content": params.query}, "records": [shapes.search_hit(hit) for hit in hits]}
