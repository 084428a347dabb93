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
from chatloom.nodes.knowledge_retrieval import MultipleRetrieval, binding_setup_step
from chatloom.nodes.registry import Context, NodePlan, Unsupported, node
from chatloom.nodes.tool_use import Argument
from chatloom.prompts.loading.prompt import (
    ContextConfig,
    MemoryConfig,
    ModelConfig,
    VisionConfig,
    VisionFiles,
)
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
    def _normalise_model(cls, model: Any) -> Any:
        return {"name": model.get("model"), **model, "mode": "chat"} if isinstance(model, dict) else model

    @field_validator("instruction", mode="before")
    @classmethod
    def _with_context(cls, source: Any) -> Text:
        return Text.parse(source, context=True)


class WholeApp(Section):
    """Not in Dify's node: the settings of an `agent-chat` app that was converted to one agent node."""

    dataset_ids: list[str] = []
    retrieval: MultipleRetrieval = MultipleRetrieval()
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
        """Checked first, since an unknown strategy's parameters may have any shape."""
        if isinstance(data, dict) and data.get("agent_node_kind") == "dify_agent":
            raise Unsupported(
                "it is an agent that works in Dify's own sandbox, which chatloom does not have. In Dify, "
                "replace it with an LLM node, or with an agent node that has a strategy: Function Calling "
                "or ReAct."
            )
        if isinstance(data, dict) and not _strategy_kind(name := str(data.get("agent_strategy_name") or "")):
            raise Unsupported(
                f"its strategy `{name}` is code in the plugin {data.get('agent_strategy_provider_name')}, "
                "which chatloom cannot run. Choose Function Calling or ReAct for the node in Dify."
            )
        return data


def _strategy_kind(strategy: str) -> str | None:
    """Plugins that add MCP to Dify's two strategies keep their names, with `mcp` or `sse` attached."""
    words = "".join(filter(str.isalpha, strategy.lower()))
    for extra in ("mcp", "sse", "agent"):
        words = words.replace(extra, "")
    return {"functioncalling": "calls", "functioncall": "calls", "react": "react", "tod": "questions"}.get(
        words
    )


@node("agent")
def agent(config: AgentConfig, plan: NodePlan) -> Step:
    if unknown := [name for name, value in (config.agent_parameters.model_extra or {}).items() if value]:
        plan.advice.append(
            f"chatloom runs its own loop for this strategy, which ignores {', '.join(unknown)}."
        )
    return (_interview_step if _strategy_kind(config.agent_strategy_name) == "questions" else _tool_step)(
        config, plan
    )


def _tool_step(config: AgentConfig, plan: NodePlan) -> Step:
    parameters, app = config.agent_parameters, config.whole_app or WholeApp()
    entries = [entry for entry in parameters.tools if entry.enabled]
    vision_files = VisionFiles(variable_selector=parameters.files, detail=app.image_detail)
    prompt = plan.new_prompt(
        parameters.model,
        config.memory,
        VisionConfig(enabled=bool(parameters.files), configs=vision_files),
        ContextConfig(enabled=bool(parameters.context), variable_selector=parameters.context),
    )
    prompt.head = [prompt.message("system", parameters.instruction)]
    prompt.tail = [prompt.message("user", parameters.query)]
    prompt.has_tools = bool(entries or parameters.servers.value or app.dataset_ids)
    if parameters.context and not any(
        leaf.selector[:1] == parameters.context[:1] or leaf.in_context for leaf in prompt.leaves
    ):
        plan.advice.append(
            "As in Dify, its context never reaches the model. Write {{#context#}} in the instruction."
        )

    def servers_setup_step(services: Services) -> str | None:
        listing = parameters.servers.known_at_load(services.environment)
        return services.tools.mcp_setup_step(listing) if listing else None

    plan.searches = bool(app.dataset_ids)
    plan.setup_checks += [*(entry.setup_step for entry in entries), servers_setup_step]
    plan.setup_checks += [
        partial(binding_setup_step, dataset_id, plan.settings) for dataset_id in app.dataset_ids
    ]

    async def run(ctx: Context) -> NodeResult:
        tools = await tool_offers(ctx, plan, parameters.model, entries, parameters.servers.filled(ctx))
        tools += await search_offers(ctx, plan, app.dataset_ids, app.retrieval.options())
        return await run_with_tools(ctx, tools)

    async def run_with_tools(ctx: Context, tools: Sequence[OfferedTool]) -> NodeResult:
        question = ctx.turn.query or ctx.fill(parameters.query, keep_missing=True)

        async def run_loop(*, reacts: bool) -> Agent:
            loop = Agent(ctx, prompt, tools, question, reacts=reacts)
            if config.whole_app:
                loop.recall_results()
            await loop.run(_max_rounds(parameters.maximum_iterations.filled(ctx)))
            return loop

        try:
            loop = await run_loop(reacts=_strategy_kind(config.agent_strategy_name) == "react")
        except ToolsRefused:
            ctx.record.calls = ctx.record.calls[:-1]
            loop = await run_loop(reacts=True)
        observations = [step.observation for step in loop.transcript.steps]
        files = [file for observation in observations for file in observation.files]
        data = [item for observation in observations for item in observation.json]
        outputs = _outputs(ctx, loop.text, [*_logs(loop.transcript.rounds), *data], files)
        return NodeResult(outputs, changes=TurnEvidence(shown_files=files if config.whole_app else ()))

    plan.run_with_tools = run_with_tools
    return Step(run)


def _interview_step(config: AgentConfig, plan: NodePlan) -> Step:
    parameters = config.agent_parameters
    if not plan.export.is_chat:
        raise Unsupported("its strategy asks questions over several turns, and a workflow has only one.")
    try:
        questions = TypeAdapter(list[Question]).validate_python(json.loads(parameters.questions)["fields"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise NodeError(
            'its schema must be JSON: {"fields": [{"name": "...", "question": "..."}]}.'
        ) from None
    if parameters.storage_key and ("sys", "conversation_id") not in parameters.storage_key.selectors:
        plan.advice.append("Its answers are kept for each conversation, whatever its storage key.")
    prompt = plan.new_prompt(parameters.model, None, VisionConfig())
    prompt.head = [prompt.message("user", parameters.query)]

    async def run(ctx: Context) -> NodeResult:
        text, answers, progress = await interview(ctx, prompt, questions)
        outputs = _outputs(ctx, text, [answers] if answers else [], [])
        return NodeResult(outputs, changes=TurnEvidence([progress]))

    return Step(run)


def _max_rounds(limit: Any) -> int:
    """A limit of one would leave no round for tools."""
    try:
        return min(max(int(to_number(as_text(limit) or str(_DEFAULT_ROUNDS))), 2), MAX_ROUNDS)
    except ValueError:
        raise NodeError("maximum_iterations must be a number.") from None


def _outputs(ctx: Context, text: str, data: list[Any], files: list[File]) -> dict[str, Any]:
    usage = (ctx.record.usage or Usage()).to_json()
    return {"text": text, "usage": usage, "files": files, "json": data or [{"data": []}]}


def _logs(rounds: Sequence[Round]) -> Iterator[dict[str, Any]]:
    """Each round that called tools, in the shape of Dify's agent logs, which apps read."""
    for number, agent_round in enumerate(rounds, 1):
        responses = [
            {
                "tool_call_id": step.call.id,
                "tool_call_name": step.call.name,
                "tool_call_input": json.loads(step.call.arguments),
                "tool_response": step.observation.text,
            }
            for step in agent_round.steps
        ]
        output = {"llm_response": agent_round.thought, "tool_responses": responses}
        yield {"label": f"ROUND {number}", "status": "success", "data": {"output": output}}
