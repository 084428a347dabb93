"""`llm-rubric` in test files."""

import json

import pytest

from tests.cli.shop import talker


def suite(folder, assertion, **more):
    test = {
        "vars": {"query": "Hi"},
        "reply": "Go away.",
        "assert": [{"type": "llm-rubric", "value": "Greets {{query}}"} | assertion],
    }
    (folder / "cases.yml").write_text(json.dumps({"app": talker(folder), "tests": [test]} | more))
    return "cases.yml"


@pytest.mark.parametrize(
    ("assertion", "verdict", "code"),
    [
        ({}, {"pass": True, "score": 0.6}, 0),
        ({}, {"pass": False, "score": 1}, 1),
        ({"threshold": 0.8}, {"pass": True, "score": 0.6}, 1),
        ({"threshold": 0.5}, {"pass": True, "score": 0.6}, 0),
        ({"type": "not-llm-rubric"}, {"pass": "false"}, 0),
        ({"type": "not-llm-rubric"}, {"verdict": "unsure"}, 1),
    ],
)
def test_a_real_model_grades_a_scripted_answer(chatloom, folder, provider, assertion, verdict, code):
    provider.replies = [json.dumps({"reason": "It is curt."} | verdict)]
    shown = chatloom("test", suite(folder, assertion), code=code).stdout
    (request,) = provider.requests
    assert json.loads(request.json["messages"][-1]["content"]) == {
        "rubric": "Greets Hi",
        "question": "Hi",
        "answer": "Go away.",
    }
    assert not code or ("model-labelled: It is curt." if "pass" in verdict else "gave no verdict") in shown


@pytest.mark.parametrize(
    ("assertion", "more", "model"),
    [
        ({}, {}, "gpt-4o-mini"),
        ({}, {"judge": "openai:gpt-4.1"}, "gpt-4.1"),
        ({"provider": "openai:chat:gpt-4o"}, {"judge": "local"}, "gpt-4o"),
    ],
)
def test_the_grader_is_the_nearest_that_is_named(chatloom, folder, provider, assertion, more, model):
    provider.replies = ['{"pass": true}']
    chatloom("test", suite(folder, assertion, **more))
    assert provider.requests[0].json["model"] == model


def test_a_missing_key_is_an_error_and_no_pass(chatloom, folder):
    assert "OPENAI_API_KEY" in chatloom("test", suite(folder, {"type": "not-llm-rubric"}), code=1).stdout
