"""Nodes that only mark a place in a container's body."""

from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, NodePlan, node


@node("iteration-start", "loop-start", "loop-end")
def marker(config: Section, plan: NodePlan) -> Step:
    async def run(ctx: Context) -> NodeResult:
        return NodeResult({})

    return Step(run)
