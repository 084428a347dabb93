"""`chatloom check`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import click

from chatloom.app import App, find_exports
from chatloom.cases.suite import is_suite
from chatloom.cli import options, terminal
from chatloom.config import nearest_config
from chatloom.errors import ExportError, SetupError
from chatloom.runtime.check import Problem, Report, check
from chatloom.server.features import Features
from chatloom.server.settings import ServerSettings
from chatloom.services import Overrides, Shared
from chatloom.settings import Budget

_COLOURS = {"ready": "green", "needs-setup": "yellow", "unsupported": "red", "invalid": "red"}
_KINDS = {"blocker": "Cannot run", "setup": "Set up", "flaw": "Flaw", "advice": "Advice"}


@click.command("check")
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@options.budget
@options.knowledge
@options.config
@options.as_json
def command(
    paths: Sequence[Path], budget: Budget | None, knowledge: str | None, config: Path | None, as_json: bool
) -> None:
    """List every problem of exports, given as files or folders. Nothing runs.

    Exits with 1 if an export is unsupported or invalid.
    """
    reports = list(_reports(paths, config, Shared(None, Overrides(budget=budget, knowledge=knowledge))))
    if as_json:
        terminal.say_json([asdict(report) | {"path": str(report.path)} for report in reports])
    else:
        _show(reports)
    if any(report.status in ("unsupported", "invalid") for report in reports):
        raise SystemExit(1)


def _reports(paths: Sequence[Path], config: Path | None, shared: Shared) -> Iterator[Report]:
    for path in dict.fromkeys(paths):
        reports = (
            check(found, config or nearest_config(found, path), shared, _further)
            for found in find_exports(path)
        )
        exports = [r for r in reports if r.path == path or r.status != "invalid" or not is_suite(r.path)]
        yield from exports or [
            Report(path, "invalid", [Problem(None, "the folder holds no .yml or .yaml export.", "blocker")])
        ]


def _further(app: App) -> Iterator[Problem]:
    try:
        app.config.server(ServerSettings)
    except SetupError as error:
        yield Problem(None, str(error), "setup")
    try:
        Features.of(app.export)
    except ExportError as error:
        yield Problem(None, str(error), "blocker")


def _show(reports: Sequence[Report]) -> None:
    for report in reports:
        terminal.say(f"{report.status:12}", end=" ", colour=_COLOURS[report.status])
        terminal.say(str(report.path), bold=True)
        for problem in sorted(report.problems, key=lambda problem: list(_KINDS).index(problem.kind)):
            title = f'"{problem.title}" ' if problem.title not in ("", problem.node) else ""
            node = f" {title}({problem.node})" if problem.node else ""
            terminal.say(f"  {_KINDS[problem.kind]}{node}: {problem.message}")
    if len(reports) > 1:
        counts = Counter[str](report.status for report in reports)
        totals = ", ".join(f"{counts[status]} {status}" for status in _COLOURS if counts[status])
        terminal.say(f"\n{len(reports)} exports: {totals}.")
