"""A run's trace as one compressed row, with the sums that lists show beside it."""

import json
import zlib

from sqlalchemy import Connection, select, update

from chatloom.store.bills import total_bill
from chatloom.store.repeats import restore_repeats, without_repeats
from chatloom.store.statements import upsert
from chatloom.store.tables import runs, traces
from chatloom.values import Json, dumps


def write_trace(connection: Connection, run_id: str, conversation_id: str | None, trace: Json) -> None:
    row = _row(trace | {"nodes": without_repeats(connection, conversation_id, trace["nodes"])})
    connection.execute(upsert(connection.dialect.name, traces, *row), row | {"run_id": run_id})


def add_summary(connection: Connection, run_id: str, usage: Json) -> None:
    """Charge a run with a summary that was written after it had ended."""
    its_own = traces.c.run_id == run_id
    if body := connection.scalar(select(traces.c.body).where(its_own).with_for_update()):
        trace = json.loads(zlib.decompress(body))
        trace["summaries"] = [*trace.get("summaries", ()), usage]
        connection.execute(update(traces).where(its_own), _row(trace))


def read_trace(connection: Connection, run_id: str) -> Json | None:
    """None for a run that is under way, or whose process died."""
    row = connection.execute(
        select(traces.c.body, runs.c.conversation_id).join(runs).where(runs.c.id == run_id)
    ).first()
    if row is None:
        return None
    trace: Json = json.loads(zlib.decompress(row.body))
    restore_repeats(connection, row.conversation_id, trace["nodes"])
    return trace


def _row(trace: Json) -> Json:
    calls = [call for node in trace["nodes"] for call in node["calls"]]
    bill = total_bill(calls, trace.get("summaries", ()))
    return {
        "tokens": sum(call["tokens"] for call in calls),
        "faithful_tokens": sum(call["faithful_tokens"] for call in calls),
        "saved_price": bill["prices"][0]["saved_price"] if len(bill["prices"]) == 1 else 0,
        "bill": bill,
        "written": list(trace.get("variable_changes", ())),
        "body": zlib.compress(dumps(trace).encode(errors="replace"), 1),
    }
