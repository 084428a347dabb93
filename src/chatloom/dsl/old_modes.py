"""Builds the graph that is equivalent to a `chat`, `completion` or `agent-chat` app."""

import re
from itertools import pairwise
from typing import Any

from chatloom.dsl.export import Mode
from chatloom.dsl.references import CONTEXT, FILES, HISTORIES, QUERY, Selector, Text
from chatloom.dsl.section import Section

Data = dict[str, Any]

_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_]\w*|#context#|#query#|#histories#)\}\}")
_SPECIAL = {"#context#": CONTEXT, "#query#": QUERY, "#histories#": HISTORIES}
_AROUND_CONTEXT = (
    "Reference material follows.\n\n<context>\n",
    "\n</context>\n\nBase your answer on it, without mentioning that you were given it. Admit what you "
    "cannot tell, ask when the question is unclear, and reply in the user's language.\n",
)


class _PromptMessage(Section):
    role: str = "user"
    text: str = ""


class _ChatPrompt(Section):
    prompt: list[_PromptMessage] = []


class _CompletionPrompt(Section):
    prompt: _PromptMessage = _PromptMessage()
    conversation_histories_role: dict[str, str] = {}


class _DatasetList(Section):
    datasets: list[dict[str, Data]] = []


class _Datasets(Section, extra="allow"):
    datasets: _DatasetList = _DatasetList()
    retrieval_model: str = "multiple"

    @property
    def settings(self) -> Data:
        """Unlike a node's, an app's threshold counts only if it is switched on."""
        return {"score_threshold_enabled": False} | (self.model_extra or {})


class _AgentMode(Section):
    enabled: bool = False
    strategy: str = "function_call"
    max_iteration: int = 10
    tools: list[Data] = []


class _ModelConfig(Section):
    model: Data
    prompt_type: str = "simple"
    pre_prompt: str = ""
    chat_prompt_config: _ChatPrompt = _ChatPrompt()
    completion_prompt_config: _CompletionPrompt = _CompletionPrompt()
    user_input_form: list[dict[str, Data]] = []
    external_data_tools: list[Data] = []
    dataset_configs: _Datasets = _Datasets()
    dataset_query_variable: str = ""
    agent_mode: _AgentMode = _AgentMode()
    file_upload: Data = {}

    @property
    def inputs(self) -> list[Data]:
        """The oldest exports list inputs that an API extension fills separately from the form."""
        fetched = [{"external_data_tool": tool} for tool in self.external_data_tools if tool.get("enabled")]
        form = (*self.user_input_form, *fetched)
        return [field | {"type": kind} for item in form for kind, field in item.items()]

    @property
    def dataset_ids(self) -> list[Any]:
        """The oldest exports list knowledge bases among the agent's tools."""
        entries = [
            entry.get("dataset")
            for entry in (*self.dataset_configs.datasets.datasets, *self.agent_mode.tools)
        ]
        return [
            entry.get("id") for entry in entries if isinstance(entry, dict) and entry.get("enabled", True)
        ]

    def text(self, source: str) -> Text:
        known = _SPECIAL | {
            str(f.get("variable")): Selector(("start", str(f.get("variable")))) for f in self.inputs
        }
        return Text.of([source]).split(_PLACEHOLDER, lambda match: known.get(match[1]))


def workflow_for(mode: Mode, model_config: Data) -> Data:
    """The `workflow` section of the equivalent chatflow."""
    config = _ModelConfig.from_export(model_config)
    nodes: dict[str, Data] = {"start": {"type": "start", "variables": config.inputs}}
    if mode == "agent-chat" or (mode == "chat" and config.agent_mode.enabled and _tools(config)):
        nodes |= {"model": _agent(config), "answer": _answer("model")}
    else:
        if config.dataset_ids:
            nodes["retrieval"] = _retrieval(config, mode)
        nodes |= {"model": _llm(config, mode), "answer": _answer("model")}
    graph = {
        "nodes": [
            {"id": name, "data": data | {"title": name}, "position": {"x": 300 * column, "y": 0}}
            for column, (name, data) in enumerate(nodes.items())
        ],
        "edges": [{"source": source, "target": target} for source, target in pairwise(nodes)],
    }
    features = {key: value for key, value in model_config.items() if key not in _ModelConfig.model_fields}
    return {"graph": graph, "features": features | {"file_upload": config.file_upload}}


def _answer(node_id: str) -> Data:
    return {"type": "answer", "answer": Text.of([Selector((node_id, "text"))])}


def _retrieval(config: _ModelConfig, mode: Mode) -> Data:
    by_input = mode == "completion" and config.dataset_query_variable
    settings = config.dataset_configs.settings
    return settings | {
        "type": "knowledge-retrieval",
        "dataset_ids": config.dataset_ids,
        "query_variable_selector": ["start", config.dataset_query_variable] if by_input else QUERY,
        "retrieval_mode": config.dataset_configs.retrieval_model,
        "single_retrieval_config": {"model": config.model},
        "multiple_retrieval_config": settings,
    }


def _llm(config: _ModelConfig, mode: Mode) -> Data:
    context: Data = {"enabled": bool(config.dataset_ids), "variable_selector": ["retrieval", "result"]}
    roles = config.completion_prompt_config.conversation_histories_role
    prefixes = {
        "user": roles.get("user_prefix") or "Human",
        "assistant": roles.get("assistant_prefix") or "Assistant",
    }
    is_chat_model = config.model.get("mode") != "completion"
    template: Data | list[Data]
    if config.prompt_type == "advanced":
        messages = [{"role": m.role, "text": config.text(m.text)} for m in config.chat_prompt_config.prompt]
        template = (
            messages if is_chat_model else {"text": config.text(config.completion_prompt_config.prompt.text)}
        )
    else:
        context["around"] = _AROUND_CONTEXT
        instruction = Text.of([CONTEXT, *config.text(config.pre_prompt).parts])
        if is_chat_model and mode == "completion":
            template = [{"role": "system", "text": instruction}, {"role": "user", "text": Text.of([QUERY])}]
        elif is_chat_model:
            template = [{"role": "system", "text": instruction}]
        else:
            dialogue = ["\n\n", HISTORIES, "\nHuman: ", QUERY, "\nAssistant: "] if mode == "chat" else [QUERY]
            template = {"text": Text.of([*instruction.parts, *dialogue])}
    return {
        "type": "llm",
        "model": config.model,
        "prompt_template": template,
        "lone_message_is_users": mode == "completion" and config.prompt_type != "advanced",
        "context": context,
        "memory": None if mode == "completion" else {"role_prefix": prefixes},
        "vision": _vision(config),
    }


def _vision(config: _ModelConfig) -> Data:
    image = config.file_upload.get("image")
    detail = image.get("detail") if isinstance(image, dict) else None
    return {"enabled": True, "configs": {"variable_selector": FILES, "detail": detail}}


def _tools(config: _ModelConfig) -> list[Data]:
    return [tool for tool in config.agent_mode.tools if tool.get("enabled") and tool.get("tool_name")]


def _agent(config: _ModelConfig) -> Data:
    parameters = {
        "model": config.model,
        "instruction": config.text(config.pre_prompt),
        "query": Text.of([QUERY]),
        "files": FILES,
        "tools": [_agent_tool(tool) for tool in _tools(config)],
        # A node's limit counts the last round, which has no tools; an app's limit does not.
        "maximum_iterations": config.agent_mode.max_iteration + 1,
    }
    calls_functions = config.agent_mode.strategy not in ("react", "cot")
    return {
        "type": "agent",
        "agent_strategy_name": "function_calling" if calls_functions else "ReAct",
        "agent_parameters": {
            name: {"type": "constant", "value": value} for name, value in parameters.items()
        },
        "memory": {},
        "whole_app": {
            "dataset_ids": config.dataset_ids,
            "retrieval": config.dataset_configs.settings,
            "image_detail": _vision(config)["configs"]["detail"],
        },
    }


def _agent_tool(tool: Data) -> Data:
    given = tool.get("tool_parameters")
    return {
        "enabled": True,
        "type": tool.get("provider_type"),
        "provider_name": tool.get("provider_id"),
        "provider_show_name": tool.get("provider_name"),
        "tool_name": tool["tool_name"],
        "settings": {name: {"value": value} for name, value in given.items()}
        if isinstance(given, dict)
        else {},
    }
