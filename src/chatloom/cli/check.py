"""`chatloom check`."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import click

from chatloom.app import App, find_exports
from chatloom.cases.suite import is_suite
from chatloom.cli import options, terminal
from chatloom.config import nearest_config
from chatloom.errors import ExportError, SetupError
from chatloom.runtime.check import Problem, Report, check, check_live
from chatloom.runtime.model_check import LiveCheck
from chatloom.server.features.settings import Features
from chatloom.server.settings import ServerSettings
from chatloom.services import Overrides, SharedServices
from chatloom.settings import Budget
from chatloom.values import Json

_COLOURS = {"ready": "green", "needs-setup": "yellow", "unsupported": "red", "invalid": "red"}
_KINDS = {"blocker": "Cannot run", "setup": "Set up", "flaw": "Flaw", "advice": "Advice"}


@click.command("check")
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@options.budget
@options.model
@options.knowledge
@click.option("--live", is_flag=True, help="Also make one small call to each model, with your keys.")
@options.config
@options.as_json
def command(
    paths: Sequence[Path],
    budget: Budget | None,
    model: str | None,
    knowledge: str | None,
    live: bool,
    config: Path | None,
    as_json: bool,
) -> None:
    """List every problem of exports, given as files or folders. No app runs.

    Exits with 1 if an export is unsupported or invalid.
    """
    overrides = Overrides(model, budget, knowledge)
    checked = list(_reports(paths, config, SharedServices(None, overrides)))
    reports = [report for report, _ in checked]
    live_checks = {
        report.path: asyncio.run(check_live(report, file, overrides)) for report, file in checked if live
    }
    if as_json:
        terminal.say_json([_as_json(report, live_checks.get(report.path)) for report in reports])
    else:
        _show(reports, live_checks)
    if any(report.status in ("unsupported", "invalid") for report in reports):
        raise SystemExit(1)


def _reports(
    paths: Sequence[Path], config: Path | None, shared: SharedServices
) -> Iterator[tuple[Report, Path | None]]:
    """Each export's report, with the config file that applies to the export."""
    for path in dict.fromkeys(paths):
        configs = {found: config or nearest_config(found, path) for found in find_exports(path)}
        reports = (check(found, file, shared, _serving_problems) for found, file in configs.items())
        exports = [r for r in reports if r.path == path or r.status != "invalid" or not is_suite(r.path)]
        if not exports:
            exports = [
                Report(
                    path, "invalid", [Problem(None, "the folder holds no .yml or .yaml export.", "blocker")]
                )
            ]
        yield from ((report, configs.get(report.path)) for report in exports)


def _as_json(report: Report, live_checks: Sequence[LiveCheck] | None) -> Json:
    live = {} if live_checks is None else {"live": [asdict(call) for call in live_checks]}
    return asdict(report) | {"path": str(report.path)} | live


def _serving_problems(app: App) -> Iterator[Problem]:
    try:
        app.config.server(ServerSettings)
    except SetupError as error:
        yield Problem(None, str(error), "setup")
    try:
        Features.of(app.export)
    except ExportError as error:
        yield Problem(None, str(error), "blocker")


def _show(reports: Sequence[Report], live_checks: Mapping[Path, Sequence[LiveCheck]]) -> None:
    for report in reports:
        terminal.say(f"{report.status:12}", end=" ", colour=_COLOURS[report.status])
        terminal.say(str(report.path), bold=True)
        for call in live_checks.get(report.path, ()):
            terminal.say(f"  {'Fails' if call.error else 'Works'}: the {call.kind} {call.name}")
        for problem in sorted(report.problems, key=lambda problem: list(_KINDS).index(problem.kind)):
            title = f'"{problem.title}" ' if problem.title not in ("", problem.node) else ""
            node = f" {title}({problem.node})" if problem.node else ""
            terminal.say(f"  {_KINDS[problem.kind]}{node}: {problem.message}")
    if len(reports) > 1:
        counts = Counter[str](report.status for report in reports)
        totals = ", ".join(f"{counts[status]} {status}" for status in _COLOURS if counts[status])
        terminal.say(f"\n{len(reports)} exports: {totals}.")
