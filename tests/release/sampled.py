"""Writes this version's samples of evidence for later versions to open: `python -m tests.release.sampled`.

They are a saved `Memory`, and a database that holds a trace, a pause and a `/v1/context/compile` ledger.
Run it for a release that changes one of these formats. What earlier releases wrote is never replaced.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from chatloom.context import Memory, Passage
from tests.models.mock import MockProvider
from tests.release import shop
from tests.server.serving import Serving

SAMPLES = Path(__file__).with_name("samples")

_ALDER = Passage("a", "Alder", "The Alder kettle holds 1.2 l.", {"page": 3})
_BIRCH = Passage("b", "Birch", "The Birch kettle costs $59.")
_CEDAR = Passage("c", "Cedar", "The Cedar toaster has four slots.")
_RETURNS = Passage("r", "退货", "签收后7天内可以退货。")
# Their citation numbers are Alder 1, Birch 2, Cedar 3 and 退货 4. Birch's new version keeps its number.
_TURNS = [
    ("Tell me about the Alder and the Birch", [_ALDER, _BIRCH], None),
    ("And the Cedar toaster?", [_CEDAR, Passage("b", "Birch", "The Birch kettle costs $49.")], None),
    ("怎么退货？", [_RETURNS], None),
    ("Where is my order 7?", [], {"order_id": "7", "carrier": "Heron"}),
]


def saved_memory():
    memory = Memory()
    for number, (query, passages, data) in enumerate(_TURNS, 1):
        memory.add_turn(query=query, answer=f"Answer {number}.", passages=passages, data=data, at=number)
    memory.forget(["c"])
    memory.set_summary("The customer compares kettles.", 2)
    return memory.to_json()


def fill(server):
    """Returns what the tests need to find things again, and how this version explains the trace."""
    shop.add_knowledge(server)
    support = server.client("support")
    traced = support.chat("And the Birch?", support.chat("The Alder?")["conversation_id"])
    paused = server.client("refunds").chat("The Alder?")
    for number, (query, passages, data) in enumerate(_TURNS):
        support.post(
            "/context/compile",
            conversation_id="on-dify",
            query=query,
            budget=600,
            passages=[{"id": each.id, "title": each.title, "content": each.text} for each in passages],
            data=data,
            previous_answer=f"Answer {number}." if number else "",
        )
    return {
        "paused_run": paused["id"],
        "form": paused["data"]["reasons"][0]["form_token"],
        "explained": json.loads(server.cli("explain", traced["id"], "--json").stdout),
    }


def main():
    folder = SAMPLES / version("chatloom")
    folder.mkdir(parents=True)
    shop.write_shop(folder, {"support": shop.support(), "refunds": shop.refunds()})
    with tempfile.TemporaryDirectory() as scratch, MockProvider("Noted.") as model:
        apps = shutil.copytree(folder, Path(scratch, "apps"))
        with Serving(apps, model, Path(scratch, "chatloom.db")) as server:
            made = json.dumps(fill(server), indent=2, ensure_ascii=False)
        with closing(sqlite3.connect(Path(scratch, "chatloom.db"))) as database:
            database.execute("VACUUM")
        shutil.copy(Path(scratch, "chatloom.db"), folder)
    (folder / "made.json").write_text(made + "\n", encoding="utf-8")
    (folder / "memory.json").write_text(saved_memory() + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
