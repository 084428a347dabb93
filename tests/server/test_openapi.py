"""The OpenAPI document describes what a real server sends."""

import json
import re
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch
from urllib.parse import urlsplit

import pytest
import requests
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from chatloom.testing import ToolCall
from tests.release import observed
from tests.server.serving import eventually, ok


class Contract:
    """Checks responses against the document. A key that the document omits is an error too."""

    def __init__(self, document):
        self.document = json.loads(json.dumps(document), object_hook=_closed)
        self.operations, self.events = set(), set()
        self._validator = cache(
            lambda schema: Draft202012Validator(
                json.loads(schema) | {"components": self.document["components"]}
            )
        )

    def check(self, response):
        method, path = response.request.method.lower(), urlsplit(response.url).path
        template = next(
            template
            for template, methods in self.document["paths"].items()
            if method in methods and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)
        )
        responses = self.document["paths"][template][method]["responses"]
        content = responses[str(response.status_code) if response.ok else "default"].get("content", {})
        media_type = response.headers.get("Content-Type", "").partition(";")[0]
        if response.ok:
            self.operations.add((method, template))
        if not content:
            assert not response.content, template
        elif "*/*" not in content:
            schema = content[media_type]["schema"]
            if media_type == "application/json":
                self._validate(template, schema, response.json())
            elif media_type == "text/event-stream":
                self._check_events(template, schema["properties"]["data"], response.text)

    def _check_events(self, template, schema, stream):
        options = schema.get("anyOf", [schema])
        payloads = {"anyOf": [option["contentSchema"] for option in options if "contentSchema" in option]}
        for data in re.findall(r"^data: (.*)$", stream, re.MULTILINE):
            if not any(option.get("const") == data for option in options):
                self._validate(template, payloads, event := json.loads(data))
                self.events.add(event.get("event"))

    def _validate(self, template, schema, value):
        error = best_match(self._validator(json.dumps(schema)).iter_errors(value))
        assert error is None, f"{template}, at {error.json_path}: {error.message}"


def _closed(schema):
    is_object = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | schema if is_object else schema


@contextmanager
def recording():
    """Collects the responses that `requests` receives."""
    responses, send = [], requests.Session.send

    def sending(*arguments, **options):
        responses.append(response := send(*arguments, **options))
        return response

    with patch.object(requests.Session, "send", sending):
        yield responses


@pytest.fixture
def contract(client):
    return Contract(ok(client("support").raw("GET", "/../openapi.json")))


@pytest.mark.parametrize("_shop", ["sqlite"], indirect=True)
def test_every_operation_and_every_event_is_as_documented(contract, client, model):
    with recording() as responses, patch.object(observed._Tour, "command"):
        observed.observed()
        # The events that the tour of every route does not cause:
        model.replies = [ToolCall("c1", "get_order", '{"number": "7"}'), "With Heron."]
        client("agent-node").request("POST", "/chat-messages", query="Order 7?", response_mode="streaming")
        model.replies = [ToolCall("c1", "get_receipt", "{}"), "Here it is."]
        client("cashier").request("POST", "/chat-messages", query="My receipt?", response_mode="streaming")
        hasty = client("hasty")
        run_id = hasty.chat("Refund me")["id"]
        eventually(lambda: hasty.get(f"/workflows/run/{run_id}")["status"] == "succeeded")
        hasty.request("GET", f"/workflow/{run_id}/events")
    for response in responses:
        contract.check(response)
    paths, schemas = contract.document["paths"], contract.document["components"]["schemas"]
    assert contract.operations == {(method, path) for path in paths for method in paths[path]}
    assert contract.events - {None} == set(schemas["RunEvent"]["discriminator"]["mapping"])
    assert {response.status_code for response in responses} >= {200, 201, 204, 400}


@pytest.mark.parametrize("_shop", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("MessageMetadataShape", lambda shape: shape["properties"].pop("usage"), "'usage' was unexpected"),
        ("AnswerShape", lambda shape: shape["required"].append("mood"), "'mood' is a required"),
    ],
)
def test_a_reply_that_differs_from_the_document_is_noticed(contract, client, name, spoil, complaint):
    spoil(contract.document["components"]["schemas"][name])
    with pytest.raises(AssertionError, match=complaint):
        contract.check(client("plain").request("POST", "/chat-messages", query="Hi"))
