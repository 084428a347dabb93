"""The middle of a turn: from a claimed conversation to the outcome that is to be stored."""

import asyncio
import logging
from dataclasses import asdict
from functools import cache, partial
from time import time
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from chatloom.app import App
from chatloom.conversation import source_to_json
from chatloom.dsl.types import fits
from chatloom.engine.events import SUCCEEDED, Event, NodeFinished, NodeRetried, RunStarted, TextDelta
from chatloom.engine.execution import Execution, Paused, RunFailure, TooManySteps
from chatloom.engine.frame import State, new_state
from chatloom.engine.scheduler import Scheduler
from chatloom.errors import SetupError
from chatloom.models.base import Usage
from chatloom.offload import VERY_LONG, copying_size, offload
from chatloom.prompts.recording.citations import citation_block
from chatloom.runtime.pause import restore_pause, save_pause
from chatloom.runtime.run import Run
from chatloom.runtime.trace import TRACE_VERSION, Masker, node_to_json
from chatloom.store.journal.records import Claim, Outcome
from chatloom.store.queries.bills import total_bill
from chatloom.turn import Turn, TurnEvidence
from chatloom.values import File, Json, describes_file, redact, to_json

_MANY_STEPS = 5000

log = logging.getLogger(__name__)


@cache
def public_id(kind: str, name: str) -> str:
    """Clients expect a UUID for things that we know by name."""
    return str(uuid5(NAMESPACE_URL, f"chatloom:{kind}:{name}"))


class TurnRunner:
    def __init__(self, app: App, run: Run, turn: Turn, claim: Claim) -> None:
        self._app, self._run, self._turn = app, run, turn
        self._secrets = turn.services.secrets
        self._masker = Masker(self._secrets)
        self._is_handed_off = claim.is_handed_off and turn.reply is None
        self._answer_parts = [run.record.answer]
        self._variables = _variables(app, claim)
        self._state = self._fresh_state(claim)
        emit = self._emit_masked if self._secrets else run.emit
        self._execution = Execution(turn, turn.add_evidence, emit, app.settings.limits.steps)

    async def outcome(self, saved: Json | None) -> Outcome:
        """`saved` is the state of a run that resumes after a pause."""
        run, result, turn = self._run, self._run.result, self._turn
        try:
            if saved:
                await self._restore(saved)
        except SetupError as error:
            result.status, result.error, result.error_type = "failed", str(error), type(error).__name__
        run.emit(RunStarted(run.id, result.conversation_id, turn.inputs, resumed=turn.reply is not None))
        if self._is_handed_off:
            result.status = "succeeded"
        elif run.preset_answer is not None:
            self._emit_text(run.preset_answer, ())
            result.status = "succeeded"
        elif result.status == "running":
            await self._run_graph()
        citations = turn.evidence.citations
        if result.status in SUCCEEDED and self._app.settings.citations_in_answer and citations:
            self._emit_text(citation_block(citations), ())
        size = self._size()
        return await offload(partial(self._outcome, size), size)

    def _size(self) -> int:
        nodes = self._execution.nodes
        if len(nodes) > _MANY_STEPS:
            return VERY_LONG
        return copying_size([(node.inputs, node.outputs, node.details, node.calls) for node in nodes])

    def _outcome(self, size: int) -> Outcome:
        run, result, turn = self._run, self._run.result, self._turn
        self._fill_result()
        values = self._state["values"]["conversation"]
        written = self._execution.written if result.status in SUCCEEDED else ()
        variables = {name: to_json(values[name]) for name in written}
        paused = result.status == "paused"
        return Outcome(
            run.record,
            self._trace,
            variables=variables,
            sources=[source_to_json(source, self._secrets) for source in turn.evidence.sources],
            model_nodes=turn.evidence.model_nodes,
            made=[file.id for file in turn.saved_files],
            pause=save_pause(self._state, self._execution, turn) if paused else None,
            forms=[asdict(form) for form in result.forms],
            size=size,
            is_for_person=self._is_handed_off,
            handoff_reason=self._app.settings.handoff.reason_in(variables),
        )

    async def _restore(self, saved: Json) -> None:
        files = self._turn.services.shared.files
        self._state = await restore_pause(saved, self._state, self._execution, self._turn, files)
        self._execution.handled_failures = self._run.record.handled_failures
        self._turn.add_evidence(TurnEvidence(citations=self._run.record.citations))

    async def _run_graph(self) -> None:
        run, result, seconds = self._run, self._run.result, self._app.settings.limits.seconds
        if run.stop_requested:
            result.status = "stopped"
            return
        try:
            async with asyncio.timeout(seconds) as run.deadline:
                await Scheduler(self._app.plan.graph, self._state, self._execution, self._emit_text).run()
            result.status = "partial-succeeded" if self._execution.handled_failures else "succeeded"
        except Paused:
            result.status, result.forms = "paused", self._execution.forms
        except (RunFailure, TooManySteps) as error:
            cause = error.cause if isinstance(error, RunFailure) else error
            result.status, result.error_type = "failed", type(cause).__name__
            result.error = redact(str(error), self._secrets)
        except TimeoutError:
            result.status = "stopped" if run.stop_requested else "failed"
            if not run.stop_requested:
                result.error = f"The run took over {seconds:g} s. Raise `limits.seconds` in the config."
                result.error_type = "TimeoutError"
        except Exception as error:  # the turn must still be finished, or its listeners would wait for ever
            log.exception("Run %s met an unexpected error", run.id)
            result.status, result.error_type = "failed", type(error).__name__
            result.error = redact(f"unexpected {result.error_type}: {error}", self._secrets)
        finally:
            run.deadline = None

    def _fill_result(self) -> None:
        """Fill in the result, and the record that is stored."""
        result, record, execution = self._run.result, self._run.record, self._execution
        result.nodes, result.warnings = execution.nodes, self._turn.warnings
        used = [*self._turn.summaries, *(node.usage for node in execution.nodes if node.usage)]
        result.usage = sum(used, Usage())
        calls = (call for node in execution.nodes for call in node.calls)
        result.bill = total_bill(calls, (usage.to_json() for usage in self._turn.summaries))
        result.answer = record.answer = "".join(self._answer_parts)
        result.citations = record.citations = list(self._turn.evidence.citations)
        shown: Json = {"answer": result.answer, "files": self._turn.evidence.shown_files}
        if self._is_handed_off:
            shown["handoff"] = {"kind": "message"}
        result.outputs = record.outputs = to_json(
            execution.outputs if self._app.mode == "workflow" else shown
        )
        result.elapsed = record.elapsed = max(time() - record.created_at, 0.0)
        record.status, record.error, record.usage = result.status, result.error, result.usage.to_json()
        record.steps, record.handled_failures = len(execution.nodes), execution.handled_failures
        searches = [node.outputs for node in execution.nodes if node.node_type == "knowledge-retrieval"]
        found = [outputs["result"] for outputs in searches if outputs and "result" in outputs]
        record.found_nothing = bool(found) and not any(found)

    def _emit_text(self, text: str, source: tuple[str, ...]) -> None:
        self._answer_parts.append(text)
        self._run.emit(TextDelta(text, source))

    def _emit_masked(self, event: Event) -> None:
        if isinstance(event, NodeFinished):
            self._masker.mask(event.node)
        elif isinstance(event, NodeRetried):
            # The node's values may still change, which the run's masker would miss, since it caches them.
            Masker(self._secrets).mask(event.node)
            event.error = redact(event.error, self._secrets)
        self._run.emit(event)

    def _trace(self) -> Json:
        after = self._state["values"]["conversation"] if self._run.result.status in SUCCEEDED else {}
        changes = {name: after[name] for name in self._execution.written if name in after}
        return {
            "version": TRACE_VERSION,
            "nodes": [node_to_json(node) for node in self._execution.nodes],
            "variable_changes": redact(changes, self._secrets),
            "warnings": self._turn.warnings,
            "summaries": [usage.to_json() for usage in self._turn.summaries],
        }

    def _fresh_state(self, claim: Claim) -> State:
        record, turn = self._run.record, self._turn
        system: dict[str, Any] = {
            "files": turn.files,
            "user_id": record.end_user,
            "app_id": public_id("app", record.app),
            "workflow_id": public_id("workflow", record.app),
            "workflow_run_id": record.id,
            "timestamp": int(record.created_at),
        }
        if self._app.mode != "workflow":
            chat = {"conversation_id": record.conversation_id, "dialogue_count": claim.turns + 1}
            system |= chat | {"query": record.query}
        return new_state({"sys": system, "env": turn.environment, "conversation": self._variables})


def _variables(app: App, claim: Claim) -> dict[str, Any]:
    """Stored values, except where an edit to the app has changed a variable's type."""
    values = {}
    for variable in app.export.conversation_variables:
        value = claim.variables.get(variable.name, variable.value)
        if "file" in variable.value_type:
            value = _as_files(value)
        values[variable.name] = value if fits(value, variable.value_type) else variable.value
    return values


def _as_files(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_files(item) for item in value]
    return File.from_json(value) if describes_file(value) else value
