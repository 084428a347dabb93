"""Another chatloom stands for Dify, since it serves the same API."""

from uuid import uuid4

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from chatloom.app import App
from chatloom.errors import SetupError
from chatloom.runtime.host import Host
from chatloom.server.dify import cutover
from chatloom.services import Overrides
from chatloom.store.journal.variables import read_variables
from chatloom.store.queries import conversations
from chatloom.testing import ScriptedModel
from tests import apps
from tests.server.serving import Serving
from tests.server.shop import prompt_sent, support


def test_conversations_come_over_whole_and_go_on(server, client, model, tmp_path):
    old = client("support")
    attached = [{"upload_file_id": old.upload("note.txt", b"A note")["id"]}]
    first = old.chat("How heavy is the Aurora kettle?", inputs={"name": "Ann"}, files=attached)
    conversation = first["conversation_id"]
    old.post(f"/messages/{first['id']}/feedbacks", rating="like")
    variables = f"/conversations/{conversation}/variables"
    old.request(
        "PUT", f"{variables}/{old.get(variables)['data'][2]['id']}", value={"茶": [True, None, "it's"]}
    )
    (tmp_path / "users.txt").write_text(f"\ufeff{old.user}\r\n\r\nnobody\r\n")
    export = apps.write(tmp_path, support(), "support")
    options = ("--knowledge", server.path / "docs", "--budget", 600)
    with Serving(export, model, tmp_path / "new.db", *options, env={"DIFY_API_KEY": "support"}) as target:
        command = ("cutover", export, "--from", f"{server.url}/v1/", "--users", tmp_path / "users.txt")
        assert target.cli(*command).stdout == "Conversations: 1. New messages: 1.\n"
        old.chat("And the Borealis toaster?", conversation)
        assert target.cli(*command).stdout == "Conversations: 1. New messages: 1.\n"
        assert "web app" in target.cli(*command[:4], "--user", "nobody").stdout
        new = target.client("support", old.user)

        def seen(chat):
            messages = chat.get("/messages", conversation_id=conversation)["data"]
            said = [
                [m[key] for key in ("id", "query", "answer", "feedback", "retriever_resources")]
                for m in messages
            ]
            return (
                said,
                chat.get("/conversations"),
                [variable["value"] for variable in chat.get(variables)["data"]],
            )

        assert seen(new) == seen(old)
        copy = new.get("/messages", conversation_id=conversation)["data"][0]["message_files"][0]
        assert new.request("GET", f"/files/{copy['id']}/preview").content == b"A note"
        new.chat("Which of the two weighs less?", conversation)
        assert "How heavy is the Aurora kettle?" in prompt_sent(model)


@pytest.mark.parametrize("newest_first", [False, True])
async def test_long_listings_are_read_in_either_order_and_their_citations_carry(tmp_path, newest_first):
    messages = [
        {"id": f"m{n}", "query": str(n), "answer": "a", "created_at": 1_700_000_000 + n // 7}
        for n in range(250)
    ]
    messages[-1]["query"] = "How heavy is the Cedar kettle?"
    cited = {
        "segment_id": str(uuid4()),
        "document_name": "cedar.md",
        "content": "The Cedar kettle weighs 3 kg.",
    }
    messages[-1]["retriever_resources"] = [cited]
    model = ScriptedModel("Noted.")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "other.md").write_text("Nothing of use.")
    overrides = Overrides(model, 600, tmp_path / "docs")

    async def dify(request):
        if request.headers["Authorization"] != "Bearer right":
            return web.json_response({}, status=401)
        if request.path.endswith("variables"):
            stored = [("asked", '["as", "JSON"]'), ("cart", "<File>"), ("gone", "1")]
            return web.json_response(
                {"data": [{"id": name, "name": name, "value": value} for name, value in stored]}
            )
        if request.path.endswith("conversations"):
            return web.json_response({"data": [{"id": "c1", "name": "Long"}]})
        end = int(request.query.get("first_id", "m250")[1:])
        page = messages[max(end - 100, 0) : end]
        return web.json_response({"data": page[::-1] if newest_first else page, "has_more": end > 100})

    app, site = App.load(apps.write(tmp_path, support())), web.Application()
    site.router.add_get("/{path:.*}", dify)
    async with TestServer(site) as dify_server, Host(tmp_path / "new.db", overrides) as host:
        url = str(dify_server.make_url(""))
        with pytest.raises(SetupError, match="DIFY_API_KEY"):
            await cutover.Cutover(host, app, url, "wrong").import_user("ann")
        importer = cutover.Cutover(host, app, url, "right")
        await importer.import_user("ann")
        stored = await host.shared.database.read(
            lambda c: conversations.list_messages(c, conversations.Owner("app", "ann"), "c1", "", 999)
        )
        values = await host.shared.database.read(lambda c: read_variables(c, "c1"))
        await (await host.start(app, query="Its weight again?", conversation_id="c1", user="ann")).finished()
    assert "3 kg" in model.requests[0].messages[0].text
    assert [message.run.id for message in reversed(stored)] == [message["id"] for message in messages]
    assert {name: variable.value for name, variable in values.items()} == {"asked": ["as", "JSON"]}
    assert [warning.split("`")[1] for warning in importer.report.warnings] == ["cart", "gone"]


async def test_a_conversation_that_fails_is_named_and_the_rest_come_over(tmp_path):
    message = {"id": "m1", "query": "Hi", "answer": "Hello.", "created_at": 1_700_000_000}
    lost = {"id": "f1", "type": "image", "url": "/files/gone", "belongs_to": "user"}
    pages = {
        "refused": lambda: web.Response(status=400, text="No, sesame."),
        "html": lambda: web.Response(text="<html>"),
        "odd": lambda: web.json_response({"data": [{"query": "No id"}]}),
        "endless": lambda: web.json_response({"data": [message | {"id": "m3"}], "has_more": True}),
        "whole": lambda: web.json_response({"data": [message | {"message_files": [lost]}]}),
    }

    async def dify(request):
        if request.path.endswith("messages"):
            return pages[request.query["conversation_id"]]()
        listed = pages if request.path.endswith("conversations") else ()
        status = 404 if request.path == lost["url"] else 200
        return web.json_response({"data": [{"id": name, "name": name} for name in listed]}, status=status)

    app, site = apps.load(tmp_path, {"say": apps.answer("Hello.")}), web.Application()
    site.router.add_get("/{path:.*}", dify)
    async with TestServer(site) as dify_server, Host(tmp_path / "new.db", Overrides()) as host:
        importer = cutover.Cutover(host, app, str(dify_server.make_url("")), "sesame")
        await importer.import_user("ann")
    report = importer.report
    assert (report.conversations, report.messages) == (1, 1)
    reasons = ("answered 400", "not answer with JSON", "not as expected", "repeats a page")
    for name, reason, failure in zip(list(pages)[:-1], reasons, report.failures, strict=True):
        assert name in failure and reason in failure and "sesame" not in failure
    assert ["left behind" in warning and "404" in warning for warning in report.warnings] == [True]
