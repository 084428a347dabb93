"""`chatloom explain`."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from chatloom.app import App
from chatloom.call_record import CallRecord, SpanRecord, as_record
from chatloom.cli import options, terminal
from chatloom.cli.bills import cache_use, price_lines
from chatloom.cli.layout import counted, local_time, shortened
from chatloom.context.internal import count_tokens
from chatloom.errors import InputError, NotFoundError
from chatloom.evaluation.proxied import names_the_proxy, proxy_app
from chatloom.proxy import replay as proxied
from chatloom.runtime.what_if import recompile
from chatloom.services import Overrides, Services, SharedServices
from chatloom.settings import Budget, default_database, read_budget
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.bills import total_bill
from chatloom.store.queries.runs import find_run
from chatloom.testing import ScriptedModel
from chatloom.values import Json, clean_text

_COLOURS = {"evidence": "green", "carried": "cyan", "history": "blue", "summary": "magenta", "data": "yellow"}
_REASONS = {
    "budget": "no room in the budget",
    "irrelevant": "not about the query",
    "duplicate": "said elsewhere",
    "source-limit": "over its source's limit",
    "replaced": "a newer version exists",
    "expired": "too old",
    "denied": "on the deny-list",
}
_SHOWN_CHARACTERS = 150


@click.command("explain")
@click.argument("run_id", required=False, default="")
@click.option("--full", is_flag=True, help="Do not shorten long text.")
@click.option(
    "--budget", type=read_budget, metavar="auto|N", help="Compile again for this budget; needs --app."
)
@click.option("--app", "path", type=options.PATH, metavar="APP", help="Compile again with this export.")
@options.config
@options.as_json
def command(
    run_id: str, full: bool, budget: Budget | None, path: Path | None, config: Path | None, as_json: bool
) -> None:
    """Show what went into each prompt of a run, what did not, and why.

    RUN_ID is a run's id, or its start; by default the last run. Compiling again calls no model and
    changes no record.
    """
    if budget and not path:
        raise InputError("Compiling again needs the export too: add --app APP, or --app proxy.")
    app = (
        None
        if path is None
        else proxy_app(config)
        if names_the_proxy(path)
        else App.load(path, config=config)
    )
    run, trace, calls = asyncio.run(_read(clean_text(run_id).strip().lower(), app, budget))
    searches = list(_searches(trace))
    warnings = [] if app else [*trace["warnings"], *_handled_failures(trace)]
    summaries = trace.get("summaries", [])
    bill = None if app or "summaries" not in trace else total_bill(calls, summaries)
    if as_json:
        about = {name: getattr(run, name) for name in ("app", "conversation_id", "status", "query", "answer")}
        found = {"searches": searches, "calls": calls, "warnings": warnings, "bill": bill}
        terminal.say_json({"run_id": run.id, **about, "error": run.error, **found})
        return
    terminal.say(f"Run {run.id}  {local_time(run.created_at)}  {run.app}  {run.status}", bold=True)
    for line in filter(None, (run.query and f"Query: {_display(run.query, full)}", run.error, *warnings)):
        terminal.say(line)
    if app:
        terminal.say("Compiled again from the saved values. This is not what was sent.", colour="yellow")
    for search in searches:
        _show_search(search, full)
    for call in calls:
        _show_call(_name(call), as_record(call), full)
        if "watched" in call:
            terminal.say("\nThe proxy would have sent this in its place.", colour="yellow")
            _show_call(_name(call), call["watched"], full)
    if bill and (summaries or len(calls) > 1):
        _show_total(bill, len(summaries))
    if not calls:
        terminal.say("No model was called.")
    elif not full:
        terminal.note("\n--full shows long text whole.")


async def _read(run_id: str, app: App | None, budget: Budget | None) -> tuple[RunRecord, Json, list[Json]]:
    shared = SharedServices(default_database(), Overrides())
    try:
        run = await shared.database.read(lambda connection: find_run(connection, run_id))
        trace = await shared.database.read(lambda connection: read_trace(connection, run.id))
        if trace is None:
            raise NotFoundError(
                f"Run {run.id} has no trace: it is under way, its process died, or Dify ran it."
            )
        calls = []
        for node in filter(lambda node: node["calls"], trace["nodes"]):
            recorded = await _recompiled(app, shared, run, node, budget) if app else node["calls"]
            calls += [{"node": node["node_id"], "title": node["title"]} | call for call in recorded]
        return run, trace, calls
    finally:
        await shared.close()


async def _recompiled(
    app: App, shared: SharedServices, run: RunRecord, node: Json, budget: Budget | None
) -> list[Json]:
    if proxied.is_proxied(node):
        tree = await shared.database.read(
            lambda connection: proxied.read_tree(connection, run.conversation_id or "")
        )
        return [
            proxied.recompile(tree, run, node, budget or node["calls"][0]["budget"], app.settings).record()
        ]
    plan, first = app.plan.nodes.get(node["node_id"]), as_record(node["calls"][0])
    if plan and (plan.prompt is None or plan.prompt.stays_faithful):
        return list(node["calls"])
    # The run's model may have come from --model, so the export cannot say what its window was.
    stand_in = ScriptedModel("")
    stand_in.info = replace(stand_in.info, **first["model"], **first.get("cache", {}))
    shared.overrides = Overrides(stand_in)
    services = Services(app.name, app.export, app.settings, shared)
    return await recompile(app, services, run, node, [budget or first["budget"]])


def _searches(trace: Json) -> Iterator[Json]:
    """Each retrieval's results, since no call's record shows that a passage was never retrieved."""
    for node in trace["nodes"]:
        if node["node_type"] == "knowledge-retrieval" and node["status"] == "succeeded":
            hits = [
                {"title": hit["title"], "content": hit["content"], "score": hit["metadata"].get("score")}
                for hit in node["outputs"]["result"]
            ]
            query = node["inputs"].get("query", "")
            yield {"node": node["node_id"], "title": node["title"], "query": query, "results": hits}


def _handled_failures(trace: Json) -> Iterator[str]:
    for node in trace["nodes"]:
        if node["status"] == "exception":
            yield f"{node['title']} failed, and the run went on: {node['error']}"


def _show_search(search: Json, full: bool) -> None:
    terminal.say(f"\n{_name(search)}", bold=True)
    terminal.say(f"  {counted(len(search['results']), 'passage')} for: {_display(search['query'], full)}")
    for hit in search["results"]:
        text = _display(hit["content"], full, 10, _SHOWN_CHARACTERS // 2)
        terminal.say(f"    {hit['score'] or 0:.2f}  {hit['title']}: {text}")


def _name(step: Json) -> str:
    return step["node"] if step["title"] in ("", step["node"]) else f"{step['title']} ({step['node']})"


def _show_call(node_name: str, call: CallRecord, full: bool) -> None:
    model = call["model"]
    terminal.say(f"\n{node_name}, on {model['provider']}:{model['name']}", bold=True)
    terminal.say(f"  {_size(call)}")
    _show_bill(call)
    shares: Counter[str] = Counter()
    for message in call["messages"]:
        terminal.say(f"\n  {message['role']}", bold=True)
        for span in message["spans"]:
            text = message["text"][span["start"] : span["end"]]
            shares[span["origin"]] += (tokens := count_tokens(text))
            if text.strip():
                terminal.say(f"    {_label(span):20}", end="", colour=_COLOURS.get(span["origin"]))
                terminal.say(f"{tokens:6,}  {_display(text, full, 32)}")
        for tool_call in message.get("tool_calls", ()):
            terminal.say(
                f"    {'call':26}  {_display(tool_call['name'] + ' ' + tool_call['arguments'], full, 32)}"
            )
        for file in message["files"]:
            terminal.say(f"    {file['type']:26}  {file['name']}")
    terminal.say(f"\n  Tokens by origin: {', '.join(f'{name} {n:,}' for name, n in shares.most_common())}")
    if call["dropped"]:
        terminal.say("\n  Left out", bold=True)
    for piece in call["dropped"]:
        what = " ".join(filter(None, (piece["origin"], piece["label"], f"of turn {piece['turn']}")))
        terminal.say(f"    {what}: {counted(piece['pieces'], 'piece')}, {_REASONS[piece['reason']]}")
        terminal.say(f"      {_display(piece['preview'], full, 6)}")
    for note in call["notes"]:
        terminal.say(f"  Note: {note}")
    if call.get("reply"):
        terminal.say(f"\n  Reply: {_display(call['reply'], full, 4)}")


def _show_bill(call: CallRecord) -> None:
    if bill := call.get("bill"):
        dify = f" Dify's prompt: about {bill['faithful_cached_tokens']:,} cached."
        is_compared = call["budget"] and call["mode"] != "faithful" and call["cache"]["cache_discount"]
        terminal.say(f"  As the provider counts them: {cache_use(bill)}.{dify if is_compared else ''}")
        for line, colour in list(price_lines(total_bill([dict(call)]))) or [
            ("The model's price is not known.", None)
        ]:
            terminal.say(f"  {line}", colour=colour)
    elif "bill" in call:
        terminal.say("  The provider reported no usage, so the cost is not known.")


def _show_total(bill: Json, summaries: int) -> None:
    terminal.say("\nThe whole run", bold=True)
    terminal.say(f"  Prompt tokens that providers reported: {cache_use(bill)}.")
    if summaries:
        terminal.say(f"  Summaries: {counted(summaries, 'call')}, {bill['summary_tokens']:,} tokens.")
    for line, colour in price_lines(bill):
        terminal.say(f"  {line}", colour=colour)


def _size(call: CallRecord) -> str:
    tokens, faithful = f"{call['tokens']:,} tokens", f"{call['faithful_tokens']:,}"
    if call["mode"] == "overflow":
        return f"{tokens}, cut to the model's window from {faithful}."
    if call["mode"] == "appended":
        return f"{tokens}, laid out for the provider's cache; {faithful} without the budget."
    if call["mode"] == "compiled" and call["budget"] == "auto":
        return f"{tokens}, compact; {faithful} without the budget."
    if call["mode"] == "compiled":
        return f"{tokens}, compiled for a budget of {call['budget']:,}; {faithful} without the budget."
    return f"{tokens}, as Dify would send them."


def _label(span: SpanRecord) -> str:
    number = f" [{span['number']}]" if span["number"] else ""
    turn = f" turn {span['turn']}" if span["turn"] and span["origin"] != "evidence" else ""
    return f"{span['origin']}{number}{turn}"


def _display(text: str, full: bool, margin: int = 2, length: int = _SHOWN_CHARACTERS) -> str:
    return text.strip().replace("\n", "\n" + " " * margin) if full else shortened(text, length)
