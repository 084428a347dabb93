"""The strategy in which tools are described, and called, in plain text."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from chatloom.agents.actions import ANSWER, action_in, thought_in, until_observation
from chatloom.agents.steps import Round
from chatloom.context.internal import Part
from chatloom.engine.events import ReasoningDelta
from chatloom.engine.scheduler import NodeContext
from chatloom.models.base import ToolCall, ToolSpec
from chatloom.prompts.call import ModelCall, prepare
from chatloom.prompts.filling.layout import AgentRounds, SourcedMessage
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.prompts.reasoning import Write
from chatloom.turn import Turn
from chatloom.values import dumps

_WITH_TOOLS = """You have these tools:
{tools}

To use one, write these two lines, then stop and wait for its Observation:
Thought: what you need to find out
Action: {{"action": "TOOL NAME", "action_input": {{"PARAMETER": "VALUE"}}}}

When you can reply to the user, write, in the user's language:
Final Answer: your reply

"""
_WITHOUT_TOOLS = """No more tools can be used. From what you know now, write, in the user's language:
Final Answer: your reply

"""
_LONGEST_LABEL = 20


class ReAct:
    def __init__(self) -> None:
        self._tools: set[str] = set()

    async def prepare(
        self, ctx: NodeContext[Turn], prompt: NodePrompt, tools: Sequence[ToolSpec], rounds: AgentRounds
    ) -> ModelCall:
        self._tools.update(tool.name for tool in tools)
        listing = "\n".join(f"{tool.name}: {tool.description} {dumps(tool.parameters)}" for tool in tools)
        instruction = _WITH_TOOLS.format(tools=listing) if tools else _WITHOUT_TOOLS
        call = await prepare(ctx, prompt, instruction=instruction, rounds=rounds)
        # Small models go on to invent the result. Some of the newest models refuse a stop sequence.
        if tools and not call.model.info.tools:
            call.record["stop"] = stop = [*call.request.stop, "\nObservation:"]
            call.request = replace(call.request, stop=stop)
        return call

    async def ask(
        self, ctx: NodeContext[Turn], call: ModelCall, on_text: Write
    ) -> tuple[str, list[ToolCall]]:
        def on_reasoning(text: str) -> None:
            ctx.emit(ReasoningDelta(text, ctx.node.spec.id))

        answer_filter = _AnswerFilter(on_text, self._tools)
        reply = await call.send(ctx, answer_filter.feed, on_reasoning)
        if reply.reasoning:
            ctx.emit(ReasoningDelta("", ctx.node.spec.id, final=True))
        if answer_filter.is_answering:
            return thought_in(answer_filter.before), []
        thought, name, arguments = action_in(reply.text, self._tools) or (
            "",
            "Final Answer",
            thought_in(reply.text),
        )
        if ANSWER.fullmatch(f"{name}:"):
            on_text(arguments)
            return thought, []
        if reply.finish_reason == "length" and until_observation(reply.text) == reply.text:
            arguments = "{"  # The reply was cut off. Invalid input keeps the tool from acting on half of it.
        return thought, [ToolCall("", name, arguments)]

    def messages(self, agent_round: Round, results: Sequence[list[Part]]) -> list[SourcedMessage]:
        (step,), (result,) = agent_round.steps, results
        action = f'Action: {{"action": {dumps(step.call.name)}, "action_input": {step.call.arguments}}}'
        text = f"Thought: {agent_round.thought}\n{action}" if agent_round.thought else action
        return [
            SourcedMessage("assistant", [Part(text, "template")]),
            SourcedMessage("user", [Part("Observation: ", "template"), *result]),
        ]


class _AnswerFilter:
    """Passes on what follows `Final Answer:` as it arrives, unless an action came first."""

    def __init__(self, on_text: Write, tools: Collection[str]) -> None:
        self._on_text, self._tools = on_text, tools
        self.before = ""
        self.is_answering = False
        self._has_acted = False

    def feed(self, text: str) -> None:
        if self.is_answering:
            self._on_text(text)
        elif not self._has_acted:
            start = max(len(self.before) - len(text) - 2 * _LONGEST_LABEL, 0)
            self.before += text
            label = ANSWER.search(self.before, start)
            # The label is complete only once something other than its closing asterisks has arrived.
            if label and (rest := self.before[label.end() :].lstrip()) not in ("", "*"):
                self.before = self.before[: label.start()]
                self._has_acted = action_in(self.before, self._tools) is not None
                self.is_answering = not self._has_acted
                self.feed(rest)
