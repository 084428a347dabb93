"""Apps that between them draw every kind of reply and event from a server."""

import json

from chatloom.testing import ToolCall
from tests.apps import answer, assign, end, export, field, llm, model, retrieval, variable, write
from tests.models.mock import Refusal

DOCUMENTS = {
    "alder": "# Alder kettle\n\nThe Alder kettle holds 1.2 l. It weighs 900 g.",
    "birch": "# Birch kettle\n\nThe Birch kettle holds 1.7 l. It weighs 1,400 g.",
}
CONFIG = """
budget = 600
knowledge = "kettles"

[context]
deny_fields = ["phone"]

[tools.shop]
python = "kettle_orders:get_order"
"""
ORDERS = '''def get_order(number: str):
    """Look up an order."""
    return {"number": number, "carrier": "Heron", "phone": "000-5550100"}
'''
FEATURES = {
    "opening_statement": "Welcome.",
    "suggested_questions": ["How heavy is it?"],
    "suggested_questions_after_answer": {"enabled": True},
    "speech_to_text": {"enabled": True},
    "text_to_speech": {"enabled": True, "voice": "nova", "autoPlay": "enabled"},
    "file_upload": {"enabled": True, "allowed_file_types": ["image", "document"], "number_limits": 2},
    "sensitive_word_avoidance": {
        "enabled": True,
        "type": "keywords",
        "config": {"keywords": "forbidden", "outputs_config": {"enabled": True, "preset_response": "No."}},
    },
}
_ORDER = {"provider_id": "shop", "provider_name": "shop", "provider_type": "api", "tool_name": "get_order"}
_LOOKUP = {"type": "tool", "tool_parameters": {"number": {"type": "mixed", "value": "7"}}} | _ORDER
_FORM = {
    "type": "human-input",
    "form_content": "Refund? {{#$output.note#}}",
    "inputs": [{"type": "paragraph", "output_variable_name": "note"}],
    "user_actions": [{"id": "yes", "title": "Approve"}],
    "timeout": 36_500,
    "timeout_unit": "day",
}


def reply(request):
    """The script of the model."""
    if not request.path.endswith("completions"):
        return ""
    last = request.json["messages"][-1]
    if request.json.get("tools") and last["role"] == "user":
        return ToolCall("call_1", "get_order", '{"number": "7"}')
    cues = {"Fail": Refusal(400), "Swear": "That is forbidden.", "Think": "<think>Hm.</think>Noted."}
    return cues.get(str(last["content"]), json.dumps(["Noted?"]) if "JSON" in str(last) else "Noted.")


def support(**parts):
    nodes = {
        "find": retrieval(top_k=1),
        "order": _LOOKUP,
        "m": llm(
            "{{#context#}}\n{{#order.text#}}",
            memory=True,
            context="find.result",
            reasoning_format="separated",
            retry_config={"retry_enabled": True, "max_retries": 1, "retry_interval": 0},
        ),
        "note": assign("conversation.last", "over-write", "sys.query"),
        "say": answer("{{#m.text#}}"),
    }
    return export(nodes, variables=[variable("last", "string", "")], **parts)


def refunds():
    """What was retrieved before the pause is used after it."""
    nodes = {"find": retrieval(top_k=1), "order": _LOOKUP, "ask": _FORM}
    nodes["m"] = llm("{{#context#}}\n{{#order.text#}}\n{{#ask.note#}}", memory=True, context="find.result")
    nodes["say"] = answer("{{#m.text#}}")
    edges = [("start", "find"), ("find", "order"), ("order", "ask"), ("ask", "m", "yes"), ("m", "say")]
    return export(nodes, edges)


def _batch():
    nodes = {
        "each": {
            "type": "iteration",
            "iterator_selector": ["start", "docs"],
            "output_selector": ["m", "text"],
        },
        "first": {"type": "iteration-start", "iteration_id": "each"},
        "m": llm("Be brief.", "{{#each.item.name#}}", iteration_id="each"),
        "again": {"type": "loop", "loop_count": 1},
        "top": {"type": "loop-start", "loop_id": "again"},
        "n": llm("Be brief.", "Hello", loop_id="again"),
        "last": llm("Be brief.", "Hello"),
        "end": end(text="last.text", docs="start.docs"),
    }
    edges = [("start", "each"), ("first", "m"), ("each", "again"), ("top", "n"), ("again", "last")]
    return export(nodes, [*edges, ("last", "end")], mode="workflow", inputs=[field("docs", "file-list")])


def _old_mode(mode, **settings):
    return {"kind": "app", "app": {"name": mode, "mode": mode}, "model_config": {"model": model()} | settings}


def every_app():
    return {
        "support": support(inputs=[field("name", max_length=20)], features=FEATURES),
        "refunds": refunds(),
        "batch": _batch(),
        "writer": _old_mode("completion", pre_prompt="Write."),
        "agent": _old_mode("agent-chat", agent_mode={"enabled": True, "tools": [_ORDER | {"enabled": True}]}),
    }


def write_shop(folder, apps):
    (folder / "chatloom.toml").write_text(CONFIG)
    (folder / "kettle_orders.py").write_text(ORDERS)
    for name, app in apps.items():
        write(folder, app, name)


def add_knowledge(server):
    datasets = server.client("dataset")
    base = datasets.post("/datasets", name="kettles")["id"]
    for name, text in DOCUMENTS.items():
        datasets.post(f"/datasets/{base}/document/create-by-text", name=name, text=text)
