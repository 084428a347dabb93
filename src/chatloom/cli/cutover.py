"""`chatloom cutover`."""

import asyncio
import os
from pathlib import Path
from typing import TextIO

import click

from chatloom.app import App
from chatloom.cli import options, terminal
from chatloom.errors import InputError, SetupError
from chatloom.runtime.host import Host
from chatloom.server.dify.cutover import Cutover, CutoverReport
from chatloom.settings import default_database
from chatloom.values import clean_text

_WEB_APP_NOTE = "Dify's API cannot see conversations held in its web app, so those are not brought over."


@click.command("cutover")
@click.argument("app", type=options.PATH)
@click.option(
    "--from", "url", required=True, metavar="URL", help="Dify's API, such as https://api.dify.ai/v1."
)
@click.option("--user", "names", multiple=True, metavar="USER", help="A `user` whose conversations to bring.")
@click.option("--users", type=click.File(encoding="utf-8-sig"), metavar="FILE", help="One user on each line.")
@options.config
def command(app: Path, url: str, names: tuple[str, ...], users: TextIO | None, config: Path | None) -> None:
    """Bring the conversations of APP, an export, over from Dify. DIFY_API_KEY holds the app's key there.

    Ids are kept. Run it again to add what was said on Dify meanwhile.
    """
    if not (key := os.environ.get("DIFY_API_KEY", "").strip()):
        raise SetupError("Set DIFY_API_KEY to the app's API key on Dify.")
    try:
        listed = [line.strip() for line in users or ()]
    except UnicodeError:
        raise InputError("The file of users is not UTF-8 text. Save it as UTF-8.") from None
    if not (user_ids := list(dict.fromkeys(clean_text(user) for user in (*names, *listed) if user))):
        raise InputError("Dify's API cannot list an app's users. Name them with --user or --users FILE.")
    result = asyncio.run(_bring(App.load(app, config=config), url, key, user_ids))
    for warning in result.warnings:
        terminal.warn(warning)
    for failure in result.failures:
        terminal.error(failure)
    if result.conversations or result.failures:
        terminal.say(f"Conversations: {result.conversations}. New messages: {result.messages}.")
        terminal.note(_WEB_APP_NOTE)
    else:
        terminal.say(f"Dify's API lists no conversation for these users. {_WEB_APP_NOTE}")
    if result.failures:
        raise SystemExit(1)


async def _bring(app: App, url: str, key: str, user_ids: list[str]) -> CutoverReport:
    async with Host(default_database()) as host:
        cutover = Cutover(host, app, url, key)
        for number, user in enumerate(user_ids, 1):
            before = cutover.report.conversations
            await cutover.import_user(user)
            found = cutover.report.conversations - before
            terminal.note(f"[{number}/{len(user_ids)}] {user}: {found or 'none that the API can see'}")
        return cutover.report
