"""`chatloom keys`."""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import TypeVar

import click
from sqlalchemy import Connection

from chatloom.cli import options, terminal
from chatloom.cli.layout import local_time, table
from chatloom.cli.store import open_store
from chatloom.store.features import keys
from chatloom.values import clean_text

T = TypeVar("T")


@click.group("keys")
def command() -> None:
    """Make and revoke API keys. A running server sees a change at once."""


@command.command()
@click.argument("app", required=False)
@click.option("--dataset", is_flag=True, help="A key for the dataset API, in place of APP.")
@click.option("--admin", is_flag=True, help="A key for every app's metrics, in place of APP.")
@click.option("--stdin", is_flag=True, help="Use the key on stdin, such as your Dify app's key.")
def create(app: str | None, dataset: bool, admin: bool, stdin: bool) -> None:
    """Print a new key for APP, which is an export's name or path. Only its hash is stored."""
    if bool(app) + dataset + admin != 1:
        raise click.UsageError("Give one of APP, --dataset and --admin.")
    kind: keys.Kind = "app" if app else "dataset" if dataset else "admin"
    name = clean_text(options.app_name(app or ""))
    secret = sys.stdin.readline().strip() if stdin else keys.new_secret(kind)
    key = _in_store(lambda connection: keys.add_key(connection, secret, kind, name))
    terminal.say(secret)
    terminal.note(f"This is key {key.id}, for {name or f'{kind} use'}. It cannot be shown again.")


@command.command("list")
@options.as_json
def list_keys(as_json: bool) -> None:
    """List the keys, each by its id and last characters."""
    found = _in_store(keys.list_keys)
    if as_json:
        terminal.say_json([asdict(key) for key in found])
    elif found:
        rows = [(key.id, key.kind, key.app, f"…{key.ending}", local_time(key.created_at)) for key in found]
        table(("Id", "Kind", "App", "Key", "Created"), rows)
    else:
        terminal.note("There is no key yet. Make one with `chatloom keys create APP`.")


@command.command()
@click.argument("key")
def revoke(key: str) -> None:
    """Revoke a key. KEY is the key itself, or its id."""
    _in_store(lambda connection: keys.revoke_key(connection, clean_text(key.strip())))
    terminal.note("Revoked.")


def _in_store(work: Callable[[Connection], T]) -> T:
    async def run() -> T:
        async with open_store() as database:
            return await database.write(work)

    return asyncio.run(run())
