"""A paused run's human-input form, as text and as the commands that answer it."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chatloom.cli import terminal
from chatloom.cli.layout import local_time
from chatloom.dsl.inputs import FILE_TYPES
from chatloom.engine.events import Form
from chatloom.services import Overrides

_FIELD = re.compile(r"\{\{#\$output\.(\w+)#\}\}")


def form_text(form: Form) -> str:
    return "\n".join([form.title, _FIELD.sub(r"<\1>", form.content)]).strip()


def show_commands(forms: Sequence[Form], app: Path, overrides: Overrides, config: Path | None) -> None:
    """Prints a command for each button, with this run's options, which the resumed run needs too."""
    given = {"budget": overrides.budget, "model": overrides.model, "knowledge": overrides.knowledge}
    flags = [f"--{name}={value}" for name, value in (given | {"config": config}).items() if value]
    for form in forms:
        terminal.note(f"Paused for an answer, until {local_time(form.expires_at)}.\n\n{form_text(form)}\n")
        fields = [f"--input={field['variable']}={_example_value(field)}" for field in form.inputs]
        for action in form.actions:
            answer = [f"--form={form.token}", f"--action={action['id']}", *fields]
            command = shlex.join(["chatloom", "run", str(app), *flags, *answer])
            terminal.note(f"{action['title'] or action['id']}:\n  {command}")


def _example_value(field: dict[str, Any]) -> str:
    return "PATH" if field["type"] in FILE_TYPES else field["default"] or next(iter(field["options"]), "")
