"""`chatloom serve`."""

from pathlib import Path

import click

from chatloom.cli import options, terminal
from chatloom.services import Overrides


@click.command("serve")
@click.argument("path", type=options.PATH)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0: any free one."
)
@click.option(
    "--dev", is_flag=True, help="Take an app's name as its key, and reload on change. Loopback only."
)
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="Server processes. Each uses one core.",
)
@options.for_running
def command(
    path: Path, host: str, port: int, dev: bool, workers: int, overrides: Overrides, config: Path | None
) -> None:
    """Serve an export, or a folder of them, with Dify's API. An app's name is its file's stem."""
    from chatloom.server.operations.process import serve

    def announce(url: str) -> None:
        pages = (
            f"\nThe chat page and the inspector are at {url}/ and an app's name is its key." if dev else ""
        )
        terminal.say(f"Listening on {url} (Dify's clients take {url}/v1){pages}")

    serve(path, config, overrides, address=(host, port), dev=dev, on_ready=announce, workers=workers)
