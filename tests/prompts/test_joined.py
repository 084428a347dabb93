"""Passages that code has joined are still passages, and digits count as the model counts them."""

import re

import pytest

from chatloom.context.tokens import count_tokens
from chatloom.testing import ModelInfo, ScriptedModel
from tests.apps import answer, code, llm, load, retrieval
from tests.chat import chatting, documents

PAGES = {
    "oak": "# Oak desk\n\nThe oak desk weighs 40 kg.",
    "pine": "# Pine desk\n\nThe pine desk weighs 22 kg.",
    "lamp": "# Lamp\n\nThe lamp clips to any desk.",
}
SAY = {"say": answer("{{#m.text#}}")}


def joining(folder, each, separator="\n\n"):
    source = (
        f"def main(found):\n    return {{'text': {separator!r}.join({each} for n, p in enumerate(found, 1))}}"
    )
    nodes = {
        "find": retrieval(top_k=3),
        "join": code(source, {"text": "string"}, found="find.result"),
        "m": llm("{{#context#}}", memory=True, context="join.text"),
    }
    return load(folder, nodes | SAY, config={"knowledge": str(documents(folder, **PAGES))})


@pytest.mark.parametrize("budget", [600, "auto"])
@pytest.mark.parametrize(
    ("each", "separator"),
    [
        ("p['content']", "\n"),
        ("f\"[{n}] {p['title']}\\n{p['content']}\"", "\n\n"),
        ("f\"资料{n}：{p['content']}\"", "\n---\n"),
    ],
)
async def test_joined_passages_are_sent_once_and_cited(tmp_path, each, separator, budget):
    async with chatting(joining(tmp_path, each, separator), budget=budget) as chat:
        for query in ("oak desk", "pine desk", "Which desk is lighter?"):
            result = await chat.ask(query)
    assert (chat.prompt.count("weighs 40 kg"), chat.prompt.count("weighs 22 kg")) == (1, 1)
    assert {"oak.md", "pine.md"} <= {cited["document_name"] for cited in result.citations}


async def test_what_code_wrote_beside_a_passage_stays_with_it(tmp_path):
    each = "p['content'] + (' SOLD OUT' if 'oak' in p['title'] else '')"
    async with chatting(joining(tmp_path, each), budget=600) as chat:
        await chat.ask("oak desk")
    assert re.search(r"weighs 40 kg\.\s+SOLD OUT", chat.prompt)


async def test_a_request_full_of_digits_fits_a_model_that_counts_each(tmp_path):
    model = ScriptedModel(lambda _: " ".join(str(202612200001 + n * 977) for n in range(30)))
    model.info = ModelInfo("test", "qwen", 2000, token_ratio=1.15)
    async with chatting(load(tmp_path, {"m": llm("Help.", memory=True)} | SAY), model) as chat:
        for _ in range(12):
            await chat.ask("More orders?")
    digits = len(re.findall(r"\d", chat.prompt))
    assert 1000 < digits + count_tokens(re.sub(r"\d", "", chat.prompt)) < 2000
