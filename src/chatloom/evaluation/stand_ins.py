"""An app whose nodes return what was recorded, so that a replay reaches nothing outside the process.

Only the node types that are listed here as harmless really run. Any other, even a new one, is replaced.
"""

import json
import re
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from chatloom.agents.steps import Observation, OfferedTool
from chatloom.app import App
from chatloom.call_record import ToolCallRecord, as_record, as_records
from chatloom.conversation import source_from_json
from chatloom.dsl.export import EdgeSpec, NodeSpec
from chatloom.engine.frame import ExtractedDocument
from chatloom.engine.graph import SUCCESS, Graph, Node, NodeResult
from chatloom.errors import NodeError, SetupError
from chatloom.evaluation.recordings import RecordedTurn
from chatloom.evaluation.words import Phrase
from chatloom.models.base import Chunk, Finish, Model, Request, ToolCall, ToolSpec, Usage
from chatloom.nodes.registry import Context
from chatloom.runtime.trace import with_files
from chatloom.values import Json, as_text, dumps, files_in, to_json

ANSWERING_TYPES = ("llm", "agent", "proxy")
"""The node types whose replies are checked against their prompts."""
_MODEL_TYPES = (*ANSWERING_TYPES, "question-classifier", "parameter-extractor")
_HARMLESS = (
    *("start", "answer", "end", "assigner", "if-else", "list-operator", "template-transform"),
    *("variable-aggregator", "iteration", "iteration-start", "loop", "loop-start", "loop-end"),
)
_EMPTY: dict[str, Json] = {
    "http-request": {"status_code": 200, "body": "", "headers": {}, "files": []},
    "tool": {"text": "", "files": [], "json": []},
    "document-extractor": {"text": ""},
}
_LISTED_TOOL = re.compile(r'^([\w-]+): ((?s:.*?)) (\{.*"properties".*\})$', re.M)

NodeRunKey = tuple[str, tuple[tuple[str, int], ...]]
"""A node's id, and the round of each container around it."""


def node_run_key(node_id: str, rounds: Sequence[Sequence[Any]]) -> NodeRunKey:
    return node_id, tuple((container, index) for container, index in rounds)


@dataclass(slots=True)
class Playback:
    """One turn's recording, and what happened in replaying it."""

    recorded: RecordedTurn
    node_runs: dict[NodeRunKey, Json] = field(default_factory=dict)
    obstacle: Phrase | None = None
    gaps: list[str] = field(default_factory=list)
    """The nodes whose results were read but never recorded. They were treated as empty."""
    last_request: tuple[Model, Request] | None = None
    """The last request of an answering node, with the real model that it was meant for."""

    def __post_init__(self) -> None:
        nodes = self.recorded.trace["nodes"] if self.recorded.trace else ()
        ended = (node for node in nodes if node["status"] != "paused")
        self.node_runs = {node_run_key(node["node_id"], node["rounds"]): node for node in ended}

    def source(self, name: str) -> Json | None:
        return next((source for source in self.recorded.sources if source["name"] == name), None)

    def give_up(self, key: str, subject: object = "") -> NodeError:
        """The reason is kept, because the node's fail branch may catch the error."""
        self.obstacle = self.obstacle or Phrase(key, {"subject": str(subject)})
        return NodeError(self.obstacle.text())


class _Reply(NamedTuple):
    text: str
    tool_calls: Sequence[ToolCallRecord] = ()


@dataclass(slots=True)
class _Script:
    node: NodeSpec
    replies: Iterator[_Reply]
    is_answering: bool
    failure: str | None = None


current_playback: ContextVar[Playback] = ContextVar("current_playback")
_script: ContextVar[_Script] = ContextVar("script")


class RecordedModel:
    """Has a real model's window and cache, and gives the running node's recorded replies."""

    def __init__(self, real: Model, *, links_files: bool) -> None:
        self._real = real
        self.info = real.info if links_files else replace(real.info, files_by_url=False)

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        script, playback = _script.get(), current_playback.get()
        if (reply := next(script.replies, None)) is None:
            raise (
                NodeError(script.failure) if script.failure else playback.give_up("other_steps", script.node)
            )
        if script.is_answering:
            playback.last_request = self._real, request
        yield reply.text
        for tool in reply.tool_calls:
            yield ToolCall("", tool["name"], tool["arguments"])
        yield Finish("stop", Usage())


class _UnrecordedOutputs(dict[str, Any]):
    """The outputs of a node that was not recorded. They matter only if another node reads them."""

    def __init__(self, outputs: Json, node: str) -> None:
        super().__init__(outputs)
        self._node, self._gaps = node, current_playback.get().gaps

    def get(self, name: str, default: Any = None) -> Any:
        if self._node not in self._gaps:
            self._gaps.append(self._node)
        return super().get(name, default)


class StandIns:
    def __init__(self, app: App, recorded_with: App, *, searches: bool) -> None:
        """With `searches`, retrieval nodes search today's knowledge."""
        self._plans, self._searches = app.plan.nodes, searches
        self._may_run_code = not (app.settings.code.network or app.settings.code.private_hosts)
        self._version, before = recorded_with.version, recorded_with.export.nodes
        self.edited = {
            spec.id
            for spec in app.export.nodes.values()
            if spec.id in before and _behaviour_of(spec.data) != _behaviour_of(before[spec.id].data)
        }
        self.app = replace(app, plan=replace(app.plan, graph=self._graph(app.plan.graph)))

    def _graph(self, graph: Graph) -> Graph:
        nodes = [
            Node(
                node.spec,
                node.step
                if node.spec.type in _HARMLESS
                else replace(node.step, run=partial(self._run, node)),
                replace(node.recovery, retries=0),
                node.body and self._graph(node.body),
            )
            for node in graph.nodes.values()
        ]
        edges = [edge for node in graph.nodes.values() for edge in node.outgoing]
        return Graph(nodes, [EdgeSpec(e.source.spec.id, e.target.spec.id, e.handle) for e in edges])

    async def _run(self, node: Node, ctx: Context) -> NodeResult:
        playback, kind = current_playback.get(), node.spec.type
        node_run = playback.node_runs.get((node.spec.id, ctx.record.rounds))
        if kind in _MODEL_TYPES:
            return await self._run_model_node(node, ctx, node_run)
        if kind == "knowledge-retrieval" and self._searches:
            _script.set(
                _Script(node.spec, iter([*_replies(node_run), _Reply(""), _Reply("")]), is_answering=False)
            )
            return await node.step.run(ctx)
        if kind == "code" and self._may_run_code and not self._is_same_code(node, ctx, node_run):
            with suppress(*[SetupError] * bool(node_run)):  # this machine may lack what the server's code has
                return await node.step.run(ctx)
        if node_run:
            return _as_recorded(node, ctx, node_run)
        if kind == "document-extractor" and _are_stored(
            ctx.get(node.spec.data.get("variable_selector") or ())
        ):
            return await node.step.run(ctx)
        return _from_sources(node, ctx)

    def _is_same_code(self, node: Node, ctx: Context, node_run: Json | None) -> bool:
        bindings = node.spec.data.get("variables") or ()
        given = {b.get("variable"): ctx.get(b.get("value_selector") or ()) for b in bindings}
        recorded = current_playback.get().recorded
        is_edited = node.spec.id in self.edited or recorded.is_of_other_version(self._version)
        return bool(node_run and not is_edited and to_json(given) == node_run["inputs"])

    async def _run_model_node(self, node: Node, ctx: Context, node_run: Json | None) -> NodeResult:
        playback, is_answering = current_playback.get(), node.spec.type in ANSWERING_TYPES
        guessed = None if node_run else self._reply_without_trace(node)
        replies = _replies(node_run) if node_run else [_Reply(guessed or "{}" * (not is_answering))]
        is_gap = not node_run and guessed is None
        _script.set(
            script := _Script(
                node.spec, iter(replies), is_answering and not is_gap, node_run["error"] if node_run else None
            )
        )
        if run_with_tools := self._plans[node.spec.id].run_with_tools:
            if not node_run:
                raise playback.give_up("no_result", node.spec)
            result = await run_with_tools(ctx, _recorded_tools(node_run, playback))
        elif node.spec.type == "agent" and node_run:
            return _as_recorded(node, ctx, node_run)
        else:
            result = await node.step.run(ctx)
        if is_answering and next(script.replies, None):
            raise playback.give_up("other_steps", node.spec)
        if node_run and node_run["handle"] != result.handle and node.step.branches:
            raise playback.give_up("other_steps", node.spec)
        return (
            replace(result, outputs=_UnrecordedOutputs(result.outputs, str(node.spec))) if is_gap else result
        )

    def _reply_without_trace(self, node: Node) -> str | None:
        playback = current_playback.get()
        if node.spec.type == "question-classifier":
            found = {s["name"].partition(".")[0] for s in playback.recorded.sources if s["passages"]}
            handles = {e.handle for e in node.outgoing if found & _reached([e.target]).keys()}
            if len(handles) != 1:
                raise playback.give_up("no_result", node.spec)
            return dumps({"category_id": handles.pop()})
        if node.spec.type != "llm":
            return None
        later = _reached([edge.target for edge in node.outgoing]).values()
        is_shown = any((node.spec.id, "text") in (other.step.answer_parts or ()) for other in later)
        is_last = not any(other.spec.type in ANSWERING_TYPES for other in later)
        run = playback.recorded.run
        return (run.answer or as_text(next(iter(run.outputs.values()), ""))) if is_shown or is_last else None


def _behaviour_of(data: Mapping[str, Any]) -> Json:
    return {name: value for name, value in data.items() if name not in ("title", "desc", "selected")}


def _reached(nodes: list[Node]) -> dict[str, Node]:
    found: dict[str, Node] = {}
    while nodes:
        if (node := nodes.pop()).spec.id not in found:
            found[node.spec.id] = node
            nodes += [edge.target for edge in node.outgoing]
    return found


def _are_stored(value: Any) -> bool:
    return all(file.id for file in files_in(value))


def _replies(node_run: Json | None) -> list[_Reply]:
    """A node's recorded replies, except those that only call `read_more`."""
    calls = as_records(node_run["calls"]) if node_run else ()
    replies = (_Reply(call["reply"], call.get("tool_calls", ())) for call in calls if "reply" in call)
    return [reply for reply in replies if {tool["name"] for tool in reply.tool_calls} != {"read_more"}]


def _as_recorded(node: Node, ctx: Context, node_run: Json) -> NodeResult:
    if node_run["status"] != "succeeded":
        raise NodeError(node_run["error"] or "it was stopped.")
    inputs, outputs = node_run["inputs"], with_files(node_run["outputs"])
    if node.spec.type == "knowledge-retrieval":
        ctx.set_provenance(search_query=_search_text(node, ctx))
    elif node.spec.type == "document-extractor":
        texts = outputs["text"] if isinstance(outputs["text"], list) else [outputs["text"]]
        files = files_in(with_files(inputs["files"]))
        pairs = zip(files, texts, strict=False)
        ctx.set_provenance(
            documents=[ExtractedDocument(id=f.id or f.url, title=f.name, text=text) for f, text in pairs]
        )
    elif node.spec.type in ("http-request", "tool"):
        own = (s for s in current_playback.get().recorded.sources if s["name"].startswith(f"{node.spec.id}."))
        ctx.set_provenance(
            arguments=next((source["arguments"] for source in own), dumps(list(inputs.values())))
        )
    return NodeResult(outputs, node_run["handle"] or SUCCESS)


def _from_sources(node: Node, ctx: Context) -> NodeResult:
    """The result of a node that is in no trace, rebuilt from the turn's evidence."""
    playback, spec = current_playback.get(), node.spec
    if spec.type == "knowledge-retrieval":
        if (source := playback.source(f"{spec.id}.result")) is None:
            raise playback.give_up("no_passages", spec)
        ctx.set_provenance(search_query=_search_text(node, ctx))
        hits = [
            {"content": p["text"], "title": p["title"], "metadata": p["metadata"]} for p in source["passages"]
        ]
        return NodeResult({"result": hits})
    if spec.type not in _EMPTY:
        raise playback.give_up("no_result", spec)
    output = "body" if spec.type == "http-request" else "text"
    if source := playback.source(f"{spec.id}.{output}"):
        ctx.set_provenance(arguments=source["arguments"])
        return NodeResult(_EMPTY[spec.type] | {output: as_text(source["data"])})
    return NodeResult(_UnrecordedOutputs(_EMPTY[spec.type], str(spec)))


def _search_text(node: Node, ctx: Context) -> str:
    """A retrieval's query. Reading it notes no gap: the passages are the recorded ones, whatever it is."""
    gaps = current_playback.get().gaps
    known = len(gaps)
    text = as_text(ctx.get(node.spec.data.get("query_variable_selector") or ()))
    del gaps[known:]
    return text


def _recorded_tools(node_run: Json, playback: Playback) -> list[OfferedTool]:
    steps = [thought for thought in node_run["details"].get("thoughts", ()) if thought["tool"]]

    async def observe(name: str, arguments: Json) -> Observation:
        for at, step in enumerate(steps):
            if step["tool"] == name and not step["observation"].startswith("Error: the tool's input"):
                del steps[: at + 1]
                label, text = f"{name} {step['tool_input']}", step["observation"]
                sources = (source_from_json(s) for s in playback.recorded.sources if s["arguments"] == label)
                passages = next((source.passages for source in sources), ())
                return Observation(text, passages, failed=text.startswith("Error: "))
        raise playback.give_up("other_steps", node_run["title"])

    if not node_run["calls"]:
        return []
    first = as_record(node_run["calls"][0])
    specs = [ToolSpec(**spec) for spec in first.get("tool_specs", ()) if spec["name"] != "read_more"]
    listed = _LISTED_TOOL.findall(first.get("instruction", ""))  # ReAct describes its tools in words
    specs += [ToolSpec(name, description, json.loads(schema)) for name, description, schema in listed]
    return [OfferedTool(spec, partial(observe, spec.name)) for spec in specs]
