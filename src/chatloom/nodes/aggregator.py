"""The variable aggregator: gives the first of its variables that exists, even if that is null."""

from typing import Any

from chatloom.dsl.references import Selector
from chatloom.dsl.section import Section
from chatloom.engine.frame import MISSING
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, NodePlan, node


class Group(Section):
    group_name: str
    variables: list[Selector] = []


class Grouping(Section):
    group_enabled: bool = False
    groups: list[Group] = []


class AggregatorConfig(Section):
    variables: list[Selector] = []
    advanced_settings: Grouping = Grouping()


@node("variable-aggregator")
def aggregator(config: AggregatorConfig, plan: NodePlan) -> Step:
    grouping = config.advanced_settings
    if grouping.group_enabled:
        for group in grouping.groups:
            plan.origins.picks((plan.spec.id, group.group_name, "output"), group.variables)
    else:
        plan.origins.picks((plan.spec.id, "output"), config.variables)

    def first(ctx: Context, variables: list[Selector]) -> dict[str, Any]:
        for selector in variables:
            if (value := ctx.frame.get(selector)) is not MISSING:
                ctx.record.inputs[str(selector)] = value
                return {"output": value}
        return {}

    async def run(ctx: Context) -> NodeResult:
        if not grouping.group_enabled:
            return NodeResult(first(ctx, config.variables))
        return NodeResult(
            {g.group_name: found for g in grouping.groups if (found := first(ctx, g.variables))}
        )

    return Step(run)
