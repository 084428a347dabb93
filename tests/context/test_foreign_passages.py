"""Other libraries' passages are known by their shape. tests/proxy/clients has the real classes."""

from datetime import date
from types import SimpleNamespace

import pytest

from chatloom.context import Memory, compile_prompt

TEXT, ABOUT = "The Aurora kettle weighs 1.2 kg.", {"title": "Aurora", "added": date(2026, 1, 2)}
NODE = SimpleNamespace(node_id="a1", get_content=lambda: TEXT, metadata=ABOUT)


@pytest.mark.parametrize(
    "passage",
    [
        {"id": "a1", "title": "Aurora", "text": TEXT},
        {"title": "Aurora", "content": TEXT, "metadata": {"segment_id": "a1"}},
        SimpleNamespace(id="a1", page_content=TEXT, metadata=ABOUT),
        NODE,
        SimpleNamespace(node=NODE, score=0.5),
    ],
)
def test_a_passage_of_another_shape_is_compiled_and_remembered(passage):
    memory = Memory()
    memory.add_turn(query="Tell me of the Aurora.", answer="A kettle.", passages=[passage])
    saved = Memory.from_json(memory.to_json())
    for arguments in ({"passages": [passage]}, {"memory": saved}):
        (source,) = compile_prompt(query="What does the Aurora weigh?", budget=200, **arguments).sources
        assert (source.passage.id, source.passage.title, source.text) == ("a1", "Aurora", TEXT)


def test_a_passage_with_no_text_is_refused():
    with pytest.raises(TypeError, match="page_content"):
        compile_prompt(query="Why?", budget=200, passages=[{"body": TEXT}])
