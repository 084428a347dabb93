"""The paid pass, against a provider whose answers and verdicts follow rules."""

import json
import re
from itertools import count

import pytest

from tests.evaluation.shop import WEIGHTS, build, handle_turn, record, rows, weight_turn
from tests.models.mock import Refusal

JUDGE = ("--budgets", 60, "--judge", "openai:gpt-4o")


def serving(judge):
    """The model names the workshop only if its prompt does, and words each reply differently."""
    serial = count()

    def reply(received):
        text = "\n".join(message["content"] for message in received.json["messages"])
        if received.json["model"] == "gpt-4o":
            return judge(json.loads(received.json["messages"][-1]["content"]))
        is_known = "How heavy" in text or re.search(r"workshop \d+", text)
        return f"{'Right' if is_known else 'Unsure'} {next(serial)}"

    return [reply]


def fair(case):
    right = [side for side in "AB" if case[f"answer_{side}"].startswith("Right")]
    return json.dumps({"reason": "One is unsure.", "better": right[0] if len(right) == 1 else "tie"})


@pytest.fixture
def app(folder):
    path = build(folder)
    record(path, *([weight_turn(name)] for name in WEIGHTS), [handle_turn("Dune")])
    return path


def test_a_loss_is_judged_worse_beside_the_noise(chatloom, app, provider):
    provider.replies = serving(fair)
    first, tight = (row["judged"] for row in rows(chatloom, app, *JUDGE).values())
    assert [first[name] for name in ("better", "same", "worse", "reruns_differ")] == [0, 100, 0, 0]
    assert [tight[name] for name in ("labels", "turns", "better", "same", "worse")] == [
        "model-labelled",
        5,
        0,
        80,
        20,
    ]
    assert tight["worse_interval"][0] < 20 < tight["worse_interval"][1]
    assert len(provider.requests) == 5 * (3 + 4)
    failed = chatloom("evaluate", app, *JUDGE, "--max-worse", 10, code=1)
    assert "60 is judged worse on 20.0%" in failed.stderr
    assert "is likely to cost" in failed.stderr
    assert "model-labelled" in failed.stdout


def test_a_judge_that_prefers_a_position_finds_no_difference(chatloom, app, provider):
    provider.replies = serving(lambda _: '{"better": "A"}')
    assert rows(chatloom, app, *JUDGE)["60"]["judged"]["same"] == 100


def test_a_judge_that_prefers_at_random_shows_as_noise(chatloom, app, provider):
    provider.replies = serving(lambda case: json.dumps({"better": "AB"[case["answer_A"] > case["answer_B"]]}))
    assert rows(chatloom, app, *JUDGE)["60"]["judged"]["reruns_differ"] == 100


def test_a_verdict_that_cannot_be_read_counts_for_nothing(chatloom, app, provider):
    provider.replies = serving(lambda _: "Both are nice.")
    row = rows(chatloom, app, *JUDGE, "--max-worse", 100, code=1)["60"]
    assert row["judged"] is None
    assert any("could not be read: 10" in note for note in row["notes"])


def test_the_cap_holds_and_what_was_paid_for_is_kept(chatloom, app, provider):
    provider.replies = serving(fair)
    assert rows(chatloom, app, *JUDGE, "--max-cost", 0)["60"]["judged"] is None
    assert provider.requests == []
    some = rows(chatloom, app, *JUDGE, "--max-tokens", 7_500)["60"]["judged"]["turns"]
    assert 0 < some < 5
    assert rows(chatloom, app, *JUDGE)["60"]["judged"]["turns"] == 5
    assert len(provider.requests) == 5 * 7


def test_erasing_a_user_removes_unfinished_work(chatloom, app, provider, home):
    chatloom("evaluate", app, *JUDGE, "--max-cost", 0)
    assert list((home / "evaluations").iterdir())
    chatloom("erase", "default")
    assert not list((home / "evaluations").iterdir())


def test_spending_stops_when_calls_cost_more_than_was_likely(chatloom, app, provider, monkeypatch):
    monkeypatch.setattr("tests.models.mock.USAGE", {"prompt_tokens": 10_000, "completion_tokens": 0})
    provider.replies = serving(fair)
    assert rows(chatloom, app, *JUDGE, "--max-tokens", 100_000)["60"]["judged"]["turns"] == 1
    assert len(provider.requests) == 10


def test_a_provider_that_refuses_ends_the_judging_and_not_the_free_result(chatloom, app, provider):
    provider.replies = [Refusal(400, "No such model.")]
    row = rows(chatloom, app, *JUDGE, code=1)["60"]
    assert (row["kept"], row["judged"]) == (80, None)
    assert len(provider.requests) == 3 * 3


def test_another_model_answers_its_own_side_and_is_not_recommended_unheard(chatloom, app, provider):
    assert (
        "only --judge"
        in chatloom("evaluate", app, "--against-model", "openai:gpt-4.1-nano", "--min-kept", 10).stdout
    )
    provider.replies = serving(fair)
    rows(chatloom, app, "--against-model", "openai:gpt-4.1-nano", "--judge", "openai:gpt-4o")
    asked = [request.json["model"] for request in provider.requests]
    assert (asked.count("gpt-4o-mini"), asked.count("gpt-4.1-nano")) == (10, 5)


def test_a_missing_key_is_named(chatloom, app):
    assert "OPENAI_API_KEY" in chatloom("evaluate", app, *JUDGE, code=1).stderr
