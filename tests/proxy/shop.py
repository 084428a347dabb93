"""A small shop, a `chatloom proxy` process, and a customer who talks through it as Dify would."""

import subprocess
import tempfile
from pathlib import Path
from uuid import uuid4

import requests

from tests.processes import CHATLOOM, environment
from tests.server.serving import Serving

KEY = "sk-the-callers-own-key-0123456789"
CACHED = '[models."stand-in"]\ncache_discount = 0.9\nprompt_price = 1\n'
RULES = "You serve the customers of a kitchen shop."
KETTLE = "# Aurora kettle\n\nThe Aurora kettle weighs 1.2 kg. It boils a litre in three minutes."
TOASTER = "# Borealis toaster\n\nThe Borealis toaster weighs 2.4 kg. It has two wide slots."
FILLER = "# Warehouse\n\n" + " ".join(f"Shelf {number} was repainted in spring." for number in range(120))
COMPARE = "Which weighs less, the Aurora kettle or the Borealis toaster?"


def system(*passages, rules=RULES):
    evidence = "\n".join(passages)
    return {"role": "system", "content": f"{rules}\n<context>\n{evidence}\n</context>\nBe brief."}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def tool_round(name, arguments, result, call_id="call_1"):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def text_of(messages):
    contents = (message.get("content") or "" for message in messages)
    return "\n".join(c if isinstance(c, str) else "".join(p.get("text", "") for p in c) for c in contents)


class Proxying(Serving):
    def __init__(self, model, database, *options, config=CACHED, env=None, upstream=None):
        self.model, self.database = model, str(database)
        self._folder = tempfile.TemporaryDirectory()
        self.path, self._log = Path(self._folder.name), Path(self._folder.name, "stderr")
        (self.path / "chatloom.toml").write_text(config, "utf-8")
        own = {"CHATLOOM_HOME": self._folder.name, "CHATLOOM_DATABASE_URL": self.database}
        self.env = environment() | own | (env or {})
        command = [*CHATLOOM, "proxy", "--upstream", upstream or model.url, "--port", "0", *map(str, options)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.path, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.greeting = "".join(self.process.stdout.readline() for _ in range(3))
        assert self.greeting.startswith("Listening on "), self.log
        self.url = self.greeting.split()[2]

    def request(self, method, path, key=KEY, headers=None, **options):
        headers = {"Authorization": f"Bearer {key}"} | (headers or {})
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, f"{self.url}{path}", headers=headers, timeout=60, **options)

    def complete(self, messages, key=KEY, headers=None, stream=False, **fields):
        body = {"model": "stand-in", "stream": True, "messages": messages} | fields
        return self.request("POST", "/v1/chat/completions", key, headers, json=body, stream=stream)


class Customer:
    """Keeps the history, and sends the last `window` turns of it."""

    def __init__(self, proxy, name=None, window=99, **options):
        self.proxy, self.window, self.history = proxy, window, []
        self.options = {"user": str(uuid4()) if name is None else name} | options
        self.response = None

    def call(self, query, *passages, reply="Noted.", rules=RULES, rounds=()):
        """One LLM node's call. Returns the text that the upstream got."""
        self.proxy.model.replies = [reply]
        history = self.history[max(len(self.history) - 2 * self.window, 0) :]
        messages = [system(*passages, rules=rules), *history, user(query), *rounds]
        self.response = self.proxy.complete(messages, **self.options)
        assert self.response.ok, self.response.text
        return text_of(self.sent)

    def ask(self, query, *passages, reply="Noted.", **more):
        sent = self.call(query, *passages, reply=reply, **more)
        self.history += [user(query), assistant(reply)]
        return sent

    def fork(self, **options):
        other = Customer(self.proxy, window=self.window)
        other.history, other.options = list(self.history), self.options | options
        return other

    @property
    def sent(self):
        return self.proxy.model.requests[-1].json["messages"]
