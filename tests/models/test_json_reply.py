import json
import random

import pytest

from chatloom.models.json_reply import find_object

PIECES = [
    "```",
    "```json\n",
    "```python\nprint({'a': 1})\n```",
    "{",
    "}",
    '"',
    "\n",
    "水壶",
    "it's",
    ": ",
    "\\",
]
WRAPPINGS = [
    "%s",
    "```json\n%s\n```",
    "Here it is:\n```\n%s\n```\nDone.",
    "<think>{'a': 1}</think>%s",
    "```json\n%s",
]


def test_a_value_comes_back_whole_whatever_it_holds_and_however_it_is_wrapped():
    chance = random.Random(1)
    for _ in range(300):
        value = {"text": "".join(chance.choices(PIECES, k=5)), "more": {"n": 1}}
        assert find_object(chance.choice(WRAPPINGS) % json.dumps(value, ensure_ascii=False)) == value


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"code": "Run ```ls``` now", "n": 1,}\n```',
        "```json\n{'code': 'Run ```ls``` now', n: 1}\n```\nOr {'n': 2}.",
        'Like {"n": 0}:\n```json\n{"code": "Run ```ls``` now", "n": 1\n```',
    ],
)
def test_loose_json_keeps_a_fence_in_a_value(reply):
    assert find_object(reply) == {"code": "Run ```ls``` now", "n": 1}


def test_a_model_caught_in_a_loop_gives_no_object():
    assert find_object("{a: '" * 50_000) is None
