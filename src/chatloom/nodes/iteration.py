"""The iteration node: runs its body for each item of an array, and gives the results in input order."""

from functools import partial
from typing import Any, Literal, TypedDict

from chatloom.dsl.references import NOTHING, Selector
from chatloom.dsl.section import Section
from chatloom.dsl.types import type_name
from chatloom.engine.answer_stream import BODY_ANSWER
from chatloom.engine.execution import Paused, RunFailure
from chatloom.engine.frame import MISSING, State, new_state
from chatloom.engine.graph import NodeResult, Step
from chatloom.engine.task_group import TaskGroup
from chatloom.errors import NodeError
from chatloom.nodes.registry import Context, NodePlan, node


class IterationConfig(Section):
    iterator_selector: Selector = NOTHING
    output_selector: Selector = NOTHING
    is_parallel: bool = False
    parallel_nums: int = 10
    error_handle_mode: Literal["terminated", "continue-on-error", "remove-abnormal-output"] = "terminated"
    flatten_output: bool = True


class _Item(TypedDict):
    state: State | None
    """None once the item is done."""
    output: Any
    failed: bool
    held: list[str]
    """The item's answer text, buffered while an earlier item is still running."""


@node("iteration")
def iteration(config: IterationConfig, plan: NodePlan) -> Step:
    node_id = plan.spec.id
    plan.origins.gathers((node_id, "output"), config.output_selector, flattens=config.flatten_output)

    async def run(ctx: Context) -> NodeResult:
        values = ctx.record.inputs["iterator_selector"] = ctx.need(config.iterator_selector)
        if not isinstance(values, list | None):
            raise NodeError(
                f"{config.iterator_selector} is {type_name(values)}, but an iteration needs an array."
            )
        items: list[_Item] = ctx.memo(
            lambda: [
                _Item(
                    state=new_state({node_id: {"item": value, "index": index}}),
                    output=None,
                    failed=False,
                    held=[],
                )
                for index, value in enumerate(values or ())
            ]
        )
        await _Iteration(ctx, config, items).run()
        dropped = config.error_handle_mode == "remove-abnormal-output"
        outputs = [item["output"] for item in items if not (dropped and item["failed"])]
        present = [output for output in outputs if output is not None]
        if config.flatten_output and present and all(isinstance(output, list) for output in present):
            outputs = [element for output in present for element in output]
        return NodeResult({"output": outputs})

    return Step(run)


class _Iteration:
    def __init__(self, ctx: Context, config: IterationConfig, items: list[_Item]) -> None:
        self._ctx, self._config, self._items = ctx, config, items
        self._waiting = iter(enumerate(items))
        self._stream = ctx.stream(BODY_ANSWER)
        self._streaming_index = 0
        self._paused = False

    async def run(self) -> None:
        self._flush()
        workers = max(1, self._config.parallel_nums) if self._config.is_parallel else 1
        await TaskGroup().run(*[self._worker] * min(workers, len(self._items)))
        if self._paused:
            raise Paused

    async def _worker(self) -> None:
        for index, item in self._waiting:
            if item["state"] is None:
                continue
            try:
                frame = await self._ctx.run_body(index, item["state"], partial(self._write, index))
                output = frame.get(self._config.output_selector)
                item["output"] = None if output is MISSING else output
            except Paused:
                self._paused = True
                return
            except RunFailure:
                if self._config.error_handle_mode == "terminated":
                    raise
                item["failed"] = True
                self._ctx.tolerate_failure()
            item["state"] = None
            self._flush()

    def _write(self, index: int, text: str) -> None:
        if index == self._streaming_index:
            self._stream(text)
        else:
            self._items[index]["held"].append(text)

    def _flush(self) -> None:
        """Flush buffered text in order, up to the first unfinished item, which then streams directly."""
        while self._streaming_index < len(self._items):
            item = self._items[self._streaming_index]
            if item["held"]:
                self._stream("".join(item["held"]))
                item["held"] = []
            if item["state"] is not None:
                return
            self._streaming_index += 1
