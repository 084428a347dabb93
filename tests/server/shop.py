"""The apps that the server's tests share."""

from tests import apps
from tests.agents.parts import agent_node
from tests.apps import answer, assign, end, field, llm, retrieval, template, variable

DOCUMENTS = {
    "aurora.md": "# Aurora kettle\n\nThe Aurora kettle weighs 1.2 kg and holds 1.7 litres.",
    "borealis.md": "# Borealis toaster\n\nThe Borealis toaster weighs 2.4 kg and has four slots.",
}
FEATURES = {
    "opening_statement": "Welcome, {{name}}.",
    "suggested_questions": ["How heavy is it?"],
    "suggested_questions_after_answer": {"enabled": True},
    "speech_to_text": {"enabled": True},
    "text_to_speech": {"enabled": True, "voice": "nova"},
    "file_upload": {"enabled": True, "allowed_file_types": ["image", "document"], "number_limits": 2},
}
MODERATION = {
    "enabled": True,
    "type": "keywords",
    "config": {
        "keywords": "Forbidden\r\n\r\n 违禁词 ",
        "inputs_config": {"enabled": True, "preset_response": "Ask something else."},
        "outputs_config": {"enabled": True, "preset_response": "Withheld."},
    },
}
SECRET = "s3cret-of-the-shop"
FORM = {
    "type": "human-input",
    "form_content": "Refund? {{#$output.note#}}",
    "inputs": [{"type": "paragraph", "output_variable_name": "note"}],
    "user_actions": [{"id": "yes", "title": "Approve"}],
}
CONFIG = """
budget = 600
knowledge = "./docs"

[network]
routes = {{ "*" = "{origin}" }}

[tools.shop]
python = "orders:get_order"

[tools.till]
python = "orders:get_receipt"

[tools.outer]
workflow = "outer.yml"

[tools.summary]
workflow = "summary.yml"

[server]
body_mb = 1
upload_mb = {{ document = 1, image = 1, audio = 1, video = 2 }}
{server}
"""


def plain(**parts):
    return apps.export({"llm": llm("Be brief.", memory=True), "out": answer("{{#llm.text#}}")}, **parts)


def support():
    nodes = {
        "kb": retrieval(top_k=1),
        "llm": llm("Facts: {{#context#}}", memory=True, context="kb.result", vision={"enabled": True}),
        "note": assign("conversation.asked", "append", "sys.query"),
        "out": answer("{{#llm.text#}}"),
    }
    variables = [
        variable("asked", "array[string]", []),
        variable("plan", "string", "free"),
        variable("cart", "object", {}),
    ]
    return apps.export(nodes, inputs=[field("name", max_length=20)], variables=variables, features=FEATURES)


def orders():
    """Its evidence is a passage, a service's reply that is one person's, and their upload."""
    nodes = {
        "kb": retrieval(top_k=1),
        "lookup": apps.http("http://orders.example/latest", method="post"),
        "read": {"type": "document-extractor", "variable_selector": ["sys", "files"]},
        "llm": llm(
            "{{#context#}} {{#lookup.body#}} {{#read.text#}} {{#conversation.last#}}",
            memory=True,
            context="kb.result",
        ),
        "keep": assign("conversation.last", "over-write", "lookup.body"),
        "out": answer("{{#llm.text#}}"),
    }
    return apps.export(nodes, variables=[variable("last", "string", "")])


def approval(features=None, **form):
    nodes = {
        "wait": answer("Checking. "),
        "ask": FORM | form,
        "yes": answer("Refunded: {{#ask.note#}}"),
        "late": answer("Too late."),
    }
    return apps.export(
        nodes,
        [("start", "wait"), ("wait", "ask"), ("ask", "yes", "yes"), ("ask", "late", "__timeout")],
        features=features,
    )


def secretive():
    nodes = {
        "wrap": template("<{{ key }}>", key="env.KEY"),
        "llm": llm("Key: {{#env.KEY#}}", "{{#wrap.output#}}"),
        "out": answer("{{#llm.text#}}"),
    }
    return apps.export(nodes, environment=[variable("KEY", "secret", SECRET)])


def batch():
    nodes = {
        "split": apps.code(
            "def main(text): return {'words': text.split()}", {"words": "array[string]"}, text="start.text"
        ),
        "each": {
            "type": "iteration",
            "iterator_selector": ["split", "words"],
            "output_selector": ["wrap", "output"],
        },
        "first": {"type": "iteration-start", "iteration_id": "each"},
        "wrap": template("<{{ word }}>", word="each.item") | {"iteration_id": "each"},
        "end": end(words="each.output"),
    }
    edges = [("start", "split"), ("split", "each"), ("first", "wrap"), ("each", "end")]
    return apps.export(nodes, edges, mode="workflow", inputs=[field("text")])


def calling(name, reference):
    """A node that gives another export a text."""
    given = {"text": {"type": "mixed", "value": f"{{{{#{reference}#}}}}"}}
    named = dict.fromkeys(("provider_id", "provider_name", "tool_name"), name)
    return {"type": "tool", "provider_type": "workflow", "tool_parameters": given} | named


def old_mode(mode, **settings):
    return {
        "kind": "app",
        "app": {"name": mode, "mode": mode},
        "model_config": {"model": apps.model()} | settings,
    }


def exports():
    summary = {"llm": llm("Summarise.", "{{#start.text#}}"), "end": end(summary="llm.text")}
    tool = {"enabled": True, "provider_id": "shop", "provider_type": "api", "tool_name": "get_order"}
    receipt = tool | {"provider_id": "till", "tool_name": "get_receipt"}
    return {
        "support": support(),
        "twin": support(),
        "orders": orders(),
        "plain": plain(),
        "客服": plain(),
        "faq": plain(),
        "guarded": plain(features={"sensitive_word_avoidance": MODERATION}),
        "speaker": plain(features={"text_to_speech": {"enabled": True, "autoPlay": "enabled"}}),
        "approval": approval(),
        "guarded-approval": approval({"sensitive_word_avoidance": MODERATION}),
        "hasty": approval(timeout=0.3 / 3600),
        "echo": apps.export({"out": answer("{{#sys.query#}} {{#sys.files#}}")}, features=FEATURES),
        "summary": apps.export(summary, mode="workflow", inputs=[field("text", "paragraph", required=True)]),
        "secretive": secretive(),
        "batch": batch(),
        "caller": apps.export({"call": calling("outer", "sys.query"), "out": answer("{{#call.text#}}")}),
        "outer": apps.export(
            {"call": calling("summary", "start.text"), "end": end(text="call.text")},
            mode="workflow",
            inputs=[field("text")],
        ),
        "reader": apps.export(
            {
                "read": {"type": "document-extractor", "variable_selector": ["start", "doc"]},
                "end": end(text="read.text", doc="start.doc"),
            },
            mode="workflow",
            inputs=[field("doc", "file", required=True)],
        ),
        "chatbot": old_mode("chat", pre_prompt="Be brief."),
        "writer": old_mode(
            "completion",
            pre_prompt="Write about {{topic}}.",
            user_input_form=[{"text-input": field("topic")}],
        ),
        "agent": old_mode("agent-chat", agent_mode={"enabled": True, "tools": [tool]}),
        "cashier": old_mode("agent-chat", agent_mode={"enabled": True, "tools": [receipt]}),
        "agent-node": apps.export({"agent": agent_node("get_order"), "out": answer("{{#agent.text#}}")}),
        "fetcher": apps.export(
            {"get": apps.http("{{#start.f.url#}}"), "out": answer("{{#get.body#}}")},
            inputs=[field("f", "file")],
        ),
        "broken": {"app": {"mode": "workflow"}},
    }


def write_shop(folder, model, server=""):
    """Every request that an app makes goes to the mock."""
    (folder / "docs").mkdir()
    for name, text in DOCUMENTS.items():
        (folder / "docs" / name).write_text(text)
    (folder / "orders.py").write_text(
        'def get_order(number: str):\n    """Look up."""\n    return {"carrier": "Heron"}\n'
        'def get_receipt():\n    """Print."""\n    return b"Paid."\n'
    )
    (folder / "chatloom.toml").write_text(CONFIG.format(origin=model.origin, server=server))
    for name, data in exports().items():
        apps.write(folder, data, name)
    return folder


def prompt_sent(model):
    sent = next(request for request in reversed(model.requests) if request.path.endswith("completions"))
    return "\n".join(str(message["content"]) for message in sent.json["messages"])
