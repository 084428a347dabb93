from chatloom import Runtime
from tests import apps


async def test_answers_in_a_workflow_add_up_in_its_outputs(tmp_path):
    nodes = {"one": apps.answer("你"), "two": apps.answer("好"), "end": apps.end(first="one.answer")}
    async with Runtime(database=None) as runtime:
        result = await runtime.run(apps.load(tmp_path, nodes, mode="workflow"))
    assert result.outputs == {"answer": "你好", "files": [], "first": "你"}
