import json

import pytest

from tests import apps
from tests.cli.shop import echo, save


def statuses(result):
    return {report["path"].replace("\\", "/"): report["status"] for report in json.loads(result.stdout)}


def test_a_folder_is_checked_at_any_depth_without_its_tests(chatloom, shop, folder, home):
    (folder / "a" / "b").mkdir(parents=True)
    echo(folder / "a" / "b")
    (folder / "cases.yml").write_text("app: shop.yml\ntests: [{query: hi}]", encoding="utf-8")
    result = chatloom("check", ".", "--json")
    assert statuses(result) == {"a/b/echo.yml": "ready", "shop.yml": "needs-setup"}
    first = json.loads(result.stdout)[1]["problems"][0]
    assert first["node"] == "find"
    assert "opaque-id" in first["message"]
    assert not list(home.iterdir())


def test_whatever_cannot_run_is_listed_and_fails_the_check(chatloom, folder):
    save(folder, "odd", {"x": {"type": "teleport"}, "y": {"type": "levitate"}, "answer": apps.answer("hi")})
    (folder / "notes.yml").write_text("just: notes", encoding="utf-8")
    (folder / "empty").mkdir()
    paths = ["odd.yml", "notes.yml", "absent.yml", "empty"]
    found = statuses(chatloom("check", *paths, "--json", code=1))
    assert list(found.values()) == ["unsupported", "invalid", "invalid", "invalid"]
    text = chatloom("check", *paths, code=1).stdout
    assert all(part in text for part in ("teleport", "levitate", "4 exports: 1 unsupported, 3 invalid."))


def test_a_budget_shows_each_nodes_allowance(chatloom, shop):
    assert "earlier evidence is lost" in chatloom("check", shop).stdout
    text = chatloom("check", shop, "--budget", 600, "--knowledge", "docs").stdout
    assert text.startswith("ready")
    assert "allowance" in text


def test_moderation_that_the_server_would_refuse_is_unsupported(chatloom, folder):
    features = {"sensitive_word_avoidance": {"enabled": True, "type": "openai_moderation"}}
    echo(folder, features=features)
    save(folder, "flow", {"end": apps.end()}, mode="workflow", features=features)
    result = chatloom("check", ".", "--json", code=1)
    assert statuses(result) == {"echo.yml": "unsupported", "flow.yml": "ready"}
    assert "openai_moderation" in result.stdout


def test_a_folders_config_counts_for_the_exports_below_it_as_when_it_is_served(chatloom, shop, folder):
    (folder / "apps" / "deep").mkdir(parents=True)
    (folder / shop).rename(folder / "apps" / "deep" / shop)
    (folder / "apps" / "chatloom.toml").write_text('knowledge = "../docs"', encoding="utf-8")
    assert statuses(chatloom("check", "apps", "--json")) == {"apps/deep/shop.yml": "ready"}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("budget = true", "number of tokens"),
        ('model = "gpt-4o"', "PROVIDER:NAME"),
        ("[server]\nprot = 1", "server.prot"),
        ("knowledge = docs", 'text in "quotes"'),
        ("budget = 1\r\nknowledge = “docs”\r\n", "curly quotes"),
        ("budget\xa0= 600", "no-break"),
        ("budget: 600", "NAME = VALUE"),
        ("```toml\nbudget = 600\n```", "Remove the ```"),
        ("[apps.客服]", "not ASCII"),
    ],
)
def test_a_config_that_cannot_be_meant_is_refused_with_its_cause(chatloom, folder, config, cause):
    (folder / "chatloom.toml").write_text(config, encoding="utf-8")
    text = chatloom("check", echo(folder)).stdout
    assert text.startswith("needs-setup")
    assert cause in text


@pytest.mark.parametrize(
    ("config", "hint"),
    [
        ("[apps.Ecko]", "this app is `echo`"),
        ('[apps."echo.yml"]', "this app is `echo`"),
        ("[nodes.anwser]", "the node `anwser`"),
        ('origins = { "Search.result" = "data" }', "names no value"),
        ("[env]\nbudget = 600", "Move it above"),
        ('[env]\ncrm_token = "x"', "Did you mean `CRM_TOKEN`?"),
    ],
)
def test_a_name_that_matches_nothing_is_pointed_out_once(chatloom, folder, config, hint):
    app = echo(folder, environment=[apps.variable("CRM_TOKEN", "string", "")])
    (folder / "cases.yml").write_text("app: echo.yml\ntests: [{query: hi}]", encoding="utf-8")
    (folder / "chatloom.toml").write_text(config, encoding="utf-8")
    assert chatloom("check", app).stdout.count(hint) == 1
    for command in (["run", app, "hi"], ["chat", app], ["test", "cases.yml"]):
        assert chatloom(*command).stderr.count(hint) == 1


def test_what_a_config_holds_for_other_apps_is_no_typo(chatloom, folder):
    save(folder, "echo2", {"answer": apps.answer("hi")})
    (folder / "chatloom.toml").write_text('[env]\nKEY = "x"\n[apps.echo2]\n[apps.shop]', encoding="utf-8")
    assert chatloom("run", echo(folder), "hi").stderr == ""


def test_auto_says_how_each_node_is_laid_out_and_why(chatloom, folder):
    nodes = {"find": apps.retrieval(), "answer": apps.answer("{{#m.text#}}")}
    for name, memory in (("chat", True), ("once", False)):
        node = apps.llm("{{#context#}}", memory=memory, context="find.result")
        save(folder, name, {"find": nodes["find"], "m": node, "answer": nodes["answer"]})
    assert "--budget auto" in chatloom("check", "chat.yml").stdout
    assert "adds to the last" in chatloom("check", "chat.yml", "--budget", "auto").stdout
    (report,) = json.loads(chatloom("check", "once.yml", "--budget", "AUTO", "--json").stdout)
    assert any("since it has no memory" in problem["message"] for problem in report["problems"])


def test_a_budget_that_the_instruction_uses_up_is_named(chatloom, folder):
    node = apps.llm("Be polite. " * 140 + "{{#context#}}", memory=True, context="find.result")
    save(folder, "wordy", {"find": apps.retrieval(), "m": node, "answer": apps.answer("{{#m.text#}}")})
    assert "too little" in chatloom("check", "wordy.yml", "--budget", 600).stdout
    assert "too little" not in chatloom("check", "wordy.yml", "--budget", 1600).stdout
