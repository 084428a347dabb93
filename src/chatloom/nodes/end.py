"""The end node: names a workflow's outputs."""

from chatloom.dsl.section import Binding, Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, NodePlan, node


class EndConfig(Section):
    outputs: list[Binding] = []


@node("end")
def end(config: EndConfig, plan: NodePlan) -> Step:
    async def run(ctx: Context) -> NodeResult:
        return NodeResult(ctx.read(config.outputs))

    shown = [output.value_selector for output in config.outputs if output.value_selector]
    return Step(run, answer_parts=[part for selector in shown for part in ("\n", selector)][1:], is_end=True)
