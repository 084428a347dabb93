"""The agent node. Dify leaves its loop to a plugin; chatloom runs the nearest strategy of its own."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pydantic import AliasChoices, Field, TypeAdapter, field_validator, model_validator

from chatloom.agents.interview import Question, interview
from chatloom.agents.loop import Agent
from chatloom.agents.steps import OfferedTool, Round
from chatloom.dsl.references import NOTHING, QUERY, Selector, Text
from chatloom.dsl.section import Section
from chatloom.dsl.types import to_number
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import NodeError
from chatloom.models.base import ToolsRefused, Usage
from chatloom.nodes.agent_tools import ToolEntry, search_offers, tool_offers
from chatloom.nodes.knowledge_retrieval import Multiple, binding_step
from chatloom.nodes.registry import Context, Site, Unsupported, node
from chatloom.nodes.tool_use import Argument
from chatloom.prompts.prompt import ContextConfig, MemoryConfig, ModelConfig, VisionConfig, VisionFiles
from chatloom.services import Services
from chatloom.turn import TurnEvidence
from chatloom.values import File, as_text

MAX_ROUNDS = 100
_DEFAULT_ROUNDS = 3
_SERVERS = AliasChoices("mcp_server", "mcp_servers", "mcp_servers_config")
_QUESTIONS = AliasChoices("information_schema", "task_schema")
_KEPT_WRAPPED = (*_SERVERS.choices, "maximum_iterations")


class Parameters(Section, extra="allow"):
    model: ModelConfig
    instruction: Text = Text()
    query: Text = Text((QUERY,))
    tools: list[ToolEntry] = []
    maximum_iterations: Argument = Argument()
    context: Selector = NOTHING
    files: Selector = NOTHING
    servers: Argument = Field(Argument(), validation_alias=_SERVERS)
    questions: str = Field("", validation_alias=_QUESTIONS)
    storage_key: Text = Text()

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, parameters: Any) -> Any:
        def value_of(name: str, entry: Any) -> Any:
            if name in _KEPT_WRAPPED or not isinstance(entry, dict):
                return entry
            value = entry.get("value")
            if entry.get("type") == "variable" and value and name in ("instruction", "query"):
                return Text.of([Selector.parse(value)])
            if isinstance(value, str) and name in ("context", "files"):
                return next(iter(Text.parse(value).selectors), None)
            return value

        if not isinstance(parameters, dict):
            return parameters
        values = {name: value_of(name, entry) for name, entry in parameters.items()}
        return {name: value for name, value in values.items() if value not in (None, "", [])}

    @field_validator("model", mode="before")
    @classmethod
    def _as_other_nodes_have_it(cls, model: Any) -> Any:
        return {"name": model.get("model"), **model, "mode": "chat"} if isinstance(model, dict) else model

    @field_validator("instruction", mode="before")
    @classmethod
    def _with_context(cls, source: Any) -> Text:
        return Text.parse(source, context=True)


class WholeApp(Section):
    """Ours: what an `agent-chat` app has, and Dify's node has not."""

    dataset_ids: list[str] = []
    retrieval: Multiple = Multiple()
    image_detail: str = "high"


class AgentConfig(Section):
    agent_strategy_name: str
    agent_strategy_provider_name: str = ""
    agent_parameters: Parameters
    memory: MemoryConfig | None = None
    whole_app: WholeApp | None = None

    @model_validator(mode="before")
    @classmethod
    def _known_strategy(cls, data: Any) -> Any:
        """Asked first, since another strategy's parameters may have any shape."""
        if isinstance(data, dict) and data.get("agent_node_kind") == "dify_agent":
            raise Unsupported(
                "it is an agent that works in Dify's own sandbox, which chatloom does not have. In Dify, "
                "replace it with an LLM node, or with an agent node that has a strategy: Function Calling "
                "or ReAct."
            )
        if isinstance(data, dict) and not _kind(name := str(data.get("agent_strategy_name") or "")):
            raise Unsupported(
                f"its strategy `{name}` is code in the plugin {data.get('agent_strategy_provider_name')}, "
                "which chatloom cannot run. Choose Function Calling or ReAct for the node in Dify."
            )
        return data


def _kind(strategy: str) -> str | None:
    """Plugins that add MCP to Dify's two strategies keep their names, with `mcp` or `sse` attached."""
    words = "".join(filter(str.isalpha, strategy.lower()))
    for extra in ("mcp", "sse", "agent"):
        words = words.replace(extra, "")
    return {"functioncalling": "calls", "functioncall": "calls", "react": "react", "tod": "questions"}.get(
        words
    )


@node("agent")
def agent(config: AgentConfig, site: Site) -> Step:
    if unknown := [name for name, value in (config.agent_parameters.model_extra or {}).items() if value]:
        site.advice.append(
            f"chatloom runs its own loop for this strategy, which ignores {', '.join(unknown)}."
        )
    return (_interviewer if _kind(config.agent_strategy_name) == "questions" else _tool_user)(config, site)


def _tool_user(config: AgentConfig, site: Site) -> Step:
    given, app = config.agent_parameters, config.whole_app or WholeApp()
    entries = [entry for entry in given.tools if entry.enabled]
    files = VisionFiles(variable_selector=given.files, detail=app.image_detail)
    prompt = site.new_prompt(
        given.model,
        config.memory,
        VisionConfig(enabled=bool(given.files), configs=files),
        ContextConfig(enabled=bool(given.context), variable_selector=given.context),
    )
    prompt.head, prompt.tail = (
        [prompt.draft("system", given.instruction)],
        [prompt.draft("user", given.query)],
    )
    prompt.has_tools = bool(entries or given.servers.value or app.dataset_ids)
    if given.context and not any(
        leaf.selector[:1] == given.context[:1] or leaf.in_context for leaf in prompt.leaves
    ):
        site.advice.append(
            "As in Dify, its context never reaches the model. Write {{#context#}} in the instruction."
        )

    def servers_step(services: Services) -> str | None:
        listing = given.servers.known_at_load(services.environment)
        return services.tools.mcp_setup_step(listing) if listing else None

    site.searches = bool(app.dataset_ids)
    site.needs += [*(entry.setup_step for entry in entries), servers_step]
    site.needs += [partial(binding_step, dataset_id, site.settings) for dataset_id in app.dataset_ids]

    async def run(ctx: Context) -> NodeResult:
        offers = await tool_offers(ctx, site, given.model, entries, given.servers.filled(ctx))
        offers += await search_offers(ctx, site, app.dataset_ids, app.retrieval.options())
        return await run_with_tools(ctx, offers)

    async def run_with_tools(ctx: Context, offers: Sequence[OfferedTool]) -> NodeResult:
        question = ctx.turn.query or ctx.fill(given.query, keep_missing=True)

        async def work(*, reacts: bool) -> Agent:
            worker = Agent(ctx, prompt, offers, question, reacts=reacts)
            if config.whole_app:
                worker.recall_results()
            await worker.run(_rounds(given.maximum_iterations.filled(ctx)))
            return worker

        try:
            worker = await work(reacts=_kind(config.agent_strategy_name) == "react")
        except ToolsRefused:
            ctx.record.calls = ctx.record.calls[:-1]
            worker = await work(reacts=True)
        seen = [step.observation for step in worker.transcript.steps]
        made = [file for observation in seen for file in observation.files]
        data = [item for observation in seen for item in observation.json]
        outputs = _outputs(ctx, worker.text, [*_logs(worker.transcript.rounds), *data], made)
        return NodeResult(outputs, changes=TurnEvidence(shown_files=made if config.whole_app else ()))

    site.run_with_tools = run_with_tools
    return Step(run)


def _interviewer(config: AgentConfig, site: Site) -> Step:
    given = config.agent_parameters
    if not site.export.is_chat:
        raise Unsupported("its strategy asks questions over several turns, and a workflow has only one.")
    try:
        questions = TypeAdapter(list[Question]).validate_python(json.loads(given.questions)["fields"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise NodeError(
            'its schema must be JSON: {"fields": [{"name": "...", "question": "..."}]}.'
        ) from None
    if given.storage_key and ("sys", "conversation_id") not in given.storage_key.selectors:
        site.advice.append("Its answers are kept for each conversation, whatever its storage key.")
    prompt = site.new_prompt(given.model, None, VisionConfig())
    prompt.head = [prompt.draft("user", given.query)]

    async def run(ctx: Context) -> NodeResult:
        text, answers, progress = await interview(ctx, prompt, questions)
        outputs = _outputs(ctx, text, [answers] if answers else [], [])
        return NodeResult(outputs, changes=TurnEvidence([progress]))

    return Step(run)


def _rounds(limit: Any) -> int:
    """A limit of one would leave no round for tools."""
    try:
        return min(max(int(to_number(as_text(limit) or str(_DEFAULT_ROUNDS))), 2), MAX_ROUNDS)
    except ValueError:
        raise NodeError("maximum_iterations must be a number.") from None


def _outputs(ctx: Context, text: str, data: list[Any], files: list[File]) -> dict[str, Any]:
    usage = (ctx.record.usage or Usage()).to_json()
    return {"text": text, "usage": usage, "files": files, "json": data or [{"data": []}]}


def _logs(rounds: Sequence[Round]) -> Iterator[dict[str, Any]]:
    """Each round that called tools, where apps look for it in Dify's logs."""
    for number, past in enumerate(rounds, 1):
        responses = [
            {
                "tool_call_id": step.call.id,
                "tool_call_name": step.call.name,
                "tool_call_input": json.loads(step.call.arguments),
                "tool_response": step.observation.text,
            }
            for step in past.steps
        ]
        output = {"llm_response": past.thought, "tool_responses": responses}
        yield {"label": f"ROUND {number}", "status": "success", "data": {"output": output}}
