import asyncio
import json
import random
from itertools import pairwise
from types import SimpleNamespace

from chatloom.engine.events import RunFinished, RunResult, TextDelta
from chatloom.server.features.settings import Features
from chatloom.server.public.shapes import VisitorFrames
from chatloom.store.journal.records import RunRecord
from tests.apps import answer, load

SAID = ("1 < 2", "<b>", "<thin", "ice>", "帐篷", "\n", " <")


def test_reasoning_is_left_out_wherever_the_stream_is_cut(tmp_path):
    call = SimpleNamespace(app=load(tmp_path, {"say": answer("")}), features=Features())
    record, chance = RunRecord("run", "app", "ann", "talk", "", {}, [], 0), random.Random(20)

    async def streamed(chunks):
        frames, end = VisitorFrames(call, record), RunFinished(RunResult("run", "talk"))
        events = [*(TextDelta(chunk, ("node", "text")) for chunk in chunks), end]
        lines = "".join([text for event in events async for text in frames.of([event])]).split("\n\n")
        return "".join(json.loads(line[6:]).get("answer", "") for line in lines if line)

    async def check():
        for _ in range(300):
            shown = chance.choices(SAID, k=4)
            tag = chance.choice(("think", "thinking", "THINK"))
            whole = f"<{tag}>secret {chance.choice(SAID)}</{tag}>".join(shown)
            cuts = sorted(chance.sample(range(len(whole)), chance.randrange(len(whole))))
            chunks = [whole[a:b] for a, b in pairwise([0, *cuts, len(whole)])]
            assert await streamed(chunks) == "".join(shown), chunks

    asyncio.run(check())
