"""A live trial: which conversations get its settings, and for how long."""

import random

import pytest

from chatloom import SetupError
from tests import apps
from tests.chat import chatting

NODES = {"llm": apps.llm("Be {{#env.tone#}}.", memory=True), "answer": apps.answer("{{#llm.text#}}")}


def load(folder, nodes=NODES, **trial):
    config = {"trial": {"name": "warm", "env": {"tone": "warm"}} | trial} if trial else {}
    return apps.load(folder, nodes, config=config, environment=[apps.variable("tone", "string", "plain")])


async def is_tried(chat):
    await chat.ask("Hello")
    return "Be warm." in chat.prompt


async def test_about_its_share_of_conversations_gets_the_trial_and_each_keeps_its_arm(tmp_path):
    random.seed(1)
    async with chatting(load(tmp_path, share=0.25)) as chat:
        arms = []
        for _ in range(100):
            chat.id = None
            arms.append({await is_tried(chat), await is_tried(chat)})
    assert 15 <= arms.count({True}) == 100 - arms.count({False}) <= 35


async def test_an_arm_outlives_the_process_and_the_share_but_not_the_trial(tmp_path, database_location):
    async def turn(conversation, **trial):
        async with chatting(load(tmp_path, **trial), database=database_location) as chat:
            chat.id = conversation
            return await is_tried(chat), chat.id

    (_, older), (_, usual), (_, tried) = (
        await turn(None),
        await turn(None, share=0),
        await turn(None, share=1),
    )
    assert [(await turn(older, share=1))[0], (await turn(usual, share=1))[0]] == [False, False]
    assert (await turn(tried, share=0))[0]
    assert [(await turn(tried))[0], (await turn(tried, share=1, name="next"))[0]] == [False, False]


@pytest.mark.parametrize(("share", "budget"), [(0, 600), (1, "auto")])
async def test_a_trials_budget_beats_the_command_lines(tmp_path, share, budget):
    async with chatting(load(tmp_path, share=share, budget="auto"), budget=600) as chat:
        assert (await chat.ask("Hello")).nodes[1].calls[0]["budget"] == budget


async def test_a_paused_run_goes_on_in_its_arm(tmp_path):
    form = {"type": "human-input", "user_actions": [{"id": "source", "title": "Go"}]}
    app = load(tmp_path, {"ask": form} | NODES, share=1)
    async with chatting(app) as chat:
        paused = await chat.ask("Hello", status="paused")
        await chat.runtime.submit(app, paused.forms[0].token, "source")
        assert "Be warm." in chat.prompt


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        ({"share": 20}, "trial.share"),
        ({"share": 1, "bugdet": 5}, r"in \[trial\]: bugdet"),
        ({"share": 1, "quotas": {}}, "quotas"),
    ],
)
def test_a_fault_in_a_trial_is_named_at_load(tmp_path, trial, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, **trial)
