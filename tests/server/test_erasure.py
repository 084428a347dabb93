"""What is deleted is gone: from every table, and on SQLite from every byte of its files."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests import apps
from tests.models.mock import Stall
from tests.nodes.test_human_input import form
from tests.server.serving import eventually, ok, refusal, until
from tests.store.test_copy import rows

on_sqlite = pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)


@pytest.fixture
def folder(tmp_path):
    nodes = {"m": apps.llm("s", memory=True), "say": apps.answer("{{#m.text#}}")}
    apps.write(tmp_path, apps.export(nodes), "chat")
    nodes, edges = {"ask": form("Go on?"), "end": apps.end()}, [("start", "ask"), ("ask", "end", "yes")]
    apps.write(tmp_path, apps.export(nodes, edges, mode="workflow", inputs=[apps.field("topic")]), "flow")
    return tmp_path


def holds(server, word):
    if "://" in server.database:
        return word in str(rows(server.database))
    path = Path(server.database)
    return any(word.encode() in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def test_one_request_erases_a_user_in_an_app_and_one_command_in_all(serve, folder, mock_model):
    server = serve(folder)
    for user in ("okapi", "tapir"):
        chat, flow = server.client("chat", user), server.client("flow", user)
        sent = chat.chat(
            f"{user} " * 9000, files=[{"upload_file_id": chat.upload("a.txt", user.encode())["id"]}]
        )
        chat.post(f"/messages/{sent['id']}/feedbacks", rating="like", content=user)
        chat.upload("unused.txt", user.encode() * 200_000)
        flow.post("/workflows/run", inputs={"topic": user})
        flow.post("/context/compile", conversation_id="c", query=user, passages=[user], budget=600)
    chat, mock_model.replies = server.client("chat", "okapi"), [Stall("Half")]
    until(stream := chat.stream(query="okapi, under way"), "message")

    assert refusal(chat.raw("DELETE", "/user-data"))[0] == 400
    assert ok(chat.request("DELETE", "/user-data")) == {"conversations": 2, "runs": 2, "files": 2}
    assert list(stream)[-1]["data"]["status"] == "stopped"
    assert holds(server, "okapi")  # in the other app
    assert server.cli("erase", "okapi", "--app", "").returncode == 2
    assert "conversations: 1, runs: 2, files: 0" in server.cli("erase", "okapi").stdout
    eventually(lambda: not holds(server, "okapi"))
    assert "Nothing is stored" in server.cli("erase", "okapi").stdout
    assert "conversations: 2, runs: 3, files: 2" in server.cli("erase", "tapir").stdout
    assert {name for name, found in rows(server.database).items() if found} == {"secrets"}


def test_a_ledger_is_deleted_by_its_callers_id_with_a_workflows_key(serve, folder):
    server = serve(folder)
    flow = server.client("flow")
    flow.post("/context/compile", conversation_id="mine", query="Tell me", passages=["An okapi."], budget=600)
    assert not server.client("flow", "bob").request("DELETE", "/conversations/mine").ok
    assert holds(server, "okapi")
    assert flow.request("DELETE", "/conversations/mine").status_code == 204
    assert not holds(server, "okapi")
    assert not flow.post("/context/compile", conversation_id="mine", query="An okapi?", budget=600)["sources"]


@on_sqlite
def test_retention_takes_the_paused_run_of_a_removed_app_once_its_form_has_expired(serve, folder):
    first = serve(folder)
    for topic in ("okapi", "tapir"):
        first.client("flow").post("/workflows/run", inputs={"topic": topic})
    first.close()
    with closing(sqlite3.connect(first.database, isolation_level=None)) as store:
        store.execute("UPDATE forms SET expires_at = 0 WHERE rowid = 1")
    (folder / "flow.yml").unlink()
    (folder / "chatloom.toml").write_text(f"[server]\nretention_days = {0.1 / 86_400:.9f}")
    server = serve(folder)
    eventually(lambda: not holds(server, "okapi"))
    assert holds(server, "tapir")


@on_sqlite
def test_a_reader_holds_no_one_up_and_the_text_goes_when_it_leaves(serve, folder):
    server = serve(folder)
    chat = server.client("chat")
    talk = chat.chat("okapi")["conversation_id"]
    with closing(sqlite3.connect(server.database, isolation_level=None)) as backup:
        backup.executescript("BEGIN; SELECT count(*) FROM runs")
        deleted = chat.request("DELETE", f"/conversations/{talk}")
        assert deleted.status_code == 204 and deleted.elapsed.total_seconds() < 25  # SQLite would wait 30 s
        assert chat.chat("tapir")["answer"] == "Hello."
    eventually(lambda: not holds(server, "okapi"))


@on_sqlite
def test_a_deleted_datasets_words_leave_the_index_too(serve, folder):
    server = serve(folder)
    client, ids = server.client("dataset"), {}
    for word in ("tapir", "okapi"):
        ids[word] = client.post("/datasets", name=f"base {len(ids)}")["id"]
        client.post(f"/datasets/{ids[word]}/document/create-by-text", name="a", text=f"The {word} is shy.")
    assert client.request("DELETE", f"/datasets/{ids['okapi']}").ok
    assert not holds(server, "okapi")
    assert client.post(f"/datasets/{ids['tapir']}/retrieve", query="tapir")["records"]
