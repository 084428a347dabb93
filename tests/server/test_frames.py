import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatloom import App
from chatloom.engine.events import TextDelta
from chatloom.server.dify.run_events import Frames, frame
from chatloom.server.features.settings import Moderation
from chatloom.store.journal.records import RunRecord
from tests import apps
from tests.server.serving import answer_of
from tests.server.shop import MODERATION, plain


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App.load(apps.write(tmp_path_factory.mktemp("frames"), plain()))


def received(app, moderation, chunks, source=("llm", "text")):
    frames = Frames(app, moderation, RunRecord("run", "app", "ann", "conversation", "Hi", {}, [], 0))

    async def texts():
        return [text async for text in frames.of(TextDelta(chunk, source) for chunk in chunks)]

    sent = "".join(asyncio.run(texts()))
    return answer_of(json.loads(line.removeprefix("data: ")) for line in sent.splitlines() if line)


@given(st.lists(st.text()), st.tuples(st.text(), st.text()))
def test_any_text_survives_its_frames_however_lines_are_split(app, chunks, source):
    assert received(app, Moderation(), chunks, source) == "".join(chunks)


@given(st.lists(st.sampled_from(["FOR", "for", "bid", "bidden", "den", "违", "禁词", " "])))
def test_text_passes_up_to_the_piece_that_completes_a_keyword(app, chunks):
    starts = ["".join(chunks[:count]) for count in range(len(chunks) + 1)]
    clean = [text for text in starts if "forbidden" not in text.lower() and "违禁词" not in text]
    assert received(app, Moderation(**MODERATION), chunks) == clean[-1]


_TEXTS = st.text(st.sampled_from('\\"u0a\0\x7f\x85\n\u2028猫😀'))


@given(st.recursive(_TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(_TEXTS, inner)))
def test_a_frame_is_one_line_of_ascii_that_holds_its_value(value):
    sent = frame({"value": value})
    assert sent.isascii() and len(sent.strip().splitlines()) == 1
    assert json.loads(sent.removeprefix("data: ")) == {"value": value}


@pytest.mark.parametrize("text", ['{"a": "\\ud800"}', '{"\\ud800": 1}', '{"a": ' * 300 + "1" + "}" * 300])
def test_a_frame_holds_lone_surrogates_and_deep_nesting(text):
    assert json.loads(frame(json.loads(text)).removeprefix("data: ")) == json.loads(text)
