from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.public.shop import Visitor, token, write_shop
from tests.server.serving import eventually, frames, refusal


def key_for(server, app, user="ann"):
    return server.client(server.cli("keys", "create", app).stdout.strip(), user)


def test_a_public_app_has_limits_by_default_and_a_private_one_has_none(server):
    ann = Visitor(server, "quote")
    statuses = [ann.send(inputs={"item": "Peg"}).status_code for _ in range(21)]
    assert statuses == [200] * 20 + [429]
    assert ann.request("GET", "about").ok
    assert refusal(Visitor(server).send("x" * 4001)) == (413, "message_too_long")
    assert key_for(server, "private").chat("x" * 4001)["answer"]


def test_requests_are_counted_across_replicas_for_each_visitor_address_key_and_app(serve, tmp_path):
    limits = {"visitor": 3, "address": 5, "key": 2, "app": 12}
    write_shop(tmp_path, "\n".join(f"quotas.{who}.requests_per_minute = {n}" for who, n in limits.items()))
    servers = serve(), serve()

    def ask(turn, customer, address):
        visitor = Visitor(servers[turn % 2], "quote", token(customer, "quote"), address)
        return visitor.send(inputs={"item": "Peg"})

    def admitted(customers, addresses):
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(ask, range(99), customers, addresses))
        for refused in (answer for answer in answers if not answer.ok):
            assert refusal(refused) == (429, "too_many_requests")
            assert 1 < int(refused.headers["Retry-After"]) <= 60
        return sum(answer.ok for answer in answers)

    assert admitted(["ann"] * 8, [f"192.0.2.{n}" for n in range(8)]) == 3
    # A client may write its own header, but the proxy adds the address that it saw. One /64 is one address.
    assert admitted("abcdefgh", [f"192.0.2.{n}, 2001:db8::{n}" for n in range(8)]) == 5
    key = key_for(servers[0], "quote").key
    by_key = [s.client(key).request("POST", "/workflows/run", inputs={"item": "Peg"}) for s in servers * 2]
    assert [answer.status_code for answer in by_key] == [200, 200, 429, 429]
    assert "[quotas.key]" in by_key[-1].text
    assert admitted("ijklmn", [f"198.51.100.{n}" for n in range(6)]) == 12 - 3 - 5 - 2


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
def test_a_forwarded_address_is_believed_only_from_a_trusted_proxy(serve, tmp_path):
    write_shop(tmp_path, 'quotas.address.requests_per_minute = 2\nserver.trusted_proxies = ["192.0.2.0/24"]')
    server = serve()
    assert [Visitor(server, address=f"198.51.100.{n}").send("Hi").ok for n in range(3)] == [True, True, False]
    assert server.log.count("`trusted_proxies`") == 1


def test_a_spent_day_stops_the_model_but_not_a_person(serve, tmp_path):
    write_shop(tmp_path, "quotas.visitor.tokens_per_day = 20\nquotas.key.cost_per_day = 1e-9\n[handoff]")
    server, other = serve(), serve()
    ann = Visitor(server, token=token("ann"))
    conversation = ann.say("Hello")["conversation_id"]
    ann.server = other
    refused = eventually(lambda: [r for r in [ann.send("Again")] if not r.ok])[0]
    assert refusal(refused) == (429, "daily_limit_reached") and int(refused.headers["Retry-After"]) <= 86_400
    assert Visitor(server).say("Hello")["answer"] == "Hello"
    assert ann.request("POST", "handoff", conversation_id=conversation).ok
    assert ann.say("Anyone there?", conversation)["handoff"] == {"kind": "message"}

    client = key_for(server, "help")
    client.chat("Hello")
    eventually(lambda: "`cost_per_day`" in client.request("POST", "/chat-messages", query="Again").text)

    bo = Visitor(server)
    stalled = bo.request("POST", "runs", stream=True, query="Stall")
    next(stream := frames(stalled))
    bo.request("POST", f"runs/{stalled.headers['X-Chatloom-Run']}/stop")
    list(stream)
    eventually(lambda: bo.send("A lawyer").status_code == 429)  # which costs nothing itself
