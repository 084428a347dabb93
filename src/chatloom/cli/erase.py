"""`chatloom erase`."""

import asyncio

import click

from chatloom.cli import terminal
from chatloom.cli.store import open_store
from chatloom.evaluation.checkpoint import discard_checkpoints
from chatloom.store.journal.removal import ErasedData, erase_user
from chatloom.values import clean_text


@click.command("erase")
@click.argument("user")
@click.option("--app", help="Only in the app of this name. By default in every app.")
def command(user: str, app: str | None) -> None:
    """Delete all of USER's conversations, runs and files, for good.

    USER is the `user` of their requests. Servers may be running: the user's turns under way are stopped.
    """
    if app == "":  # an unset shell variable must not mean every app
        raise click.BadParameter("it is empty. Name an app, or leave it out.", param_hint="--app")
    erased = asyncio.run(_erase(clean_text(user), app))
    discard_checkpoints()
    if erased.conversation_ids or erased.runs or erased.files:
        terminal.say(
            f"Erased {user} (conversations: {len(erased.conversation_ids):,}, "
            f"runs: {erased.runs:,}, files: {erased.files:,})."
        )
    else:
        where = f" in {app}" if app else ""
        terminal.say(f"Nothing is stored of the user {user!r}{where}. A name must match exactly.")


async def _erase(user: str, app: str | None) -> ErasedData:
    async with open_store() as database:
        return await erase_user(database, user, app)
