"""`chatloom test`, and a conversation saved as a test."""

import asyncio
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chatloom import App, InputError
from chatloom.cases import case_from_runs
from chatloom.cases.suite import read_suite
from chatloom.settings import default_database
from chatloom.store.database.connection import Database
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.runs import list_runs
from chatloom.testing import ToolCall
from tests import apps
from tests.cli.shop import KETTLE, approval, echo, save, talker

COMPARISON = f"""
app: shop.yml
knowledge: docs
tests:
  - description: keeps evidence
    reply: Noted.
    turns:
      - query: Aurora kettle?
        assert: [{{type: cites, value: kettle}}, {{type: not-cites, value: toaster}}]
      - query: Borealis toaster?
      - query: And the colour of the toaster's box? Is the first one lighter?
        reply: The kettle.
    assert:
      - {{type: prompt-contains, value: "{KETTLE}", node: llm}}
      - {{type: equals, value: The kettle.}}
"""
ANSWER = '{"Price": 1.10, "tea": "茶"}'
HOLDING = [
    ("contains", "茶", "coffee"),
    ("icontains", "PRICE", "cost"),
    ("contains-any", ["x", "tea"], ["x", "price"]),
    ("contains-all", "Price, tea", "Price, x"),
    ("icontains-any", ["x", "TEA"], ["x"]),
    ("icontains-all", ["price", "TEA"], ["price", "x"]),
    ("equals", ANSWER, "Price"),
    ("equals", {"tea": "茶", "Price": 1.1}, {"tea": "茶"}),
    ("starts-with", "{", "Price"),
    ("regex", r"\d\.\d+", r"^\d"),
    ("is-json", None, {"required": ["cost"]}),
    ("prompt-contains", "Be kind.", "Price"),
    ("max-prompt-tokens", 50, 5),
    ("status", "succeeded", "failed"),
]


@pytest.fixture
def cases(folder):
    def write(content):
        text = content if isinstance(content, str) else yaml.safe_dump(content, allow_unicode=True)
        (folder / "cases.yml").write_text(text, encoding="utf-8")
        return "cases.yml"

    return write


def test_each_assertion_can_pass_and_can_fail(chatloom, folder, cases):
    tests = [
        {"turns": [{"query": "hi", "assert": [{"type": prefix + kind, "value": value}]}]}
        for kind, true, false in HOLDING
        for prefix, value in (("", true), ("not-", false), ("", false), ("not-", true))
    ]
    file = cases({"app": talker(folder), "defaultTest": {"reply": ANSWER}, "tests": tests})
    verdicts = re.findall(r"^  (pass|FAIL|ERROR)", chatloom("test", file, code=1).stdout, re.MULTILINE)
    assert verdicts == ["pass", "pass", "FAIL", "FAIL"] * len(HOLDING)


def test_a_budget_decides_a_test_and_budgets_are_compared(chatloom, shop, cases, home):
    file = cases(COMPARISON)
    assert f'turn 3: prompt-contains "{KETTLE}" in node llm' in chatloom("test", file, code=1).stdout
    assert "1 passed" in chatloom("test", file, "--budget", 200).stdout
    table = chatloom("test", file, "--budgets", "200,20").stdout.splitlines()[-2:]
    small, large = (row.split() for row in table)
    assert (small[:3], large[:3]) == (["20", "0/1", "0%"], ["200", "1/1", "100%"])
    assert int(small[3]) < int(large[3]) <= 200 < int(large[4])
    chatloom("test", file, "--budgets", "20", code=1)
    assert not list(home.iterdir())


def test_tests_see_named_knowledge_and_leave_no_runs(chatloom, shop, cases):
    chatloom("knowledge", "add", "goods", "docs")
    chatloom("test", cases(COMPARISON.replace("docs", "goods")), "--budget", 200)
    assert json.loads(chatloom("logs", "--json").stdout) == []


def test_the_manuals_example_passes_on_the_demo_app(chatloom, folder, cases):
    root = Path(__file__).parents[2]
    shutil.copytree(root / "src" / "chatloom" / "demo" / "en", folder, dirs_exist_ok=True)
    manual = (root / "docs" / "testing.md").read_text(encoding="utf-8")
    assert "1 passed" in chatloom("test", cases(re.search("```yaml\n(.*?)```", manual, re.DOTALL)[1])).stdout


def test_each_form_of_reply_is_read(folder, cases):
    text = """
    app: a.yml
    tests:
      - reply: {Classify: billing, "": 7}
      - reply: [[Let me look., {tool: search, arguments: {q: 茶}}], Found it.]
    """
    by_cue, in_turn = (case.reply for case in read_suite(folder / cases(text)).tests)
    assert by_cue == {"Classify": "billing", "": "7"}
    assert in_turn == [("Let me look.", ToolCall("call_1", "search", '{"q": "茶"}')), "Found it."]


def test_a_real_model_answers_where_there_is_no_script_or_when_asked_for(chatloom, folder, cases, provider):
    hello = [{"type": "equals", "value": "Hello."}]
    tests = [{"query": "a", "assert": hello}, {"query": "b", "reply": "Scripted.", "assert": hello}]
    file = cases({"app": talker(folder), "tests": tests})
    assert "1 passed, 1 failed" in chatloom("test", file, code=1).stdout
    chatloom("test", file, "--model", "openai:gpt-4o")


def test_promptfoos_shape_works_and_values_stay_as_they_are_spelled(chatloom, folder, cases):
    inputs = [apps.field(name) for name in ("order", "member", "count")]
    echo(folder, "{{#sys.query#}} {{#start.order#}} {{#start.member#}} {{#start.count#}}", inputs=inputs)
    text = """
    app: echo.yml
    defaultTest:
      vars: {member: no, count: 3}
    tests:
      - vars: {query: 12:30, order: 00123}
        assert:
          - {type: equals, value: "12:30 00123 no 3"}
          - {type: Not_Contains, value: 1.10}
          - {type: contains, value: 3}
    """
    chatloom("test", cases(text))


def test_one_test_is_run_alone_and_junit_tells_failures_from_errors(chatloom, folder, cases):
    wanted = [{"type": "contains", "value": "<yes>"}]
    tests = [
        {"description": "Good", "query": "a", "reply": "<yes>", "assert": wanted},
        {"description": "Wrong", "query": "b", "reply": "不\x1b&", "assert": wanted},
        {"description": "No key", "query": "c"},
    ]
    file = cases({"app": talker(folder), "tests": tests})
    assert "--only 2" in chatloom("test", ".", "--junit", "out/report.xml", code=1).stderr
    report = ElementTree.parse(folder / "out" / "report.xml").getroot()
    assert [report.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "不" in report.find(".//failure").text
    assert "OPENAI_API_KEY" in report.find(".//error").get("message")
    assert "1 test: 1 passed" in chatloom("test", file, "-k", "good").stdout
    assert "1 test: 0 passed" in chatloom("test", file, "--only", 2, code=1).stdout
    (folder / "broken.yml").write_text("tests: [", encoding="utf-8")
    assert "broken.yml: not valid YAML" in chatloom("test", ".", "-k", "good", code=1).stderr
    assert "no test that matches" in chatloom("test", file, "-k", "absent", code=1).stderr


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("[]", "`tests`: it is empty"),
        ("[{turns: [{query: a}, {qeury: b}]}]", "test 1, turn 2, `qeury`: there is no such key"),
        ("[{query: a, assert: [{type: contain, value: a}]}]", "Did you mean `contains`?"),
        ("[{query: a, assert: [{type: contains}]}]", "assertion 1: contains needs a `value`"),
        ("[{query: a, assert: [{type: regex, value: '('}]}]", "pattern that is not valid"),
        ("[{query: a, assert: [{type: max-prompt-tokens, value: few}]}]", "whole number"),
        ("[{query: a, assert: [{type: not-prompt-contains, value: a, node: x}]}]", "no node `x`"),
        ("\n\t- query: a", "spaces, not tabs"),
        ("[]\nbudget:\xa0300\nversion: 1", "no-break"),
        ("[]\nbudget：300\nversion: 1", "full-width colon"),
        ("[]\n```", "Remove the ```"),
        ("[{query: Hello, who are you}]", "holds a comma in quotes"),
        ("\n- turns:\n  - query: a\n    query: b", "line 5: `query` is given twice"),
        ("[{query: a, assert: [{type: not-is-json, value: {type: thing}}]}]", "schema itself is not valid"),
        ("[{query: a}]\nbudget: true", "number of tokens"),
        ("[{query: a, reply: []}]", "`reply`: write text"),
        ("[{query: a, turns: [{query: b}]}]", "belong to a turn"),
    ],
)
def test_a_faulty_file_names_the_place(chatloom, folder, cases, tests, cause):
    assert cause in chatloom("test", cases(f"app: {echo(folder)}\ntests: {tests}"), code=1).stderr


KEYS = st.sampled_from(
    ["turns", "query", "vars", "reply", "assert", "type", "value", "tool", "files", "node"]
)
LEAVES = st.sampled_from([None, True, 1, 0.5, "", "regex", "contains-any", "is-json", "status", "\0"])
TREES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(KEYS, TREES, max_size=2))
def test_any_file_is_read_or_refused_by_name(folder, cases, case):
    try:
        assert len(read_suite(folder / cases({"app": "a.yml", "tests": [case]})).tests) == 1
    except InputError as error:
        assert "cases.yml: test 1" in str(error)


def recorded(app, **more):
    def read(connection):
        return [(run, read_trace(connection, run.id)) for run in reversed(list_runs(connection))]

    async def runs():
        database = Database(default_database())
        try:
            return await database.read(read)
        finally:
            await database.close()

    return case_from_runs(App.load(app), asyncio.run(runs()), **more)


def test_a_recorded_conversation_replays_and_catches_a_change(chatloom, shop, cases, provider):
    provider.replies = ["007", "第一行\nno", "1e3"]
    for query in ("Aurora kettle?", "Borealis toaster?", "Which of the two is lighter?"):
        chatloom("run", shop, query, "-c", "--knowledge", "docs", "--budget", 150)
    file = cases(recorded(shop, knowledge="docs"))
    chatloom("test", file)
    assert len(provider.requests) == 3
    assert "max-prompt-tokens" in chatloom("test", file, "--budget", 1000, code=1).stdout


def test_a_recording_keeps_the_answer_to_a_form(chatloom, folder, cases):
    chatloom("chat", approval(folder), stdin="order 7\nby card\n1\n")
    text = recorded("approval.yml")
    chatloom("test", cases(text))
    chatloom("test", cases(text.replace("action: 'yes'", "action: 'no'")), code=1)


def test_a_recording_keeps_a_tool_call(chatloom, folder, cases, provider):
    extract = {
        "type": "parameter-extractor",
        "model": apps.model(),
        "query": ["start", "text"],
        "reasoning_mode": "function_call",
        "parameters": [{"name": "city", "type": "string"}],
    }
    nodes = {"extract": extract, "end": apps.end(city="extract.city")}
    app = save(folder, "flow", nodes, mode="workflow", inputs=[apps.field("text")])
    provider.replies = [ToolCall("1", "extract_parameters", '{"city": "成都"}')]
    assert chatloom("run", app, "I live in 成都").stdout == "成都\n"
    chatloom("test", cases(recorded(app)))
    assert len(provider.requests) == 1
