"""The apps, processes and client that the server benchmarks share. It reads /proc, so it needs Linux."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from time import perf_counter

import aiohttp

sys.path.insert(0, str(Path(__file__).parents[1]))
from chatloom.store.database.connection import Database
from chatloom.store.features.keys import add_key, new_secret
from tests import apps

CHUNKS = 200
PASSAGES = 8
CHATLOOM = [sys.executable, "-c", "from chatloom.cli import main; main()"]

_STEMS = ["Alde", "Bira", "Cedo", "Dura", "Elmo", "Fira", "Gale", "Haze", "Ivo", "Juno"]
PRODUCTS = [stem + ending for stem in _STEMS for ending in "klmnprstvx"]
TOPICS = ["weight", "price", "warranty", "battery", "delivery", "cleaning", "storage", "repair", "noise"]
_WORDS = re.findall(r"\b[a-z]{2,}\b", " ".join(topics.values()))  # English, at its own frequencies


def sentence(chance, product=None, topic=None):
    filler = " ".join(chance.choices(_WORDS, k=chance.randint(4, 14)))
    subject = f"The {topic or chance.choice(TOPICS)} of the {product or chance.choice(PRODUCTS)}"
    return f"{subject} is {chance.randint(2, 900)} {filler}."


def question(chance):
    return f"What is the {chance.choice(TOPICS)} of the {chance.choice(PRODUCTS)}?"


def write_apps(folder, budget, sentences):
    """`chat` retrieves from 100 documents and counts its turns in a variable. `empty` is start and end."""
    chance = random.Random(1)
    (folder / "docs").mkdir(parents=True)
    for product in PRODUCTS:
        sections = [
            f"## {topic.title()}\n\n" + " ".join(sentence(chance, product, topic) for _ in range(sentences))
            for topic in TOPICS
        ]
        (folder / "docs" / f"{product}.md").write_text("\n\n".join([f"# {product}", *sections]))
    nodes = {
        "find": apps.retrieval(PASSAGES),
        "llm": apps.llm("Answer from the material.\n\n{{#context#}}", memory=True, context="find.result"),
        "count": apps.assign("conversation.turns", "+=", value=1),
        "say": apps.answer("{{#llm.text#}}"),
    }
    apps.write(folder, apps.export(nodes, variables=[apps.variable("turns", "number", 0)]), "chat")
    apps.write(folder, apps.export({"end": apps.end()}, mode="workflow"), "empty")
    (folder / "chatloom.toml").write_text(
        f'budget = {json.dumps(budget)}\nknowledge = "manuals"\n[server]\nmax_runs = 20_000\n'
    )


class Process:
    def __init__(self, command, env, log):
        self.popen = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log, text=True)
        line = self.popen.stdout.readline()
        assert line.startswith("Listening on "), Path(log.name).read_text()[-2000:]
        self.url = line.split()[2]

    @property
    def pids(self):
        """Its own, and those of its workers."""
        pid = self.popen.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [
            pid,
            *(child for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()),
        ]

    @property
    def cpu_seconds(self):
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in self.pids]
        return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, kind="VmRSS"):
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in self.pids]
        return sum(int(re.search(rf"{kind}:\s*(\d+)", status)[1]) for status in statuses) / 1000

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        self.popen.stdout.close()


class Rig(ExitStack):
    """A stand-in model, and a store with the knowledge base and a key for each app."""

    def __init__(self, database=None, *, budget=600, sentences=6, more_apps=lambda folder: None):
        """A passage has so many `sentences`, of about 80 characters."""
        super().__init__()
        self._budget, self._sentences, self._more_apps = budget, sentences, more_apps
        try:
            self._prepare(database)
        except BaseException:
            self.close()
            raise

    def _prepare(self, database):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._log = self.enter_context((self.folder / "log").open("w"))
        self._env = dict(os.environ)
        self.model = self.peer("model")
        self.database = database or str(self.folder / "chatloom.db")
        self._env |= {
            "CHATLOOM_HOME": str(self.folder),
            "CHATLOOM_DATABASE_URL": self.database,
            "OPENAI_BASE_URL": f"{self.model.url}/v1",
            "OPENAI_API_KEY": "stand-in",
        }
        write_apps(self.folder / "apps", self._budget, self._sentences)
        self._more_apps(self.folder / "apps")
        longer = ["--chunk-size", str(self._sentences * 120)] if self._sentences > 6 else []
        self._run("knowledge", "add", "manuals", self.folder / "apps" / "docs", *longer)
        self.keys = {path.stem: new_secret("app") for path in (self.folder / "apps").glob("*.yml")}
        with ThreadPoolExecutor() as thread:
            thread.submit(asyncio.run, self._add_keys()).result()

    async def _add_keys(self):
        database = Database(self.database)
        await database.write(lambda c: [add_key(c, secret, "app", app) for app, secret in self.keys.items()])
        await database.close()

    def peer(self, *arguments):
        return self._start([sys.executable, Path(__file__).with_name("server_peers.py"), *arguments])

    def server(self, *options):
        return self._start([*CHATLOOM, "serve", self.folder / "apps", "--port", "0", *map(str, options)])

    def _start(self, command):
        process = Process(command, self._env, self._log)
        self.callback(process.kill)
        return process

    def _run(self, *arguments):
        done = subprocess.run([*CHATLOOM, *arguments], env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@contextmanager
def new_postgres_database(server_url):
    import psycopg

    name = f"benchmark_{os.urandom(6).hex()}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server_url.rpartition('/')[0]}/{name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@dataclass
class Reply:
    body: bytes
    first_token: float
    seconds: float

    @property
    def conversation_id(self):
        found = re.search(rb'"conversation_id":"([^"]+)"', self.body)
        return found[1].decode() if found else ""

    @property
    def frames(self):
        return [json.loads(line[6:]) for line in self.body.splitlines() if line.startswith(b"data: {")]


def session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(600))


async def chat(client, url, key, query, conversation_id="", on_first_token=lambda: None):
    """One streamed turn, which must bring all of its chunks. `url` may also be a relay's or the model's."""
    body = {"query": query, "user": "ann", "conversation_id": conversation_id, "response_mode": "streaming"}
    began, first, pieces = perf_counter(), None, []
    async with client.post(url, json=body, headers={"Authorization": f"Bearer {key}"}) as response:
        async for piece in response.content.iter_any():
            pieces.append(piece)
            if first is None and (b'"event":"message"' in piece or b'"delta"' in piece):
                first = perf_counter() - began
                on_first_token()
    reply = Reply(data := b"".join(pieces), first, perf_counter() - began)
    chunks = data.count(b'"event":"message",') + data.count(b'"delta":{"content"')
    assert chunks == CHUNKS and (b'"message_end"' in data or b"[DONE]" in data), data[-1000:]
    return reply


async def converse(client, urls, key, turns, clients, seed=0, length=10):
    """So many turns in all, in conversations of `length`, each turn at the next of `urls`."""
    chance, left = random.Random(seed), iter(range(turns))

    async def talk():
        conversation_id = ""
        for said, _ in enumerate(left, 1):
            url = urls[said % len(urls)]
            reply = await chat(client, url, key, question(chance), conversation_id)
            conversation_id = reply.conversation_id if said % length else ""

    await asyncio.gather(*(talk() for _ in range(clients)))
