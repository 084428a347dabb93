"""A provider on loopback. It speaks OpenAI's protocol from a script, and any other from raw bytes.

async with MockProvider("first reply", Refusal(429), "every later reply") as provider:
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    ...
    provider.requests[-1].json["messages"]

A reply is text, a `ToolCall`, one of the classes below, or a function from the `Received` request to one.
For synchronous tests and subprocesses, `with MockProvider(...) as provider` serves from a thread.
A request that breaks one of the providers' rules in `rules.py` is refused, whatever the script.
"""

import asyncio
import json
import threading
import zlib
from dataclasses import dataclass, field

from aiohttp import web

from chatloom.testing import ToolCall
from tests.models.rules import broken_rule

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
TRANSCRIPT = "How heavy is the kettle?"
AUDIO = b"ID3 mock audio"


@dataclass
class Refusal:
    status: int = 429
    message: str = "Slow down."
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})


@dataclass
class Stall:
    """Sends the text, then nothing until `MockProvider.release()`, when it finishes the reply."""

    text: str = ""


@dataclass
class BreakOff:
    """Sends the text, then drops the connection; or, if `cleanly`, ends the response with no finish."""

    text: str = ""
    cleanly: bool = False


@dataclass
class Raw:
    """These bytes, `piece` at a time."""

    body: bytes
    content_type: str = "text/event-stream"
    status: int = 200
    piece: int = 1 << 20


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def sse(*events):
    texts = (event if isinstance(event, str) else json.dumps(event, ensure_ascii=False) for event in events)
    return "".join(f"data: {text}\n\n" for text in texts).encode()


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def vector(text):
    """Texts that share words get near vectors."""
    values = [0.01] * 64
    for word in text.lower().split():
        values[zlib.crc32(word.strip(".,?!").encode()) % 64] += 1
    return values


class MockProvider:
    def __init__(self, *replies, chunk_size=4):
        self.replies = list(replies)
        """Given in turn; the last repeats. With none, each route gives a plain answer of its own."""
        self.requests = []
        self.chunk_size = chunk_size
        self.abandoned = asyncio.Event()
        """Set when a client hangs up on a stalled reply."""
        self._released = asyncio.Event()

    async def __aenter__(self):
        self._loop = asyncio.get_running_loop()
        app = web.Application(client_max_size=1 << 27)
        app.router.add_post("/{path:.*}", self._answer)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.origin}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def __enter__(self):
        loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=loop.run_forever, daemon=True)
        self._thread.start()
        return asyncio.run_coroutine_threadsafe(self.__aenter__(), loop).result()

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self.__aexit__(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def release(self):
        self._loop.call_soon_threadsafe(self._released.set)

    async def _answer(self, request):
        received = Received(request.raw_path, request.headers.copy(), await request.read())
        self.requests.append(received)
        reply = self.replies.pop(0) if len(self.replies) > 1 else next(iter(self.replies), "Hello.")
        if broken := broken_rule(received):
            reply = Refusal(400, broken)
        if callable(reply):
            reply = reply(received)
        if isinstance(reply, Refusal):
            error = {"error": {"message": reply.message}}
            return web.json_response(error, status=reply.status, headers=reply.headers)
        if isinstance(reply, Raw):
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            for start in range(0, len(reply.body), reply.piece):
                await response.write(reply.body[start : start + reply.piece])
                await asyncio.sleep(0)
            return response
        if request.path.endswith("completions"):
            return await self._chat(request, reply)
        return _other_route(request.path.rpartition("/")[2], received)

    async def _chat(self, request, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(sse(delta(role="assistant", content="")))
        if isinstance(reply, ToolCall):
            function = {"name": reply.name, "arguments": reply.arguments}
            await response.write(sse(delta(tool_calls=[{"index": 0, "id": reply.id, "function": function}])))
        else:
            text = reply if isinstance(reply, str) else reply.text
            for start in range(0, len(text), self.chunk_size):
                await response.write(sse(delta(content=text[start : start + self.chunk_size])))
        if isinstance(reply, BreakOff):
            if not reply.cleanly:
                request.transport.close()
            return response
        if isinstance(reply, Stall):
            try:
                await self._released.wait()
            except asyncio.CancelledError:
                self.abandoned.set()
                raise
        reason = "tool_calls" if isinstance(reply, ToolCall) else "stop"
        await response.write(sse(delta(reason), {"choices": [], "usage": USAGE}, "[DONE]"))
        return response


def _other_route(route, received):
    if route == "embeddings":
        data = [{"index": at, "embedding": vector(text)} for at, text in enumerate(received.json["input"])]
        return web.json_response({"data": data[::-1]})
    if route == "rerank":
        words = set(received.json["query"].lower().split())
        results = [
            {"index": at, "relevance_score": len(words & set(text.lower().split())) / len(words)}
            for at, text in enumerate(received.json["documents"])
        ]
        return web.json_response({"results": sorted(results, key=lambda result: -result["relevance_score"])})
    if route == "transcriptions":
        return web.json_response({"text": TRANSCRIPT})
    if route == "speech":
        return web.Response(body=AUDIO, content_type="audio/mpeg")
    return web.json_response({"error": {"message": "No such route."}}, status=404)
