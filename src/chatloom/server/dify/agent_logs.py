"""An agent node's steps as the `data` of Dify's `agent_log` events: each round, and the calls within it."""

from dataclasses import dataclass, field

from chatloom.engine.events import AgentThought
from chatloom.server.dify.shapes import derived_id, part_id, tool_arguments
from chatloom.values import Json


@dataclass(slots=True)
class _Round:
    first: AgentThought
    responses: list[Json] = field(default_factory=list)
    open_call: int = 0
    """The position of the call that has begun and not yet ended."""


class AgentLogs:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._rounds: dict[int, _Round] = {}
        """The round under way in each visit to an agent."""

    def of(self, step: AgentThought) -> list[Json]:
        logs, current = [], self._rounds.get(step.visit)
        if current is None or current.first.round != step.round:
            logs += self.end(step.visit)
            current = self._rounds[step.visit] = _Round(step)
            logs.append(self._log(step, "start", {}))
        if not step.tool:
            return logs
        if current.open_call != step.position:
            current.open_call = step.position
            return [*logs, self._log(step, "start", {}, is_call=True)]
        response = {
            "tool_call_name": step.tool,
            "tool_call_input": tool_arguments(step),
            "tool_response": step.observation,
        }
        current.responses.append(response)
        return [*logs, self._log(step, "success", {"output": response}, is_call=True)]

    def end(self, visit: int, error: str | None = None) -> list[Json]:
        """Ends the visit's round, if one is under way."""
        if not (ended := self._rounds.pop(visit, None)):
            return []
        output = {"llm_response": ended.first.thought, "tool_responses": ended.responses}
        return [
            self._log(ended.first, "error" if error else "success", {"output": output}) | {"error": error}
        ]

    def _log(self, step: AgentThought, status: str, data: Json, *, is_call: bool = False) -> Json:
        execution_id = part_id(self._run_id, "0", step.visit)
        round_id = derived_id(execution_id, "round", str(step.round))
        return {
            "node_execution_id": execution_id,
            "node_id": step.node_id,
            "id": derived_id(round_id, str(step.position)) if is_call else round_id,
            "parent_id": round_id if is_call else None,
            "label": f"CALL {step.tool}" if is_call else f"ROUND {step.round}",
            "status": status,
            "error": None,
            "data": data,
            "metadata": {},
        }
