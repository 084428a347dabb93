"""The `data` of the events about nodes, iterations, loops, agents and forms."""

from chatloom.dsl.export import Export
from chatloom.dsl.old_nodes import CONTAINERS
from chatloom.engine.events import AgentThought, NodeFinished, NodeRetried, NodeRun, NodeStarted, RoundStarted
from chatloom.server.dify.agent_logs import AgentLogs
from chatloom.server.dify.shapes import files_among, part_id
from chatloom.turn import TIMEOUT_ACTION
from chatloom.values import Json

NodeEvent = NodeStarted | NodeRetried | RoundStarted | NodeFinished | AgentThought

_MARKERS = ("iteration-start", "loop-start")


class NodeFrames:
    def __init__(self, export: Export, run_id: str) -> None:
        self._export, self._run_id = export, run_id
        self._agent_logs = AgentLogs(run_id)
        self._body_totals: dict[tuple[str, object], tuple[int, int]] = {}
        """For each container under way, the steps and tokens of its body so far."""

    def of(self, event: NodeEvent) -> list[tuple[str, Json]]:
        if isinstance(event, AgentThought):
            return [("agent_log", log) for log in self._agent_logs.of(event)]
        node = event.node
        kind, identity = node.node_type, self._identity(node)
        if kind in _MARKERS:
            return []
        if isinstance(event, RoundStarted):
            return [(f"{kind}_next", identity | {"id": node.node_id, "index": event.index})]
        if isinstance(event, NodeRetried):
            retry = {"status": "retry", "error": event.error, "retry_index": event.attempt, "outputs": None}
            return [("node_retry", identity | _ending(node) | retry)]
        if isinstance(event, NodeStarted):
            frames = [("node_started", identity | {"inputs": None})]
            if kind in CONTAINERS:
                frames.append(
                    (f"{kind}_started", identity | {"id": node.node_id, "inputs": {}, "metadata": {}})
                )
            return frames
        return [] if node.status == "paused" else self._finished(node, identity | _ending(node))

    def _finished(self, node: NodeRun, data: Json) -> list[tuple[str, Json]]:
        for depth, (container, _) in enumerate(node.rounds):
            steps, tokens = self._body_totals.get(key := (container, node.rounds[:depth]), (0, 0))
            self._body_totals[key] = (steps + 1, tokens + (node.usage.total_tokens if node.usage else 0))
        if node.node_type not in CONTAINERS:
            logs = [("agent_log", log) for log in self._agent_logs.end(node.index, data["error"])]
            return [*logs, *_form_outcome(node), ("node_finished", data)]
        steps, tokens = self._body_totals.pop((node.node_id, node.rounds), (0, 0))
        totals = {"id": node.node_id, "steps": steps, "total_tokens": tokens}
        return [(f"{node.node_type}_completed", data | totals), ("node_finished", data)]

    def _identity(self, node: NodeRun) -> Json:
        identity: Json = {
            "id": part_id(self._run_id, "0", node.index),
            "node_id": node.node_id,
            "node_type": node.node_type,
            "title": node.title,
            "index": node.index,
            "predecessor_node_id": node.predecessor,
            "created_at": int(node.started_at),
            "extras": {},
            "iteration_id": None,
            "loop_id": None,
        }
        for container, _ in node.rounds:
            if spec := self._export.nodes.get(container):  # a stored run may be older than the export
                identity[f"{spec.type}_id"] = container
        return identity


def _form_outcome(node: NodeRun) -> list[tuple[str, Json]]:
    if node.node_type != "human-input" or not (outputs := node.outputs) or "__action_id" not in outputs:
        return []
    identity = {"node_id": node.node_id, "node_title": node.title}
    if outputs["__action_id"] == TIMEOUT_ACTION:
        expired = node.details.get("expiration_time", int(node.started_at))
        return [("human_input_form_timeout", identity | {"expiration_time": expired})]
    filled = {
        "rendered_content": outputs["__rendered_content"],
        "action_id": outputs["__action_id"],
        "action_text": outputs["__action_value"],
        "submitted_data": node.inputs,
    }
    return [("human_input_form_filled", identity | filled)]


def _ending(node: NodeRun) -> Json:
    cost: Json = {}
    if usage := node.usage:
        price = f"{usage.total_price:f}"
        cost = {"total_tokens": usage.total_tokens, "total_price": price, "currency": usage.currency}
    stopped = node.status == "stopped"  # Dify's clients know no such status for a node
    return {
        "inputs": node.inputs,
        "process_data": node.details | _request_sent(node.calls[-1]) if node.calls else node.details,
        "outputs": node.outputs,
        "status": "failed" if stopped else node.status,
        "error": "The run ended before this node did." if stopped else node.error,
        "elapsed_time": node.elapsed,
        "execution_metadata": cost,
        "finished_at": int(node.started_at + node.elapsed),
        "files": files_among(node.outputs),
    }


def _request_sent(call: Json) -> Json:
    return {
        "prompts": [{"role": m["role"], "text": m["text"], "files": m["files"]} for m in call["messages"]],
        "model_provider": call["model"]["provider"],
        "model_name": call["model"]["name"],
        "usage": call.get("usage"),
    }
