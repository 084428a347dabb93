"""`chatloom proxy`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from chatloom.cli import options, terminal
from chatloom.settings import Budget

if TYPE_CHECKING:
    from chatloom.proxy.service import Proxy


@click.command("proxy")
@click.option("--upstream", required=True, metavar="URL", help="Such as https://api.openai.com/v1.")
@options.budget
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8100, show_default=True, help="0: any free one."
)
@click.option("--watch", is_flag=True, help="Change nothing, and record what would have been sent.")
@click.option("--no-store", is_flag=True, help="Write no chat to the database. By default all are stored.")
@click.option("--config", type=options.PATH, metavar="FILE", help="By default, chatloom.toml in this folder.")
def command(
    upstream: str,
    budget: Budget | None,
    host: str,
    port: int,
    watch: bool,
    no_store: bool,
    config: Path | None,
) -> None:
    """Stand in for an OpenAI-compatible provider: compile each chat request, and pass it on.

    Evidence is the text inside <context> tags in a system message. The budget is `auto` by default.
    Each caller's own key goes to the upstream, and is never stored.
    """
    from chatloom.server.proxy.process import serve_proxy

    flags = ({"watch": True} if watch else {}) | ({"store": False} if no_store else {})
    serve_proxy(upstream, budget, config, flags, address=(host, port), on_ready=_announce)


def _announce(url: str, proxy: "Proxy") -> None:
    mode = "Watching only: requests go unchanged" if proxy.settings.watch else "Compiled requests go"
    stored = (
        f"Chats are stored in {proxy.database.name}, until you delete them or set `retention_days`."
        " --no-store turns that off."
        if proxy.settings.store
        else "Chats are not stored. Evidence is held in memory for as long as it can be carried."
    )
    terminal.say(
        f"Listening on {url} (give clients {url}/v1 as their base URL)\n"
        f"{mode} to {proxy.upstream}. The budget is {proxy.budget}.\n{stored}"
    )
