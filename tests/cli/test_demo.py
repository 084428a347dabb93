import json
import re

import pytest

from tests.cli.shop import last_prompt
from tests.models.mock import USAGE

FACTS = {"en": ("5.4 kg", "1.9 kg", "missing +present"), "zh": ("5.4 公斤", "1.9 公斤", "缺失 +有")}


@pytest.mark.parametrize("language", FACTS)
def test_the_demo_shows_what_the_two_prompts_really_hold(chatloom, provider, home, language):
    provider.replies = ["First.", "-", "Second.", "-", "From ours.", "From Dify's."]
    text = chatloom("demo", "--lang", language, "--model", "openai:gpt-4o-mini").stdout
    first, second, verdict = FACTS[language]
    compiled = json.dumps(provider.requests[4].json, ensure_ascii=False)
    assert first in compiled
    assert second in compiled
    assert first not in last_prompt(provider)
    assert re.search(f"{first}.* {verdict}", text)
    assert re.search(r"First\..*Second\..*\[1\].*From Dify's\..*From ours\.", text, re.DOTALL)
    costs = list(map(int, re.findall(r"(\d+) ━", text)))
    assert len(costs) == 6
    assert re.search(f" {sum(costs[::2]):,} +{sum(costs[1::2]):,}\n", text)
    assert not list(home.iterdir())


def test_the_demo_takes_the_models_discount_off_cached_tokens(chatloom, provider, monkeypatch):
    monkeypatch.setitem(USAGE, "prompt_tokens", 2000)
    monkeypatch.setitem(USAGE, "prompt_tokens_details", {"cached_tokens": 1200})
    text = chatloom("demo", "--model", "openai:gpt-4o-mini").stdout  # its cache takes half off
    assert text.count("2000 tokens, 1200 cached, cost 1400") == 6


def test_the_demo_admits_a_budget_that_is_too_small(chatloom, provider):
    text = chatloom("demo", "--model", "openai:gpt-4o-mini", "--budget", 20).stdout
    assert re.search("5.4 kg.* missing +missing", text)


def test_the_demo_names_a_missing_key(chatloom):
    assert "OPENAI_API_KEY" in chatloom("demo", "--model", "openai:gpt-4o-mini", code=1).stderr


@pytest.mark.timeout(900)
def test_a_real_export_holds_three_turns_on_the_local_model(real_models, shared, chatloom, folder):
    """Over the benchmark's Wikipedia passages. The last question goes back to the first subject."""
    lines = (shared / "context-bench" / "slim.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [case for case in map(json.loads, lines) if case["lang"] == "en"]
    passages = {p["id"]: p for case in cases for p in case["turns"][0]["passages"]}
    (folder / "docs").mkdir()
    for passage in passages.values():
        with (folder / "docs" / f"{passage['title']}.md").open("a", encoding="utf-8") as file:
            file.write(f"{passage['text']}\n\n")
    app = shared / "exports" / "chatflow-rag.yml"
    flags = ["-c", "--json", "--model", "local", "--knowledge", "docs", "--budget", 400]
    queries = [
        "Who designed the DECnet protocols?",
        "Where was Nikola Tesla born?",
        "Back to DECnet: how many layers did it have at first?",
    ]
    results = [json.loads(chatloom("run", app, query, *flags).stdout) for query in queries]
    assert len({result["conversation_id"] for result in results}) == 1
    assert all(result["answer"].strip() and result["citations"] for result in results)
    assert "Digital Equipment" in results[0]["answer"]
    (call,) = json.loads(chatloom("explain", "--json").stdout)["calls"]
    prompt = "\n".join(message["text"] for message in call["messages"])
    assert "three layers" in prompt
    assert queries[1] in prompt
    assert call["tokens"] <= 400 < call["faithful_tokens"]
