"""`chatloom evaluate`."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click

from chatloom.app import App
from chatloom.cli import options, terminal
from chatloom.cli.layout import counted, progress, shortened, table
from chatloom.errors import InputError
from chatloom.evaluation.evaluation import Evaluation, Judgement, variants_of
from chatloom.evaluation.findings import Findings
from chatloom.evaluation.measuring import Measured
from chatloom.evaluation.proxied import ProxyEvaluation, names_the_proxy, proxy_app
from chatloom.evaluation.recordings import SampleFilter
from chatloom.evaluation.report import by_obstacle, html_report, language_of, table_of
from chatloom.evaluation.spending import Cap
from chatloom.evaluation.words import LANGUAGES, words
from chatloom.runtime.typos import typos
from chatloom.services import Overrides
from chatloom.settings import Budget

_DEFAULT_BUDGETS: Sequence[Budget] = (600, 1500, "auto")
_DEFAULT_TARGET = 90
_LISTED = 3
_DAY = click.DateTime(["%Y-%m-%d", "%Y/%m/%d"])
_PERCENT = click.FloatRange(0, 100)


@dataclass(frozen=True, slots=True)
class _Given:
    app: Path
    budgets: Sequence[Budget]
    against: Sequence[Path]
    against_model: Sequence[str]
    log: Path | None
    day_first: bool | None
    sample: int | None
    seed: int
    since: datetime | None
    until: datetime | None
    user: str | None
    search: bool
    judge: str | None
    max_cost: float
    max_tokens: int
    yes: bool
    restart: bool
    min_kept: float | None
    max_worse: float | None
    report: Path | None
    language: str | None
    as_json: bool
    model: str | None
    knowledge: str | None
    config: Path | None


@click.command("evaluate")
@click.argument("app", type=options.PATH)
@click.option("--budgets", callback=options.budgets, metavar="N,auto,...", help="By default, 600,1500,auto.")
@click.option(
    "--against", multiple=True, type=options.PATH, metavar="FILE", help="Another export, or a config."
)
@click.option("--against-model", multiple=True, metavar="SPEC", help="Another model.")
@click.option(
    "--log", type=options.PATH, metavar="FILE", help="Replay this JSONL, CSV or XLSX, not the store."
)
@click.option("--day-first/--month-first", default=None, help="How the log writes a date such as 01/02/2026.")
@click.option(
    "--sample", type=click.IntRange(1), metavar="TURNS", help="Draw conversations up to so many turns."
)
@click.option("--seed", type=int, default=0, metavar="N", help="Draw another sample.")
@click.option("--since", type=_DAY, metavar="YYYY-MM-DD", help="The first day.")
@click.option("--until", type=_DAY, metavar="YYYY-MM-DD", help="The last day.")
@click.option("--user", metavar="ID", help="Only this user's turns.")
@click.option("--search", is_flag=True, help="Search today's knowledge in place of the recorded passages.")
@click.option("--judge", metavar="SPEC", help="Answer again, and have this model compare. This costs money.")
@click.option(
    "--max-cost", type=click.FloatRange(0), default=1, metavar="AMOUNT", help="The cap for --judge; 1."
)
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    default=5_000_000,
    metavar="N",
    help="Its cap in tokens; 5 million.",
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask before spending.")
@click.option("--restart", is_flag=True, help="Do not go on from an evaluation that was stopped.")
@click.option("--min-kept", type=_PERCENT, metavar="PERCENT", help="Exit with 1 if a setting keeps less.")
@click.option("--max-worse", type=_PERCENT, metavar="PERCENT", help="Exit with 1 if more is judged worse.")
@click.option("--report", type=options.PATH, metavar="FILE.html", help="Write a report to hand on.")
@click.option(
    "--language", type=click.Choice(LANGUAGES), help="Of the report. By default, that of the questions."
)
@options.as_json
@options.model
@options.knowledge
@options.config
def command(**arguments: Any) -> None:
    """Replay an app's conversations, and show what a budget or an edit would lose and cost.

    Recorded results stand in for retrievals, tools and HTTP calls, and no conversation is changed.
    No model is called without --judge. If it is stopped, the same command goes on from there.
    With `proxy` for APP, it replays the calls that `chatloom proxy` stored.
    """
    given = _Given(**arguments)
    if given.max_worse is not None and not given.judge:
        raise click.UsageError("--max-worse needs --judge.")
    if given.knowledge and not given.search:
        raise click.UsageError("--knowledge needs --search: without it, the recorded passages are used.")
    if given.report and given.report.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("The name for --report must end in .html.")
    findings = asyncio.run(_evaluate(given))
    if given.as_json:
        terminal.say_json(findings.to_json())
    elif findings.replayed:
        _show(findings)
    _show_not_replayed(findings)
    if failures := list(_failures(findings, given)):
        for failure in failures:
            terminal.error(failure)
        raise SystemExit(1)


async def _evaluate(given: _Given) -> Findings:
    is_proxy = names_the_proxy(given.app)
    if is_proxy and (given.against or given.against_model or given.log or given.search):
        raise InputError("The proxy's calls can only be compared by --budgets.")
    if is_proxy and given.judge and not given.model:
        raise InputError("The proxy keeps no key, so --judge needs --model too, to answer again.")
    app = proxy_app(given.config) if is_proxy else App.load(given.app, config=given.config)
    budgets = given.budgets or (() if given.against or given.against_model else _DEFAULT_BUDGETS)
    variants = variants_of(app, budgets, given.against, given.against_model)
    for typo in dict.fromkeys(typo for variant in variants for typo in typos(variant.app)):
        terminal.warn(typo)
    since = given.since.timestamp() if given.since else None
    until = (given.until + timedelta(days=1)).timestamp() if given.until else None
    choice = SampleFilter(since, until, given.user, given.sample, given.seed)
    overrides = Overrides(given.model, None, given.knowledge)
    kind = ProxyEvaluation if is_proxy else Evaluation
    async with kind(variants, overrides, choice, given.log, searches=given.search) as evaluation:
        await evaluation.open(day_first=given.day_first)
        if given.judge:
            evaluation.judge_model(given.judge)  # a mistyped name should not wait for the free pass
        if given.restart:
            evaluation.checkpoint.discard()
        elif evaluation.checkpoint:
            terminal.note("Going on from an evaluation that was stopped. --restart starts afresh.")
        with progress("Replaying", sum(map(len, evaluation.recordings))) as advance:
            measured = await evaluation.measure(advance)
        judgement = await _judge(evaluation, measured, given.judge, given) if given.judge else None
        target = _DEFAULT_TARGET if given.min_kept is None else given.min_kept
        findings = Findings(variants, measured, judgement, evaluation.cautions(), target)
        if given.report:
            _write(given.report, html_report(findings, given.language or language_of(findings)))
        if judgement is None or judgement.is_whole:
            evaluation.checkpoint.discard()
        return findings


async def _judge(evaluation: Evaluation, measured: Sequence[Measured], spec: str, given: _Given) -> Judgement:
    cap = Cap(given.max_cost, given.max_tokens)
    plan = evaluation.plan_judging(measured, spec, cap)
    terminal.note(
        f"Judging {len(plan.turns):,} of {counted(plan.possible, 'turn')} is likely to cost {plan.cost}. "
        f"The caps are --max-cost {cap.price:g} and --max-tokens {cap.tokens}."
    )
    is_asked = plan.cost.tokens and sys.stdin.isatty() and not given.yes
    if is_asked and not click.confirm("Go on?", err=True):
        return Judgement(spec, plan.possible)
    with progress("Judging", len(plan.turns)) as advance:
        judgement = await evaluation.judge(plan, cap, advance)
    terminal.note(f"Spent: {judgement.spent}.")
    if not (judgement.is_whole or judgement.failures):
        terminal.note(
            "The cap ended it. The same command judges more turns, and keeps those already paid for."
        )
    return judgement


def _show(findings: Findings) -> None:
    terminal.say(f"{findings.summary.text()}\n")
    table(*table_of(findings))
    terminal.say(f"\n{findings.advice.text()}", bold=True)
    for row in (row for row in findings.rows if row.losses):
        terminal.say(f"\nThe worst with {row.variant.name}, of {len(row.losses):,}:", bold=True)
        for loss in row.losses[:_LISTED]:
            terminal.say(f"  {_place(loss.turn)}  {shortened(loss.turn.query, 70)}")
            for text, _ in loss.lost[:_LISTED]:
                terminal.say(f"    lost: {shortened(text, 90)}")
            if loss.comparison and loss.comparison.verdict == "worse":
                terminal.say(f"    judged worse: {shortened(loss.comparison.reason, 120)}")
    terminal.say(f"\n{words('en')['legend']}")
    for note in findings.notes:
        terminal.say(f"- {note.text()}")
    for row in findings.rows:
        for warning in row.warnings[:1]:
            terminal.warn(f"With {row.variant.name}: {warning}")


def _show_not_replayed(findings: Findings) -> None:
    for reason, turns in by_obstacle(findings).items():
        places = "; ".join(map(_place, turns[:_LISTED])) + ("; …" if turns[_LISTED:] else "")
        terminal.warn(f"{counted(len(turns), 'turn')} could not be replayed ({places}). {reason}")


def _failures(findings: Findings, given: _Given) -> list[str]:
    """A threshold is not met by having nothing to hold against it."""
    failures = [] if findings.replayed else ["No turn could be replayed."]
    if findings.judgement and findings.judgement.failures and not findings.judgement.turns:
        failures.append(f"No turn could be judged: {findings.judgement.failures[-1]}")
    for row in findings.rows[1:]:
        name, kept, worse = row.variant.name, row.kept, row.verdicts.get("worse")
        if given.min_kept is not None and not (kept and kept.percent >= given.min_kept):
            found = f"keeps {kept.percent:.1f}%" if kept else "has no scored turn"
            failures.append(f"{name} {found}, and --min-kept is {given.min_kept:g}.")
        if given.max_worse is not None and not (worse and worse.percent <= given.max_worse):
            found = f"is judged worse on {worse.percent:.1f}%" if worse else "has no judged turn"
            failures.append(f"{name} {found}, and --max-worse is {given.max_worse:g}.")
    return failures


def _place(turn: Measured) -> str:
    return f"{shortened(turn.conversation, 40)}, turn {turn.turn}"


def _write(path: Path, report: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(report, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}).") from error
    terminal.note(f"Wrote {path}. It quotes users' questions and the answers.")
