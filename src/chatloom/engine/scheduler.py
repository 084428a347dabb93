"""The scheduler: one execution of a graph, as a task group.

An edge is undecided, taken or skipped. A node runs once no incoming edge is undecided and one is
taken; if all are skipped, so is the node. The execution ends when no work is left.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter, time
from typing import Any, Generic, TypeVar, Unpack

from chatloom.dsl.references import Selector, Text
from chatloom.dsl.section import Binding
from chatloom.engine.answer_stream import AnswerStream, SendText
from chatloom.engine.events import Event, Form, NodeFinished, NodeRetried, NodeRun, NodeStarted, RoundStarted
from chatloom.engine.execution import Execution, Paused, RunFailure, TooManySteps
from chatloom.engine.frame import MISSING, Frame, Provenance, State
from chatloom.engine.graph import FAILURE, Graph, Node, NodeResult
from chatloom.engine.task_group import TaskGroup
from chatloom.errors import ChatloomError, NodeError, SetupError
from chatloom.values import as_text

T = TypeVar("T")

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(
        self,
        graph: Graph,
        state: State,
        execution: Execution,
        on_text: SendText,
        outer: Frame | None = None,
        rounds: tuple[tuple[str, int], ...] = (),
    ) -> None:
        self.graph, self.state, self.execution, self.rounds = graph, state, execution, rounds
        self.frame = Frame(state["values"], outer, state.setdefault("provenance", {}))
        self._settled = set(state["handles"])
        self.answers = AnswerStream(graph, self.frame, self._settled, on_text, state["speech"])
        self._decided: dict[Node, int] = {}
        self._reached: dict[Node, Node] = {}  # each node with a taken edge, and where that came from
        self._paused = False
        self._tasks = TaskGroup()

    async def run(self) -> None:
        """Raises `RunFailure`, or `Paused` with `state` ready for another `Scheduler` to go on from."""
        for answer in self.graph.released_at_start:
            self.answers.release(answer)
        await self._tasks.run(partial(self._follow, self.graph.root))
        if self._paused:
            self.state["speech"] = self.answers.save()
            raise Paused

    async def _follow(self, node: Node) -> None:
        """Follow a path in one task. Only a fork starts another."""
        handles = self.state["handles"]
        while True:
            handle = handles.get(node.spec.id) or await self._run_node(node)
            ready = self._route(node, handle) if handle else None
            if not ready:
                return
            node = ready[0]
            for other in ready[1:]:
                self._tasks.add(partial(self._follow, other))

    def _route(self, finished: Node, handle: str) -> list[Node]:
        """Decide the node's edges and those of the nodes skipped with them. Returns the nodes now ready."""
        ready: list[Node] = []
        released: list[Node] = []
        settling = [finished]
        for node in settling:
            self._settled.add(node.spec.id)
            for edge in node.outgoing:
                target = edge.target
                if node is finished and (edge.handle == handle or not node.branches):
                    self._reached[target] = node
                    released += edge.releases
                self._decided[target] = decided = self._decided.get(target, 0) + 1
                if decided == len(target.incoming):
                    (ready if target in self._reached else settling).append(target)
        self.answers.advance()
        for answer in released:
            self.answers.release(answer)
        return ready

    async def _run_node(self, node: Node) -> str | None:
        """Run the node and apply its result. Returns the handle it leaves by, or None if it paused."""
        execution, spec = self.execution, node.spec
        if len(execution.nodes) >= execution.max_steps:
            raise TooManySteps(
                f"The run passed {execution.max_steps:,} steps. Raise `limits.steps` in the config."
            )
        predecessor = self._reached.get(node)
        record = NodeRun(
            len(execution.nodes) + 1, spec.id, spec.type, spec.title,
            predecessor.spec.id if predecessor else None, self.rounds, time(), {}, {},
        )  # fmt: skip
        execution.nodes.append(record)
        execution.emit(NodeStarted(record))
        if node.body and node.body.has_answers:
            self.answers.release(node)
        began = perf_counter()
        try:
            result = await self._attempt(NodeContext(self, node, record))
        except Paused:
            record.status, self._paused = "paused", True
            return None
        except (asyncio.CancelledError, TooManySteps):
            record.status = "stopped"
            raise
        else:
            self._apply(node, record, result)
            return result.handle
        finally:
            record.elapsed = perf_counter() - began
            execution.emit(NodeFinished(record))

    async def _attempt(self, ctx: "NodeContext[Any]") -> NodeResult:
        node, record, retries = ctx.node, ctx.record, 0
        while True:
            try:
                result = await node.step.run(ctx)
            except (Paused, TooManySteps):
                raise
            except Exception as error:
                self.answers.forget(node.spec.id)
                self.state["memos"].pop(node.spec.id, None)
                if retries >= node.recovery.retries or isinstance(error, SetupError):
                    return self._recover(node, record, error)
                retries += 1
                self.execution.emit(NodeRetried(record, retries, str(error)))
                await asyncio.sleep(node.recovery.interval)
            else:
                record.status = "succeeded"
                return result

    def _recover(self, node: Node, record: NodeRun, error: Exception) -> NodeResult:
        record.error = str(error)
        if not isinstance(error, ChatloomError | RunFailure):
            log.error("Node %s met an unexpected error", node.spec, exc_info=error)
            record.error = f"unexpected {type(error).__name__}: {error}"
        cause = error.cause if isinstance(error, RunFailure) else error
        if not node.recovery.fail_branch and node.recovery.defaults is None:
            record.status = "failed"
            message = record.error if isinstance(error, RunFailure) else f"Node {node.spec}: {record.error}"
            raise RunFailure(message, cause)
        record.status = "exception"
        self.execution.handled_failures += 1
        outputs = {"error_message": record.error, "error_type": type(cause).__name__}
        if node.recovery.fail_branch:
            return NodeResult(outputs, FAILURE)
        return NodeResult({**(node.recovery.defaults or {}), **outputs})

    def _apply(self, node: Node, record: NodeRun, result: NodeResult) -> None:
        node_id = node.spec.id
        record.outputs = self.frame.values[node_id] = result.outputs
        record.handle = self.state["handles"][node_id] = result.handle
        self.state["memos"].pop(node_id, None)
        if result.changes:
            self.execution.apply(result.changes)
        if node.step.is_end:
            outputs = self.execution.outputs
            answers = outputs.get("answer"), result.outputs.get("answer")
            outputs |= result.outputs
            if all(isinstance(answer, str) for answer in answers):  # As in Dify, this output is concatenated.
                outputs["answer"] = "".join(map(str, answers))
        if result.writes:
            for (owner, name), value in result.writes.items():
                (self.frame.owner(owner) or {})[name] = value
                if owner == "conversation":
                    self.execution.written.add(name)


class NodeContext(Generic[T]):
    """Everything that a running node can reach."""

    __slots__ = ("_scheduler", "frame", "node", "record", "turn")

    def __init__(self, scheduler: Scheduler, node: Node, record: NodeRun) -> None:
        self._scheduler, self.node, self.record = scheduler, node, record
        self.frame = scheduler.frame
        self.turn: T = scheduler.execution.turn

    def get(self, selector: Sequence[str]) -> Any:
        """The value, or None if it is missing."""
        value = self.frame.get(selector)
        return None if value is MISSING else value

    def need(self, selector: Selector) -> Any:
        """The value, which may be null but not missing."""
        value = self.frame.get(selector)
        if value is MISSING:
            raise missing(selector)
        return value

    def read(self, bindings: Sequence[Binding]) -> dict[str, Any]:
        """The bound values, null where missing. They are recorded as the node's inputs."""
        values = self.record.inputs = {b.variable: self.get(b.value_selector) for b in bindings}
        return values

    def fill(self, text: Text, *, keep_missing: bool = False) -> str:
        """The text with its values. A missing one fails, or with `keep_missing` shows as its path."""

        def text_of(selector: Selector) -> str:
            if keep_missing and self.frame.get(selector) is MISSING:
                return str(selector)
            return as_text(self.need(selector))

        return text.fill(text_of)

    def within(self, frame: Frame) -> "NodeContext[T]":
        """This context, with the variables of one of its container's rounds."""
        inner: NodeContext[T] = NodeContext(self._scheduler, self.node, self.record)
        inner.frame = frame
        return inner

    def set_provenance(self, **provenance: Unpack[Provenance]) -> None:
        """Not part of the result, since it also describes the default outputs of a node that fails."""
        self.frame.provenance[self.node.spec.id] = provenance

    def commit(self, changes: Any) -> None:
        """Have changes applied now, rather than with the result. A failure or a stop does not undo them.

        This is for what a model is about to be shown: its reply may reach the user before the node ends,
        and a parallel branch must number its citations after these.
        """
        self._scheduler.execution.apply(changes)

    def emit(self, event: Event) -> None:
        self._scheduler.execution.emit(event)

    def stream(self, output: str) -> Callable[[str], None]:
        """A function that takes an output's text as it is written, for the answers that show it."""
        return self._scheduler.answers.stream((self.node.spec.id, output))

    def memo(self, fresh: Callable[[], Any]) -> Any:
        """The node's progress, as plain data that survives a pause. `fresh` makes it the first time."""
        memos = self._scheduler.state["memos"]
        if self.node.spec.id not in memos:
            memos[self.node.spec.id] = fresh()
        return memos[self.node.spec.id]

    def pause(self, form: Form) -> Paused:
        self._scheduler.execution.forms.append(form)
        return Paused()

    def tolerate_failure(self) -> None:
        """Note a failure that the node itself handled, which makes the run only partly successful."""
        self._scheduler.execution.handled_failures += 1

    async def run_body(self, index: int, state: State, on_text: Callable[[str], None]) -> Frame:
        """Run a container's body once. Returns the round's variables."""
        outer, body = self._scheduler, self.node.body
        assert body is not None
        await asyncio.sleep(0)  # a body that never waits must not hold up other runs
        self.emit(RoundStarted(self.record, index))
        rounds = (*outer.rounds, (self.node.spec.id, index))
        scheduler = Scheduler(
            body, state, outer.execution, lambda text, _: on_text(text), outer.frame, rounds
        )
        await scheduler.run()
        return scheduler.frame


def missing(selector: Selector) -> NodeError:
    if len(selector) < 2:
        return NodeError("a variable was never chosen. Pick one in the node's settings.")
    return NodeError(
        f"the variable {{{{#{selector}#}}}} has no value: its node was skipped or does not give it. "
        "Join the branches with a variable aggregator, or correct the reference."
    )
