import json
import shlex

import pytest

from tests import apps
from tests.cli.shop import KETTLE, TOASTER, approval, echo, last_prompt, save, talker
from tests.models.mock import BreakOff, Refusal

KEYS = {"run_id", "conversation_id", "status", "answer", "outputs", "error"}


def workflow(folder, nodes, *inputs):
    return save(folder, "flow", nodes, mode="workflow", inputs=inputs)


def test_the_answer_goes_to_stdout_and_its_sources_to_stderr(chatloom, shop, provider):
    provider.replies = ["九百克。"]
    result = chatloom("run", shop, "Aurora kettle?", "--knowledge", "docs")
    assert result.stdout == "九百克。\n"
    assert "Sources: [1] kettle.md" in result.stderr


def test_a_budget_carries_evidence_from_one_command_to_the_next(chatloom, shop, provider):
    for query in ("Aurora kettle?", "Borealis toaster?", "Which of the two is lighter?"):
        result = chatloom("run", shop, query, "-c", "--knowledge", "docs", "--budget", 150)
    assert KETTLE in last_prompt(provider)
    assert TOASTER in last_prompt(provider)
    assert "(carried)" in result.stderr


def test_a_conversation_is_picked_by_id_and_keeps_its_inputs(chatloom, folder):
    inputs = [apps.field("name", required=True), apps.field("cv", "file", required=True)]
    app = echo(folder, "{{#start.name#}} {{#start.cv.name#}} {{#sys.dialogue_count#}}", inputs=inputs)
    (folder / "cv.txt").write_text("…", encoding="utf-8")
    first = json.loads(
        chatloom("run", app, "a", "--input", "name=A=B", "--input", "cv=cv.txt", "--json").stdout
    )
    chatloom("run", app, "a", "--input", "name=Cy", "--input", "cv=cv.txt")
    assert chatloom("run", app, "b", "-c").stdout == "Cy cv.txt 2\n"
    assert chatloom("run", app, "b", "--conversation", first["conversation_id"]).stdout == "A=B cv.txt 2\n"
    assert "no conversation nope" in chatloom("run", app, "b", "--cid", "nope", code=1).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_a_query_can_be_piped(chatloom, folder, encoding):
    piped = "请问这个水壶有多重？\r\n我想带它去旅行。\r\n".encode(encoding)
    assert chatloom("run", echo(folder), stdin=piped).stdout == "请问这个水壶有多重？\n我想带它去旅行。\n"


def test_stdin_is_left_alone_when_there_is_a_query(chatloom, folder):
    assert chatloom("run", echo(folder), "typed", stdin="piped").stdout == "typed\n"
    assert chatloom("run", echo(folder), "-", stdin="piped").stdout == "piped\n"
    assert "give it a query" in chatloom("run", echo(folder), stdin="", code=1).stderr


def test_text_is_neither_markup_nor_control_codes(chatloom, folder):
    text = "[bold]x[/] \x1b]0;title\x07 \x9b2J\rover"
    assert chatloom("run", echo(folder), text).stdout == "[bold]x[/] \\x1b]0;title\\x07 \\x9b2Jover\n"
    for command in (["logs"], ["logs", "-s"], ["logs", "--json"], ["explain"], ["explain", "--json"]):
        assert not {"\x1b", "\x07", "\x9b"} & set(chatloom(*command).stdout)
    assert json.loads(chatloom("run", echo(folder), text, "--json").stdout)["answer"] == text


def test_a_workflows_query_fills_its_text_input_and_its_one_output_streams(chatloom, folder, provider):
    nodes = {"llm": apps.llm("Translate.", "{{#start.text#}}"), "end": apps.end(out="llm.text")}
    app = workflow(folder, nodes, apps.field("tone"), apps.field("text", "paragraph", required=True))
    assert chatloom("run", app, "你好").stdout == "Hello.\n"
    assert last_prompt(provider).endswith("你好")
    provider.replies = [BreakOff("Half an")]
    assert chatloom("run", app, stdin="再见", code=1).stdout == "Half an\n"


def test_several_outputs_are_printed_as_json(chatloom, folder):
    app = workflow(
        folder, {"end": apps.end(a="start.a", n="start.n")}, apps.field("a"), apps.field("n", "number")
    )
    result = chatloom("run", app, "--input", "a=茶", "--input", "n=2", "--input", "typo=1")
    assert json.loads(result.stdout) == {"a": "茶", "n": 2}
    assert "茶" in result.stdout
    assert "no input `typo`" in result.stderr
    assert "by name" in chatloom("run", app, "query", "--input", "a=1", code=1).stderr


def test_files_are_attached_and_listed(chatloom, folder):
    for name in ("a.txt", "b.md"):
        (folder / name).write_text(f"text of {name}", encoding="utf-8")
    read = {"type": "document-extractor", "variable_selector": ["start", "docs"]}
    app = workflow(
        folder, {"read": read, "end": apps.end(texts="read.text")}, apps.field("docs", "file-list")
    )
    printed = chatloom("run", app, "--input", "docs=a.txt", "--input", "docs=b.md").stdout
    assert json.loads(printed) == {"texts": ["text of a.txt", "text of b.md"]}
    assert "[a.txt](" in chatloom("run", echo(folder, "{{#sys.files#}}"), "see", "--file", "a.txt").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.yml", "hi"], "absent.yml: cannot be read"),
        (["talker.yml", "hi"], "OPENAI_API_KEY"),
        (["talker.yml", "hi", "--input", "oops"], "NAME=VALUE"),
        (["talker.yml", "hi", "--file", "absent.png"], "absent.png cannot be read"),
        (["talker.yml", "hi", "--config", "absent.toml"], "absent.toml: cannot be read"),
        (["talker.yml", "hi", "--model", "nonsense"], "names no model"),
        (["talker.yml", "--form", "abc"], "--action"),
    ],
)
def test_a_failure_is_one_json_object_and_one_message(chatloom, folder, arguments, cause):
    talker(folder)
    result = chatloom("run", *arguments, "--json", code=1)
    printed = json.loads(result.stdout)
    assert printed.keys() >= KEYS
    assert printed["status"] == "failed"
    assert cause in printed["error"]
    assert result.stderr == f"Error: {printed['error']}\n"


def test_a_form_is_answered_by_the_printed_command(chatloom, folder):
    paused = chatloom("run", approval(folder), "order 7", "--budget", 500).stderr
    assert "Refund order 7? <note>" in paused
    approve = shlex.split(next(line for line in paused.splitlines() if "--action=yes" in line))[1:]
    assert "--budget=500" in approve
    assert chatloom(*approve[:-1], approve[-1] + "by card").stdout == "Refunded: by card\n"
    assert "already submitted" in chatloom(*approve, code=1).stderr


def test_chat_holds_a_conversation_and_outlives_a_failed_turn(chatloom, folder, provider):
    provider.replies = ["One.", Refusal(400, "Not now."), "Three.", "Four."]
    result = chatloom("chat", talker(folder), stdin="first\n\nsecond\nthird\n/new\nfourth\n/exit\nunread\n")
    assert result.stdout == "One.\nThree.\nFour.\n"
    assert "Not now." in result.stderr
    assert "first" in str(provider.requests[2].json)
    assert last_prompt(provider) == "Be kind.\nfourth"
    chatloom("chat", talker(folder), "-c", stdin="fifth\n")
    assert last_prompt(provider) == "Be kind.\nfourth\nFour.\nfifth"


def test_chat_asks_for_inputs_until_they_fit(chatloom, folder):
    size = apps.field("size", "select", required=True, options=["S", "L"])
    app = echo(folder, "{{#start.size#}}", inputs=[size], features={"opening_statement": "Size {{size}}!"})
    result = chatloom("chat", app, stdin="XL\nL\nhello\n")
    assert result.stdout == "Size L!\nL\n"
    assert "must be one of: S, L" in result.stderr


def test_chat_answers_a_form(chatloom, folder):
    result = chatloom("chat", approval(folder), stdin="order 7\nby card\nmaybe\napprove\norder 8\n\n2\n")
    assert "Refunded: by card\n" in result.stdout
    assert result.stdout.endswith("Refused.\n")


def test_a_form_that_a_chat_leaves_open_can_be_answered_later(chatloom, folder):
    left = chatloom("chat", approval(folder), stdin="order 7\n").stderr
    refuse = shlex.split(next(line for line in left.splitlines() if "--action=no" in line))[1:]
    assert chatloom(*refuse).stdout == "Refused.\n"


def test_chat_refuses_a_wrong_path_at_once_and_keeps_the_next_message(chatloom, folder):
    (folder / "my notes.txt").write_text("…", encoding="utf-8")
    app = echo(folder, "{{#sys.query#}} {{#sys.files#}}")
    result = chatloom("chat", app, stdin="/file nope\n/file 'my notes.txt'\nsee\n")
    assert "no file nope" in result.stderr
    assert result.stdout.startswith("see [my notes.txt](")


def test_a_workflow_has_no_chat_and_no_conversation(chatloom, folder):
    flow = workflow(folder, {"end": {"type": "end"}})
    assert "Use `chatloom run`" in chatloom("chat", flow, code=1).stderr
    assert "has no conversations" in chatloom("run", flow, "-c", code=1).stderr


def test_chat_warns_of_an_unknown_input_and_lists_its_commands(chatloom, folder):
    result = chatloom("chat", echo(folder), "--input", "tone=dry", stdin="/help\nHi\n/quit\nUnread\n")
    assert result.stdout == "Hi\n"
    assert "There is no input `tone`" in result.stderr
    assert result.stderr.count("/new starts again") == 2


def test_piped_input_that_is_too_large_is_refused(chatloom, folder):
    assert "limit of 20 MB" in chatloom("run", echo(folder), stdin=b"a" * 20_000_001, code=1).stderr


def test_a_retry_and_a_handled_failure_are_noted_beside_the_answer(chatloom, folder, provider):
    provider.replies = [Refusal(400, "Out of order")]
    handling = {"error_strategy": "default-value", "retry_config": {"retry_enabled": True, "max_retries": 1}}
    nodes = {"llm": apps.llm("Be kind.") | handling, "answer": apps.answer("Try later.")}
    result = chatloom("run", save(folder, "flaky", nodes), "Hi")
    assert result.stdout == "Try later.\n"
    assert "failed; retry 1" in result.stderr
    assert "failed, and the run went on" in result.stderr
