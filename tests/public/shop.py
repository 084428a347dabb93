"""A shop's public apps, and a visitor who asks them as the chat's page does."""

import secrets
import shutil
import time
from importlib.resources import files

import jwt
import requests
import yaml

from tests.apps import answer, assign, end, export, field, llm, template, variable, when, write
from tests.models.mock import Refusal, Stall
from tests.pages import shop as pages
from tests.server.serving import answer_of, frames, ok

SECRET = "a secret of the shop's, long enough"
PROMPT, HIDDEN, REASON = "Never give discounts", "wholesale-tier", "Sounds like fraud"
FOLLOW_UPS = ["How heavy is it?", "Is it in stock?"]
REPLIES = {
    "Think": f"<think>I was told: {PROMPT}</think>No discount, as 1 < 2.",
    "Fail": Refusal(400, f"Bad prompt: {PROMPT}"),
    "Stall": Stall("The first words"),
}


def reply(received):
    messages = received.json["messages"]
    if "three short questions" in messages[0]["content"]:
        return str(FOLLOW_UPS)
    return REPLIES.get(messages[-1]["content"]) or pages.reply(received)


def help_desk():
    nodes = {
        "angry": when("sys.query", "contains", "lawyer"),
        "escalate": assign("conversation.handoff", "over-write", value=REASON),
        "sorry": answer("Let me get someone."),
        "model": llm(f"{PROMPT}. Tier: {{{{#start.tier#}}}}. Name: {{{{#start.name#}}}}.", memory=True),
        "say": answer("{{#model.text#}}"),
    }
    edges = [("start", "angry"), ("angry", "escalate", "true"), ("escalate", "sorry")]
    return export(
        nodes,
        [*edges, ("angry", "model", "false"), ("model", "say")],
        inputs=[field("name"), field("tier", hide=True, default=HIDDEN)],
        variables=[variable("handoff", "string", "")],
        features={
            "opening_statement": "Hello {{name}}!",
            "suggested_questions": ["Where is my order?"],
            "suggested_questions_after_answer": {"enabled": True},
            "file_upload": {"enabled": True, "allowed_file_types": ["document"]},
        },
    )


def survey():
    """The refund app, with its form put to the customer, and a required input that they cannot set."""
    data = pages.refund()
    nodes = {node["id"]: node["data"] for node in data["workflow"]["graph"]["nodes"]}
    nodes["start"]["variables"] = [field("tier", hide=True, required=True, default=HIDDEN)]
    nodes["ask"]["delivery_methods"] = [{"type": "webapp", "enabled": True}]
    return data


def quote():
    nodes = {"price": template("{{ item }} costs 12", item="start.item"), "done": end(quote="price.output")}
    return export(nodes, mode="workflow", inputs=[field("item", required=True)])


def write_shop(folder, config=""):
    """`config` follows the top level, which makes every app but `private` public."""
    apps = {"help": help_desk(), "refund": pages.refund(), "survey": survey(), "quote": quote()}
    for name, data in (apps | {"private": help_desk()}).items():
        write(folder, data | {"app": data["app"] | {"name": name.title(), "icon": "🏕️"}}, name)
    demo = files("chatloom") / "demo"
    tents = yaml.safe_load((demo / "en" / "support.yml").read_text(encoding="utf-8"))
    shutil.copytree(demo / "en" / "catalogue", folder / "tents", dirs_exist_ok=True)
    for name in ("tents", "discreet"):
        write(folder, tents, name)
    (folder / "chatloom.toml").write_text(
        f'public = true\nchat.secret = "{SECRET}"\n{config}\n'
        "[apps.private]\npublic = false\n"
        '[apps.tents]\nknowledge = "tents"\n'
        '[apps.discreet]\nknowledge = "tents"\ncitations_in_answer = true\nchat.sources = false\n',
        encoding="utf-8",
    )
    return folder


def token(customer, app="help", seconds=600, secret=SECRET, **inputs):
    claims = {"sub": customer, "aud": app, "exp": int(time.time()) + seconds, "inputs": inputs}
    return jwt.encode(claims, secret)


class Visitor:
    def __init__(self, server, app="help", token=None, address=None):
        self.server, self.app = server, app
        self.headers = {"X-Chatloom-Token": token} if token else {"X-Chatloom-Guest": secrets.token_hex(16)}
        self.headers |= {"X-Forwarded-For": address} if address else {}
        self.heard = ""
        """All that the server has sent."""

    def request(self, method, path, stream=False, upload=None, **fields):
        given = {"params" if method == "GET" else "data" if upload else "json": fields}
        with requests.Session() as session:
            session.trust_env = False
            url = f"{self.server.url}/chat/{self.app}/{path}"
            response = session.request(
                method,
                url,
                headers=self.headers,
                stream=stream,
                files=upload and {"file": upload},
                timeout=60,
                **given,
            )
        self.heard += "" if stream else f"{response.headers}{response.text}"
        return response

    def get(self, path, **fields):
        return ok(self.request("GET", path, **fields))

    def send(self, query="", **fields):
        return self.request("POST", "runs", query=query, **fields)

    def say(self, query="", conversation_id="", **fields):
        """The stored message, with the text that was streamed."""
        response = self.send(query, conversation_id=conversation_id, **fields)
        streamed = answer_of(frames(response))
        return self.get(f"runs/{response.headers['X-Chatloom-Run']}/message") | {"streamed": streamed}

    def messages(self, conversation_id):
        return self.get(f"conversations/{conversation_id}/messages")["items"][::-1]
