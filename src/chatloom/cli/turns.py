"""Shared by `run`, `chat` and `demo`: continuing a conversation, and showing a run as it happens."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from chatloom.app import App
from chatloom.cli import terminal
from chatloom.cli.bills import cache_use, price_lines
from chatloom.cli.layout import indexing_progress, shortened
from chatloom.dsl.inputs import FILE_TYPES, Input
from chatloom.engine.events import AgentThought, Event, NodeFinished, NodeRetried, RunResult, TextDelta
from chatloom.errors import InputError, NoConversationError
from chatloom.runtime.host import DEFAULT_USER, Host
from chatloom.runtime.run import Run
from chatloom.runtime.text_interface import result_text
from chatloom.store.queries.runs import list_runs

_SLOW_NODE_SECONDS = 1


def parse_inputs(pairs: Iterable[str], declared: Sequence[Input]) -> dict[str, Any]:
    """A list of files is given by repeating its name."""
    lists = {field.variable for field in declared if field.type == "file-list"}
    inputs: dict[str, Any] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (equals and (name := name.strip())):
            raise InputError(f"Write --input NAME=VALUE, not `{shortened(pair, 60)}`.")
        inputs[name] = [*inputs.get(name, ()), value] if name in lists else value
    return inputs


async def find_conversation(
    host: Host, app: App, conversation_id: str | None, latest: bool
) -> tuple[str | None, dict[str, Any]]:
    """The conversation to go on with, if any, and the inputs that it last had."""
    if not (conversation_id or latest):
        return None, {}
    if not app.export.is_chat:
        raise InputError(f"{app.name} is a {app.mode} app, which has no conversations.")
    runs = await host.shared.database.read(
        lambda connection: list_runs(
            connection, limit=1, app=app.name, end_user=DEFAULT_USER, conversation_id=conversation_id
        )
    )
    if not runs and conversation_id:
        raise NoConversationError(conversation_id)
    if not runs:
        terminal.note(f"{app.name} has no conversation yet, so this starts one.")
        return None, {}

    async def load_files(value: Any) -> Any:
        if isinstance(value, list):
            return [await load_files(item) for item in value]
        is_file = isinstance(value, dict)
        return await host.shared.files.get(app.name, DEFAULT_USER, value["related_id"]) if is_file else None

    inputs = {
        field.variable: await load_files(value) if field.type in FILE_TYPES else value
        for field in app.export.inputs
        if (value := runs[0].inputs.get(field.variable)) is not None
    }
    return runs[0].conversation_id, inputs


async def index_folders(host: Host, app: App) -> None:
    """Indexes knowledge folders before the turn starts, so that the wait has a progress bar."""
    if any(node.type == "knowledge-retrieval" for node in app.export.nodes.values()):
        with indexing_progress() as progress:
            await host.services(app).retriever.prepare(progress)


async def follow(run: Run, show: Callable[[Event], None]) -> RunResult:
    """Shows each event. Ctrl-C stops the run, and its last events are still shown."""
    seen = 0
    while True:
        try:
            async for batch in run.batches(seen):
                seen += len(batch)
                for event in batch:
                    show(event)
            return run.result
        except asyncio.CancelledError:
            if run.stop_requested:  # a second Ctrl-C does not wait
                raise
            if task := asyncio.current_task():
                task.uncancel()
            run.stop()


class Printer:
    """Streams the answer to stdout, and notes retries, tool calls and slow nodes on stderr."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._printed: list[str] = []
        self._mid_line = False
        ends = [node.step for node in app.plan.graph.nodes.values() if node.step.is_end]
        self._has_one_output = all(len(end.answer_parts or ()) == 1 for end in ends)

    def show(self, event: Event) -> None:
        match event:
            case TextDelta(text, source) if text and self._streams(source):
                terminal.say(text, end="")
                self._printed.append(text)
                self._mid_line = not text.endswith("\n")
            case NodeRetried(node, attempt, error):
                self._note(f"{node.title} failed; retry {attempt}: {error}")
            case AgentThought(tool=tool, tool_input=arguments, observation="") if tool:
                self._note(f"Calling {tool} {shortened(arguments, 80)}")
            case NodeFinished(node) if node.elapsed > _SLOW_NODE_SECONDS and not self._printed:
                self._note(f"{node.title}: {node.elapsed:.1f} s")

    def finish(self, result: RunResult) -> None:
        if self._mid_line:
            terminal.say()
        text = result_text(self._app, result)
        if self._app.mode == "workflow" and text and text != "".join(self._printed):
            terminal.say(text.removesuffix("\n"))

    def _streams(self, source: tuple[str, ...]) -> bool:
        """Several outputs, or one that is not text, are printed as JSON once they are whole."""
        if self._app.mode != "workflow":
            return True
        node = self._app.export.nodes.get(source[0]) if source else None
        return bool(
            self._has_one_output and node and node.type in ("llm", "agent") and source[1:] == ("text",)
        )

    def _note(self, text: str) -> None:
        terminal.note(f"\n{text}" if self._mid_line and sys.stdout.isatty() else text)


def report(result: RunResult) -> None:
    """Prints a run's warnings, sources, tokens, cost and error on stderr."""
    for warning in result.warnings:
        terminal.warn(warning)
    for node in result.nodes:
        if node.status == "exception":
            terminal.warn(f"{node.title} failed, and the run went on: {node.error}")
    if result.citations:
        terminal.note(f"Sources: {sources(result.citations)}")
    for node in result.nodes:
        if node.node_type == "knowledge-retrieval" and (node.outputs or {}).get("result") == []:
            terminal.note(f"{node.title or node.node_id} found no passage.")
    if calls := [call for node in result.nodes for call in node.calls if "reply" in call]:
        tokens, faithful = (sum(call[key] for call in calls) for key in ("tokens", "faithful_tokens"))
        without = f" ({faithful:,} without the budget)" if any(call["budget"] for call in calls) else ""
        terminal.note(f"Prompt tokens: {tokens:,}{without}. See why: chatloom explain {result.run_id[:8]}")
        if result.bill.get("cached_tokens") or result.bill.get("cache_write_tokens"):
            terminal.note(f"As the provider counts them: {cache_use(result.bill)}.")
        for line, colour in price_lines(result.bill) if result.bill else ():
            terminal.note(line, colour=colour)
    if result.status == "stopped":
        terminal.note("Stopped. What was said so far is kept.")
    if result.error:
        terminal.error(result.error)


def sources(citations: Iterable[Mapping[str, Any]]) -> str:
    """Each document once, with the numbers of its passages."""
    documents: dict[tuple[str, bool], str] = {}
    for cited in citations:
        key = cited["document_name"], cited["carried"]
        documents[key] = f"{documents.get(key, '')}[{cited['position']}]"
    return ", ".join(
        f"{numbers} {name}{' (carried)' if carried else ''}" for (name, carried), numbers in documents.items()
    )
