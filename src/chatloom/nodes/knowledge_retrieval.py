"""The knowledge retrieval node: searches the bases that the config binds to its dataset ids."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, Literal, get_args

from pydantic import ValidationError, field_validator

from chatloom.config import NodeSettings
from chatloom.context.internal import rewrite_query
from chatloom.dsl.references import NOTHING, QUERY, Selector, Text
from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.knowledge.records import RetrievalOptions, Weights
from chatloom.knowledge.search.filters import MetadataCondition, MetadataFilter, Operator, OperatorName
from chatloom.models.json_reply import find_object
from chatloom.nodes.question_prompt import question_prompt
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.prompts.call import prepare
from chatloom.prompts.loading.prompt import ModelConfig
from chatloom.services import Services
from chatloom.values import as_text, dumps

_CHOOSE_BASE = (
    'Choose the knowledge base most likely to answer the text. Reply with JSON alone: {"number": 1}\n'
)
_CHOOSE_FILTER = (
    "List the conditions on documents' metadata that the text itself states, if any. Reply with JSON alone: "
    '{"conditions": [{"name": "...", "comparison_operator": "...", "value": "..."}]}\n'
    f"Operators: {dumps(get_args(OperatorName))}\nNames: "
)


class WeightSetting(Section):
    vector_weight: float = 0
    keyword_weight: float = 0


class Weighting(Section):
    vector_setting: WeightSetting = WeightSetting()
    keyword_setting: WeightSetting = WeightSetting()


class MultipleRetrieval(Section):
    top_k: int = 4
    score_threshold: float = 0
    score_threshold_enabled: bool = True
    reranking_enable: bool = False
    reranking_mode: str = "reranking_model"
    weights: Weighting | None = None

    def options(self, conditions: MetadataFilter | None = None) -> RetrievalOptions:
        weights = None
        if self.weights and self.reranking_mode == "weighted_score":
            weights = Weights(
                self.weights.vector_setting.vector_weight, self.weights.keyword_setting.keyword_weight
            )
        rerank = self.reranking_enable and self.reranking_mode == "reranking_model"
        threshold = self.score_threshold if self.score_threshold_enabled else 0
        return RetrievalOptions(max(self.top_k, 1), threshold or None, weights, rerank, conditions)


class SingleRetrieval(Section):
    model: ModelConfig = ModelConfig()


class FilterCondition(Section):
    name: str
    comparison_operator: Operator
    value: Any = None

    @field_validator("value")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        return Text.parse(value) if isinstance(value, str) else value

    def filled(self, ctx: Context) -> MetadataCondition:
        value = self.value
        if isinstance(value, Text):
            value = ctx.fill(value, keep_missing=True).strip() or None
        return MetadataCondition(name=self.name, comparison_operator=self.comparison_operator, value=value)


class Filtering(Section):
    logical_operator: Literal["and", "or"] = "and"
    conditions: list[FilterCondition] = []


class RetrievalConfig(Section):
    dataset_ids: list[str] = []
    query_variable_selector: Selector = NOTHING
    retrieval_mode: str = "multiple"
    multiple_retrieval_config: MultipleRetrieval = MultipleRetrieval()
    single_retrieval_config: SingleRetrieval = SingleRetrieval()
    metadata_filtering_mode: str = "disabled"
    metadata_filtering_conditions: Filtering = Filtering()
    metadata_model_config: ModelConfig = ModelConfig()


@node("knowledge-retrieval")
def knowledge_retrieval(config: RetrievalConfig, plan: NodePlan) -> Step:
    settings = plan.settings
    plan.origins.yields("retrieval", plan.spec.id, "result")
    plan.setup_checks += [
        partial(binding_setup_step, dataset_id, settings) for dataset_id in config.dataset_ids
    ]
    plan.searches = True
    if config.retrieval_mode == "single" and len(config.dataset_ids) > 1:
        plan.models.append(config.single_retrieval_config.model)
    if config.metadata_filtering_mode == "automatic":
        plan.models.append(config.metadata_model_config)

    async def ask(ctx: Context, model: ModelConfig, task: str) -> dict[str, Any]:
        # The plan is copied, since a running node must not change its app.
        prompt = question_prompt(replace(plan), model, Text((task,)), config.query_variable_selector)
        return find_object((await (await prepare(ctx, prompt)).send(ctx)).text) or {}

    async def chosen_bases(ctx: Context) -> Sequence[str]:
        """In single mode a model picks one. If it picks none, all are searched."""
        if config.retrieval_mode != "single" or len(config.dataset_ids) < 2:
            return config.dataset_ids
        bases = await ctx.turn.services.retriever.describe(config.dataset_ids, settings.knowledge)
        numbered = {str(number): base for number, base in enumerate(bases, 1)}
        listing = "\n".join(f"{number}. {base.name}: {base.description}" for number, base in numbered.items())
        answer = (
            await ask(ctx, config.single_retrieval_config.model, _CHOOSE_BASE + listing) if bases[1:] else {}
        )
        base = numbered.get(as_text(answer.get("number")))
        return [base.id] if base else config.dataset_ids

    async def metadata_filter(ctx: Context) -> MetadataFilter | None:
        filtering = config.metadata_filtering_conditions
        if config.metadata_filtering_mode == "manual":
            conditions = [condition.filled(ctx) for condition in filtering.conditions]
        elif config.metadata_filtering_mode == "automatic":
            names = await ctx.turn.services.retriever.metadata_names(config.dataset_ids, settings.knowledge)
            answer = (
                await ask(ctx, config.metadata_model_config, _CHOOSE_FILTER + dumps(names)) if names else {}
            )
            conditions = [condition for condition in _conditions_in(answer) if condition.name in names]
        else:
            return None
        return MetadataFilter(logical_operator=filtering.logical_operator, conditions=conditions)

    def rewrites(services: Services) -> bool:
        """`auto` rewrites the user's query. A query that the flow built is rewritten only on request."""
        if "rewrite_query" in settings.model_fields_set:
            return settings.rewrite_query
        budgets = [services.budget(settings), *(node.budget for node in services.settings.nodes.values())]
        return "auto" in budgets and config.query_variable_selector == QUERY and not settings.faithful

    async def run(ctx: Context) -> NodeResult:
        query = original = as_text(ctx.need(config.query_variable_selector))
        ctx.set_provenance(search_query=query)
        if rewrites(ctx.turn.services) and ctx.turn.conversation:
            query = await ctx.turn.compute(partial(rewrite_query, query))
        ctx.record.inputs["query"] = query
        options = config.multiple_retrieval_config.options(await metadata_filter(ctx))
        search = partial(ctx.turn.services.retriever.retrieve, await chosen_bases(ctx))
        hits = await search(query, options, settings.knowledge)
        if query != original:
            # The rewrite is a guess. If the subject has changed, the user's own words find it.
            found = {hit.wording for hit in hits}
            best = (await search(original, options, settings.knowledge))[: ceil(options.top_k / 4)]
            hits += [hit for hit in best if hit.wording not in found]
        if hits.notes:
            ctx.record.details["notes"] = hits.notes
        return NodeResult({"result": [hit.to_json(position) for position, hit in enumerate(hits, 1)]})

    return Step(run)


def binding_setup_step(dataset_id: str, settings: NodeSettings, services: Services) -> str | None:
    return services.retriever.setup_step(dataset_id, settings.knowledge)


def _conditions_in(answer: dict[str, Any]) -> list[MetadataCondition]:
    try:
        return MetadataFilter.model_validate({"conditions": answer.get("conditions")}).complete
    except ValidationError:
        return []
