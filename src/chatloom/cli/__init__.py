"""The `chatloom` command. A subcommand is the `command` of the module with its name, imported on use."""

import atexit
import errno
import gc
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from chatloom.cli import terminal
from chatloom.errors import ChatloomError

COMMANDS = {
    "demo": "See a support chat keep its evidence, beside Dify's prompts.",
    "check": "List what exports need in order to run.",
    "run": "Run one turn of a chat app, or one workflow.",
    "chat": "Chat with an app.",
    "serve": "Serve apps with Dify's API.",
    "proxy": "Compile the prompts of an app that stays on Dify, by its base URL.",
    "reload": "Have running servers load their exports and configs again.",
    "keys": "Make and revoke API keys.",
    "cutover": "Bring an app's conversations over from Dify.",
    "knowledge": "Fill, search and remove knowledge bases.",
    "plugins": "Add and remove Dify tool plugins.",
    "logs": "List past runs.",
    "explain": "Show what went into a run's prompts, what did not, and why.",
    "test": "Run an app's regression tests.",
    "evaluate": "Replay conversations, to see what a budget or an edit would change.",
    "erase": "Delete all of a user's data.",
    "backup": "Back the store up while it is in use.",
    "copy": "Copy the SQLite store to PostgreSQL.",
}


class _Chatloom(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and args[0] not in COMMANDS:
            hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(args[0], COMMANDS, 1))
            ctx.fail(f"No such command {args[0]!r}.{hint}")
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Turns errors into messages and exit codes. click itself handles a closed pipe."""
        terminal.prepare()
        try:
            return super().invoke(ctx)
        except ChatloomError as error:
            terminal.error(str(error))
            ctx.exit(1)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            terminal.error(f"{error.strerror}.")
            ctx.exit(1)
        except KeyboardInterrupt:
            terminal.note("\nStopped.")
            ctx.exit(terminal.INTERRUPTED)


@click.group(
    cls=_Chatloom, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="chatloom", message="chatloom %(version)s")
def main() -> None:
    """Run Dify exports unchanged, with evidence kept across turns and a smaller bill."""
    atexit.register(gc.freeze)  # skips the garbage collection at exit: a sixth of a short command's time
