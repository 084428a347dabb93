"""Sends the webhooks of hand-offs. They are signed as the Standard Webhooks specification describes."""

import asyncio
import hmac
import logging
from base64 import b64decode, b64encode
from time import time

from chatloom.app import App
from chatloom.errors import ChatloomError, NodeError, SetupError
from chatloom.server.state import Server
from chatloom.settings import expand
from chatloom.store.features import webhooks
from chatloom.store.features.webhooks import Webhook
from chatloom.values import dumps

ATTEMPTS = 10
_TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)


async def send_due(server: Server) -> None:
    apps = {name: served.app for name, served in server.apps.ready.items()}
    if await server.database.read(lambda connection: webhooks.any_due(connection, list(apps))):
        for webhook in await server.database.write(lambda c: webhooks.take_due(c, list(apps))):
            server.host.in_background(_attempt(server, apps[webhook.app], webhook))


async def _attempt(server: Server, app: App, webhook: Webhook) -> None:
    try:
        if app.settings.handoff.webhook:
            await _post(server, app, webhook)
    except ChatloomError as error:
        outcome = "will be sent again" if webhook.attempts < ATTEMPTS else "was given up"
        log.warning("A webhook of %s %s: %s", app.name, outcome, error)
        if webhook.attempts < ATTEMPTS:
            return
    try:
        await server.database.write(lambda connection: webhooks.remove(connection, webhook.id))
    except ChatloomError as error:
        log.warning("A webhook of %s may be sent twice: %s", app.name, error)


async def _post(server: Server, app: App, webhook: Webhook) -> None:
    settings, now = app.settings.handoff, str(int(time()))
    body = dumps(webhook.body).encode()
    signature = hmac.digest(_key(expand(settings.secret)), f"{webhook.id}.{now}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": webhook.id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
    outbound, url = server.host.services(app).outbound, expand(settings.webhook)
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            response = await outbound.request("POST", url, headers=headers, body=body, trusted=True)
    except TimeoutError:
        raise NodeError(f"its address did not answer within {_TIMEOUT_SECONDS} s.") from None
    if not 200 <= response.status < 300:
        raise NodeError(f"its address answered with status {response.status}.")


def _key(secret: str) -> bytes:
    """The specification's libraries write a key as `whsec_` and base64. Any other text is the key itself."""
    try:
        return b64decode(secret[6:], validate=True) if secret.startswith("whsec_") else secret.encode()
    except ValueError:
        raise SetupError("`secret` under [handoff] begins with whsec_, but the rest is not base64.") from None
