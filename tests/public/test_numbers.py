import json
import time

import pytest
from sqlalchemy import create_engine, text

from tests.pages.driving import PAGE_HEADER, data
from tests.pages.shop import A
from tests.public.shop import Visitor, write_shop


def test_the_numbers_agree_with_the_runs(serve, tmp_path, database_location, monkeypatch):
    write_shop(tmp_path, "[handoff]")
    monkeypatch.setenv("CHATLOOM_ADMIN_PASSWORD", "sesame")
    server = serve()
    ann, bo = Visitor(server, "tents"), Visitor(server, "tents")
    old = ann.say(A)
    ann.request("PUT", f"runs/{old['id']}/rating", rating="like")
    write_shop(tmp_path, "budget = 900\n[handoff]")
    assert server.cli("reload").returncode == 0
    first = Visitor(server, "tents").say("Zeppelins?")
    conversation = bo.say("zeppelins? ")["conversation_id"]
    disliked = bo.say(A, conversation)
    bo.request("PUT", f"runs/{disliked['id']}/rating", rating="dislike")
    bo.request("POST", "handoff", conversation_id=conversation)
    bo.say("Anyone?", conversation)
    Visitor(server, "help").say("Fail")
    engine = create_engine(
        database_location.replace("postgresql:", "postgresql+psycopg:")
        if "://" in database_location
        else f"sqlite:///{database_location}"
    )
    with engine.begin() as connection:
        connection.execute(
            text("UPDATE runs SET created_at = :at WHERE id = :id"),
            {"at": time.time() - 2 * 86_400, "id": old["id"]},
        )
        connection.execute(text("UPDATE runs SET elapsed = 1"))
        connection.execute(text("UPDATE runs SET elapsed = 9 WHERE id = :id"), {"id": first["id"]})
    engine.dispose()

    cookie = data(server, "session", {"password": "sesame"}).headers["Set-Cookie"].partition(";")[0]
    noon = int(43_200 - time.time() % 86_400)  # so that no day ends during the test

    def numbers(app, days):
        return data(
            server,
            f"apps/{app}/numbers",
            headers=PAGE_HEADER | {"Cookie": cookie},
            days=days,
            utc_offset=noon,
        ).json()

    week = numbers("tents", 7)
    counted = (
        "conversations",
        "answers",
        "likes",
        "dislikes",
        "nothing_found",
        "handoffs",
        "median_seconds",
        "p95_seconds",
    )
    assert [week["total"][name] for name in counted] == [3, 4, 1, 1, 2, 1, 1, 9]
    assert [(day["day"], day["answers"], day["handoffs"]) for day in week["days"]] == [(4, 1, 0), (6, 3, 1)]
    assert [(v["version"] == week["serving"], v["answers"]) for v in week["versions"]] == [
        (True, 3),
        (False, 1),
    ]
    assert [(q["query"], q["times"]) for q in week["nothing_found"]] == [("zeppelins?", 2)]
    assert [q["id"] for q in week["disliked"]] == [disliked["id"]]
    runs = json.loads(server.cli("logs", "--app", "tents", "--json").stdout)
    assert (
        0
        < week["total"]["cost"]["USD"]
        == pytest.approx(sum(float(run["usage"]["total_price"]) for run in runs))
    )
    assert numbers("tents", 1)["total"]["answers"] == 3
    assert numbers("help", 1)["total"]["failures"] == 1 and numbers("quote", 1)["total"] is None
