import asyncio
import random
import re
from uuid import uuid4

import pytest
import requests
from aiohttp import web
from sqlalchemy import delete, select, update

from chatloom.errors import StoreError
from chatloom.store import tables
from chatloom.store.database.connection import Database
from chatloom.store.features import files
from chatloom.store.features.files import Files
from tests import apps
from tests.chat import chatting
from tests.pages.driving import data
from tests.server.serving import refusal
from tests.site import LOOPBACK, serving

PNG = b"\x89PNG\r\n\x1a\n picture"


def local(upload, kind="document"):
    return {"type": kind, "transfer_method": "local_file", "upload_file_id": upload["id"]}


def fetch(url):
    return requests.get(url, proxies={"http": ""}, timeout=30)


def test_an_upload_is_read_by_a_run_and_given_back(client):
    flow = client("reader")
    upload = flow.upload("合同.txt", "甲方付款。".encode())
    assert (upload["name"], upload["extension"], upload["mime_type"]) == ("合同.txt", "txt", "text/plain")
    outputs = flow.post("/workflows/run", inputs={"doc": local(upload)})["data"]["outputs"]
    assert outputs["text"] == "甲方付款。"
    assert (
        flow.post("/workflows/run", inputs={"doc": outputs["doc"]})["data"]["outputs"]["text"] == "甲方付款。"
    )
    preview = flow.request("GET", f"/files/{upload['id']}/preview", as_attachment="true")
    assert preview.content == fetch(outputs["doc"]["url"]).content == "甲方付款。".encode()
    assert preview.headers["content-disposition"] == "attachment; filename*=UTF-8''%E5%90%88%E5%90%8C.txt"


def test_a_picture_reaches_the_model(client, model):
    chat = client("support")
    reply = chat.chat("What is this?", files=[local(chat.upload("cat.png", PNG), "image")])
    assert "data:image/png;base64," in model.requests[-1].body.decode()
    shown = chat.get("/messages", conversation_id=reply["conversation_id"])["data"][0]["message_files"][0]
    assert (shown["belongs_to"], fetch(shown["url"]).content) == ("user", PNG)


def test_upload_rules_are_the_apps(client):
    chat = client("support")
    text, sound = local(chat.upload("a.txt", b"a")), local(chat.upload("a.mp3", b"a"))
    for attached, cause in (
        ([text] * 3, "takes 2"),
        ([sound], "not a.mp3"),
        ([{"type": "image"}], "upload_file_id"),
    ):
        response = chat.request("POST", "/chat-messages", query="Hi", files=attached)
        assert refusal(response) == (400, "invalid_param") and cause in response.text


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ({"json": {}}, (400, "no_file_uploaded")),
        ({"files": {"other": ("a.txt", b"a")}}, (400, "no_file_uploaded")),
        ({"files": [("file", ("a.txt", b"a")), ("file", ("b.txt", b"b"))]}, (400, "too_many_files")),
        ({"files": {"file": ("", b"a")}}, (400, "filename_not_exists_error")),
        ({"files": {"file": ("a.txt", b"a" * 1_100_000)}}, (413, "file_too_large")),
        ({"files": {"file": ("a.mp4", b"a" * 3_300_000)}}, (413, "file_too_large")),
        (
            {"data": b"rubbish", "headers": {"Content-Type": "multipart/form-data; boundary=x"}},
            (400, "invalid_param"),
        ),
    ],
)
def test_a_bad_upload_is_refused(client, sent, expected):
    assert refusal(client("support").raw("POST", "/files/upload", **sent)) == expected


def test_markup_is_never_served_as_a_page(client):
    chat = client("support")
    for name in ("page.html", "drawing.svg"):
        headers = fetch(chat.upload(name, b"<script>alert(1)</script>")["source_url"]).headers
        assert headers["content-disposition"].startswith("attachment")
        assert "sandbox" in headers["content-security-policy"]


def test_a_claimed_type_that_is_no_type_is_not_sent_back(client):
    upload = client("support").raw("POST", "/files/upload", files={"file": ("notes", b"a", "文本")}).json()
    assert fetch(upload["source_url"]).headers["content-type"] == "application/octet-stream"


def test_a_link_expires_and_only_its_owner_gets_a_new_one(server, client, monkeypatch):
    chat = client("echo")
    upload = chat.upload("a.txt", b"private")

    async def expired_link():
        monkeypatch.setattr(files, "LINK_SECONDS", -1)
        database = Database(server.database)
        link = await files.Files(database).link(upload["id"])
        await database.close()
        return server.url + link

    def read_back(who, text):
        conversation = who.chat(text)["conversation_id"]
        return who.get("/messages", conversation_id=conversation)["data"][0]["answer"].strip()

    expired = asyncio.run(expired_link())
    extended = re.sub(r"expires=\d+", "expires=9999999999", expired)
    assert [fetch(url).status_code for url in (expired, extended, expired.partition("?")[0])] == [404] * 3
    assert fetch(read_back(chat, expired)).content == b"private"
    assert read_back(server.client("echo", "someone else"), expired) == expired


@pytest.mark.parametrize("size", [0, 512 * 1024, 512 * 1024 + 1, 5_000_000])
@pytest.mark.parametrize("in_one_row", [False, True], ids=["in parts", "as 0.1.0 stored it"])
async def test_a_file_is_read_back_a_part_at_a_time(database_location, size, in_one_row):
    database, data = Database(database_location), random.Random(0).randbytes(size)
    files = Files(database)
    file = await files.save("app", "ann", "a.bin", data)
    if in_one_row:
        await database.write(lambda connection: connection.execute(delete(tables.file_parts)))
        await database.write(lambda connection: connection.execute(update(tables.files).values(data=data)))
    parts = [part async for part in files.parts(file.id)]
    await database.close()
    assert b"".join(parts) == data and max(map(len, parts)) < 5_000_000


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
def test_an_upload_that_cannot_be_spooled_gives_503(serve, tmp_path):
    (spool := tmp_path / "spool").mkdir()
    path = apps.write(tmp_path, apps.export({"say": apps.answer("Hi")}))
    client = serve(path, env={"TMPDIR": str(spool)}).client("app")
    client.upload("first.txt", data := b"x" * 2_000_000)
    spool.rmdir()
    refused = client.raw("POST", "/files/upload", files={"file": ("a.txt", data)})
    assert refusal(refused) == (503, "service_unavailable") and "temporary folder" in refused.text


def test_the_inspector_sends_a_call_again_with_its_picture(server, client, model):
    chat = client("support")
    run = chat.chat("What is this?", files=[local(chat.upload("cat.png", PNG), "image")])["task_id"]
    sent = model.requests[-1]
    (node,) = (node for node in data(server, f"runs/{run}").json()["trace"]["nodes"] if node["calls"])
    assert data(server, f"runs/{run}/nodes/{node['index']}/replay", {}).ok
    assert model.requests[-1] is not sent and model.requests[-1].json["messages"] == sent.json["messages"]


async def test_a_request_for_a_badly_signed_link_goes_out_only_if_it_is_another_servers(tmp_path):
    link = f"/files/{uuid4()}?expires=9999999999&sign={'a' * 32}"
    nodes = {"get": apps.http("{{#sys.query#}}"), "say": apps.answer("{{#get.body#}}")}
    app = apps.load(tmp_path, nodes, config=LOOPBACK)
    async with serving(lambda _: web.Response(text="Their file.")) as other, chatting(app) as chat:
        assert (await chat.ask(other.url + link)).answer == "Their file."
        assert "wrong or has expired" in (await chat.ask(link, "failed")).error


async def test_a_file_whose_later_part_cannot_be_stored_leaves_nothing(database_location, monkeypatch):
    def full(connection, part):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(files, "_write_part", full)
    database = Database(database_location)
    with pytest.raises(StoreError, match="full"):
        await Files(database).save("app", "ann", "a.bin", bytes(2_000_000))
    left = await database.read(lambda connection: connection.execute(select(tables.files.c.id)).all())
    await database.close()
    assert left == []
