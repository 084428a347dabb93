"""What `check` says of models, and of slips that Dify passes over."""

import json

import pytest

from tests import apps
from tests.cli.shop import save
from tests.models.mock import MockProvider, Refusal

ANSWER = {"answer": apps.answer("{{#llm.text#}}")}


def using(provider, name, **parameters):
    return apps.llm("Help.", model={"provider": provider, "name": name, "completion_params": parameters})


def checked(chatloom, *options):
    (report,) = json.loads(chatloom("check", "app.yml", "--json", *options).stdout)
    return report, " ".join(problem["message"] for problem in report["problems"])


@pytest.mark.parametrize(
    ("provider", "name", "status", "said"),
    [
        ("langgenius/deepseek/deepseek", "deepseek-chat", "needs-setup", "since 2026-07-24"),
        ("langgenius/gemini/google", "gemini-2.0-flash-exp", "needs-setup", "retired"),
        ("volcengine_maas", "Doubao-Pro-32k", "needs-setup", "label"),
        ("bedrock", "anthropic claude", "needs-setup", "family"),
        ("openai", "gpt-4", "ready", "will be retired on 2026-10-23"),
    ],
)
def test_a_name_that_will_not_be_answered_comes_with_its_use_line(
    chatloom, folder, provider, name, status, said
):
    save(folder, "app", {"llm": using(provider, name)} | ANSWER)
    report, text = checked(chatloom)
    assert (report["status"], said in text, f'[models."{name}"] use = ' in text) == (status, True, True)
    assert checked(chatloom, "--model", "local")[1] == ""
    (folder / "chatloom.toml").write_text(
        f'[models."{name}"]\nuse = "deepseek:deepseek-flash"', encoding="utf-8"
    )
    assert checked(chatloom)[1] == ""


def test_a_gateway_may_still_serve_a_retired_model(chatloom, folder, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_BASE_URL", "https://gateway.test/v1")
    save(folder, "app", {"llm": using("deepseek", "deepseek-chat")} | ANSWER)
    report, text = checked(chatloom)
    assert (report["status"], "retired" in text) == ("ready", True)


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ({"llm": using("openai", "gpt-4o", temperature=0.5, mirostat=1)}, "is not sent `mirostat`."),
        ({"llm": apps.llm("Help."), "answer": apps.answer("{{#llm.txt#}}")}, "Did you mean `text`?"),
        (
            {"llm": {"type": "llm", "model": apps.model(), "memroy": {}}},
            "`memroy` is ignored. Did you mean `memory`?",
        ),
        ({"llm": apps.llm("Help.", memory={"windw": {}})}, "Did you mean `window`?"),
        ({"llm": apps.llm("Use {{#context#}}")}, "{{#context#}} renders nothing"),
        (
            {
                "llm": apps.llm(
                    "Help.", memory={"query_prompt_template": "{{#context#}}"}, context="sys.query"
                )
            },
            "{{#context#}} renders nothing",
        ),
    ],
)
def test_what_would_pass_in_silence_is_named(chatloom, folder, nodes, said):
    save(folder, "app", nodes if "answer" in nodes else nodes | ANSWER)
    report, text = checked(chatloom)
    assert (report["status"], said in text) == ("ready", True)


def test_live_calls_each_model_once_and_reports_what_works(chatloom, folder):
    nodes = {
        "find": apps.retrieval(),
        "first": using("mock", "good"),
        "llm": using("mock", "good"),
        "last": using("mock", "bad"),
    }
    save(folder, "app", nodes | ANSWER)
    with MockProvider(
        lambda request: Refusal(401, "No.") if request.json["model"] == "bad" else "OK"
    ) as provider:
        (folder / "chatloom.toml").write_text(
            f'knowledge = "base"\n[providers.mock]\nbase_url = "{provider.url}"\n'
            '[retrieval]\nembedder = "mock:vectors"\nreranker = "mock:scores"',
            encoding="utf-8",
        )
        assert (checked(chatloom)[0]["status"], provider.requests) == ("ready", [])
        report, text = checked(chatloom, "--live")
        assert [request.json["model"] for request in provider.requests] == [
            "good",
            "bad",
            "vectors",
            "scores",
        ]
        assert "Works: the reranker mock:scores" in chatloom("check", "app.yml", "--live").stdout
    assert [trial["name"] for trial in report["live"] if trial["error"]] == ["mock:bad"]
    assert (report["status"], "mock:bad answered 401" in text) == ("needs-setup", True)
