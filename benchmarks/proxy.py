"""The proxy beside Headroom's and LiteLLM's: facts kept, tokens, the bill, added latency and CPU.

Run: python benchmarks/proxy.py [FOLDER ...] [--tools FOLDER] [--headroom PROGRAM] [--litellm PROGRAM]

A folder is an app as `apps.py` takes it. It is played once with no budget and its evidence tagged, and
each of its requests then goes to every proxy in turn, so that they share the machine's noise. `--tools`
names the context benchmark's data. With a peer, run it where there is only loopback, as docs/proxy.md shows.
"""

import argparse
import asyncio
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import yaml
from aiohttp import web
from apps import SHOP, TERMS, Provider, judge, lines_of, loaded, texts_of
from context_data import SYSTEM, cases

from chatloom import Runtime
from chatloom.context.tokens import count_tokens
from chatloom.models.base import Message, Request
from chatloom.testing import ScriptedModel

MODEL = "gpt-4o-mini"
KEY = f"sk-{os.urandom(32).hex()}"
_ELASTIC = re.compile(r"\{\{#(?:context|\w+\.body)#\}\}")
_TAGS = re.compile(r"<context>\n|\n</context>")
_OFFLINE = {
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_BEACON": "off",
    "HEADROOM_TELEMETRY": "off",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


@dataclass
class Turn:
    user: str
    messages: list[dict[str, Any]]
    labels: dict[str, Any]


@dataclass
class Target:
    name: str
    url: str
    process: subprocess.Popen[bytes] | None = None
    reads_tags: bool = False

    @property
    def cpu_seconds(self) -> float:
        if not self.process:
            return 0
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


class Upstream:
    """Answers at once, and keeps the last request."""

    answer, messages = "Hello.", ()

    async def start(self) -> str:
        application = web.Application(client_max_size=1 << 26)
        application.router.add_post("/v1/chat/completions", self._answer)
        self.runner = web.AppRunner(application, access_log=None)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        self.messages = (await request.json())["messages"]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for delta, reason in (({"role": "assistant", "content": self.answer}, None), ({}, "stop")):
            choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
            chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
            await response.write(f"data: {json.dumps(chunk | {'choices': choices})}\n\n".encode())
            await asyncio.sleep(0.005)
        await response.write(b"data: [DONE]\n\n")
        return response


async def app_turns(folder: Path, scratch: Path) -> list[Turn]:
    """The requests that Dify would send."""
    export = yaml.safe_load((folder / "app.yml").read_text("utf-8"))
    for node in export["workflow"]["graph"]["nodes"]:
        for message in node["data"].get("prompt_template", ()):
            message["text"] = _ELASTIC.sub("<context>\n\\g<0>\n</context>", message["text"])
    (tagged := scratch / "tagged").mkdir()
    (tagged / "app.yml").write_text(json.dumps(export, ensure_ascii=False), "utf-8")
    for path in (path for path in folder.resolve().iterdir() if path.name != "app.yml"):
        (tagged / path.name).symlink_to(path)
    turns, labels = [], {}
    model = ScriptedModel(lambda _: labels["answer"], 10_000)
    with loaded(tagged, scratch, {}) as app:
        async with Runtime(database=scratch / "store.db", model=model) as runtime:
            for talk in lines_of(folder / "talks.jsonl"):
                conversation = None
                for labels in talk["turns"]:
                    run = await runtime.run(app, labels["query"], conversation_id=conversation)
                    conversation, sent = run.conversation_id, model.requests[-1].messages
                    turns.append(
                        Turn(talk["id"], [{"role": m.role, "content": m.text} for m in sent], labels)
                    )
    return turns


def tool_turns(folder: Path) -> Iterator[Turn]:
    call = {"id": "call_1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    for number, case in enumerate(cases(folder, "tool")):
        messages = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": case.turn["query"]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": case.turn["tool"]},
        ]
        yield Turn(f"tool-{number}", messages, case.turn | {"answer": case.turn["answer"] or "Done."})


def started(name: str, command: list[str], scratch: Path, stack: ExitStack, **variables: str) -> Target:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    home = Path(tempfile.mkdtemp(dir=scratch))
    kept = {
        name: os.environ[name] for name in ("PATH", "PYTHONPATH", "TIKTOKEN_CACHE_DIR") if name in os.environ
    }
    environment = kept | _OFFLINE | {"HOME": str(home), "CHATLOOM_HOME": str(home)} | variables
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    log = stack.enter_context((home / "log").open("w"))
    process = stack.enter_context(
        subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
    )
    stack.callback(process.kill)
    return Target(name, f"http://127.0.0.1:{port}", process, name.startswith("chatloom"))


def ours(upstream: str, budget: str, discount: float, scratch: Path, stack: ExitStack) -> Target:
    (config := scratch / f"{discount}.toml").write_text(f'[models."{MODEL}"]\ncache_discount = {discount}')
    command = [sys.executable, "-m", "chatloom", "proxy", "--upstream", f"{upstream}/v1", "--budget", budget]
    name = f"chatloom, {budget}" + (", no cache" if budget == "auto" and not discount else "")
    return started(name, [*command, "--config", str(config)], scratch, stack)


def peers(given: argparse.Namespace, upstream: str, scratch: Path, stack: ExitStack) -> Iterator[Target]:
    if given.headroom:
        options = ["--openai-api-url", upstream, "--no-telemetry", "--no-rate-limit", "--no-cache"]
        # Its defaults are for coding agents, and compress nothing here.
        command = [given.headroom, "proxy", *options, "--mode", "token"]
        yield started("Headroom", command, scratch, stack, HEADROOM_SAVINGS_PROFILE="general")
    if given.litellm:
        route = {"model": f"openai/{MODEL}", "api_base": f"{upstream}/v1", "api_key": KEY}
        config = scratch / "litellm.yml"
        config.write_text(yaml.safe_dump({"model_list": [{"model_name": MODEL, "litellm_params": route}]}))
        yield started(
            "LiteLLM", [given.litellm, "--config", str(config)], scratch, stack, LITELLM_MASTER_KEY=KEY
        )


async def send(session: aiohttp.ClientSession, target: Target, turn: Turn) -> float:
    """The milliseconds to the first token. Only our proxy is sent the tags, which the others do not need."""
    messages = [
        m | {"content": _TAGS.sub("", m["content"])} if m["role"] == "system" and not target.reads_tags else m
        for m in turn.messages
    ]
    body = json.dumps({"model": MODEL, "stream": True, "user": turn.user, "messages": messages})
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    began = time.perf_counter()
    async with session.post(f"{target.url}/v1/chat/completions", data=body, headers=headers) as response:
        response.raise_for_status()
        arrivals = [time.perf_counter() async for line in response.content if b'"content"' in line]
    return 1000 * (arrivals[0] - began)


async def warm_up(session: aiohttp.ClientSession, target: Target, turn: Turn) -> None:
    async with asyncio.timeout(300):
        while True:
            try:
                await send(session, target, Turn("warm-up", turn.messages, turn.labels))
                return
            except aiohttp.ClientConnectionError:
                if target.process and target.process.poll() is not None:
                    raise SystemExit(f"{target.name} did not start: {target.process.args}") from None
                await asyncio.sleep(0.5)


async def compare(title: str, turns: list[Turn], targets: list[Target], upstream: Upstream) -> None:
    sums, providers = [Counter[str]() for _ in targets], [Provider(TERMS["90"]) for _ in targets]
    waits: list[list[float]] = [[] for _ in targets]
    async with aiohttp.ClientSession() as session:
        for target in targets:
            await warm_up(session, target, turns[0])
        spent = [target.cpu_seconds for target in targets]
        for turn, last in zip(turns, [None, *turns], strict=False):
            upstream.answer = turn.labels["answer"]
            for target, counts, provider, own in zip(targets, sums, providers, waits, strict=True):
                own.append(await send(session, target, turn))
                await asyncio.sleep(0.02)  # so that what one does after a reply does not delay the next
                request = Request([Message(m["role"], m.get("content") or "") for m in upstream.messages])
                provider.held = provider.held if last and last.user == turn.user else provider.held[-3:]
                counts.update(judge(turn.labels, request, show_misses=False))
                counts.update(tokens=count_tokens("".join(texts_of(request))), bill=provider.bill(request))
    for target, counts, own, before in zip(targets, sums, waits, spent, strict=True):
        added = statistics.quantiles([a - b for a, b in zip(own, waits[0], strict=True)], n=10)
        cpu = 1000 * (target.cpu_seconds - before) / len(turns)
        cells = [f"{100 * counts['right'] / counts['scored']:.0f}%", str(counts["misleading"])]
        cells += [f"{counts['tokens'] / len(turns):,.0f}", f"{counts['tokens'] / sums[0]['tokens']:.2f}"]
        cells += ["" if "no cache" in target.name else f"{counts['bill'] / sums[0]['bill']:.2f}"]
        cells += [f"{added[4]:.1f}, {added[8]:.1f}", f"{cpu:.1f}"] if target.process else ["", ""]
        print(f"| {title} | {target.name} | {' | '.join(cells)} |", flush=True)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="*", type=Path, default=[SHOP])
    parser.add_argument("--tools", type=Path)
    parser.add_argument("--headroom")
    parser.add_argument("--litellm")
    given, upstream = parser.parse_args(), Upstream()
    url = await upstream.start()
    print(
        "| Data | Through | Right | Misleading | Tokens | Tokens / none | Bill / none | Added ms | CPU ms |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    with ExitStack() as stack:
        scratch, direct = Path(stack.enter_context(tempfile.TemporaryDirectory())), Target("none", url)
        cached, uncached = (ours(url, "auto", discount, scratch, stack) for discount in (0.9, 0))
        others = list(peers(given, url, scratch, stack))
        for folder in given.folders:
            turns = await app_turns(folder, Path(tempfile.mkdtemp(dir=scratch)))
            await compare(folder.name, turns, [direct, cached, uncached, *others], upstream)
        if given.tools:
            small = ours(url, "150", 0, scratch, stack)
            await compare("tool", list(tool_turns(given.tools)), [direct, uncached, small, *others], upstream)
    await upstream.runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main())
