"""The strategy for a model that takes tools itself."""

from collections.abc import Sequence

from chatloom.agents.steps import Round
from chatloom.context.internal import Part, strip_reasoning
from chatloom.engine.scheduler import Visit
from chatloom.models.base import ToolCall, ToolSpec
from chatloom.prompts.call import ModelCall
from chatloom.prompts.layout import Sequel, SourcedMessage
from chatloom.prompts.prompt import NodePrompt
from chatloom.prompts.read_more import prepare_answer
from chatloom.prompts.reasoning import Write
from chatloom.turn import Turn


class FunctionCalling:
    async def prepare(
        self, ctx: Visit[Turn], prompt: NodePrompt, tools: Sequence[ToolSpec], sequel: Sequel
    ) -> ModelCall:
        return await prepare_answer(ctx, prompt, tools=tools, sequel=sequel)

    async def ask(self, ctx: Visit[Turn], call: ModelCall, say: Write) -> tuple[str, list[ToolCall]]:
        reply = await call.send(ctx, say)
        return strip_reasoning(reply.text), reply.tool_calls

    def messages(self, past: Round, results: Sequence[list[Part]]) -> list[SourcedMessage]:
        calls = [step.call for step in past.steps]
        return [
            SourcedMessage("assistant", [Part(past.thought, "template")], tool_calls=calls),
            *(
                SourcedMessage("tool", parts, tool_call_id=call.id)
                for call, parts in zip(calls, results, strict=True)
            ),
        ]
