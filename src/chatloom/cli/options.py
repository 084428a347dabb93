"""Options that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from chatloom.services import Overrides
from chatloom.settings import Budget, read_budget

PATH = click.Path(path_type=Path, readable=False)
"""Not checked here: the code that opens the path gives a better error."""


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
budget = click.option(
    "--budget",
    type=read_budget,
    metavar="auto|N",
    help="`auto` keeps evidence and uses the provider's cache; N fits each request to N tokens.",
)
model = click.option(
    "--model",
    metavar="SPEC",
    help="One model for every node: `local`, or PROVIDER:NAME such as openai:gpt-6-luna.",
)
knowledge = click.option(
    "--knowledge",
    metavar="NAME_OR_FOLDER",
    help="The knowledge for retrieval nodes with no other binding. A folder is indexed first.",
)
config = click.option("--config", type=PATH, metavar="FILE", help="By default, chatloom.toml beside the app.")
inputs = click.option(
    "--input", "inputs", multiple=True, metavar="NAME=VALUE", help="An input. A file input takes a path."
)
conversation = click.option("--conversation", "--cid", metavar="ID", help="Go on with this conversation.")
latest = click.option(
    "-c", "--continue", "latest", is_flag=True, help="Go on with the app's last conversation."
)


def budgets(_context: click.Context, _option: click.Parameter, text: str | None) -> list[Budget]:
    """Reads a list of budgets: the numbers in order, then `auto`."""
    words = re.split(r"[,，;\s]+", text.strip(", ").lower()) if text is not None else []
    if not all(re.fullmatch(r"[1-9]\d{0,8}|auto", word) for word in words):
        raise click.BadParameter("write numbers of tokens with commas between, such as 600,1500,auto.")
    numbers = sorted({int(word) for word in words if word != "auto"})
    return [*numbers, "auto"] if "auto" in words else [*numbers]


def app_name(name_or_path: str) -> str:
    return Path(name_or_path).stem if name_or_path.lower().endswith((".yml", ".yaml")) else name_or_path


def for_running(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --budget, --model, --knowledge and --config. The command gets `overrides` and `config`."""

    @budget
    @model
    @knowledge
    @config
    @wraps(command)
    def with_overrides(budget: Budget | None, model: str | None, knowledge: str | None, **rest: Any) -> None:
        command(overrides=Overrides(model, budget, knowledge), **rest)

    return with_overrides
