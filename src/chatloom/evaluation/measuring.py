"""The free pass: for each turn and setting, what would be sent, what it would cost, and what is lost."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from chatloom.call_record import CallRecord, as_record
from chatloom.context.internal import count_tokens, strip_reasoning
from chatloom.evaluation.recordings import RecordedTurn, Recording
from chatloom.evaluation.replay import Replayed, Replayer
from chatloom.evaluation.stand_ins import WRITERS, Place, place_of
from chatloom.evaluation.support import Sent, Support, find_supports
from chatloom.evaluation.words import Phrase
from chatloom.runtime.text_interface import result_text
from chatloom.values import dumps

_SHOWN_CHARACTERS = 1000


@dataclass(slots=True)
class Cell:
    """One turn under one setting."""

    tokens: int
    bill: float
    prices: dict[str, float]
    lost: list[tuple[str, str]]
    """The supporting sentences that are no longer sent, each with its origin."""
    answer_prompt_tokens: int
    """Of the request that gave the answer. 0 if no model did."""
    warnings: list[str]


@dataclass(slots=True)
class Measured:
    conversation: str
    run_id: str
    turn: int
    query: str
    answer: str
    answer_tokens: int
    has_trace: bool = True
    is_of_other_version: bool = False
    obstacle: Phrase | None = None
    gaps: list[str] = field(default_factory=list)
    supports: int = 0
    cells: list[Cell] = field(default_factory=list)
    """One for each setting, or none if any cannot replay it: all rows must count the same turns."""


async def replays(
    recording: Recording, replayers: Sequence[Replayer], count: int
) -> AsyncIterator[tuple[int, RecordedTurn, list[Replayed]]]:
    """The first `count` turns, each with its number and its replay under every setting."""
    plays, number = [replayer.replay(recording.id) for replayer in replayers], 0
    async for recorded in recording.read(count):
        number += 1
        yield number, recorded, [await play.next(recorded) for play in plays]


async def measure(recording: Recording, replayers: Sequence[Replayer]) -> AsyncIterator[Measured]:
    app = replayers[0].variant.app
    has_other_export = any(replayer.variant.app.path != app.path for replayer in replayers)
    async for number, recorded, replayed in replays(recording, replayers, len(recording.times)):
        if number <= recording.first:
            continue
        run, answer = recorded.run, strip_reasoning(result_text(app, recorded.run))
        query, shown = (text[:_SHOWN_CHARACTERS] for text in (run.query or dumps(run.inputs), answer))
        turn = Measured(recording.id, run.id, number, query, shown, count_tokens(answer))
        turn.has_trace, turn.is_of_other_version = bool(recorded.trace), recorded.is_of_other(app.version)
        turn.obstacle = next((one.obstacle for one in replayed if one.obstacle), None)
        if not turn.obstacle:
            _score(turn, recorded, replayed, with_instructions=has_other_export or turn.is_of_other_version)
        yield turn


def _score(
    turn: Measured, recorded: RecordedTurn, replayed: Sequence[Replayed], *, with_instructions: bool
) -> None:
    find = partial(find_supports, recorded.run.query, with_instructions=with_instructions)
    supports = {
        place: find(strip_reasoning(call["reply"]), Sent([call]))
        for place, call in _writings(recorded, replayed[0]).items()
    }
    turn.gaps = list(dict.fromkeys(gap for one in replayed for gap in one.gaps))
    turn.cells = [_cell(one, supports) for one in replayed]
    # An instruction counts only where an edit lost it. Otherwise it would flatter every budget.
    lost = {text for cell in turn.cells for text, _ in cell.lost}
    found = (support for some in supports.values() for support in some)
    turn.supports = sum(support.origin != "template" or support.text in lost for support in found)


def _writings(recorded: RecordedTurn, first: Replayed) -> dict[Place, CallRecord]:
    """The calls that the answer came from. Without a trace, the first setting's stand for them."""
    calls = first.writings
    if recorded.trace:
        nodes = (node for node in recorded.trace["nodes"] if node["node_type"] in WRITERS and node["calls"])
        calls = {place_of(node["node_id"], node["rounds"]): as_record(node["calls"][-1]) for node in nodes}
    return {place: call for place, call in calls.items() if call.get("reply")}


def _cell(replayed: Replayed, supports: dict[Place, list[Support]]) -> Cell:
    writings, lost = replayed.writings, []
    for place, found in supports.items():
        # An edit may have replaced the node.
        sent = Sent([writings[place]] if place in writings else writings.values())
        lost += [(support.text, support.origin) for support in found if not sent.holds(support)]
    last = [*writings.values()][-1]["tokens"] if writings and replayed.last_request else 0
    return Cell(replayed.tokens, replayed.bill, replayed.prices, lost, last, replayed.warnings)
