"""The start node: gives the run's inputs, which were checked before the run began."""

from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, NodePlan, node


@node("start")
def start(config: Section, plan: NodePlan) -> Step:
    plan.advice += [
        f"Dify fills the input `{field.variable}` from an API extension, which chatloom does not call. "
        "Send its value with the other inputs."
        for field in plan.export.inputs
        if field.type == "external_data_tool"
    ]

    async def run(ctx: Context) -> NodeResult:
        system = {f"sys.{name}": value for name, value in ctx.frame.values["sys"].items()}
        ctx.record.inputs = ctx.turn.inputs | system
        return NodeResult(ctx.record.inputs)

    return Step(run)
