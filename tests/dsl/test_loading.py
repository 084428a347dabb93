import copy
import json
import random

import pytest
import yaml

from chatloom import App, ExportError, InputError, SetupError
from chatloom.runtime.check import check
from chatloom.services import Overrides, SharedServices
from tests.apps import answer, end, export, field, llm, load, template, write
from tests.chat import once
from tests.conformance.cases import CASES

GREETING = export({"say": answer("你好😀 {{#sys.query#}}\n2024-01-02")})
TEXT = yaml.safe_dump(GREETING, allow_unicode=True)
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        f"# Saved by hand\n---\n{TEXT}\n\n".encode(),
        json.dumps(GREETING, indent="\t").encode(),
    ],
)
async def test_an_export_reads_alike_however_it_was_saved(tmp_path, data):
    (tmp_path / "app.yml").write_bytes(data)
    assert (await once(App.load(tmp_path / "app.yml"), "x")).answer == "你好😀 x\n2024-01-02"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a: [1", "not valid YAML at line"),
        (b"", "not a Dify export"),
        (b"- just\n- a list", "not a Dify export"),
        (b"app: {mode: workflow}", "neither `workflow` nor `model_config`"),
        (b"app: {mode: pipeline}", "app.mode"),
        (b"app: {mode: workflow}\nworkflow: {graph: {nodes: []}}", "no start node"),
        (TEXT.encode("gb18030"), "Save it as UTF-8"),
        (BOMB.encode(), "aliases"),
        (b"a: &a [*a]", "aliases"),
        (b"[" * 5000, "nest"),
        (b"[" * 200 + b"]" * 200, "nested deeper"),
        (b"a: !!python/object:os.system x", "not valid YAML"),
    ],
    ids=range(12),
)
def test_what_is_no_export_gets_one_message_that_names_the_file(tmp_path, data, cause):
    (tmp_path / "bad.yml").write_bytes(data)
    with pytest.raises(ExportError, match=r"bad\.yml: ") as raised:
        App.load(tmp_path / "bad.yml")
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "text", ["kind: rag_pipeline\nrag_pipeline: {}", "kind: snippet", "app: {mode: agent}"]
)
def test_another_kind_of_export_is_unsupported_rather_than_invalid(tmp_path, text):
    (tmp_path / "other.yml").write_text(text)
    assert check(tmp_path / "other.yml", None, SharedServices(None, Overrides())).status == "unsupported"


def test_check_names_an_input_that_dify_would_fetch(tmp_path):
    path = write(tmp_path, export({"say": answer("x")}, inputs=[field("weather", "external_data_tool")]))
    (problem,) = check(path, None, SharedServices(None, Overrides())).problems
    assert "`weather` from an API extension" in problem.message


def test_a_cycle_is_named(tmp_path):
    with pytest.raises(ExportError, match=r"cycle: . -> . -> ."):
        load(tmp_path, {"a": template(""), "b": template("")}, [("start", "a"), ("a", "b"), ("b", "a")])


async def test_the_oddities_of_real_exports(tmp_path):
    big = 9007199254740993
    nodes = {
        str(big): template("{{ q }}{{ gone }}", q="start.x", gone="deleted.text"),
        "old": {"type": "variable-assigner", "variables": [[], [big, "output"]], "advanced_settings": None},
        "answer": answer("{{#old.output#}} {{#start.sys.query#}}"),
        "unreached": {"type": "datasource"},
    }
    nodes[str(big)]["variables"][0]["value_selector"] = ["start", "sys.query"]
    data = export(nodes, [("start", big), (big, "old"), ("old", "answer"), ("answer", "no such node")])
    data["workflow"]["graph"]["nodes"].append({"id": "note", "type": "custom-note", "data": {"type": ""}})
    del data["kind"], data["version"], data["workflow"]["features"]
    assert (await once(App.load(write(tmp_path, data)), "hi")).answer == "hiNone hi"


async def test_a_node_that_cannot_run_is_named_with_its_field(tmp_path):
    app = load(tmp_path, {"m": llm("s", title="Reply", model=None)})
    with pytest.raises(ExportError, match=r'app\.yml: node "Reply" \(m\): model: it is missing'):
        await once(app, "q")


@pytest.mark.parametrize(
    ("declared", "given", "wanted"),
    [
        (field("x", "number"), " 2.50 ", 2.5),
        (field("x", "number"), "7", 7),
        (field("x", "number", default="3"), "", 3),
        (field("x", "checkbox"), "Off", False),
        (field("x", "json_object"), '{"a": 1}', {"a": 1}),
        (field("x", "json_object", json_schema=" \n"), {"a": 1}, {"a": 1}),
        (field("x"), "a\0b\ud800", "ab\ufffd"),
    ],
)
async def test_inputs_take_their_declared_type(tmp_path, declared, given, wanted):
    app = load(tmp_path, {"end": end(x="start.x")}, mode="workflow", inputs=[declared])
    assert repr((await once(app, inputs={"x": given, "undeclared": 1})).outputs) == repr({"x": wanted})


async def test_every_bad_input_is_named_at_once(tmp_path):
    schema = {"type": "object", "required": ["id"]}
    inputs = [field("a", required=True), field("b", max_length=2), field("c", "select", options=["S"])]
    inputs += [field("d", "number"), field("e", "json_object", json_schema=schema), field("f", "file")]
    app = load(tmp_path, {"end": end()}, mode="workflow", inputs=inputs)
    with pytest.raises(InputError) as raised:
        await once(app, inputs={"b": "long", "c": "M", "d": "nan", "e": {}, "f": "/etc/hostname"})
    assert all(f"`{name}`" in str(raised.value) for name in "abcdef")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("budgett = 3", "budgett: there is no such setting"),
        ("budget = 0", "budget: "),
        ("[context]\ncary = false", "`cary` is not an option"),
        ("[apps.app.nodes.m]\nbudget = 'x'", "nodes.m.budget"),
        ("apps = 3", "must be a table"),
        ('knowledge = "C:\\Users\\docs"', "single quotes"),
    ],
)
def test_an_error_in_the_config_names_its_file_and_key(tmp_path, text, cause):
    (tmp_path / "chatloom.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(SetupError, match=r"chatloom\.toml") as raised:
        App.load(write(tmp_path, GREETING))
    assert cause in str(raised.value)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_export_loads_or_is_refused_clearly(tmp_path, name):
    dice, whole = random.Random(name), json.loads(CASES[name].read_text(encoding="utf-8"))["app"]
    for _ in range(20):
        data = copy.deepcopy(whole)
        holder, key = dice.choice(list(places(data)))
        holder[key] = dice.choice([None, "", "x", -1, 1.5, True, [], [[]], ["start"], {}, {"a": {}}, [{}]])
        try:
            assert App.load(write(tmp_path, data)).name == "app"
        except ExportError as error:
            assert str(error).startswith(str(tmp_path))
