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
from chatloom.evaluation.measuring import MeasuredTurn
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
_MAX_LISTED = 3
_DAY = click.DateTime(["%Y-%m-%d", "%Y/%m/%d"])
_PERCENT = click.FloatRange(0, 100)


@dataclass(frozen=True, slots=True)
class _EvaluateArguments:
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
    "--against",
    multiple=True,
    type=options.PATH,
    metavar="FILE",
    help="Compare with another export or config.",
)
@click.option("--against-model", multiple=True, metavar="SPEC", help="Compare with another model.")
@click.option(
    "--log", type=options.PATH, metavar="FILE", help="Replay this JSONL, CSV or XLSX, not the store."
)
@click.option("--day-first/--month-first", default=None, help="How the log writes a date such as 01/02/2026.")
@click.option(
    "--sample",
    type=click.IntRange(1),
    metavar="TURNS",
    help="Sample whole conversations, up to this many turns in all.",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Draw another sample.")
@click.option("--since", type=_DAY, metavar="YYYY-MM-DD", help="The first day.")
@click.option("--until", type=_DAY, metavar="YYYY-MM-DD", help="The last day.")
@click.option("--user", metavar="ID", help="Only this user's turns.")
@click.option("--search", is_flag=True, help="Search today's knowledge in place of the recorded passages.")
@click.option("--judge", metavar="SPEC", help="Answer again, and have this model compare. This costs money.")
@click.option(
    "--max-cost",
    type=click.FloatRange(0),
    default=1,
    metavar="AMOUNT",
    help="The most that --judge may spend. By default, 1.",
)
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    default=5_000_000,
    metavar="N",
    help="The most tokens that --judge may use. By default, 5 million.",
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask before spending.")
@click.option("--restart", is_flag=True, help="Do not go on from an evaluation that was stopped.")
@click.option("--min-kept", type=_PERCENT, metavar="PERCENT", help="Exit with 1 if a setting keeps less.")
@click.option(
    "--max-worse", type=_PERCENT, metavar="PERCENT", help="Exit with 1 if more turns are judged worse."
)
@click.option("--report", type=options.PATH, metavar="FILE.html", help="Write an HTML report.")
@click.option(
    "--language", type=click.Choice(LANGUAGES), help="The report's language. By default, the questions'."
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
    args = _EvaluateArguments(**arguments)
    if args.max_worse is not None and not args.judge:
        raise click.UsageError("--max-worse needs --judge.")
    if args.knowledge and not args.search:
        raise click.UsageError("--knowledge needs --search: without it, the recorded passages are used.")
    if args.report and args.report.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("The name for --report must end in .html.")
    findings = asyncio.run(_evaluate(args))
    if args.as_json:
        terminal.say_json(findings.to_json())
    elif findings.replayed:
        _show(findings)
    _show_not_replayed(findings)
    if failures := list(_failures(findings, args)):
        for failure in failures:
            terminal.error(failure)
        raise SystemExit(1)


async def _evaluate(args: _EvaluateArguments) -> Findings:
    is_proxy = names_the_proxy(args.app)
    if is_proxy and (args.against or args.against_model or args.log or args.search):
        raise InputError("The proxy's calls can only be compared by --budgets.")
    if is_proxy and args.judge and not args.model:
        raise InputError("The proxy keeps no key, so --judge needs --model too, to answer again.")
    app = proxy_app(args.config) if is_proxy else App.load(args.app, config=args.config)
    budgets = args.budgets or (() if args.against or args.against_model else _DEFAULT_BUDGETS)
    variants = variants_of(app, budgets, args.against, args.against_model)
    for typo in dict.fromkeys(typo for variant in variants for typo in typos(variant.app)):
        terminal.warn(typo)
    since = args.since.timestamp() if args.since else None
    until = (args.until + timedelta(days=1)).timestamp() if args.until else None
    sample_filter = SampleFilter(since, until, args.user, args.sample, args.seed)
    overrides = Overrides(args.model, None, args.knowledge)
    kind = ProxyEvaluation if is_proxy else Evaluation
    async with kind(variants, overrides, sample_filter, args.log, searches=args.search) as evaluation:
        await evaluation.open(day_first=args.day_first)
        if args.judge:
            evaluation.judge_model(args.judge)  # fail on a mistyped name before the long replay
        if args.restart:
            evaluation.checkpoint.discard()
        elif evaluation.checkpoint:
            terminal.note("Going on from an evaluation that was stopped. --restart starts afresh.")
        with progress("Replaying", sum(map(len, evaluation.recordings))) as advance:
            measured = await evaluation.measure(advance)
        judgement = await _judge(evaluation, measured, args.judge, args) if args.judge else None
        target = _DEFAULT_TARGET if args.min_kept is None else args.min_kept
        findings = Findings(variants, measured, judgement, evaluation.cautions(), target)
        if args.report:
            language = args.language or language_of(findings)
            terminal.write_report(args.report, html_report(findings, language))
            terminal.note(f"Wrote {args.report}. It quotes users' questions and the answers.")
        if judgement is None or judgement.is_whole:
            evaluation.checkpoint.discard()
        return findings


async def _judge(
    evaluation: Evaluation, measured: Sequence[MeasuredTurn], spec: str, args: _EvaluateArguments
) -> Judgement:
    cap = Cap(args.max_cost, args.max_tokens)
    plan = evaluation.plan_judging(measured, spec, cap)
    terminal.note(
        f"Judging {len(plan.turns):,} of {counted(plan.possible, 'turn')} is likely to cost {plan.cost}. "
        f"The caps are --max-cost {cap.price:g} and --max-tokens {cap.tokens}."
    )
    must_confirm = plan.cost.tokens and sys.stdin.isatty() and not args.yes
    if must_confirm and not click.confirm("Go on?", err=True):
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
        for loss in row.losses[:_MAX_LISTED]:
            terminal.say(f"  {_turn_label(loss.turn)}  {shortened(loss.turn.query, 70)}")
            for text, _ in loss.lost[:_MAX_LISTED]:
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
        places = "; ".join(map(_turn_label, turns[:_MAX_LISTED])) + ("; …" if turns[_MAX_LISTED:] else "")
        terminal.warn(f"{counted(len(turns), 'turn')} could not be replayed ({places}). {reason}")


def _failures(findings: Findings, args: _EvaluateArguments) -> list[str]:
    """A threshold fails too if no turn was scored or judged."""
    failures = [] if findings.replayed else ["No turn could be replayed."]
    if findings.judgement and findings.judgement.failures and not findings.judgement.turns:
        failures.append(f"No turn could be judged: {findings.judgement.failures[-1]}")
    for row in findings.rows[1:]:
        name, kept, worse = row.variant.name, row.kept, row.verdicts.get("worse")
        if args.min_kept is not None and not (kept and kept.percent >= args.min_kept):
            found = f"keeps {kept.percent:.1f}%" if kept else "has no scored turn"
            failures.append(f"{name} {found}, and --min-kept is {args.min_kept:g}.")
        if args.max_worse is not None and not (worse and worse.percent <= args.max_worse):
            found = f"is judged worse on {worse.percent:.1f}%" if worse else "has no judged turn"
            failures.append(f"{name} {found}, and --max-worse is {args.max_worse:g}.")
    return failures


def _turn_label(turn: MeasuredTurn) -> str:
    return f"{shortened(turn.conversation, 40)}, turn {turn.turn}"
