"""The reference for writing a flow by hand, and the JSON Schema for editors."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft7Validator

from chatloom.cli import main
from chatloom.yaml_files import read_yaml
from tests.models.mock import MockProvider

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/flow.schema.json").read_text(encoding="utf-8"))
PAGES = {name: (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("flows.md", "flows.zh-CN.md")}
FLOW = re.compile(r"^```yaml\n# (\w+\.yml)\n(.*?)^```.*?^```console\n(.*?)^```", re.M | re.S)
FLOWS = {(page, name): parts for page, text in PAGES.items() for name, *parts in FLOW.findall(text)}


def errors(document):
    return [f"{error.json_path}: {error.message}" for error in Draft7Validator(SCHEMA).iter_errors(document)]


def json_or_text(output):
    return json.loads(output) if output.startswith("{") else output


@pytest.mark.parametrize(("page", "name"), FLOWS)
def test_a_flow_in_the_reference_prints_what_the_page_shows(page, name, tmp_path, monkeypatch):
    source, session = FLOWS[page, name]
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(source, encoding="utf-8")
    shutil.copytree(ROOT / "examples/kept-evidence/docs", "docs")
    assert errors(read_yaml(Path(name))) == []
    with MockProvider("A reply.") as provider:
        runner = CliRunner(env={"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "key"})
        (report,) = json.loads(runner.invoke(main, ["check", name, "--knowledge", "docs", "--json"]).stdout)
        assert report["status"] == "ready"
        assert all("--budget auto" in problem["message"] for problem in report["problems"]), report
        for command, shown in re.findall(r"^\$ chatloom (.*)\n((?:[^$].*\n)*)", session, re.M):
            result = runner.invoke(main, shlex.split(command))
            assert result.exit_code == 0, result.output
            assert json_or_text(result.stdout) == json_or_text(shown or "A reply.\n")
    for request in provider.requests:
        assert "900 g" in json.dumps(request.json["messages"])


@pytest.mark.parametrize("page", PAGES)
def test_every_yaml_block_of_the_reference_is_run(page):
    assert PAGES[page].count("```yaml") == len(FLOW.findall(PAGES[page])) > 0


def test_the_reference_lists_each_node_type_with_fields_that_it_has():
    table = PAGES["flows.md"].partition("## Nodes")[2].partition("\n## ")[0]
    rows = dict(re.findall(r"^\| `([a-z-]+)` \|(.*?)\|", table, re.M)[1:])
    assert SCHEMA["definitions"].keys() - rows.keys() == {"node", "iteration-start", "loop-start", "loop-end"}
    for node_type, fields in rows.items():
        named = set(re.findall(r"`([a-z_]+)`", fields))
        assert named <= SCHEMA["definitions"][node_type]["properties"].keys(), node_type


def test_the_schema_is_current():
    Draft7Validator.check_schema(SCHEMA)
    built = runpy.run_path(ROOT / "scripts/update_flow_schema.py")["flow_schema"]()
    assert built == SCHEMA, "Run `python scripts/update_flow_schema.py`."


def test_the_schema_accepts_the_examples_and_the_demo():
    paths = [*ROOT.glob("examples/*/*.yml"), *ROOT.glob("src/chatloom/demo/*/*.yml")]
    found = {path: errors(read_yaml(path)) for path in paths if path.name != "tests.yml"}
    assert found and not any(found.values()), found


def test_the_schema_accepts_real_exports(shared):
    found = {path.name: errors(read_yaml(path)) for path in shared.glob("exports/*.yml")}
    assert found and not any(found.values()), found


@pytest.mark.parametrize(
    ("name", "right", "wrong", "complaint"),
    [
        ("hello.yml", "mode: advanced-chat", "mode: chatflow", "app.mode: 'chatflow' is not one of"),
        ("hello.yml", "workflow:", "flow:", "is not valid under any"),
        ("hello.yml", "type: answer", "type: reply", "data.type: 'reply' is not one of"),
        ("hello.yml", "data: {type: start}", "type: start", "'data' is a required property"),
        ("hello.yml", "target: reply", "to: reply", "'target' is a required property"),
        ("support.yml", "[sys, query]", "sys.query", "query_variable_selector: 'sys.query' is not of type"),
        ("support.yml", "model: {provider", "llm: {provider", "'model' is a required property"),
        ("support.yml", "role: system", "role: developer", "role: 'developer' is not one of"),
        ("support.yml", "memory: {}", "memory: true", "memory: True is not of type"),
        ("postage.yml", '"false"', "false", "sourceHandle: False is not of type"),
        ("postage.yml", "case_id: heavy", "id: heavy", "'case_id' is a required property"),
        ("postage.yml", "variable: kg", "name: kg", "'variable' is a required property"),
        ("doubles.yml", "operation: append", "operation: push", "operation: 'push' is not one of"),
        ("share.yml", "{each: {type: number}}", "{each: number}", "each: 'number' is not of type"),
        ("share.yml", "strategy: fail-branch", "strategy: branch", "error_strategy: 'branch' is not one of"),
    ],
)
def test_the_schema_rejects_a_typical_mistake(name, right, wrong, complaint):
    (error,) = errors(yaml.safe_load(FLOWS["flows.md", name][0].replace(right, wrong)))
    assert complaint in error
