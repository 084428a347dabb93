"""The server's throughput, streams, memory and long conversations, with SQLite and traces on.

    python benchmarks/server.py [throughput] [paced] [streams] [crowd] [memory] [length] [workers] [replicas]

`replicas` needs CHATLOOM_TEST_POSTGRES, the URL of a server on which it may create a database.
"""

import argparse
import asyncio
import os
import random
import resource
import sqlite3
from contextlib import closing
from statistics import median, quantiles
from time import perf_counter

from server_rig import Rig, chat, converse, new_postgres_database, question, session

CLIENTS = 20
ROUNDS = 3
STREAMS = 1000
CROWD = 10_000
ARRIVALS_A_SECOND = 40
CROWD_A_SECOND = 80
SETTINGS = {
    "600 tokens": {"budget": 600},
    "1500 tokens, 2,000-character passages": {"budget": 1500, "sentences": 25},
    "auto": {"budget": "auto"},
}


async def timed(processes, count, work):
    """Runs a second, and the servers' milliseconds of CPU for each."""
    cpu, began = sum(process.cpu_seconds for process in processes), perf_counter()
    await work
    seconds = perf_counter() - began
    return count / seconds, (sum(process.cpu_seconds for process in processes) - cpu) * 1000 / count


async def compare(contenders, count):
    """A contender is its processes and a function of a count and a seed. They take turns, once warm."""
    rounds = {name: [] for name in contenders}
    for seed in range(ROUNDS + 1):
        for name, (processes, work) in contenders.items():
            rounds[name].append(await timed(processes, count, work(count, seed)))
    results = {
        name: [median(column) for column in zip(*rows[1:], strict=True)] for name, rows in rounds.items()
    }
    for name, (rate, cpu) in results.items():
        print(f"  {name:24} {rate:7.0f} a second {cpu:7.2f} ms of CPU each")
    return results


def chatting(client, rig, *servers, path="/v1/chat-messages"):
    urls = [server.url + path for server in servers]
    return servers, lambda count, seed: converse(client, urls, rig.keys["chat"], count, CLIENTS, seed)


async def run_empty(client, rig, server, count):
    left, headers = iter(range(count)), {"Authorization": f"Bearer {rig.keys['empty']}"}

    async def work():
        for _ in left:
            async with client.post(
                f"{server.url}/v1/workflows/run", json={"user": "ann"}, headers=headers
            ) as r:
                assert (await r.json())["data"]["status"] == "succeeded"

    await asyncio.gather(*(work() for _ in range(CLIENTS)))


async def throughput(client, scale):
    for name, settings in SETTINGS.items():
        print(f" {name}")
        await throughput_with(client, scale, settings)


async def throughput_with(client, scale, settings):
    with Rig(**settings) as rig:
        server, relay = rig.server(), rig.peer("relay", rig.model.url)
        contenders = {
            "retrieval chat": chatting(client, rig, server),
            "bare relay": chatting(client, rig, relay),
            "byte pipe": chatting(client, rig, relay, path="/pipe"),
            "empty workflow": ([server], lambda count, _: run_empty(client, rig, server, count)),
        }
        results = await compare(contenders, int(600 * scale))
    rate, cpu = results["retrieval chat"]
    for peer in ("bare relay", "byte pipe"):
        peer_rate, peer_cpu = results[peer]
        print(f"  against the {peer}: {rate / peer_rate:.2f} of its rate, {cpu / peer_cpu:.2f} times its CPU")


async def paced(client, scale):
    """The model sends a chunk every 20 ms, as a real one might, so each is read and written alone."""
    with Rig() as rig:
        servers = rig.server(), rig.peer("relay", rig.model.url)
        for server in servers:
            await chatting(client, rig, server)[1](int(200 * scale), 1)
        await client.post(f"{rig.model.url}/hold?seconds=0.02")
        count = int(200 * scale)
        work = [timed([s], count, chatting(client, rig, s)[1](count, 0)) for s in servers]
        (_, cpu), (_, relay_cpu) = await asyncio.gather(*work)
    print(f"  {cpu:.1f} ms of CPU a turn; the bare relay {relay_cpu:.1f} ms; {cpu / relay_cpu:.2f} times")


async def open_streams(client, rig, url, pause, count, gap=1, when_open=lambda: None):
    """Milliseconds to the first token, p50 and p99. No stream ends until all have begun."""
    chance, begun, streams = random.Random(0), asyncio.Semaphore(0), []
    await client.post(f"{rig.model.url}/hold?seconds={gap}")
    async with asyncio.TaskGroup() as tasks:
        for _ in range(count):
            turn = chat(client, url, rig.keys["chat"], question(chance), on_first_token=begun.release)
            streams.append(tasks.create_task(turn))
            if pause:
                await asyncio.sleep(pause)
        for _ in streams:
            await begun.acquire()
        assert not any(stream.done() for stream in streams)
        when_open()
        await client.post(f"{rig.model.url}/release")
    cuts = quantiles([stream.result().first_token * 1000 for stream in streams], n=100)
    return cuts[49], cuts[98]


async def streams(client, scale):
    with Rig() as rig:
        server, relay, count = rig.server(), rig.peer("relay", rig.model.url), int(STREAMS * scale)
        await chatting(client, rig, server)[1](200, 1)
        for name, pause in ((f"{ARRIVALS_A_SECOND} a second", 1 / ARRIVALS_A_SECOND), ("all at once", 0)):
            for who, process in (("chatloom", server), ("bare relay", relay)):
                p50, p99 = await open_streams(client, rig, f"{process.url}/v1/chat-messages", pause, count)
                print(f"  {count} streams, {name}, {who}: first token p50 {p50:.0f} ms, p99 {p99:.0f} ms")
        print(f"  no error; at most {server.megabytes('VmHWM'):.0f} MB resident")


async def crowd(client, scale):
    """Slow streams, a chunk every 10 s, all open at once on two workers."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with Rig() as rig:
        server, count = rig.server("--workers", 2), int(CROWD * scale)
        await chatting(client, rig, server)[1](100, 1)
        print(f"  before: {server.megabytes():.0f} MB", flush=True)

        def when_open():
            print(f"  with {count} open: {server.megabytes():.0f} MB", flush=True)

        await open_streams(
            client, rig, f"{server.url}/v1/chat-messages", 1 / CROWD_A_SECOND, count, 10, when_open
        )
        print(f"  all ended whole; at most {server.megabytes('VmHWM'):.0f} MB resident")


async def workers(client, scale):
    with Rig() as rig:
        servers = {"one": rig.server(), "two": rig.server("--workers", 2)}
        results = await compare({n: chatting(client, rig, s) for n, s in servers.items()}, int(400 * scale))
    print(f"  two against one: {results['two'][0] / results['one'][0]:.2f}, on {os.cpu_count()} cores")


async def memory(client, scale):
    with Rig() as rig:
        server, step = rig.server(), int(2000 * scale)
        for done in range(1, 11):
            await chatting(client, rig, server)[1](step, done)
            print(f"  after {done * step:6} turns: {server.megabytes():.0f} MB", flush=True)


def stored_bytes(path, conversation_id):
    rows = {
        "evidence": "conversation_id = :id",
        "runs": "conversation_id = :id",
        "traces": "run_id IN (SELECT id FROM runs WHERE conversation_id = :id)",
    }
    with closing(sqlite3.connect(path)) as store:
        return sum(
            len(value if isinstance(value, bytes) else str(value).encode())
            for table, which in rows.items()
            for row in store.execute(f"SELECT * FROM {table} WHERE {which}", {"id": conversation_id})
            for value in row
        )


async def length(client, _scale):
    """Turns 36 to 65 of one conversation alternate with 486 to 515 of another, to meet the same noise."""
    with Rig() as rig:
        server, chance = rig.server(), random.Random(0)

        async def turn(conversation_id=""):
            url = f"{server.url}/v1/chat-messages"
            return await chat(client, url, rig.keys["chat"], question(chance), conversation_id)

        short, long = (await turn()).conversation_id, (await turn()).conversation_id
        for number in range(2, 486):
            await turn(long)
            if number < 36:
                await turn(short)
            if number % 120 == 0:
                print(f"  stored after {number} turns: {stored_bytes(rig.database, long) / 1000:.0f} kB")
        pairs = [((await turn(short)).seconds, (await turn(long)).seconds) for _ in range(30)]
    early, late = (median(column) * 1000 for column in zip(*pairs, strict=True))
    print(f"  turn 50: {early:.1f} ms; turn 500: {late:.1f} ms; {late / early:.2f} times")


async def replicas(client, scale):
    if not (postgres := os.environ.get("CHATLOOM_TEST_POSTGRES")):
        print("  skipped: set CHATLOOM_TEST_POSTGRES")
        return
    with new_postgres_database(postgres) as url, Rig(url) as rig:
        first, second = rig.server(), rig.server()
        contenders = {"one": chatting(client, rig, first), "two": chatting(client, rig, first, second)}
        results = await compare(contenders, int(400 * scale))
    print(f"  two against one: {results['two'][0] / results['one'][0]:.2f}, on {os.cpu_count()} cores")


PARTS = {
    part.__name__: part for part in (throughput, paced, streams, crowd, memory, length, workers, replicas)
}


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of turns and streams")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    for name in arguments.parts:
        print(name, flush=True)
        async with session() as client:
            await PARTS[name](client, arguments.scale)


if __name__ == "__main__":
    asyncio.run(main())
