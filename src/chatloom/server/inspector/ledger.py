"""The evidence ledger as a table: a row for each passage or tool result, and its use in each turn."""

from collections.abc import Sequence
from typing import Any

from chatloom.store.journal.records import PastTurn, RunRecord
from chatloom.values import Json, dumps


def ledger_rows(turns: Sequence[PastTurn], runs: Sequence[RunRecord]) -> list[Json]:
    """A turn's sources say what it retrieved, and its citations what a model was then shown."""
    rows: dict[tuple[str, str], Json] = {}

    def add_use(title: str, identity: str, body: Any, turn: int, use: str) -> None:
        rows.setdefault((title, identity), {"title": title, "body": body, "turns": {}})["turns"][turn] = use

    for turn in turns:
        for source in turn.sources:
            for passage in source["passages"]:
                metadata, text = passage["metadata"], passage["text"]
                title = metadata.get("document_name") or passage["title"] or source["name"]
                add_use(title, metadata.get("segment_id") or text, text, turn.number, "retrieved")
            if (data := source["data"]) is not None:
                add_use(source["arguments"] or source["name"], dumps(data), data, turn.number, "retrieved")
    for run in runs:
        for cited in run.citations:  # citations imported from Dify may lack any field
            text, use = cited.get("content") or "", "carried" if cited.get("carried") else "sent"
            add_use(
                cited.get("document_name") or "", cited.get("segment_id") or text, text, run.turn or 0, use
            )
    return sorted(rows.values(), key=_order)


def _order(row: Json) -> tuple[bool, int]:
    """Rows that a model was shown come first, ordered by the first turn that showed them."""
    shown = [turn for turn, use in row["turns"].items() if use != "retrieved"]
    return not shown, min(shown or row["turns"])
