"""`chatloom test`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import click

from chatloom.cases.junit import junit_xml
from chatloom.cases.running import Tester, Verdict
from chatloom.cases.suite import find_suites
from chatloom.cli import options, terminal
from chatloom.cli.layout import counted, shortened, table
from chatloom.errors import InputError
from chatloom.runtime.typos import typos
from chatloom.services import Overrides
from chatloom.settings import Budget

Results = dict[str, list[Verdict]]
"""The verdicts of each test file."""


@click.command("test")
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="CASES.yml...")
@click.option(
    "-k", "--only", multiple=True, metavar="TEST", help="Only this test: its number, or part of its name."
)
@click.option(
    "--budgets",
    callback=options.budgets,
    metavar="N,auto,...",
    help="Run at each of these budgets, and compare pass rates and tokens.",
)
@click.option("--junit", type=options.PATH, metavar="FILE", help="Write a JUnit XML report.")
@options.for_running
def command(
    paths: Sequence[Path],
    only: Sequence[str],
    budgets: Sequence[Budget],
    junit: Path | None,
    overrides: Overrides,
    config: Path | None,
) -> None:
    """Run an app's regression tests, from files or folders. Exits with 1 if one fails.

    --model replaces scripted replies. With --budgets, the exit code is 1 if no budget passes every test.
    """
    if budgets and overrides.budget:
        raise click.UsageError("Give --budget or --budgets, not both.")
    files = [file for path in paths for file in find_suites(path)]
    testers = [Tester(file, config, overrides) for file in dict.fromkeys(files)]
    chosen = {tester: numbers for tester in testers if (numbers := tester.choose(only))}
    if not chosen:
        matching = f" that matches {' or '.join(only)}" if only else ""
        raise InputError(f"There is no test{matching} in {', '.join(map(str, paths))}.")
    for tester in chosen:
        for typo in typos(tester.app):
            terminal.warn(typo)
    by_budget = {budget: asyncio.run(_run(chosen, budget)) for budget in budgets or (0,)}
    if budgets:
        _show_rates(by_budget)
    else:
        _show_total(by_budget[0])
    if junit:
        _write_junit(junit, by_budget)
    if not any(all(verdict.passed for verdict in _all_verdicts(results)) for results in by_budget.values()):
        raise SystemExit(1)


async def _run(chosen: dict[Tester, list[int]], budget: Budget) -> Results:
    """In a comparison of budgets, only the tests that fail are listed."""
    results: Results = {}
    warned: set[str] = set()
    for tester, numbers in chosen.items():
        name = (
            f"{tester.path} at {budget}{'' if budget == 'auto' else ' tokens'}"
            if budget
            else str(tester.path)
        )
        terminal.say(name, bold=True)
        results[name] = []
        async for verdict in tester.run(numbers, budget):
            results[name].append(verdict)
            if not (budget and verdict.passed):
                _show(verdict)
            for warning in verdict.warnings:
                if warning not in warned:
                    warned.add(warning)
                    terminal.warn(warning)
    return results


def _show(verdict: Verdict) -> None:
    word = "pass" if verdict.passed else "ERROR" if verdict.error else "FAIL"
    terminal.say(f"  {word:5}", end=" ", colour="green" if verdict.passed else "red")
    terminal.say(f"{verdict.number}. {shortened(verdict.name, 80)}")
    for failure in verdict.failures:
        terminal.say(f"        {shortened(failure.message, 300)}")
        terminal.say(f"          {failure.subject}: {shortened(failure.found, 300) or '(empty)'}")
    if verdict.error:
        terminal.say(f"        {verdict.error}")


def _show_total(results: Results) -> None:
    verdicts = _all_verdicts(results)
    failed = [verdict for verdict in verdicts if not verdict.passed]
    terminal.say(
        f"\n{counted(len(verdicts), 'test')}: {len(verdicts) - len(failed)} passed, {len(failed)} failed."
    )
    if failed and len(verdicts) > 1 and len(results) == 1:
        terminal.note(f"To run one alone, add --only {failed[0].number}.")


def _show_rates(by_budget: dict[Budget, Results]) -> None:
    rows = []
    for budget, results in by_budget.items():
        verdicts = _all_verdicts(results)
        passed = sum(verdict.passed for verdict in verdicts)
        sent = fmean([tokens for verdict in verdicts for tokens in verdict.prompt_tokens] or [0])
        faithful = fmean([tokens for verdict in verdicts for tokens in verdict.faithful_tokens] or [0])
        rate = f"{passed * 100 // len(verdicts)}%"
        rows.append((budget, f"{passed}/{len(verdicts)}", rate, f"{sent:,.0f}", f"{faithful:,.0f}"))
    terminal.say()
    table(("Budget", "Passed", "Pass rate", "Prompt tokens a turn", "Without a budget"), rows)


def _write_junit(path: Path, by_budget: dict[Budget, Results]) -> None:
    report = junit_xml(
        {name: verdicts for results in by_budget.values() for name, verdicts in results.items()}
    )
    terminal.write_report(path, report)


def _all_verdicts(results: Results) -> list[Verdict]:
    return [verdict for verdicts in results.values() for verdict in verdicts]
