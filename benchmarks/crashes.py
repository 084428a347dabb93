"""kill -9 under load, again and again, and then an audit of the store.

    python benchmarks/crashes.py [--kills 50] [--postgres SERVER_URL]

Two replicas serve the same conversations. Each is killed in turn at a random moment, and replaced.
"""

import argparse
import asyncio
import random
from contextlib import nullcontext, suppress
from itertools import count
from statistics import median
from time import time

import aiohttp
from server_rig import Rig, chat, new_postgres_database, question, session
from sqlalchemy import select

from chatloom.store.database.connection import Database
from chatloom.store.tables import conversations, leases, runs, traces, variables

CLIENTS = 4


class Load:
    def __init__(self, rig, client):
        self.rig, self.client = rig, client
        self.servers = [rig.server(), rig.server()]
        self.acknowledged = {}
        """The answer, by query."""
        self.going_on = set()
        self.is_over = False
        self._chance, self._numbers = random.Random(0), count()

    async def talk(self):
        conversation_id = ""
        while not self.is_over:
            try:
                conversation_id = (await self._turn(conversation_id)).conversation_id
            except aiohttp.ClientError:
                if conversation_id:  # it goes on aside, so that its wait does not lighten the load
                    self.going_on.add(asyncio.create_task(self._go_on(conversation_id)))
                conversation_id = ""

    async def _go_on(self, conversation_id):
        while True:
            with suppress(aiohttp.ClientError):
                return await self._turn(conversation_id)

    async def _turn(self, conversation_id):
        server = self._chance.choice([server for server in self.servers if server.popen.poll() is None])
        query = f"{question(self._chance)} ({next(self._numbers)})"
        url = f"{server.url}/v1/chat-messages"
        reply = await chat(self.client, url, self.rig.keys["chat"], query, conversation_id)
        self.acknowledged[query] = "".join(f["answer"] for f in reply.frames if f["event"] == "message")
        return reply


def audit(connection, acknowledged):
    stored = connection.execute(select(runs, traces.c.run_id).outerjoin(traces)).all()
    whole = [run for run in stored if run.status == "succeeded"]
    answers = {run.query: run.answer for run in whole if run.run_id and run.sources}
    counted = dict(connection.execute(select(*variables.c["conversation_id", "value"])).all())
    numbers = {}
    for run in whole:
        numbers.setdefault(run.conversation_id, []).append(run.turn)
    violations = {
        "lost or incomplete": sum(answers.get(query) != answer for query, answer in acknowledged.items()),
        "stored twice": len(stored) - len({run.query for run in stored}),
        "still running": sum(run.status == "running" for run in stored),
        "conversations whose variable or numbering is off": sum(
            counted.get(key, 0) != turns or sorted(numbers.get(key, [])) != list(range(1, turns + 1))
            for key, turns in connection.execute(select(*conversations.c["id", "turns"]))
        ),
    }
    return sum(run.status == "failed" for run in stored), violations


async def seconds_until_free(database):
    """Until every run that is under way now has ended, or was marked failed."""
    began, running = time(), select(leases.c.run_id)
    left = set(await database.read(lambda connection: connection.scalars(running).all()))
    while left:
        await asyncio.sleep(0.25)
        left &= set(await database.read(lambda connection: connection.scalars(running).all()))
    return time() - began


async def main(kills, location):
    chance = random.Random(1)
    with Rig(location) as rig:
        database, freeing = Database(rig.database), []
        async with session() as client, asyncio.TaskGroup() as tasks:
            load = Load(rig, client)
            talking = [tasks.create_task(load.talk()) for _ in range(CLIENTS)]
            for number in range(kills):
                await asyncio.sleep(chance.uniform(0.5, 1))
                load.servers[number % 2].kill()
                freeing.append(tasks.create_task(seconds_until_free(database)))
                load.servers[number % 2] = await asyncio.to_thread(rig.server)
            load.is_over = True
            await asyncio.wait(talking)
            await asyncio.gather(*load.going_on)
        failed, violations = await database.read(lambda connection: audit(connection, load.acknowledged))
        await database.close()
    print(f"{kills} kills, {len(load.acknowledged)} turns acknowledged, {failed} runs shown as interrupted")
    print(f"{len(load.going_on)} conversations went on after a broken request")
    waits = [task.result() for task in freeing]
    print(f"claims were free after {median(waits):.1f} s (median), {max(waits):.1f} s at most")
    for name, number in violations.items():
        print(f"{name}: {number}")
    return any(violations.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--postgres", help="a server on which a database may be created; by default SQLite")
    arguments = parser.parse_args()
    with new_postgres_database(arguments.postgres) if arguments.postgres else nullcontext() as url:
        raise SystemExit(asyncio.run(main(arguments.kills, url)))
