"""An evaluation's results: a row for each variant, a recommendation, and caveats."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from math import sqrt
from statistics import fmean

from chatloom.evaluation.evaluation import Judgement
from chatloom.evaluation.judging import PairVerdict
from chatloom.evaluation.measuring import MeasuredTurn
from chatloom.evaluation.rates import Rate
from chatloom.evaluation.replay import Variant
from chatloom.evaluation.words import Phrase
from chatloom.values import Json

VERDICTS = ("better", "same", "worse")
WORST_TURNS = 10
_WARNINGS = 3
_FEW_SCORED = 0.5


@dataclass(frozen=True, slots=True)
class Loss:
    turn: MeasuredTurn
    lost: Sequence[tuple[str, str]]
    comparison: PairVerdict | None
    first_answer: str


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    variant: Variant
    tokens: float | None
    bill: float | None
    price: float | None
    """The mean price of a turn's prompts. None unless all its models have a price, in one currency."""
    currency: str | None
    kept: Rate | None
    verdicts: dict[str, Rate]
    """Empty if no turn was judged."""
    losses: list[Loss]
    """The worst first."""
    warnings: list[str]


class Findings:
    def __init__(
        self,
        variants: Sequence[Variant],
        turns: Sequence[MeasuredTurn],
        judgement: Judgement | None,
        cautions: Iterable[Phrase],
        target: float,
    ) -> None:
        """To be recommended, a variant must keep the answer's support in `target` percent of turns."""
        self.turns, self.judgement, self.target = turns, judgement, target
        self.replayed = [turn for turn in turns if not turn.obstacle]
        self.scored = [turn for turn in self.replayed if turn.supports]
        self.not_replayed = [turn for turn in turns if turn.obstacle]
        self.rows = [self._row(at, variant) for at, variant in enumerate(variants)]
        self.recommended, self.advice = self._recommend()
        self.notes = list({note.text(): note for note in (*self._notes(), *cautions)}.values())

    @property
    def summary(self) -> Phrase:
        conversations = len({turn.conversation for turn in self.turns})
        counts = {"turns": self.turns, "replayed": self.replayed, "scored": self.scored}
        return Phrase(
            "summary", {name: len(turns) for name, turns in counts.items()} | {"conversations": conversations}
        )

    @property
    def is_priced(self) -> bool:
        """Whether the rows can be compared in money."""
        return len({row.currency for row in self.rows}) == 1 and self.rows[0].price is not None

    def cost(self, row: Row) -> float:
        return (row.price if self.is_priced else row.bill) or 0.0

    def change_in_cost(self, row: Row) -> str:
        first = self.cost(self.rows[0])
        return (
            f"{self.cost(row) / first - 1:+.0%}"
            if first and row is not self.rows[0] and self._is_comparable(row)
            else ""
        )

    def _is_comparable(self, row: Row) -> bool:
        """Two models' tokens do not cost the same."""
        first = self.rows[0].variant
        return self.is_priced or row.variant.model == first.model

    def _row(self, at: int, variant: Variant) -> Row:
        cells = [turn.cells[at] for turn in self.replayed]
        currencies = {currency for cell in cells for currency in cell.prices}
        currency = next(iter(currencies)) or None if len(currencies) == 1 else None
        judged = self.judgement.turns if self.judgement else {}
        verdicts = [(name, one.comparisons[at].verdict) for (name, _), one in judged.items()]
        rates = {
            wanted: Rate.of((name, verdict == wanted) for name, verdict in verdicts if verdict != "unread")
            for wanted in VERDICTS
        }
        losses = []
        for turn in self.replayed:
            one = judged.get((turn.conversation, turn.turn)) if at else None
            loss = Loss(
                turn,
                turn.cells[at].lost,
                one.comparisons[at] if one else None,
                one.first_answer if one else "",
            )
            if any(_severity(loss)):
                losses.append(loss)
        return Row(
            variant,
            fmean(cell.tokens for cell in cells) if cells else None,
            fmean(cell.bill for cell in cells) if cells else None,
            fmean(cell.prices.get(currency, 0) for cell in cells) if currency else None,
            currency,
            Rate.of((turn.conversation, not turn.cells[at].lost) for turn in self.scored),
            {name: rate for name, rate in rates.items() if rate},
            sorted(losses, key=_severity, reverse=True),
            list(dict.fromkeys(warning for cell in cells for warning in cell.warnings))[:_WARNINGS],
        )

    def _recommend(self) -> tuple[Row | None, Phrase]:
        """The cheapest variant whose whole interval reaches the target, and that is not judged worse."""
        first, target = self.rows[0], f"{self.target:g}"
        if not self.scored:
            return None, Phrase("nothing_scored" if self.replayed else "nothing_replayed")
        kept = {row: row.kept for row in self.rows if row.kept}
        # Only a judge can tell how well another model answers the same prompt.
        unjudged = [row for row in self.rows[1:] if row.variant.model and not row.verdicts]
        rows = [
            row
            for row in self.rows
            if row not in unjudged
            and self._is_comparable(row)
            and (row is first or not _is_judged_worse(row))
        ]
        possible = sorted((row for row in rows if kept[row].high >= self.target), key=self.cost)
        sure = next((row for row in possible if kept[row].low >= self.target), None)
        values = {"target": target, "scored": len(self.scored), "first": first.variant.name}
        if sure and sure is not first:
            facts = {"name": sure.variant.name, "kept": str(sure.kept), "change": self.change_in_cost(sure)}
            return sure, Phrase("recommend", values | facts)
        if possible and (possible[0] is not first or not sure):
            return None, Phrase("too_small", values | {"name": possible[0].variant.name})
        if unjudged:
            return None, Phrase("needs_judge")
        return sure, Phrase("keep_first" if sure else "none_good", values)

    def _notes(self) -> Iterator[Phrase]:
        yield Phrase("no_gains")
        if self.replayed and len(self.scored) < _FEW_SCORED * len(self.replayed):
            yield Phrase("few_scored")
        if count := sum(not turn.has_trace for turn in self.replayed):
            yield Phrase("no_trace", {"count": count})
        if count := sum(turn.is_of_other_version for turn in self.replayed):
            yield Phrase("other_version", {"count": count})
        for node, count in Counter(gap for turn in self.replayed for gap in turn.gaps).items():
            yield Phrase("gap", {"count": count, "subject": node})
        if judgement := self.judgement:
            counts = {"count": len(judgement.turns), "possible": judgement.possible}
            yield Phrase("judged", counts | {"judge": judgement.spec, "first": self.rows[0].variant.name})
            comparisons = (one for turn in judgement.turns.values() for one in turn.comparisons)
            if count := sum(one.verdict == "unread" for one in comparisons):
                yield Phrase("unread", {"count": count})
            if judgement.failures:
                yield Phrase(
                    "judge_failed", {"count": len(judgement.failures), "subject": judgement.failures[-1]}
                )

    def to_json(self) -> list[Json]:
        return [self._row_json(row) for row in self.rows]

    def _row_json(self, row: Row) -> Json:
        return {
            "name": row.variant.name,
            "budget": row.variant.budget,
            "turns": len(self.turns),
            "replayed": len(self.replayed),
            "scored": len(self.scored),
            "tokens": row.tokens and round(row.tokens, 1),
            "bill": row.bill and round(row.bill, 1),
            "price": row.price and round(row.price, 9),
            "currency": row.currency,
            "kept": row.kept and round(row.kept.percent, 1),
            "kept_interval": row.kept and [row.kept.low, row.kept.high],
            "recommended": row is self.recommended,
            "judged": self._judged_json(row),
            "worst": [_loss_json(loss) for loss in row.losses[:WORST_TURNS]],
            "not_replayed": [
                _turn_ids(t) | {"reason": t.obstacle.text()} for t in self.not_replayed if t.obstacle
            ],
            "notes": [self.advice.text(), *(note.text() for note in self.notes), *row.warnings],
        }

    def _judged_json(self, row: Row) -> Json | None:
        if not (self.judgement and row.verdicts):
            return None
        about = {
            "labels": "model-labelled",
            "judge": self.judgement.spec,
            "turns": row.verdicts["same"].total,
        }
        rates = {name: round(rate.percent, 1) for name, rate in row.verdicts.items()}
        intervals = {f"{name}_interval": [rate.low, rate.high] for name, rate in row.verdicts.items()}
        same = self.rows[0].verdicts.get("same")
        return about | rates | intervals | {"reruns_differ": same and round(100 - same.percent, 1)}


def _severity(loss: Loss) -> tuple[bool, float, int]:
    is_worse = bool(loss.comparison and loss.comparison.verdict == "worse")
    return is_worse, len(loss.lost) / max(loss.turn.supports, 1), len(loss.lost)


def _is_judged_worse(row: Row) -> bool:
    """Judged worse more often than better, by a sign test at 5%."""
    worse, better = (row.verdicts[name].count if row.verdicts else 0 for name in ("worse", "better"))
    return worse - better > 1.645 * sqrt(worse + better)


def _turn_ids(turn: MeasuredTurn) -> Json:
    return {"conversation_id": turn.conversation, "turn": turn.turn, "run_id": turn.run_id}


def _loss_json(loss: Loss) -> Json:
    texts = {"query": loss.turn.query, "answer": loss.turn.answer}
    lost = [{"text": text, "origin": origin} for text, origin in loss.lost]
    return (
        _turn_ids(loss.turn) | texts | {"lost": lost, "judged": loss.comparison and asdict(loss.comparison)}
    )
