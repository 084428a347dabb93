"""One run of an agent node: rounds of a request and its tool calls, until the model answers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from chatloom.agents.function_calling import FunctionCalling
from chatloom.agents.react import ReAct
from chatloom.agents.steps import AgentStep, Observation, OfferedTool, Round, by_name
from chatloom.agents.transcript import Transcript, source_of
from chatloom.context.internal import Part, count_tokens, deny_fields
from chatloom.engine.events import AgentThought
from chatloom.engine.scheduler import NodeContext
from chatloom.errors import InputError, NodeError, SetupError
from chatloom.models.base import ToolCall
from chatloom.prompts.call import ModelCall, room_in
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.prompts.recording.citations import citation
from chatloom.turn import Turn, TurnEvidence
from chatloom.values import clean, dumps, redact

_UNKNOWN_ROOM = 8000


class Agent:
    def __init__(
        self,
        ctx: NodeContext[Turn],
        prompt: NodePrompt,
        offers: Sequence[OfferedTool],
        question: str,
        *,
        reacts: bool,
    ) -> None:
        """ReAct is also used for a model that has no native tool calls."""
        self._ctx, self._prompt, self._tools = ctx, prompt, by_name(offers)
        turn = ctx.turn
        model = prompt.model_in(turn.services).info
        self._strategy = ReAct() if offers and (reacts or not model.tools) else FunctionCalling()
        self._room = room_in(model, prompt.model.completion_params) or _UNKNOWN_ROOM
        budget = None if prompt.stays_faithful else turn.services.budget(prompt.settings)
        self._stores_results = bool(budget or prompt.memory)
        budget = prompt.settings.context.ceiling if budget == "auto" else budget
        share = min(budget or self._room, self._room) // 4
        parameters = {name for tool in offers for name in tool.spec.parameters["properties"]}
        self.transcript = Transcript(
            f"{prompt.node.id}.tools", question, share, self._strategy.messages, parameters
        )
        self._stream = ctx.stream("text")
        self._text_parts: list[str] = []
        self._needs_break = False

    @property
    def text(self) -> str:
        return "".join(self._text_parts)

    def recall_results(self) -> None:
        """With no budget, send the latest results of earlier turns whole: a quarter of the window at most."""
        conversation, remaining = self._ctx.turn.conversation, self._room // 4
        parts: list[Part] = []
        turns = [exchange.past for exchange in reversed(conversation.exchanges)] if conversation else []
        found = (
            (past, s) for past in turns for s in reversed(past.sources) if s["name"] == self.transcript.name
        )
        for past, source in found:
            result = source["data"] or "\n".join(passage["text"] for passage in source["passages"])
            text = (
                f"{source['arguments']}: {deny_fields(result, self._prompt.settings.context.deny_fields)}\n"
            )
            if (remaining := remaining - count_tokens(text)) < 0:
                break
            parts.append(Part(text, "carried" if source["passages"] else "data", None, past.number))
        self.transcript.earlier = parts[::-1]

    async def run(self, rounds: int) -> None:
        """The last round is offered no tools, so that the model must answer."""
        ctx, transcript = self._ctx, self.transcript
        for remaining in reversed(range(rounds)):
            tools = [offered.spec for offered in self._tools.values()] if remaining else []
            request = await self._strategy.prepare(ctx, self._prompt, tools, transcript)
            self._cite(request)
            self._needs_break = bool(self._text_parts)
            thought, calls = await self._strategy.ask(ctx, request, self._write)
            if not (calls and tools):
                if calls:
                    ctx.turn.warn(
                        f"Node {self._prompt.node} still wanted a tool after {rounds} rounds. "
                        "Raise its maximum iterations in Dify."
                    )
                self._emit_thought(AgentThought(ctx.node.spec.id, len(transcript.steps) + 1, thought))
                return
            transcript.rounds.append(current := Round(thought))
            for call in calls:
                current.steps.append(await self._step(call, "" if current.steps else thought))
            tool_calls = [{"name": s.call.name, "arguments": s.call.arguments} for s in current.steps]
            request.record["tool_calls"] = redact(tool_calls, ctx.turn.services.secrets)

    async def _step(self, call: ToolCall, thought: str) -> AgentStep:
        ctx, steps = self._ctx, self.transcript.steps
        position, tool = len(steps) + 1, self._tools.get(call.name)
        arguments = _arguments(call.arguments, tool.spec.parameters if tool else {})
        # The call is sent back with later requests, and providers refuse a repeated id or broken JSON.
        is_unique = call.id and all(call.id != step.call.id for step in steps)
        call = replace(
            call, id=call.id if is_unique else f"call{position:05}", arguments=dumps(arguments or {})
        )
        chosen = AgentThought(ctx.node.spec.id, position, thought, call.name, call.arguments)
        self._emit_thought(chosen)
        if tool is None:
            observation = _failure(f"there is no tool {call.name}. The tools are: {', '.join(self._tools)}.")
        elif arguments is None:
            observation = _failure("the tool's input must be one JSON object.")
        else:
            observation = await self._call_tool(tool, arguments)
        self._emit_thought(
            replace(
                chosen, observation=observation.text, files=[file.to_json() for file in observation.files]
            )
        )
        step = AgentStep(f"{ctx.node.spec.id}.{position}.{call.name}", call, observation)
        if self._stores_results and not observation.failed:
            ctx.commit(TurnEvidence([source_of(step, self.transcript.name)]))
        return step

    async def _call_tool(self, tool: OfferedTool, arguments: dict[str, Any]) -> Observation:
        """A failure goes back to the model, which may try another way."""
        turn = self._ctx.turn
        try:
            observation = await tool.run(arguments)
        except (NodeError, SetupError, InputError) as error:
            observation = _failure(str(error))
            if isinstance(error, SetupError):
                turn.warn(redact(f"Node {self._prompt.node}: {error}", turn.services.secrets))
        return replace(observation, text=redact(observation.text, turn.services.secrets))

    def _cite(self, request: ModelCall) -> None:
        """Cite the passages that searches found. A request that was cut has already cited those it kept."""
        ctx = self._ctx
        if request.record["mode"] in ("faithful", "appended"):
            for passage in (p for step in self.transcript.steps for p in step.observation.passages):
                cited = ctx.turn.evidence.citations
                last = max((entry["position"] for entry in cited), default=0)
                if entry := citation(passage, passage.text, max(last, len(cited)) + 1):
                    ctx.commit(TurnEvidence(citations=[entry]))
            ctx.commit(TurnEvidence(lists_carried_last=True))

    def _write(self, text: str) -> None:
        if self._needs_break and not self._text_parts[-1].endswith("\n"):
            text = f"\n{text}"
        self._needs_break = False
        if text:
            self._text_parts.append(text)
            self._stream(text)

    def _emit_thought(self, event: AgentThought) -> None:
        event = replace(
            event, round=len(self.transcript.rounds) + (not event.tool), visit=self._ctx.record.index
        )
        shown = redact(asdict(event), self._ctx.turn.services.secrets)
        self._ctx.record.details.setdefault("thoughts", [])[event.position - 1 :] = [shown]
        self._ctx.emit(AgentThought(**shown))


def _failure(reason: str) -> Observation:
    return Observation(f"Error: {reason}", failed=True)


def _arguments(written: str, schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """Broken JSON is not repaired: it may have been cut off, and a tool would act on half of its input."""
    try:
        value = clean(json.loads(written.strip() or "{}", strict=False))
    except (ValueError, RecursionError):
        value = None if written.lstrip().startswith("{") else written
    if isinstance(value, str) and value != written and value.lstrip().startswith("{"):
        return _arguments(value, schema)  # Some servers encode the object twice.
    if value is None or isinstance(value, dict):
        return {} if written.strip() == "null" else value
    names = schema.get("required") or list(schema.get("properties") or ())
    return {names[0]: value} if len(names) == 1 else None if names else {}
