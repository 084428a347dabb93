"""A run's trace as one compressed row, with the sums that lists show beside it."""

import zlib

from sqlalchemy import Connection, select, update

from chatloom.store.database.dialects import upsert
from chatloom.store.database.json_columns import json_text
from chatloom.store.database.prepared import execute
from chatloom.store.journal.packing import Unpacker, ValuePacker, loads
from chatloom.store.journal.pieces import Pieces
from chatloom.store.journal.repeats import restore_repeats
from chatloom.store.queries.bills import total_bill
from chatloom.store.tables import runs, traces
from chatloom.values import Json

_ITEMS_AT_ONCE = 200
_SEARCHED_CHARACTERS = 10_000


def trace_row(trace: Json, pieces: Pieces) -> Json:
    """`trace` has been through `without_repeats`. Its long values are left in `pieces`."""
    packer = ValuePacker(pieces)
    nodes, changes = packer.nodes(trace["nodes"]), packer.mapping(trace.get("variable_changes", {}))
    return _row(trace | {"nodes": nodes, "variable_changes": changes, "values": packer.values})


def write_trace(connection: Connection, run_id: str, row: Json) -> None:
    execute(connection, upsert(connection.dialect.name, traces, *row), row | {"run_id": run_id})


def add_summary(connection: Connection, run_id: str, usage: Json) -> None:
    """Charge a run with a summary that was written after it had ended."""
    of_run = traces.c.run_id == run_id
    if body := connection.scalar(select(traces.c.body).where(of_run).with_for_update()):
        trace = loads(zlib.decompress(body))
        trace["summaries"] = [*trace.get("summaries", ()), usage]
        connection.execute(update(traces).where(of_run), _row(trace))


def read_trace(connection: Connection, run_id: str) -> Json | None:
    """None for a run that is under way, or whose process died."""
    row = connection.execute(
        select(traces.c.body, runs.c.conversation_id).join(runs).where(runs.c.id == run_id)
    ).first()
    if row is None:
        return None
    trace: Json = loads(zlib.decompress(row.body))
    if "values" in trace:  # a trace of version 1 has none
        unpacker = Unpacker(connection, trace.pop("values"))
        trace["nodes"] = unpacker.nodes(trace["nodes"])
        trace["variable_changes"] = unpacker.mapping(trace["variable_changes"])
    restore_repeats(connection, row.conversation_id, trace["nodes"])
    return trace


def _row(trace: Json) -> Json:
    calls = [call for node in trace["nodes"] for call in node["calls"]]
    handled = dict.fromkeys(node["error"] for node in trace["nodes"] if node["error"])
    bill = total_bill(calls, trace.get("summaries", ()))
    return {
        "tokens": sum(call["tokens"] for call in calls),
        "faithful_tokens": sum(call["faithful_tokens"] for call in calls),
        "saved_price": bill["prices"][0]["saved_price"] if len(bill["prices"]) == 1 else 0,
        "bill": bill,
        "errors": "\n".join(handled)[:_SEARCHED_CHARACTERS] or None,
        "written": list(trace.get("variable_changes", ())),
        "body": zlib.compress(_text(trace).encode(errors="replace"), 1),
    }


def _text(trace: Json) -> str:
    """The trace's JSON. The encoder holds the GIL, so long lists are encoded a part at a time."""
    long = {name: v for name, v in trace.items() if isinstance(v, list) and len(v) > _ITEMS_AT_ONCE}
    parts = [json_text({name: value for name, value in trace.items() if name not in long})[:-1]]
    for name, items in long.items():
        starts = range(0, len(items), _ITEMS_AT_ONCE)
        inside = ",".join([json_text(items[start : start + _ITEMS_AT_ONCE])[1:-1] for start in starts])
        parts.append(f", {json_text(name)}: [{inside}]")
    return "".join([*parts, "}"])
