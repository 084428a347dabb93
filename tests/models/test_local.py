import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import aclosing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chatloom.errors import ModelError, SetupError
from chatloom.models.base import Message, Request
from chatloom.models.local import engine
from tests.models.calls import KEY, ask

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = [Message("user", "What is the capital of France?")]
BRIEFLY = {"temperature": 0, "max_tokens": 16}
CHOICE = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "北京"]}},
    "required": ["city"],
    "additionalProperties": False,
}


@pytest.fixture(scope="session")
def weights(real_models):
    from chatloom.models.local.weights import find

    return find(SMALL)


@pytest.fixture(scope="module")
def llama_server(weights):
    if not shutil.which("llama-server"):
        pytest.skip("needs llama.cpp's llama-server on PATH")
    options = ["-m", weights, "--host", "127.0.0.1", "--port", "0", "--api-key", KEY, "-c", "512", "-t", "1"]
    with subprocess.Popen(
        ["llama-server", *options], stderr=subprocess.PIPE, text=True, errors="replace"
    ) as server:
        try:
            found = (re.search(r"listening on (http://127\.0\.0\.1:\d+)", line) for line in server.stderr)
            address = next(filter(None, found))[1]
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield f"{address}/v1"
        finally:
            server.kill()


async def test_a_real_compatible_server(models, llama_server):
    chat = models({"llama": {"base_url": llama_server, "api_key": KEY}}).get("llama", "any")
    reply = await ask(chat, CAPITAL, parameters=BRIEFLY)
    assert "Paris" in reply.text
    assert reply.tokens[0] > 30  # The server's count, with its template; an estimate would be 11.
    assert json.loads((await ask(chat, CAPITAL, json_schema=CHOICE)).text)["city"] in ("Paris", "北京")
    counting = await ask(
        chat, [Message("user", "1, 2, 3, 4,")], completion=True, parameters=BRIEFLY, stop=["7"]
    )
    assert counting.text.strip() == "5, 6,"
    with pytest.raises(ModelError, match=r"400.*context size"):
        await ask(chat, [Message("user", "word " * 600)])
    with pytest.raises(ModelError, match=r"401.*api_key"):
        await ask(models({"llama": {"base_url": llama_server, "api_key": "wrong"}}).get("llama", "any"))


async def test_the_local_model_answers_and_follows_a_schema(models, weights):
    chat = models().from_spec(f"local:{SMALL}")
    assert "Paris" in (await ask(chat, CAPITAL, parameters=BRIEFLY)).text
    assert json.loads((await ask(chat, CAPITAL, json_schema=CHOICE)).text)["city"] in ("Paris", "北京")


async def test_interleaved_conversations_each_keep_their_cached_start(models, weights):
    chat = models().from_spec(f"local:{SMALL}")
    instruction = Message("system", "Answer briefly. " * 30)
    conversations = [[instruction, Message("user", f"{word} " * 20)] for word in ("kettle", "refund")]
    sent = [(await ask(chat, messages, parameters={"max_tokens": 1})).tokens[0] for messages in conversations]
    for messages, earlier in zip(conversations, sent, strict=True):
        longer = [*messages, Message("assistant", "Yes."), Message("user", "Why?")]
        reply = await ask(chat, longer, parameters={"max_tokens": 1})
        assert earlier - 2 <= reply.finish.usage.cached_tokens < reply.tokens[0]
    assert (chat.info.cache_discount, chat.info.cache_lifetime) == (0.99, None)


async def test_a_stopped_reply_frees_the_engine(models, weights):
    endless = models(models={SMALL: {"extra_body": {"ignore_eos": True}}}).from_spec(f"local:{SMALL}")
    async with aclosing(endless.stream(Request(CAPITAL, {"max_tokens": 8000}))) as chunks:
        await anext(chunks)
    reply = await asyncio.wait_for(ask(endless, CAPITAL, parameters=BRIEFLY), 60)
    assert (reply.tokens[1], reply.finish.reason) == (16, "length")


async def test_it_is_loaded_once_and_its_port_needs_the_key(models, weights):
    first, second = await asyncio.gather(*(engine.load("chat", SMALL, 8192) for _ in range(2)))
    assert first is second
    with pytest.raises(ModelError, match="401"):
        await ask(models({"stranger": {"base_url": f"{first.url}/v1"}}).get("stranger", "any"))


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "neither a GGUF file"), (b"<html>", "not a GGUF"), (b"GGUF, cut", "damaged")],
)
async def test_a_bad_file_is_named(models, real_models, tmp_path, content, message):
    if content:
        (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(SetupError, match=message):
        await ask(models().from_spec(f"local:{tmp_path / 'model.gguf'}"))


async def test_a_missing_extra_is_named(models, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(SetupError, match=r"\.\[local\]"):
        await ask(models().from_spec("local:any.gguf"))


async def test_embeddings_and_reranking_work_across_languages(models, real_models):
    question = "这个水壶有多重？"
    texts = ["Returns are free for 30 days.", "The kettle weighs 1.2 kg.", "", "退货 <s> " * 3000]
    embedder = models().embedder("local")
    (asked,) = await embedder.embed([question], query=True)
    nearness = [sum(a * b for a, b in zip(asked, each, strict=True)) for each in await embedder.embed(texts)]
    for scores in (nearness, await models().reranker("local").rerank(question, texts)):
        assert max(scores[:1] + scores[2:]) < 0.5 < scores[1] <= 1


LOAD = """
import asyncio, sys
from chatloom.models import Models
from chatloom.models.client import HttpClient
model = Models({}, {}, HttpClient()).from_spec(sys.argv[1])
asyncio.run(model.load())
print(model.info.name)
"""


@pytest.fixture
def mirror(weights, tmp_path):
    """Loads a model in a new process, from a hub on loopback that has only `acme/tiny-GGUF`."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            listing = [
                {"type": "file", "path": name, "size": 1, "oid": "1"}
                for name in ("a-F16.gguf", "a-Q8_0.gguf")
            ]
            body = b""
            if self.path.startswith("/api/models/acme/tiny-GGUF/tree/"):
                body = json.dumps(listing).encode()
            elif self.path == "/acme/tiny-GGUF/resolve/main/a-Q8_0.gguf":
                body = weights.read_bytes()
            self.send_response(200 if body else 403)
            for name, value in {
                "Content-Length": len(body),
                "ETag": '"1"',
                "X-Repo-Commit": "1" * 40,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        places = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "XDG_CACHE_HOME": str(tmp_path),
        }

        def load(spec, **variables):
            command = [sys.executable, "-c", LOAD, spec]
            return subprocess.run(
                command, env=os.environ | places | variables, capture_output=True, text=True
            )

        yield load
        hub.shutdown()


def test_a_gguf_repository_downloads_from_a_mirror_and_then_works_offline(mirror):
    first = mirror("local:acme/tiny-GGUF")
    assert (first.returncode, first.stdout) == (0, "tiny-GGUF\n")
    assert "100%" in first.stderr
    again = mirror("local:acme/tiny-GGUF", HF_HUB_OFFLINE="1")
    assert (again.returncode, again.stderr) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache folder by XDG_CACHE_HOME")
def test_only_the_default_falls_back_and_it_says_so(mirror, weights, tmp_path):
    cache = tmp_path / "chatloom" / weights.parent.name
    cache.mkdir(parents=True)
    (cache / weights.name.replace("135M", "360M")).symlink_to(weights)
    default = mirror("local")
    assert default.stdout == "SmolLM2-360M-Instruct\n"
    assert re.search("Qwen.*403.*Using HuggingFaceTB/SmolLM2-360M", default.stderr)
    named = mirror("local:acme/other-GGUF")
    assert (named.returncode, named.stdout) == (1, "")
    assert "HF_ENDPOINT" in named.stderr
