"""The loop node: runs its body until a condition holds, an exit is reached or the count is up."""

from typing import Any, Literal

from pydantic import model_validator

from chatloom.dsl.references import Selector
from chatloom.dsl.section import Section
from chatloom.dsl.types import constant, empty
from chatloom.engine.answer_stream import BODY_ANSWER
from chatloom.engine.frame import Frame, new_state
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import NodeError
from chatloom.nodes.conditions import Condition, are_met
from chatloom.nodes.registry import Context, NodePlan, node


class LoopVariable(Section):
    label: str
    var_type: str = "string"
    value: Any = None
    source: Selector | None = None

    @model_validator(mode="before")
    @classmethod
    def _find_source(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("value_type") == "variable":
            return data | {"source": data["value"] if isinstance(data.get("value"), list) else []}
        return data

    def as_constant(self) -> Any:
        try:
            return empty(self.var_type) if self.value is None else constant(self.value, self.var_type)
        except ValueError as error:
            raise NodeError(f"the first value of `{self.label}` is not {self.var_type}.") from error


class LoopConfig(Section):
    loop_count: int = 10
    loop_variables: list[LoopVariable] = []
    break_conditions: list[Condition] = []
    logical_operator: Literal["and", "or"] = "and"


@node("loop")
def loop(config: LoopConfig, plan: NodePlan) -> Step:
    node_id = plan.spec.id
    constants = {v.label: v.as_constant() for v in config.loop_variables if v.source is None}
    exits = {n.id for n in plan.export.nodes.values() if n.parent == node_id and n.type == "loop-end"}

    def should_stop(ctx: Context, frame: Frame) -> bool:
        conditions = config.break_conditions
        return bool(conditions) and are_met(ctx.within(frame), conditions, config.logical_operator)

    def stops_at_once(ctx: Context, variables: dict[str, Any]) -> bool:
        try:
            return should_stop(ctx, Frame({node_id: variables}, ctx.frame))
        except NodeError:  # the conditions may read nodes of the body, which has not run yet
            return False

    async def run(ctx: Context) -> NodeResult:
        first = constants | {
            v.label: ctx.need(v.source) for v in config.loop_variables if v.source is not None
        }
        progress = ctx.memo(lambda: {"round": 0, "state": new_state({node_id: first})})
        variables = progress["state"]["values"][node_id]
        ctx.record.inputs["loop_count"] = config.loop_count
        resumed = bool(progress["state"]["handles"])
        done = not resumed and stops_at_once(ctx, variables)
        while not done and progress["round"] < config.loop_count:
            frame = await ctx.run_body(progress["round"], progress["state"], ctx.stream(BODY_ANSWER))
            done = not exits.isdisjoint(progress["state"]["handles"]) or should_stop(ctx, frame)
            progress |= {"round": progress["round"] + 1, "state": new_state({node_id: variables})}
        return NodeResult(variables | {"loop_round": progress["round"]})

    return Step(run)
