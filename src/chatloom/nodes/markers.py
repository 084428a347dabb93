"""Nodes that only mark a place in a container's body."""

from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, Site, node


@node("iteration-start", "loop-start", "loop-end")
def marker(config: Section, site: Site) -> Step:
    async def run(ctx: Context) -> NodeResult:
        return NodeResult({})

    return Step(run)
