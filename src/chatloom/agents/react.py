"""The strategy in which tools are described, and called, in plain text."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from chatloom.agents.actions import ANSWER, action_in, thought_in, until_observation
from chatloom.agents.steps import Round
from chatloom.context.internal import Part
from chatloom.engine.events import ReasoningDelta
from chatloom.engine.scheduler import Visit
from chatloom.models.base import ToolCall, ToolSpec
from chatloom.prompts.call import ModelCall, prepare
from chatloom.prompts.layout import Sequel, SourcedMessage
from chatloom.prompts.prompt import NodePrompt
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
        self, ctx: Visit[Turn], prompt: NodePrompt, tools: Sequence[ToolSpec], sequel: Sequel
    ) -> ModelCall:
        self._tools.update(tool.name for tool in tools)
        listing = "\n".join(f"{tool.name}: {tool.description} {dumps(tool.parameters)}" for tool in tools)
        instruction = _WITH_TOOLS.format(tools=listing) if tools else _WITHOUT_TOOLS
        call = await prepare(ctx, prompt, instruction=instruction, sequel=sequel)
        # Small models go on to invent the result. Some of the newest refuse a stop word.
        if tools and not call.model.info.tools:
            call.record["stop"] = stop = [*call.request.stop, "\nObservation:"]
            call.request = replace(call.request, stop=stop)
        return call

    async def ask(self, ctx: Visit[Turn], call: ModelCall, say: Write) -> tuple[str, list[ToolCall]]:
        def think(text: str) -> None:
            ctx.emit(ReasoningDelta(text, ctx.node.spec.id))

        listener = _Listener(say, self._tools)
        reply = await call.send(ctx, listener.hear, think)
        if reply.reasoning:
            ctx.emit(ReasoningDelta("", ctx.node.spec.id, final=True))
        if listener.is_answering:
            return thought_in(listener.before), []
        thought, name, arguments = action_in(reply.text, self._tools) or (
            "",
            "Final Answer",
            thought_in(reply.text),
        )
        if ANSWER.fullmatch(f"{name}:"):
            say(arguments)
            return thought, []
        if reply.finish_reason == "length" and until_observation(reply.text) == reply.text:
            arguments = "{"  # Cut off, and mended only in looks: a tool would act on the half.
        return thought, [ToolCall("", name, arguments)]

    def messages(self, past: Round, results: Sequence[list[Part]]) -> list[SourcedMessage]:
        (step,), (result,) = past.steps, results
        action = f'Action: {{"action": {dumps(step.call.name)}, "action_input": {step.call.arguments}}}'
        said = f"Thought: {past.thought}\n{action}" if past.thought else action
        return [
            SourcedMessage("assistant", [Part(said, "template")]),
            SourcedMessage("user", [Part("Observation: ", "template"), *result]),
        ]


class _Listener:
    """Passes on what follows `Final Answer:` as it arrives, unless an action came first."""

    def __init__(self, say: Write, tools: Collection[str]) -> None:
        self._say, self._tools = say, tools
        self.before = ""
        self.is_answering = False
        self._has_acted = False

    def hear(self, text: str) -> None:
        if self.is_answering:
            self._say(text)
        elif not self._has_acted:
            start = max(len(self.before) - len(text) - 2 * _LONGEST_LABEL, 0)
            self.before += text
            label = ANSWER.search(self.before, start)
            # The label is whole only once something other than its closing stars has come.
            if label and (rest := self.before[label.end() :].lstrip()) not in ("", "*"):
                self.before = self.before[: label.start()]
                self._has_acted = action_in(self.before, self._tools) is not None
                self.is_answering = not self._has_acted
                self.hear(rest)
