"""The evidence that each release saved is whole in this one, and keeps its citation numbers."""

import json
import shutil

import pytest

from chatloom.context import Memory, Options, Passage, compile_prompt
from tests.models.mock import MockProvider
from tests.release.sampled import SAMPLES
from tests.server.serving import Serving, eventually

ABOUT_ALL = "The Alder kettle, the Birch kettle, the Cedar toaster, 退货, and the carrier of order 7?"


@pytest.fixture(scope="module", params=sorted(SAMPLES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def made(release):
    return json.loads((release / "made.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def server(release, tmp_path_factory):
    folder = shutil.copytree(release, tmp_path_factory.mktemp("sample") / "apps")
    with MockProvider("Noted.") as model, Serving(folder, model, folder / "chatloom.db") as serving:
        yield serving


def known_part(now, then):
    """`now`, without the keys that were added since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_part(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_memory_keeps_its_turns_evidence_and_numbers(release, saved_again):
    memory = Memory.from_json((release / "memory.json").read_text(encoding="utf-8"))
    memory = Memory.from_json(memory.to_json()) if saved_again else memory
    new = [Passage("d", "Damson", "The Damson kettle is red.")]
    prompt = compile_prompt(
        query=ABOUT_ALL, passages=new, memory=memory, budget=2000, now=5, options=Options(citations=True)
    )
    assert {source.passage.title: (source.number, source.turn) for source in prompt.sources} == {
        "Alder": (1, 1),
        "Birch": (2, 2),
        "退货": (4, 3),
        "Damson": (5, 5),
    }
    assert [source.passage.metadata for source in prompt.sources if source.number == 1] == [{"page": 3}]
    assert all(fact in prompt.context for fact in ("1.2 l", "$49", "7天", "Heron"))
    assert not any(outdated in prompt.context for outdated in ("$59", "four slots"))
    assert memory.turn_count == 4
    assert {"role": "assistant", "content": "Answer 4."} in prompt.messages
    text, last_turn = memory.summary_due(every=1)
    assert "The customer compares kettles." in text and "Answer 2." not in text and last_turn == 4


def test_a_trace_is_explained_as_it_was_and_compiles_again(server, made):
    then = made["explained"]
    assert known_part(json.loads(server.cli("explain", then["run_id"], "--json").stdout), then) == then
    again = server.cli(
        "explain", then["run_id"], "--app", server.path / "support.yml", "--budget", 900, "--json"
    )
    (call,) = json.loads(again.stdout)["calls"]
    assert all(fact in str(call["messages"]) for fact in ("1.7 l", "Heron", "The Alder?"))


def test_a_pause_goes_on_with_the_evidence_found_before_it(server, made):
    refunds = server.client("refunds")
    refunds.post(f"/form/human_input/{made['form']}", action="yes", inputs={"note": "Approved by Bo."})
    eventually(lambda: refunds.get(f"/workflows/run/{made['paused_run']}")["status"] == "succeeded")
    sent = str(server.model.requests[-1].json["messages"])
    assert all(fact in sent for fact in ("1.2 l", "Heron", "Approved by Bo."))


def test_a_ledger_goes_on_with_its_turns_and_numbers(server):
    compiled = server.client("support").post(
        "/context/compile",
        conversation_id="on-dify",
        query=ABOUT_ALL,
        budget=2000,
        passages=[{"id": "d", "title": "Damson", "content": "The Damson kettle is red."}],
        previous_answer="Answer 4.",
    )
    numbers = {source["title"]: source["number"] for source in compiled["sources"]}
    assert numbers == {"Alder": 1, "Birch": 2, "Cedar": 3, "退货": 4, "Damson": 5}
    assert "$49" in compiled["context"] and "$59" not in compiled["context"]
    answers = [message["content"] for message in compiled["messages"] if message["role"] == "assistant"]
    assert answers[-2:] == ["Answer 3.", "Answer 4."]
