"""The findings as a table, and as one HTML file that loads nothing and runs no script."""

import math
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from chatloom.context.internal import is_unspaced
from chatloom.evaluation.findings import VERDICTS, WORST_TURNS, Findings, Row
from chatloom.evaluation.measuring import MeasuredTurn
from chatloom.evaluation.words import Phrase, words

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 620, 24, 280
_LABEL_HEIGHT, _LABEL_WIDTH = 15, 90
_TURNS_NAMED = 50


def table_of(findings: Findings, language: str = "en") -> tuple[list[str], list[list[str]]]:
    """The header and the rows. A column with nothing in it is left out."""

    def cells(row: Row) -> dict[str, str]:
        return {
            "setting": row.variant.name,
            "kept": str(row.kept or "–"),
            "tokens": "" if row.tokens is None else f"{row.tokens:,.0f}",
            "bill": "" if row.bill is None else f"{row.bill:,.0f}",
            "price": "" if row.price is None else f"{row.price * 1000:,.3f} {row.currency}",
            "change": findings.change_in_cost(row),
        } | {name: str(row.verdicts.get(name, "")) for name in VERDICTS}

    rows = [cells(row) for row in findings.rows]
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    return [words(language)[name] for name in names], [[row[name] for name in names] for row in rows]


def by_obstacle(findings: Findings, language: str = "en") -> dict[str, list[MeasuredTurn]]:
    groups: dict[str, list[MeasuredTurn]] = {}
    for turn in findings.not_replayed:
        groups.setdefault(turn.obstacle.text(language) if turn.obstacle else "", []).append(turn)
    return groups


def language_of(findings: Findings) -> str:
    """The language of most questions."""
    chinese = sum(any(map(is_unspaced, turn.query)) for turn in findings.turns)
    return "zh" if 2 * chinese > len(findings.turns) else "en"


def html_report(findings: Findings, language: str) -> str:
    def say(key: str, **values: Any) -> str:
        return Phrase(key, values).text(language)

    source = files(__package__).joinpath("report.html").read_text("utf-8")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    header, rows = table_of(findings, language)
    return environment.from_string(source).render(
        findings=findings,
        language=language,
        say=say,
        header=header,
        rows=rows,
        plot=_plot(findings),
        obstacles=by_obstacle(findings, language),
        worst_turns=WORST_TURNS,
        turns_named=_TURNS_NAMED,
    )


@dataclass(slots=True)
class _PlotPoint:
    row: Row
    x: float
    y: float
    low: float
    high: float
    label_y: float


def _plot(findings: Findings) -> dict[str, Any] | None:
    rates = {row: row.kept for row in findings.rows if row.kept}
    scale = 1000 if findings.is_priced else 1
    widest = max((findings.cost(row) * scale for row in rates), default=0) * 1.15
    if not widest:
        return None
    floor = int(min(findings.target, 80, *(rate.low for rate in rates.values())) // 20 * 20)

    def x_of(cost: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * cost / widest, 1)

    def y_of(percent: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (percent - floor) / (100 - floor), 1)

    points: list[_PlotPoint] = []
    for row, rate in sorted(rates.items(), key=lambda pair: -pair[1].percent):
        x, y = x_of(findings.cost(row) * scale), y_of(rate.percent)
        taken = (other.label_y + _LABEL_HEIGHT for other in points if abs(other.x - x) < _LABEL_WIDTH)
        points.append(_PlotPoint(row, x, y, y_of(rate.low), y_of(rate.high), max([y + 4, *taken])))
    power = 10.0 ** math.floor(math.log10(widest / 7))
    step = next(factor * power for factor in (1, 2, 5, 10) if 7 * factor * power >= widest * 0.999)
    return {
        "frame": (_LEFT, _RIGHT, _TOP, _BOTTOM),
        "points": points,
        "target": y_of(findings.target),
        "x_ticks": [(x_of(step * n), f"{step * n:,.10g}") for n in range(int(widest / step) + 1)],
        "y_ticks": [(y_of(percent), percent) for percent in range(floor, 101, (100 - floor) // 4)],
    }
