"""The strategy for a model that takes tools itself."""

from collections.abc import Sequence

from chatloom.agents.steps import Round
from chatloom.context.selection import Part
from chatloom.context.text.clean import strip_reasoning
from chatloom.engine.walk import Visit
from chatloom.models.base import ToolCall, ToolSpec
from chatloom.prompts.call import Call
from chatloom.prompts.layout import Said, Sequel
from chatloom.prompts.prompt import Prompt
from chatloom.prompts.read_more import prepare_answer
from chatloom.prompts.reasoning import Write
from chatloom.turn import Turn


class FunctionCalling:
    async def prepare(
        self, ctx: Visit[Turn], prompt: Prompt, tools: Sequence[ToolSpec], sequel: Sequel
    ) -> Call:
        return await prepare_answer(ctx, prompt, tools=tools, sequel=sequel)

    async def ask(self, ctx: Visit[Turn], call: Call, say: Write) -> tuple[str, list[ToolCall]]:
        reply = await call.send(ctx, say)
        return strip_reasoning(reply.text), reply.tool_calls

    def messages(self, past: Round, results: Sequence[list[Part]]) -> list[Said]:
        calls = [step.call for step in past.steps]
        return [
            Said("assistant", [Part(past.thought, "template")], tool_calls=calls),
            *(Said("tool", parts, tool_call_id=call.id) for call, parts in zip(calls, results, strict=True)),
        ]
