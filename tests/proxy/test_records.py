"""What the proxy stores, who may read it, and when it is deleted."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import requests

from tests.proxy.shop import COMPARE, FILLER, KETTLE, KEY, TOASTER, Customer, system, text_of, user
from tests.server.serving import eventually


def shop_around(proxy):
    customer = Customer(proxy)
    customer.ask("What does the Aurora kettle weigh?", KETTLE, FILLER, reply="The Aurora weighs 1.2 kg.")
    customer.ask("And the Borealis toaster?", TOASTER, FILLER, reply="The Borealis weighs 2.4 kg.")
    customer.ask(COMPARE, FILLER, reply="The kettle.")
    return customer


def on_disk(proxy):
    path = Path(proxy.database)
    return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def logs(proxy):
    return json.loads(proxy.cli("logs", "--app", "proxy", "--json").stdout)


def admin_key(proxy):
    return proxy.cli("keys", "create", "--admin").stdout.strip()


def test_a_call_is_in_logs_explain_and_metrics(proxy):
    customer = shop_around(proxy)
    last = logs(proxy)[-1]
    assert (last["end_user"], last["turn"], last["answer"]) == (customer.options["user"], 3, "The kettle.")
    (call,) = json.loads(proxy.cli("explain", "--json").stdout)["calls"]
    assert [message["text"] for message in call["messages"]] == [m["content"] for m in customer.sent]
    assert call["tokens"] == int(customer.response.headers["X-Chatloom-Tokens"]) and call["bill"]["price"]
    assert "carried" in proxy.cli("explain").stdout
    (again,) = json.loads(proxy.cli("explain", "--app", "proxy", "--budget", 200, "--json").stdout)["calls"]
    assert again["tokens"] <= 200 < call["tokens"]
    assert proxy.request("GET", "/metrics").status_code == 401
    assert (
        'chatloom_runs_total{app="proxy",status="succeeded"}'
        in proxy.request("GET", "/metrics", admin_key(proxy)).text
    )


def test_the_key_is_neither_stored_nor_logged(proxy):
    customer = Customer(proxy)
    customer.ask(f"Is {KEY} my key?", f"The key is {KEY}.", reply=f"Yes, {KEY}.")
    explained = proxy.cli("explain", "--json").stdout
    assert "my key?" in explained and KEY not in explained + proxy.log and "my key?" not in proxy.log
    assert KEY.rpartition("-")[2].encode() not in on_disk(proxy) and "Chats are stored" in proxy.greeting


def test_the_inspector_needs_its_login_and_can_try_another_budget(proxy):
    run = shop_around(proxy).response.headers["X-Chatloom-Run"]
    with requests.Session() as page:
        page.trust_env, page.headers["X-Chatloom-Page"] = False, "1"
        address = f"{proxy.url}/inspector/runs/{run}"
        assert page.get(address).status_code == page.get(f"{address}/nodes/1/what-if").status_code == 401
        page.post(f"{proxy.url}/inspector/session", json={"password": "open sesame"})
        (sent,) = page.get(address).json()["trace"]["nodes"][0]["calls"]
        small, same, none = (
            page.get(f"{address}/nodes/1/what-if?budget={b}").json() for b in (200, "auto", "")
        )
    assert small["tokens"] <= 200 and "1.2 kg" in json.dumps(small["messages"])
    assert [m["text"] for m in same["messages"]] == [m["text"] for m in sent["messages"]]
    assert none["tokens"] == sent["faithful_tokens"]


def test_watching_changes_nothing_and_records_what_would_have_been_sent(start):
    proxy = start("--watch", "--budget", 200)
    customer = shop_around(proxy)
    assert customer.sent == [system(FILLER), *customer.history[:-1]]
    assert customer.response.headers["X-Chatloom"] == "watched"
    (call,) = json.loads(proxy.cli("explain", "--json").stdout)["calls"]
    assert call["mode"] == "faithful" and call["bill"]["saved_price"] == 0
    assert call["watched"]["tokens"] <= 200 and "1.2 kg" in json.dumps(call["watched"]["messages"])
    assert "would have sent this" in proxy.cli("explain").stdout


def test_a_day_of_watching_can_be_evaluated(start):
    proxy = start("--watch")
    shop_around(proxy)
    proxy.request("POST", "/v1/chat/completions", json={"messages": []})
    none, tiny, auto = json.loads(proxy.cli("evaluate", "proxy", "--budgets", "50,auto", "--json").stdout)
    assert [row["turns"] for row in (none, tiny, auto)] == [4, 4, 4]
    assert none["kept"] == auto["kept"] == 100 > tiny["kept"] and auto["bill"] < none["bill"]
    assert (
        "would have sent" in (shown := proxy.cli("explain", logs(proxy)[2]["run_id"]).stdout)
        and "carried" in shown
    )


def test_without_storing_evidence_is_still_carried(start):
    proxy = start("--no-store")
    assert "1.2 kg" in text_of(shop_around(proxy).sent) and "not stored" in proxy.greeting
    assert logs(proxy) == [] and b"Aurora" not in on_disk(proxy)


def test_an_erased_user_leaves_nothing_to_read_or_to_carry(start, database_location):
    proxy = start(database=database_location)
    customer = shop_around(proxy)
    assert proxy.cli("erase", customer.options["user"]).returncode == 0
    assert logs(proxy) == [] and ("://" in database_location or b"Aurora" not in on_disk(proxy))
    assert "boils" not in customer.ask(COMPARE)


def test_old_calls_are_deleted(start):
    proxy = start(config=f"[server]\nretention_days = {3 / 86_400}")
    assert proxy.complete([user("Hello")]).ok and '"message": "run"' in proxy.log
    eventually(lambda: logs(proxy) == [])


def test_a_broken_database_stops_no_request(start):
    proxy = start()
    with closing(sqlite3.connect(proxy.database)) as connection:
        connection.execute("DROP TABLE proxied_calls")
    customer = shop_around(proxy)
    assert "database" in customer.response.headers["X-Chatloom-Not-Carried"] and "not stored" in proxy.log


@pytest.mark.parametrize("options", [(), ("--watch",)])
def test_storage_grows_with_what_was_said(start, options):
    proxy = start(*options)
    customer = Customer(proxy)
    for number in range(20):
        words = " ".join(str(hash((number, word))) for word in range(40))
        customer.ask(
            f"What of lot {number}?", f"# Lot {number}\n\nIt is stored in bay {number}.", reply=words
        )
    with closing(sqlite3.connect(proxy.database)) as connection:
        sizes = [
            n
            for (n,) in connection.execute(
                "SELECT length(body) FROM traces JOIN runs ON id = run_id ORDER BY turn"
            )
        ]
    assert sizes[-1] - sizes[1] < 18 * len(words) / 8


def test_a_judge_compares_answers_to_proxied_requests(start):
    proxy = start("--watch")
    shop_around(proxy)
    assert "--model" in proxy.cli("evaluate", "proxy", "--judge", "openai:judge").stderr
    proxy.env |= {"OPENAI_BASE_URL": proxy.model.url, "OPENAI_API_KEY": "sk-for-the-mock"}
    proxy.model.replies, proxy.model.requests = ["The same."], []
    ran = proxy.cli(
        "evaluate", "proxy", "--budgets", 200, "--judge", "openai:judge", "--model", "openai:again"
    )
    assert ran.returncode == 0 and "on 3 of 3 turns" in ran.stdout
    assert [sent.json["model"] for sent in proxy.model.requests] == ["again"] * 9
