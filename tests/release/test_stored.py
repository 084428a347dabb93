"""What each release stored opens whole in this one."""

import json
import shutil

import pytest
import requests

from chatloom.context import Memory, compile_prompt
from tests.models.mock import MockProvider
from tests.release.stored import KEY, LONG_NOTE, STORES
from tests.server.serving import Serving

pytestmark = pytest.mark.parametrize("release", sorted(STORES.iterdir()), ids=lambda folder: folder.name)


def test_a_store_opens_whole(tmp_path, release):
    folder = shutil.copytree(release, tmp_path / "store")
    ids = json.loads((folder / "ids.json").read_text())
    with MockProvider("Noted.") as model, Serving(folder, model, folder / "chatloom.db") as server:
        support = server.client(KEY)
        messages = support.get("/messages", conversation_id=ids["conversation"])["data"]
        assert [message["query"] for message in messages] == [
            "Tell me about the Alder",
            "Tell me about the Birch",
            "谢谢",
        ]
        assert messages[0]["feedback"] == {"rating": "like"}
        assert support.request("GET", f"/files/{ids['file']}/preview").content == "一把水壶".encode()
        assert support.get("/apps/annotations")["data"][0]["answer"] == "Nine to five."
        assert "1.2 l" in server.cli("explain", ids["run"], "--json").stdout
        assert "four slots" in server.cli("knowledge", "search", "kettles", "toaster", "--json").stdout
        (base,) = server.client("dataset").get("/datasets")["data"]
        assert [tag["name"] for tag in base["tags"]] == ["厨房"]

        support.chat("Is the first one larger than the second one?", ids["conversation"])
        system = model.requests[-1].json["messages"][0]["content"]
        assert all(kept in system for kept in ("1.2 l", "1.7 l"))
        (asked,) = support.get(f"/conversations/{ids['conversation']}/variables")["data"]
        assert "'Tell me about the Birch', '谢谢', 'Is the first" in asked["value"]

        refunds = server.client("refunds")
        refunds.post(f"/form/human_input/{ids['form']}", action="yes", inputs={"note": "Fine."})
        (paused,) = refunds.get("/conversations")["data"]
        refunds.chat("Another, which waits for the first", paused["id"])
        assert (
            refunds.get("/messages", conversation_id=paused["id"])["data"][0]["answer"]
            == "Refund order 7? Fine."
        )

        if "notes" in ids:
            check_notes(server, ids["notes"])


def check_notes(server, ids):
    assert requests.get(server.client("dataset").get(f"{ids['document']}/download")["url"]).text == LONG_NOTE
    assert LONG_NOTE in server.cli("explain", ids["run"], "--json").stdout
    notes = server.client("notes")
    messages = notes.get("/messages", conversation_id=ids["conversation"])["data"]
    assert "Shelf 3 holds 21 kettles." in str(messages[0]["retriever_resources"])
    assert messages[-1]["answer"] == "I will count them."
    assert [handoff["reason"] for handoff in notes.get("/handoffs")["data"]] == ["A count is disputed."]
    notes.request("DELETE", f"/conversations/{ids['conversation']}/handoff").raise_for_status()
    notes.chat("And shelf 4?", ids["conversation"])
    sent = str(server.model.requests[-1].json["messages"])
    assert all(text in sent for text in ("<supplied", "Shelf 4 holds 28 kettles.", "I will count them."))


def test_a_saved_memory_opens(release):
    memory = Memory.from_json((release / "memory.json").read_text(encoding="utf-8"))
    assert "900 g" in compile_prompt(query="How heavy is it?", memory=memory, budget=200).context
