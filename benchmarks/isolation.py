"""What one user's large work costs the others, and what a large store costs an idle server.

    python benchmarks/isolation.py [stalls] [idle] [storage] [cache] [--postgres SERVER_URL]

In `stalls` two clients watch while the work is done. One asks for a page that needs only the event loop.
The other holds an ordinary retrieval chat.
"""

import argparse
import asyncio
import json
import random
from contextlib import nullcontext
from statistics import median
from time import perf_counter

from server_rig import Rig, apps, chat, new_postgres_database, question, sentence, session

from chatloom.store.database.connection import Database
from tests.nodes.test_containers import inside, iteration
from tests.store.filling import add_old_runs

BUDGETS = (600, "auto")


def large_apps(folder):
    given = [apps.field("given", "paragraph", max_length=10_000_000, required=False)]
    for name, origin in (("results", "data"), ("documents", "evidence")):
        nodes = {
            "llm": apps.llm("Use this.\n\n{{#start.given#}}", memory=True),
            "say": apps.answer("{{#llm.text#}}"),
        }
        apps.write(folder, apps.export(nodes, inputs=given), name)
        with (folder / "chatloom.toml").open("a") as config:
            config.write(f'[apps.{name}]\norigins = {{ "start.given" = "{origin}" }}\n')
    nodes = {"each": iteration("start.data.items", "show.output"), "end": apps.end(out="each.output")}
    nodes |= inside(
        "each", show=apps.template("{{ item }} {{ text | length }}", item="each.item", text="start.given")
    )
    edges = [("start", "each"), ("each", "end"), ("each_start", "show")]
    inputs = [*given, apps.field("data", "json_object")]
    apps.write(folder, apps.export(nodes, edges, mode="workflow", inputs=inputs), "rounds")
    nodes = {"note": apps.assign("conversation.log", "append", "sys.query"), "say": apps.answer("Noted.")}
    apps.write(folder, apps.export(nodes, variables=[apps.variable("log", "array[string]", [])]), "notes")


def prose(chance, characters):
    return "\n\n".join(" ".join(sentence(chance) for _ in range(6)) for _ in range(characters // 480))


def orders(chance, characters):
    rows = [{"id": chance.getrandbits(40), "note": sentence(chance)} for _ in range(characters // 110)]
    return json.dumps({"orders": rows})


class User:
    def __init__(self, client, rig, server):
        self.client, self.rig, self.server = client, rig, server

    async def send(self, app, line, status=200, **fields):
        method, path = line.split()
        given = {"params" if method == "GET" else "json": {"user": "bob"} | fields}
        headers = {"Authorization": f"Bearer {self.rig.keys[app]}"}
        async with self.client.request(method, self.server.url + path, headers=headers, **given) as response:
            body = await response.read()
        assert response.status == status, body[:500]
        return body

    async def ask(self, app, query, conversation_id="", given="None."):
        fields = {"query": query, "conversation_id": conversation_id, "inputs": {"given": given}}
        return json.loads(await self.send(app, "POST /v1/chat-messages", **fields))["conversation_id"]

    async def run_rounds(self, count, given=""):
        inputs = {"data": {"items": list(range(count))}, "given": given}
        reply = json.loads(await self.send("rounds", "POST /v1/workflows/run", inputs=inputs))
        assert reply["data"]["status"] == "succeeded", reply["data"]["error"]
        return reply["workflow_run_id"]


async def watched(user, name, work):
    chance, stalls, turns = random.Random(0), [], []

    async def touch():
        async with user.client.get(f"{user.server.url}/nothing") as response:
            await response.read()

    async def talk():
        await chat(
            user.client, f"{user.server.url}/v1/chat-messages", user.rig.keys["chat"], question(chance)
        )

    async def repeat(act, times):
        while not times or not doing.done():
            began = perf_counter()
            await act()
            times.append((perf_counter() - began) * 1000)
            await asyncio.sleep(0.02)

    began, doing = perf_counter(), asyncio.ensure_future(work)
    await asyncio.gather(doing, repeat(touch, stalls), repeat(talk, turns))
    print(
        f"  {name:40} {perf_counter() - began:5.1f} s; longest stall {max(stalls):5.0f} ms; "
        f"another's turn {median(turns):4.0f} ms, at most {max(turns):5.0f} ms",
        flush=True,
    )


async def fill(location, count, app="empty"):
    database = Database(location)
    await database.write(lambda connection: add_old_runs(connection, count, app))
    await database.close()


async def stalls(client, location):
    for budget in BUDGETS:
        print(f" budget {budget}")
        with location() as url, Rig(url, budget=budget, more_apps=large_apps) as rig:
            chance, talk = random.Random(1), ""
            first, user = (User(client, rig, rig.server()) for _ in range(2))
            for _ in range(3):
                talk = await first.ask("results", question(chance), talk, orders(chance, 2_000_000))
            first.server.kill()
            await chat(client, f"{user.server.url}/v1/chat-messages", rig.keys["chat"], question(chance))
            await watched(user, "nothing", asyncio.sleep(3))
            await watched(user, "three 2 MB results, not cached", user.ask("results", question(chance), talk))
            asking = [user.ask("documents", question(chance), given=prose(chance, 600_000)) for _ in range(8)]
            await watched(user, "eight 200-page documents", asyncio.gather(*asking))
            if budget != BUDGETS[0]:
                continue
            long = prose(chance, 5_000_000)
            await watched(user, "a 5 MB query", user.send("chat", "POST /v1/chat-messages", 400, query=long))
            await watched(
                user, "a run of 10,000 items", running := asyncio.ensure_future(user.run_rounds(10_000))
            )
            await watched(
                user, "replaying it", user.send("rounds", f"GET /v1/workflow/{running.result()}/events")
            )
            await fill(rig.database, 100_000)
            searches = [user.send("empty", "GET /v1/workflows/logs", keyword=f"rare{n}") for n in range(4)]
            await watched(user, "four searches of 100,000 runs", asyncio.gather(*searches))


async def idle(_client, location):
    with location() as url, Rig(url) as rig:
        stored = 0
        for count in (0, 100_000, 1_000_000):
            await fill(rig.database, count - stored, "chat")
            server, stored = rig.server(), count
            await asyncio.sleep(2)
            before = server.cpu_seconds
            await asyncio.sleep(10)
            print(f"  {count:9,} runs: {(server.cpu_seconds - before) * 10:.1f}% of a core", flush=True)
            server.kill()


async def storage(client, _location):
    """On SQLite, whose pages in use are counted."""

    async def megabytes():
        def used(connection):
            ask = lambda name: connection.exec_driver_sql(f"PRAGMA {name}").scalar()  # noqa: E731
            return (ask("page_count") - ask("freelist_count")) * ask("page_size") / 1e6

        return await database.read(used)

    with Rig(more_apps=large_apps) as rig:
        user, chance, database = User(client, rig, rig.server()), random.Random(1), Database(rig.database)
        await chat(client, f"{user.server.url}/v1/chat-messages", rig.keys["chat"], question(chance))
        before, resident = await megabytes(), user.server.megabytes("VmHWM")
        await watched(user, "600 rounds over a 0.3 MB input", user.run_rounds(600, prose(chance, 300_000)))
        peak = user.server.megabytes("VmHWM")
        print(
            f"  {await megabytes() - before:.1f} MB stored; peak memory from {resident:.0f} to {peak:.0f} MB"
        )
        before, talk = await megabytes(), ""
        for turn in range(1, 301):
            talk = await user.ask("notes", prose(chance, 1000), talk)
            if turn in (30, 100, 200, 300):
                print(f"  1 KB appended for {turn} turns: {await megabytes() - before:.1f} MB")
        await database.close()


async def cache(client, location):
    for budget in BUDGETS:
        with location() as url, Rig(url, budget=budget, more_apps=large_apps) as rig:
            user, chance, sizes = User(client, rig, rig.server()), random.Random(1), []
            for count in range(41):
                talk = await user.ask("documents", question(chance), given=prose(chance, 900_000))
                await user.ask("documents", question(chance), talk)
                if not count % 10:
                    sizes.append(f"{user.server.megabytes():.0f}")
            print(f"  budget {budget}, after each ten chats with 900 KB documents: {', '.join(sizes)} MB")


PARTS = {part.__name__: part for part in (stalls, idle, storage, cache)}


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--postgres", help="a server on which a database may be created; by default SQLite")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")

    def location():
        return new_postgres_database(arguments.postgres) if arguments.postgres else nullcontext()

    for name in arguments.parts:
        print(name, flush=True)
        async with session() as client:
            await PARTS[name](client, location)


if __name__ == "__main__":
    asyncio.run(main())
