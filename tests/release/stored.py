"""Writes this version's store for later versions to open: `python -m tests.release.stored`.

Run it for a release that changes a stored format. What earlier releases wrote is never replaced.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from chatloom.context import Memory, Passage
from tests.apps import answer, assign, export, llm, retrieval, variable, write
from tests.models.mock import MockProvider
from tests.nodes.test_human_input import form
from tests.prompts.shop import CATALOGUE
from tests.server.serving import Serving, eventually, ok

STORES = Path(__file__).with_name("stores")
KEY = "app-only-for-this-test-store"
CONFIG = 'budget = 400\nknowledge = "kettles"\n\n[summary]\nevery = 2\nwhen = "before"\n'
CONFIG += '\n[apps.notes]\nbudget = "auto"\n\n[apps.notes.models."gpt-4o-mini"]\ncache_discount = 0.9\n'
LONG_NOTE = " ".join(f"Shelf {number} holds {number * 7} kettles." for number in range(400))
"""Long enough that a trace stores it in pieces, and that its citations are compressed."""


def write_apps(folder):
    folder.mkdir(parents=True)
    nodes = {"note": assign("conversation.asked", "append", "sys.query"), "find": retrieval(top_k=1)}
    nodes |= {"m": llm("{{#context#}}", memory=True, context="find.result"), "say": answer("{{#m.text#}}")}
    write(folder, export(nodes, variables=[variable("asked", "array[string]", [])]), "support")
    nodes = {"find": retrieval(top_k=3), "m": llm("{{#context#}}", memory=True, context="find.result")}
    write(folder, export(nodes | {"say": answer("{{#m.text#}}")}), "notes")
    nodes = {"ask": form(timeout=36_500, timeout_unit="day"), "say": answer("{{#ask.__rendered_content#}}")}
    write(folder, export(nodes, [("start", "ask"), ("ask", "say", "yes")]), "refunds")
    (folder / "chatloom.toml").write_text(CONFIG)


def fill(server):
    """Returns the ids of what it made."""
    assert server.cli("keys", "create", "support", "--stdin", stdin=KEY).returncode == 0
    datasets, support = server.client("dataset"), server.client("support")
    base = datasets.post("/datasets", name="kettles")["id"]
    for name, text in CATALOGUE.items():
        datasets.post(f"/datasets/{base}/document/create-by-text", name=name, text=text)
    tag = datasets.post("/datasets/tags", name="厨房")["id"]
    datasets.request("POST", "/datasets/tags/binding", tag_ids=[tag], target_id=base).raise_for_status()
    file = support.upload("收据.txt", "一把水壶".encode())["id"]
    attached = [{"type": "document", "transfer_method": "local_file", "upload_file_id": file}]
    first = support.chat("Tell me about the Alder", files=attached)
    for query in ("Tell me about the Birch", "谢谢"):
        support.chat(query, first["conversation_id"])
    support.post(f"/messages/{first['id']}/feedbacks", rating="like")
    support.post("/apps/annotations", question="Opening hours?", answer="Nine to five.")
    frames = server.client("refunds").stream(query="order 7")
    (token,) = [frame["data"]["form_token"] for frame in frames if frame["event"] == "human_input_required"]
    ids = {"conversation": first["conversation_id"], "run": first["id"], "file": file, "form": token}
    return ids | fill_notes(server, base)


def fill_notes(server, base):
    """What 0.1.0 could not store: a document's file, a conversation under `auto`, and a hand-off."""
    upload = {"file": ("shelves.txt", LONG_NOTE.encode())}
    created = server.client("dataset").raw("POST", f"/datasets/{base}/document/create-by-file", files=upload)
    document = f"/datasets/{base}/documents/{ok(created)['document']['id']}"
    eventually(lambda: server.client("dataset").get(document)["indexing_status"] == "completed")
    notes = server.client("notes")
    first = notes.chat("What does shelf 3 hold?")
    conversation = first["conversation_id"]
    last = notes.chat(f"Is this right? {LONG_NOTE}", conversation)
    notes.post(f"/conversations/{conversation}/handoff", reason="A count is disputed.")
    notes.post(f"/conversations/{conversation}/handoff/messages", text="I will count them.", operator="Mia")
    return {"notes": {"document": document, "conversation": conversation, "run": last["id"]}}


def main():
    folder = STORES / version("chatloom")
    write_apps(folder)
    with tempfile.TemporaryDirectory() as scratch, MockProvider("Noted.") as model:
        with Serving(folder, model, Path(scratch, "chatloom.db")) as server:
            (folder / "ids.json").write_text(json.dumps(fill(server), indent=2) + "\n")
        with closing(sqlite3.connect(Path(scratch, "chatloom.db"))) as database:
            database.execute("VACUUM")
        shutil.copy(Path(scratch, "chatloom.db"), folder)
    memory = Memory()
    memory.add_turn(query="Alder?", answer="Noted.", passages=[Passage("a", "Alder", CATALOGUE["alder"])])
    (folder / "memory.json").write_text(memory.to_json() + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
