"""The apps that the pages are tried on, and a model that answers them."""

import shutil
from importlib.resources import files

from chatloom.context.tokens import count_tokens
from tests.apps import answer, assign, end, export, field, http, llm, model, template, variable, when, write
from tests.models.mock import Raw, Refusal, Stall, delta, sse

SECRET = "sk-kept-in-a-node"
MARKUP = '<script>window.ran = true</script><img src="x" onerror="window.ran = true">'
A, B, COMPARE = (
    "How many people does the Badger sleep?",
    "Is the Heron waterproof?",
    "Compare the two: how heavy is each?",
)
CHINESE = ("棕熊能睡几个人？", "苍鹭防水吗？", "比较一下这两款，各有多重？")
REPLIES = {
    A: "The **Badger** sleeps four people [1].",
    B: "Yes. The Heron has taped seams and a flysheet rated to 3,000 mm.",
    COMPARE: "The Heron is the lighter: **1.9 kg**, against **5.4 kg** for the Badger [1].",
    CHINESE[0]: "**棕熊**可以睡四个人 [1]。",
    CHINESE[1]: "防水。苍鹭的接缝全部压胶，外帐防水指数为 3000 毫米。",
    CHINESE[2]: "苍鹭更轻，重 **1.9 公斤**；棕熊重 **5.4 公斤** [1]。",
    "Nothing": " ",
    "Stall": Stall("The first words"),
    "Fail": Refusal(400, "The model is out of order."),
}


def reply(received):
    """A known question gets its answer, and anything else is echoed. Usage is counted as a provider would."""
    messages = received.json["messages"]
    asked = messages[-1]["content"]
    text = REPLIES.get(asked, asked)
    if not isinstance(text, str):
        return text
    read = sum(count_tokens(message["content"]) + 3 for message in messages)
    usage = {"prompt_tokens": read, "completion_tokens": count_tokens(text)}
    return Raw(sse(delta(content=text), delta("stop"), {"choices": [], "usage": usage}, "[DONE]"))


def write_apps(folder):
    for language, name in (("en", "support"), ("zh", "客服")):
        shutil.copytree(files("chatloom") / "demo" / language, folder / language)
        (folder / language / "support.yml").rename(folder / language / f"{name}.yml")
        # A small budget, so that something is left out. test_bill.py has the views of `auto`.
        (folder / language / "chatloom.toml").write_text('knowledge = "catalogue"\nbudget = 250\n')
    for build in (echo, brief, extract, refund, batch, reader, greeter):
        name, data = build.__name__, build()
        write(folder, data | {"app": data["app"] | {"name": name.title()}}, name)
    return folder


def echo():
    nodes = {
        "remember": assign("conversation.last", "over-write", "sys.query"),
        "model": llm("Speak {{#start.tone#}}. {{#env.key#}}", memory=True),
        "say": answer("{{#model.text#}}"),
    }
    return export(
        nodes,
        inputs=[field("tone", "select", options=["plainly", "warmly"], default="plainly")],
        variables=[variable("last", "string", "nothing yet"), variable("plan", "string", "basic")],
        environment=[variable("key", "secret", SECRET)],
    )


def brief():
    node = llm("Be brief.", memory={"window": {"enabled": True, "size": 3}})
    return export({"model": node, "say": answer("{{#model.text#}}")})


def extract():
    city = {"name": "city", "type": "string", "description": "Where to", "required": True}
    node = {"type": "parameter-extractor", "model": model(), "query": ["sys", "query"], "parameters": [city]}
    return export({"find": node | {"reasoning_mode": "function_call"}, "say": answer("{{#find.city#}}")})


def refund():
    ask = {
        "type": "human-input",
        "title": "Approve the refund",
        "form_content": "The customer wrote: **{{#sys.query#}}**\n\n{{#$output.note#}}",
        "inputs": [{"output_variable_name": "note"}],
        "user_actions": [
            {"id": "approve", "title": "Approve", "button_style": "primary"},
            {"id": "refuse", "title": "Refuse"},
        ],
    }
    nodes = {
        "wait": answer("One moment. "),
        "ask": ask,
        "yes": answer("Approved: {{#ask.note#}}"),
        "no": answer("Refused."),
    }
    return export(
        nodes, [("start", "wait"), ("wait", "ask"), ("ask", "yes", "approve"), ("ask", "no", "refuse")]
    )


def batch():
    """A workflow with a branch that is never taken, and an iteration."""
    split = template("{{ text }}", text="start.text")
    each = {
        "type": "iteration",
        "iterator_selector": ["env", "languages"],
        "output_selector": ["translate", "text"],
        "start_node_id": "first",
    }
    nodes = {
        "check": when("start.text", "not empty"),
        "tidy": split,
        "report": http("http://127.0.0.1:9/", headers=f"Authorization: {SECRET}"),
        "each": each,
        "first": {"type": "iteration-start", "iteration_id": "each"},
        "translate": llm("Translate into {{#each.item#}}.", "{{#tidy.output#}}", iteration_id="each"),
        "done": end(translations="each.output", original="tidy.output"),
    }
    edges = [
        ("start", "check"),
        ("check", "tidy", "true"),
        ("check", "report", "false"),
        ("tidy", "each"),
        ("first", "translate"),
        ("each", "done"),
    ]
    languages = variable("languages", "array[string]", ["French", "German"])
    inputs = [field("text", "paragraph", required=True)]
    return export(nodes, edges, mode="workflow", inputs=inputs, environment=[languages])


def reader():
    nodes = {
        "read": {"type": "document-extractor", "variable_selector": ["sys", "files"]},
        "say": answer("{{#read.text#}}"),
    }
    return export(nodes, features={"file_upload": {"enabled": True, "allowed_file_types": ["document"]}})


def greeter():
    features = {
        "opening_statement": "Hello {{name}}, you have {{orders}} orders. {{unknown}}",
        "suggested_questions": ["Show the orders of {{name}}"],
        "file_upload": {"enabled": True, "allowed_file_types": ["document"], "number_limits": 2},
    }
    inputs = [field("name"), field("orders", "number", default=0), field("receipt", "file")]
    return export(
        {"say": answer("{{#sys.query#}} {{#sys.files#}} {{#start.receipt#}}")},
        inputs=inputs,
        features=features,
    )
