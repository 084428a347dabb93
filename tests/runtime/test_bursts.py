"""Turns that arrive together must not all be worked on in one cycle of the event loop."""

import asyncio
from collections import Counter

from chatloom import Runtime
from chatloom.offload import Pacer
from chatloom.testing import ScriptedModel
from tests.apps import answer, llm, load


async def test_a_burst_of_turns_lets_the_loop_serve_others_in_between(tmp_path):
    app, cycle, calls = load(tmp_path, {"m": llm("s"), "say": answer("{{#m.text#}}")}), 0, Counter()

    def reply(_request):
        calls[cycle] += 1
        return "Hi"

    async with Runtime(model=ScriptedModel(reply), database=None) as runtime:
        burst = asyncio.gather(*(runtime.run(app, query="Hello") for _ in range(60)))
        while not burst.done():
            cycle += 1
            await asyncio.sleep(0)
    assert [result.answer for result in burst.result()] == ["Hi"] * 60
    assert max(calls.values()) <= 6


async def test_waiters_pass_in_order_even_if_some_are_cancelled():
    pacer, passed = Pacer(), []

    async def wait(number):
        await pacer.wait()
        passed.append(number)

    tasks = [asyncio.create_task(wait(number)) for number in range(20)]
    await asyncio.sleep(0)
    for task in tasks[3:12]:
        task.cancel()
    await asyncio.wait(tasks)
    await wait(20)
    assert passed == [0, 1, 2, *range(12, 21)]
