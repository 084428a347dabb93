"""The if-else node: takes the branch of the first case that holds."""

from typing import Literal

from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.conditions import Condition, are_met
from chatloom.nodes.registry import Context, NodePlan, node


class IfCase(Section):
    case_id: str
    logical_operator: Literal["and", "or"] = "and"
    conditions: list[Condition] = []


class IfElseConfig(Section):
    cases: list[IfCase]


@node("if-else")
def if_else(config: IfElseConfig, plan: NodePlan) -> Step:
    plan.handles = [*(case.case_id for case in config.cases), "false"]

    async def run(ctx: Context) -> NodeResult:
        for case in config.cases:
            if are_met(ctx, case.conditions, case.logical_operator):
                return NodeResult({"result": True, "selected_case_id": case.case_id}, case.case_id)
        return NodeResult({"result": False, "selected_case_id": "false"}, "false")

    return Step(run, branches=True)
