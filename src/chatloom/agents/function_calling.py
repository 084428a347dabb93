"""The strategy for a model with native tool calls."""

from collections.abc import Sequence

from chatloom.agents.steps import Round
from chatloom.context.internal import Part, strip_reasoning
from chatloom.engine.scheduler import NodeContext
from chatloom.models.base import ToolCall, ToolSpec
from chatloom.prompts.call import ModelCall
from chatloom.prompts.filling.layout import AgentRounds, SourcedMessage
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.prompts.read_more import prepare_answer
from chatloom.prompts.reasoning import Write
from chatloom.turn import Turn


class FunctionCalling:
    async def prepare(
        self, ctx: NodeContext[Turn], prompt: NodePrompt, tools: Sequence[ToolSpec], rounds: AgentRounds
    ) -> ModelCall:
        return await prepare_answer(ctx, prompt, tools=tools, rounds=rounds)

    async def ask(
        self, ctx: NodeContext[Turn], call: ModelCall, on_text: Write
    ) -> tuple[str, list[ToolCall]]:
        reply = await call.send(ctx, on_text)
        return strip_reasoning(reply.text), reply.tool_calls

    def messages(self, agent_round: Round, results: Sequence[list[Part]]) -> list[SourcedMessage]:
        calls = [step.call for step in agent_round.steps]
        return [
            SourcedMessage("assistant", [Part(agent_round.thought, "template")], tool_calls=calls),
            *(
                SourcedMessage("tool", parts, tool_call_id=call.id)
                for call, parts in zip(calls, results, strict=True)
            ),
        ]
