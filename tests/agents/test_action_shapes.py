"""The ways in which models write a ReAct action."""

import json

import pytest

from chatloom.testing import ScriptedModel
from tests.agents.parts import agent_app, run


@pytest.mark.parametrize(
    "written",
    [
        '{"thought": "Look.", "action": "find", "action_input": {"word": "kettle"}}',
        '```json\n{"Action": "find", "Action Input": {"word": "kettle"}}\n```',
        '{"tool": "find", "toolInput": {"word": "kettle"}}',
        '<tool_call>\n{"name": "find", "arguments": {"word": "kettle"}}\n</tool_call>',
        '{"action": {"name": "find", "args": {"word": "kettle"}}}',
        'Thought: Look.\nAction: find({"word": "kettle"})',
        "Thought: Look.\nAction: find[kettle]",
        'Action: find\n```json\n{"word": "kettle"}\n```',
    ],
)
async def test_an_action_in_another_shape_is_taken_and_not_shown(tmp_path, written):
    asked = []

    def find(word: str):
        asked.append(word)

    model = ScriptedModel([written, "Final Answer: Found."])
    result = await run(agent_app(tmp_path, "find", strategy="ReAct"), model, find=find)
    assert (asked, result.answer) == (["kettle"], "Found.")


CODE = "Run this:\n```json\n{}\n```\nThen stop."


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        (f"Action:\n```json\n{json.dumps({'action': 'Final Answer', 'action_input': CODE})}\n```", CODE),
        ('{"name": "Lark", "input": "220 V"}', '{"name": "Lark", "input": "220 V"}'),
        ("Action: unplug the kettle.", "Action: unplug the kettle."),
    ],
)
async def test_an_answer_is_whole_and_is_not_taken_for_an_action(tmp_path, written, answer):
    app = agent_app(tmp_path, "find", strategy="ReAct")
    assert (await run(app, ScriptedModel(written), find=lambda word: word)).answer == answer
