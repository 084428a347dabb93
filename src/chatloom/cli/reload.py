"""`chatloom reload`."""

import asyncio
from time import monotonic

import click

from chatloom.cli import terminal
from chatloom.cli.store import open_store
from chatloom.errors import SetupError
from chatloom.store.features import reloads
from chatloom.values import Json

_FIRST_WAIT_SECONDS = 2.5  # time for every server to see the request; each polls once a second
_NO_SERVER_SECONDS = 8


@click.command("reload")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the servers' reports.",
)
@click.pass_context
def command(ctx: click.Context, timeout: float) -> None:
    """Have every server on this store load its exports and configs again.

    Runs under way finish on the old version. An app whose new version would not run keeps the old one,
    and the exit code is then 1.
    """
    reports = asyncio.run(_request_reload(timeout))
    for server, report in reports.items():
        terminal.say(server, bold=True)
        for app in report or ():
            terminal.say(f"  {app['app']}: {_outcome(app)}", colour="red" if app["error"] else None)
        if report is None:
            terminal.say(f"  Still loading after {timeout:g} s. Its log will have the result.", colour="red")
    if any(report is None or any(app["error"] for app in report) for report in reports.values()):
        ctx.exit(1)


async def _request_reload(timeout: float) -> dict[str, list[Json] | None]:
    began = monotonic()
    async with open_store() as database:
        request = await database.write(reloads.request)
        await asyncio.sleep(_FIRST_WAIT_SECONDS)
        while True:
            reports = await database.read(lambda connection: reloads.answers(connection, request))
            waited = monotonic() - began
            if reports and (None not in reports.values() or waited > timeout):
                return reports
            if not reports and waited > min(timeout, _NO_SERVER_SECONDS):
                raise SetupError(
                    f"No server answered on the store {database.name}. "
                    "Run this with the server's CHATLOOM_HOME or CHATLOOM_DATABASE_URL."
                )
            await asyncio.sleep(0.2)


def _outcome(app: Json) -> str:
    old, version = app["was"], app["version"]
    if app["error"]:
        return f"{f'still {version}' if version else 'not served'}. {app['error']}"
    if version == old:
        return f"{version}, as before"
    return f"{old} -> {version}" if old and version else f"{version}, new" if version else "removed"
