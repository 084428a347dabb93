"""A real `chatloom serve` process, and a small client for it.

with MockProvider("Hello.") as model, Serving(folder, model, database) as server:
    server.client("app").chat("Hi")["answer"]
"""

import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from click.testing import CliRunner

from chatloom.cli import main
from tests.processes import CHATLOOM, environment


class Serving:
    def __init__(self, path, model, database, *options, dev=True, env=None):
        """`model` is a `MockProvider`, which stands for OpenAI. `database` is a file's path or a URL."""
        self.path, self.model, self.database = Path(path), model, str(database)
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "stderr")
        self.env = {k: v for k, v in environment().items() if not k.endswith(("_API_KEY", "_BASE_URL"))} | {
            "CHATLOOM_HOME": self._folder.name,
            "CHATLOOM_DATABASE_URL": self.database,
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "sk-for-the-mock",
            **(env or {}),
        }
        command = [*CHATLOOM, "serve", str(path), "--port", "0", *map(str, options), *["--dev"] * dev]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        line = self.process.stdout.readline()
        assert line.startswith("Listening on "), self.log
        self.url = line.split()[2]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    def client(self, key, user="ann"):
        """Under `--dev` an app's name is its key."""
        return Client(self.url, key, user)

    def cli(self, *arguments, stdin=""):
        """Runs a command on the same database, in this process: on a thread, in case a loop runs here."""
        words, runner = list(map(str, arguments)), CliRunner(env=self.env, catch_exceptions=False)
        with ThreadPoolExecutor() as thread:
            ran = thread.submit(runner.invoke, main, words, stdin).result()
        return subprocess.CompletedProcess(words, ran.exit_code, ran.stdout, ran.stderr)

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(40)
        finally:
            self.process.kill()
            self.process.stdout.close()
            self._folder.cleanup()


class Client:
    """Paths are under /v1, and `user` goes with every request."""

    def __init__(self, url, key, user):
        self.url, self.key, self.user = url, key, user

    def request(self, method, path, *, stream=False, **fields):
        fields = {"user": self.user} | fields
        given = {"params": fields} if method == "GET" else {"json": fields}
        return self.raw(method, path, stream=stream, **given)

    def raw(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.key}".encode()} | (headers or {})
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, f"{self.url}/v1{path}", headers=headers, timeout=60, **options)

    def get(self, path, **fields):
        return ok(self.request("GET", path, **fields))

    def post(self, path, **fields):
        return ok(self.request("POST", path, **fields))

    def chat(self, query, conversation_id="", **fields):
        return self.post("/chat-messages", query=query, conversation_id=conversation_id, **fields)

    def stream(self, path="/chat-messages", **fields):
        """The frames, as they arrive."""
        return frames(self.request("POST", path, stream=True, response_mode="streaming", **fields))

    def follow(self, run_id, **fields):
        return frames(self.request("GET", f"/workflow/{run_id}/events", stream=True, **fields))

    def upload(self, name, data):
        return ok(self.raw("POST", "/files/upload", files={"file": (name, data)}, data={"user": self.user}))


def ok(response):
    assert response.ok, response.text
    return response.json()


def refusal(response):
    """The status and code of an error, once its envelope is checked."""
    body = response.json()
    assert body.keys() >= {"code", "message", "status"} and body["status"] == response.status_code, body
    return body["status"], body["code"]


def frames(response):
    assert response.ok, response.text

    def read():
        with response:
            for line in response.iter_lines(chunk_size=None):
                if line.startswith(b"data: "):
                    yield json.loads(line[6:])

    return read()


def until(stream, event):
    """Reads up to the first frame of a kind, and returns it."""
    return next(frame for frame in stream if frame["event"] == event)


def answer_of(stream):
    return "".join(frame["answer"] for frame in stream if frame["event"] in ("message", "agent_message"))


def eventually(check, seconds=60):
    """Polls `check` until it is true, for work that another process does in the background."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found
