"""What the server is measured with: a stand-in model, and two bare relays on chatloom's own server stack.

The other server benchmarks start them, as `server_peers.py model` and `server_peers.py relay MODEL_URL`.
"""

import asyncio
import json
import random
import resource
import socket
import sys
from contextlib import asynccontextmanager

import aiohttp
import uvicorn
from aiohttp import web
from server_rig import CHUNKS, sentence
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route


def event(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "stand-in", "choices": [choice]}
    return f"data: {json.dumps(chunk | more, separators=(',', ':'))}\n\n".encode()


def stand_in_model(listener):
    """Each reply is new text, a word to a chunk. From /hold to /release it sends a chunk now and then."""
    chance, events = random.Random(0), {}
    sentences = [[f" {word}" for word in sentence(chance).split()] for _ in range(5000)]
    usage = {"prompt_tokens": 600, "completion_tokens": CHUNKS, "total_tokens": 600 + CHUNKS}
    ending = event({}, "stop", usage=usage) + b"data: [DONE]\n\n"
    pause = 0

    async def reply(request):
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        words = [word for words in chance.choices(sentences, k=CHUNKS // 6) for word in words]
        for word in words[:CHUNKS]:
            await response.write(events.get(word) or events.setdefault(word, event({"content": word})))
            if pause:
                await asyncio.sleep(pause)
        await response.write(ending)
        return response

    async def switch(request):
        nonlocal pause
        pause = float(request.query.get("seconds", 1)) if request.match_info["state"] == "hold" else 0
        return web.Response()

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", reply), web.post("/{state}", switch)])
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=4096, shutdown_timeout=0.1)


def relay(listener, model_url):
    """/v1/chat-messages turns each chunk into a frame of Dify's. /pipe passes bytes on without a look."""

    @asynccontextmanager
    async def lifespan(_app):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            yield {"session": session}

    async def ask(request):
        messages = [{"role": "user", "content": (await request.json())["query"]}]
        body = {"model": "stand-in", "messages": messages, "stream": True}
        return await request.state.session.post(f"{model_url}/v1/chat/completions", json=body)

    async def frames(reply):
        async with reply:
            async for line in reply.content:
                if line.startswith(b"data: {"):
                    text = json.loads(line[6:])["choices"][0]["delta"].get("content")
                    frame = {"event": "message", "answer": text} if text else {"event": "message_end"}
                    yield f"data: {json.dumps(frame, separators=(',', ':'))}\n\n"

    async def pieces(reply):
        async with reply:
            async for piece in reply.content.iter_any():
                yield piece

    def route(path, translate):
        async def endpoint(request):
            return StreamingResponse(translate(await ask(request)), media_type="text/event-stream")

        return Route(path, endpoint, methods=["POST"])

    app = Starlette(routes=[route("/v1/chat-messages", frames), route("/pipe", pieces)], lifespan=lifespan)
    config = uvicorn.Config(app, log_level="critical", access_log=False, backlog=4096, timeout_keep_alive=75)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    {"model": stand_in_model, "relay": relay}[sys.argv[1]](listener, *sys.argv[2:])
