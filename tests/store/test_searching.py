"""The inspector's search, and the reads behind `evaluate` and trials, on each database."""

from functools import partial

from chatloom.errors import ModelError
from chatloom.evaluation.recordings import stored_recordings
from chatloom.evaluation.trials import read_trials
from chatloom.store.database.connection import Database
from chatloom.store.queries.inspection import InspectorFilter, find_conversations
from tests import apps
from tests.chat import chatting


async def test_turns_are_found_replayable_and_counted_in_their_arm(tmp_path, database_location):
    model = apps.llm("Be kind.", "{{#sys.query#}}", error_strategy="default-value")
    nodes = {"llm": model, "answer": apps.answer("Done.")}
    app = apps.load(tmp_path, nodes, config={"trial": {"name": "all", "share": 1, "budget": 500}})
    async with chatting(app, ["Yes.", ModelError("Quota spent.")], database=database_location) as chat:
        await chat.ask("Hello", user="u17")
        await chat.ask("Viel ÄRGER (100%) 保修", "partial-succeeded", user="u17")
    database = Database(database_location)

    async def matches(search):
        found = await database.read(partial(find_conversations, wanted=InspectorFilter(9, search=search)))
        return [row["match"] and row["match"][1] for row in found]

    expected = {
        "u17 ärger": ["ÄRGER"],
        '"ärger (100%)"': ["ÄRGER (100%)"],
        "保修": ["保修"],
        "QUOTA": ["Quota"],
    }
    expected |= {"u17": [None], "u18 ärger": [], "är.er": [], "h%o": []}
    assert {search: await matches(search) for search in expected} == expected
    (trial,) = await database.read(read_trials)
    assert [(arm["turns"], arm["errors"] and arm["errors"]["count"]) for arm in trial["arms"].values()] == [
        (0, None),
        (2, 1),
    ]
    (recording,) = await stored_recordings(database, app.name)
    assert [turn.run.status async for turn in recording.read(2)] == ["succeeded", "partial-succeeded"]
    await database.close()
