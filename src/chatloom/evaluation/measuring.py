"""The free pass: for each turn and variant, what would be sent, what it would cost, and what is lost."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from chatloom.call_record import CallRecord, as_record
from chatloom.context.internal import count_tokens, strip_reasoning
from chatloom.evaluation.recordings import RecordedTurn, Recording
from chatloom.evaluation.replay import ReplayedTurn, Replayer
from chatloom.evaluation.stand_ins import ANSWERING_TYPES, NodeRunKey, node_run_key
from chatloom.evaluation.support import SentText, Support, find_supports
from chatloom.evaluation.words import Phrase
from chatloom.runtime.text_interface import result_text
from chatloom.values import dumps

_SHOWN_CHARACTERS = 1000


@dataclass(slots=True)
class Cell:
    """One turn under one variant."""

    tokens: int
    bill: float
    prices: dict[str, float]
    lost: list[tuple[str, str]]
    """The supporting sentences that are no longer sent, each with its origin."""
    answer_prompt_tokens: int
    """The tokens of the request that gave the answer. 0 if no model did."""
    warnings: list[str]


@dataclass(slots=True)
class MeasuredTurn:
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
    """One for each variant, or none if any cannot replay the turn: all rows must count the same turns."""


async def replays(
    recording: Recording, replayers: Sequence[Replayer], count: int
) -> AsyncIterator[tuple[int, RecordedTurn, list[ReplayedTurn]]]:
    """The first `count` turns, each with its number and its replay under every variant."""
    conversations, number = [replayer.replay(recording.id) for replayer in replayers], 0
    async for recorded in recording.read(count):
        number += 1
        yield number, recorded, [await conversation.next(recorded) for conversation in conversations]


async def measure(recording: Recording, replayers: Sequence[Replayer]) -> AsyncIterator[MeasuredTurn]:
    app = replayers[0].variant.app
    has_other_export = any(replayer.variant.app.path != app.path for replayer in replayers)
    async for number, recorded, replayed in replays(recording, replayers, len(recording.times)):
        if number <= recording.first:
            continue
        run, answer = recorded.run, strip_reasoning(result_text(app, recorded.run))
        query, shown = (text[:_SHOWN_CHARACTERS] for text in (run.query or dumps(run.inputs), answer))
        turn = MeasuredTurn(recording.id, run.id, number, query, shown, count_tokens(answer))
        turn.has_trace = bool(recorded.trace)
        turn.is_of_other_version = recorded.is_of_other_version(app.version)
        turn.obstacle = next((one.obstacle for one in replayed if one.obstacle), None)
        if not turn.obstacle:
            _score(turn, recorded, replayed, with_instructions=has_other_export or turn.is_of_other_version)
        yield turn


def _score(
    turn: MeasuredTurn, recorded: RecordedTurn, replayed: Sequence[ReplayedTurn], *, with_instructions: bool
) -> None:
    find = partial(find_supports, recorded.run.query, with_instructions=with_instructions)
    supports = {
        key: find(strip_reasoning(call["reply"]), SentText([call]))
        for key, call in _answer_calls(recorded, replayed[0]).items()
    }
    turn.gaps = list(dict.fromkeys(gap for one in replayed for gap in one.gaps))
    turn.cells = [_cell(one, supports) for one in replayed]
    # An instruction counts only where an edit lost it. Otherwise it would flatter every budget.
    lost = {text for cell in turn.cells for text, _ in cell.lost}
    found = (support for some in supports.values() for support in some)
    turn.supports = sum(support.origin != "template" or support.text in lost for support in found)


def _answer_calls(recorded: RecordedTurn, first: ReplayedTurn) -> dict[NodeRunKey, CallRecord]:
    """The calls that the answer came from. Without a trace, the baseline's calls stand in for them."""
    calls = first.answer_calls
    if recorded.trace:
        nodes = (
            node for node in recorded.trace["nodes"] if node["node_type"] in ANSWERING_TYPES and node["calls"]
        )
        calls = {
            node_run_key(node["node_id"], node["rounds"]): as_record(node["calls"][-1]) for node in nodes
        }
    return {key: call for key, call in calls.items() if call.get("reply")}


def _cell(replayed: ReplayedTurn, supports: dict[NodeRunKey, list[Support]]) -> Cell:
    answer_calls, lost = replayed.answer_calls, []
    for key, found in supports.items():
        # An edit may have replaced the node.
        sent = SentText([answer_calls[key]] if key in answer_calls else answer_calls.values())
        lost += [(support.text, support.origin) for support in found if not sent.holds(support)]
    last = [*answer_calls.values()][-1]["tokens"] if answer_calls and replayed.last_request else 0
    return Cell(replayed.tokens, replayed.bill, replayed.prices, lost, last, replayed.warnings)
